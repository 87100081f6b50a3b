//! One input for each kind of crash, hang or growth that there has been.

use soapstone_contract::{Contract, XPath};
use soapstone_soap::{Envelope, Tree, Version};
use soapstone_source::{Limits, Problem};

use super::run;
use crate::files::Files;
use crate::service::{LIMITS, PROJECT, packet};
use crate::{contract, envelope, import, project, template};

/// A line for each level, in which `#` is its number and `^` is that of the one below. `~` is
/// the plain `#`.
fn levels(count: usize, line: &str) -> String {
    let level = |at: usize| {
        line.replace('#', &at.to_string()).replace('^', &(at - 1).to_string()).replace('~', "#")
    };
    (1..=count).map(level).collect()
}

fn schema(content: &str) -> String {
    format!(
        "==> a.xsd <==\n<schema xmlns='http://www.w3.org/2001/XMLSchema' xmlns:a='urn:a' targetNamespace='urn:a'>{content}</schema>"
    )
}

fn restricted(base: &str, facets: &str) -> String {
    format!("<simpleType><restriction base='{base}'>{facets}</restriction></simpleType>")
}

fn soapui(steps: &str) -> String {
    format!(
        "==> a.xml <==\n<soapui-project><testSuite name='s'><testCase name='c'>{steps}</testCase></testSuite></soapui-project>"
    )
}

fn groovy(script: &str) -> String {
    let script = script.replace('&', "&amp;").replace('<', "&lt;");
    soapui(&format!(
        "<testStep type='groovy' name='g'><config><script>{script}</script></config></testStep>"
    ))
}

#[test]
fn what_multiplies_in_a_project_is_refused() {
    let text = "x".repeat(100_000);
    let aliases = levels(5, "x-#: &a# [*a^, *a^, *a^, *a^, *a^, *a^, *a^, *a^]\n");
    let variables = levels(12, "  v#: ${v^}${v^}\n");
    run(move || {
        assert!(!project(format!("==> a.yaml <==\nx-0: &a0 {text}\n{aliases}").as_bytes()));
        let input = format!("==> a.yaml <==\nname: ${{v12}}\nvars:\n  v0: {text}\n{variables}");
        assert!(!project(input.as_bytes()));
    });
}

#[test]
fn what_multiplies_in_a_dictionary_is_refused() {
    let doubled = format!("v0 = {}\n{}", "x".repeat(1000), levels(11, "v# = ${v^}${v^}\n"));
    let cases = [
        ("${v11}".repeat(100_000), doubled),
        (format!("${{now({})}}", "d".repeat(70_000)), "a = 1".into()),
        ("${a}".into(), "config (a) {".repeat(100_000)),
    ];
    run(move || {
        for (text, dictionary) in cases {
            assert!(!template(format!("==> a <==\n{text}\n==> dict <==\n{dictionary}").as_bytes()));
        }
    });
}

#[test]
fn what_multiplies_in_a_schema_ends() {
    let long = restricted("string", "<length value='60000'/>");
    let cases = [
        levels(60, "<simpleType name='t#'><union memberTypes='a:t^ a:t^'/></simpleType>")
            + "<simpleType name='t0'><list itemType='int'/></simpleType><element name='e' type='a:t60'/>",
        format!("<element name='e'><simpleType><restriction><simpleType><list>{long}</list></simpleType><length value='60000'/></restriction></simpleType></element>"),
        "<element name='e'><complexType><sequence minOccurs='999999' maxOccurs='unbounded'><sequence minOccurs='999999' maxOccurs='unbounded'/></sequence></complexType></element>".into(),
        format!("<element name='e'><complexType><sequence><element name='f' minOccurs='999999' maxOccurs='unbounded'>{long}</element></sequence></complexType></element>"),
    ];
    run(move || cases.iter().for_each(|content| assert!(contract(schema(content).as_bytes()))));
}

#[test]
fn what_multiplies_in_a_script_is_not_converted() {
    let cases = [
        groovy(&format!("def a = 'x'\n{}", "a = \"$a$a$a$a\"\n".repeat(40))),
        groovy(&format!(
            "def a = 'x<'\n{}",
            "context.a = a; a = context.expand('${a}${a}')\n".repeat(60)
        )),
        groovy("Math.abs(new Random().nextInt(1) + (-9223372036854775807 - 1))"),
    ];
    run(move || cases.iter().for_each(|input| assert!(import(input.as_bytes()))));
}

/// A WSDL with an operation for the element `e` of these definitions.
fn offered(content: &str) -> Contract {
    let mut files = Files::of(schema(content).as_bytes()).unwrap();
    files.all.insert("a.wsdl".into(), crate::contract::offering(&files).unwrap().into());
    let entry = soapstone_source::Location::parse("a.wsdl");
    Contract::load(&entry, &files.documents(), Limits::default()).unwrap()
}

/// Why its first request has no sample.
fn unsampled(content: &str) -> Option<Problem> {
    let contract = offered(content);
    let body = &contract.operations[0].messages.as_ref().unwrap().input.body;
    contract.sample(body, false).err().or(contract.compile().err())
}

#[test]
fn what_a_schema_cannot_give_is_named() {
    let (open, close) = ("<sequence>".repeat(60), "</sequence>".repeat(60));
    let nested = format!(
        "<complexType name='t#'>{open}<element name='f' type='a:t^'/>{close}</complexType>"
    );
    let cases = [
        (
            levels(90, &nested) + "<complexType name='t0'/><element name='e' type='a:t90'/>",
            "too large",
        ),
        (
            levels(
                40,
                "<group name='g#'><sequence><group ref='a:g^'/><group ref='a:g^'/></sequence></group>",
            ) + "<group name='g0'><sequence/></group><element name='e' type='int'/>",
            "expands to over",
        ),
        ("<element name='e e' type='int'/>".into(), "such a name"),
    ];
    // On the usual stack, which is what a mock's listener has.
    for (content, words) in cases {
        let problem = unsampled(&content).unwrap();
        assert!(problem.message.contains(words), "{problem}");
    }
}

#[test]
fn what_multiplies_in_openapi_ends() {
    let start = "==> a.yaml <==\nopenapi: 3.0.0\npaths: {/a: {post: {requestBody: {content: {application/json: {schema: {$ref: '#/top'}}}}}}}\n";
    let cases = [
        levels(50, "s#: {anyOf: [{$ref: '~/s^'}, {$ref: '~/s^'}]}\n")
            + "s0: {type: boolean}\ntop: {$ref: '#/s50'}",
        levels(30, "s#: {properties: {a: {$ref: '~/s^'}, b: {$ref: '~/s^'}}}\n")
            + "s0: {type: string}\ntop: {properties: {a: {anyOf: [{$ref: '#/top'}, {$ref: '#/s30'}]}, b: {$ref: '#/top'}}}",
    ];
    run(move || {
        cases.iter().for_each(|rest| assert!(contract(format!("{start}{rest}").as_bytes())))
    });
}

#[test]
fn the_ranges_of_an_xpath_are_bounded() {
    let (contract, text) =
        (&PROJECT.components[0].contract, Version::Soap11.wrap("", "<a><n>3</n></a>"));
    let tree = Tree::parse(&text, 9).unwrap();
    let value = |text| {
        let xpath = XPath::parse(&[text], &[].into()).unwrap();
        let outcome = xpath.evaluate(contract, None, Envelope::of(&tree).unwrap(), &[]);
        outcome.map(|outcome| outcome.items[0].0.clone())
    };
    assert_eq!(value("sum(1 to n) + count(() to 2) + count(2 to 1)"), Ok("6".into()));
    assert!(value("count(1 to 99999999999)").unwrap_err().contains("ranges hold over"));
}

#[test]
fn a_date_that_overflows_in_the_validator_is_contained() {
    let body =
        "<d:parcel xmlns:d='urn:depot'><id>AB-1</id><at>2147483647-12-31T24:00:00Z</at></d:parcel>";
    assert!(envelope(
        format!("200\nxpath: at > at\n\n{}", Version::Soap11.wrap("", body)).as_bytes()
    ));
}

#[test]
fn a_part_may_have_headers_alone() {
    let root = Version::Soap11.wrap("", "");
    let input = format!(
        "200\ncontent-type: multipart/related; boundary=b\n\n--b\r\n\r\n{root}\r\n--b\r\nContent-ID: <a>\r\n\r\n--b--"
    );
    packet(input.as_bytes()).unwrap().open(LIMITS, |opened| {
        let part = &opened.map(|opened| opened.parts).unwrap()[0];
        assert_eq!((&*part.id, part.content.len()), ("a", 0));
    });
}

#[test]
fn yaml_that_ends_too_soon_is_refused_at_its_last_line() {
    assert!(!project(b"==> a.yaml <==\na: {b: 1"));
    assert!(!project(b"==> a.yaml <==\nwires:\n- ?"));
    assert!(!template(b"==> a.yaml <==\na: {b: ${a}\n==> dict <==\na = 1"));
}

#[test]
fn a_message_whose_header_needs_its_dtd_is_not_corrected() {
    let text = Version::Soap11.wrap("<a>&b;</a>", "");
    let text = text.replacen("?>", "?><!DOCTYPE a [<!ENTITY b 'c'>]>", 1);
    assert!(envelope(format!("200\n\n{text}").as_bytes()));
}

#[test]
fn a_pattern_gives_no_value_that_xml_cannot_carry() {
    let kind = restricted("string", r"<pattern value='A\f+'/>");
    assert!(contract(schema(&format!("<element name='e'>{kind}</element>")).as_bytes()));
}

#[test]
fn a_message_is_not_invalid_because_the_validator_gives_up() {
    let contract = offered(
        "<element name='e'><complexType><sequence maxOccurs='999999'><sequence maxOccurs='999999'>\
         <element name='f' type='int' minOccurs='0'/></sequence></sequence></complexType></element>",
    );
    let tree = Tree::parse("<a:e xmlns:a='urn:a'><f>1</f></a:e>", 9).unwrap();
    let problem = contract.validate_any(tree.root(), None).unwrap_err();
    assert!(problem.message.contains("the validator gave up"), "{problem}");
}

#[test]
fn a_copy_of_a_schema_moves_its_schema_location_alone() {
    let main = schema("<include location='x' schemaLocation='parts/b.xsd'/><element name='e'/>");
    let part = schema("<element name='f'/>").replacen("a.xsd", "parts/b.xsd", 1);
    assert!(contract(format!("{main}\n{part}").as_bytes()));
}

#[test]
fn blank_lines_before_a_soapui_project_do_not_shift_what_is_kept_of_it() {
    let step = "<testStep type='jdbc' name='é'/>";
    let input = soapui(step).replacen('\n', "\n\n\n<?xml version='1.0'?>", 1);
    let files = Files::of(input.as_bytes()).unwrap();
    let (written, _) = soapstone_import::import(&files.first, &files.documents(), false).unwrap();
    assert!(written.values().any(|bytes| String::from_utf8_lossy(bytes).contains(step)));
}

#[test]
fn a_value_cannot_pass_for_a_variable_that_is_left_for_later() {
    assert!(template(
        "==> a.xml <==\n<a/>\n==> dict <==\na = 1\n==> value <==\n\u{FDEF}1".as_bytes()
    ));
}

#[test]
fn a_long_name_is_a_key_that_yaml_takes() {
    let (_, seed) = super::seeds::of("import").into_iter().find(|seed| seed.0 == "values").unwrap();
    let name = "N".repeat(2_000);
    let input = String::from_utf8(seed).unwrap().replace("#Env#HOME", &format!("#Env#{name}"));
    assert!(input.contains(&name) && import(input.as_bytes()));
}

#[test]
fn a_value_is_no_item_of_an_array_of_itself() {
    let wsdl = include_str!("../../fixtures/depot.wsdl").replace("d:Parcel[]", "d:Parcels[]");
    for (value, is_right) in [("{id: AB-1}", false), ("text", false), ("[[], [[]]]", true)] {
        let input = format!(
            "==> a.yaml <==\ncomponents: {{depot: {{wsdl: d.wsdl, endpoint: 'http://depot.invalid/'}}}}\n\
             scenarios: {{s: {{steps: [{{call: depot.load, request: {{all: {value}, tags: {{a: 1}}, more: 2}}}}]}}}}\n\
             ==> d.wsdl <==\n{wsdl}"
        );
        run(move || assert_eq!(project(input.as_bytes()), is_right, "{value}"));
    }
}

#[test]
fn a_form_feed_does_not_end_an_anchor() {
    assert!(template("==> a.yaml <==\na: &b\u{c}éé '${a}'\n==> dict <==\na = 1".as_bytes()));
}
