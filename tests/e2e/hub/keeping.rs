//! The builds that an agent keeps, and those that it must not.

use super::Teams;

const INSTALL: &str = r#"build: 'echo $component$version >> built; echo "$prefix" > "$prefix/path"; echo $version > "$prefix/$component"'"#;

/// One team with `app` on the external `base` and `lib`. `lib` has these keys.
fn team(lib: &str, test: &str) -> Teams {
    let teams = Teams::started(&["a"], &[]);
    let file = format!(
        "components:
  base: {{external: true, {INSTALL}}}
  lib: {{external: true, needs: base, {lib}}}
  app: {{needs: lib, test: '{test}'}}"
    );
    teams.declare("a", &file);
    teams.does("a", "publish base 1; publish lib 1");
    teams
}

/// Gives what has been built once each release is tested.
#[track_caller]
fn built_after(teams: &Teams, releases: &[&str]) -> String {
    for release in releases {
        teams.does("a", &format!("publish {release}"));
        teams.does("a", &format!("wait {} --timeout 2m", teams.id("a", "app")));
    }
    teams.lab.read("a/built").replace('\n', " ")
}

#[test]
fn only_what_is_new_is_built_until_the_agent_starts_again() {
    let test = r#"[ $(cat "$prefix/lib") = $SOAPSTONE_LIB_VERSION ]; [ $(cat "$prefix/path") = "$prefix" ]; mkdir "$prefix/tested""#;
    let teams = team(INSTALL, test);
    let agent = teams.agent("a");
    let built = built_after(&teams, &["app 1", "app 2", "lib 2", "base 2"]);
    assert_eq!(built, "base1 lib1 lib2 base2 lib2 ");
    teams.does("a", "publish app 3");
    teams.does("a", &format!("wait {} --timeout 2m", teams.id("a", "app")));
    teams.run("a", &format!("log {}", teams.id("a", "app"))).says("restored the kept build of");

    std::fs::remove_dir_all(teams.lab.path("a/.soapstone/hub/1/snapshots")).unwrap();
    assert_eq!(built_after(&teams, &["app 4"]), format!("{built}base2 lib2 "));
    drop(agent);
    teams.does("a", &format!("test {}", teams.id("a", "app")));
    assert_eq!(built_after(&teams, &[]), format!("{built}base2 lib2 base2 lib2 "));
}

#[test]
fn a_build_that_works_outside_its_prefix_runs_every_time() {
    for lib in ["build: 'echo lib$version >> built'", &format!("keep: false, {INSTALL}")] {
        let teams = team(lib, "true");
        let _agent = teams.agent("a");
        assert_eq!(built_after(&teams, &["app 1", "app 2"]), "base1 lib1 lib1 ");
    }
}

#[test]
fn the_builds_of_a_try_that_broke_are_not_trusted() {
    let teams = team(INSTALL, "if mkdir tried; then exit 75; fi");
    let _agent = teams.agent("a");
    assert_eq!(built_after(&teams, &["app 1", "app 2"]), "base1 lib1 base1 lib1 ");
}
