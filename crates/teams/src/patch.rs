//! [`Patch`]: which lines a unified diff changes.

use glob::Pattern;
use serde::{Deserialize, Serialize};
use soapstone_source::{Place, Problem};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Patch {
    /// A series of commits may name a file several times.
    pub(crate) files: Vec<FileChange>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileChange {
    /// `None` for a new file.
    pub(crate) old: Option<String>,
    pub(crate) new: Option<String>,
    /// In order. There are none if only its name or mode changed, or if it is not text.
    pub(crate) edits: Vec<Edit>,
}

/// From the old line `at` on, some lines give way to others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Edit {
    pub(crate) at: u32,
    pub(crate) removed: u32,
    pub(crate) added: u32,
}

impl Edit {
    /// The first old line after it.
    pub(crate) fn end(self) -> u32 {
        self.at.saturating_add(self.removed)
    }
}

impl FileChange {
    pub(crate) fn name(&self) -> &str {
        self.old.as_ref().or(self.new.as_ref()).map_or("", |name| name)
    }
}

/// A path with forward slashes, and without `.` and `..`.
pub(crate) fn tidy(path: &str) -> String {
    let mut steps: Vec<&str> = Vec::new();
    for (at, step) in path.split(['/', '\\']).enumerate() {
        match step {
            "." => {}
            "" if at > 0 => {}
            ".." if steps.last().is_some_and(|last| !matches!(*last, ".." | "")) => {
                steps.pop();
            }
            _ => steps.push(step),
        }
    }
    steps.join("/")
}

/// Git puts unusual names in quotes, with C's escapes. `diff` puts a time after a tab.
fn unquoted(text: &str) -> String {
    let text = text.split('\t').next().unwrap_or_default().trim_end();
    let Some(inner) = text.strip_prefix('"').and_then(|text| text.strip_suffix('"')) else {
        return text.into();
    };
    let (mut bytes, mut rest) = (Vec::new(), inner.bytes());
    while let Some(byte) = rest.next() {
        bytes.push(match (byte == b'\\').then(|| rest.next()).flatten() {
            None => byte,
            Some(b't') => b'\t',
            Some(b'n') => b'\n',
            Some(first @ b'0'..=b'3') => {
                rest.by_ref().take(2).fold(first - b'0', |sum, digit| sum << 3 | digit & 7)
            }
            Some(other) => other,
        });
    }
    String::from_utf8_lossy(&bytes).into()
}

/// The two names of a header, without the folders that only tell the sides apart.
fn names(old: &str, new: &str) -> [Option<String>; 2] {
    let [old, new] =
        [old, new].map(|name| Some(tidy(&unquoted(name))).filter(|n| n != "/dev/null"));
    let split = |name: &Option<String>| {
        name.as_ref()?.split_once('/').map(|(top, rest)| (top.to_owned(), rest.to_owned()))
    };
    match (split(&old), split(&new)) {
        (Some((a, old)), Some((b, new))) if a != b && (old == new || a == "a" && b == "b") => {
            [Some(old), Some(new)]
        }
        (Some((top, old)), _) if new.is_none() && top == "a" => [Some(old), None],
        (_, Some((top, new))) if old.is_none() && top == "b" => [None, Some(new)],
        _ => [old, new],
    }
}

/// `-12,3` gives the first line and how many there are.
fn range(text: Option<&str>, sign: char) -> Option<(u32, u32)> {
    let text = text?.strip_prefix(sign)?;
    let (first, count) = text.split_once(',').unwrap_or((text, "1"));
    Some((first.parse().ok()?, count.parse().ok()?))
}

/// Reads the lines of one hunk. `None` if they are not as many as its header says.
fn hunk<'a>(
    header: &str,
    lines: &mut impl Iterator<Item = &'a str>,
    edits: &mut Vec<Edit>,
) -> Option<()> {
    let mut words = header.split(' ').skip(1);
    let ((first, mut old), (_, mut new)) = (range(words.next(), '-')?, range(words.next(), '+')?);
    // An empty range names the line before it.
    let mut at = first.checked_add(u32::from(old == 0))?;
    if edits.last().is_some_and(|last| last.end() > at) {
        return None;
    }
    while old > 0 || new > 0 {
        let (removed, added) = match lines.next()?.bytes().next() {
            Some(b'\\') => continue,
            Some(b'-') => (1, 0),
            Some(b'+') => (0, 1),
            // Editors and mail take the space from an empty line.
            Some(b' ') | None => (1, 1),
            Some(_) => return None,
        };
        (old, new) = (old.checked_sub(removed)?, new.checked_sub(added)?);
        match edits.last_mut() {
            _ if removed == added => {}
            Some(last) if last.end() == at => {
                (last.removed, last.added) = (last.removed + removed, last.added + added);
            }
            _ => edits.push(Edit { at, removed, added }),
        }
        at = at.checked_add(removed)?;
    }
    Some(())
}

impl Patch {
    /// Reads what `git diff`, `git format-patch`, `svn diff` or `diff -ru` print.
    pub fn parse(text: &str, file: &str) -> Result<Self, Problem> {
        let wrong = |line: usize, message: &str| {
            let problem = Place::new(file.into(), line).error(message);
            problem.help("give a unified diff, as `git diff --no-color OLD NEW` prints it")
        };
        let mut lines = text.trim_start_matches('\u{FEFF}').lines().zip(1..).peekable();
        // Git names a file on a line of its own, and then again if it has hunks.
        let (mut files, mut is_announced) = (Vec::<FileChange>::new(), false);
        let whole =
            |name: String| FileChange { old: Some(name.clone()), new: Some(name), edits: vec![] };
        while let Some((line, number)) = lines.next() {
            let after = |start: &str| line.strip_prefix(start);
            let announced = files.last_mut().filter(|_| is_announced);
            if let Some(both) = after("diff --git ") {
                // The names are the same unless other lines follow that give them.
                let (old, new) = both.split_at_checked(both.len() / 2).unwrap_or((both, both));
                let [old, new] = names(old, new.trim_start());
                files.push(FileChange { old, new, edits: Vec::new() });
                is_announced = true;
            } else if let Some(old) = after("--- ")
                && let Some((next, _)) = lines.next_if(|(next, _)| next.starts_with("+++ "))
            {
                let [old, new] = names(old, &next[4..]);
                match announced {
                    Some(change) => (change.old, change.new) = (change.old.take().and(old), new),
                    None => files.push(FileChange { old, new, edits: Vec::new() }),
                }
                is_announced = false;
            } else if line.starts_with("@@") {
                let change = files.last_mut().filter(|_| !is_announced);
                let change = change.ok_or_else(|| wrong(number, "this hunk names no file"))?;
                hunk(line, &mut lines.by_ref().map(|(line, _)| line), &mut change.edits)
                    .ok_or_else(|| wrong(number, "this hunk is damaged or cut short"))?;
                let is_content = |next: &str| {
                    next.starts_with(['+', '-'])
                        && !next.starts_with("--- ")
                        && next.trim_end() != "--"
                };
                if lines.peek().is_some_and(|(next, _)| is_content(next)) {
                    return Err(wrong(number, "this hunk has more lines than its header says"));
                }
            } else if let Some(change) = announced {
                if let Some(name) = after("rename from ") {
                    change.old = Some(tidy(&unquoted(name)));
                } else if let Some(name) = after("rename to ").or(after("copy to ")) {
                    change.new = Some(tidy(&unquoted(name)));
                } else if after("copy from ").or(after("new file ")).is_some() {
                    change.old = None;
                }
            } else if let Some((folder, name)) =
                after("Only in ").and_then(|rest| rest.split_once(": "))
            {
                files.push(FileChange { old: None, ..whole(tidy(&format!("{folder}/{name}"))) });
            } else if let Some(both) = after("Binary files ").or(after("Files ")) {
                files.push(whole(tidy(both.split(" and ").next().unwrap_or(both))));
            } else if after("Cannot display: ").or(after("Submodule ")).is_some() {
                files.push(whole(line.into()));
            }
        }
        // An empty file is more often a command that failed than a release without a change.
        match files.is_empty() {
            true => Err(wrong(0, "this holds no change to any file")),
            false => Ok(Self { files }),
        }
    }

    /// Leaves out the files that cannot change any test's result, such as `*.md` or `docs/*`.
    pub fn ignore(&mut self, patterns: &[impl AsRef<str>]) -> Result<(), String> {
        let read = |text: &str| Pattern::new(text).map_err(|error| format!("`{text}`: {error}"));
        let patterns: Vec<_> =
            patterns.iter().map(|text| read(text.as_ref())).collect::<Result<_, _>>()?;
        let counts = |name: &String| !patterns.iter().any(|pattern| pattern.matches(name));
        self.files.retain(|change| change.old.iter().chain(&change.new).any(counts));
        Ok(())
    }
}
