//! The matrix as a test method of the Gateway.

use serde_json::{Value, json};

use super::remote::Worker;
use super::{TWO, built, ends, hanging, lab_of, process_in, run, start};
use crate::support::services::{Process, together};
use crate::support::{Lab, Message, envelope, eventually, items, signal};

fn upload(server: &Process, key: &str, lab: &Lab, path: &str) -> Value {
    let answer = server.send(key, Message::new(lab.read(path)).to("/files"));
    serde_json::from_slice::<Value>(&answer.body).unwrap()["fileId"].clone()
}

fn page(server: &Process, task: &Value) -> String {
    let id = task.as_str().unwrap().trim_start_matches("urn:uuid:");
    String::from_utf8(server.send("", Message::get(&format!("/sessions/{id}"))).body).unwrap()
}

#[test]
fn a_tenants_commands_run_only_on_its_own_workers() {
    let lab = lab_of(&TWO.replace("sh build.sh", r#"sh build.sh; echo "$WORKER" >> "$LAB/.who""#));
    let [own, other] = ["own", "other"]
        .map(|name| lab.soapstone(&["keys", "add", name, "--keys", ".keys"]).out.trim().to_owned());
    let server = together(&lab, &["--keys", ".keys"]);
    let methods = server.api(&own, "listTestMethods", json!({})).1;
    let method = items(&methods["method"])
        .iter()
        .find(|one| one["id"] == "urn:soapstone:method:matrix")
        .unwrap();
    assert!(method["inputSchema"].as_str().unwrap().contains(r#"name="window""#));

    let _stranger = Worker::start(&lab, "stranger", &server.url(), &other);
    let file =
        |path: &str| format!(r#"<file path="{path}" id={}/>"#, upload(&server, &own, &lab, path));
    let matrix = format!(
        "<matrix><entry>matrix.yaml</entry>{}{}<order>hybrid</order></matrix>",
        file("matrix.yaml"),
        file("build.sh")
    );
    let request = format!(
        r#"<t:invokeTestTask xmlns:t="urn:soapstone:gateway:1">{matrix}</t:invokeTestTask>"#
    );
    let task = json!({"taskId": server.send(&own, Message::new(envelope(&request)).to("/soap")).field("taskId")});
    let listed =
        |key: &str| String::from_utf8(server.send(key, Message::get("/api/matrix")).body).unwrap();
    let id = task["taskId"].as_str().unwrap().trim_start_matches("urn:uuid:");
    eventually(|| listed(&own).contains(id));
    let join = format!(r#"1 {{"member": "{id}", "wish": {{"join": {{"name": "x"}}}}}}"#);
    let joined = server.send(&other, Message::new(join).to(&format!("/api/matrix/{id}")));
    assert_eq!((listed(&other).contains(id), &*joined.body), (false, &b"1 \"over\"\n"[..]));
    assert_eq!(built(&lab), [""; 0]);

    let _worker = Worker::start(&lab, "worker", &server.url(), &own);
    let ended = server.outcome(&own, &task);
    assert_eq!(
        (&ended["outcome"]["result"], &ended["task"]["counts"]["pass"]),
        (&json!("failed"), &json!(3)),
        "{ended}"
    );
    assert_eq!((built(&lab).len(), lab.read(".who")), (4, "worker\n".repeat(4)));

    // The results are the tenant's own, so the other's run builds everything.
    for (key, builds) in [(&own, 0), (&other, 4)] {
        lab.write(".key", key);
        let done = run(&lab, &["--server", &server.url(), "--key-file", ".key"]);
        assert_eq!(
            (&done.exits(1).json["counts"]["failed"], built(&lab).len()),
            (&json!(1), builds)
        );
    }
    assert!(lab.read(".who").ends_with(&"stranger\n".repeat(4)));
}

#[test]
fn a_task_is_shown_aborted_and_taken_up_after_a_crash() {
    let lab = lab_of(&hanging());
    let mut server = together(&lab, &["--state", ".server"]);
    let (url, _worker) = (server.url(), Worker::start(&lab, "<w>", &server.url(), ""));
    let latest = |server: &Process| server.api("", "listTestTasks", json!({})).1["task"][0].clone();
    let client = start(&lab, &["--server", &url]);
    let child = process_in(&lab, "child");
    eventually(|| page(&server, &latest(&server)["taskId"]).contains("&lt;w&gt;"));
    signal(&client, "-INT");
    lab.finish(client).exits(3);
    ends(&child);
    assert_eq!(latest(&server)["state"], "aborted");

    std::fs::remove_file(lab.path("child")).unwrap();
    let client = start(&lab, &["--server", &url, "--again", "all"]);
    process_in(&lab, "child");
    server.kill();
    built(&lab);
    lab.write("go", "");
    server.start(&lab);
    lab.finish(client).exits(1).says("app 1");
    assert_eq!(built(&lab), ["app 1", "app 1", "db 1"]);
    assert!(page(&server, &latest(&server)["taskId"]).contains("db 2"));
}

#[test]
fn a_wrong_matrix_is_declined_and_reads_nothing_of_the_server() {
    let lab = lab_of("\ninputs: [shop.wsdl]\ncomponents: {a: {versions: [x]}}");
    let server = together(&lab, &[]);
    let id = upload(&server, "", &lab, "matrix.yaml");
    let refusal = |path: &str, id: &Value| {
        let matrix = json!({"entry": path, "file": [{"path": path, "id": id}]});
        let (status, answer) = server.api("", "invokeTestTask", json!({"matrix": matrix}));
        format!("{status} {}", answer["message"].as_str().unwrap_or_default())
    };
    assert!(
        refusal("matrix.yaml", &id).starts_with("400 matrix.yaml:3: error: the input `shop.wsdl`")
    );
    assert!(refusal("../matrix.yaml", &id).starts_with("400 the path `../matrix.yaml`"));
    assert!(refusal("matrix.yaml", &json!("0".repeat(32))).starts_with("404 no file"));
}

#[test]
fn a_task_that_no_worker_comes_for_is_given_up() {
    let lab = lab_of(TWO);
    let server = together(&lab, &["--patience", "1s"]);
    run(&lab, &["--server", &server.url()]).exits(3).says("no worker of this tenant");
    assert_eq!(built(&lab), [""; 0]);
}

#[test]
#[ignore = "needs nats-server"]
fn workers_are_served_by_any_replica_and_another_takes_the_task_over() {
    let lab = lab_of(
        r#"
components:
  db:
    versions: ["1"]
    build: sh build.sh; head -c 1000000 /dev/urandom > "$prefix/large"
  app:
    versions: ["1", "2"]
    needs: [db]
    test: |
      test -s "$prefix/large"; echo "tested $version by $WORKER"; echo $$ > "$LAB/.$WORKER.id"
      until test $version = 1 -o -e "$LAB/go"; do sleep 0.05; done
"#,
    );
    let replica = |state: &str| {
        let mut replica = Process::new(&["gateway", "--lease=3s", "--state", state]);
        replica.on_nats().start(&lab);
        replica
    };
    let mut owner = replica(".owner");
    let file = |path: &str| json!({"path": path, "id": upload(&owner, "", &lab, path)});
    let matrix = json!({"entry": "matrix.yaml", "file": [file("matrix.yaml"), file("build.sh")]});
    let task =
        json!({"taskId": owner.api("", "invokeTestTask", json!({"matrix": matrix})).1["taskId"]});
    let status =
        |server: &Process| server.api("", "getTestTaskStatus", task.clone()).1["task"].take();
    eventually(|| status(&owner)["state"] == "running");

    let other = replica(".other");
    let _first = Worker::start(&lab, "first", &other.url(), "");
    process_in(&lab, ".first.id");
    let _second = Worker::start(&lab, "second", &other.url(), "");
    eventually(|| status(&other)["counts"]["pass"] == 2);
    owner.kill();
    lab.write("go", "");
    assert_eq!(other.outcome("", &task)["outcome"]["result"], "passed");
    assert_eq!(built(&lab), ["db 1"]);

    let report = run(&lab, &["--server", &other.url()]).passes().json.clone();
    let tested = items(&report["instances"]).iter().find(|one| one["worker"] == "second").unwrap();
    assert!(
        other.send("", Message::get(tested["log"].as_str().unwrap())).text().contains("by second")
    );
}
