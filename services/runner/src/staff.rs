//! [`Staff`]: the Schedulers, Executors and Reporters that a Runner may use. They are those that it
//! was given, or else the live members of the back end.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::future::select_ok;
use http::Method;
use soapstone_host::{Peer, Station};
use soapstone_protocol::{Outcome, ServiceError};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::pools::Roll;

/// For how many leases a service that has failed to answer is the last to be chosen.
const SHUNNED: u32 = 4;
/// How long a service that is asked whether it is ready has to say so.
const READY: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Scheduler,
    Executor,
    Reporter,
}

#[derive(Clone)]
pub(crate) struct Replica {
    /// What it is known by.
    pub(crate) url: String,
    pub(crate) peer: Peer,
}

pub(crate) struct Staff {
    pub(crate) station: Rc<Station>,
    /// By role. One with none has the back end's members.
    given: [Vec<Replica>; 3],
    /// When each last failed to answer.
    silent: RefCell<HashMap<String, Instant>>,
    pub(crate) roll: RefCell<Roll>,
    /// A lane has given its claims up.
    pub(crate) freed: Notify,
    pub(crate) began: Instant,
}

impl Role {
    const ALL: [Self; 3] = [Self::Scheduler, Self::Executor, Self::Reporter];

    pub(crate) fn name(self) -> &'static str {
        ["scheduler", "executor", "reporter"][self as usize]
    }
}

/// Orders replicas in one way for each key, which a replica that comes or goes does not disturb.
pub(crate) fn lot(key: impl Hash, url: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    (key, url).hash(&mut hasher);
    hasher.finish()
}

impl Replica {
    /// Sends one request, once.
    pub(crate) async fn probe(
        &self,
        tenant: &str,
        (method, path): (Method, &str),
        limit: Duration,
    ) -> Outcome<Vec<u8>> {
        let once = self.peer.with_patience(Duration::ZERO);
        let answer = timeout(limit, once.http(tenant, method, path, "")).await.map_err(|_| {
            ServiceError::of(format!("the {} at {} does not answer", self.peer.name, self.url))
        })?;
        answer.map(Vec::from)
    }

    async fn is_ready(&self, limit: Duration) -> Outcome<()> {
        self.probe("local", (Method::GET, "/readyz"), limit).await.map(drop)
    }
}

impl Staff {
    pub(crate) fn new(station: &Rc<Station>, given: [Vec<Peer>; 3]) -> Rc<Self> {
        let replicas = |peers: Vec<Peer>| {
            let replica = |peer: Peer| Replica { url: peer.url().into(), peer };
            let mut replicas: Vec<Replica> = peers.into_iter().map(replica).collect();
            replicas.sort_by(|one, other| one.url.cmp(&other.url));
            replicas.dedup_by(|one, other| one.url == other.url);
            replicas
        };
        Rc::new(Self {
            station: station.clone(),
            given: given.map(replicas),
            silent: RefCell::default(),
            roll: RefCell::default(),
            freed: Notify::new(),
            began: Instant::now(),
        })
    }

    /// How long a service may be silent before another takes its place.
    pub(crate) fn lease(&self) -> Duration {
        self.station.host.settings.lease
    }

    pub(crate) fn patience(&self) -> Duration {
        self.station.host.settings.patience
    }

    /// The one of a role, if there can be no other.
    pub(crate) fn only(&self, role: Role) -> Option<&Replica> {
        if let [only] = &self.given[role as usize][..] { Some(only) } else { None }
    }

    /// Whether those of a role come and go.
    pub(crate) fn is_open(&self, role: Role) -> bool {
        self.given[role as usize].is_empty()
    }

    pub(crate) async fn all(&self, role: Role) -> Vec<Replica> {
        if !self.is_open(role) {
            return self.given[role as usize].clone();
        }
        // Whoever finds none waits, and asks again.
        let members = self.station.backend.members(role.name()).await.unwrap_or_default();
        let replicas = members.iter().filter_map(|member| {
            let peer = Peer::of_member(&self.station.host, role.name(), member)?;
            Some(Replica { url: member.url.clone()?.trim_end_matches('/').into(), peer })
        });
        replicas.collect()
    }

    /// All of a role, with the one first that has the work on this key.
    pub(crate) async fn ranked(&self, role: Role, key: &str) -> Vec<Replica> {
        let (mut all, mut silent) = (self.all(role).await, self.silent.borrow_mut());
        silent.retain(|_, since| since.elapsed() < SHUNNED * self.lease());
        all.sort_by_key(|one| (silent.get(&one.url).copied(), lot(key, &one.url)));
        all
    }

    pub(crate) async fn answers(&self, replica: &Replica) -> bool {
        let answers = replica.is_ready(self.lease()).await.is_ok();
        match answers {
            true => self.silent.borrow_mut().remove(&replica.url),
            false => self.silent.borrow_mut().insert(replica.url.clone(), Instant::now()),
        };
        answers
    }

    /// The roles of which none is ready.
    pub(crate) async fn lacking(&self) -> Vec<&'static str> {
        let lacks = async |role: Role| {
            let all = self.all(role).await;
            let asked = all.iter().map(|one| Box::pin(one.is_ready(READY)));
            (all.is_empty() || select_ok(asked).await.is_err()).then_some(role.name())
        };
        futures_util::future::join_all(Role::ALL.map(lacks)).await.into_iter().flatten().collect()
    }
}
