//! [`Session`]: one schedule, and the answer to each request about it.

use std::collections::BTreeSet;
use std::time::Instant;

use soapstone_inference::{Hints, History, Model, Schedule};
use soapstone_protocol::wire::{self, Failure, SampleVerdict, numbers_in};
use soapstone_protocol::{
    Outcome, RequestTestSched, SampleVerdicts, Sender, ServiceError, TestSchedOutcome, Verdict,
};

use crate::image::Image;
use crate::pace::Pace;

pub(crate) struct Session {
    pub(crate) schedule: Schedule,
    /// As it was given.
    pub(crate) strategy: wire::Strategy,
    pace: Pace,
}

impl Session {
    pub(crate) fn new(
        Image { model, network }: Image,
        hints: Hints,
        strategy: wire::Strategy,
    ) -> Outcome<Self> {
        let strategy = wire::Strategy { model: Some(network.kind().to_string()), ..strategy };
        Ok(Self {
            schedule: Schedule::new(model, network, hints, strategy.read()?)
                .map_err(ServiceError::input)?,
            strategy,
            pace: Pace::new(),
        })
    }

    /// After an error the session is as it was.
    pub(crate) fn answer(
        &mut self,
        request: &RequestTestSched,
        history: impl FnOnce() -> Option<History>,
    ) -> Outcome<TestSchedOutcome> {
        if let Some(spent) = request.spent.filter(|spent| spent.is_nan() || *spent < 0.0) {
            return Err(ServiceError::input(format!(
                "`spent` is {spent}, and must be 0 seconds or more"
            )));
        }
        let schedule = &mut self.schedule;
        if let Some(unknown) = request.running.iter().find(|&&at| at >= schedule.model.samples()) {
            return Err(ServiceError::input(format!("there is no sample {unknown}")));
        }
        schedule.update(&request.update).map_err(ServiceError::input)?;
        let halt = schedule.halt(request.spent);
        let (next, reasons) = if halt.is_some() || request.count == 0 {
            Default::default()
        } else {
            schedule.next_beside(&request.running, request.count, request.spent)
        };
        let (mut suspects, mut flaky) = (Vec::new(), BTreeSet::new());
        if next.is_empty() || request.suspects {
            flaky = history().map_or_else(
                || schedule.hints.flaky.clone(),
                |mut history| schedule.teach(&mut history),
            );
            suspects = schedule.suspects(&flaky);
        }
        let mut chances = Vec::new();
        if request.chances && (self.pace.is_due(&request.update) || next.is_empty()) {
            let started = Instant::now();
            chances = schedule.chances();
            if suspects.is_empty() {
                suspects = schedule.suspects(&schedule.hints.flaky);
            }
            self.pace.weighed(started);
        }
        let posteriors = request.posteriors.then(|| schedule.posteriors());
        let exact =
            posteriors.as_ref().map_or_else(|| schedule.is_exact(), |posteriors| posteriors.exact);
        let (left, confidence) = (schedule.left(), schedule.confidence());
        Ok(TestSchedOutcome {
            next,
            reasons,
            halt,
            left,
            confidence,
            exact,
            posteriors,
            chances,
            suspects,
            flaky: flaky.into_iter().collect(),
        })
    }
}

pub(crate) fn verdict(word: &str) -> Outcome<Verdict> {
    let all = [Verdict::Pass, Verdict::Fail, Verdict::Error, Verdict::Inconclusive, Verdict::None];
    let found =
        all.into_iter().find(|verdict| verdict.to_string().eq_ignore_ascii_case(word.trim()));
    found.ok_or_else(|| {
        ServiceError::input(format!(
            "`{word}` is no verdict; choose from: pass, fail, error, inconclusive, none"
        ))
    })
}

/// A failure may give its slot, or say which message it is. A failed sample that lists none has
/// failed in the last interaction that can be observed.
pub(crate) fn verdicts(
    model: &Model,
    sample: usize,
    given: SampleVerdict,
) -> Outcome<SampleVerdicts> {
    let (verdict, lacking) = (verdict(&given.value)?, || {
        ServiceError::input(format!("the sample `{}` has no such interaction", given.sample))
    });
    let unlisted = (verdict == Verdict::Fail && given.failure.is_empty()).then(|| Failure {
        slot: model.last_observed(sample).map(|slot| slot as u64),
        ..Failure::default()
    });
    let failure = |Failure { slot, component, port, kind, follows }: Failure| {
        let fits =
            |name: &Option<String>, known: &str| name.as_ref().is_none_or(|name| name == known);
        let found = model.senders(sample).rposition(|one| {
            fits(&component, &one.component) && fits(&port, &one.port) && fits(&kind, &one.kind)
        });
        let slot = slot.map(|slot| slot as usize).or(found);
        let sender = match (component, port, kind) {
            // A call that no one expected is of a kind that the model may lack.
            (Some(component), Some(port), Some(kind)) => (model.contracts.contains_key(&component)
                || model.components().contains(&*component))
            .then(|| Sender { component: component.into(), port: port.into(), kind: kind.into() }),
            _ => slot.and_then(|slot| model.senders(sample).nth(slot)).cloned(),
        };
        Ok((slot, sender.ok_or_else(lacking)?, follows.into_iter().map(Into::into).collect()))
    };
    let failed = given.failure.into_iter().chain(unlisted).map(failure).collect::<Outcome<_>>()?;
    Ok(SampleVerdicts {
        sample,
        verdict,
        passed: numbers_in(given.passed.as_deref())?,
        failed,
        micros: given.micros.unwrap_or(0),
    })
}
