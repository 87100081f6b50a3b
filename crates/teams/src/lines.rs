//! [`Source`]: what lcov files say of one source file, and whom an edit of it touches.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use soapstone_source::{Place, Problem};

use crate::patch::{Edit, tidy};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Source {
    /// Those that can be executed.
    pub(crate) lines: BTreeSet<u32>,
    /// The first line of each, and its last.
    pub(crate) functions: BTreeMap<u32, u32>,
}

/// What one test did in one file.
#[derive(Default)]
pub(crate) struct Record {
    pub(crate) sample: String,
    pub(crate) path: String,
    pub(crate) source: Source,
    pub(crate) hits: BTreeSet<u32>,
}

impl Record {
    fn read(&mut self, key: &str, value: &str) -> Option<()> {
        let mut fields = value.split(',').map(str::trim);
        let mut number = || fields.next()?.parse::<u32>().ok();
        match key {
            "DA" => {
                let line = number()?;
                self.source.lines.insert(line);
                // Counts overflow, and some tools write them as floats.
                if fields.next()?.parse::<f64>().ok()? != 0.0 {
                    self.hits.insert(line);
                }
            }
            "FN" | "FNL" => {
                if key == "FNL" {
                    number()?;
                }
                let (first, last) = (number()?, number());
                let known = self.source.functions.entry(first).or_default();
                *known = last.unwrap_or(0).max(*known);
            }
            _ => {}
        }
        Some(())
    }

    /// A function without a last line reaches to the next one.
    fn close(mut self) -> Self {
        let mut next = u32::MAX;
        for (&first, last) in self.source.functions.iter_mut().rev() {
            if *last < first {
                *last = self.source.lines.range(first..next).next_back().map_or(first, |&at| at);
            }
            next = first;
        }
        self
    }
}

pub(crate) fn read_lcov(text: &str, file: &str) -> Result<Vec<Record>, Problem> {
    let wrong = |line: usize, message: &str| Place::new(file.into(), line).error(message);
    let (mut records, mut sample, mut open) = (Vec::new(), "", None::<(Record, usize)>);
    for (line, number) in text.trim_start_matches('\u{FEFF}').lines().map(str::trim).zip(1..) {
        match (line.split_once(':').unwrap_or((line, "")), &mut open) {
            (("", _), _) => {}
            _ if line.starts_with('#') => {}
            (("TN", name), None) => sample = name.trim(),
            (("SF" | "KF", path), None) => {
                let record =
                    Record { sample: sample.into(), path: tidy(path.trim()), ..Record::default() };
                open = Some((record, number));
            }
            (("end_of_record", _), _) => {
                records.extend(open.take().map(|(record, _)| record.close()))
            }
            (("TN" | "SF" | "KF", _), Some(_)) => break,
            ((key, value), Some((record, _))) if line.contains(':') => {
                record
                    .read(key, value)
                    .ok_or_else(|| wrong(number, "this line of lcov is damaged"))?;
            }
            _ => {
                return Err(wrong(number, "this is not lcov: a record starts with `TN:` or `SF:`"));
            }
        }
    }
    match open {
        Some((_, line)) => Err(wrong(line, "this record has no `end_of_record`: it is cut short")),
        None if records.is_empty() => Err(wrong(0, "this holds no lcov record")),
        None => Ok(records),
    }
}

/// Where old lines are after some edits.
pub(crate) struct Shift<'a> {
    edits: &'a [Edit],
    /// How far the lines before each edit have moved, and those after the last.
    moved: Vec<i64>,
}

impl<'a> Shift<'a> {
    pub(crate) fn new(edits: &'a [Edit]) -> Self {
        let mut moved = vec![0];
        for (at, edit) in edits.iter().enumerate() {
            moved.push(moved[at] + i64::from(edit.added) - i64::from(edit.removed));
        }
        Self { edits, moved }
    }

    /// `None` if it was removed.
    fn line(&self, line: u32) -> Option<u32> {
        let before = self.edits.partition_point(|edit| edit.end() <= line);
        let is_kept = self.edits.get(before).is_none_or(|edit| edit.at > line);
        u32::try_from(i64::from(line) + self.moved[before]).ok().filter(|_| is_kept)
    }

    /// Whether all of these stay where they are. It asks once for each edit, not for each line.
    pub(crate) fn spares(&self, lines: &BTreeSet<u32>) -> bool {
        self.edits.iter().enumerate().all(|(at, edit)| {
            let end = match self.moved[at + 1] {
                0 => Some(edit.end()),
                _ => self.edits.get(at + 1).map(|next| next.at),
            };
            lines.range(edit.at..).next().is_none_or(|&line| end.is_some_and(|end| end <= line))
        })
    }

    pub(crate) fn lines(&self, lines: &BTreeSet<u32>) -> BTreeSet<u32> {
        lines.iter().filter_map(|&line| self.line(line)).collect()
    }
}

impl Source {
    pub(crate) fn merge(&mut self, other: &Self) {
        self.lines.extend(&other.lines);
        for (&first, &last) in &other.functions {
            self.functions
                .entry(first)
                .and_modify(|known| *known = last.max(*known))
                .or_insert(last);
        }
    }

    /// A sample that ran any of these lines is touched. The error is a changed line of which
    /// coverage can say nothing, such as a constant or a type.
    ///
    /// An edit touches its whole function, since a line that never ran, like the label of a
    /// `case`, may still decide which others do.
    pub(crate) fn reach(&self, edit: Edit) -> Result<Vec<Range<u32>>, u32> {
        let (at, end) = (edit.at, edit.end());
        let around = self.functions.range(..end).filter(|(_, last)| **last >= at);
        let mut reach: Vec<_> =
            around.map(|(&first, last)| first..last.saturating_add(1)).collect();
        let is_known =
            |line: &u32| self.lines.contains(line) || reach.iter().any(|own| own.contains(line));
        if let Some(line) = (at..end).find(|line| !is_known(line)) {
            return Err(line);
        }
        if reach.is_empty() && edit.added > edit.removed {
            let before = self.lines.range(..at).next_back().map_or(0, |&line| line);
            let after = self.lines.range(end..).next().map_or(end, |line| line.saturating_add(1));
            // What comes between functions, such as an overriding method, may change any of them.
            reach.push(if self.functions.is_empty() { before..after } else { 0..u32::MAX });
        }
        reach.push(at..end);
        Ok(reach)
    }

    /// A function whose first or last line is gone is forgotten.
    pub(crate) fn shifted(self: Arc<Self>, shift: &Shift<'_>) -> Arc<Self> {
        let ends = |(&first, &last): (&u32, &u32)| Some((shift.line(first)?, shift.line(last)?));
        let stays = |own: (&u32, &u32)| ends(own) == Some((*own.0, *own.1));
        if shift.spares(&self.lines) && self.functions.iter().all(stays) {
            return self;
        }
        Arc::new(Self {
            lines: shift.lines(&self.lines),
            functions: self.functions.iter().filter_map(ends).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_spared_exactly_when_each_stays_where_it_is() {
        let (mut random, mut spared) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..2000 {
            let mut edits: Vec<Edit> = Vec::new();
            for _ in 0..random.usize(..4) {
                let at = edits.last().map_or(1, |last| last.end()) + random.u32(..5);
                edits.push(Edit { at, removed: random.u32(..3), added: random.u32(..3) });
            }
            let lines: BTreeSet<u32> = (0..3).map(|_| random.u32(1..20)).collect();
            let shift = Shift::new(&edits);
            let stay = lines.iter().all(|&line| shift.line(line) == Some(line));
            assert_eq!(shift.spares(&lines), stay, "{edits:?} {lines:?}");
            spared += usize::from(stay && !edits.is_empty());
        }
        assert!(spared > 20);
    }
}
