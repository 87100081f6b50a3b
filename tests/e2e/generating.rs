//! `init`, `generate`, their oracles, shrinking and exploring.

use std::fs;

use crate::support::{Done, Lab, Message, Server, fault, fixture, items, total};

fn init(lab: &Lab, server: &Server, words: &[&str]) -> Done {
    let (wsdl, url) = (fixture("shop.wsdl"), format!("http://127.0.0.1:{}/", server.port));
    lab.soapstone(&[&["init", wsdl.to_str().unwrap(), "--endpoint", &url], words].concat())
}

fn generated(lab: &Lab) -> Vec<String> {
    let entries = fs::read_dir(lab.path("generated")).unwrap();
    let mut names: Vec<String> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn only_named_operations_are_switched_on_and_edits_are_kept() {
    let (lab, server) = (Lab::new(), Server::start(|_| fault("Client", "no", "")));
    init(&lab, &server, &[]).exits(2).says("  order\n").says("--operations");
    init(&lab, &server, &["--operations", "aks"]).exits(2).says("did you mean `ask`?");
    assert!(!lab.path("generated").exists());
    init(&lab, &server, &["--operations", "ask", "--seed", "7", "--samples", "30"]).exits(0);
    let first = lab.read("generated/shop.ask.yaml");
    assert!(first.contains("breaks: count is not a value of type int"), "{first}");
    lab.soapstone(&["generate", "--operations", "order"]).exits(0);
    assert_eq!(generated(&lab), ["shop.ask.yaml", "shop.order.yaml"]);
    assert_eq!(lab.read("generated/shop.ask.yaml"), first);
    lab.soapstone(&["check"]).exits(0);
    assert!(server.requests().is_empty());

    fs::remove_file(lab.path("generated/shop.order.yaml")).unwrap();
    lab.run_with(&[]).exits(3).says("30 passed");
    assert!(server.requests().iter().all(|request| request.operation() == "ask"));
    lab.write("generated/shop.ask.yaml", format!("{first}# mine\n"));
    lab.soapstone(&["generate", "--seed", "8"]).exits(3).says("has your edits");
    assert_eq!(generated(&lab), ["shop.ask.yaml", "shop.ask.yaml.new"]);
}

#[test]
fn generate_says_which_line_a_project_lacks() {
    let (lab, _server) = Lab::of(|_| total(1));
    lab.steps("{call: ask, request: {id: a}}");
    lab.soapstone(&["generate"]).exits(2).says("no operation is switched on");
    lab.soapstone(&["generate", "--operations", "add"]).exits(0).says("include: generated/*.yaml");
}

#[test]
fn an_unsatisfiable_facet_is_named_and_the_rest_is_generated() {
    let lab = Lab::new();
    let never = r#"><xs:simpleType><xs:restriction base="xs:string"><xs:pattern value="[a-z]{5}"/><xs:maxLength value="2"/></xs:restriction></xs:simpleType></xs:element>"#;
    let schema = fs::read_to_string(fixture("schemas/shop.xsd")).unwrap();
    let schema =
        schema.replace(r#" type="xs:int" minOccurs="0"/>"#, &format!(r#" minOccurs="0"{never}"#));
    fs::create_dir_all(lab.path("own/schemas")).unwrap();
    lab.write("own/schemas/shop.xsd", schema.replace(r#" type="xs:decimal"/>"#, never));
    for name in ["shop.wsdl", "schemas/goods.xsd"] {
        lab.write(&format!("own/{name}"), fs::read(fixture(name)).unwrap());
    }
    lab.soapstone(&[
        "init",
        "own/shop.wsdl",
        "--endpoint",
        "http://shop.invalid/",
        "--operations",
        "ask,set",
    ])
    .exits(3)
    .says("shop.xsd:5: warning: no valid `count` can be made")
    .says("maxLength 2")
    .says("`shop.set` gets no samples");
    assert_eq!(generated(&lab), ["shop.ask.yaml"]);
    lab.soapstone(&["check"]).exits(0);
}

#[test]
fn a_valid_request_may_be_refused_and_an_invalid_one_must_be() {
    let sold_out = r#"<soldOut xmlns="urn:shop"><until>2025-01-01</until></soldOut>"#;
    let (lab, _server) = Lab::of(move |request| match &*request.field("id") {
        "answer" => total(1),
        "invalid" => total("many"),
        "client" => fault("Client.Input", "no", ""),
        "declared" => fault("Server", "sold out", sold_out),
        "server" => fault("Server", "oops", ""),
        status => Message::new("no").status(status.parse().unwrap()),
    });
    let rows = ["answer", "invalid", "client", "declared", "server", "400", "500", "401"]
        .map(|id| format!("{{id: {id}}}"))
        .join(",");
    for (oracle, expected) in [
        ("count: 1}, mayRefuse: true", "pass fail pass pass fail fail fail error"),
        ("count: x}, refused: true", "fail fail pass pass pass pass fail error"),
    ] {
        let done = lab.scenarios(&format!("s: {{samples: [{rows}], steps: [{{call: ask, request: {{id: '${{id}}', {oracle}}}]}}")).run();
        let verdicts: Vec<&str> = items(&done.json["samples"])
            .iter()
            .map(|one| one["verdict"].as_str().unwrap())
            .collect();
        assert_eq!(verdicts.join(" "), expected);
    }
    lab.steps("{call: ask, request: {id: a}, refused: true, response: {total: 1}}")
        .run()
        .exits(2)
        .says("`refused` cannot stand beside `response`");
}

#[test]
fn a_generated_failure_is_shrunk_and_no_other_is_sent_twice() {
    let (lab, server) = (
        Lab::new(),
        Server::start(|request| match request.field("id").len() {
            101.. => fault("Server", "too long", ""),
            _ => total(1),
        }),
    );
    init(&lab, &server, &["--operations", "ask"]).exits(0);
    let done = lab.run_with(&["--tag", "valid", "--junit", "report.xml"]);
    done.exits(1).says("shrunk    to this request");
    let samples = items(&done.json["samples"]);
    let shrunk = &samples.iter().find(|one| one["shrunk"].is_object()).unwrap()["shrunk"];
    let request = shrunk["request"].as_str().unwrap();
    assert_eq!(request.split("id>").nth(1).unwrap().find('<'), Some(101), "{request}");
    assert!(!request.contains("count") && lab.read("report.xml").contains("to this request"));
    assert_eq!(
        server.requests().len() as u64,
        samples.len() as u64 + shrunk["calls"].as_u64().unwrap()
    );

    let before = server.requests().len();
    lab.run_with(&["--tag", "valid", "--no-shrink"]).exits(1);
    lab.write(
        "generated/shop.ask.yaml",
        lab.read("generated/shop.ask.yaml").replace("[generated, ", "["),
    );
    lab.run_with(&["--tag", "valid"]).exits(1);
    assert_eq!(server.requests().len(), before + 2 * samples.len());
}

#[test]
fn exploring_saves_what_fails_and_reports_it() {
    let (lab, server) = (
        Lab::new(),
        Server::start(|request| match request.field("id").contains(['k', 'w', 'z']) {
            true => fault("Server", "a rare letter", ""),
            false => fault("Client", "no", ""),
        }),
    );
    init(&lab, &server, &["--operations", "ask", "--samples", "2"]).exits(0);
    lab.run_with(&[]).exits(3).says("2 passed");
    let done = lab.run_with(&["--explore", "4s", "--seed", "1", "--junit", "report.xml"]);
    done.exits(1).says("Saved generated/explored-");
    let found = items(&done.json["samples"]).iter().find(|one| one["verdict"] == "fail").unwrap();
    let id = found["id"].as_str().unwrap();
    assert!(lab.read("report.xml").contains(id) && done.suspects().len() == 1);
    let saved = lab.read(done.json["explored"]["saved"][0].as_str().unwrap());
    assert!(
        ["k", "w", "z"].iter().any(|id| saved.contains(&format!("request: {{id: {id}}}"))),
        "{saved}"
    );
    assert!(server.requests().iter().all(|request| request.operation() == "ask"));
    lab.run_with(&["--only", id]).exits(1);
    lab.run_with(&["--explore", "1s", "--server", "http://server.invalid/"])
        .exits(2)
        .says("cannot be used with --server");
}

#[test]
fn an_operation_that_refuses_everything_is_named_and_real_values_get_past_that() {
    let (lab, server) = (
        Lab::new(),
        Server::start(|request| {
            let is_known = request.field("user").ends_with("neil") && request.field("id") == "A-1";
            match is_known && request.field("password") == "hunter22" {
                true if request.field("count").len() > 5 => fault("Server", "large", ""),
                true => total(1),
                false => fault("Client", "who?", ""),
            }
        }),
    );
    init(&lab, &server, &["--operations", "ask"]).exits(0);
    lab.run_with(&[])
        .exits(3)
        .says("so the run cannot pass")
        .says("warning: shop.ask refused")
        .says("--value");
    for (value, cause) in [
        ("password=hunter22", "is secret"),
        ("count=many", "does not fit ask/count"),
        ("ident=1", "no request has a field `ident`"),
    ] {
        lab.soapstone(&["generate", "--value", value]).exits(2).says(cause);
    }
    let values = ["--value=auth/user=o'neil", "--value=password=${login}", "--value=id=${id}"];
    init(&lab, &server, &[&["--operations", "ask"], &values[..]].concat())
        .exits(0)
        .says("TEST_LOGIN");
    let (first, secrets) =
        (lab.read("generated/shop.ask.yaml"), [("TEST_LOGIN", "hunter22"), ("TEST_ID", "A-1")]);
    assert!(first.contains("id>${id}</"), "{first}");
    assert!(lab.command(&["generate"]).envs(secrets).output().unwrap().status.success());
    assert_eq!(lab.read("generated/shop.ask.yaml"), first);

    let mut explore = lab.command(&["run", "--tag", "valid", "--explore", "4s", "--seed", "1"]);
    let output = explore.envs(secrets).output().unwrap();
    assert!(!String::from_utf8_lossy(&output.stderr).contains("refused"), "{output:?}");
    let saved = lab.read(&format!("generated/{}", generated(&lab)[0]));
    // What four seconds find depends on the machine, and may be a map or XML.
    let has_id = saved.contains("id: \"${id}\"") || saved.contains("id>${id}</");
    assert!(saved.contains("password: \"${login}\"") && has_id, "{saved}");
}

#[test]
fn init_writes_no_key_and_adds_nothing_to_a_project_with_another_endpoint() {
    let (lab, wsdl) = (Lab::new(), fixture("shop.wsdl"));
    let init = |url, operation| {
        let wsdl = wsdl.to_str().unwrap();
        lab.soapstone(&["init", wsdl, "--endpoint", url, "--operations", operation])
    };
    init("http://shop.invalid/?api-key=hunter22&v=2", "ask").exits(0).says("TEST_API_KEY");
    let project = lab.read("soapstone.yaml");
    assert!(project.contains("/?api-key=${api_key}&v=2"), "{project}");
    lab.write("soapstone.yaml", project + "timeout: 5s\n");
    init("http://test.invalid/", "order").exits(2).says("has your edits");
    assert_eq!(generated(&lab), ["shop.ask.yaml"]);
}
