//! What is recorded, and how it gets to other hosts.

use serde_json::json;

use super::Repository;
use crate::support::Lab;

#[test]
fn a_stage_is_recorded_by_its_own_figures_or_by_the_clock() {
    let lab = Lab::new();
    let work = Repository::new(&lab, "work");
    work.sh("git remote add origin https://me:secret@git.example/bank.git");
    work.set("host", "desk 1").set("performance", "true").commit("1", "By the clock").passes();
    let figures =
        r#"echo '[{"name": "pay", "testTime": 2, "throughput": 50}]' > "$SOAPSTONE_RESULTS""#;
    work.set("performance", &format!("{figures}; exit 1"));
    work.commit("2", "Too slow").passes().says("The commit stands");
    work.set("performance", "exit 1").commit("3", "Fails").passes().says("stage failed");
    work.set("performance", r#"echo '{' > "$SOAPSTONE_RESULTS""#);
    work.commit("4", "Garbled").passes().says("SOAPSTONE_RESULTS is wrong");
    work.set("performance", "true").commit("5", "Compile-Test: no").passes().says("not built");
    work.log();
    work.sh("echo 6 > file; git commit -anm Unverified");
    assert_eq!(work.log(), "build 6");

    let all = work.recordings();
    let subjects = Vec::from_iter(all.iter().map(|one| one["subject"].as_str().unwrap()));
    assert_eq!(subjects, ["By the clock", "Too slow", "Unverified"]);
    let commit = work.sh("git rev-parse HEAD~4");
    let link = format!("https://git.example/bank/commit/{commit}");
    let fields = ["commit", "position", "branch", "host", "stage", "link"].map(|key| &all[1][key]);
    assert_eq!(json!(fields), json!([commit, 2, "main", "desk 1", "performance", link]));
    let [timed, written, again] = [0, 1, 2].map(|index| &all[index]["measurements"][0]);
    assert!(timed["testTime"].is_f64() && timed["testTime"] == timed["totalTime"]);
    assert_eq!(json!([written["name"], written["testTime"]]), json!(["pay", 2.0]));
    assert!(timed["version"] == again["version"] && timed["version"] != written["version"]);
}

#[test]
fn hooks_at_once_and_clones_on_one_host_lose_no_result() {
    let lab = Lab::new();
    let clones = ["a", "b", "c", "d"].map(|name| Repository::new(&lab, name));
    clones[0].sh("git init -q --bare ../shared.git");
    // The first two write to one results repository, and the third is on their host too.
    for (clone, (host, results)) in
        clones.iter().zip([("one", "../ab"), ("one", "../ab"), ("one", "../c.git"), ("two", "")])
    {
        clone.set("host", host).set("results", results).set("performance", "true");
        clone.set("resultsRemote", "../shared.git").set("autoPush", "true");
    }
    let script = r#"for n in 1 2; do echo "$PWD $n" > file; git add file; git commit -m $n; done"#;
    for child in clones.each_ref().map(|clone| clone.command(script).spawn().unwrap()) {
        lab.finish(child).passes();
    }
    for clone in &clones {
        clone.sh("soapstone hooks push");
    }
    clones[0].attempt("soapstone hooks fetch").passes().says("one, two");
    assert_eq!(clones[0].recordings().len(), 8);
    assert_eq!(soapstone_hooks::read_results(&lab.path("shared.git")).unwrap().len(), 8);
    let branches = clones[0]
        .sh("cd ../shared.git; git fsck --strict >&2; git branch --format='%(refname:short)'");
    assert_eq!(branches, "soapstone-results/one\nsoapstone-results/two");

    clones[3].set("resultsRemote", "../missing").commit("3", "3").passes().says("stay here");
    clones[3].attempt("soapstone hooks push").exits(3);
    clones[3].set("results", "../schemas");
    clones[3].attempt("soapstone hooks measure").exits(2).says("neither a Git repository");
}

#[test]
fn trend_names_the_commit_from_what_the_hooks_kept() {
    let lab = Lab::new();
    let repository = Repository::new(&lab, "code");
    repository.attempt("soapstone trend").exits(2).says("no results here");
    repository.set("performance", r#"echo "{\"seconds\": $(cat file)}" > "$SOAPSTONE_RESULTS""#);
    for (at, seconds) in ["1.00", "1.01", "1.02", "1.50", "1.51"].into_iter().enumerate() {
        repository.commit(seconds, &format!("step-{at}")).passes();
    }
    let slow = repository.sh("git rev-parse --short=8 HEAD~1");
    let sources = ["", ".", ".git/soapstone/results.git"];
    for command in sources.map(|source| format!("soapstone trend {source}")).iter() {
        repository.attempt(command).exits(1).says(&format!("slower at {slow}  step-3"));
    }
    repository.set("results", ".");
    repository.attempt("soapstone trend .").exits(2);
}
