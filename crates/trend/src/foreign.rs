//! Results of other benchmarks. Their JSON becomes the same table as their CSV.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use chrono::{DateTime, NaiveDateTime};
use serde_json::Value;
use soapstone_source::{Place, Problem, Problems};
use soapstone_template::{Spelling, Table, Usage};

use crate::{FORMAT, Measurement, Recording};

const MOST_ROWS: usize = 5_000_000;
/// How JMH heads a column whose values tell benchmarks of one name apart.
const PARAMETER: &str = "Param: ";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Column {
    Commit,
    Name,
    Service,
    Host,
    Branch,
    Subject,
    Link,
    Version,
    Unit,
    TimeUnit,
    Date,
    Position,
    TestTime,
    TotalTime,
    Throughput,
    /// A time or a throughput, as its unit says.
    Value,
}

/// Each column's names, the likeliest first, without case and punctuation.
const NAMES: &[(Column, &str)] = &[
    (
        Column::Commit,
        "commit commitid commithash commitsha gitcommit gitsha githash gitrev shortsha sha sha1 hash \
         revision rev changeset build buildnumber buildid release tag",
    ),
    (Column::Name, "name benchmark benchmarkname test testname scenario label project command"),
    (Column::Service, "service component"),
    (Column::Host, "host hostname machine"),
    (Column::Branch, "branch"),
    (Column::Subject, "subject message"),
    (Column::Link, "link url"),
    (Column::Version, "version benchmarkversion"),
    (Column::Unit, "unit"),
    (Column::TimeUnit, "timeunit"),
    (Column::Date, "committed commitdate date datetime timestamp"),
    (Column::Position, "position"),
    (
        Column::TestTime,
        "testtime seconds duration elapsed realtime runtime walltime executiontime responsetime \
         latency median p50 mean average avg time p95",
    ),
    (Column::TotalTime, "totaltime total"),
    (Column::Throughput, "throughput rps opspersec opss"),
    (Column::Value, "value result score"),
];

const UNITS: &[(&str, f64)] = &[
    ("s sec secs second seconds", 1.0),
    ("ms millis milliseconds", 1e-3),
    ("us µs μs micros microseconds", 1e-6),
    ("ns nanos nanoseconds", 1e-9),
    ("min minutes", 60.0),
];

/// How tools and spreadsheets write that there is no figure.
const BLANKS: &str = "- – — n/a na nan null none #n/a #div/0!";
/// JMeter's files have one of these columns, and do not say that their times are milliseconds.
const OF_JMETER: [&str; 2] = ["responseCode", "# Samples"];

/// How many seconds a unit such as `ms` or `ns/op` is.
fn seconds_in(unit: &str) -> Option<f64> {
    let unit = unit.split('/').next()?.trim().to_lowercase();
    UNITS.iter().find(|(names, _)| names.split(' ').any(|name| name == unit)).map(|one| one.1)
}

/// A heading's column, the rank of its name, and the unit that follows that name.
fn meaning(heading: &str) -> Option<(Column, usize, Option<&str>)> {
    let letters = |text: &str| text.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
    let named = |text: &str| {
        let text = letters(text);
        let rank = |names: &str| names.split(' ').position(|name| name == text);
        NAMES.iter().find_map(|(column, names)| Some((*column, rank(names)?)))
    };
    let with_unit = |(at, _): (usize, char)| {
        let (column, rank) = named(&heading[..at]).filter(|one| one.0 >= Column::TestTime)?;
        let unit = heading[at..].trim_matches(|c: char| !c.is_alphanumeric() && c != '/');
        let is_marked = heading[at..].starts_with(['(', '[', '（']);
        let is_rate = column >= Column::Throughput && (is_marked || unit.contains('/'));
        (is_rate || seconds_in(unit).is_some()).then_some((column, rank, Some(unit)))
    };
    let plain = named(heading).map(|(column, rank)| (column, rank, None));
    plain.or_else(|| heading.char_indices().find_map(with_unit))
}

pub(crate) fn csv(text: &str, file: Arc<str>) -> Result<Vec<Recording>, Problems> {
    let names = NAMES.iter().flat_map(|(_, names)| names.split(' ')).map(String::from);
    read(Table::from_csv(text, file, &names.collect::<BTreeSet<_>>(), MOST_ROWS)?)
}

type Row = BTreeMap<String, String>;

/// Where pytest-benchmark, Google Benchmark, JMH and k6 keep a column.
const NESTED: &[(&str, &str)] = &[
    ("commit", "/commit_info/id"),
    ("commit", "/commit/id"),
    ("median", "/stats/median"),
    ("mean", "/stats/mean"),
    ("date", "/context/date"),
    ("score", "/primaryMetric/score"),
    ("unit", "/primaryMetric/scoreUnit"),
    ("median (ms)", "/metrics/http_req_duration/med"),
    ("median (ms)", "/metrics/http_req_duration/values/med"),
    ("rps", "/metrics/http_reqs/rate"),
    ("rps", "/metrics/http_reqs/values/rate"),
];

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// Each innermost object is a row, with what the objects around it say.
fn flatten(value: &Value, mut row: Row, rows: &mut Vec<Row>) {
    let list = ["measurements", "results", "benchmarks", "benches"].map(|key| &value[key]);
    let list = list.into_iter().find_map(Value::as_array);
    for (key, member) in value.as_object().into_iter().flatten() {
        let is_own = |column: Column| {
            list.is_none() || column < Column::TestTime && column != Column::Version
        };
        if meaning(key).is_some_and(|(column, ..)| is_own(column)) {
            row.extend(text(member).map(|text| (key.clone(), text)));
        }
    }
    let nested =
        |(name, path): &(&str, &str)| Some((name.to_string(), text(value.pointer(path)?)?));
    row.extend(NESTED.iter().filter_map(nested));
    let parameters = value["params"].as_object().filter(|_| value["primaryMetric"].is_object());
    for (name, own) in parameters.into_iter().flatten() {
        row.extend(text(own).map(|own| (format!("{PARAMETER}{name}"), own)));
    }
    if let Some(counts) = value["counts"].as_object().filter(|_| list.is_none()) {
        // A report of `run`. With other samples, it is another benchmark.
        let ran = counts.iter().filter(|(verdict, _)| *verdict != "skipped");
        let ran: f64 = ran.filter_map(|(_, count)| count.as_f64()).sum();
        let rate = value["seconds"].as_f64().map(|seconds| ran / seconds);
        row.extend(rate.map(|rate| ("throughput".into(), rate.to_string())));
        row.extend([("unit".into(), "samples/s".into()), ("version".into(), ran.to_string())]);
    }
    match (list, value["times"].as_array()) {
        (Some(list), _) => list.iter().for_each(|one| flatten(one, row.clone(), rows)),
        (None, Some(times)) => rows.extend(times.iter().filter_map(text).map(|time| {
            let mut row = row.clone();
            row.insert("testTime".into(), time);
            row
        })),
        // Google Benchmark lists the spread of its repeats like another benchmark.
        (None, None) if value["run_type"] == "aggregate" => {}
        (None, None) => rows.push(row),
    }
}

pub(crate) fn json(values: &[Value], file: Arc<str>) -> Result<Vec<Recording>, Problems> {
    let mut rows = Vec::new();
    values.iter().for_each(|value| flatten(value, Row::new(), &mut rows));
    let columns: BTreeSet<&String> = rows.iter().flat_map(Row::keys).collect();
    let mut table = Table::new(file, columns.iter().map(|name| (*name).clone()).collect());
    for row in &rows {
        table.push(0, columns.iter().map(|name| row.get(*name).map_or("", |cell| cell)));
    }
    read(table)
}

struct Sheet {
    table: Table,
    /// Where each column is, and the unit in its heading.
    columns: BTreeMap<Column, (usize, Option<String>)>,
}

impl Sheet {
    fn text(&self, row: usize, column: Column) -> Option<String> {
        let cell = self.table.written(row, self.columns.get(&column)?.0);
        Some(cell.trim().to_owned()).filter(|cell| !cell.is_empty())
    }

    fn wrong(&self, row: usize, column: Column, wanted: &str) -> Problem {
        let name = self.columns.get(&column).map_or("", |(at, _)| &self.table.columns[*at]);
        let cell = self.text(row, column).unwrap_or_default();
        self.table.error(row, format!("`{cell}` in the column `{name}` is not {wanted}"))
    }

    /// A figure, and the unit in its cell or its heading.
    fn figure(&self, row: usize, column: Column) -> Result<Option<(f64, Option<String>)>, Problem> {
        let is_given = |cell: &String| !BLANKS.split(' ').any(|one| one.eq_ignore_ascii_case(cell));
        let Some(cell) = self.text(row, column).filter(is_given) else { return Ok(None) };
        let end = cell.find(|c: char| !"0123456789.eE+-".contains(c)).unwrap_or(cell.len());
        let (number, unit) = (cell[..end].parse::<f64>().ok(), cell[end..].trim());
        let is_unit = unit.is_empty() || unit.starts_with(char::is_alphabetic);
        let number = number.filter(|number| is_unit && number.is_finite() && *number >= 0.0);
        let number = number.ok_or_else(|| self.wrong(row, column, "a figure"))?;
        let unit = Some(unit.to_owned()).filter(|unit| !unit.is_empty());
        Ok(Some((number, unit.or_else(|| self.columns[&column].1.clone()))))
    }

    fn seconds(&self, row: usize, column: Column) -> Result<Option<f64>, Problem> {
        let Some((number, unit)) = self.figure(row, column)? else { return Ok(None) };
        let shared = || self.text(row, Column::Unit).filter(|unit| seconds_in(unit).is_some());
        let unit = unit.or_else(|| self.text(row, Column::TimeUnit)).or_else(shared);
        let scale = unit.map_or(Some(1.0), |unit| seconds_in(&unit));
        Ok(Some(number * scale.ok_or_else(|| self.wrong(row, column, "in s, ms, us or ns"))?))
    }

    fn date(&self, row: usize) -> Result<Option<u64>, Problem> {
        let Some(cell) = self.text(row, Column::Date) else { return Ok(None) };
        let of_git = |_| DateTime::parse_from_str(&cell, "%a %b %e %T %Y %z");
        let zoned =
            DateTime::parse_from_rfc3339(&cell).or_else(of_git).map(|time| time.timestamp());
        let plain = || cell.parse::<NaiveDateTime>().map(|time| time.and_utc().timestamp());
        let time = zoned.or_else(|_| plain()).ok().and_then(|time| time.try_into().ok());
        // A count this large is of milliseconds.
        let count = cell.parse::<f64>().ok().map(|n| if n > 1e11 { n / 1e3 } else { n } as u64);
        time.or(count).map(Some).ok_or_else(|| self.wrong(row, Column::Date, "a date"))
    }

    fn name(&self, row: usize) -> String {
        let parameters = self.table.columns.iter().enumerate().filter_map(|(at, heading)| {
            let (name, cell) = (heading.strip_prefix(PARAMETER)?, self.table.written(row, at));
            (!cell.is_empty()).then(|| format!(" {name}={cell}"))
        });
        let name = self.text(row, Column::Name).unwrap_or_else(|| "benchmark".into());
        [name].into_iter().chain(parameters).collect()
    }

    /// A file that names no commit may still be a history: of versions, or of days.
    fn find_commits(&mut self) {
        const DAY: u64 = 24 * 3600;
        if self.columns.contains_key(&Column::Commit) {
            return;
        }
        let rows = || 0..self.table.rows();
        let versions =
            rows().filter_map(|row| Some((self.name(row), self.text(row, Column::Version)?)));
        let versions = Vec::from_iter(versions.collect::<BTreeSet<_>>());
        let dates = || rows().filter_map(|row| self.date(row).ok()?);
        let found = if versions.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            self.columns.remove(&Column::Version)
        } else {
            let spans_days = dates().max() > dates().min().map(|first| first.saturating_add(DAY));
            self.columns.get(&Column::Date).filter(|_| spans_days).cloned()
        };
        self.columns.extend(found.map(|found| (Column::Commit, found)));
    }

    fn measurement(&self, row: usize) -> Result<Measurement, Problem> {
        let (mut test_time, mut rate) =
            (self.seconds(row, Column::TestTime)?, self.figure(row, Column::Throughput)?);
        let shared = self.text(row, Column::Unit);
        // Beside other figures, a `result` is often a verdict.
        let value = self.figure(row, Column::Value);
        let has_others = self.columns.range(Column::TestTime..Column::Value).next().is_some();
        if let Some((number, unit)) = if has_others { value.unwrap_or(None) } else { value? } {
            let unit = unit.or(shared.clone()).unwrap_or_default();
            let per = unit.rsplit_once('/').or(unit.rsplit_once(" per "));
            match seconds_in(&unit) {
                Some(scale) => test_time = test_time.or(Some(number * scale)),
                None if per.is_some_and(|(_, per)| seconds_in(per).is_some()) => {
                    rate = rate.or(Some((number, Some(unit))));
                }
                None if test_time.is_some() || rate.is_some() => {}
                None => {
                    let problem = self.wrong(row, Column::Value, "known to be a time or a rate");
                    return Err(problem.help("give it a `unit` such as ms or requests/s"));
                }
            }
        }
        let shared = shared.filter(|unit| seconds_in(unit).is_none());
        Ok(Measurement {
            name: self.name(row),
            service: self.text(row, Column::Service),
            version: self.text(row, Column::Version),
            test_time,
            total_time: self.seconds(row, Column::TotalTime)?,
            throughput: rate.as_ref().map(|(number, _)| *number),
            unit: rate.and_then(|(_, unit)| unit.or(shared)),
        })
    }

    fn recording(&self, row: usize, stem: &str) -> Result<Recording, Problem> {
        let text = |column: Column| self.text(row, column);
        let commit = match self.columns.contains_key(&Column::Commit) {
            true => {
                text(Column::Commit).ok_or_else(|| self.table.error(row, "a row has no commit"))
            }
            false => Ok(stem.into()),
        };
        Ok(Recording {
            format: FORMAT,
            commit: commit?,
            subject: text(Column::Subject).unwrap_or_default(),
            position: self.figure(row, Column::Position)?.map(|(position, _)| position as u64),
            committed: self.date(row)?,
            branch: text(Column::Branch),
            link: text(Column::Link),
            host: text(Column::Host).unwrap_or_default(),
            measurements: vec![self.measurement(row)?],
            ..Recording::default()
        })
    }
}

fn read(mut table: Table) -> Result<Vec<Recording>, Problems> {
    let whole = Place::new(table.place(0).file, 0);
    let is_jmeter = table.columns.iter().any(|heading| OF_JMETER.contains(&&**heading));
    let meant = table.columns.iter().enumerate().filter_map(|(at, heading)| {
        let (column, rank, unit) = meaning(heading)?;
        let cells = || (0..table.rows()).map(|row| table.cell(row, at));
        let is_date = |cell: &str| {
            cell.contains(':') || unit.is_none() && cell.parse::<f64>().is_ok_and(|n| n > 1e9)
        };
        let is_when = heading.eq_ignore_ascii_case("time") && cells().all(is_date);
        let unit = unit.or((is_jmeter && column == Column::TestTime).then_some("ms"));
        Some((rank, if is_when { Column::Date } else { column }, at, unit.map(String::from)))
    });
    // The likeliest name of a column comes last, and stays.
    let meant = meant.collect::<BTreeSet<_>>().into_iter().rev();
    let columns: BTreeMap<_, _> = meant.map(|(_, column, at, unit)| (column, (at, unit))).collect();
    if columns.keys().all(|column| *column < Column::TestTime) {
        let problem = whole.error("there is no time or throughput in these results");
        let help = "name the columns `commit`, and `testTime`, `totalTime` or `throughput`";
        return Err(problem.help(help).into());
    }
    let spelling = |column: Column| match column {
        Column::Date => Some(Spelling::DateTime),
        Column::Position => Some(Spelling::Integer),
        _ => (column >= Column::TestTime).then_some(Spelling::Decimal),
    };
    let usage = |column: &Column| Usage { spelling: spelling(*column), ..Usage::default() };
    table.respell(&columns.iter().map(|(column, (at, _))| (*at, usage(column))).collect())?;
    let stem = Path::new(&*whole.file).file_stem().unwrap_or_default().to_string_lossy();
    let mut sheet = Sheet { table, columns };
    sheet.find_commits();
    let rows = (0..sheet.table.rows()).map(|row| sheet.recording(row, &stem));
    Ok(rows.collect::<Result<_, _>>()?)
}
