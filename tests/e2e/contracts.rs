//! `describe`, `sample`, `validate` and `call`.

use expect_test::expect;

use crate::support::{Lab, Message, Server, fault, fixture, shop, total};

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
    lab.soapstone(&["describe", &url("gone")]).exits(2).says("HTTP 404").says("with `?wsdl`");
    lab.soapstone(&["describe", &url("old?wsdl"), "--offline"]).exits(2);
    assert_eq!(server.requests().len(), 5);
    assert!(!lab.soapstone(&["describe", &url("gone.xsd")]).exits(2).err.contains("?wsdl"));
    lab.soapstone(&["describe", "."]).exits(2).says("`.` is a folder");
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

#[test]
fn base64_may_be_wrapped_in_lines() {
    let lab = Lab::new();
    let types = r#"<xs:simpleType name="six"><xs:restriction base="xs:base64Binary"><xs:length value="6"/></xs:restriction></xs:simpleType>
        <xs:element name="r"><xs:complexType><xs:sequence><xs:element name="b" maxOccurs="unbounded"><xs:complexType><xs:simpleContent>
        <xs:extension base="six"><xs:attribute name="sum" type="xs:base64Binary"/></xs:extension>
        </xs:simpleContent></xs:complexType></xs:element></xs:sequence></xs:complexType></xs:element>"#;
    lab.write("s.xsd", schema("", types));
    let validate = |last: &str| {
        let wrapped = "<b sum='AA AA'>\n  AAAA\r\n  AAAA\n</b>".repeat(150);
        lab.write("r.xml", format!("<r>{wrapped}<b>{last}</b></r>"));
        lab.soapstone(&["validate", "s.xsd", "r.xml"])
    };
    validate("AAAAAAAA").passes();
    validate("AAAA\nAAA!").exits(1).says("/r/b[151]: Invalid base64Binary");
    validate("AAAA\nAAAA\nAAAA").exits(1).says("/r/b[151]: ").says("length");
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

fn copy(lab: &Lab, names: &[&str]) {
    names.iter().for_each(|name| lab.write(name, std::fs::read(fixture(name)).unwrap()));
}

#[test]
fn samples_meet_every_facet_and_content_model() {
    let lab = Lab::new();
    copy(&lab, &["corners.wsdl"]);
    lab.soapstone(&["sample", "corners.wsdl", "--all", "least"]).passes().says("wrote 6");
    lab.soapstone(&["sample", "corners.wsdl", "--all", "full", "--full"]).passes();
    let kinds = lab.read("least/Corners.kinds.xml");
    assert!(
        kinds.contains(r#"<n1:car xsi:type="n1:Square">"#) && !kinds.contains("vehicle"),
        "{kinds}"
    );
    lab.write("least/Corners.keys.xml", "mine");
    lab.soapstone(&["sample", "corners.wsdl", "--all", "least"]).exits(2).says("other content");
}

#[test]
fn exactly_one_branch_of_a_choice_must_match() {
    let lab = Lab::new();
    let choice = r#"<xs:choice><xs:sequence><xs:element name="a"/><xs:element name="b"/></xs:sequence><xs:element name="c"/></xs:choice>"#;
    lab.write(
        "c.xsd",
        schema(
            "",
            &format!(
                r#"<xs:element name="top"><xs:complexType>{choice}</xs:complexType></xs:element>"#
            ),
        ),
    );
    for (content, code) in [("<a/><b/>", 0), ("<c/>", 0), ("", 1), ("<a/>", 1), ("<a/><b/><c/>", 1)]
    {
        lab.write("top.xml", format!("<top>{content}</top>"));
        lab.soapstone(&["validate", "c.xsd", "top.xml"]).exits(code);
    }
}

#[test]
fn wsdl_2_has_inherited_operations_faults_and_headers() {
    let lab = Lab::new();
    copy(&lab, &["hotel/hotel.wsdl", "hotel/parts/rooms.wsdl", "hotel/parts/base.wsdl"]);
    expect![[r#"
        service Hotel
          port New: Hotel12 at http://production.invalid/new
          port Old: Any11 at http://production.invalid/old
        binding Hotel12 (SOAP 1.2, document/literal)
          book(nights: int) -> (room: int) | Closed
          wake  [cannot be used: it takes no request]
          ping() -> ()
          log() -> one-way | Closed
        binding Any11 (SOAP 1.1, document/literal)
          book(nights: int) -> (room: int) | Closed
          wake  [cannot be used: it takes no request]
          ping() -> ()
          log() -> one-way | Closed
        binding Web (not SOAP)
          ping  [cannot be used: it is not bound to SOAP]
          log  [cannot be used: it is not bound to SOAP]
    "#]]
    .assert_eq(&lab.soapstone(&["describe", "hotel/hotel.wsdl"]).passes().out);
    lab.soapstone(&["sample", "hotel/hotel.wsdl", "--all", "all", "--full"]).passes();
    let server = Server::start(|request| {
        let room = if request.field("nights") == "1" { "7" } else { "none" };
        let soap = "http://www.w3.org/2003/05/soap-envelope";
        Message::new(format!(
            "<e:Envelope xmlns:e='{soap}'><e:Body><h:booked xmlns:h='urn:hotel'><room>{room}</room></h:booked></e:Body></e:Envelope>"
        ))
    });
    let url = format!("http://127.0.0.1:{}/", server.port);
    let call = |words: &[&str]| {
        lab.soapstone(
            &[&["call", "hotel/hotel.wsdl", "--port", "New", "--endpoint", &url], words].concat(),
        )
    };
    call(&["book", "nights=1", "--header", "guest=Ada"]).passes();
    call(&["book", "nights=2"]).exits(1).says("/booked/room");
    call(&["ping"]).exits(1).says("/booked/room");
    let first = &server.requests()[0];
    assert!(first.header("content-type").ends_with(r#"action="urn:hotel:book""#));
    assert!(first.text().contains(r#"<soap:Header><n1:guest xmlns:n1="urn:hotel">Ada<"#));
}

/// A contract with one rpc binding, from its messages and the operations of its port type and binding.
fn rpc(messages: &str, declared: &str, bound: &str) -> String {
    format!(
        r#"<definitions targetNamespace="urn:a" xmlns:a="urn:a" xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:xs="http://www.w3.org/2001/XMLSchema"
        xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/" xmlns:mime="http://schemas.xmlsoap.org/wsdl/mime/">{messages}
        <portType name="P">{declared}</portType><binding name="B" type="a:P"><soap:binding style="rpc"/>{bound}</binding></definitions>"#
    )
}

#[test]
fn overloaded_operations_are_told_apart_by_their_inputs() {
    let lab = Lab::new();
    let messages = r#"<message name="byId"><part name="id" type="xs:int"/></message><message name="byName"><part name="name" type="xs:string"/></message>"#;
    let declared = |names: [&str; 2]| {
        format!(
            r#"<operation name="find"><input {} message="a:byId"/></operation><operation name="find"><input {} message="a:byName"/></operation>"#,
            names[0], names[1]
        )
    };
    let bound = |name: &str| {
        format!(
            r#"<operation name="find"><input {name}><soap:body use="literal"/></input></operation>"#
        )
    };
    let names = [r#"name="byId""#, r#"name="byName""#];
    for wsdl in [
        rpc(messages, &declared(names), &(bound(names[1]) + &bound(names[0]))),
        rpc(messages, &declared(["", ""]), &bound("").repeat(2)),
    ] {
        lab.write("a.wsdl", wsdl);
        lab.soapstone(&["describe", "a.wsdl"]).passes().says("find:byId(id: int)");
        lab.soapstone(&["sample", "a.wsdl", "find:byName"]).passes().says("<name>");
        lab.soapstone(&["sample", "a.wsdl", "find"]).exits(2).says("find:byId");
    }
}

#[test]
fn a_mime_bindings_attachments_stay_out_of_the_body() {
    let lab = Lab::new();
    let messages = r#"<message name="m"><part name="id" type="xs:int"/><part name="photo" type="xs:base64Binary"/></message>"#;
    let parts = r#"<mime:part><soap:body use="literal"/></mime:part>
        <mime:part><mime:content part="photo" type="image/png"/><mime:content part="photo" type="image/gif"/></mime:part>"#;
    let bound = format!(
        r#"<operation name="put"><input><mime:multipartRelated>{parts}</mime:multipartRelated></input></operation>"#
    );
    lab.write(
        "a.wsdl",
        rpc(messages, r#"<operation name="put"><input message="a:m"/></operation>"#, &bound),
    );
    lab.soapstone(&["describe", "a.wsdl"])
        .passes()
        .says("put(id: int, photo: attached image/png or image/gif)");
    assert!(
        !lab.soapstone(&["sample", "a.wsdl", "put", "--full"])
            .passes()
            .says("<id>")
            .out
            .contains("photo")
    );
}

#[test]
fn a_broken_operation_or_import_leaves_the_other_operations_usable() {
    let lab = Lab::new();
    let original = lab.read("shop.wsdl");
    for (old, new, cause) in [
        (r#"element="s:tell""#, r#"element="s:tel""#, "tel is not defined"),
        ("schemas/shop.xsd", "gone.xsd", "cannot read `gone.xsd`"),
    ] {
        lab.write("shop.wsdl", original.replace(old, new));
        lab.soapstone(&["sample", "shop.wsdl", "add"]).passes().says(cause);
        lab.soapstone(&["sample", "shop.wsdl", "tell"]).exits(2).says("is not defined");
    }
    lab.write(
        "a.wsdl",
        rpc(
            "",
            r#"<operation name="o"><input message="a:m"/></operation>"#,
            r#"<operation name="o"/>"#,
        ),
    );
    lab.soapstone(&["describe", "a.wsdl"])
        .exits(2)
        .says("a.wsdl:3: error: the message `m` is not defined");
}

#[test]
fn a_saved_contract_loads_offline_and_overwrites_nothing() {
    let lab = Lab::new();
    let doctype = r#"<!DOCTYPE definitions [<!ENTITY shop "Shop">]><definitions"#;
    let wsdl = lab
        .read("shop.wsdl")
        .replace("schemas/shop.xsd", "?xsd=../../1&amp;key=k3y")
        .replacen("<definitions", doctype, 1);
    let wsdl = wsdl.replace(r#"<service name="Shop""#, r#"<service name="&shop;""#);
    let own = lab.read("schemas/shop.xsd").replace("goods.xsd", "/x/..%2F..%2FShop.xsd");
    let goods = lab.read("schemas/goods.xsd");
    let server = Server::start(move |request| {
        Message::new(match &*request.line {
            "GET /a/Shop.svc?wsdl" => wsdl.clone(),
            line if line.contains("?xsd") => own.clone(),
            _ => goods.clone(),
        })
    });
    let url = format!("http://127.0.0.1:{}/a/Shop.svc?wsdl", server.port);
    let save = || lab.soapstone(&["describe", &url, "--save", "kept/shop"]);
    let described = save().passes().out.clone();
    let mut names: Vec<_> =
        lab.path("kept/shop").read_dir().unwrap().map(|file| file.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["Shop.wsdl", "Shop.xsd", "_2F.._2FShop.xsd"]);
    assert_eq!(
        lab.soapstone(&["describe", "kept/shop/Shop.wsdl", "--offline"]).passes().out,
        described
    );
    lab.soapstone(&["sample", "kept/shop/Shop.wsdl", "order", "--full", "--offline"])
        .passes()
        .says("holder");
    save().passes();
    lab.write("kept/shop/Shop.xsd", "mine");
    std::fs::remove_file(lab.path("kept/shop/Shop.wsdl")).unwrap();
    save().exits(2).says("other content");
    assert!(lab.read("kept/shop/Shop.xsd") == "mine" && !lab.path("kept/shop/Shop.wsdl").exists());
}

#[test]
fn a_contract_and_a_message_mean_the_same_however_they_are_saved() {
    let lab = Lab::new();
    let text = schema("", "\n<xs:element name=\"café\" fixed=\"é\nè\" type=\"xs:token\"/>\n");
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    let forms = |text: &str| -> [Vec<u8>; 7] {
        let declared = |name: &str| format!("<?xml version='1.0' encoding='{name}'?>{text}");
        [
            format!("\u{FEFF}{}", text.replace('\n', "\r\n")).into(),
            text.replace('\n', "\r").into(),
            declared("utf-16").into(),
            utf16(&format!("\u{FEFF}{}", declared("UTF-8")), u16::to_le_bytes),
            utf16(&declared("UTF-16"), u16::to_be_bytes),
            format!("\n\n{}", declared("windows-1252")).chars().map(|c| c as u8).collect(),
            declared("ISO-8859-1").chars().map(|c| c as u8).collect(),
        ]
    };
    for (at, (schema, message)) in
        forms(&text).into_iter().zip(forms("<café>é\nè</café>").into_iter().rev()).enumerate()
    {
        lab.write("a.xsd", schema);
        lab.write("a.xml", message);
        let done = lab.soapstone(&["validate", "a.xsd", "a.xml"]);
        assert_eq!(done.passes().err.contains("neither UTF-8 nor UTF-16"), at > 4, "{at}");
    }
}

#[test]
fn an_internal_dtd_loads_but_entity_bombs_and_external_entities_do_not() {
    let lab = Lab::new();
    lab.write("private.txt", "xs:int");
    lab.write("a.xml", "<top>1</top>");
    let validate = |dtd: &str, content: &str| {
        let top = format!(
            r#"<xs:element name="top" type="&kind;"><xs:annotation><xs:documentation>{content}</xs:documentation></xs:annotation></xs:element>"#
        );
        lab.write("a.xsd", format!("<!DOCTYPE xs:schema {dtd}>\n{}", schema("", &top)));
        lab.soapstone(&["validate", "a.xsd", "a.xml"])
    };
    let kind = r#"<!ENTITY kind "xs:int">"#;
    let usual = r#"<!ATTLIST xs:schema xmlns:a CDATA #FIXED "urn:a"><!ENTITY % p ''>"#;
    validate(
        &format!(r#"PUBLIC "-//W3C//DTD XMLSchema 200102//EN" "XMLSchema.dtd" [{usual}{kind}]"#),
        "",
    )
    .passes();
    let level = |n| format!(r#"<!ENTITY e{} "{}">"#, n + 1, format!("&e{n};").repeat(10));
    let levels: String = (0..12).map(level).collect();
    let spelt = levels.replace("&e", "&#38;&#x65;");
    for (seed, levels) in [("lol", &levels), ("", &levels), ("", &spelt)] {
        validate(&format!(r#"[{kind}<!ENTITY e0 "{seed}">{levels}]"#), "&e12;")
            .exits(2)
            .says("a.xsd:")
            .says("xpansion");
    }
    validate(&format!(r#"[{kind}<!ENTITY e SYSTEM "private.txt">]"#), "&e;")
        .exits(2)
        .says("external entit");
}
