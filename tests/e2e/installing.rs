//! Completions, manual pages, and what packaging asks of the repository.

use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::support::Lab;

/// The commands that the help of one lists.
fn commands(lab: &Lab, words: &[&str]) -> Vec<String> {
    let help = lab.soapstone(&[words, &["--help"]].concat()).out;
    let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = lines.map_while(|line| line.split_whitespace().next());
    names.filter(|name| *name != "help").map(Into::into).collect()
}

#[test]
fn a_command_s_help_opens_with_its_line_in_the_list() {
    let lab = Lab::new();
    let list = lab.soapstone(&["--help"]).out;
    for name in commands(&lab, &[]) {
        let own = lab.soapstone(&[&name, "--help"]).out;
        let listed = list.lines().find_map(|line| line.strip_prefix(&format!("  {name} ")));
        assert_eq!(own.lines().next(), listed.map(str::trim));
    }
}

#[test]
fn every_shell_gets_every_command() {
    let lab = Lab::new();
    let names = [commands(&lab, &[]), commands(&lab, &["hub"])].concat();
    assert!(names.contains(&"can-i-deploy".into()));
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let done = lab.soapstone(&["completions", shell]);
        names.iter().fold(done.passes().says("skip-tag"), |done, name| done.says(name));
    }
    lab.soapstone(&["completions", "csh"]).exits(2).says("possible values: bash");
}

#[test]
fn every_command_has_a_page_with_its_options_and_the_exit_codes() {
    let lab = Lab::new();
    lab.soapstone(&["manual", "--out", "man/man1"]).passes();
    let below = commands(&lab, &["matrix"]).into_iter().map(|name| format!("matrix-{name}"));
    for name in commands(&lab, &[]).into_iter().chain(below) {
        let page = lab.read(&format!("man/man1/soapstone-{name}.1"));
        assert!(page.contains(&format!(".TH SOAPSTONE-{} 1 \"\" ", name.to_uppercase())), "{page}");
        assert!(page.contains(".TP\n.B 1\na test failed\n"), "{page}");
    }
    assert_eq!(lab.soapstone(&["manual"]).passes().out, lab.read("man/man1/soapstone.1"));
    let page = lab.soapstone(&["manual", "matrix", "run"]);
    page.passes().says("soapstone matrix run").says(r"\-\-state").says("SOAPSTONE_STATE");
    lab.soapstone(&["manual", "matrix", "plam"]).exits(2).says("did you mean `plan`?");
    lab.soapstone(&["manual", "--out", "shop.wsdl"]).exits(2).says("cannot write shop.wsdl");
}

/// Windows gives the first thread 1 MiB.
#[cfg(unix)]
#[test]
fn the_command_line_is_read_on_a_small_stack() {
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", r#"ulimit -s 256; exec "$0" hub --help"#, env!("CARGO_BIN_EXE_soapstone")]);
    assert!(shell.output().unwrap().status.success());
}

/// The files that `cargo install --git` looks among.
fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap());
    let seen = entries.filter(|entry| {
        let name = entry.file_name();
        name != "target" && !name.to_string_lossy().starts_with('.')
    });
    let all = |path: PathBuf| if path.is_dir() { files(&path) } else { vec![path] };
    seen.flat_map(|entry| all(entry.path())).collect()
}

/// Whether a path from a source file leaves the folder that its package carries.
fn leaves(source: &Path, path: &str) -> bool {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let is_package =
        |folder: &Path| folder.join("Cargo.toml").exists() || folder == top.join("src");
    let depth = source.ancestors().skip(1).position(is_package).unwrap();
    Path::new(path).components().filter(|part| *part == Component::ParentDir).count() > depth
}

#[test]
fn no_crate_includes_a_file_that_its_package_lacks() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    assert!(leaves(&top.join("crates/host/src/lib.rs"), "../../../wsdl/hub.wsdl"));
    assert!(leaves(&top.join("src/main.rs"), "../docs/commands.md"));
    let folders = ["src", "crates", "services", "examples", "schemas", "wsdl"];
    let all = folders.into_iter().flat_map(|folder| files(&top.join(folder)));
    for source in all.filter(|path| path.extension().is_some_and(|end| end == "rs")) {
        let text = fs::read_to_string(&source).unwrap();
        for start in ["include_str!(", "include_bytes!(", "include!(", "#[path"] {
            for path in text.split(start).skip(1).filter_map(|rest| rest.split('"').nth(1)) {
                assert!(!leaves(&source, path), "{} includes {path}", source.display());
            }
        }
    }
}

/// With a second one, `cargo install --git URL` would ask for a name.
#[test]
fn only_one_package_has_a_binary() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let has_binary = |manifest: &PathBuf| {
        fs::read_to_string(manifest).unwrap().contains("[[bin]]")
            || ["src/main.rs", "src/bin"].iter().any(|own| manifest.with_file_name(own).exists())
    };
    let manifests = files(top).into_iter().filter(|path| path.ends_with("Cargo.toml"));
    assert_eq!(Vec::from_iter(manifests.filter(has_binary)), [top.join("Cargo.toml")]);
}
