//! Releases that are noticed: at a contract's address, and in a real Git repository.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::Teams;
use crate::support::{Message, Server, eventually};

fn git(folder: &Path, line: &str) -> Vec<u8> {
    let mut git = Command::new("git");
    git.env("GIT_CONFIG_GLOBAL", "/dev/null").env_remove("GIT_DIR").current_dir(folder);
    let done =
        git.args(["-c", "user.name=A", "-c", "user.email=a@example.com"]).args(line.split(' '));
    let done = done.output().unwrap();
    assert!(done.status.success(), "{line}: {}", String::from_utf8_lossy(&done.stderr));
    done.stdout
}

/// A repository that holds the lab's contract.
fn repository(teams: &Teams) -> PathBuf {
    for name in ["shop.wsdl", "schemas/shop.xsd", "schemas/goods.xsd"] {
        teams.lab.write(&format!("origin/{name}"), teams.lab.read(name));
    }
    git(&teams.lab.path("origin"), "init -q");
    teams.lab.path("origin")
}

fn tag(origin: &Path, name: &str) {
    for line in
        ["add -A", "commit -q --allow-empty -m change", &format!("tag -a -m release {name}")]
    {
        git(origin, line);
    }
}

fn names(teams: &Teams, component: &str) -> Vec<String> {
    teams.versions("a", component).iter().map(|one| one["name"].as_str().unwrap().into()).collect()
}

#[test]
fn a_contract_at_an_address_is_released_when_its_meaning_changes() {
    let teams = Teams::started(&["a"], &[]);
    let folder = teams.lab.path("");
    let site = Server::start(move |request| {
        Message::new(fs::read(folder.join(&request.line[5..])).unwrap())
    });
    let watch = format!("{{wsdl: 'http://127.0.0.1:{}/shop.wsdl', every: 1s}}", site.port);
    teams.declare("a", &format!("components: {{shop: {{external: true, watch: {watch}}}}}"));
    eventually(|| names(&teams, "shop").len() == 1);
    let replace = |name: &str, old: &str, new: &str| {
        teams.lab.write("next", teams.lab.read(name).replace(old, new));
        fs::rename(teams.lab.path("next"), teams.lab.path(name)).unwrap();
    };
    replace("shop.wsdl", "\n  <", "\n<!-- moved -->\t<");
    let looks = || site.requests().iter().filter(|one| one.line.ends_with("wsdl")).count();
    let before = looks();
    eventually(|| looks() >= before + 2);
    assert_eq!(names(&teams, "shop").len(), 1);
    replace("schemas/shop.xsd", r#""total""#, r#""sum""#);
    eventually(|| names(&teams, "shop").len() == 2);
}

#[test]
fn the_hub_notices_new_tags_over_http() {
    let mut teams = Teams::started(&["a"], &[]);
    let origin = repository(&teams);
    ["v0.9", "v1.9"].iter().for_each(|name| tag(&origin, name));
    let served = origin.clone();
    let site = Server::start(move |request| match request.line.strip_prefix("GET /raw/") {
        Some(path) => Message::new(git(&served, &format!("show {}", path.replacen('/', ":", 1)))),
        None => {
            let references = git(&served, "upload-pack --stateless-rpc --advertise-refs .");
            Message::new([b"001e# service=git-upload-pack\n0000".into(), references].concat())
        }
    });
    let at = format!("http://127.0.0.1:{}", site.port);
    let watch =
        format!("{{git: '{at}/shop.git', contract: '{at}/raw/{{tag}}/shop.wsdl', every: 1s}}");
    teams.declare("a", &format!("components: {{shop: {{watch: {watch}}}}}"));
    eventually(|| names(&teams, "shop") == ["1.9"]);
    teams.hub.kill();
    ["v1.10-rc1", "nightly", "v1.10"].iter().for_each(|name| tag(&origin, name));
    teams.hub.start(&teams.lab);
    eventually(|| names(&teams, "shop") == ["1.9", "1.10-rc1", "1.10"]);
    let (latest, head) = (teams.versions("a", "shop").remove(2), git(&origin, "rev-parse HEAD"));
    assert_eq!(latest["source"], str::from_utf8(&head).unwrap().trim());
    assert!(latest["contract"].is_string());
}

#[test]
fn the_hub_reads_only_what_its_operator_allows() {
    let other = Server::start(|_| Message::new(""));
    let elsewhere = format!("http://127.0.0.1:{}/x", other.port);
    let target = elsewhere.clone();
    let allowed = Server::start(move |_| Message::new("").status(302).with("location", &target));
    let mut teams = Teams::new(&["a"], &["--allow", &format!("127.0.0.1:{}", allowed.port)]);
    teams.hub.on_every_address().start(&teams.lab);
    let watch = |watch| {
        teams
            .api("a", "registerComponents", json!({"component": [{"name": "x", "watch": watch}]}))
            .0
    };
    let own = repository(&teams).display().to_string();
    for key in ["git", "wsdl"] {
        assert_eq!(watch(json!({key: elsewhere})), 403);
        for address in [&*own, &format!("file://{own}"), "ext::true", "--upload-pack=true"] {
            assert_eq!(watch(json!({key: address})), 400, "{address}");
        }
        assert_eq!(watch(json!({key: format!("http://127.0.0.1:{}/x", allowed.port)})), 200);
        eventually(|| teams.run("a", "status").out.contains("may not reach"));
    }
    assert_eq!(teams.api("a", "setWebhooks", json!({"webhook": [{"url": elsewhere}]})).0, 403);
    assert!(other.requests().is_empty());
}

#[cfg(unix)]
#[test]
fn an_agent_sends_a_tags_diff_and_runs_only_the_samples_whose_lines_it_touches() {
    let teams = Teams::started(&["a"], &[]);
    let origin = repository(&teams);
    let lines = |changed: usize| {
        (1..=40).map(|line| format!("{line} {}\n", line == changed)).collect::<String>()
    };
    let trace = |name: &str, hit: [u8; 2]| {
        format!("TN:{name}\nSF:lib.c\nDA:5,{}\nDA:30,{}\nend_of_record\n", hit[0], hit[1])
    };
    teams.lab.write("a/trace", trace("early", [1, 0]) + &trace("late", [0, 1]));
    let file = r#"
components:
  lib:
    test: 'true'
    watch: {git: ../origin, contract: shop.wsdl, diff: true, ignore: '*.md'}
  app:
    needs: lib
    test: |
      echo "$SOAPSTONE_LIB_VERSION" $(cat "${SOAPSTONE_ONLY:-/dev/null}") >> ran
      cp trace "$SOAPSTONE_SCRATCH/lib.info"
    lcov: {lib: "${SOAPSTONE_SCRATCH}/lib.info"}
"#;
    teams.declare("a", file);
    teams.does("a", "publish app 1");
    for (version, file, text) in
        [(1, "lib.c", lines(0)), (2, "lib.c", lines(30)), (3, "README.md", lines(0))]
    {
        teams.lab.write(&format!("origin/{file}"), text);
        tag(&origin, &format!("v{version}"));
        teams.does("a", &format!("agent --until-idle; can-i-deploy lib {version}"));
    }
    assert_eq!(teams.lab.read("a/ran"), "1\n2 late\n");
}
