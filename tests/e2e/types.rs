//! The schema's types in XPath and in oracles, and checks that could never fail.

use crate::support::{Done, Lab, Message, Server, envelope, shop};

const FIELDS: &str = r#"
  <xs:element name="ok" type="xs:boolean" minOccurs="0"/>
  <xs:element name="id" type="xs:long" minOccurs="0"/>
  <xs:element name="code" type="xs:string" minOccurs="0" nillable="true"/>
  <xs:element name="at" type="xs:dateTime" minOccurs="0" maxOccurs="9"/>
  <xs:element name="price" type="xs:decimal" minOccurs="0" maxOccurs="9"/>
  <xs:element name="kind" type="xs:QName" minOccurs="0"/>
  <xs:element name="rate" type="xs:int" minOccurs="0" default="5"/>
  <xs:choice minOccurs="0" maxOccurs="9"><xs:element name="debit" type="xs:int"/><xs:element name="credit" type="xs:int"/></xs:choice>
  <xs:sequence minOccurs="0" maxOccurs="9"><xs:element name="key" type="xs:string"/><xs:element name="value" type="xs:string" maxOccurs="9"/></xs:sequence>
  <xs:element name="placed" "#;

/// The shop with more fields in its order, answering with this content.
fn lab(content: &'static str) -> (Lab, Server) {
    let (lab, server) = Lab::of(move |_| {
        let prefixes = r#"xmlns:i="http://www.w3.org/2001/XMLSchema-instance" xmlns:x="urn:other" xmlns:own="urn:shop""#;
        Message::new(envelope(&format!(
            r#"<orderResponse xmlns="urn:shop" {prefixes}>{content}</orderResponse>"#
        )))
    });
    lab.write(
        "schemas/goods.xsd",
        lab.read("schemas/goods.xsd").replace(r#"<xs:element name="placed" "#, FIELDS),
    );
    (lab, server)
}

fn judged(content: &'static str, keys: &str) -> Done {
    lab(content).0.steps(&format!("{{call: order, {keys}}}")).run()
}

const VALUES: &str =
    "<ok>0</ok><id>9007199254740993</id><code>007</code><at>2025-01-01T00:30:00+01:00</at>
<at>2024-12-31T23:30:00Z</at><price>0.10</price><price>0.2</price>";

#[test]
fn xpath_compares_and_reckons_by_the_schemas_types() {
    let holds = [
        "sum(price) = 0.3",
        "price[1] + price[2] = '0.30'",
        "price = '0.1'",
        "price[1] < price[2]",
        "ok = 'false'",
        "ok = false()",
        "id != 9007199254740992",
        "id = '9007199254740993'",
        "code != '7'",
        "at[1] = at[2]",
        "at[1] < '2025-01-01T00:00:00Z'",
        "count(distinct-values(at)) = 1",
        "contains(price[1], '.10')",
        "starts-with(at[1], '2025')",
        "price != ''",
        "/soapenv:Envelope/soap:Body",
    ];
    judged(VALUES, &format!("assert: {holds:?}")).passes();
    judged(VALUES, "assert: [{'price[1]': 0.1, ok: false, at: 2024-12-31T23:30:00Z}]").passes();
    for fails in ["ok", "id = 9007199254740992", "at[1] > at[2]"] {
        judged(VALUES, &format!("assert: [{fails:?}]")).exits(1);
    }
}

#[test]
fn a_value_in_xpath_takes_the_type_of_its_field_and_is_respelt_for_it() {
    let (lab, _) = lab(VALUES);
    lab.scenarios("s: {samples: rows.csv, steps: [{call: order, assert: ['code = ${code}', 'price[${n}] = ${price}']}]}");
    lab.write("rows.csv", "code;n;price\n007;1;0,1\n7;2;0,2\n");
    let done = lab.run();
    assert_eq!(
        [&done.json["samples"][0]["verdict"], &done.json["samples"][1]["verdict"]],
        ["pass", "fail"]
    );
}

#[test]
fn checks_that_cannot_fail_or_cannot_pass_are_mistakes() {
    for (keys, words) in [
        ("assert: ['not(sku = 1)']", "`sku` cannot stand at this point"),
        ("assert: ['not(item[holder])']", "`holder` cannot stand at this point"),
        (r#"assert: ["not(due > '2025')"]"#, "cannot be compared with `2025`"),
        ("response: {code: {$contains: ''}}", "cannot fail"),
        ("response: {item: {$any: []}}", "cannot fail"),
        ("exact: true", "this call has no oracle"),
        ("response: {ok: {$gt: false}}", "have no order"),
        ("response: {item: {sku: nothing}}", "does not match the pattern"),
        ("response: {pickup: a, street: b}", "has no room for"),
    ] {
        judged("", keys).exits(2).says(words);
    }
    judged("", "assert: ['not(//sku)', 'not(payment/holder)', 'not(//Fault)', 'not(*/sku)']")
        .passes();
}

#[test]
fn a_misspelt_column_or_variable_does_not_leave_a_default_in_force() {
    let (mut lab, _) = lab("");
    lab.settings = "vars: {amount: 1}\nenvironments: {test: {amont: 2}}".into();
    lab.scenarios("s: {samples: [{amout: 3, remark: x}], steps: [{call: order, request: {price: '${amount}'}}]}");
    let done = lab.run();
    done.exits(2).says("nothing uses `amont`").says("nothing uses `amout`");
    assert!(!done.err.contains("remark"));
}

#[test]
fn names_defaults_and_nil_compare_by_what_they_mean() {
    let content = r#"<code i:nil="true"/><kind>own:gift</kind><rate/>"#;
    judged(content, "response: {code: {$ne: x}, kind: 's:gift', rate: 5}").passes();
    judged("<kind>x:gift</kind>", "response: {kind: 's:gift'}").exits(1);
    let (lab, _) =
        Lab::of(|_| Message::new(crate::support::fault("Gone", "", "").text()).status(500));
    lab.steps("{call: order, fault: {code: Gone}}").run().passes();
    lab.steps("{call: order, fault: {code: 's:Gone'}}").run().exits(1);
}

#[test]
fn an_oracle_in_xml_keeps_its_header_and_the_order_of_elements_that_mix() {
    let content = "<debit>1</debit><credit>2</credit>";
    let oracle =
        |inside: &str| format!(r#"<orderResponse xmlns="urn:shop">{inside}</orderResponse>"#);
    judged(content, &format!("response: '{}'", oracle(content))).passes();
    judged(content, &format!("response: '{}'", oracle("<credit>2</credit><debit>1</debit>")))
        .exits(1)
        .says("credit, debit");
    let signed =
        envelope(&oracle("")).replace("<e:Body>", "<e:Header><s:auth/></e:Header><e:Body>");
    judged("", &format!("response: '{signed}'")).exits(1).says("/auth");
}

#[test]
fn requests_pair_repeated_groups_and_know_the_usual_prefixes() {
    let (lab, server) = lab("");
    let header = "headers: {auth: {'@soap:mustUnderstand': 1, user: u, password: p}}";
    lab.steps(&format!(
        "{{call: order, request: {{key: [a, b], value: [1, 2], code: {{'@xsi:nil': true}}}}}}, {{call: order, request: '<s:order/>'}}, {{call: ask, request: {{id: a}}, {header}}}"
    ))
    .run();
    let sent: Vec<String> = server.requests().iter().map(Message::text).collect();
    assert!(
        sent[0].contains("a</n1:key><n1:value>1</n1:value><n1:key>b")
            && sent[0].contains(r#"nil="true""#),
        "{sent:?}"
    );
    assert!(sent[1].contains(r#"<soap:Body xmlns:s="urn:shop"><s:order/>"#), "{sent:?}");
    assert!(
        sent[2].contains(r#"n2="http://schemas.xmlsoap.org/soap/envelope/" n2:mustUnderstand"#),
        "{sent:?}"
    );
}

#[test]
fn validate_refuses_envelopes_that_are_no_message_of_the_contract() {
    let lab = Lab::new();
    let fault = "<e:Fault><faultcode>x:Client</faultcode><faultstring/></e:Fault>";
    for (text, words) in [
        (envelope(fault), "prefix of this code"),
        (
            envelope(&fault.replace("<faultstring/>", "<faultstring/><more/>")),
            "does not belong here",
        ),
        (envelope(r#"<wrapping xmlns="urn:shop"/>"#), "no message of the contract has"),
        (envelope("").replace("e:Body", "e:Header"), "has no Body"),
    ] {
        lab.write("message.xml", text);
        lab.soapstone(&["validate", "shop.wsdl", "message.xml"]).exits(1).says(words);
    }
}

#[test]
fn an_oracle_tells_omitted_nil_and_empty_apart() {
    let nil = r#"<note xmlns:i="http://www.w3.org/2001/XMLSchema-instance" i:nil="true"/>"#;
    let price =
        |currency: &str| format!("<item><sku>AB-001</sku><price {currency}>1</price></item>");
    let note =
        ("{note: VALUE}", [String::new(), nil.into(), "<note/>".into(), "<note>a</note>".into()]);
    let currency = (
        "{item: {price: {'@currency': VALUE}}}",
        [price(""), price(""), price("currency=''"), price("currency='a'")],
    );
    for (oracle, answers) in [note, currency] {
        for answer in &answers {
            let content = answer.clone();
            let (lab, _server) = Lab::of(move |_| shop("orderResponse", &content));
            for (marker, right) in ["$omitted", "$nil", "$empty"].into_iter().zip(&answers) {
                if marker == "$nil" && oracle.contains('@') {
                    continue;
                }
                let oracle = oracle.replace("VALUE", "'${v}'");
                lab.write("v.csv", format!("v\n{marker}\n"));
                let step = format!("{{call: order, validate: false, response: {oracle}}}");
                let done = lab.scenarios(&format!("s: {{samples: v.csv, steps: [{step}]}}")).run();
                let said = format!(
                    "{}{}",
                    done.exits(i32::from(answer != right)).out,
                    done.json["samples"][0]["interactions"]
                );
                assert!(!said.contains(['\u{FDD0}', '\u{FDD1}', '\u{FDD2}']), "{said}");
            }
        }
    }
}

#[test]
fn nil_keeps_its_attributes_and_needs_a_nillable_element() {
    let nil = r#"<total xmlns:i="http://www.w3.org/2001/XMLSchema-instance" i:nil="true"/>"#;
    let (lab, server) = Lab::of(move |_| shop("askResponse", nil));
    lab.steps("{call: ask, request: {id: a}}")
        .run()
        .exits(1)
        .says("/askResponse/total")
        .says("nil");
    lab.write(
        "schemas/goods.xsd",
        lab.read("schemas/goods.xsd").replace(r#"name="price""#, r#"name="price" nillable="true""#),
    );
    lab.steps(
        "{call: order, request: {item: [{sku: AB-001, price: {'#text': null, '@currency': EUR}}]}}",
    )
    .run();
    assert!(server.requests()[1].content().contains(r#"xsi:nil="true" currency="EUR"></"#));
}

#[test]
fn no_exponent_or_zone_is_made_up_and_one_item_is_still_a_list() {
    let (lab, server) = Lab::of(|_| {
        shop("orderResponse", "<placed>2025-01-01T08:00:00</placed><item><sku>AB-001</sku></item>")
    });
    let order = |price: &str, response: &str| {
        let request = format!(
            "{{placed: 2025-01-01T24:00:00, item: {{sku: AB-001, price: {{'#text': {price}, '@currency': EUR}}}}}}"
        );
        lab.steps(&format!("{{call: order, request: {request}, response: {response}}}")).run()
    };
    order("0.00000001", "{placed: 2025-01-01T08:00:00, item: [{sku: AB-001}]}").passes();
    let sent = &server.requests()[0];
    assert_eq!(sent.field("placed"), "2025-01-01T24:00:00");
    assert!(sent.content().contains(">0.00000001<"));
    order("1", "{placed: 2025-01-01T08:00:00Z}").exits(1);
    order("1e-8", "{}").exits(2).says("not a value of type decimal");
}

#[test]
fn names_compare_by_namespace_with_the_prefixes_of_the_whole_envelope() {
    for (namespace, code) in [("urn:shop", 0), ("urn:other", 1)] {
        let body = r#"<s:orderResponse><p:payment i:type="s:Card"><s:holder>A</s:holder></p:payment></s:orderResponse>"#;
        let prefixes = format!(
            r#"<e:Envelope xmlns:s="urn:shop" xmlns:p="{namespace}" xmlns:i="http://www.w3.org/2001/XMLSchema-instance""#
        );
        let (lab, _server) =
            Lab::of(move |_| Message::new(envelope(body).replace("<e:Envelope", &prefixes)));
        lab.steps(
            "{call: order, validate: false, response: {payment: {'@xsi:type': Card, holder: A}}}",
        )
        .run()
        .exits(code);
    }
}

#[test]
fn a_dollar_or_a_caret_inside_a_pattern_is_a_character() {
    let lab = Lab::new();
    for (pattern, valid, invalid) in
        [("$[0-9]+", "$5", "5"), ("a^b", "a^b", "ab"), ("($|€)5", "$5", "5"), ("^a$|^b$", "b", "c")]
    {
        let kind = format!("<restriction base='string'><pattern value='{pattern}'/></restriction>");
        let element = format!("<element name='r'><simpleType>{kind}</simpleType></element>");
        lab.write(
            "p.xsd",
            format!("<schema xmlns='http://www.w3.org/2001/XMLSchema'>{element}</schema>"),
        );
        for (value, code) in [(valid, 0), (invalid, 1)] {
            lab.write("p.xml", format!("<r>{value}</r>"));
            lab.soapstone(&["validate", "p.xsd", "p.xml"]).exits(code);
        }
    }
}
