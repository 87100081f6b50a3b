//! The three teams of `examples/hub`, and a release of the accounts that breaks the gate.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{Agent, Teams};
use crate::support::{eventually, items};

const TEAMS: [&str; 3] = ["ledger", "payments", "statements"];

/// Everything has passed on accounts 1.0. `change` is applied to each team's file.
fn bank(words: &[&str], change: impl Fn(String) -> String) -> (Teams, [Agent; 3]) {
    let teams = Teams::started(&TEAMS, words);
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    let above = format!("{}/", examples.display());
    for team in TEAMS {
        for file in fs::read_dir(examples.join("hub").join(team)).unwrap().flatten() {
            let Ok(text) = fs::read_to_string(file.path()) else { continue };
            let name = format!("{team}/{}", file.file_name().display());
            teams.lab.write(&name, change(text.replace("../../", &above)));
        }
        teams.does(team, "register");
    }
    for version in ["1.0", "2.0"] {
        let release = format!("accounts={version}");
        teams
            .lab
            .soapstone(&["demo", "--write-only", "--out", version, "--release", &release])
            .passes();
    }
    let agents = TEAMS.map(|team| teams.agent(team));
    teams.does("ledger", "publish accounts 1.0 --contract ../1.0/wsdl/accounts.wsdl");
    teams.does("payments", "publish gate 1.0");
    teams.does("statements", "publish printer 1.0");
    teams.run("ledger", "can-i-deploy accounts 1.0 --wait 2m").passes();
    (teams, agents)
}

fn release(teams: &Teams) {
    let published =
        teams.run("ledger", "publish accounts 2.0 --contract ../2.0/wsdl/accounts.wsdl");
    published.passes().says("breaking").says("debit");
}

#[test]
fn a_breaking_release_is_tested_once_reaches_only_whom_it_affects_and_is_not_deployed() {
    let (teams, _agents) = bank(&[], |text| text);
    let (told, tested) =
        (teams.notices("statements"), teams.said("statements").matches("Testing").count());
    assert!(teams.said("payments").contains("Restoring the environment of accounts 1.0"));
    release(&teams);
    let refused = teams.run("ledger", "can-i-deploy accounts 2.0 --wait 2m --json");
    let answer: Value = serde_json::from_str(&refused.exits(1).out).unwrap();
    let reasons =
        items(&answer["reason"]).iter().map(|one| json!([one["component"], one["decision"]]));
    let reasons: Vec<Value> = reasons.collect();
    assert_eq!(
        (&answer["decision"], &reasons[0]),
        (&json!("no"), &json!(["gate", "no"])),
        "{answer}"
    );
    assert!(reasons[1..].iter().all(|reason| reason[1] == "yes"), "{answer}");

    let runs = TEAMS.map(|team| teams.said(team).matches("Testing accounts 2.0").count());
    assert_eq!(runs, [0, 1, 0]);
    assert_eq!(teams.piece("ledger", "accounts")["status"], "passed");
    let log = teams.run("payments", &format!("log {}", teams.id("payments", "gate")));
    assert!(log.out.contains("withdraw/1") && log.out.contains("1 sample"), "{}", log.out);
    for team in ["ledger", "payments"] {
        assert!(teams.notices(team).contains(&"failed gate 1.0".into()), "{team}");
    }
    assert!(teams.notices("payments").contains(&"affected gate 1.0".into()));
    assert_eq!(teams.piece("statements", "printer")["status"], "inherited");
    assert_eq!(teams.notices("statements"), told);
    assert_eq!(teams.said("statements").matches("Testing").count(), tested);
    teams.run("statements", "results gate").exits(2);

    teams.does("payments", "publish gate 2.0");
    teams.run("ledger", "can-i-deploy accounts 2.0 --wait 2m").passes();
}

#[test]
fn the_work_of_an_agent_that_is_killed_moves_to_the_next_team() {
    // Whoever is asked first to test accounts 2.0 is caught in the middle of it.
    let caught = "    test: 'if [ $version = 2.0 ] && mkdir ../caught; then sleep 600; fi'\n    start: accounts";
    let (teams, [_ledger, payments, _statements]) =
        bank(&["--hub-lease", "4s"], |text| text.replace("    start: accounts", caught));
    release(&teams);
    eventually(|| teams.lab.path("caught").exists());
    assert_eq!(teams.piece("ledger", "accounts")["team"], json!(["payments"]));
    drop(payments);

    teams.run("statements", &format!("wait {}", teams.id("ledger", "accounts"))).passes();
    assert_eq!(teams.piece("ledger", "accounts")["team"], json!(["ledger"]));
    assert!(teams.notices("payments").contains(&"lapsed accounts 2.0".into()));
    teams.run("ledger", "can-i-deploy accounts 2.0").exits(3).says("gate 1.0");
    let _payments = teams.agent("payments");
    teams.run("ledger", "can-i-deploy accounts 2.0 --wait 2m").exits(1);
}

#[test]
fn a_test_without_coverage_beside_a_suite_inherits_nothing() {
    let unmeasured = "    test: 'true'\n    suite:\n      project: printer.yaml";
    let (teams, _agents) =
        bank(&[], |text| text.replace("    suite:\n      project: printer.yaml", unmeasured));
    release(&teams);
    teams.run("statements", "can-i-deploy printer 1.0 --wait 2m").passes();
    assert_eq!(teams.piece("statements", "printer")["status"], "passed");
}
