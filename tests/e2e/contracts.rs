//! `describe`, `sample`, `validate` and `call`.

use expect_test::expect;

use crate::support::{Lab, Message, Server, fault, shop, total};

#[test]
fn describe_lists_services_and_operations() {
    let lab = Lab::new();
    expect![[r#"
        service Shop
          port Port11: Shop11 at http://production.invalid/shop
          port Port12: Shop12 at http://production.invalid/shop12
        binding Shop11 (SOAP 1.1, document/literal)
          ask(id: string, count?: int) -> (total: decimal) | SoldOut
          tell(id: string, count?: int) -> one-way
          order(placed?: dateTime, due?: date, gift?: boolean, note?: string, item*: Item, payment?: Payment, pickup?: string, street?: string, city?: string, wrapping?: string) -> (placed?: dateTime, due?: date, gift?: boolean, note?: string, item*: Item, payment?: Payment, pickup?: string, street?: string, city?: string, wrapping?: string)
          set(total: decimal) -> (total: decimal)
          get() -> (total: decimal)
          reset() -> (total: decimal)
          add(a: int, b: int) -> (sum: int)
        binding Shop12 (SOAP 1.2, document/literal)
          ask(id: string, count?: int) -> (total: decimal) | SoldOut
    "#]].assert_eq(&lab.soapstone(&["describe", "shop.wsdl"]).passes().out);
    let json: serde_json::Value =
        serde_json::from_str(&lab.soapstone(&["describe", "shop.wsdl", "--json"]).out).unwrap();
    assert_eq!(
        [&json["operations"][7]["name"], &json["operations"][7]["binding"]],
        ["ask", "Shop12"]
    );
}

#[test]
fn a_contract_loads_from_a_url_through_redirects_with_its_imports() {
    let lab = Lab::new();
    let folder = lab.path("");
    let server = Server::start(move |request| match request.line.strip_prefix("GET /new/") {
        Some(name) => Message::new(std::fs::read(folder.join(name)).unwrap()),
        None if request.line == "GET /old?wsdl" => {
            Message::new("").status(302).with("location", "new/shop.wsdl")
        }
        None => Message::new("").status(404),
    });
    let url = |target: &str| format!("http://127.0.0.1:{}/{target}", server.port);
    lab.soapstone(&["sample", &url("old?wsdl"), "order", "--full"]).passes().says("holder");
    lab.soapstone(&["describe", &url("gone")]).exits(2).says("HTTP 404");
    lab.soapstone(&["describe", &url("old?wsdl"), "--offline"]).exits(2);
    assert_eq!(server.requests().len(), 5);
}

#[test]
fn samples_are_valid_with_the_least_and_with_everything() {
    let lab = Lab::new();
    expect![[r#"
        <soap:Envelope xmlns:soap="http://schemas.xmlsoap.org/soap/envelope/">
          <soap:Body>
            <n1:order xmlns:n1="urn:shop" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" state="OPEN">
              <n1:placed>2025-01-31T12:00:00Z</n1:placed>
              <n1:due>2025-01-31</n1:due>
              <n1:gift>true</n1:gift>
              <n1:note>text</n1:note>
              <n1:item>
                <n1:sku>GU-786</n1:sku>
                <n1:price currency="text">1</n1:price>
              </n1:item>
              <n1:payment xsi:type="n1:Card">
                <n1:holder>text</n1:holder>
              </n1:payment>
              <n1:pickup>text</n1:pickup>
              <n1:wrapping>text</n1:wrapping>
            </n1:order>
          </soap:Body>
        </soap:Envelope>
    "#]].assert_eq(&lab.soapstone(&["sample", "shop.wsdl", "order", "--full"]).out);
    for operation in ["ask", "order", "add", "tell"] {
        for options in [&[][..], &["--full"]] {
            lab.write(
                "sample.xml",
                lab.soapstone(&[&["sample", "shop.wsdl", operation], options].concat())
                    .passes()
                    .out
                    .clone(),
            );
            lab.soapstone(&["validate", "shop.wsdl", "sample.xml"]).passes();
        }
    }
    lab.soapstone(&["sample", "shop.wsdl", "ordr"]).exits(2).says("did you mean `order`?");
}

#[test]
fn validate_lists_each_violation_with_its_line() {
    let lab = Lab::new();
    lab.write("order.xml", "<order xmlns='urn:shop' state='LOST'>\n<due>2025-02-30</due>\n<item><sku>x</sku></item>\n<item/>\n<pickup/><street/>\n</order>");
    expect![[r#"
        order.xml:1: /order/@state: enumeration constraint violation: value 'LOST' is not in the allowed set
        order.xml:2: /order/due: Invalid date value '2025-02-30': Day does not exist in the given month
        order.xml:3: /order/item[1]/sku: pattern constraint violation: value 'x' does not match pattern '[A-Z]{2}-\d{3}'
        order.xml:4: /order/item[2]: a required element is missing; what may come next is `sku`
        order.xml:5: /order/street: `street` is not allowed here; what may come is `extra`
    "#]]
        .assert_eq(&lab.soapstone(&["validate", "schemas/shop.xsd", "order.xml"]).exits(1).out);
    lab.write("order.xml", "<order>");
    lab.soapstone(&["validate", "shop.wsdl", "order.xml"]).exits(1).says("not well-formed");
    lab.write("order.xml", "<order/>");
    lab.soapstone(&["validate", "shop.wsdl", "order.xml"])
        .exits(1)
        .says("there is {urn:shop}order");
    lab.soapstone(&["validate", "shop.wsdl", "gone.xml"]).exits(2);
}

fn schema(attributes: &str, content: &str) -> String {
    format!(
        r#"<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema" xmlns:a="urn:a" xmlns:b="urn:b" {attributes}>{content}</xs:schema>"#
    )
}

#[test]
fn imports_may_form_a_cycle_and_only_an_include_adopts_a_namespace() {
    let lab = Lab::new();
    let imports = r#"<xs:import namespace="urn:b" schemaLocation="sub/b.xsd"/><xs:import schemaLocation="plain.xsd"/>
        <xs:import namespace="http://www.w3.org/2000/09/xmldsig#" schemaLocation="http://standards.invalid/xmldsig.xsd"/>"#;
    let top = r#"<xs:element name="top" xmlns:d="http://www.w3.org/2000/09/xmldsig#"><xs:complexType><xs:sequence>
        <xs:element ref="b:inner"/><xs:element ref="plain"/><xs:element ref="d:Signature"/></xs:sequence></xs:complexType></xs:element>
        <xs:simpleType name="Small"><xs:restriction base="xs:int"><xs:maxInclusive value="9"/></xs:restriction></xs:simpleType>"#;
    lab.write("a.xsd", schema(r#"targetNamespace="urn:a""#, &format!("{imports}{top}")));
    lab.write("sub/b.xsd", schema(r#"targetNamespace="urn:b""#, r#"<xs:import namespace="urn:a" schemaLocation="../a.xsd"/><xs:element name="inner" type="a:Small"/>"#));
    lab.write("plain.xsd", schema("", r#"<xs:element name="plain" type="xs:time"/>"#));
    for (inner, code) in [(9, 0), (10, 1)] {
        let signature = r#"<Signature xmlns="http://www.w3.org/2000/09/xmldsig#"><x/></Signature>"#;
        lab.write("top.xml", format!(r#"<a:top xmlns:a="urn:a"><inner xmlns="urn:b">{inner}</inner><plain>24:00:00</plain>{signature}</a:top>"#));
        assert_eq!(
            lab.soapstone(&["validate", "a.xsd", "top.xml", "--offline"]).exits(code).err,
            ""
        );
    }
}

#[test]
fn a_broken_definition_spoils_only_the_messages_that_use_it() {
    let (lab, _) = Lab::of(|request| {
        if request.operation() == "ask" {
            total("x")
        } else {
            shop("orderResponse", "<due>x</due>")
        }
    });
    lab.write(
        "schemas/goods.xsd",
        lab.read("schemas/goods.xsd").replace(r"[A-Z]{2}-\d{3}", "(").replace(
            r#"<xs:restriction base="xs:string"><xs:pattern"#,
            r#"<xs:restriction base="xs:string"><xs:totalDigits value="1"/><xs:pattern"#,
        ),
    );
    lab.steps("{call: ask, request: {id: a}}").run().exits(1);
    lab.steps("{call: order}").run().exits(3).says("schema is broken at schemas/goods.xsd:");
    lab.steps("{call: order, validate: false}").run().passes();
}

#[test]
fn call_builds_a_request_from_fields_and_never_uses_the_contracts_address() {
    let lab = Lab::new();
    let server = Server::start(|request| {
        if request.operation() == "order" {
            shop("orderResponse", "<note>done</note>")
        } else {
            fault("Client", "no", "")
        }
    });
    let url = format!("http://127.0.0.1:{}/", server.port);
    let call = |words: &[&str]| {
        lab.soapstone(&[&["call", "shop.wsdl"], words, &["--endpoint", &url]].concat())
    };
    call(&[
        "order",
        "item[1].sku=AB-001",
        "item[2].sku=AB-002",
        "item[2].price=2",
        "item[2].price.@currency=EUR",
        "note=a=<b>",
    ])
    .passes()
    .says("<note>done</note>");
    expect![[r#"<n1:order xmlns:n1="urn:shop"><n1:note>a=&lt;b&gt;</n1:note><n1:item><n1:sku>AB-001</n1:sku></n1:item><n1:item><n1:sku>AB-002</n1:sku><n1:price currency="EUR">2</n1:price></n1:item></n1:order>"#]].assert_eq(&server.requests()[0].content());
    call(&[
        "ask",
        "id=a",
        "--header",
        "auth.user=me",
        "--header",
        "auth.password=p",
        "-H",
        "X-A: 1",
    ])
    .exits(1)
    .says("answered with a fault");
    assert_eq!(
        [&*server.requests()[1].field("user"), server.requests()[1].header("x-a")],
        ["me", "1"]
    );
    call(&["ask", "idd=a"]).exits(2).says("did you mean `id`?");
    call(&["ask", "id=a", "count=many"]).exits(2).says("not a value of type int");
    lab.soapstone(&["call", "shop.wsdl", "ask", "id=a"]).exits(2).says("--endpoint");
    assert_eq!(server.requests().len(), 2);
}
