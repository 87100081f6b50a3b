//! Worker processes, which join `matrix run --listen`.

use std::fs::File;
use std::process::Child;

use serde_json::json;

use super::{built, ends, hanging, lab_of, process_in, start};
use crate::support::{Lab, eventually, items, signal};

/// A worker's process. What it says goes to `.NAME.log`.
pub(super) struct Worker(pub(super) Child);

impl Worker {
    pub(super) fn start(lab: &Lab, name: &str, url: &str, key: &str) -> Self {
        let mut command =
            lab.command(&["matrix", "worker", url, "--name", name, "--state", &format!(".{name}")]);
        command.envs((!key.is_empty()).then_some(("SOAPSTONE_KEY", key))).env("WORKER", name);
        Self(
            command
                .stderr(File::create(lab.path(&format!(".{name}.log"))).unwrap())
                .spawn()
                .unwrap(),
        )
    }

    pub(super) fn code(&mut self) -> Option<i32> {
        self.0.wait().unwrap().code()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

/// An address to listen on, and its URL.
fn address(lab: &mut Lab) -> [String; 2] {
    let address = format!("127.0.0.1:{}", lab.port());
    [address.clone(), format!("http://{address}")]
}

#[test]
fn the_example_runs_on_two_worker_processes_and_finds_its_incompatibility() {
    let mut lab = Lab::new();
    let ([address, url], example) =
        (address(&mut lab), concat!(env!("CARGO_MANIFEST_DIR"), "/examples/matrix/bank"));
    let workers = ["one", "two"].map(|name| Worker::start(&lab, name, &url, ""));
    let done = lab.soapstone(&[
        "matrix",
        "run",
        example,
        "--listen",
        &address,
        "--state",
        "state",
        "--json",
        "report.json",
    ]);
    done.exits(1).says("(one, ").says("(two, ").says("13 of 13 instances");
    let causes = items(&done.json["explanations"]).iter().map(|one| &one["versions"]);
    assert_eq!(causes.collect::<Vec<_>>(), [&json!({"gate": "1.0", "accounts": "2.0"})]);
    assert_eq!(done.json["counts"]["passed"], 12, "{}", done.json);
    assert_eq!(workers.map(|mut worker| worker.code()), [Some(0); 2]);
}

#[test]
fn a_lost_workers_task_goes_to_another_and_its_late_result_is_refused() {
    let mut lab = lab_of(
        r#"
components:
  app:
    versions: ["1"]
    test: |
      echo $$ > "$LAB/$WORKER"
      until test -e "$LAB/$WORKER-go"; do sleep 0.05; done
      test $WORKER = second
"#,
    );
    let [address, url] = address(&mut lab);
    let (run, first) = (
        start(&lab, &["--listen", &address, "--lease", "2s"]),
        Worker::start(&lab, "first", &url, ""),
    );
    let failing = process_in(&lab, "first");
    signal(&first.0, "-STOP");
    lab.write("first-go", "");
    let _second = Worker::start(&lab, "second", &url, "");
    process_in(&lab, "second");
    signal(&first.0, "-CONT");
    ends(&failing);
    eventually(|| lab.read(".first.log").contains("The lease has lapsed"));
    lab.write("second-go", "");
    lab.finish(run).passes().says("The worker first is lost").says("pass  app 1 (second");
}

#[test]
fn a_prefix_is_fetched_from_another_worker_unless_it_has_recorded_its_path() {
    // The first worker holds its `app` until the second has passed the other.
    let matrix = r#"
components:
  db:
    versions: ["1"]
    build: sh build.sh; head -c 100000 /dev/urandom > "$prefix/large"; echo RECORDED > "$prefix/path"
  app:
    versions: ["1", "2"]
    needs: [db]
    test: |
      test "$(cat "$prefix/path")" = RECORDED
      test -s "$prefix/large"
      echo $$ > "$LAB/$WORKER"
      until test -e "$LAB/second"; do sleep 0.05; done
"#;
    for (recorded, builds) in [("nothing", 1), ("$prefix", 2)] {
        let mut lab = lab_of(&matrix.replace("RECORDED", recorded));
        let [address, url] = address(&mut lab);
        let (run, _first) =
            (start(&lab, &["--listen", &address]), Worker::start(&lab, "first", &url, ""));
        process_in(&lab, "first");
        let _second = Worker::start(&lab, "second", &url, "");
        lab.finish(run).passes();
        assert_eq!(built(&lab), vec!["db 1"; builds]);
    }
}

#[test]
fn a_worker_needs_a_key_gets_no_hidden_file_and_outlives_its_coordinator() {
    let mut lab = lab_of(
        &hanging().replace("sh build.sh", "sh build.sh; test ! -e .env; test ! -e keys.json"),
    );
    lab.write(".env", "secret");
    let key = lab.soapstone(&["keys", "add", "builders"]).out;
    let [address, url] = address(&mut lab);
    let words = ["--listen", &address, "--keys", "keys.json"];
    let run = start(&lab, &words);
    assert_eq!(Worker::start(&lab, "stranger", &url, "wrong").code(), Some(2));
    assert!(lab.read(".stranger.log").contains("this API key is not known"));

    let mut worker = Worker::start(&lab, "own", &url, key.trim());
    let child = process_in(&lab, "child");
    signal(&run, "-KILL");
    lab.finish(run);
    lab.write("go", "");
    lab.finish(start(&lab, &words)).exits(1).says("3 of 4 instances").says("pass  app 1 on db 1");
    ends(&child);
    assert_eq!(worker.code(), Some(0));
}
