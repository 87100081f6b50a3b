//! What the hub's logic shows to users: coverage from the wires, the simulation, and the portal's pages.

use serde_json::{Value, json};

use crate::portal::Browser;
use crate::support::services::{Process, together};
use crate::support::{Lab, ask, items, relay, send, total};
use crate::tenants::key;
use crate::wires::pair;

const FIGURE_4: &str = include_str!("../../examples/hub/figure4.yaml");
const TWO_ROWS: &str =
    "s: {samples: [{id: a}, {id: b}], steps: [{call: front.ask, request: {id: '${id}'}}]}";

fn coverage(lab: &Lab) -> Value {
    lab.run_with(&["--coverage", "coverage.json"]).passes();
    serde_json::from_str(&lab.read("coverage.json")).unwrap()
}

#[test]
fn a_run_writes_what_its_passing_samples_use_on_every_wire() {
    let (mut lab, _back) = pair(|wire| relay(&send(wire, &ask("a"))), |_| total(7));
    lab.scenarios(TWO_ROWS);
    let found = coverage(&lab);
    let [group] = items(&found["back"]["samples"]) else { panic!("{found}") };
    assert_eq!(group["ids"], json!(["s/1", "s/2"]));
    assert_eq!(
        group["uses"]["usage"],
        json!({"ask": {"request": ["ask", "ask/id"], "response": ["askResponse", "askResponse/total"]}})
    );
    lab.run_with(&["--coverage", "soapstone.yaml"]).exits(2).says("one of the project's files");

    lab.deploy("side", |_| total(1));
    lab.unobserved("side", "back");
    let found = coverage(lab.scenarios(TWO_ROWS));
    assert_eq!(found.as_object().unwrap().keys().collect::<Vec<_>>(), ["front"]);
}

#[test]
fn the_history_of_figure_4_is_replayed_under_each_strategy() {
    let lab = Lab::new();
    lab.write("history.yaml", format!("\u{FEFF}{}", FIGURE_4.replace('\n', "\r\n")));
    let simulate =
        |words: &[&str]| lab.soapstone(&[&["hub", "simulate", "history.yaml"], words].concat());
    simulate(&[]).passes().says("43 regression configurations: A 21, B 5, C 4, D 6, E 3, F 4, G 0");
    let text = simulate(&["--json", "--seed", "7"]).passes().out.clone();
    assert_eq!(text, simulate(&["--json", "--seed", "7"]).out);
    let found: Value = serde_json::from_str(&text).unwrap();
    let hours = |name: &str| {
        let mut all = items(&found["strategies"]).iter();
        all.find(|one| one["strategy"] == name).unwrap()["hours"].as_f64().unwrap()
    };
    let order = ["coordinated-by-suite", "ad-hoc-max-reuse", "eager"].map(hours);
    assert!(order.is_sorted() && order[0] > 0.0, "{order:?}");
    simulate(&["--assume", "raech=1"]).exits(2).says("did you mean `reach`?");
    simulate(&["--assume", "reach=2"]).exits(2).says("from 0 to 1");
}

#[test]
fn the_portal_shows_each_team_what_is_shared_with_it() {
    let lab = Lab::new();
    let [core, shop, other] = ["core", "shop", "other"].map(|team| key(&lab, team));
    lab.write("service.key", lab.soapstone(&["keys", "add", "--service"]).passes().out.trim());
    let mut hub = Process::new(&["hub", "--keys", "keys.json"]);
    let url = hub.start(&lab).url();
    let server =
        together(&lab, &["--keys", "keys.json", "--key-file", "service.key", "--hub", &url]);
    let call = |key: &str, operation: &str, input: Value| {
        let (status, answer) = hub.api(key, operation, input);
        assert_eq!(status, 200, "{answer}");
        answer
    };
    let start = |key: &str, component: Value| {
        let name = component["name"].clone();
        call(key, "registerComponents", json!({"component": [component]}));
        call(key, "publishRelease", json!({"component": name, "version": "1.10"}));
        call(key, "offerWork", json!({"agent": "a", "tests": [name]}))["work"]["id"].clone()
    };
    let work = start(&core, json!({"name": "ledger", "share": ["shop"]}));
    let page = |key: &str, path: &str| Browser::signed_in(&server, key).get(path);
    assert!(page(&shop, "/teams").text().contains(r#">Testing</span></td><td>core</td>"#));
    call(&core, "reportResult", json!({"work": work, "outcome": "passed"}));
    let work = start(&shop, json!({"name": "till", "needs": [{"component": ["ledger"]}]}));
    call(
        &shop,
        "reportResult",
        json!({"work": work, "outcome": "failed", "summary": "<b>no change</b>"}),
    );

    let own = page(&shop, "/teams?component=till").text();
    for words in ["<svg", "till needs ledger", "Failed", "&lt;b&gt;no change", "ledger 1.10"] {
        assert!(own.contains(words), "{words} is not in {own}");
    }
    for path in ["/teams", "/teams?part=live", "/teams?component=till"] {
        let seen = page(&core, path).text();
        assert!(
            seen.contains("Not shared") && !seen.contains("Failed") && !seen.contains("no change"),
            "{seen}"
        );
    }
    assert!(page(&other, "/teams").text().contains("No components yet"));
    assert_eq!(page(&other, "/teams?component=ledger").status, 404);
    assert_eq!(Browser::at(&server).get("/teams").status, 401);
}

#[test]
fn a_gateway_says_when_its_hub_is_away() {
    let (lab, mut hub) = (Lab::new(), Process::new(&["hub"]));
    let mut gateway = Process::new(&["gateway", "--hub", &hub.url()]);
    let browser = Browser::at(gateway.start(&lab));
    assert!(browser.get("/teams").text().contains("The hub does not answer"));
    hub.start(&lab);
    assert!(browser.get("/teams").text().contains("No components yet"));
}
