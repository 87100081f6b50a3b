//! What a run learns from the ones before it, and how a user steers it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::services::together;
use crate::support::{Done, Lab, Server, items, state, total};

const ASK: &str = "steps: [{call: shop.ask, request: {id: '${id}'}, response: {total: 1}}]";

fn ids(done: &Done) -> Vec<&str> {
    items(&done.json["samples"]).iter().map(|sample| sample["id"].as_str().unwrap()).collect()
}

fn rows(lab: &Lab, ids: impl IntoIterator<Item = String>) {
    lab.write("rows.csv", ids.into_iter().fold("id\n".to_owned(), |rows, id| rows + &id + "\n"));
}

/// Forty samples, of which the one with `n17` fails for as long as the flag is set.
fn forty() -> (Lab, Server, Arc<AtomicBool>) {
    let is_broken = Arc::new(AtomicBool::new(true));
    let flag = is_broken.clone();
    let (mut lab, shop) = Lab::of(move |request| {
        total(1 + usize::from(request.field("id") == "n17" && flag.load(Ordering::SeqCst)))
    });
    lab.deploy("other", |_| total(1));
    rows(&lab, (1..=40).map(|at| format!("n{at}")));
    lab.scenarios(&format!(
        "s: {{samples: rows.csv, {ASK}}}\no: {{steps: [{{call: other.ask, request: {{id: x}}}}]}}"
    ));
    (lab, shop, is_broken)
}

#[test]
fn a_run_starts_with_what_failed_last_what_is_new_and_what_has_changed() {
    let (lab, _, is_broken) = forty();
    lab.run_with(&[]).exits(1).says("File order would have taken 17 samples");
    is_broken.store(false, Ordering::SeqCst);
    rows(&lab, ["first".to_owned()].into_iter().chain((1..=40).map(|at| format!("n{at}"))));
    let done = lab.run_with(&[]);
    let reason = |id: &str| {
        &items(&done.json["samples"]).iter().find(|one| one["id"] == id).unwrap()["reason"]
    };
    assert_eq!(ids(done.passes())[0], "s/18");
    assert_eq!(
        [reason("s/18"), reason("s/1")],
        ["It failed last time.", "It is new, or has been edited."]
    );
    assert_eq!(ids(&lab.run_with(&["--changed", "other"]))[0], "o/1");
    assert_ne!(ids(&lab.run_with(&["--changed", "shop"]))[0], "o/1");
    lab.run_with(&["--changed", "shoq"]).exits(2).says("did you mean `shop`?");
}

#[test]
fn a_sample_that_flips_with_nothing_changed_is_flaky_and_a_damaged_history_is_dropped() {
    let (lab, _, is_broken) = forty();
    let run = |fails: bool, words: &[&str]| {
        is_broken.store(fails, Ordering::SeqCst);
        lab.run_with(words)
    };
    for fails in [true, false, true] {
        assert_eq!(run(fails, &["--changed", "shop"]).json["flaky"], json!([]));
    }
    run(false, &[]).passes();
    let done = run(true, &[]);
    assert_eq!(
        (&done.exits(1).says("Flaky").json["flaky"], &done.json["suspects"][0]["flaky"]),
        (&json!(["s/17"]), &json!(true))
    );
    for file in std::fs::read_dir(lab.path(".soapstone/history")).unwrap() {
        std::fs::write(file.unwrap().path(), "damaged").unwrap();
    }
    assert_eq!(run(true, &[]).exits(1).json["flaky"], json!([]));
}

#[test]
fn rows_that_differ_only_in_a_secret_have_their_own_history_and_an_overridden_one_is_not_shown() {
    let (lab, _) =
        Lab::of(|request| total(1 + usize::from(request.field("password") == "wrong-one")));
    lab.write("rows.csv", "id,pw\na,right-one\na,wrong-one\na,right-two\n");
    lab.scenarios("s: {samples: rows.csv, steps: [{call: ask, request: {id: '${id}'}, response: {total: 1}, headers: {auth: {user: u, password: '${pw}'}}}]}");
    let done = [(); 4].map(|()| lab.run_with(&[]));
    assert_eq!((ids(&done[3])[0], &done[3].json["flaky"]), ("s/2", &json!([])));
    assert!(!lab.run_with(&["-D", "pw=wrong-one"]).exits(1).out.contains("right-"));
}

#[test]
fn a_suspect_says_what_its_failures_share() {
    let (lab, _) = Lab::of(|request| total(1 + usize::from(request.field("id").ends_with("JPY"))));
    let row =
        |at: usize| format!("{},{}\n", at * 37 % 101, ["EUR", "USD", "JPY", "CHF", "GBP"][at % 5]);
    lab.write(
        "rows.csv",
        (0..60).map(row).fold("amount,currency\n".to_owned(), |rows, row| rows + &row),
    );
    lab.scenarios(&format!(
        "s: {{samples: rows.csv, vars: {{id: '${{amount}} ${{currency}}'}}, {ASK}}}"
    ));
    let done = lab.run_with(&[]);
    done.exits(1).says("(12 failed, 48 passed)").says("only when currency = JPY");
    assert!(done.json["discovery"]["samples"].as_u64() <= Some(8), "{}", done.out);
}

#[test]
fn a_run_that_stops_early_says_so_and_still_runs_what_it_must() {
    let (lab, _, is_broken) = forty();
    is_broken.store(false, Ordering::SeqCst);
    let done = lab.run_with(&["--budget", "1ns", "--must", "s/30", "--must", "o"]);
    done.exits(3).says("2 passed, 39 not run of 41 samples").says("stopped by its budget of 1ns");
    assert_eq!((ids(&done), &done.json["complete"]), (vec!["s/30", "o/1"], &json!(false)));
    lab.run_with(&["--budget", "1ns"]).exits(3).says("41 not run");
    let done = lab.run_with(&["--halt", "confidence:0.9"]);
    assert!(
        done.passes().json["confidence"].as_f64() >= Some(0.9)
            && done.json["counts"]["skipped"].as_u64() > Some(0)
    );
    assert_eq!(lab.run_with(&["--budget", "1h"]).passes().json["complete"], true);
}

#[test]
fn a_run_is_resumed_and_what_reaches_a_fixed_component_runs_again() {
    for is_remote in [false, true] {
        let (lab, shop, is_broken) = forty();
        let server = is_remote.then(|| together(&lab, &[]));
        let run = |words: &[&str]| {
            server.as_ref().map_or_else(|| lab.run_with(words), |server| server.run(&lab, words))
        };
        run(&["--resume"]).exits(2).says("holds no such run");
        run(&["--halt", "n-fit:1", "--must", "o"]).exits(1);
        run(&["--resume", "--must", "o"])
            .exits(1)
            .says("40 passed, 1 failed of 41")
            .says("<total>2</total>");
        assert_eq!(shop.requests().len(), 40);
        is_broken.store(false, Ordering::SeqCst);
        run(&["--fixed", "shop"]).passes().says("1 verdict carried over").says("41 passed");
        assert_eq!(shop.requests().len(), 80);
        run(&["--resume", "--only", "s"]).exits(2).says("cannot be resumed: it had other samples");
        run(&["--resume"]).passes();
    }
}

#[test]
fn no_pass_is_carried_over_to_another_build_path_or_expectation() {
    let (mut lab, shop) = (Lab::new(), Server::start(|_| total(1)));
    let endpoint = format!("endpoint: 'http://127.0.0.1:{}/${{path}}'", shop.port);
    lab.component("shop", &format!("{endpoint}, build: '${{build}}'"));
    lab.settings = "vars: {path: a, build: 1, sum: 1, password: first}".into();
    lab.steps("{call: ask, request: {id: '${password}'}, response: {total: '${sum}'}}")
        .run()
        .passes();
    for (words, sent) in [("-Dpassword=second", 1), ("-Dbuild=2", 2), ("-Dbuild=2 -Dpath=b", 3)] {
        lab.run_with(&Vec::from_iter(["--resume"].into_iter().chain(words.split_whitespace())))
            .passes();
        assert_eq!(shop.requests().len(), sent, "{words}");
    }
    lab.run_with(&["--resume", "-Dbuild=2", "-Dpath=b", "-Dsum=2"])
        .exits(2)
        .says("cannot be resumed");
}

/// `pay` is after `open`, and `close` after that. The shop fails the id that is given.
fn chained(failing: &'static str) -> (Lab, Server) {
    let mut lab = Lab::new();
    let shop = lab.deploy_with("shop", "state: {reset: reset}", move |request| {
        match &*request.operation() {
            "reset" => state(0),
            _ => total(1 + usize::from(failing.contains(&request.field("id")))),
        }
    });
    lab.scenarios(&format!(
        "close: {{after: pay, vars: {{id: c}}, {ASK}}}\nalone: {{tags: quick, vars: {{id: a}}, {ASK}}}\n\
         pay: {{after: [open], tags: [money], samples: [{{id: p}}, {{id: q}}], {ASK}}}\nopen: {{vars: {{id: o}}, {ASK}}}"
    ));
    (lab, shop)
}

#[test]
fn a_chain_runs_in_order_with_no_reset_between() {
    for words in [
        &["--jobs", "4"][..],
        &["--policy", "file-order"],
        &["--model", "or"],
        &["--halt", "n-misfit:2"],
    ] {
        let (lab, shop) = chained("");
        lab.run_with(words).passes();
        assert!(
            shop.calls().contains("reset, ask o, ask p, ask q, ask c, reset"),
            "{}",
            shop.calls()
        );
    }
    let (lab, shop) = chained("");
    lab.soapstone(&["export", "--out", "xml"]).passes();
    assert_eq!(ids(&lab.run_with(&["xml", "--only", "pay/1"])), ["open/1", "pay/1"]);
    assert_eq!(shop.calls(), "reset, ask o, ask p, reset");
}

#[test]
fn a_failure_behind_another_in_its_chain_accuses_no_one() {
    let done = chained("p c").0.run_with(&[]);
    done.exits(1).says("3 passed, 1 failed, 1 inconclusive").says("may follow from pay/1");
}

#[test]
fn tags_select_and_mistakes_in_a_chain_are_named() {
    let (lab, _) = chained("");
    assert_eq!(ids(&lab.run_with(&["--tag", "quick"])), ["alone/1"]);
    assert_eq!(ids(&lab.run_with(&["--tag", "money"])), ["open/1", "pay/1", "pay/2"]);
    lab.run_with(&["--skip-tag", "money"]).says("`close` is left out").says("2 passed of 2");
    lab.run_with(&["--tag", "quick", "--must", "pay"]).exits(2).says("the tags leave out");
    lab.run_with(&["--tag", "quik"]).exits(2).says("did you mean `quick`?");
    lab.run_with(&["--tag", "quick", "--skip-tag", "quick"]).exits(2).says("no sample is left");
    let check = |after: &str| {
        lab.scenarios(&format!("s: {{after: {after}, vars: {{id: a}}, {ASK}}}")).run()
    };
    check("s").exits(2).says("soapstone.yaml:2: error: the `after` of `s` leads round in a cycle");
    check("t").exits(2).says("there is no scenario `t`");
}
