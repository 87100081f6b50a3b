//! [`Agent`]: does a team's part. It offers itself, holds a lease while it tests, and reports.
//!
//! The hub names components, versions and samples. Every command comes from the team's own file.

mod home;
mod kept;
mod repository;
mod testing;

use std::cell::Cell;
use std::fs;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde::Serialize;
use serde::de::DeserializeOwned;
use soapstone_builds::running::{Cancel, Process, Site, shell};
use soapstone_protocol::{Outcome, ServiceError, Trouble, Uuid};
use soapstone_source::{Limits, excerpt};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::messages::{
    self, Benchmark, Claim, Empty, NoticeQuery, Notices, Offer, Offered, Performance, Report, Work,
};
use crate::{Client, TeamFile, benchmark};
pub use home::Home;

/// Between two attempts to reach the hub.
const PAUSE: Duration = Duration::from_millis(250);
/// How long an agent that is not meant to last waits for a hub that is out of reach.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Agent {
    client: Client,
    file: Arc<TeamFile>,
    home: Home,
    name: String,
    say: fn(&str),
    patience: Cell<Duration>,
    is_cut_off: Cell<bool>,
}

/// A thread that is told to stop, and waited for, when this is dropped.
struct Apart(Cancel, Option<JoinHandle<()>>);

impl Drop for Apart {
    fn drop(&mut self) {
        self.0.set();
        self.1.take().map(JoinHandle::join);
    }
}

/// Does long work on a thread of its own, so that nothing can hold up a lease's renewal.
async fn apart<T: Send + 'static>(
    work: impl FnOnce(&Cancel) -> Outcome<T> + Send + 'static,
) -> Outcome<T> {
    let (cancel, (sender, done)) = (Cancel::default(), oneshot::channel());
    let (theirs, thread) = (cancel.clone(), thread::Builder::new().stack_size(Limits::STACK));
    let thread =
        thread.spawn(move || drop(sender.send(work(&theirs)))).map_err(ServiceError::of)?;
    let _apart = Apart(cancel, Some(thread));
    done.await.map_err(|_| ServiceError::of("the agent's work crashed"))?
}

/// Runs a command to its end with its children, and gives how long it took.
fn run(command: std::process::Command, within: Duration, cancel: &Cancel) -> Outcome<Duration> {
    let (started, mut process) =
        (Instant::now(), Process::start(command).map_err(ServiceError::of)?);
    let status = cancel.poll(within, || process.status()).map_err(ServiceError::of)?;
    let (took, output) = (started.elapsed(), process.finish());
    match status {
        Some(status) if status.success() => Ok(took),
        Some(status) => Err(ServiceError::of(format!("{status}: {}", excerpt(output.trim(), 500)))),
        None => Err(ServiceError::of(format!("it did not end within {within:?}, and was stopped"))),
    }
}

fn own_benchmark(site: &Site, line: &str, cancel: &Cancel) -> Outcome<Duration> {
    let mut command = site.command(shell(line, &site.home));
    command.env("SOAPSTONE", &site.executable).env("SOAPSTONE_PREFIX", &site.home);
    run(command, testing::TIMEOUT, cancel)
        .map_err(|error| ServiceError::input(format!("the benchmark failed: {error}")))
}

impl Agent {
    /// `say` shows a line to whoever runs it.
    pub fn new(client: Client, file: TeamFile, home: Home, say: fn(&str)) -> Self {
        let (name, patience) = (Uuid::new_v4().to_string(), PATIENCE.into());
        Self { client, file: file.into(), home, name, say, patience, is_cut_off: false.into() }
    }

    /// Whether its file gives it anything to do.
    pub fn has_a_part(&self) -> bool {
        !self.tests().is_empty() || !self.file.repositories.is_empty()
    }

    fn tests(&self) -> Vec<String> {
        let tested = self.file.commands.iter().filter(|(_, own)| own.is_tested);
        tested.map(|(name, _)| name.clone()).collect()
    }

    /// Calls the hub until it answers, since every call may be sent twice.
    async fn call<T: DeserializeOwned>(
        &self,
        operation: &str,
        input: &impl Serialize,
    ) -> Outcome<T> {
        let started = Instant::now();
        loop {
            match self.client.call(operation, input).await {
                Err(error)
                    if error.trouble.status() >= 500 && started.elapsed() < self.patience.get() =>
                {
                    if !self.is_cut_off.replace(true) {
                        (self.say)(&format!("Trying again: {error}"));
                    }
                    sleep(PAUSE).await;
                }
                answer => {
                    if answer.is_ok() && self.is_cut_off.replace(false) {
                        (self.say)("The hub answers again.");
                    }
                    return answer;
                }
            }
        }
    }

    /// Works until `stop` ends, or with `until_idle` until the hub has nothing for it.
    pub async fn serve(&self, until_idle: bool, stop: impl Future<Output = ()>) -> Outcome<()> {
        let working = async {
            if until_idle {
                join_all(self.file.repositories.iter().map(|one| self.look(one)))
                    .await
                    .into_iter()
                    .collect::<Outcome<()>>()?;
                return self.rounds(true).await;
            }
            self.patience.set(Duration::MAX);
            let watching =
                join_all(self.file.repositories.iter().map(|one| self.keep_looking(one)));
            tokio::select! {
                ended = self.rounds(false) => ended,
                (ended, _) = async { tokio::join!(self.show_notices(), watching) } => ended,
            }
        };
        self.until(stop, working).await.map(drop)
    }

    /// Tests one piece, whoever else does. Gives the outcome, unless it was stopped.
    pub async fn test(
        &self,
        piece: &str,
        stop: impl Future<Output = ()>,
    ) -> Outcome<Option<String>> {
        let working = async {
            let claim = Claim { agent: self.name.clone(), piece: piece.into() };
            let Offered { work } = self.client.call("takeWork", &claim).await?;
            let work = work.ok_or_else(|| ServiceError::of("the hub gave no work"))?;
            self.carry_out(&work, &[]).await
        };
        Ok(self.until(stop, working).await?.flatten())
    }

    /// However it ends, the hub is told, so that any work moves on at once.
    async fn until<T>(
        &self,
        stop: impl Future<Output = ()>,
        working: impl Future<Output = Outcome<T>>,
    ) -> Outcome<Option<T>> {
        let ended = tokio::select! { () = stop => Ok(None), ended = working => ended.map(Some) };
        let own = messages::Agent { agent: self.name.clone() };
        timeout(Duration::from_secs(3), self.client.tell("withdrawAgent", &own)).await.ok();
        ended
    }

    async fn rounds(&self, until_idle: bool) -> Outcome<()> {
        let tests = self.tests();
        self.measure().await?;
        let (agent, mut wait) = (self.name.clone(), 0);
        loop {
            let offer = Offer {
                agent: agent.clone(),
                tests: tests.clone(),
                holding: None,
                wait: Some(wait),
            };
            let Offered { work } = self.call("offerWork", &offer).await?;
            if wait == 0 {
                (self.say)(&format!("Available to test {}.", tests.join(", ")));
            }
            wait = if until_idle { 1 } else { 30 };
            match work {
                Some(work) => drop(self.carry_out(&work, &tests).await?),
                None if until_idle => return Ok(()),
                None => {}
            }
        }
    }

    async fn measure(&self) -> Outcome<()> {
        let terms: Performance = self.call("reportBenchmark", &Benchmark::default()).await?;
        let (site, line) = (self.home.site.clone(), self.file.benchmark.clone());
        if line.is_some() && !terms.own {
            (self.say)("The hub has no time for `benchmark`, so the built-in one runs instead.");
        }
        let line = line.filter(|_| terms.own);
        let own = Some(line.is_some());
        let measure = move |cancel: &Cancel| {
            line.map_or_else(benchmark::measure, |line| own_benchmark(&site, &line, cancel))
        };
        let micros = Some(apart(measure).await?.as_micros().max(1) as u64);
        let Performance { factor, .. } =
            self.call("reportBenchmark", &Benchmark { micros, own }).await?;
        (self.say)(&format!("The performance factor is {:.2}.", factor.unwrap_or(1.0)));
        Ok(())
    }

    /// Gives the outcome, if the hub took it.
    async fn carry_out(&self, work: &Work, tests: &[String]) -> Outcome<Option<String>> {
        let title = work.title();
        (self.say)(&format!("Testing {title}: {}", work.reason));
        let report = tokio::select! {
            report = self.attempt(work) => report,
            lost = self.hold(work, tests) => {
                (self.say)(&format!("Stopped {title}: the hub has taken it back."));
                return lost.map(|()| None);
            }
        };
        let mut report = Report { work: work.id, ..report };
        let mut sent = self.call::<Empty>("reportResult", &report).await;
        if let Err(error) = &sent
            && matches!(error.trouble, Trouble::TooLarge | Trouble::Input)
        {
            // The result matters more than what goes with it.
            (self.say)(&format!(
                "Reporting without the log, the coverage and the environment: {error}"
            ));
            report = Report { log: None, coverage: Vec::new(), environment: None, ..report };
            sent = self.call("reportResult", &report).await;
        }
        let cause = report.summary.map_or(String::new(), |summary| format!(": {summary}"));
        match sent {
            Ok(_) => {
                (self.say)(&format!("{title} {}{cause}", report.outcome.replace("broken", "broke")))
            }
            Err(error) if error.trouble == Trouble::Stale => {
                (self.say)(&format!("The result of {title} came too late: {error}"));
                return Ok(None);
            }
            Err(error) => return Err(error),
        }
        Ok(Some(report.outcome))
    }

    /// Renews a lease, and ends when it is lost.
    async fn hold(&self, work: &Work, tests: &[String]) -> Outcome<()> {
        let offer = Offer {
            agent: self.name.clone(),
            tests: tests.into(),
            holding: Some(work.id),
            wait: None,
        };
        loop {
            sleep(Duration::from_millis(work.lease / 4)).await;
            let Offered { work: held } = self.call("offerWork", &offer).await?;
            if held.is_none_or(|held| held.id != work.id) {
                return Ok(());
            }
        }
    }

    /// Also shows those that came while no agent ran here.
    async fn show_notices(&self) -> Outcome<()> {
        let place = self.home.site.home.join("notices");
        let mut after = fs::read_to_string(&place).ok().and_then(|text| text.parse().ok());
        loop {
            let notices =
                match self.call("getNotices", &NoticeQuery { after, wait: Some(30) }).await {
                    Ok(Notices { notice }) => notice,
                    // The number was another hub's.
                    Err(error) if error.trouble == Trouble::NotFound && after.take().is_some() => {
                        continue;
                    }
                    Err(error) => return Err(error),
                };
            for notice in notices {
                if notice.kind != "assigned" {
                    (self.say)(&format!("Notice: {}", notice.text));
                }
                after = Some(notice.number);
                // If it cannot be noted, the next agent shows it again.
                soapstone_store::write_whole(&place, notice.number.to_string().as_bytes()).ok();
            }
        }
    }
}
