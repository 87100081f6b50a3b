//! Runs a `run:` step, or a dictionary's command.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use soapstone_process::{Group, shell};
use soapstone_project::Command;
use soapstone_template::{Piece, Text, Values};
use tokio::process;

/// How much of a failed command's output is shown.
const TAIL: u64 = 2000;
/// The most that a command may give as a value.
const LARGEST_OUTPUT: u64 = 1 << 20;

/// What a part of a shell line stands in.
#[derive(Clone, Copy, PartialEq)]
enum Inside {
    Single,
    Double,
    Brackets,
    Arithmetic,
}

/// Follows the quotes and brackets of a line's own text.
fn follow(text: &str, open: &mut Vec<Inside>) {
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        let (before, inside) = (&text[..at], open.last().copied());
        match (character, inside) {
            ('\'', Some(Inside::Single))
            | ('"', Some(Inside::Double))
            | (')', Some(Inside::Brackets | Inside::Arithmetic)) => drop(open.pop()),
            (_, Some(Inside::Single)) => {}
            ('\\', _) => drop(characters.next()),
            ('(', Some(Inside::Double)) if !before.ends_with('$') => {}
            ('(', _) if before.ends_with("$(") || inside == Some(Inside::Arithmetic) => {
                open.push(if before.ends_with('$') {
                    Inside::Brackets
                } else {
                    Inside::Arithmetic
                });
            }
            ('(', _) => open.push(Inside::Brackets),
            (_, Some(Inside::Double)) => {}
            ('"', _) => open.push(Inside::Double),
            ('\'', _) => open.push(Inside::Single),
            _ => {}
        }
    }
}

/// A shell whose line refers to an environment variable for each value, so that it never reads a
/// value as code.
fn shell_for(line: &Text, values: &Values) -> Result<process::Command, String> {
    let (mut out, mut variables, mut open) = (String::new(), Vec::new(), Vec::new());
    for piece in line.pieces(values) {
        match piece {
            Piece::Written(text) => {
                follow(text, &mut open);
                out.push_str(text);
            }
            Piece::Value(value) => {
                let name = format!("SOAPSTONE_VALUE_{}", variables.len());
                out.push_str(&match open.last() {
                    _ if cfg!(windows) => for_cmd(&name, value, &out)?,
                    // A shell evaluates whatever a variable holds there.
                    Some(Inside::Arithmetic) if value.parse::<i64>().is_err() => {
                        return Err("has a value in `$(( ))` that is no whole number".into());
                    }
                    None | Some(Inside::Brackets) => format!("\"${name}\""),
                    Some(Inside::Double | Inside::Arithmetic) => format!("${{{name}}}"),
                    Some(Inside::Single) => format!("'\"${name}\"'"),
                });
                variables.push((name, value));
            }
        }
    }
    let mut shell = process::Command::from(shell(&out));
    shell.envs(variables);
    Ok(shell)
}

/// What stands for a value, as one word, after the start of a line for Windows' `cmd`.
fn for_cmd(name: &str, value: &str, before: &str) -> Result<String, String> {
    // A batch file and each side of a pipe read the line again, with the value in it.
    if value.contains(['"', '\r', '\n']) || value.matches('%').count() > 1 {
        return Err("has a value with `\"`, a line end or two `%`, which cmd could run".into());
    }
    let is_quoted = before.matches('"').count() % 2 == 1;
    let is_plain = |c: char| c.is_alphanumeric() || r"-_./:\@+".contains(c);
    // An empty variable is not set, so its name would stay.
    let word = if value.is_empty() { String::new() } else { format!("!{name}!") };
    if is_quoted || !value.is_empty() && value.chars().all(is_plain) {
        return Ok(word);
    }
    // Programs read a backslash before a quote as an escape, unless it is doubled.
    let backslashes = &value[value.trim_end_matches('\\').len()..];
    Ok(format!("\"{word}{backslashes}\""))
}

/// The error says how the command failed, with the end of its output.
pub(crate) async fn run(command: &Command, values: &Values, folder: &Path) -> Result<(), String> {
    let process = if command.through_shell {
        shell_for(&command.words[0], values)?
    } else {
        let mut name = PathBuf::from(&*command.words[0].render(values));
        // Windows would look for it from our own folder.
        if name.components().count() > 1 {
            name = std::path::absolute(folder.join(&name)).unwrap_or(name);
        }
        let mut program = process::Command::new(name);
        program.args(command.words[1..].iter().map(|word| word.render(values).into_owned()));
        program
    };
    finish(process, folder, command.timeout, None).await
}

/// What a line for the shell prints. Its values must be the same for every sample.
pub async fn output(line: &Text, folder: &Path, timeout: Duration) -> Result<String, String> {
    let lost = |error: std::io::Error| format!("has an output that cannot be read: {error}");
    let (mut file, mut text) = (tempfile::tempfile().map_err(lost)?, String::new());
    let is_flooded = || file.metadata().is_ok_and(|file| file.len() > LARGEST_OUTPUT);
    let flooded = async {
        while !is_flooded() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let finished = finish(shell_for(line, &Values::default())?, folder, timeout, Some(&file));
    tokio::select! { finished = finished => finished?, () = flooded => {} }
    if is_flooded() {
        return Err(format!("printed over {LARGEST_OUTPUT} bytes"));
    }
    file.rewind()
        .and_then(|()| file.take(LARGEST_OUTPUT).read_to_string(&mut text))
        .map_err(lost)?;
    Ok(text)
}

/// `printed` takes the standard output, which is then left out of an error.
async fn finish(
    mut process: process::Command,
    folder: &Path,
    timeout: Duration,
    printed: Option<&File>,
) -> Result<(), String> {
    // A file, not a pipe: a command may leave a server running that keeps its output open.
    let started = tempfile::tempfile().and_then(|output| {
        process.current_dir(Path::new(".").join(folder)).kill_on_drop(true).stdin(Stdio::null());
        process.stdout(printed.unwrap_or(&output).try_clone()?).stderr(output.try_clone()?);
        Group::prepare(process.as_std_mut());
        Ok((process.spawn()?, output))
    });
    let (mut child, mut output) =
        started.map_err(|error| format!("could not be started: {error}"))?;
    let group = child.id().map(Group::of);
    let ended = tokio::time::timeout(timeout, child.wait()).await;
    if let Some(group) = group.filter(|_| ended.is_ok()) {
        group.release();
    }
    let how = match ended {
        Ok(Ok(status)) if status.success() => return Ok(()),
        Ok(Ok(status)) => format!("ended with {status}"),
        Ok(Err(error)) => format!("was lost: {error}"),
        Err(_) => format!("did not end within {timeout:?}"),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_one_word_for_cmd_and_never_code() {
        let word = |value, before| for_cmd("V", value, before).unwrap();
        assert_eq!(word(r"C:\a.txt", "type "), "!V!");
        assert_eq!(word("a & b", r#"echo "x" "#), r#""!V!""#);
        assert_eq!(word("a & b", r#"echo "x "#), "!V!");
        assert_eq!(word(r"C:\a b\", "dir "), r#""!V!\""#);
        assert_eq!([word("", "echo "), word("", "echo \"")], ["\"\"", ""]);
        for value in ["\" & b", "a\nb", "%PATH%"] {
            assert!(for_cmd("V", value, "echo ").is_err());
        }
    }
}
