//! The rules that every file of rows shares: which row is the header, and which are samples.
//!
//! The scenario says which variables it wants, so the header is the row that names most of them.

use std::collections::BTreeSet;

use csv::StringRecord;
use soapstone_source::{Problem, Problems};

use crate::{Table, marker};

/// How far down the header may be.
pub(crate) const TITLE_ROWS: usize = 50;
const MOST_PROBLEMS: usize = 20;

/// What is wrong with a row, and help.
pub(crate) type Fault = (String, &'static str);

/// A name without its case, spaces and punctuation.
pub(crate) fn loosely(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The variables that a scenario uses.
pub(crate) struct Wanted<'a> {
    pub(crate) names: &'a BTreeSet<String>,
    loose: BTreeSet<String>,
}

impl<'a> Wanted<'a> {
    pub(crate) fn new(names: &'a BTreeSet<String>) -> Self {
        Self { names, loose: names.iter().map(|name| loosely(name)).collect() }
    }

    /// Those that a row names, loosely.
    pub(crate) fn named(&self, row: &StringRecord) -> BTreeSet<String> {
        row.iter().map(loosely).filter(|name| self.loose.contains(name)).collect()
    }
}

/// The label of a row, if it is that of a sum.
pub(crate) fn sum_label<'a>(cells: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LABELS: &[&str] =
        &["total", "totals", "grandtotal", "sum", "summe", "gesamt", "totaal", "totale"];
    let label = cells.into_iter().map(str::trim).find(|cell| !cell.is_empty());
    label.filter(|label| LABELS.contains(&&*loosely(label)))
}

/// A table whose header is known, while its rows are added.
pub(crate) struct Filling {
    pub(crate) table: Table,
    header_line: usize,
    limit: usize,
    problems: Problems,
    /// The line after the last sample.
    next_line: usize,
    /// Some row has only one value.
    has_lone: bool,
    /// Where the first such row is, if it is words after a gap and only its like have followed.
    footnote: Option<usize>,
}

impl Filling {
    /// `table` has no columns yet. One that matches a wanted name but for its case and spacing
    /// takes that name.
    pub(crate) fn new(
        mut table: Table,
        (line, header): (usize, &StringRecord),
        mut above: impl Iterator<Item = StringRecord>,
        wanted: &Wanted<'_>,
        limit: usize,
    ) -> Result<Self, Problem> {
        let is_full = |row: &StringRecord| {
            row.len() == header.len() && row.iter().all(|cell| !cell.trim().is_empty())
        };
        if above.any(|row| is_full(&row) && !wanted.named(&row).is_subset(&wanted.named(header))) {
            let problem =
                table.error_at(line, "this row and one above it could each be the header");
            return Err(problem.help("name all the variables in one row, and put it first"));
        }
        let mut written: Vec<&str> = header.iter().map(str::trim).collect();
        written.truncate(written.iter().rposition(|name| !name.is_empty()).map_or(0, |at| at + 1));
        let lacking = wanted.names.iter().filter(|name| !written.contains(&name.as_str()));
        let lacking: Vec<(String, &str)> = lacking.map(|name| (loosely(name), &**name)).collect();
        for name in written {
            let loose = loosely(name);
            let alike = lacking.iter().find(|one| !wanted.names.contains(name) && one.0 == loose);
            let column = alike.map_or(name, |one| one.1);
            if wanted.names.contains(column) && table.columns.iter().any(|other| other == column) {
                return Err(table.error_at(line, format!("two columns are named `{column}`")));
            }
            table.columns.push(column.to_owned());
        }
        Ok(Self {
            table,
            header_line: line,
            limit,
            problems: Problems::default(),
            next_line: 0,
            has_lone: false,
            footnote: None,
        })
    }

    /// What is wrong with a last row that looks like a sum, unless too few rows are above it.
    pub(crate) fn sum(&self, help: &'static str) -> Option<Fault> {
        let message = "this last row looks like the sum of the others";
        (self.table.rows() > 1).then(|| (message.into(), help))
    }

    /// Adds a row or notes its fault, and tells whether it was added. A note beside the table is
    /// no sample.
    pub(crate) fn add<'a>(
        &mut self,
        line: usize,
        cells: impl Iterator<Item = &'a str> + Clone,
        fault: Option<Fault>,
    ) -> Result<bool, Problems> {
        let (cells, table) = (cells.take(self.table.columns.len()), &mut self.table);
        let reserved = || Some((cells.clone().find_map(marker::reserved)?, "remove it"));
        let is_blank = |(cell, name): (&str, &String)| name.is_empty() || cell.trim().is_empty();
        if let Some((cause, help)) = fault.or_else(reserved) {
            self.problems.push(table.error_at(line, cause).help(help));
            let is_enough = self.problems.errors() == MOST_PROBLEMS;
            return if is_enough { Err(std::mem::take(&mut self.problems)) } else { Ok(false) };
        }
        let mut filled = cells.clone().zip(&table.columns).filter(|one| !is_blank(*one));
        match (filled.next(), filled.next()) {
            (None, _) => return Ok(false),
            (Some(_), None) if self.has_lone => {}
            (Some((lone, _)), None) => {
                let is_note =
                    table.rows() > 0 && line > self.next_line && lone.trim().contains(' ');
                (self.has_lone, self.footnote) = (true, is_note.then_some(line));
            }
            _ => self.footnote = None,
        }
        self.next_line =
            line + 1 + cells.clone().map(|cell| cell.matches('\n').count()).sum::<usize>();
        if table.rows() == self.limit {
            return Err(table.error_at(line, "this row is past the limit `samples`").into());
        }
        table.push(line, cells.map(marker::read));
        Ok(true)
    }

    pub(crate) fn finish(mut self) -> Result<Table, Problems> {
        self.problems.extend(self.footnote.map(|line| {
            let problem = self.table.error_at(line, "this row looks like a note below the table");
            problem.help("remove it, or remove the empty row above it if it is a sample")
        }));
        match (self.problems.errors(), self.table.rows()) {
            (0, 0) => Err(self
                .table
                .error_at(self.header_line, "there are no rows below this header")
                .into()),
            (0, _) => Ok(self.table),
            _ => Err(self.problems),
        }
    }
}
