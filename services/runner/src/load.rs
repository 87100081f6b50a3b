//! [`Test`]: a load test on a server. Each lane runs its share as one batch, and the Runner judges
//! their measurements as one.

use std::future::pending;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use http::Method;
use soapstone_load::{Beat, Driven, Load, write_json};
use soapstone_protocol::wire::{ExecIn, LoadShare, RunInput};
use soapstone_protocol::{Counts, Ending, Event, KeptReport, Outcome, Trouble};
use tokio::time::sleep;

use crate::crew::Crew;
use crate::lanes::Lanes;
use crate::recall::Recalled;
use crate::seat::Seat;
use crate::session::{MOST_RESUMPTIONS, Session, unless_lost};

/// How often the journal is told how the test stands.
const BEAT: Duration = Duration::from_secs(2);

pub(crate) struct Test<'t, 's> {
    pub(crate) load: &'t Load,
    pub(crate) run: &'t RunInput,
    pub(crate) crew: &'t Crew,
    pub(crate) session: &'t Session<'s>,
}

impl Test<'_, '_> {
    fn lanes(&self) -> std::ops::Range<usize> {
        0..self.crew.count()
    }

    pub(crate) async fn run(&self, recalled: Recalled) -> Outcome<Ending> {
        // What is left on the Executors of a test that is over lapses.
        let measured =
            if recalled.reports.is_some() { Ok(()) } else { self.measure(recalled).await };
        let end = async |lane: usize| {
            // The figures stand, whatever becomes of an Executor now.
            self.session.release(self.crew, lane).await.ok();
            self.crew.vacate(lane).await;
        };
        join_all(self.lanes().map(end)).await;
        measured.map(|()| {
            if self.session.is_interrupted() { Ending::Interrupted } else { Ending::Complete }
        })
    }

    async fn measure(&self, mut recalled: Recalled) -> Outcome<()> {
        let session = self.session;
        let batch = |lane| Some(recalled.lanes.remove(&lane)?.unsettled?.cycle);
        let mut cycles: Vec<Option<u64>> = self.lanes().map(batch).collect();
        let has_begun = cycles.iter().any(Option::is_some);
        if !has_begun {
            self.show(Duration::ZERO, &[])?;
            if !self.seat_all().await? {
                return Ok(());
            }
            for (lane, planned) in cycles.iter_mut().enumerate() {
                let (cycle, samples, reasons) = (session.next_cycle(), Vec::new(), Vec::new());
                session.emit(&Event::Planned { cycle, lane, samples, reasons })?;
                *planned = Some(cycle);
            }
        }
        let shares = join_all(self.lanes().map(|lane| self.share(lane, cycles[lane], has_begun)));
        let shares = tokio::select! { biased; shares = shares => shares, failed = self.watch() => return failed };
        let report = self.load.judge(shares.into_iter().collect::<Outcome<_>>()?);
        let (run, command) = (self.crew.job.store.run(session.task.session), &self.run.command);
        let reports = [
            ("json", run.put(|out| write_json(self.load, &report, out))?),
            ("junit", run.put(|out| report.write_junit(command, out))?),
            ("text", run.put(|out| out.write_all(report.text(command)?.as_bytes()))?),
            ("terminal", run.put(|out| report.write_terminal(command, out))?),
        ];
        session.emit(&Event::Loaded {
            counts: report.counts,
            result: report.outcome().name().into(),
            reports: reports
                .map(|(format, blob)| KeptReport { format: format.into(), blob })
                .into(),
        })
    }

    /// The shares start together. Gives `false` if the session was interrupted first.
    async fn seat_all(&self) -> Outcome<bool> {
        // Two tests that took their environments in different orders could each wait for the other.
        let mut lanes: Vec<usize> = self.lanes().collect();
        lanes.sort_by_key(|&lane| self.run.across.get(lane));
        for lane in lanes {
            if !self.seat(lane, self.session.cycle.get(), false).await? {
                return Ok(false);
            }
        }
        Ok(!self.session.is_interrupted())
    }

    async fn seat(&self, lane: usize, mut cycle: u64, is_attached: bool) -> Outcome<bool> {
        for _ in 1..MOST_RESUMPTIONS {
            let seated = self.session.seat(self.crew, (lane, cycle, is_attached), pending()).await;
            match unless_lost(seated)? {
                Some(is_seated) => return Ok(is_seated),
                None => cycle = self.session.resume()?,
            }
        }
        self.session.seat(self.crew, (lane, cycle, is_attached), pending()).await
    }

    /// Runs or recalls a lane's share. One that is lost is never run again, but its state is reset.
    async fn share(&self, lane: usize, cycle: Option<u64>, mut recall: bool) -> Outcome<Driven> {
        let (Some(cycle), Some(load)) = (cycle, &self.run.load) else { return Ok(Driven::lost()) };
        let share =
            LoadShare { index: lane as u16, of: self.crew.count() as u16, load: load.clone() };
        for _ in 0..MOST_RESUMPTIONS {
            if recall {
                match self.seat(lane, self.session.resume()?, true).await {
                    Ok(true) => {}
                    Err(error) if error.trouble != Trouble::Server => return Err(error),
                    _ => break,
                }
            }
            let (recall_it, share) = (recall.then_some(true), Some(share.clone()));
            let input = ExecIn { cycle, recall: recall_it, share, ..ExecIn::default() };
            let read = |json: &[u8]| Ok((serde_json::from_slice(json)?, Vec::new()));
            let driven = self.crew.seats[lane].request(input, read);
            match unless_lost(self.session.attend(self.crew, lane, driven).await)? {
                Some(driven) => return Ok(driven),
                None => recall = true,
            }
        }
        Ok(Driven::lost())
    }

    /// Ends only if the journal cannot be written.
    async fn watch(&self) -> Outcome<()> {
        let (started, mut beats) = (Instant::now(), vec![Beat::default(); self.crew.count()]);
        let ask = async |seat: &Seat| {
            let path = format!("/loads/{}", seat.session);
            let json =
                seat.executor()?.probe(&self.crew.job.tenant, (Method::GET, &path), BEAT).await;
            serde_json::from_slice::<Beat>(&json.ok()?).ok()
        };
        loop {
            sleep(BEAT).await;
            let answers = join_all(self.crew.seats.iter().map(ask)).await;
            for (beat, new) in beats.iter_mut().zip(answers) {
                new.filter(|new| new.elapsed >= beat.elapsed)
                    .into_iter()
                    .for_each(|new| *beat = new);
            }
            self.show(started.elapsed(), &beats)?;
        }
    }

    fn show(&self, elapsed: Duration, beats: &[Beat]) -> Outcome<()> {
        let counts = beats.iter().map(|beat| beat.counts).fold(Counts::default(), Counts::and);
        let planned = self.load.plan.total().unwrap_or(0) as usize;
        self.session.emit(&Event::Loading {
            micros: elapsed.as_micros() as u64,
            done: beats.iter().map(|beat| beat.done.min(1.0)).reduce(f64::min).unwrap_or(0.0),
            counts: Counts { skipped: planned.saturating_sub(counts.judged()), ..counts },
            open: beats.iter().map(|beat| beat.open).sum(),
        })
    }
}
