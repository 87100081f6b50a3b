//! Converts a SOAP request step.

use soapstone_author::Yaml;
use soapstone_project::Secrets;
use soapstone_soap::Element;

use crate::case::{Call, Step};
use crate::config::{Config, entries, holds_secret, message, pattern, unescaped};
use crate::{Converted, Importer};

impl<'t> Importer<'t> {
    /// With what transfers have put into it so far, and not yet expanded.
    pub(crate) fn request_text(&self, step: Element<'t>) -> String {
        let stored = || message(&step.one("config").one("request").raw("request"));
        self.case.edited.get(step.title()).cloned().unwrap_or_else(stored)
    }

    /// The template for an envelope, with variables for its passwords.
    pub(crate) fn envelope(&mut self, xml: &str) -> Converted<String> {
        let named = pattern!(
            r#"(?s)\s(?:[\w.-]+:)?([\w.-]+)\s*=\s*(?:"([^"<]*)"|'([^'<]*)')|>(\s*<!\[CDATA\[.*?\]\]>\s*|[^<]+)</(?:[\w.-]+:)?([\w.-]+)"#
        );
        let (mut out, mut at) = (String::new(), 0);
        for found in named.captures_iter(xml) {
            let name = found.get(1).or(found.get(5)).map_or("", |name| name.as_str());
            let Some(value) = found.get(2).or(found.get(3)).or(found.get(4)) else { continue };
            let text = value.as_str();
            // The tokens that a mock hands out are made up.
            let is_made_up = self.case.is_mock && name.to_lowercase().contains("token");
            let is_plain = matches!(text.trim(), "" | "true" | "false") || text.contains("://");
            if !holds_secret(name) || is_made_up || is_plain || found[0].contains("xmlns:") {
                continue;
            }
            out += &self.expand_xml(&xml[at..value.start()])?;
            let data =
                text.trim().strip_prefix("<![CDATA[").and_then(|own| own.strip_suffix("]]>"));
            out += &match data {
                _ if text.contains("${") => {
                    self.case.is_secret = true;
                    let expanded = self.expand_xml(text);
                    self.case.is_secret = false;
                    expanded?
                }
                Some(data) => self.secret(name, data)?,
                None => self.secret(name, &unescaped(text))?,
            };
            at = value.end();
        }
        out += &self.expand_xml(&xml[at..])?;
        match pattern!(r"<([\w.-]+:)?Envelope[\s>]").is_match(&out) && out.starts_with('<') {
            true => Ok(out),
            false => Err("its message is no SOAP envelope".into()),
        }
    }

    pub(crate) fn headers(&mut self, all: Vec<(String, String)>) -> Converted<Option<Yaml>> {
        let mut headers: Vec<(String, Yaml)> = Vec::new();
        for (name, value) in all {
            let value = if Secrets::is_secret_name(&name) {
                self.secret(&name, &value)?
            } else {
                self.expand(&value)?
            };
            match headers.iter_mut().find(|(known, _)| known.eq_ignore_ascii_case(&name)) {
                Some((_, Yaml::Text(known))) => *known += &format!(", {value}"),
                _ => headers.push((name, Yaml::Text(value))),
            }
        }
        Ok((!headers.is_empty()).then_some(Yaml::Map(headers)))
    }

    pub(crate) fn request(&mut self, step: Element<'t>) -> Converted<()> {
        let config = step.one("config");
        let request = config.one("request").ok_or("it has no request")?;
        let interface = self.interface(&config.word("interface"))?;
        let operation = interface.operation(&config.word("operation"))?;
        if request.one("attachment").is_some() || request.setting("@enable-inline-files") == "true"
        {
            return Err("its attachments are not converted".into());
        }
        if request.setting("@remove_empty_content") == "true"
            || request.says("useWsReliableMessaging")
        {
            return Err("Remove Empty Content and WS-ReliableMessaging have no counterpart".into());
        }
        let component = self.deployed(&interface, request)?;
        self.case.entitizes = request.setting("@entitizeProperties") == "true";
        let envelope = self.envelope(&self.request_text(step))?;
        self.case.entitizes = false;
        let mut keys = vec![("call", Yaml::text(format!("{component}.{operation}")))];
        keys.extend(
            (step.title() != operation).then(|| ("description", Yaml::Value(step.title().into()))),
        );
        keys.extend(
            self.headers(entries(&request.setting("@request-headers")))?
                .map(|all| ("httpHeaders", all)),
        );
        keys.push(("request", Yaml::text(&envelope)));
        let timeout =
            self.fixed(request.attr("timeout"))?.trim().parse().ok().filter(|time: &u64| *time > 0);
        keys.extend(timeout.map(|time| ("timeout", Yaml::text(format!("{time}ms")))));
        let at = self.case.steps.len();
        self.case.steps.push(Step::Call(Call {
            component,
            keys,
            accept: "any",
            ..Call::default()
        }));
        self.case.ran.insert(step.title().into(), at);
        self.case.sent.insert(step.title().into(), envelope);
        self.assertions(step.title(), request, at, &interface);
        Ok(())
    }
}
