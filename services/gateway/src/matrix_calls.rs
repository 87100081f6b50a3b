//! Workers' calls, which may reach any replica of the Gateway.
//!
//! The replica that has the task answers at once. Any other leaves the call among the tenant's
//! records, and waits there for the answer. A worker's key decides the tenant, and so what it can see.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};
use soapstone_builds::{Desk, Listing, lost, over, response};
use soapstone_host::{Response, decode, encode};
use soapstone_protocol::wire::Head;
use soapstone_protocol::{Outcome, Trouble, Uuid};
use tokio::time::timeout;

use crate::Served;
use crate::matrix::{LIVE, Live};
use crate::tasks::Tenant;

/// Longer than a desk takes to answer, and shorter than a worker waits.
const ANSWERING: Duration = Duration::from_secs(75);
/// How long a change of the records is waited for before they are looked at anyway.
const LOOKING: Duration = Duration::from_millis(250);

type Seat = (Arc<str>, Uuid);

#[derive(Default)]
pub(crate) struct Desks {
    here: RefCell<HashMap<Seat, Rc<Desk>>>,
    /// Keys are used again, since each leaves a mark in the store when it is removed.
    free_slots: RefCell<Vec<Uuid>>,
}

/// A task's desk is on this replica until this is dropped.
pub(crate) struct Seated<'a>(&'a Desks, Seat);

/// A call, or its answer.
#[derive(Serialize, Deserialize)]
struct Letter {
    slot: Uuid,
    /// An answer has that of its call.
    id: Uuid,
    /// In Base64, or else the trouble's name and its message.
    content: Result<String, (String, String)>,
}

impl Desks {
    pub(crate) fn seat(&self, tenant: &Tenant, task: Uuid, desk: Rc<Desk>) -> Seated<'_> {
        let seat = (tenant.name.clone(), task);
        self.here.borrow_mut().insert(seat.clone(), desk);
        Seated(self, seat)
    }
}

impl Drop for Seated<'_> {
    fn drop(&mut self) {
        // If the task has gone to another replica, its workers join again there.
        self.0.here.borrow_mut().remove(&self.1).inspect(|desk| desk.abandon());
    }
}

impl Letter {
    fn open(self) -> Outcome<Bytes> {
        let content = self.content.map_err(|(name, cause)| Trouble::named(&name).because(cause))?;
        decode(&content).map(Bytes::from)
    }
}

fn calls(task: Uuid) -> String {
    format!("matrix/calls/{task}/")
}

fn answer_key(slot: Uuid) -> String {
    format!("matrix/answers/{slot}")
}

pub(crate) fn live(tenant: &Tenant, task: Uuid) -> Outcome<Option<Live>> {
    let live = tenant.store.record(&format!("{LIVE}{task}"))?;
    Ok(live.filter(|_| tenant.open.borrow().contains_key(&task)))
}

/// Answers the calls that other replicas leave for a desk.
pub(crate) async fn collect(tenant: &Tenant, task: Uuid, desk: &Desk) -> Infallible {
    if !tenant.backend.is_shared() {
        return std::future::pending().await;
    }
    let answer = async |call: Letter| {
        let Letter { slot, id, .. } = call;
        tenant.backend.remove(&format!("{}{slot}", calls(task))).await.ok();
        let content = async { desk.answer(&call.open()?).await }.await;
        let content = content.map(|bytes| encode(&bytes));
        let content = content.map_err(|error| (error.trouble.name().into(), error.message));
        // A worker that hears nothing calls again.
        tenant.backend.put(&answer_key(slot), &Letter { slot, id, content }).await.ok();
    };
    let (mut seen, mut answering) = (HashMap::new(), FuturesUnordered::new());
    loop {
        let left = tenant.store.load::<Letter>(&calls(task)).unwrap_or_default().into_iter();
        answering.extend(
            left.filter(|call| seen.insert(call.slot, call.id) != Some(call.id)).map(answer),
        );
        tokio::select! { _ = timeout(LOOKING, tenant.backend.changed()) => {}, Some(()) = answering.next() => {} }
    }
}

impl Served {
    /// The tenant's tasks that want workers, oldest first.
    pub(crate) fn matrix_listing(&self, tenant: &Tenant) -> Outcome<Response> {
        let running = tenant.store.load::<Live>(LIVE)?.into_iter().filter_map(|live| {
            Some((tenant.open.borrow().get(&live.task)?.borrow().created, live.task))
        });
        let mut runs: Vec<_> = running.collect();
        runs.sort_unstable();
        Listing { runs: runs.into_iter().map(|(_, task)| task).collect(), is_last: false }
            .response()
    }

    pub(crate) async fn matrix_call(
        &self,
        tenant: &Tenant,
        task: &str,
        call: &Bytes,
    ) -> Outcome<Response> {
        let task = Head::session(task);
        let desk = self.desks.here.borrow().get(&(tenant.name.clone(), task)).cloned();
        let answer = match (desk, live(tenant, task)?) {
            (Some(desk), _) => desk.answer(call).await,
            (None, Some(live)) if tenant.backend.is_shared() => {
                self.pass_on(tenant, &live, call).await
            }
            (None, Some(_)) => {
                Err(Trouble::Unavailable.because("the task is being taken up again"))
            }
            (None, None) => over(),
        };
        answer.map(response)
    }

    async fn pass_on(&self, tenant: &Tenant, to: &Live, call: &Bytes) -> Outcome<Bytes> {
        let slot = self.desks.free_slots.borrow_mut().pop().unwrap_or_else(Uuid::new_v4);
        let (id, key, started) =
            (Uuid::new_v4(), format!("{}{slot}", calls(to.task)), Instant::now());
        tenant.backend.put(&key, &Letter { slot, id, content: Ok(encode(call)) }).await?;
        let unanswered = loop {
            let letter = tenant.store.record::<Letter>(&answer_key(slot))?;
            if let Some(letter) = letter.filter(|letter| letter.id == id) {
                if tenant.backend.remove(&answer_key(slot)).await.is_ok() {
                    self.desks.free_slots.borrow_mut().push(slot);
                }
                return letter.open();
            }
            match live(tenant, to.task)? {
                None => break over(),
                Some(now) if now.desk != to.desk => break lost(),
                _ if started.elapsed() > ANSWERING => {
                    break Err(Trouble::Unavailable.because("the task's replica does not answer"));
                }
                _ => drop(timeout(LOOKING, tenant.backend.changed()).await),
            }
        };
        tenant.backend.remove(&key).await.ok();
        unanswered
    }
}
