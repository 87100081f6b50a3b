//! [`Library`]: opens a project from a tenant's uploaded files, and from nothing else on the server.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use soapstone_project::{Options, Project, Projects, Selection, environments};
use soapstone_protocol::wire::{File, ProjectSource};
use soapstone_protocol::{Locator, Outcome, ServiceError, Trouble};
use soapstone_source::{Access, Document, Documents, Guard, Limits, Location, Problems, matching};
use soapstone_store::{Run, Store};
use soapstone_transport::Reader;
use tokio::sync::{Semaphore, oneshot};

use crate::decode;

/// How many projects one process works on at once.
static WORKERS: Semaphore = Semaphore::const_new(8);

#[derive(Clone)]
pub struct Library {
    store: Store,
    guard: Guard,
    /// The project is going to be run here, so it may hold nothing that the guard forbids.
    is_guarded: bool,
}

pub struct Opened {
    pub project: Arc<Project>,
    /// The documents that were fetched from URLs, each with its content.
    pub fetched: Vec<(File, Vec<u8>)>,
}

/// How far a project can be read when only some of its files have come.
pub struct Rehearsal {
    /// The project, or its mistakes with what they amount to.
    pub opened: Result<Opened, (Trouble, Problems)>,
    /// The paths of the files that it asked for in vain.
    pub lacking: BTreeSet<String>,
    pub environments: Vec<String>,
}

struct Uploaded<'a> {
    files: BTreeMap<String, &'a File>,
    blobs: Run,
    network: Reader,
    fetched: RefCell<Vec<(File, Vec<u8>)>>,
    lacking: RefCell<BTreeSet<String>>,
}

impl Uploaded<'_> {
    fn lacks(&self, location: &Location, cause: impl Into<String>) -> Result<Document, String> {
        self.lacking.borrow_mut().insert(location.key());
        Err(cause.into())
    }
}

impl Documents for Uploaded<'_> {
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
        let Some(file) = self.files.get(&location.key()) else {
            let Location::Url(_) = location else {
                return self.lacks(location, "it is not among the uploaded files");
            };
            let document = self.network.read_with(location, limit, access, home)?;
            let file = File {
                path: location.key(),
                origin: Some(document.location.key()),
                ..File::default()
            };
            self.fetched.borrow_mut().push((file, document.bytes.clone()));
            return Ok(document);
        };
        let bytes = match (&file.content, file.id.clone().map(Locator)) {
            (Some(content), _) => decode(content).map_err(|error| error.message)?,
            (None, Some(id)) if self.blobs.refresh(&id) => {
                self.blobs.read(&id).map_err(|error| error.cause)?
            }
            (None, Some(id)) => {
                return self.lacks(location, format!("no file with the id {id} has been uploaded"));
            }
            (None, None) => {
                return self.lacks(location, "its content was not sent, and is not stored");
            }
        };
        if bytes.len() > limit {
            return Err(format!("it is past the limit of {limit} bytes"));
        }
        Ok(Document {
            location: file.origin.as_deref().map_or_else(|| location.clone(), Location::parse),
            bytes,
            content_type: None,
        })
    }

    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String> {
        matching(self.files.keys().map(String::as_str), base, pattern)
    }
}

impl Library {
    pub(crate) fn new(store: Store, guard: Guard) -> Self {
        Self { store, guard, is_guarded: false }
    }

    #[must_use]
    pub fn guarded(self) -> Self {
        Self { is_guarded: true, ..self }
    }

    /// Opens a project, and checks each of its samples too.
    pub async fn check(&self, source: &ProjectSource) -> Outcome<Opened> {
        let (library, source) = (self.clone(), source.clone());
        self.work(move || library.load(&source, false)).await
    }

    /// Like [`check`](Self::check), for someone who can send more files and tries again.
    pub async fn rehearse(&self, source: Arc<ProjectSource>) -> Outcome<Rehearsal> {
        let library = self.clone();
        self.work(move || {
            let documents = library.documents(&source);
            let entry = documents.read(&Location::parse(&source.entry), usize::MAX);
            Ok(Rehearsal {
                environments: entry.as_ref().map(environments).unwrap_or_default(),
                opened: library.read(&source, &documents, false),
                lacking: documents.lacking.take(),
            })
        })
        .await
    }

    fn documents<'a>(&self, source: &'a ProjectSource) -> Uploaded<'a> {
        Uploaded {
            files: source
                .file
                .iter()
                .map(|file| (Location::parse(&file.path).key(), file))
                .collect(),
            blobs: self.store.files(),
            network: Reader { offline: false, guard: Some(self.guard.clone()) },
            fetched: RefCell::default(),
            lacking: RefCell::default(),
        }
    }

    fn load(&self, source: &ProjectSource, unchecked: bool) -> Outcome<Opened> {
        let opened = self.read(source, &self.documents(source), unchecked);
        opened.map_err(|(trouble, problems)| trouble.because(problems.to_string().trim_end()))
    }

    fn read(
        &self,
        source: &ProjectSource,
        documents: &Uploaded<'_>,
        unchecked: bool,
    ) -> Result<Opened, (Trouble, Problems)> {
        let defines = source
            .define
            .iter()
            .chain(&source.secret)
            .filter(|one| one.counts_in(source.environment.as_deref()))
            .map(|one| (one.name.clone(), one.value.clone()));
        let options = Options {
            environment: source.environment.clone(),
            defines: defines.collect(),
            secret: source.secret.iter().map(|one| one.name.clone()).collect(),
            selection: Selection {
                only: source.only.clone(),
                tags: source.tag.clone(),
                skip_tags: source.skip_tag.clone(),
                must: source.must.clone(),
            },
            on_server: true,
            unchecked,
            ..Options::default()
        };
        let project = soapstone_project::load(&Location::parse(&source.entry), documents, &options);
        let project = project.map_err(|problems| (Trouble::Input, problems))?;
        match Some(project.forbidden_by(&self.guard))
            .filter(|problems| self.is_guarded && problems.errors() > 0)
        {
            Some(problems) => Err((Trouble::Forbidden, problems)),
            None => Ok(Opened {
                project: Project { guard: Some(self.guard.clone()), ..project }.into(),
                fetched: documents.fetched.take(),
            }),
        }
    }
}

impl Projects for Library {
    async fn open(&self, source: &ProjectSource) -> Outcome<Arc<Project>> {
        let (library, source) = (self.clone(), source.clone());
        self.work(move || library.load(&source, true)).await.map(|opened| opened.project)
    }

    async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let (turn, (sender, done)) = (WORKERS.acquire().await, oneshot::channel());
        let thread = std::thread::Builder::new().stack_size(Limits::STACK);
        thread.spawn(move || drop((sender.send(work()), turn))).map_err(ServiceError::of)?;
        done.await.map_err(|_| ServiceError::of("the work on this project crashed"))?
    }
}
