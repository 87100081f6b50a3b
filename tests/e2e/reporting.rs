//! The HTML report and the Markdown summary, as text. `tests/browser` has them in a browser.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use expect_test::expect;
use soapstone_protocol::Event;
use soapstone_report::{Summary, html};
use soapstone_store::Store;

use crate::serving::THREE;
use crate::support::services::{apart, together};
use crate::support::{Lab, Message, Server, ask, fault, relay, send, shop, total};

const BOTH: &[&str] = &["--html", "report.html", "--markdown", "report.md"];

/// Each stretch that starts and ends so.
fn between<'t>(text: &'t str, start: &str, end: &str) -> Vec<&'t str> {
    text.split(start).skip(1).map(|rest| rest.split(end).next().unwrap()).collect()
}

/// Without its tags. What is marked stands in ⟦ ⟧.
fn plain(markup: &str) -> String {
    let marked = markup.replace("<mark ", "⟦<").replace("</mark>", "⟧");
    let text: String = marked.split('<').map(|piece| piece.rsplit('>').next().unwrap()).collect();
    let escapes = [("&lt;", "<"), ("&gt;", ">"), ("&#34;", "\""), ("&#39;", "'"), ("&amp;", "&")];
    escapes.iter().fold(text, |text, (escape, meant)| text.replace(escape, meant))
}

fn section(page: &str, id: &str) -> String {
    between(page, &format!("<section id='{id}'"), "</section>").concat()
}

/// The lines that differ in the failures, the expected ones first.
fn differences(page: &str) -> String {
    let failures = section(page, "failures");
    let cells = between(&failures, "<tr class='differs'>", "</tr>").into_iter();
    let lines = cells.flat_map(|row| row.split("</td>").zip(["-", "+"]));
    lines.map(|(cell, sign)| format!("{sign} {}\n", plain(cell).trim())).collect()
}

/// The messages of each diagram.
fn arrows(markup: &str) -> String {
    let diagram = |one: &str| between(one, "<title>", "</title>").join("\n") + "\n\n";
    between(markup, "<svg class='sequence'", "</svg>").into_iter().map(diagram).collect()
}

fn page(lab: &Lab) -> String {
    lab.run_with(&[BOTH, &["--policy", "file-order"]].concat());
    lab.read("report.html")
}

#[test]
fn each_difference_is_marked_where_it_stands() {
    let lines = "<line sku='a'><price>2</price></line><line sku='b'><price>3</price></line>";
    let (lab, _) = Lab::of(move |_| shop("orderResponse", &format!("<id>7</id>{lines}")));
    lab.write(
        "schemas/goods.xsd",
        r#"<schema xmlns="http://www.w3.org/2001/XMLSchema" elementFormDefault="qualified">
        <complexType name="Order"><sequence><element name="id" type="int"/>
          <element name="line" minOccurs="0" maxOccurs="9"><complexType>
            <sequence><element name="price" type="int"/></sequence><attribute name="sku"/></complexType></element>
          <element name="note" type="string" minOccurs="0"/></sequence></complexType></schema>"#,
    );
    lab.steps(
        "{call: order, request: {id: 7}, response: {id: {$gt: 7}, note: thanks,
           line: [{'@sku': x, price: 2}, {'@sku': b, price: 4}]}}",
    );
    expect![[r#"
        - <id>⟦(> 7)⟧</id>
        + <id>⟦7⟧</id>
        - <line sku='⟦x⟧'>
        + <line sku='⟦a⟧'>
        - <price>⟦4⟧</price>
        + <price>⟦3⟧</price>
        - ⟦      <note>thanks</note>⟧
        + (absent)
    "#]]
    .assert_eq(&differences(&page(&lab)));
}

#[test]
fn json_is_laid_out_in_its_own_order_and_marked_too() {
    let mut lab = Lab::new();
    let body = r#"{"z": "a \" ] b", "items": [{"n": 1.50}, {"n": 2, "tags": []}], "pin": 1234}"#;
    let server =
        Server::start(move |_| Message::new(body).with("content-type", "application/json"));
    lab.declare("orders", &format!("endpoint: 'http://127.0.0.1:{}/'", server.port));
    lab.steps("{call: GET /x, response: {z: {$regex: c}, items: [{n: 1.5}, {n: 3, a/b: x, tags: {$count: 2}}],
        pin: {$absent: true}}}");
    let page = page(&lab);
    expect![[r#"
        - "z": ⟦(a match of /c/)⟧,
        + "z": ⟦"a \" ] b"⟧,
        - "n": ⟦3⟧,
        + "n": ⟦2⟧,
        - "tags": ⟦(a count of 2)⟧
        + "tags": ⟦[
              ]⟧
        - ⟦      "a/b": x⟧
        + (absent)
        - "pin": ⟦(absent)⟧
        + "pin": ⟦***⟧
    "#]]
    .assert_eq(&differences(&page));
}

#[test]
fn the_oracle_stands_beside_a_fault_and_beside_a_call_that_never_came() {
    let mut lab = Lab::new();
    let wire = lab.wire("front", "back");
    let _front = lab.deploy("front", move |request| match &*request.field("id") {
        "lazy" => total(7),
        id => fault("Server", &send(wire, &ask(id)).field("total"), ""),
    });
    lab.component("back", "virtual: true");
    lab.scenarios(
        "s: {samples: [{id: broken}, {id: lazy}], steps: [{call: front.ask, request: {id: '${id}'},
           calls: [{call: back.ask, request: {id: '${id}'}, response: {total: 7}}], response: {total: {$gt: 5}}}]}",
    );
    let page = page(&lab);
    expect![[r#"
        - ⟦<n1:askResponse xmlns:n1="urn:shop">
              <n1:total>(&gt; 5)</n1:total>
            </n1:askResponse>⟧
        + ⟦<e:Fault>
              <faultcode>e:Server</faultcode>
              <faultstring>7</faultstring>
              <detail></detail>
            </e:Fault>⟧
        - <soap:Envelope xmlns:soap="http://schemas.xmlsoap.org/soap/envelope/">
          <soap:Body>
            <n1:ask xmlns:n1="urn:shop">
              <n1:id>lazy</n1:id>
            </n1:ask>
          </soap:Body>
        </soap:Envelope>
        + (no message came)
        soapstone to front: ask.input, not judged
        front to back: ask.input, passed
        back to front: ask.output, not judged
        front to soapstone: ask.output, First wrong message: unexpected fault

        soapstone to front: ask.input, not judged
        front to back: ask.input, First wrong message: missing call
        front to soapstone: ask.output, not judged

    "#]]
    .assert_eq(&(differences(&page) + &arrows(&section(&page, "failures"))));
}

#[test]
fn samples_share_a_diagram_and_a_cause_tells_what_its_inputs_share() {
    let mut lab = Lab::new();
    let back = lab.deploy("back", |request| total(request.field("id").len()));
    let _front =
        lab.deploy("front", move |request| relay(&send(back.port, &ask(&request.field("id")))));
    lab.unobserved("front", "back");
    let row = |n: usize| format!("{}{},{n},EUR\n", if n > 20 { "CH-" } else { "D" }, n + 10);
    lab.write("rows.csv", format!("id,amount,currency\n{}", (1..=60).map(row).collect::<String>()));
    lab.scenarios(
        "s: {samples: rows.csv, steps: [{call: front.ask, request: {id: '${id}'},
           calls: [{call: back.ask}], response: {total: 3}}]}",
    );
    let page = page(&lab);
    let shared = between(&section(&page, "failures"), "<dt>In common</dt>", "</dd>").concat();
    let shared = plain(&shared.replace("</li>", "\n"));
    assert_eq!(shared, "id starts with CH-\namount is from 21 to 60\ncurrency is always EUR\n");
    assert!(section(&page, "map").contains("front calls back, unobserved"));
    let templates = between(&page, "<template>", "</template>");
    let (kept, shared): (Vec<&str>, Vec<&str>) =
        templates.iter().partition(|one| one.contains("exhibit"));
    assert_eq!(kept.len(), 10);
    expect![[r#"
        front or back is most likely at fault
        soapstone to front: ask.input, not judged
        front to back: ask.input, unobserved
        back to front: ask.output, unobserved
        front to soapstone: ask.output, passed

        soapstone to front: ask.input, not judged
        front to back: ask.input, unobserved
        back to front: ask.output, unobserved
        front to soapstone: ask.output, First wrong message: wrong content

    "#]]
    .assert_eq(
        &(plain(between(&page, "<h1 id='verdict-title'>", "</h1>")[0])
            + "\n"
            + &arrows(&shared.concat())),
    );
}

#[test]
fn the_builds_are_named_without_their_secrets() {
    let mut lab = Lab::new();
    let server =
        Server::start(|_| fault("Server", "no", "").with("server", "Shop/2.1 for hunter22"));
    let endpoint = format!("http://127.0.0.1:{}/${{apiToken}}?sig=in-query", server.port);
    lab.component("shop", &format!("endpoint: '{endpoint}', build: '${{build}}'"));
    lab.steps("{call: ask, request: {id: a}, response: {total: {$not: '${pin}'}}}");
    let defines = ["-Dbuild=4.2.1", "-DapiToken=hunter22", "-Dpin=987654"];
    lab.run_with(&[BOTH, &defines].concat()).exits(1);
    for report in ["report.html", "report.md"].map(|name| lab.read(name)) {
        let endpoint = format!("http://127.0.0.1:{}/***?***", server.port);
        for shown in ["4.2.1", "Shop/2.1 for ***", &endpoint] {
            assert!(report.contains(shown), "no {shown} in {report}");
        }
        assert!(
            ["hunter22", "in-query", "987654"].iter().all(|secret| !report.contains(secret)),
            "{report}"
        );
    }
}

#[test]
fn the_summary_says_whose_bug_it_is_and_what_did_not_run() {
    let (lab, _) = Lab::of(|_| total(1));
    lab.scenarios(THREE)
        .run_with(&[BOTH, &["--policy", "file-order", "--halt", "n-fit:1"]].concat());
    let summary = lab.read("report.md");
    assert!(summary.contains("**1 passed, 1 failed, 1 not run** of 3 samples"), "{summary}");
    let steady = summary.split("### Coverage").next().unwrap().lines();
    let steady = steady.filter(|line| !line.contains(" samples in ") && !line.starts_with("note"));
    expect![[r#"
        ## ❌ `shop` is at fault


        ### Suspects

        | Probability | Component | Message | Evidence | Only when |
        | --- | --- | --- | --- | --- |
        | 100% | `shop` | `ask.output` | 1 failed, 1 passed |  |

        ### What did not pass

        #### `shop` `ask.output`: wrong content, in 1 sample

        ```text
        finding   shop sent a message that differs from the expected one
        sample    s/2  (soapstone.yaml:2)
        values    id=b total=2
        calls     shop.ask  (soapstone.yaml:3)
        path      /askResponse/total  (soapstone.yaml:3)
        expected  2
        actual    1
        repeat    soapstone run --only s/2
        ```

        ### The run

        ```text
        stopped   The run was stopped by the halting policy n-fit:1.
        ```

        ### Scenarios

        | Scenario | Samples |
        | --- | --- |
        | `s` | 1 passed, 1 failed, 1 not run |

    "#]]
    .assert_eq(&steady.map(|line| format!("{line}\n")).collect::<String>());
    let left = plain(&section(&lab.read("report.html"), "not-run"));
    assert!(left.contains("halting policy n-fit:1") && left.contains("1 of 3s/3"), "{left}");
}

#[test]
fn a_stored_run_gives_the_same_reports_without_its_project() {
    let (lab, _) = Lab::of(|_| total(1));
    lab.scenarios(THREE).run_with(BOTH).exits(1);
    for file in ["soapstone.yaml", "shop.wsdl"] {
        std::fs::remove_file(lab.path(file)).unwrap();
    }
    lab.soapstone(&["report", "--html", "again.html", "--markdown", "again.md"]).exits(1);
    assert_eq!(
        ["report.html", "report.md"].map(|name| lab.read(name)),
        ["again.html", "again.md"].map(|name| lab.read(name))
    );
}

#[test]
fn a_reporter_that_runs_apart_has_the_messages_and_the_probabilities() {
    let ((lab, _), mut set) = (Lab::of(|_| total(1).with("server", "Shop/2.1")), apart(&[]));
    set.iter_mut().for_each(|process| _ = process.start(&lab));
    set[0].run(lab.scenarios(THREE), BOTH).exits(1);
    let page = lab.read("report.html");
    assert_eq!(differences(&page), "- <total>⟦2⟧</total>\n+ <total>⟦1⟧</total>\n");
    assert!(section(&page, "probabilities").contains("→ 100%") && page.contains("Shop/2.1"));
    assert!(lab.read("report.md").starts_with("## ❌ `shop` is at fault"));
}

#[test]
fn the_demo_writes_a_report_and_says_where() {
    let lab = Lab::new();
    let mut demo = lab.command(&["demo", "--only", "wire-ok/12"]);
    let demo = demo.envs(["TMPDIR", "TMP"].map(|name| (name, lab.path("")))).output().unwrap();
    let out = String::from_utf8(demo.stdout).unwrap();
    let page = lab.read(out.rsplit_once("Open the report in a browser: ").unwrap().1.trim());
    assert!(page.contains("<em>accounts</em> is at fault"));
    expect![[r#"
        - <balance>⟦4135.24⟧</balance>
        + <balance>⟦11149.91⟧</balance>
    "#]]
    .assert_eq(&differences(&page));
}

fn sessions(lab: &Lab) -> Vec<Vec<Event>> {
    let store = Store::at(lab.path(".soapstone"));
    let events = |session| store.run(session).events().unwrap().map(Result::unwrap).collect();
    store.sessions().into_iter().map(events).collect()
}

fn so_far(events: &[Event]) -> Summary {
    let mut summary = Summary::default();
    events.iter().for_each(|event| summary.add(event));
    summary
}

#[test]
fn the_views_of_a_running_session_follow_its_events() {
    let (lab, _) = Lab::of(|_| total(1));
    lab.scenarios(THREE).run();
    let events = &sessions(&lab)[0];
    let weighed =
        events.iter().enumerate().filter(|(_, event)| matches!(event, Event::Weighed { .. }));
    let views: Vec<String> =
        weighed.map(|(at, _)| html::overview(&so_far(&events[..=at])).into()).collect();
    let (first, last) = (&views[0], &views[views.len() - 1]);
    assert!(
        first.contains("No failure so far") && first.contains("shop: not tested · "),
        "{first}"
    );
    assert!(last.contains("Running") && last.contains("shop: ✕ at fault · 100%"), "{last}");
}

#[test]
fn two_sessions_are_compared_by_their_samples_and_their_builds() {
    let (mut lab, is_new) = (Lab::new(), Arc::new(AtomicBool::new(false)));
    let deployed = is_new.clone();
    let _shop = lab.deploy_with("shop", "build: '${build}'", move |request| {
        let wrong = if deployed.load(Ordering::SeqCst) { "bc" } else { "abe" };
        total(usize::from(wrong.contains(&request.field("id"))))
    });
    lab.scenarios(
        "s: {samples: [{id: a}, {id: b}, {id: c}, {id: d}, {id: e}],
           steps: [{call: ask, request: {id: '${id}'}, response: {total: 0}}]}",
    );
    lab.run_with(&["-Dbuild=1"]).exits(1);
    is_new.store(true, Ordering::SeqCst);
    lab.run_with(&["-Dbuild=2", "--only=s/1", "--only=s/2", "--only=s/3", "--only=s/4"]).exits(1);
    let sessions = sessions(&lab);
    let compared = html::comparison(&so_far(&sessions[0]), &so_far(&sessions[1])).to_string();
    let parts = compared.split("<h3").skip(3).map(|part| {
        let rows = between(part, "<tbody>", "</tbody>").concat().replace("</t", " </t");
        format!("{}: {}\n", plain(part.split("</h3>").next().unwrap()), plain(&rows).trim())
    });
    expect![[r#"
        Newly failing: 1: shop sent a message that differs from the expected one ask.output 1 s/3
        Fixed: 1: shop sent a message that differs from the expected one ask.output 1 s/1
        Still failing: 1: shop sent a message that differs from the expected one ask.output 1 s/2
        Failed before, and not judged since: 1: shop sent a message that differs from the expected one ask.output 1 s/5
        Suspects: shop ask.output 100% 100%
        Builds that changed: shop Build 1 2
    "#]].assert_eq(&parts.collect::<String>());
}

#[test]
fn a_comparison_calls_only_a_sample_that_passed_before_newly_failing() {
    let (lab, _) = Lab::of(|request| match &*request.field("id") {
        "down" => Message::new("no").status(503),
        _ => total(1),
    });
    let scenarios = |id: &str| {
        format!(
            "a: {{steps: [{{call: ask, request: {{id: {id}}}}}]}}
b: {{steps: [{{call: ask, request: {{id: b}}, response: {{total: 2}}}}]}}"
        )
    };
    lab.scenarios(&scenarios("up")).run_with(&["--only=a"]).exits(0);
    lab.scenarios(&scenarios("down")).run().exits(1);
    let sessions = sessions(&lab);
    let compared = html::comparison(&so_far(&sessions[0]), &so_far(&sessions[1])).to_string();
    assert_eq!(
        between(&compared, "<h3 class='count", "</h3>").into_iter().map(plain).collect::<Vec<_>>(),
        ["Failing, and not judged before: 1", "Passed before, and could not be judged now: 1"]
    );
}

#[test]
fn every_report_names_an_operation_that_refused_all_valid_requests() {
    let (lab, _) = Lab::of(|request| match &*request.field("id") {
        "known" => total(1),
        _ => fault("Client", "who?", ""),
    });
    let scenarios = |id: &str| {
        format!(
            "valid: {{samples: [{{id: a}}, {{id: b}}], steps: [{{call: ask, request: {{id: '${{id}}'}}, mayRefuse: true}}]}}
other: {{steps: [{{call: ask, request: {{id: {id}}}, mayRefuse: true}}]}}
invalid: {{steps: [{{call: ask, request: {{count: x}}, refused: true}}]}}"
        )
    };
    let (gateway, warning) = (together(&lab, &[]), "shop.ask refused 3 valid requests");
    let words = [BOTH, &["--junit", "report.xml"]].concat();
    let done = gateway.run(lab.scenarios(&scenarios("c")), &words);
    done.exits(3).says(warning);
    assert!(done.json["warnings"][0].as_str().unwrap().starts_with(warning));
    for report in ["report.html", "report.md", "report.xml"] {
        assert!(lab.read(report).contains(warning), "{}", lab.read(report));
    }
    assert!(lab.read("report.md").contains("4 samples passed, but 1 operation refused every"));
    assert!(lab.read("report.html").contains("<code>soapstone generate --value"));
    assert_eq!(
        lab.scenarios(&scenarios("known")).run().passes().json["warnings"],
        serde_json::json!([])
    );
    let beside = "\nbeside: {steps: [{call: tell, request: {id: known}, mayRefuse: true}]}";
    lab.scenarios(&(scenarios("c") + beside)).run().passes().says(warning);
}

#[test]
fn the_summary_says_what_it_leaves_out_and_keeps_the_whole_command() {
    let mut lab = Lab::new();
    let server =
        Server::start(|_| Message::new("[0,0,0,0,0,0,0]").with("content-type", "application/json"));
    lab.settings = "name: a | b".into();
    lab.declare(
        "orders",
        &format!("endpoint: 'http://127.0.0.1:{}/', build: '${{v}}'", server.port),
    );
    let define = format!("-Dv=1|{}", "2".repeat(500));
    lab.steps("{call: GET /x, response: [1, 1, 1, 1, 1, 1, 1]}")
        .run_with(&[BOTH, &[&define]].concat());
    let summary = lab.read("report.md");
    for words in ["tested `a | b`:", "| `1\\u{7c}22", "at least 1 more difference\n", "22' --only "]
    {
        assert!(summary.contains(words), "{words} in {summary}");
    }
}

#[test]
fn no_line_of_the_terminal_is_a_command_to_a_ci_server() {
    let (mut lab, _) = Lab::of(|_| {
        Message::new("::error::a\n  ::stop-commands::b\nc ##vso[task.complete] ##[error] d::e")
    });
    lab.settings = "name: '::warning'".into();
    let done = lab.steps("{call: ask, request: {id: a}}").run();
    done.exits(1).says("d::e");
    assert!(
        done.out.lines().all(|line| !line.trim_start().starts_with("::") && !line.contains("##")),
        "{}",
        done.out
    );
}
