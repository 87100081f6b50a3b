//! [`Remote`]: a task's Scheduler or Reporter as another service. It is pinned to one replica until
//! that is lost and another answers.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use soapstone_host::Peer;
use soapstone_protocol::wire::{
    AbortSched, Head, InitSched, Nothing, ProjectSource, ReportIn, RequestReport, RequestSched,
};
use soapstone_protocol::{
    Format, InitTestSched, InitTestSchedOutcome, Locator, ModelSource, Outcome, Reporter,
    RequestTestReport, RequestTestSched, Scheduler, ServiceError, TestSchedOutcome, Trouble, Uuid,
};
use soapstone_store::{Run, blobs_named, locator_of};
use tokio::time::sleep;

use crate::crew::Job;
use crate::pools::RETRY;
use crate::session::{MOST_RESUMPTIONS, unless_lost};
use crate::staff::{Replica, Role};

/// A journal travels in pieces of about this many bytes.
const PIECE: u64 = 4 << 20;
/// How often a replica that is slow with an outcome is asked whether it is still there.
const WATCH: Duration = Duration::from_millis(500);

pub(crate) struct Remote {
    job: Rc<Job>,
    role: Role,
    /// Work with the same key goes to the same replica, while that lives.
    key: String,
    pinned: RefCell<Option<Replica>>,
}

/// Gives a service a project's files, and then initialises it. One that was started again in between
/// may have lost them, and is given them once more.
pub(crate) async fn with_project<T>(
    job: &Job,
    peer: &Peer,
    project: &ProjectSource,
    init: impl AsyncFn() -> Outcome<T>,
) -> Outcome<T> {
    let attempt = async || {
        peer.give_all(&job.tenant, project, &job.store.files()).await?;
        init().await
    };
    match attempt().await {
        Err(error) if error.trouble == Trouble::Input => attempt().await,
        outcome => outcome,
    }
}

impl Remote {
    pub(crate) fn new(job: &Rc<Job>, role: Role, key: &str) -> Self {
        let (key, pinned) = (format!("{}/{key}", job.tenant), job.staff.only(role).cloned());
        Self { job: job.clone(), role, key, pinned: pinned.into() }
    }

    async fn replica(&self) -> Outcome<Replica> {
        let (staff, since) = (&self.job.staff, Instant::now());
        loop {
            if let Some(pinned) = self.pinned.borrow().clone() {
                return Ok(pinned);
            }
            match staff.ranked(self.role, &self.key).await.into_iter().next() {
                None if since.elapsed() >= staff.patience() => {
                    return Err(ServiceError::of(format!("no {} is running", self.role.name())));
                }
                None => sleep(RETRY).await,
                first => drop(self.pinned.replace(first)),
            }
        }
    }

    /// Ends when a replica does not answer, and another does.
    async fn successor(&self, replica: &Replica) -> Replica {
        let staff = &self.job.staff;
        loop {
            sleep(WATCH).await;
            if staff.only(self.role).is_none() && !staff.answers(replica).await {
                for other in staff.ranked(self.role, &self.key).await {
                    if other.url != replica.url && staff.answers(&other).await {
                        return other;
                    }
                }
            }
        }
    }

    /// Has an exchange with the pinned replica. The error is `Uninitialised` if another took its place.
    async fn with<T>(&self, exchange: impl AsyncFnOnce(&Peer) -> Outcome<T>) -> Outcome<T> {
        let replica = self.replica().await?;
        let next = tokio::select! {
            biased;
            done = exchange(&replica.peer) => return done,
            next = self.successor(&replica) => next,
        };
        self.job.log(&format!("lost a {}", self.role.name()), &replica.url);
        self.pinned.replace(Some(next));
        Err(ServiceError::no_session(self.job.session))
    }

    /// The same for an exchange that needs no session, and so can begin again with the next replica.
    async fn with_any<T>(&self, exchange: impl AsyncFn(&Peer) -> Outcome<T>) -> Outcome<T> {
        for _ in 0..MOST_RESUMPTIONS {
            if let Some(done) = unless_lost(self.with(&exchange).await)? {
                return Ok(done);
            }
        }
        Err(ServiceError::of(format!("one {} after another was lost", self.role.name())))
    }

    /// Gives the messages that some lines of a journal name. A report does without one that is too large.
    async fn give_messages(&self, peer: &Peer, run: &Run, lines: &[u8]) -> Outcome<()> {
        for blob in blobs_named(lines) {
            let given = peer.give(&self.job.tenant, &blob, || Ok(run.read(&blob)?)).await;
            given
                .or_else(|error| (error.trouble == Trouble::TooLarge).then_some(()).ok_or(error))?;
        }
        Ok(())
    }

    async fn report(&self, peer: &Peer, session: Uuid, format: Format) -> Outcome<Locator> {
        let (tenant, run) = (&self.job.tenant, self.job.store.run(session));
        let (mut journal, mut offset) = (Vec::new(), 0);
        while let Some(piece) =
            Some(run.journal_lines(offset, PIECE)).filter(|piece| !piece.is_empty())
        {
            let id = locator_of(&piece);
            offset += piece.len() as u64;
            if format == Format::Html {
                self.give_messages(peer, &run, &piece).await?;
            }
            peer.give(tenant, &id, || Ok(piece)).await?;
            journal.push(id.0);
        }
        let cycle = Some(format as u64);
        let input = || ReportIn { cycle, journal: journal.clone(), format: format.name().into() };
        let made = peer.ask::<RequestReport>(tenant, &Head::of(session), cycle, input).await?;
        let report = Locator(made.report);
        peer.copy(tenant, session, &report, &run).await.map(|()| report)
    }
}

impl Scheduler for Remote {
    async fn init(&self, request: InitTestSched) -> Outcome<InitTestSchedOutcome> {
        (self.job.commit)().await?;
        let (tenant, head) = (&self.job.tenant, Head::of(request.session));
        let exchange = async |peer: &Peer| {
            let init = async || {
                peer.ask::<InitSched>(tenant, &head, request.cycle, || request.clone().into()).await
            };
            match &request.model {
                ModelSource::Project(project) => with_project(&self.job, peer, project, init).await,
                _ => init().await,
            }
        };
        let ready = self.with_any(exchange).await?;
        let (samples, interactions) = (ready.samples as usize, ready.interactions as usize);
        Ok(InitTestSchedOutcome { image: ready.image, samples, interactions, reused: ready.reused })
    }

    async fn request(&self, request: RequestTestSched) -> Outcome<TestSchedOutcome> {
        let (tenant, head, cycle) =
            (&self.job.tenant, Head::of(request.session), Some(request.cycle));
        let ask = async |peer: &Peer| {
            peer.ask::<RequestSched>(tenant, &head, cycle, || request.clone().into()).await
        };
        self.with(ask).await?.outcome()
    }

    async fn abort(&self, session: Uuid) -> Outcome<()> {
        (self.job.commit)().await?;
        let (tenant, head) = (&self.job.tenant, Head::of(session));
        let ask =
            async |peer: &Peer| peer.ask::<AbortSched>(tenant, &head, None, Nothing::default).await;
        self.with(ask).await.map(drop)
    }
}

impl Reporter for Remote {
    async fn request(
        &self,
        RequestTestReport { session, format }: RequestTestReport,
    ) -> Outcome<Locator> {
        let report = async |peer: &Peer| self.report(peer, session, format).await;
        match self.with_any(&report).await {
            // It may have been started again, without the pieces that it was given.
            Err(_) if self.job.staff.only(self.role).is_none() => self.with_any(&report).await,
            outcome => outcome,
        }
    }
}
