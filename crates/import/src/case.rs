//! [`Case`]: a test case while its steps are converted.

use std::collections::{BTreeMap, BTreeSet};

use soapstone_author::Yaml;
use soapstone_soap::Element;
use soapstone_template::mentions;

use crate::config::{Config, pattern};
use crate::properties::Holder;
use crate::{Converted, Importer};

/// A call or a stub.
#[derive(Clone, Default)]
pub(crate) struct Call {
    pub(crate) component: String,
    pub(crate) keys: Vec<(&'static str, Yaml)>,
    pub(crate) accept: &'static str,
    pub(crate) validates: bool,
    /// Matchers.
    pub(crate) status: Vec<(&'static str, Yaml)>,
    pub(crate) text: Vec<Yaml>,
    pub(crate) assertions: Vec<Yaml>,
    /// Each variable with its XPath.
    pub(crate) captures: Vec<(String, String)>,
    /// The step that causes it, if it comes to a mock.
    pub(crate) parent: Option<usize>,
}

#[derive(Clone)]
pub(crate) enum Step {
    Call(Call),
    Set(String, String),
    Other(Yaml),
}

#[derive(Clone, Default)]
pub(crate) struct Case<'t> {
    pub(crate) suite: Option<Element<'t>>,
    pub(crate) config: Option<Element<'t>>,
    /// The position of the SoapUI step that is being converted.
    pub(crate) position: usize,
    pub(crate) steps: Vec<Step>,
    /// Unconverted assertions. They come last, so that the steps before them still run.
    pub(crate) last: Vec<Yaml>,
    pub(crate) vars: BTreeMap<String, String>,
    pub(crate) samples: Option<Yaml>,
    /// The variables that have been set or captured, each with the step that did it.
    pub(crate) assigned: BTreeMap<String, usize>,
    /// Values that are written out wherever they are used.
    pub(crate) inline: BTreeMap<String, String>,
    /// What Properties steps have read from their files.
    pub(crate) loaded: BTreeMap<(String, String), String>,
    /// Variables from earlier scenarios, each with the one that sets it.
    pub(crate) takes: BTreeMap<String, String>,
    pub(crate) gives: BTreeSet<String>,
    /// By the names of SoapUI's steps: the call that each became, its request as it was sent, and
    /// its request as transfers have changed it.
    pub(crate) ran: BTreeMap<String, usize>,
    pub(crate) sent: BTreeMap<String, String>,
    pub(crate) edited: BTreeMap<String, String>,
    pub(crate) broken: BTreeSet<String>,
    pub(crate) reasons: Vec<String>,
    pub(crate) notes: Vec<String>,
    /// It is in no chain, so it sees only saved values.
    pub(crate) stands_alone: bool,
    pub(crate) is_mock: bool,
    /// Where the text that is being expanded goes.
    pub(crate) is_xml: bool,
    pub(crate) is_secret: bool,
    /// The request has SoapUI escape the values of its properties.
    pub(crate) entitizes: bool,
    pub(crate) depth: usize,
    pub(crate) expansions: usize,
}

pub(crate) fn unconverted(reason: &str, source: &str) -> Yaml {
    let source = source.replace("\r\n", "\n").replace("\\r\n", "\n");
    let source = Some(source.trim()).filter(|text| !text.is_empty());
    let source = source.map(|text| ("source", Yaml::text(text)));
    Yaml::map([("unconverted", Yaml::text(reason))].into_iter().chain(source))
}

impl Call {
    pub(crate) fn yaml(&self, children: Vec<Yaml>) -> Yaml {
        let list = |items: &[Yaml]| (!items.is_empty()).then(|| Yaml::List(items.into()));
        let captures = self.captures.iter().map(|(name, path)| (name, Yaml::text(path)));
        let status = match &self.status[..] {
            [] => None,
            [("$in", Yaml::List(codes))] if codes.len() == 1 => Some(codes[0].clone()),
            all => Some(Yaml::map(all.to_vec())),
        };
        let more = [
            ("calls", list(&children)),
            ("accept", (!self.accept.is_empty()).then(|| Yaml::text(self.accept))),
            ("validate", (!self.validates).then(|| Yaml::text("false"))),
            ("status", status),
            ("text", list(&self.text)),
            ("assert", list(&self.assertions)),
            ("capture", (!self.captures.is_empty()).then(|| Yaml::map(captures))),
        ];
        Yaml::map(
            self.keys
                .iter()
                .cloned()
                .chain(more.into_iter().filter_map(|(key, value)| Some((key, value?)))),
        )
    }
}

impl Case<'_> {
    /// The steps from a position on.
    pub(crate) fn yaml(&self, range: std::ops::Range<usize>) -> Vec<Yaml> {
        let mut all = Vec::new();
        for at in range {
            let children = self.steps[at..].iter().filter_map(|step| match step {
                Step::Call(call) if call.parent == Some(at) => Some(call.yaml(Vec::new())),
                _ => None,
            });
            match &self.steps[at] {
                Step::Call(call) if call.parent.is_some() => {}
                Step::Call(call) => all.push(call.yaml(children.collect())),
                Step::Other(yaml) => all.push(yaml.clone()),
                Step::Set(name, value) => {
                    let last = match all.last_mut() {
                        Some(Yaml::Map(keys)) => keys.first_mut().filter(|(key, _)| key == "set"),
                        _ => None,
                    };
                    match last.map(|(_, values)| values) {
                        Some(Yaml::Map(values))
                            if values.iter().all(|(known, _)| known != name) =>
                        {
                            values.push((name.clone(), Yaml::text(value)))
                        }
                        _ => all.push(Yaml::map([("set", Yaml::map([(name, Yaml::text(value))]))])),
                    }
                }
            }
        }
        all
    }
}

impl<'t> Importer<'t> {
    pub(crate) fn note(&mut self, note: String) {
        if !self.case.notes.contains(&note) {
            self.case.notes.push(note);
        }
    }

    /// A call that is to get XPath with these variables.
    pub(crate) fn call(&mut self, at: usize, path: &str) -> Converted<&mut Call> {
        let is_later = |name: &&str| self.case.assigned.get(*name).is_some_and(|step| *step >= at);
        if let Some(name) = mentions(path).find(is_later) {
            return Err(format!(
                "it tests an answer with `{name}`, which is set after that answer"
            ));
        }
        match self.case.steps.get_mut(at) {
            Some(Step::Call(call)) => Ok(call),
            _ => Err("it reads a message that is not there".into()),
        }
    }

    /// The template for what XPath finds in a call's message.
    pub(crate) fn capture(&mut self, at: usize, path: &str) -> Converted<String> {
        if let Some((name, _)) =
            self.call(at, path)?.captures.iter().find(|(_, known)| known == path)
        {
            return Ok(format!("${{{name}}}"));
        }
        let field = pattern!(r"[/:@]([\w-]+)(?:[^\w(:-]|$)").captures_iter(path).last();
        let name = self
            .variables
            .fresh(&format!("got.{}", field.as_ref().map_or("value", |found| &found[1])));
        self.call(at, path)?.captures.push((name.clone(), path.into()));
        self.case.assigned.insert(name.clone(), at);
        Ok(format!("${{{name}}}"))
    }

    /// Converts a part. If that fails, nothing of it stays but its reason, and the step for that is given.
    pub(crate) fn attempt(
        &mut self,
        what: &str,
        source: &str,
        convert: impl FnOnce(&mut Self) -> Converted<()>,
    ) -> Option<Yaml> {
        let before = self.case.clone();
        let reason = format!("{what}: {}", convert(self).err()?);
        self.case = Case { expansions: self.case.expansions, ..before };
        let sets = pattern!(r#"setPropertyValue\s*\(?\s*["']([^"']+)"#).captures_iter(source);
        self.variables.doubtful.extend(sets.map(|found| found[1].to_lowercase()));
        let step = unconverted(&reason, source);
        if !self.case.reasons.contains(&reason) {
            self.case.reasons.push(reason);
        }
        Some(step)
    }

    pub(crate) fn source(&self, config: Element<'t>) -> &'t str {
        &self.text[config.range()]
    }

    /// A setup or teardown script.
    pub(crate) fn own_script(&mut self, owner: Option<Element<'t>>, key: &'static str, what: &str) {
        let script = owner.word(key);
        let failed = self.attempt(what, &script, |this| this.script(&script, None).map(drop));
        self.case.steps.extend(failed.map(Step::Other));
    }

    pub(crate) fn step(&mut self, position: usize, step: Element<'t>) {
        let (name, config) = (step.title(), step.one("config"));
        self.case.position = position;
        if step.says("disabled") {
            return self.note(format!("the step `{name}` is disabled, and is left out"));
        }
        let source = match step.attr("type") {
            "groovy" => config.raw("script") + &config.raw("scriptText"),
            _ => self.source(step).into(),
        };
        let failed =
            self.attempt(&format!("step `{name}`"), &source, |this| match step.attr("type") {
                "request" => this.request(step),
                "mockresponse" => this.mock_step(step),
                "transfer" => config.all("transfers").try_for_each(|one| this.transfer(one)),
                "properties" => this.properties_file(step),
                "delay" => {
                    let time = this
                        .fixed(&config.one("delay").map_or("1000".into(), |delay| delay.text()))?;
                    this.sleep(
                        time.trim()
                            .parse()
                            .map_err(|_| format!("`{time}` is no number of milliseconds"))?,
                    );
                    Ok(())
                }
                "groovy" => {
                    let is_read = this.case.config.is_some_and(|case| {
                        case.descendants().any(|one| {
                            one.text().contains(&format!("{name}#result"))
                                || one.word("sourceStep") == name
                        })
                    });
                    if let Some(result) = this.script(&source, None)?.filter(|_| is_read) {
                        let result = this.text_of(result)?;
                        this.write(&Holder::Step(name.into()), "result", result);
                    }
                    Ok(())
                }
                "restrequest" | "httprequest" => {
                    Err("REST and plain HTTP requests are not converted".into())
                }
                "goto" => Err("a scenario has no conditional jumps".into()),
                "calltestcase" => Err("a scenario cannot run another".into()),
                kind => Err(format!("a step of the type `{kind}` has no counterpart")),
            });
        if let Some(failed) = failed {
            self.case.broken.insert(name.into());
            self.case.steps.push(Step::Other(failed));
        }
    }

    pub(crate) fn sleep(&mut self, millis: u64) {
        self.case
            .steps
            .push(Step::Other(Yaml::map([("sleep", Yaml::text(format!("{millis}ms")))])));
    }
}
