//! [`Given`]: real values that take the place of made-up ones in the usual request.

use std::collections::{BTreeMap, BTreeSet};

use soapstone_author::Yaml;
use soapstone_contract::Simple;
use soapstone_soap::escaped;

/// The round of the values that stand in for variables, so that no other field has them.
const STAND_INS: usize = 70_707;

#[derive(Default)]
pub(crate) struct Given {
    /// By the end of a field's path. A value with `${` is a template.
    values: BTreeMap<String, String>,
    /// Those that a request has a field for, each with why it does not fit there, if it does not.
    pub(crate) met: BTreeMap<String, Option<String>>,
    /// A field's name, the valid value that it has while requests are checked, and its template.
    stand_ins: BTreeSet<(String, String, String)>,
}

impl Given {
    pub(crate) fn new(values: BTreeMap<String, String>) -> Self {
        Self { values, ..Self::default() }
    }

    /// The value for the field at this path. The longest end that is given wins.
    pub(crate) fn value(&mut self, path: &[&str], kind: &Simple) -> Option<String> {
        let ends = (0..path.len()).take_while(|_| !self.values.is_empty());
        let (field, value) =
            ends.into_iter().find_map(|at| self.values.get_key_value(&path[at..].join("/")))?;
        let misfit = self.met.entry(field.clone()).or_default();
        if value.contains("${") {
            let stand_in = kind.plain_value(&mut 0, STAND_INS)?;
            self.stand_ins.insert(((*path.last()?).into(), stand_in.clone(), value.clone()));
            return Some(stand_in);
        }
        let unfit = |cause| *misfit = Some(format!("{}: {cause}", path.join("/")));
        kind.check_as_spelt(value).map_err(unfit).ok().map(|()| value.clone())
    }

    /// Puts the templates in place of their stand-ins, in a message that is a map or XML.
    pub(crate) fn restore(&self, message: &mut Yaml, key: &str) {
        match message {
            Yaml::List(items) => items.iter_mut().for_each(|item| self.restore(item, key)),
            Yaml::Map(entries) => entries.iter_mut().for_each(|(own, value)| {
                self.restore(value, if own == "#text" { key } else { own });
            }),
            Yaml::Value(value) => {
                let local = |name: &str| name.rsplit(['}', '@']).next().map(String::from);
                let mut all = self.stand_ins.iter();
                if let Some((.., template)) =
                    all.find(|(name, own, _)| own == value && local(name) == local(key))
                {
                    *message = Yaml::text(template);
                }
            }
            Yaml::Text(xml) if key.is_empty() => {
                for (name, stand_in, template) in &self.stand_ins {
                    let written = |text: &str| match name.strip_prefix('@') {
                        Some(name) => format!("{name}=\"{}\"", escaped(text)),
                        None => format!(">{}</", escaped(text)),
                    };
                    let (old, new) = (written(stand_in), written(template));
                    let mut parts = xml.split(&old);
                    let mut out = parts.next().unwrap_or_default().to_owned();
                    for rest in parts {
                        let closed = rest.split('>').next().and_then(|tag| tag.rsplit(':').next());
                        let is_it = name.starts_with('@') || closed == Some(name.as_str());
                        out.extend([if is_it { new.as_str() } else { old.as_str() }, rest]);
                    }
                    *xml = out;
                }
            }
            _ => {}
        }
    }
}
