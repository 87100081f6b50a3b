//! `soapstone trend`.

use std::fs;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use clap::Args;
use http::Uri;
use soapstone_gateway::Client;
use soapstone_report::{html, markup};
use soapstone_source::{Document, Location, Problems, endpoint};
use soapstone_trend::{Options, Recording, Trend as Benchmark};

use crate::exit::{Done, Exit, Trouble};
use crate::keys::KeyArgs;
use crate::shared::ReportFiles;

const NO_RESULTS: &str =
    "the hooks have kept no results here; name a results repository, or a CSV or JSON file";

#[derive(Args)]
pub(crate) struct Trend {
    /// Results repositories, CSV or JSON files, or folders of them; by default the hooks' results
    #[arg(value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// Write the charts as a page that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the changes and every figure
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// The least change that counts
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = share)]
    threshold: f64,
    /// Draw and judge only the newest commits. The earlier ones are still evidence
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    last: Option<u32>,
    /// The branch to follow, if not the one that was measured last
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Only the results of this host
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Also send the results to this Gateway, for its portal
    #[arg(long, value_name = "URL", value_parser = endpoint)]
    server: Option<Uri>,
    #[command(flatten)]
    key: KeyArgs,
}

fn share(text: &str) -> Result<f64, String> {
    let percent = text.trim_end_matches('%').trim().parse::<f64>().ok();
    let percent = percent.filter(|percent| percent.is_finite() && *percent >= 0.0);
    percent.map(|percent| percent / 100.0).ok_or_else(|| "write it like 5%".into())
}

fn document(name: PathBuf, bytes: Vec<u8>) -> Document {
    Document { location: Location::File(name), bytes, content_type: None }
}

fn kept_results(repository: &Path) -> Option<PathBuf> {
    soapstone_hooks::results_folder(repository).filter(|own| own.is_dir())
}

/// The files of a folder come in the order of their names, and of the numbers in them.
fn collect(source: &Path, documents: &mut Vec<Document>) -> Result<(), Trouble> {
    let unreadable = |error| Trouble::Usage(format!("cannot read {}: {error}", source.display()));
    if !source.is_dir() {
        documents.push(document(source.into(), fs::read(source).map_err(unreadable)?));
        return Ok(());
    }
    if source.join(".git").exists() || source.join("HEAD").is_file() {
        let mut files = soapstone_hooks::read_results(source)?;
        // A repository of code may have results of its own.
        if files.is_empty()
            && let Some(own) = kept_results(source)
        {
            files = soapstone_hooks::read_results(&own)?;
        }
        if !files.is_empty() {
            documents.extend(files.into_iter().map(|(name, bytes)| document(name.into(), bytes)));
            return Ok(());
        }
    }
    let entries = fs::read_dir(source).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut paths: Vec<PathBuf> = entries.map_err(unreadable)?.iter().map(|e| e.path()).collect();
    paths.sort_by_cached_key(|path| soapstone_trend::natural(&path.to_string_lossy()));
    let is_results = |path: &&PathBuf| {
        let kind = path.extension().unwrap_or_default().to_ascii_lowercase();
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes()[0] == b'.');
        let is_folder = path.is_dir() && !path.is_symlink();
        !is_hidden
            && (is_folder || ["csv", "tsv", "jtl", "json", "jsonl"].iter().any(|own| kind == *own))
    };
    paths.iter().filter(is_results).try_for_each(|path| collect(path, documents))
}

impl Trend {
    fn read(&self) -> Result<(Vec<Recording>, Vec<Location>), Trouble> {
        let (mut documents, mut files, mut problems) =
            <(Vec<Document>, Vec<_>, Problems)>::default();
        let own = || kept_results(Path::new("."));
        let sources = match &self.sources[..] {
            [] => vec![own().ok_or_else(|| Trouble::Usage(NO_RESULTS.into()))?],
            given => given.to_vec(),
        };
        sources.iter().try_for_each(|source| collect(source, &mut documents))?;
        for document in &documents {
            let Location::File(path) = &document.location else { continue };
            match soapstone_trend::recordings(document) {
                Ok(own) => files.push((path.as_path(), own)),
                Err(own) => problems.extend(own),
            }
        }
        if problems.errors() > 0 {
            return Err(problems.into());
        }
        let is_listed = sources.iter().any(|source| source.is_dir());
        let mut recordings = soapstone_trend::joined(files, is_listed).map_err(Trouble::Usage)?;
        let branches = recordings.iter().filter_map(|one| one.branch.as_deref());
        known("branch", self.branch.as_deref(), branches)?;
        known("host", self.host.as_deref(), recordings.iter().map(|one| &*one.host))?;
        recordings.retain(|one| self.host.as_ref().is_none_or(|host| *host == one.host));
        Ok((recordings, documents.into_iter().map(|document| document.location).collect()))
    }

    /// Gives whether all were written.
    fn write(&self, trends: &[Benchmark], inputs: &[Location]) -> Result<bool, Trouble> {
        let (mut files, mut is_whole) = (ReportFiles::beside(inputs), true);
        if let Some(path) = &self.json {
            is_whole &= files.create(path)?.fill(|out| soapstone_trend::write_json(trends, out));
        }
        if let Some(path) = &self.html {
            let content = soapstone_trend::html(trends, self.last.map(|last| last as usize));
            let (title, body) = (
                soapstone_trend::headline(trends),
                markup!("<main class='sheet'>{}</main>", content),
            );
            is_whole &= files.create(path)?.fill(|out| html::write_page(&title, body, out));
        }
        soapstone_trend::write_terminal(trends, &mut BufWriter::new(crate::output::styled()))?;
        Ok(is_whole)
    }

    pub(crate) async fn execute(self) -> Done {
        let (recordings, inputs) = self.read()?;
        let last = self.last.map(|last| last as usize);
        let options = Options { threshold: self.threshold, last, branch: self.branch.clone() };
        let trends = soapstone_trend::trends(&recordings, &options);
        if trends.is_empty() {
            return Err(Trouble::Usage("there are no results with a figure above zero".into()));
        }
        let is_whole = self.write(&trends, &inputs)?;
        if let Some(server) = &self.server {
            Client::new(server, self.key.read()?).publish(&recordings).await?;
        }
        if soapstone_trend::is_incomparable(&trends) {
            return Ok(Exit::Undecided);
        }
        let stands = trends.iter().any(|trend| trend.standing().next().is_some());
        Ok(if stands { Exit::Failed } else { Exit::Passed.unless_lost(is_whole) })
    }
}

fn known<'a>(
    what: &str,
    wanted: Option<&str>,
    names: impl Iterator<Item = &'a str> + Clone,
) -> Result<(), Trouble> {
    let Some(wanted) = wanted.filter(|wanted| names.clone().all(|name| name != *wanted)) else {
        return Ok(());
    };
    let names: std::collections::BTreeSet<&str> = names.collect();
    let help = soapstone_source::did_you_mean(wanted, names);
    Err(Trouble::Usage(format!("no results are of the {what} `{wanted}`; {help}")))
}
