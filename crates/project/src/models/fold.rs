//! [`Folder`]: folds the samples that differ only in their values into one sample and a table.

use std::collections::HashMap;
use std::rc::Rc;

use soapstone_soap::ns;
use soapstone_template::Table;
use soapstone_yaml::Rows;

use super::keys::verbatim;
use super::node::{Content, Node, local};
use super::{FRAGMENT, OURS};

/// The samples of one class.
#[derive(Default)]
pub(super) struct Folder {
    pub(super) samples: usize,
    by_skeleton: HashMap<String, usize>,
    groups: Vec<Group>,
}

struct Group {
    first: Node,
    columns: Vec<Column>,
    lines: Vec<usize>,
    numbers: Vec<usize>,
}

/// Its cells, each after a NUL, which XML cannot hold.
type Column = String;

/// What a text in a sample is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A value that may differ between the samples of a group.
    Value,
    /// The value of a named variable.
    Variable,
    /// Text that gives a sample its shape.
    Fixed,
    /// Fixed too, and its `${...}` are variables or it is never read as a template.
    Template,
}

/// What the elements above a text say about it.
#[derive(Clone, Copy, Default)]
struct Within {
    message: bool,
    variables: bool,
    fixed: bool,
}

enum Part<'n> {
    Structure(&'n str),
    /// With the name of its element, attribute or variable.
    Text(Kind, &'n str, &'n mut String),
}

/// Visits all that gives a sample its meaning, in document order.
fn walk(node: &mut Node, outer: Within, visit: &mut impl FnMut(Part<'_>)) {
    let (mut within, own) = (outer, local(&node.name));
    let is_variable = !outer.message && node.is(OURS, "variable");
    if outer.message {
        let is_soap = [ns::SOAP_11, ns::SOAP_12].contains(&&*node.namespace);
        within.fixed |=
            node.is(FRAGMENT, "Expression") || own == "faultcode" || is_soap && own == "Code";
    } else if matches!(own, "payload" | "request") {
        (within.message, within.variables) = (true, node.flag("variables").unwrap_or(false));
    }
    let kind = |text: &str, fixed: bool| match text {
        _ if within.variables && text.contains("${") => Kind::Template,
        _ if fixed || text.trim().is_empty() => Kind::Fixed,
        _ => Kind::Value,
    };
    visit(Part::Structure(&node.name));
    if is_variable {
        let (name, text) = (node.get("name").unwrap_or_default().to_owned(), &mut node.text());
        visit(Part::Structure(&name));
        return visit(Part::Text(Kind::Variable, &name, text));
    }
    // A sample's own name is only a label.
    for one in node.attributes.iter_mut().filter(|_| outer.message || own != "testSample") {
        visit(Part::Structure(&one.name));
        let fixed = within.fixed || *one.namespace == *ns::XSI;
        let kind = if outer.message { kind(&one.value, fixed) } else { Kind::Template };
        visit(Part::Text(kind, local(&one.name), &mut one.value));
    }
    for content in &mut node.content {
        match content {
            Content::Text(text) if within.message => {
                visit(Part::Text(kind(text, within.fixed), own, text));
            }
            Content::Text(text) => visit(Part::Text(Kind::Template, own, text)),
            Content::Element(child) if !within.message && child.local() == "documentation" => {}
            Content::Element(child) => {
                if !Rc::ptr_eq(&child.scope, &node.scope) {
                    declarations(child, visit);
                }
                walk(child, within, visit);
            }
        }
    }
    visit(Part::Structure("/"));
}

fn declarations(node: &Node, visit: &mut impl FnMut(Part<'_>)) {
    for (prefix, namespace) in node.scope.iter() {
        ["xmlns", prefix, namespace].into_iter().for_each(|text| visit(Part::Structure(text)));
    }
}

impl Folder {
    pub(super) fn add(&mut self, mut sample: Node) {
        let (mut skeleton, mut cells) = (String::new(), String::new());
        let mut visit = |part: Part<'_>| match part {
            Part::Structure(text) => skeleton.extend(["\u{1}", text]),
            Part::Text(Kind::Fixed | Kind::Template, _, text) => skeleton.extend(["\u{2}", text]),
            Part::Text(_, _, text) => {
                skeleton.push('\u{3}');
                cells.extend(["\0", text]);
            }
        };
        declarations(&sample, &mut visit);
        walk(&mut sample, Within::default(), &mut visit);
        let (line, cells) = (sample.place.line, cells.split('\0').skip(1));
        let at = *self.by_skeleton.entry(skeleton).or_insert_with(|| {
            let columns = vec![Column::new(); cells.clone().count()];
            self.groups.push(Group { first: sample, columns, lines: vec![], numbers: vec![] });
            self.groups.len() - 1
        });
        let group = &mut self.groups[at];
        group.columns.iter_mut().zip(cells).for_each(|(column, cell)| column.extend(["\0", cell]));
        self.samples += 1;
        group.lines.push(line);
        group.numbers.push(self.samples);
    }

    /// For each skeleton, a sample whose texts are templates, and the rows that fill them in.
    pub(super) fn finish(self) -> impl Iterator<Item = (Node, Rows)> {
        self.groups.into_iter().map(Group::finish)
    }
}

impl Group {
    fn finish(mut self) -> (Node, Rows) {
        let mut columns = self.columns.iter();
        let mut kept: Vec<(String, &Column)> = Vec::new();
        // Values that are alike in every sample, as one that is passed along is, share a column.
        let mut names: HashMap<&Column, String> = HashMap::new();
        walk(&mut self.first, Within::default(), &mut |part| match part {
            Part::Text(Kind::Fixed, _, text) => *text = verbatim(text),
            Part::Text(Kind::Variable, name, _) => {
                kept.extend(columns.next().map(|column| (name.to_owned(), column)));
            }
            Part::Text(Kind::Value, name, text) => {
                let varies = |column: &&Column| column.split('\0').skip(1).any(|cell| cell != text);
                *text = match columns.next().filter(varies) {
                    None => verbatim(text),
                    Some(column) => {
                        let name = names.entry(column).or_insert_with(|| {
                            let name = format!("{name}#{}", kept.len() + 1);
                            kept.push((name.clone(), column));
                            name
                        });
                        format!("${{{name}}}")
                    }
                };
            }
            _ => {}
        });
        let (names, mut cells): (Vec<String>, Vec<_>) =
            kept.into_iter().map(|(name, column)| (name, column.split('\0').skip(1))).unzip();
        let mut table = Table::new(self.first.place.file.clone(), names);
        for &line in &self.lines {
            table.push(line, cells.iter_mut().filter_map(Iterator::next));
        }
        (self.first, Rows { table, numbers: self.numbers })
    }
}
