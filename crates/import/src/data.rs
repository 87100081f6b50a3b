//! Converts data sources and their loops, and the files of Properties steps.

use soapstone_author::Yaml;
use soapstone_soap::{Element, Tree};
use soapstone_source::{Limits, Place};
use soapstone_template::{cells, decode, is_workbook, marker};

use crate::case::Step;
use crate::config::{Config, DEPTH};
use crate::properties::Holder;
use crate::{Converted, Importer};

/// How many steps a case may have once its loops are written out.
const MOST_STEPS: usize = 2000;

type Rows = Vec<Vec<String>>;
type Steps<'t> = [(usize, Element<'t>)];

/// A grid's rows, as elements or as XML in a text.
fn grid(holder: Element<'_>, rows: &mut Rows) {
    let text = holder.text();
    if holder.one("entry").is_some() {
        rows.push(holder.all("entry").map(|entry| entry.text().into_owned()).collect());
    } else if let Ok(tree) = Tree::parse(text.trim(), DEPTH) {
        match tree.root().local() {
            "entry" => rows.push(vec![tree.root().text().into_owned()]),
            _ => grid(tree.root(), rows),
        }
    } else {
        holder.children().for_each(|child| grid(child, rows));
    }
}

impl<'t> Importer<'t> {
    /// The steps in order, where a data source takes those up to its loop along.
    pub(crate) fn steps(&mut self, mut steps: &Steps<'t>, is_whole: bool) {
        let is_on =
            |step: Element<'t>, kind: &str| step.attr("type") == kind && !step.says("disabled");
        let calls =
            |steps: &Steps<'t>| steps.iter().filter(|(_, step)| is_on(*step, "request")).count();
        let all_calls = calls(steps);
        while let [(position, step), rest @ ..] = steps {
            steps = rest;
            if !is_on(*step, "datasource") {
                self.step(*position, *step);
                continue;
            }
            let closes = |(_, end): &(usize, Element<'t>)| {
                is_on(*end, "datasourceloop")
                    && end.one("config").word("dataSourceStep") == step.title()
            };
            let end = rest.iter().position(closes);
            let body = &rest[..end.unwrap_or(0)];
            steps = &rest[end.map_or(0, |end| end + 1)..];
            // Each row is a sample if that repeats no request outside the loop.
            let as_samples = is_whole
                && end.is_some()
                && calls(body) == all_calls
                && self.case.samples.is_none();
            let failed =
                self.attempt(&format!("step `{}`", step.title()), self.source(*step), |this| {
                    let target = end.map(|end| rest[end].1.one("config").word("targetStep"));
                    let first = target.map_or(Some(0), |name| {
                        body.iter().position(|(_, step)| step.title() == name)
                    });
                    let first =
                        first.ok_or("its loop leads back to a step that does not follow it")?;
                    this.data_source(*step, body, (first, end.is_some()), as_samples && first == 0)
                });
            if let Some(failed) = failed {
                self.case.steps.push(Step::Other(failed));
                self.steps(body, false);
            }
        }
    }

    /// After the first row, the loop goes on at `again`.
    fn data_source(
        &mut self,
        step: Element<'t>,
        body: &Steps<'t>,
        (again, loops): (usize, bool),
        as_samples: bool,
    ) -> Converted<()> {
        let (config, holder) = (step.one("config"), Holder::Step(step.title().into()));
        let columns: Vec<String> =
            config.all("property").map(|one| one.text().trim().into()).collect();
        let mut rows = self.rows(config.one("dataSource"), columns.len())?;
        let [start, end] = ["startRow", "endRow"].map(|key| {
            self.fixed(&config.word(key))
                .ok()
                .and_then(|row| row.parse::<usize>().ok())
                .filter(|row| *row > 0)
        });
        rows.truncate(end.unwrap_or(usize::MAX));
        rows.drain(..start.map_or(0, |start| start - 1).min(rows.len()));
        rows.truncate(if loops { usize::MAX } else { 1 });
        if rows.is_empty() || columns.is_empty() {
            return Err("its data source has no rows".into());
        }
        rows.iter_mut().for_each(|row| row.resize(columns.len(), String::new()));
        let expands = rows.iter().flatten().any(|cell| cell.contains("${"));
        if as_samples && !expands {
            let names: Vec<String> =
                columns.iter().map(|column| self.variable(&holder, column)).collect();
            let row = |row: &Vec<String>| {
                Yaml::map(
                    names.iter().zip(row.iter().map(|cell| Yaml::text(marker::written(cell)))),
                )
            };
            self.case.samples = Some(Yaml::List(rows.iter().map(row).collect()));
            // They are known from the start, so any step may test an answer with them.
            self.case
                .inline
                .extend(names.iter().map(|name| (name.clone(), format!("${{{name}}}"))));
            self.case.loaded.extend(
                columns
                    .iter()
                    .map(|column| ((step.title().into(), column.to_lowercase()), String::new())),
            );
            self.steps(body, false);
            return Ok(());
        }
        for (at, row) in rows.iter().enumerate() {
            if self.case.steps.len() + rows.len() - at > MOST_STEPS
                || self.case.expansions > 200_000
            {
                return Err(format!(
                    "its loop makes over {MOST_STEPS} steps, and does not hold all the case's requests"
                ));
            }
            for (column, cell) in columns.iter().zip(row) {
                let value = self.expand(cell)?;
                self.write(&holder, column, value);
            }
            self.steps(&body[if at == 0 { 0 } else { again }..], false);
        }
        Ok(())
    }

    fn rows(&mut self, source: Option<Element<'t>>, width: usize) -> Converted<Rows> {
        let (config, mut rows) = (source.one("configuration"), Rows::new());
        let mut file = |key| {
            let path = self.fixed(&config.word(key).replace("${projectDir}", ""))?;
            self.beside(&path)
        };
        match source.attr("type") {
            "Grid" => config.into_iter().for_each(|config| grid(config, &mut rows)),
            "File" => {
                let (document, charset, place) =
                    (file("fileName")?, config.word("charset"), Place::default());
                let text =
                    decode(&document, Some((&*charset, &place)).filter(|_| !charset.is_empty()))
                        .map_err(|problem| problem.message)?;
                let separator = match config
                    .raw("separator")
                    .replace("\\t", "\t")
                    .trim_start_matches('\\')
                    .as_bytes()
                {
                    [] => b',',
                    [one] => *one,
                    _ => return Err("its separator is more than one character".into()),
                };
                let mut reader = csv::ReaderBuilder::new();
                reader
                    .has_headers(false)
                    .flexible(true)
                    .delimiter(separator)
                    .quoting(config.says("quotedValues"));
                reader.trim(if config.word("trim") == "false" {
                    csv::Trim::None
                } else {
                    csv::Trim::All
                });
                for record in reader.from_reader(text.as_bytes()).records() {
                    rows.push(
                        record.map_err(|error| error.to_string())?.iter().map(Into::into).collect(),
                    );
                }
            }
            "Excel" => {
                let bytes = file("file")?.bytes;
                if !is_workbook(&bytes) {
                    return Err("its workbook is not XLSX".into());
                }
                let corner =
                    Some(config.word("cell").to_uppercase()).filter(|cell| !cell.is_empty());
                let sheet = self.fixed(&config.word("worksheet"))?;
                rows = cells(
                    &bytes,
                    &sheet,
                    corner.as_deref().unwrap_or("A1"),
                    width as u32,
                    Limits::default().samples,
                )?;
            }
            kind => return Err(format!("a data source of the type `{kind}` has no counterpart")),
        }
        Ok(rows)
    }

    pub(crate) fn properties_file(&mut self, step: Element<'t>) -> Converted<()> {
        let config = step.one("config");
        if !config.word("target").is_empty() {
            self.note(format!("the step `{}` saves no file", step.title()));
        }
        let path = self.fixed(&config.word("source").replace("${projectDir}", ""))?;
        if path.is_empty() {
            return Ok(());
        }
        match self.beside(&path) {
            Err(cause) => {
                self.note(format!("{cause}, so the step `{}` has its saved values", step.title()))
            }
            Ok(file) => {
                let text = String::from_utf8_lossy(&file.bytes);
                let lines =
                    text.lines().map(str::trim).filter(|line| !line.starts_with(['#', '!']));
                for (name, value) in lines.filter_map(|line| line.split_once(['=', ':'])) {
                    let value = value
                        .trim_start()
                        .replace("\\:", ":")
                        .replace("\\=", "=")
                        .replace("\\\\", "\\");
                    self.case
                        .loaded
                        .insert((step.title().into(), name.trim().to_lowercase()), value);
                }
            }
        }
        Ok(())
    }
}
