//! `diff`, and running only what a contract's changes affect.

use expect_test::expect;
use serde_json::{Value, json};

use crate::support::{Done, Lab, Message, Server, fixture, items, total};

/// Copies the shop's contract into `new/`, with one replacement in its files.
fn release(lab: &Lab, old: &str, new: &str) {
    let files = ["shop.wsdl", "schemas/shop.xsd", "schemas/goods.xsd"];
    assert!(files.iter().any(|name| lab.read(name).contains(old)), "{old}");
    files
        .iter()
        .for_each(|name| lab.write(&format!("new/{name}"), lab.read(name).replace(old, new)));
}

fn diff(lab: &Lab, words: &[&str]) -> Done {
    lab.soapstone(&[&["diff", "shop.wsdl", "new/shop.wsdl"], words].concat())
}

fn parsed(done: &Done) -> Value {
    serde_json::from_str(&done.out).unwrap()
}

const COUNT: &str = r#"name="count" type="xs:int" minOccurs="0""#;

#[test]
fn a_change_in_a_shared_type_is_said_once_with_its_proof() {
    let lab = Lab::new();
    release(&lab, COUNT, r#"name="count" type="xs:int""#);
    expect![[r#"
        breaking: ask/count: is now required
          at schemas/shop.xsd:5 and new/schemas/shop.xsd:5
          requests of ask, tell: breaking
            the old contract allows this, and the new one says /ask: a required element is missing; what may come next is `count`
              <soap:Envelope xmlns:soap="http://schemas.xmlsoap.org/soap/envelope/">
                <soap:Body>
                  <n1:ask xmlns:n1="urn:shop">
                    <n1:id>text</n1:id>
                  </n1:ask>
                </soap:Body>
              </soap:Envelope>

        1 breaking, 0 may break, 0 safe
    "#]].assert_eq(&diff(&lab, &[]).exits(1).out.replace('\\', "/"));
    let found = parsed(diff(&lab, &["--json"]).exits(1));
    let change = &found["changes"][0];
    assert_eq!((&found["breaking"], &change["breaking"]), (&json!(true), &json!(true)));
    assert_eq!(change["request"]["operations"], json!(["ask", "tell"]));
    lab.write("example.xml", change["request"]["example"]["message"].as_str().unwrap());
    lab.soapstone(&["validate", "shop.wsdl", "example.xml"]).passes();
    lab.soapstone(&["validate", "new/shop.wsdl", "example.xml"]).exits(1);
    diff(&lab, &["--count", "responses"]).passes();
}

#[test]
fn other_spellings_and_files_are_no_change() {
    let lab = Lab::new();
    release(&lab, "Question", "Query");
    let text = lab.read("new/schemas/shop.xsd").replace("xs:", "x:").replace(":xs=", ":x=");
    let text =
        text.replace("UTF-8", "UTF-16").replace('\n', "\r\n").replace("goods.xsd", "other/all.xsd");
    let units = [0xFEFF].into_iter().chain(text.encode_utf16());
    lab.write("new/schemas/shop.xsd", units.flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    lab.write("new/schemas/other/all.xsd", lab.read("schemas/goods.xsd"));
    assert_eq!(diff(&lab, &[]).passes().out, "no change\n");
}

#[test]
fn the_documents_of_a_bare_schema_may_travel_either_way() {
    let lab = Lab::new();
    release(&lab, "xs:int", "xs:long");
    let schemas = |words: &[&str]| lab.soapstone(&[&["diff"], words].concat());
    let [old, new] = ["schemas/shop.xsd", "new/schemas/shop.xsd"];
    schemas(&[old, new]).exits(1).says("does not say which way");
    schemas(&[old, new, "--count", "requests"]).passes().says("counting only requests");
    schemas(&[new, old]).exits(1).says("its type was long, and is now int");
    schemas(&[old, new, "--project", "."]).exits(2);
}

#[test]
fn a_contract_may_be_at_a_url_and_may_be_openapi() {
    let (lab, text) = (Lab::new(), std::fs::read_to_string(fixture("orders.yaml")).unwrap());
    lab.write("new.yaml", text.replacen("/orders", "/carts", 1));
    let server = Server::start(move |_| Message::new(text.clone()));
    let url = format!("http://127.0.0.1:{}/orders.yaml", server.port);
    lab.soapstone(&["diff", &url, "new.yaml"]).exits(1).says("/orders: is removed");
    assert_eq!(server.requests().len(), 1);
    lab.soapstone(&["diff", "shop.wsdl", "new.yaml"]).exits(1).says("was XML, and is now OpenAPI");
}

#[test]
fn what_is_no_contract_is_refused_by_name() {
    let lab = Lab::new();
    diff(&lab, &[]).exits(2).says("shop.wsdl: error: cannot read the contract");
    lab.write("new/shop.wsdl", "<definitions>\n<a>");
    diff(&lab, &[]).exits(2).says("shop.wsdl:2: error: this is not well-formed XML");
    lab.write("new/shop.wsdl", "Service unavailable");
    diff(&lab, &[]).exits(2).says("this is no OpenAPI document");
}

const SCENARIOS: &str = "
plain: {steps: [{call: back.ask, request: {id: 1}}]}
counted: {steps: [{call: back.ask, request: {id: 1, count: 2}}]}
nested: {steps: [{call: front.get, calls: [{call: back.tell}]}]}
unlisted: {steps: [{call: front.get}]}
alone: {steps: [{call: front.get, calls: []}]}
given: {given: {back: {total: 5}}, steps: [{call: front.get, calls: []}]}";

fn affected(lab: &Lab) -> Vec<String> {
    let found = parsed(&diff(lab, &["--json", "--project", ".", "--component", "back"]));
    items(&found["scenarios"]).iter().map(|one| one["scenario"].as_str().unwrap().into()).collect()
}

#[test]
fn the_scenarios_that_meet_a_change_are_listed() {
    let mut lab = Lab::new();
    lab.component("front", "endpoint: 'http://front.invalid/'");
    lab.declare(
        "back",
        "wsdl: new/shop.wsdl, endpoint: 'http://back.invalid/', state: {set: set, get: get}",
    );
    lab.wire("front", "back");
    lab.scenarios(SCENARIOS);
    // The project does not load with this contract, since `counted` names the field.
    release(&lab, COUNT, r#"name="number" type="xs:int" minOccurs="0""#);
    assert_eq!(affected(&lab), ["counted", "nested", "unlisted"]);
    release(&lab, r#"name="set" type="s:Total""#, r#"name="set" type="s:Total" nillable="true""#);
    assert_eq!(affected(&lab), ["unlisted", "given"]);
    diff(&lab, &["--project", ".", "--component", "bak"]).exits(2).says("did you mean `back`");
}

#[test]
fn a_run_takes_only_the_affected_scenarios() {
    let (lab, server) = Lab::of(|_| total(1));
    lab.scenarios(
        "
plain: {steps: [{call: shop.ask, request: {id: 1}}]}
counted: {steps: [{call: shop.ask, request: {id: 1, count: '${n}'}}], samples: [{n: 1}, {n: 2}]}",
    );
    release(&lab, COUNT, r#"name="count" type="xs:short" minOccurs="0""#);
    let ran = |words: &[&str]| {
        let done = lab.run_with(&[words, &["--policy", "file-order"]].concat());
        items(&done.passes().json["samples"])
            .iter()
            .map(|one| one["id"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(ran(&["--affected-since", "new/shop.wsdl"]), ["counted/1", "counted/2"]);
    assert_eq!(ran(&["--affected-since", "shop=new/shop.wsdl", "--only", "*/2"]), ["counted/2"]);
    lab.run_with(&["--affected-since", "shop.wsdl"])
        .exits(2)
        .says("no change affects a selected scenario");
    assert_eq!(server.requests().len(), 3);
}
