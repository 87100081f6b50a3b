//! [`Client`]: runs a project on a Gateway, through its JSON API.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use http::{Method, Uri};
use serde::Serialize;
use serde::de::DeserializeOwned;
use soapstone_host::{Peer, decode, encode};
use soapstone_project::{Options, Project};
use soapstone_protocol::wire::{File, ProjectSource, RunInput, Variable};
use soapstone_protocol::{Event, Format, Locator, Outcome, ServiceError, Trouble, Uuid};
use soapstone_source::{Access, Document, Documents, Location};
use soapstone_store::{Run, locator_of};

use crate::events::HEARTBEAT;
use crate::messages::{Content, Invocation, Invoked, ReportQuery, TaskAnswer, TaskQuery};

/// How long a Gateway that has a task of ours may be out of reach.
const PATIENCE: Duration = Duration::from_secs(300);
/// The same once we are interrupted, and how long it may then take to answer at all.
const HURRIED: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(10)];
/// A server with keys goes by the key.
pub(crate) const TENANT: &str = "local";

/// Keeps the documents that a project is read from.
pub struct Recorder<'a> {
    documents: &'a dyn Documents,
    /// By the name that each was asked for under.
    read: RefCell<BTreeMap<String, Document>>,
}

impl<'a> Recorder<'a> {
    pub fn new(documents: &'a dyn Documents) -> Self {
        Self { documents, read: RefCell::default() }
    }
}

impl Documents for Recorder<'_> {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        self.read_with(location, limit, &Access::default(), location)
    }

    fn read_with(
        &self,
        location: &Location,
        limit: usize,
        access: &Access,
        home: &Location,
    ) -> Result<Document, String> {
        let document = self.documents.read_with(location, limit, access, home)?;
        self.read.borrow_mut().insert(location.key(), document.clone());
        Ok(document)
    }

    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String> {
        self.documents.find(base, pattern)
    }
}

pub struct Client {
    pub(crate) peer: Peer,
    pub task: Uuid,
}

impl Client {
    pub fn new(url: &Uri, key: Option<String>) -> Self {
        let root = url
            .to_string()
            .trim_end_matches("?wsdl")
            .trim_end_matches("/soap")
            .parse()
            .unwrap_or_else(|_| url.clone());
        Self { peer: Peer::stranger("server", &root, key, PATIENCE), task: Uuid::now_v7() }
    }

    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        operation: &str,
        input: &impl Serialize,
    ) -> Outcome<T> {
        let input = serde_json::to_vec(input).map_err(ServiceError::of)?;
        let answer =
            self.peer.http(TENANT, Method::POST, &format!("/api/{operation}"), input).await?;
        serde_json::from_slice(&answer)
            .map_err(|error| ServiceError::of(format!("this server is no Gateway: {error}")))
    }

    fn query(&self) -> TaskQuery {
        TaskQuery { task_id: self.task.to_string(), wait: None }
    }

    pub(crate) async fn greet(&self) -> Outcome<()> {
        // A server that is not there at all is not waited for.
        let peer = self.peer.with_patience(Duration::ZERO);
        peer.http(TENANT, Method::GET, "/healthz", "").await?;
        // Nor is one whose back end is away.
        let asked = peer.http(TENANT, Method::GET, "/files/0/exists", "").await;
        asked.err().filter(|error| error.trouble != Trouble::NotFound).map_or(Ok(()), Err)
    }

    /// Uploads a project's files. Those that hold secrets, and secret variables, go beside the task.
    pub async fn upload(
        &self,
        project: &Project,
        documents: Recorder<'_>,
        options: Options,
    ) -> Outcome<ProjectSource> {
        self.greet().await?;
        let mut file = Vec::new();
        let given: Vec<&str> = options.defines.iter().map(|(_, value)| value.as_str()).collect();
        for (path, Document { location, bytes, .. }) in documents.read.into_inner() {
            let named = File {
                origin: Some(location.key()).filter(|origin| *origin != path),
                path,
                ..File::default()
            };
            file.push(match project.file_holds_secret(&location, &given) {
                true => File { content: Some(encode(&bytes)), ..named },
                false => {
                    let id = locator_of(&bytes);
                    let given = self.peer.give(TENANT, &id, || Ok(bytes)).await;
                    given.map_err(|error| match error.trouble {
                        Trouble::TooLarge => error.trouble.because(format!("{location}: {error}")),
                        _ => error,
                    })?;
                    File { id: Some(id.0), ..named }
                }
            });
        }
        let variable = |(name, value)| Variable { name, value, environment: None };
        let variables = options.defines.into_iter().map(variable);
        let (secret, define) =
            variables.partition(|one| project.keeps_secret(&one.name, &one.value));
        Ok(ProjectSource {
            entry: project.location.key(),
            environment: options.environment,
            file,
            define,
            secret,
            only: options.selection.only,
            tag: options.selection.tags,
            skip_tag: options.selection.skip_tags,
            must: options.selection.must,
        })
    }

    pub async fn invoke(&self, run: RunInput) -> Outcome<()> {
        let invocation = Invocation {
            task_id: Some(self.task.to_string()),
            run: Some(run),
            ..Invocation::default()
        };
        self.call::<Invoked>("invokeTestTask", &invocation).await.map(drop)
    }

    /// Sends raw performance results for the portal's page of trends.
    pub async fn publish(&self, recordings: &[soapstone_trend::Recording]) -> Outcome<()> {
        self.peer.with_patience(Duration::ZERO).http(TENANT, Method::GET, "/healthz", "").await?;
        self.call::<serde_json::Value>("results", &recordings).await.map(drop)
    }

    /// Ends when the server is out of reach, for someone who no longer wants to wait for it.
    pub async fn gone(&self) -> ServiceError {
        let peer = self.peer.with_patience(HURRIED[0]);
        loop {
            let asking = peer.http(TENANT, Method::GET, "/healthz", "");
            let cause = match tokio::time::timeout(HURRIED[1], asking).await {
                Ok(asked) => asked.err().map(|error| error.message),
                Err(_) => Some("the server does not answer".into()),
            };
            if let Some(cause) = cause {
                let task = self.task;
                return ServiceError::of(format!(
                    "{cause}; the task {task} may go on when it is back"
                ));
            }
            tokio::time::sleep(HURRIED[0] / 2).await;
        }
    }

    /// Aborts the task. It ends only if that fails, or if the server is then out of reach.
    pub async fn abort(&self) -> ServiceError {
        let query = self.query();
        tokio::select! {
            Err(error) = self.call::<TaskAnswer>("abortTestTask", &query) => error,
            error = self.gone() => error,
        }
    }

    /// Shows `watch` each event until the task has ended, and copies the messages that they name
    /// into `run`. Gives the server's last word on the task.
    pub async fn follow(
        &self,
        run: &Run,
        watch: &mut dyn FnMut(&Event) -> Outcome<()>,
    ) -> Outcome<String> {
        let mut offset = 0;
        loop {
            let (path, mut pending) =
                (format!("/api/tasks/{}/events?from={offset}", self.task), Vec::new());
            let mut stream = self.peer.stream(TENANT, &path).await;
            while let Some(open) = &mut stream
                && let Ok(Some(piece)) = tokio::time::timeout(4 * HEARTBEAT, open.next()).await
            {
                pending.extend_from_slice(&piece);
                let whole =
                    pending.windows(2).rposition(|pair| pair == b"\n\n").map_or(0, |at| at + 2);
                let text = String::from_utf8(pending.drain(..whole).collect())
                    .map_err(ServiceError::of)?;
                for (head, data) in
                    text.split("\n\n").filter_map(|frame| frame.split_once("\ndata: "))
                {
                    let Some(id) = head.strip_prefix("id: ") else {
                        let answer: TaskAnswer =
                            serde_json::from_str(data).map_err(ServiceError::of)?;
                        return Ok(answer.outcome.unwrap_or_default().summary);
                    };
                    let event: Event =
                        soapstone_store::read_line(data.as_bytes()).map_err(|cause| {
                            ServiceError::of(format!("the task's journal is damaged: {cause}"))
                        })?;
                    if let Event::Judged(result) = &event {
                        for message in &result.messages {
                            self.peer.copy(TENANT, self.task, &message.blob, run).await?;
                        }
                    }
                    watch(&event)?;
                    offset = id.parse().map_err(ServiceError::of)?;
                }
            }
            // This waits for a Gateway that is starting again, and says what is wrong otherwise.
            self.call::<TaskAnswer>("getTestTaskStatus", &self.query()).await?;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    pub async fn report(&self, format: Format, run: &Run) -> Outcome<Locator> {
        Ok(run.put_bytes(&self.report_named(format.name()).await?)?)
    }

    pub async fn report_named(&self, format: &str) -> Outcome<Vec<u8>> {
        let query = ReportQuery { task_id: self.task.to_string(), format: format.into() };
        decode(&self.call::<Content>("getTestTaskReport", &query).await?.content)
    }
}
