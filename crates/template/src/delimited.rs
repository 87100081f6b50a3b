//! Reads a [`Table`] from a CSV file as spreadsheets and people really save it.
//!
//! The separator is whichever makes a row name most of the scenario's variables.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use csv::{ReaderBuilder, StringRecord};
use soapstone_source::{Document, Place, Problem, Problems};

use crate::Table;
use crate::rows::{Fault, Filling, TITLE_ROWS, Wanted, sum_label};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// The text of a CSV file. The bytes do not tell one of Windows' code pages from another, so only
/// the project can.
pub fn decode<'d>(
    document: &'d Document,
    encoding: Option<(&str, &Place)>,
) -> Result<Cow<'d, str>, Problem> {
    let Some((label, place)) = encoding else {
        return document.text().map_err(|problem| {
            problem.help(
                "Excel's plain CSV is in a Windows code page. Save it as \"CSV UTF-8\", or say which: \
                 `samples: {file: ..., encoding: windows-1252}`",
            )
        });
    };
    let encoding =
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            let problem = place.error(format!("there is no encoding `{label}`"));
            problem.help("write one such as windows-1252, iso-8859-2, shift_jis or utf-16le")
        })?;
    let (text, used, malformed) = encoding.decode(&document.bytes);
    let whole = Place::new(document.location.name(), 0);
    let is_utf8 = || !document.bytes.is_ascii() && str::from_utf8(&document.bytes).is_ok();
    match used.is_single_byte() && is_utf8() {
        true => {
            Err(whole.error(format!("this file is UTF-8, not {label}")).help("remove `encoding`"))
        }
        false if malformed => Err(whole.error(format!("this file is not {label} text"))),
        false => Ok(text),
    }
}

/// Each record that is not blank, with its offset and its own text.
fn records(text: &str, separator: u8) -> impl Iterator<Item = (usize, &str, StringRecord)> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator);
    let mut reader = builder.from_reader(text.as_bytes());
    let all = std::iter::from_fn(move || {
        let (start, mut record) = (reader.position().byte() as usize, StringRecord::new());
        reader.read_record(&mut record).ok().filter(|more| *more)?;
        let raw = text.get(start..reader.position().byte() as usize)?;
        let own = raw.trim_start_matches(['\r', '\n']);
        Some((start + raw.len() - own.len(), own.trim_end_matches(['\r', '\n']), record))
    });
    all.filter(|(_, _, record)| !record.as_slice().trim().is_empty())
}

/// A cell's value. Space around it counts only if it is inside quotes.
fn value<'a>(cell: &'a str, raw: &str) -> &'a str {
    let trimmed = cell.trim();
    if trimmed.len() == cell.len() || raw.contains(&format!("\"{}\"", cell.replace('"', "\"\""))) {
        return cell;
    }
    // After a space, a quote does not open a quoted cell for the parser, though it was meant to.
    trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(trimmed)
}

/// The separator, and the header with its offset.
fn header(text: &str, wanted: &Wanted<'_>) -> Option<(u8, usize, StringRecord)> {
    let candidates = SEPARATORS.into_iter().flat_map(|separator| {
        records(text, separator)
            .take(TITLE_ROWS)
            .map(move |(start, _, record)| (separator, start, record))
    });
    candidates.min_by_key(|(_, start, record)| {
        (std::cmp::Reverse(wanted.named(record).len()), *start, std::cmp::Reverse(record.len()))
    })
}

impl Table {
    /// The line of a CSV file's header, and its columns, whatever is wrong with its rows.
    pub fn csv_columns(text: &str, wanted: &BTreeSet<String>) -> Option<(usize, Vec<String>)> {
        let wanted = Wanted::new(wanted);
        let (_, start, header) = header(text, &wanted)?;
        let line = LineCounter { text, offset: 0, line: 1 }.at(start);
        let names: StringRecord = header.iter().map(|cell| value(cell, "")).collect();
        let filling = Filling::new(Self::default(), (line, &names), std::iter::empty(), &wanted, 0);
        Some((line, filling.ok()?.table.columns))
    }

    /// Reads at most `limit` rows. A column that matches a wanted name but for its case and
    /// spacing takes that name.
    pub fn from_csv(
        text: &str,
        file: Arc<str>,
        wanted: &BTreeSet<String>,
        limit: usize,
    ) -> Result<Self, Problems> {
        let wanted = Wanted::new(wanted);
        let Some((separator, header_start, header)) = header(text, &wanted) else {
            return Err(Place::new(file, 0).error("the file is empty").into());
        };
        let mut lines = LineCounter { text, offset: 0, line: 1 };
        let names: StringRecord = header.iter().map(|cell| value(cell, "")).collect();
        let above = records(&text[..header_start], separator).map(|(.., row)| row);
        let mut table = Self::new(file, Vec::new());
        table.has_semicolons = separator == b';' && header.len() > 1;
        let mut filling =
            Filling::new(table, (lines.at(header_start), &names), above, &wanted, limit)?;
        let width = filling.table.columns.len();
        let rows = records(&text[header_start..], separator).skip(1);
        // Files that were joined repeat their header, and its byte-order mark.
        let is_header = |record: &StringRecord| {
            record.iter().map(|cell| cell.trim_start_matches('\u{FEFF}')).eq(&header)
        };
        let mut rows = rows.filter(|(.., record)| !is_header(record)).peekable();
        while let Some((start, raw, record)) = rows.next() {
            let is_plain = |label: &str| !raw.contains(&format!("\"{label}\""));
            let is_sum = rows.peek().is_none() && sum_label(&record).is_some_and(is_plain);
            let sum = is_sum.then(|| {
                filling.sum("remove it, or put its first value in quotes if it is a sample")
            });
            let fault = sum.flatten().or_else(|| fault(raw, &record, width, header.len()));
            let cells: Vec<&str> = record.iter().map(|cell| value(cell, raw)).collect();
            filling.add(lines.at(header_start + start), cells.iter().copied(), fault)?;
        }
        filling.finish()
    }
}

/// The header has `width` names among its `cells`.
fn fault(raw: &str, record: &StringRecord, width: usize, cells: usize) -> Option<Fault> {
    let used = record.len() - record.iter().rev().take_while(|cell| cell.trim().is_empty()).count();
    let opened = record
        .iter()
        .next_back()
        .is_some_and(|last| raw.ends_with(&format!("\"{}", last.trim_end_matches(['\r', '\n']))));
    let swallows = record.iter().any(|cell| cell.contains(['\n', '\r']));
    if (swallows || opened) && raw.matches('"').count() % 2 == 1 {
        return Some((
            "a quote opens in this row and never closes".into(),
            "write a quote inside a cell twice",
        ));
    }
    let count = |found: usize| format!("this row has {found} cells, and the header has {width}");
    match (record.len() < width, used > cells) {
        (true, _) => Some((count(record.len()), "give an empty value its separator too")),
        (_, true) => Some((count(used), "put quotes around a value that holds the separator")),
        _ => None,
    }
}

/// Counts lines up to offsets that only grow, whichever way lines end.
struct LineCounter<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl LineCounter<'_> {
    fn at(&mut self, offset: usize) -> usize {
        let passed = &self.text[self.offset..offset];
        self.line += passed.matches(['\r', '\n']).count() - passed.matches("\r\n").count();
        self.offset = offset;
        self.line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<String, String> {
        let wanted = ["account".into(), "newBalance".into()].into();
        let table = Table::from_csv(text, "t.csv".into(), &wanted, 3).map_err(|p| p.to_string())?;
        let cell = |row, name: &str| {
            table.cell(row, table.columns.iter().position(|c| c == name).unwrap())
        };
        let rows = (0..table.rows())
            .map(|row| format!("{}={}", cell(row, "account"), cell(row, "newBalance")));
        Ok(rows.collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn files_as_people_save_them_read_like_a_clean_one() {
        for text in [
            "account,newBalance\n007,1.10\nNO,\n",
            "sep=;\r\nAccounts, March\r\n\r\nAccount;New Balance;\r\n007;1.10;\r\n;;\r\nNO;;\r\n",
            "new_balance\tnote\tACCOUNT\r1.10\ta,b\t007\r\t\tNO",
            "account, newBalance\n007, \"1.10\"\naccount, newBalance\n NO , \n",
        ] {
            assert_eq!(read(text).as_deref(), Ok("007=1.10 NO="), "{text:?}");
        }
        assert_eq!(read("account,newBalance\n\" a\",\"1\n2\"").unwrap(), " a=1\n2");
    }

    #[test]
    fn a_broken_file_names_the_line_and_the_cause() {
        let cases = [
            ("account,newBalance\r\n\r\n1,2,50\r\n", "t.csv:3: error: this row has 3 cells"),
            ("account,newBalance\n1\n", "t.csv:2: error: this row has 1 cells"),
            ("account,newBalance\n1,2\n3,\"4\n5,6\n", "t.csv:3: error: a quote opens"),
            ("account,newBalance\n3,\"4", "t.csv:2: error: a quote opens"),
            ("account,account,newBalance\n1,2,3\n", "t.csv:1: error: two columns"),
            ("account,newBalance\n1,1\n2,2\nTotal,3\n", "t.csv:4: error: this last row looks"),
            (
                "account,newBalance\n1,1\n,\nAs of May,\n",
                "t.csv:4: error: this row looks like a note",
            ),
            ("account,newBalance\n", "t.csv:1: error: there are no rows"),
            (
                "account,newBalance\n1,1\n2,2\n3,3\n4,4\n",
                "t.csv:5: error: this row is past the limit",
            ),
        ];
        for (text, start) in cases {
            assert!(read(text).unwrap_err().starts_with(start), "{:?}", read(text));
        }
    }
}
