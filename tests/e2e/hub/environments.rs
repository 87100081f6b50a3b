//! Environments: stored and sent as differences, shared like results, and checked.

use std::fs;

use serde_json::json;

use super::Teams;
use crate::support::{Done, Message};

const LARGE: usize = 2 << 20;

fn noise(seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; LARGE];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

#[track_caller]
fn new_bytes(done: &Done) -> usize {
    let before = done.passes().out.split(" bytes were new").next().unwrap();
    before.rsplit(' ').next().unwrap().parse().unwrap()
}

/// Publishes a version of `lib`, and reports it with the folder `built`.
fn save(teams: &Teams, version: u32) -> (String, Done) {
    teams.lab.write("a/built/version", version.to_string());
    teams.does("a", &format!("publish lib {version}"));
    let id = teams.id("a", "lib");
    let done = teams.run("a", &format!("report {id} passed --environment built"));
    (id, done)
}

#[test]
fn only_differences_travel_and_only_to_the_teams_that_are_named() {
    let teams = Teams::started(&["a", "b", "c"], &[]);
    teams.declare("a", "components: {lib: {share: b}}");
    teams.lab.write("a/built/large", noise(1));
    let [(first, whole), (second, little)] = [1, 2].map(|version| save(&teams, version));
    assert!(new_bytes(&whole) > LARGE && new_bytes(&little) < LARGE / 4);
    assert!(new_bytes(&teams.run("b", &format!("restore {first} one"))) > LARGE);
    assert!(new_bytes(&teams.run("b", &format!("restore {second} two"))) < LARGE / 4);
    assert!(fs::read(teams.lab.path("b/two/large")).unwrap() == noise(1));
    assert_eq!(teams.lab.read("b/two/version"), "2");
    teams.run("b", &format!("restore {first} two")).exits(2).says("not empty");

    // Knowing its id, and naming it in a release or a result of one's own, opens nothing.
    let id = teams.piece("a", "lib")["environment"].as_str().unwrap().to_owned();
    teams.run("c", &format!("restore {second} one")).exits(2);
    teams.declare("c", "components: {own: {}}");
    teams.does("c", &format!("publish own 1 --source {id}"));
    let (_, taken) =
        teams.api("c", "takeWork", json!({"agent": "x", "piece": teams.id("c", "own")}));
    let report =
        json!({"work": taken["work"]["id"], "outcome": "passed", "environment": {"id": id}});
    let (status, refusal) = teams.api("c", "reportResult", report);
    assert!(status == 400 && refusal.to_string().contains(&id), "{refusal}");
    let fetch = |team| {
        teams.api(team, &format!("environments/{id}"), json!({"chunk": ["0"]})).1.to_string()
    };
    assert!(fetch("c").contains("that your team may see") && fetch("b").contains("no part of"));
}

#[test]
fn damage_is_refused_by_name_and_a_quota_holds_until_room_is_made() {
    let teams = Teams::started(&["a", "b"], &[]);
    teams.lab.soapstone(&["keys", "quota", "a", "--storage", "3MiB"]).passes();
    teams.declare("a", "components: {lib: {share: b}}");
    teams.lab.write("a/built/large", noise(1));
    let (first, saved) = save(&teams, 1);
    saved.passes();
    let files =
        fs::read_dir(teams.lab.path(".soapstone/services/hub/tenants/a/snapshots")).unwrap();
    let chunk = files.flatten().max_by_key(|file| file.metadata().unwrap().len()).unwrap();
    fs::write(chunk.path(), "something else").unwrap();
    let refused = teams.run("b", &format!("restore {first} one"));
    refused.exits(2).says("is damaged").says(chunk.file_name().to_str().unwrap());
    assert!(!teams.lab.path("b/one").exists() && !refused.err.contains("tenants"));
    let cut = teams.hub.send(&teams.keys["a"], Message::new("\x20abc").to("/api/chunks"));
    assert!(cut.status == 400 && cut.text().contains("damaged"), "{}", cut.text());

    teams.lab.write("a/built/large", noise(2));
    let (second, saved) = save(&teams, 2);
    saved.exits(2).says("past the quota of 3145728");
    teams.does("a", &format!("prune --keep 0; report {second} passed --environment built"));
    teams.run("b", &format!("restore {first} one")).exits(2).says("no environment");
    teams.does("b", &format!("restore {second} two"));
}

#[cfg(unix)]
#[test]
fn an_agent_restores_what_another_team_built_unless_it_names_that_teams_paths() {
    let teams = Teams::started(&["a", "b"], &[]);
    let build =
        r#"'echo "by a" > "$prefix/lib"; [ $version = 1 ] || echo "$prefix" > "$prefix/path"'"#;
    teams.declare("a", &format!("components: {{lib: {{share: b, save: true, build: {build}}}}}"));
    let (app, lib) =
        (r#"test: 'cat "$prefix/lib" >> used'"#, r#"build: 'echo "by b" > "$prefix/lib"'"#);
    teams.declare("b", &format!("components: {{app: {{needs: lib, {app}}}}}\nproviders: {{lib: {{restore: true, {lib}}}}}"));
    teams.does("b", "publish app 1");
    for version in [1, 2] {
        teams.does("a", &format!("publish lib {version}; agent --until-idle"));
        teams.does("b", "agent --until-idle");
    }
    assert_eq!(teams.lab.read("b/used"), "by a\nby b\n");
}
