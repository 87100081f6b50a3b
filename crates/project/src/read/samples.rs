//! Reads a scenario's rows: from a file, or from a list in the project.

use std::collections::BTreeSet;

use soapstone_source::{Location, Place, did_you_mean};
use soapstone_template::{Definition, Scope, Table};

use super::Reader;
use crate::yaml::{Data, Entry, Keys, Yaml};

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
        let table = match entry.map(|entry| (entry, &entry.value.data)) {
            None => {
                let mut table = Table::new(scenario.file.clone(), Vec::new());
                table.push(scenario.line, []);
                table
            }
            Some((entry, Data::List(rows))) => self.inline(rows, &entry.place, defaults)?,
            Some((_, Data::Rows(rows))) => rows.table.clone(),
            Some((entry, Data::Text(_))) => self.file(entry, base, wanted, room)?,
            Some((entry, _)) => {
                self.problems.push(
                    entry.place.error("`samples` is the name of a CSV file, or a list of maps"),
                );
                return None;
            }
        };
        if table.rows() > room {
            self.problems.push(table.place(room).error("this row is past the limit `samples`"));
            return None;
        }
        self.rows += table.rows();
        Some(table)
    }

    fn file(
        &mut self,
        entry: &Entry,
        base: &Location,
        wanted: &BTreeSet<String>,
        room: usize,
    ) -> Option<Table> {
        let (file, text) = self.keep(|reader| {
            let name = reader.setting(entry)?;
            if [".xlsx", ".xlsm", ".xls", ".ods"]
                .iter()
                .any(|end| name.to_ascii_lowercase().ends_with(end))
            {
                return Err(entry
                    .place
                    .error("workbooks are not supported")
                    .help("save the sheet as CSV"));
            }
            let file = base.join(&name).map_err(|cause| entry.place.error(cause))?;
            Ok((file.name(), reader.text(&file, &entry.place)?))
        })?;
        Table::from_csv(&text, file, wanted, room)
            .map_err(|problems| self.problems.extend(problems))
            .ok()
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
        for (place, entries) in rows {
            let cell = |column: &String| match (Keys(entries).get(column), defaults.get(column)) {
                (Some(Entry { value: Yaml { data: Data::Null, .. }, .. }), _) => Ok(String::new()),
                (Some(entry), _) => defaults.constant(entry.text()?, &entry.place),
                (None, Some(Definition::Template(text, place))) => defaults.constant(text, place),
                (None, Some(Definition::Verbatim(text))) => Ok(text.clone()),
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
