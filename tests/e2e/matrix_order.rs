//! `matrix simulate` and `matrix report`.

use expect_test::expect;
use serde_json::{Value, json};

use crate::support::{Done, Lab, items};

const MATRIX: &str = "components:
  app: {versions: [1, 2], needs: [db, {oneOf: [lam, mch]}]}
  db: {versions: [15, 16]}
  lam: {versions: [6, 7]}
  mch: {versions: ['1.10']}";

fn lab(matrix: &str) -> Lab {
    let lab = Lab::new();
    lab.write("matrix.yaml", matrix);
    lab
}

fn simulate(lab: &Lab, words: &str) -> Done {
    lab.soapstone(
        &["matrix", "simulate"].into_iter().chain(words.split_whitespace()).collect::<Vec<_>>(),
    )
}

fn simulated(lab: &Lab, words: &str) -> Value {
    serde_json::from_str(&simulate(lab, &format!("--json {words}")).passes().out).unwrap()
}

#[test]
fn a_simulation_adds_up_the_durations_of_its_file() {
    let lab =
        lab("components: {app: {versions: [1, 2, 3], needs: [db]}, db: {versions: ['1.10']}}");
    lab.write(
        "times.yaml",
        "build: 10m\nfetch: 90\ninstances:
  - {component: db, version: 1.10, build: 1h, test: 30m}
  - {component: app, version: 1, needs: {db: 1.10}, build: 2m, outcome: failed}",
    );
    let done = simulate(&lab, "--durations times.yaml --workers 1,3 --window 1,all");
    expect![[r#"
        Durations and failures: times.yaml
        Each worker keeps up to 32 of its prefixes, and a fetch takes 1m 30s

        Workers  Order                  Time  Over hybrid  Builds  Fetches  Busy  In order  First failure
              1  hybrid               1h 52m                    4        0  100%      100%         1h 52m
              1  preference, W = 1    1h 52m          +0%       4        0  100%      100%         1h 52m
              1  preference, W = all  1h 52m          +0%       4        0  100%      100%         1h 52m
              3  hybrid               1h 41m                    4        2   38%       50%         1h 33m
              3  preference, W = 1    1h 41m          +0%       4        2   38%       50%         1h 33m
              3  preference, W = all  1h 41m          +0%       4        2   38%       50%         1h 33m

        4 instances: 3 passed, 1 failed
    "#]].assert_eq(&done.passes().out);
    let runs = simulated(&lab, "--durations times.yaml --workers 1,3 --order preference");
    assert_eq!([&runs["runs"][0]["seconds"], &runs["runs"][1]["seconds"]], [6720.0, 6090.0]);
    // With no cache, each of the three builds the database again, but tests it only once.
    let uncached =
        simulated(&lab, "--durations times.yaml --workers 1 --order preference --cache 0");
    assert_eq!(uncached["runs"][0]["seconds"], 6720.0 + 2.0 * 3600.0);
}

#[test]
fn mistakes_in_a_simulations_input_are_named() {
    let lab = lab(MATRIX);
    lab.write(
        "times.yaml",
        "biuld: 1m\ninstances:
  - {component: ap}
  - {component: mch, version: 1.1}
  - {component: db, needs: {app: 1}}
  - {component: db, build: -5}
  - {component: db, outcome: fail}
  - {componnet: db}",
    );
    expect![[r#"
        times.yaml:1: error: a file of durations has no key `biuld`
          help: did you mean `build`?
        times.yaml:3: error: the matrix has no component `ap`
          help: did you mean `app`?
        times.yaml:4: error: `mch` has no version `1.1`
          help: did you mean `1.10`?
        times.yaml:5: error: no instance fits this rule
          help: `needs` names only direct dependencies, in versions that the constraints allow
        times.yaml:6: error: `-5` is not a duration of up to a year
          help: write it with a unit: 250ms, 10s or 2m
        times.yaml:7: error: there is no outcome `fail`
          help: did you mean `failed`?
        times.yaml:8: error: a rule has no key `componnet`
          help: did you mean `component`?
    "#]]
    .assert_eq(&simulate(&lab, "--durations times.yaml").exits(2).err);
    lab.write("newer.json", r#"{"format": 2, "instances": []}"#);
    simulate(&lab, "--durations newer.json").exits(2).says("the format 2");
    simulate(&lab, "--durations gone.yaml").exits(2).says("gone.yaml");
    simulate(&lab, "--workers 0").exits(2);
    simulate(&lab, "--window 0").exits(2).says("at least 1");
    simulate(&lab, "--order hybrid --window 4").exits(2).says("only the order `preference`");
    simulate(&lab, "").passes().says("none are recorded");
    lab.soapstone(&["matrix", "report"]).exits(2).says("has no results");
}

#[test]
fn strict_preference_keeps_its_order_at_little_cost_on_intercomm() {
    let lab = lab(include_str!("../../crates/matrix/models/intercomm.yaml"));
    for pair in items(&simulated(&lab, "--workers 4,32")["runs"]).chunks(2) {
        let (hybrid, strict) = (&pair[0], &pair[1]);
        let figure = |value: &Value| value.as_f64().unwrap();
        let room = figure(&hybrid["seconds"]) * figure(&hybrid["workers"]);
        assert!(figure(&hybrid["busy"]) > 0.75 * room, "{hybrid}");
        assert!(figure(&strict["overHybrid"]) <= 0.24, "{strict}");
        assert!(figure(&strict["conformance"]["mean"]) > 0.9, "{strict}");
    }
}

#[cfg(unix)]
#[test]
fn a_run_is_reported_in_every_form_and_can_be_replayed() {
    let lab = lab(r#"name: <shop>
components:
  app:
    versions: [1, 2]
    needs: [db, {oneOf: [lam, mch]}]
    test: echo '<b>no schema</b>'; test "$SOAPSTONE_VERSION $SOAPSTONE_DB_VERSION" != "2 15"
  db: {versions: [15, 16]}
  lam: {versions: [6, 7], build: test "$SOAPSTONE_VERSION" = 7}
  mch: {versions: ['1.10']}"#);
    lab.soapstone(&["matrix", "run"]).exits(1);
    let words = "matrix report --json report.json --junit r.xml --html r.html --markdown r.md";
    let done = lab.soapstone(&words.split(' ').collect::<Vec<_>>());
    done.exits(1).says("FAIL app 2 fails with db 15  (2 instances)").says("because   lam 6 fails");
    expect![[r#"

        app       db      lam     mch
             all  15  16  6    7  1.10
          1  ✓    ✓   ✓   –    ✓  ✓
          2  !    ✕   ✓   –    ✓  ✓

        lam
             all
          6  ✕
          7  ✓

        ✓ pass together   ! fail in some combinations   ✕ never passed together   – not tested
    "#]]
    .assert_eq(done.out.split("\nFAIL").next().unwrap());
    let counts = json!({"passed": 10, "failed": 3, "error": 0, "blocked": 4, "untested": 0});
    let sets = items(&done.json["explanations"]).iter().map(|one| one["versions"].clone());
    assert_eq!(sets.collect::<Value>(), json!([{"app": "2", "db": "15"}, {"lam": "6"}]));
    assert_eq!(
        (&done.json["counts"], &done.json["obstacles"][0]["explanations"]),
        (&counts, &json!([1]))
    );
    let [junit, page, markdown] = ["r.xml", "r.html", "r.md"].map(|name| lab.read(name));
    assert!(junit.contains(r#"tests="17" failures="3" errors="0" skipped="4""#), "{junit}");
    assert!(markdown.contains("| `app 2 fails with db 15` | 2 |"), "{markdown}");
    for part in
        ["&lt;b&gt;no schema", "class='wire fail'", "href='#cause-1'", "<polyline", "&lt;shop&gt;"]
    {
        assert!(page.contains(part), "no {part}");
    }
    assert!(!page.contains("<script") && !page.contains("<shop>") && !junit.contains("<b>"));
    for source in ["", "--durations report.json"] {
        let replayed =
            simulated(&lab, &format!("{source} --order breadth-first,depth-first,hybrid"));
        assert!(items(&replayed["runs"]).iter().all(|run| run["counts"] == counts), "{replayed}");
        assert_eq!(replayed["assumed"], 4);
    }
    lab.write(
        "matrix.yaml",
        lab.read("matrix.yaml").replace("[15, 16]", "[16, 17]").replace("[6, 7]", "[7]"),
    );
    lab.soapstone(&["matrix", "report"]).exits(3).says("5 not tested yet");
}
