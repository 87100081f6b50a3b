//! SOAP encoding: arrays, maps and references.

use expect_test::expect;

use crate::support::{Lab, Message, Server, fixture};

const PREFIXES: &str = r#"xmlns:e="http://schemas.xmlsoap.org/soap/envelope/" xmlns:l="urn:library"
    xmlns:c="http://schemas.xmlsoap.org/soap/encoding/" xmlns:i="http://www.w3.org/2001/XMLSchema-instance"
    xmlns:s="http://www.w3.org/2001/XMLSchema" e:encodingStyle="http://schemas.xmlsoap.org/soap/encoding/""#;

/// As Axis answers: each object apart, under other names than the contract's and in another order.
const FOUND: &str = r##"<l:findResponse><findReturn href="#list"/></l:findResponse>
    <multiRef id="list" c:root="0" i:type="c:Array" c:arrayType="l:Book[2]"><b href="#a"/><b href="#b"/></multiRef>
    <multiRef id="a" c:root="0" i:type="l:Book"><price href="#p"/><title>A</title><author href="#w"/></multiRef>
    <multiRef id="b" c:root="0" i:type="l:Atlas"><maps>3</maps><title>B</title><price href="#p"/><author href="#w"/></multiRef>
    <multiRef id="w" c:root="0" i:type="l:Author"><name i:type="s:string">Ada</name></multiRef>
    <multiRef id="p" c:root="0" i:type="c:decimal">1.50</multiRef>"##;

fn envelope(body: &str) -> String {
    format!("<e:Envelope {PREFIXES}><e:Body>{body}</e:Body></e:Envelope>")
}

/// A lab whose one component is the library, and always answers with this body.
fn library(body: &str) -> (Lab, Server) {
    let answer = envelope(body);
    let (lab, server) = Lab::of(move |_| Message::new(answer.clone()));
    lab.write("shop.wsdl", std::fs::read(fixture("library.wsdl")).unwrap());
    (lab, server)
}

#[test]
fn lists_and_maps_are_written_with_their_types() {
    let (lab, server) = library("<l:countResponse><value>1</value></l:countResponse>");
    lab.steps("{call: count, request: {shelves: [[1], [], null], grid: [[1, 2], [3, 4]]}}")
        .run()
        .passes();
    lab.steps("{call: buy, request: {books: [], options: {a b: [x], c: {d: e}}}}").run().exits(1);
    let sent: Vec<String> = server
        .requests()
        .iter()
        .map(|request| request.content().split_once('>').unwrap().1.to_owned())
        .collect();
    expect![[r#"
        <shelves xsi:type="n1:Shelves" soapenc:arrayType="xsd:int[][3]"><item xsi:type="soapenc:Array" soapenc:arrayType="xsd:int[1]"><item xsi:type="xsd:int">1</item></item><item xsi:type="soapenc:Array" soapenc:arrayType="xsd:int[0]"></item><item xsi:nil="true"></item></shelves><grid xsi:type="n1:Grid" soapenc:arrayType="xsd:int[2,2]"><item xsi:type="xsd:int">1</item><item xsi:type="xsd:int">2</item><item xsi:type="xsd:int">3</item><item xsi:type="xsd:int">4</item></grid></n1:count>
        <books xsi:type="n1:Books" soapenc:arrayType="n1:Book[0]"></books><options xsi:type="n4:Map"><item><key xsi:type="xsd:string">a b</key><value xsi:type="soapenc:Array" soapenc:arrayType="xsd:anyType[1]"><item xsi:type="xsd:string">x</item></value></item><item><key xsi:type="xsd:string">c</key><value xsi:type="soapenc:Struct"><d xsi:type="xsd:string">e</d></value></item></options></n1:buy>"#]].assert_eq(&sent.join("\n"));
    lab.steps("{call: count, request: {shelves: [], grid: [[1, 2], [3]]}}")
        .run()
        .exits(2)
        .says("all of one length");
    lab.steps("{call: count, request: {shelves: [[x]], grid: []}}")
        .run()
        .exits(2)
        .says("not a value of type int");
}

#[test]
fn references_are_tied_to_their_fields_whatever_the_names_and_the_order() {
    let (lab, _server) = library(FOUND);
    let find =
        |rest: &str| lab.steps(&format!("{{call: find, request: {{titles: [A]}}, {rest}}}")).run();
    find(
        r#"exact: true, response: {books: [{title: A, price: 1.5, author: {name: Ada}},
        {"@xsi:type": Atlas, title: B, price: 1.5, author: {name: Ada}, maps: 3}]}"#,
    )
    .passes();
    find("response: {books: {$count: 2, $any: {title: B}}}, assert: [sum(*/*/price) = 3, 'findReturn/b[2]/maps = 03']").passes();
    find(r#"response: '<l:findResponse><books><x><title>A</title></x><x><price>1.5</price></x></books></l:findResponse>'"#).passes();
    find("response: {books: [{title: B}]}").shows(expect![[r#"
        exit 1
        s/1 fail
          fail shop find.output mismatch
            /findResponse/findReturn/item: 1 element | 2 elements
            /findResponse/findReturn/b[1]/title: B | A
    "#]]);
}

#[test]
fn validate_holds_encoded_values_to_their_types() {
    let (lab, _) = library("");
    let validate = |old: &str, new: &str| {
        lab.write("m.xml", envelope(&FOUND.replacen(old, new, 1)));
        let done = lab.soapstone(&["validate", "shop.wsdl", "m.xml"]);
        format!("{} {}\n", done.code, done.out.lines().next().unwrap_or_default())
    };
    let changes = [
        ("", ""),
        ("1.50", "1e2"),
        (">3<", ">3000000000<"),
        ("<maps>3</maps>", r#"<maps i:nil="true"/>"#),
        ("<title>A</title>", ""),
        ("<title>A</title>", "<title>A</title><title>A</title>"),
        ("<title>A</title>", "<titel>A</titel>"),
        ("l:Book[2]", "l:Book[3]"),
        ("l:Atlas", "l:Author"),
        ("#w", "#gone"),
        ("#w", "#list"),
    ];
    expect![[r#"
        0 m.xml: valid
        1 m.xml: /findResponse/findReturn/b[1]/price: it is not a value of type decimal, such as `1`
        1 m.xml: /findResponse/findReturn/b[2]/maps: it is not a value of type int
        1 m.xml: /findResponse/findReturn/b[2]/maps: it is nil, but not nillable
        1 m.xml: /findResponse/findReturn/b[1]: the element `title` is missing
        1 m.xml: /findResponse/findReturn/b[1]: `title` comes 2 times
        1 m.xml: /findResponse/findReturn/b[1]/titel: `titel` is not allowed here; did you mean `title`?
        1 m.xml: /findResponse/findReturn: the array says that it has 3 items, but it has 2
        1 m.xml: /findResponse/findReturn/b[2]: its type {urn:library}Author does not derive from {urn:library}Book
        1 m.xml: its references cannot be resolved: `author` refers to the id `gone`, which no element has
        1 m.xml: its references cannot be resolved: the value with the id `list` contains itself
    "#]].assert_eq(&changes.map(|(old, new)| validate(old, new)).concat());
}

#[test]
fn a_cycle_or_a_bomb_of_references_fails_its_sender() {
    let level = |n| format!(r##"<m id="n{n}"><a href="#n{0}"/><a href="#n{0}"/></m>"##, n + 1);
    let levels: String = (0..40).map(level).collect();
    for (last, cause) in
        [("x".repeat(999), "expand to over"), (r##"<a href="#n0"/>"##.into(), "contains itself")]
    {
        let top = r##"<l:mirrorResponse><value href="#n0"/></l:mirrorResponse>"##;
        let (lab, _server) = library(&format!(r#"{top}{levels}<m id="n40">{last}</m>"#));
        lab.steps("{call: mirror, request: {value: a}}").run().exits(1).says(cause);
    }
}

#[test]
fn every_sample_is_valid_in_both_versions_and_in_document_style() {
    let (lab, _) = library("");
    lab.write(
        "document.wsdl",
        lab.read("shop.wsdl").replace(r#"style="rpc""#, r#"style="document""#),
    );
    for wsdl in ["shop.wsdl", "document.wsdl"] {
        for options in [&[][..], &["--full"], &["--full", "--response"]] {
            let folder = format!("{wsdl}{}", options.len());
            lab.soapstone(&[&["sample", wsdl, "--all", &folder], options].concat())
                .passes()
                .says("wrote 8");
            lab.soapstone(&["validate", wsdl, &format!("{folder}/Library12.find.xml")]).passes();
        }
    }
    assert!(lab.read("shop.wsdl2/Library12.find.xml").contains("<rpc:result>books</rpc:result>"));
    assert!(
        lab.read("shop.wsdl1/Library12.find.xml")
            .contains(r#"enc:itemType="xsd:string" enc:arraySize="1""#)
    );
}

#[test]
fn faults_whose_parts_share_a_name_are_told_apart_by_their_types() {
    let detail = r#"<l:unknown i:type="l:Author"><name>Ada</name></l:unknown>"#;
    let (lab, _server) = library(&format!(
        "<e:Fault><faultcode>e:Server</faultcode><faultstring>no</faultstring><detail>{detail}</detail></e:Fault>"
    ));
    let banned =
        r#"<message name="banned"><part name="unknown" type="l:Author"/></message><portType"#;
    let wsdl = lab.read("shop.wsdl").replace("<portType", banned);
    let declared = r#"<fault name="Unknown" message="l:unknown"/>"#;
    lab.write(
        "shop.wsdl",
        wsdl.replace(declared, &format!(r#"{declared}<fault name="Banned" message="l:banned"/>"#)),
    );
    let find = |fault: &str| {
        lab.steps(&format!("{{call: find, request: {{titles: []}}, fault: {fault}}}")).run()
    };
    find("{name: Banned, detail: {name: Ada}}").passes();
    find("{name: Unknown, detail: {}}").exits(1);
}
