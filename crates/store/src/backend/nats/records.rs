//! Records in NATS's key-value buckets, and their copies in a store.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_nats::HeaderMap;
use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::message::StreamMessage;
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use serde_json::json;
use soapstone_protocol::Outcome;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::layout::{Place, escaped, unescaped};
use super::link::{ATTEMPT, PATIENCE, away, header};
use super::{Link, Nats};
use crate::backend::local::token;
use crate::backend::{Entry, Shelf};

/// A larger value is kept in an object, which this header names.
const LARGEST: usize = 256 << 10;
const OBJECT: &str = "Soapstone-Object";
/// What the names of those objects start with.
pub(super) const SPILLED: &str = ".records/";
/// How the key-value store marks a key as removed.
pub(super) const REMOVED: (&str, &str) = ("KV-Operation", "DEL");
/// How often a store looks for changes that it was not told of.
const LOOK: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Cursor {
    /// Of the last message that the store has.
    sequence: Mutex<u64>,
    /// The store has all that was written before this.
    current: Cell<Option<Instant>>,
}

impl Shelf {
    /// Its bucket, and where its large values are.
    pub(super) fn places(self) -> (Place, Place) {
        match self {
            Self::Expiring => (Place::Records, Place::Objects),
            Self::Lasting => (Place::Ledger, Place::Lasting),
            Self::Holds => (Place::Holds, Place::Lasting),
        }
    }
}

impl Link {
    /// `None` if its value's object is gone, since the record has been written again.
    pub(super) async fn entry(
        &self,
        shelf: Shelf,
        message: &StreamMessage,
    ) -> Outcome<Option<Entry>> {
        let object = header(message, OBJECT).map(str::to_owned);
        let value = match &object {
            Some(name) => match self.object(shelf.places().1, name).await? {
                Some(content) => Some(content.into()),
                None => return Ok(None),
            },
            None => header(message, REMOVED.0).is_none().then(|| message.payload.clone()),
        };
        Ok(Some(Entry { value, revision: message.sequence, object }))
    }

    pub(super) async fn record(&self, shelf: Shelf, key: &str) -> Outcome<Entry> {
        let mut tried = 0;
        while let Some(message) = self.last(shelf.places().0, &escaped(key)).await? {
            match self.entry(shelf, &message).await? {
                Some(entry) => return Ok(entry),
                None if tried == message.sequence => {
                    return Err(away(format!("the value of the record {key} is missing")));
                }
                None => tried = message.sequence,
            }
        }
        Ok(Entry::default())
    }

    pub(super) async fn swap(
        &self,
        shelf: Shelf,
        key: &str,
        old: &Entry,
        new: Option<Bytes>,
    ) -> Outcome<Option<u64>> {
        let ((place, objects), id, mut headers) = (shelf.places(), token(), HeaderMap::new());
        let object =
            new.as_ref().filter(|new| new.len() > LARGEST).map(|_| [SPILLED, &id].concat());
        let payload = match (new, &object) {
            (None, _) if shelf == Shelf::Holds => return self.erase(place, old.revision).await,
            (None, _) => {
                headers.insert(REMOVED.0, REMOVED.1);
                Bytes::new()
            }
            (Some(value), Some(name)) => {
                headers.insert(OBJECT, name.as_str());
                self.put_object(objects, name, value).await.map(|()| Bytes::new())?
            }
            (Some(value), None) => value,
        };
        let written =
            self.publish((place, &escaped(key)), (&id, old.revision), headers, payload).await?;
        if let Some(unused) = if written.is_some() { &old.object } else { &object } {
            self.remove_object(objects, unused).await.ok();
        }
        Ok(written)
    }

    /// A key has one message, so this removes it only if it has not been written since.
    pub(super) async fn erase(&self, place: Place, sequence: u64) -> Outcome<Option<u64>> {
        let query = json!({"seq": sequence, "no_erase": true});
        let erase = async || match self.api("STREAM.MSG.DELETE", place, &query).await?.error {
            None => Ok(Some(sequence)),
            Some(error) => match error.error_code() {
                ErrorCode::SEQUENCE_NOT_FOUND | ErrorCode::STREAM_MESSAGE_DELETE_FAILED => Ok(None),
                _ => Err(error.into()),
            },
        };
        self.retrying(erase).await
    }

    /// Where a replica says that it has written a record.
    fn news(&self) -> String {
        format!("{}.changed", self.settings.prefix)
    }
}

impl Nats {
    /// Brings all that has been written to a shelf into the store.
    pub(super) async fn cache(&self, shelf: Shelf) -> Outcome<()> {
        let (cursor, asked) = (&self.cursors[shelf as usize], Instant::now());
        let caching = async {
            let mut sequence = cursor.sequence.lock().await;
            while self.local.is_followed() && cursor.current.get().is_none_or(|time| time < asked) {
                let sent = Instant::now();
                match self.link.next(shelf.places().0, ">", *sequence).await? {
                    Some(message) => {
                        self.keep_copy(shelf, &message).await?;
                        *sequence = message.sequence;
                    }
                    None => cursor.current.set(Some(sent)),
                }
            }
            Ok(())
        };
        let limit = PATIENCE + 2 * ATTEMPT;
        timeout(limit, caching).await.map_err(|_| away("its records have not all been read yet"))?
    }

    async fn keep_copy(&self, shelf: Shelf, message: &StreamMessage) -> Outcome<()> {
        let key = unescaped(&message.subject);
        if key.starts_with('.') {
            return Ok(());
        }
        let Some(Entry { value, .. }) = self.link.entry(shelf, message).await? else {
            return Ok(());
        };
        let time = shelf.time().or(message.time.unix_timestamp().try_into().ok());
        let is_new = self.local.store.set_content(&key, value.as_deref(), time)?;
        self.local.announce(&key, is_new);
        Ok(())
    }

    /// Has this store and the others' take up a write. One that misses it now finds it later.
    pub(super) async fn spread(&self, shelf: Shelf) {
        let news = Bytes::from(format!("{}{}", shelf as u8, self.local.life));
        self.link.client.publish(self.link.news(), news).await.ok();
        self.cache(shelf).await.ok();
    }

    pub(super) async fn keep_up(self: Rc<Self>) {
        self.local.followed.notified().await;
        let Ok(mut news) = self.link.client.subscribe(self.link.news()).await else { return };
        let (mut is_due, mut looked) = ([true; 2], Instant::now());
        loop {
            for shelf in [Shelf::Expiring, Shelf::Lasting] {
                if is_due[shelf as usize] && self.cache(shelf).await.is_err() {
                    sleep(LOOK / 8).await;
                }
            }
            let mut heard = timeout(LOOK, news.next()).await.ok().flatten();
            is_due = [looked.elapsed() >= LOOK; 2];
            if is_due[0] {
                looked = Instant::now();
            }
            while let Some(message) = heard {
                if !message.payload.ends_with(self.local.life.as_bytes()) {
                    is_due[usize::from(message.payload.starts_with(b"1"))] = true;
                }
                heard = news.next().now_or_never().flatten();
            }
        }
    }
}
