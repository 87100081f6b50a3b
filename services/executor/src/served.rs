//! The Executor behind its contract. It notes each batch on disk before it sends any of it, so that
//! no crash and no repeated request can make it send a stimulus twice.

use std::rc::Rc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use soapstone_host::{Call, Host, Library, PerTenant, Service, Station};
use soapstone_protocol::wire::{
    AbortExec, Exchange, ExecIn, ExecInitOut, ExecOut, InitExec, Nothing, RequestExec, numbers_in,
};
use soapstone_protocol::{
    Executor, InitTestExec, Locator, Outcome, RequestTestExec, ServiceError, TestExecOutcome,
    Trouble, Uuid,
};

use crate::ExecutorService;

pub struct Served {
    station: Rc<Station>,
    tenants: PerTenant<ExecutorService<Library>>,
}

/// A session's latest batch.
#[derive(Serialize, Deserialize)]
struct Intent {
    cycle: u64,
    /// `None` while it may be in flight.
    results: Option<Locator>,
}

impl Served {
    pub fn open(host: &Rc<Host>) -> Outcome<Self> {
        Ok(Self { station: Station::open(host, "executor", false)?, tenants: PerTenant::default() })
    }
}

impl ExecutorService<Library> {
    async fn once(&self, session: Uuid, input: ExecIn) -> Outcome<Locator> {
        let (cycle, samples, key) =
            (input.cycle, numbers_in(input.samples.as_deref())?, format!("intent/{session}"));
        let (run, is_recall) = (self.store.run(session), input.recall == Some(true));
        let (was_begun, may_be_sent) = match self.store.load::<Intent>(&key)?.pop() {
            Some(latest) if latest.cycle > cycle => {
                return Err(ServiceError::stale(cycle, latest.cycle));
            }
            Some(Intent { cycle: latest, results: Some(results) })
                if latest == cycle && run.refresh(&results) =>
            {
                return Ok(results);
            }
            Some(latest) => (latest.cycle == cycle, latest.cycle == cycle),
            // A store that was lost has no word of any batch.
            None => (false, is_recall),
        };
        if self.session(session)?.idle.get().is_none() {
            return Err(Trouble::Busy.because("the task's last batch is still running"));
        }
        if !was_begun {
            self.store.save(&key, &Intent { cycle, results: None })?;
            self.store.flush().await?;
        }
        let outcome = match is_recall && !may_be_sent {
            true => TestExecOutcome::default(),
            false => {
                self.request(RequestTestExec { session, cycle, samples, recall: may_be_sent })
                    .await?
            }
        };
        let results = run.put(|out| Ok(serde_json::to_writer(out, &outcome)?))?;
        self.store.save(&key, &Intent { cycle, results: Some(results.clone()) })?;
        self.store.flush().await?;
        Ok(results)
    }
}

#[async_trait(?Send)]
impl Service for Served {
    fn station(&self) -> &Rc<Station> {
        &self.station
    }

    async fn soap(self: Rc<Self>, call: Call) -> Outcome<String> {
        let (station, tenant) = (&self.station, call.caller.tenant.clone());
        let executor = self.tenants.get(&tenant, || {
            Ok(ExecutorService {
                is_alone: false,
                ..ExecutorService::new(station.library(&tenant)?.guarded(), station.store(&tenant)?)
            })
        })?;
        match &*call.content.operation.clone() {
            InitExec::OPERATION => station.undertake::<InitExec, _>(call, |session, input| {
                let (cycle, jobs) = (input.cycle, input.jobs.unwrap_or(1).into());
                let request = InitTestExec { session, cycle, project: input.project, jobs };
                Ok(async move { executor.init(request).await.map(|()| ExecInitOut { cycle }) })
            }),
            RequestExec::OPERATION => {
                station.undertake::<RequestExec, _>(call, |session, input| {
                    let cycle = Some(input.cycle);
                    Ok(async move {
                        executor
                            .once(session, input)
                            .await
                            .map(|results| ExecOut { cycle, results: results.0 })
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

    /// A session whose Runner is gone gives up its wires. If the Runner comes back, it starts it again.
    fn tidy(&self) {
        let patience = self.station.host.settings.patience;
        for executor in self.tenants.all() {
            executor.sessions.borrow_mut().retain(|_, session| {
                session.idle.get().is_none_or(|since| since.elapsed() < patience)
            });
            executor.waiting.borrow_mut().retain(|_, (_, since)| since.elapsed() < patience);
        }
    }

    fn hurry(&self) {
        for executor in self.tenants.all() {
            executor.sessions.borrow().values().for_each(|session| session.engine.abort());
        }
    }
}
