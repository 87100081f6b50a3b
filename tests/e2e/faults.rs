//! A full disk, a folder that cannot be written, a damaged store and a closed pipe.
#![cfg(target_os = "linux")]

mod damage;
mod mounts;
mod output;
mod room;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::support::{Done, Lab, Server, state, total};

/// The release whose stored files are used.
const RELEASE: &str = "0.1.0";

/// Runs a line of `sh` in the lab, where `soapstone` is the executable.
fn sh(lab: &Lab, line: &str) -> Done {
    let line = format!("soapstone() {{ \"$0\" \"$@\"; }}; {line}");
    let mut command = std::process::Command::new("sh");
    command.args(["-c", &line, env!("CARGO_BIN_EXE_soapstone")]).current_dir(lab.path(""));
    command.env_remove("SOAPSTONE_STATE").stdin(Stdio::null());
    lab.finish(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
}

/// Every file below a folder, with its content.
fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let below = |path: PathBuf| match fs::read(&path) {
        Ok(content) => BTreeMap::from([(path, content)]),
        Err(_) => files(&path),
    };
    paths.flat_map(below).collect()
}

/// A project with so many samples, whose service has state.
fn stateful(samples: usize) -> (Lab, Server) {
    let mut lab = Lab::new();
    let shop = lab.deploy_with("shop", "state: {set: set, get: get, reset: reset}", |request| {
        if request.text().contains("ask") { total(1) } else { state(0) }
    });
    lab.write("ids.csv", String::from_iter((0..=samples).map(|id| format!("id{id}\n"))));
    let step = "{call: ask, request: {id: '${id0}'}}";
    lab.scenarios(&format!(
        "s: {{samples: ids.csv, given: {{shop: {{total: 1}}}}, steps: [{step}]}}"
    ));
    (lab, shop)
}
