//! [`Backend`]: what the replicas of a service share. It is embedded, in the service's own
//! [`Store`], or in NATS JetStream.
//!
//! Code always reads blobs, journals and lists of records from its store. With NATS the store is a
//! cache, which the back end fills; embedded, those calls have nothing to do.

mod blobs;
mod embedded;
mod holds;
mod keeper;
mod local;
pub(crate) mod nats;

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use soapstone_protocol::{Outcome, ServiceError, Trouble};

use crate::Store;
use crate::images::SharedImages;
use crate::records::FOR_EVER;
pub use holds::{Claimed, Hold};
pub use keeper::Keeper;
pub use local::Change;
use local::Local;
pub use nats::{Link, NatsSettings};

/// The record that says when a backup was restored.
pub(crate) const RESTORED: &str = "restored";
const LONGEST_KEY: usize = 512;
/// How long to wait before NATS is asked again.
const PAUSE: Duration = Duration::from_millis(250);

/// Where a record is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Shelf {
    Expiring,
    Lasting,
    /// Never cached, and gone without a trace when removed.
    Holds,
}

impl Shelf {
    /// The time that a store gives its records, if that is not now.
    fn time(self) -> Option<u64> {
        (self != Self::Expiring).then_some(FOR_EVER)
    }
}

/// A record as it was read. One that is not there has no value.
#[derive(Debug, Clone, Default)]
pub(crate) struct Entry {
    value: Option<Bytes>,
    revision: u64,
    /// The object that holds a value which is too large for a message.
    object: Option<String>,
}

/// A part of a journal, which replaces whatever stood at `start` and after it.
pub(crate) struct Piece<'a> {
    /// The same for each attempt to write it.
    id: &'a str,
    /// The sequence number of the piece before it.
    after: u64,
    start: u64,
    bytes: Bytes,
}

/// A process that serves, with its store.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Of its store, and so the same after a restart.
    pub id: String,
    pub url: Option<String>,
    pub(crate) group: String,
    /// Of this run of its process.
    pub(crate) life: String,
}

/// An entry of a work queue that has been taken. It is taken again unless it is renewed in time.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lease {
    pub name: String,
    receipt: String,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Reply {
    Renew,
    Settle,
    GiveBack,
}

/// The little that each back end implements. Keys and names include their tenant.
#[async_trait(?Send)]
pub(crate) trait Backing {
    fn local(&self) -> &Local;
    fn is_shared(&self) -> bool;
    async fn ready(&self) -> Outcome<()>;

    async fn read(&self, shelf: Shelf, key: &str) -> Outcome<Entry>;
    /// Gives a number that grows with each write, or `None` if the record is no longer `old`.
    async fn swap(
        &self,
        shelf: Shelf,
        key: &str,
        old: &Entry,
        new: Option<Bytes>,
    ) -> Outcome<Option<u64>>;
    /// Removes a record from what is shared, and tells no one.
    async fn erase(&self, shelf: Shelf, key: &str) -> Outcome<()>;
    /// The keys of all holds and claims.
    async fn holds(&self) -> Outcome<Vec<String>>;
    async fn catch_up(&self) -> Outcome<()>;

    async fn enqueue(&self, queue: &str, name: &str) -> Outcome<()>;
    async fn take(&self, queue: &str) -> Outcome<Option<Lease>>;
    async fn reply(&self, lease: &Lease, reply: Reply) -> Outcome<()>;

    async fn put_object(&self, name: &str, content: Bytes) -> Outcome<()>;
    async fn object(&self, name: &str) -> Outcome<Option<Vec<u8>>>;

    /// Gives the piece's sequence number, or `None` if another has written to the journal.
    async fn extend(&self, journal: &str, piece: Piece<'_>) -> Outcome<Option<u64>>;
    /// The sequence number of a journal's last piece, and its bytes from an offset.
    async fn journal(&self, journal: &str, from: u64) -> Outcome<(u64, Vec<u8>)>;

    async fn members(&self, group: &str) -> Outcome<Vec<Member>>;
    async fn is_lost(&self, member: &Member) -> Outcome<bool>;
    /// Whether this process has been known to the others without a gap.
    fn is_present_since(&self, time: Instant) -> bool;
    async fn leave(&self) -> Outcome<()>;

    fn is_settled(&self) -> bool {
        let then = Instant::now().checked_sub(self.local().lease);
        !self.is_shared() || then.is_some_and(|then| self.is_present_since(then))
    }
}

/// One tenant's view of a back end, or the view of none.
#[derive(Clone)]
pub struct Backend {
    backing: Rc<dyn Backing>,
    store: Store,
    /// What its keys start with. No tenant's name has a dot.
    prefix: Arc<str>,
    shelf: Shelf,
}

fn encode(value: &impl Serialize) -> Outcome<Bytes> {
    serde_json::to_vec(value).map(Bytes::from).map_err(ServiceError::of)
}

fn decode<T: DeserializeOwned>(key: &str, entry: &Entry) -> Outcome<Option<T>> {
    let value = entry.value.as_deref().map(serde_json::from_slice).transpose();
    value.map_err(|error| ServiceError::of(format!("the record {key} cannot be read: {error}")))
}

/// Asks again for as long as NATS is away.
pub async fn patiently<T>(mut ask: impl AsyncFnMut() -> Outcome<T>) -> Outcome<T> {
    loop {
        match ask().await {
            Err(error) if error.trouble == Trouble::Unavailable => tokio::time::sleep(PAUSE).await,
            outcome => return outcome,
        }
    }
}

impl Backend {
    /// Like [`nats`](Self::nats), it must be made inside a `LocalSet`.
    pub fn embedded(store: Store, lease: Duration) -> Outcome<Self> {
        Ok(Self::over(Rc::new(embedded::Embedded::new(Local::new(store.clone(), lease)?)), store))
    }

    pub fn nats(mut store: Store, link: &Rc<Link>) -> Outcome<Self> {
        let (images, wishes) = tokio::sync::mpsc::unbounded_channel();
        store.shared_images = Some(SharedImages(images));
        let backing = nats::Nats::start(Local::new(store.clone(), link.lease())?, link.clone());
        tokio::task::spawn_local(blobs::serve_images(backing.clone(), wishes));
        Ok(Self::over(backing, store))
    }

    fn over(backing: Rc<dyn Backing>, store: Store) -> Self {
        let backend = Self { backing, store, prefix: ".".into(), shelf: Shelf::Expiring };
        tokio::task::spawn_local(backend.clone().release_dropped());
        backend
    }

    pub fn tenant(&self, name: &str) -> Outcome<Self> {
        let store = self.backing.local().store.tenant(name)?;
        Ok(Self { store, prefix: format!("{name}/").into(), ..self.clone() })
    }

    /// The same, for records that never expire.
    #[must_use]
    pub fn lasting(&self) -> Self {
        Self { shelf: Shelf::Lasting, ..self.clone() }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Other processes may be using it.
    pub fn is_shared(&self) -> bool {
        self.backing.is_shared()
    }

    /// How long a process may be silent before others take over its work.
    pub fn lease(&self) -> Duration {
        self.backing.local().lease
    }

    /// The error says why it cannot be used just now.
    pub async fn ready(&self) -> Outcome<()> {
        self.backing.ready().await
    }

    /// Whether this process has been in touch for a whole lease, so that others' silence means something.
    pub fn is_settled(&self) -> bool {
        self.backing.is_settled()
    }

    /// When it was last restored from a backup.
    pub async fn restored(&self) -> Outcome<Option<SystemTime>> {
        decode(RESTORED, &self.backing.read(Shelf::Lasting, &format!(".{RESTORED}")).await?)
    }

    fn key(&self, key: &str) -> Outcome<String> {
        match key.len() <= LONGEST_KEY {
            true => Ok([&self.prefix, key].concat()),
            false => Err(ServiceError::input(format!("a key may have {LONGEST_KEY} bytes"))),
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Outcome<Option<T>> {
        decode(key, &self.backing.read(self.shelf, &self.key(key)?).await?)
    }

    pub async fn put(&self, key: &str, value: &impl Serialize) -> Outcome<()> {
        self.set(key, Some(encode(value)?)).await
    }

    /// Like [`put`](Self::put), for a record that need only be safe once the next one is.
    pub async fn put_ahead(&self, key: &str, value: &impl Serialize) -> Outcome<()> {
        if self.is_shared() {
            return self.put(key, value).await;
        }
        let (local, key) = (self.backing.local(), self.key(key)?);
        let is_new = local.store.set_content(&key, Some(&encode(value)?), self.shelf.time())?;
        local.announce(&key, is_new);
        Ok(())
    }

    pub async fn remove(&self, key: &str) -> Outcome<()> {
        self.set(key, None).await
    }

    /// Like [`remove`](Self::remove), without the mark that tells other replicas and lasts as long as
    /// the record would have. Each of them keeps its copy until it discards that too.
    pub async fn discard(&self, key: &str) -> Outcome<()> {
        let key = self.key(key)?;
        self.backing.erase(self.shelf, &key).await?;
        Ok(self.backing.local().store.set_content(&key, None, None).map(drop)?)
    }

    async fn set(&self, key: &str, value: Option<Bytes>) -> Outcome<()> {
        let key = self.key(key)?;
        loop {
            let old = self.backing.read(self.shelf, &key).await?;
            if (&old.value, &value) == (&None, &None)
                || self.backing.swap(self.shelf, &key, &old, value.clone()).await?.is_some()
            {
                return Ok(());
            }
        }
    }

    /// Writes what `change` makes of a record, unless that is `None`, and gives what was written.
    /// `change` is asked again whenever another has written meanwhile.
    pub async fn change<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        mut change: impl FnMut(Option<T>) -> Option<T>,
    ) -> Outcome<Option<T>> {
        self.try_change(key, async |old| Ok(change(old))).await
    }

    /// Like [`change`](Self::change), for a change that takes time or can fail.
    pub async fn try_change<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        mut change: impl AsyncFnMut(Option<T>) -> Outcome<Option<T>>,
    ) -> Outcome<Option<T>> {
        let key = self.key(key)?;
        loop {
            let old = self.backing.read(self.shelf, &key).await?;
            let Some(new) = change(decode(&key, &old)?).await? else { return Ok(None) };
            if self.backing.swap(self.shelf, &key, &old, Some(encode(&new)?)).await?.is_some() {
                return Ok(Some(new));
            }
        }
    }

    /// Keeps every tenant's records in the store from now on, and tells `listener` of each change.
    pub fn follow(&self, listener: impl Fn(Change<'_>) + 'static) {
        self.backing.local().follow(Rc::new(listener));
    }

    /// Once it is [followed](Self::follow): brings into the store all that was written before this call.
    pub async fn catch_up(&self) -> Outcome<()> {
        self.backing.catch_up().await
    }

    /// Ends when a record in the store changes.
    pub async fn changed(&self) {
        self.backing.local().changed.notified().await;
    }

    /// Adds an entry to a queue, unless it is there. An embedded queue lasts as long as its process.
    pub async fn enqueue(&self, queue: &str, name: &str) -> Outcome<()> {
        self.backing.enqueue(&self.key(queue)?, name).await
    }

    /// The oldest entry that no one has a lease on, without waiting for one.
    pub async fn take(&self, queue: &str) -> Outcome<Option<Lease>> {
        self.backing.take(&self.key(queue)?).await
    }

    pub async fn renew(&self, lease: &Lease) -> Outcome<()> {
        self.backing.reply(lease, Reply::Renew).await
    }

    /// Removes the entry from its queue.
    pub async fn settle(&self, lease: &Lease) -> Outcome<()> {
        self.backing.reply(lease, Reply::Settle).await
    }

    pub async fn give_back(&self, lease: &Lease) -> Outcome<()> {
        self.backing.reply(lease, Reply::GiveBack).await
    }

    /// Makes this process a member of a group for as long as it lives.
    pub fn join(&self, group: &str, url: Option<String>) {
        self.backing.local().join(group, url);
    }

    /// In the order of their ids. The list may be a second old, or older while NATS is away.
    pub async fn members(&self, group: &str) -> Outcome<Vec<Member>> {
        self.backing.members(group).await
    }

    /// Whether a member has stopped, or has been silent for a lease while this process was not.
    pub async fn is_lost(&self, member: &Member) -> Outcome<bool> {
        Ok(!self.is_me(member) && self.backing.is_lost(member).await?)
    }

    /// What [`Member::id`] is for this process.
    pub fn id(&self) -> &str {
        &self.backing.local().id
    }

    pub fn is_me(&self, member: &Member) -> bool {
        member.life == self.backing.local().life
    }

    /// Gives up its holds and its groups, so that no one has to wait for a lease to lapse.
    pub async fn leave(&self) -> Outcome<()> {
        self.release_all().await?;
        self.backing.leave().await
    }
}
