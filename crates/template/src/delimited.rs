//! Reads a [`Table`] from a CSV file as spreadsheets and people really save it.
//!
//! The scenario says which variables it wants, so the header is the row that names most of them,
//! under whichever separator makes it so.

use std::collections::BTreeSet;
use std::sync::Arc;

use csv::{ReaderBuilder, StringRecord};
use soapstone_source::{Place, Problem, Problems};

use crate::Table;

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How far down the header may be.
const TITLE_ROWS: usize = 50;
const MOST_PROBLEMS: usize = 20;

/// A name without its case, spaces and punctuation.
fn loosely(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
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

impl Table {
    /// Reads at most `limit` rows. A column that matches a wanted name but for its case and
    /// spacing takes that name.
    pub fn from_csv(
        text: &str,
        file: Arc<str>,
        wanted: &BTreeSet<String>,
        limit: usize,
    ) -> Result<Self, Problems> {
        let loose: BTreeSet<String> = wanted.iter().map(|name| loosely(name)).collect();
        let candidates = SEPARATORS.into_iter().flat_map(|separator| {
            records(text, separator)
                .take(TITLE_ROWS)
                .map(move |(start, _, record)| (separator, start, record))
        });
        let named = |record: &StringRecord| -> BTreeSet<String> {
            record.iter().map(loosely).filter(|name| loose.contains(name)).collect()
        };
        let best = candidates.min_by_key(|(_, start, record)| {
            (std::cmp::Reverse(named(record).len()), *start, std::cmp::Reverse(record.len()))
        });
        let Some((separator, header_start, header)) = best else {
            return Err(Place::new(file, 0).error("the file is empty").into());
        };
        let mut lines = LineCounter { text, offset: 0, line: 1 };
        let header_place = Place::new(file.clone(), lines.at(header_start));
        let is_full = |row: &StringRecord| {
            row.len() == header.len() && row.iter().all(|cell| !cell.trim().is_empty())
        };
        let mut above = records(&text[..header_start], separator);
        if above.any(|(.., row)| is_full(&row) && !named(&row).is_subset(&named(&header))) {
            let problem = header_place.error("this row and one above it could each be the header");
            return Err(problem.help("name all the variables in one row, and put it first").into());
        }
        let mut table = Self::new(file.clone(), columns(&header, wanted, &header_place)?);
        table.has_semicolons = separator == b';' && header.len() > 1;
        let width = table.columns.iter().rposition(|name| !name.is_empty()).map_or(0, |at| at + 1);
        let mut problems = Problems::default();
        let mut rows = records(&text[header_start..], separator).skip(1).peekable();
        while let Some((start, raw, record)) = rows.next() {
            let line = lines.at(header_start + start);
            let place = || Place::new(file.clone(), line);
            if table.rows() == limit {
                return Err(place().error("this row is past the limit `samples`").into());
            }
            match fault(raw, &record, width, header.len()) {
                _ if record == header => {}
                _ if rows.peek().is_none() && table.rows() > 1 && is_sum(raw, &record) => {
                    let problem = place().error("this last row looks like the sum of the others");
                    problems.push(
                        problem
                            .help("remove it, or put its first value in quotes if it is a sample"),
                    );
                }
                Some(cause) => problems.push(place().error(cause.0).help(cause.1)),
                None => table.push(line, record.iter().map(|cell| value(cell, raw))),
            }
            if problems.errors() == MOST_PROBLEMS {
                break;
            }
        }
        if table.rows() == 0 && problems.errors() == 0 {
            problems.push(header_place.error("there are no rows below this header"));
        }
        if problems.errors() == 0 { Ok(table) } else { Err(problems) }
    }
}

fn is_sum(raw: &str, record: &StringRecord) -> bool {
    const LABELS: &[&str] =
        &["total", "totals", "grandtotal", "sum", "summe", "gesamt", "totaal", "totale"];
    let label = record.iter().map(str::trim).find(|cell| !cell.is_empty()).unwrap_or_default();
    LABELS.contains(&&*loosely(label)) && !raw.contains(&format!("\"{label}\""))
}

/// What is wrong with a row, and help. The header has `width` names among its `cells`.
fn fault(
    raw: &str,
    record: &StringRecord,
    width: usize,
    cells: usize,
) -> Option<(String, &'static str)> {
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

fn columns(
    header: &StringRecord,
    wanted: &BTreeSet<String>,
    place: &Place,
) -> Result<Vec<String>, Problem> {
    let written: Vec<&str> = header.iter().map(|cell| value(cell, "").trim()).collect();
    let mut columns: Vec<String> = Vec::new();
    for name in &written {
        let lacking = wanted.iter().filter(|wanted| !written.contains(&wanted.as_str()));
        let mut alike =
            lacking.filter(|other| !wanted.contains(*name) && loosely(other) == loosely(name));
        let column = alike.next().map_or(*name, String::as_str);
        if wanted.contains(column) && columns.iter().any(|earlier| earlier == column) {
            return Err(place.error(format!("two columns are named `{column}`")));
        }
        columns.push(column.to_owned());
    }
    Ok(columns)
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
