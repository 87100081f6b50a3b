//! Folds scenarios that differ only in their values into one with rows.

use std::collections::{HashMap, HashSet};

use soapstone_template::marker;

use crate::Yaml;

/// Visits each value, with the key that it stands under.
fn values(yaml: &mut Yaml, key: &str, visit: &mut dyn FnMut(&str, &mut Yaml)) {
    match yaml {
        Yaml::Value(_) => visit(key, yaml),
        Yaml::List(items) => items.iter_mut().for_each(|item| values(item, key, visit)),
        Yaml::Map(entries) => entries.iter_mut().for_each(|(own, value)| {
            values(value, if own.starts_with(['#', '$']) { key } else { own }, visit)
        }),
        Yaml::Null | Yaml::Text(_) => {}
    }
}

fn folded(mut shape: Yaml, rows: &[Vec<String>]) -> Yaml {
    // Values that are alike in every row, as one that is passed along is, share a column.
    let (mut names, mut columns, mut at) =
        (HashMap::<Vec<&str>, String>::new(), Vec::<(String, usize)>::new(), 0..);
    let text = shape.to_string();
    values(&mut shape, "value", &mut |key, value| {
        let at = at.next().unwrap_or_default();
        let cells: Vec<&str> = rows.iter().map(|row| &*row[at]).collect();
        if cells.iter().all(|cell| *cell == cells[0] && !marker::is_marker(cell)) {
            return *value = Yaml::Value(cells[0].into());
        }
        let name = names.entry(cells).or_insert_with(|| {
            let stem: String = key
                .rsplit([':', '}'])
                .next()
                .unwrap_or(key)
                .chars()
                .filter(|&c| c.is_alphanumeric() || c == '_')
                .collect();
            let numbered = (1..).map(|number| {
                if number == 1 && !stem.is_empty() {
                    stem.clone()
                } else {
                    format!("{stem}_{number}")
                }
            });
            let is_free = |name: &String| {
                columns.iter().all(|known| known.0 != *name)
                    && !text.contains(&format!("${{{name}}}"))
            };
            columns.push((numbered.into_iter().find(is_free).unwrap_or_default(), at));
            columns[columns.len() - 1].0.clone()
        });
        *value = Yaml::Text(format!("${{{name}}}"));
    });
    let row = |row: &Vec<String>| {
        Yaml::map(
            columns.iter().map(|(name, at)| (name, Yaml::Value(marker::written(&row[*at]).into()))),
        )
    };
    if let (Yaml::Map(entries), false) = (&mut shape, columns.is_empty()) {
        let first =
            entries.iter().position(|(key, _)| matches!(&**key, "given" | "steps")).unwrap_or(0);
        entries.insert(first, ("samples".into(), Yaml::List(rows.iter().map(row).collect())));
    }
    shape
}

/// One scenario for each shape among these, in the order that they first come, each with the
/// positions of those that are its rows. A repeat is dropped. A [`Yaml::Value`] may be a cell's marker.
pub fn fold(scenarios: impl IntoIterator<Item = Yaml>) -> Vec<(Yaml, Vec<usize>)> {
    let (mut known, mut seen, mut groups) =
        (HashMap::new(), HashSet::new(), Vec::<(Yaml, Vec<Vec<String>>, Vec<usize>)>::new());
    for (position, mut shape) in scenarios.into_iter().enumerate() {
        let mut row = Vec::new();
        values(&mut shape, "", &mut |_, value| {
            if let Yaml::Value(text) = value {
                row.push(std::mem::take(text));
            }
        });
        let group = *known
            .entry(shape.clone())
            .or_insert_with(|| (groups.len(), groups.push((shape, Vec::new(), Vec::new()))).0);
        if seen.insert((group, row.clone())) {
            groups[group].1.push(row);
            groups[group].2.push(position);
        }
    }
    groups.into_iter().map(|(shape, rows, positions)| (folded(shape, &rows), positions)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_vary_become_columns_and_stay_text() {
        let scenario = |id: &str| {
            let message = |name: &str| {
                Yaml::map([(name, Yaml::Value(id.into())), ("kind", Yaml::Value("a: b".into()))])
            };
            let step = Yaml::map([
                ("call", Yaml::text("shop.ask")),
                ("request", message("@id")),
                ("response", message("echo")),
                ("text", Yaml::text("x\n y")),
            ]);
            Yaml::map([("steps", Yaml::List(vec![step]))])
        };
        let [(folded, positions)] = &fold(["007", "${x}", "007", "$nil"].map(scenario))[..] else {
            panic!()
        };
        assert_eq!(positions, &[0, 1, 3]);
        assert_eq!(
            folded.to_string(),
            "samples:\n  - {id: 007}\n  - {id: \"$${x}\"}\n  - {id: $$nil}\nsteps:\n  - call: shop.ask\n    request: {\"@id\": \"${id}\", kind: \"a: b\"}\n    \
             response: {echo: \"${id}\", kind: \"a: b\"}\n    text: |-\n      x\n       y\n"
        );
    }
}
