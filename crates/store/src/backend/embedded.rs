//! [`Embedded`]: the back end of a service that has no replicas. Its store is the only copy.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use soapstone_protocol::Outcome;

use super::{Backing, Entry, Lease, Local, Member, Piece, Reply, Shelf};

/// Oldest first: each entry, and when its lease was last renewed.
type Queue = Vec<(String, Option<Instant>)>;

pub(super) struct Embedded {
    local: Local,
    queues: RefCell<HashMap<String, Queue>>,
}

impl Embedded {
    pub(super) fn new(local: Local) -> Self {
        Self { local, queues: RefCell::default() }
    }
}

#[async_trait(?Send)]
impl Backing for Embedded {
    fn local(&self) -> &Local {
        &self.local
    }

    fn is_shared(&self) -> bool {
        false
    }

    async fn ready(&self) -> Outcome<()> {
        Ok(())
    }

    async fn read(&self, _: Shelf, key: &str) -> Outcome<Entry> {
        Ok(Entry { value: self.local.store.content(key)?.map(Bytes::from), ..Entry::default() })
    }

    async fn swap(
        &self,
        shelf: Shelf,
        key: &str,
        old: &Entry,
        new: Option<Bytes>,
    ) -> Outcome<Option<u64>> {
        let store = &self.local.store;
        if store.content(key)?.as_deref() != old.value.as_deref() {
            return Ok(None);
        }
        let is_new = store.set_content(key, new.as_deref(), shelf.time())?;
        // A hold that a crash brings back belongs to a process that is gone.
        let is_release = shelf == Shelf::Holds && new.is_none();
        let flushed = if is_release { Ok(()) } else { store.flush().await };
        self.local.announce(key, is_new);
        Ok(Some(flushed.and_then(|()| store.next_number())?))
    }

    async fn erase(&self, _: Shelf, _: &str) -> Outcome<()> {
        Ok(())
    }

    async fn holds(&self) -> Outcome<Vec<String>> {
        Ok([self.local.store.keys(".claim/")?, self.local.store.keys(".hold/")?].concat())
    }

    async fn catch_up(&self) -> Outcome<()> {
        Ok(())
    }

    async fn enqueue(&self, queue: &str, name: &str) -> Outcome<()> {
        let mut queues = self.queues.borrow_mut();
        let entries = queues.entry(queue.into()).or_default();
        if entries.iter().all(|(known, _)| known != name) {
            entries.push((name.into(), None));
        }
        Ok(())
    }

    async fn take(&self, queue: &str) -> Outcome<Option<Lease>> {
        let mut queues = self.queues.borrow_mut();
        let mut entries = queues.get_mut(queue).into_iter().flatten();
        let free = entries
            .find(|(_, renewed)| renewed.is_none_or(|then| then.elapsed() > self.local.lease));
        Ok(free.map(|(name, renewed)| {
            *renewed = Some(Instant::now());
            Lease { name: name.clone(), receipt: queue.into() }
        }))
    }

    async fn reply(&self, lease: &Lease, reply: Reply) -> Outcome<()> {
        let mut queues = self.queues.borrow_mut();
        let Some(entries) = queues.get_mut(&lease.receipt) else { return Ok(()) };
        match (entries.iter().position(|(name, _)| *name == lease.name), reply) {
            (None, _) => {}
            (Some(at), Reply::Renew) => entries[at].1 = Some(Instant::now()),
            (Some(at), Reply::GiveBack) => entries[at].1 = None,
            (Some(at), Reply::Settle) => drop(entries.remove(at)),
        }
        if entries.is_empty() {
            queues.remove(&lease.receipt);
        }
        Ok(())
    }

    async fn put_object(&self, _: &str, _: Bytes) -> Outcome<()> {
        Ok(())
    }

    async fn object(&self, _: &str) -> Outcome<Option<Vec<u8>>> {
        Ok(None)
    }

    async fn extend(&self, _: &str, piece: Piece<'_>) -> Outcome<Option<u64>> {
        Ok(Some(piece.after))
    }

    async fn journal(&self, _: &str, _: u64) -> Outcome<(u64, Vec<u8>)> {
        Ok(Default::default())
    }

    async fn members(&self, group: &str) -> Outcome<Vec<Member>> {
        Ok(self.local.groups.borrow().iter().filter(|me| me.group == group).cloned().collect())
    }

    /// sled has one owner at a time.
    async fn is_lost(&self, _: &Member) -> Outcome<bool> {
        Ok(true)
    }

    fn is_present_since(&self, _: Instant) -> bool {
        true
    }

    async fn leave(&self) -> Outcome<()> {
        self.local.groups.take();
        Ok(self.local.store.flush().await?)
    }
}
