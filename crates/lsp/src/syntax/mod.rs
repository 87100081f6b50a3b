//! [`Tree`]: YAML as it is while someone types it. Any text has one, and each node knows its bytes.
//!
//! It only says what stands where. Whether a file is valid is for the project's reader to say.

mod parse;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

pub(crate) const MERGE: &str = "<<";

pub(crate) struct Tree {
    pub(crate) root: Node,
    /// Each anchor's name, and where it is written.
    pub(crate) anchors: Vec<(String, Range<usize>)>,
}

#[derive(Clone, Default)]
pub(crate) struct Node {
    pub(crate) span: Range<usize>,
    pub(crate) data: Data,
}

#[derive(Clone, Default)]
pub(crate) enum Data {
    #[default]
    Empty,
    Scalar(Scalar),
    Alias(Option<Arc<Node>>),
    List(Arc<[Node]>),
    Map(Arc<[Entry]>),
}

#[derive(Clone)]
pub(crate) struct Scalar {
    pub(crate) text: Box<str>,
    pub(crate) style: Style,
    /// It is inside braces or brackets.
    pub(crate) is_in_flow: bool,
    /// A colon after it would make it the first key of a map.
    pub(crate) may_be_key: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Plain,
    Quoted,
    /// Its closing quote is not typed yet.
    Unclosed,
    /// The lines after `|` or `>`.
    Block,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) key: Node,
    pub(crate) has_colon: bool,
    /// It is not indented as its neighbours are.
    pub(crate) is_astray: bool,
    pub(crate) value: Node,
}

/// One level of the way from the root to a node.
#[derive(Clone, Copy)]
pub(crate) enum Step<'t> {
    /// To the value of one of a map's entries.
    Value(&'t Node, &'t Entry),
    /// To its key, which ends the way.
    Key(&'t Node, &'t Entry),
    Item,
}

impl Entry {
    pub(crate) fn name(&self) -> &str {
        self.key.text().unwrap_or_default()
    }

    pub(crate) fn span(&self) -> Range<usize> {
        self.key.span.start..self.value.span.end.max(self.key.span.end)
    }
}

impl Node {
    /// Itself, or what it is an alias of.
    fn resolved(&self) -> &Self {
        if let Data::Alias(Some(target)) = &self.data { target } else { self }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        if let Data::Scalar(scalar) = &self.resolved().data { Some(&scalar.text) } else { None }
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self.resolved().data, Data::Map(_))
    }

    /// The items of a list, or the one value.
    pub(crate) fn items(&self) -> &[Self] {
        match &self.resolved().data {
            Data::List(items) => items,
            Data::Empty => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// The entries that are written right here. An alias has none.
    pub(crate) fn written(&self) -> &[Entry] {
        if let Data::Map(entries) = &self.data { entries } else { &[] }
    }

    /// A map's entries, without those that it merges.
    pub(crate) fn own(&self) -> &[Entry] {
        self.resolved().written()
    }

    /// Its own entries, and then those that it merges.
    pub(crate) fn entries(&self) -> Vec<&Entry> {
        let (mut all, mut seen) = (Vec::from_iter(self.own()), HashSet::new());
        let mut next = 0;
        while let Some(&entry) = all.get(next) {
            let merged = entry.value.items().iter().take_while(|_| entry.name() == MERGE);
            all.extend(merged.map(Self::own).filter(|own| seen.insert(own.as_ptr())).flatten());
            next += 1;
        }
        all.retain(|entry| entry.name() != MERGE);
        all
    }

    pub(crate) fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().into_iter().find(|entry| entry.has_colon && entry.name() == key)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.entry(key).map(|entry| &entry.value)
    }

    /// The entries of the map under a key.
    pub(crate) fn under(&self, key: &str) -> Vec<&Entry> {
        self.get(key).map(Self::entries).unwrap_or_default()
    }

    fn children(&self) -> Vec<&Self> {
        match &self.data {
            Data::List(items) => items.iter().collect(),
            Data::Map(entries) => entries.iter().flat_map(|one| [&one.key, &one.value]).collect(),
            _ => Vec::new(),
        }
    }

    /// It and all below it in the order of the text, with what each alias stands for once.
    pub(crate) fn descendants(&self) -> impl Iterator<Item = &Self> {
        let (mut pending, mut seen) = (vec![self], HashSet::new());
        std::iter::from_fn(move || {
            let node = pending.pop()?;
            match &node.data {
                Data::Alias(Some(target)) if seen.insert(Arc::as_ptr(target)) => {
                    pending.push(target)
                }
                _ => pending.extend(node.children().into_iter().rev()),
            }
            Some(node)
        })
    }

    /// The scalar or the alias that has this byte, and the way to it.
    fn find(&self, offset: usize) -> Option<(Vec<Step<'_>>, &Self)> {
        let (mut node, mut steps) = (self, Vec::new());
        loop {
            match &node.data {
                Data::List(items) => {
                    node = items.iter().find(|item| item.span.contains(&offset))?;
                    steps.push(Step::Item);
                }
                Data::Map(entries) => {
                    let entry = entries.iter().find(|entry| entry.span().contains(&offset))?;
                    let is_key = entry.key.span.contains(&offset);
                    steps.push(if is_key { Step::Key } else { Step::Value }(node, entry));
                    node = if is_key { &entry.key } else { &entry.value };
                }
                _ => return node.span.contains(&offset).then_some((steps, node)),
            }
        }
    }
}

impl Tree {
    /// The scalar or the alias that has this byte, and the way to it. What a key that starts with
    /// `x-` holds means what it does where it is first used.
    pub(crate) fn find(&self, offset: usize) -> Option<(Vec<Step<'_>>, &Node)> {
        let found = self.root.find(offset)?;
        let is_aside = |steps: &[Step<'_>]| {
            steps.iter().any(|step| matches!(step, Step::Value(_, e) if e.name().starts_with("x-")))
        };
        let used = self.root.descendants().take_while(|_| is_aside(&found.0)).find_map(|node| {
            let Data::Alias(Some(target)) = &node.data else { return None };
            let (inner, leaf) = target.find(offset)?;
            let (outer, _) = self.root.find(node.span.start).filter(|way| !is_aside(&way.0))?;
            Some(([outer, inner].concat(), leaf))
        });
        used.or(Some(found))
    }
}
