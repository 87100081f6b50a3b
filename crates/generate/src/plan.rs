//! [`Plan`]: how one request differs from the usual one, and the points where it can.

use std::collections::BTreeMap;
use std::sync::Arc;

use soapstone_contract::{Declaration, Simple};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Aspect {
    Count,
    Branch,
    Form,
    Value,
}

/// A hash of the way to a field or a group, and what is chosen there.
pub(crate) type Key = (u64, Aspect);
pub(crate) type Plan = BTreeMap<Key, Choice>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Choice {
    Count(usize),
    /// Two occurrences with the same values.
    Twins,
    Branches(Vec<usize>),
    Subtype(usize),
    /// An abstract type, with no subtype named.
    Abstract,
    Nil,
    Text(String),
    /// What no map can say, so it is done to the XML.
    Edit(Edit),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Edit {
    Twice,
    Stranger,
    Swap,
}

pub(crate) struct Point {
    pub(crate) key: Key,
    /// Local names, from below the Body.
    pub(crate) path: Vec<String>,
    pub(crate) site: Site,
}

pub(crate) enum Site {
    /// `size` is that of one occurrence, and `group` names the elements of one that is no field.
    Count {
        min: usize,
        max: usize,
        size: usize,
        group: Option<(String, bool)>,
    },
    Branch {
        names: Vec<String>,
        taken: usize,
    },
    Form {
        declaration: Declaration,
        has_children: bool,
    },
    Value {
        kind: Arc<Simple>,
        fixed: Option<String>,
    },
}
