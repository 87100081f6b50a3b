//! Blobs over plain HTTP: uploaded files, and those that a task has made. Each is a tenant's own.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::Method;
use serde_json::json;
use soapstone_protocol::wire::Head;
use soapstone_protocol::{Locator, Outcome, ServiceError, Trouble};
use soapstone_store::{Run, locator_of};

use crate::reply::{Request, Response, json, whole};
use crate::{Caller, Station};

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

fn present(run: Run, id: &str) -> Outcome<(Run, Locator)> {
    let id = Locator(id.into());
    match run.refresh(&id) {
        true => Ok((run, id)),
        false => Err(Trouble::NotFound.because(format!("there is no file {id}"))),
    }
}

impl Station {
    /// Stores a tenant's file, if its quota has room. `expected` is the id that it must have.
    pub async fn upload(
        &self,
        caller: &Caller,
        content: Bytes,
        expected: Option<Locator>,
    ) -> Outcome<Locator> {
        let (files, quota) = (self.store(&caller.tenant)?.files(), caller.quota.bytes);
        let _in_turn = match quota {
            Some(_) => Some(self.uploading.lock().await),
            None => None,
        };
        blocking(move || {
            let id = locator_of(&content);
            if expected.is_some_and(|expected| expected != id) {
                return Err(ServiceError::input(format!("this content has the id {id}")));
            }
            match quota.filter(|&most| files.size() + content.len() as u64 > most) {
                _ if files.refresh(&id) => Ok(id),
                Some(most) => Err(Trouble::TooLarge
                    .because(format!("this file is past the quota of {most} stored bytes"))),
                None => Ok(files.put_bytes(&content)?),
            }
        })
        .await
    }

    /// Answers a request for a blob. `None` if it is no such request.
    pub(crate) async fn blobs(
        &self,
        caller: &Caller,
        path: &[&str],
        request: &Request,
    ) -> Option<Outcome<Response>> {
        let store = self.store(&caller.tenant).ok()?;
        let named = |id: Locator| json(&json!({"fileId": id}));
        Some(match (request.method(), path) {
            (&Method::POST, ["files"]) => {
                self.upload(caller, request.body().clone(), None).await.map(named)
            }
            (&Method::PUT, ["files", id]) => self
                .upload(caller, request.body().clone(), Some(Locator((*id).into())))
                .await
                .map(named),
            (&Method::GET, ["files", id, "exists"]) => {
                present(store.files(), id).map(|(_, id)| named(id))
            }
            (&Method::GET, ["runs", task, id]) if *id != "journal" => {
                let found = present(store.run(Head::session(task)), id);
                let read = blocking(|| found.and_then(|(run, id)| Ok(run.read(&id)?))).await;
                read.map(|bytes| whole("application/octet-stream", bytes))
            }
            _ => return None,
        })
    }
}
