//! Reads a step's XPath: its `assert` and its `capture`.

use soapstone_arbiter::{Assertion, Matcher, Spec, Test};
use soapstone_contract::{Survey, XPath};
use soapstone_source::{Place, Problem};

use super::Reader;
use super::spec::Role;
use crate::yaml::{Data, Keys, Yaml};

impl Reader<'_> {
    /// Adds them to the message that they are about.
    pub(super) fn assertions(&mut self, provider: usize, keys: Keys<'_>, spec: &mut Spec) {
        let items = keys.get("assert").map(|entry| entry.value.one_or_many()).unwrap_or_default();
        self.asserted(provider, items, spec);
        for entry in keys.map("capture", &mut self.problems) {
            let assertion =
                self.keep(|reader| reader.assertion(provider, spec, entry.text()?, &entry.place));
            let matcher = Some(Matcher(vec![Test::Capture(self.capture(&entry.key))]));
            spec.assertions.extend(assertion.map(|assertion| Assertion { matcher, ..assertion }));
        }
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
        &self,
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
        let message = spec.message().filter(|_| spec.validate && spec.fault.is_none());
        let mut survey = if spec.rest.is_some() {
            Survey::default()
        } else {
            spec.contract.survey(&xpath, message)
        };
        if let Some((mistake, help)) = survey.mistakes.drain(..).next() {
            return Err(place.error(mistake).help(help));
        }
        let (place, written) = (place.clone(), written.trim().to_owned());
        Ok(Assertion { place, written, xpath, survey, values, matcher: None })
    }
}
