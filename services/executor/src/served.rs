//! The Executor behind its contract, as a member of its pool.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use soapstone_host::{
    Call, Caller, Host, Library, PerTenant, Request, Response, Service, Station, json, parameter,
};
use soapstone_project::Needs;
use soapstone_protocol::wire::{
    AbortExec, Card, Exchange, ExecInitIn, ExecInitOut, ExecOut, Head, InitExec, Nothing,
    RequestExec,
};
use soapstone_protocol::{Executor, InitTestExec, Outcome, Trouble, Uuid};
use tokio::time::{sleep, timeout};

use crate::lease::{Leases, Tenure};
use crate::{ExecutorService, RETRY};

/// How long an Executor that is to stop waits for its sessions to move, and then for their teardown.
const HANDOVER: Duration = Duration::from_secs(4);

/// The pool that an Executor belongs to.
#[derive(Debug, Clone)]
pub struct Pool {
    pub name: String,
    /// Those who may use it. Empty if all may.
    pub tenants: Vec<String>,
}

pub struct Served {
    station: Rc<Station>,
    pool: Pool,
    tenants: PerTenant<ExecutorService<Library>>,
    leases: Leases,
    is_leaving: Cell<bool>,
}

impl Served {
    pub fn open(host: &Rc<Host>, pool: Pool) -> Outcome<Self> {
        Ok(Self {
            station: Station::open(host, "executor", false)?,
            pool,
            tenants: PerTenant::default(),
            leases: Leases::new(),
            is_leaving: Cell::new(false),
        })
    }

    fn executor(&self, tenant: &Arc<str>) -> Outcome<Rc<ExecutorService<Library>>> {
        self.tenants.get(tenant, || {
            let (library, store) = (self.station.library(tenant)?, self.station.store(tenant)?);
            Ok(ExecutorService {
                is_alone: false,
                ..ExecutorService::new(library.guarded(), store)
            })
        })
    }

    fn card(&self) -> Card {
        Card {
            pool: self.pool.name.clone(),
            tenants: self.pool.tenants.clone(),
            sessions: self.leases.held(),
            leaving: self.is_leaving.get(),
            clock: self.leases.clock(),
        }
    }

    async fn init(&self, tenant: Arc<str>, session: Uuid, input: ExecInitIn) -> Outcome<()> {
        self.card().admits(&tenant)?;
        let (executor, ExecInitIn { cycle, project, jobs, seat, unsure }) =
            (self.executor(&tenant)?, input);
        // The wires and the state of a session whose Runner has gone are free for one that waits.
        let wanted =
            executor.waiting.borrow().get(&session).map(|(it, _)| Needs::of(it).exclusive());
        for (wanted, other) in
            wanted.iter().flat_map(|it| std::iter::repeat(it).zip(self.tenants.all()))
        {
            other.evict(|it| {
                it.has_lapsed() && !Needs::of(&it.project).exclusive().is_disjoint(wanted)
            });
        }
        let tenure = seat.map(|seat| Tenure {
            seat,
            lease: self.leases.of((tenant, session, seat)),
            evicted: Default::default(),
        });
        let request = InitTestExec { session, cycle, project, jobs: jobs.unwrap_or(1).into() };
        executor.open(request, tenure).await?;
        if unsure == Some(true) {
            executor.session(session)?.engine.doubt_wires();
        }
        cycle.map_or(Ok(()), |cycle| executor.begin(session, cycle))
    }
}

#[async_trait(?Send)]
impl Service for Served {
    fn station(&self) -> &Rc<Station> {
        &self.station
    }

    async fn soap(self: Rc<Self>, call: Call) -> Outcome<String> {
        let (station, tenant) = (self.station.clone(), call.caller.tenant.clone());
        let executor = self.executor(&tenant)?;
        match &*call.content.operation.clone() {
            InitExec::OPERATION => station.undertake::<InitExec, _>(call, |session, input| {
                let ready = ExecInitOut { cycle: input.cycle };
                Ok(async move { self.init(tenant, session, input).await.map(|()| ready) })
            }),
            RequestExec::OPERATION => {
                station.undertake::<RequestExec, _>(call, |session, input| {
                    let cycle = Some(input.cycle);
                    Ok(async move {
                        let results = executor.once(session, input).await?.0;
                        Ok(ExecOut {
                            cycle,
                            results,
                            leaving: self.is_leaving.get().then_some(true),
                        })
                    })
                })
            }
            AbortExec::OPERATION => station.undertake::<AbortExec, _>(call, |session, _| {
                Ok(async move { executor.abort(session).await.map(|()| Nothing {}) })
            }),
            "pollTestExecOutcome" => station.polled::<RequestExec>(call).await,
            _ => station.not_provided(&call),
        }
    }

    /// Its card; the renewal of a lease for some `millis` from a reading of its `clock`; and how a
    /// load test stands.
    async fn http(
        self: Rc<Self>,
        caller: Caller,
        path: &[&str],
        request: &Request,
    ) -> Outcome<Response> {
        match (request.method().as_str(), path) {
            ("GET", ["card"]) => Ok(json(&self.card())),
            ("PUT", ["leases", task, seat]) if let Ok(seat) = seat.parse() => {
                let [clock, millis] =
                    ["clock", "millis"].map(|name| parameter(request, name).unwrap_or(0));
                let key = (caller.tenant, Head::session(task), seat);
                self.leases.renew(key, clock, Duration::from_millis(millis));
                Ok(json(&self.card()))
            }
            ("GET", ["loads", task]) => {
                let session = self.executor(&caller.tenant)?.session(Head::session(task))?;
                Ok(json(&session.beat.borrow().clone()))
            }
            _ => Err(Trouble::NotFound.because("there is nothing here")),
        }
    }

    /// A session whose Runner is gone gives up its wires. If the Runner comes back, it starts it again.
    fn tidy(&self) {
        let patience = self.station.host.settings.patience;
        for executor in self.tenants.all() {
            executor.evict(|session| match &session.tenure {
                Some(tenure) => !tenure.lease.held_within(patience),
                None => session.idle.get().is_some_and(|since| since.elapsed() >= patience),
            });
            executor.waiting.borrow_mut().retain(|_, (_, since)| since.elapsed() < patience);
        }
        self.leases.tidy();
    }

    /// Lets the Runners take their verdicts, and move their sessions to other Executors.
    async fn drain(&self) {
        self.is_leaving.set(true);
        let moved = async || {
            while self.leases.held() > 0 {
                sleep(RETRY).await;
            }
        };
        if timeout(HANDOVER, moved()).await.is_err() {
            self.hurry();
            timeout(HANDOVER, moved()).await.ok();
        }
    }

    fn hurry(&self) {
        for executor in self.tenants.all() {
            executor.sessions.borrow().values().for_each(|session| session.engine.abort());
        }
    }
}
