//! The portal as a browser asks for it. `tests/browser` works its pages.

use std::sync::atomic::Ordering;

use serde_json::{Value, json};
use soapstone_host::encode;

use crate::serving::{THREE, held};
use crate::support::services::{Process, stored, together};
use crate::support::{Lab, Message, Server, eventually, fixture, items, total};
use crate::tenants::key;

const SHOP: [&str; 4] = ["soapstone.yaml", "shop.wsdl", "schemas/shop.xsd", "schemas/goods.xsd"];

pub(crate) struct Browser<'a> {
    server: &'a Process,
    cookie: String,
}

fn action(path: &str, input: &Value) -> Message {
    Message::new(input.to_string()).to(path).with("soapstone-portal", "1")
}

fn answer(message: &Message) -> Value {
    serde_json::from_slice(&message.body).unwrap()
}

/// A `run` that names some files, and has the content of others.
fn run(lab: &Lab, named: &[&str], sent: &[&str]) -> Value {
    let named = named.iter().map(|path| json!({"path": path}));
    let sent =
        sent.iter().map(|path| json!({"path": path, "content": encode(lab.read(path).as_bytes())}));
    json!({"project": {"entry": "soapstone.yaml", "file": named.chain(sent).collect::<Value>()}})
}

impl<'a> Browser<'a> {
    pub(crate) fn at(server: &'a Process) -> Self {
        Self { server, cookie: String::new() }
    }

    pub(crate) fn signed_in(server: &'a Process, key: &str) -> Self {
        let answer = server.send("", action("/sign-in", &json!({"key": key})));
        let (cookie, attributes) = answer.header("set-cookie").split_once(';').unwrap();
        assert_eq!(attributes, " Path=/; HttpOnly; SameSite=Lax");
        assert!(!cookie.contains(&key["soapstone_".len()..]));
        Self { server, cookie: cookie.into() }
    }

    fn send(&self, request: Message) -> Message {
        self.server.send("", request.with("cookie", &format!("other=1; {}", self.cookie)))
    }

    pub(crate) fn get(&self, path: &str) -> Message {
        self.send(Message::get(path))
    }

    fn act(&self, path: &str, input: &Value) -> Message {
        self.send(action(path, input))
    }

    /// Gives the path of the task's page.
    #[track_caller]
    fn start(&self, path: &str, run: &Value) -> String {
        let answer = answer(&self.act(path, run));
        format!("/{}", answer["next"].as_str().unwrap_or_else(|| panic!("{answer}")))
    }

    fn ended(&self, session: &str) -> String {
        eventually(|| self.get(&format!("{session}?part=live")).status == 205);
        self.get(session).text()
    }
}

#[test]
fn every_page_has_the_policy_and_the_server_says_where_they_are() {
    let (lab, _) = Lab::of(|_| total(1));
    let server = together(&lab, &[]);
    assert_eq!(lab.read("services.out"), format!("The portal is at {}/\n", server.url()));
    let browser = Browser::at(&server);
    for (path, status) in [
        ("/", 200),
        ("/new", 200),
        ("/usage", 200),
        ("/docs", 200),
        ("/docs/wsdl/gateway.wsdl", 200),
        ("/sessions?page=99999999999999999999&find=%ff", 200),
        ("/sessions/none", 404),
        ("/sessions/compare?id=one", 400),
        ("/new?from=none", 404),
        ("/docs/raw/../Cargo.toml", 404),
    ] {
        let page = browser.get(path);
        assert_eq!(
            (page.status, page.header("content-type")),
            (status, "text/html; charset=utf-8"),
            "{path}"
        );
        let policy = page.header("content-security-policy");
        assert!(
            policy.starts_with("default-src 'none'")
                && policy.contains("frame-ancestors 'none'")
                && !policy.contains("unsafe")
        );
        let others = ["x-content-type-options", "referrer-policy", "cache-control"]
            .map(|name| page.header(name));
        assert_eq!(others, ["nosniff", "no-referrer", "no-store"]);
        assert!(!page.text().contains("Sign out"));
    }
    let script = browser.get("/assets/portal.js");
    let again = Message::get("/assets/portal.js").with("if-none-match", script.header("etag"));
    assert_eq!([script.status, browser.send(again).status], [200, 304]);
    let contract = format!("{}/docs/raw/wsdl/gateway.wsdl", server.url());
    lab.soapstone(&["describe", &contract]).passes().says("invokeTestTask");
}

#[test]
fn another_site_may_only_link_to_it() {
    let (lab, _) = Lab::of(|_| total(1));
    let key = key(&lab, "a");
    let (open, locked) = (
        together(lab.scenarios(THREE), &[]),
        together(&lab, &["--keys", "keys.json", "--state", "locked"]),
    );
    let run = run(&lab, &[], &SHOP);
    for browser in [Browser::at(&open), Browser::signed_in(&locked, &key)] {
        for site in ["cross-site", "same-site"] {
            let from = |request: Message| browser.send(request.with("sec-fetch-site", site)).status;
            let as_a = |kind: &str| from(Message::get("/").with("sec-fetch-dest", kind));
            assert_eq!(["document", "iframe", "empty"].map(as_a), [200, 403, 403]);
            assert_eq!(from(action("/new", &run)), 403);
        }
        // A form can send any body, but no header of its own.
        for path in ["/new", "/sign-in", "/sign-out", "/sessions/any/abort"] {
            assert_eq!(browser.send(Message::new(run.to_string()).to(path)).status, 403);
        }
        let mut preflight = Message::default();
        preflight.line = "OPTIONS /new".into();
        assert_eq!(browser.send(preflight).header("access-control-allow-origin"), "");
        assert!(browser.get("/").text().contains("No sessions yet"));
    }
    assert_eq!(open.send("", Message::get("/").with("host", "rebound.test")).status, 403);
}

#[test]
fn a_visit_is_one_tenants_and_ends_with_its_key() {
    let (lab, _) = Lab::of(|_| total(1));
    let keys = ["a", "b", "--service"].map(|name| key(&lab, name));
    let server = together(lab.scenarios(THREE), &["--keys", "keys.json"]);
    let sign_in = |input: Value| server.send("", action("/sign-in", &input));
    assert_eq!(
        [&keys[2], "wrong", ""].map(|key| sign_in(json!({"key": key})).status),
        [403, 401, 401]
    );
    assert!(!sign_in(json!(keys[0])).text().contains(&keys[0]));
    let behind_tls =
        action("/sign-in", &json!({"key": keys[0]})).with("origin", "https://portal.test");
    assert!(server.send("", behind_tls).header("set-cookie").ends_with("; Secure"));

    let [ours, theirs] = [0, 1].map(|at| Browser::signed_in(&server, &keys[at]));
    let session = ours.start("/new", &run(&lab, &[], &SHOP));
    assert!(ours.ended(&session).contains("ask.output"));
    let id = session.rsplit('/').next().unwrap();
    for path in [
        session.clone(),
        format!("{session}?part=live"),
        format!("{session}/report?format=json"),
        format!("/sessions/compare?id={id}&id={id}"),
        format!("/new?from={id}"),
    ] {
        assert!(ours.get(&path).status < 300, "{path}");
        let named = Message::get(&path).with("soapstone-tenant", "a");
        assert_eq!(
            [theirs.send(named).status, Browser::at(&server).get(&path).status],
            [404, 401],
            "{path}"
        );
    }
    for action in ["abort", "again"] {
        assert_eq!(theirs.act(&format!("{session}/{action}"), &json!({})).status, 404);
    }
    assert!(ours.get("/").text().contains(id) && !theirs.get("/").text().contains(id));
    assert_eq!(ours.act("/api/listTestTasks", &json!({})).status, 401);
    let kept = stored(&lab);
    assert!(!kept.contains(&keys[0]) && !kept.contains(&ours.cookie));

    theirs.act("/sign-out", &json!({}));
    assert_eq!([ours.get("/usage").status, theirs.get("/usage").status], [200, 401]);
    let listed = lab.soapstone(&["keys", "list"]).out;
    lab.soapstone(&[
        "keys",
        "remove",
        listed.lines().find_map(|line| line.strip_suffix("  a")).unwrap(),
    ])
    .passes();
    assert_eq!(ours.get("/usage").status, 401);
}

#[test]
fn trends_are_one_tenants_and_results_that_are_sent_again_count_once() {
    let lab = Lab::new();
    let keys = ["a", "b"].map(|name| key(&lab, name));
    let server = together(&lab, &["--keys", "keys.json"]);
    let history = crate::trends::bank_history();
    lab.write("a.key", &keys[0]);
    for (part, code) in [(&history[..10], 0), (&history[5..], 1)] {
        lab.write("results.json", json!(part).to_string());
        let words = ["trend", "results.json", "--server", &server.url(), "--key-file", "a.key"];
        lab.soapstone(&words).exits(code);
    }
    let page = |at: usize| Browser::signed_in(&server, &keys[at]).get("/trends").text();
    assert!(
        page(0).contains("30% slower at main12, in accounts") && page(0).contains("20 commits")
    );
    assert!(page(1).contains("no results here"));

    let post = |key: &str, text: &str| server.send(key, Message::new(text).to("/api/results"));
    assert_eq!([post("", "[]").status, post(&keys[0], "commit,colour\nc,red").status], [401, 400]);
    assert_eq!(answer(&post(&keys[0], "commit,seconds\nc,1"))["recordings"], 21);
    let mut removal = Message::new("");
    removal.line = "DELETE /api/results".into();
    server.send(&keys[0], removal);
    assert!(page(0).contains("no results here"));
}

#[test]
fn a_project_asks_for_its_files_and_only_those_without_secrets_are_kept() {
    let (mut lab, shop) = Lab::of(|_| total(1));
    lab.settings += "\nvars: {who: {file: who.txt}}\nenvironments: {test: {}, live: {}}";
    lab.write("who.txt", "from-a-file");
    lab.write("notes.txt", "no-part-of-it");
    lab.steps("{call: shop.ask, request: {id: '${who} ${what}'}, response: {total: 2}}");
    let server = together(&lab, &[]);
    let (browser, mut sent) = (Browser::at(&server), vec!["soapstone.yaml".to_owned()]);
    let offer = |sent: &[String]| {
        let mut run =
            run(&lab, &["notes.txt"], &sent.iter().map(String::as_str).collect::<Vec<_>>());
        run["project"]["secret"] = json!([{"name": "what", "value": "typed-by-hand"}]);
        run
    };
    let checked = loop {
        let checked = answer(&browser.act("/new/check", &offer(&sent)));
        assert_eq!(checked["environments"], json!(["test", "live"]));
        match items(&checked["lacking"]) {
            [] => break checked,
            lacking => sent.extend(lacking.iter().map(|path| path.as_str().unwrap().to_owned())),
        }
    };
    assert_eq!(sent[1..], ["shop.wsdl", "who.txt", "schemas/shop.xsd", "schemas/goods.xsd"]);
    assert!(checked["findings"].as_str().unwrap().contains("1 sample will run"));
    assert!(shop.requests().is_empty() && !stored(&lab).contains("shop.ask"));

    sent.push("notes.txt".into());
    let session = browser.start("/new", &offer(&sent));
    let page = browser.ended(&session);
    assert_eq!(shop.calls(), "ask from-a-file typed-by-hand");
    let again = browser.get(&format!("/new?from={}", session.rsplit('/').next().unwrap())).text();
    assert!(again.contains("Choose these again: who.txt") && again.contains(r#"value="what""#));
    let kept = stored(&lab) + &page + &again;
    assert!(kept.contains("shop.ask"));
    for text in ["from-a-file", "typed-by-hand", "no-part-of-it"] {
        assert!(!kept.contains(text) && !kept.contains(&encode(text.as_bytes())), "{text}");
    }
    assert!(
        answer(&browser.act(&format!("{session}/again"), &json!({})))["message"]
            .as_str()
            .unwrap()
            .contains("secrets")
    );
}

#[test]
fn a_secret_in_the_address_of_a_contract_is_not_kept() {
    let (mut lab, _) = Lab::of(|_| total(1));
    let contracts = Server::start(|request| {
        Message::new(
            std::fs::read(fixture(request.line.split_once("/from-a-file/").unwrap().1)).unwrap(),
        )
    });
    lab.declare(
        "other",
        &format!("wsdl: 'http://127.0.0.1:{}/${{who}}/shop.wsdl', virtual: true", contracts.port),
    );
    lab.settings += "\nvars: {who: {file: who.txt}}";
    lab.write("who.txt", "from-a-file");
    let server = together(lab.steps("{call: shop.ask, request: {id: a}}"), &[]);
    let browser = Browser::at(&server);
    let session = browser.start("/new", &run(&lab, &[], &[&SHOP[..], &["who.txt"]].concat()));
    assert!(browser.ended(&session).contains("Passed") && !contracts.requests().is_empty());
    assert!(!stored(&lab).contains("from-a-file"));
}

#[test]
fn a_wrong_project_or_request_starts_nothing() {
    let (lab, _) = Lab::of(|_| total(1));
    let server = together(lab.steps("{call: shop.asq}"), &[]);
    let browser = Browser::at(&server);
    let findings = answer(&browser.act("/new", &run(&lab, &[], &SHOP)))["findings"].to_string();
    assert!(
        findings.contains("<code>soapstone.yaml:2</code>") && findings.contains("did you mean"),
        "{findings}"
    );
    let mut wanting = run(&lab, &[], &SHOP);
    let text = lab.read("soapstone.yaml") + "\nvars: {key: {env: SHOP_KEY}}";
    wanting["project"]["file"][0]["content"] = encode(text.as_bytes()).into();
    let findings = browser.act("/new/check", &wanting).text();
    assert!(findings.contains("a secret under <b>Values</b>"), "{findings}");
    for (field, value, words) in [
        ("jobs", json!(0), "jobs is from 1"),
        ("strategy", json!({"budget": "soon"}), "`soon` is no budget"),
        ("strategy", json!({"changed": ["shap"]}), "shap"),
        ("project", json!(7), "the request is wrong"),
    ] {
        let mut run = run(lab.scenarios(THREE), &[], &SHOP);
        run[field] = value;
        let refused = browser.act("/new", &run);
        assert!(refused.status == 400 && refused.text().contains(words), "{}", refused.text());
    }
    assert_eq!(server.api("", "listTestTasks", json!({})).1["task"], json!([]));
}

#[cfg(unix)]
#[test]
fn tasks_are_seen_while_they_wait_and_can_be_run_again_after_a_restart() {
    let (lab, shop, released) = held();
    let mut server = together(&lab, &["--max-running", "1"]);
    let browser = Browser::at(&server);
    let [first, second] = [(); 2].map(|()| browser.start("/new", &run(&lab, &[], &SHOP)));
    eventually(|| shop.calls().contains("ask"));
    eventually(|| browser.get(&format!("{first}?part=live")).text().contains("id='map'"));
    assert!(
        browser
            .get(&second)
            .text()
            .contains("It has 3 samples, and starts when the server has room.")
    );
    browser.act(&format!("{second}/abort"), &json!({}));
    assert!(browser.ended(&second).contains("it was aborted before it began"));
    released.store(true, Ordering::SeqCst);
    browser.ended(&first);
    let listed = |state: &str| browser.get(&format!("/sessions?state={state}")).text();
    assert!(listed("Failed").contains(&first) && !listed("Failed").contains(&second));
    assert!(listed("Aborted").contains(&second) && listed("Passed").contains("No session matches"));

    server.stop();
    let browser = Browser::at(server.start(&lab));
    let third = browser.start(&format!("{second}/again"), &json!({}));
    assert!(browser.ended(&third).contains("Compare with previous"));
    let report = browser.get(&format!("{third}/report?format=json"));
    assert!(report.header("content-disposition").starts_with("attachment; filename=\"shop-"));
    assert_eq!(answer(&report)["counts"]["fail"], 1);
}
