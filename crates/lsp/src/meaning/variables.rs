//! The variables, columns and functions that a place may use.
//!
//! No value is ever shown. Whether one is secret also depends on where it is used, and that cannot
//! be known of a half-typed file.

use std::collections::BTreeSet;
use std::path::Path;

use soapstone_project::Secrets;
use soapstone_source::{Documents, Limits, Location, Place};
use soapstone_template::{Choice, Table, decode, functions, is_workbook, mentions};

use super::item::{Item, Kind, Target, code};
use super::{CURSOR, Context};
use crate::syntax::{Entry, Node};
use crate::workspace::LARGEST_FILE;

fn variable<'a>(name: &str, detail: &str, target: Target<'a>) -> Item<'a> {
    let secret = if Secrets::is_secret_name(name) { ", secret" } else { "" };
    Item::new(name, Kind::Variable).detail(format!("{detail}{secret}")).at(target)
}

fn defined<'a>(entries: Vec<&Entry>, detail: &str, path: &Path) -> Vec<Item<'a>> {
    let item = |entry: &Entry| {
        let item = variable(entry.name(), detail, Target::key(path, entry));
        if entry.value.is_map() { item.detail(format!("{detail}, secret")) } else { item }
    };
    entries.into_iter().filter(|entry| entry.has_colon).map(item).collect()
}

/// What a scenario or a stub captures or sets before an offset, the latest first.
pub(crate) fn captured<'a>(holder: &Node, path: &Path, before: usize) -> Vec<Item<'a>> {
    let mut all: Vec<(&Node, &str)> = Vec::new();
    for map in holder.descendants() {
        for entry in map.written() {
            let keys = entry.value.own().iter().map(|entry| &entry.key);
            match entry.name() {
                "$capture" => all.push((&entry.value, "captured")),
                "capture" => all.extend(keys.map(|key| (key, "captured"))),
                "set" if map.own().len() <= 2 => all.extend(keys.map(|key| (key, "set by a step"))),
                _ => {}
            }
        }
    }
    let item = |(name, detail): (&Node, &str)| {
        Some(variable(name.text()?, detail, Target::Span(path.into(), name.span.clone())))
    };
    all.into_iter().rev().filter(|(name, _)| name.span.end <= before).filter_map(item).collect()
}

impl<'a> Context<'a> {
    /// The variables that the scenario's texts name.
    pub(crate) fn mentioned(&self) -> BTreeSet<String> {
        let texts = self.holder.into_iter().flat_map(Node::descendants).filter_map(Node::text);
        texts.flat_map(mentions).filter(|name| !name.contains(CURSOR)).map(Into::into).collect()
    }

    pub(crate) fn of_project(&self) -> Vec<Item<'a>> {
        let (root, path) = (self.scene.root, self.scene.path);
        let environment = |entry: &&Entry| {
            defined(
                entry.value.entries(),
                &format!("variable of the environment {}", entry.name()),
                path,
            )
        };
        let (chosen, others): (Vec<&Entry>, Vec<&Entry>) = root
            .under("environments")
            .into_iter()
            .partition(|entry| self.scene.environment.as_deref() == Some(entry.name()));
        let own = defined(root.under("vars"), "variable of the project", path);
        chosen
            .iter()
            .flat_map(environment)
            .chain(own)
            .chain(others.iter().flat_map(environment))
            .collect()
    }

    /// Where several have one name, the one that wins comes first.
    pub(crate) fn variables(&self, offset: usize) -> Vec<Item<'a>> {
        let mut all = Vec::new();
        if let Some(holder) = self.holder {
            // A stub's answer has all that its request gives, wherever that is written.
            all = captured(
                holder,
                self.path,
                if self.scenario.is_some() { offset } else { usize::MAX },
            );
            let taken = holder.get("takes").map(Node::items).unwrap_or_default().iter();
            all.extend(taken.filter_map(|name| {
                let target = Target::Span(self.path.into(), name.span.clone());
                Some(variable(name.text()?, "taken from an earlier scenario", target))
            }));
            all.extend(
                holder.get("samples").and_then(|rows| self.columns(rows)).unwrap_or_default(),
            );
            all.extend(defined(holder.under("vars"), "variable of the scenario", self.path));
        }
        all.extend(self.of_project());
        all.extend(functions().map(|(name, example, gives)| {
            let item =
                Item::new(format!("{name}()"), Kind::Function).detail("function").note(gives);
            item.note(format!("For example {}", code(&format!("${{{example}}}"))))
        }));
        all
    }

    fn columns(&self, samples: &Node) -> Option<Vec<Item<'a>>> {
        if let Some(lists) = samples.get("product").or(samples.get("pairwise")) {
            return Some(defined(lists.entries(), "column", self.path));
        }
        let Some(name) = samples.get("file").unwrap_or(samples).text() else {
            let rows = samples.items().iter();
            return Some(
                rows.flat_map(|row| defined(row.entries(), "column", self.path)).collect(),
            );
        };
        let (scene, wanted) = (self.scene, self.mentioned());
        let file = Location::File(self.path.into()).join(&scene.filled(name)?).ok()?;
        let option = scene.setting(samples, "sheet").or_else(|| scene.setting(samples, "encoding"));
        let key = (file.clone(), option.clone(), wanted.clone());
        let (line, names) =
            scene.workspace.columns.get(key, &scene.files.reading(), |reading| {
                let document = reading.read(&file, LARGEST_FILE).ok()?;
                if !is_workbook(&document.bytes) {
                    let text = decode(&document, option.as_deref().zip(Some(&Place::default())));
                    return Table::csv_columns(
                        &text.unwrap_or_else(|_| String::from_utf8_lossy(&document.bytes)),
                        &wanted,
                    );
                }
                let choice = option.as_deref().map_or(Choice::Fitting(&wanted), Choice::Named);
                let most = Limits::default().samples;
                let (table, _) =
                    Table::from_workbook(&document.bytes, file.name(), choice, &wanted, most)
                        .ok()?;
                Some((0, table.columns))
            })?;
        let column = |name: &String| {
            // An editor cannot show a workbook.
            let target = match line {
                0 => Target::Span(self.path.into(), samples.span.clone()),
                _ => Target::Line(Place::new(file.name(), line)),
            };
            variable(name, "column", target)
        };
        Some(names.iter().filter(|name| !name.is_empty()).map(column).collect())
    }
}
