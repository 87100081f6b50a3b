//! The hub: where teams publish versions, share results and environments, and are given what to test.
//!
//! `soapstone_teams` decides everything. This service keeps its facts, holds the artifacts that
//! they name, and carries its notices. A team is a tenant. A team's own side is here too: its
//! [`TeamFile`], the [`Client`] and the [`Agent`].

mod agent;
mod api;
mod benchmark;
mod chores;
mod client;
mod contracts;
mod ledger;
pub mod messages;
mod notices;
mod operations;
mod releases;
mod shelf;
mod signature;
mod tags;
mod team_file;
mod views;
mod watching;

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use http::Method;
use soapstone_host::api::read;
use soapstone_host::{
    Call, Caller, Host, PerTenant, Request, Response, Service, Station, json, whole,
};
use soapstone_protocol::{Outcome, ServiceError, Trouble};
use tokio::sync::{OnceCell, Semaphore};

pub use agent::{Agent, Home};
use chores::Chores;
pub use client::Client;
use ledger::Ledger;
pub use team_file::{TEAM_FILE, TeamFile};

/// How many watches a team may have, and how many replies that are pending.
const MOST_CHORES: usize = 1000;

#[derive(Debug, Clone)]
pub struct Settings {
    /// An agent that is silent for so long loses its work.
    pub lease: Duration,
    /// The time of the operator's benchmark suite on the machine that teams are compared with.
    pub benchmark: Option<Duration>,
}

pub struct Served {
    station: Rc<Station>,
    settings: Settings,
    ledger: Ledger,
    shelves: PerTenant<shelf::Shelf>,
    watches: Chores<watching::Watching>,
    hooks: Chores<notices::Hook>,
    /// A watch holds a permit while it fetches.
    looking: Semaphore,
    client: soapstone_transport::Client,
    /// The time of the benchmark that is built in.
    built_in: OnceCell<Duration>,
}

fn nothing() -> ServiceError {
    Trouble::NotFound.because("there is nothing here; see the hub's soap?wsdl and api/openapi.json")
}

impl Served {
    /// Replays the journal, and takes up the leases, the watches and the webhooks.
    pub fn open(host: &Rc<Host>, settings: Settings) -> Outcome<Rc<Self>> {
        let station = Station::keeping(host, "hub")?;
        let lease = settings.lease.as_millis() as u64;
        let rules = soapstone_teams::Settings { lease, ..Default::default() };
        let hub = Rc::new(Self {
            ledger: Ledger::open(station.shared().clone(), rules)?,
            station,
            settings,
            shelves: PerTenant::default(),
            watches: Chores::default(),
            hooks: Chores::default(),
            looking: Semaphore::new(4),
            client: soapstone_transport::Client::default(),
            built_in: OnceCell::new(),
        });
        hub.watches.resume(&hub.station)?.into_iter().for_each(|watch| hub.keep_watching(watch));
        hub.hooks.resume(&hub.station)?.into_iter().for_each(|hook| hub.keep_sending(hook));
        tokio::task::spawn_local(hub.clone().keep_time());
        Ok(hub)
    }

    async fn keep_time(self: Rc<Self>) {
        loop {
            tokio::time::sleep((self.settings.lease / 8).min(Duration::from_secs(1))).await;
            if let Err(error) = self.ledger.tick().await {
                let fields = serde_json::json!({"cause": error.message});
                self.station.log("error", "could not write the journal", fields);
            }
        }
    }
}

#[async_trait(?Send)]
impl Service for Served {
    fn station(&self) -> &Rc<Station> {
        &self.station
    }

    async fn soap(self: Rc<Self>, call: Call) -> Outcome<String> {
        self.dispatch(call).await
    }

    async fn http(
        self: Rc<Self>,
        caller: Caller,
        path: &[&str],
        request: &Request,
    ) -> Outcome<Response> {
        let team = caller.tenant.clone();
        client::check_team(&team, request)?;
        Ok(match (request.method(), path) {
            (&Method::POST, ["api", "chunks"]) => {
                json(&self.receive(&team, request.body().clone()).await?)
            }
            (&Method::POST, ["api", operation]) => self.in_json(operation, caller, request).await?,
            (&Method::POST, ["api", "environments", id]) => whole(
                "application/octet-stream",
                self.bundle(&team, id, read(request.body())?).await?,
            ),
            (&Method::GET, ["api", "artifacts", id]) => {
                whole("text/plain; charset=utf-8", self.artifact(&team, "log", id).await?)
            }
            (&Method::GET, ["api", "overview"]) => {
                json(&self.ledger.state().await?.hub.overview(&team))
            }
            _ => return Err(nothing()),
        })
    }

    fn public(&self, path: &[&str]) -> Option<Response> {
        (path == ["api", "openapi.json"]).then(|| json(&api::document()))
    }

    /// The hub has no use for uploaded files, which would be room beside a team's quota.
    async fn page(self: Rc<Self>, path: &[&str], _: &Request) -> Option<Outcome<Response>> {
        (path.first() == Some(&"files")).then(|| Err(nothing()))
    }
}
