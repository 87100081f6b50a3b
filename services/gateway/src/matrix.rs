//! The compatibility matrix as a test method. The Gateway plans it and coordinates the tenant's
//! workers. It runs no command, and reads no file but the task's uploads.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use soapstone_builds::{
    Again, Desk, Entry, Inputs, Keeper, Origin, Prepared, Source, Sources, base_image, title,
};
use soapstone_host::{Station, blocking};
use soapstone_matrix::{Findings, Model, Order, Progress};
use soapstone_protocol::wire::{Counts, Method};
use soapstone_protocol::{Format, Locator, Outcome, ServiceError, Trouble, Uuid};
use soapstone_report::matrix as views;
use soapstone_source::{Document, Documents, Location, matching, stays_inside};
use soapstone_store::{Run, content_key, patiently};
use utoipa::ToSchema;
use yaserde::{YaDeserialize, YaSerialize};

use crate::matrix_calls::{collect, live};
use crate::tasks::{Record, Task, Tenant};
use crate::{Served, messages};

pub(crate) const MATRIX_METHOD: &str = "urn:soapstone:method:matrix";
/// How often a running task's counts and workers are brought up to date.
const GLANCE: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Default, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MatrixInput {
    /// The path of the matrix file.
    pub entry: String,
    pub file: Vec<MatrixFile>,
    /// `preference`, `hybrid`, `depth-first` or `breadth-first`.
    pub order: Option<String>,
    pub window: Option<u32>,
    /// The earlier results that are not taken over: `failed` or `all`.
    pub again: Option<String>,
    /// `folders` or `docker`.
    pub backend: Option<String>,
    pub image: Option<String>,
}

#[derive(Debug, Clone, Default, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MatrixFile {
    #[yaserde(attribute = true)]
    pub path: String,
    /// As `uploadFile` gave it.
    #[yaserde(attribute = true)]
    pub id: String,
    #[yaserde(attribute = true)]
    pub executable: Option<bool>,
}

/// What every replica knows of a task that wants workers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Live {
    pub(crate) task: Uuid,
    /// New for each replica that takes the task.
    pub(crate) desk: Uuid,
    pub(crate) progress: Progress,
    /// Each with what it is building.
    pub(crate) workers: Vec<(String, Option<String>)>,
}

pub(crate) const LIVE: &str = "matrix/live/";

/// The key of the locator of a task's report, as the portal shows it.
pub(crate) fn page_key(task: Uuid) -> String {
    format!("matrix/page/{task}")
}

pub(crate) fn method() -> Method {
    Method {
        id: MATRIX_METHOD.into(),
        description:
            "Builds and tests versions of components together on the tenant's own workers, \
            and names those that are incompatible."
                .into(),
        input_schema: soapstone_schemas::MATRIX_METHOD.into(),
    }
}

struct Uploads {
    files: Run,
    ids: HashMap<String, Locator>,
}

impl Documents for Uploads {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        let id = self.ids.get(&location.key()).ok_or("it is not among the task's files")?;
        let bytes = self.files.read(id).map_err(|error| error.cause)?;
        let document = Document { location: location.clone(), bytes, content_type: None };
        Some(document)
            .filter(|document| document.bytes.len() <= limit)
            .ok_or_else(|| format!("it is past the limit of {limit} bytes"))
    }

    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String> {
        matching(self.ids.keys().map(String::as_str), base, pattern)
    }
}

impl MatrixInput {
    fn sources(&self) -> Sources {
        let source = |file: &MatrixFile| Source {
            path: file.path.clone(),
            id: Locator(file.id.clone()),
            is_executable: file.executable.unwrap_or_default(),
        };
        Sources { entry: self.entry.clone(), files: self.file.iter().map(source).collect() }
    }

    fn choices(&self) -> Outcome<(Order, Again)> {
        let order = Order::named(self.order.as_deref(), self.window.map(|window| window as usize));
        let again = self.again.as_deref().map_or(Ok(Again::default()), str::parse);
        order.and_then(|order| Ok((order, again?))).map_err(ServiceError::input)
    }
}

/// Keeps a task's results among its tenant's records, and its logs among its blobs.
struct Records {
    station: Rc<Station>,
    tenant: Rc<Tenant>,
    task: Uuid,
    /// What the keys of this matrix's results start with.
    results: String,
}

impl Records {
    fn key(&self, entry: &Entry) -> String {
        let text = serde_json::to_string(entry).unwrap_or_default();
        format!("{}{}", self.results, &content_key(&text)[..32])
    }
}

#[async_trait(?Send)]
impl Keeper for Records {
    async fn source(&self, source: &Source) -> Outcome<Vec<u8>> {
        let (files, id) = (self.tenant.store.files(), source.id.clone());
        blocking(move || Ok(files.read(&id)?)).await
    }

    async fn log(&self, _: &str, text: Bytes) -> Outcome<String> {
        let run = self.tenant.store.run(self.task);
        let id = run.put_bytes(&text)?;
        self.tenant.backend.share(&run, &id).await.map(|()| format!("/runs/{}/{id}", self.task))
    }

    async fn keep(&self, entry: &Entry) -> Outcome<()> {
        let key = self.key(entry);
        patiently(async || self.tenant.backend.put(&key, entry).await).await
    }

    fn note(&self, text: &str) {
        let fields =
            serde_json::json!({"tenant": self.tenant.name, "task": self.task, "news": text});
        self.station.log("info", "a matrix's workers have changed", fields);
    }
}

fn counts(progress: Progress) -> Counts {
    Counts {
        pass: progress.passed as u64,
        fail: progress.failed as u64,
        error: progress.errors as u64,
        inconclusive: 0,
        skipped: (progress.blocked + progress.untested) as u64,
    }
}

/// The outcome, the reports in the order of its formats, and the portal's page.
fn reports(findings: &Findings, run: &Run) -> Outcome<(messages::Outcome, Vec<Locator>, Locator)> {
    let (mut report, mut locators) = (Vec::new(), Vec::new());
    for format in Format::ALL {
        locators.push(run.put(|out| views::write(format, findings, out))?);
        report.push(format.name().into());
    }
    let mut text = Vec::new();
    views::write_terminal(findings, &mut text).map_err(ServiceError::of)?;
    locators.push(run.put_bytes(&anstream::adapter::strip_bytes(&text).into_vec())?);
    report.push("text".into());
    let (result, summary) = (views::outcome(findings).name().into(), views::title(findings));
    let page = run.put_bytes(String::from(views::body(findings)).as_bytes())?;
    Ok((messages::Outcome { result, summary, suspect: Vec::new(), report }, locators, page))
}

impl Served {
    async fn read_matrix(
        &self,
        tenant: &Tenant,
        input: &MatrixInput,
    ) -> Outcome<(Arc<Model>, Inputs)> {
        let mut uploads = Uploads { files: tenant.store.files(), ids: HashMap::new() };
        for Source { path, id, .. } in input.sources().files {
            if !stays_inside(&path) || uploads.ids.contains_key(&path) {
                return Err(ServiceError::input(format!(
                    "the path `{path}` is given twice, or is not relative and without `.` and `..`"
                )));
            }
            if !self.station.file(&tenant.name, &id).await? {
                return Err(Trouble::NotFound
                    .because(format!("no file with the id {id} has been uploaded")));
            }
            uploads.ids.insert(path, id);
        }
        let input = input.clone();
        blocking(move || {
            let (file, documents) = (&Location::File(input.entry.into()), &uploads);
            let model = soapstone_matrix::load(file, documents).map_err(ServiceError::input)?;
            let image = base_image(&model, input.backend.as_deref(), input.image.as_deref());
            let origin = Origin { file, documents, process: None, checks_suites: false };
            let inputs = Inputs::of(&model, image.map_err(ServiceError::input)?, &origin);
            Ok((Arc::new(model), inputs.map_err(ServiceError::input)?))
        })
        .await
    }

    /// Gives a matrix's name and its number of instances, if nothing is wrong with it.
    pub(crate) async fn check_matrix(
        &self,
        tenant: &Tenant,
        input: &MatrixInput,
    ) -> Outcome<(String, u64)> {
        input.choices()?;
        let (model, _) = self.read_matrix(tenant, input).await?;
        Ok((title(&model, &input.entry), model.instances().len() as u64))
    }

    async fn open_desk(
        &self,
        tenant: &Rc<Tenant>,
        record: Record,
        input: &MatrixInput,
    ) -> Outcome<Desk> {
        let ((order, again), (model, inputs)) =
            (input.choices()?, patiently(async || self.read_matrix(tenant, input).await).await?);
        let results =
            format!("matrix/results/{}/", &content_key(&(&record.name, &input.entry))[..32]);
        let (store, start) = (tenant.store.clone(), results.clone());
        let keeper = Records {
            station: self.station.clone(),
            tenant: tenant.clone(),
            task: record.id,
            results,
        };
        let since =
            record.created.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        let (prepared, stored, kept) = blocking(move || {
            let stored = store.load::<serde_json::Value>(&start)?.into_iter();
            let read =
                stored.filter_map(|entry| Entry::read(entry.to_string().as_bytes()).transpose());
            let mut stored: Vec<Entry> =
                read.collect::<Result<_, _>>().map_err(ServiceError::of)?;
            stored.sort_by(|a, b| a.record.at.total_cmp(&b.record.at));
            // What this task found before a crash is not run again.
            let mut kept = stored.clone();
            let mut own = kept.split_off(stored.partition_point(|entry| entry.record.at < since));
            let mut earlier = again.sift(&mut kept, &model, &inputs);
            earlier.extend(Again::default().sift(&mut own, &model, &inputs));
            kept.extend(own);
            Ok((Prepared::new(model, inputs, order, earlier), stored, kept))
        })
        .await?;
        let kept: HashSet<String> = kept.iter().map(|entry| keeper.key(entry)).collect();
        for key in stored.iter().map(|entry| keeper.key(entry)).filter(|key| !kept.contains(key)) {
            patiently(async || tenant.backend.remove(&key).await).await?;
        }
        Ok(Desk::new(
            &record.name,
            prepared,
            input.sources(),
            tenant.backend.lease(),
            Box::new(keeper),
        ))
    }

    /// Coordinates a task to its end. Another replica may take over at any wait.
    pub(crate) async fn coordinate(
        &self,
        tenant: &Rc<Tenant>,
        task: &Task,
        input: &MatrixInput,
    ) -> Outcome<(messages::Outcome, Vec<Locator>)> {
        let record = task.borrow().clone();
        let (id, desk) = (record.id, Rc::new(self.open_desk(tenant, record, input).await?));
        let (key, _seated) = (format!("{LIVE}{id}"), self.desks.seat(tenant, id, desk.clone()));
        let telling = async {
            let (own, patience) = (Uuid::new_v4(), self.station.host.settings.patience);
            let mut attended = Instant::now();
            loop {
                let now = Live {
                    task: id,
                    desk: own,
                    progress: desk.progress(),
                    workers: desk.workers(),
                };
                if live(tenant, id).ok().flatten().as_ref() != Some(&now) {
                    task.send_modify(|record| record.counts = counts(now.progress));
                    tenant.backend.put(&key, &now).await.ok();
                }
                // It would take up the room of a running task for ever.
                if !now.workers.is_empty() || tenant.backend.ready().await.is_err() {
                    attended = Instant::now();
                } else if attended.elapsed() > patience {
                    let time = humantime::format_duration(patience);
                    desk.end(Err(ServiceError::of(format!(
                        "no worker of this tenant has been there for {time}; start one with `soapstone matrix worker`"
                    ))));
                }
                tokio::time::sleep(GLANCE).await;
            }
        };
        let mut changes = task.subscribe();
        let running = async {
            let ended = tokio::select! { ended = desk.run() => ended, _ = changes.wait_for(|record| record.is_aborted) => Ok(()) };
            desk.end(Ok(()));
            desk.farewell().await;
            ended
        };
        let ended = tokio::select! {
            ended = running => ended,
            never = telling => never,
            never = collect(tenant, id, &desk) => match never {},
        };
        patiently(async || tenant.backend.remove(&key).await).await?;
        let (findings, run) = (desk.findings(), tenant.store.run(id));
        task.send_modify(|record| record.counts = counts(findings.progress()));
        ended?;
        let own = run.clone();
        let (outcome, locators, page) = blocking(move || reports(&findings, &own)).await?;
        patiently(async || {
            tenant.backend.share(&run, &page).await?;
            tenant.backend.put(&page_key(id), &page).await
        })
        .await?;
        Ok((outcome, locators))
    }
}
