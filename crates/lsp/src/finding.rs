//! [`Finding`]: one of `check`'s problems, narrowed from its line to the word that it is about.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use soapstone_source::{Location, Problem, Severity, closest};

use crate::files::{Files, NOT_FETCHED, Reads};
use crate::text::{Extent, Source, is_yaml};
use crate::workspace::Workspace;

/// How many lines a text may have, in which a variable is looked for.
const LONGEST_TEXT: usize = 500;
const HOW_TO_FETCH: &str = "the language server fetches nothing unasked, so what needs this is not \
    checked. Use the quick fix, or keep a copy with `soapstone describe URL --save DIR`";

#[derive(Clone, PartialEq)]
pub(crate) struct Finding {
    pub(crate) extent: Extent,
    severity: Severity,
    message: String,
    /// The word that is there, and the one that was likely meant.
    pub(crate) fix: Option<(String, String)>,
    /// The project for which fetching from the network may mend it.
    pub(crate) fetches: Option<PathBuf>,
}

/// Whether a name is that of a path, though a secret in it is masked.
fn fits(name: &str, path: &str) -> bool {
    let Some((first, rest)) = name.split_once("***") else { return name == path };
    let Some(path) = path.strip_prefix(first) else { return false };
    path.char_indices().skip(1).map(|(at, _)| &path[at..]).chain([""]).any(|tail| fits(rest, tail))
}

/// The word of a message that stands in its line, and the word that its help suggests.
fn narrow(problem: &Problem, source: &Source) -> (Range<usize>, Option<String>) {
    let index = problem.place.line.saturating_sub(1);
    let (line, message) = (source.content(index), &problem.message);
    let help = problem.help.as_deref().and_then(|help| help.strip_prefix("did you mean `"));
    let meant = help.and_then(|help| Some(help.split_once("`?")?.0));
    let words: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    let wrong = meant.and_then(|meant| {
        words.iter().copied().rev().find(|word| *word != meant && closest(word, [meant]).is_some())
    });
    let (is_variable, is_key) = (message.contains("no variable"), message.contains("has no"));
    let find = |word: &&str| {
        let end = if is_variable { source.line(index + LONGEST_TEXT).end } else { line.end };
        let rank = |span: &Range<usize>| {
            let (before, after) = (&source.text[..span.start], &source.text[span.end..]);
            let has_colon = after.trim_start_matches(['"', '\'']).starts_with(':');
            (before.ends_with("${") != is_variable, has_colon != is_key)
        };
        source.occurrences(word, line.start..end).into_iter().min_by_key(rank)
    };
    match wrong.as_ref().and_then(find) {
        Some(span) => (span, meant.map(Into::into)),
        None => (words.iter().rev().find_map(find).unwrap_or(line), None),
    }
}

impl Finding {
    /// Also gives the file that shows it.
    pub(crate) fn new(
        problem: &Problem,
        project: &Path,
        reads: &Reads,
        workspace: &Workspace,
        files: &Files,
    ) -> (PathBuf, Self) {
        let paths = || {
            reads
                .locations()
                .filter_map(|one| if let Location::File(path) = one { Some(path) } else { None })
        };
        let name = &*problem.place.file;
        let masked =
            || paths().filter(|path| fits(name, &Location::File(path.into()).name())).min();
        let own = Some(Path::new(name)).filter(|path| reads.has(path));
        let own = own.or_else(|| masked().map(PathBuf::as_path));
        let text = own.and_then(|path| Some((path.to_owned(), workspace.source(files, path)?)));
        let mut message = problem.message.clone();
        let is_unfetched = message.contains(NOT_FETCHED);
        let is_shown = |(path, source): &(PathBuf, Arc<Source>)| {
            let is_binary = source.text.bytes().take(100).any(|byte| byte == 0);
            is_yaml(path) || !is_binary && !is_unfetched
        };
        let (path, source, span, meant) = match text.filter(is_shown) {
            Some((path, source)) => {
                let (span, meant) = narrow(problem, &source);
                (path, source, span, meant)
            }
            // An editor cannot show a workbook or a URL, and no one looks for a quick fix in a
            // contract, so these go where the file is named.
            None => {
                message = format!("{}: {message}", problem.place);
                let last = name.rsplit(['/', '\\']).find(|step| !step.is_empty()).unwrap_or(name);
                let naming = paths().filter(|path| is_yaml(path)).filter_map(|path| {
                    let source = workspace.source(files, path)?;
                    let span = source.occurrences(last, 0..source.text.len()).into_iter().next()?;
                    Some((path.clone(), source, span, None))
                });
                let top = || {
                    (
                        project.into(),
                        workspace.source(files, project).unwrap_or_default(),
                        0..0,
                        None,
                    )
                };
                naming.min_by(|one, next| one.0.cmp(&next.0)).unwrap_or_else(top)
            }
        };

        let help = match is_unfetched {
            true => Some(HOW_TO_FETCH),
            false => problem.help.as_deref(),
        };
        message.extend(help.map(|help| format!("\nhelp: {help}")));
        if let Some(folder) = project.parent().filter(|folder| folder.parent().is_some()) {
            message = message.replace(&format!("{}/", Location::File(folder.into())), "");
        }
        let is_remote =
            |one: &Location| matches!(one, Location::Url(_)) && message.contains(&*one.name());
        let finding = Self {
            extent: source.extent(&span),
            severity: if is_unfetched { Severity::Warning } else { problem.severity },
            fix: meant.map(|meant| (source.text[span].into(), meant)),
            fetches: (is_unfetched || reads.locations().any(is_remote)).then(|| project.into()),
            message,
        };
        (path, finding)
    }

    pub(crate) fn diagnostic(&self) -> Value {
        let severity = if self.severity == Severity::Error { 1 } else { 2 };
        json!({"range": self.extent, "severity": severity, "source": "soapstone", "message": self.message})
    }
}
