//! [`Text`]: a compiled template, and the [`Values`] that fill it in.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use crate::function::Function;
use crate::{Moment, Table, marker};

/// A variable whose value differs between samples.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Column(usize),
    Capture(usize),
    /// Any use of a function.
    Function,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Part {
    /// What the template itself says.
    Written(String),
    /// The value of a variable that is the same for every sample.
    Constant(String),
    Slot(Slot),
    Function(Function),
}

/// A piece of a filled-in text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Piece<'a> {
    Written(&'a str),
    /// It came from a variable, so it must be escaped.
    Value(&'a str),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Text(pub(crate) Vec<Part>);

/// The values of one sample.
#[derive(Debug, Clone, Default)]
pub struct Values {
    table: Arc<Table>,
    row: usize,
    captured: Vec<Option<Arc<str>>>,
    moment: Moment,
    made: Arc<Made>,
    /// What every function gives, where no value is known yet.
    stand_in: Option<char>,
}

/// The values that functions have given, as a tree that can grow while it is borrowed. The bits
/// of a function's number lead to its value.
#[derive(Debug, Default)]
struct Made(OnceLock<Box<(u64, String, [Made; 2])>>);

impl Values {
    pub fn new(table: Arc<Table>, row: usize) -> Self {
        Self { table, row, ..Self::default() }
    }

    /// From now on, functions give new values.
    pub fn renew(&mut self, moment: Moment) {
        (self.moment, self.made) = (moment, Arc::default());
    }

    /// Makes every function give this.
    pub fn stand_in(&mut self, unknown: char) {
        (self.stand_in, self.made) = (Some(unknown), Arc::default());
    }

    fn made(&self, function: &Function) -> &str {
        let (mut tree, mut way, value) = (&*self.made, function.number, || {
            self.stand_in.map(String::from).or_else(|| function.value(self.moment))
        });
        loop {
            let new =
                || Box::new((function.number, value().unwrap_or_default(), Default::default()));
            match &**tree.0.get_or_init(new) {
                (number, value, _) if *number == function.number => return value,
                (.., below) => (tree, way) = (&below[way as usize & 1], way >> 1),
            }
        }
    }

    /// `None` for a value that has not been captured.
    pub fn get(&self, slot: Slot) -> Option<&str> {
        match slot {
            Slot::Column(column) => Some(self.table.cell(self.row, column)),
            Slot::Capture(index) => self.captured.get(index)?.as_deref(),
            Slot::Function => Some(""),
        }
    }

    pub fn capture(&mut self, index: usize, value: &str) {
        self.captured.resize(self.captured.len().max(index + 1), None);
        // What a service sends is never taken for a marker.
        self.captured[index] =
            Some(if marker::is_marker(value) { "\u{FFFD}" } else { value }.into());
    }
}

impl Text {
    /// A text with no variables.
    pub fn plain(text: impl Into<String>) -> Self {
        Self(vec![Part::Written(text.into())])
    }

    pub fn pieces<'a>(&'a self, values: &'a Values) -> impl Iterator<Item = Piece<'a>> {
        self.0.iter().map(|part| match part {
            Part::Written(text) => Piece::Written(text),
            Part::Constant(text) => Piece::Value(text),
            Part::Slot(slot) => Piece::Value(values.get(*slot).unwrap_or_default()),
            Part::Function(function) => Piece::Value(values.made(function)),
        })
    }

    pub fn render<'a>(&'a self, values: &'a Values) -> Cow<'a, str> {
        let mut texts = self.pieces(values).map(|(Piece::Written(text) | Piece::Value(text))| text);
        let first = Cow::Borrowed(texts.next().unwrap_or_default());
        texts.fold(first, |text, piece| text + piece)
    }

    /// Fills the text in, with each value passed through `escape`.
    pub fn render_escaped(&self, values: &Values, escape: impl Fn(&str) -> String) -> String {
        let piece = |piece| match piece {
            Piece::Written(text) => Cow::Borrowed(text),
            Piece::Value(text) => Cow::Owned(escape(text)),
        };
        self.pieces(values).map(piece).collect()
    }

    /// The same text, with these values for good.
    pub(crate) fn fixed(&self, values: &Values) -> Self {
        let part = |piece| match piece {
            Piece::Written(text) => Part::Written(text.into()),
            Piece::Value(text) => Part::Constant(text.into()),
        };
        Self(self.pieces(values).map(part).collect())
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.0.iter().filter_map(|part| match part {
            Part::Slot(slot) => Some(*slot),
            Part::Function(_) => Some(Slot::Function),
            Part::Written(_) | Part::Constant(_) => None,
        })
    }

    /// The slot, if the text is that and nothing else.
    pub fn only_slot(&self) -> Option<Slot> {
        self.slots().next().filter(|_| self.0.len() == 1)
    }

    /// The text, if it is one piece that is the same for every sample.
    pub fn literal(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [Part::Written(text) | Part::Constant(text)] => Some(text),
            _ => None,
        }
    }

    /// What is written around the variables, and a text for each variable between them.
    pub fn split(&self) -> (Vec<String>, Vec<Self>) {
        let (mut written, mut holes) = (Vec::new(), Vec::<Self>::new());
        let mut current = String::new();
        for part in &self.0 {
            match (part, holes.last_mut().filter(|_| current.is_empty())) {
                (Part::Written(text), _) => current.push_str(text),
                (_, Some(adjacent)) => adjacent.0.push(part.clone()),
                (_, None) => {
                    written.push(std::mem::take(&mut current));
                    holes.push(Self(vec![part.clone()]));
                }
            }
        }
        written.push(current);
        (written, holes)
    }
}
