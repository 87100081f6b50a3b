//! [`Name`]: an XML name, which is a namespace and a local name, never a prefix.

use std::fmt;
use std::sync::Arc;

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    /// Empty for a name in no namespace.
    pub namespace: Arc<str>,
    pub local: Arc<str>,
}

impl Name {
    pub fn new(namespace: impl Into<Arc<str>>, local: impl Into<Arc<str>>) -> Self {
        Self { namespace: namespace.into(), local: local.into() }
    }

    pub fn is(&self, namespace: &str, local: &str) -> bool {
        &*self.local == local && &*self.namespace == namespace
    }

    pub fn clark(&self) -> String {
        clark(&self.namespace, &self.local)
    }
}

/// `{namespace}local`, with the braces even for no namespace, as a key of a message needs them.
pub fn clark(namespace: &str, local: &str) -> String {
    format!("{{{namespace}}}{local}")
}

/// Clark notation: `{namespace}local`.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => f.write_str(&self.local),
            namespace => write!(f, "{{{namespace}}}{}", self.local),
        }
    }
}
