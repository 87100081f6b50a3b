//! Dictionaries, lists and functions in projects: `run --dict` and `check --dict`.

use serde_json::{Value, json};

use crate::support::services::{Process, stored, together};
use crate::support::{Lab, Message, Server, eventually, items, signal, total};

const ASK: &str = "{call: shop.ask, request: {id: '${id}'}, response: {total: 1}}";

/// The shop is wrong about ids that start with `bad`, and never answers for `hang`.
fn lab(dictionary: &str) -> (Lab, Server) {
    let (lab, server) = Lab::of(|request| match &*request.field("id") {
        "hang" => Message::hang(),
        id => total(if id.starts_with("bad") { 2 } else { 1 }),
    });
    lab.steps(ASK).write("d", dictionary);
    (lab, server)
}

fn ids(server: &Server) -> Vec<String> {
    server.requests().iter().map(|request| request.field("id")).collect()
}

fn outcomes(report: &Value) -> Value {
    items(&report["configurations"])
        .iter()
        .map(|one| json!([one["name"], one["outcome"]]))
        .collect()
}

#[test]
fn each_block_has_a_session_and_one_report_compares_them() {
    let (lab, server) =
        lab("id = ${kind}-${n}\nn = 1..2\nconfig (old) { kind=good }\nconfig (<new>) { kind=bad }");
    let files = ["--junit", "junit.xml", "--html", "page.html", "--markdown", "short.md"];
    let done = lab.run_with(&[&["--dict", "d"], &files[..]].concat());
    done.exits(1)
        .says("4 configurations: 2 passed, 2 failed")
        .says("Fails only where kind is bad.");
    done.says("s/1  fail in <new>_1, <new>_2; pass in old_1, old_2");
    assert_eq!(ids(&server), ["good-1", "good-2", "bad-1", "bad-2"]);
    assert_eq!(
        outcomes(&done.json),
        json!([
            ["old_1", "passed"],
            ["old_2", "passed"],
            ["<new>_1", "failed"],
            ["<new>_2", "failed"]
        ])
    );
    assert_eq!(done.json["counts"]["fail"], 2);
    assert_eq!(done.json["differences"][0]["verdicts"]["pass"], json!(["old_1", "old_2"]));
    let failed = &done.json["configurations"][3]["report"];
    assert_eq!(failed["suspects"][0]["component"], "shop");
    assert_eq!(
        failed["samples"][0]["repeat"],
        "soapstone run --dict d '--config=<new>_2' --only s/1"
    );
    let (junit, page) = (lab.read("junit.xml"), lab.read("page.html"));
    soapstone_soap::Tree::parse(&junit, 10).unwrap();
    assert!(junit.contains(r#"tests="4" failures="2""#) && junit.contains(r#"name="old_2.s""#));
    assert!(page.contains("&lt;new&gt;_2: shop is at fault") && !page.contains("<new>"));
    assert!(lab.read("short.md").contains("| `s/1` | `<new>_1, <new>_2` |  | `old_1, old_2` |"));
    let again = lab.run_with(&["--dict", "d", "--config=<new>_2", "--only", "s/1"]);
    assert_eq!(again.exits(1).json["samples"][0]["verdict"], "fail");
    assert_eq!(
        lab.run_with(&["--dict", "d", "-D", "kind=fine"]).passes().json["outcome"],
        "passed"
    );
    lab.run_with(&["--dict", "d", "--resume"]).exits(2).says("choose one with --config");
    lab.run_with(&["--dict", "d", "--config=<new>_1", "--resume"])
        .exits(2)
        .says("cannot be resumed");
    lab.soapstone(&["run", "--dict", "d", "--json", "d"])
        .exits(2)
        .says("one of the project's files");
}

#[test]
fn blocks_that_take_turns_to_fail_are_not_flaky_and_all_are_reported() {
    let (lab, _server) = lab("n = 1..12\nkind = [good, bad]\nid = ${kind}${n}");
    let done = lab.run_with(&["--dict", "d"]);
    let all = items(&done.exits(1).json["configurations"]);
    assert_eq!(all.len(), 24);
    assert!(all.iter().all(
        |one| one["report"]["flaky"] == json!([]) && one["report"]["samples"][0]["id"] == "s/1"
    ));
}

#[test]
fn nothing_is_sent_while_any_block_has_a_mistake() {
    let (mut lab, server) = lab("config (a) { id=1 }\nconfig (b) { ib=1 }");
    lab.run_with(&["--dict", "d"]).exits(2).says("there is no variable `id` (in `b`)");
    lab.settings = "vars: {id: usual}".into();
    lab.steps(ASK)
        .run_with(&["--dict", "d"])
        .exits(2)
        .says("d:2: error: nothing uses `ib`, and `id` keeps");
    assert!(ids(&server).is_empty());
    lab.write("d", "id = 1\nelsewhere = 2");
    lab.run_with(&["--dict", "d"])
        .passes()
        .says("d:2: warning: the project does not use `elsewhere`");
}

#[cfg(unix)]
#[test]
fn an_interrupt_stops_the_blocks_that_are_left() {
    let (lab, server) = lab("id = [fine, hang, never]");
    let child = lab.spawn(&["run", "--dict", "d", "--json", "report.json", "--junit", "junit.xml"]);
    eventually(|| ids(&server).len() == 2);
    signal(&child, "-INT");
    let done = lab.finish(child);
    assert_eq!(
        outcomes(&done.exits(3).json),
        json!([["fine", "passed"], ["hang", "undecided"], ["never", "not run"]])
    );
    assert!(lab.read("junit.xml").contains(r#"tests="3" failures="0" errors="2""#));
}

#[test]
fn check_runs_no_command_and_still_finds_mistakes() {
    let mut lab = Lab::new();
    lab.component("shop", "endpoint: '${url}'");
    lab.write(
        "d",
        "url = `echo x > ran`\nid = x-${url}\nconfig (a) { n=1 }\nconfig (b) { n=many }",
    );
    let counting = "{call: ask, request: {id: a, count: '${n}'}}";
    lab.scenarios(&format!("s: {{steps: [{ASK}]}}\nt: {{steps: [{counting}]}}"));
    let check = |more: &[&str]| lab.soapstone(&[&["check", "--dict", "d"], more].concat());
    check(&[]).exits(2).says("many").says("(in `b`)");
    check(&["--config", "a"]).passes().says("warning: this use of `url` is not checked");
    let listing: Value =
        serde_json::from_str(&check(&["--json", "-D", "n=2"]).passes().out).unwrap();
    assert_eq!(listing["configurations"], json!(["a", "b"]));
    assert!(!lab.path("ran").exists());
}

#[test]
fn each_configuration_is_checked_against_its_own_contract() {
    let lab = Lab::new();
    let contract = |kind: &str| {
        format!(
            "<definitions xmlns='http://schemas.xmlsoap.org/wsdl/' xmlns:t='urn:t' targetNamespace='urn:t'
               xmlns:s='http://schemas.xmlsoap.org/wsdl/soap/' xmlns:x='http://www.w3.org/2001/XMLSchema'>
             <message name='m'><part name='id' type='x:{kind}'/></message>
             <portType name='p'><operation name='ask'><input message='t:m'/></operation></portType>
             <binding name='b' type='t:p'><s:binding style='rpc'/><operation name='ask'/></binding></definitions>"
        )
    };
    lab.write("string.wsdl", contract("string"));
    lab.write("int.wsdl", contract("int"));
    lab.write(
        "d",
        "config (a) { kind=string }\nconfig (b) { kind=int }\nconfig (c) { kind=string }",
    );
    lab.write(
        "own.yaml",
        "components: {shop: {wsdl: '${kind}.wsdl', endpoint: 'http://127.0.0.1:9/'}}\n\
         scenarios: {s: {steps: [{call: ask, request: {id: many}}]}}",
    );
    lab.soapstone(&["check", "own.yaml", "--dict", "d"]).exits(2).says("many").says("(in `b`)");
}

#[cfg(unix)]
#[test]
fn secrets_are_masked_here_and_on_a_server_which_gets_only_values() {
    let (lab, server) = lab(
        "secret code = `echo open-sesame`\nlogin = bad-${code}\nspare = 1\nconfig (a) { id=${login} }\nconfig (b) { id=${host()} }",
    );
    let gateway = together(&lab, &[]);
    let words =
        ["--dict", "d", "--html", "page.html", "--junit", "junit.xml", "--markdown", "short.md"];
    for way in [&[][..], &["--server", &gateway.url()]] {
        let done = lab.run_with(&[&words, way].concat());
        assert_eq!(outcomes(&done.exits(1).json), json!([["a", "failed"], ["b", "passed"]]));
        let files =
            ["page.html", "junit.xml", "short.md", "report.json"].map(|name| lab.read(name));
        assert!(![done.out, done.err, files.concat(), stored(&lab)].concat().contains("sesame"));
    }
    let host = whoami::fallible::hostname().unwrap();
    assert_eq!(ids(&server), ["bad-open-sesame", &host, "bad-open-sesame", &host]);
    let mistake = lab.steps("{sleep: '${code}'}, {call: '${code}'}").run_with(&["--dict", "d"]);
    assert!(!mistake.exits(2).err.contains("sesame"), "{}", mistake.err);
}

#[test]
fn a_project_reads_its_users_environment_and_never_a_servers() {
    let (lab, server) = lab("");
    lab.steps(&ASK.replace("${id}", "${env(SHOP_TOKEN)} ${env(NO_COLOR)}"));
    let mut gateway = Process::new(&[]);
    gateway.variable("SHOP_TOKEN", "the-servers").start(&lab);
    for way in [&[][..], &["--server", &gateway.url()]] {
        let mut run = lab.command(&[&["run"], way].concat());
        assert_eq!(run.env("SHOP_TOKEN", "bad-mine").output().unwrap().status.code(), Some(1));
        assert!(!stored(&lab).contains("bad-mine"));
    }
    assert_eq!(ids(&server), ["bad-mine 1"; 2]);
    let (_, refusal) = gateway.api("", "invokeTestTask", json!({"run": gateway.upload("", &lab)}));
    assert!(refusal.to_string().contains("`env(SHOP_TOKEN)` cannot be read here"), "{refusal}");
}

#[test]
fn backticks_in_a_project_a_row_or_quotes_are_text() {
    let (mut lab, server) = lab("given = '`touch ran`'");
    lab.settings = "vars: {own: '`touch ran`'}".into();
    lab.write("rows.csv", "cell\n`touch ran`\n");
    lab.scenarios(&format!(
        "s: {{samples: rows.csv, steps: [{}]}}",
        ASK.replace("${id}", "${own}${cell}${given}")
    ));
    lab.run_with(&["--dict", "d"]).passes();
    assert_eq!(ids(&server), ["`touch ran`".repeat(3)]);
    assert!(!lab.path("ran").exists());
}

#[test]
fn samples_are_the_product_of_lists_or_a_pairwise_part_of_it() {
    let (mut lab, server) = lab("");
    lab.settings = "vars: {most: 3}".into();
    let with = |samples: &str| {
        lab.scenarios(&format!(
            "s: {{samples: {samples}, steps: [{}]}}",
            ASK.replace("${id}", "${a}${b}${c}")
        ))
        .run()
    };
    with("{product: {a: [x, NO], b: '01..${most} step 2', c: .}}").passes();
    assert_eq!(ids(&server), ["x01.", "x03.", "NO01.", "NO03."]);
    with("{pairwise: {a: 1..3, b: 4..6, c: [7..8, 9]}}").passes();
    let rows = &ids(&server)[4..];
    for left_out in 0..3 {
        let pairs = rows.iter().map(|row| [&row[..left_out], &row[left_out + 1..]].concat());
        assert_eq!(pairs.collect::<std::collections::BTreeSet<_>>().len(), 9);
    }
    assert!(rows.len() <= 12, "{rows:?}");
    with("{product: {a: 1..99999, b: 1..99999, c: 1}}").exits(2).says("past the limit `samples`");
    with("{product: {a: [], b: 1, c: 1}}")
        .exits(2)
        .says("soapstone.yaml:2: error: `a` has no value");
}

#[test]
fn load_takes_one_configuration() {
    let (lab, server) = lab(
        "spare = `echo x > ran`\nconfig (a) { id=fine }\nsecret code = bad-sesame\nconfig (b) { id=${code} }",
    );
    let load = |more: &[&str]| {
        lab.soapstone(&[&["load", "--users", "1", "--samples", "1", "--dict", "d"], more].concat())
    };
    load(&[]).exits(2).says("choose one with --config, such as `a`");
    assert!(!lab.path("ran").exists());
    load(&["--config", "a", "--json", "d"]).exits(2);
    load(&["--config", "a"]).passes();
    assert!(!load(&["--config", "b"]).exits(1).says("--config=b").out.contains("sesame"));
    assert_eq!(ids(&server), ["fine", "bad-sesame"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_command_that_is_cut_short_takes_its_children_with_it() {
    const LINE: &str = "sleep 600 & echo $! > new; mv new pid; wait";
    let (lab, _server) = lab(&format!("id = `{LINE}`"));
    let child_ends = || {
        let status = format!("/proc/{}/status", lab.read("pid").trim());
        eventually(|| {
            std::fs::read_to_string(&status).map_or(true, |text| text.contains("zombie"))
        });
        std::fs::remove_file(lab.path("pid")).unwrap();
    };
    lab.run_with(&["--dict", "d", "--command-timeout", "2s"]).exits(2).says("did not end");
    child_ends();
    let interrupt = |words: &[&str]| {
        let mut child = lab.spawn(words);
        eventually(|| lab.path("pid").exists());
        signal(&child, "-TERM");
        assert!(!child.wait().unwrap().success());
        child_ends();
    };
    lab.write("t.txt", "${id}");
    interrupt(&["run", "--dict", "d", "--command-timeout", "10m"]);
    interrupt(&["render", "t.txt", "--out", "out", "--dict", "d", "--command-timeout", "10m"]);
    lab.steps(&format!("{{run: '{LINE}'}}, {ASK}"));
    interrupt(&["run", "-D", "id=a"]);
}
