//! Reads a [`Table`] from a sheet of an XLSX workbook, with each cell as the sheet shows it.

mod book;
mod format;
mod package;

use std::collections::BTreeSet;
use std::sync::Arc;

use csv::StringRecord;
use soapstone_source::{Place, Problem, Problems, did_you_mean};

use crate::Table;
use crate::rows::{Fault, Filling, TITLE_ROWS, Wanted, loosely, sum_label};
use book::{Book, Cell, Row, Sheet, Tab, Value, cell_name};
pub(crate) use format::Held;
use package::Refusal;
pub use package::is_workbook;

/// The memory that a table may take. Shared strings and empty cells take none in the file.
const HEAVIEST: usize = 512 << 20;
const CELL_WEIGHT: usize = size_of::<usize>() + size_of::<Held>();

/// Room for the titles and notes that are no samples.
const OTHER_ROWS: usize = 10_000;

/// Which sheet of a workbook to read.
#[derive(Debug, Clone, Copy)]
pub enum Choice<'a> {
    Named(&'a str),
    /// The one whose header fits. These are the wanted variables that have no value without it.
    Fitting(&'a BTreeSet<String>),
}

/// A cell's text, what it holds, and why it cannot be used.
type Shown = (String, Held, Option<Fault>);

impl Table {
    /// Like [`Self::from_csv`]. It may come with a warning.
    pub fn from_workbook(
        bytes: &[u8],
        file: Arc<str>,
        choice: Choice<'_>,
        wanted: &BTreeSet<String>,
        limit: usize,
    ) -> Result<(Self, Option<Problem>), Problems> {
        let refused = |(cause, help): Refusal| Place::new(file.clone(), 0).error(cause).help(help);
        let (mut book, wanted) = (Book::open(bytes).map_err(refused)?, Wanted::new(wanted));
        let tab = match choice {
            Choice::Named(name) => {
                let alike =
                    |tab: &&Tab| tab.name.trim().to_lowercase() == name.trim().to_lowercase();
                book.tabs.iter().find(alike).cloned().ok_or_else(|| {
                    let help = did_you_mean(name, book.tabs.iter().map(|tab| &*tab.name));
                    refused((format!("there is no sheet `{name}`"), "")).help(help)
                })?
            }
            Choice::Fitting(needed) => book.fitting(&wanted, needed).map_err(refused)?,
        };
        let mut table = Self::new(file.clone(), Vec::new());
        table.sheet = Some(tab.name.as_str().into());
        let most = limit.saturating_add(OTHER_ROWS);
        let sheet = book.sheet(&tab, most);
        let sheet = sheet.map_err(|(cause, help)| table.error_at(0, cause).help(help))?;
        match sheet.rows.get(limit).filter(|_| sheet.rows.len() == most) {
            Some(row) => Err(table
                .error_at(row.number as usize, "this row is past the limit `samples`")
                .into()),
            None => book.fill(table, &sheet, &wanted, limit),
        }
    }
}

/// The cells of a sheet, or of the first, as they are shown: `width` columns from a cell such as
/// `A2` down to the first row that has none.
pub fn cells(
    bytes: &[u8],
    sheet: &str,
    corner: &str,
    width: u32,
    limit: usize,
) -> Result<Vec<Vec<String>>, String> {
    let mut book = Book::open(bytes).map_err(|(cause, _)| cause)?;
    let tab = book.tabs.iter().find(|tab| sheet.is_empty() || tab.name.eq_ignore_ascii_case(sheet));
    let tab = tab.cloned().ok_or_else(|| format!("there is no sheet `{sheet}`"))?;
    let (left, top) = book::position(corner).ok_or_else(|| format!("`{corner}` is no cell"))?;
    let sheet = book.sheet(&tab, limit.saturating_add(top as usize)).map_err(|(cause, _)| cause)?;
    let rows = sheet.rows.iter().filter(|row| row.number >= top).zip(top..);
    let rows = rows.take_while(|(row, number)| row.number == *number).map(|(row, _)| {
        (left..left.saturating_add(width))
            .map(|column| book.show(sheet.cell(row, column)).0)
            .collect::<Vec<_>>()
    });
    Ok(rows.take_while(|row| row.iter().any(|cell| !cell.is_empty())).collect())
}

impl Sheet {
    fn own(&self, row: &Row) -> &[Cell] {
        &self.cells[row.cells.clone()]
    }

    /// The row that merged cells start in and the column that they end in, if they start in this
    /// column and reach this row.
    fn merge(&self, column: u32, row: u32) -> Option<(u32, u32)> {
        let (start, end) = self.merged.range((column, 0)..=(column, row)).next_back()?;
        (end.1 >= row).then_some((start.1, end.0))
    }

    /// Cells that are merged downwards show their value in each of their rows.
    fn cell(&self, row: &Row, column: u32) -> Option<Cell> {
        let row = match self.merge(column, row.number) {
            Some((top, _)) => {
                &self.rows[self.rows.binary_search_by_key(&top, |row| row.number).ok()?]
            }
            None => row,
        };
        let cells = self.own(row);
        Some(cells[cells.binary_search_by_key(&column, |cell| cell.column).ok()?])
    }
}

impl Book<'_> {
    fn show(&self, cell: Option<Cell>) -> Shown {
        let Some(Cell { style, value, .. }) = cell else {
            return (String::new(), Held::Text, None);
        };
        let wrong =
            |text: &str, cause: String, help| (text.into(), Held::Text, Some((cause, help)));
        match value {
            Value::Text(at) if self.format(style).is_text() => {
                (self.strings[at].into(), Held::Text, None)
            }
            Value::Text(at) => (self.strings[at].trim().into(), Held::Text, None),
            Value::Flag(flag) => {
                (if flag { "TRUE" } else { "FALSE" }.into(), Held::Flag(flag), None)
            }
            Value::Error(at) => {
                let error = &self.strings[at];
                wrong(
                    error,
                    format!("shows the error {error}"),
                    "mend its formula, or enter a value",
                )
            }
            Value::Pending => wrong(
                "#N/A",
                "is a formula that was never calculated".into(),
                "open the workbook in a spreadsheet, and save it",
            ),
            Value::Number(number) => match self.format(style).show(number, self.is_1904) {
                Ok((text, held)) => (text, held, None),
                Err(cause) => {
                    wrong("####", cause.into(), "format the cell as Text, and enter it again")
                }
            },
        }
    }

    /// The bytes of a cell's string.
    fn length(&self, cell: Option<Cell>) -> usize {
        match cell.map(|cell| cell.value) {
            Some(Value::Text(at) | Value::Error(at)) => self.strings[at].len(),
            _ => 0,
        }
    }

    /// A cell as the name of a column. No name is long, and wide rows of long ones would be slow.
    fn name(&self, cell: Option<Cell>) -> String {
        if self.length(cell) > 256 { "…".into() } else { self.show(cell).0 }
    }

    /// The rows that could be the header, and the position of the one that is.
    fn head(&self, sheet: &Sheet, wanted: &Wanted<'_>) -> Option<(Vec<StringRecord>, usize)> {
        let record = |row: &Row| {
            let last = sheet.own(row).last().map_or(0, |cell| cell.column);
            let merged = sheet
                .merged
                .iter()
                .take(1000)
                .filter(|(start, end)| (start.1..=end.1).contains(&row.number));
            let last = merged.map(|(start, _)| start.0).fold(last, u32::max);
            (0..=last).map(|column| self.name(sheet.cell(row, column))).collect()
        };
        let rows: Vec<StringRecord> = sheet.rows.iter().take(TITLE_ROWS).map(record).collect();
        let best = (0..rows.len()).rev().max_by_key(|&at| wanted.named(&rows[at]).len())?;
        Some((rows, best))
    }

    /// A hidden sheet is only taken if no other fits.
    fn fitting(&mut self, wanted: &Wanted<'_>, needed: &BTreeSet<String>) -> Result<Tab, Refusal> {
        const HELP: &str = "name it: `samples: {file: ..., sheet: ...}`";
        let mut all = Vec::new();
        for tab in self.tabs.clone() {
            let sheet = self.sheet(&tab, TITLE_ROWS)?;
            let names =
                |row: &Row| sheet.own(row).iter().map(|cell| self.name(Some(*cell))).collect();
            let named = sheet.rows.iter().rev().map(|row| wanted.named(&names(row)));
            all.extend(named.max_by_key(BTreeSet::len).map(|named| (named, tab)));
        }
        let best = all.iter().map(|(named, _)| named).max_by_key(|named| named.len());
        let best = best.cloned().ok_or(("the workbook is empty".into(), ""))?;
        let needed: BTreeSet<String> = needed.iter().map(|name| loosely(name)).collect();
        let most = all.iter().map(|(named, _)| named.intersection(&needed).count()).max();
        all.retain(|(named, _)| {
            named.is_empty() == best.is_empty() && Some(named.intersection(&needed).count()) == most
        });
        let has_visible = all.iter().any(|(_, tab)| !tab.is_hidden);
        all.retain(|(_, tab)| !(tab.is_hidden && has_visible));
        let names = all.iter().take(10).map(|(_, tab)| format!("`{}`", tab.name));
        let names = names.collect::<Vec<_>>().join(", ");
        match &all[..] {
            [(_, only)] => Ok(only.clone()),
            _ if best.is_empty() => Err((
                format!("none of the sheets {names} has a header that names a variable"),
                HELP,
            )),
            _ => Err((format!("each of the sheets {names} could hold the samples"), HELP)),
        }
    }

    fn fill(
        &self,
        table: Table,
        sheet: &Sheet,
        wanted: &Wanted<'_>,
        limit: usize,
    ) -> Result<(Table, Option<Problem>), Problems> {
        let (mut head, at) =
            self.head(sheet, wanted).ok_or_else(|| table.error_at(0, "it is empty"))?;
        let (header, line) = (head.swap_remove(at), sheet.rows[at].number as usize);
        let mut filling =
            Filling::new(table, (line, &header), head.into_iter().take(at), wanted, limit)?;
        let columns = filling.table.columns.clone();
        let used: BTreeSet<u32> = (0..)
            .zip(&columns)
            .filter(|(_, name)| wanted.names.contains(*name))
            .map(|one| one.0)
            .collect();
        let (mut weight, mut hidden) = (0, Vec::new());
        let has_value =
            |row: &Row| sheet.own(row).iter().any(|cell| (cell.column as usize) < columns.len());
        let mut rows = sheet.rows[at + 1..].iter().filter(|row| has_value(row)).peekable();
        while let Some(row) = rows.next() {
            let (line, mut cells, mut fault) = (row.number as usize, Vec::new(), None);
            for column in 0..columns.len() as u32 {
                let cell = sheet.cell(row, column);
                let (text, held, wrong) = self.show(cell);
                let end = sheet
                    .merge(column, row.number)
                    .filter(|_| cell.is_some())
                    .map_or(column, |own| own.1);
                let spans =
                    used.range(column..).take_while(|at| **at <= end).any(|at| *at > column);
                let merged = spans
                    .then(|| ("is merged across columns".into(), "unmerge it, or remove the row"));
                fault = fault.or(wrong.filter(|_| used.contains(&column)).or(merged).map(
                    |(cause, help)| {
                        (format!("the cell {} {cause}", cell_name(column, row.number)), help)
                    },
                ));
                weight += CELL_WEIGHT + self.length(cell).max(text.len());
                if weight > HEAVIEST {
                    return Err(filling
                        .table
                        .error_at(line, "the cells up to here are over 512 MiB")
                        .into());
                }
                cells.push((text, held));
            }
            let texts = cells.iter().map(|(text, _)| text.as_str());
            if texts.clone().zip(&header).all(|(text, name)| text == name) {
                continue;
            }
            let is_sum = rows.peek().is_none() && (row.sums || sum_label(texts.clone()).is_some());
            let sum = filling.sum("remove it, or move it up if it is a sample").filter(|_| is_sum);
            if filling.add(line, texts, sum.or(fault))? {
                filling.table.held.extend(cells.iter().map(|(_, held)| *held));
                hidden.extend(row.is_hidden.then_some(line));
            }
        }
        let table = filling.finish()?;
        let warning = hidden.first().map(|&line| {
            let message = format!("hidden rows are samples too, and there are {}", hidden.len());
            let problem = table.error_at(line, message).help("delete those that should not run");
            Problem { severity: soapstone_source::Severity::Warning, ..problem }
        });
        Ok((table, warning))
    }
}

#[cfg(test)]
mod tests;
