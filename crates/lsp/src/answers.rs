//! Completion, hover and go to definition, in the protocol's terms.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use soapstone_source::Location;

use crate::files::Files;
use crate::meaning::{CURSOR, Cursor, Item, Kind, Offer, Target, code, escaped};
use crate::scene::Scene;
use crate::syntax::{Data, Node, Style};
use crate::text::{Extent, Position, Source};
use crate::workspace::Workspace;

/// A file of a project, as it is now.
pub(crate) struct Asked<'w> {
    workspace: &'w Workspace,
    files: Arc<Files>,
    pub(crate) path: PathBuf,
    pub(crate) source: Arc<Source>,
    /// The project's own file.
    pub(crate) project: PathBuf,
}

fn markdown(text: String) -> Value {
    json!({"kind": "markdown", "value": text})
}

fn quoted(text: &str) -> String {
    let mut out = String::new();
    soapstone_author::scalar(text, &mut out);
    out
}

/// How an item is put in, in a text that has the [`CURSOR`].
struct Edit {
    span: Range<usize>,
    text: String,
    /// What the typed characters are compared with.
    filter: String,
    /// `text` is the start of a map, which needs its closing brace.
    opens_map: bool,
}

fn edit(
    cursor: &Cursor<'_>,
    text: &str,
    span: &Range<usize>,
    item: &Item<'_>,
    is_key: bool,
) -> Edit {
    let (whole, content) = (cursor.node.span.clone(), cursor.content());
    let word = [&*item.label, item.suffix].concat();
    let part = Edit {
        span: span.clone(),
        text: word.clone(),
        filter: item.label.clone(),
        opens_map: false,
    };
    let Some(scalar) = cursor.scalar() else { return part };
    let (before, after) = (&text[content.start..span.start], &text[span.end..content.end]);
    let full = [before, &word, after].concat();
    let filter = [&text[whole.start..span.start], &item.label].concat();
    let is_name = matches!(item.kind, Kind::Field) && !is_key;
    let breaks_flow = scalar.is_in_flow && full.contains(['{', '}', '[', ']', ',']);
    let breaks_block = full.starts_with('@');
    let written = match scalar.style {
        Style::Plain | Style::Unclosed | Style::Quoted
            if *span == content && !is_name && item.kind != Kind::Operation =>
        {
            quoted(&full)
        }
        Style::Plain if breaks_flow || breaks_block => quoted(&full),
        Style::Unclosed => Value::from(full).to_string(),
        _ => return part,
    };
    let opens_map = is_key && cursor.entry.is_none() && !scalar.may_be_key;
    let has_colon = !is_key || cursor.entry.is_some_and(|entry| entry.has_colon);
    let text =
        [if opens_map { "{" } else { "" }, &written, if has_colon { "" } else { ": " }].concat();
    Edit { span: whole, text, filter, opens_map }
}

/// The node that keys and positions lead to, or the last one on the way. For a key it is the key.
fn follow<'t>(root: &'t Node, steps: &[String]) -> &'t Node {
    let (mut node, mut shown) = (root, root);
    for step in steps {
        let item = || step.parse().ok().and_then(|at: usize| node.items().get(at));
        (shown, node) = match (&node.data, node.entry(step)) {
            (_, Some(entry)) => (&entry.key, &entry.value),
            (Data::List(_), _) if let Some(item) = item() => (item, item),
            _ => break,
        };
    }
    shown
}

impl<'w> Asked<'w> {
    /// `None` for a file that is no project's.
    pub(crate) fn new(workspace: &'w Workspace, path: PathBuf) -> Option<Self> {
        let files = workspace.files();
        let (project, source) =
            (workspace.project_of(&files, &path)?, workspace.source(&files, &path)?);
        Some(Self { workspace, files, path, source, project })
    }

    fn at<T>(
        &self,
        source: &Source,
        offset: usize,
        answer: impl FnOnce(&Cursor<'_>) -> T,
    ) -> Option<T> {
        let project = self.workspace.source(&self.files, &self.project)?;
        let scene = Scene::new(self.workspace, &self.files, &self.project, &project);
        Cursor::new(&scene, &self.path, source, offset).map(|cursor| answer(&cursor))
    }

    pub(crate) fn completion(&self, position: Position, takes_snippets: bool) -> Option<Value> {
        let (offset, mut text) = (self.source.offset(position), self.source.text.clone());
        text.insert(offset, CURSOR);
        let marked = Source::new(text);
        let line = self.source.line(self.source.position(offset).line);
        let mut seen = HashSet::new();
        self.at(&marked, offset, |cursor| {
            let Offer { span, values, keys } = cursor.offer();
            let all =
                values.iter().map(|item| (item, false)).chain(keys.iter().map(|item| (item, true)));
            let all = all.filter(|(item, _)| seen.insert(item.label.clone())).enumerate();
            let items = all.filter_map(|(at, (item, is_key))| {
                let Edit { span, text, filter, opens_map } =
                    edit(cursor, &marked.text, &span, item, is_key);
                let span = span.start..span.end.checked_sub(CURSOR.len_utf8())?;
                // The protocol wants an edit to be in one line, and around the cursor.
                if !(line.start..=offset).contains(&span.start)
                    || !(offset..=line.end).contains(&span.end)
                {
                    return None;
                }
                let is_snippet = opens_map && takes_snippets;
                let text = match opens_map {
                    true if is_snippet => {
                        text.replace('\\', r"\\").replace('$', r"\$").replace('}', r"\}") + "$0}"
                    }
                    true => text + "}",
                    false => text,
                };
                let mut written = json!({
                    "label": item.label,
                    "kind": item.kind as u8,
                    "sortText": format!("{at:05}"),
                    "filterText": filter,
                    "insertTextFormat": if is_snippet { 2 } else { 1 },
                    "textEdit": {"range": self.source.extent(&span), "newText": text},
                });
                if !item.detail.is_empty() {
                    written["detail"] = item.detail.clone().into();
                }
                if !item.notes.is_empty() {
                    written["documentation"] = markdown(item.notes.join("\n\n"));
                }
                Some(written)
            });
            items.collect()
        })
    }

    /// Asks about the character at a position, or else about the one before it.
    fn about(
        &self,
        position: Position,
        answer: impl Fn(Range<usize>, Vec<Item<'_>>) -> Option<Value>,
    ) -> Option<Value> {
        let offset = self.source.offset(position);
        let before = self.source.text.floor_char_boundary(offset.saturating_sub(1));
        let ask = |cursor: &Cursor<'_>| {
            let (span, items) = cursor.subject();
            answer(span, items)
        };
        [offset, before].into_iter().find_map(|offset| self.at(&self.source, offset, ask))?
    }

    pub(crate) fn hover(&self, position: Position) -> Option<Value> {
        self.about(position, |span, items| {
            let item =
                items.first().filter(|item| !item.detail.is_empty() || !item.notes.is_empty())?;
            let title = match &*item.detail {
                "" => code(&item.label),
                detail => format!("{}: {}", code(&item.label), escaped(detail)),
            };
            let text = [&[title], &item.notes[..]].concat().join("\n\n");
            Some(json!({"contents": markdown(text), "range": self.source.extent(&span)}))
        })
    }

    pub(crate) fn definition(&self, position: Position) -> Option<Value> {
        self.about(position, |_, items| {
            let all: Vec<Value> = items.iter().filter_map(|item| self.location(item)).collect();
            (!all.is_empty()).then(|| all.into())
        })
    }

    /// `None` where there is no file to open, as for a contract on the network.
    fn location(&self, item: &Item<'_>) -> Option<Value> {
        let at = |path: &Path, find: &dyn Fn(&Source) -> Range<usize>| {
            let (uri, source) =
                (self.workspace.uri(path)?, self.workspace.source(&self.files, path)?);
            Some(json!({"uri": uri, "range": source.extent(&find(&source))}))
        };
        match item.target.as_ref()? {
            Target::Span(path, span) => at(path, &|_| span.clone()),
            Target::Line(place) if place.line == 0 => {
                let uri = self.workspace.uri(Path::new(&*place.file))?;
                Some(json!({"uri": uri, "range": Extent::default()}))
            }
            Target::Line(place) => at(Path::new(&*place.file), &|source| {
                let (line, name) = (
                    source.content(place.line - 1),
                    item.label.rsplit(['@', ':', '}']).next().unwrap_or_default(),
                );
                let all = source.occurrences(name, line.clone());
                let is_declared =
                    |span: &&Range<usize>| source.text[..span.start].ends_with("name=\"");
                all.iter().find(is_declared).or(all.first()).cloned().unwrap_or(line)
            }),
            Target::Trail(find) => match find()? {
                (Location::File(path), steps) => {
                    at(path, &|source| follow(&source.tree().root, &steps).span.clone())
                }
                (Location::Url(_), _) => None,
            },
        }
    }
}
