//! Converts property transfers. One into a request becomes a variable in that request.

use soapstone_soap::Element;

use crate::config::Config;
use crate::properties::{Holder, pieces, rewritten};
use crate::{Converted, Importer};

impl<'t> Importer<'t> {
    fn scope(&self, name: &str) -> Option<Holder> {
        match name {
            "#Project#" => Some(Holder::Project),
            "#TestSuite#" => Some(self.suite()),
            "#TestCase#" => Some(Holder::Case),
            "#Global#" | "#System#" => Some(Holder::Global),
            _ => None,
        }
    }

    pub(crate) fn transfer(&mut self, config: Element<'t>) -> Converted<()> {
        let [name, from, source, source_path, to, target, target_path] = [
            "name",
            "sourceStep",
            "sourceType",
            "sourcePath",
            "targetStep",
            "targetType",
            "targetPath",
        ]
        .map(|key| config.word(key));
        if config.says("disabled") {
            return Ok(());
        }
        let types = [config.word("type"), config.word("targetTransferType")];
        if config.says("transferChildNodes")
            || config.attr("transferTextContent") == "false"
            || types.contains(&"JSONPATH".into())
        {
            return Err(format!("the transfer `{name}` moves more than the text of XML"));
        }
        if [&from, &source, &to, &target].iter().any(|part| part.is_empty()) {
            return Err(format!("the transfer `{name}` lacks a source or a target"));
        }
        let must_match = config.attr("failOnError") != "false"
            && config.attr("setNullOnMissingSource") == "false"
            && !config.says("ignoreEmpty");
        let value = match (self.scope(&from), &*source_path) {
            (Some(holder), "") => self.read(&holder, &source)?,
            (Some(holder), path) => self.within_property(&holder, &source, path)?,
            (None, path) => self.of_step(&from, &source, path, must_match)?,
        };
        if config.says("ignoreEmpty") {
            self.note(format!("the transfer `{name}` also passes an empty value on"));
        }
        let step = self.step_named(&to);
        match (self.scope(&to), step.attr("type"), &*target_path) {
            (Some(holder), _, "") => self.write(&holder, &target, value),
            (None, "properties", "") => self.write(&Holder::Step(to), &target, value),
            (None, "request", path)
                if let Some(step) = step
                    && target.eq_ignore_ascii_case("request")
                    && !path.is_empty() =>
            {
                let is_placed = self.put(step, path, value, config.says("transferToAll"))?;
                if !is_placed && config.attr("failOnError") != "false" {
                    return Err(format!(
                        "the target of the transfer `{name}` matches nothing, so it fails in SoapUI"
                    ));
                }
            }
            _ => {
                return Err(format!(
                    "the transfer `{name}` sets `{target}` of `{to}`, which cannot change here"
                ));
            }
        }
        Ok(())
    }

    /// Puts a value into a step's request. Gives whether the path matches.
    fn put(
        &mut self,
        step: Element<'t>,
        path: &str,
        mut value: String,
        in_all: bool,
    ) -> Converted<bool> {
        // A property may change again before the request is sent, and a capture does not.
        if !value.starts_with("${got.") && self.constant(&value).is_none() {
            let name = self.variables.fresh("transferred");
            value = self.set(&name, value);
        }
        let value = rewritten(&value, soapstone_soap::escaped);
        let piece = |(text, is_hole): (&str, bool)| {
            if is_hole { text.replacen("${", "${#Variable#", 1) } else { text.into() }
        };
        let value: String = pieces(&value).into_iter().map(piece).collect();
        let edited = self.replace(&self.request_text(step), path, &value, in_all)?;
        Ok(edited.map(|xml| self.case.edited.insert(step.title().into(), xml)).is_some())
    }
}
