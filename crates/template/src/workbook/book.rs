//! [`Book`]: a workbook's sheets, strings and styles, and the cells of one [`Sheet`] as they are
//! stored (ECMA-376, part 1, 18).

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;
use std::sync::LazyLock;

use csv::StringRecord;
use regex::{Captures, Regex};

use super::format::{Format, serial};
use super::package::{Item, Package, Refusal, damaged};

const COLUMNS: u32 = 16_384;
/// Excel itself has room for 65,490 styles, and for far fewer formats.
const MOST_STYLES: usize = 1 << 17;
const MOST_FORMATS: usize = 10_000;
const MOST_CELLS: usize = 10_000_000;
const MOST_SHEETS: usize = 10_000;

#[derive(Clone)]
pub(super) struct Tab {
    pub(super) name: String,
    pub(super) is_hidden: bool,
    part: String,
}

pub(super) struct Book<'a> {
    package: Package<'a>,
    pub(super) tabs: Vec<Tab>,
    /// The shared strings, and after them those of the sheets that were read.
    pub(super) strings: StringRecord,
    shared: usize,
    styles: Vec<Rc<Format>>,
    general: Rc<Format>,
    pub(super) is_1904: bool,
    /// It asks to be calculated when it is opened, so a program wrote it and no spreadsheet.
    is_uncalculated: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Value {
    /// A position in [`Book::strings`].
    Text(usize),
    Error(usize),
    Number(f64),
    Flag(bool),
    /// A formula that has no value yet.
    Pending,
}

#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub(super) column: u32,
    pub(super) style: u32,
    pub(super) value: Value,
}

/// A row that is not empty.
#[derive(Default)]
pub(super) struct Row {
    pub(super) number: u32,
    pub(super) cells: Range<usize>,
    pub(super) is_hidden: bool,
    /// One of its formulas adds up the rows above it.
    pub(super) sums: bool,
}

#[derive(Default)]
pub(super) struct Sheet {
    pub(super) rows: Vec<Row>,
    pub(super) cells: Vec<Cell>,
    /// From the column and the row that merged cells start in, to those that they end in.
    pub(super) merged: BTreeMap<(u32, u32), (u32, u32)>,
}

/// The column, from 0, and the row of a name such as `B7`.
pub(super) fn position(name: &str) -> Option<(u32, u32)> {
    let (letters, digits) = name.split_at(name.find(|c: char| !c.is_ascii_alphabetic())?);
    let step =
        |sum: u32, letter: u8| Some(sum * 26 + u32::from(letter & 31)).filter(|n| *n <= COLUMNS);
    Some((letters.bytes().try_fold(0, step)?.checked_sub(1)?, digits.parse().ok()?))
}

pub(super) fn cell_name(column: u32, row: u32) -> String {
    let places = std::iter::successors(Some(column), |rest| (rest / 26).checked_sub(1));
    places.fold(row.to_string(), |name, rest| {
        format!("{}{name}", char::from(b'A' + (rest % 26) as u8))
    })
}

/// A string without the escapes, such as `_x000D_`, that stand for what XML cannot carry.
fn unescaped(text: &str) -> Cow<'_, str> {
    static ESCAPES: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new("(?:_x[[:xdigit:]]{4}_)+").ok());
    let decoded = |found: &Captures<'_>| {
        let units = found[0].split(['_', 'x']).filter_map(|hex| u16::from_str_radix(hex, 16).ok());
        String::from_utf16_lossy(&units.collect::<Vec<_>>())
    };
    let escapes = text.contains("_x").then(|| ESCAPES.as_ref()).flatten();
    escapes.map_or(text.into(), |escapes| escapes.replace_all(text, decoded))
}

/// Whether a formula adds up its own column, down to a row above its own.
fn sums(formula: &str, column: u32, row: u32) -> bool {
    let formula = formula.replace('$', "");
    let ends = formula.split([':', ')']).nth(1).and_then(position);
    formula.starts_with("SUBTOTAL(")
        || formula.starts_with("SUM(") && ends.is_some_and(|end| end.0 == column && end.1 < row)
}

/// Gathers a string from its runs, without the readings that stand above Japanese text.
#[derive(Default)]
struct Runs {
    text: String,
    is_open: bool,
    is_reading: bool,
}

impl Runs {
    fn take_in(&mut self, item: &Item<'_>) {
        match item {
            Item::Open(b"rPh", _) => self.is_reading = true,
            Item::Close(b"rPh") => self.is_reading = false,
            Item::Open(b"t" | b"v", _) => self.is_open = !self.is_reading,
            Item::Close(b"t" | b"v") => self.is_open = false,
            Item::Text(text) if self.is_open => self.text.push_str(text),
            _ => {}
        }
    }
}

impl<'a> Book<'a> {
    pub(super) fn open(bytes: &'a [u8]) -> Result<Self, Refusal> {
        let mut package = Package::open(bytes)?;
        let main = package.relations("")?.into_iter().find(|one| one.kind == "officeDocument");
        let main = main.ok_or_else(|| damaged("it has no list of sheets"))?.part;
        let relations = package.relations(&main)?;
        let sheets = relations.iter().filter(|one| one.kind == "worksheet");
        let sheets: HashMap<&str, &str> = sheets.map(|one| (&*one.id, &*one.part)).collect();
        let (mut tabs, mut seen, mut is_1904, mut is_uncalculated) =
            (vec![], HashSet::new(), false, false);
        package.walk(&main, |item| {
            match item {
                Item::Open(b"workbookPr", tag) => is_1904 |= tag.flag("date1904"),
                Item::Open(b"calcPr", tag) => is_uncalculated = tag.flag("fullCalcOnLoad"),
                Item::Open(b"sheet", tag) => {
                    let part = tag.get("id").and_then(|id| sheets.get(&*id).copied());
                    tabs.extend(part.filter(|part| seen.insert(*part)).map(|part| Tab {
                        name: unescaped(&tag.get("name").unwrap_or_default()).into(),
                        is_hidden: tag.get("state").is_some_and(|state| state != "visible"),
                        part: part.into(),
                    }));
                }
                _ => {}
            }
            if tabs.len() > MOST_SHEETS { Err(damaged("it has too many sheets")) } else { Ok(true) }
        })?;
        let part = |kind: &str| relations.iter().find(|one| one.kind == kind).map(|one| &one.part);
        let (mut strings, mut runs) = (StringRecord::new(), Runs::default());
        if let Some(part) = part("sharedStrings") {
            package.walk(part, |item| {
                runs.take_in(&item);
                if let Item::Close(b"si") = item {
                    strings.push_field(&unescaped(&std::mem::take(&mut runs.text)));
                }
                Ok(true)
            })?;
        }
        let styles = part("styles").map_or(Ok(Vec::new()), |part| styles(&mut package, part))?;
        let (shared, general) = (strings.len(), Rc::new(Format::new(0, None)));
        Ok(Self { package, tabs, strings, shared, styles, general, is_1904, is_uncalculated })
    }

    pub(super) fn format(&self, style: u32) -> &Format {
        self.styles.get(style as usize).unwrap_or(&self.general)
    }

    /// Reads no more than the first `most` rows that are not empty.
    pub(super) fn sheet(&mut self, tab: &Tab, most: usize) -> Result<Sheet, Refusal> {
        let (mut sheet, mut row, mut runs) = (Sheet::default(), Row::default(), Runs::default());
        let (mut column, mut style, mut kind) = (0, 0, None);
        let (mut formula, mut in_formula, mut in_cell) = (None::<String>, false, false);
        self.package.walk(&tab.part, |item| {
            if in_cell {
                runs.take_in(&item);
            }
            match item {
                Item::Open(b"row", tag) => {
                    let number = tag.number("r").unwrap_or(row.number.saturating_add(1));
                    let cells = sheet.cells.len()..sheet.cells.len();
                    (row, column) =
                        (Row { number, cells, is_hidden: tag.flag("hidden"), sums: false }, 0);
                }
                Item::Open(b"c", tag) => {
                    let named = tag.get("r").map(|name| position(&name).map(|at| at.0));
                    column = named
                        .unwrap_or(Some(column))
                        .filter(|column| *column < COLUMNS)
                        .ok_or_else(|| {
                            damaged(format!("a cell of row {} is in no column", row.number))
                        })?;
                    (style, kind, formula, in_cell) =
                        (tag.number("s").unwrap_or(0), tag.get("t"), None, true);
                    runs.text.clear();
                }
                Item::Open(b"f", _) => (formula, in_formula) = (Some(String::new()), true),
                Item::Text(text) if in_formula => {
                    formula.iter_mut().for_each(|own| own.push_str(text))
                }
                Item::Close(b"f") => in_formula = false,
                Item::Close(b"c") => {
                    let (text, kind) = (runs.text.trim(), kind.as_deref().unwrap_or("n"));
                    let mut keep = |text: &str| {
                        self.strings.push_field(&unescaped(text));
                        self.strings.len() - 1
                    };
                    // A program that cannot calculate stores nothing for a formula, or 0.
                    let is_pending = text.is_empty() && (kind != "str" || self.is_uncalculated)
                        || text == "0" && kind == "n" && self.is_uncalculated;
                    let value = match kind {
                        _ if formula.is_some() && is_pending => Some(Value::Pending),
                        _ if runs.text.is_empty() => None,
                        "str" | "inlineStr" => Some(Value::Text(keep(&runs.text))),
                        "e" => Some(Value::Error(keep(text))),
                        "b" => Some(Value::Flag(matches!(text, "1" | "true"))),
                        _ => Some(
                            match kind {
                                "s" => text
                                    .parse()
                                    .ok()
                                    .filter(|at| *at < self.shared)
                                    .map(Value::Text),
                                "d" => serial(text, self.is_1904).map(Value::Number),
                                _ => text
                                    .parse()
                                    .ok()
                                    .filter(|n: &f64| n.is_finite())
                                    .map(Value::Number),
                            }
                            .ok_or_else(|| {
                                damaged(format!(
                                    "the cell {} cannot be read",
                                    cell_name(column, row.number)
                                ))
                            })?,
                        ),
                    };
                    let value = value.filter(
                        |one| !matches!(one, Value::Text(at) if self.strings[*at].is_empty()),
                    );
                    sheet.cells.extend(value.map(|value| Cell { column, style, value }));
                    row.sums |= formula.as_ref().is_some_and(|own| sums(own, column, row.number));
                    (column, in_cell) = (column + 1, false);
                }
                Item::Close(b"row") if sheet.cells.len() > row.cells.start => {
                    let cells = row.cells.start..sheet.cells.len();
                    sheet.cells[cells.clone()].sort_by_key(|cell| cell.column);
                    sheet.rows.push(Row { cells, ..row });
                }
                Item::Open(b"mergeCell", tag) => {
                    let range = tag.get("ref").unwrap_or_default();
                    let ends = range.split_once(':');
                    sheet
                        .merged
                        .extend(ends.and_then(|(from, to)| position(from).zip(position(to))));
                }
                _ => {}
            }
            if sheet.cells.len() + sheet.merged.len() > MOST_CELLS {
                return Err((format!("it has over {MOST_CELLS} cells"), "save it as CSV"));
            }
            Ok(sheet.rows.len() < most)
        })?;
        Ok(sheet)
    }
}

/// The format of each style that a cell may have.
fn styles(package: &mut Package<'_>, part: &str) -> Result<Vec<Rc<Format>>, Refusal> {
    let (mut codes, mut ids, mut list) = (HashMap::new(), Vec::new(), "");
    package.walk(part, |item| {
        match item {
            Item::Open(b"numFmts", _) => list = "formats",
            Item::Open(b"cellXfs", _) => list = "styles",
            Item::Close(b"numFmts" | b"cellXfs") => list = "",
            Item::Open(b"numFmt", tag) if list == "formats" => {
                codes.extend(tag.number("numFmtId").zip(tag.get("formatCode")));
            }
            Item::Open(b"xf", tag) if list == "styles" => {
                ids.push(tag.number("numFmtId").unwrap_or(0))
            }
            _ => {}
        }
        let is_sound = ids.len() <= MOST_STYLES && codes.len() <= MOST_FORMATS;
        if is_sound { Ok(true) } else { Err(damaged("it has too many styles")) }
    })?;
    let mut formats = HashMap::new();
    let format = |id: u32| {
        let new = || Rc::new(Format::new(id, codes.get(&id).map(String::as_str)));
        Rc::clone(formats.entry(id).or_insert_with(new))
    };
    Ok(ids.into_iter().map(format).collect())
}
