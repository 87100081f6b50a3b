//! Blobs and images on their way between a store and the back end's objects.

use std::rc::Rc;

use futures_util::{StreamExt, TryStreamExt, stream};
use soapstone_protocol::{Locator, Outcome, ServiceError};
use tokio::sync::mpsc;
use tokio::task::{spawn_blocking, spawn_local};

use super::{Backend, Backing};
use crate::images::Wish;
use crate::{Run, blobs_named, locator_of};

/// How many blobs travel at once.
const AT_ONCE: usize = 8;
/// How much of a journal is searched at once.
const PIECE: u64 = 1 << 20;

/// An image can always be compiled again, so nothing here is an error.
pub(super) async fn serve_images(
    backing: Rc<dyn Backing>,
    mut wishes: mpsc::UnboundedReceiver<(String, Wish)>,
) {
    while let Some((key, wish)) = wishes.recv().await {
        let (backing, name) = (backing.clone(), format!(".images/{}", locator_of(key.as_bytes())));
        spawn_local(async move {
            match wish {
                Wish::Get(reply) => drop(reply.send(backing.object(&name).await.ok().flatten())),
                Wish::Put(record) => drop(backing.put_object(&name, record.into()).await),
            }
        });
    }
}

impl Backend {
    /// What the back end calls a session's folder, or that of the uploaded files.
    pub(super) fn name_of(&self, run: &Run) -> String {
        format!("{}{}", self.prefix, run.folder.file_name().unwrap_or_default().display())
    }

    /// Lets the other replicas have a blob of the store.
    pub async fn share(&self, run: &Run, id: &Locator) -> Outcome<()> {
        if !self.is_shared() {
            return Ok(());
        }
        let (name, run, id) = (format!("{}/{id}", self.name_of(run)), run.clone(), id.clone());
        let content = spawn_blocking(move || run.read(&id)).await.map_err(ServiceError::of)??;
        self.backing.put_object(&name, content.into()).await
    }

    /// Brings a blob into the store, and gives whether there is one.
    pub async fn fetch(&self, run: &Run, id: &Locator) -> Outcome<bool> {
        if run.refresh(id) {
            return Ok(true);
        }
        let name = format!("{}/{id}", self.name_of(run));
        let is_hash = id.0.len() == locator_of(b"").0.len();
        let content = if is_hash { self.backing.object(&name).await? } else { None };
        let Some(content) = content else { return Ok(false) };
        let own = run.clone();
        let stored = spawn_blocking(move || own.put_bytes(&content)).await;
        match stored.map_err(ServiceError::of)?? == *id {
            true => Ok(true),
            false => Err(ServiceError::of(format!("the blob {id} is damaged in NATS"))),
        }
    }

    pub async fn share_all(&self, run: &Run, ids: &[Locator]) -> Outcome<()> {
        stream::iter(ids).map(Ok).try_for_each_concurrent(AT_ONCE, |id| self.share(run, id)).await
    }

    pub(super) async fn share_named(&self, run: &Run, lines: &[u8]) -> Outcome<()> {
        let mut ids = blobs_named(lines);
        ids.retain(|id| run.refresh(id));
        self.share_all(run, &ids).await
    }

    /// Fetches the blobs that the store's journal names from an offset on, and gives its size.
    pub async fn fetch_named(&self, run: &Run, mut from: u64) -> Outcome<u64> {
        while self.is_shared()
            && let Some(lines) =
                Some(run.journal_lines(from, PIECE)).filter(|some| !some.is_empty())
        {
            let fetch = async |id: Locator| self.fetch(run, &id).await.map(drop);
            stream::iter(blobs_named(&lines))
                .map(Ok)
                .try_for_each_concurrent(AT_ONCE, fetch)
                .await?;
            from += lines.len() as u64;
        }
        Ok(from)
    }
}
