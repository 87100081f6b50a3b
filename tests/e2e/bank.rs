//! The example bank, with each planted fault and with none.

use soapstone_bank::FAULTS;

use crate::support::{Lab, items};

/// What each fault must be found to be.
const CAUSES: &[(&str, &str)] = &[
    ("lost-debit", "wrong-state"),
    ("double-credit", "wrong-state"),
    ("dropped-cents", "mismatch"),
    ("accounts-hang", "no-answer"),
    ("crash", "unexpected-fault"),
    ("error-page", "broken-message"),
    ("cut-connection", "broken-message"),
    ("hidden-fee", "mismatch"),
    ("no-refund", "missing-call"),
    ("no-debit", "missing-call"),
    ("transfer-first", "call-out-of-order"),
    ("extra-lookup", "unexpected-call"),
    ("sent-twice", "repeated-call"),
    ("gate-hang", "no-answer"),
    ("unknown-status", "schema-violation"),
    ("stale-balance", "mismatch"),
    ("loose-limit", "unexpected-call"),
    ("decimal-comma", "schema-violation"),
];

fn check_faults_of(component: &str) {
    for fault in FAULTS.iter().filter(|fault| fault.component == component) {
        let (lab, reports) = (Lab::new(), ["--json", "report.json", "--html", "report.html"]);
        let done = lab.soapstone(&[&["demo", "--fault", fault.name][..], &reports].concat());
        done.passes().says(&format!("Soapstone blames {component} and no other"));
        let cause = CAUSES.iter().find(|(name, _)| *name == fault.name).unwrap().1;
        let interactions =
            items(&done.json["samples"]).iter().flat_map(|sample| items(&sample["interactions"]));
        let findings: Vec<_> = interactions
            .filter(|one| one["verdict"] != "pass" && one["verdict"] != "none")
            .collect();
        assert!(
            !findings.is_empty() && done.json["counts"]["pass"].as_u64() > Some(250),
            "{}",
            done.out
        );
        assert!(
            findings.iter().all(|one| one["component"] == component && one["cause"] == cause),
            "{}",
            done.out
        );
        assert!(
            items(&done.json["suspects"]).iter().all(|suspect| suspect["probability"] == 1.0),
            "{}",
            done.out
        );
        assert_eq!(done.suspects(), [component]);
        let page = lab.read("report.html");
        let titles = page.split("<title>").filter_map(|rest| rest.split("</title>").next());
        let mut first = titles.filter(|title| title.contains("First wrong message")).peekable();
        assert!(first.peek().is_some() && first.all(|title| title.starts_with(component)));
    }
}

#[test]
fn each_fault_of_the_atm_is_blamed_on_it_alone() {
    check_faults_of("atm");
}

#[test]
fn each_fault_of_the_gate_is_blamed_on_it_alone() {
    check_faults_of("gate");
}

#[test]
fn each_fault_of_the_accounts_is_blamed_on_them_alone() {
    check_faults_of("accounts");
}

#[test]
fn without_a_fault_every_interaction_passes() {
    let done =
        Lab::new().soapstone(&["demo", "--fault", "none", "--json", "report.json", "--jobs", "3"]);
    done.passes().says("310 passed of 310 samples");
    let mut interactions =
        items(&done.json["samples"]).iter().flat_map(|sample| items(&sample["interactions"]));
    assert!(interactions.all(|one| one["verdict"] == "pass") && done.suspects().is_empty());
}

#[test]
fn the_project_that_the_demo_writes_out_checks_and_keeps_a_users_changes() {
    let lab = Lab::new();
    lab.write("bank/samples/balances.csv", "account,balance\n00000001,5\n");
    lab.soapstone(&["demo", "--out", "bank", "--only", "wire-ok/12"])
        .passes()
        .says("--only wire-ok/12");
    lab.soapstone(&["check", "bank"]).passes().says("samples: 271");
}

#[test]
fn only_the_old_gate_fails_with_the_new_accounts() {
    let demo = |releases: [&str; 3]| {
        let mut words = vec!["demo", "--only", "withdraw-ok", "--html", "report.html"];
        words.extend(releases.iter().flat_map(|release| ["--release", release]));
        Lab::new().soapstone(&words)
    };
    demo(["atm=1.1", "gate=1.0", "accounts=1.1"]).passes();
    demo(["atm=1.0", "gate=2.0", "accounts=1.0"]).passes();
    demo(["atm=1.1", "gate=2.0", "accounts=2.0"]).passes();
    demo(["atm=1.0", "gate=1.0", "accounts=2.0"]).exits(1).says("ok is missing");
    demo(["atm=1.0", "gate=3", "accounts=2.0"]).exits(2).says("gate has no version `3`");
}
