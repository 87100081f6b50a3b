//! The provider's side of an exchange: a request is undertaken at once, and its outcome is notified
//! and kept for whoever polls.
//!
//! Only the latest outcome of each operation of a task is kept, and only in memory. A service that
//! has forgotten a request says `drop`, and the request is sent again.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use opentelemetry::context::FutureExt;
use opentelemetry::trace::{SpanKind, Status, TraceContextExt};
use serde_json::json;
use soapstone_protocol::wire::{Exchange, Head, RequestRun};
use soapstone_protocol::{Outcome, ServiceError, Trouble, Uuid};
use soapstone_soap::{Version, escaped};
use tokio::sync::watch;
use tokio::task::spawn_local;

use crate::letter::{ADDRESSING, Call, ReplyTo};
use crate::{Peer, Station, span_below};

/// How long an outcome is kept, at least and at most.
const KEPT: [Duration; 2] = [Duration::from_secs(30), Duration::from_secs(600)];
/// How many requests one tenant may have in hand.
const MOST_IN_HAND: usize = 4096;
/// How long a notification is tried. After that, it is left to be polled.
const NOTIFYING: Duration = Duration::from_secs(10);

type Key = (Arc<str>, Uuid, Arc<str>);

struct Done {
    notification: String,
    is_output: bool,
    at: Instant,
}

struct Entry {
    cycle: Option<u64>,
    /// That of the latest copy of the request.
    reply_to: RefCell<Option<ReplyTo>>,
    done: watch::Sender<Option<Rc<Done>>>,
}

#[derive(Default)]
pub(crate) struct Outbox {
    entries: RefCell<HashMap<Key, Rc<Entry>>>,
    in_hand: RefCell<HashMap<Arc<str>, usize>>,
    /// How many requests are in hand that a clean stop waits for.
    brief: watch::Sender<usize>,
}

impl Outbox {
    pub(crate) async fn finished(&self) {
        self.brief.subscribe().wait_for(|count| *count == 0).await.ok();
    }

    /// An outcome is of no use once the blobs that it names have expired.
    pub(crate) fn tidy(&self, keep: Duration) {
        let kept = keep.clamp(KEPT[0], KEPT[1]);
        self.entries.borrow_mut().retain(|_, entry| {
            entry.done.borrow().as_ref().is_none_or(|done| done.at.elapsed() < kept)
        });
    }

    fn count(&self, tenant: &Arc<str>, is_brief: bool, change: isize) {
        let mut in_hand = self.in_hand.borrow_mut();
        let count = in_hand.entry(tenant.clone()).or_default();
        *count = count.saturating_add_signed(change);
        self.brief.send_modify(|count| {
            *count = count.saturating_add_signed(change * isize::from(is_brief))
        });
    }
}

impl Station {
    /// Acknowledges a request, and does its work unless this cycle of it was done or begun before.
    /// An error of `start` declines it.
    pub fn undertake<X: Exchange, F: Future<Output = Outcome<X::Output>> + 'static>(
        self: &Rc<Self>,
        call: Call,
        start: impl FnOnce(Uuid, X::Input) -> Outcome<F>,
    ) -> Outcome<String> {
        let Call { caller, content, reply_to, trace } = call;
        let ((head, input), tenant, cycle) =
            (X::read_request(&content.xml)?, caller.tenant, content.cycle);
        let session = Head::session(&head.task_id);
        let key = (tenant.clone(), session, content.operation);
        let known = self.outbox.entries.borrow().get(&key).cloned();
        if let Some((entry, (cycle, latest))) = known
            .and_then(|entry| Some((cycle.zip(entry.cycle)?, entry)))
            .map(|(cycles, entry)| (entry, cycles))
        {
            let done = entry.done.borrow().clone();
            if cycle < latest {
                return X::acknowledgement(Err(ServiceError::stale(cycle, latest)));
            }
            if cycle == latest && done.as_ref().is_none_or(|done| done.is_output) {
                entry.reply_to.replace(reply_to.clone());
                done.zip(reply_to).map(|(done, reply_to)| {
                    spawn_local(self.notify(&tenant, reply_to, done.notification.clone()))
                });
                return X::acknowledgement(Ok(()));
            }
        }
        if self.outbox.in_hand.borrow().get(&tenant).is_some_and(|count| *count >= MOST_IN_HAND) {
            return X::acknowledgement(Err(Trouble::Busy
                .because(format!("the queue is full: {MOST_IN_HAND} requests are in hand"))));
        }
        let work = match start(session, input) {
            Ok(work) => work,
            Err(error) => return X::acknowledgement(Err(error)),
        };
        let entry =
            Rc::new(Entry { cycle, reply_to: reply_to.into(), done: watch::Sender::new(None) });
        self.outbox.entries.borrow_mut().insert(key, entry.clone());
        // A run is not waited for, since it is taken up again from its journal.
        let (station, is_brief) = (self.clone(), X::OPERATION != RequestRun::OPERATION);
        let context = span_below(&trace, X::OPERATION, SpanKind::Server, &tenant, session);
        self.outbox.count(&tenant, is_brief, 1);
        spawn_local(async move {
            // Work that panics must still have an outcome.
            let outcome = spawn_local(work.with_context(context.clone()))
                .await
                .unwrap_or_else(|error| Err(ServiceError::of(error)));
            if let Some(error) =
                outcome.as_ref().err().filter(|error| error.trouble == Trouble::Server)
            {
                context.span().set_status(Status::error(error.message.clone()));
                let _attached = context.clone().attach();
                station.log("error", "a request failed", json!({"operation": X::OPERATION, "tenant": tenant, "task": session, "cause": error.message}));
            }
            context.span().end();
            let is_output = outcome.is_ok();
            let notification = X::notification(head, cycle, outcome).unwrap_or_default();
            entry.done.send_replace(Some(Rc::new(Done {
                notification: notification.clone(),
                is_output,
                at: Instant::now(),
            })));
            station.outbox.count(&tenant, is_brief, -1);
            if let Some(reply_to) = entry.reply_to.take() {
                station.notify(&tenant, reply_to, notification).await;
            }
        });
        X::acknowledgement(Ok(()))
    }

    /// Forgets the outcome of one operation, so that its cycles can start again.
    pub fn forget<X: Exchange>(&self, tenant: &Arc<str>, session: Uuid) {
        self.outbox.entries.borrow_mut().remove(&(tenant.clone(), session, X::OPERATION.into()));
    }

    /// Answers the poll of the service that provides `X`.
    pub async fn polled<X: Exchange>(&self, call: Call) -> Outcome<String> {
        let Call { caller, content, .. } = call;
        let key = (
            caller.tenant,
            Head::session(content.word("taskId")),
            content.word("operation").into(),
        );
        let entry = self.outbox.entries.borrow().get(&key).cloned();
        if let Some(entry) = &entry {
            let wait = Duration::from_secs(content.word("wait").parse().unwrap_or(0));
            drop(
                tokio::time::timeout(wait, entry.done.subscribe().wait_for(Option::is_some)).await,
            );
        }
        let done = entry.map(|entry| entry.done.borrow().clone());
        let (status, notification) = match &done {
            None => ("drop", ""),
            Some(None) => ("undertake", ""),
            Some(Some(done)) => ("done", &*done.notification),
        };
        let (name, namespace) = (X::POLL, X::NAMESPACE);
        Ok(format!(
            r#"<t:{name}Out xmlns:t="{namespace}"><t:reqStatus>{status}</t:reqStatus>{notification}</t:{name}Out>"#
        ))
    }

    /// Sends a notification, if its receiver can be reached soon.
    pub fn notify(
        self: &Rc<Self>,
        tenant: &Arc<str>,
        reply_to: ReplyTo,
        content: String,
    ) -> impl Future<Output = ()> + use<> {
        let (station, tenant) = (self.clone(), tenant.clone());
        async move {
            let relation = reply_to.relates_to.as_ref().map(|id| {
                format!(r#"<a:RelatesTo xmlns:a="{ADDRESSING}">{}</a:RelatesTo>"#, escaped(id))
            });
            let envelope = Version::Soap11.wrap(&relation.unwrap_or_default(), &content);
            let (peer, path) = Peer::replying(&station, &reply_to);
            let peer = peer.with_patience(NOTIFYING);
            if let Err(error) = peer.post(&tenant, &path, envelope).await {
                station.log(
                    "warn",
                    "could not notify",
                    json!({"tenant": tenant, "cause": error.message}),
                );
            }
        }
    }

    /// The answer to an operation of the contract that only its consumers serve.
    pub fn not_provided(&self, call: &Call) -> Outcome<String> {
        Err(ServiceError::input(format!(
            "the {} sends `{}`, and does not take it",
            self.name, call.content.operation
        )))
    }
}
