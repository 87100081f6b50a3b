//! The Scheduler behind its contract. Tenants may drive it themselves, with no Runner.

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use soapstone_host::{Call, Host, Library, PerTenant, Service, Station, decode};
use soapstone_protocol::wire::{
    AbortSched, Exchange, Failure, InitSched, Nothing, RequestSched, SampleVerdict, SchedIn,
    SchedInitOut, SchedOut, Upload, from_xml, numbers, numbers_in,
};
use soapstone_protocol::{
    Outcome, RequestTestSched, SampleVerdicts, Scheduler, Sender, ServiceError, Uuid, Verdict,
};

use crate::{SchedulerService, Session};

/// A session that is not used for so long leaves memory. Its evidence is in the store.
const IDLE: Duration = Duration::from_secs(600);

pub struct Served {
    station: Rc<Station>,
    tenants: PerTenant<SchedulerService<Library>>,
}

impl Served {
    pub fn open(host: &Rc<Host>) -> Outcome<Self> {
        Ok(Self { station: Station::open(host, "scheduler", true)?, tenants: PerTenant::default() })
    }
}

impl Session {
    fn number(&self, sample: &str) -> Outcome<usize> {
        let mut first = 0;
        let by_id = self.scenarios.iter().find_map(|scenario| {
            first += scenario.count();
            Some(first - scenario.count() + scenario.position(sample)?)
        });
        by_id
            .or(sample.trim().parse().ok())
            .ok_or_else(|| ServiceError::input(format!("the suite has no sample `{sample}`")))
    }

    fn ids(&self, samples: &[usize]) -> Vec<String> {
        let ends: Vec<usize> = self
            .scenarios
            .iter()
            .scan(0, |end, scenario| {
                *end += scenario.count();
                Some(*end)
            })
            .collect();
        let id = |&sample: &usize| {
            let at = ends.partition_point(|&end| end <= sample);
            self.scenarios[at].id(sample - at.checked_sub(1).map_or(0, |before| ends[before]))
        };
        samples.iter().map(id).collect()
    }

    /// A failure may give its slot, or say which message it is. A failed sample that lists none has
    /// failed in its last interaction.
    fn verdicts(&self, given: SampleVerdict) -> Outcome<SampleVerdicts> {
        let sample = self.number(&given.sample)?;
        let tokens = self.schedule.tokens(sample);
        let verdict = [Verdict::Pass, Verdict::Fail, Verdict::Error]
            .into_iter()
            .find(|verdict| verdict.to_string() == given.value.trim());
        let unlisted =
            (verdict == Some(Verdict::Fail) && given.failure.is_empty()).then(Failure::default);
        let failure = |Failure { slot, component, port, kind, follows }: Failure| {
            let fits =
                |name: &Option<String>, known: &str| name.as_ref().is_none_or(|name| name == known);
            let found = tokens.iter().rposition(|token| {
                fits(&component, &token.sender.component)
                    && fits(&port, &token.sender.port)
                    && fits(&kind, &token.sender.kind)
            });
            let slot = slot.map(|slot| slot as usize).or(found);
            let sender = match (component, port, kind) {
                (Some(component), Some(port), Some(kind)) => Some(Sender {
                    component: component.into(),
                    port: port.into(),
                    kind: kind.into(),
                }),
                _ => slot.and_then(|slot| tokens.get(slot)).map(|token| token.sender.clone()),
            };
            let sender = sender.ok_or_else(|| {
                ServiceError::input(format!(
                    "the sample `{}` has no such interaction",
                    given.sample
                ))
            })?;
            Ok((slot, sender, follows.into_iter().map(Into::into).collect()))
        };
        Ok(SampleVerdicts {
            sample,
            verdict: verdict.unwrap_or(Verdict::Inconclusive),
            passed: numbers_in(given.passed.as_deref())?,
            failed: given
                .failure
                .into_iter()
                .chain(unlisted)
                .map(failure)
                .collect::<Outcome<_>>()?,
        })
    }

    fn request(&self, session: Uuid, input: SchedIn) -> Outcome<RequestTestSched> {
        let passed = numbers_in(input.passed.as_deref())?.into_iter();
        let passed = passed.map(|sample| {
            Ok(SampleVerdicts {
                sample,
                verdict: Verdict::Pass,
                passed: Vec::new(),
                failed: Vec::new(),
            })
        });
        let verdicts = passed
            .chain(input.verdict.into_iter().map(|given| self.verdicts(given)))
            .collect::<Outcome<_>>()?;
        Ok(RequestTestSched {
            session,
            cycle: input.cycle.unwrap_or(self.record.cycle),
            verdicts,
            count: input.count.unwrap_or(1) as usize,
        })
    }
}

async fn schedule(
    scheduler: Rc<SchedulerService<Library>>,
    id: Uuid,
    input: SchedIn,
) -> Outcome<SchedOut> {
    let (session, cycle, has_ids) =
        (scheduler.session(id)?, input.cycle, input.numbers_only != Some(true));
    let request = session.borrow().request(id, input)?;
    let outcome = scheduler.request(request).await?;
    let sample = if has_ids { session.borrow().ids(&outcome.next) } else { Vec::new() };
    let suspect = outcome.suspects.into_iter().map(Into::into).collect();
    Ok(SchedOut { cycle, next: numbers(outcome.next), sample, halt: outcome.halt, suspect })
}

#[async_trait(?Send)]
impl Service for Served {
    fn station(&self) -> &Rc<Station> {
        &self.station
    }

    async fn soap(self: Rc<Self>, call: Call) -> Outcome<String> {
        let (station, tenant) = (&self.station, call.caller.tenant.clone());
        let scheduler = self.tenants.get(&tenant, || {
            Ok(SchedulerService::new(station.library(&tenant)?, station.store(&tenant)?))
        })?;
        match &*call.content.operation.clone() {
            InitSched::OPERATION => station.undertake::<InitSched, _>(call, |session, input| {
                let request = input.request(session)?;
                station.forget::<RequestSched>(&tenant, session);
                Ok(async move {
                    let (cycle, ready) = (request.cycle, scheduler.init(request).await?);
                    let (samples, interactions) = (ready.samples as u64, ready.interactions as u64);
                    Ok(SchedInitOut {
                        cycle,
                        image: ready.image,
                        samples,
                        interactions,
                        reused: ready.reused,
                    })
                })
            }),
            RequestSched::OPERATION => station
                .undertake::<RequestSched, _>(call, |session, input| {
                    Ok(schedule(scheduler, session, input))
                }),
            AbortSched::OPERATION => station.undertake::<AbortSched, _>(call, |session, _| {
                station.forget::<InitSched>(&tenant, session);
                station.forget::<RequestSched>(&tenant, session);
                Ok(async move { scheduler.abort(session).await.map(|()| Nothing {}) })
            }),
            "pollTestSchedOutcome" => station.polled::<RequestSched>(call).await,
            "uploadFile" => {
                let content = decode(&from_xml::<Upload>(&call.content.xml)?.content)?;
                let (id, namespace) = (
                    station.upload(&call.caller, content.into(), None).await?,
                    InitSched::NAMESPACE,
                );
                Ok(format!(
                    r#"<UploadFileOut xmlns="{namespace}"><fileId>{id}</fileId></UploadFileOut>"#
                ))
            }
            _ => station.not_provided(&call),
        }
    }

    fn tidy(&self) {
        for scheduler in self.tenants.all() {
            scheduler
                .sessions
                .borrow_mut()
                .retain(|_, session| session.borrow().used.elapsed() < IDLE);
        }
    }
}
