//! [`Shelf`]: one team's contracts, logs and environments, under its quota.
//!
//! A team names only artifacts that are whole on its own shelf. So knowing an id opens nothing,
//! and an upload does not tell what other teams have.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use soapstone_host::{Call, Host, blocking, encode};
use soapstone_protocol::{Locator, Outcome, ServiceError, Trouble};
use soapstone_store::{Store, StoreError, locator_of};
use soapstone_teams::Piece;
use tokio::sync::{Mutex, MutexGuard};

use crate::Served;
use crate::ledger::{Holding, refused};
use crate::messages::{Artifact, Chunks, Content, Environment, Pruned, Pruning};

pub(crate) struct Shelf {
    team: Arc<str>,
    host: Rc<Host>,
    store: Store,
    /// No less than the bytes that it holds, once they have been measured.
    used: Mutex<Option<u64>>,
}

/// A shelf that nothing else changes meanwhile.
pub(crate) struct Turn<'s> {
    shelf: &'s Shelf,
    used: MutexGuard<'s, Option<u64>>,
    offered: Vec<Vec<u8>>,
    held: Vec<Holding>,
}

/// Where the hub keeps things is no team's business.
fn damaged(what: &str, id: &Locator, trouble: Trouble) -> impl FnOnce(StoreError) -> ServiceError {
    move |error| trouble.because(format!("the {what} {id} is damaged: {}", error.cause))
}

fn unknown(what: &str, id: &Locator) -> ServiceError {
    Trouble::NotFound.because(format!("there is no {what} {id} that your team may see"))
}

impl Shelf {
    pub(crate) async fn turn(&self) -> Outcome<Turn<'_>> {
        let (mut used, store) = (self.used.lock().await, self.store.clone());
        if used.is_none() {
            let measure = move || Ok(store.snapshots().size() + store.artifacts().size());
            *used = Some(blocking(measure).await?);
        }
        Ok(Turn { shelf: self, used, offered: Vec::new(), held: Vec::new() })
    }

    /// A contract or a log, if it is still what its id says.
    pub(crate) async fn read(&self, what: &'static str, id: &Locator) -> Outcome<Vec<u8>> {
        let (artifacts, id) = (self.store.artifacts(), id.clone());
        blocking(move || artifacts.read(&id).map_err(damaged(what, &id, Trouble::Stale))).await
    }
}

impl Turn<'_> {
    pub(crate) fn used(&self) -> u64 {
        self.used.unwrap_or_default()
    }

    fn admit(&self, bytes: usize, what: &str) -> Outcome<()> {
        let quota = self.shelf.host.quota(&self.shelf.team)?.bytes;
        quota.filter(|&most| self.used() + bytes as u64 > most).map_or(Ok(()), |most| {
            Err(Trouble::TooLarge.because(format!(
                "{what} is past the quota of {most} stored bytes; `soapstone hub prune` makes room"
            )))
        })
    }

    fn hold(&mut self, id: &Locator, ties: Option<Vec<String>>) {
        self.held.push(Holding { id: id.clone(), team: self.shelf.team.to_string(), ties });
    }

    /// Gives the id of a contract or a log that there is room for. [`keep`](Self::keep) stores it.
    pub(crate) fn offer(&mut self, bytes: Option<Vec<u8>>, what: &str) -> Outcome<Option<Locator>> {
        let Some(bytes) = bytes else { return Ok(None) };
        let id = locator_of(&bytes);
        if !self.shelf.store.artifacts().refresh(&id) {
            self.admit(bytes.len(), what)?;
        }
        self.offered.push(bytes);
        self.hold(&id, None);
        Ok(Some(id))
    }

    /// Gives the id of an environment that the team has uploaded whole.
    pub(crate) async fn vouch(&mut self, given: Option<Environment>) -> Outcome<Option<Locator>> {
        let Some(Environment { id, tie }) = given else { return Ok(None) };
        let id = Locator(id);
        if let Some(chunk) = self.missing(&id).await?.first() {
            return Err(ServiceError::input(format!(
                "the environment {id} is not whole: your team has not uploaded its chunk {chunk}"
            )));
        }
        self.hold(&id, Some(tie));
        Ok(Some(id))
    }

    async fn missing(&self, id: &Locator) -> Outcome<Vec<Locator>> {
        let (snapshots, id) = (self.shelf.store.snapshots(), id.clone());
        blocking(move || {
            snapshots.missing(&id).map_err(damaged("environment", &id, Trouble::Input))
        })
        .await
    }

    pub(crate) async fn keep(&mut self) -> Outcome<Vec<Holding>> {
        let (artifacts, offered) =
            (self.shelf.store.artifacts(), std::mem::take(&mut self.offered));
        let put = move |bytes: Vec<u8>| {
            let was_there = artifacts.refresh(&locator_of(&bytes));
            // It is written even so, which mends a copy that is damaged.
            artifacts.put_synced(&bytes)?;
            Ok(if was_there { 0 } else { bytes.len() as u64 })
        };
        let added: u64 = blocking(move || offered.into_iter().map(put).sum()).await?;
        *self.used = Some(self.used() + added);
        Ok(std::mem::take(&mut self.held))
    }
}

impl Served {
    pub(crate) fn shelf(&self, team: &str) -> Outcome<Rc<Shelf>> {
        let team: Arc<str> = team.into();
        self.shelves.get(&team, || {
            let (host, store) = (self.station.host.clone(), self.station.store(&team)?);
            Ok(Shelf { team: team.clone(), host, store, used: Mutex::default() })
        })
    }

    /// The shelf that has an artifact for this team to read.
    async fn holder(&self, team: &str, what: &str, id: &Locator) -> Outcome<Rc<Shelf>> {
        let state = self.ledger.state().await?;
        let is_of_kind = |holding: &&Holding| holding.ties.is_some() == (what == "environment");
        let holding = state.holders(team, id).iter().rfind(is_of_kind);
        self.shelf(&holding.ok_or_else(|| unknown(what, id))?.team)
    }

    pub(crate) async fn artifact(
        &self,
        team: &str,
        what: &'static str,
        id: &str,
    ) -> Outcome<Vec<u8>> {
        let id = Locator(id.into());
        self.holder(team, what, &id).await?.read(what, &id).await
    }

    pub(crate) async fn log(&self, Artifact { id }: Artifact, call: &Call) -> Outcome<Content> {
        Ok(Content { content: encode(&self.artifact(&call.caller.tenant, "log", &id).await?) })
    }

    pub(crate) async fn environment(&self, input: Artifact, call: &Call) -> Outcome<Environment> {
        let id = Locator(input.id);
        self.holder(&call.caller.tenant, "environment", &id).await?;
        self.ledger
            .state()
            .await?
            .environment(id.clone())
            .ok_or_else(|| unknown("environment", &id))
    }

    pub(crate) async fn missing(&self, Artifact { id }: Artifact, call: &Call) -> Outcome<Chunks> {
        let missing = self.shelf(&call.caller.tenant)?.turn().await?.missing(&Locator(id)).await?;
        Ok(Chunks { chunk: missing.into_iter().map(|chunk| chunk.0).collect() })
    }

    /// Stores a bundle, and says how many chunks it held.
    pub(crate) async fn receive(&self, team: &str, bundle: Bytes) -> Outcome<usize> {
        let shelf = self.shelf(team)?;
        let mut turn = shelf.turn().await?;
        turn.admit(bundle.len(), "this environment")?;
        let (snapshots, length) = (shelf.store.snapshots(), bundle.len() as u64);
        let received = blocking(move || {
            snapshots.receive(&bundle).map_err(|error| match error.cause.contains("damaged") {
                true => ServiceError::input(error.cause),
                false => ServiceError::of(error.cause),
            })
        })
        .await;
        // Part of a bundle that was refused may have been stored.
        *turn.used = received.is_ok().then(|| turn.used() + length);
        received
    }

    /// The first of these chunks of an environment.
    pub(crate) async fn bundle(&self, team: &str, id: &str, wanted: Chunks) -> Outcome<Vec<u8>> {
        let id = Locator(id.into());
        let snapshots = self.holder(team, "environment", &id).await?.store.snapshots();
        blocking(move || {
            let damage = || damaged("environment", &id, Trouble::Stale);
            let own: HashSet<Locator> =
                snapshots.pieces(&id).map_err(damage())?.into_iter().collect();
            let wanted: Vec<Locator> = wanted.chunk.into_iter().map(Locator).collect();
            match wanted.iter().all(|chunk| own.contains(chunk)) {
                true => snapshots.bundle(&wanted).map_err(damage()),
                false => Err(Trouble::NotFound
                    .because(format!("a chunk that was asked for is no part of {id}"))),
            }
        })
        .await
    }

    /// Also removes uploads that no result names.
    pub(crate) async fn prune(&self, input: Pruning, call: &Call) -> Outcome<Pruned> {
        let team = &*call.caller.tenant;
        let shelf = self.shelf(team)?;
        let (mut turn, mut state) = (shelf.turn().await?, self.ledger.state().await?);
        let all = state.holdings.values().flatten();
        let own: HashMap<&Locator, &Holding> =
            all.filter(|one| one.team == team).map(|one| (&one.id, one)).collect();
        let pieces = state.hub.results(team, None, None, usize::MAX).map_err(refused)?;
        let newest = |artifact: fn(&Piece) -> &Option<Locator>, most: usize| {
            let mut newest = HashMap::<&str, HashSet<Locator>>::new();
            for piece in &pieces {
                let kept = newest.entry(&piece.component).or_default();
                let has_room = kept.len() < most;
                kept.extend(artifact(piece).clone().filter(|id| has_room && own.contains_key(id)));
            }
            newest.into_values().flatten().collect::<HashSet<Locator>>()
        };
        let (keep, with_logs) = (input.keep as usize, input.logs == Some(true));
        let environments = newest(|piece| &piece.environment, keep);
        let logs = &newest(|piece| &piece.log, usize::MAX)
            - &newest(|piece| &piece.log, if with_logs { keep } else { usize::MAX });
        let is_old = |one: &&Holding| match one.ties {
            Some(_) => !environments.contains(&one.id),
            None => logs.contains(&one.id),
        };
        let dropped: Vec<Holding> = own.into_values().filter(is_old).cloned().collect();
        let removed = dropped.len() as u64;
        self.ledger.drop_all(&mut state, dropped).await?;
        drop(state);
        *turn.used = None;
        let store = shelf.store.clone();
        let sweep = move || {
            logs.iter().try_for_each(|log| store.artifacts().remove_blob(log))?;
            store.snapshots().keep_only(&Vec::from_iter(environments))
        };
        blocking(move || sweep().map_err(|error| ServiceError::of(error.cause))).await?;
        drop(turn);
        Ok(Pruned { removed, bytes: shelf.turn().await?.used() })
    }
}
