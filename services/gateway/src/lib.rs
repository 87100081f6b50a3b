//! The Gateway: where tenants upload projects, start tasks and follow them, in SOAP, in JSON or
//! in the portal.
//!
//! It queues each task and hands it to its test method. A task is on disk before it is undertaken,
//! so one that a crash cut short is handed over again.

mod api;
mod client;
mod drive;
mod events;
mod messages;
mod methods;
mod operations;
mod portal;
mod results;
mod tasks;

use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use http::{Method, Uri};
use soapstone_host::{
    Call, Caller, Host, Peer, PerTenant, Request, Response, Service, Station, json,
};
use soapstone_protocol::{Outcome, Trouble};
use tokio::sync::{Mutex, Semaphore};

pub use client::{Client, Recorder};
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
    runner: Peer,
    methods: Methods,
    tenants: PerTenant<Tenant>,
    /// A task holds a permit while it runs, and they are given in turn.
    running: Semaphore,
    /// How many tasks may be queued or running.
    room: usize,
    /// The portal holds a permit while it reads a whole journal.
    reading: Semaphore,
    /// Held while a tenant's performance results change.
    recording: Mutex<()>,
}

impl Served {
    /// Takes up the tasks that had not ended.
    pub fn open(host: &Rc<Host>, runner: Peer, settings: &Settings) -> Outcome<Rc<Self>> {
        let gateway = Rc::new(Self {
            station: Station::open(host, "gateway", true)?,
            runner,
            methods: Methods::new(&settings.methods, host.settings.patience),
            tenants: PerTenant::default(),
            running: Semaphore::new(settings.max_running),
            room: settings.max_running + settings.max_queued,
            reading: Semaphore::new(2),
            recording: Mutex::default(),
        });
        let mut open = Vec::new();
        for name in gateway.station.tenants() {
            let tenant = gateway.tenant(&name.into())?;
            open.extend(
                tenant
                    .records()?
                    .into_iter()
                    .filter(|record| !record.has_ended())
                    .map(|record| (tenant.clone(), record)),
            );
        }
        // Those that were running come first, since they may hold wires.
        open.sort_by_key(|(_, record)| (record.is_queued(), record.created));
        open.into_iter().for_each(|(tenant, record)| gateway.resume(tenant, record));
        Ok(gateway)
    }

    fn tenant(&self, name: &Arc<str>) -> Outcome<Rc<Tenant>> {
        self.tenants.get(name, || Ok(Tenant::new(name.clone(), self.station.store(name)?)))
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
        match (request.method(), path) {
            (&Method::POST | &Method::DELETE, ["api", "results"]) => {
                self.change_results(self.station.store(&caller.tenant)?, request).await
            }
            (&Method::POST, ["api", operation]) => self.in_json(operation, caller, request).await,
            (&Method::GET, ["api", "tasks", task, "events"]) => {
                events::stream(&*self.tenant(&caller.tenant)?, task, request)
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

    fn tidy(&self) {
        self.tenants.all().iter().for_each(|tenant| tenant.forget_list());
    }

    fn peers(&self) -> Vec<&Peer> {
        vec![&self.runner]
    }
}
