//! Reads a step's `assert` and `capture`, which are XPath, and its `accept` and `text`.

use soapstone_arbiter::{Accept, Assertion, Direction, Matcher, Spec, Test};
use soapstone_contract::{Survey, XPath};
use soapstone_source::{Place, Problem, did_you_mean};
use soapstone_yaml::{Data, Entry, Keys, Yaml};

use super::Reader;
use super::spec::Role;
use crate::grammar::scenarios::ACCEPTED;

/// What each word of [`ACCEPTED`] means.
const KINDS: [Accept; ACCEPTED.len()] =
    [Accept::Any, Accept::Soap, Accept::Response, Accept::Fault];

/// A name in an expression that the JSON Schemas of a REST message have no room for, with help.
fn unlisted(spec: &Spec, xpath: &XPath) -> Option<(String, String)> {
    let route = &spec.rest.as_ref().filter(|_| spec.validate)?.route;
    let bodies: Vec<_> = match spec.direction {
        Direction::Request => route.request.iter().collect(),
        Direction::Response => route.responses.iter().flat_map(|(_, body)| body).collect(),
    };
    let mut known = vec!["json", "item"];
    known.extend(route.parameters.iter().map(|parameter| &*parameter.name));
    for body in Some(bodies).filter(|bodies| !bodies.is_empty())? {
        let is_json = body.media.iter().all(|media| soapstone_openapi::is_json(media));
        known.extend(body.schema.as_ref().filter(|_| is_json)?.part().all_names()?);
    }
    // What XML allows in no name is replaced there.
    let letters = |name: &str| name.replace(|c: char| !c.is_alphabetic(), "");
    let name = xpath.names().find(|name| known.iter().all(|one| letters(one) != letters(name)))?;
    Some((format!("no such message has a field `{name}`"), did_you_mean(name, known)))
}

impl Reader<'_> {
    /// Adds them to the message that they are about.
    pub(super) fn assertions(&mut self, provider: usize, keys: Keys<'_>, spec: &mut Spec) {
        self.whole(keys, spec);
        let items = keys.get("assert").map(|entry| entry.value.one_or_many()).unwrap_or_default();
        self.asserted(provider, items, spec);
        for entry in keys.map("capture", &mut self.problems) {
            let assertion =
                self.keep(|reader| reader.assertion(provider, spec, entry.text()?, &entry.place));
            let matcher = Some(Matcher(vec![Test::Capture(self.capture(&entry.key))]));
            spec.assertions.extend(assertion.map(|assertion| Assertion { matcher, ..assertion }));
        }
    }

    fn whole(&mut self, keys: Keys<'_>, spec: &mut Spec) {
        spec.whole.accept = self.optional(keys, "accept", Self::accept);
        for item in keys.get("text").map(|entry| entry.value.one_or_many()).unwrap_or_default() {
            spec.whole.text.extend(self.keep(|reader| reader.matcher(item, Role::Oracle)));
        }
        if let Some(entry) = keys.get("accept").or(keys.get("text")).filter(|_| spec.rest.is_some())
        {
            self.problems.push(entry.place.error(format!("`{}` is for SOAP", entry.key)));
        }
        let names_parts = spec.shapes().next().is_some()
            || spec.fault.is_some()
            || ["refused", "mayRefuse"].iter().any(|key| keys.get(key).is_some());
        if let Some(entry) = keys.get("accept").filter(|_| names_parts) {
            let problem =
                entry.place.error("`accept` takes the place of the message's other oracles");
            self.problems.push(problem.help("beside it, use `assert`, `text` and `status`"));
        }
    }

    fn accept(&self, entry: &Entry) -> Result<Accept, Problem> {
        let word = self.setting(entry)?;
        ACCEPTED.iter().position(|name| *name == word).map(|at| KINDS[at]).ok_or_else(|| {
            let problem = entry.place.error("`accept` is `any`, `soap`, `response` or `fault`");
            problem.help(did_you_mean(&word, ACCEPTED))
        })
    }

    /// Adds the items of an `assert`, or the fragments of a payload.
    pub(super) fn asserted(&mut self, provider: usize, items: &[Yaml], spec: &mut Spec) {
        let mut all = Vec::new();
        for item in items {
            let Data::Map(entries) = &item.data else {
                all.extend(self.keep(|reader| {
                    reader.assertion(provider, spec, item.text("an assertion")?, &item.place)
                }));
                continue;
            };
            for entry in entries.iter() {
                all.extend(self.keep(|reader| {
                    let matcher = Some(reader.matcher(&entry.value, Role::Oracle)?);
                    Ok(Assertion {
                        matcher,
                        ..reader.assertion(provider, spec, &entry.key, &entry.place)?
                    })
                }));
            }
        }
        spec.assertions.extend(all);
    }

    fn assertion(
        &mut self,
        provider: usize,
        spec: &Spec,
        written: &str,
        place: &Place,
    ) -> Result<Assertion, Problem> {
        let (pieces, values) = self.scope.compile(written, place)?.split();
        let pieces: Vec<&str> = pieces.iter().map(String::as_str).collect();
        let xpath = XPath::parse(&pieces, &self.extras[provider].prefixes);
        let xpath =
            xpath.map_err(|cause| place.error(format!("this is not valid XPath: {cause}")))?;
        let is_loose = spec.whole.accept.is_some();
        let message = spec.message().filter(|_| spec.validate && spec.fault.is_none() && !is_loose);
        let mut survey = if spec.rest.is_some() {
            let mut survey = Survey::default();
            survey.mistakes.extend(unlisted(spec, &xpath));
            survey
        } else {
            spec.contract.survey(&xpath, message)
        };
        if let Some((mistake, help)) = survey.mistakes.drain(..).next() {
            if !is_loose {
                return Err(place.error(mistake).help(help));
            }
            self.problems.push(place.warning(mistake).help(help));
        }
        let (place, written) = (place.clone(), written.trim().to_owned());
        Ok(Assertion { place, written, xpath, survey, values, matcher: None })
    }
}
