//! Runs a `run:` step.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::process::Stdio;

use soapstone_project::Command;
use soapstone_template::{Piece, Text, Values};
use tokio::process;

/// How much of a failed command's output is shown.
const TAIL: u64 = 2000;

/// A shell line in which each value is a reference to an environment variable, so that the shell
/// never reads a value as code. Also gives those variables.
fn shell_line(line: &Text, values: &Values) -> (String, Vec<(String, String)>) {
    let (mut out, mut variables) = (String::new(), Vec::new());
    let (mut quote, mut escaped) = (None, false);
    for piece in line.pieces(values) {
        match piece {
            Piece::Written(text) => {
                for character in text.chars() {
                    match (character, quote) {
                        _ if std::mem::take(&mut escaped) => {}
                        ('\\', None | Some('"')) => escaped = true,
                        ('"' | '\'', None) => quote = Some(character),
                        _ if quote == Some(character) => quote = None,
                        _ => {}
                    }
                }
                out.push_str(text);
            }
            Piece::Value(value) => {
                let name = format!("SOAPSTONE_VALUE_{}", variables.len());
                out.push_str(&match quote {
                    _ if cfg!(windows) => format!("!{name}!"),
                    None => format!("\"${name}\""),
                    Some('"') => format!("${{{name}}}"),
                    Some(_) => format!("'\"${name}\"'"),
                });
                variables.push((name, value.to_owned()));
            }
        }
    }
    (out, variables)
}

#[cfg(windows)]
fn shell(line: &str) -> process::Command {
    let mut shell = process::Command::new("cmd");
    shell.args(["/V:ON", "/C"]).raw_arg(line);
    shell
}

#[cfg(not(windows))]
fn shell(line: &str) -> process::Command {
    let mut shell = process::Command::new("sh");
    shell.args(["-c", line]);
    shell
}

/// The error says how the command failed, with the end of its output.
pub(crate) async fn run(command: &Command, values: &Values, folder: &Path) -> Result<(), String> {
    let mut process = if command.through_shell {
        let (line, variables) = shell_line(&command.words[0], values);
        let mut shell = shell(&line);
        shell.envs(variables);
        shell
    } else {
        let mut program = process::Command::new(&*command.words[0].render(values));
        program.args(command.words[1..].iter().map(|word| word.render(values).into_owned()));
        program
    };
    // A file, not a pipe: a command may leave a server running that keeps its output open.
    let started = tempfile::tempfile().and_then(|output| {
        process.current_dir(Path::new(".").join(folder)).kill_on_drop(true).stdin(Stdio::null());
        Ok((process.stdout(output.try_clone()?).stderr(output.try_clone()?).spawn()?, output))
    });
    let (mut child, mut output) =
        started.map_err(|error| format!("could not be started: {error}"))?;
    let how = match tokio::time::timeout(command.timeout, child.wait()).await {
        Ok(Ok(status)) if status.success() => return Ok(()),
        Ok(Ok(status)) => format!("ended with {status}"),
        Ok(Err(error)) => format!("was lost: {error}"),
        Err(_) => format!("did not end within {:?}", command.timeout),
    };
    let mut tail = Vec::new();
    let size = output.seek(SeekFrom::End(0)).unwrap_or_default();
    let read = output
        .seek(SeekFrom::Start(size.saturating_sub(TAIL)))
        .and_then(|_| output.take(TAIL).read_to_end(&mut tail));
    Err(match read {
        Ok(1..) => format!("{how}: {}", String::from_utf8_lossy(&tail).trim()),
        _ => how,
    })
}
