//! [`Station`]: one service's place in a host, with its store, its back end and its outbox.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use soapstone_protocol::{Outcome, ServiceError};
use soapstone_store::{Backend, Store, Worth};

use crate::outbox::Outbox;
use crate::{Host, Library, telemetry};

/// How often the store is searched for what has expired, at most, and how long a cache keeps a run.
const SWEEP: Duration = Duration::from_secs(3600);

pub struct Station {
    pub name: &'static str,
    pub host: Rc<Host>,
    /// Tenants may call it with their own keys.
    pub(crate) is_public: bool,
    pub(crate) store: Store,
    /// The view of no tenant.
    pub backend: Backend,
    /// Its store only holds copies of what is in NATS.
    pub(crate) is_cache: bool,
    pub(crate) outbox: Outbox,
    /// Uploads under a quota take turns, so that two cannot both have the last room.
    pub(crate) uploading: tokio::sync::Mutex<()>,
    swept: Cell<Option<Instant>>,
}

impl Station {
    /// For a service whose store is its own, whatever the back end, and that can do without it.
    pub fn open(host: &Rc<Host>, name: &'static str, is_public: bool) -> Outcome<Rc<Self>> {
        Self::new(host, name, is_public, Some(Worth::Work))
    }

    /// For a public service whose store is the only copy of its tenants' records.
    pub fn keeping(host: &Rc<Host>, name: &'static str) -> Outcome<Rc<Self>> {
        Self::new(host, name, true, Some(Worth::Records))
    }

    /// For a service that keeps all its state in the back end, so that any replica can stand in.
    pub fn replica(host: &Rc<Host>, name: &'static str, is_public: bool) -> Outcome<Rc<Self>> {
        let worth = if is_public { Worth::Records } else { Worth::Work };
        Self::new(host, name, is_public, host.settings.nats.is_none().then_some(worth))
    }

    /// A store with no `worth` is a cache of NATS.
    fn new(
        host: &Rc<Host>,
        name: &'static str,
        is_public: bool,
        worth: Option<Worth>,
    ) -> Outcome<Rc<Self>> {
        let state = &host.settings.state;
        Store::create(state)?;
        let warn = |text: &str| telemetry::log("warn", "store", text, json!({}));
        let store = match worth {
            None => Store::cache(state.join(format!("{name}-cache")))?,
            Some(worth) => Store::create(state.join(name))?.warning(warn).owned(worth)?,
        };
        let backend = match &host.settings.nats {
            Some(link) => Backend::nats(store, link)?,
            None => Backend::embedded(store, host.settings.lease)?,
        };
        let station = Rc::new(Self {
            name,
            host: host.clone(),
            is_public,
            store: backend.store().clone(),
            backend,
            is_cache: worth.is_none(),
            outbox: Outbox::default(),
            uploading: ().into(),
            swept: Cell::default(),
        });
        station.join(name);
        if station.backend.is_shared() {
            tokio::task::spawn_local(station.clone().watch_backend());
        }
        Ok(station)
    }

    pub fn store(&self, tenant: &str) -> Outcome<Store> {
        Ok(self.store.tenant(tenant)?)
    }

    /// For records that are no one tenant's. They never expire, and their keys start with a capital.
    pub fn shared(&self) -> &Store {
        &self.store
    }

    pub fn backend(&self, tenant: &str) -> Outcome<Backend> {
        self.backend.tenant(tenant)
    }

    /// Lets the other services find it in a group.
    pub fn join(&self, group: &str) {
        self.backend.join(group, self.host.own.as_ref().map(|own| format!("{own}/{}", self.name)));
    }

    /// Says in the log when NATS goes away, and when it is back.
    async fn watch_backend(self: Rc<Self>) {
        let mut outage = None;
        while !self.host.is_stopping() {
            let cause = self.backend.ready().await.err().map(|error| error.message);
            match (&outage, &cause) {
                (Some(_), None) => self.log("info", "NATS is back", json!({})),
                (old, Some(_)) if *old != cause => {
                    self.log("warn", "waiting for NATS", json!({"cause": cause}))
                }
                _ => {}
            }
            outage = cause;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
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
        let (keep, store) = (self.host.settings.keep, self.store.clone());
        self.outbox.tidy(keep);
        if self.swept.get().is_some_and(|swept| swept.elapsed() < keep.min(SWEEP)) {
            return;
        }
        self.swept.set(Some(Instant::now()));
        let (backend, is_cache) = (self.backend.clone(), self.is_cache);
        let life = backend.lease().saturating_mul(10).max(SWEEP / 2);
        // What NATS does not let it remove now is removed the next time.
        tokio::task::spawn_local(async move { backend.sweep_holds(life).await });
        let sweep = move || {
            let expire = |tenant: &String| {
                let store = store.tenant(tenant)?;
                is_cache.then(|| store.expire_runs(SWEEP)).transpose()?;
                store.expire(keep)
            };
            // One tenant's trouble must not keep the others' from expiring.
            store.tenants().iter().map(expire).reduce(Result::and).unwrap_or(Ok(()))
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
