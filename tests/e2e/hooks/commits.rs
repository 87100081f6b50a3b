//! What `commit-msg` tests, and what it keeps.

use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Repository;
use crate::support::{Lab, eventually, total};

#[test]
fn a_first_commit_is_refused_and_kept_and_then_passes() {
    let lab = Lab::new();
    let work = Repository::new(&lab, "it's a $(repository)");
    work.note("correctness").note("performance").sh("echo broken > file; git add file");
    let before = work.state();
    work.attempt(
        "git commit --author='Other <other@example.test>' --date='1700000000 +0100' \
         -m '#7 Add $(touch pwned) `x`' -m Größe",
    )
    .exits(1)
    .says("the build stage failed")
    .says("Compile-Test: no");
    assert_eq!((work.log(), work.state()), ("build broken".into(), before));
    let (kept, fields) = (work.kept(), "--date=raw --format='%an %ae %ad [%P] %B'");
    let made = "Other other@example.test 1700000000 +0100 [] #7 Add $(touch pwned) `x`\n\nGröße";
    assert_eq!(work.sh(&format!("git log {fields} {kept}")), made);
    assert_eq!(work.sh(&format!("git show {kept}:file")), "broken");

    work.sh(&format!("echo mended > file; git commit -aC {kept}"));
    assert_eq!(work.log(), "build mended, correctness, performance");
    assert_eq!(work.sh(&format!("git log {fields}")), made);
    work.sh("git fsck --strict");
}

#[test]
fn only_what_is_staged_is_tested() {
    let lab = Lab::new();
    let work = Repository::new(&lab, "work");
    work.set("correctness", r#"echo $(ls) >> "$LOG""#);
    work.sh("echo 1 > file; touch gone other; git add .; git commit -m one");
    work.log();
    work.sh("echo good > file; git rm -q gone; git add file; echo broken > file
             touch untracked intended; git add -N intended; git commit -m staged");
    assert_eq!(work.log(), "build good, file other");

    work.sh("echo staged > other; git add other");
    for (options, files) in [("-a", "file\nintended\nother"), ("file", "file")] {
        let before = work.state();
        work.attempt(&format!("git commit -m refused {options}")).exits(1);
        assert_eq!((work.log(), work.state()), ("build broken".into(), before));
        let kept = work.kept();
        assert_eq!(work.sh(&format!("git diff --name-only HEAD {kept}")), files);
        work.sh(&format!("git branch -D {kept}"));
    }

    work.sh("git add file; echo good > file");
    let before = work.state();
    work.attempt("git commit -m 'staged is broken'").exits(1);
    assert_eq!((work.log(), work.state()), ("build broken".into(), before));
}

#[test]
fn an_amended_commit_keeps_its_parents() {
    let lab = Lab::new();
    let work = Repository::new(&lab, "work");
    work.commit("1", "one").passes();
    work.commit("2", "two").passes();
    work.sh("echo broken > file; git add file");
    let before = work.state();
    work.attempt("git commit --amend -m again").exits(1).says("git commit --amend -c");
    let kept = work.kept();
    assert_eq!(work.sh(&format!("git log --format=%s {kept}")), "again\none");
    assert_eq!(work.state(), before);
    work.sh("echo 3 > file; git commit -a --amend --no-edit");
    assert_eq!(work.sh("git log --format=%s"), "two\none");
    assert_eq!(work.log(), "build 1, build 2, build broken, build 3");
}

#[test]
fn a_merge_is_tested_as_a_whole_and_a_rebase_is_not_measured() {
    let lab = Lab::new();
    let work = Repository::new(&lab, "work");
    work.commit("1", "base").passes();
    work.sh("git switch -qc side; touch a; git add a; git commit -m a
             git switch -q main; touch b; git add b; git commit -m b; git branch before");
    work.note("performance").set("correctness", "! test -e a -a -e b").log();
    work.attempt("git merge side -m Join").exits(1).says("the correctness stage failed");
    let kept = work.kept();
    assert_eq!(work.sh(&format!("git rev-parse {kept}^@")), work.sh("git rev-parse main side"));
    assert_eq!(work.sh(&format!("git log -1 --format=%s {kept}")), "Join");
    work.sh("git commit -m 'Join, Correctness-Test: no'");
    assert_eq!(work.sh("git rev-parse HEAD^@"), work.sh(&format!("git rev-parse {kept}^@")));
    assert_eq!(work.log(), "build 1, build 1, performance");

    work.set("correctness", "true").sh("git switch -qc again before; git merge side -m Join");
    assert_eq!(work.log(), "build 1, performance");
    work.sh("git switch -qc behind before; git merge again; git switch -q side; git rebase before");
    assert_eq!(work.log(), "");
}

#[test]
fn a_linked_working_tree_is_tested_and_a_stage_cannot_reach_it() {
    let lab = Lab::new();
    let work = Repository::new(&lab, "work");
    work.commit("1", "one").passes();
    work.sh(r#"git tag v1; git worktree add -qb 'a$(touch${IFS}x);"b' ../linked"#);
    let stage = r#"echo "$SOAPSTONE_BRANCH $(git describe --tags --abbrev=0)" >> "$LOG"
                   git rm -qrf .; git commit -qm wiped; git branch stray; false"#;
    work.set("correctness", stage).log();
    let linked = Repository::at(&lab, "linked");
    linked.sh("echo 2 > file");
    let before = [work.state(), linked.state()];
    linked.attempt("git commit -am two").exits(1);
    assert_eq!([work.state(), linked.state()], before);
    assert_eq!(work.log(), r#"build 2, a$(touch${IFS}x);"b v1"#);
    assert!(work.kept().starts_with(r#"soapstone-debug/a$(touch${IFS}x);"b-"#));
    assert_eq!(work.sh("git branch --list stray"), "");
    linked.set("correctness", "true").sh("git commit -am two");
    assert_eq!(work.log(), "build 2");
}

#[test]
fn builds_are_incremental_and_keywords_override_the_settings() {
    let lab = Lab::new();
    let work = Repository::new(&lab, "work");
    let build = r#"if [ out -nt same ]; then echo again; else echo afresh; fi >> "$LOG"
                   touch -t 203701010000 out; ls -i same >> inodes; test $(uniq inodes | wc -l) = 1"#;
    work.set("build", build).note("correctness").note("performance").note("parallel");
    work.sh("touch same");
    let check = |message: &str, expected: &str| {
        work.commit(message, message).passes();
        assert_eq!(work.log(), expected, "{message}");
    };
    check("one", "afresh, correctness, performance");
    check("two (performance-test: PARALLEL)", "again, correctness, parallel");
    check("three\n\nCompile-Test: clean\nCorrectness-Test: no", "afresh, performance");
    work.set("compileTest", "false").set("performanceTest", "Performance-Test: no");
    check("four", "correctness");
    check("five\n\nCompile-Test: yes\nPerformance-Test: yes", "again, correctness, performance");

    work.script(
        "../editor",
        r#"{ printf 'six\n# Correctness-Test: no\n'; cat "$1"; } > "$1.new"; mv "$1.new" "$1""#,
    );
    work.sh("echo Correctness-Test: no > file; GIT_EDITOR=../editor git commit -av");
    assert_eq!(work.log(), "correctness");
    work.set("correctnessTest", "perhaps").sh("echo Compile-Test: what > file");
    work.attempt("GIT_EDITOR=../editor git commit -av").exits(1).says("soapstone.correctnessTest");
    let kept = work.kept();
    assert_eq!(work.sh(&format!("git log -1 --format=%B {kept}; git branch -qD {kept}")), "six");
    work.attempt("GIT_EDITOR=true git commit -a").exits(1).says("empty commit message");
    work.commit("7", "seven\n\nCompile-Test: maybe")
        .exits(1)
        .says("`Compile-Test: maybe`; write yes, clean or no");
    assert_eq!(work.sh(&format!("git show {}:file", work.kept())), "7");
    assert_eq!(work.log(), "");
}

#[test]
fn ctrl_c_ends_the_stage_and_loses_nothing() {
    let lab = Lab::new();
    let work = Repository::new(&lab, "work");
    work.commit("1", "one").passes();
    // A process in the background, as a service that a stage has started would be.
    let stage = r#"(trap 'echo tidied >> "$LOG"; exit' TERM; touch "$LOG.started"
                    while :; do sleep 0.1; done) & wait"#;
    work.set("correctness", stage).sh("echo 2 > file; touch new; git add new");
    let before = work.state();
    let commit =
        work.command("exec git commit -am 'A long message'").process_group(0).spawn().unwrap();
    eventually(|| lab.path("log.started").exists());
    work.sh(&format!("kill -s INT -- -{}", commit.id()));
    // This waits for every process that holds the output.
    lab.finish(commit).says("the commit is refused: interrupted");
    assert_eq!((work.log(), work.state()), ("build 1, build 2, tidied".into(), before));
    assert_eq!(work.sh(&format!("git log -1 --format=%s {}", work.kept())), "A long message");

    work.set("correctness", "sleep 600").set("timeout", "1s");
    work.attempt("git commit -am slow").exits(1).says("longer than soapstone.timeout");
}

#[test]
fn a_sparse_checkout_is_tested_whole_with_its_submodules() {
    let lab = Lab::new();
    let (work, inner) = (Repository::new(&lab, "work"), Repository::at(&lab, "inner"));
    inner.sh("git init -q; echo inner > part; git add .; git commit -m inner");
    work.sh("mkdir far; echo far > far/part; git -c protocol.file.allow=always submodule add ../inner near/inner");
    work.commit("1", "one").passes();
    work.set("correctness", r#"cat far/part near/inner/part >> "$LOG""#).log();
    work.sh("git sparse-checkout set --cone near; test ! -e far; echo edited > near/inner/part");
    work.commit("2", "two\n\nCompile-Test: clean").passes();
    assert_eq!(work.log(), "build 2, far, inner");
}

#[test]
fn a_project_is_run_with_what_changed_and_with_its_history() {
    let is_wrong = Arc::new(AtomicBool::new(false));
    let seen = is_wrong.clone();
    let (mut lab, _shop) = Lab::of(move |_| total(if seen.load(Ordering::SeqCst) { 8 } else { 7 }));
    lab.declare("till", "virtual: true");
    lab.steps("{call: shop.ask, request: {id: 1}, response: {total: 7}}");
    let work = Repository::new(&lab, "work");
    work.set("performanceTest", "no").set("till.path", "lib/*.java");
    work.sh("mkdir tests; cp -R ../soapstone.yaml ../shop.wsdl ../schemas tests");
    work.commit("1", "one").passes().says("soapstone run ./tests/soapstone.yaml (changed: shop)");
    for (edit, changed) in [
        ("echo '<!-- -->' >> tests/schemas/goods.xsd", "(changed: shop)"),
        ("mkdir -p src/Till; touch src/Till/a,b", "(changed: till)"),
        ("mkdir lib; touch lib/Cash.java; git mv src/Till src/shop", "(changed: shop, till)"),
        ("touch lib/notes", "soapstone.yaml\n"),
    ] {
        work.sh(edit);
        work.commit("1", "edit").passes().says(changed);
    }
    is_wrong.store(true, Ordering::SeqCst);
    work.commit("2", "two").exits(1).says("/askResponse/total");
    is_wrong.store(false, Ordering::SeqCst);
    work.set("correctness", r#"soapstone run tests "$@" --json "$HOME/report.json""#);
    let done = work.commit("3", "three\n\nCompile-Test: clean");
    assert_eq!(done.passes().json["samples"][0]["reason"], "It failed last time.");
    assert_eq!(work.sh("git status --porcelain --ignored"), "");
}

#[test]
fn a_revert_and_a_cherry_pick_are_tested_once_git_has_made_them() {
    let lab = Lab::new();
    let work = Repository::new(&lab, "work");
    work.note("correctness").note("performance").commit("one", "one").passes();
    work.sh("echo broken > file; git commit --no-verify -am break");
    work.commit("mended", "mend").passes();
    work.sh("git tag mended");
    work.log();
    work.attempt("git revert --no-edit HEAD").says("the build stage failed").says("commit stands");
    assert_eq!(work.log(), "build broken");
    work.sh("git cherry-pick mended");
    assert_eq!(work.log(), "build mended, correctness, performance");
    work.sh("git revert --no-edit mended mended^");
    assert_eq!(work.log(), "build one, correctness");
}

#[test]
fn a_commit_with_several_projects_does_not_pass_untested() {
    let lab = Lab::new();
    let work = Repository::new(&lab, "work");
    work.sh("mkdir a b; touch a/soapstone.yaml b/soapstone.yaml");
    work.commit("one", "one").exits(1).says("git config soapstone.project");
    work.note("correctness").commit("one", "one").passes();
}
