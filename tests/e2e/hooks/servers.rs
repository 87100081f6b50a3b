//! Pushes to a bare repository.

use serde_json::json;

use super::Repository;
use crate::support::services::together;
use crate::support::{Lab, total};

const ODD: &str = r#"a'$(touch${IFS}$HOME/pwned)`false`;"%j"#;

fn pair<'a>(lab: &'a Lab, options: &str) -> (Repository<'a>, Repository<'a>) {
    let (work, server) = (Repository::at(lab, "work"), Repository::at(lab, "it's %j.git"));
    server.sh(&format!("git init -qb main --bare; soapstone hooks install {options}"));
    work.sh(r#"git init -qb main; git remote add origin "../it's %j.git""#);
    (work, server)
}

#[test]
fn a_push_is_measured_and_a_debug_branch_is_refused() {
    let lab = Lab::new();
    let (work, server) = pair(&lab, "");
    for name in ["pre-receive", "post-receive"] {
        server.script(
            &format!("hooks/{name}"),
            r#"echo "$(basename "$0") $(cut -d' ' -f3)" >> "$LOG""#,
        );
    }
    server
        .note("build")
        .set("parallel", r#"echo "$(cat file) $*" >> "$LOG""#)
        .set("lib.path", "lib");
    server.sh("soapstone hooks install --refuse-debug");
    work.commit("1", "one").passes();
    work.sh("git push origin main; mkdir lib; touch lib/a");
    let earlier = "pre-receive refs/heads/main, post-receive refs/heads/main";
    assert_eq!(work.log(), format!("{earlier}, build, 1 "));
    work.commit("2", "two").passes();
    work.commit("3", "three\n\nPerformance-Test: no").passes();
    work.attempt("git push origin main").passes().says("recorded");
    assert_eq!(work.log(), format!("{earlier}, build, 3 --changed=lib"));
    let all = server.recordings();
    let fields = Vec::from_iter(all.iter().map(|one| json!([one["subject"], one["stage"]])));
    assert_eq!(fields, [json!(["one", "parallel"]), json!(["three", "parallel"])]);

    work.set("build", "false").sh("soapstone hooks install");
    work.commit("4", "four").exits(1);
    work.attempt("git push --all origin").exits(1).says("takes no debug branch").says(&work.kept());
    server.set("parallel", "false");
    work.attempt("git push origin main:topic").passes().says("The push stands");
    server.set("branches", "release/*").note("parallel").log();
    work.sh("git tag v1; git push origin v1 :topic main:other");
    assert!(!work.log().contains("parallel"));
    assert_eq!(server.sh("git branch --format='%(refname:short)'"), "main\nother");
    assert_eq!(server.recordings().len(), 2);
}

#[test]
fn a_pushed_project_runs_only_on_a_gateway_and_never_its_commands() {
    let (lab, shop) = Lab::of(|_| total(7));
    let (work, server) = pair(&lab, "");
    let push = |steps: &str| {
        lab.steps(steps);
        work.attempt("cp -R ../soapstone.yaml ../shop.wsdl ../schemas .; git add .; git commit -m x; git push origin main")
    };
    let command = format!("{{run: 'touch {}'}}", lab.path("ran").display());
    let call = "{call: shop.ask, request: {id: 1}, response: {total: 7}}";
    push(&format!("{command}, {call}")).passes().says("was not measured");
    let gateway = together(&lab, &[]);
    server.set("gateway", &gateway.url());
    push(&format!("{call}, {command}")).passes().says("The push stands");
    work.sh("ln -s ~/schemas outside");
    lab.scenarios(&format!("s: {{samples: outside/rows.csv, steps: [{call}]}}"));
    lab.write("schemas/rows.csv", "id\n1\n");
    work.attempt("cp ../soapstone.yaml .; git add .; git commit -m x; git push origin main")
        .says("not a file of the commit");
    assert!(
        !lab.path("ran").exists() && shop.requests().is_empty() && server.recordings().is_empty()
    );

    push(&call.replace("id: 1", "id: '${env(EMAIL, hidden)}'")).passes().says("recorded");
    assert_eq!(Vec::from_iter(shop.requests().iter().map(|one| one.field("id"))), ["hidden"]);
    assert!(server.recordings()[0]["measurements"][0]["testTime"].is_f64());
    drop(gateway);
    push(&format!("{call}, {call}")).passes().says("The push stands");
    assert_eq!(shop.requests().len(), 1);
}

/// `sbatch` is a stand-in that keeps the script, to run it after the push as a queue would.
#[test]
fn a_batch_job_measures_its_own_commit_later() {
    let lab = Lab::new();
    let (work, server) = pair(&lab, "");
    work.script(
        "../bin/sbatch",
        r#"cat >> "$HOME/job$(ls "$HOME" | grep -c job)"; echo "$5|$6" >> "$LOG"; echo "$3" > "$HOME/output"; echo '41;west'"#,
    );
    server.set("slurm", "true").set("sbatch", "-N2 --comment='a b'").set("host", "cluster");
    server.set("parallel", r#"echo "$(cat file) $SOAPSTONE_BRANCH" >> "$LOG""#);
    for content in ["1", "2"] {
        work.commit(content, content).passes();
        let mut push = work.command(r#"PATH="$HOME/bin:$PATH" git push origin "main:$BRANCH""#);
        lab.finish(push.env("BRANCH", ODD).spawn().unwrap()).passes().says("SLURM job 41 ");
    }
    assert_eq!(work.log(), "-N2|--comment=a b, -N2|--comment=a b");
    work.sh("cd /; sh ~/job0; sh ~/job1");
    assert_eq!(work.log(), format!("1 {ODD}, 2 {ODD}"));
    let last = &server.recordings()[1];
    assert_eq!(json!([last["host"], last["branch"]]), json!(["cluster", ODD]));
    assert!(!lab.path("pwned").exists());
    // SLURM expands `%` in the whole path of a log.
    assert!(lab.read("output").ends_with("/it's %%j.git/soapstone/jobs/%j.log\n"));
}
