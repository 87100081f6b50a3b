//! Turns values as spreadsheets spell them into XML Schema's spelling: `TRUE`, `1.234,50` and
//! `31/01/2025`. A column is only touched when the contract gives it such a type, and a value that
//! could mean two things is an error unless other rows settle it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use csv::StringRecord;
use regex::Regex;
use soapstone_source::cell::EMPTY;
use soapstone_source::{Place, Problem};

use crate::workbook::Held;
use crate::{Table, marker};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    Boolean,
    Integer,
    Decimal,
    Date,
    DateTime,
    Time,
    YearMonth,
    Duration,
}

/// What a scenario does with a column.
#[derive(Debug, Clone, Default)]
pub struct Usage {
    pub spelling: Option<Spelling>,
    /// It also fills a field of text.
    pub as_text: bool,
    /// It fills a message that is not validated at all, so it is left as it is.
    pub as_written: bool,
    /// It fills a request that is meant to be refused. If any of its values makes no sense, they
    /// are all taken to be wrong on purpose.
    pub may_be_wrong: bool,
    /// It fills a field that an empty cell leaves out or makes nil.
    pub may_be_blank: bool,
    /// Where it is not the whole value of a field, and what it is there. No marker may get there.
    pub elsewhere: Option<(Place, &'static str)>,
}

/// What unambiguous values show about a file's habits.
#[derive(Debug, Clone, Copy, Default)]
struct Habits {
    decimal_comma: bool,
    decimal_point: bool,
    day_first: bool,
    month_first: bool,
}

/// The new spelling, if it needs one, or the two things that it could mean.
type Respelt = Result<Option<String>, [String; 2]>;

impl Table {
    pub fn respell(&mut self, uses: &BTreeMap<usize, Usage>) -> Result<(), Problem> {
        let held = |index: usize| self.held.get(index).copied().unwrap_or(Held::Text);
        // What a sheet shows of its own numbers and dates says nothing of how texts are spelt.
        let cells = |column: usize| {
            let all = (column..self.cells.len()).step_by(self.columns.len());
            let texts = all
                .filter(|&index| matches!(held(index), Held::Text))
                .map(|index| &self.cells[index]);
            texts.filter(|cell| !marker::is_marker(cell))
        };
        let typed = uses.iter().filter_map(|(&column, usage)| {
            Some((column, usage.spelling.filter(|_| !usage.as_written)?))
        });
        let (mut file, mut columns) = (Habits::default(), BTreeMap::new());
        for (column, spelling) in typed {
            let mut own = Habits::default();
            if !uses[&column].may_be_wrong || cells(column).all(|cell| makes_sense(cell, spelling))
            {
                cells(column).for_each(|cell| {
                    [&mut own, &mut file].into_iter().for_each(|habits| habits.note(cell, spelling))
                });
                columns.insert(column, (spelling, own));
            }
        }
        let mut respelt = StringRecord::new();
        for (index, cell) in self.cells.iter().enumerate() {
            let (row, column) = (index / self.columns.len(), index % self.columns.len());
            let usage = uses.get(&column);
            if marker::is_marker(cell) {
                respelt.push_field(self.marked(row, column, usage)?);
                continue;
            }
            let read = match held(index) {
                Held::Text => columns.get(&column).map_or(Ok(None), |&(spelling, own)| {
                    read(cell, spelling, own, file, self.has_semicolons)
                }),
                held => Ok(usage.and_then(|usage| held.spelt(usage.spelling?, cell))),
            };
            let read = read.and_then(|read| match read.filter(|read| read != cell) {
                Some(read) if uses[&column].as_text => Err([read, format!("the text {cell}")]),
                read => Ok(read),
            });
            let read = read.map_err(|[one, other]| {
                let name = &self.columns[column];
                self.error(
                    row,
                    format!("`{cell}` in the column `{name}` could mean {one} or {other}"),
                )
                .help("write it as the one that you mean")
            })?;
            respelt.push_field(read.as_deref().unwrap_or(cell));
        }
        (self.cells, self.held) = (respelt, Vec::new());
        Ok(())
    }

    /// What stays of a marker. `$empty` becomes no text at all, where that means the same.
    fn marked(&self, row: usize, column: usize, usage: Option<&Usage>) -> Result<&str, Problem> {
        let cell = self.cell(row, column);
        let Some(Usage { elsewhere: Some((place, what)), may_be_blank, .. }) = usage else {
            return Ok(cell);
        };
        if cell == EMPTY && !may_be_blank {
            return Ok("");
        }
        let (word, name) = (marker::written(cell), &self.columns[column]);
        let message = format!(
            "`{word}` is only for the whole value of a field, but `{name}` is used in {what} at {place}"
        );
        Err(self
            .error(row, message)
            .help(format!("use another column there, or write `${word}` for the text")))
    }
}

fn read(
    cell: &str,
    spelling: Spelling,
    column: Habits,
    file: Habits,
    has_semicolons: bool,
) -> Respelt {
    match spelling {
        Spelling::Boolean => Ok(boolean(cell)),
        Spelling::Integer | Spelling::Decimal => {
            number(cell, spelling, column, file, has_semicolons)
        }
        Spelling::Date | Spelling::DateTime => date(cell, spelling, &file),
        Spelling::Time => Ok(time(cell)),
        Spelling::YearMonth | Spelling::Duration => Ok(None),
    }
}

/// A boolean, a date or a time that stands alone, in XML Schema's spelling if it can mean only one
/// thing. YAML's own `True` and `2025-01-31 10:30:00` are among them.
pub fn respelt(text: &str, spelling: Spelling) -> Option<String> {
    let is_number = matches!(spelling, Spelling::Integer | Spelling::Decimal);
    let read = read(text, spelling, Habits::default(), Habits::default(), false);
    read.ok().flatten().filter(|read| !is_number && read != text)
}

fn makes_sense(cell: &str, spelling: Spelling) -> bool {
    let is_own = match spelling {
        Spelling::Boolean => matches!(cell, "0" | "1"),
        Spelling::Integer | Spelling::Decimal => is_plain(cell),
        _ => false,
    };
    cell.is_empty()
        || is_own
        || read(cell, spelling, Habits::default(), Habits::default(), false) != Ok(None)
}

fn boolean(cell: &str) -> Option<String> {
    match &*cell.to_lowercase() {
        "true" | "yes" | "y" | "wahr" | "vrai" | "waar" | "vero" | "verdadero" => {
            Some("true".into())
        }
        "false" | "no" | "n" | "falsch" | "faux" | "onwaar" | "falso" => Some("false".into()),
        _ => None,
    }
}

/// A spreadsheet saves an amount as it shows it, with the sign of its currency.
fn without_currency(cell: &str) -> &str {
    const SIGNS: [char; 5] = ['$', '€', '£', '¥', '₹'];
    cell.strip_prefix(SIGNS).or(cell.strip_suffix(SIGNS)).map_or(cell, str::trim)
}

/// The number that a cell spells if `point` is its decimal mark, in XML Schema's spelling.
fn read_number(cell: &str, point: char) -> Option<String> {
    let cell = without_currency(cell);
    if let Some(percent) = cell.strip_suffix('%').filter(|rest| !rest.contains('%')) {
        return scientific(&format!("{}E-2", read_number(percent.trim_end(), point)?));
    }
    let bracketed = cell.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let negative = bracketed.or(cell.strip_prefix(['-', '−'])).or(cell.strip_suffix('-'));
    let unsigned = without_currency(negative.or(cell.strip_prefix('+')).unwrap_or(cell));
    let (whole, fraction) = unsigned.split_once(point).unwrap_or((unsigned, ""));
    let groups: Vec<&str> = whole.split(['.', ',', ' ', '\u{A0}', '\u{202F}', '\'', '’']).collect();
    let grouped = groups.len() == 1
        || (1..=3).contains(&groups[0].len())
            && !groups[0].starts_with('0')
            && groups[1..].iter().all(|group| group.len() == 3);
    let (whole, sign) = (groups.concat(), if negative.is_some() { "-" } else { "" });
    let mut digits = whole.bytes().chain(fraction.bytes()).peekable();
    let sound = grouped && digits.peek().is_some() && digits.all(|byte| byte.is_ascii_digit());
    sound.then(|| [sign, &whole, if fraction.is_empty() { "" } else { "." }, fraction].concat())
}

pub(crate) fn is_plain(cell: &str) -> bool {
    cell.strip_prefix(['-', '+']).unwrap_or(cell).bytes().all(|byte| byte.is_ascii_digit())
}

/// A number with an exponent, written out. A spreadsheet shows a long one so and drops its last
/// digits, which are not made up here.
fn scientific(cell: &str) -> Option<String> {
    let (mantissa, exponent) = cell.split_once(['E', 'e'])?;
    let mantissa = read_number(mantissa, if mantissa.contains(',') { ',' } else { '.' })?;
    let (sign, unsigned) = mantissa.split_at(usize::from(mantissa.starts_with('-')));
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let point = whole.len() as i32 + i32::from(exponent.parse::<i8>().ok()?);
    let digits = "0".repeat((1 - point).max(0) as usize) + whole + fraction;
    let (whole, fraction) = digits.split_at_checked(point.max(1) as usize)?;
    Some([sign, whole, if fraction.is_empty() { "" } else { "." }, fraction].concat())
}

/// A spreadsheet separates by semicolons where the comma is the decimal mark.
fn number(
    cell: &str,
    kind: Spelling,
    column: Habits,
    file: Habits,
    has_semicolons: bool,
) -> Respelt {
    if is_plain(cell) {
        return Ok(None);
    }
    let read = match (read_number(cell, '.'), read_number(cell, ',')) {
        (Some(point), Some(comma)) if point != comma => {
            // A decimal in XML Schema's own spelling is only made another by its own column, and
            // only between semicolons. Elsewhere one stray comma would multiply the others.
            let is_standard = kind == Spelling::Decimal && point == cell;
            let habits = if is_standard || column.decimal_point || column.decimal_comma {
                column
            } else {
                file
            };
            let is_doubted = file.decimal_comma || has_semicolons && !file.decimal_point;
            match (habits.decimal_point, habits.decimal_comma) {
                (true, false) => Some(point),
                (false, true) if has_semicolons || !is_standard => Some(comma),
                (false, false) if is_standard && !is_doubted => Some(point),
                _ => return Err([point, comma]),
            }
        }
        (point, comma) => point.or(comma).or_else(|| scientific(cell)),
    };
    Ok(read.map(|read| match read.split_once('.') {
        Some((whole, zeros)) if kind == Spelling::Integer && zeros.bytes().all(|b| b == b'0') => {
            whole.into()
        }
        _ => read,
    }))
}

fn time(cell: &str) -> Option<String> {
    static FORM: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"^([0-9]{1,2}):([0-9]{2})(:[0-9]{2}(?:[.,][0-9]+)?)?\s?([AaPp][Mm])? ?(?:(Z|UTC|GMT)|([+-][0-9]{2})(?::?([0-9]{2}))?)?$").ok()
    });
    let found = FORM.as_ref()?.captures(cell)?;
    let part = |index: usize| found.get(index).map_or("", |part| part.as_str());
    let hour = match (part(1).parse::<u32>().ok()?, &*part(4).to_lowercase()) {
        (hour, "") => hour,
        (hour @ 1..=12, half) => hour % 12 + if half == "pm" { 12 } else { 0 },
        _ => return None,
    };
    let seconds = if part(3).is_empty() { ":00" } else { part(3) };
    let zone = match (part(5), part(6)) {
        ("", "") => String::new(),
        ("", hours) => format!("{hours}:{:0>2}", part(7)),
        _ => "Z".into(),
    };
    Some(format!("{hour:02}:{}{}{zone}", part(2), seconds.replace(',', ".")))
}

/// A date's three fields, and the time after it in XML Schema's spelling.
fn split_date(cell: &str) -> Option<([&str; 3], Option<String>)> {
    static FORM: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"^([[:alnum:]]+)[-/. ]+([[:alnum:]]+)[-/., ]+([0-9]+)(?:,?[ T](.+))?$").ok()
    });
    let found = FORM.as_ref()?.captures(cell)?;
    let fields = [1, 2, 3].map(|index| found.get(index).map_or("", |part| part.as_str()));
    match found.get(4) {
        Some(after) => Some((fields, Some(time(after.as_str())?))),
        None => Some((fields, None)),
    }
}

fn read_date(year: &str, month: &str, day: &str) -> Option<String> {
    const MONTHS: [&str; 12] = [
        "january",
        "february",
        "march",
        "april",
        "may",
        "june",
        "july",
        "august",
        "september",
        "october",
        "november",
        "december",
    ];
    let name = month.to_lowercase();
    let named = MONTHS.iter().position(|full| name.len() >= 3 && full.starts_with(&name));
    let month =
        named.map(|index| index + 1).or(month.parse().ok()).filter(|m| (1..=12).contains(m))?;
    let day: u32 = day.parse().ok().filter(|day| (1..=31).contains(day))?;
    (year.len() == 4).then(|| format!("{year}-{month:02}-{day:02}"))
}

/// The date with the day first, and with the month first.
fn readings([first, second, third]: [&str; 3], cell: &str) -> (Option<String>, Option<String>) {
    match read_date(first, second, third) {
        Some(date) => (Some(date.clone()), Some(date)),
        // No country writes the month first between dots.
        None if cell[first.len()..].starts_with('.') && first.parse::<u32>().is_ok() => {
            (read_date(third, second, first), None)
        }
        None => (read_date(third, second, first), read_date(third, first, second)),
    }
}

fn date(cell: &str, kind: Spelling, habits: &Habits) -> Respelt {
    let Some((fields, time)) = split_date(cell) else { return Ok(None) };
    let day = match readings(fields, cell) {
        (Some(day), Some(month)) if day != month => match (habits.day_first, habits.month_first) {
            (true, false) => Some(day),
            (false, true) => Some(month),
            _ => return Err([day, month]),
        },
        (day, month) => day.or(month),
    };
    Ok(day.and_then(|day| match (kind, time.as_deref()) {
        (Spelling::Date, None | Some("00:00:00")) => Some(day),
        (Spelling::DateTime, time) => Some(format!("{day}T{}", time.unwrap_or("00:00:00"))),
        _ => None,
    }))
}

impl Habits {
    fn note(&mut self, cell: &str, spelling: Spelling) {
        match spelling {
            Spelling::Integer | Spelling::Decimal => self.note_number(cell),
            Spelling::Date | Spelling::DateTime => self.note_date(cell),
            _ => {}
        }
    }

    fn note_number(&mut self, cell: &str) {
        if !is_plain(cell) {
            let (point, comma) =
                (read_number(cell, '.').is_some(), read_number(cell, ',').is_some());
            self.decimal_point |= point && !comma;
            self.decimal_comma |= comma && !point;
        }
    }

    fn note_date(&mut self, cell: &str) {
        let numeric = |fields: &[&str; 3]| fields.iter().all(|field| is_plain(field));
        if let Some((fields, _)) = split_date(cell).filter(|(fields, _)| numeric(fields)) {
            let (day, month) = readings(fields, cell);
            self.day_first |= day.is_some() && month.is_none();
            self.month_first |= month.is_some() && day.is_none();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn respelt(spelling: Spelling, cells: &[&str]) -> String {
        used(Usage { spelling: Some(spelling), ..Usage::default() }, cells)
    }

    fn used(usage: Usage, cells: &[&str]) -> String {
        let mut table = Table::new("t.csv".into(), vec!["c".into()]);
        cells.iter().for_each(|cell| table.push(2, [*cell]));
        match table.respell(&[(0, usage)].into()) {
            Ok(()) => (0..cells.len()).map(|row| table.cell(row, 0)).collect::<Vec<_>>().join(" "),
            Err(problem) => problem.message,
        }
    }

    #[test]
    fn numbers_follow_the_files_own_habit() {
        assert_eq!(
            respelt(Spelling::Decimal, &["1,50", "1.234,0", "1 234,5", "(3,00)"]),
            "1.50 1234.0 1234.5 -3.00"
        );
        assert!(respelt(Spelling::Decimal, &["1.125", "1,5"]).contains("could mean 1.125 or 1125"));
        assert_eq!(
            respelt(Spelling::Decimal, &["1.10", "1,234", "007", "1e3", ""]),
            "1.10 1234 007 1e3 "
        );
        assert_eq!(respelt(Spelling::Decimal, &["1.234", "0.125"]), "1.234 0.125");
        assert_eq!(respelt(Spelling::Integer, &["5.00", "1,000,000", "2.5"]), "5 1000000 2.5");
        assert_eq!(
            respelt(Spelling::Decimal, &["1,234"]),
            "`1,234` in the column `c` could mean 1234 or 1.234"
        );
    }

    #[test]
    fn amounts_and_percentages_mean_what_they_do_in_a_sheet() {
        let cells =
            ["$1,234.50", "-$2.00", "($3.00)", "$ (4.00)", "15%", "-7.5 %", "120%", "$", "5%%"];
        assert_eq!(
            respelt(Spelling::Decimal, &cells),
            "1234.50 -2.00 -3.00 -4.00 0.15 -0.075 1.20 $ 5%%"
        );
        assert_eq!(respelt(Spelling::Decimal, &["1.234,50\u{A0}€", "1.234 €"]), "1234.50 1234");
    }

    #[test]
    fn a_zone_is_respelt_and_never_added() {
        let cells = [
            "2025-01-31 10:30:00+0530",
            "2025-01-31 10:30:00,5-08",
            "2025-01-31 10:30 UTC",
            "31.1.2025",
        ];
        assert_eq!(
            respelt(Spelling::DateTime, &cells),
            "2025-01-31T10:30:00+05:30 2025-01-31T10:30:00.5-08:00 2025-01-31T10:30:00Z 2025-01-31T00:00:00"
        );
    }

    #[test]
    fn dates_are_never_guessed() {
        assert_eq!(respelt(Spelling::Date, &["31/01/2025", "01/02/2025"]), "2025-01-31 2025-02-01");
        assert_eq!(
            respelt(Spelling::Date, &["1/31/2025 0:00", "1/2/2025"]),
            "2025-01-31 2025-01-02"
        );
        assert_eq!(
            respelt(Spelling::Date, &["1.2.2025", "2-Mar-2025", "2025-01-31Z"]),
            "2025-02-01 2025-03-02 2025-01-31Z"
        );
        assert_eq!(respelt(Spelling::DateTime, &["Mar 2, 2025 1:05 PM"]), "2025-03-02T13:05:00");
        assert!(respelt(Spelling::Date, &["01/02/2025"]).ends_with("2025-02-01 or 2025-01-02"));
    }

    #[test]
    fn another_column_or_the_separator_only_casts_doubt_on_a_standard_decimal() {
        let decimal = Usage { spelling: Some(Spelling::Decimal), ..Usage::default() };
        for text in ["a;b\n1.234;1\n", "a\tb\n1.234\t1,5\n"] {
            let mut table = Table::from_csv(text, "t.csv".into(), &["a".into()].into(), 9).unwrap();
            let problem =
                table.respell(&[(0, decimal.clone()), (1, decimal.clone())].into()).unwrap_err();
            assert!(problem.message.ends_with("could mean 1.234 or 1234"), "{text}");
        }
    }

    #[test]
    fn exponents_are_written_out_unless_digits_were_lost() {
        let cells = ["1.23450E+03", "-2,5E-02", "1.23457E+11"];
        assert_eq!(respelt(Spelling::Decimal, &cells), "1234.50 -0.025 1.23457E+11");
    }

    #[test]
    fn times_are_read_unless_they_are_no_times() {
        assert_eq!(
            respelt(Spelling::Time, &["9:30", "12:05 AM", "25:05 PM"]),
            "09:30:00 00:05:00 25:05 PM"
        );
    }

    #[test]
    fn values_that_are_text_too_or_wrong_on_purpose_are_not_changed_in_silence() {
        let flag = Usage { spelling: Some(Spelling::Boolean), ..Usage::default() };
        assert!(
            used(Usage { as_text: true, ..flag.clone() }, &["NO"])
                .ends_with("false or the text NO")
        );
        assert_eq!(
            used(Usage { may_be_wrong: true, ..flag.clone() }, &["yes", "maybe"]),
            "yes maybe"
        );
        assert_eq!(used(Usage { may_be_wrong: true, ..flag }, &["TRUE", "0"]), "true 0");
    }

    #[test]
    fn spreadsheet_booleans_are_read() {
        assert_eq!(respelt(Spelling::Boolean, &["TRUE", "No", "1", "maybe"]), "true false 1 maybe");
    }
}
