//! Contracts: WSDL 1.1, WSDL 2.0 and XML Schema, as operations, messages to build, validation and XPath.
//!
//! [`Contract::load`] only indexes the documents. Types are worked out, and validators compiled,
//! when a message first needs them, so a large contract costs little more than its parsing.

mod contain;
mod file;
mod load;
mod message;
mod operation;
mod publish;
mod schema;
mod terms;
mod validate;
mod wsdl;
mod wsdl2;
mod xpath;

use std::collections::BTreeMap;
use std::sync::Arc;

use soapstone_soap::{Version, ns};
use soapstone_source::{Documents, Limits, Location, Place, Problem, Problems, Severity};

pub use message::{Field, Fill, Leaf, Node, Property, Shape, Slot, Value};
pub use operation::{
    Attachment, DeclaredFault, Message, Messages, Operation, Port, Protocol, Selector, Service,
    Style,
};
pub use publish::{file_name, readdress};
pub use schema::{
    Bound, Constraint, Declaration, Family, Member, Particle, Probe, Process, Rule, Simple, Term,
    Type, Variety, Wildcard, without_exponent,
};
pub use terms::{Actions, Assertions, Terms};
pub use validate::{MOST_VIOLATIONS, Violation};
pub use xpath::{Outcome, Survey, XPath};

/// Namespaces by prefix.
pub type Prefixes = BTreeMap<String, String>;

/// A WSDL or a schema, with everything that it imports.
pub struct Contract {
    pub services: Vec<Service>,
    /// One for each operation of each binding, in document order.
    pub operations: Vec<Arc<Operation>>,
    /// What was wrong but did not stop the loading.
    pub warnings: Problems,
    schemas: schema::Schemas,
    /// The file that each import leads to, by the importing file and element.
    links: load::Links,
}

impl Contract {
    pub fn load(
        location: &Location,
        documents: &dyn Documents,
        limits: Limits,
    ) -> Result<Self, Problems> {
        let load::Loaded { schemas, definitions, links, mut problems } =
            load::load(location, documents, limits)?;
        let (services, operations) = wsdl::read(&schemas, &definitions, &mut problems);
        for file in schemas.files.iter().filter(|file| file.is_legacy) {
            let message = "this is in neither UTF-8 nor UTF-16, so some clients may refuse it";
            problems.push(Place::new(file.name.clone(), 1).warning(message));
        }
        // What is broken spoils only the operations that need it.
        if operations.iter().any(|operation| operation.messages.is_ok()) {
            let mut warnings = Problems::default();
            warnings
                .extend(problems.into_iter().map(|p| Problem { severity: Severity::Warning, ..p }));
            problems = warnings;
        }
        match problems.errors() {
            0 => Ok(Self { services, operations, warnings: problems, schemas, links }),
            _ => Err(problems),
        }
    }

    /// The text of each of its documents.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.schemas.files.iter().map(|file| file.text())
    }

    /// The entry document as a whole.
    pub fn place(&self) -> Place {
        Place::new(self.schemas.files[0].name.clone(), 0)
    }

    /// The prefixes that a message may use: the usual ones of SOAP, and over them those that the
    /// entry document declares on its root element for namespaces other than WSDL's own.
    pub fn prefixes(&self, version: Version) -> Prefixes {
        let declared = self.schemas.files[0].tree().root().declarations();
        let own = declared.into_iter().filter(|(prefix, namespace)| {
            !prefix.is_empty() && !namespace.starts_with("http://schemas.xmlsoap.org/wsdl/")
        });
        let soap = version.namespace();
        let usual = [
            ("soap", soap),
            ("soapenv", soap),
            ("SOAP-ENV", soap),
            ("soap12", ns::SOAP_12),
            ("xsi", ns::XSI),
        ];
        usual
            .into_iter()
            .chain(own)
            .map(|(prefix, namespace)| (prefix.to_owned(), namespace.to_owned()))
            .collect()
    }
}
