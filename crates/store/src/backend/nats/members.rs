//! Who is alive: each process keeps writing a key that NATS expires after a lease.
//!
//! All keys expire while NATS is away. So a missing key means that its process is lost only to one
//! that has itself been in touch for a whole lease.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_nats::HeaderMap;
use async_nats::jetstream::message::StreamMessage;
use bytes::Bytes;
use soapstone_protocol::Outcome;
use tokio::time::timeout;

use super::Nats;
use super::layout::{Place, escaped, unescaped};
use super::link::ATTEMPT;
use super::records::REMOVED;
use crate::backend::{Backing, Member, encode};

/// How many times in a lease a process writes its keys, and how many of those it may miss.
const BEATS: u32 = 5;
const MAY_MISS: u32 = 2;
/// How long a list of members is used.
const FRESH: Duration = Duration::from_secs(1);

/// An unbroken run of beats.
#[derive(Debug, Clone, Copy)]
pub(super) struct Contact {
    pub(super) since: Instant,
    last: Instant,
}

fn tokens(member: &Member) -> String {
    format!("{}.{}", escaped(&member.group), escaped(&member.id))
}

/// `None` if it has said farewell.
fn member(message: &StreamMessage) -> Option<Member> {
    serde_json::from_slice(&message.payload).ok()
}

impl Nats {
    pub(super) fn in_contact(&self) -> Option<Contact> {
        let longest = self.local.lease / BEATS * (MAY_MISS + 1);
        self.contact.get().filter(|contact| contact.last.elapsed() < longest)
    }

    async fn write(&self, member: &Member, headers: HeaderMap, value: Bytes) -> Outcome<()> {
        let write =
            async { Ok(self.link.post((Place::Members, &tokens(member)), headers, value).await?) };
        self.link.once(write).await.map(drop)
    }

    async fn beat(&self) -> Outcome<()> {
        let (sent, groups) = (Instant::now(), self.local.groups.borrow().clone());
        for member in &groups {
            self.write(member, HeaderMap::new(), encode(member)?).await?;
        }
        if !groups.is_empty() {
            let since = self.in_contact().map_or_else(Instant::now, |contact| contact.since);
            self.contact.set(Some(Contact { since, last: sent }));
            self.announced.set(groups.len());
        }
        Ok(())
    }

    pub(super) async fn be_present(&self) -> Outcome<()> {
        let is_known = self.announced.get() == self.local.groups.borrow().len();
        match is_known && self.link.is_connected() && self.in_contact().is_some() {
            true => Ok(()),
            false => self.beat().await,
        }
    }

    pub(super) async fn keep_beating(self: Rc<Self>) {
        let (period, mut worked) = (self.local.lease / BEATS, Instant::now());
        loop {
            let pause = match self.beat().await {
                Ok(()) => {
                    worked = Instant::now();
                    period
                }
                Err(_) => period / 10,
            };
            // A server that is cut off from its cluster still answers pings.
            if worked.elapsed() > (2 * period).max(2 * ATTEMPT) && self.link.is_connected() {
                self.link.client.force_reconnect().await.ok();
                worked = Instant::now();
            }
            timeout(pause, self.local.joined.notified()).await.ok();
        }
    }

    pub(super) async fn say_farewell(&self) -> Outcome<()> {
        for member in self.local.groups.take() {
            let mut headers = HeaderMap::new();
            headers.insert(REMOVED.0, REMOVED.1);
            self.write(&member, headers, Bytes::new()).await?;
        }
        Ok(())
    }

    pub(super) async fn group(&self, group: &str) -> Outcome<Vec<Member>> {
        let known = self.groups.borrow().get(group).cloned();
        let is_away = !self.link.is_connected() || self.in_contact().is_none();
        let (known, asked) = match known {
            Some((members, read)) if !members.is_empty() && (read.elapsed() < FRESH || is_away) => {
                return Ok(members);
            }
            known => (known.map(|(members, _)| members).unwrap_or_default(), Instant::now()),
        };
        let still = known.iter().filter(|_| !self.is_settled());
        let mut all: BTreeMap<_, _> =
            still.map(|one| (one.id.clone(), Some(one.clone()))).collect();
        let (pattern, mut sequence) = (format!("{}.*", escaped(group)), 0);
        loop {
            match self.link.next(Place::Members, &pattern, sequence).await {
                Ok(Some(message)) => {
                    all.insert(unescaped(&message.subject), member(&message));
                    sequence = message.sequence;
                }
                Ok(None) => break,
                Err(error) if known.is_empty() => return Err(error),
                Err(_) => return Ok(known),
            }
        }
        let members: Vec<Member> = all.into_values().flatten().collect();
        self.groups.borrow_mut().insert(group.into(), (members.clone(), asked));
        Ok(members)
    }

    pub(super) async fn has_gone(&self, wanted: &Member) -> Outcome<bool> {
        let was_settled = self.is_settled();
        Ok(match self.link.last(Place::Members, &tokens(wanted)).await? {
            Some(message) => member(&message).is_none_or(|found| found.life != wanted.life),
            None => was_settled && self.is_settled(),
        })
    }
}
