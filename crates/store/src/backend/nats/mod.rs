//! [`Nats`]: the back end that replicas share, in NATS JetStream.
//!
//! Every read goes to a stream's leader, by sequence number or by subject. So no consumer has to
//! survive a failure, but for those of the work queue.

mod copy;
mod journals;
mod layout;
mod link;
mod members;
mod objects;
mod queues;
mod records;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use async_nats::jetstream::consumer::PullConsumer;
use async_trait::async_trait;
use bytes::Bytes;
use soapstone_protocol::Outcome;
use tokio::task::spawn_local;

use super::{Backing, Entry, Lease, Local, Member, Piece, Reply, Shelf};
use layout::Place;
pub use link::{Link, NatsSettings};

pub(super) struct Nats {
    local: Local,
    link: Rc<Link>,
    /// How far the store has each of the two shelves that it caches.
    cursors: [records::Cursor; 2],
    consumers: RefCell<HashMap<String, PullConsumer>>,
    contact: Cell<Option<members::Contact>>,
    /// How many of its groups have been told of this process.
    announced: Cell<usize>,
    /// By group: its members, and when they were read.
    groups: RefCell<HashMap<String, (Vec<Member>, Instant)>>,
}

impl Nats {
    pub(super) fn start(local: Local, link: Rc<Link>) -> Rc<Self> {
        let nats = Rc::new(Self {
            local,
            link,
            cursors: Default::default(),
            consumers: RefCell::default(),
            contact: Cell::default(),
            announced: Cell::default(),
            groups: RefCell::default(),
        });
        spawn_local(nats.clone().keep_beating());
        spawn_local(nats.clone().keep_up());
        nats
    }
}

#[async_trait(?Send)]
impl Backing for Nats {
    fn local(&self) -> &Local {
        &self.local
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn ready(&self) -> Outcome<()> {
        self.be_present().await
    }

    async fn read(&self, shelf: Shelf, key: &str) -> Outcome<Entry> {
        self.link.record(shelf, key).await
    }

    async fn swap(
        &self,
        shelf: Shelf,
        key: &str,
        old: &Entry,
        new: Option<Bytes>,
    ) -> Outcome<Option<u64>> {
        let written = self.link.swap(shelf, key, old, new).await?;
        if written.is_some() && shelf != Shelf::Holds {
            self.spread(shelf).await;
        }
        Ok(written)
    }

    async fn erase(&self, shelf: Shelf, key: &str) -> Outcome<()> {
        match self.link.record(shelf, key).await?.revision {
            0 => Ok(()),
            revision => self.link.erase(shelf.places().0, revision).await.map(drop),
        }
    }

    async fn holds(&self) -> Outcome<Vec<String>> {
        let (mut keys, mut sequence) = (Vec::new(), 0);
        while let Some(message) = self.link.next(Place::Holds, ">", sequence).await? {
            keys.push(layout::unescaped(&message.subject));
            sequence = message.sequence;
        }
        Ok(keys)
    }

    async fn catch_up(&self) -> Outcome<()> {
        let both = tokio::try_join!(self.cache(Shelf::Expiring), self.cache(Shelf::Lasting));
        both.map(drop)
    }

    async fn enqueue(&self, queue: &str, name: &str) -> Outcome<()> {
        self.link.enqueue(queue, name).await
    }

    async fn take(&self, queue: &str) -> Outcome<Option<Lease>> {
        self.next_of(queue).await
    }

    async fn reply(&self, lease: &Lease, reply: Reply) -> Outcome<()> {
        self.link.acknowledge(lease, reply).await
    }

    async fn put_object(&self, name: &str, content: Bytes) -> Outcome<()> {
        self.link.put_object(Place::Objects, name, content).await
    }

    async fn object(&self, name: &str) -> Outcome<Option<Vec<u8>>> {
        self.link.object(Place::Objects, name).await
    }

    async fn extend(&self, journal: &str, piece: Piece<'_>) -> Outcome<Option<u64>> {
        self.link.extend(journal, piece).await
    }

    async fn journal(&self, journal: &str, from: u64) -> Outcome<(u64, Vec<u8>)> {
        self.link.journal(journal, from).await
    }

    async fn members(&self, group: &str) -> Outcome<Vec<Member>> {
        self.group(group).await
    }

    async fn is_lost(&self, member: &Member) -> Outcome<bool> {
        self.has_gone(member).await
    }

    fn is_present_since(&self, time: Instant) -> bool {
        self.in_contact().is_some_and(|contact| contact.since <= time)
    }

    async fn leave(&self) -> Outcome<()> {
        self.say_farewell().await
    }
}
