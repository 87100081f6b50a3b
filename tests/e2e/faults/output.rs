//! Standard output that is closed or full.

use std::io::pipe;
use std::process::Stdio;

use super::{RELEASE, sh, stateful};
use crate::stored::copy_of;
use crate::support::Lab;

/// Commands that print something, each with its exit code.
const COMMANDS: [(&str, i32); 16] = [
    ("--help", 0),
    ("describe shop.wsdl", 0),
    ("sample shop.wsdl ask", 0),
    ("validate schemas/shop.xsd shop.wsdl", 1),
    ("diff shop.wsdl shop.wsdl --json", 0),
    ("check project", 0),
    ("check nowhere --json", 2),
    ("report project", 1),
    ("render project/few.csv", 0),
    ("trend result.json", 0),
    ("matrix plan matrix/matrix.yaml", 0),
    ("matrix report matrix/matrix.yaml", 1),
    ("keys list", 0),
    ("backup saved --state services", 0),
    ("lsp --schema", 0),
    ("demo --list", 0),
];

/// Gives the exit code of a command whose standard output and error no one reads.
fn unread(lab: &Lab, line: &str, input: &str) -> Option<i32> {
    lab.write("input", input);
    let mut command = lab.command(&Vec::from_iter(line.split(' ')));
    let closed = || Stdio::from(pipe().unwrap().1);
    command.stdin(std::fs::File::open(lab.path("input")).unwrap());
    command.stdout(closed()).stderr(closed()).status().unwrap().code()
}

#[test]
fn a_closed_pipe_changes_no_exit_code_and_a_full_output_is_never_a_pass() {
    let lab = copy_of(RELEASE);
    for (line, code) in COMMANDS {
        assert_eq!(unread(&lab, line, ""), Some(code), "{line}");
        let done = sh(&lab, &format!("soapstone {line} > /dev/full"));
        done.exits(if code == 0 { 3 } else { code });
        let said = "error: cannot write to standard output: No space left on device";
        assert_eq!(done.err.matches(said).count(), 1, "{line}: {}", done.err);
    }
}

#[test]
fn a_run_that_no_one_reads_goes_to_its_end() {
    let (lab, shop) = stateful(2);
    for line in ["run", "run --events -", "run --json /dev/stdout", "load --users 1 --samples 2"] {
        let before = shop.requests().len();
        assert_eq!(unread(&lab, line, ""), Some(0), "{line}");
        sh(&lab, &format!("soapstone {line} > /dev/full")).exits(3).says("No space left");
        let asked = shop.requests()[before..].iter().filter(|it| it.text().contains("ask")).count();
        assert!(asked == 4 && shop.calls().ends_with("reset"), "{line}: {}", shop.calls());
    }
}

#[test]
fn a_dialogue_ends_with_its_reader() {
    let lab = copy_of(RELEASE);
    let request = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}"#;
    let request = format!("Content-Length: {}\r\n\r\n{request}", request.len());
    // The protocol gives 1 to a language server that was not shut down.
    for (line, input, code) in [("schedule image.json", "{}\n", 3), ("lsp", &*request, 1)] {
        assert_eq!(unread(&lab, line, input), Some(code), "{line}");
        sh(&lab, &format!("soapstone {line} < input > /dev/full"))
            .exits(code)
            .says("No space left");
    }
    let endless = sh(&lab, "yes {} | soapstone schedule image.json | head -1");
    assert_eq!((endless.out.lines().count(), &*endless.err), (1, ""));
}

#[test]
fn a_key_that_no_one_was_given_is_taken_back() {
    let lab = copy_of(RELEASE);
    let before = lab.read("keys.json");
    assert_eq!(unread(&lab, "keys add other", ""), Some(3));
    sh(&lab, "soapstone keys add other > /dev/full").exits(3);
    sh(&lab, "soapstone keys add other --out acme.key")
        .exits(2)
        .says("acme.key: it exists already");
    assert_eq!(lab.read("keys.json"), before);
}
