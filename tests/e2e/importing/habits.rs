//! What users of SoapUI leave in their projects: secrets in odd places, copied answers and one-liners.

use super::{assertion, case, groovy, ids, import, properties, request, run, verdicts};
use crate::support::{Lab, Server, total};

#[test]
fn no_secret_is_written_wherever_it_stands() {
    let content = "<password><![CDATA[leak-1]]></password><authToken>leak-2</authToken>\
        <login api_key='leak-3'/><tokenType>plain</tokenType>";
    let script = "Sql.newInstance('jdbc:oracle:thin:me/leak-4@db', 'me', 'leak-5', 'driver')\n\
        def token = 'leak-6'; def url = 'jdbc:mysql://db/x?user=me&password=leak-7'";
    let steps = [
        request("a", content, "")
            .replace("]]>", "]]&gt;")
            .replace("/shop<", "/shop?apikey=leak-8<"),
        groovy("g", script),
    ];
    let lab = Lab::new();
    let done = import(&lab, &[case("c", &steps)], "");
    let all = ["soapstone.yaml", "tests/Main-suite.yaml", "report.json"].map(|name| lab.read(name));
    let all = all.concat() + &done.out;
    assert!(!all.contains("leak-") && all.contains(">plain<"), "{all}");
    assert!(all.contains("http://shop.invalid/shop?apikey=${apikey}"), "{all}");
}

#[test]
fn properties_are_escaped_and_answers_are_indented_as_in_soapui() {
    let (lab, server) = (Lab::new(), Server::start(|_| total(1)));
    let own = properties(&[("secret", "a&amp;b"), ("firm", "A & B")]);
    let entitize =
        "<settings><setting id='CommonSettings@entitizeProperties'>true</setting></settings>";
    let lines = |kind| assertion(kind, &[("token", "1</total>\n      </askResponse>")]);
    let cases = [
        case("secret", &[request("a", "${#TestCase#secret}", ""), own.clone()]),
        case("firm", &[request("a", "${#TestCase#firm}", entitize), own]),
        case("holds", &[request("a", "x", &lines("Simple Contains"))]),
        case("lacks", &[request("a", "x", &lines("Simple NotContains"))]),
    ];
    import(&lab, &cases, "").exits(0);
    assert_eq!(
        verdicts(&run(&lab, &server, &[])),
        "secret/1 pass\nfirm/1 pass\nholds/1 pass\nlacks/1 fail\n"
    );
    assert!(server.requests()[1].text().contains(">A &amp; B<"));
    lab.soapstone(&["import", "soapui", "soapui/project.xml", "--out", "kept", "--keep-secrets"]);
    assert_eq!(lab.read("kept/secrets/SOAPUI_SECRET"), "a&b");
}

#[test]
fn ids_that_are_cut_from_a_uuid_and_property_objects_are_converted() {
    let (lab, server) = (Lab::new(), Server::start(|_| total(1)));
    let script = "testRunner.testCase.properties['a'].value = UUID.randomUUID().toString().replace('-', '')\n\
        testRunner.testCase.getProperty('b').setValue(testRunner.testCase.getProperty('a').value)";
    let id = "${a} ${b} ${=UUID.randomUUID().toString().substring(0, 8).toUpperCase()} \
        ${=Math.abs(new Random().nextInt()) % 5 + 1}";
    let holds = |text| {
        let script = format!("assert messageExchange.responseContent.contains('{text}')");
        assertion("GroovyScriptAssertion", &[("scriptText", &script)])
    };
    let cases = [
        case("ids", &[groovy("g", script), request("a", id, &holds("total>1"))]),
        case("other", &[request("a", "x", &holds("total>2"))]),
    ];
    import(&lab, &cases, "").exits(0);
    assert_eq!(verdicts(&run(&lab, &server, &[])), "ids/1 pass\nother/1 fail\n");
    let sent = ids(&server).remove(0);
    let parts: Vec<&str> = sent.split(' ').collect();
    assert_eq!(parts.iter().map(|part| part.len()).collect::<Vec<_>>(), [32, 32, 8, 1]);
    assert_eq!(parts[0], parts[1]);
}
