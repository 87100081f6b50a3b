//! [`Stub`]: an answer that `mock` gives, and the [`Manner`] in which a virtual component answers.

use std::sync::Arc;
use std::time::Duration;

use soapstone_arbiter::Spec;
use soapstone_contract::{Contract, Operation};
use soapstone_source::Place;

use crate::{Component, Secrets};

pub struct Stub {
    pub place: Place,
    /// The oracle that a request must pass.
    pub request: Spec,
    /// They are given in turn, and there is at least one.
    pub answers: Vec<(Spec, Manner)>,
    /// Its answers are picked at random instead.
    pub is_random: bool,
    /// The project's secret variables.
    pub secrets: Secrets,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Manner {
    pub delay: Duration,
    /// The connection is closed in place of an answer.
    pub drops: bool,
}

impl Stub {
    /// Whether it may give a value to a field or a header whose name says that it is secret.
    pub(crate) fn holds_secret(&self) -> bool {
        self.answers.iter().map(|(spec, _)| spec).chain([&self.request]).any(|spec| {
            let mut holds =
                spec.http_headers.iter().any(|(name, _)| Secrets::is_secret_name(name.as_str()));
            spec.leaves(&mut |_, _, slot| holds |= Secrets::is_secret_name(&slot.name.local));
            let written = spec.literals().flat_map(|text| text.split().0).collect::<String>();
            holds || written.split(['<', '>', ':', ' ', '"', '=']).any(Secrets::is_secret_name)
        })
    }
}

impl Component {
    /// A virtual component of which there is only a contract.
    pub fn alone(name: &str, contract: Arc<Contract>, operations: Vec<Arc<Operation>>) -> Self {
        Self {
            name: name.into(),
            place: contract.place(),
            contract,
            texts: Vec::new(),
            operations,
            endpoint: None,
            access: Arc::default(),
            dialect: None,
            http_headers: http::HeaderMap::new(),
            stateful: false,
            reset: None,
            region: None,
            build: None,
            stubs: Vec::new(),
            machine: None,
            state: [None, None],
        }
    }
}
