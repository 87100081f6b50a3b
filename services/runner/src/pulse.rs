//! [`Pulse`]: keeps up a lane's lease on its Executor and its claims, and tells when it is lost.
//!
//! The Executor counts the lease from an answer of its own that the Runner has heard. So after a
//! lease of silence it has stopped sending, even if it is only cut off or hung.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use http::Method;
use soapstone_protocol::Uuid;
use soapstone_protocol::wire::Card;
use soapstone_store::Claimed;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep, sleep_until};

use crate::crew::Job;
use crate::lanes::Footing;
use crate::pools::RETRY;
use crate::staff::Replica;

/// How often a lease is renewed in its own length.
const BEATS: u32 = 5;

pub(crate) struct Pulse {
    pub(crate) state: Rc<State>,
    beating: JoinHandle<()>,
}

pub(crate) struct State {
    job: Rc<Job>,
    replica: Replica,
    path: String,
    /// The Executor's clock in its last answer, and when that came.
    heard: Cell<(u64, Instant)>,
    pub(crate) footing: Cell<Footing>,
    /// One of its claims had lapsed, so another session may have been at its wires or its state.
    pub(crate) is_ousted: Cell<bool>,
}

impl State {
    async fn renew(&self, length: Duration) {
        let (clock, millis) = (self.heard.get().0, length.as_millis());
        let path = format!("{}?clock={clock}&millis={millis}", self.path);
        let limit = self.job.staff.probe_limit();
        let answer = self.replica.probe(&self.job.tenant, (Method::PUT, &path), limit).await;
        let card: Option<Card> = answer.ok().and_then(|json| serde_json::from_slice(&json).ok());
        card.iter().for_each(|card| self.heard.set((card.clock, Instant::now())));
        let footing = |card: Card| if card.leaving { Footing::Leaving } else { Footing::Firm };
        self.footing.set(card.map_or(Footing::Shaky, footing));
    }

    /// When the Executor has surely stopped, if it is not heard again. Clocks may differ a little.
    pub(crate) fn end(&self) -> Instant {
        self.heard.get().1 + self.job.staff.lease().mul_f64(1.1)
    }

    pub(crate) async fn lost(&self) {
        while Instant::now() < self.end() {
            sleep_until(self.end()).await;
        }
    }

    async fn keep_up(&self, session: Uuid, claims: BTreeSet<String>) {
        let lease = self.job.staff.lease();
        let beating = async {
            loop {
                let is_shaky = self.footing.get() == Footing::Shaky;
                sleep(if is_shaky { RETRY } else { lease / BEATS }).await;
                // One that is cut off from NATS must let the lease end before its successor begins.
                (self.job.commit)().await.ok();
                // A Runner that was hung itself may have lost the task, and must not wake its session.
                if Instant::now() >= self.end() {
                    self.footing.set(Footing::Shaky);
                    std::future::pending::<()>().await;
                }
                self.renew(lease).await;
            }
        };
        let claiming = async {
            loop {
                sleep(lease).await;
                // One that wakes after its task has ended elsewhere would leave its claims behind.
                (self.job.commit)().await.ok();
                for name in &claims {
                    if let Ok(Claimed::New | Claimed::Taken) = self.job.claim(name, session).await {
                        return;
                    }
                }
            }
        };
        tokio::select! { () = beating => {}, () = claiming => {} }
        self.is_ousted.set(true);
        self.renew(Duration::ZERO).await;
    }
}

impl Pulse {
    /// `card` is the Executor's latest answer.
    pub(crate) async fn start(
        job: &Rc<Job>,
        (replica, card): (&Replica, &Card),
        (session, seat): (Uuid, u64),
        claims: BTreeSet<String>,
    ) -> Self {
        let state = Rc::new(State {
            job: job.clone(),
            replica: replica.clone(),
            path: format!("/leases/{session}/{seat}"),
            heard: Cell::new((card.clock, Instant::now())),
            footing: Cell::new(Footing::Firm),
            is_ousted: Cell::new(false),
        });
        state.renew(job.staff.lease()).await;
        let shared = state.clone();
        Self { state, beating: spawn_local(async move { shared.keep_up(session, claims).await }) }
    }

    /// Gives the lease up, so that an Executor which is to stop need not wait for it.
    pub(crate) async fn stop(self) {
        self.beating.abort();
        self.state.renew(Duration::ZERO).await;
    }
}

impl Drop for Pulse {
    fn drop(&mut self) {
        self.beating.abort();
    }
}
