//! Notes each batch on disk before any of it is sent, so that no crash and no repeated request can
//! make the Executor send a stimulus twice.

use std::future::pending;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use soapstone_host::Library;
use soapstone_load::{Driven, Load, Share};
use soapstone_protocol::wire::{ExecIn, LoadShare, numbers_in};
use soapstone_protocol::{
    Executor, Locator, Outcome, RequestTestExec, ServiceError, TestExecOutcome, Uuid,
};

use crate::session::Session;
use crate::{ExecutorService, still_running};

/// A session's latest batch.
#[derive(Serialize, Deserialize)]
struct Intent {
    cycle: u64,
    /// `None` while it may be in flight.
    results: Option<Locator>,
    /// It was dropped, and its state has not been reset since.
    #[serde(default)]
    is_untidy: bool,
}

impl ExecutorService<Library> {
    /// Notes that this store knows of every batch after a cycle, unless it knows of earlier ones.
    pub(crate) fn begin(&self, session: Uuid, cycle: u64) -> Outcome<()> {
        if self.since(session)?.is_none() {
            self.store.save(&format!("since/{session}"), &cycle)?;
        }
        Ok(())
    }

    fn since(&self, session: Uuid) -> Outcome<Option<u64>> {
        Ok(self.store.load(&format!("since/{session}"))?.pop())
    }

    async fn note(&self, session: Uuid, intent: Intent) -> Outcome<()> {
        self.store.save(&format!("intent/{session}"), &intent)?;
        Ok(self.store.flush().await?)
    }

    pub(crate) async fn once(&self, id: Uuid, input: ExecIn) -> Outcome<Locator> {
        let (cycle, samples) = (input.cycle, numbers_in(input.samples.as_deref())?);
        let (run, is_recall) = (self.store.run(id), input.recall == Some(true));
        let latest = self.store.load::<Intent>(&format!("intent/{id}"))?.pop();
        if let Some(latest) = latest.as_ref().filter(|latest| latest.cycle > cycle) {
            return Err(ServiceError::stale(cycle, latest.cycle));
        }
        // A store that was lost has no word of any batch.
        let would_know = input.elsewhere != Some(true)
            && (latest.is_some() || self.since(id)?.is_some_and(|since| since < cycle));
        let begun = latest.filter(|latest| latest.cycle == cycle);
        let may_be_sent = begun.is_some() || is_recall && !would_know;
        let kept = begun.as_ref().and_then(|it| it.results.clone()).filter(|it| run.refresh(it));
        if let Some(results) = kept.clone().filter(|_| begun.is_some_and(|it| !it.is_untidy)) {
            return Ok(results);
        }
        let (session, is_last) = (self.session(id)?, samples.is_empty() && input.share.is_none());
        session.idle.get().ok_or_else(still_running)?;
        if session.has_lapsed() && !is_last {
            return Err(ServiceError::no_session(id));
        }
        let is_unsent = is_recall && !may_be_sent;
        if kept.is_none() {
            let noted = self.note(id, Intent { cycle, results: None, is_untidy: false }).await;
            // The end of a session resets its state and frees its wires, even on a full disk.
            noted.or_else(|error| if is_last { Ok(()) } else { Err(error) })?;
        }
        let outcome = match &input.share {
            Some(_) if is_unsent => serde_json::to_vec(&Driven::lost()),
            Some(share) => serde_json::to_vec(&self.share(&session, share, may_be_sent).await?),
            None if is_unsent => serde_json::to_vec(&TestExecOutcome::default()),
            None => {
                let request = RequestTestExec { session: id, cycle, samples, recall: may_be_sent };
                serde_json::to_vec(&self.request(request).await?)
            }
        };
        let results = match kept {
            Some(results) => results,
            None => run.put_bytes(&outcome.map_err(ServiceError::of)?)?,
        };
        let is_untidy = !is_last && !self.session(id).is_ok_and(|now| Rc::ptr_eq(&now, &session));
        self.note(id, Intent { cycle, results: Some(results.clone()), is_untidy }).await?;
        // The Runner then initialises the session again and recalls the batch, which resets its state.
        if is_untidy { Err(ServiceError::no_session(id)) } else { Ok(results) }
    }

    /// Runs a share of a load test. Of one that may have begun before, it only resets the state.
    async fn share(
        &self,
        session: &Rc<Session>,
        LoadShare { index, of, load }: &LoadShare,
        may_be_sent: bool,
    ) -> Outcome<Driven> {
        if index >= of {
            return Err(ServiceError::input(format!("there is no share {index} of {of}")));
        }
        let load = Load::new(session.project.clone(), load).map_err(ServiceError::input)?;
        let work = async {
            if may_be_sent {
                tokio::time::sleep(session.project.settle).await;
                session.engine.reset().await;
                return Driven::lost();
            }
            let share = Share { index: (*index).into(), of: (*of).into() };
            let mut watch = |beat| *session.beat.borrow_mut() = beat;
            load.drive(&session.engine, share, pending(), &mut watch).await
        };
        Ok(self.occupy(session, work).await?.unwrap_or_else(Driven::lost))
    }
}
