//! The simulation, on histories small enough to work out by hand.

use expect_test::{expect, expect_file};

use crate::simulation::{History, Strategy, simulate};

const CALM: &str = "assume: {spread: 0, failures: 0, faults: 0, blind: 0, restore: 0.5, samples: 1}
components:
  lib: {build: 1h, test: 2h}
  near: {needs: lib, build: 1h, test: 4h}
  far: {needs: lib, build: 1h, test: 8h}
";

#[test]
fn each_strategy_costs_what_its_rules_say() {
    let text = format!("{CALM}updates: [{{release: lib 2, touches: near, breaks: near}}]");
    let simulated = simulate(&History::parse(&text, "a.yaml").unwrap(), 1).unwrap();
    let rows = simulated.strategies.iter().map(|one| {
        format!(
            "{} {} {:?}\n",
            one.strategy.name(),
            one.hours,
            one.exposure.map(|times| times.longest)
        )
    });
    expect![[r#"
        naive 3 None
        eager 23 Some(8.0)
        ad-hoc-max-reuse 18 Some(8.5)
        ad-hoc-min-exposure 23 Some(8.0)
        ad-hoc-coverage 11 Some(8.0)
        coordinated-by-suite 8 Some(8.0)
        coordinated 8.5 Some(8.5)
    "#]]
    .assert_eq(&rows.collect::<String>());
}

#[test]
fn a_provider_is_built_again_only_if_neither_the_agent_nor_the_hub_has_it() {
    let text = format!(
        "{CALM}  top: {{needs: near, build: 1h, test: 4h}}
updates: [{{release: lib 2, touches: []}}, top 2, top 3]"
    );
    let hours = |[keep, environments]: [&str; 2]| {
        let mut history = History::parse(&text, "a.yaml").unwrap();
        history.assumptions.set("keep", keep).unwrap();
        history.assumptions.set("environments", environments).unwrap();
        let totals = simulate(&history, 1).unwrap().strategies.pop().unwrap();
        assert_eq!(totals.uses.values().sum::<f64>(), totals.hours);
        totals.hours
    };
    // The three suites and their own builds take 13 hours, and `top` needs two providers twice.
    let all = [["1", "1"], ["0", "1"], ["1", "0"], ["0", "0"]];
    assert_eq!(all.map(hours), [15.5, 16.0, 16.0, 17.0]);
}

#[test]
fn coordination_misses_only_the_faults_that_coverage_cannot_see() {
    let mut history = History::parse(History::PAPER, "paper.yaml").unwrap();
    history.assumptions.set("faults", "0.5").unwrap();
    let missed = |history: &History, seed| {
        let simulated = simulate(history, seed).unwrap();
        assert!(simulated.updates == 87 && simulated.faults.len() > 20);
        simulated
            .strategies
            .iter()
            .find(|one| one.strategy == Strategy::Coordinated)
            .unwrap()
            .missed
    };
    assert_eq!([1, 2].map(|seed| missed(&history, seed)), [0, 0]);
    history.assumptions.set("unseen", "1").unwrap();
    assert!(missed(&history, 1) > 0);
}

#[test]
fn mistakes_in_a_history_are_named_with_their_lines() {
    let problems =
        |text: &str| History::parse(&format!("{CALM}{text}"), "a.yaml").unwrap_err().to_string();
    let all = [
        "updates: [lbi 2, {release: lib 3, after: 3}]",
        "updates:\n- lib 2\n- lib 2\n- {release: near 2, breaks: far}",
        "  loop: {needs: loop, releases: 1}",
        "",
    ];
    expect![[r#"
        a.yaml:6: error: `3` is not a duration of up to 100 years
          help: write it with a unit: 90s, 20m, 3h or 2d
        a.yaml:6: error: there is no component `lbi`
          help: did you mean `lib`?
        a.yaml:8: error: lib 2 is released twice
        a.yaml:9: error: `far` has no suite that uses `near`
        a.yaml:2: error: there is a cycle: loop needs loop
        a.yaml:2: error: there are no updates
          help: list `updates`, or give a component `releases`
    "#]]
    .assert_eq(&all.map(problems).concat());
}

#[test]
fn the_schema_is_that_of_the_reader() {
    let schema = serde_json::to_string_pretty(&History::json_schema()).unwrap() + "\n";
    expect_file!["../../../../schemas/hub-history.schema.json"].assert_eq(&schema);
}
