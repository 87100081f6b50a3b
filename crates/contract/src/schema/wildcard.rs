//! [`Wildcard`]: room for elements or attributes that a type does not declare.

use std::sync::Arc;

use super::Definition;

/// How what stands in a wildcard is validated, the most lenient first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Process {
    Skip,
    /// By its global declaration, if it has one.
    Lax,
    Strict,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Wildcard {
    /// Those that it allows, or with `except` those that it refuses.
    pub namespaces: Vec<Arc<str>>,
    pub except: bool,
    pub process: Process,
}

impl Wildcard {
    pub(crate) const ANYTHING: Self =
        Self { namespaces: Vec::new(), except: true, process: Process::Lax };

    pub(super) fn of(definition: Definition<'_>) -> Self {
        let own = &definition.unit().namespace;
        let listed = |words: &str| {
            let namespace = |word: &str| match word {
                "##targetNamespace" => own.clone(),
                "##local" => Arc::default(),
                _ => word.into(),
            };
            words.split_whitespace().map(namespace).collect()
        };
        let (namespaces, except) = match definition.attribute("namespace") {
            None => (listed(definition.attribute("notNamespace").unwrap_or_default()), true),
            Some("##any") => (Vec::new(), true),
            Some("##other") => (vec![own.clone(), Arc::default()], true),
            Some(words) => (listed(words), false),
        };
        let process = match definition.attribute("processContents") {
            None | Some("strict") => Process::Strict,
            Some("skip") => Process::Skip,
            Some(_) => Process::Lax,
        };
        Self { namespaces, except, process }
    }

    pub fn allows(&self, namespace: &str) -> bool {
        self.namespaces.iter().any(|own| &**own == namespace) != self.except
    }

    /// The namespaces that `keeps` wants of its own and another's, with its own way of validating.
    pub(super) fn joined(self, other: &Self, keeps: fn(bool, bool) -> bool) -> Self {
        let except = keeps(self.except, other.except);
        let named = self.namespaces.iter().chain(&other.namespaces);
        let named = named.filter(|name| keeps(self.allows(name), other.allows(name)) != except);
        Self { namespaces: named.cloned().collect(), except, process: self.process }
    }
}
