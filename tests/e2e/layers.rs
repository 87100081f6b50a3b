//! What each crate must never depend on. docs/architecture.md gives the reasons.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde_json::Value;

use crate::support::items;

const CORES: &[&str] = &[
    "source",
    "soap",
    "contract",
    "template",
    "protocol",
    "wsse",
    "openapi",
    "arbiter",
    "inference",
    "yaml",
    "project",
    "author",
    "generate",
    "behaviour",
    "import",
    "diff",
    "matrix",
    "teams",
];
const SERVICES: &[&str] = &["runner", "scheduler", "executor", "reporter", "gateway", "hub"];
const IO: &[&str] = &[
    "tokio",
    "hyper",
    "actix-web",
    "sled",
    "async-nats",
    "process",
    "transport",
    "store",
    "engine",
];
/// Each crate, and those that it may not reach through any chain of dependencies.
const APART: &[(&str, &[&str])] = &[
    ("soap", &["contract"]),
    ("contract", &["template", "project"]),
    ("openapi", &["template", "project"]),
    ("wsse", &["contract"]),
    ("template", &["soap"]),
    ("yaml", &["project", "matrix"]),
    ("matrix", &["project", "process"]),
    ("inference", &["project"]),
    ("engine", &["inference"]),
    ("load", &["inference"]),
    ("builds", &["engine"]),
    ("report", &["project", "engine", "store"]),
    ("trend", &["hooks"]),
    ("hooks", &["engine"]),
    ("lsp", &["engine"]),
];

fn reaches(crates: &BTreeMap<String, Vec<String>>, from: &str, to: &str) -> bool {
    let mut open = vec![from];
    let mut seen = BTreeSet::new();
    while let Some(one) = open.pop() {
        let needs = crates.get(one).into_iter().flatten().map(String::as_str);
        open.extend(needs.filter(|needed| seen.insert(*needed)));
    }
    seen.contains(to)
}

#[test]
fn cores_do_no_io_and_services_do_not_know_each_other() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["metadata", "--no-deps", "--offline", "--format-version", "1"])
        .current_dir(env!("CARGO_MANIFEST_DIR"));
    let metadata: Value = serde_json::from_slice(&cargo.output().unwrap().stdout).unwrap();
    let name = |package: &Value| {
        package["name"].as_str().unwrap().trim_start_matches("soapstone-").to_owned()
    };
    let needs = |package: &Value| {
        items(&package["dependencies"])
            .iter()
            .filter(|one| one["kind"].is_null())
            .map(name)
            .collect()
    };
    let crates: BTreeMap<String, Vec<String>> =
        items(&metadata["packages"]).iter().map(|one| (name(one), needs(one))).collect();
    for (name, others) in CORES.iter().map(|core| (*core, IO)).chain(APART.iter().copied()) {
        assert!(crates.contains_key(name), "{name} is no crate");
        for other in others {
            assert!(!reaches(&crates, name, other), "{name} depends on {other}");
        }
    }
    for (name, needs) in
        crates.iter().filter(|(name, _)| !["soapstone", "properties"].contains(&name.as_str()))
    {
        assert!(
            !needs.iter().any(|needed| SERVICES.contains(&&**needed)),
            "{name} depends on a service"
        );
    }
}
