//! The links, commands and options that the pages name.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use regex::Regex;

use super::none_of;
use super::page::{Page, root};

/// The options of other programs that stand alone in a page.
const FOREIGN: [&str; 2] = ["--amend", "--reset-author"];

static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)(?:^ *|\$ |run: |&& |\| |; )soapstone( [^#&|;>\n]*)").unwrap()
});
static OPTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:^|[ \[|])(--[a-z][a-z0-9-]*|-[a-zA-Z](?-u:\b))").unwrap());

/// With `--help` after them, the parser takes the words and then stops.
fn help(words: &[impl AsRef<std::ffi::OsStr>]) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_soapstone"));
    let done = command.args(words).arg("--help").env_clear().output().unwrap();
    let [out, err] = [done.stdout, done.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if done.status.success() { Ok(out) } else { Err(err) }
}

/// Holds each `soapstone` command of an example that is not run to the argument parser.
pub(super) fn parse_commands(example: &str) -> Result<(), String> {
    COMMAND.captures_iter(&example.replace("\\\n", " ")).try_for_each(|found| {
        help(&shlex::split(&found[1]).ok_or("a quote is left open")?).map(drop)
    })
}

fn options(text: &str) -> impl Iterator<Item = &str> {
    OPTION.captures_iter(text).map(|found| found.get(1).unwrap().as_str())
}

/// Adds a command and those below it. Each has its own options and theirs.
fn learn(words: &[&str], all: &mut BTreeMap<String, BTreeSet<String>>) -> BTreeSet<String> {
    let help = help(words).unwrap();
    // A description may name another command's option, so only the first column counts.
    let columns = help.lines().filter_map(|line| line.trim_start().split("  ").next());
    let mut own: BTreeSet<String> = columns
        .filter(|first| first.starts_with('-'))
        .flat_map(options)
        .map(String::from)
        .collect();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    for name in listed.map_while(|line| line.split_whitespace().next()).filter(|n| *n != "help") {
        own.extend(learn(&[words, &[name]].concat(), all));
    }
    all.insert(words.join(" "), own.clone());
    own
}

/// `span` is held to the commands if it starts with `soapstone`, with a command or with an option.
fn unknown(span: &str, commands: &BTreeMap<String, BTreeSet<String>>) -> Option<String> {
    let typed = span.strip_prefix("soapstone ");
    let words: Vec<&str> = typed.unwrap_or(span).split(' ').collect();
    let known =
        (0..=words.len()).rfind(|&count| commands.contains_key(&words[..count].join(" ")))?;
    let command = words[..known].join(" ");
    if known == 0 && typed.is_none() && !span.starts_with("--") {
        return None;
    }
    let has_more = known == 0 || commands.keys().any(|own| own.starts_with(&format!("{command} ")));
    let is_name = |word: &&&str| word.starts_with(|first: char| first.is_ascii_lowercase());
    let misnamed = words.get(known).filter(|_| has_more).filter(is_name).copied();
    let is_foreign = |option: &str| known == 0 && FOREIGN.contains(&option);
    let lacking =
        options(span).find(|name| !commands[&command].contains(*name) && !is_foreign(name));
    misnamed.or(lacking).map(|word| format!("`soapstone {command}` has no `{word}`"))
}

#[test]
fn every_command_and_option_that_a_page_names_exists() {
    let mut commands = BTreeMap::new();
    learn(&[], &mut commands);
    for wrong in
        ["soapstone rn", "hub publsh", "run --listen 0", "matrix plan --workers", "--jbs 2"]
    {
        assert!(unknown(wrong, &commands).is_some(), "{wrong}");
    }
    // The scripts that measure and check have options too.
    let scripts = ["bench", "deploy"].map(|name| fs::read_dir(root().join(name)).unwrap());
    let scripts = scripts.into_iter().flatten().flat_map(|file| fs::read_to_string(file?.path()));
    let scripts: String = scripts.collect();
    let is_theirs = |span: &str| {
        let is_declared = |name| scripts.contains(&format!("add_argument(\"{name}\""));
        span.starts_with("--") && options(span).all(is_declared)
    };
    let (pages, mut failures) = (Page::all(), Vec::new());
    for page in &pages {
        for (line, span) in page.spans.iter().filter(|(_, span)| !is_theirs(span)) {
            failures
                .extend(unknown(span, &commands).map(|why| format!("{}:{line}: {why}", page.name)));
        }
    }
    let is_named = |command: &&String| pages.iter().any(|page| page.text.contains(*command));
    let unnamed = commands.keys().filter(|command| !command.contains(' ') && !is_named(command));
    failures.extend(unnamed.map(|command| format!("no page names `{command}`")));
    none_of(failures);
}

#[test]
fn every_link_leads_somewhere_and_the_readme_to_every_page() {
    let (pages, mut failures) = (Page::all(), Vec::new());
    let file = |page: &Page| root().join(&page.name).canonicalize().unwrap();
    let mut unlisted: BTreeSet<_> = pages.iter().map(file).collect();
    unlisted.retain(|path| !path.ends_with("README.md"));
    for page in &pages {
        for (line, link) in page.links.iter().filter(|(_, link)| !link.contains("://")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let own = root().join(&page.name);
            let target = if path.is_empty() { own } else { own.with_file_name("").join(path) };
            let has_anchor = |target: &Path| {
                let mut same = pages.iter().filter(|page| file(page) == target);
                anchor.is_empty() || same.any(|page| page.anchors.iter().any(|own| own == anchor))
            };
            match target.canonicalize() {
                Ok(target) if has_anchor(&target) => {
                    unlisted.retain(|path| page.name != "README.md" || *path != target);
                }
                _ => failures.push(format!("{}:{line}: {link} leads nowhere", page.name)),
            }
        }
    }
    failures.extend(unlisted.iter().map(|path| format!("the README lacks {}", path.display())));
    none_of(failures);
}
