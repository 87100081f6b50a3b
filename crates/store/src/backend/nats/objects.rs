//! Objects of any size, as a head and further pieces that each have a subject of their own.
//!
//! NATS's own object store is not used. It makes a consumer for each read, takes two messages for
//! the smallest object, and keeps a marker for each that is removed.

use std::time::{Instant, SystemTime};

use async_nats::HeaderMap;
use async_nats::jetstream::message::StreamMessage;
use bytes::Bytes;
use soapstone_protocol::Outcome;
use tokio::time::sleep;

use super::Link;
use super::layout::{Place, escaped};
use super::link::{PATIENCE, PAUSE, away, header, number};
use crate::locator_of;

const PIECE: usize = 128 << 10;
/// The subjects of all heads. Their last token is the object's name.
pub(super) const HEADS: &str = "head.>";
/// A head has the first piece. Its headers give the content's hash, and how many pieces follow.
const HASH: &str = "Soapstone-Hash";
const FURTHER: &str = "Soapstone-Further";

fn head_of(name: &str) -> String {
    format!("head.{}", escaped(name))
}

/// With the hash in it, two that write different content at once do not mix their pieces.
fn piece_of(name: &str, hash: &str, index: u64) -> String {
    format!("piece.{}.{hash}.{index}", escaped(name))
}

fn further(name: &str, head: &StreamMessage) -> Outcome<impl Iterator<Item = String>> {
    let hash = header(head, HASH).unwrap_or_default();
    Ok((1..=number(head, FURTHER)?).map(move |index| piece_of(name, hash, index)))
}

impl Link {
    /// A name always has the same content. An object that is there is written again only to keep it
    /// from expiring.
    pub(super) async fn put_object(
        &self,
        place: Place,
        name: &str,
        mut content: Bytes,
    ) -> Outcome<()> {
        let written = self.last(place, &head_of(name)).await?.map(|head| head.time);
        let age = written.map(|time| SystemTime::from(time).elapsed().unwrap_or_default());
        if age.is_some_and(|age| self.settings.keep.is_none_or(|keep| age < keep / 100)) {
            return Ok(());
        }
        let (hash, mut count) = (locator_of(&content).0, 0);
        let first = content.split_to(content.len().min(PIECE));
        for piece in content.chunks(PIECE) {
            count += 1;
            let tokens = piece_of(name, &hash, count);
            self.replace(place, &tokens, HeaderMap::new(), content.slice_ref(piece)).await?;
        }
        let mut headers = HeaderMap::new();
        headers.insert(HASH, hash);
        headers.insert(FURTHER, count.to_string());
        self.replace(place, &head_of(name), headers, first).await
    }

    /// A subject keeps only its last message, so this may be tried any number of times.
    async fn replace(
        &self,
        place: Place,
        tokens: &str,
        headers: HeaderMap,
        payload: Bytes,
    ) -> Outcome<()> {
        let publish =
            async || Ok(self.post((place, tokens), headers.clone(), payload.clone()).await?);
        self.retrying(publish).await.map(drop)
    }

    pub(super) async fn object(&self, place: Place, name: &str) -> Outcome<Option<Vec<u8>>> {
        let started = Instant::now();
        // It may be removed or expire while it is read.
        while let Some(head) = self.last(place, &head_of(name)).await? {
            let mut content = head.payload.to_vec();
            for tokens in further(name, &head)? {
                let Some(piece) = self.last(place, &tokens).await? else { break };
                content.extend_from_slice(&piece.payload);
            }
            if header(&head, HASH) == Some(&locator_of(&content).0) {
                return Ok(Some(content));
            }
            if started.elapsed() > PATIENCE {
                return Err(away(format!("its object {name} is not whole")));
            }
            sleep(PAUSE).await;
        }
        Ok(None)
    }

    pub(super) async fn remove_object(&self, place: Place, name: &str) -> Outcome<()> {
        let Some(head) = self.last(place, &head_of(name)).await? else { return Ok(()) };
        self.erase(place, head.sequence).await?;
        for tokens in further(name, &head)? {
            if let Some(piece) = self.last(place, &tokens).await? {
                self.erase(place, piece.sequence).await?;
            }
        }
        Ok(())
    }
}
