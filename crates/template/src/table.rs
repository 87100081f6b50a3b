//! [`Table`]: a scenario's rows of values.

use std::borrow::Cow;
use std::sync::Arc;

use csv::StringRecord;
use soapstone_source::{Place, Problem};

use crate::marker;
use crate::workbook::Held;

#[derive(Debug, Clone, Default)]
pub struct Table {
    pub columns: Vec<String>,
    /// Every cell, row after row, in one allocation.
    pub(crate) cells: StringRecord,
    /// For a sheet, what each cell holds behind its text, until they are respelt.
    pub(crate) held: Vec<Held>,
    pub(crate) sheet: Option<Arc<str>>,
    pub(crate) has_semicolons: bool,
    file: Arc<str>,
    lines: Vec<usize>,
}

impl Table {
    pub fn new(file: Arc<str>, columns: Vec<String>) -> Self {
        Self { columns, file, ..Self::default() }
    }

    /// Adds a row, which has a cell for each column.
    pub fn push<'a>(&mut self, line: usize, cells: impl IntoIterator<Item = &'a str>) {
        self.cells.extend(cells.into_iter().chain(std::iter::repeat("")).take(self.columns.len()));
        self.lines.push(line);
    }

    /// Adds a column that is the same in every row.
    pub fn add_column(&mut self, name: &str, cell: &str) {
        let (width, mut cells, mut held) = (self.columns.len(), StringRecord::new(), Vec::new());
        for row in 0..self.rows() {
            cells.extend((0..width).map(|column| self.cell(row, column)).chain([cell]));
            let own =
                self.held.get(row * width..(row + 1) * width).filter(|_| !self.held.is_empty());
            held.extend(own.into_iter().flat_map(|own| own.iter().copied().chain([Held::Text])));
        }
        (self.cells, self.held) = (cells, held);
        self.columns.push(name.to_owned());
    }

    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    /// It may be one of the markers in [`soapstone_source::cell`].
    pub fn cell(&self, row: usize, column: usize) -> &str {
        self.cells.get(row * self.columns.len() + column).unwrap_or_default()
    }

    /// A cell for people to read, with a marker as they write it.
    pub fn written(&self, row: usize, column: usize) -> Cow<'_, str> {
        marker::written(self.cell(row, column))
    }

    /// A mistake in a row. In a workbook, it names the sheet.
    pub fn error(&self, row: usize, message: impl Into<String>) -> Problem {
        self.error_at(self.place(row).line, message)
    }

    pub(crate) fn error_at(&self, line: usize, message: impl Into<String>) -> Problem {
        let sheet = self.sheet.as_ref().map(|name| format!("sheet `{name}`: "));
        Place::new(self.file.clone(), line).error(sheet.unwrap_or_default() + &message.into())
    }

    pub fn place(&self, row: usize) -> Place {
        Place::new(self.file.clone(), self.lines.get(row).copied().unwrap_or_default())
    }
}
