//! Which configurations a release makes, who tests them, and what is refused.

use expect_test::expect;

use super::*;

const LEASE: Time = 30_000;

fn shared_library() -> Lab {
    let mut lab = Lab::tested(&["lib", "fast: lib", "slow: lib"], |_| Coverage::default());
    for (team, team_micros) in [("fast", 80), ("slow", 120), ("lib", 10)] {
        lab.ok(team, Command::Benchmark { team_micros, hub_micros: 100 });
        lab.offer(team, &["lib", team]);
    }
    lab.release("lib", None);
    lab
}

fn holders(lab: &Lab) -> Vec<&str> {
    ["fast", "slow", "lib"].into_iter().filter(|team| lab.held(team).is_some()).collect()
}

#[test]
fn the_history_of_figure_4_gives_21_configurations_for_a() {
    let graph = ["G", "E: G", "F: G", "B: E", "C: E", "D: F", "A: D B|C"];
    let (mut lab, mut all) = (Lab::tested(&graph, |_| Coverage::default()), Vec::new());
    for name in "B C D E F F B D E F E F".split(' ') {
        lab.release(name, None);
        all.extend(lab.pass_all());
    }
    let sorted = |line: &String| {
        let mut words: Vec<&str> = line.trim_end_matches(" All").split(' ').collect();
        words.sort_unstable();
        words.join(" ")
    };
    let of_a: Vec<String> = all.iter().filter(|line| line.starts_with('A')).map(sorted).collect();
    assert_eq!((of_a.len(), all.len()), (21, 43));
    expect![[r#"
        A1 B2 D1 E1 F1 G1
        A1 C2 D1 E1 F1 G1
        A1 B2 D2 E1 F1 G1
        A1 C2 D2 E1 F1 G1
        A1 B2 D2 E2 F1 G1
        A1 C2 D2 E2 F1 G1"#]]
    .assert_eq(&of_a[..6].join("\n"));
}

#[test]
fn a_shared_piece_goes_once_to_the_quickest_user_and_its_users_follow() {
    let mut lab = shared_library();
    assert_eq!(holders(&lab), ["fast"]);
    assert_eq!(lab.told(), ["fast Affected fast", "slow Affected slow", "fast Assigned lib"]);
    let environment = Some(soapstone_protocol::Locator("built".into()));
    lab.report("fast", Report { environment: environment.clone(), ..passed() });
    assert_eq!(holders(&lab), ["fast", "slow"]);
    assert_eq!(lab.held("slow").unwrap().parts[0].environment, environment);
}

#[test]
fn work_moves_to_the_next_team_and_at_last_to_the_owner() {
    let mut lab = shared_library();
    lab.report("fast", Report { summary: "no disk".into(), ..Report::default() });
    assert_eq!(holders(&lab), ["slow"]);
    let work = lab.held("slow").unwrap().id;
    lab.wait(LEASE - 1);
    lab.offer("fast", &["lib"]);
    lab.offer("lib", &["lib"]);
    // An offer that does not hold the work does not renew its lease.
    lab.ok(
        "slow",
        Command::Offer { agent: "agent".into(), tests: vec!["lib".into()], holding: None },
    );
    lab.wait(1);
    assert_eq!(holders(&lab), ["lib"]);
    let late = lab.send("slow", Command::Report(Report { work, ..passed() }));
    assert_eq!(
        late,
        Err(Refusal::Conflict(format!("work {work} was taken back: its agent went silent")))
    );
}

#[test]
fn failures_outweigh_speed() {
    let mut lab = shared_library();
    lab.report("fast", Report::default());
    lab.report("slow", passed());
    ["fast", "slow"].into_iter().for_each(|team| lab.report(team, passed()));
    // 0.8 / (1 - 1.1 / 4) is still below 1.2 / (1 - 0.1 / 4), and 0.8 / (1 - 2.1 / 5) is not.
    lab.release("lib", None);
    assert_eq!(holders(&lab), ["fast"]);
    lab.report("fast", Report::default());
    lab.report("slow", failed(&[]));
    lab.release("lib", None);
    assert_eq!(holders(&lab), ["slow"]);
}

#[test]
fn a_held_lease_lasts_and_survives_a_restart() {
    let mut lab = shared_library();
    let work = lab.held("fast");
    for _ in 0..5 {
        lab.wait(LEASE - 1);
        assert_eq!(lab.offer("fast", &["lib"]), work);
    }
    lab.now += 10 * LEASE;
    lab.hub = lab.replayed();
    lab.wait(LEASE - 1);
    assert_eq!(lab.held("fast"), work);
    lab.wait(1);
    assert_eq!(lab.held("fast"), None);
}

#[test]
fn a_team_that_cannot_run_a_suite_pauses_and_tries_again() {
    let mut lab = Lab::of([component("app")]);
    for _ in 0..3 {
        lab.offer("app", &["app"]).unwrap();
        lab.report("app", Report { summary: "no disk".into(), ..Report::default() });
    }
    assert!(lab.told().contains(&"app Stuck app".into()));
    assert_eq!(lab.newest("app").reason, "app could not test it: no disk");
    assert_eq!(lab.offer("app", &["app"]), None);
    lab.wait(LEASE);
    assert!(lab.offer("app", &["app"]).is_some());
}

#[test]
fn others_may_wait_or_test_anyway_and_a_fault_is_believed() {
    let mut lab = shared_library();
    let piece = lab.newest("lib").id;
    lab.ok("slow", Command::Subscribe { piece: piece.clone() });
    lab.ok("lib", Command::Take { agent: "agent".into(), piece: piece.clone() });
    assert_eq!(lab.newest("lib").teams, ["fast", "lib"]);
    lab.told();
    lab.report("lib", failed(&[]));
    assert_eq!(
        lab.told(),
        ["lib Failed lib", "slow Failed lib", "fast Blocked fast", "slow Blocked slow"]
    );
    lab.report("fast", passed());
    assert_eq!(lab.newest("lib").status, Status::Failed);
    lab.ok("lib", Command::Take { agent: "agent".into(), piece });
    lab.report("lib", passed());
    assert_eq!(holders(&lab), ["fast", "slow"]);
    assert!(lab.ask("lib", &question("lib", "2")).1.contains("after it had failed for lib"));
}

#[test]
fn an_unaffected_user_is_asked_only_when_no_one_else_comes() {
    let mut lab = Lab::tested(&["lib", "app: lib"], |_| lcov("lib", &[("t", &[1])]));
    lab.release("lib", edit(9, 1, 1));
    assert_eq!(lab.offer("app", &["lib"]), None);
    assert_eq!(lab.told(), [""; 0]);
    lab.wait(10 * LEASE);
    assert!(lab.offer("app", &["lib"]).is_some());
}

#[test]
fn a_new_need_makes_new_configurations() {
    let mut lab = Lab::tested(&["db", "lib", "app: lib"], |_| Coverage::default());
    lab.ok("lib", Command::Register(vec![component("lib: db")]));
    assert_eq!(lab.pass_all(), ["lib1 db1 All", "app1 lib1 db1 All"]);
}

#[test]
fn mistakes_are_refused_by_name_and_change_nothing() {
    let mut lab = shared_library();
    let release = |component: &str, version: &str, source: Option<&str>| {
        let (component, version, source) =
            (component.into(), version.into(), source.map(String::from));
        Command::Release(Release { component, version, source, ..Release::default() })
    };
    let register = |line| Command::Register(vec![component(line)]);
    let choices = (0..9).flat_map(|at| [format!("x{at}"), format!("y{at}")]);
    let wide = (0..9).fold("wide:".to_owned(), |line, at| format!("{line} x{at}|y{at}"));
    let (work, piece, facts) =
        (lab.held("fast").unwrap().id, lab.newest("lib").id, lab.journal.len());
    let refusals = [
        ("lib", release("lbi", "3", None)),
        ("fast", release("lib", "3", None)),
        ("lib", release("lib", "2", Some("other"))),
        ("lib", release("lib", "3\n", None)),
        ("lib", register("lib: fast")),
        ("lib", register("lib: nothing")),
        ("fast", register("lib")),
        ("lib", Command::Register(choices.chain([wide]).map(|line| component(&line)).collect())),
        (
            "lib",
            Command::Deploy {
                component: "lib".into(),
                version: Some("9".into()),
                environment: "live".into(),
            },
        ),
        ("slow", Command::Report(Report { work, ..passed() })),
        ("slow", Command::Report(Report { work: 99, ..passed() })),
        ("stranger", Command::Take { agent: "agent".into(), piece }),
    ];
    let refusals = refusals.map(|(team, command)| lab.send(team, command).unwrap_err().to_string());
    expect![[r#"
        there is no component `lbi`; did you mean `lib`?
        `lib` belongs to another team than `fast`
        `lib` 2 was released already with another source; give this one a new version
        "3\n" cannot name a version: a name is one line of 1 to 200 bytes, with no space at its ends
        there is a cycle: lib needs fast needs lib
        `lib` needs `nothing`, but there is no component `nothing`; choose from: fast, lib, slow
        `lib` belongs to another team than `fast`
        the choices below `wide` make more than the limit of 256 configurations
        `lib` has no version `9`; its latest is `2`
        work 4 was not given to the team `slow`
        there is no work 99
        only its owner and its users may test lib 2"#]]
    .assert_eq(&refusals.join("\n"));
    lab.ok("lib", release("lib", "2", None));
    lab.ok("lib", register("lib"));
    assert_eq!((lab.journal.len(), lab.hub.overview("lib").components.len()), (facts, 3));
    lab.report("fast", passed());
    let facts = lab.journal.len();
    lab.ok("fast", Command::Report(Report { work, ..passed() }));
    assert!(lab.send("fast", Command::Report(Report { work, ..failed(&[]) })).is_err());
    assert_eq!(lab.journal.len(), facts);
}
