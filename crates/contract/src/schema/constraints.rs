//! [`Constraint`]: a rule that the validator applies and the model does not, in words that do not
//! depend on prefixes, so that two contracts can be compared.

use std::collections::BTreeSet;

use soapstone_soap::Element;

use super::{Declaration, Definition, Type};
use crate::Contract;

const LONGEST_DERIVATION: usize = 100;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Constraint {
    pub text: String,
    /// It only ever refuses, so that without it all stays valid.
    pub only_refuses: bool,
}

/// An XPath expression or a list of names, with each prefix replaced by its namespace.
fn expanded(holder: Element<'_>, text: &str) -> String {
    let is_name = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    let (mut out, text) = (String::new(), text.split_whitespace().collect::<Vec<_>>().join(" "));
    for piece in text.split_inclusive(':') {
        let before = piece.strip_suffix(':').map_or(piece, |rest| rest.trim_end_matches(is_name));
        let prefix = &piece[before.len()..];
        match holder.resolve(prefix).filter(|_| prefix.len() > 1) {
            Some((namespace, _)) => out.extend([before, "{", namespace, "}"]),
            None => out.push_str(piece),
        }
    }
    out
}

impl Definition<'_> {
    /// Its tag, its attributes and its children.
    pub(super) fn spelt(self) -> String {
        let own = self.element.attributes().into_iter();
        let own = own.filter(|one| one.namespace.is_empty() && one.local != "id");
        let mut words: Vec<String> =
            own.map(|one| format!("{}={}", one.local, expanded(self.element, one.value))).collect();
        words.sort();
        words.extend(self.children().map(|child| format!("({})", child.spelt())));
        format!("{} {}", self.tag(), words.join(" "))
    }

    /// A key, with what it selects and not with its name.
    fn identity(self) -> String {
        let paths = self.children().map(|child| {
            let path = expanded(child.element, child.attribute("xpath").unwrap_or_default());
            path.replace(' ', "").trim_start_matches("./").to_owned()
        });
        let paths: Vec<String> = paths.collect();
        let Some((selector, fields)) = paths.split_first() else { return self.spelt() };
        format!("{} {selector} by {}", self.tag(), fields.join(" and "))
    }

    /// The key that a `keyref` refers to, which is in the same element as a rule.
    fn referred_key(self, holder: Self) -> Option<Self> {
        let local = self.attribute("refer")?.rsplit(':').next();
        let schemas = self.schemas;
        let everywhere = std::iter::once(()).flat_map(|()| schemas.all()).map(|s| schemas.at(s));
        let mut all = std::iter::once(holder).chain(everywhere).flat_map(Self::descendants);
        all.find(|key| matches!(key.tag(), "key" | "unique") && key.attribute("name") == local)
    }
}

impl Contract {
    /// An element's identity constraints and type alternatives.
    pub fn constraints_of(&self, declaration: &Declaration) -> Vec<Constraint> {
        let Some(own) = declaration.site.map(|site| self.schemas.at(site)) else {
            return Vec::new();
        };
        let constraint = |child: Definition<'_>| {
            let text = match (child.tag(), child.referred_key(own)) {
                ("keyref", Some(key)) => format!("{} to {}", child.identity(), key.identity()),
                ("key" | "unique" | "keyref", _) => child.identity(),
                ("alternative", _) => child.spelt(),
                _ => return None,
            };
            Some(Constraint { text, only_refuses: child.tag() != "alternative" })
        };
        own.children().filter_map(constraint).collect()
    }

    /// The local names of the fields that keys are made of. `*` is any name.
    pub fn keyed_names(&self) -> BTreeSet<&str> {
        let all =
            self.schemas.all().into_iter().flat_map(|site| self.schemas.at(site).descendants());
        let paths = all.filter(|own| own.tag() == "field").filter_map(|own| own.attribute("xpath"));
        let names = paths.flat_map(|path| path.split('|'));
        let names = names.filter_map(|path| path.rsplit(['/', ':', '@']).next()).map(str::trim);
        names.map(|name| if name == "." { "*" } else { name }).collect()
    }

    /// What XML Schema 1.1 adds to a type and its bases.
    pub fn assertions_of(&self, kind: &Type) -> Vec<Constraint> {
        fn body(kind: Definition<'_>) -> Definition<'_> {
            let content = kind.child(&["simpleContent", "complexContent"]).unwrap_or(kind);
            content.child(&["extension", "restriction"]).unwrap_or(kind)
        }
        let own = kind.site.map(|site| body(self.schemas.at(site)));
        let chain = std::iter::successors(own, |own| Some(body(own.reference("base")?.ok()?)));
        let constraint = |child: Definition<'_>| {
            let only_refuses = match child.tag() {
                "assert" | "assertion" | "explicitTimezone" => true,
                "openContent" => false,
                _ => return None,
            };
            Some(Constraint { text: child.spelt(), only_refuses })
        };
        let all = chain.take(LONGEST_DERIVATION).flat_map(Definition::children);
        all.filter_map(constraint).collect()
    }

    /// Whether an element cannot stand in a message itself.
    pub fn is_abstract(&self, declaration: &Declaration) -> bool {
        declaration.global.is_some_and(|site| self.schemas.at(site).flag("abstract"))
    }

    /// The derivations that an element does not let stand for its type, as it spells them.
    pub fn blocked(&self, declaration: &Declaration) -> &str {
        let own = declaration.site.map(|site| self.schemas.at(site));
        let blocked = own.and_then(|own| {
            own.attribute("block").or_else(|| own.schema().attribute("blockDefault"))
        });
        blocked.unwrap_or_default()
    }
}
