//! [`Seat`]: one lane of a task on the Executor that it is pinned to, and its move to another.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use http::Method;
use soapstone_host::Peer;
use soapstone_project::Needs;
use soapstone_protocol::wire::{
    AbortExec, Card, ExecIn, ExecInitIn, Head, InitExec, Nothing, ProjectSource, RequestExec,
};
use soapstone_protocol::{Event, InitTestExec, Locator, Outcome, ServiceError, Trouble, Uuid};
use soapstone_store::Claimed;
use tokio::time::{Instant, sleep, timeout};

use crate::crew::Job;
use crate::lanes::Footing;
use crate::pools::{RETRY, Wish, host, is_called, named, no_pool};
use crate::pulse::Pulse;
use crate::recall;
use crate::remote::with_project;
use crate::staff::{Replica, Role};

pub(crate) struct Seat {
    job: Rc<Job>,
    lane: usize,
    /// What its Executor knows it by. Two lanes of a task may be on one Executor.
    pub(crate) session: Uuid,
    source: ProjectSource,
    needs: Needs,
    /// As the journal has them.
    placed: RefCell<Option<(String, u64)>>,
    sent_to: RefCell<Option<String>>,
    post: RefCell<Option<Rc<Post>>>,
    /// Only where the Runner has a choice of Executors.
    pulse: RefCell<Option<Pulse>>,
    claims: RefCell<BTreeSet<String>>,
    is_unsure: Cell<bool>,
}

/// An Executor, which counts as that much busier for as long as this lasts.
struct Post {
    job: Rc<Job>,
    replica: Replica,
}

impl Post {
    fn new(job: &Rc<Job>, replica: &Replica) -> Rc<Self> {
        job.staff.roll.borrow_mut().count(&replica.url, 1);
        Rc::new(Self { job: job.clone(), replica: replica.clone() })
    }
}

impl Drop for Post {
    fn drop(&mut self) {
        self.job.staff.roll.borrow_mut().count(&self.replica.url, -1);
    }
}

pub(crate) fn session_of(task: Uuid, lane: usize) -> Uuid {
    if lane == 0 { task } else { Uuid::new_v5(&task, format!("lane {lane}").as_bytes()) }
}

impl Seat {
    pub(crate) fn new(
        job: &Rc<Job>,
        lane: usize,
        (source, needs): (ProjectSource, Needs),
        recalled: Option<&recall::Lane>,
    ) -> Self {
        Self {
            job: job.clone(),
            lane,
            session: session_of(job.session, lane),
            source,
            needs,
            placed: recalled.and_then(|lane| lane.placed.clone()).into(),
            sent_to: recalled.and_then(|lane| lane.sent_to.clone()).into(),
            post: RefCell::default(),
            pulse: RefCell::default(),
            claims: RefCell::default(),
            is_unsure: Cell::new(false),
        }
    }

    pub(crate) fn executor(&self) -> Option<Replica> {
        self.post.borrow().as_ref().map(|post| post.replica.clone())
    }

    pub(crate) fn footing(&self) -> Footing {
        self.pulse.borrow().as_ref().map_or(Footing::Firm, |pulse| pulse.state.footing.get())
    }

    /// `siblings` gives the Executors of the task's other lanes.
    pub(crate) async fn place(
        &self,
        (cycle, is_attached): (u64, bool),
        siblings: impl Fn() -> Vec<String>,
    ) -> Outcome<Option<Event>> {
        let (staff, previous) = (&self.job.staff, self.placed.borrow().clone());
        if let Some(only) = staff.only(Role::Executor) {
            // With nowhere to move to, a lane needs no lease, and that Executor's locks are its claims.
            self.is_unsure.set(named(&self.needs).is_some_and(|name| !is_called(&only.url, name)));
            self.placed.take();
            self.post.replace(Some(Post::new(&self.job, only)));
            return Ok(None);
        }
        // A Runner that has lost the task must not renew its seat, or claim in its name.
        (self.job.commit)().await?;
        // An earlier Runner may have renewed the lease until just now.
        let old = self.pulse.take().map(|pulse| pulse.state.clone());
        let end = old.as_ref().map_or(Instant::now() + staff.lease().mul_f64(1.1), |old| old.end());
        let was = previous.as_ref().map(|(url, _)| url.as_str());
        let (replica, card) = self.find(was, is_attached.then_some(end), siblings).await?;
        let claims = self.needs.exclusive_from(&host(&replica.url));
        let is_whole = self.claim(&claims, was.is_none()).await?;
        let is_whole = is_whole && !old.is_some_and(|old| old.is_ousted.get());
        let kept = previous.filter(|(url, _)| is_whole && *url == replica.url);
        let seat = kept.as_ref().map_or(cycle, |(_, seat)| *seat);
        let pulse = Pulse::start(&self.job, (&replica, &card), (self.session, seat), claims).await;
        self.pulse.replace(Some(pulse));
        self.placed.replace(Some((replica.url.clone(), seat)));
        let is_open = staff.is_open(Role::Executor);
        self.is_unsure.set(staff.roll.borrow().is_unsure(&self.needs, &replica.url, is_open));
        Ok(kept.is_none().then(|| Event::Placed {
            lane: self.lane,
            executor: replica.url,
            pool: card.pool,
            environment: self.source.environment.clone(),
            seat,
        }))
    }

    /// The error says that the lane will never have an Executor.
    pub(crate) async fn vet(&self) -> Outcome<()> {
        let (Job { staff, tenant, .. }, since) = (&*self.job, Instant::now());
        if let Some(only) = staff.only(Role::Executor) {
            let json = only.peer.http(tenant, Method::GET, "/card", "").await?;
            let card: Card = serde_json::from_slice(&json).map_err(ServiceError::of)?;
            let open = card.admits(tenant).map(|()| &*card.pool);
            return match card.pool == self.needs.pool {
                true => open.map(drop),
                false => Err(no_pool(&self.needs.pool, open.into_iter())),
            };
        }
        loop {
            staff.survey().await;
            let is_over = since.elapsed() >= staff.lease();
            if self.best(None, &[], since)?.is_some() || is_over || !staff.is_open(Role::Executor) {
                return Ok(());
            }
            sleep(RETRY).await;
        }
    }

    fn best(
        &self,
        previous: Option<&str>,
        siblings: &[String],
        since: Instant,
    ) -> Outcome<Option<Replica>> {
        let Job { staff, tenant, .. } = &*self.job;
        let wish = Wish {
            needs: &self.needs,
            tenant,
            session: self.session,
            previous,
            siblings,
            is_open: staff.is_open(Role::Executor),
            has_waited: since.elapsed() >= staff.lease(),
        };
        staff.roll.borrow().best(&wish)
    }

    /// Takes the Executor that the lane had if that answers, and otherwise the best. One that may
    /// still be at work is waited for until `stopped`.
    async fn find(
        &self,
        previous: Option<&str>,
        stopped: Option<Instant>,
        siblings: impl Fn() -> Vec<String>,
    ) -> Outcome<(Replica, Card)> {
        let (job, staff, since) = (&self.job, &self.job.staff, Instant::now());
        loop {
            staff.survey().await;
            self.post.take();
            let mut choice = previous.and_then(|url| staff.roll.borrow().find(url));
            for is_previous in [true, false] {
                if !is_previous && stopped.is_none_or(|stopped| stopped <= Instant::now()) {
                    choice = self.best(previous, &siblings(), since)?;
                }
                let Some(replica) = choice.take() else { continue };
                // Lanes that are placed at the same time must see each other's choice.
                self.post.replace(Some(Post::new(job, &replica)));
                match staff.card(&replica).await {
                    Some(card) if card.pool != self.needs.pool => drop(self.post.take()),
                    Some(card) if !card.leaving || is_previous && stopped.is_some() => {
                        return Ok((replica, card));
                    }
                    _ => drop(self.post.take()),
                }
            }
            if since.elapsed() >= staff.patience() {
                let pool = &self.needs.pool;
                return Err(ServiceError::of(match named(&self.needs) {
                    Some(name) => {
                        format!("the Executor `{name}` of the pool `{pool}` cannot be reached")
                    }
                    None if self.needs.has_wires() && self.needs.executor.is_none() => {
                        format!(
                            "the Executor that has the wires in the pool `{pool}` cannot be reached"
                        )
                    }
                    None => format!("no Executor of the pool `{pool}` can be reached"),
                }));
            }
            sleep(RETRY).await;
        }
    }

    /// Takes all of some claims or none, and gives whether the lane has had them all along.
    async fn claim(&self, names: &BTreeSet<String>, is_new: bool) -> Outcome<bool> {
        let (staff, mut is_whole) = (&self.job.staff, true);
        // Claims that are only in memory were lost if the Runner has just started, and their batches go on.
        let may_be_in_use = is_new
            && !staff.station.backend.is_shared()
            && staff.began.elapsed() < staff.lease()
            && staff.roll.borrow().has_lanes_of_others();
        for name in names {
            self.claims.borrow_mut().insert(name.clone());
            let claimed = match may_be_in_use {
                true => Claimed::Taken,
                false => self.job.claim(name, self.session).await?,
            };
            is_whole &= matches!(claimed, Claimed::Renewed);
            if matches!(claimed, Claimed::Taken) {
                self.claims.borrow_mut().remove(name);
                self.vacate().await;
                // Tasks that each got a part must not meet again and again.
                let pause = 2 * RETRY + RETRY * u32::from(Uuid::new_v4().as_bytes()[0]) / 64;
                timeout(pause, staff.freed.notified()).await.ok();
                return Err(Trouble::Busy.because(format!("another run is using {name}")));
            }
        }
        Ok(is_whole)
    }

    pub(crate) async fn vacate(&self) {
        self.stop_pulse().await;
        self.post.take();
        for name in self.claims.take() {
            self.job.unclaim(&name, self.session).await;
        }
    }

    pub(crate) async fn stop_pulse(&self) {
        if let Some(pulse) = self.pulse.take() {
            pulse.stop().await;
        }
    }

    /// Has an exchange with the Executor, unless that is lost first.
    async fn with<T>(&self, exchange: impl AsyncFnOnce(&Peer) -> Outcome<T>) -> Outcome<T> {
        let replica = self.executor().ok_or_else(|| ServiceError::no_session(self.session))?;
        let state = self.pulse.borrow().as_ref().map(|pulse| pulse.state.clone());
        let Some(state) = state else { return exchange(&replica.peer).await };
        // Only its silence says that it is lost.
        let peer = replica.peer.with_patience(std::time::Duration::MAX);
        tokio::select! {
            biased;
            done = exchange(&peer) => done,
            () = state.lost() => {
                self.job.log("lost an Executor", &replica.url);
                Err(Trouble::Uninitialised.because(format!("the Executor at {} was lost", replica.url)))
            }
        }
    }

    pub(crate) async fn open(&self, InitTestExec { cycle, jobs, .. }: InitTestExec) -> Outcome<()> {
        let input = ExecInitIn {
            cycle,
            project: self.source.clone(),
            jobs: jobs.try_into().ok(),
            seat: self.placed.borrow().as_ref().map(|(_, seat)| *seat),
            unsure: self.is_unsure.get().then_some(true),
        };
        (self.job.commit)().await?;
        let (tenant, head) = (&self.job.tenant, Head::of(self.session));
        self.with(async |peer| {
            let init = async || peer.ask::<InitExec>(tenant, &head, cycle, || input.clone()).await;
            with_project(&self.job, peer, &self.source, init).await.map(drop)
        })
        .await
    }

    /// Sends or recalls a batch. `read` makes sense of its results, and gives the blobs that they name.
    pub(crate) async fn request<T>(
        &self,
        mut input: ExecIn,
        read: impl FnOnce(&[u8]) -> serde_json::Result<(T, Vec<Locator>)>,
    ) -> Outcome<T> {
        let here = self.placed.borrow().clone().map(|(url, _)| url);
        match input.recall {
            Some(true) => input.elsewhere = (*self.sent_to.borrow() != here).then_some(true),
            _ => drop(self.sent_to.replace(here)),
        }
        (self.job.commit)().await?;
        let (Job { tenant, store, session: task, .. }, head) = (&*self.job, Head::of(self.session));
        let exchange = async |peer: &Peer| {
            let out =
                peer.ask::<RequestExec>(tenant, &head, Some(input.cycle), || input.clone()).await?;
            if let (Some(true), Some(pulse)) = (out.leaving, &*self.pulse.borrow()) {
                pulse.state.footing.set(Footing::Leaving);
            }
            let json = peer.blob(tenant, self.session, &Locator(out.results)).await?;
            let (results, blobs) = read(&json).map_err(ServiceError::of)?;
            for blob in blobs {
                peer.copy(tenant, self.session, &blob, &store.run(*task)).await?;
            }
            Ok(results)
        };
        // An Executor that was started again without its store has lost the results too.
        self.with(exchange).await.map_err(|error: ServiceError| match error.trouble {
            Trouble::NotFound => Trouble::Uninitialised.because(error),
            _ => error,
        })
    }

    pub(crate) async fn abort(&self) -> Outcome<()> {
        let (tenant, head) = (&self.job.tenant, Head::of(self.session));
        let abort =
            async |peer: &Peer| peer.ask::<AbortExec>(tenant, &head, None, Nothing::default).await;
        self.with(abort).await.map(drop)
    }
}
