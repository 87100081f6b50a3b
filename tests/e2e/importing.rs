//! `import soapui`, and the steps, functions and oracles that it writes.

mod habits;
mod values;

use std::fs;

use expect_test::expect;

use crate::support::{
    Done, Lab, Message, Server, ask, envelope, fault, fixture, items, send, total,
};

fn data(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

fn properties(all: &[(&str, &str)]) -> String {
    let one = |(name, value): &(&str, &str)| {
        format!("<property><name>{name}</name><value>{}</value></property>", data(value))
    };
    format!("<properties>{}</properties>", all.iter().map(one).collect::<String>())
}

fn step(kind: &str, name: &str, config: &str) -> String {
    format!("<testStep type='{kind}' name='{name}'><config>{config}</config></testStep>")
}

/// A request for `ask`, with more of its settings.
fn request(name: &str, id: &str, more: &str) -> String {
    let xml = data(&envelope(&format!("\\r\n<s:ask xmlns:s='urn:shop'><s:id>{id}</s:id></s:ask>")));
    let request =
        format!("<endpoint>${{#Project#host}}/shop</endpoint><request>{xml}</request>{more}");
    step(
        "request",
        name,
        &format!(
            "<interface>Shop</interface><operation>ask</operation><request>{request}</request>"
        ),
    )
}

fn groovy(name: &str, script: &str) -> String {
    step("groovy", name, &format!("<script>{}</script>", data(script)))
}

fn assertion(kind: &str, settings: &[(&str, &str)]) -> String {
    let all: String =
        settings.iter().map(|(key, text)| format!("<{key}>{}</{key}>", data(text))).collect();
    format!("<assertion type='{kind}'><configuration>{all}</configuration></assertion>")
}

fn case(name: &str, parts: &[String]) -> String {
    format!("<testCase name='{name}'>{}</testCase>", parts.concat())
}

fn response(name: &str, total: &str) -> String {
    let xml = data(&crate::support::total(total).text());
    format!("<response name='{name}'><responseContent>{xml}</responseContent></response>")
}

/// Imports a project with the shop's contract, as SoapUI on Windows caches it, into the lab.
fn import(lab: &Lab, cases: &[String], more: &str) -> Done {
    let parts = ["shop.wsdl", "schemas/shop.xsd", "schemas/goods.xsd"].map(|name| {
        let text = data(&fs::read_to_string(fixture(name)).unwrap());
        format!(
            "<part><url>file:\\C:\\my work\\{}</url><content>{text}</content></part>",
            name.replace('/', "\\")
        )
    });
    let own = properties(&[
        ("host", "http://shop.invalid"),
        ("sku", "AB"),
        ("which", "sku"),
        ("password", "hunter22"),
    ]);
    lab.write(
        "soapui/project.xml",
        format!(
            "<soapui-project xmlns='http://eviware.com/soapui/config' name='Shop'>
             <interface name='Shop' type='wsdl' bindingName='{{urn:shop}}Shop11'><definitionCache>{}</definitionCache>
             <operation name='ask' action='urn:ask'/></interface>
             <testSuite name='Main suite'>{}</testSuite>{more}{own}</soapui-project>",
            parts.concat(),
            cases.concat()
        ),
    );
    let done = lab.soapstone(&[
        "import",
        "soapui",
        "soapui/project.xml",
        "--out",
        ".",
        "--json",
        "report.json",
    ]);
    lab.soapstone(&["check", "--offline"]).passes();
    done
}

fn run(lab: &Lab, server: &Server, more: &[&str]) -> Done {
    lab.run_with(&[&["-D", &format!("endpoint=http://127.0.0.1:{}/", server.port)], more].concat())
}

fn verdicts(done: &Done) -> String {
    let line =
        |one: &serde_json::Value| format!("{} {}\n", one["id"], one["verdict"]).replace('"', "");
    items(&done.json["samples"]).iter().map(line).collect()
}

fn ids(server: &Server) -> Vec<String> {
    server.requests().iter().map(|request| request.field("id")).collect()
}

#[test]
fn each_assertion_passes_and_fails_as_in_soapui() {
    let server = Server::start(|request| match &*request.field("id") {
        "fault" => fault("Server", "Out of stock", ""),
        "page" => Message::new("<html>Not here</html>").status(404),
        id => total(id),
    });
    let path =
        |content| [("path", "declare namespace p='urn:shop'; //p:total"), ("content", content)];
    let xml = [
        ("path", "//*:askResponse"),
        ("content", "<askResponse xmlns='urn:shop'>\n <total>1*</total></askResponse>"),
        ("allowWildcards", "true"),
    ];
    let rows = [
        (assertion("SOAP Response", &[]), "fault", "page"),
        (assertion("SOAP Fault Assertion", &[]), "x", "fault"),
        (assertion("Not SOAP Fault Assertion", &[]), "fault", "1"),
        (assertion("Schema Compliance", &[]), "fault", "x"),
        (
            assertion("Simple Contains", &[("token", "<html>not"), ("ignoreCase", "true")]),
            "page",
            "1",
        ),
        (assertion("Simple Contains", &[("token", "total>\\d+<"), ("useRegEx", "true")]), "1", "x"),
        (assertion("Simple NotContains", &[("token", "stock")]), "page", "fault"),
        (assertion("Valid HTTP Status Codes", &[("codes", "200, 404")]), "page", "fault"),
        (assertion("Invalid HTTP Status Codes", &[("codes", "401,500")]), "page", "fault"),
        (assertion("XPath Match", &path("1.50")), "1.50", "1.5"),
        (
            assertion(
                "XPath Match",
                &[("path", "count(/*/*/*/*) + count(//nothing)"), ("content", "1")],
            ),
            "1",
            "fault",
        ),
        (assertion("XQuery Match", &xml), "12", "21"),
        (
            assertion(
                "GroovyScriptAssertion",
                &[(
                    "scriptText",
                    "def h = new XmlHolder(messageExchange.responseContent)\nassert h['//total'].toInteger() > 5",
                )],
            ),
            "6",
            "5",
        ),
    ];
    let (lab, mut cases, mut expected) = (
        Lab::new(),
        vec![case("bare", &[request("a", "page", ""), request("b", "fault", "")])],
        "bare/1 pass\n".to_owned(),
    );
    for (at, (assertion, good, bad)) in rows.iter().enumerate() {
        for (verdict, id) in [("pass", good), ("fail", bad)] {
            cases.push(case(&format!("{verdict} {at}"), &[request("ask", id, assertion)]));
            expected += &format!("{verdict}-{at}/1 {verdict}\n");
        }
    }
    import(&lab, &cases, "").passes().says("-D endpoint=http://shop.invalid/shop");
    assert_eq!(verdicts(&run(&lab, &server, &[])), expected);
}

#[test]
fn properties_transfers_and_scripts_carry_values_through_a_suite() {
    let (lab, server) = (Lab::new(), Server::start(|request| total(request.field("id").len())));
    let transfer = |to: &str| {
        format!(
            "<transfers><sourceStep>one</sourceStep><sourceType>Response</sourceType><sourcePath>//ns1:total</sourcePath>{to}</transfers>"
        )
    };
    let transfers = transfer(
        "<targetStep>two</targetStep><targetType>Request</targetType><targetPath>//*:id</targetPath>",
    ) + &transfer(
        "<targetStep>#TestSuite#</targetStep><targetType>kept</targetType>",
    );
    let script = "import java.util.UUID // made once
        def id = UUID.randomUUID().toString(); def old = testRunner.testCase.getPropertyValue('own')
        testRunner.testCase.setPropertyValue('own', \"$id/${id}\")
        testRunner.testCase.setPropertyValue('was', old)
        log.info 'made ' + id
        Thread.sleep 1";
    let cases = [
        case(
            "first",
            &[
                request("one", "${#Project#${#Project#which}}-${own}-$${x}", ""),
                step("transfer", "move", &transfers),
                step("delay", "wait", "<delay>1</delay>"),
                request("two", "?", ""),
                request("three", "${two#Response#//total}${one#Request#//id}", ""),
                properties(&[("own", "a&amp;b")]),
            ],
        ),
        case(
            "second",
            &[
                request("one", "${#TestSuite#kept}", ""),
                groovy("make", script),
                request("two", "${#TestCase#own}/${#TestCase#was}", ""),
                request(
                    "three",
                    "${=(new Date() + 1).format('yyyy')}.${=(int) (Math.random() * 1) + 4}",
                    "",
                ),
                properties(&[("own", "before")]),
            ],
        ),
    ];
    import(&lab, &cases, "").passes();
    run(&lab, &server, &["--only", "second"]).passes();
    let ids = ids(&server);
    assert_eq!(ids[..4], ["AB-a&amp;b-${x}", "15", "2AB-a&amp;b-${x}", "15"]);
    let made: Vec<&str> = ids[4].split('/').collect();
    assert_eq!((made[0].len(), made[0], made[2]), (36, made[1], "before"));
    assert!(ids[5].starts_with("20") && ids[5].ends_with(".4"), "{ids:?}");
}

#[test]
fn a_suites_setup_script_runs_once_before_the_cases_that_need_it() {
    let (lab, server) = (Lab::new(), Server::start(|_| total(1)));
    let script = "def day = Calendar.getInstance(); day.add(Calendar.YEAR, 1000)
        testSuite.setPropertyValue('run', new java.text.SimpleDateFormat('yyyy').format(day.time) + UUID.randomUUID())";
    let uses = |name| case(name, &[request("a", "${#TestSuite#run}", "")]);
    import(&lab, &[format!("<setupScript>{script}</setupScript>"), uses("a"), uses("b")], "")
        .passes();
    run(&lab, &server, &[]).passes();
    let ids = ids(&server);
    assert!(
        ids.len() == 2 && ids[0] == ids[1] && ids[0].starts_with("30") && ids[0].len() == 40,
        "{ids:?}"
    );
}

#[test]
fn a_data_source_gives_samples_and_repeats_no_request_outside_its_loop() {
    let (lab, server) = (Lab::new(), Server::start(|request| total(request.field("id"))));
    lab.write("soapui/data/rows.csv", "1;1\n\"2\";3\n");
    let source = |kind: &str, config: &str| {
        let source = format!(
            "<dataSource type='{kind}'><configuration>{config}</configuration></dataSource>"
        );
        step("datasource", "rows", &(source + "<property>id</property><property>total</property>"))
    };
    let file = source(
        "File",
        "<fileName>C:\\old\\data\\rows.csv</fileName><separator>;</separator><quotedValues>true</quotedValues>",
    );
    let grid = source(
        "Grid",
        &["7", "8"]
            .map(|id| {
                format!(
                    "<row>{}</row>",
                    data(&format!("<x><entry>{id}</entry><entry>{id}</entry></x>"))
                )
            })
            .concat(),
    );
    let ask = request(
        "ask",
        "${rows#id}",
        &assertion("XPath Match", &[("path", "//total"), ("content", "${rows#total}")]),
    );
    let end = step(
        "datasourceloop",
        "loop",
        "<dataSourceStep>rows</dataSourceStep><targetStep>ask</targetStep>",
    );
    let cases = [
        case("file", &[file, ask.clone(), end.clone()]),
        case("grid", &[request("login", "0", ""), grid, ask, end]),
    ];
    import(&lab, &cases, "").passes();
    assert_eq!(verdicts(&run(&lab, &server, &[])), "file/1 pass\nfile/2 fail\ngrid/1 pass\n");
    assert_eq!(ids(&server), ["1", "2", "0", "7", "8"]);
}

#[test]
fn what_is_not_converted_is_kept_and_listed_and_never_passes() {
    let (lab, server) = (Lab::new(), Server::start(|_| total(1)));
    let query = assertion("XQuery Match", &[("path", "<a>{//total}</a>"), ("content", "<a/>")]);
    let cases = [
        case(
            "script",
            &[
                groovy(
                    "read",
                    "def password = 'swordfish'\nnew File('${x}').eachLine { println it }",
                ),
                request("a", "never", ""),
            ],
        ),
        case("query", &[request("a", "1", &query), request("b", "2", "")]),
        case("database", &[step("jdbc", "select", "<query>select 1</query>")]),
        case(
            "cycle",
            &[
                request("a", "${#TestCase#a}", ""),
                properties(&[("a", "${#TestCase#a}${#TestCase#a}")]),
            ],
        ),
        case(
            "header",
            &[request(
                "a",
                "never",
                &format!(
                    "<settings><setting id='W@request-headers'>{}</setting></settings>",
                    data("<entry key='a b' value='c'/>")
                ),
            )],
        ),
        case("fine", &[request("a", "3", "")]),
        case("off", &[request("a", "never", "")]).replacen('>', " disabled='true'>", 1),
    ];
    let done = import(&lab, &cases, "");
    let line = |one: &serde_json::Value| {
        format!("{} {} {}\n", one["name"], one["converted"], one["reason"])
    };
    expect![[r#"
        "script" false "step `read`: line 2 of its Groovy script has no counterpart: new File('${x}').eachLine { println it }"
        "query" false "assertion `XQuery Match` of step `a`: it is XQuery that XPath cannot express"
        "database" false "step `select`: a step of the type `jdbc` has no counterpart"
        "cycle" false "step `a`: its properties expand without end"
        "header" false "it does not pass `check`: `a b` is not a name for an HTTP header"
        "fine" true null
        "off" true null
    "#]].assert_eq(&items(&done.exits(3).json["cases"]).iter().map(line).collect::<String>());
    let written = lab.read("tests/Main-suite.yaml");
    assert!(
        written.contains("eachLine { println it }") && !written.contains("swordfish"),
        "{written}"
    );
    expect![[r#"
        script/1 inconclusive
        query/1 inconclusive
        database/1 inconclusive
        cycle/1 inconclusive
        header/1 inconclusive
        fine/1 pass
    "#]]
    .assert_eq(&verdicts(run(&lab, &server, &[]).exits(3)));
    assert_eq!(ids(&server), ["1", "2", "3"]);
}

#[test]
fn logins_are_converted_and_their_passwords_are_not_written() {
    let (lab, server) = (Lab::new(), Server::start(|_| total(1)));
    let login = "<credentials><username>ada</username><password>${#Project#password}</password><authType>Preemptive</authType></credentials>";
    let wss = "<wssContainer><outgoing name='out'><entry type='Username' username='bob' password='sesame99'><configuration><passwordType>PasswordText</passwordType></configuration></entry><entry type='Timestamp'/></outgoing></wssContainer>";
    let signed = request("b", "2", "").replacen("<request>", "<request outgoingWss='out'>", 1);
    import(&lab, &[case("login", &[request("a", "1", login), signed])], wss)
        .passes()
        .says("SOAPUI_PASSWORD_2");
    let written =
        lab.read("soapstone.yaml") + &lab.read("tests/Main-suite.yaml") + &lab.read("report.json");
    assert!(!written.contains("hunter22") && !written.contains("sesame99"), "{written}");
    run(&lab, &server, &["-D", "password=a", "-D", "password-2=given"]).passes();
    lab.soapstone(&["import", "soapui", "soapui/project.xml", "--out", ".", "--keep-secrets"])
        .passes();
    run(&lab, &server, &[]).passes();
    let requests = server.requests();
    assert_eq!(
        [0, 2].map(|at| requests[at].header("authorization")),
        ["Basic YWRhOmE=", "Basic YWRhOmh1bnRlcjIy"]
    );
    assert!(requests[1].text().contains(">given<") && requests[3].text().contains(">sesame99<"));
    assert!(requests[3].text().contains("Timestamp"));
}

#[test]
fn mock_services_answer_as_their_dispatch_says() {
    let script = "def id = new XmlHolder(mockRequest.requestContent)['//id']
        if (id == 'a' || id.startsWith('x')) return 'one'
        else if (id != 'b') { requestContext.n = 7; return 'made' }";
    let query = "<dispatchConfig><query><query>//*:id</query><match>b</match><response>one</response></query></dispatchConfig>";
    for (style, more, expected) in [
        ("SEQUENCE", String::new(), ["1", "2", "", "1"]),
        ("SCRIPT", format!("<dispatchPath>{}</dispatchPath>", data(script)), ["1", "2", "7", "1"]),
        ("QUERY_MATCH", query.into(), ["2", "1", "2", "2"]),
        ("XPATH", "<dispatchPath>//id</dispatchPath>".into(), ["2", "2", "1", "2"]),
    ] {
        let (mut lab, responses) = (
            Lab::new(),
            [response("one", "1"), response("two", "2"), response("made", "${n}")].concat(),
        );
        let operation = format!(
            "<dispatchStyle>{style}</dispatchStyle><defaultResponse>two</defaultResponse>{more}{responses}"
        );
        import(&lab, &[], &format!("<mockService name='fake'><mockOperation interface='Shop' operation='ask'>{operation}</mockOperation></mockService>")).passes();
        let port = lab.port();
        let mut mock = lab.spawn(&["mock", ".", "--listen", &port.to_string()]);
        crate::support::eventually(|| send(port, &Message::get("/")).status == 200);
        let answers = ["a", "b", "one", "xy"].map(|id| send(port, &ask(id)).field("total"));
        mock.kill().and_then(|()| mock.wait()).unwrap();
        assert_eq!(answers, expected, "{style}");
    }
}

#[test]
fn a_mock_step_is_a_call_that_the_request_before_it_must_cause() {
    let mut lab = Lab::new();
    let port = lab.port();
    let server = Server::start(move |request| send(port, &ask(&request.field("id"))));
    let path = |path, content| assertion("XPath Match", &[("path", path), ("content", content)]);
    let config = format!(
        "<interface>Shop</interface><operation>ask</operation><port>{port}</port><timeout>5000</timeout>{}{}",
        response("r", "9"),
        path("//id", "good")
    );
    let cases = ["good", "bad"].map(|id| {
        case(
            id,
            &[request("ask", id, &path("//total", "9")), step("mockresponse", "behind", &config)],
        )
    });
    import(&lab, &cases, "").passes();
    assert_eq!(verdicts(&run(&lab, &server, &[])), "good/1 pass\nbad/1 fail\n");
}

#[test]
fn a_project_without_its_wsdl_still_runs() {
    let (lab, server) = (Lab::new(), Server::start(|_| total(1)));
    let interface = "<interface name='Shop' bindingName='{urn:shop}B' definition='http://shop.invalid/?wsdl'><operation name='ask' action='urn:ask'/></interface>";
    let case = case(
        "c",
        &[request("a", "1", &assertion("XPath Match", &[("path", "//total"), ("content", "1")]))],
    );
    lab.write(
        "p.xml",
        format!("<soapui-project>{interface}<testSuite>{case}</testSuite></soapui-project>"),
    );
    lab.soapstone(&["import", "soapui", "p.xml", "--out", "."])
        .passes()
        .says("an outline")
        .says("so set `endpoint`");
    run(&lab, &server, &[]).passes();
    assert_eq!(server.requests()[0].header("soapaction"), "\"urn:ask\"");
}

#[test]
fn what_is_no_plain_project_is_refused_by_name() {
    let lab = Lab::new();
    lab.write("parts/settings.xml", "<soapui-project/>");
    lab.write(
        "locked.xml",
        "<soapui-project><encryptedContent>AAAA</encryptedContent></soapui-project>",
    );
    lab.write("cut.xml", "<soapui-project>\n<testSuite");
    for (file, words) in [
        ("parts", "composite"),
        ("parts/settings.xml", "composite"),
        ("locked.xml", "is encrypted"),
        ("cut.xml", "cut.xml:2"),
        ("shop.wsdl", "`soapstone init`"),
        ("none.xml", "cannot read"),
    ] {
        lab.soapstone(&["import", "soapui", file, "--out", "out"]).exits(2).says(words);
    }
    assert!(!lab.path("out").exists());
}
