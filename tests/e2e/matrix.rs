//! `matrix plan`: the file, its constraints, and the plan as JSON.

use std::collections::BTreeSet;

use expect_test::{Expect, expect, expect_file};
use serde_json::{Value, json};

use crate::support::{Done, Lab, items};

const SMALL: &str = r#"components:
  app:   {versions: ["2.0"], needs: [db, {oneOf: [lam, mpich]}]}
  db:    {versions: [1.10, 1.9, 15], attributes: {vendor: pg}}
  lam:   {versions: [6, 7]}
  mpich: {versions: [1]}
"#;

fn plan(text: impl AsRef<[u8]>, words: &[&str]) -> Done {
    let lab = Lab::new();
    lab.write("matrix.yaml", text);
    lab.soapstone(&[&["matrix", "plan", "matrix.yaml"], words].concat())
}

fn json(text: &str, words: &[&str]) -> Value {
    serde_json::from_str(&plan(text, &[&["--json"], words].concat()).passes().out).unwrap()
}

fn constrained(rules: &[&str]) -> String {
    format!("{SMALL}constraints:\n  - {}\n", rules.join("\n  - "))
}

#[track_caller]
fn shows(done: Done, expected: Expect) {
    expected.assert_eq(&format!("exit {}\n{}{}", done.code, done.err, done.out));
}

#[test]
fn the_plan_lists_the_most_preferred_first_and_keys_in_the_order_of_building() {
    let text = constrained(&["db != 1.9", "db >= 15 excludes mpich"]);
    shows(
        plan(&text, &[]),
        expect![[r#"
            exit 0
            matrix.yaml:7: warning: no configuration has `db` 1.9: `db != 1.9` rules it out
            1  db 15, lam 7, app 2.0
            2  db 15, lam 6, app 2.0
            3  db 1.10, lam 7, app 2.0
            4  db 1.10, lam 6, app 2.0
            5  db 1.10, mpich 1, app 2.0

            instances: 10, configurations: 5, builds: 12 (1.20 an instance)
        "#]],
    );
    shows(
        plan(&text, &["--tree"]),
        expect![[r#"
            exit 0
            matrix.yaml:7: warning: no configuration has `db` 1.9: `db != 1.9` rules it out
            db 15
              lam 7
                app 2.0 on db 15, lam 7
              lam 6
                app 2.0 on db 15, lam 6
            db 1.10
              mpich 1
                app 2.0 on db 1.10, mpich 1
              lam 7
                app 2.0 on db 1.10, lam 7
              lam 6
                app 2.0 on db 1.10, lam 6

            instances: 10, configurations: 5, builds: 12 (1.20 an instance)
        "#]],
    );
    shows(
        plan(&text, &["--json"]),
        expect![[r#"
            exit 0
            matrix.yaml:7: warning: no configuration has `db` 1.9: `db != 1.9` rules it out
            {"configurations":[{"db":"15","lam":"7","app":"2.0"},{"db":"15","lam":"6","app":"2.0"},{"db":"1.10","lam":"7","app":"2.0"},{"db":"1.10","lam":"6","app":"2.0"},{"db":"1.10","mpich":"1","app":"2.0"}],"builds":12,"instances":10,"choices":[{"app":["lam"]},{"app":["lam"]},{"app":["lam"]},{"app":["lam"]},{"app":["mpich"]}],"blocked":[]}
        "#]],
    );
    let preferred = json(&format!("{SMALL}prefer: [mpich, {{db: [1.9]}}]"), &[]);
    assert_eq!(preferred["configurations"][0], json!({"app": "2.0", "db": "1.9", "mpich": "1"}));
}

#[test]
fn components_with_the_same_choice_agree_so_that_versions_alone_give_the_tree() {
    let text = "components:
  app: {versions: [1, 2], needs: [lib, {oneOf: [lam, mpich]}]}
  lib: {versions: [1, 2], needs: [{oneOf: [lam, mpich]}]}
  lam: {versions: [1, 2]}
  mpich: {versions: [1, 2]}
";
    let plan = json(text, &[]);
    let all: Vec<_> = items(&plan["configurations"]).iter().flat_map(Value::as_object).collect();
    assert!(all.iter().all(|one| one.contains_key("lam") != one.contains_key("mpich")));
    let prefixes = all.iter().flat_map(|one| {
        let order = ["lam", "mpich", "lib", "app"];
        let built =
            Vec::from_iter(order.iter().filter_map(|&name| Some((name, one.get(name)?.as_str()))));
        (1..=built.len()).map(move |depth| built[..depth].to_vec())
    });
    let nodes = prefixes.collect::<BTreeSet<_>>().len();
    assert_eq!((&plan["instances"], &plan["builds"]), (&json!(28), &json!(nodes)));
}

#[test]
fn each_form_of_constraint_keeps_what_it_says() {
    for (rule, expected) in [
        ("db > 1.9", "1.10/6 1.10/7 1.10/- 15/6 15/7 15/-"),
        ("app requires db in 1.10..14 and lam", "1.10/6 1.10/7"),
        ("db not in [1.*] and lam == 7", "15/7 15/-"),
        ("if app == 2 then db = 15 && !mpich", "15/6 15/7"),
        ("db < 15 requires lam and lam >= 7", "1.10/7 1.9/7 15/6 15/7 15/-"),
        ("app uses mpich -> db.vendor != pg", "1.10/6 1.10/7 1.9/6 1.9/7 15/6 15/7"),
        ("lam < db", "1.10/- 1.9/- 15/6 15/7 15/-"),
    ] {
        let plan = json(&constrained(&[rule]), &[]);
        let whole = items(&plan["configurations"]).iter().filter(|one| one["app"].is_string());
        let pair =
            |one: &Value| ["db", "lam"].map(|name| one[name].as_str().unwrap_or("-")).join("/");
        let expected = expected.split(' ').map(str::to_owned);
        assert_eq!(BTreeSet::from_iter(whole.map(pair)), BTreeSet::from_iter(expected), "{rule}");
    }
}

#[test]
fn the_papers_five_constraints_hold_in_every_configuration() {
    let text = "
x-compilers: &compilers [{oneOf: [gcr, pc]}, {oneOf: [gxx, pxx]}]
components:
  petsc: {versions: [2.2.0], needs: [*compilers, {oneOf: [lam, mch]}, solver]}
  solver: {versions: [1], needs: {oneOf: [lam, mch]}}
  lam: {versions: [7.0.6, 7.1.3], needs: *compilers}
  mch: {versions: [1.2.7], needs: *compilers}
  gcr: {versions: [3.4.6, 4.1.1], attributes: {vendor: gnu}}
  gxx: {versions: [3.4.6, 4.1.1], attributes: {vendor: gnu}}
  pc: {versions: [6.2], attributes: {vendor: pgi}}
  pxx: {versions: [6.2], attributes: {vendor: pgi}}
constraints:
";
    let rules = [
        "same(gcr, gxx)",
        "atMostOne(lam, mch)",
        "atMostOne(gxx, pxx)",
        "gcr.vendor == pxx.vendor and pc.vendor == gxx.vendor",
        "same(petsc.uses.vendor, lam.uses.vendor, mch.uses.vendor)",
    ];
    for rules in [&rules[..], &[rules[0], rules[1], rules[4]]] {
        let plan = json(&format!("{text}  - {}", rules.join("\n  - ")), &[]);
        // Three sets of compilers: petsc has 3 x 3, lam and mch 3 x 3, solver 3, and compilers 6.
        assert_eq!(plan["instances"], 27);
        for one in items(&plan["configurations"]) {
            let has = |name: &str| one[name].is_string();
            assert!(!(has("lam") && has("mch")), "{one}");
            assert!(
                one["gcr"] == one["gxx"] && has("pc") == has("pxx") && has("pc") != has("gcr"),
                "{one}"
            );
        }
    }
}

#[test]
fn a_clash_is_named_by_the_lines_that_make_it_and_no_others() {
    let rules =
        ["app requires db >= 15", "lam == 7", "db == 15 requires lam", "app excludes lam == 7"];
    shows(
        plan(
            constrained(&[rules[0], "mpich == 1", rules[1], "db == 15 excludes mpich", rules[3]]),
            &[],
        ),
        expect![[r#"
            exit 2
            matrix.yaml:9: warning: no configuration has `lam` 6: `lam == 7` rules it out
            matrix.yaml:11: error: no version of `app` fits: these constraints clash
              line 7: app requires db >= 15
              line 9: lam == 7
              line 10: db == 15 excludes mpich
              line 11: app excludes lam == 7
        "#]],
    );
    shows(
        plan(constrained(&["lam > 7"]), &[]),
        expect![[r#"
        exit 2
        matrix.yaml:7: error: no version of `lam` fits: `lam > 7` rules it out
    "#]],
    );
    plan(constrained(&["not lam"]), &[]).passes().says(":7: warning: no configuration has `lam`");
    shows(
        plan(constrained(&rules[..3]), &["--why", "app=2.0,db=1.9"]),
        expect![[r#"
            exit 1
            matrix.yaml:8: warning: no configuration has `lam` 6: `lam == 7` rules it out
            no configuration has app 2.0, db 1.9
              matrix.yaml:7: app requires db >= 15
        "#]],
    );
    plan(constrained(&rules[..3]), &["--why", "db=15,lam=7"]).passes();
}

#[test]
fn failures_are_planned_around_and_what_they_block_is_explained() {
    let text = "components:
  app: {versions: [1], needs: [lib]}
  lib: {versions: [1, 2], needs: [cc]}
  cc: {versions: [3, 4]}
constraints:
  - app and lib == 1 excludes cc == 3
";
    let failed = ["--failed", "lib=2,cc=4", "--failed", "lib=1,cc=4"];
    shows(
        plan(text, &failed),
        expect![[r#"
        exit 0
        1  cc 3, lib 2, app 1
        2  cc 3, lib 1
        3  cc 4

        cannot be tested:
          app 1 on lib 1
        because of:
          failed: lib 1 on cc 4
          matrix.yaml:6: app and lib == 1 excludes cc == 3

        instances: 5, configurations: 3, builds: 5 (1.00 an instance)
    "#]],
    );
    let lib = json!({"component": "lib", "version": "1", "needs": {"cc": "4"}});
    assert_eq!(json(text, &failed)["blocked"][0]["failures"], json!([lib]));
    plan(text, &["--failed", "app=1,cc=3"]).exits(2).says("no instance with app=1,cc=3");
}

#[test]
fn mistakes_are_named_with_their_lines() {
    let text = "components:
  app:
    versions: [1, 2, 1]
    needs: [bd, {oneof: [db]}, {oneOf: []}]
    biuld: make
    timeout: soon
  db: {versions: [15, {version: 16, attributes: {tls: yes}}], env: {a-b: c}}
prefer: [dbb, {db: [17]}, app, app]
constraints:
  - db == 17
  - cache >= 1
  - db.tsl == yes
  - db.tls == yes
  - db >= newest
  - if app == 1 db == 15
  - (app == 1
  - sane(app, db)
  - db uses app
  - {db: 15}
backend: podman
";
    shows(
        plan(text, &[]),
        expect![[r#"
            exit 2
            matrix.yaml:3: error: `app` has version `1` twice
            matrix.yaml:4: error: `app` needs `bd`, but there is no such component
              help: did you mean `db`?
            matrix.yaml:4: error: `oneOf` has nothing to choose from
            matrix.yaml:4: error: a need has no key `oneof`
              help: did you mean `oneOf`?
            matrix.yaml:5: error: `app` has no key `biuld`
              help: did you mean `build`?
            matrix.yaml:6: error: `soon` is not a duration of up to a year
              help: write it with a unit: 250ms, 10s or 2m
            matrix.yaml:7: error: `a-b` cannot name a variable
              help: use letters, digits and `_`, and start with a letter
            matrix.yaml:8: error: `db` has no version `17`
              help: did you mean `15`?
            matrix.yaml:8: error: `prefer` has `app` twice
            matrix.yaml:8: error: there is no component `dbb`
              help: did you mean `db`?
            matrix.yaml:10: error: `db` has no version `17`
              help: did you mean `15`?
            matrix.yaml:11: error: there is no component `cache`
              help: choose from: app, db
            matrix.yaml:12: error: `db` has no attribute `tsl`
              help: did you mean `tls`?
            matrix.yaml:13: error: `db` 15 has no attribute `tls`
              help: give it one, or give `db` one for all its versions
            matrix.yaml:14: error: `db` has no version `newest`
              help: choose from: 15, 16
            matrix.yaml:15: error: this constraint has `db` where `then` should be
            matrix.yaml:16: error: this constraint has its end where `)` should be
              help: a comma ends a constraint that stands in `[...]`, unless it is in quotes
            matrix.yaml:17: error: there is no function `sane`
              help: did you mean `same`?
            matrix.yaml:18: error: `app` is not among the `needs` of `db`
            matrix.yaml:19: error: a constraint must be a single value, but it is a map
              help: write it as one text, such as `if app >= 2 then db >= 16`, in quotes if YAML needs them
            matrix.yaml:20: error: `backend` is folders or docker, not `podman`
        "#]],
    );
    let cycle = "components:\n  a: {versions: [1], needs: [b]}\n  b:\n    versions: [1]\n    needs: [{oneOf: [c, a]}]\n  c: {versions: [1]}";
    plan(cycle, &[]).exits(2).says("matrix.yaml:5: error: there is a cycle: a needs b needs a");
    let misspelt = plan("components:\n  a: {versions: [1, {versoin: 2}]}", &[]);
    assert!(!misspelt.exits(2).says("did you mean `version`?").err.contains("needs its name"));
    plan("components:\n  a: {versions: []}", &[]).exits(2).says(":2: error: `a` has no versions");
    plan("components:\n  a:\n    versions: 1, 2", &[]).exits(2).says("write a list in brackets");
    plan(format!("{SMALL}  db: {{versions: [1]}}"), &[])
        .exits(2)
        .says(":6: error: `db` is given twice");
    plan(constrained(&[&"(".repeat(100_000)]), &[]).exits(2).says("nests deeper than 50");
    plan(constrained(&["! (lam and db == 15)"]), &[]).exits(2).says(":7: error: YAML drops a `!`");
    plan("name: empty", &[]).exits(2).says("there are no components");
    Lab::new().soapstone(&["matrix", "plan"]).exits(2).says("cannot read the matrix file");
}

#[test]
fn a_model_past_the_limit_is_refused_by_name() {
    let names: Vec<String> = (0..30).map(|number| format!("c{number}")).collect();
    let each: String =
        names.iter().map(|name| format!("  {name}: {{versions: [1, 2, 3]}}\n")).collect();
    let text =
        format!("components:\n  app: {{versions: [1], needs: [{}]}}\n{each}", names.join(", "));
    plan(&text, &[])
        .exits(2)
        .says(":2: error: `app` takes the model past the limit of 1000000 instances");
    plan(format!("{SMALL}limits: {{instances: 10}}"), &[]).exits(2).says("limit of 10 instances");
    // What constraints rule out does not count.
    assert_eq!(
        json(&format!("{text}constraints: same({})", names.join(", ")), &[])["instances"],
        93
    );
}

#[test]
fn a_file_saved_on_windows_gives_the_same_plan() {
    let text = constrained(&["db != 1.9"]);
    let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [windows.into_bytes(), wide] {
        assert_eq!(plan(saved, &[]).passes().out, plan(&text, &[]).out);
    }
}

#[test]
fn the_published_schema_is_current() {
    expect_file!["../../schemas/matrix.schema.json"]
        .assert_eq(&Lab::new().soapstone(&["matrix", "plan", "--schema"]).passes().out);
}
