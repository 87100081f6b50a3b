//! Notices reach a team when it asks for them, and at its webhooks.
//!
//! A webhook is a place in the team's list of notices. It moves on only once a notice is taken, so
//! each arrives in order and at least once, whichever side has been down.

use std::rc::Rc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use soapstone_host::api::element;
use soapstone_host::{ADDRESSING, Call, ReplyTo};
use soapstone_protocol::{Outcome, ServiceError, Trouble, Uuid};
use soapstone_soap::{Version, escaped};
use soapstone_source::endpoint;
use soapstone_store::content_key;
use tokio::time::{sleep, timeout};

use crate::chores::{Chore, Record};
use crate::ledger::{State, now};
use crate::messages::{Empty, Notice, NoticeQuery, Notices, Webhook, Webhooks};
use crate::operations::seconds;
use crate::{MOST_CHORES, Served, signature};

const ACTION: &str = "urn:soapstone:hub:1:notify";
/// How long one attempt may take.
const ATTEMPT: Duration = Duration::from_secs(20);
/// The first pause after an attempt that failed, and the longest.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(300)];

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Hook {
    url: String,
    is_soap: bool,
    /// What its notices are signed with.
    key: Option<Vec<u8>>,
    /// For a `ReplyTo`: the piece whose result ends it, and the id of the request.
    reply: Option<(String, Option<String>)>,
    /// The number of the last notice that it is done with.
    after: u64,
}

impl Record for Hook {
    const KIND: &'static str = "hook";

    fn name(&self) -> String {
        content_key(&(&self.url, self.is_soap, &self.reply))
    }

    /// The rest of such an address is often its key.
    fn subject(&self) -> String {
        let uri = endpoint(&self.url).unwrap_or_default();
        format!("the webhook at {}", uri.authority().map_or("", |place| place.as_str()))
    }
}

/// A notice that is sent again has the same id.
fn id_of(notice: &Notice) -> Uuid {
    let name = format!("{} {} {}", notice.team, notice.number, notice.time);
    Uuid::new_v5(&Uuid::NAMESPACE_OID, name.as_bytes())
}

impl Hook {
    fn wants(&self, notice: &Notice) -> bool {
        self.reply.as_ref().is_none_or(|(piece, _)| {
            *piece == notice.piece && matches!(&*notice.kind, "passed" | "failed" | "blocked")
        })
    }

    fn envelope(&self, notice: &Notice) -> Outcome<String> {
        let id = id_of(notice).urn().to_string();
        let relation = self.reply.as_ref().and_then(|(_, request)| request.as_deref());
        let entries = [
            ("To", Some(&*self.url)),
            ("Action", Some(ACTION)),
            ("MessageID", Some(&id)),
            ("RelatesTo", relation),
        ];
        let entry = |(name, text): (&str, Option<&str>)| {
            Some(format!(r#"<a:{name} xmlns:a="{ADDRESSING}">{}</a:{name}>"#, escaped(text?)))
        };
        let header: String = entries.into_iter().filter_map(entry).collect();
        Ok(Version::Soap11.wrap(&header, &element("hub", "notify", notice)?))
    }
}

impl Served {
    pub(crate) async fn notices(&self, query: NoticeQuery, call: &Call) -> Outcome<Notices> {
        let team = &call.caller.tenant;
        let count = self.ledger.state().await?.notices(team).len() as u64;
        if let Some(after) = query.after.filter(|&after| after > count) {
            let cause = format!("there is no notice {after}: your team has had {count}");
            return Err(Trouble::NotFound.because(cause));
        }
        let after = query.after.unwrap_or(count.saturating_sub(100));
        let look = |state: &State| Ok(state.notices_after(team, after).take(1000).collect());
        let is_any = |found: &Vec<Notice>| !found.is_empty();
        Ok(Notices { notice: self.ledger.until(seconds(query.wait), look, is_any).await? })
    }

    fn allowed(&self, url: &str) -> Outcome<http::Uri> {
        let uri = endpoint(url).map_err(|cause| {
            ServiceError::input(format!("a webhook's address is wrong: {cause}"))
        })?;
        let allowed = self.station.host.settings.guard.may_reach(&uri);
        allowed.map(|()| uri).map_err(|cause| Trouble::Forbidden.because(cause))
    }

    /// One that the team had already keeps its place. A new one begins with the next notice.
    pub(crate) async fn set_webhooks(
        self: &Rc<Self>,
        input: Webhooks,
        call: &Call,
    ) -> Outcome<Empty> {
        let team = &call.caller.tenant;
        input.webhook.iter().try_for_each(|webhook| self.allowed(&webhook.url).map(drop))?;
        let after = self.ledger.state().await?.notices(team).len() as u64;
        let hook = |Webhook { url, format, secret }| {
            let key = secret.as_deref().map(signature::key).transpose();
            let (key, is_soap) =
                (key.map_err(ServiceError::input)?, format.as_deref() == Some("soap"));
            Ok(Hook { url, is_soap, key, reply: None, after })
        };
        let mut wanted: Vec<Hook> = input.webhook.into_iter().map(hook).collect::<Outcome<_>>()?;
        for chore in self.hooks.of(team) {
            let old = chore.record.borrow().clone();
            match wanted.extract_if(.., |new| new.name() == old.name()).last() {
                Some(new) => chore.change(|hook| hook.key = new.key)?,
                None if old.reply.is_none() => self.hooks.end(&chore)?,
                None => {}
            }
        }
        for hook in wanted {
            self.keep_sending(self.hooks.add(&self.station, team, hook)?);
        }
        Ok(self.station.store(team)?.flush().await.map(|()| Empty {})?)
    }

    /// Sends a piece's result to a `ReplyTo`, from among the notices that follow `after`.
    pub(crate) async fn reply_later(
        self: &Rc<Self>,
        team: &str,
        reply_to: &ReplyTo,
        piece: &str,
        after: u64,
    ) -> Outcome<()> {
        let Some(uri) = reply_to.uri() else { return Ok(()) };
        if self.hooks.of(team).len() >= MOST_CHORES {
            return Err(Trouble::Busy.because(format!("{MOST_CHORES} replies are pending already")));
        }
        let reply = Some((piece.into(), reply_to.relates_to.clone()));
        let hook = Hook { url: uri.to_string(), is_soap: true, key: None, reply, after };
        self.keep_sending(self.hooks.add(&self.station, team, hook)?);
        Ok(self.station.store(team)?.flush().await?)
    }

    pub(crate) fn keep_sending(self: &Rc<Self>, chore: Rc<Chore<Hook>>) {
        let (hub, mut pause) = (self.clone(), PAUSES[0]);
        tokio::task::spawn_local(async move {
            while chore.goes_on() {
                let sent = hub.send_next(&chore).await;
                chore.note(&hub.station, &sent);
                pause = match sent {
                    Ok(()) => PAUSES[0],
                    Err(_) => {
                        sleep(pause).await;
                        (pause * 2).min(PAUSES[1])
                    }
                };
            }
        });
    }

    async fn send_next(&self, chore: &Chore<Hook>) -> Outcome<()> {
        let hook = chore.record.borrow().clone();
        let look = |state: &State| Ok(state.notices_after(&chore.team, hook.after).next());
        let next = self.ledger.until(PAUSES[1], look, Option::is_some).await?;
        let Some(notice) = next.filter(|_| chore.goes_on()) else { return Ok(()) };
        if !hook.wants(&notice) {
            chore.record.borrow_mut().after = notice.number;
            return Ok(());
        }
        // Its secret may have been replaced during the wait.
        let hook = chore.record.borrow().clone();
        self.send(&hook, &notice).await?;
        match hook.reply {
            Some(_) => self.hooks.end(chore),
            None => chore.change(|hook| hook.after = notice.number),
        }
    }

    /// The rules are asked each time, since the operator may have changed them. No redirect is followed.
    async fn send(&self, hook: &Hook, notice: &Notice) -> Outcome<()> {
        let request = http::Request::post(self.allowed(&hook.url)?);
        let (mut request, body) = match hook.is_soap {
            true => (
                request
                    .header(CONTENT_TYPE, "text/xml; charset=utf-8")
                    .header("soapaction", format!("\"{ACTION}\"")),
                hook.envelope(notice)?.into_bytes(),
            ),
            false => (
                request.header(CONTENT_TYPE, "application/json"),
                serde_json::to_vec(notice).map_err(ServiceError::of)?,
            ),
        };
        let (id, seconds) = (id_of(notice).to_string(), now() / 1000);
        for (name, value) in
            hook.key.iter().flat_map(|key| signature::headers(key, &id, seconds, &body))
        {
            request = request.header(name, value);
        }
        let request = request.body(body.into());
        let answer = timeout(ATTEMPT, self.client.open(request.map_err(ServiceError::of)?)).await;
        let answer =
            answer.map_err(|_| ServiceError::of(format!("no answer within {ATTEMPT:?}")))?;
        match answer.map_err(ServiceError::of)?.status() {
            status if status.is_success() => Ok(()),
            status => Err(ServiceError::of(format!("it answered HTTP {status}"))),
        }
    }
}
