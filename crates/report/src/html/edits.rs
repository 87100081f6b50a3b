//! [`Laid`]: a message laid out for reading, and the edits that would make it the expected one.

use std::collections::HashMap;
use std::ops::Range;

use serde::de::IgnoredAny;
use soapstone_protocol::Mismatch;
use soapstone_soap::{Element, Envelope, Tree, indented};
use soapstone_source::Limits;

/// A longer message is shown as it came, and so is JSON that is nested deeper.
const LARGEST: usize = 16 << 20;
const DEEPEST: usize = 64;
const ABSENT: &str = "(absent)";

/// A part of a text, and what should stand there.
pub(super) type Edit = (Range<usize>, String);

pub(super) struct Laid {
    pub(super) text: String,
    is_xml: bool,
    /// For JSON, where the value of each pointer stands.
    values: HashMap<String, Range<usize>>,
}

fn parse(text: &str) -> Option<Tree<'_>> {
    Tree::parse(text, Limits::default().depth).ok()
}

pub(super) fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |end| end + 1)
}

/// Adds a last line to what stands at `holder`, if that has lines of its own.
fn appended(text: &str, holder: &Range<usize>, line: &str) -> Option<Edit> {
    let at = Some(line_start(text, holder.end)).filter(|&at| at > holder.start)?;
    let indent = &text[at..text.len() - text[at..].trim_start().len()];
    Some((at..at, format!("{indent}  {line}\n")))
}

/// The length of the JSON token that a text starts with.
fn token(text: &str) -> usize {
    const MARKS: [char; 6] = ['{', '}', '[', ']', ',', ':'];
    let mut is_escaped = false;
    let closes = |c: char| {
        let closes = c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        closes
    };
    match text.strip_prefix('"') {
        Some(rest) => rest.find(closes).map(|end| end + 2),
        None if text.starts_with(MARKS) => Some(1),
        None => text.find(|c: char| MARKS.contains(&c) || c.is_whitespace()),
    }
    .unwrap_or(text.len())
}

impl Laid {
    pub(super) fn of(text: &str) -> Self {
        let plain = |text: String, is_xml| Self { text, is_xml, values: HashMap::new() };
        let xml = |tree: Tree<'_>| {
            // Notes of attachments follow the envelope.
            let notes = tree.text().get(tree.root().range().end..).unwrap_or_default();
            plain(indented(&tree) + notes.trim(), true)
        };
        let laid =
            (text.len() <= LARGEST).then(|| parse(text).map(xml).or_else(|| Self::json(text)));
        laid.flatten().unwrap_or_else(|| plain(text.into(), false))
    }

    fn tree(&self) -> Option<Tree<'_>> {
        self.is_xml.then(|| parse(&self.text))?
    }

    /// Keeps the order of the members, and every digit. A request's line comes first.
    fn json(source: &str) -> Option<Self> {
        let starts = [Some(0), source.find('\n').map(|end| end + 1)];
        let start =
            starts.into_iter().flatten().find(|&at| source[at..].starts_with(['{', '[']))?;
        // A masked number is the only thing that may be invalid.
        serde_json::from_str::<IgnoredAny>(&source[start..].replace("***", "0")).ok()?;
        let (mut text, mut rest, mut values) =
            (source[..start].to_owned(), &source[start..], HashMap::new());
        // Each open value with its pointer, its start, and for a list the number of its next item.
        let (mut open, mut key) = (Vec::<(String, usize, Option<usize>)>::new(), None);
        while !rest.is_empty() {
            let (word, after) = rest.split_at(token(rest));
            rest = after.trim_start();
            let pointer = match (word, open.last_mut()) {
                ("," | ":" | "}" | "]", _) => None,
                (_, None) => Some(String::new()),
                (_, Some((pointer, _, Some(next)))) => {
                    Some(format!("{pointer}/{}", std::mem::replace(next, *next + 1)))
                }
                (_, Some((pointer, ..))) => {
                    key.take().map(|key| format!("{pointer}/{key}")).or_else(|| {
                        let name: String = serde_json::from_str(word).unwrap_or_default();
                        key = Some(name.replace('~', "~0").replace('/', "~1"));
                        None
                    })
                }
            };
            let closed = if let "}" | "]" = word { Some(open.pop()?) } else { None };
            if closed.is_some() {
                text.truncate(text.trim_end().len());
                text.extend(["\n", &"  ".repeat(open.len())]);
            }
            let at = text.len();
            text.push_str(word);
            match (word, pointer) {
                ("{" | "[", pointer) if open.len() < DEEPEST => {
                    open.push((pointer?, at, (word == "[").then_some(0)))
                }
                ("{" | "[", _) => return None,
                (_, pointer) => values.extend(pointer.map(|pointer| (pointer, at..text.len()))),
            }
            values.extend(closed.map(|(pointer, start, _)| (pointer, start..text.len())));
            match word {
                "{" | "[" | "," => text.extend(["\n", &"  ".repeat(open.len())]),
                ":" => text.push(' '),
                _ => {}
            }
        }
        open.is_empty().then_some(Self { text, is_xml: false, values })
    }

    /// What the Body of an envelope holds, or else all of the text.
    pub(super) fn content(&self) -> Range<usize> {
        let content = self.tree().and_then(|tree| {
            let body = Envelope::of(&tree).ok()?.body;
            Some(body.children().next()?.range().start..body.children().last()?.range().end)
        });
        content.unwrap_or(0..self.text.trim_end().len())
    }

    /// An edit for each difference that has a place in the message.
    pub(super) fn edits(&self, mismatches: &[Mismatch]) -> Vec<Edit> {
        let tree = self.tree();
        let edit = |mismatch| match &tree {
            Some(tree) => xml_edit(tree, mismatch),
            None => self.json_edit(mismatch),
        };
        mismatches.iter().filter_map(edit).collect()
    }

    fn json_edit(&self, mismatch: &Mismatch) -> Option<Edit> {
        if let Some(pointer) =
            mismatch.path.strip_prefix("count(").and_then(|path| path.strip_suffix(')'))
        {
            let expected = match &*mismatch.expected {
                "0" => ABSENT.into(),
                count => format!("(a count of {count})"),
            };
            return self.json_edit(&Mismatch {
                path: pointer.into(),
                expected,
                ..mismatch.clone()
            });
        }
        let (expected, (holder, name)) = (wanted(mismatch), mismatch.path.rsplit_once('/')?);
        let name = name.replace("~1", "/").replace("~0", "~");
        let Some(range) = self.values.get(&mismatch.path) else {
            return appended(
                &self.text,
                self.values.get(holder)?,
                &format!("\"{name}\": {expected}"),
            );
        };
        let is_text =
            self.text[range.clone()].starts_with('"') && !expected.starts_with(['"', '(']);
        Some((range.clone(), if is_text { format!("\"{expected}\"") } else { expected }))
    }
}

/// What a difference expects. Words about a value are in brackets.
fn wanted(Mismatch { expected, rule, .. }: &Mismatch) -> String {
    let starts =
        ["> ", ">= ", "< ", "<= ", "a match of /", "text that contains ", "one of ", "a list of "];
    let is_words = starts.iter().any(|start| expected.starts_with(start));
    if rule.is_some() || is_words { format!("({expected})") } else { expected.clone() }
}

/// The child that a step such as `item[2]` names.
fn child<'t>(parent: Element<'t>, step: &str) -> Option<Element<'t>> {
    let (name, position) = match step.strip_suffix(']').and_then(|step| step.split_once('[')) {
        Some((name, position)) => (name, position.parse::<usize>().ok()?.checked_sub(1)?),
        None => (step, 0),
    };
    let name = name.rsplit(':').next()?;
    let spellings: &[&str] = match (parent.local(), name) {
        ("Fault", "code") => &["faultcode", "Code"],
        ("Fault", "reason") => &["faultstring", "Reason"],
        _ => &[name],
    };
    parent.children().filter(|child| spellings.contains(&child.local())).nth(position)
}

/// The last element that a path reaches, and its steps that lead on from there.
fn follow<'t, 'p>(root: Element<'t>, path: &'p str) -> Option<(Element<'t>, Vec<&'p str>)> {
    let mut steps = path.strip_prefix('/')?.split('/').filter(|step| !step.is_empty()).peekable();
    let first = steps.next()?;
    // A path starts in the Body or at the Header, and an XPath may start anywhere.
    let holders = root.children().filter(|one| one.local() == "Body").chain(root.descendants());
    let holders = holders.take(if path.starts_with("//") { usize::MAX } else { 2 });
    let is_root = first.rsplit(':').next() == Some(root.local());
    let mut element =
        holders.filter_map(|holder| child(holder, first)).next().or(is_root.then_some(root))?;
    while let Some(next) = steps.peek().and_then(|step| child(element, step)) {
        (element, _) = (next, steps.next());
    }
    Some((element, steps.collect()))
}

fn xml_edit(tree: &Tree<'_>, mismatch: &Mismatch) -> Option<Edit> {
    // A fault that is missing should stand in the place of the answer.
    let answer = || Some((Envelope::of(tree).ok()?.payload()?, Vec::new()));
    let (element, rest) = follow(tree.root(), &mismatch.path)
        .or_else(|| answer().filter(|_| mismatch.path == "/Fault"))?;
    let (text, range, expected) = (tree.text(), element.range(), wanted(mismatch));
    let own = &text[range.clone()];
    let mut quote = None;
    let tag_end = own.find(|c: char| {
        quote =
            if quote == Some(c) { None } else { quote.or(matches!(c, '"' | '\'').then_some(c)) };
        c == '>' && quote.is_none()
    })?;
    let (tag, is_leaf) =
        (range.start..range.start + tag_end + 1, element.children().next().is_none());
    let is_count = [" element", " elements"].iter().any(|end| mismatch.actual.ends_with(end));
    let edit = match rest[..] {
        [] if expected == ABSENT => Some((range.clone(), expected.clone())),
        [] if mismatch.path == "/Fault" => Some((range.clone(), format!("({expected})"))),
        [] if is_leaf && !is_count => {
            own.rfind("</").map(|end| (tag.end..range.start + end, expected.clone()))
        }
        [step] if let Some(name) = step.strip_prefix('@') => {
            let mut found = own[..tag_end].match_indices(name).filter_map(|(at, _)| {
                let before =
                    own[..at].chars().next_back().filter(|&c| c == ':' || c.is_whitespace());
                let value =
                    before.and(own[at + name.len()..].trim_start().strip_prefix('='))?.trim_start();
                let start = range.end - value.len() + 1;
                Some(start..start + value.get(1..)?.find(value.chars().next()?)?)
            });
            found.next().map(|value| (value, expected.clone()))
        }
        [step] if mismatch.actual == ABSENT => {
            let prefix =
                element.children().next().map(Element::prefix).filter(|one| !one.is_empty());
            let name = prefix.map_or(step.into(), |prefix| format!("{prefix}:{step}"));
            appended(text, &range, &format!("<{name}>{expected}</{name}>"))
        }
        _ => None,
    };
    edit.or_else(|| {
        let place = if rest.is_empty() { element.local().into() } else { rest.join("/") };
        Some((tag.clone(), format!("{} <!-- {place}: {} -->", &text[tag], mismatch.expected)))
    })
}
