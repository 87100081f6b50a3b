//! [`Side`]: either of the two contracts that are compared.

use std::cell::RefCell;
use std::sync::Arc;

use soapstone_contract::Contract;
use soapstone_openapi::Api;
use soapstone_source::{Document, Documents, Limits, Location, Place, Problems};

use crate::{Change, Diff, Effect, Verdict, rest, xml};

#[derive(Clone)]
pub enum Side {
    /// A WSDL or a bare schema.
    Xml(Arc<Contract>),
    Rest(Arc<Api>),
}

/// Hands in the entry document that was read already, so that it is fetched only once.
struct Peeked<'d> {
    entry: RefCell<Option<Document>>,
    documents: &'d dyn Documents,
}

impl Documents for Peeked<'_> {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        self.entry.take().map_or_else(|| self.documents.read(location, limit), Ok)
    }

    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String> {
        self.documents.find(base, pattern)
    }
}

impl Side {
    /// Tells XML from OpenAPI by its first character.
    pub fn load(
        location: &Location,
        documents: &dyn Documents,
        limits: Limits,
    ) -> Result<Self, Problems> {
        let entry = documents.read(location, limits.contract).map_err(|cause| {
            Place::new(location.name(), 0).error(format!("cannot read the contract: {cause}"))
        })?;
        let is_xml =
            entry.bytes.iter().find(|byte| byte.is_ascii_graphic()).is_none_or(|&b| b == b'<');
        let documents = Peeked { entry: Some(entry).into(), documents };
        Ok(match is_xml {
            true => Self::Xml(Contract::load(location, &documents, limits)?.into()),
            false => Self::Rest(Api::load(location, &documents, limits)?.into()),
        })
    }

    /// Whether it has no messages, and so does not say which way its documents travel.
    pub fn is_bare_schema(&self) -> bool {
        matches!(self, Self::Xml(contract) if contract.operations.is_empty())
    }

    fn operations(&self) -> Vec<String> {
        let mut names: Vec<String> = match self {
            Self::Xml(contract) => {
                contract.operations.iter().map(|one| one.name.to_string()).collect()
            }
            Self::Rest(api) => api.routes.iter().map(|one| one.name.to_string()).collect(),
        };
        names.sort();
        names.dedup();
        names
    }
}

/// What changed from one contract to the next, and what that does to clients of the old one.
pub fn compare(old: &Side, new: &Side) -> Diff {
    let what = match (old, new) {
        (Side::Xml(old), Side::Xml(new)) => return xml::compare([old, new]),
        (Side::Rest(old), Side::Rest(new)) => return rest::compare([old, new]),
        (Side::Xml(_), _) => "was XML, and is now OpenAPI",
        (Side::Rest(_), _) => "was OpenAPI, and is now XML",
    };
    let request = Some(Effect {
        verdict: Verdict::Breaking,
        reason: "no old request fits it".into(),
        operations: old.operations(),
        fields: Vec::new(),
        example: None,
    });
    let (subject, what) = ("the contract".into(), what.into());
    let changes = vec![Change { subject, what, old: None, new: None, request, response: None }];
    Diff { changes, notes: Vec::new() }
}
