//! [`Remote`]: the Scheduler, the Executor or the Reporter as another service, for one tenant.

use std::sync::Arc;

use soapstone_host::Peer;
use soapstone_protocol::wire::{
    AbortExec, AbortSched, ExecIn, ExecInitIn, Head, InitExec, InitSched, Nothing, ProjectSource,
    ReportIn, RequestExec, RequestReport, RequestSched, numbers,
};
use soapstone_protocol::{
    Captured, Event, Executor, Format, InitTestExec, InitTestSched, InitTestSchedOutcome, Locator,
    ModelSource, Outcome, Reporter, RequestTestExec, RequestTestReport, RequestTestSched,
    Scheduler, ServiceError, TestExecOutcome, TestSchedOutcome, Trouble, Uuid,
};
use soapstone_store::{Run, Store, locator_of};

/// A journal travels in pieces of about this many bytes.
const PIECE: u64 = 4 << 20;

pub(crate) struct Remote {
    pub(crate) peer: Peer,
    pub(crate) tenant: Arc<str>,
    pub(crate) store: Store,
}

impl Remote {
    async fn give(&self, project: &ProjectSource) -> Outcome<()> {
        self.peer.give_all(&self.tenant, project, &self.store.files()).await
    }

    /// Gives the messages that some lines of a journal name. A report does without one that is too large.
    async fn give_messages(&self, run: &Run, lines: &[u8]) -> Outcome<()> {
        // Few lines name one, and the others need no parsing.
        let lines = String::from_utf8_lossy(lines);
        for line in lines.lines().filter(|line| line.contains(r#""blob":""#)) {
            let event: Event = serde_json::from_str(line).map_err(ServiceError::of)?;
            for Captured { blob, .. } in event.messages() {
                let given = self.peer.give(&self.tenant, blob, || Ok(run.read(blob)?)).await;
                given.or_else(|error| {
                    (error.trouble == Trouble::TooLarge).then_some(()).ok_or(error)
                })?;
            }
        }
        Ok(())
    }
}

impl Scheduler for Remote {
    async fn init(&self, request: InitTestSched) -> Outcome<InitTestSchedOutcome> {
        if let ModelSource::Project(project) = &request.model {
            self.give(project).await?;
        }
        let ready = self
            .peer
            .ask::<InitSched>(&self.tenant, &Head::of(request.session), request.cycle, || {
                request.clone().into()
            })
            .await?;
        let (samples, interactions) = (ready.samples as usize, ready.interactions as usize);
        Ok(InitTestSchedOutcome { image: ready.image, samples, interactions, reused: ready.reused })
    }

    async fn request(&self, request: RequestTestSched) -> Outcome<TestSchedOutcome> {
        let outcome = self
            .peer
            .ask::<RequestSched>(
                &self.tenant,
                &Head::of(request.session),
                Some(request.cycle),
                || request.clone().into(),
            )
            .await?;
        outcome.outcome()
    }

    async fn abort(&self, session: Uuid) -> Outcome<()> {
        self.peer
            .ask::<AbortSched>(&self.tenant, &Head::of(session), None, Nothing::default)
            .await
            .map(drop)
    }
}

impl Executor for Remote {
    async fn init(
        &self,
        InitTestExec { session, cycle, project, jobs }: InitTestExec,
    ) -> Outcome<()> {
        self.give(&project).await?;
        let input = || ExecInitIn { cycle, project: project.clone(), jobs: jobs.try_into().ok() };
        self.peer.ask::<InitExec>(&self.tenant, &Head::of(session), cycle, input).await.map(drop)
    }

    async fn request(
        &self,
        RequestTestExec { session, cycle, samples, recall }: RequestTestExec,
    ) -> Outcome<TestExecOutcome> {
        let input = || ExecIn {
            cycle,
            samples: numbers(samples.iter().copied()),
            recall: recall.then_some(true),
        };
        let results = self
            .peer
            .ask::<RequestExec>(&self.tenant, &Head::of(session), Some(cycle), input)
            .await?
            .results;
        let blob = self.peer.blob(&self.tenant, session, &Locator(results)).await?;
        let outcome: TestExecOutcome = serde_json::from_slice(&blob).map_err(ServiceError::of)?;
        for message in outcome.results.iter().flat_map(|result| &result.messages) {
            self.peer.copy(&self.tenant, session, &message.blob, &self.store.run(session)).await?;
        }
        Ok(outcome)
    }

    async fn abort(&self, session: Uuid) -> Outcome<()> {
        self.peer
            .ask::<AbortExec>(&self.tenant, &Head::of(session), None, Nothing::default)
            .await
            .map(drop)
    }
}

impl Reporter for Remote {
    async fn request(
        &self,
        RequestTestReport { session, format }: RequestTestReport,
    ) -> Outcome<Locator> {
        let (run, mut journal, mut offset) = (self.store.run(session), Vec::new(), 0);
        while let Some(piece) =
            Some(run.journal_lines(offset, PIECE)).filter(|piece| !piece.is_empty())
        {
            let id = locator_of(&piece);
            offset += piece.len() as u64;
            if format == Format::Html {
                self.give_messages(&run, &piece).await?;
            }
            self.peer.give(&self.tenant, &id, || Ok(piece)).await?;
            journal.push(id.0);
        }
        let cycle = Some(format as u64);
        let input = || ReportIn { cycle, journal: journal.clone(), format: format.name().into() };
        let report = Locator(
            self.peer
                .ask::<RequestReport>(&self.tenant, &Head::of(session), cycle, input)
                .await?
                .report,
        );
        self.peer.copy(&self.tenant, session, &report, &run).await.map(|()| report)
    }
}
