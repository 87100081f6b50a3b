//! NATS's object stores.

use std::time::{Duration, Instant, SystemTime};

use async_nats::jetstream::object_store::{InfoErrorKind, ObjectInfo, ObjectStore};
use base64::prelude::{BASE64_URL_SAFE, Engine};
use bytes::Bytes;
use sha2::{Digest, Sha256};
use soapstone_protocol::Outcome;
use tokio::time::sleep;

use super::Link;
use super::layout::Place;
use super::link::{ATTEMPT, Attempt, PATIENCE, PAUSE, away};

/// The slowest that an object is expected to travel.
const BYTES_A_SECOND: usize = 512 << 10;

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
        let limit = 2 * ATTEMPT + Duration::from_secs((content.len() / BYTES_A_SECOND) as u64);
        self.retrying(limit, put).await.map(drop)
    }

    pub(super) async fn object(&self, place: Place, name: &str) -> Outcome<Option<Vec<u8>>> {
        let started = Instant::now();
        // It may be removed or written again while it is read.
        while let Some(about) = self.about(place, name).await? {
            let content = self.chunks(place, &about).await?;
            let digest = format!("SHA-256={}", BASE64_URL_SAFE.encode(Sha256::digest(&content)));
            if about.digest == Some(digest) {
                return Ok(Some(content));
            }
            if started.elapsed() > PATIENCE {
                return Err(away(format!("its object {name} is not whole")));
            }
            sleep(PAUSE).await;
        }
        Ok(None)
    }

    /// What is there of an object. The client's own reader makes a consumer for each read, and
    /// NATS 2.9 never frees all the memory of one.
    async fn chunks(&self, place: Place, about: &ObjectInfo) -> Outcome<Vec<u8>> {
        let (tokens, mut content, mut after) = (format!("C.{}", about.nuid), Vec::new(), 0);
        for _ in 0..about.chunks {
            let chunk = match about.chunks {
                // NATS has an index of last messages, and must search for a first.
                1 => self.last(place, &tokens).await?,
                _ => self.next(place, &tokens, after).await?,
            };
            let Some(chunk) = chunk else { break };
            content.extend_from_slice(&chunk.payload);
            after = chunk.sequence;
        }
        Ok(content)
    }

    pub(super) async fn remove_object(&self, place: Place, name: &str) -> Outcome<()> {
        self.once(ATTEMPT, async { Ok(self.object_store(place).await?.delete(name).await?) }).await
    }
}
