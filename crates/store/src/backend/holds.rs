//! What only one may have at a time. A [`Hold`] belongs to a process and lasts while that lives. A
//! claim belongs to a name, which any process may act under, and lasts while it is renewed.
//!
//! Neither compares two machines' clocks, and neither lapses because NATS was away.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use soapstone_protocol::Outcome;
use tokio::sync::Notify;

use super::local::token;
use super::{Backend, Member, Shelf, decode, encode, patiently};
use crate::locator_of;

#[derive(Clone, Serialize, Deserialize)]
struct Holder {
    member: Member,
    token: String,
    lapses: u32,
}

#[derive(Serialize, Deserialize)]
struct Claimant {
    holder: String,
    /// New with each renewal.
    token: String,
}

#[derive(Default)]
pub(super) struct Holdings {
    /// The token of each hold of this process, by its key.
    held: RefCell<HashMap<String, String>>,
    /// Those that have been dropped, and are still on record.
    dropped: RefCell<Vec<(String, String)>>,
    has_dropped: Notify,
    /// Others' claims: the latest token of each, and since when it has been seen.
    seen: RefCell<HashMap<String, (String, Instant)>>,
}

/// It is given up when it is dropped.
pub struct Hold {
    backend: Backend,
    key: String,
    token: String,
    /// Greater than that of any earlier holder.
    pub epoch: u64,
    /// How many holders in a row were lost before this one, without giving it up.
    pub lapses: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Claimed {
    New,
    /// No one else has had it meanwhile.
    Renewed,
    /// Another has it.
    Taken,
}

impl Drop for Hold {
    fn drop(&mut self) {
        let holdings = self.backend.holdings();
        holdings.dropped.borrow_mut().extend(holdings.held.borrow_mut().remove_entry(&self.key));
        holdings.has_dropped.notify_one();
    }
}

impl Hold {
    /// Sets the lapses that the next holder counts on from.
    pub async fn count_from(&self, lapses: u32) -> Outcome<()> {
        let (backing, key) = (&self.backend.backing, &self.key);
        let old = backing.read(Shelf::Holds, key).await?;
        if let Some(holder) = decode::<Holder>(key, &old)?.filter(|one| one.token == self.token) {
            let new = encode(&Holder { lapses, ..holder })?;
            backing.swap(Shelf::Holds, key, &old, Some(new)).await?;
        }
        Ok(())
    }
}

impl Backend {
    fn holdings(&self) -> &Holdings {
        &self.backing.local().holdings
    }

    fn hashed(&self, kind: &str, name: &str) -> String {
        format!(".{kind}/{}", locator_of([&self.prefix, name].concat().as_bytes()))
    }

    /// `None` if a process that lives has it, which may be this one.
    pub async fn hold(&self, name: &str) -> Outcome<Option<Hold>> {
        let (key, token, member) = (self.hashed("hold", name), token(), self.backing.local().me());
        if self.holdings().held.borrow().contains_key(&key) {
            return Ok(None);
        }
        self.holdings().held.borrow_mut().insert(key.clone(), token.clone());
        let mut hold = Hold { backend: self.clone(), key, token, epoch: 0, lapses: 0 };
        // Others must know this process before they see its hold.
        self.ready().await?;
        loop {
            let old = self.backing.read(Shelf::Holds, &hold.key).await?;
            hold.lapses = match decode::<Holder>(name, &old)? {
                Some(last) if self.is_lost(&last.member).await? => last.lapses + 1,
                Some(last) if !self.is_me(&last.member) => return Ok(None),
                _ => 0,
            };
            let new =
                Holder { member: member.clone(), token: hold.token.clone(), lapses: hold.lapses };
            let swapping = self.backing.swap(Shelf::Holds, &hold.key, &old, Some(encode(&new)?));
            if let Some(epoch) = swapping.await? {
                hold.epoch = epoch;
                return Ok(Some(hold));
            }
        }
    }

    /// The process that has a hold, unless it is lost.
    pub async fn holder(&self, name: &str) -> Outcome<Option<Member>> {
        let entry = self.backing.read(Shelf::Holds, &self.hashed("hold", name)).await?;
        let Some(Holder { member, .. }) = decode(name, &entry)? else { return Ok(None) };
        Ok((!self.is_lost(&member).await?).then_some(member))
    }

    async fn release(&self, key: &str, token: &str) -> Outcome<()> {
        let old = self.backing.read(Shelf::Holds, key).await?;
        if decode::<Holder>(key, &old)?.is_some_and(|holder| holder.token == token) {
            self.backing.swap(Shelf::Holds, key, &old, None).await?;
        }
        Ok(())
    }

    pub(super) async fn release_dropped(self) {
        loop {
            let next = self.holdings().dropped.borrow().first().cloned();
            let Some(one) = next else {
                self.holdings().has_dropped.notified().await;
                continue;
            };
            patiently(async || self.release(&one.0, &one.1).await).await.ok();
            self.holdings().dropped.borrow_mut().retain(|other| *other != one);
        }
    }

    pub(super) async fn release_all(&self) -> Outcome<()> {
        let mut all = self.holdings().dropped.borrow().clone();
        all.extend(self.holdings().held.take());
        let releases = all.iter().map(|(key, token)| self.release(key, token));
        futures_util::future::try_join_all(releases).await.map(drop)
    }

    /// Takes or renews a claim. Another's lapses once it has been seen unrenewed for `life`.
    pub async fn claim(&self, name: &str, holder: &str, life: Duration) -> Outcome<Claimed> {
        let key = self.hashed("claim", name);
        loop {
            let old = self.backing.read(Shelf::Holds, &key).await?;
            let claimed = match decode::<Claimant>(name, &old)? {
                Some(last) if last.holder == holder => Claimed::Renewed,
                Some(last) if !self.has_lapsed(&key, &last.token, life) => {
                    return Ok(Claimed::Taken);
                }
                _ => Claimed::New,
            };
            let new = encode(&Claimant { holder: holder.into(), token: token() })?;
            if self.backing.swap(Shelf::Holds, &key, &old, Some(new)).await?.is_some() {
                self.holdings().seen.borrow_mut().remove(&key);
                return Ok(claimed);
            }
        }
    }

    fn has_lapsed(&self, key: &str, token: &str, life: Duration) -> bool {
        let mut seen = self.holdings().seen.borrow_mut();
        match seen.get(key) {
            Some((known, since)) if known == token && self.backing.is_present_since(*since) => {
                since.elapsed() >= life
            }
            _ => {
                seen.insert(key.into(), (token.into(), Instant::now()));
                false
            }
        }
    }

    /// Removes the claims that have been seen unrenewed for `life`, and likewise the holds of
    /// processes that are lost. Only one that is wanted again would otherwise ever go.
    pub async fn sweep_holds(&self, life: Duration) -> Outcome<()> {
        let keys: HashSet<String> = self.backing.holds().await?.into_iter().collect();
        self.holdings().seen.borrow_mut().retain(|key, _| keys.contains(key));
        for key in keys {
            let old = self.backing.read(Shelf::Holds, &key).await?;
            let token = match key.starts_with(".claim/") {
                true => decode::<Claimant>(&key, &old)?.map(|claimant| claimant.token),
                false => match decode::<Holder>(&key, &old)? {
                    Some(holder) if self.is_lost(&holder.member).await? => Some(holder.token),
                    _ => None,
                },
            };
            if token.is_some_and(|token| self.has_lapsed(&key, &token, life)) {
                self.backing.swap(Shelf::Holds, &key, &old, None).await?;
            }
        }
        Ok(())
    }

    pub async fn unclaim(&self, name: &str, holder: &str) -> Outcome<()> {
        let key = self.hashed("claim", name);
        loop {
            let old = self.backing.read(Shelf::Holds, &key).await?;
            if decode::<Claimant>(name, &old)?.is_none_or(|last| last.holder != holder)
                || self.backing.swap(Shelf::Holds, &key, &old, None).await?.is_some()
            {
                return Ok(());
            }
        }
    }
}
