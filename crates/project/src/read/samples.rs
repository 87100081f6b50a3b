//! Reads a scenario's rows: from a file, from a list in the project, or by combining values.

use std::collections::BTreeSet;

use soapstone_source::{Location, Place, Problem, did_you_mean};
use soapstone_template::{
    Choice, Combinations, Definition, Levels, Scope, Table, decode, is_range, is_workbook, marker,
};
use soapstone_yaml::{Data, Entry, Keys, Yaml};

use super::Reader;
use crate::grammar::scenarios::{DATA_FILE, PAIRWISE, PRODUCT};

impl Reader<'_> {
    /// `wanted` are the variables that the scenario uses, and `defaults` those that it has
    /// without a row. A scenario with no `samples` is one sample.
    pub(super) fn table(
        &mut self,
        entry: Option<&Entry>,
        scenario: &Place,
        base: &Location,
        wanted: &BTreeSet<String>,
        defaults: &Scope,
    ) -> Option<Table> {
        let room = self.limits.samples.saturating_sub(self.rows);
        let mut table = match entry.map(|entry| (entry, &entry.value.data)) {
            None => {
                let mut table = Table::new(scenario.file.clone(), Vec::new());
                table.push(scenario.line, []);
                table
            }
            Some((entry, Data::List(rows))) => self.inline(rows, &entry.place, defaults)?,
            Some((_, Data::Rows(rows))) => self.problems.keep(unmarked(&rows.table))?.clone(),
            Some((entry, Data::Text(_))) => {
                self.data_file(entry, Keys(&[]), base, wanted, defaults)?
            }
            Some((entry, Data::Map(entries))) if let Some(file) = Keys(entries).get("file") => {
                let keys = entry.value.keys("`samples`", &DATA_FILE, &mut self.problems);
                self.data_file(file, keys, base, wanted, defaults)?
            }
            Some((entry, Data::Map(entries)))
                if let Some(lists) =
                    Keys(entries).get("product").or(Keys(entries).get("pairwise")) =>
            {
                let is_pairwise = &*lists.key == "pairwise";
                entry.value.keys(
                    "`samples`",
                    if is_pairwise { &PAIRWISE } else { &PRODUCT },
                    &mut self.problems,
                );
                self.keep(|reader| {
                    combined(lists, is_pairwise, &reader.overridden(defaults), room)
                })?
            }
            Some((entry, _)) => {
                self.problems.push(
                    entry.place.error("`samples` is the name of a CSV or XLSX file, a map with `file`, `product` or `pairwise`, or a list of maps"),
                );
                return None;
            }
        };
        if table.rows() > room {
            self.problems.push(table.error(room, "this row is past the limit `samples`"));
            return None;
        }
        // A default is a cell too, whether or not some row has its own.
        for name in wanted {
            if let Some(Definition::Template(text, _)) = defaults.get(name)
                && marker::read(text) != text
                && !table.columns.contains(name)
            {
                table.add_column(name, marker::read(text));
            }
        }
        self.rows += table.rows();
        Some(table)
    }

    /// `keys` stand beside the file's name.
    fn data_file(
        &mut self,
        entry: &Entry,
        keys: Keys<'_>,
        base: &Location,
        wanted: &BTreeSet<String>,
        defaults: &Scope,
    ) -> Option<Table> {
        let room = self.limits.samples.saturating_sub(self.rows);
        let (file, document) = self.keep(|reader| {
            let file =
                base.join(&reader.setting(entry)?).map_err(|cause| entry.place.error(cause))?;
            Ok((file.name(), reader.document(&file, &entry.place)?))
        })?;
        let is_named = |end: &&str| file.to_ascii_lowercase().ends_with(end);
        let is_book =
            is_workbook(&document.bytes) || [".xlsx", ".xlsm", ".xls", ".ods"].iter().any(is_named);
        let [own, other] = if is_book { ["sheet", "encoding"] } else { ["encoding", "sheet"] };
        if let Some(other) = keys.get(other) {
            let kind = if is_book { "a workbook" } else { "a CSV file" };
            self.problems.push(
                other.place.error(format!("`{file}` is {kind}, so it takes no {}", other.what())),
            );
        }
        let own = keys.get(own).map(|entry| Ok((self.setting(entry)?, &entry.place)));
        let own = self.problems.keep(own.transpose())?;
        let own = own.as_ref().map(|(text, place)| (text.as_str(), *place));
        let read = if is_book {
            let given = self.overridden(defaults);
            let needed = wanted.iter().filter(|name| given.get(name).is_none()).cloned().collect();
            let choice = own.map_or(Choice::Fitting(&needed), |(name, _)| Choice::Named(name));
            Table::from_workbook(&document.bytes, file, choice, wanted, room)
        } else {
            let text = self.problems.keep(decode(&document, own))?;
            Table::from_csv(&text, file, wanted, room).map(|table| (table, None))
        };
        let (table, warning) = read.map_err(|problems| self.problems.extend(problems)).ok()?;
        self.problems.extend(warning);
        Some(table)
    }

    fn inline(&mut self, rows: &[Yaml], place: &Place, defaults: &Scope) -> Option<Table> {
        let before = self.problems.errors();
        let rows: Vec<(&Place, &[Entry])> = rows
            .iter()
            .filter_map(|row| Some((&row.place, self.problems.keep(row.map("a sample"))?)))
            .collect();
        let mut seen = BTreeSet::new();
        let names =
            rows.iter().flat_map(|(_, entries)| *entries).filter(|entry| seen.insert(&entry.key));
        let columns: Vec<String> = names.map(|entry| entry.key.to_string()).collect();
        let mut table = Table::new(place.file.clone(), columns.clone());
        let defaults = self.overridden(defaults);
        let filled = |text: &str, place: &Place| filled(text, place, &defaults);
        for (place, entries) in rows {
            let cell = |column: &String| match (Keys(entries).get(column), defaults.get(column)) {
                (Some(Entry { value: Yaml { data: Data::Null, .. }, .. }), _) => Ok(String::new()),
                (Some(entry), _) => filled(entry.text()?, &entry.place),
                (None, Some(Definition::Template(text, place))) => filled(text, place),
                (None, Some(Definition::Verbatim(text))) => plain(text.clone(), place),
                (None, _) => {
                    let close = did_you_mean(column, entries.iter().map(|entry| &*entry.key));
                    let help = match close.strip_prefix("did you mean ") {
                        Some(close) => format!("is it the same as {close}"),
                        None => "give it here, or give it a default under `vars`".into(),
                    };
                    Err(place
                        .error(format!("this sample has no `{column}`, though another has"))
                        .help(help))
                }
            };
            let cells: Vec<String> =
                columns.iter().filter_map(|column| self.problems.keep(cell(column))).collect();
            table.push(place.line, cells.iter().map(String::as_str));
        }
        if table.rows() == 0 && self.problems.errors() == before {
            self.problems.push(place.error("the list of samples is empty"));
        }
        (self.problems.errors() == before).then_some(table)
    }
}

/// Only what the file itself writes can be a marker, and not what a variable holds.
fn filled(text: &str, place: &Place, scope: &Scope) -> Result<String, Problem> {
    match marker::read(text) {
        read if read != text => Ok(read.to_owned()),
        _ => plain(scope.constant(text, place)?, place),
    }
}

fn levels(list: &Entry, scope: &Scope) -> Result<Levels, Problem> {
    let mut levels = Levels::default();
    for item in list.value.one_or_many() {
        let written = if matches!(item.data, Data::Null) { "" } else { item.text("a value")? };
        match filled(written, &item.place, scope)? {
            text if written.contains("..") && is_range(&text) => {
                levels.push_range(&text).map_err(|cause| item.place.error(cause))?;
            }
            text => levels.push_text(text),
        }
    }
    Some(levels)
        .filter(|levels| levels.count() > 0)
        .ok_or_else(|| list.place.error(format!("{} has no value", list.what())))
}

/// The rows of `product` or `pairwise`. Too many are refused before any is made.
fn combined(
    entry: &Entry,
    is_pairwise: bool,
    scope: &Scope,
    room: usize,
) -> Result<Table, Problem> {
    let (lists, place) = (entry.map()?, &entry.place);
    let all = lists.iter().map(|list| levels(list, scope)).collect::<Result<Vec<_>, _>>()?;
    if all.is_empty() {
        return Err(place.error(format!("{} needs a variable with its values", entry.what())));
    }
    let rows = || {
        Combinations::new(all.iter().map(Levels::count).collect(), is_pairwise)
            .map_err(|cause| place.error(cause))
    };
    let count = rows()?.total();
    if count > room as u64 {
        return Err(place.error(format!(
            "these are at least {count} samples, which is past the limit `samples`"
        )));
    }
    let mut table =
        Table::new(place.file.clone(), lists.iter().map(|list| list.key.to_string()).collect());
    for row in rows()? {
        let cells: Vec<_> = all.iter().zip(row).map(|(levels, at)| levels.get(at)).collect();
        table.push(place.line, cells.iter().map(|cell| &**cell));
    }
    Ok(table)
}

fn plain(text: String, place: &Place) -> Result<String, Problem> {
    marker::reserved(&text).map_or(Ok(text), |cause| Err(place.error(cause)))
}

/// The values of a test suite are XML's own, so none is a marker.
fn unmarked(table: &Table) -> Result<&Table, Problem> {
    let reserved = |row: usize| {
        let mut cells = (0..table.columns.len()).map(|column| table.cell(row, column));
        Some(table.error(row, cells.find_map(marker::reserved)?))
    };
    (0..table.rows()).find_map(reserved).map_or(Ok(table), Err)
}
