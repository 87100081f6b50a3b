//! Blobs over plain HTTP: uploaded files, and those that a task has made. Each is a tenant's own.

use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;
use soapstone_protocol::wire::{Head, ProjectSource};
use soapstone_protocol::{Locator, Outcome, ServiceError, Trouble, Uuid};
use soapstone_soap::Tree;
use soapstone_store::{Backend, locator_of};

use crate::reply::{Request, Response, json, whole};
use crate::{Call, Caller, Station};

pub fn encode(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// Reads Base64 as XML has it, with any white space.
pub fn decode(text: &str) -> Outcome<Vec<u8>> {
    let digits: String = text.split_ascii_whitespace().collect();
    BASE64_STANDARD
        .decode(digits)
        .map_err(|error| ServiceError::input(format!("this is not Base64: {error}")))
}

/// Does some work beside the host's thread.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Outcome<T> + Send + 'static,
) -> Outcome<T> {
    tokio::task::spawn_blocking(work).await.map_err(ServiceError::of)?
}

/// What replicas know of an uploaded file. It expires with the file.
#[derive(Serialize, Deserialize)]
struct Upload {
    size: u64,
    /// When it was last kept from expiring.
    renewed: SystemTime,
}

fn key(id: &Locator) -> String {
    format!("file/{id}")
}

fn present(is_there: bool, id: Locator) -> Outcome<Locator> {
    match is_there {
        true => Ok(id),
        false => Err(Trouble::NotFound.because(format!("there is no file {id}"))),
    }
}

impl Station {
    /// What is uploaded to it is for all its replicas.
    fn shares_files(&self) -> bool {
        self.is_cache && self.is_public
    }

    async fn share(&self, backend: &Backend, id: &Locator, size: u64) -> Outcome<()> {
        backend.share(&backend.store().files(), id).await?;
        backend.put(&key(id), &Upload { size, renewed: SystemTime::now() }).await
    }

    /// Whether a tenant has uploaded a file. If so, it is in the store, and counts as new again.
    pub async fn file(&self, tenant: &str, id: &Locator) -> Outcome<bool> {
        let backend = self.backend(tenant)?;
        let files = backend.store().files();
        if !self.shares_files() {
            return Ok(files.refresh(id));
        }
        let Some(Upload { size, renewed }) = backend.store().record(&key(id))? else {
            return Ok(false);
        };
        let is_there = backend.fetch(&files, id).await?;
        // Renewing it at each use would write it again for each task.
        if is_there && renewed.elapsed().is_ok_and(|age| age > self.host.settings.keep / 100) {
            self.share(&backend, id, size).await?;
        }
        Ok(is_there)
    }

    /// Brings a project's files into the store. Opening it names any that is missing.
    pub async fn gather(&self, tenant: &str, project: &ProjectSource) -> Outcome<()> {
        let backend = self.backend(tenant)?;
        for id in project.uploads().filter(|_| self.is_cache) {
            match self.is_public {
                true => self.file(tenant, &id).await?,
                false => backend.fetch(&backend.store().files(), &id).await?,
            };
        }
        Ok(())
    }

    /// How much a tenant's uploaded files take.
    pub async fn stored_bytes(&self, tenant: &str) -> Outcome<u64> {
        let (store, shares_files) = (self.store(tenant)?, self.shares_files());
        blocking(move || match shares_files {
            true => Ok(store.load::<Upload>("file/")?.iter().map(|upload| upload.size).sum()),
            false => Ok(store.files().size()),
        })
        .await
    }

    /// Stores a tenant's file, if its quota has room. `expected` is the id that it must have.
    pub async fn upload(
        &self,
        caller: &Caller,
        content: Bytes,
        expected: Option<Locator>,
    ) -> Outcome<Locator> {
        let (tenant, quota, size) = (&caller.tenant, caller.quota.bytes, content.len() as u64);
        let _in_turn = match quota {
            Some(_) => Some(self.uploading.lock().await),
            None => None,
        };
        let (id, content) = blocking(move || Ok((locator_of(&content), content))).await?;
        if expected.is_some_and(|expected| expected != id) {
            return Err(ServiceError::input(format!("this content has the id {id}")));
        }
        if self.file(tenant, &id).await? {
            return Ok(id);
        }
        if let Some(most) = quota
            && self.stored_bytes(tenant).await? + size > most
        {
            let cause = format!("this file is past the quota of {most} stored bytes");
            return Err(Trouble::TooLarge.because(cause));
        }
        let backend = self.backend(tenant)?;
        let (files, is_synced) = (backend.store().files(), backend.store().is_synced());
        let put =
            move || if is_synced { files.put_synced(&content) } else { files.put_bytes(&content) };
        blocking(move || Ok(put()?)).await?;
        if self.shares_files() {
            self.share(&backend, &id, size).await?;
        }
        Ok(id)
    }

    /// Stores the file of an `uploadFile` in SOAP. yaserde would take most of the time to read it.
    pub async fn upload_sent(&self, Call { caller, content, .. }: Call) -> Outcome<Locator> {
        let reading = blocking(move || {
            let tree = Tree::parse(&content.xml, 8).map_err(ServiceError::input)?;
            let file = tree.root().children().find(|child| child.local() == "content");
            decode(&file.map(|file| file.text()).unwrap_or_default())
        });
        self.upload(&caller, reading.await?.into(), None).await
    }

    /// A blob of a task.
    pub async fn blob(&self, tenant: &str, session: Uuid, id: Locator) -> Outcome<Vec<u8>> {
        let backend = self.backend(tenant)?;
        let run = backend.store().run(session);
        let is_there =
            if self.is_cache { backend.fetch(&run, &id).await? } else { run.refresh(&id) };
        blocking(move || Ok(run.read(&present(is_there, id)?)?)).await
    }

    /// Answers a request for a blob. `None` if it is no such request.
    pub(crate) async fn blobs(
        &self,
        caller: &Caller,
        path: &[&str],
        request: &Request,
    ) -> Option<Outcome<Response>> {
        if path.first() == Some(&"files")
            && let Err(error) = self.backend.catch_up().await
        {
            return Some(Err(error));
        }
        let (named, locator) =
            (|id: Locator| json(&json!({"fileId": id})), |id: &str| Locator(id.into()));
        Some(match (request.method(), path) {
            (&Method::POST, ["files"]) => {
                self.upload(caller, request.body().clone(), None).await.map(named)
            }
            (&Method::PUT, ["files", id]) => {
                self.upload(caller, request.body().clone(), Some(locator(id))).await.map(named)
            }
            (&Method::GET, ["files", id, "exists"]) => {
                let is_there = self.file(&caller.tenant, &locator(id)).await;
                is_there.and_then(|is_there| present(is_there, locator(id))).map(named)
            }
            (&Method::GET, ["runs", task, id]) if *id != "journal" => {
                let read = self.blob(&caller.tenant, Head::session(task), locator(id)).await;
                read.map(|bytes| whole("application/octet-stream", bytes))
            }
            _ => return None,
        })
    }
}
