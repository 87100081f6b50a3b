//! Whether a version may be deployed, and who may know.

use expect_test::expect;
use soapstone_protocol::Locator;

use super::*;

fn deploy(lab: &mut Lab, name: &str, version: &str) {
    let (component, version) = (name.into(), Some(version.into()));
    lab.ok(name, Command::Deploy { component, version, environment: "live".into() });
}

fn live(component: &str, version: &str) -> Question {
    Question { environment: Some("live".into()), ..question(component, version) }
}

#[test]
fn untested_is_not_yes_and_a_broken_user_is_no() {
    let mut lab = Lab::tested(&["lib", "app: lib"], |_| Coverage::default());
    lab.release("lib", None);
    let (decision, reasons) = lab.ask("lib", &question("lib", "2"));
    assert_eq!(decision, Decision::Unknown);
    expect![[r#"
        lib 2 is untested, and waits for an agent: it has no coverage
        app 1 on lib 2 is untested, and waits for a provider's result
    "#]]
    .assert_eq(&reasons);
    lab.drain(|name, _| if name == "app" { failed(&[]) } else { passed() });
    let (decision, reasons) = lab.ask("lib", &question("lib", "2"));
    assert_eq!(decision, Decision::No);
    expect![[r#"
        app 1 on lib 2 failed, as tested by app: it broke
        lib 2 passed, as tested by lib
    "#]]
    .assert_eq(&reasons);
    assert!(lab.told().contains(&"lib Failed app".into()));
    assert_eq!(lab.ask("lib", &question("lib", "1")).0, Decision::Yes);
    assert_eq!(
        lab.ask("lib", &Question { ignore: vec!["app".into()], ..question("lib", "2") }).0,
        Decision::Yes
    );
    assert!(lab.hub.can_i_deploy("lib", &question("lib", "3")).is_err());
    assert!(lab.hub.can_i_deploy("lib", &live("lib", "1")).is_err());
}

#[test]
fn an_environment_is_asked_with_what_runs_there() {
    let mut lab = Lab::tested(&["lib", "app: lib"], |_| Coverage::default());
    deploy(&mut lab, "app", "1");
    assert_eq!(
        lab.ask("app", &live("app", "1")),
        (Decision::No, "app 1 needs lib, which is not deployed to live\n".into())
    );
    deploy(&mut lab, "lib", "1");
    lab.release("app", None);
    lab.release("lib", None);
    // Only the new application copes with the new library.
    lab.drain(|name, work| {
        if name == "app" && work.parts[0].version > work.parts[1].version {
            failed(&[])
        } else {
            passed()
        }
    });
    assert_eq!(lab.ask("lib", &question("lib", "2")).0, Decision::Yes);
    assert_eq!(lab.ask("lib", &live("lib", "2")).0, Decision::No);
    assert_eq!(lab.ask("app", &live("app", "2")).0, Decision::Yes);
    deploy(&mut lab, "app", "2");
    assert_eq!(lab.ask("lib", &live("lib", "2")).0, Decision::Yes);

    lab.release("lib", None);
    lab.pass_all();
    deploy(&mut lab, "lib", "3");
    assert_eq!(lab.ask("app", &live("app", "1")).0, Decision::Unknown);
    lab.ok("app", Command::Verify(live("app", "1")));
    let facts = lab.journal.len();
    lab.ok("app", Command::Verify(live("app", "1")));
    assert_eq!(lab.journal.len(), facts);
    assert_eq!(lab.pass_all(), ["app1 lib3 All"]);
    assert_eq!(lab.ask("app", &live("app", "1")).0, Decision::Yes);
}

#[test]
fn an_external_component_is_tested_only_through_its_users() {
    let mut lab = Lab::of([Component { external: true, ..component("swift") }]);
    assert_eq!(lab.ask("swift", &question("swift", "1")).0, Decision::Unknown);
    lab.ok("app", Command::Register(vec![component("app: swift")]));
    lab.release("app", None);
    let used = |_: &str, _: &Work| Report { coverage: lcov("swift", &[("t", &[1])]), ..passed() };
    assert_eq!(lab.drain(used), ["app1 swift1 All"]);
    assert_eq!(lab.ask("swift", &question("swift", "1")).0, Decision::Yes);

    lab.release("swift", edit(9, 1, 1));
    assert_eq!(lab.ask("swift", &question("swift", "2")).0, Decision::Unknown);
    assert_eq!(lab.ask("app", &question("app", "1")).0, Decision::Yes);
    lab.ok("app", Command::Take { agent: "agent".into(), piece: lab.newest("app").id });
    lab.report("app", passed());
    assert_eq!(lab.ask("swift", &question("swift", "2")).0, Decision::Yes);
}

#[test]
fn a_deployed_version_counts_after_its_component_has_dropped_the_need() {
    let mut lab = Lab::tested(&["lib", "app: lib"], |_| Coverage::default());
    deploy(&mut lab, "lib", "1");
    assert!(lab.ask("lib", &live("lib", "1")).1.contains("app is not deployed to live"));
    deploy(&mut lab, "app", "1");
    lab.ok("app", Command::Register(vec![component("app")]));
    lab.release("app", None);
    lab.release("lib", None);
    lab.pass_all();
    let (decision, reasons) = lab.ask("lib", &live("lib", "2"));
    assert_eq!(decision, Decision::Unknown);
    assert!(reasons.starts_with("app 1 in live was released when it needed lib"), "{reasons}");
    deploy(&mut lab, "app", "2");
    assert_eq!(lab.ask("lib", &live("lib", "2")).0, Decision::Yes);
}

/// All that a team can learn, while the hidden component passes or fails.
fn learnt(team: &str, hidden: &str, passes: bool) -> String {
    let share = |name: &str| match name {
        _ if name != hidden => vec!["*".into()],
        _ => ["low", "mid", "top"]
            .into_iter()
            .filter(|&other| other != team)
            .map(String::from)
            .collect(),
    };
    let graph = ["low", "mid: low", "top: mid"].map(component);
    let mut lab = Lab::of(graph.map(|one| Component { share: share(&one.name), ..one }));
    let log = Locator("log".into());
    while lab.offer(hidden, &[hidden]).is_none() {
        for below in ["low", "mid"].into_iter().filter(|&below| below != hidden) {
            assert!(lab.offer(team, &[hidden]).is_none());
            lab.offer(below, &[below]).into_iter().for_each(|_| lab.report(below, passed()));
        }
    }
    lab.now += 1;
    lab.report(
        hidden,
        Report { log: Some(log.clone()), ..if passes { passed() } else { failed(&[]) } },
    );
    assert!(lab.hub.may_read(hidden, &log) && !lab.hub.may_read(team, &log));
    let piece = lab.newest(hidden).id;
    assert!(
        lab.hub.piece(team, &piece).is_err()
            && lab.hub.results(team, Some(hidden), None, 9).is_err()
    );
    assert!(lab.send(team, Command::Subscribe { piece }).is_err());
    let notices: Vec<_> = lab.notices.iter().filter(|notice| notice.team == team).collect();
    let answers = ["low", "mid", "top"].map(|name| lab.ask(team, &question(name, "1")));
    format!(
        "{notices:?} {answers:?} {:?}",
        Overview { teams: Vec::new(), ..lab.hub.overview(team) }
    )
}

#[test]
fn a_result_that_is_not_shared_makes_no_difference_to_what_a_team_sees() {
    assert_eq!(learnt("low", "top", true), learnt("low", "top", false));
    assert!(
        learnt("low", "top", true).contains("the results of top are not shared with the team low")
    );
    // `mid` may see that `low` failed, and is blocked by it. To `top` it only waits.
    let seen = learnt("top", "low", false);
    assert!(
        !["Failed", "Blocked", "it broke", "(No,", "time: 1"]
            .iter()
            .any(|word| seen.contains(word)),
        "{seen}"
    );
}

#[test]
fn a_private_provider_holds_no_one_up_and_strangers_see_nothing() {
    let private = |line| Component { share: Vec::new(), ..component(line) };
    let mut lab = Lab::of([private("lib"), private("app: lib"), private("other")]);
    assert_eq!(lab.offer("app", &["lib", "app"]).unwrap().parts.len(), 2);
    let names = |team| {
        lab.hub.overview(team).components.into_iter().map(|node| node.name).collect::<Vec<_>>()
    };
    assert_eq!(
        [names("app"), names("lib"), names("other")],
        [vec!["lib", "app"], vec!["lib", "app"], vec!["other"]]
    );
    let refusal = lab.hub.versions("other", "lib").unwrap_err();
    assert_eq!(refusal.to_string(), "there is no component `lib`; choose from: other");
}

#[test]
fn only_a_team_that_the_owner_names_may_need_a_component() {
    let lib = Component { share: vec!["a".into()], users: vec!["b".into()], ..component("lib") };
    let private = |line| Component { share: Vec::new(), ..component(line) };
    let mut lab = Lab::of([lib, private("a: lib"), private("b: lib")]);
    let refusal = lab.send("c", Command::Register(vec![component("c: lib")])).unwrap_err();
    assert!(refusal.to_string().contains("names the team `c` in neither"), "{refusal}");
    assert!(lab.hub.versions("b", "lib").is_ok() && lab.hub.versions("c", "lib").is_err());
}
