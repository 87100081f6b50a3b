//! `mock`, hand-written stubs, and virtual components that are slow or hang up.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use expect_test::expect;

use crate::support::{
    Lab, Message, Server, ask, envelope, eventually, fault, relay, send, send_without_waiting,
    shop, signal, total,
};

pub(crate) struct Mock {
    child: Child,
    pub(crate) port: u16,
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

impl Mock {
    /// Its log goes to `mock.log` in the lab.
    pub(crate) fn with(lab: &Lab, words: &[&str]) -> Self {
        let log = File::create(lab.path("mock.log")).unwrap();
        let mut command = lab.command(&[&["mock"], words].concat());
        let mut child = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let port =
            line.split("127.0.0.1:").nth(1).and_then(|rest| rest.split('/').next()?.parse().ok());
        let mock = Self { child, port: port.unwrap_or_default() };
        assert_ne!(mock.port, 0, "{}", lab.read("mock.log"));
        mock
    }

    fn of(lab: &Lab) -> Self {
        Self::with(lab, &["--listen", "0"])
    }

    fn send(&self, request: Message) -> Message {
        send(self.port, &request)
    }

    /// The total of the answer, or the reason of the fault.
    fn says(&self, request: Message) -> String {
        let answer = self.send(request);
        answer.field(if answer.status == 200 { "total" } else { "faultstring" })
    }
}

/// A project of one virtual component. The stubs start on its sixth line.
fn stubbed(stubs: &str) -> Lab {
    let lab = Lab::new();
    let stubs: String = stubs.trim().lines().map(|line| format!("      {line}\n")).collect();
    let head = "components:\n  shop:\n    wsdl: shop.wsdl\n    virtual: true\n    stubs:\n";
    lab.write("soapstone.yaml", format!("{head}{stubs}vars: {{password: open-sesame}}\n"));
    lab
}

fn counted(id: &str, count: &str) -> Message {
    shop("ask", &format!("<id>{id}</id><count>{count}</count>"))
}

fn with_header(message: Message, entries: &str) -> Message {
    Message::new(
        message.text().replace("<e:Body>", &format!("<e:Header>{entries}</e:Header><e:Body>")),
    )
}

fn in_soap_12(message: Message) -> Message {
    let text = message.text();
    let text = text.replace(
        "http://schemas.xmlsoap.org/soap/envelope/",
        "http://www.w3.org/2003/05/soap-envelope",
    );
    Message::new(text).with("content-type", "application/soap+xml")
}

#[cfg(unix)]
#[test]
fn a_contract_alone_gets_valid_answers_in_each_binding() {
    let lab = Lab::new();
    let mut mock = Mock::with(&lab, &["shop.wsdl", "--listen", "0"]);
    let sample =
        |operation: &str| Message::new(lab.soapstone(&["sample", "shop.wsdl", operation]).out);
    for request in [sample("ask"), sample("order"), sample("add"), in_soap_12(ask("a"))] {
        let answer = mock.send(request.clone().to("/any/path"));
        assert_eq!(answer.status, 200, "{}", answer.text());
        assert!(answer.header("content-type").starts_with(request.header("content-type")));
        let name = answer.operation().replace("Response", "");
        assert!(answer.operation() != name && request.content().contains(&name));
        lab.write("answer.xml", answer.body);
        lab.soapstone(&["validate", "shop.wsdl", "answer.xml"]).passes();
    }
    assert_eq!(mock.send(sample("tell")).status, 202);
    signal(&mock.child, "-TERM");
    assert_eq!(mock.child.wait().unwrap().code(), Some(0));
}

#[test]
fn the_contract_and_its_imports_point_back_at_the_mock() {
    let lab = Lab::new();
    let mock = Mock::with(&lab, &["shop.wsdl", "--listen", "0"]);
    let url = format!("http://127.0.0.1:{}/shop", mock.port);
    let wsdl = mock.send(Message::get("/shop?WSDL")).text();
    assert!(wsdl.contains(&format!("location=\"{url}\"")) && !wsdl.contains("production"));
    assert_eq!(mock.send(Message::get("/shop?import=99")).status, 404);
    let words = ["call", &format!("{url}?wsdl"), "ask", "--endpoint", &url, "id=a"];
    lab.soapstone(&words).passes().says("askResponse");
}

#[test]
fn a_bad_request_is_told_why() {
    let lab = Lab::new();
    let mock = Mock::with(&lab, &["shop.wsdl", "--listen", "0"]);
    let nested = |depth: usize| shop("ask", &("<a>".repeat(depth) + &"</a>".repeat(depth)));
    for (request, code, words) in [
        (counted("a", "many"), "Client", "/ask/count"),
        (ask("a").with("soapaction", "urn:other"), "Client", "expected urn:ask, got urn:other"),
        (shop("asc", ""), "Client", "did you mean `ask`?"),
        (Message::new(envelope("<ask/>")), "Client", "there is {urn:shop}ask"),
        (Message::new("\u{1}hello"), "Client", "not XML"),
        (Message::new("<a>".repeat(199)), "Client", "not well-formed"),
        (nested(97), "Client", "breaks the contract"),
        (nested(5000), "Client", "256"),
        (in_soap_12(shop("get", "")), "VersionMismatch", "not bound"),
    ] {
        let answer = mock.send(request);
        assert!(answer.text().contains(code) && answer.text().contains(words), "{}", answer.text());
        assert_eq!(answer.header("soapstone-fault"), "true");
        assert!(lab.read("mock.log").contains(words));
    }
    let lenient = Mock::with(&lab, &["shop.wsdl", "--listen", "0", "--no-validate"]);
    assert_eq!(lenient.send(counted("a", "many")).status, 200);
    let taken = mock.port.to_string();
    lab.soapstone(&["mock", "shop.wsdl", "--listen", &taken]).exits(2).says("is in use");
}

#[test]
fn the_first_stub_that_fits_answers() {
    let lab = stubbed(
        r#"
- {call: ask, request: {id: a, count: 7}, response: {total: 1}}
- {call: shop.ask, assert: "count > 100", fault: {name: soldOut, detail: {until: 2030-01-01}}}
- {call: ask, request: {id: a}, response: {total: 2}, status: 203, responseHttpHeaders: {X-Stub: two}}
- {call: ask, assert: [{"string(id)": x}], response: "<askResponse xmlns='urn:shop'><total>3</total></askResponse>"}
- {call: ask, request: {id: echo, count: {$capture: n}}, response: {total: "${n}.5"}}
- {call: ask, request: {id: {$regex: "^n"}}, capture: {n: "substring(id, 2)"}, response: {total: "${n}"}}
- {call: ask, request: {id: broken}, validate: false, response: {total: 4}}
- {call: ask, request: {id: a, count: 8}, response: {total: 5}}"#,
    );
    lab.soapstone(&["check"]).passes();
    let mock = Mock::of(&lab);
    assert_eq!(mock.says(counted("a", " +007")), "1");
    assert_eq!(mock.send(in_soap_12(counted("a", "7"))).field("total"), "1");
    assert_eq!(mock.send(counted("a", "101")).field("until"), "2030-01-01");
    let second = mock.send(counted("a", "8"));
    assert_eq!(
        (second.status, second.header("x-stub"), &*second.field("total")),
        (203, "two", "2")
    );
    let requests =
        [ask("x"), counted("echo", "4"), counted("echo", "6"), ask("n42"), counted("broken", "?")];
    assert_eq!(requests.map(|request| mock.says(request)), ["3", "4.5", "6.5", "42", "4"]);
    assert!(mock.says(counted("a", "?")).contains("breaks the contract"));
    assert_eq!(mock.says(shop("get", "")), "Soapstone: shop.get has no stub");
    assert_eq!(
        Mock::with(&lab, &["--listen", "0", "--generate"]).send(shop("get", "")).status,
        200
    );
}

#[test]
fn answers_come_in_turn_or_at_random_late_or_never() {
    let lab = stubbed(
        "
- {call: ask, request: {id: turns}, answers: [{response: {total: 1}}, {fault: {reason: no}}, {drop: true}]}
- {call: ask, request: {id: random}, order: random, answers: [{response: {total: 1}}, {response: {total: 2}}]}
- {call: ask, request: {id: slow}, delay: 300ms, response: {total: 3}}
- {call: ask, request: {id: hung}, delay: 1h}",
    );
    let mock = Mock::of(&lab);
    let _waiting = send_without_waiting(mock.port, &ask("hung"));
    assert_eq!([(); 5].map(|()| mock.send(ask("turns")).status), [200, 500, 0, 200, 500]);
    let picked: Vec<String> = (0..60).map(|_| mock.says(ask("random"))).collect();
    assert_eq!(picked.iter().collect::<BTreeSet<_>>().len(), 2);
    assert!(picked.windows(2).any(|pair| pair[0] == pair[1]));
    let started = Instant::now();
    assert_eq!(mock.says(ask("slow")), "3");
    assert!(started.elapsed() >= Duration::from_millis(300));
}

#[test]
fn the_nearest_stub_is_shown_without_secrets() {
    let lab = stubbed(
        r#"
- {call: ask, request: {id: far, count: 1}}
- {call: ask, request: {id: near, count: 2}}
- {call: ask, request: {id: locked}, headers: {auth: {user: ada, password: "${password}"}}}
- {call: ask, request: {id: pinned}, headers: {auth: {user: ada, password: x1}}}"#,
    );
    let mock = Mock::of(&lab);
    let auth = "<auth xmlns='urn:shop'><user>ada</user><password>my-guess</password></auth>";
    let requests =
        [counted("near", "3"), with_header(ask("locked"), auth), ask("locked"), ask("pinned")];
    let faults = requests.map(|request| mock.says(request) + "\n").concat();
    assert_eq!(faults.replace("Soapstone: ", "").replace("&#10;", "\n"), lab.read("mock.log"));
    expect![[r#"
        shop.ask: no stub fits; the nearest is at soapstone.yaml:7
          /ask/count: expected 2, got 3
        shop.ask: no stub fits; the nearest is at soapstone.yaml:8
          /Header/auth/password: expected ***, got ***
        shop.ask: no stub fits; the nearest is at soapstone.yaml:8
          /Envelope/auth: expected present, got (absent)
        shop.ask: no stub fits; the nearest is at soapstone.yaml:9
          /Envelope/auth: expected present, got (absent)
    "#]]
    .assert_eq(&lab.read("mock.log").replace("./", ""));
}

#[test]
fn check_finds_mistakes_in_stubs() {
    let lab = stubbed(
        r#"
- {call: asc}
- {request: {id: a}}
- {call: ask, request: {idd: a}, respons: {}}
- {call: ask, request: {count: "${password}"}, response: {total: much}}
- {call: ask, assert: "nothing = 1", response: {}}
- {call: ask, response: {total: "${n}"}, delay: soon}
- {call: ask, answers: [], status: 500}
- {call: ask, answers: [{response: {total: {$gt: 1}}}], order: shuffled}
- {call: order, capture: {n: "1"}, fault: Unheard}
- {call: ask, capture: {n: id}, fault: {name: soldOut, reason: "${n}", detail: {until: never}}}"#,
    );
    let done = lab.soapstone(&["check"]);
    done.exits(2);
    expect![[r#"
        soapstone.yaml:6: error: the contract has no operation `asc`
          help: did you mean `ask`?
        soapstone.yaml:7: error: a stub needs a `call`
        soapstone.yaml:8: error: `ask` has no field `idd`
          help: did you mean `id`?
        soapstone.yaml:8: error: a stub has no key `respons`
          help: did you mean `response`?
        soapstone.yaml:9: error: `count` cannot be `***`: it is not a value of type int, such as `1`
        soapstone.yaml:9: error: `total` cannot be `much`: it is not a value of type decimal, such as `1`
        soapstone.yaml:10: error: `nothing` cannot stand at this point of the path
          help: choose from: count, id
        soapstone.yaml:10: error: the message is invalid at /askResponse: a required element is missing; what may come next is `total`
        soapstone.yaml:11: error: `soon` is not a duration of up to a year
          help: write it with a unit: 250ms, 10s or 2m
        soapstone.yaml:11: error: there is no variable `n`
          help: choose from: password
        soapstone.yaml:12: error: `answers` is empty
        soapstone.yaml:12: error: beside `answers`, `status` belongs in each
        soapstone.yaml:13: error: `order` is sequence or random, not `shuffled`
        soapstone.yaml:13: error: we send this message, so it needs a value here and not a matcher
        soapstone.yaml:14: error: `order` declares no fault `Unheard`
          help: choose from: Client, Server, true
        soapstone.yaml:15: error: `until` cannot be `never`: it is not a value of type date, such as `2025-01-31`
    "#]].assert_eq(&done.err.replace("./", ""));
}

#[test]
fn stubs_alone_are_no_test() {
    assert_ne!(stubbed("- {call: ask}").run().code, 0);
}

#[test]
fn scenarios_answer_on_their_wires_row_by_row_and_in_turn() {
    let mut lab = Lab::new();
    lab.component("front", "endpoint: 'http://127.0.0.1:1/'");
    lab.component(
        "back",
        "virtual: true, stubs: [{call: ask, request: {id: r7}, response: {total: 0}}]",
    );
    lab.component("side", "virtual: true");
    let ports = ["back", "side"].map(|to| lab.wire("front", to));
    lab.write(
        "rows.csv",
        (0..300).fold("id,n\n".to_owned(), |rows, n| format!("{rows}r{n},{n}\n")),
    );
    lab.scenarios(
        r#"
loose: {steps: [{call: front.ask, request: {id: a}, calls: [{call: back.ask, response: {total: -1}}]}]}
rows:
  samples: rows.csv
  steps: [{call: front.ask, request: {id: a}, calls: [{call: back.ask, request: {id: "${id}"}, response: {total: "${n}"}}]}]
retry:
  steps:
    - call: front.ask
      request: {id: a}
      capture: {sum: total}
      calls:
        - {call: back.ask, request: {id: again, count: {$capture: one}}, fault: {reason: busy}}
        - {call: back.ask, request: {id: again, count: {$capture: two}}, response: {total: "${one}${two}"}}
    - call: front.ask
      request: {id: a}
      calls: [{call: side.set, request: {total: "${sum}"}, response: {total: "${sum}"}}]"#,
    );
    let mock = Mock::with(&lab, &[]);
    assert_eq!(mock.port, ports[0]);
    assert_eq!(["r299", "r7", "r8", "other"].map(|id| mock.says(ask(id))), ["299", "0", "8", "-1"]);
    assert_eq!(
        ["1", "2", "3"].map(|count| mock.says(counted("again", count))),
        ["busy", "12", "busy"]
    );
    assert_eq!(send(ports[1], &shop("set", "<total>9</total>")).field("total"), "9");

    let together = Mock::with(&lab, &["--listen", "0", "--only", "rows"]);
    assert_eq!(together.says(ask("r8").to("/back")), "8");
    assert!(together.says(ask("r12x").to("/back")).contains("in rows/13"));
    assert_eq!(together.send(ask("r8").to("/backs")).status, 404);
    assert!(together.send(Message::get("/side?wsdl")).text().contains("/side?import="));
    lab.soapstone(&["mock", "--component", "bak"]).exits(2).says("did you mean `back`?");
}

#[test]
fn a_deployed_component_is_played_so_that_its_scenarios_pass() {
    let mut lab = Lab::new();
    let port = lab.port();
    let keys = format!(
        "endpoint: 'http://127.0.0.1:{port}/', state: {{set: set, get: get, reset: reset}}"
    );
    lab.component("shop", &keys);
    let order = lab.soapstone(&["sample", "shop.wsdl", "order"]).out;
    lab.scenarios(&format!(
        r#"
s:
  samples: [{{id: a, n: 1}}, {{id: b, n: 2}}]
  given: {{shop: {{total: "${{n}}"}}}}
  steps:
    - {{call: shop.ask, request: {{id: "${{id}}"}}, response: {{total: {{$gt: 10, $capture: sum}}}}, state: {{response: {{total: "${{n}}"}}}}}}
    - {{call: shop.set, request: {{total: "${{sum}}"}}}}
    - {{call: shop.ask, request: {{id: c, count: many}}, fault: soldOut}}
    - {{call: shop.ask, request: "<ask xmlns='urn:shop'><id>x${{id}}</id></ask>", response: {{total: {{$in: [5, 6]}}}}}}
    - {{call: shop.order, request: {order:?}, response: {{item: {{$count: 2}}}}}}"#
    ));
    let mock = Mock::with(&lab, &["--component", "shop", "--listen", &port.to_string()]);
    lab.run().passes();
    assert_eq!(lab.read("mock.log"), "");
    assert!(mock.says(ask("xz")).contains("no stub fits"));
}

#[test]
fn a_rest_component_is_mocked_by_route_and_by_value() {
    let lab = Lab::new();
    lab.write(
        "soapstone.yaml",
        r#"
components:
  orders:
    virtual: true
    stubs:
      - {call: "GET /orders/7", response: {id: 7}}
      - {call: "GET /orders/{id}", params: {id: {$capture: id}}, status: 404, response: {missing: "${id}"}}
      - {call: "POST /orders", request: {item: {sku: A, "unit price": 1.5}}, status: 201}
      - {call: "POST /orders", request: {item: {sku: B, count: 2}}, status: 202}"#,
    );
    let mock = Mock::of(&lab);
    assert_eq!(mock.send(Message::get("/orders/7")).text(), r#"{"id":7}"#);
    assert_eq!(mock.send(Message::get("/orders/orders/7")).status, 200);
    assert_eq!(mock.send(Message::get("/orders/x")).text(), r#"{"missing":"x"}"#);
    let post = |json: &str| {
        mock.send(Message::new(json).with("content-type", "application/json").to("/orders"))
    };
    assert_eq!(post(r#"{"item": {"unit price": 1.5, "sku": "A"}}"#).status, 201);
    assert_eq!(post(r#"{"item": {"sku": "B", "count": 2.0}}"#).status, 202);
    let missed = post(r#"{"item": {"sku": "B", "count": 3}}"#);
    assert!(
        missed.status == 404 && missed.text().contains("expected 2, got 3"),
        "{}",
        missed.text()
    );
}

#[test]
fn a_reply_is_posted_only_where_it_may_be() {
    let lab = stubbed("- {call: ask, response: {total: 5}}");
    let (mock, caller) = (Mock::of(&lab), Server::start(|_| Message::new("").status(202)));
    let asking = |address: &str| {
        let own = "xmlns:a='http://www.w3.org/2005/08/addressing'";
        let entries = format!(
            "<a:MessageID {own}>urn:m</a:MessageID><a:ReplyTo {own}><a:Address>{address}</a:Address></a:ReplyTo>"
        );
        mock.send(with_header(ask("a"), &entries))
    };
    assert_eq!(asking(&format!("http://127.0.0.1:{}/reply", caller.port)).status, 202);
    eventually(|| !caller.requests().is_empty());
    let reply = &caller.requests()[0];
    assert!(reply.field("total") == "5" && reply.text().contains(">urn:m</wsa:RelatesTo>"));
    assert!(asking("http://www.w3.org/2005/08/addressing/anonymous").text().contains("RelatesTo"));
    // This name is not one of loopback's, though it leads to the caller's own server.
    let refused = asking(&format!("http://127.1:{}/reply", caller.port));
    assert!(refused.text().contains("--reply-to 127.1"), "{}", refused.text());
    assert_eq!(caller.requests().len(), 1);
}

#[test]
fn in_a_run_a_virtual_component_may_be_slow_or_hang_up() {
    let mut lab = Lab::new();
    lab.component("back", "virtual: true");
    let port = lab.wire("front", "back");
    let _front = lab.deploy("front", move |request| match &*request.field("id") {
        "impatient" => {
            let connection = send_without_waiting(port, request);
            std::thread::sleep(Duration::from_millis(500));
            drop(connection);
            fault("Server", "too slow", "")
        }
        _ => match send(port, request) {
            answer if answer.status == 0 => relay(&send(port, request)),
            answer => total(answer.field("total")),
        },
    });
    let step = |id: &str, keys: &str, calls: &str| {
        format!("{{call: front.ask, request: {{id: {id}}}, {keys}, calls: [{calls}]}}")
    };
    let retried = "{call: back.ask, drop: true}, {call: back.ask, response: {total: 4}}";
    lab.steps(&step("a", "response: {total: 4}", retried)).run().passes();
    lab.steps(&step("impatient", "fault: Server", "{call: back.ask, delay: 1h}")).run().passes();
    lab.steps(&step("a", "within: 100ms", "{call: back.ask, delay: 300ms}")).run().exits(1);
    lab.steps(&step("a", "timeout: 300ms", "{call: back.ask, delay: 1h}")).run().exits(1);
    lab.steps(&step("a", "drop: true", "")).run().exits(2).says("`front` is deployed");
}

#[test]
fn a_request_is_known_by_its_element_whatever_its_message_is_called() {
    let lab = stubbed("- {call: ask, response: {total: '${random(1000000, 9000000)}'}}");
    // Each of the two messages gets the name of the other's element.
    let swapped = [
        (r#"<message name="ask">"#, r#"<message name="@">"#),
        (r#"<message name="order">"#, r#"<message name="ask">"#),
        (r#"<message name="@">"#, r#"<message name="order">"#),
        (r#"message="s:ask""#, r#"message="@""#),
        (r#"message="s:order""#, r#"message="s:ask""#),
        (r#"message="@""#, r#"message="s:order""#),
    ];
    let wsdl =
        swapped.iter().fold(lab.read("shop.wsdl"), |text, (old, new)| text.replace(old, new));
    lab.write("shop.wsdl", wsdl);
    let mock = Mock::of(&lab);
    let totals: BTreeSet<u32> = (0..3).map(|_| mock.says(ask("a")).parse().unwrap()).collect();
    assert!(totals.len() > 1, "a function gives a new value in each answer");
}

#[test]
fn a_project_of_stubs_alone_has_nothing_to_run() {
    stubbed("- call: ask").soapstone(&["run"]).exits(2).says("nothing would be tested");
}

#[test]
fn text_that_a_scenario_captures_from_an_answer_is_not_empty() {
    let (lab, _server) = Lab::of(|_| total(1));
    lab.steps("{call: order, request: {}, response: {note: {$capture: note}}}");
    let mock = Mock::with(&lab, &["--listen", "0", "--component", "shop"]);
    assert_eq!(mock.send(shop("order", "")).field("note"), "text");
}

#[test]
fn a_mock_takes_one_configuration_of_a_dictionary() {
    let lab = stubbed("- {call: ask, response: {total: '${sum}'}}");
    lab.write("d", "config (a) { sum=1 }\nconfig (b) { sum=2 }");
    lab.soapstone(&["mock", "--dict", "d"]).exits(2).says("choose one with --config");
    let mock = Mock::with(&lab, &["--listen", "0", "--dict", "d", "--config", "b"]);
    assert_eq!(mock.says(ask("a")), "2");
}
