//! NATS's object stores.

use std::time::{Duration, SystemTime};

use async_nats::jetstream::object_store::{GetErrorKind, InfoErrorKind, ObjectInfo, ObjectStore};
use bytes::Bytes;
use soapstone_protocol::Outcome;
use tokio::io::AsyncReadExt;
use tokio::time::sleep;

use super::Link;
use super::layout::Place;
use super::link::{ATTEMPT, Attempt};

/// The slowest that an object is expected to travel.
const BYTES_A_SECOND: usize = 512 << 10;
/// How often a slow read asks whether its object is still there.
const LOOK: Duration = Duration::from_millis(250);

fn limit(size: usize) -> Duration {
    2 * ATTEMPT + Duration::from_secs((size / BYTES_A_SECOND) as u64)
}

impl Link {
    async fn object_store(&self, place: Place) -> Attempt<&ObjectStore> {
        let opening = || self.jetstream.get_object_store(self.bucket(place));
        Ok(self.objects[usize::from(place == Place::Lasting)].get_or_try_init(opening).await?)
    }

    async fn about(&self, place: Place, name: &str) -> Outcome<Option<ObjectInfo>> {
        let ask = async || match self.object_store(place).await?.info(name).await {
            Ok(about) => Ok(Some(about).filter(|about| !about.deleted)),
            Err(error) if error.kind() == InfoErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        };
        self.retrying(ATTEMPT, ask).await
    }

    /// A name always has the same content. An object that is there is written again only to keep it
    /// from expiring.
    pub(super) async fn put_object(&self, place: Place, name: &str, content: Bytes) -> Outcome<()> {
        let written = self.about(place, name).await?.and_then(|about| about.modified);
        let age = written.map(|time| SystemTime::from(time).elapsed().unwrap_or_default());
        if age.is_some_and(|age| self.settings.keep.is_none_or(|keep| age < keep / 100)) {
            return Ok(());
        }
        let put = async || Ok(self.object_store(place).await?.put(name, &mut &content[..]).await?);
        self.retrying(limit(content.len()), put).await.map(drop)
    }

    pub(super) async fn object(&self, place: Place, name: &str) -> Outcome<Option<Vec<u8>>> {
        let Some(ObjectInfo { size, .. }) = self.about(place, name).await? else { return Ok(None) };
        let get = async || {
            let mut object = match self.object_store(place).await?.get(name).await {
                Err(error) if error.kind() == GetErrorKind::NotFound => return Ok(None),
                found => found?,
            };
            let (mut content, version) = (Vec::with_capacity(size), object.info().nuid.clone());
            tokio::select! {
                biased;
                read = object.read_to_end(&mut content) => read?,
                () = self.superseded(place, name, &version) => {
                    return Err("an object was replaced while it was read".into());
                }
            };
            Ok(Some(content))
        };
        self.retrying(limit(size) - ATTEMPT, get).await
    }

    /// Ends when an object has been removed or written again. Its reader would wait for ever.
    async fn superseded(&self, place: Place, name: &str, version: &str) {
        loop {
            sleep(LOOK).await;
            let about = Box::pin(self.about(place, name)).await;
            if about.is_ok_and(|about| about.is_none_or(|about| about.nuid != version)) {
                return;
            }
        }
    }

    pub(super) async fn remove_object(&self, place: Place, name: &str) -> Outcome<()> {
        self.once(ATTEMPT, async { Ok(self.object_store(place).await?.delete(name).await?) }).await
    }
}
