//! How messages are written from maps, and what oracles check.

use expect_test::{Expect, expect};

use crate::support::{Done, Lab, Message, envelope, shop, total};

#[track_caller]
fn sends(step: &str, expected: Expect) {
    let (mut lab, server) =
        Lab::of(|request| shop(&format!("{}Response", request.operation()), ""));
    lab.settings = r#"vars: {evil: '<a b="c">&]]>', none: ''}"#.into();
    let done = lab.steps(step).run();
    assert_ne!(done.code, 2, "{}", done.err);
    expected.assert_eq(&server.requests()[0].content());
}

#[test]
fn the_contract_supplies_namespaces_and_order_and_scalars_stay_text() {
    sends(
        "{call: order, request: {city: NO, note: 007, street: 1.10, gift: true}}",
        expect![[
            r#"<n1:order xmlns:n1="urn:shop"><n1:gift>true</n1:gift><n1:note>007</n1:note><n1:street>1.10</n1:street><n1:city>NO</n1:city></n1:order>"#
        ]],
    );
}

#[test]
fn lists_attributes_text_nil_subtypes_and_substitutes_are_written() {
    let item =
        r##"item: [{sku: AB-001, price: {"#text": 1.50, "@currency": EUR}}, {sku: AB-002}]"##;
    let rest =
        r#"wrapping: red, note: null, "@state": OPEN, payment: {"@xsi:type": Card, holder: A}"#;
    sends(
        &format!("{{call: order, request: {{{rest}, {item}}}}}"),
        expect![[
            r#"<n1:order xmlns:n1="urn:shop" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" state="OPEN"><n1:note xsi:nil="true"></n1:note><n1:item><n1:sku>AB-001</n1:sku><n1:price currency="EUR">1.50</n1:price></n1:item><n1:item><n1:sku>AB-002</n1:sku></n1:item><n1:payment xsi:type="n1:Card"><n1:holder>A</n1:holder></n1:payment><n1:wrapping>red</n1:wrapping></n1:order>"#
        ]],
    );
}

#[test]
fn an_empty_value_leaves_out_an_optional_field_that_has_no_empty_value() {
    sends(
        "{call: order, request: {due: '${none}', note: '${none}', '@state': '${none}'}}",
        expect![[r#"<n1:order xmlns:n1="urn:shop"><n1:note></n1:note></n1:order>"#]],
    );
}

#[test]
fn values_are_always_escaped_and_literal_xml_is_sent_even_when_invalid() {
    sends(
        "{call: order, request: {note: '${evil}'}}",
        expect![[
            r#"<n1:order xmlns:n1="urn:shop"><n1:note>&lt;a b=&quot;c&quot;&gt;&amp;]]&gt;</n1:note></n1:order>"#
        ]],
    );
    sends(
        r#"{call: order, request: '<x y="${evil}">${evil}<![CDATA[<${evil}]]></unclosed>'}"#,
        expect![[
            r#"<x y="&lt;a b=&quot;c&quot;&gt;&amp;]]&gt;">&lt;a b=&quot;c&quot;&gt;&amp;]]&gt;<![CDATA[<]]>&lt;a b=&quot;c&quot;&gt;&amp;]]&gt;<![CDATA[]]></unclosed>"#
        ]],
    );
}

#[test]
fn rpc_parts_are_unqualified_inside_the_bindings_wrapper() {
    let (lab, server) = Lab::of(|_| {
        Message::new(envelope(r#"<r:addResponse xmlns:r="urn:rpc"><sum>3</sum></r:addResponse>"#))
    });
    lab.steps("{call: add, request: {b: 2, a: 1}, response: {sum: 03}}").run().passes();
    expect![[r#"<n1:add xmlns:n1="urn:rpc"><a>1</a><b>2</b></n1:add>"#]]
        .assert_eq(&server.requests()[0].content());
    let (lab, _) = Lab::of(|_| {
        Message::new(envelope(
            r#"<r:addResponse xmlns:r="urn:rpc"><sum>x</sum><more/></r:addResponse>"#,
        ))
    });
    lab.steps("{call: add, request: {b: 2, a: 1}}").run().shows(expect![[r#"
        exit 1
        s/1 fail
          fail shop add.output schema-violation
            /addResponse/sum: valid by the schema | x
            /addResponse/more: valid by the schema | invalid
    "#]]);
}

#[test]
fn each_soap_version_carries_the_action_in_its_own_place() {
    let as_12 = |message: Message| {
        Message::new(message.text().replace(
            "http://schemas.xmlsoap.org/soap/envelope/",
            "http://www.w3.org/2003/05/soap-envelope",
        ))
    };
    let mut lab = Lab::new();
    let old = lab.deploy("old", |_| total(1));
    let new = lab.deploy_with("new", "soap: 1.2", move |request| {
        if request.field("id") == "a" { as_12(total(1)) } else { total(1) }
    });
    lab.steps("{call: old.ask, request: {id: a}}, {call: new.ask, request: {id: a}}")
        .run()
        .passes();
    let (old, new) = (&old.requests()[0], &new.requests()[0]);
    assert_eq!(
        [old.header("soapaction"), old.header("content-type")],
        ["\"urn:ask\"", "text/xml; charset=utf-8"]
    );
    assert_eq!(
        [new.header("soapaction"), new.header("content-type")],
        ["", "application/soap+xml; charset=utf-8; action=\"urn:ask\""]
    );
    lab.steps("{call: new.ask, request: {id: b}}").run().exits(1).says("SOAP version");
}

#[test]
fn headers_are_sent_and_checked() {
    let header = r#"<e:Header><auth xmlns="urn:shop"><user>you</user></auth></e:Header><e:Body>"#;
    let mut lab = Lab::new();
    let server = lab.deploy_with("shop", "httpHeaders: {x-a: all, x-b: all}", move |_| {
        Message::new(total(1).text().replace("<e:Body>", header)).with("x-c", "3")
    });
    let sent = "call: ask, request: {id: a}, headers: {auth: {user: me, password: p}}, httpHeaders: {x-b: own}";
    lab.steps(&format!(
        "{{{sent}, responseHeaders: {{auth: {{user: you}}}}, responseHttpHeaders: {{x-c: 3}}}}"
    ))
    .run()
    .passes();
    let request = &server.requests()[0];
    assert_eq!(
        [&*request.field("user"), request.header("x-a"), request.header("x-b")],
        ["me", "all", "own"]
    );
    lab.steps(&format!(
        "{{{sent}, responseHeaders: {{auth: {{user: me}}}}, responseHttpHeaders: {{x-d: 4}}}}"
    ))
    .run()
    .shows(expect![[r#"
        exit 1
        s/1 fail
          fail shop ask.output mismatch
            HTTP header x-d: 4 | (absent)
            /Header/auth/user: me | you
    "#]]);
}

const ORDER: &str = r#"<o:orderResponse xmlns:o="urn:shop" xmlns:i="http://www.w3.org/2001/XMLSchema-instance" state="PAID">
  <o:placed>2025-01-01T00:30:00+01:00</o:placed><o:gift>1</o:gift><o:note i:nil="true"/>
  <o:item><o:sku>AB-001</o:sku><o:price currency="EUR">1.50</o:price></o:item>
  <o:item><o:sku>AB-002</o:sku><o:price>10</o:price></o:item>
  <o:payment i:type="o:Card"><o:holder>Ann &amp; Bo</o:holder></o:payment>
</o:orderResponse>"#;

fn oracle(keys: &str) -> Done {
    let (mut lab, _) = Lab::of(|_| Message::new(envelope(ORDER)));
    lab.settings =
        r#"vars: {nine: 9, holder: "Ann & Bo", quote: "' or 'a'='a", dot: AB.001}"#.into();
    lab.steps(&format!("{{call: order, {keys}}}")).run()
}

#[test]
fn values_compare_by_type_and_matchers_test_them() {
    oracle(
        r##"response: {placed: 2024-12-31T23:30:00Z, gift: true, note: null, due: {$absent: true}, "@state": {$in: [OPEN, PAID]},
        item: [{price: {"#text": 1.5, "@currency": {$ne: USD}}}, {sku: {$regex: '^AB-\d+$'}, price: {$gt: '${nine}', $lte: 10}}],
        payment: {"@xsi:type": Card, holder: {$contains: '&'}}}"##,
    )
    .passes();
    oracle("response: {item: {$count: {$gte: 2}, $any: [{sku: AB-002}, {price: 1.500}]}, gift: {$absent: false}}").passes();
}

#[test]
fn every_difference_of_a_message_is_collected() {
    oracle(
        r#"response: {placed: 2025-01-01T00:30:00Z, gift: {$absent: true}, note: text, due: 2025-01-01, "@state": OPEN,
        item: [{sku: AB-002, price: {$gt: 2}}, {sku: {$regex: '${dot}'}, price: {"@currency": EUR}}, {}]}"#,
    )
    .shows(expect![[r#"
        exit 1
        s/1 fail
          fail shop order.output mismatch
            /orderResponse/@state: OPEN | PAID
            /orderResponse/placed: 2025-01-01T00:30:00Z | 2025-01-01T00:30:00+01:00
            /orderResponse/gift: (absent) | 1
            /orderResponse/note: text | (nil)
            /orderResponse/due: 2025-01-01 | (absent)
            /orderResponse/item: 3 elements | 2 elements
            /orderResponse/item[1]/sku: AB-002 | AB-001
            /orderResponse/item[1]/price: > 2 | 1.50
            /orderResponse/item[2]/sku: a match of /AB.001/ | AB-002
            /orderResponse/item[2]/price/@currency: EUR | (absent)
    "#]]);
    oracle("response: {item: {$count: 1, $any: {sku: ZZ-999}}, gift: null}").shows(expect![[r#"
        exit 1
        s/1 fail
          fail shop order.output mismatch
            /orderResponse/item: a count of 1 | 2 elements
            /orderResponse/item: one that is {sku: ZZ-999} | none among 2 elements
            /orderResponse/gift: (nil) | 1
    "#]]);
}

#[test]
fn exact_forbids_the_fields_that_the_oracle_does_not_name() {
    let named = "item: [{sku: AB-001, price: 1.5}, {sku: AB-002}], note: null, gift: true";
    oracle(&format!("exact: true, response: {{{named}}}")).shows(expect![[r#"
        exit 1
        s/1 fail
          fail shop order.output mismatch
            /orderResponse/item[1]/price/@currency: (absent) | EUR
            /orderResponse/item[2]/price: (absent) | 10
            /orderResponse/placed: (absent) | 2025-01-01T00:30:00+01:00
            /orderResponse/payment: (absent) | (1 element inside)
            /orderResponse/@state: (absent) | PAID
    "#]]);
    oracle(&format!("response: {{{named}, exact: true}}")).exits(1);
}

#[test]
fn an_oracle_may_be_written_as_xml_with_any_prefixes() {
    let xml = |price| {
        format!(
            r#"response: '<orderResponse xmlns="urn:shop" state="PAID"><item><price>{price}</price></item><item/></orderResponse>'"#
        )
    };
    oracle(&xml("1.5")).passes();
    oracle(&xml("${nine}")).shows(expect![[r#"
        exit 1
        s/1 fail
          fail shop order.output mismatch
            /orderResponse/item[1]/price: 9 | 1.50
    "#]]);
}

#[test]
fn xpath_assertions_hold_or_fail_and_matching_nothing_is_failing() {
    oracle(
        r#"assert: ["count(item) = 2", "sum(//price) > ${nine}", "/orderResponse/@state = 'PAID'", "payment[holder = '${holder}']",
        "declare namespace x='urn:shop'; exists(/Envelope/Body/x:orderResponse/s:item[2])", {"sum(item/price)": 11.50, "item/sku": {$regex: ^AB}}]"#,
    )
    .passes();
    oracle(r#"assert: ["count(item) = 3", "due", "payment/holder = '${quote}'", {"item[3]/sku": x, "count(item)": {$gt: 10}}], capture: {sku: item/sku}"#)
        .shows(expect![[r#"
            exit 1
            s/1 fail
              fail shop order.output mismatch
                count(item) = 3: true | false
                due: true | (nothing matches)
                payment/holder = '${quote}': true | false
                item[3]/sku: x | (nothing matches)
                count(item): > 10 | 2
                item/sku: a value to capture | (2 different values match)
        "#]]);
}

#[test]
fn children_keep_the_namespace_of_the_schema_that_declares_them() {
    let (lab, server) = Lab::of(|_| total(1));
    let other = r#"<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema" targetNamespace="urn:other" elementFormDefault="qualified">
      <xs:complexType name="Question"><xs:sequence><xs:element name="id" type="xs:string"/></xs:sequence></xs:complexType></xs:schema>"#;
    lab.write("schemas/other.xsd", other);
    let schema = lab.read("schemas/shop.xsd");
    let schema = schema.replace(
        "<xs:include",
        r#"<xs:import namespace="urn:other" schemaLocation="other.xsd"/><xs:include"#,
    );
    lab.write(
        "schemas/shop.xsd",
        schema.replace(r#"name="ask" type="s:"#, r#"name="ask" xmlns:o="urn:other" type="o:"#),
    );
    lab.steps("{call: ask, request: {id: a}}").run().passes();
    let sent = server.requests()[0].text();
    let tree = soapstone_soap::Tree::parse(&sent, 10).unwrap();
    let id = tree.root().descendants().find(|one| one.is("urn:other", "id")).unwrap();
    assert!(id.parent().unwrap().is("urn:shop", "ask"));
}
