//! Replies that come as requests of their own, to the `ReplyTo` of WS-Addressing.
//!
//! Such a reply is the call's answer like any other. A caller that asks for one is acknowledged at
//! once, its provider is told to reply to the wire, and the answer goes on from there once it is judged.

use std::collections::HashMap;
use std::sync::Arc;

use http::header::HOST;
use http::{HeaderValue, Method, Request, StatusCode};
use soapstone_arbiter::{Addressed, Packet};
use soapstone_protocol::{Cause, Finding, Mismatch, Uuid};
use soapstone_soap::Version;
use soapstone_source::{Limits, endpoint};
use soapstone_transport::Clients;
use tokio::sync::oneshot;

use crate::engine::Stage;
use crate::exchange::Caller;
use crate::relay::{Answer, end_to_end};
use crate::sample::Run;
use crate::server::Inbound;

const PATH: &str = "/soapstone-reply/";

/// The replies that are awaited, by the last part of their addresses.
pub(crate) type Replies = HashMap<String, oneshot::Sender<Arc<Packet>>>;
pub(crate) type Awaited = oneshot::Receiver<Arc<Packet>>;

pub fn acknowledgement() -> Arc<Packet> {
    Arc::new(Packet::response(Version::Soap11, 202, String::new()))
}

pub(crate) fn addressed(packet: &Packet, limits: Limits) -> Option<Addressed> {
    packet.may_be_addressed().then(|| {
        packet.open(limits, |opened| {
            opened.ok().and_then(|opened| Addressed::of(opened.envelope, opened.text))
        })
    })?
}

/// What is wrong if an answer says that it is to another request.
pub(crate) fn unrelated(request: &Packet, answer: &Packet, limits: Limits) -> Option<Finding> {
    let id = addressed(request, limits)?.id?;
    let other = addressed(answer, limits)?.relates_to.filter(|other| *other != id)?;
    let mismatches = vec![Mismatch::new(["/Header/RelatesTo".into(), id, other], None)];
    Some(Finding {
        mismatches,
        ..Cause::Mismatch.because("answered with the id of another request")
    })
}

/// The answer to a request: what comes back, unless that only says that a reply will follow.
pub(crate) async fn answer(
    sending: impl Future<Output = Answer>,
    reply: Option<Awaited>,
) -> Answer {
    let first = sending.await?;
    match reply.filter(|_| {
        first.body.trim_ascii().is_empty() && first.status.is_some_and(|status| status.is_success())
    }) {
        Some(reply) => Ok(reply.await.unwrap_or(first)),
        None => Ok(first),
    }
}

impl Stage {
    /// An address on a wire for one reply. `host` is how others reach the wire, if that is known.
    pub(crate) fn expect_reply(&self, wire: usize, host: Option<&str>) -> (String, Awaited) {
        let (wire, token, (sender, reply)) =
            (&self.project.wires[wire], Uuid::new_v4().simple().to_string(), oneshot::channel());
        let address = format!(
            "{}://{}{PATH}{token}",
            if wire.tls.is_some() { "https" } else { "http" },
            host.or(wire.listen.as_deref()).unwrap_or_default()
        );
        let mut replies = self.replies.borrow_mut();
        replies.retain(|_, sender| !sender.is_closed());
        replies.insert(token, sender);
        (address, reply)
    }

    /// Hands a reply to the call that awaits it. Gives back any other request.
    pub(crate) fn take_reply(&self, inbound: Inbound) -> Option<Inbound> {
        let Some(token) = inbound.target.strip_prefix(PATH) else { return Some(inbound) };
        let mut packet = Packet { status: Some(StatusCode::OK), ..Packet::clone(&inbound.packet) };
        if packet.open(self.project.limits, |opened| {
            opened.is_ok_and(|opened| opened.envelope.fault().is_some())
        }) {
            packet.status = Some(StatusCode::INTERNAL_SERVER_ERROR);
        }
        drop(self.replies.borrow_mut().remove(token).map(|sender| sender.send(packet.into())));
        drop(inbound.reply.send(acknowledgement()));
        None
    }
}

/// Posts an answer to the address that its caller has named.
pub async fn deliver(
    (clients, caller): (&Clients, usize),
    address: &str,
    answer: &Packet,
    limits: Limits,
) -> Result<(), String> {
    if answer.hangs_up {
        return Ok(());
    }
    let packet = answer.plain.is_none().then(|| answer.readdressed(address, limits)).flatten();
    let packet = packet.as_ref().unwrap_or(answer);
    let mut request = Request::new(packet.body.clone());
    (*request.method_mut(), *request.uri_mut()) = (Method::POST, endpoint(address)?);
    request.headers_mut().extend(
        end_to_end(&packet.headers)
            .filter(|(name, _)| *name != HOST)
            .map(|(name, value)| (name.clone(), value.clone())),
    );
    let action = addressed(packet, limits)
        .and_then(|own| HeaderValue::from_str(&format!("\"{}\"", own.action?)).ok());
    action
        .into_iter()
        .for_each(|action| _ = request.headers_mut().entry("soapaction").or_insert(action));
    let sent = clients.send(caller, request, None, limits.message).await;
    sent.map(drop).map_err(|failure| failure.to_string())
}

impl Run {
    /// Arranges for the reply to an intercepted call, if it asks for one. Gives the request to send on.
    pub(crate) fn redirect_reply(
        &self,
        wire: usize,
        frame: usize,
        request: Arc<Packet>,
        caller: &mut Caller,
    ) -> Result<Arc<Packet>, Finding> {
        let (project, limits) = (self.project(), self.project().limits);
        let Some(address) = addressed(&request, limits)
            .and_then(|own| own.reply_to)
            .filter(|_| !self.board.borrow().frames[frame].one_way)
        else {
            return Ok(request);
        };
        let (from, to) = (project.wires[wire].from, project.wires[wire].to);
        let request = match project.components[to].is_virtual() {
            true => request,
            false => {
                let (own, reply) = self.stage.expect_reply(wire, request.header(HOST));
                self.awaited.borrow_mut().insert(frame, reply);
                let cause = "asked for its reply at another address, in a message that is signed, encrypted or has attachments and so cannot be pointed at the wire";
                request
                    .readdressed(&own, limits)
                    .ok_or_else(|| Cause::NotJudged.because(cause))?
                    .into()
            }
        };
        let ((sender, answer), stage) = (oneshot::channel(), self.stage.clone());
        caller.answer(acknowledgement());
        caller.reply = Some(sender);
        caller.delivery = Some(Box::pin(async move {
            let (answer, uri) =
                (answer.await.map_err(|_| "there is no answer")?, endpoint(&address)?);
            stage.project.guard.iter().try_for_each(|guard| guard.may_reach(&uri))?;
            deliver((&stage.clients, from), &address, &answer, limits).await
        }));
        Ok(request)
    }
}
