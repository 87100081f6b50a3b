//! `matrix run` and `matrix worker`: real commands, on workers in and beside the coordinator.
#![cfg(unix)]

mod gateway;
mod remote;

use std::process::{Child, Command, Stdio};

use crate::support::{Done, Lab, eventually, signal};

/// Each build notes itself in `trace`, and in the prefix. `app` fails its test on `db` 2.
const TWO: &str = r#"
components:
  db:
    versions: ["1", "2"]
    build: sh build.sh
  app:
    versions: ["1"]
    needs: [db]
    build: sh build.sh
    test: test "$(cat "$prefix/db")" = 1
"#;
const BUILD: &str = r#"
echo "$SOAPSTONE_COMPONENT $SOAPSTONE_VERSION" >> "$LAB/trace"
echo "$SOAPSTONE_VERSION" > "$SOAPSTONE_PREFIX/$SOAPSTONE_COMPONENT"
"#;

fn lab_of(matrix: &str) -> Lab {
    let lab = Lab::new();
    lab.write("build.sh", BUILD);
    write(&lab, matrix);
    lab
}

fn write(lab: &Lab, matrix: &str) {
    lab.write("matrix.yaml", format!("env: {{LAB: {:?}}}{matrix}", lab.path("")));
}

fn run(lab: &Lab, words: &[&str]) -> Done {
    lab.finish(start(lab, words))
}

fn start(lab: &Lab, words: &[&str]) -> Child {
    lab.spawn(&[&["matrix", "run", "matrix.yaml", "--json", "report.json"], words].concat())
}

/// The builds since the last look, in the order of their names.
fn built(lab: &Lab) -> Vec<String> {
    let trace = std::fs::read_to_string(lab.path("trace")).unwrap_or_default();
    lab.write("trace", "");
    let mut lines: Vec<String> = trace.lines().map(String::from).collect();
    lines.sort_unstable();
    lines
}

/// Waits for a command to have written a process's id.
fn process_in(lab: &Lab, file: &str) -> String {
    eventually(|| std::fs::read_to_string(lab.path(file)).is_ok_and(|text| text.ends_with('\n')));
    lab.read(file).trim().into()
}

fn ends(process: &str) {
    eventually(|| {
        let listed =
            Command::new("ps").args(["-o", "stat=", "-p", process]).stderr(Stdio::null()).output();
        matches!(listed.unwrap().stdout.trim_ascii_start().first(), None | Some(b'Z'))
    });
}

#[test]
fn a_run_tests_only_what_has_no_result_that_still_counts() {
    let lab = lab_of(TWO);
    run(&lab, &[]).exits(1).says("fail  app 1 on db 2").says("pass  app 1 on db 1");
    assert_eq!(built(&lab), ["app 1", "app 1", "db 1", "db 2"]);
    run(&lab, &[]).exits(1).says("0 of 4 instances");
    assert_eq!(built(&lab), [""; 0]);

    write(&lab, &TWO.replace(r#"["1"]"#, r#"["1", "2"]"#));
    run(&lab, &[]).exits(1).says("2 of 6 instances");
    assert_eq!(built(&lab), ["app 2", "app 2"]);
    run(&lab, &["--again", "failed"]).exits(1);
    assert_eq!(built(&lab), ["app 1", "app 2"]);

    write(&lab, &TWO.replace("= 1", "-gt 0"));
    run(&lab, &["--workers", "2"]).passes().says("2 of 4 instances");
    lab.write("build.sh", format!("{BUILD}# changed"));
    run(&lab, &[]).passes().says("4 of 4 instances");
    built(&lab);
    run(&lab, &["--again", "all"]).passes();
    assert_eq!(built(&lab).len(), 4);
}

#[test]
fn commands_get_versions_as_text_and_a_prefix_that_no_test_has_touched() {
    let lab = lab_of(
        r#"
components:
  c-lib:
    versions: ["1; touch $(touch x) y"]
    attributes: {vendor: gnu}
    build: mkdir "$prefix/bin"; echo 'echo found' > "$prefix/bin/tool"; chmod +x "$prefix/bin/tool"
    test: touch "$prefix/dirt"
  mid: {versions: [1.10], needs: [c-lib]}
  app:
    versions: [a]
    needs: [mid]
    env: {WHERE: "${prefix}/lib"}
    test: |
      test ! -e "$prefix/dirt"
      test "$WHERE" = "$SOAPSTONE_PREFIX/lib"
      echo "$SOAPSTONE_C_LIB_VERSION|$SOAPSTONE_C_LIB_VENDOR|$SOAPSTONE_MID_VERSION|$SOAPSTONE_NEEDS|$(tool)|$SOAPSTONE_KEY" > seen
"#,
    );
    let mut command = lab.command(&["matrix", "run", "matrix.yaml"]);
    assert!(command.env("SOAPSTONE_KEY", "secret").output().unwrap().status.success());
    assert_eq!(lab.read("seen"), "1; touch $(touch x) y|gnu|1.10|mid|found|\n");
    assert!(!lab.path("x").exists() && !lab.path("y").exists());
}

#[test]
fn a_build_that_hangs_is_stopped_with_its_children_and_its_log_is_bounded() {
    let lab = lab_of(
        r#"
components:
  hangs: {versions: ["1"], timeout: 1s, build: "sleep 600 & echo $! > child; wait"}
  floods: {versions: ["1"], build: "yes | head -c 5000000; echo last words; false; true"}
"#,
    );
    run(&lab, &["--workers", "2"]).exits(1).says("did not end within 1s").says("last words");
    ends(&process_in(&lab, "child"));
    let logs = std::fs::read_dir(lab.path(".soapstone/matrix/results/matrix.yaml/logs")).unwrap();
    let largest = logs.map(|log| log.unwrap().metadata().unwrap().len()).max().unwrap();
    assert!((100_000..200_000).contains(&largest), "{largest}");
}

#[test]
fn trouble_is_no_incompatibility_and_the_next_run_tries_again() {
    let lab = lab_of(
        r#"
components:
  missing: {versions: ["1"], build: "test -e mended || no-such-program"}
  lost: {versions: ["1"], build: sh mended}
  full: {versions: ["1"], build: "test -e mended || { echo 'No space left on device'; exit 1; }"}
  killed: {versions: ["1"], build: "test -e mended || kill -9 $$"}
  once: {versions: ["1"], test: "test -e tried || { touch tried; exit 75; }"}
"#,
    );
    let done = run(&lab, &[]);
    done.exits(3)
        .says("error missing 1")
        .says("error full 1")
        .says("error killed 1")
        .says("pass  once 1");
    lab.write("mended", "");
    run(&lab, &[]).passes().says("4 of 5 instances");
}

#[test]
fn a_service_that_dies_fails_and_one_that_is_ready_is_torn_down() {
    let lab = lab_of(
        r#"
components:
  db:
    versions: [good, bad]
    start: test $version = good; echo $$ > server; echo $SOAPSTONE_PORT > "$SOAPSTONE_SCRATCH/up"; exec sleep 600
    ready: test -s "$SOAPSTONE_SCRATCH/up"
  app:
    versions: ["1"]
    needs: [db]
    test: test "$(cat "$SOAPSTONE_SCRATCH/up")" = "$SOAPSTONE_DB_PORT"
"#,
    );
    run(&lab, &[])
        .exits(1)
        .says("the service db bad ended with code 1")
        .says("pass  app 1 on db good");
    ends(&process_in(&lab, "server"));
}

/// `app` hangs for as long as there is no file `go`.
fn hanging() -> String {
    TWO.replace(
        "    test: test",
        "    test: test -e \"$LAB/go\" || { sleep 600 & echo $! > \"$LAB/child\"; wait; }; test",
    )
}

#[test]
fn an_interrupted_or_killed_run_leaves_no_process_and_the_next_goes_on() {
    for (how, code) in [("-INT", 3), ("-KILL", -1)] {
        let lab = lab_of(&hanging());
        let first = start(&lab, &[]);
        let child = process_in(&lab, "child");
        signal(&first, how);
        lab.finish(first).exits(code).says("pass  db 2");
        ends(&child);
        built(&lab);
        // A line that was cut short costs only its own result.
        let results = ".soapstone/matrix/results/matrix.yaml/results.jsonl";
        lab.write(results, lab.read(results) + r#"{"format":1,"sta"#);
        lab.write("go", "");
        run(&lab, &[]).exits(1);
        assert_eq!(built(&lab), ["app 1", "app 1", "db 1"]);
    }
}

#[test]
fn two_runs_at_once_build_everything_once() {
    let lab = lab_of(TWO);
    let both = [(); 2].map(|()| lab.spawn(&["matrix", "run", "matrix.yaml"]));
    assert_eq!(both.map(|run| lab.finish(run).code), [1, 1]);
    assert_eq!(built(&lab), ["app 1", "app 1", "db 1", "db 2"]);
}

#[test]
fn the_cache_keeps_to_its_size_and_a_damaged_prefix_is_built_again() {
    let large =
        TWO.replacen("sh build.sh", r#"sh build.sh; head -c 300000 /dev/urandom > "$prefix/x""#, 1);
    let lab = lab_of(&large);
    let pieces = || {
        let all = std::fs::read_dir(lab.path(".soapstone/matrix/workers/1/snapshots")).unwrap();
        all.map(|piece| piece.unwrap().path()).collect::<Vec<_>>()
    };
    let size = || pieces().iter().map(|piece| piece.metadata().unwrap().len()).sum::<u64>();
    run(&lab, &["--cache", "400kB"]).exits(1);
    assert!((300_000..400_000).contains(&size()), "{}", size());

    run(&lab, &["--again", "all"]).exits(1);
    for piece in pieces().iter().filter(|piece| piece.metadata().unwrap().len() > 5000) {
        std::fs::write(piece, "damaged").unwrap();
    }
    built(&lab);
    write(&lab, &large.replace(r#"["1"]"#, r#"["1", "2"]"#));
    run(&lab, &["--cache", "0"]).exits(1).says("pass  app 2 on db 1");
    assert_eq!(
        (built(&lab), size()),
        (["app 2", "app 2", "db 1", "db 2"].map(String::from).into(), 0)
    );
}

#[test]
fn the_report_counts_the_builds_of_a_prefix_that_could_not_be_had() {
    let lab = lab_of(TWO);
    run(&lab, &[]).exits(1).says("4 builds in");
    for piece in std::fs::read_dir(lab.path(".soapstone/matrix/workers/1/snapshots")).unwrap() {
        std::fs::write(piece.unwrap().path(), "damaged").unwrap();
    }
    write(&lab, &TWO.replace(r#"["1"]"#, r#"["1", "2"]"#));
    run(&lab, &[]).exits(1).says("8 builds in");
    assert_eq!(built(&lab).len(), 8);
}

#[test]
fn what_cannot_work_is_refused_before_anything_runs() {
    let refused = |keys: &str, words: &[&str], message: &str| {
        let lab =
            lab_of(&format!("\ncomponents:\n  a: {{versions: [x], build: sh build.sh, {keys}}}"));
        lab.write("wrong.yaml", "components: {shop: {wsdl: shop.wsdl, endpont: x}}");
        run(&lab, words).exits(2).says(message);
        assert_eq!(built(&lab), [""; 0]);
    };
    refused(
        "inputs: 'src/${version}'",
        &[],
        "matrix.yaml:3: error: the input `src/${version}`: no file",
    );
    refused("suite: none.yaml", &[], "matrix.yaml:3: error: the suite `none.yaml`");
    refused("suite: wrong.yaml", &[], "wrong.yaml:1: error:");
    refused("env: {V: '${SOAPSTONE_A_VERSON}'}", &[], "did you mean `SOAPSTONE_A_VERSION`?");
    refused("", &["--backend", "docker"], "needs a base `image`");
    refused("", &["--workers", "0"], "needs --listen");
    refused("", &["--listen", "0.0.0.0:0"], "needs --keys");

    run(&lab_of("\ncomponents: {a: {versions: [x]}}"), &[])
        .exits(2)
        .says("nothing would be tested");
    let lab = lab_of(TWO);
    lab.write(".soapstone/matrix/results/matrix.yaml/results.jsonl", r#"{"format": 2}"#);
    run(&lab, &[]).exits(2).says("needs a newer Soapstone");
}
