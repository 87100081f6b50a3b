//! [`Table`]: a scenario's rows of values.

use std::sync::Arc;

use csv::StringRecord;
use soapstone_source::Place;

#[derive(Debug, Clone, Default)]
pub struct Table {
    pub columns: Vec<String>,
    /// Every cell, row after row, in one allocation.
    pub(crate) cells: StringRecord,
    pub(crate) has_semicolons: bool,
    file: Arc<str>,
    lines: Vec<usize>,
}

impl Table {
    pub fn new(file: Arc<str>, columns: Vec<String>) -> Self {
        Self { columns, cells: StringRecord::new(), has_semicolons: false, file, lines: Vec::new() }
    }

    /// Adds a row, which has a cell for each column.
    pub fn push<'a>(&mut self, line: usize, cells: impl IntoIterator<Item = &'a str>) {
        self.cells.extend(cells.into_iter().chain(std::iter::repeat("")).take(self.columns.len()));
        self.lines.push(line);
    }

    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    pub fn cell(&self, row: usize, column: usize) -> &str {
        self.cells.get(row * self.columns.len() + column).unwrap_or_default()
    }

    pub fn place(&self, row: usize) -> Place {
        Place::new(self.file.clone(), self.lines.get(row).copied().unwrap_or_default())
    }
}
