//! WSDL, XML Schema and OpenAPI: loaded, described, sampled and used to validate.

use std::borrow::Cow;

use serde_json::{Value, json};
use soapstone_contract::{Contract, MOST_VIOLATIONS, Message, Operation};
use soapstone_openapi::{Api, Route};
use soapstone_soap::{Envelope, Tree, Version, decode, escaped, ns};
use soapstone_source::{Limits, Location, Memory};

use crate::files::Files;

/// How many operations, routes or elements of one contract are tried.
const MOST: usize = 6;

/// The first file is the contract. The others are its imports, or documents to validate.
pub fn contract(input: &[u8]) -> bool {
    let Some(mut files) = Files::of(input) else { return false };
    if files.name().ends_with(".yaml") || files.name().ends_with(".json") {
        return rest(&files);
    }
    let mut entry = files.first.location.clone();
    if let Some(wsdl) = offering(&files) {
        entry = Location::parse("offer.wsdl");
        files.all.insert(entry.key(), wsdl.into());
    }
    let contract = Contract::load(&entry, &files.documents(), Limits::default());
    let Ok(contract) = contract.inspect_err(|all| files.hold(all.iter())) else { return false };
    files.hold(contract.warnings.iter().chain(&contract.dangling()));
    published(&contract);
    for operation in contract.operations.iter().take(MOST) {
        files
            .hold(&Operation::find(&contract.operations, &operation.name, &contract.place()).err());
        let Ok(messages) = &operation.messages else { continue };
        for message in [&messages.input].into_iter().chain(&messages.output) {
            contract.outline(message);
            for is_full in [false, true] {
                sampled(&files, &contract, message, messages.version, is_full);
            }
        }
    }
    for (_, bytes) in files.all.iter().filter(|(name, _)| name.ends_with(".xml")) {
        let text = decode(bytes, None).unwrap_or_default();
        if let Ok(tree) = Tree::parse(&text, Limits::default().depth) {
            files.hold(&contract.validate_any(tree.root(), Envelope::of(&tree).ok()).err());
        }
    }
    true
}

/// For a schema, a WSDL with an operation for each of its first elements.
pub(crate) fn offering(files: &Files) -> Option<String> {
    let text = decode(&files.first.bytes, None).ok()?;
    let tree = Tree::parse(&text, Limits::default().depth).ok()?;
    let root = Some(tree.root()).filter(|root| root.is(ns::XSD, "schema"))?;
    let namespace = escaped(root.attribute("targetNamespace").unwrap_or_default().trim());
    let names = root.children_named(ns::XSD, "element").filter_map(|one| one.attribute("name"));
    let (mut messages, mut declared, mut bound) = (String::new(), String::new(), String::new());
    for (at, name) in names.map(escaped).take(MOST).enumerate() {
        messages +=
            &format!("<w:message name='m{at}'><w:part name='p' element='{name}'/></w:message>");
        declared +=
            &format!("<w:operation name='o{at}'><w:input message='o:m{at}'/></w:operation>");
        bound += &format!("<w:operation name='o{at}'><w:input><s:body/></w:input></w:operation>");
    }
    Some(format!(
        "<w:definitions xmlns:w='http://schemas.xmlsoap.org/wsdl/' xmlns='{namespace}' xmlns:o='urn:offer' \
         xmlns:s='http://schemas.xmlsoap.org/wsdl/soap/' targetNamespace='urn:offer'>\
         <w:import location='{}'/>{messages}<w:portType name='P'>{declared}</w:portType>\
         <w:binding name='B' type='o:P'><s:binding/>{bound}</w:binding></w:definitions>",
        escaped(&files.name())
    ))
}

/// A sample is well-formed. Validating it again, which takes the short way, says the same.
fn sampled(files: &Files, contract: &Contract, message: &Message, version: Version, is_full: bool) {
    let [header, body] = [&message.header, &message.body].map(|content| {
        let shape = contract.sample(content, is_full).inspect_err(|problem| files.hold([problem]));
        Some(shape.ok()?.write_children(&|text| Some(Cow::Borrowed(text))))
    });
    let Some(text) = header.zip(body).map(|(header, body)| version.wrap(&header, &body)) else {
        return;
    };
    let tree =
        Tree::parse(&text, Limits::DEEPEST).unwrap_or_else(|error| panic!("{error}: {text}"));
    let [first, second] =
        [(); 2].map(|()| contract.validate(message, Envelope::of(&tree).unwrap()));
    assert_eq!(first, second);
    match first {
        Ok(found) => assert!(found.iter().all(|one| text[one.offset..].starts_with('<'))),
        Err(problem) => files.hold([&problem]),
    }
}

/// A copy of a contract has its operations.
fn published(contract: &Contract) {
    let served = contract.published("wsdl", "http://here.invalid/?a&b").unwrap();
    assert!(Tree::parse(&served, Limits::default().depth).is_ok(), "{served}");
    let saved = contract.saved();
    let entry = Location::parse(&saved[0].0);
    let copy = Contract::load(&entry, &Memory::from_iter(saved), Limits::default());
    let copy = copy.unwrap_or_else(|problems| panic!("the copy does not load: {problems}"));
    assert_eq!(copy.operations.len(), contract.operations.len());
}

fn rest(files: &Files) -> bool {
    let api = Api::load(&files.first.location, &files.documents(), Limits::default());
    let Ok(api) = api.inspect_err(|problem| files.hold([problem])) else { return false };
    let given = files.all.get("value").and_then(|bytes| serde_json::from_slice(bytes).ok());
    let usual = [given.unwrap_or_default(), json!({"id": [1.5, "a", {}]}), json!("2025-01-31")];
    for route in api.routes.iter().take(MOST) {
        Route::find(&api.routes, &route.method, &route.path.replace(['{', '}'], ""));
        let bodies = || route.request.iter().chain(route.responses.iter().flat_map(|one| &one.1));
        let values: Vec<&Value> = bodies().flat_map(|body| &body.example).chain(&usual).collect();
        let parameters = route.parameters.iter().flat_map(|parameter| &parameter.schema);
        for schema in bodies().flat_map(|body| &body.schema).chain(parameters).take(MOST) {
            schema.part().all_names();
            for value in values.iter().take(MOST) {
                let found = schema.violations(value, MOST_VIOLATIONS).unwrap_or_default();
                assert!(found.len() <= MOST_VIOLATIONS);
            }
        }
    }
    true
}
