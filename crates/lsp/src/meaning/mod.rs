//! [`Cursor`]: what the word at a place in a project's file means, and what else could stand there.

mod context;
mod fields;
mod item;
mod names;
mod routes;
mod spot;
mod variables;

use std::ops::Range;
use std::path::Path;

use soapstone_project::grammar::{FILE_OF_PROJECT, INCLUDED_FILE, Name, SCENARIOS};

use context::{Context, is_in_step};
pub(crate) use item::{Item, Kind, Target, code, escaped};
use spot::Spot;

use crate::scene::Scene;
use crate::syntax::{Data, Entry, MERGE, Node, Scalar, Step, Style};
use crate::text::Source;

/// Completion puts this at the cursor before it parses, so that a word is always there.
pub(crate) const CURSOR: char = '\u{1}';

pub(crate) struct Cursor<'a> {
    source: &'a Source,
    offset: usize,
    pub(crate) node: &'a Node,
    /// The entry whose key it is.
    pub(crate) entry: Option<&'a Entry>,
    /// The keys beside it.
    given: Vec<&'a str>,
    /// For a key, that of its map.
    spot: Spot<'a>,
    context: Context<'a>,
}

/// Words that may take the place of some bytes.
pub(crate) struct Offer<'a> {
    pub(crate) span: Range<usize>,
    pub(crate) values: Vec<Item<'a>>,
    pub(crate) keys: Vec<Item<'a>>,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(
        scene: &'a Scene<'a>,
        path: &'a Path,
        source: &'a Source,
        offset: usize,
    ) -> Option<Self> {
        let (steps, node) = source.tree().find(offset)?;
        let form = match source.tree().root.get("scenarios") {
            _ if path == scene.path => &FILE_OF_PROJECT,
            None if source.tree().root.written().iter().any(|entry| entry.has_colon) => &SCENARIOS,
            _ => &INCLUDED_FILE,
        };
        let mut context = Context::new(scene, path);
        let (mut spot, mut own, mut given, mut is_merged) =
            (Spot::Grammar(form), None, Vec::new(), false);
        for step in steps {
            let (Step::Value(map, entry) | Step::Key(map, entry)) = step else {
                spot = if is_merged { spot } else { spot.item(&mut context) };
                continue;
            };
            // What is merged adds to the map around it, which has been entered.
            if !is_merged {
                spot = spot.within(map, &mut context);
            }
            is_merged = entry.name() == MERGE;
            if let Step::Key(..) = step {
                let others = map.own().iter().filter(|other| !std::ptr::eq(*other, entry));
                (own, given) =
                    (Some(entry), others.map(Entry::name).filter(|key| *key != MERGE).collect());
            } else if !is_merged {
                spot = spot.child(entry.name(), &mut context);
            }
        }
        Some(Self { source, offset, node, entry: own, given, spot, context })
    }

    pub(crate) fn scalar(&self) -> Option<&'a Scalar> {
        if let Data::Scalar(scalar) = &self.node.data { Some(scalar) } else { None }
    }

    /// Its bytes without quotes.
    pub(crate) fn content(&self) -> Range<usize> {
        let Range { start, end } = self.node.span;
        match self.scalar().map(|scalar| scalar.style) {
            Some(Style::Quoted) => start + 1..end - 1,
            Some(Style::Unclosed) | None => start + 1..end,
            Some(Style::Plain | Style::Block) => start..end,
        }
    }

    fn text(&self, span: &Range<usize>) -> &'a str {
        &self.source.text[span.clone()]
    }

    /// The run of characters around the cursor that pass a test.
    fn word(&self, is_inside: impl Fn(char) -> bool) -> Range<usize> {
        let content = self.content();
        let offset = self.offset.clamp(content.start, content.end);
        let is_inside = |c: char| c == CURSOR || is_inside(c);
        let before = self.text(&(content.start..offset)).trim_end_matches(is_inside);
        let after = self.text(&(offset..content.end)).trim_start_matches(is_inside);
        content.start + before.len()..content.end - after.len()
    }

    /// The name in the `${...}` that the cursor is in, and whether its brace is closed.
    fn variable(&self) -> Option<(Range<usize>, bool)> {
        let content = self.content();
        let reach =
            self.source.text.ceil_char_boundary(self.offset + 2).clamp(content.start, content.end);
        let reach =
            if self.source.text[self.offset..].starts_with(CURSOR) { self.offset } else { reach };
        let start = content.start + self.source.text.get(content.start..reach)?.rfind("${")? + 2;
        let rest = self.text(&(start..content.end));
        let closed = rest.find(['}', '$', '\r', '\n']).filter(|&at| rest[at..].starts_with('}'));
        let is_outside = |c: char| !(c.is_alphanumeric() || c == CURSOR || "_-.".contains(c));
        let end = start + closed.or_else(|| rest.find(is_outside)).unwrap_or(rest.len());
        let is_plain = self.source.text[..start - 2].ends_with('$');
        (!is_plain && self.offset <= end).then_some((start..end, closed.is_some()))
    }

    /// What a value here names, or a key.
    fn name(&self) -> Option<Name> {
        let is_key = self.entry.is_some();
        self.spot.names(is_key).or_else(|| {
            self.spot.names(false).filter(|_| self.entry.is_some_and(|entry| !entry.has_colon))
        })
    }

    /// The step of an XPath that the cursor is in, and the place that it starts from.
    fn step(&self) -> (Range<usize>, spot::Typed<'a>) {
        let word = self.word(is_in_step);
        let from = self.context.along(self.text(&(self.content().start..word.start)));
        (word, from)
    }

    fn anchors(&self) -> impl Iterator<Item = Item<'a>> {
        let earlier =
            self.source.tree().anchors.iter().rev().filter(|(_, at)| at.end <= self.offset);
        earlier.map(|(name, at)| {
            Item::new(name, Kind::Reference)
                .detail("anchor")
                .at(Target::Span(self.context.path.into(), at.clone()))
        })
    }

    pub(crate) fn offer(&self) -> Offer<'a> {
        let (content, context) = (self.content(), &self.context);
        let part =
            |span: Range<usize>, values: Vec<Item<'a>>| Offer { span, values, keys: Vec::new() };
        let Some(scalar) = self.scalar() else { return part(content, self.anchors().collect()) };
        if let Some((span, is_closed)) = self.variable() {
            let suffix = if is_closed { "" } else { "}" };
            let all = context.variables(self.offset).into_iter();
            return part(span, all.map(|item| Item { suffix, ..item }).collect());
        }
        if scalar.style == Style::Block || self.entry.is_some_and(|entry| entry.is_astray) {
            return part(content, Vec::new());
        }
        let before = self.source.text.get(content.start..self.offset).unwrap_or_default();
        match self.name() {
            Some(Name::XPath) => {
                let (span, from) = self.step();
                let mut fields = from.keys(&[]);
                fields.retain(|item| item.kind == Kind::Field);
                return part(span, fields);
            }
            Some(Name::Call)
                if let Some((component, rest)) =
                    context.scene.split(before).filter(|it| it.1 != before) =>
            {
                return part(self.offset - rest.len()..content.end, context.operations(component));
            }
            Some(Name::File) if before.contains('/') => {
                let span = self.word(|c| c != '/');
                return part(span.clone(), context.folder(self.text(&(content.start..span.start))));
            }
            _ => {}
        }
        let named = |are_keys: bool| match self.spot.names(are_keys) {
            Some(Name::File) => context.folder(""),
            name => name.map(|name| context.named(name)).unwrap_or_default(),
        };
        let is_key = self.entry.is_some();
        let values =
            (!is_key).then(|| named(false).into_iter().chain(self.spot.values()).collect());
        let values: Vec<Item<'a>> = values.unwrap_or_default();
        let may_be_key = is_key || scalar.may_be_key;
        let keys = (may_be_key || values.is_empty())
            .then(|| self.spot.keys(&self.given).into_iter().chain(named(true)));
        // An editor would take the start of a plain value for that of a matcher.
        let takes_matchers = may_be_key || before.is_empty() || before.starts_with('$');
        let keys = keys.into_iter().flatten().filter(|item| {
            !self.given.contains(&&*item.label) && (takes_matchers || item.kind != Kind::Matcher)
        });
        Offer { span: content, values, keys: keys.collect() }
    }

    /// The word under the cursor, and what it stands for. A pattern may stand for several files.
    pub(crate) fn subject(&self) -> (Range<usize>, Vec<Item<'a>>) {
        let (content, context) = (self.content(), &self.context);
        let among =
            |items: Vec<Item<'a>>, word: &str| items.into_iter().find(|item| item.label == word);
        let one = |span: Range<usize>, item: Option<Item<'a>>| (span, Vec::from_iter(item));
        let Some(Scalar { text, .. }) = self.scalar() else {
            return one(content.clone(), among(self.anchors().collect(), self.text(&content)));
        };
        if let Some((span, _)) = self.variable() {
            let name = self.text(&span).trim();
            let function = name.split_once('(').map(|(name, _)| format!("{name}()"));
            return one(
                span,
                among(context.variables(self.offset), function.as_deref().unwrap_or(name)),
            );
        }
        let item = match self.name() {
            Some(Name::XPath) => {
                let (span, from) = self.step();
                return one(span.clone(), from.key(self.text(&span)));
            }
            Some(Name::File) => return (content, context.files(text)),
            Some(Name::Call)
                if let Some((component, rest)) = context.scene.split(self.text(&content)) =>
            {
                let start = content.end - rest.len();
                return match self.offset < start && start > content.start {
                    true => one(content.start..start - 1, Some(context.component_item(component))),
                    false => one(start..content.end, context.explained(component, rest)),
                };
            }
            Some(Name::Operation) => context.component.and_then(|own| context.explained(own, text)),
            Some(Name::NewComponent) => among(context.named(Name::Component), text),
            Some(name) => among(context.named(name), text),
            None if self.entry.is_some() => self.spot.key(text, &self.given),
            None => among(self.spot.values(), text),
        };
        one(content, item)
    }
}
