//! The Scheduler behind its contract. Tenants may drive it themselves, with no Runner.

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use soapstone_host::{Call, Host, Library, PerTenant, Service, Station, encode};
use soapstone_protocol::wire::{
    AbortSched, Chance, Exchange, InitSched, Nothing, RequestSched, SampleVerdict, SchedIn,
    SchedInitOut, SchedOut, numbers_in,
};
use soapstone_protocol::{
    ImageForm, Outcome, Posteriors, RequestTestSched, SampleVerdicts, Scheduler, ServiceError,
    Update, Uuid, Verdict,
};

use crate::session::verdicts;
use crate::{Open, SchedulerService};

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

fn request(
    Open { session, progress, .. }: &Open,
    id: Uuid,
    input: SchedIn,
) -> Outcome<RequestTestSched> {
    let (model, micros) = (&session.schedule.model, numbers_in(input.micros.as_deref())?);
    let passed = numbers_in(input.passed.as_deref())?
        .into_iter()
        .zip(micros.into_iter().chain(std::iter::repeat(0)));
    let passed = passed.map(|(sample, micros)| {
        Ok(SampleVerdicts {
            micros: micros.try_into().unwrap_or(u32::MAX),
            ..SampleVerdicts::new(sample, Verdict::Pass)
        })
    });
    let other = |given: SampleVerdict| {
        // The Runner gives numbers, and then no index of the ids is ever made.
        let number = given.sample.trim().parse().ok().filter(|&sample| sample < model.samples());
        let sample = number
            .filter(|_| input.numbers_only == Some(true))
            .or_else(|| model.find_sample(&given.sample))
            .or(number);
        verdicts(
            model,
            sample.ok_or_else(|| {
                ServiceError::input(format!("the suite has no sample `{}`", given.sample))
            })?,
            given,
        )
    };
    let verdicts = passed.chain(input.verdict.into_iter().map(other)).collect::<Outcome<_>>()?;
    let beliefs = input.belief.into_iter().map(|belief| (belief.of, belief.value)).collect();
    Ok(RequestTestSched {
        session: id,
        cycle: input.cycle.unwrap_or(progress.cycle),
        update: Update { verdicts, beliefs, fixed: input.fixed, open: input.open },
        count: input.count.unwrap_or(1) as usize,
        running: numbers_in(input.running.as_deref())?,
        spent: input.spent,
        posteriors: input.posteriors == Some(true),
        suspects: input.suspects == Some(true),
        chances: input.chances == Some(true),
    })
}

async fn schedule(
    scheduler: Rc<SchedulerService<Library>>,
    id: Uuid,
    input: SchedIn,
) -> Outcome<SchedOut> {
    let (open, cycle, has_ids) =
        (scheduler.open(id)?, input.cycle, input.numbers_only != Some(true));
    let form = input
        .export
        .as_ref()
        .map(|form| if form == "xml" { ImageForm::Xml } else { ImageForm::Json });
    let request = request(&open.borrow(), id, input)?;
    let mut outcome = scheduler.request(request).await?;
    let (session, Posteriors { faulty, fitness, .. }) =
        (&open.borrow().session, outcome.posteriors.take().unwrap_or_default());
    let name = |sample: usize| session.schedule.model.id(sample).to_owned();
    let exported = form.map(|form| {
        let mut file = Vec::new();
        session.export(form, &mut file).map(|()| encode(&file)).map_err(ServiceError::of)
    });
    Ok(SchedOut {
        sample: outcome.next.iter().copied().filter(|_| has_ids).map(name).collect(),
        faulty: faulty.into_iter().map(|(of, value)| Chance { of, value }).collect(),
        fitness: fitness
            .into_iter()
            .map(|(sample, value)| Chance { of: name(sample), value })
            .collect(),
        exported: exported.transpose()?,
        ..SchedOut::of(cycle, outcome)
    })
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
                let (id, namespace) = (station.upload_sent(call).await?, InitSched::NAMESPACE);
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
