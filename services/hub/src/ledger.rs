//! [`Ledger`]: the hub's [`State`], and the journal that it is made from.
//!
//! A command's facts, notices and artifacts are one record. The state stays locked until that is
//! on disk, so no one is ever told what a crash could take back.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use soapstone_protocol::{Locator, Outcome, ServiceError, Trouble};
use soapstone_store::Store;
use soapstone_teams::{Command, Effects, Fact, Hub, Notice, Refusal, Settings, Time};
use tokio::sync::{Mutex, MutexGuard, watch};
use tokio::time::{Instant, timeout_at};

/// No tenant's name has a capital, so these keys are no tenant's.
const ENTRIES: &str = "Entry/";
const FORMAT: u32 = 1;

/// A contract, a log or an environment in a team's part of the store.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Holding {
    pub(crate) id: Locator,
    pub(crate) team: String,
    /// Only an environment has a list of these.
    pub(crate) ties: Option<Vec<String>>,
}

#[derive(Default, Serialize, Deserialize)]
struct Entry {
    time: Time,
    facts: Vec<Fact>,
    notices: Vec<Notice>,
    held: Vec<Holding>,
    dropped: Vec<Holding>,
}

pub(crate) struct State {
    pub(crate) hub: Hub,
    /// By team, in the order of their numbers.
    notices: HashMap<String, Vec<(Time, Notice)>>,
    pub(crate) holdings: HashMap<Locator, Vec<Holding>>,
    entries: usize,
    /// The hub has moved on, and the disk may not have.
    is_ahead: bool,
}

pub(crate) struct Ledger {
    store: Store,
    settings: Settings,
    state: Mutex<State>,
    changed: watch::Sender<()>,
}

pub(crate) fn now() -> Time {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as Time
}

pub(crate) fn refused(refusal: Refusal) -> ServiceError {
    match refusal {
        Refusal::Unknown(cause) => Trouble::NotFound.because(cause),
        Refusal::Forbidden(cause) => Trouble::Forbidden.because(cause),
        Refusal::Conflict(cause) => Trouble::Stale.because(cause),
        Refusal::Invalid(cause) => Trouble::Input.because(cause),
    }
}

impl State {
    fn read(store: &Store, settings: &Settings) -> Outcome<Self> {
        let about =
            |cause: String| ServiceError::of(format!("{}: {cause}", store.root().display()));
        let own = (FORMAT, soapstone_teams::FORMAT);
        match store.load::<(u32, u32)>("Format")?.pop() {
            Some(found) if found != own => {
                return Err(about("this hub's journal needs a newer Soapstone".into()));
            }
            Some(_) => {}
            None => store.save_for_ever("Format", &own)?,
        }
        let mut state = Self {
            hub: Hub::new(*settings),
            notices: HashMap::new(),
            holdings: HashMap::new(),
            entries: 0,
            is_ahead: false,
        };
        for mut entry in store.load::<Entry>(ENTRIES)? {
            let replayed = entry.facts.drain(..).try_for_each(|fact| state.hub.replay(fact));
            replayed.map_err(|cause| {
                about(format!("the entry {} cannot be replayed: {cause}", state.entries))
            })?;
            state.take_in(entry);
        }
        state.hub.resume(now());
        Ok(state)
    }

    fn take_in(&mut self, entry: Entry) {
        self.entries += 1;
        for notice in entry.notices {
            self.notices.entry(notice.team.clone()).or_default().push((entry.time, notice));
        }
        for holding in entry.held.iter().chain(&entry.dropped) {
            let others = self.holdings.entry(holding.id.clone()).or_default();
            others.retain(|other| other.team != holding.team);
        }
        for holding in entry.held {
            self.holdings.entry(holding.id.clone()).or_default().push(holding);
        }
    }

    pub(crate) fn notices(&self, team: &str) -> &[(Time, Notice)] {
        self.notices.get(team).map_or(&[], Vec::as_slice)
    }

    /// Those who have an artifact that this team may read. Its id is its hash, so any of them will do.
    pub(crate) fn holders(&self, team: &str, id: &Locator) -> &[Holding] {
        let holdings = self.holdings.get(id).filter(|_| self.hub.may_read(team, id));
        holdings.map_or(&[], Vec::as_slice)
    }

    /// The ties of an environment, unless it has been pruned.
    pub(crate) fn ties(&self, id: &Locator) -> Option<&[String]> {
        self.holdings.get(id)?.iter().find_map(|holding| holding.ties.as_deref())
    }
}

impl Ledger {
    pub(crate) fn open(store: Store, settings: Settings) -> Outcome<Self> {
        let state = State::read(&store, &settings)?.into();
        Ok(Self { store, settings, state, changed: watch::Sender::new(()) })
    }

    /// After a write that failed, the state is made again from what the disk does have.
    pub(crate) async fn state(&self) -> Outcome<MutexGuard<'_, State>> {
        let mut state = self.state.lock().await;
        if state.is_ahead {
            self.store.flush().await?;
            *state = State::read(&self.store, &self.settings)?;
        }
        Ok(state)
    }

    pub(crate) async fn handle(&self, team: &str, command: Command) -> Outcome<()> {
        self.handle_with(team, command, async || Ok(Vec::new())).await.map(drop)
    }

    /// `keep` stores the artifacts that the command names, once it is known to be taken. Gives
    /// whether anything changed.
    pub(crate) async fn handle_with(
        &self,
        team: &str,
        command: Command,
        keep: impl AsyncFnOnce() -> Outcome<Vec<Holding>>,
    ) -> Outcome<bool> {
        let mut state = self.state().await?;
        let effects = state.hub.handle(team, command, now()).map_err(refused)?;
        self.record(&mut state, effects, keep).await
    }

    /// Ends the leases that are due.
    pub(crate) async fn tick(&self) -> Outcome<()> {
        let mut state = self.state().await?;
        let effects = state.hub.tick(now());
        self.record(&mut state, effects, async || Ok(Vec::new())).await.map(drop)
    }

    async fn record(
        &self,
        state: &mut State,
        Effects { facts, notices }: Effects,
        keep: impl AsyncFnOnce() -> Outcome<Vec<Holding>>,
    ) -> Outcome<bool> {
        if facts.is_empty() && notices.is_empty() {
            return Ok(false);
        }
        state.is_ahead = true;
        let held = keep().await?;
        self.write(state, Entry { facts, notices, held, ..Entry::default() }).await.map(|()| true)
    }

    pub(crate) async fn drop_all(&self, state: &mut State, dropped: Vec<Holding>) -> Outcome<()> {
        if dropped.is_empty() {
            return Ok(());
        }
        state.is_ahead = true;
        self.write(state, Entry { dropped, ..Entry::default() }).await
    }

    async fn write(&self, state: &mut State, entry: Entry) -> Outcome<()> {
        let entry = Entry { time: now(), ..entry };
        self.store.save_for_ever(&format!("{ENTRIES}{:020}", state.entries), &entry)?;
        self.store.flush().await?;
        state.take_in(entry);
        state.is_ahead = false;
        self.changed.send_replace(());
        Ok(())
    }

    /// Looks after each change until the answer is final, and gives the last one.
    pub(crate) async fn until<T>(
        &self,
        patience: Duration,
        look: impl Fn(&State) -> Outcome<T>,
        is_final: impl Fn(&T) -> bool,
    ) -> Outcome<T> {
        let (deadline, mut changes) = (Instant::now() + patience, self.changed.subscribe());
        loop {
            let found = look(&*self.state().await?)?;
            if is_final(&found) || timeout_at(deadline, changes.changed()).await.is_err() {
                return Ok(found);
            }
        }
    }
}
