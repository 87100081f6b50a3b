//! [`Station`]: one service's place in a host, with its store and its outbox.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use soapstone_protocol::{Outcome, ServiceError};
use soapstone_store::Store;

use crate::outbox::Outbox;
use crate::{Host, Library, telemetry};

/// How often the store is searched for what has expired, at most.
const SWEEP: Duration = Duration::from_secs(3600);

pub struct Station {
    pub name: &'static str,
    pub host: Rc<Host>,
    /// Tenants may call it with their own keys.
    pub(crate) is_public: bool,
    pub(crate) store: Store,
    pub(crate) outbox: Outbox,
    /// Uploads under a quota take turns, so that two cannot both have the last room.
    pub(crate) uploading: tokio::sync::Mutex<()>,
    swept: Cell<Option<Instant>>,
}

impl Station {
    pub fn open(host: &Rc<Host>, name: &'static str, is_public: bool) -> Outcome<Rc<Self>> {
        Store::create(&host.settings.state)?;
        let store = Store::own(host.settings.state.join(name))?;
        Ok(Rc::new(Self {
            name,
            host: host.clone(),
            is_public,
            store,
            outbox: Outbox::default(),
            uploading: ().into(),
            swept: Cell::default(),
        }))
    }

    pub fn store(&self, tenant: &str) -> Outcome<Store> {
        Ok(self.store.tenant(tenant)?)
    }

    pub fn tenants(&self) -> Vec<String> {
        self.store.tenants()
    }

    pub fn library(&self, tenant: &str) -> Outcome<Library> {
        Ok(Library::new(self.store(tenant)?, self.host.settings.guard.clone()))
    }

    /// Writes a line of JSON to standard error. `fields` is an object.
    pub fn log(&self, level: &str, message: &str, fields: Value) {
        telemetry::log(level, self.name, message, fields);
    }

    pub(crate) async fn tidy(&self) {
        self.outbox.tidy();
        let (keep, store) = (self.host.settings.keep, self.store.clone());
        if self.swept.get().is_some_and(|swept| swept.elapsed() < keep.min(SWEEP)) {
            return;
        }
        self.swept.set(Some(Instant::now()));
        let sweep = move || {
            store.tenants().iter().try_for_each(|tenant| store.tenant(tenant)?.expire(keep))
        };
        let swept = tokio::task::spawn_blocking(sweep).await.map_err(ServiceError::of);
        if let Err(error) = swept.and_then(|swept| Ok(swept?)) {
            self.log("error", "could not remove what has expired", json!({"cause": error.message}));
        }
    }
}

/// What a service keeps apart for each tenant.
pub struct PerTenant<T>(RefCell<HashMap<Arc<str>, Rc<T>>>);

impl<T> Default for PerTenant<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T> PerTenant<T> {
    pub fn get(&self, tenant: &Arc<str>, make: impl FnOnce() -> Outcome<T>) -> Outcome<Rc<T>> {
        if let Some(known) = self.0.borrow().get(tenant) {
            return Ok(known.clone());
        }
        let made = Rc::new(make()?);
        self.0.borrow_mut().insert(tenant.clone(), made.clone());
        Ok(made)
    }

    pub fn all(&self) -> Vec<Rc<T>> {
        self.0.borrow().values().cloned().collect()
    }
}
