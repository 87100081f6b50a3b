//! What the report says was tested of each contract.

use serde_json::json;

use crate::support::{Lab, fault, shop, total};

#[test]
fn counts_operations_faults_fields_and_values() {
    let (lab, _shop) = Lab::of(|request| match String::from_utf8_lossy(&request.body) {
        body if body.contains("order") => shop("orderResponse", ""),
        body if body.contains("gone") => fault(
            "soap:Client",
            "sold out",
            r#"<soldOut xmlns="urn:shop"><until>2030-01-01</until></soldOut>"#,
        ),
        _ => total(1),
    });
    lab.scenarios(
        r#"
ask: {steps: [{call: shop.ask, request: {id: a}, response: {total: 1}}]}
gone: {steps: [{call: shop.ask, request: '<s:ask><s:id>gone</s:id><s:count>1</s:count></s:ask>', fault: {detail: {soldOut: {until: 2030-01-01}}}}]}
order:
  samples: [{state: OPEN, gift: ""}, {state: PAID, gift: "true"}]
  steps: [{call: shop.order, request: {"@state": "${state}", gift: "${gift}"}}]
"#,
    );
    let missing = |done: &crate::support::Done, kind: &str, name: &str| {
        done.json["coverage"][0][kind]["missing"].as_array().unwrap().contains(&json!(name))
    };

    let all = lab.run();
    all.passes().says("operations 2/7, faults 1/1, fields 6/").says("not tested: tell, set");
    assert!(missing(&all, "fields", "/order/item/price/@currency"));
    assert!(!missing(&all, "fields", "/ask/count") && !missing(&all, "fields", "/order/gift"));
    assert_eq!(
        all.json["coverage"][0]["values"]["missing"],
        json!(["/orderResponse/@state = OPEN", "/orderResponse/@state = PAID"])
    );

    let one = lab.run_with(&["--only", "order/1"]);
    one.passes().says("operations 1/7, faults 0/1, fields 1/");
    assert!(missing(&one, "faults", "ask: SoldOut") && missing(&one, "fields", "/order/gift"));
    assert!(missing(&one, "values", "/order/@state = PAID"));
    assert!(!missing(&one, "values", "/order/@state = OPEN"));
}

#[test]
fn a_step_that_was_never_reached_covers_nothing() {
    let (lab, server) = Lab::of(|_| fault("soap:Server", "down", ""));
    lab.steps(
        r#"{call: shop.ask, request: {id: a}, capture: {sum: "//s:total"}},
{call: shop.tell, request: {id: "${sum}"}}"#,
    );
    lab.run().exits(1).says("operations 1/7").says("not tested: tell");
    assert_eq!(server.requests().len(), 1);
}
