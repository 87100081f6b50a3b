//! [`Chores`]: what the hub keeps doing for teams, each with a record that outlasts a restart.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use soapstone_host::Station;
use soapstone_protocol::Outcome;
use soapstone_protocol::wire::carriable;
use soapstone_store::Store;

use crate::messages::Hitch;

pub(crate) trait Record: Clone + Serialize + DeserializeOwned {
    const KIND: &'static str;

    /// No other record of its team has it.
    fn name(&self) -> String;

    /// What it is called where it has trouble. It holds no secret.
    fn subject(&self) -> String;
}

pub(crate) struct Chore<R> {
    pub(crate) team: String,
    pub(crate) record: RefCell<R>,
    key: String,
    store: Store,
    /// Its task is never aborted, since it may be writing to the ledger. It ends when it sees this.
    is_over: Cell<bool>,
    trouble: RefCell<Option<String>>,
}

type ByKey<R> = BTreeMap<String, Rc<Chore<R>>>;

/// By team.
pub(crate) struct Chores<R>(RefCell<BTreeMap<String, ByKey<R>>>);

impl<R> Default for Chores<R> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<R: Record> Chore<R> {
    pub(crate) fn goes_on(&self) -> bool {
        !self.is_over.get()
    }

    pub(crate) fn change(&self, change: impl FnOnce(&mut R)) -> Outcome<()> {
        change(&mut self.record.borrow_mut());
        match self.goes_on() {
            true => Ok(self.store.save_for_ever(&self.key, &*self.record.borrow())?),
            false => Ok(()),
        }
    }

    /// Remembers how its last attempt went, and logs a new kind of trouble.
    pub(crate) fn note(&self, station: &Station, attempt: &Outcome<()>) {
        let cause = attempt.as_ref().err().map(|error| carriable(&error.message));
        if self.trouble.replace(cause.clone()) != cause && cause.is_some() {
            let subject = self.record.borrow().subject();
            let fields = json!({"tenant": self.team, "subject": subject, "cause": cause});
            station.log("warn", "will try again", fields);
        }
    }
}

impl<R: Record> Chores<R> {
    /// Those that the store has.
    pub(crate) fn resume(&self, station: &Station) -> Outcome<Vec<Rc<Chore<R>>>> {
        let mut resumed = Vec::new();
        for team in station.tenants() {
            for record in station.store(&team)?.load(&format!("{}/", R::KIND))? {
                resumed.push(self.add(station, &team, record)?);
            }
        }
        Ok(resumed)
    }

    /// It takes the place of one with its name, and is safe once the store is flushed.
    pub(crate) fn add(&self, station: &Station, team: &str, record: R) -> Outcome<Rc<Chore<R>>> {
        let chore = Rc::new(Chore {
            team: team.into(),
            key: format!("{}/{}/", R::KIND, record.name()),
            record: record.into(),
            store: station.store(team)?,
            is_over: Cell::new(false),
            trouble: RefCell::default(),
        });
        chore.change(|_| {})?;
        let mut all = self.0.borrow_mut();
        let replaced = all.entry(team.into()).or_default().insert(chore.key.clone(), chore.clone());
        replaced.inspect(|old| old.is_over.set(true));
        Ok(chore)
    }

    pub(crate) fn end(&self, chore: &Chore<R>) -> Outcome<()> {
        if !chore.is_over.replace(true) {
            self.0.borrow_mut().get_mut(&chore.team).map(|own| own.remove(&chore.key));
            chore.store.forget(&chore.key)?;
        }
        Ok(())
    }

    pub(crate) fn of(&self, team: &str) -> Vec<Rc<Chore<R>>> {
        self.0.borrow().get(team).into_iter().flat_map(BTreeMap::values).cloned().collect()
    }

    pub(crate) fn hitches(&self, team: &str) -> Vec<Hitch> {
        let hitch = |chore: Rc<Chore<R>>| {
            let cause = chore.trouble.borrow().clone()?;
            Some(Hitch { subject: chore.record.borrow().subject(), cause })
        };
        self.of(team).into_iter().filter_map(hitch).collect()
    }
}
