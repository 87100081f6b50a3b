//! Each case changes what one operation both takes and gives, and says the worst verdicts for
//! requests and for responses: `s`afe, `u`nproved, or `b`reaking with an example. `==` is no change.

use soapstone_source::{Limits, Location, Memory};

use crate::{Diff, Direction, Side, Usage, Verdict, compare};

fn wsdl(schema: &str) -> String {
    format!(
        r#"<w:definitions xmlns:w="http://schemas.xmlsoap.org/wsdl/" xmlns:s="http://schemas.xmlsoap.org/wsdl/soap/"
             xmlns="http://www.w3.org/2001/XMLSchema" xmlns:t="urn:t" targetNamespace="urn:t"
             xmlns:enc="http://schemas.xmlsoap.org/soap/encoding/">
           <w:types><schema targetNamespace="urn:t">{schema}</schema></w:types>
           <w:message name="m"><w:part name="p" element="t:top"/></w:message>
           <w:message name="h"><w:part name="h" type="int"/></w:message>
           <w:portType name="P"><w:operation name="op"><w:input message="t:m"/><w:output message="t:m"/></w:operation></w:portType>
           <w:binding name="B" type="t:P"><s:binding style="document"/><w:operation name="op"><s:operation soapAction="a"/>
             <w:input><s:body use="literal"/></w:input><w:output><s:body use="literal"/></w:output></w:operation></w:binding>
           <w:service name="S"><w:port name="p" binding="t:B"><s:address location="http://a.invalid/"/></w:port></w:service>
           </w:definitions>"#
    )
}

pub(crate) fn diff(texts: [&str; 2]) -> Diff {
    let [old, new] = texts.map(|text| {
        let files = Memory::from_iter([("c", text)]);
        Side::load(&Location::parse("c"), &files, Limits::default()).unwrap()
    });
    compare(&old, &new)
}

/// `B` is breaking without an example.
pub(crate) fn verdicts(texts: [&str; 2]) -> String {
    let diff = diff(texts);
    let worst = |way| {
        let all = diff.changes.iter().filter_map(|change| change.effect(way));
        match all.map(|effect| (effect.verdict, effect.example.is_some())).max() {
            _ if diff.changes.is_empty() => '=',
            Some((Verdict::Breaking, true)) => 'b',
            Some((Verdict::Breaking, false)) => 'B',
            Some((Verdict::Unproved, _)) => 'u',
            _ => 's',
        }
    };
    Direction::BOTH.map(worst).iter().collect()
}

/// Each case is also tried the other way round, where the two verdicts change places.
pub(crate) fn check(write: impl Fn(&str) -> String, cases: &[(&str, &str, &str)]) {
    let mut wrong = Vec::new();
    for &(old, new, expected) in cases {
        let (texts, mirrored) =
            ([write(old), write(new)], String::from_iter(expected.chars().rev()));
        let found = [verdicts([&texts[0], &texts[1]]), verdicts([&texts[1], &texts[0]])];
        if found != [expected, &mirrored] {
            wrong.push(format!("{old} -> {new}: {found:?}, not {expected}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// `(a b? )`, `[a b ]*` and `{a b }` are a sequence, a choice and an all. Other words stay XML.
fn particles(model: &str) -> String {
    let (mut done, mut open) = (String::new(), Vec::new());
    let spaced = model.replace('(', "( ").replace('[', "[ ").replace('{', "{ ");
    for word in spaced.split_whitespace() {
        let (name, count) = word.split_at(word.find(['?', '*', '+', ':']).unwrap_or(word.len()));
        let (min, max) = match count {
            "" => ("1", "1"),
            "?" => ("0", "1"),
            "*" => ("0", "unbounded"),
            "+" => ("1", "unbounded"),
            _ => count[1..].split_once('-').unwrap(),
        };
        let count = format!("minOccurs='{min}' maxOccurs='{max}'");
        let group = [(")", "sequence"), ("]", "choice"), ("}", "all")]
            .into_iter()
            .find(|own| own.0 == name);
        match (name, group) {
            ("(" | "[" | "{", _) => open.push(std::mem::take(&mut done)),
            (_, Some((_, tag))) => {
                done = format!("{}<{tag} {count}>{done}</{tag}>", open.pop().unwrap())
            }
            ("lax" | "skip" | "strict", _) => {
                done += &format!("<any processContents='{name}' {count}/>")
            }
            ("other", _) => {
                done += &format!("<any namespace='##other' processContents='lax' {count}/>")
            }
            _ => done += &format!("<element name='{name}' type='int' {count}/>"),
        }
    }
    done
}

fn holding(content: &str) -> String {
    let (content, globals) = content.split_once(" & ").unwrap_or((content, ""));
    wsdl(&format!("<element name='top'><complexType>{content}</complexType></element>{globals}"))
}

#[test]
fn children_are_compared_as_languages() {
    check(
        |model| holding(&particles(model)),
        &[
            ("(a b )", "((a ) (b ) )", "=="),
            ("[a b ]", "[b a ]", "=="),
            ("{a b }", "{b a }", "=="),
            ("([b c ] a )", "[(b a ) (c a ) ]", "=="),
            ("[a b ]*", "(a* b* )*", "=="),
            ("(a a? )", "(a:1-2 )", "=="),
            ("(a )", "(a b? )", "sb"),
            ("(a )", "(a b )", "bb"),
            ("(a b )", "(a b? )", "sb"),
            ("(a:0-5 )", "(a:0-4 )", "bs"),
            ("(a:2-5 )", "(a:3-5 )", "bs"),
            ("(a:0-999999999 )", "(a* )", "su"),
            ("(a b )", "(b a )", "bb"),
            ("(a? b? )", "(b? a? )", "bb"),
            ("(a b )", "{a b }", "sb"),
            ("[a b ]", "[a b c ]", "sb"),
            ("[a b ]", "(a? b? )", "sb"),
            ("[a b ]", "(a b )", "bb"),
            ("(a b )?", "(a? b? )", "sb"),
            ("(a b )+", "(a+ b+ )", "bb"),
            ("(a )", "(a other* )", "sb"),
            ("(a other* )", "(a lax* )", "sb"),
            ("(a lax* )", "(a skip* )", "sb"),
            ("(a strict* )", "(a lax* )", "sb"),
            ("(a b )", "(a skip )", "sb"),
            ("(a lax* )", "(a b? lax* )", "bs"),
            ("(a other* )", "(a b? other* )", "sb"),
        ],
    );
}

#[test]
fn values_are_compared_by_the_texts_that_they_allow() {
    let simple = |words: &str| {
        let mut words = words.split(' ');
        let base = words.next().unwrap();
        let facet = |word: &str| {
            word.split_once('=').map(|(tag, value)| format!("<{tag} value='{value}'/>")).unwrap()
        };
        format!(
            "<simpleType><restriction base='{base}'>{}</restriction></simpleType>",
            words.map(facet).collect::<String>()
        )
    };
    let write = |kind: &str| {
        let kind = match (kind.strip_prefix("list "), kind.contains(" or ")) {
            (Some(item), _) => format!("<simpleType><list>{}</list></simpleType>", simple(item)),
            (_, true) => format!(
                "<simpleType><union>{}</union></simpleType>",
                kind.split(" or ").map(simple).collect::<String>()
            ),
            _ => simple(kind),
        };
        holding(&format!("<sequence><element name='a'>{kind}</element></sequence>"))
    };
    check(
        write,
        &[
            ("byte", "int minInclusive=-128 maxExclusive=128", "=="),
            ("string enumeration=A enumeration=B", "string enumeration=B enumeration=A", "=="),
            ("string pattern=[0-9][0-9]", "string pattern=[0-9]{2}", "=="),
            ("decimal maxInclusive=1.50", "decimal maxInclusive=1.5", "=="),
            ("int", "long", "sb"),
            ("int", "decimal", "sb"),
            ("int", "double", "sb"),
            ("int", "string", "sb"),
            ("int", "unsignedInt", "bb"),
            ("int", "string maxLength=20", "bb"),
            ("date", "dateTime", "bb"),
            ("boolean", "string", "sb"),
            ("string", "token", "ss"),
            ("NCName", "NMTOKEN", "sb"),
            ("string maxLength=5", "string maxLength=6", "sb"),
            ("string maxLength=5", "token maxLength=5", "sb"),
            ("string minLength=1", "string", "sb"),
            ("hexBinary length=2", "hexBinary maxLength=2", "sb"),
            ("string enumeration=A", "string enumeration=A enumeration=B", "sb"),
            ("token enumeration=A", "token maxLength=3", "sb"),
            ("int enumeration=1 enumeration=2", "int minInclusive=1 maxInclusive=3", "sb"),
            ("int enumeration=1 enumeration=2", "int minInclusive=1 maxInclusive=2", "=="),
            ("QName enumeration=t:a", "QName enumeration=t:a enumeration=w:a", "sb"),
            ("string pattern=[A-Z]{3}", "string pattern=[A-Z0-9]{2,4}", "sb"),
            ("string pattern=\\d{3}", "string maxLength=3", "sb"),
            ("string pattern=[a-y]{9}", "string pattern=[b-z]{9}", "bb"),
            ("decimal minExclusive=0", "decimal minInclusive=0", "sb"),
            ("decimal fractionDigits=2", "decimal fractionDigits=3", "sb"),
            ("decimal totalDigits=4", "decimal totalDigits=5", "sb"),
            ("short", "integer totalDigits=5", "sb"),
            ("double maxInclusive=10", "double maxInclusive=11", "sb"),
            ("date minInclusive=2021-01-01", "date minInclusive=2020-01-01", "sb"),
            ("list int", "list long", "sb"),
            ("int", "list int", "sb"),
            ("int", "int or date", "sb"),
            ("int or date", "date or int", "=="),
            ("int or date", "long or date", "sb"),
        ],
    );
}

#[test]
fn elements_and_attributes_are_compared_by_what_they_allow() {
    check(
        |own| holding(&format!("<sequence><element name='a' {own}/></sequence>")),
        &[
            ("type='int'", "type='int' nillable='true'", "sb"),
            ("type='int'", "type='int' default='1'", "sb"),
            ("type='int' default='1'", "type='int' default='01'", "=="),
            ("type='int' default='1'", "type='int' default='2'", "uu"),
            ("type='string'", "type='string' fixed='x'", "bs"),
            ("type='int' fixed='1'", "type='int' fixed='2'", "bb"),
            ("type='int'", "type='int' form='qualified'", "bb"),
            ("type='int'", "", "sb"),
            ("", "type='anyType'", "=="),
            ("type='int'", "type='t:missing'", "uu"),
        ],
    );
    check(
        holding,
        &[
            ("", "<attribute name='a'/>", "sb"),
            ("", "<attribute name='a' use='required'/>", "bb"),
            ("<attribute name='a' use='required'/>", "<attribute name='a'/>", "sb"),
            ("<attribute name='a' type='int'/>", "<attribute name='a' type='long'/>", "sb"),
            ("<attribute name='a' fixed='x'/>", "<attribute name='a'/>", "sb"),
            ("<attribute name='a'/>", "<attribute name='a' form='qualified'/>", "bb"),
            ("", "<anyAttribute processContents='lax'/>", "sb"),
            (
                "<anyAttribute namespace='##other' processContents='lax'/>",
                "<anyAttribute processContents='lax'/>",
                "sb",
            ),
            (
                "<attribute name='a' type='int'/><anyAttribute processContents='lax'/>",
                "<anyAttribute processContents='lax'/>",
                "sb",
            ),
            (
                "<attribute name='a'/>",
                "<attributeGroup ref='t:g'/> & <attributeGroup name='g'><attribute name='a'/></attributeGroup>",
                "==",
            ),
            (
                "<simpleContent><extension base='int'/></simpleContent>",
                "<simpleContent><extension base='long'/></simpleContent>",
                "sb",
            ),
            (
                "<attribute name='a' type='int'/><assert test='@a'/>",
                "<attribute name='a' type='int'/>",
                "su",
            ),
        ],
    );
}

/// Each case makes one replacement in a contract.
fn check_edits(text: &str, cases: &[(&str, &str, &str)]) {
    let text = text.replace('"', "'");
    for &(old, new, expected) in cases {
        assert!(text.contains(old), "{old}");
        let changed = text.replace(old, new);
        assert_eq!(
            verdicts([&text, &changed]),
            expected,
            "{old} -> {new}: {:#?}",
            diff([&text, &changed])
        );
    }
}

const FAMILY: &str = "<element name='top'><complexType><sequence>
    <element name='pet' type='t:Pet' minOccurs='0' maxOccurs='9'/><element ref='t:head' minOccurs='0'/>
    </sequence></complexType><!--key--></element>
    <complexType name='Pet'><sequence><element name='id' type='int'/><element name='kid' type='t:Pet' minOccurs='0'/></sequence></complexType>
    <complexType name='Dog'><complexContent><extension base='t:Pet'><attribute name='size' type='short'/></extension></complexContent></complexType>
    <element name='head' type='string'/><element name='member' substitutionGroup='t:head'/>";

#[test]
fn subtypes_substitutes_and_keys_count_and_names_of_types_do_not() {
    check_edits(
        &wsdl(FAMILY),
        &[
            ("Pet", "Animal", "=="),
            ("name='Dog'", "name='Cat'", "bb"),
            ("type='short'", "type='int'", "sb"),
            ("name='Pet'", "name='Pet' abstract='true'", "bs"),
            ("name='Pet'", "name='Pet' mixed='false'", "=="),
            ("name='pet'", "name='pet' block='extension'", "bs"),
            ("name='id' type='int'", "name='id' type='byte'", "bs"),
            (" substitutionGroup='t:head'", "", "bs"),
            ("name='head'", "name='head' abstract='true'", "bs"),
            (
                "<element name='top'><complexType>",
                "<element name='top'><complexType mixed='true'>",
                "sb",
            ),
            (
                "<!--key-->",
                "<unique name='u'><selector xpath='pet'/><field xpath='id'/></unique>",
                "bs",
            ),
        ],
    );
}

#[test]
fn a_key_compares_values_by_their_type() {
    let key = "<unique name='u'><selector xpath='pet'/><field xpath='id'/></unique>";
    check_edits(
        &wsdl(&FAMILY.replace("<!--key-->", key)),
        &[
            ("name='u'", "name='other'", "=="),
            ("name='id' type='int'", "name='id' type='long'", "sb"),
            ("name='id' type='int'", "name='id' type='double'", "ub"),
        ],
    );
}

#[test]
fn a_new_namespace_is_one_change_and_hides_no_other() {
    let old = wsdl(FAMILY);
    let found = diff([&old, &old.replace("urn:t", "urn:u").replace("'short'", "'byte'")]);
    let said: Vec<String> = found.changes.iter().map(ToString::to_string).collect();
    assert_eq!(
        said,
        [
            "namespace urn:t: elements that were in it are now in namespace urn:u",
            "namespace urn:t: subtypes that were in it are now in namespace urn:u",
            "top/pet(Dog)/@size: its type was short, and is now byte",
        ]
    );
    let example = found.changes[2].request.as_ref().unwrap().example.as_ref().unwrap();
    assert!(example.refusal.starts_with("/top/pet/@size"), "{example:?}");
}

#[test]
fn the_binding_of_an_operation_counts() {
    let header = "<s:header message='t:h' part='h' use='literal'/>";
    check_edits(
        &holding(""),
        &[
            ("name='m'>", "name='m'><w:documentation>words</w:documentation>", "=="),
            ("a.invalid", "b.invalid", "ss"),
            ("B'", "C'", "ss"),
            ("name='op'", "name='other'", "ss"),
            ("soapAction='a'", "soapAction='b'", "Bs"),
            ("wsdl/soap/", "wsdl/soap12/", "BB"),
            ("style='document'", "style='rpc'", "bb"),
            ("use='literal'", "use='encoded'", "BB"),
            ("<w:output message='t:m'/>", "", "sB"),
            ("top", "other", "bb"),
            ("</w:input>", &format!("{header}</w:input>"), "us"),
            ("</w:output>", &format!("{header}</w:output>"), "ss"),
            (
                "<w:output message='t:m'/>",
                "<w:output message='t:m'/><w:fault name='f' message='t:h'/>",
                "ss",
            ),
            (
                "</w:input>",
                "<content xmlns='http://schemas.xmlsoap.org/wsdl/mime/' part='x' type='image/png'/></w:input>",
                "Bs",
            ),
            (
                "<w:port name='p' binding='t:B'><s:address location='http://a.invalid/'/></w:port>",
                "",
                "Bs",
            ),
        ],
    );
    let both = holding("").replace('"', "'").replace("</w:input>", &format!("{header}</w:input>"));
    let both = both.replace(
        "</w:operation></w:portType>",
        "<w:fault name='f' message='t:h'/></w:operation></w:portType>",
    );
    check_edits(
        &both,
        &[("type='int'", "type='long'", "sb"), ("type='int'", "type='short'", "bs")],
    );
}

#[test]
fn encoded_members_come_in_any_order_and_items_under_any_name() {
    let members = "<element name='a' type='int'/><element name='b' type='t:List'/>";
    let schema = format!(
        "<complexType name='Data'><sequence>{members}</sequence></complexType>
         <complexType name='List'><complexContent><restriction base='enc:Array'>
         <attribute ref='enc:arrayType' w:arrayType='short[]'/></restriction></complexContent></complexType>"
    );
    let text = wsdl(&schema)
        .replace("element=\"t:top\"", "type='t:Data'")
        .replace("literal", "encoded")
        .replace("document", "rpc");
    check_edits(
        &text,
        &[
            (members, "<element name='b' type='t:List'/><element name='a' type='int'/>", "=="),
            ("List", "Row", "=="),
            ("short[]", "int[]", "sb"),
            ("short[]", "short[,]", "uu"),
            ("name='a' type='int'", "name='a' type='int' nillable='true'", "sb"),
            ("Data", "Record", "uu"),
            ("name='p' type", "name='q' type", "bs"),
        ],
    );
}

#[test]
fn a_change_touches_those_whose_messages_meet_it() {
    let touched = |old: &str, new: &str, sent: [&str; 2]| {
        let (text, mut usage) = (
            holding(&particles("(a? (b c? )? )"))
                .replace("name='b' type='int'", "name='b' type='t:B'"),
            Usage::default(),
        );
        let text = text.replace("</schema>", "<complexType name='B'><sequence><element name='x' type='int' minOccurs='0'/></sequence></complexType></schema>");
        for (way, content) in Direction::BOTH.into_iter().zip(sent) {
            usage.observe(
                "op",
                way,
                &soapstone_soap::Version::Soap11.wrap("", &format!("<top>{content}</top>")),
            );
        }
        assert!(text.contains(old));
        diff([&text, &text.replace(old, new)]).touches(&usage)
    };
    let (a, x) = (
        "<element name='a' type='int' minOccurs='0' maxOccurs='1'/>",
        "<element name='x' type='int' minOccurs='0'/>",
    );
    assert!(
        !touched(a, "", ["<b/>", "<b/>"])
            && touched(a, "", ["<a/>", ""])
            && touched(a, "", ["", "<a/>"])
    );
    assert!(touched(a, "<element name='a' type='int'/>", ["", ""]));
    assert!(!touched(x, "<element name='x' type='int'/>", ["<a/>", "<a/>"]));
    assert!(touched(x, "<element name='x' type='int'/>", ["<b/>", ""]));
    let more = format!("{x}<element name='y' type='int' minOccurs='0'/>");
    assert!(!touched(x, &more, ["<b><x/></b>", ""]) && touched(x, &more, ["", "<b/>"]));
    assert!(touched("soapAction=\"a\"", "", ["", ""]));
}

#[test]
fn a_schema_that_is_newly_broken_is_not_safe() {
    let old = wsdl("<element name='top' type='int'/>");
    let with = |more: &str| old.replace("</schema>", &format!("{more}</schema>"));
    for broken in [
        "<element name='more' type='t:Gone'/>",
        "<simpleType name='S'><restriction base='int'><length value='x'/></restriction></simpleType>",
    ] {
        assert_eq!(verdicts([&old, &with(broken)]), "uu", "{broken}");
        assert_eq!(verdicts([&with(broken), &with(&format!(" {broken}"))]), "==", "{broken}");
    }
    // The same language, but no validator takes a model that is ambiguous.
    let [plain, ambiguous] =
        ["(a [b c ] )", "[(a b ) (a c ) ]"].map(|model| holding(&particles(model)));
    assert_eq!(verdicts([&plain, &ambiguous]), "uu");
}

#[test]
fn a_change_that_breaks_an_unchanged_definition_is_not_safe() {
    let simple =
        |base: &str| format!("<simpleType name='T'><restriction base='{base}'/></simpleType>");
    for (user, new) in [
        ("<element name='e' type='t:T' default='x'/>", simple("int")),
        ("<attribute name='a' type='t:T'/>", "<complexType name='T'/>".into()),
        (
            "<simpleType name='S'><restriction base='t:T'><length value='1'/></restriction></simpleType>",
            simple("int"),
        ),
    ] {
        let [old, new] = [simple("string"), new]
            .map(|own| wsdl(&format!("<element name='top' type='int'/>{user}{own}")));
        assert_eq!(verdicts([&old, &new]), "uu", "{user}");
    }
}

#[test]
fn policies_actions_and_transports_are_compared() {
    let plain = wsdl("<element name='top' type='int'/>").replace('"', "'").replace(
        "xmlns:enc=",
        "xmlns:p='http://www.w3.org/ns/ws-policy' xmlns:a='http://www.w3.org/2007/05/addressing/metadata' xmlns:enc=",
    );
    let policy = |own: &str| {
        let text = plain.replace("<s:binding", "<p:PolicyReference URI='#x'/><s:binding");
        text.replace("<w:types>", &format!("<p:Policy Name='x'>{own}</p:Policy><w:types>"))
    };
    let action = |tag: &str, own: &str| {
        plain.replace(&format!("{tag} message"), &format!("{tag} a:Action='{own}' message"))
    };
    let inline = "<p:Policy><p:ExactlyOne><p:All><t:B/><t:A/></p:All></p:ExactlyOne></p:Policy>";
    let inline = plain.replace("<s:binding", &format!("{inline}<s:binding"));
    let addressed = policy("<a:Addressing/>");
    for (old, new, expected) in [
        (&plain, policy("<t:A/>"), "us"),
        (&inline, policy("<t:A/><t:B/><p:PolicyReference URI='#x'/>"), "=="),
        (&inline, policy("<t:A/><t:B><p:Policy><t:C/></p:Policy></t:B>"), "us"),
        (&inline, policy("<p:ExactlyOne><t:A/><t:B/></p:ExactlyOne>"), "us"),
        (&plain, action("input", "a"), "=="),
        (&plain, action("input", "b"), "us"),
        (&plain, action("output", "urn:t:P:opResponse"), "=="),
        (&plain, action("output", "b"), "su"),
        (&plain, plain.replace("P'", "Q'"), "=="),
        (&addressed, addressed.replace("P'", "Q'"), "su"),
        (&plain, plain.replace("<s:binding", "<s:binding transport='urn:jms'"), "Bs"),
    ] {
        assert_eq!(verdicts([old, &new]), expected, "{new}");
    }
}
