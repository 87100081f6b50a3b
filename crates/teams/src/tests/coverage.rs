//! Which samples a change touches.

use soapstone_diff::{Change, Direction, Effect, Usage, Verdict};

use super::*;

fn two_tests(_: &str) -> Coverage {
    lcov("lib", &[("low", &[10]), ("high", &[30]), ("other", &[40])])
}

fn library() -> Lab {
    Lab::tested(&["lib", "app: lib"], |name| {
        if name == "app" { two_tests(name) } else { Coverage::default() }
    })
}

/// The samples that a diff touches, or why all are.
fn touched(info: &str, diff: &str) -> String {
    let mut coverage = Coverage::default();
    coverage.add_lcov("lib", info, "a.info").unwrap();
    let changes =
        Changes { source: Some(Patch::parse(diff, "a.diff").unwrap()), ..Changes::default() };
    coverage.follow("lib", &changes).map_or_else(|why| why, |all| Vec::from_iter(all).join(" "))
}

fn diff(name: &str, at: u32, removed: usize, added: usize) -> String {
    format!(
        "diff --git a/{name} b/{name}\nindex 1..2 100644\n--- a/{name}\n+++ b/{name}\n{}",
        hunk(at, removed, added)
    )
}

const INFO: &str = "TN:one\nSF:/ci/src/a.c\nFN:10,f\nFN:20,g\nDA:10,1\nDA:12,1\nDA:14,0\nDA:20,0\nDA:22,0\nend_of_record\n\
    TN:two\nSF:/ci/src/a.c\nFN:10,f\nFN:20,g\nDA:10,0\nDA:20,3,sum\nDA:22,1\nend_of_record\n\
    SF:/ci/src/./b.c\nDA:5,1\nDA:7,0\nDA:9,0\nend_of_record\n";

#[test]
fn an_edit_touches_its_function_and_what_is_unknown_touches_all() {
    let renamed = "diff --git a/src/b.c b/src/c d.c\nsimilarity index 100%\nrename from src/b.c\nrename to src/c d.c\n";
    let added = "diff --git a/src/n.c b/src/n.c\nnew file mode 100644\n--- /dev/null\n+++ b/src/n.c\n@@ -0,0 +1 @@\n+x\n";
    let plain =
        format!("--- old/src/a.c\t2024-01-01\n+++ new/src/a.c\t2024-01-02\n{}", hunk(21, 1, 1));
    for (diff, expected) in [
        (diff("src/a.c", 14, 1, 1), "one"),
        (diff("src/a.c", 21, 0, 3), "two"),
        (diff("src/a.c", 17, 0, 3), "one two"),
        (diff("src/a.c", 3, 1, 1), "coverage says nothing of line 3 of src/a.c"),
        (diff("src/b.c", 7, 1, 1), ""),
        (diff("src/b.c", 6, 0, 1), "two"),
        (diff("src/b.c", 8, 0, 1), ""),
        (diff("Makefile", 1, 1, 1), "no coverage knows Makefile"),
        (diff("other/src/a.c", 14, 1, 1), "no coverage knows other/src/a.c"),
        (diff("src/b.c", 8, 0, 9) + "-- \n2.39\n" + &diff("src/b.c", 18, 1, 1), ""),
        (renamed.into(), "two"),
        (added.into(), "no coverage knows src/n.c"),
        ("--- a/src/b.c\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n".into(), "two"),
        (
            "diff --git a/logo.png b/logo.png\nBinary files a/logo.png and b/logo.png differ\n"
                .into(),
            "no coverage knows logo.png",
        ),
        ("Only in new/src: n.c\n".into(), "no coverage knows new/src/n.c"),
        (plain, "two"),
    ] {
        assert_eq!(touched(INFO, &diff), expected, "{diff}");
        let windows = |text: &str| format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
        let info = windows(&INFO.replace("/ci", "C:/ci").replace('/', "\\"));
        assert_eq!(touched(&info, &windows(&diff)), expected, "{diff}");
    }
}

#[test]
fn context_and_quoted_names_are_read_as_git_writes_them() {
    let info = "TN:t\nSF:src/é.c\nDA:3,1\nDA:4,0\nend_of_record\n";
    let header = "diff --git \"a/src/\\303\\251.c\" \"b/src/\\303\\251.c\"\n--- \"a/src/\\303\\251.c\"\n+++ \"b/src/\\303\\251.c\"\n";
    assert_eq!(
        touched(info, &format!("{header}@@ -1,4 +1,4 @@ f()\n a\n\n--- b\n+++ b\n c\n")),
        "t"
    );
    assert_eq!(
        touched(
            info,
            &format!("{header}@@ -2,3 +2,3 @@\n a\n b\n-c\n\\ No newline\n+d\n\\ No newline\n")
        ),
        ""
    );
}

#[test]
fn a_file_that_could_be_either_of_two_is_unknown() {
    let info = "SF:/ci/a/util.c\nDA:1,0\nend_of_record\nSF:/ci/b/util.c\nDA:1,0\nend_of_record\nSF:/ci/b/x.c\nDA:1,0\nend_of_record\nSF:/ci/y.c\nDA:1,0\nend_of_record\n";
    assert_eq!(touched(info, &diff("util.c", 1, 1, 1)), "no coverage knows util.c");
    assert_eq!(touched(info, &diff("x.c", 1, 1, 1)), "no coverage knows x.c");
    assert_eq!(touched(info, &diff("b/util.c", 1, 1, 1)), "");
}

#[test]
fn damaged_files_are_refused_with_their_line() {
    let lcov =
        |text: &str| Coverage::default().add_lcov("lib", text, "a.info").unwrap_err().place.line;
    assert_eq!(
        [lcov("SF:a\nDA:x,1\n"), lcov("TN:\nSF:a\nDA:1,1\n"), lcov("<xml/>"), lcov("")],
        [2, 2, 1, 0]
    );
    let patch = |text: &str| Patch::parse(text, "a.diff").unwrap_err().place.line;
    let start = "--- a\n+++ a\n@@ -1,2 +1,2 @@\n-x\n";
    assert_eq!(
        [
            patch(start),
            patch(&format!("{start}-y\n+x\n+y\n+z\n")),
            patch("@@ -1 +1 @@\n"),
            patch("")
        ],
        [3, 3, 1, 0]
    );
}

#[test]
fn lines_move_with_each_release() {
    let mut lab = library();
    lab.release("lib", edit(3, 0, 5));
    lab.release("lib", edit(20, 2, 0));
    lab.release("lib", edit(30, 1, 1));
    assert_eq!(lab.pass_all(), ["lib2 All", "lib3 All", "lib4 All"]);
    assert_eq!(lab.newest("app").status, Status::Inherited);
    lab.release("lib", edit(33, 1, 1));
    assert_eq!(lab.pass_all()[1], "app1 lib5 Only([high])");
    // It gave no coverage this time, so nothing is known of that sample any more.
    lab.release("lib", edit(25, 1, 1));
    assert_eq!(
        lab.drain(|_, _| Report { coverage: lcov("lib", &[("high", &[2])]), ..passed() })[1],
        "app1 lib6 Only([high])"
    );
    lab.release("lib", edit(15, 1, 1));
    assert!(lab.pass_all().contains(&"app1 lib7 Only([low])".into()));
}

#[test]
fn missing_or_stale_coverage_tests_everything() {
    let mut lab = library();
    lab.release("lib", None);
    assert_eq!(lab.pass_all()[1], "app1 lib2 All");
    lab.release("lib", edit(3, 1, 1));
    assert_eq!(lab.pass_all()[1], "app1 lib3 All");

    let mut lab = library();
    lab.release("lib", edit(3, 1, 1));
    let changes = Some(Changes { since: "1".into(), contract: None, source: edit(3, 1, 1) });
    lab.ok(
        "lib",
        Command::Release(Release {
            component: "lib".into(),
            version: "3".into(),
            changes,
            ..Release::default()
        }),
    );
    assert_eq!(lab.pass_all()[2], "app1 lib3 All");
}

#[test]
fn only_a_pass_is_inherited() {
    let mut lab = library();
    let break_app = |samples: &'static [&str]| {
        move |name: &str, _: &Work| if name == "app" { failed(samples) } else { passed() }
    };
    lab.release("lib", edit(10, 1, 1));
    lab.drain(break_app(&["high"]));
    lab.release("lib", edit(3, 1, 1));
    assert_eq!(lab.drain(break_app(&[]))[1], "app1 lib3 Only([high, low])");
    lab.release("lib", edit(3, 1, 1));
    assert_eq!(lab.pass_all()[1], "app1 lib4 All");

    // Nor is one inherited on a provider that failed, or kept when it is withdrawn.
    let mut lab = library();
    let first = lab.newest("app").id;
    lab.release("lib", edit(3, 1, 1));
    lab.drain(|_, _| failed(&[]));
    assert_eq!(lab.newest("app").status, Status::Blocked);
    lab.release("lib", edit(5, 1, 1));
    assert_eq!((lab.pass_all().len(), lab.newest("app").status), (1, Status::Inherited));
    lab.ok("app", Command::Take { agent: "agent".into(), piece: first });
    lab.report("app", failed(&[]));
    assert!(lab.newest("app").status.is_open());
}

#[test]
fn a_pass_of_some_samples_falls_with_the_pass_of_the_rest() {
    let mut lab = library();
    lab.release("lib", edit(3, 1, 1));
    let inherited = lab.newest("app").id;
    lab.release("lib", edit(10, 1, 1));
    assert_eq!(lab.pass_all()[2], "app1 lib3 Only([low])");
    lab.ok("app", Command::Take { agent: "agent".into(), piece: inherited });
    assert_eq!(lab.ask("lib", &question("lib", "3")).0, Decision::Yes);
    lab.report("app", failed(&["high"]));
    assert_eq!(lab.ask("lib", &question("lib", "3")).0, Decision::Unknown);
    assert_eq!(lab.pass_all(), ["app1 lib3 Only([high, low])"]);
    assert_eq!(lab.replayed().results("app", None, None, 9), lab.hub.results("app", None, None, 9));
}

#[test]
fn coverage_from_an_environment_that_is_far_behind_is_stale() {
    let mut lab = library();
    for name in ["lib", "app"] {
        let (component, version) = (name.into(), Some("1".into()));
        lab.ok(name, Command::Deploy { component, version, environment: "live".into() });
    }
    lab.release("app", None);
    for count in 1..=33 {
        lab.release("lib", edit(3, 0, 1));
        let is_run = lab.pass_all().iter().any(|work| work.starts_with("app1"));
        assert_eq!(is_run, count == 33);
    }
}

#[test]
fn what_only_one_part_of_a_suite_measured_is_not_known() {
    let mut coverage = lcov("lib", &[("one", &[1])]);
    coverage.merge(lcov("db", &[("one", &[1])]));
    coverage.join(lcov("lib", &[("two", &[2])]));
    assert_eq!([coverage.samples("lib").count(), coverage.samples("db").count()], [2, 0]);
}

#[test]
fn an_own_release_skips_only_the_samples_known_to_be_untouched() {
    let mut lab = Lab::tested(&["lib"], two_tests);
    lab.release("lib", edit(10, 1, 1));
    assert_eq!(lab.pass_all(), ["lib2 Except([high, other])"]);
    for (select, expected) in [(Granularity::Suite, 2), (Granularity::Off, 3)] {
        let mut lab = library();
        lab.ok("app", Command::Register(vec![Component { select, ..component("app: lib") }]));
        lab.release("lib", edit(3, 1, 1));
        lab.release("lib", edit(10, 1, 1));
        let done = lab.pass_all();
        assert_eq!((done.len() - 1, done.last().unwrap().as_str()), (expected, "app1 lib3 All"));
    }
}

#[test]
fn a_contract_change_touches_the_samples_that_use_its_field() {
    let mut coverage = Coverage::default();
    for (component, sample, operation, field) in [
        ("lib", "pay/1", "pay", "pay/memo"),
        ("lib", "pay/2", "pay", "pay/amount"),
        ("lib", "pay/3", "pay", "pay/amount"),
        ("app", "idle/1", "ping", "ping"),
    ] {
        let mut usage = Usage::default();
        usage.field(operation, Direction::Request, field);
        coverage.add_usage(component, sample, usage);
    }
    let text = serde_json::to_string(&coverage).unwrap();
    assert!(text.contains(r#""ids":["pay/2","pay/3"]"#));
    assert_eq!(serde_json::from_str::<Coverage>(&text).unwrap(), coverage);
    let change = |field: &str| {
        let (operations, fields) = (vec!["pay".into()], vec![field.into()]);
        let request = Some(Effect {
            verdict: Verdict::Breaking,
            reason: String::new(),
            operations,
            fields,
            example: None,
        });
        Change {
            subject: field.into(),
            what: "was removed".into(),
            old: None,
            new: None,
            request,
            response: None,
        }
    };
    for (field, expected) in [
        ("date", "was not run, and inherits the pass of app 1 on lib 1"),
        ("memo", "samples that did not have to run inherit the pass of app 1 on lib 1"),
    ] {
        let mut lab = Lab::tested(&["lib", "app: lib"], |_| coverage.clone());
        lab.release_with("lib", Some(vec![change(field)]), None);
        assert_eq!(lab.pass_all()[0], "lib2 All");
        let (decision, reasons) = lab.ask("lib", &question("lib", "2"));
        assert!(decision == Decision::Yes && reasons.contains(expected), "{reasons}");
        assert!(reasons.contains("lib gave no diff, so only its own suite checks"), "{reasons}");
    }
    for (contract, source, expected) in [
        (vec![change("date")], None, None),
        (vec![change("memo")], None, Some("app1 lib2 Only([pay/1])")),
        (vec![], None, Some("app1 lib2 All")),
        (vec![change("date")], edit(1, 1, 1), Some("app1 lib2 Only([pay/1, pay/2, pay/3])")),
    ] {
        let mut lab = Lab::tested(&["lib", "app: lib"], |_| coverage.clone());
        lab.release_with("lib", Some(contract), source);
        assert_eq!(lab.told().len(), usize::from(expected.is_some()));
        assert_eq!(lab.pass_all().get(1).map(String::as_str), expected);
    }
}
