//! Converts a step's assertions. SoapUI checks nothing else of an answer.

use soapstone_author::Yaml;
use soapstone_soap::{Element, Tree};

use crate::config::{Config, DEPTH, pattern};
use crate::contracts::Interface;
use crate::properties::rewritten;
use crate::xpath::{same_as, wildcard};
use crate::{Converted, Importer};

fn matcher(name: &str, operand: impl Into<String>) -> Yaml {
    Yaml::map([(name, Yaml::text(operand))])
}

/// Passes if one of the path's items is this very text.
pub(crate) fn some(path: &str, text: &str) -> Yaml {
    Yaml::map([(path, matcher("$some", text))])
}

impl<'t> Importer<'t> {
    pub(crate) fn assertions(
        &mut self,
        step: &str,
        holder: Element<'t>,
        at: usize,
        interface: &Interface<'t>,
    ) {
        for one in holder.all("assertion").filter(|one| !one.says("disabled")) {
            let title = if one.title().is_empty() { one.attr("type") } else { one.title() };
            let script = one.one("configuration").word("scriptText");
            let source = if script.is_empty() { self.source(one) } else { &script };
            let what = format!("assertion `{title}` of step `{step}`");
            let failed = self.attempt(&what, source, |this| this.assertion(one, at, interface));
            self.case.last.extend(failed);
        }
    }

    fn assertion(
        &mut self,
        assertion: Element<'t>,
        at: usize,
        interface: &Interface<'t>,
    ) -> Converted<()> {
        let config = assertion.one("configuration");
        match assertion.attr("type") {
            "SOAP Response" | "SOAP Request" => self.accept(at, "soap"),
            // The ids of these two say the opposite of what they check.
            "SOAP Fault Assertion" => self.accept(at, "response"),
            "Not SOAP Fault Assertion" => self.accept(at, "fault"),
            "Schema Compliance" if interface.is_outline => {
                Err("the project does not hold the WSDL".into())
            }
            "Schema Compliance" => {
                let other = config.word("definition");
                if !other.is_empty() && other != interface.config.attr("definition") {
                    self.note(
                        "Schema Compliance names a WSDL of its own; the interface's is used".into(),
                    );
                }
                self.call(at, "")?.validates = true;
                self.accept(at, "soap")
            }
            kind @ ("Simple Contains" | "Simple NotContains") => {
                self.contains(config, at, kind == "Simple Contains")
            }
            "XPath Match" | "XQuery Match"
                if config.one("path").is_none() || config.one("content").is_none() =>
            {
                self.note(format!(
                    "an {} was never filled in, and checks nothing",
                    assertion.attr("type")
                ));
                Ok(())
            }
            "XPath Match" => self.matches(config, at),
            "XQuery Match" => self.matches(config, at).map_err(|cause| {
                match cause.starts_with("this is not XPath") {
                    true => "it is XQuery that XPath cannot express".into(),
                    false => cause,
                }
            }),
            kind @ ("Valid HTTP Status Codes" | "Invalid HTTP Status Codes") => {
                let codes = self.fixed(&config.raw("codes"))?;
                let codes = codes.split(',').filter_map(|code| code.trim().parse::<u16>().ok());
                self.status(
                    at,
                    codes.map(|code| Yaml::text(code.to_string())).collect(),
                    kind.starts_with('V'),
                )
            }
            "Response SLA Assertion" => {
                let limit =
                    self.fixed(&config.one("SLA").map_or("200".into(), |limit| limit.text()))?;
                self.within(
                    at,
                    limit
                        .trim()
                        .parse()
                        .map_err(|_| format!("`{limit}` is no number of milliseconds"))?,
                )
            }
            "GroovyScriptAssertion" => self.script(&config.raw("scriptText"), Some(at)).map(drop),
            kind => Err(format!("an assertion of the type `{kind}` has no counterpart")),
        }
    }

    fn accept(&mut self, at: usize, kind: &'static str) -> Converted<()> {
        let call = self.call(at, "")?;
        match (call.accept, kind) {
            ("any" | "soap", _) => call.accept = kind,
            // Both at once fail any answer.
            ("response", "fault") => call.assertions.push(Yaml::text("/Envelope/Body/Fault")),
            ("fault", "response") => call.assertions.push(Yaml::text("not(/Envelope/Body/Fault)")),
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn within(&mut self, at: usize, millis: u64) -> Converted<()> {
        let keys = &mut self.call(at, "")?.keys;
        let earlier =
            keys.extract_if(.., |(key, _)| *key == "within").find_map(|(_, limit)| match limit {
                Yaml::Text(limit) => limit.trim_end_matches("ms").parse().ok(),
                _ => None,
            });
        keys.push((
            "within",
            Yaml::text(format!("{}ms", millis.min(earlier.unwrap_or(millis)).max(1))),
        ));
        Ok(())
    }

    fn status(&mut self, at: usize, mut codes: Vec<Yaml>, is_valid: bool) -> Converted<()> {
        let status = &mut self.call(at, "")?.status;
        let key = if is_valid { "$in" } else { "$not" };
        let earlier = status.extract_if(.., |(known, _)| *known == key).next();
        match &earlier {
            Some((_, Yaml::List(earlier))) => codes.retain(|code| earlier.contains(code)),
            Some((_, Yaml::Map(earlier))) if let [(_, Yaml::List(earlier))] = &earlier[..] => {
                codes.extend_from_slice(earlier)
            }
            _ => {}
        }
        match (is_valid, codes.is_empty()) {
            (true, false) => status.push((key, Yaml::List(codes))),
            (false, false) => status.push((key, Yaml::map([("$in", Yaml::List(codes))]))),
            (false, true) => {}
            (true, true) => {
                status.retain(|(key, _)| *key != "$lt");
                status.push(("$lt", Yaml::text("100")));
                self.note(
                    "Valid HTTP Status Codes allows no code, so it always fails, as in SoapUI"
                        .into(),
                );
            }
        }
        Ok(())
    }

    fn contains(
        &mut self,
        config: Option<Element<'t>>,
        at: usize,
        is_wanted: bool,
    ) -> Converted<()> {
        let written = config.raw("token").replace("\r\n", "\n");
        let (token, flags) =
            (self.expand(&written)?, if config.says("ignoreCase") { "si" } else { "s" });
        let test = if self.constant(&token).is_some_and(|token| token.is_empty()) {
            self.note("an assertion looks for an empty text, and checks nothing".into());
            return Ok(());
        } else if config.says("useRegEx") {
            let expression = format!("(?{flags}){}", self.fixed(&written)?);
            regex::Regex::new(&expression)
                .map_err(|_| "its regular expression is not in the syntax of `$regex`")?;
            matcher("$regex", Yaml::verbatim(&expression))
        } else if config.says("ignoreCase") || token.contains('\n') {
            // SoapUI indents an answer before it looks, so a text that was copied from it has lines.
            let loose = |text: &str| {
                let lines = pattern!(r"\s*\n\s*").split(text).map(regex::escape);
                lines.collect::<Vec<_>>().join(r"\s*")
            };
            let case = if config.says("ignoreCase") { "(?i)" } else { "" };
            matcher("$regex", format!("{case}{}", rewritten(&token, loose)))
        } else {
            matcher("$contains", &token)
        };
        self.call(at, &token)?.text.push(if is_wanted {
            test
        } else {
            Yaml::map([("$not", test)])
        });
        Ok(())
    }

    fn matches(&mut self, config: Option<Element<'t>>, at: usize) -> Converted<()> {
        let path = self.xpath(&config.raw("path"))?;
        let (written, has_wildcards) =
            (config.raw("content").replace("\r\n", "\n"), config.says("allowWildcards"));
        let data =
            written.trim().strip_prefix("<![CDATA[").and_then(|rest| rest.strip_suffix("]]>"));
        let expected = match data.is_none() && written.trim_start().starts_with('<') {
            true => self.expand_xml(&written)?,
            false => self.expand(data.unwrap_or(&written))?,
        };
        let assertion = match Tree::parse(expected.trim(), DEPTH) {
            Ok(tree) if data.is_none() => {
                Yaml::text(format!("exists(({path})[{}])", same_as(tree.root(), has_wildcards)))
            }
            _ if has_wildcards && expected.contains('*') => {
                let test = matcher("$regex", format!("(?s){}", wildcard(&expected)));
                Yaml::map([(&path, Yaml::map([("$some", test)]))])
            }
            _ => some(&path, &expected),
        };
        self.call(at, &format!("{path} {expected}"))?.assertions.push(assertion);
        Ok(())
    }
}
