//! Turns values as spreadsheets spell them into XML Schema's spelling: `TRUE`, `1.234,50` and
//! `31/01/2025`. A column is only touched when the contract gives it such a type, and a value that
//! could mean two things is an error unless other rows settle it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use csv::StringRecord;
use regex::Regex;
use soapstone_source::Problem;

use crate::Table;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    Boolean,
    Integer,
    Decimal,
    Date,
    DateTime,
}

/// What a file's unambiguous values show about its habits.
#[derive(Debug, Default)]
struct Habits {
    decimal_comma: bool,
    decimal_point: bool,
    day_first: bool,
    month_first: bool,
}

/// The new spelling, if it needs one, or the two things that it could mean.
type Respelt = Result<Option<String>, [String; 2]>;

impl Table {
    pub fn respell(&mut self, spellings: &BTreeMap<usize, Spelling>) -> Result<(), Problem> {
        let mut habits = Habits::default();
        for (&column, spelling) in spellings {
            for cell in (0..self.rows()).map(|row| self.cell(row, column)) {
                match spelling {
                    Spelling::Integer | Spelling::Decimal => habits.note_number(cell),
                    Spelling::Date | Spelling::DateTime => habits.note_date(cell),
                    Spelling::Boolean => {}
                }
            }
        }
        let mut cells = StringRecord::new();
        for (index, cell) in self.cells.iter().enumerate() {
            let (row, column) = (index / self.columns.len(), index % self.columns.len());
            let respelt = match spellings.get(&column) {
                Some(Spelling::Boolean) => Ok(boolean(cell)),
                Some(&kind @ (Spelling::Integer | Spelling::Decimal)) => {
                    number(cell, kind, &habits)
                }
                Some(&kind @ (Spelling::Date | Spelling::DateTime)) => date(cell, kind, &habits),
                None => Ok(None),
            };
            let respelt = respelt.map_err(|[one, other]| {
                let name = &self.columns[column];
                self.place(row)
                    .error(format!("`{cell}` in the column `{name}` could mean {one} or {other}"))
                    .help("write it as the one that you mean")
            })?;
            cells.push_field(respelt.as_deref().unwrap_or(cell));
        }
        self.cells = cells;
        Ok(())
    }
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

/// The number that a cell spells if `point` is its decimal mark, in XML Schema's spelling.
fn read_number(cell: &str, point: char) -> Option<String> {
    let bracketed = cell.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let negative = bracketed.or(cell.strip_prefix(['-', '−'])).or(cell.strip_suffix('-'));
    let unsigned = negative.or(cell.strip_prefix('+')).unwrap_or(cell);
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

fn is_plain(cell: &str) -> bool {
    cell.strip_prefix(['-', '+']).unwrap_or(cell).bytes().all(|byte| byte.is_ascii_digit())
}

fn number(cell: &str, kind: Spelling, habits: &Habits) -> Respelt {
    if is_plain(cell) {
        return Ok(None);
    }
    let read = match (read_number(cell, '.'), read_number(cell, ',')) {
        (Some(point), Some(comma)) if point != comma => {
            match (habits.decimal_point, habits.decimal_comma) {
                (true, false) => Some(point),
                (false, true) => Some(comma),
                // With nothing against it, a decimal in XML Schema's own spelling is just that.
                (false, false) if kind == Spelling::Decimal && point == cell => Some(point),
                _ => return Err([point, comma]),
            }
        }
        (point, comma) => point.or(comma),
    };
    Ok(read.map(|read| match read.split_once('.') {
        Some((whole, zeros)) if kind == Spelling::Integer && zeros.bytes().all(|b| b == b'0') => {
            whole.into()
        }
        _ => read,
    }))
}

/// A date's three fields, and the time after it in XML Schema's spelling.
fn split_date(cell: &str) -> Option<([&str; 3], Option<String>)> {
    static FORM: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let date = r"([[:alnum:]]+)[-/. ]+([[:alnum:]]+)[-/., ]+([0-9]+)";
        let time = r"([0-9]{1,2}):([0-9]{2})(:[0-9]{2}(?:\.[0-9]+)?)? ?([AaPp][Mm])? ?(Z|[+-][0-9]{2}:[0-9]{2})?";
        Regex::new(&format!("^{date}(?:,?[ T]{time})?$")).ok()
    });
    let found = FORM.as_ref()?.captures(cell)?;
    let part = |index: usize| found.get(index).map_or("", |part| part.as_str());
    let time = part(4).parse().ok().map(|hour: u32| {
        let hour = match &*part(7).to_lowercase() {
            "am" => hour % 12,
            "pm" => hour % 12 + 12,
            _ => hour,
        };
        let seconds = if part(6).is_empty() { ":00" } else { part(6) };
        format!("{hour:02}:{}{seconds}{}", part(5), part(8))
    });
    Some(([part(1), part(2), part(3)], time))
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
        (Spelling::DateTime, Some(time)) => Some(format!("{day}T{time}")),
        _ => None,
    }))
}

impl Habits {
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
        let mut table = Table::new("t.csv".into(), vec!["c".into()]);
        cells.iter().for_each(|cell| table.push(2, [*cell]));
        match table.respell(&[(0, spelling)].into()) {
            Ok(()) => (0..cells.len()).map(|row| table.cell(row, 0)).collect::<Vec<_>>().join(" "),
            Err(problem) => problem.message,
        }
    }

    #[test]
    fn numbers_follow_the_files_own_habit() {
        assert_eq!(
            respelt(Spelling::Decimal, &["1,50", "1.234", "1 234,5", "(3,00)"]),
            "1.50 1234 1234.5 -3.00"
        );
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
    fn spreadsheet_booleans_are_read() {
        assert_eq!(respelt(Spelling::Boolean, &["TRUE", "No", "1", "maybe"]), "true false 1 maybe");
    }
}
