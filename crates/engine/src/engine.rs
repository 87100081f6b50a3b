//! [`Engine`]: the wires of one session, and the samples that are running on them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use soapstone_project::{Project, Scenario, Wire};
use soapstone_protocol::{Cause, Late, SampleResult, Verdict};
use soapstone_transport::Clients;
use tokio::sync::{mpsc, watch};
use tokio::task::spawn_local;

use crate::chain::Chains;
use crate::late::Past;
use crate::replies::Replies;
use crate::sample::Run;
use crate::server::{self, Inbound, Server};
use crate::timed::Timings;
use crate::trace::Trace;
use crate::turns::{Turn, Turns};
use crate::watch::Watcher;

/// Messages up to this size are judged on the spot. It takes less time than a thread's hand-over.
const SMALL: usize = 64 << 10;

/// A message of a sample that did not pass, as text, with its secrets masked.
#[derive(Debug, Clone)]
pub struct Exchanged {
    pub from: Arc<str>,
    pub to: Arc<str>,
    pub kind: Arc<str>,
    pub status: Option<u16>,
    /// Its call sets, gets or resets state.
    pub state: bool,
    pub text: String,
}

pub struct Ran {
    pub result: SampleResult,
    /// What the interactions' `message` positions refer to. Empty if the sample passed.
    pub messages: Vec<Exchanged>,
    /// Empty unless the engine is under load.
    pub timings: Timings,
}

/// What all the samples of a session share.
pub(crate) struct Stage {
    pub(crate) project: Arc<Project>,
    pub(crate) clients: Clients,
    pub(crate) listens: bool,
    /// Something else may be waiting while a message is judged.
    concurrent: bool,
    pub(crate) keeps_times: Cell<bool>,
    pub(crate) watcher: RefCell<Option<Watcher>>,
    doubts_wires: Cell<bool>,
    pub(crate) deaf: Vec<(usize, String)>,
    /// For each wire, whether any request has come on it.
    pub(crate) heard: Vec<Cell<bool>>,
    /// For each component, whether any answer has come from it.
    pub(crate) answered: Vec<Cell<bool>>,
    pub(crate) servers: RefCell<Vec<(String, String)>>,
    /// The components that were reset and not called since.
    pub(crate) fresh: RefCell<BTreeSet<usize>>,
    /// For each scenario, how long its next sample waits for calls that should not come.
    pub(crate) vigils: Vec<Cell<Duration>>,
    pub(crate) turns: RefCell<Turns>,
    pub(crate) chains: RefCell<Chains>,
    pub(crate) replies: RefCell<Replies>,
    pub(crate) past: RefCell<Past>,
    pub(crate) aborted: watch::Sender<bool>,
}

pub struct Engine {
    stage: Rc<Stage>,
    server: Cell<Option<Server>>,
}

impl Engine {
    /// Starts to listen on the wires. A wire that cannot be listened on is no error here: the
    /// samples that need it say so. `is_alone` says that the thread has no other work.
    pub fn start(project: Arc<Project>, jobs: usize, is_alone: bool) -> io::Result<Self> {
        let (inbox, mut inbound) = mpsc::unbounded_channel::<Inbound>();
        let wires = server::listen(&project, inbox)?;
        let stage = Rc::new(Stage {
            clients: Clients::new(
                project.components.iter().map(|component| component.access.clone()),
                project.guard.clone(),
            ),
            listens: wires.server.is_some(),
            concurrent: wires.server.is_some() || jobs > 1 || !is_alone,
            keeps_times: Cell::new(false),
            watcher: RefCell::default(),
            doubts_wires: Cell::new(false),
            deaf: wires.deaf,
            heard: vec![Cell::new(false); project.wires.len()],
            answered: vec![Cell::new(false); project.components.len()],
            servers: RefCell::default(),
            fresh: RefCell::default(),
            vigils: vec![Cell::new(project.settle / 10); project.scenarios.len()],
            turns: RefCell::new(Turns::new(&project, jobs)),
            chains: RefCell::new(Chains::of(&project)),
            replies: RefCell::default(),
            past: RefCell::default(),
            aborted: watch::Sender::new(false),
            project,
        });
        let weak = Rc::downgrade(&stage);
        spawn_local(async move {
            while let Some((mut inbound, stage)) = inbound.recv().await.zip(weak.upgrade()) {
                stage.receive(&mut inbound);
                let Some(inbound) = stage.take_reply(inbound) else { continue };
                stage.heard[inbound.wire].set(true);
                let unclaimed =
                    if stage.is_call(&inbound) { stage.route(inbound) } else { Some(inbound) };
                unclaimed.map(|inbound| spawn_local(stage.pass_through(inbound)));
            }
        });
        Ok(Self { stage, server: wires.server.into() })
    }

    /// From now on, calls are timed. With `shares_state`, samples outside chains neither take turns
    /// over state nor reset it, which is left to [`reset`](Self::reset).
    pub fn under_load(&self, shares_state: bool) {
        self.stage.keeps_times.set(true);
        self.stage.turns.borrow_mut().shares_state = shares_state;
    }

    /// Whether a sample may start beside those that are running.
    pub fn is_free(&self, sample: usize) -> bool {
        self.turn(sample).is_none()
    }

    /// Why it may not.
    pub fn turn(&self, sample: usize) -> Option<Turn> {
        self.stage.turns.borrow().turn(&self.stage.project, sample, |one| self.is_chained(one))
    }

    pub fn is_chained(&self, sample: usize) -> bool {
        self.stage.chains.borrow().link(sample).is_some()
    }

    /// Resets all the state that the samples can reach, and gives what went wrong.
    pub async fn reset(&self) -> Vec<SampleResult> {
        let (project, mut reaches, mut wrong) = (&self.stage.project, BTreeSet::new(), Vec::new());
        for (at, sample) in project.samples.iter().enumerate() {
            if reaches.insert(&project.scenarios[sample.scenario].reach) {
                let result = Run::new(self.stage.clone(), at, None).tidy().await;
                wrong.extend(Some(result).filter(|result| result.verdict != Verdict::Pass));
            }
        }
        wrong
    }

    /// Starts a sample, which counts as running from this call on.
    pub fn run(&self, sample: usize, trace: Option<Trace>) -> impl Future<Output = Ran> + use<> {
        Run::new(self.stage.clone(), sample, trace).conduct()
    }

    /// Lets services finish the samples that an earlier engine had begun, and resets their state.
    pub async fn recover(&self, samples: &[usize]) {
        tokio::time::sleep(self.stage.project.settle).await;
        for &sample in samples {
            Run::new(self.stage.clone(), sample, None).tidy().await;
        }
    }

    /// Cuts the running samples short. They still tear down.
    pub fn abort(&self) {
        self.stage.aborted.send_replace(true);
    }

    pub fn watch(&self, watcher: Option<Watcher>) {
        self.stage.watcher.replace(watcher);
    }

    pub fn is_aborted(&self) -> bool {
        *self.stage.aborted.borrow()
    }

    /// The callers may reach another machine's wires. So no one is blamed for a sample that could
    /// use a wire, until a request has come on any.
    pub fn doubt_wires(&self) {
        self.stage.doubts_wires.set(true);
    }

    /// The calls that came after their samples had passed, since this was last asked.
    pub fn take_late(&self) -> Vec<Late> {
        self.stage.past.borrow_mut().take_late()
    }

    /// The components that have first answered since this was last asked, with their `Server` headers.
    pub fn take_servers(&self) -> Vec<(String, String)> {
        self.stage.servers.take()
    }

    /// Resets a chain that was left half done, waits for the last sample's late calls, and frees the wires.
    pub async fn stop(&self) {
        let open = self.stage.chains.borrow_mut().open.take();
        if let Some(sample) = open {
            Run::new(self.stage.clone(), sample, None).tidy().await;
        }
        if let Some(server) = self.server.take() {
            if self.stage.past.borrow().is_watchful() && !self.is_aborted() {
                tokio::time::sleep(self.stage.project.settle).await;
            }
            server.stop().await;
        }
    }
}

impl Stage {
    /// Puts a sample's failures down to the environment, if its wires are in doubt.
    pub(crate) fn excuse(&self, scenario: &Scenario, result: &mut SampleResult) {
        let is_needed = |wire: &Wire| wire.listen.is_some() && scenario.reach.contains(&wire.from);
        if !self.doubts_wires.get()
            || self.heard.iter().any(Cell::get)
            || !self.project.wires.iter().any(is_needed)
        {
            return;
        }
        for interaction in result.interactions.iter_mut().filter(|one| one.verdict == Verdict::Fail)
        {
            (interaction.verdict, result.verdict) = (Verdict::Error, Verdict::Error);
            if let Some(finding) = &mut interaction.finding {
                finding.cause = Cause::Environment;
                finding.hint = Some(
                    "no call has come on any wire, so the callers may reach another Executor. \
                     Name the one that they reach as the project's `executor`"
                        .into(),
                );
            }
        }
    }

    /// Does work on a message of some size, on another thread if it would hold others up.
    pub(crate) async fn work<T: Send + 'static>(
        &self,
        size: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        if size <= SMALL || !self.concurrent {
            return work();
        }
        match tokio::task::spawn_blocking(work).await {
            Ok(done) => done,
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        }
    }
}
