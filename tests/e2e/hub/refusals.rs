//! Bad input is refused by name, and changes nothing.

use expect_test::expect;
use serde_json::json;

use super::Teams;
use crate::support::Lab;
use crate::support::services::together;

#[test]
fn unknown_versions_cycles_and_other_teams_work_are_refused_by_name() {
    let teams = Teams::started(&["a", "b"], &[]);
    teams.declare("a", "components: {lib: {share: b}}");
    teams.declare("b", "components: {app: {needs: lib}}");
    teams.does(
        "a",
        "publish lib 1.10 --contract ../shop.wsdl; publish lib 1.10 --contract ../shop.wsdl",
    );
    for line in [
        "can-i-deploy lib 1.1",
        "deployed lib 1.1 --to test",
        "results lib 1.1",
        "results --on lib=1.1",
    ] {
        teams.run("a", line).exits(2).says("1.1").says("1.10");
    }
    teams.run("a", "can-i-deploy lbi 1.10").exits(2).says("did you mean `lib`?");
    teams.run("a", "publish lib 1.10").exits(2).says("released already");
    teams.run("a", "publish lib $(x)").exits(2).says("$(x)");
    teams.run("a", "publish lib 2 --contract out").exits(2).says("out");
    teams.run("a", "publish lib 2 --diff ../shop.wsdl").exits(2).says("diff");
    teams.run("b", "publish lib 2").exits(2).says("`lib`");
    teams.run("b", "status --team a").exits(2).says("this key is of the team `b`, not `a`");
    teams
        .lab
        .write("a/soapstone-team.yaml", "components: {lib: {needs: tool}, tool: {needs: lib}}");
    teams.run("a", "register").exits(2).says("cycle").says("tool");
    assert_eq!(teams.versions("a", "lib").len(), 1);

    let (_, offered) = teams.api("a", "offerWork", json!({"agent": "one", "tests": ["lib"]}));
    let work = &offered["work"]["id"];
    let (status, refusal) =
        teams.api("b", "reportResult", json!({"work": work, "outcome": "passed"}));
    assert_eq!(
        (status, &refusal["message"]),
        (403, &json!(format!("work {work} was not given to the team `b`")))
    );
    teams.run("a", "can-i-deploy lib 1.10").exits(3);
    assert_eq!(teams.hub.api("", "getStatus", json!({})).0, 401);

    // A contract that is sent can name no file of the hub's.
    let include = teams.lab.path("schemas/goods.xsd");
    let schema = format!(
        r#"<schema xmlns="http://www.w3.org/2001/XMLSchema"><include schemaLocation="{}"/></schema>"#,
        include.display()
    );
    let file = json!({"path": "a.xsd", "content": soapstone_host::encode(schema.as_bytes())});
    let (status, refusal) = teams.api(
        "a",
        "publishRelease",
        json!({"component": "lib", "version": "3", "contract": {"file": [file]}}),
    );
    assert!(status == 400 && refusal.to_string().contains("no such file"), "{refusal}");
}

#[test]
fn every_mistake_in_a_teams_file_is_shown_with_its_line() {
    let lab = Lab::new();
    let file = "team: Ledger
hub: hub.example
components:
  a b: {}
  app:
    need: [lib]
    select: samples
    share: [payments, All Teams]
    watch: {git: 'https://git.example/app', tags: v, diff: true}
providers:
  app: {save: maybe}
notify: {format: xml}
";
    lab.write("soapstone-team.yaml", file);
    expect![[r#"
        soapstone-team.yaml:1: error: `Ledger` is no name for a team
          help: a team has the name of its tenant: up to 64 small letters, digits, `-` and `_`
        soapstone-team.yaml:2: error: this address is wrong: it does not start with http:// or https://
        soapstone-team.yaml:4: error: `a b` is no name for a component
          help: use up to 100 letters, digits, `.`, `_` and `-`, and begin with a letter or a digit
        soapstone-team.yaml:6: error: a component has no key `need`
          help: did you mean `needs`?
        soapstone-team.yaml:7: error: `select` cannot be `samples`
          help: did you mean `sample`?
        soapstone-team.yaml:8: error: `All Teams` is no name for a team
          help: a team has the name of its tenant: up to 64 small letters, digits, `-` and `_`
        soapstone-team.yaml:9: error: `diff` goes only with `by: agent`
        soapstone-team.yaml:9: error: `tags` needs one `*`, for the version
          help: such as `v*`
        soapstone-team.yaml:11: error: `app` is among the team's own components already
        soapstone-team.yaml:11: error: `save` is true or false, not `maybe`
        soapstone-team.yaml:12: error: `format` cannot be `xml`
          help: choose from: json, soap
        soapstone-team.yaml:12: error: a webhook has either `url` or `env`
    "#]].assert_eq(&lab.soapstone(&["hub", "register", "--check"]).exits(2).err);
    lab.write("soapstone-team.yaml", "components:\n  app: {needs: lib, test: make}");
    lab.soapstone(&["hub", "agent"])
        .exits(2)
        .says("yaml:2: error: `app` needs `lib`, which has no commands");
}

#[cfg(unix)]
#[test]
fn the_hub_is_one_of_the_services_in_one_process_and_without_keys_goes_by_the_file() {
    let lab = Lab::new();
    let all = together(&lab, &[]);
    lab.write(
        "soapstone-team.yaml",
        format!("team: a\nhub: {}\ncomponents: {{lib: {{test: 'true'}}}}", all.url()),
    );
    for words in [
        &["register"][..],
        &["publish", "lib", "1"],
        &["agent", "--until-idle"],
        &["can-i-deploy", "lib", "1"],
    ] {
        lab.soapstone(&[&["hub"], words].concat()).passes();
    }
    lab.soapstone(&["hub", "results", "lib", "--team", "b"]).exits(2);
    drop(all);
    lab.soapstone(&["hub", "can-i-deploy", "lib", "1"]).exits(3).says("the hub cannot be reached");
}
