//! The services' own contracts, which the executable carries.

use std::sync::OnceLock;

use soapstone_contract::Contract;
use soapstone_protocol::wire::{Method, RUN_METHOD};
use soapstone_protocol::{Outcome, ServiceError};
use soapstone_soap::{Tree, decode};
use soapstone_source::{Limits, Location, Memory};

pub const SERVICES: [&str; 6] = ["gateway", "runner", "scheduler", "executor", "reporter", "hub"];

/// The contracts and their schemas, each with its path.
pub fn documents() -> impl DoubleEndedIterator<Item = (&'static str, &'static str)> {
    soapstone_schemas::DOCUMENTS.iter().chain(soapstone_wsdl::DOCUMENTS).copied()
}

/// The method that Soapstone's own services carry out.
pub fn run_method() -> Method {
    Method {
        id: RUN_METHOD.into(),
        description:
            "Runs a project's samples in the most telling order, and names the component at fault."
                .into(),
        input_schema: soapstone_schemas::COMMON.into(),
    }
}

pub fn contract(service: &str) -> Outcome<&'static Contract> {
    static LOADED: [OnceLock<Result<Contract, String>>; 6] = [const { OnceLock::new() }; 6];
    let at = SERVICES.iter().position(|known| *known == service);
    let loaded = LOADED
        [at.ok_or_else(|| ServiceError::of(format!("there is no service `{service}`")))?]
    .get_or_init(|| {
        let location = Location::parse(&format!("wsdl/{service}.wsdl"));
        Contract::load(&location, &Memory::from_iter(documents()), Limits::default())
            .map_err(|problems| problems.to_string())
    });
    loaded.as_ref().map_err(ServiceError::of)
}

/// What makes a document invalid by a schema that imports nothing.
pub fn schema_violations(schema: &str, document: &[u8]) -> Outcome<Vec<String>> {
    let (location, limits) = (Location::parse("input.xsd"), Limits::default());
    let contract = Contract::load(&location, &Memory::from_iter([("input.xsd", schema)]), limits)
        .map_err(ServiceError::of)?;
    let text = decode(document, None).map_err(ServiceError::input)?;
    let tree = Tree::parse(&text, limits.depth).map_err(|error| {
        ServiceError::input(format!("the document is not well-formed: {error}"))
    })?;
    let violations = contract
        .validate_any(tree.root(), None)
        .map_err(|problem| ServiceError::of(problem.message))?;
    Ok(violations
        .into_iter()
        .map(|violation| format!("{}: {}", violation.path, violation.cause))
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_message_of_every_contract_has_a_valid_sample() {
        for service in SERVICES {
            let contract = contract(service).unwrap();
            assert_eq!(contract.warnings.to_string(), "");
            for messages in
                contract.operations.iter().map(|operation| operation.messages.as_ref().unwrap())
            {
                for message in [&messages.input, messages.output.as_ref().unwrap()] {
                    let body = contract
                        .sample(&message.body, true)
                        .unwrap()
                        .write_children(&|text| Some(text.into()));
                    let text = messages.version.wrap("", &body);
                    let tree = Tree::parse(&text, 99).unwrap();
                    assert_eq!(
                        contract.validate(message, soapstone_soap::Envelope::of(&tree).unwrap()),
                        Ok(Vec::new())
                    );
                }
            }
        }
    }
}
