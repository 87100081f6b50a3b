//! Other people's hooks go on running, and are the same afterwards.

use super::Repository;
use crate::support::Lab;

/// Like many real hooks, it depends on its own name and on a file beside it.
const EARLIER: &str = r#". "$(dirname "$0")/helper"; echo "$word $(basename "$0")" >> "$LOG"
[ $# = 0 ] || { grep -q forbidden "$1" && exit 7; echo 'Change-Id: 1' >> "$1"; }"#;

fn with_hooks_in(work: &Repository, folder: &str) {
    for name in ["pre-commit", "commit-msg", "post-commit"] {
        work.script(&format!("{folder}/{name}"), EARLIER);
    }
    work.script(&format!("{folder}/helper"), "word=earlier");
}

#[test]
fn installing_twice_and_uninstalling_leaves_nothing() {
    let lab = Lab::new();
    let work = Repository::at(&lab, "work");
    work.attempt("GIT_CEILING_DIRECTORIES=$HOME soapstone hooks install")
        .exits(2)
        .says("no Git repository");
    let before = work.sh("git init -q; ls .git/hooks");
    work.attempt("soapstone hooks status").exits(1).says("none");
    work.set("corectness", "false")
        .sh("mkdir deep; cd deep; soapstone hooks install; soapstone hooks install");
    work.attempt("soapstone hooks status")
        .passes()
        .says("commit-msg, post-commit, post-merge")
        .says("did you mean `correctness`?");
    work.commit("1", "one").passes().says("nothing was tested");
    assert_eq!(work.sh("soapstone hooks uninstall; ls .git/hooks"), before);
    work.set("build", "false").commit("2", "two").passes();
}

#[test]
fn earlier_hooks_run_first_wherever_they_are() {
    for (folder, setting) in [
        (".git/hooks", "true"),
        ("tracked hooks", "git config core.hooksPath 'tracked hooks'"),
        ("../shared", "git config --global core.hooksPath '~/shared'"),
    ] {
        let lab = Lab::new();
        let work = Repository::at(&lab, "work [1]");
        work.sh(&format!("git init -qb main; {setting}"));
        with_hooks_in(&work, folder);
        work.note("build").note("performance").commit("1", "one").passes();
        let everything =
            || work.state() + &work.sh(&format!("cat .git/config; cksum '{folder}'/*"));
        let (before, alone) = (everything(), work.log());
        work.sh("soapstone hooks install; soapstone hooks install; soapstone hooks uninstall");
        assert_eq!(everything(), before);

        work.sh(&format!("soapstone hooks install; {setting}"));
        let all = "earlier pre-commit, earlier commit-msg, build, earlier post-commit, performance";
        work.commit("2", "two").passes();
        assert_eq!(work.log(), all, "{folder}");
        assert_eq!(work.sh("git log -1 --format=%B"), "two\nChange-Id: 1");
        work.sh("git worktree add -q ../linked");
        Repository::at(&lab, "linked").commit("3", "three").passes();
        assert_eq!(work.log(), all, "{folder}");
        work.attempt("echo forbidden > ../text; git hook run commit-msg -- ../text").exits(7);
        assert_eq!(work.log(), "earlier commit-msg");

        work.sh("soapstone hooks uninstall");
        work.commit("4", "four").passes();
        assert_eq!(work.log(), alone);
    }
}

#[test]
fn a_shared_folder_gives_other_repositories_no_stage() {
    let lab = Lab::new();
    let other = Repository::at(&lab, "other");
    with_hooks_in(&other, "../shared");
    other.sh("git config --global core.hooksPath ~/shared; git init -q");
    Repository::new(&lab, "work");
    other.set("build", "false").commit("1", "one").passes();
    assert_eq!(other.log(), "earlier pre-commit, earlier commit-msg, earlier post-commit");
}
