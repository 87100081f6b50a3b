//! [`Matcher`]: what one value must be.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use regex::Regex;
use soapstone_contract::{Leaf, Outcome, Shape, Simple};
use soapstone_source::excerpt;
use soapstone_template::{Text, Values};

use crate::differ::Differ;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Greater,
    AtLeast,
    Less,
    AtMost,
}

/// A regular expression. The values of variables in it match themselves.
#[derive(Debug, Clone)]
pub struct Pattern {
    text: Text,
    /// Compiled once, unless it depends on the sample.
    fixed: Option<Regex>,
}

#[derive(Debug, Clone)]
pub enum Test {
    Is(Text),
    IsNot(Text),
    Order(Order, Text),
    Matches(Pattern),
    Contains(Text),
    OneOf(Vec<Text>),
    /// Passes, and keeps the value for later steps.
    Capture(usize),
    /// It is XML, whose top elements are the children of this shape.
    Xml(Arc<Shape<Matcher>>),
    Not(Matcher),
    /// Passes for the very characters, whatever their type. Of an expression's items, one is enough.
    Some(Matcher),
}

/// Tests that must all pass.
#[derive(Debug, Clone)]
pub struct Matcher(pub Vec<Test>);

impl Pattern {
    pub fn new(text: Text) -> Result<Self, regex::Error> {
        let compiled = Regex::new(&text.render_escaped(&Values::default(), group))?;
        let fixed = text.slots().next().is_none().then_some(compiled);
        Ok(Self { text, fixed })
    }

    fn is_match(&self, actual: &str, values: &Values) -> bool {
        match &self.fixed {
            Some(regex) => regex.is_match(actual),
            None => Regex::new(&self.text.render_escaped(values, group))
                .is_ok_and(|r| r.is_match(actual)),
        }
    }
}

fn group(value: &str) -> String {
    format!("(?:{})", regex::escape(value))
}

impl Leaf for Matcher {
    fn literal(&self) -> Option<&str> {
        self.value()?.literal()
    }

    fn is_value(&self) -> bool {
        self.value().is_some()
    }
}

impl Matcher {
    pub fn is(text: Text) -> Self {
        Self(vec![Test::Is(text)])
    }

    /// The one value that it stands for, if it is no more than that.
    pub fn value(&self) -> Option<&Text> {
        match &self.0[..] {
            [Test::Is(text)] => Some(text),
            _ => None,
        }
    }

    pub fn render<'a>(&'a self, values: &'a Values) -> Option<Cow<'a, str>> {
        let xml = || Some(self.xml()?.write_children(&|matcher| matcher.render(values)).into());
        self.value().map(|text| text.render(values)).or_else(xml)
    }

    pub fn xml(&self) -> Option<&Shape<Self>> {
        self.0
            .iter()
            .find_map(|test| if let Test::Xml(shape) = test { Some(&**shape) } else { None })
    }

    pub fn is_nested(&self) -> bool {
        self.tests().len() > self.0.len()
    }

    /// Its tests, and those inside them.
    fn tests(&self) -> Vec<&Test> {
        let inner = self.0.iter().flat_map(|test| match test {
            Test::Not(inner) | Test::Some(inner) => inner.tests(),
            _ => Vec::new(),
        });
        self.0.iter().chain(inner).collect()
    }

    /// Whether it asks for only one item of an expression to pass, and one does.
    pub(crate) fn finds_some(&self, outcome: &Outcome, values: &Values) -> bool {
        matches!(self.0[..], [Test::Some(_)])
            && outcome.items.iter().any(|(item, kind)| self.accepts(item, kind, values))
    }

    /// The texts that are compared as values of the type, each with whether the type must have
    /// that very value. A bound need only be spelt like one.
    pub fn operands(&self) -> impl Iterator<Item = (&Text, bool)> {
        self.tests().into_iter().flat_map(|test| {
            let (texts, member) = match test {
                Test::Is(text) | Test::IsNot(text) => (std::slice::from_ref(text), true),
                Test::OneOf(texts) => (&texts[..], true),
                Test::Order(_, text) => (std::slice::from_ref(text), false),
                _ => (&[][..], false),
            };
            texts.iter().map(move |text| (text, member))
        })
    }

    /// The texts that it looks for within a value. An empty one is within any.
    pub fn fragments(&self) -> impl Iterator<Item = &Text> {
        self.tests().into_iter().filter_map(|test| match test {
            Test::Contains(text) | Test::Matches(Pattern { text, .. }) => Some(text),
            _ => None,
        })
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = &Text> {
        self.operands().map(|(text, _)| text).chain(self.fragments())
    }

    /// Whether it only rules values out, so that having no value passes.
    pub(crate) fn is_negative(&self) -> bool {
        self.0.iter().all(|test| matches!(test, Test::IsNot(_) | Test::Not(_)))
    }

    pub fn captures(&self) -> impl Iterator<Item = usize> {
        self.0
            .iter()
            .filter_map(|test| if let Test::Capture(slot) = test { Some(*slot) } else { None })
    }

    /// `equal` decides what counts as the same value, and `kind` how values are ordered.
    pub(crate) fn accepts_by(
        &self,
        actual: &str,
        kind: &Simple,
        values: &Values,
        equal: impl Fn(&str, &str) -> bool,
    ) -> bool {
        self.passes(actual, kind, values, &equal)
    }

    fn passes(
        &self,
        actual: &str,
        kind: &Simple,
        values: &Values,
        equal: &dyn Fn(&str, &str) -> bool,
    ) -> bool {
        self.0.iter().all(|test| match test {
            Test::Is(text) => equal(&text.render(values), actual),
            Test::IsNot(text) => !equal(&text.render(values), actual),
            Test::OneOf(texts) => texts.iter().any(|text| equal(&text.render(values), actual)),
            Test::Order(order, text) => {
                kind.order(actual, &text.render(values)).is_some_and(|found| match order {
                    Order::Greater => found == Ordering::Greater,
                    Order::AtLeast => found != Ordering::Less,
                    Order::Less => found == Ordering::Less,
                    Order::AtMost => found != Ordering::Greater,
                })
            }
            Test::Matches(pattern) => pattern.is_match(actual, values),
            Test::Contains(text) => actual.contains(&*text.render(values)),
            Test::Capture(_) => true,
            Test::Not(inner) => !inner.passes(actual, kind, values, equal),
            Test::Some(inner) => inner.passes(actual, kind, values, &|one, other| one == other),
            Test::Xml(shape) => {
                let mut trial = Differ::new(values, false);
                trial.embedded(shape, actual, "");
                !trial.differs
            }
        })
    }

    pub(crate) fn accepts(&self, actual: &str, kind: &Simple, values: &Values) -> bool {
        self.accepts_by(actual, kind, values, |expected, actual| kind.equal(expected, actual))
    }

    /// What it expects, for a report.
    pub(crate) fn describe(&self, values: &Values) -> String {
        let show = |text: &Text| shown(&text.render(values));
        let describe = |test: &Test| match test {
            Test::Is(text) => show(text),
            Test::IsNot(text) => format!("not {}", show(text)),
            Test::Order(Order::Greater, text) => format!("> {}", show(text)),
            Test::Order(Order::AtLeast, text) => format!(">= {}", show(text)),
            Test::Order(Order::Less, text) => format!("< {}", show(text)),
            Test::Order(Order::AtMost, text) => format!("<= {}", show(text)),
            Test::Matches(pattern) => format!("a match of /{}/", show(&pattern.text)),
            Test::Contains(text) => format!("text that contains {}", show(text)),
            Test::OneOf(texts) => {
                format!("one of {}", texts.iter().map(show).collect::<Vec<_>>().join(", "))
            }
            Test::Capture(_) => "a value to capture".into(),
            Test::Not(inner) => format!("not {}", inner.describe(values)),
            Test::Some(inner) => inner.describe(values),
            Test::Xml(_) => "XML with the given fields".into(),
        };
        self.0.iter().map(describe).collect::<Vec<_>>().join(" and ")
    }
}

/// A value for a report: shortened, and in quotes where its edges could not be seen.
pub(crate) fn shown(value: &str) -> String {
    let short = excerpt(value, 300);
    if value.is_empty() || value.trim() != value { format!("\"{short}\"") } else { short }
}
