//! The surroundings that make a fragment a whole file, and the commands that read those files.

use std::fs;

use super::desk::{Desk, STAGE};
use crate::support::fixture;

/// Has the product read the example in its frame, and gives the whole file.
pub(super) fn try_in(desk: &mut Desk, name: &str, example: &str) -> Result<String, String> {
    let frames = fs::read_to_string(fixture("manual/frames.txt")).unwrap();
    let found = frames.split("\n== ").skip(1).find_map(|frame| {
        let (heading, text) = frame.split_once('\n')?;
        let (file, command) = heading.split_once(": ")?;
        (file.split('.').next() == Some(name)).then_some((file, command, text))
    });
    let (file, command, text) = found.ok_or(format!("frames.txt has no frame `{name}`"))?;
    let fill = |line: &str| match line.strip_suffix("HERE") {
        Some(indent) => example.lines().map(|line| format!("{indent}{line}\n")).collect(),
        None => format!("{line}\n"),
    };
    let whole: String = text.lines().map(fill).collect();
    desk.backstage(file, &whole, &format!("cd \"${STAGE}\"; {}", command.replace("{}", file)))?;
    Ok(whole)
}
