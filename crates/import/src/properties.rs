//! SoapUI's properties as variables, and its expansions as templates.

use std::collections::{BTreeMap, BTreeSet};

use soapstone_author::Yaml;
use soapstone_project::Secrets;
use soapstone_soap::Element;

use crate::case::Step;
use crate::config::{Config, holds_secret, pattern, slug, unescaped, unique};
use crate::{Converted, Importer};

/// How many expansions one case may have, and how deep they may nest.
const MOST: (usize, usize) = (200_000, 20);

/// What holds a property.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Holder {
    Global,
    Project,
    /// A suite or a mock service.
    Suite(String),
    Case,
    Step(String),
    Context,
}

#[derive(Default)]
pub(crate) struct Variables {
    pub(crate) names: BTreeMap<(Holder, String), String>,
    taken: BTreeSet<String>,
    /// The project's, each with its template.
    pub(crate) shared: BTreeMap<String, String>,
    /// Each secret's variable of the process, and its value in SoapUI.
    pub(crate) secrets: BTreeMap<String, (String, String)>,
    /// For each of the project's, the last scenario that has set it.
    pub(crate) writers: BTreeMap<String, String>,
    /// The properties that a script which is not converted may set.
    pub(crate) doubtful: BTreeSet<String>,
}

impl Variables {
    pub(crate) fn fresh(&mut self, name: &str) -> String {
        unique("", name, &mut self.taken)
    }
}

/// A template's literal texts, and between them its `${...}`.
pub(crate) fn pieces(template: &str) -> Vec<(&str, bool)> {
    let (mut all, mut at) = (Vec::new(), 0);
    for found in
        pattern!(r"\$\$\{|\$\{[^}]*\}").find_iter(template).filter(|one| one.as_str() != "$${")
    {
        all.extend([(&template[at..found.start()], false), (found.as_str(), true)]);
        at = found.end();
    }
    all.push((&template[at..], false));
    all
}

/// Rewrites the literal text of a template.
pub(crate) fn rewritten(template: &str, change: impl Fn(&str) -> String) -> String {
    let piece = |(text, is_hole): (&str, bool)| match is_hole {
        true => text.to_owned(),
        false => Yaml::verbatim(&change(&text.replace("$${", "${"))),
    };
    pieces(template).into_iter().map(piece).collect()
}

/// The length of an expansion's content, up to the brace that closes it.
pub(crate) fn closing(text: &str) -> Option<usize> {
    let mut open = 1;
    text.find(|c| {
        open += i32::from(c == '{') - i32::from(c == '}');
        open == 0
    })
}

impl<'t> Importer<'t> {
    pub(crate) fn suite(&self) -> Holder {
        let kind = if self.case.suite.is_some_and(|own| own.local() == "mockService") {
            " mock"
        } else {
            ""
        };
        Holder::Suite(format!("{}{kind}", self.case.suite.title()))
    }

    pub(crate) fn step_named(&self, name: &str) -> Option<Element<'t>> {
        self.case.config.all("testStep").find(|step| step.title() == name)
    }

    pub(crate) fn variable(&mut self, holder: &Holder, property: &str) -> String {
        let key = (holder.clone(), property.to_lowercase());
        if let Some(known) = self.variables.names.get(&key) {
            return known.clone();
        }
        let own = property.split('.').map(slug).collect::<Vec<_>>().join(".");
        let name = self.variables.fresh(&match holder {
            Holder::Project => own,
            Holder::Global => format!("global.{own}"),
            Holder::Case => format!("case.{own}"),
            Holder::Context => format!("context.{own}"),
            Holder::Suite(name) | Holder::Step(name) => format!("{}.{own}", slug(name)),
        });
        self.variables.names.insert(key, name.clone());
        name
    }

    /// The value that the project file holds.
    fn stored(&self, holder: &Holder, name: &str) -> Option<String> {
        match holder {
            Holder::Global | Holder::Context => None,
            Holder::Project => self.root.property(name),
            Holder::Suite(_) => self.case.suite.property(name),
            Holder::Case => self.case.config.property(name),
            Holder::Step(step) => {
                let loaded = self.case.loaded.get(&(step.clone(), name.to_lowercase())).cloned();
                loaded.or_else(|| self.step_named(step)?.one("config").property(name))
            }
        }
    }

    fn has(&self, holder: &Holder, name: &str) -> bool {
        let variable = self.variables.names.get(&(holder.clone(), name.to_lowercase()));
        self.stored(holder, name).is_some()
            || variable.is_some_and(|name| {
                self.case.assigned.contains_key(name) || self.variables.writers.contains_key(name)
            })
    }

    /// A variable for a value that must not be written, unless it only names a property.
    pub(crate) fn secret(&mut self, name: &str, value: &str) -> Converted<String> {
        if value.contains("${") {
            self.case.is_secret = true;
            let expanded = self.expand(value);
            self.case.is_secret = false;
            return expanded;
        }
        if matches!(value.trim(), "" | "?") {
            return Ok(value.into());
        }
        let known = self
            .variables
            .secrets
            .iter()
            .find(|(own, (_, known))| known == value && own.starts_with(&slug(name)));
        let name = known
            .map(|(name, _)| name.clone())
            .unwrap_or_else(|| self.variables.fresh(&slug(name)));
        self.hide(&name, value);
        Ok(format!("${{{name}}}"))
    }

    fn hide(&mut self, name: &str, value: &str) {
        if !self.variables.secrets.contains_key(name) {
            let env = format!("SOAPUI_{}", name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
            let env = unique("env", &env, &mut self.taken).replace('-', "_").to_uppercase();
            self.variables.secrets.insert(name.into(), (env, value.into()));
        }
    }

    /// The template for a property's value at this point of the case.
    pub(crate) fn read(&mut self, holder: &Holder, property: &str) -> Converted<String> {
        let name = self.variable(holder, property);
        let hole = format!("${{{name}}}");
        if let Some(value) = self.case.inline.get(&name) {
            return Ok(value.clone());
        }
        if self.case.assigned.contains_key(&name) {
            return Ok(hole);
        }
        if let Some(writer) = self.variables.writers.get(&name).filter(|_| !self.case.stands_alone)
        {
            self.case.takes.insert(name.clone(), writer.clone());
            // As in SoapUI, the saved value serves if that case does not get as far as setting it.
            let saved = self
                .stored(holder, property)
                .filter(|value| !value.contains("${") && !Secrets::is_secret_name(property));
            self.variables.shared.extend(saved.map(|value| (name, value)));
            return Ok(hole);
        }
        let is_shared = matches!(holder, Holder::Global | Holder::Project | Holder::Suite(_));
        if is_shared && self.variables.doubtful.contains(&property.to_lowercase()) {
            self.note(format!(
                "`{property}` has its saved value, though a script that is not converted sets it"
            ));
        }
        let value = self.stored(holder, property).unwrap_or_else(|| {
            self.note(format!("the project has no property `{property}`, so `{name}` is empty"));
            String::new()
        });
        if value.contains("${") {
            return self.expand(&value);
        }
        if (holds_secret(property) || self.case.is_secret) && !value.is_empty() {
            // SoapUI does not escape what it expands, so its users write `&amp;` in a password.
            let plain = if self.case.is_xml { unescaped(&value) } else { value.clone() };
            if !is_shared || plain != value {
                return self.secret(property, &plain);
            }
            self.hide(&name, &value);
        } else if self.case.is_xml && value.contains(['<', '&']) {
            return Ok(value);
        } else if is_shared {
            self.variables.shared.insert(name, value);
        } else {
            self.case.vars.insert(name, value);
        }
        Ok(hole)
    }

    pub(crate) fn write(&mut self, holder: &Holder, property: &str, template: String) {
        let name = self.variable(holder, property);
        if matches!(holder, Holder::Global | Holder::Project | Holder::Suite(_)) {
            self.case.gives.insert(name.clone());
        }
        self.set(&name, template);
    }

    /// Gives the template that stands for the value from here on.
    pub(crate) fn set(&mut self, name: &str, template: String) -> String {
        self.case.inline.remove(name);
        let is_markup =
            pieces(&template).iter().any(|(text, is_hole)| !is_hole && text.contains('<'));
        if self.case.is_mock || is_markup {
            self.case.inline.insert(name.into(), template.clone());
        }
        self.case.assigned.insert(name.into(), self.case.steps.len());
        if self.case.is_mock {
            return template;
        }
        self.case.steps.push(Step::Set(name.into(), template));
        format!("${{{name}}}")
    }

    /// The text of a template that is the same in every run, as long as no one overrides it.
    pub(crate) fn constant(&self, template: &str) -> Option<String> {
        let piece = |(text, is_hole): (&str, bool)| {
            if !is_hole {
                return Some(text.replace("$${", "${"));
            }
            let name = &text[2..text.len() - 1];
            if self.case.assigned.contains_key(name) || self.case.takes.contains_key(name) {
                return None;
            }
            self.case.vars.get(name).or(self.variables.shared.get(name)).cloned()
        };
        pieces(template).into_iter().map(piece).collect()
    }

    /// Expands a setting that must be known now.
    pub(crate) fn fixed(&mut self, text: &str) -> Converted<String> {
        let template = self.expand(text)?;
        self.constant(&template)
            .ok_or_else(|| format!("`{text}` is known only while the test runs"))
    }

    pub(crate) fn expand_xml(&mut self, text: &str) -> Converted<String> {
        let before = std::mem::replace(&mut self.case.is_xml, !self.case.entitizes);
        let expanded = self.expand(text);
        self.case.is_xml = before;
        expanded
    }

    /// Counts a text that is expanded, or that an expansion gives.
    fn spend(&mut self, text: &str) -> Converted<()> {
        self.case.expansions += 1 + text.len() / 250;
        let is_within = self.case.depth <= MOST.1 && self.case.expansions <= MOST.0;
        is_within.then_some(()).ok_or_else(|| "its properties expand without end".into())
    }

    pub(crate) fn expand(&mut self, text: &str) -> Converted<String> {
        self.spend(text)?;
        self.case.depth += 1;
        let expanded = self.expand_each(text);
        self.case.depth -= 1;
        expanded
    }

    fn expand_each(&mut self, mut rest: &str) -> Converted<String> {
        let mut out = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            out += before;
            match closing(after) {
                _ if before.ends_with('$') => (out, rest) = (out + "${", after),
                None => (out, rest) = (out + "$${", after),
                Some(end) => {
                    let value = self.expansion(&after[..end])?;
                    self.spend(&value)?;
                    (out, rest) = (out + &value, &after[end + 1..])
                }
            }
        }
        Ok(out + rest)
    }

    /// What stands between `${` and `}`.
    fn expansion(&mut self, inner: &str) -> Converted<String> {
        if let Some(script) = inner.strip_prefix('=') {
            let script = if script.contains("${") { self.fixed(script)? } else { script.into() };
            return self.evaluate(&script);
        }
        if let Some(name) = inner.strip_prefix("#Variable#") {
            return Ok(format!("${{{name}}}"));
        }
        let mut open = 0;
        let mut parts = inner.strip_prefix('#').unwrap_or(inner).splitn(3, |c| {
            open += i32::from(c == '{') - i32::from(c == '}');
            c == '#' && open == 0
        });
        let [first, second, path] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let (first, second) = (self.fixed(first)?, self.fixed(second)?);
        let holder = match (inner.starts_with('#'), &*first) {
            (false, _) if second.is_empty() => return self.search(&first),
            (false, _) => return self.of_step(&first, &second, path, false),
            (_, "Project") => Holder::Project,
            (_, "TestSuite" | "MockService") => self.suite(),
            (_, "TestCase") => Holder::Case,
            (_, "Global" | "System") => Holder::Global,
            (_, "MockResponse") if self.case.is_mock && second == "Request" && !path.is_empty() => {
                let path = self.xpath(path)?;
                return self.capture(
                    self.case.steps.len().saturating_sub(1),
                    &format!("string(({path})[1])"),
                );
            }
            (_, "Env") => {
                let name = self.variable(&Holder::Global, &format!("env.{second}"));
                self.variables.secrets.insert(name.clone(), (second, String::new()));
                return Ok(format!("${{{name}}}"));
            }
            _ if first.starts_with('[') || ["MockResponse", "SecurityTest"].contains(&&*first) => {
                return Err(format!("`${{{inner}}}` has no counterpart"));
            }
            _ if second.is_empty() => return self.search(&first),
            _ => {
                self.note(format!("SoapUI has no scope `#{first}#`, so `${{{inner}}}` is empty"));
                return Ok(String::new());
            }
        };
        match path {
            "" => self.read(&holder, &second),
            _ => self.within_property(&holder, &second, path),
        }
    }

    /// XPath over a property that holds XML.
    pub(crate) fn within_property(
        &mut self,
        holder: &Holder,
        name: &str,
        path: &str,
    ) -> Converted<String> {
        let value = self.read(holder, name)?;
        let xml = self
            .constant(&value)
            .ok_or(format!("XPath reads `{name}`, which is set while the test runs"))?;
        self.select(&xml, path).map(|text| Yaml::verbatim(&text))
    }

    /// A property without a scope is the nearest of that name.
    pub(crate) fn search(&mut self, name: &str) -> Converted<String> {
        let steps: Vec<_> = self
            .case
            .config
            .all("testStep")
            .map(|step| Holder::Step(step.title().into()))
            .collect();
        let (before, after) = steps.split_at(self.case.position.min(steps.len()));
        let outer = [Holder::Case, self.suite(), Holder::Project];
        let mut all =
            [&Holder::Context].into_iter().chain(before.iter().rev()).chain(&outer).chain(after);
        let holder = all.find(|holder| self.has(holder, name)).cloned();
        self.read(&holder.unwrap_or(Holder::Global), name)
    }

    /// A step's property, or what XPath finds in it. With `must_match`, finding nothing is a failure.
    pub(crate) fn of_step(
        &mut self,
        step: &str,
        property: &str,
        path: &str,
        must_match: bool,
    ) -> Converted<String> {
        let Some(config) = self.step_named(step) else {
            self.note(format!("there is no step `{step}`, so its `{property}` is empty"));
            return Ok(String::new());
        };
        let holder = Holder::Step(step.into());
        match (config.attr("type"), &*property.to_lowercase(), path.trim()) {
            ("properties" | "datasource", _, "") => self.read(&holder, property),
            ("properties" | "datasource", ..) => self.within_property(&holder, property, path),
            ("groovy", "result", "") if self.has(&holder, property) => self.read(&holder, property),
            ("request", "response" | "responseasxml", own) | ("mockresponse", "request", own)
                if !own.is_empty() =>
            {
                let Some(&call) = self.case.ran.get(step) else {
                    if self.case.broken.contains(step) {
                        return Err(format!("it reads `{step}`, which is not converted"));
                    }
                    self.note(format!(
                        "`{step}` has not run when its answer is read, so that is empty"
                    ));
                    return Ok(String::new());
                };
                let first = format!("({})[1]", self.xpath(path)?);
                self.capture(call, &if must_match { first } else { format!("string({first})") })
            }
            ("request", "request" | "rawrequest", own) if !own.is_empty() => {
                let sent = self.case.sent.get(step).cloned();
                match sent.filter(|sent| {
                    property.eq_ignore_ascii_case("rawrequest") && !sent.contains(")}")
                }) {
                    Some(sent) => self.select(&sent, path),
                    None if property.eq_ignore_ascii_case("rawrequest") => {
                        Err(format!("it reads a value that `{step}` makes up as it is sent"))
                    }
                    None => self
                        .select(&self.request_text(config), path)
                        .and_then(|found| self.expand(&found)),
                }
            }
            _ => Err(format!("the property `{property}` of the step `{step}` has no counterpart")),
        }
    }
}
