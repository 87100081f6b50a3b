//! Writes samples as scenarios. Each row holds only what sets it apart.

use std::collections::{BTreeMap, HashMap, HashSet};

use soapstone_author::{Yaml, fold};

use crate::{Case, Kind};

/// The tag of every scenario that is made from a contract.
pub const TAG: &str = "generated";

/// The call that some samples make.
pub struct Target {
    /// `component.operation`.
    pub call: String,
    pub headers: Option<Yaml>,
    /// Tags beside those that say what kind of sample it is.
    pub tags: Vec<String>,
}

impl Kind {
    /// The name of its scenarios, their tags, the column that describes a row, and the oracle.
    fn words(self) -> (&'static str, &'static [&'static str], &'static str, &'static str) {
        match self {
            Self::Valid => ("valid", &["valid"], "case", "mayRefuse"),
            Self::Invalid => ("invalid", &["invalid"], "breaks", "refused"),
            Self::Strict => ("strict", &["invalid", "strict"], "breaks", "refused"),
        }
    }
}

impl Target {
    /// One scenario for each shape of request, with the positions of the cases that are its rows.
    /// Their names start with `stem`.
    pub fn scenarios(&self, stem: &str, cases: &[Case]) -> Vec<(String, Yaml, Vec<usize>)> {
        let scenario = |case: &Case| {
            let (_, own, column, oracle) = case.kind.words();
            let tags = [TAG].iter().chain(own).copied().chain(self.tags.iter().map(String::as_str));
            let step = [
                Some(("call", Yaml::text(&self.call))),
                Some((column, Yaml::Value(case.about.clone()))),
                self.headers.clone().map(|headers| ("headers", headers)),
                Some(("request", case.request.clone())),
                Some((oracle, Yaml::text("true"))),
            ];
            Yaml::map([
                ("tags", Yaml::List(tags.map(Yaml::text).collect())),
                ("steps", Yaml::List(vec![Yaml::map(step.into_iter().flatten())])),
            ])
        };
        let (mut folded, mut counts) = (fold(cases.iter().map(scenario)), HashMap::new());
        folded.sort_by_key(|(_, rows)| cases[rows[0]].kind);
        let named = folded.into_iter().map(|(scenario, rows)| {
            let (word, _, column, _) = cases[rows[0]].kind.words();
            let count: &mut usize = counts.entry(word).or_default();
            *count += 1;
            let number = if *count == 1 { String::new() } else { format!("-{count}") };
            (format!("{stem}-{word}{number}"), tidied(scenario, column), rows)
        });
        named.collect()
    }
}

/// Gives the rows defaults, and the step its description. A report shows a row's values, so even a
/// lone sample gets a row to say what it is.
fn tidied(scenario: Yaml, column: &str) -> Yaml {
    let Yaml::Map(mut entries) = scenario else { return scenario };
    let mut lone = None;
    if let Some((_, Yaml::List(steps))) = entries.last_mut()
        && let [Yaml::Map(step)] = &mut steps[..]
    {
        step[1].0 = "description".into();
        if let Yaml::Value(_) = step[1].1 {
            lone = Some(std::mem::replace(&mut step[1].1, Yaml::Text(format!("${{{column}}}"))));
        }
    }
    match (&mut entries[1], lone) {
        ((key, Yaml::List(rows)), lone) if key == "samples" => {
            let mut vars = defaults(rows, column);
            vars.extend(lone.map(|about| (column.to_owned(), about)));
            entries.splice(1..1, (!vars.is_empty()).then(|| ("vars".into(), Yaml::Map(vars))));
        }
        (_, lone) => {
            let row = Yaml::map(lone.map(|about| (column, about)));
            entries.insert(1, ("samples".into(), Yaml::List(vec![row])));
        }
    }
    Yaml::Map(entries)
}

/// Takes each column's commonest value out of the rows, if several have it.
fn defaults(rows: &mut [Yaml], kept: &str) -> Vec<(String, Yaml)> {
    let mut columns: Vec<(&String, BTreeMap<&String, usize>)> = Vec::new();
    for row in rows.iter() {
        let Yaml::Map(cells) = row else { continue };
        for (at, (name, cell)) in cells.iter().enumerate() {
            columns.extend((at == columns.len()).then(|| (name, BTreeMap::new())));
            if let Yaml::Value(text) = cell {
                *columns[at].1.entry(text).or_default() += 1;
            }
        }
    }
    let usual =
        columns.into_iter().filter(|(name, _)| *name != kept).filter_map(|(name, counts)| {
            let (text, count) = counts.into_iter().max_by_key(|(_, count)| *count)?;
            (count > 1).then(|| (name.clone(), Yaml::Value(text.clone())))
        });
    let usual: Vec<_> = usual.collect();
    let taken: HashSet<_> = usual.iter().collect();
    for row in rows {
        if let Yaml::Map(cells) = row {
            cells.retain(|cell| !taken.contains(cell));
        }
    }
    usual
}
