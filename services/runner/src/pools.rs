//! [`Roll`]: what a Runner knows of the Executors, and which of them a lane may have.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use http::{Method, Uri};
use soapstone_project::Needs;
use soapstone_protocol::wire::Card;
use soapstone_protocol::{Outcome, ServiceError, Uuid};
use soapstone_source::{did_you_mean, is_loopback};
use tokio::task::spawn_local;

use crate::staff::{Replica, Role, Staff, lot};

/// How soon an Executor that is down or leaving is asked again.
pub(crate) const RETRY: Duration = Duration::from_millis(100);
/// How long one has to answer at most.
const PROBE: Duration = Duration::from_secs(3);
/// For how many leases a member that has left is expected back.
const REMEMBERED: u32 = 6;

/// By address.
#[derive(Default)]
pub(crate) struct Roll(BTreeMap<String, Known>);

struct Known {
    replica: Replica,
    /// Its last, even if it is down now.
    card: Option<Card>,
    is_up: bool,
    /// When it last answered or failed to. `None` until then.
    asked: Option<Instant>,
    is_being_asked: bool,
    /// When it was last among the staff.
    listed: Instant,
    /// The lanes that this Runner has on it, and those of other Runners.
    own: usize,
    others: usize,
}

/// What a lane asks for.
pub(crate) struct Wish<'w> {
    pub(crate) needs: &'w Needs,
    pub(crate) tenant: &'w str,
    pub(crate) session: Uuid,
    /// The Executor that it had, and those of the task's other lanes.
    pub(crate) previous: Option<&'w str>,
    pub(crate) siblings: &'w [String],
    /// Executors come and go.
    pub(crate) is_open: bool,
    /// It has waited long enough for an Executor that is only starting.
    pub(crate) has_waited: bool,
}

pub(crate) fn host(url: &str) -> String {
    url.parse::<Uri>().ok().and_then(|url| url.host().map(str::to_lowercase)).unwrap_or_default()
}

/// A project names an Executor by its host, by the first labels of that, or with its port too.
pub(crate) fn is_called(url: &str, name: &str) -> bool {
    let (host, name) = (host(url), name.to_lowercase());
    let authority = url.parse::<Uri>().ok().and_then(|url| url.authority().cloned());
    let is_short_for = host.strip_prefix(&name).is_some_and(|rest| rest.starts_with('.'));
    host == name || is_short_for || authority.is_some_and(|authority| authority == *name)
}

/// The Executor that a project names.
pub(crate) fn named(needs: &Needs) -> Option<&str> {
    needs.executor.as_deref().filter(|name| *name != "any")
}

pub(crate) fn no_pool<'p>(pool: &str, known: impl Iterator<Item = &'p str>) -> ServiceError {
    let message = format!("there is no pool `{pool}`; {}", did_you_mean(pool, known));
    ServiceError::input(message.trim_end_matches("; "))
}

impl Roll {
    pub(crate) fn find(&self, url: &str) -> Option<Replica> {
        self.0.get(url).map(|known| known.replica.clone())
    }

    /// Counts a lane that this Runner has put on an Executor, or has taken away.
    pub(crate) fn count(&mut self, url: &str, change: isize) {
        if let Some(known) = self.0.get_mut(url) {
            known.own = known.own.saturating_add_signed(change);
        }
    }

    pub(crate) fn has_lanes_of_others(&self) -> bool {
        self.0.values().any(|known| known.others > 0)
    }

    fn pool<'r>(&'r self, pool: &'r str) -> impl Iterator<Item = (&'r String, &'r Known)> {
        self.0.iter().filter(move |(_, it)| it.card.as_ref().is_some_and(|card| card.pool == pool))
    }

    /// Whether a project's callers may be configured for another Executor than this one.
    pub(crate) fn is_unsure(&self, needs: &Needs, url: &str, is_open: bool) -> bool {
        let own = host(url);
        let may_lack = is_open && !is_loopback(&own) || self.0.values().any(|it| it.card.is_none());
        let has_rivals = self.pool(&needs.pool).any(|(other, _)| host(other) != own);
        needs.has_wires() && named(needs).is_none() && (may_lack || has_rivals)
    }

    /// The best of the Executors that could take a lane now. The error says that none ever will.
    pub(crate) fn best(&self, wish: &Wish<'_>) -> Outcome<Option<Replica>> {
        let Wish { needs, tenant, previous, .. } = *wish;
        let admits = |known: &Known| known.card.iter().try_for_each(|card| card.admits(tenant));
        let knows_all = !self.0.is_empty() && self.0.values().all(|known| known.card.is_some());
        let is_final = previous.is_none() && knows_all && (wish.has_waited || !wish.is_open);
        let mut pool: Vec<_> = self.pool(&needs.pool).collect();
        if is_final && pool.is_empty() {
            let open = self.0.values().filter(|known| admits(known).is_ok());
            return Err(no_pool(&needs.pool, open.flat_map(|it| &it.card).map(|it| &*it.pool)));
        }
        if pool.iter().all(|(_, known)| admits(known).is_err()) {
            pool.iter().try_for_each(|(_, known)| admits(known))?;
        }
        pool.retain(|(_, known)| admits(known).is_ok());
        if let Some(name) = named(needs) {
            let hosts: Vec<String> = pool.iter().map(|(url, _)| host(url)).collect();
            pool.retain(|(url, _)| is_called(url, name));
            if is_final && pool.is_empty() {
                let (pool, help) = (&needs.pool, did_you_mean(name, hosts.iter().map(|it| &**it)));
                return Err(ServiceError::input(format!(
                    "the pool `{pool}` has no Executor `{name}`; {help}"
                )));
            }
        } else if needs.has_wires() && needs.executor.is_none() {
            // Callers have one address for a wire. Ordinals grow in length, so this is the lowest.
            let first =
                pool.iter().map(|(url, _)| host(url)).min_by_key(|it| (it.len(), it.clone()));
            let reached = previous.map(host).or(first.filter(|_| knows_all || wish.has_waited));
            pool.retain(|(url, _)| Some(host(url)) == reached);
        }
        pool.retain(|(_, known)| known.is_up);
        let best = pool.into_iter().min_by_key(|(url, known)| {
            let siblings = wish.siblings.iter().filter(|other| other == url).count();
            match needs.has_wires() {
                // The same wires stay with the same Executor, which frees them of a session that has lapsed.
                true => (siblings, 0, lot(needs.exclusive(), url)),
                false => (siblings, known.own + known.others, lot(wish.session, url)),
            }
        });
        Ok(best.map(|(_, known)| known.replica.clone()))
    }
}

impl Staff {
    pub(crate) fn probe_limit(&self) -> Duration {
        PROBE.min(self.lease() / 2)
    }

    /// Asks an Executor for its card. `None` if it does not answer.
    pub(crate) async fn card(&self, replica: &Replica) -> Option<Card> {
        let answer = replica.probe("local", (Method::GET, "/card"), self.probe_limit()).await;
        let card: Option<Card> = answer.ok().and_then(|json| serde_json::from_slice(&json).ok());
        if let Some(known) = self.roll.borrow_mut().0.get_mut(&replica.url) {
            (known.asked, known.is_being_asked) = (Some(Instant::now()), false);
            known.is_up = card.as_ref().is_some_and(|card| !card.leaving);
            known.others = card.as_ref().map_or(0, |card| card.sessions.saturating_sub(known.own));
            known.card = card.clone().or(known.card.take());
        }
        card
    }

    /// Brings the roll up to date. It waits only for the Executors that were never asked before.
    pub(crate) async fn survey(self: &Rc<Self>) {
        let (all, now, mut new) = (self.all(Role::Executor).await, Instant::now(), Vec::new());
        {
            let roll = &mut self.roll.borrow_mut().0;
            for replica in all {
                let known = roll.entry(replica.url.clone()).or_insert_with(|| Known {
                    replica: replica.clone(),
                    card: None,
                    is_up: false,
                    asked: None,
                    is_being_asked: false,
                    listed: now,
                    own: 0,
                    others: 0,
                });
                known.listed = now;
                let fresh = if known.is_up { self.lease() } else { RETRY };
                match known.asked {
                    None => new.push(replica),
                    Some(asked) if asked.elapsed() >= fresh && !known.is_being_asked => {
                        known.is_being_asked = true;
                        let staff = self.clone();
                        spawn_local(async move { staff.card(&replica).await });
                    }
                    Some(_) => {}
                }
            }
            let remembered = (REMEMBERED * self.lease()).min(self.patience() / 2);
            roll.retain(|_, known| {
                known.is_up &= known.listed == now;
                known.own > 0 || now - known.listed < remembered
            });
        }
        join_all(new.iter().map(|replica| self.card(replica))).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_executor_is_named_by_whole_labels_of_its_host() {
        let url = "http://executor-1.executors.test:8703";
        for name in ["executor-1", "Executor-1.executors", "executor-1.executors.test:8703"] {
            assert!(is_called(url, name), "{name}");
        }
        for name in ["executor", "executor-10", "executors", "executor-1.executors.test:87"] {
            assert!(!is_called(url, name), "{name}");
        }
    }
}
