//! The Gateway: where tenants upload projects, start tasks and follow them, in SOAP, in JSON or
//! in the portal.
//!
//! It queues each task and hands it to its test method. A task is in the back end before it is
//! undertaken, so one that a crash cut short is handed over again, by this replica or by another.

mod api;
mod client;
mod drive;
mod events;
mod listing;
mod matrix;
mod matrix_calls;
mod matrix_client;
mod messages;
mod methods;
mod operations;
mod portal;
mod queue;
mod results;
mod runners;
mod secrets;
mod spread;
mod tasks;
mod upkeep;
mod usage;

use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use http::{Method, Uri};
use soapstone_host::{
    Call, Caller, Host, Peer, PerTenant, Request, Response, Service, Station, json,
};
use soapstone_protocol::{Outcome, Trouble};
use soapstone_store::Change;
use tokio::sync::{Mutex, Notify, OnceCell, Semaphore};

pub use client::{Client, Recorder};
pub use matrix::{MatrixFile, MatrixInput};
pub use matrix_client::MatrixEnd;
use methods::Methods;
use tasks::Tenant;

#[derive(Debug, Clone)]
pub struct Settings {
    /// Where outside test methods take their requests.
    pub methods: Vec<Uri>,
    pub max_running: usize,
    pub max_queued: usize,
}

pub struct Served {
    station: Rc<Station>,
    /// `None` if Runners are found through the back end.
    runner: Option<Peer>,
    /// The portal asks it for what each tenant may see. Nothing else needs it.
    hub: Peer,
    loads: runners::Loads,
    methods: Methods,
    desks: matrix_calls::Desks,
    tenants: PerTenant<Tenant>,
    /// A task holds a permit while this replica drives it.
    running: Arc<Semaphore>,
    /// A task has been queued.
    queued: Notify,
    restored: OnceCell<Option<SystemTime>>,
    /// How many tasks may be queued or running.
    room: usize,
    /// The portal holds a permit while it reads a whole journal.
    reading: Semaphore,
    rendered: portal::Rendered,
    /// Held while a tenant's performance results change.
    recording: Mutex<()>,
}

impl Served {
    /// Takes up the tasks that had not ended.
    pub fn open(
        host: &Rc<Host>,
        runner: Option<Peer>,
        hub: Peer,
        settings: &Settings,
    ) -> Outcome<Rc<Self>> {
        let gateway = Rc::new(Self {
            station: Station::replica(host, "gateway", true)?,
            runner,
            hub,
            loads: runners::Loads::default(),
            methods: Methods::new(&settings.methods, host.settings.patience),
            desks: matrix_calls::Desks::default(),
            tenants: PerTenant::default(),
            running: Semaphore::new(settings.max_running).into(),
            queued: Notify::new(),
            restored: OnceCell::new(),
            room: settings.max_running + settings.max_queued,
            reading: Semaphore::new(2),
            rendered: portal::Rendered::default(),
            recording: Mutex::default(),
        });
        for name in gateway.station.tenants() {
            let tenant = gateway.tenant(&name.into())?;
            tenant.records()?.into_iter().for_each(|record| tenant.note(record));
        }
        let follower = gateway.clone();
        gateway.station.backend.follow(move |change| follower.note(change));
        tokio::task::spawn_local(gateway.clone().work());
        tokio::task::spawn_local(gateway.clone().keep_up());
        Ok(gateway)
    }

    fn tenant(&self, name: &Arc<str>) -> Outcome<Rc<Tenant>> {
        self.tenants.get(name, || Ok(Tenant::new(name.clone(), self.station.backend(name)?)))
    }

    /// Takes up what this replica or another has written.
    fn note(&self, change: Change<'_>) {
        let noted = self.tenant(&change.tenant.into()).and_then(|tenant| tenant.take_up(change));
        match noted {
            Ok(true) => self.queued.notify_one(),
            Ok(false) => {}
            Err(error) => {
                let fields = serde_json::json!({"tenant": change.tenant, "cause": error.message});
                self.station.log("error", "a record cannot be read", fields);
            }
        }
    }

    /// When the back end was last restored. No service runs during that.
    async fn restored(&self) -> Outcome<Option<SystemTime>> {
        self.restored.get_or_try_init(|| self.station.backend.restored()).await.copied()
    }
}

#[async_trait(?Send)]
impl Service for Served {
    fn station(&self) -> &Rc<Station> {
        &self.station
    }

    async fn soap(self: Rc<Self>, call: Call) -> Outcome<String> {
        self.in_xml(call).await
    }

    async fn http(
        self: Rc<Self>,
        caller: Caller,
        path: &[&str],
        request: &Request,
    ) -> Outcome<Response> {
        self.station.backend.catch_up().await?;
        match (request.method(), path) {
            (&Method::POST | &Method::DELETE, ["api", "results"]) => {
                self.change_results(self.station.backend(&caller.tenant)?, request).await
            }
            (&Method::GET, ["api", "matrix"]) => {
                self.matrix_listing(&*self.tenant(&caller.tenant)?)
            }
            (&Method::POST, ["api", "matrix", task]) => {
                self.matrix_call(&*self.tenant(&caller.tenant)?, task, request.body()).await
            }
            (&Method::POST, ["api", operation]) => self.in_json(operation, caller, request).await,
            (&Method::GET, ["api", "tasks", task, "events"]) => {
                events::stream(&*self.tenant(&caller.tenant)?, task, request).await
            }
            _ => Err(Trouble::NotFound
                .because("there is nothing here; see /docs, /soap?wsdl and /api/openapi.json")),
        }
    }

    fn public(&self, path: &[&str]) -> Option<Response> {
        (path == ["api", "openapi.json"]).then(|| json(&api::document()))
    }

    async fn page(self: Rc<Self>, path: &[&str], request: &Request) -> Option<Outcome<Response>> {
        portal::answer(&self, path, request).await
    }

    async fn lacking(&self) -> Vec<&'static str> {
        let has_runner = match &self.runner {
            Some(runner) => Box::pin(runner.is_ready()).await,
            None => self.station.backend.members("runner").await.is_ok_and(|all| !all.is_empty()),
        };
        if has_runner { Vec::new() } else { vec!["runner"] }
    }

    async fn hand_over(&self) {
        self.give_leases_back().await;
    }
}
