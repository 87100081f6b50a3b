//! [`Dialogue`]: the Scheduler alone. Each line of JSON gets one back.

use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use soapstone_protocol::wire::{SampleVerdict, Strategy};
use soapstone_protocol::{
    ImageForm, Outcome, RequestTestSched, SampleVerdicts, ServiceError, Suspect, Update, Verdict,
};
use soapstone_source::Document;

use crate::context::Context;
use crate::export::Destination;
use crate::image::Image;
use crate::pairs::Pairs;
use crate::session::{Session, verdict, verdicts};

pub struct Dialogue(Session);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
struct Request {
    verdicts: Pairs<String, String>,
    beliefs: Pairs<String, f64>,
    fixed: Vec<String>,
    open: Vec<String>,
    count: Option<usize>,
    spent: Option<f64>,
    posteriors: bool,
    suspects: bool,
    export: Option<PathBuf>,
}

#[derive(Serialize)]
struct Reply<'a> {
    next: Vec<&'a str>,
    halt: Option<String>,
    exact: bool,
    reasons: Vec<&'a str>,
    left: usize,
    confidence: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    faulty: Option<Pairs<String, f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fitness: Option<Pairs<&'a str, f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    suspects: Option<Vec<Suspect>>,
}

impl Dialogue {
    /// `strategy` counts before that of the context.
    pub fn open(context: Document, strategy: Strategy) -> Outcome<Self> {
        let Context { model, hints, strategy: own, evidence } = Context::read(context)?;
        let strategy = strategy.or(own);
        let mut session =
            Session::new(Image::compile(model.into(), strategy.read()?.model), hints, strategy)?;
        session.schedule.update(&evidence).map_err(ServiceError::input)?;
        Ok(Self(session))
    }

    /// A request that is wrong gets `{"error": ...}`, and changes nothing.
    pub fn answer(&mut self, line: &[u8]) -> String {
        let request = if line.trim_ascii().is_empty() {
            Ok(Request::default())
        } else {
            serde_json::from_slice(line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(line))
        };
        let reply = request.map_err(ServiceError::input).and_then(|request| self.reply(request));
        reply.unwrap_or_else(|error| serde_json::json!({"error": error.message}).to_string())
    }

    /// Writes the session as an image.
    pub fn export(&self, form: ImageForm, out: impl Write) -> io::Result<()> {
        self.0.export(form, out)
    }

    /// The verdict is that of an interaction, or of a whole sample.
    fn verdicts(&self, id: String, word: String) -> Outcome<SampleVerdicts> {
        let model = &self.0.schedule.model;
        let Some((sample, slot)) = model.find_interaction(&id) else {
            let sample = model.find_sample(&id).ok_or_else(|| {
                ServiceError::input(format!("there is no interaction or sample `{id}`"))
            })?;
            return verdicts(
                model,
                sample,
                SampleVerdict { sample: id, value: word, ..SampleVerdict::default() },
            );
        };
        let (mut verdicts, sender) =
            (SampleVerdicts::new(sample, Verdict::None), model.senders(sample).nth(slot));
        match verdict(&word).map_err(|error| ServiceError::input(format!("for `{id}`, {error}")))? {
            Verdict::Pass => verdicts.passed.push(slot),
            Verdict::Fail => verdicts
                .failed
                .extend(sender.map(|sender| (Some(slot), sender.clone(), Vec::new()))),
            _ => {}
        }
        Ok(verdicts)
    }

    fn reply(&mut self, request: Request) -> Outcome<String> {
        let Request { verdicts, beliefs, fixed, open, count, spent, posteriors, suspects, export } =
            request;
        let verdicts = verdicts
            .0
            .into_iter()
            .map(|(id, word)| self.verdicts(id, word))
            .collect::<Outcome<_>>()?;
        let (update, count) =
            (Update { verdicts, beliefs: beliefs.0, fixed, open }, count.unwrap_or(1));
        let destination = export.as_deref().map(Destination::open).transpose()?;
        let outcome = self.0.answer(
            &RequestTestSched {
                update,
                count,
                spent,
                posteriors,
                suspects,
                ..RequestTestSched::default()
            },
            || None,
        )?;
        destination.map(|destination| destination.save(&self.0)).transpose()?;
        let model = &self.0.schedule.model;
        let (faulty, fitness) = outcome
            .posteriors
            .map(|found| {
                (
                    Pairs(found.faulty),
                    Pairs(
                        found
                            .fitness
                            .into_iter()
                            .map(|(sample, fitness)| (model.id(sample), fitness))
                            .collect(),
                    ),
                )
            })
            .unzip();
        let reply = Reply {
            next: outcome.next.iter().map(|&sample| model.id(sample)).collect(),
            halt: outcome.halt,
            exact: outcome.exact,
            reasons: outcome
                .reasons
                .iter()
                .flat_map(|(count, reason)| std::iter::repeat_n(reason.as_str(), *count))
                .collect(),
            left: outcome.left,
            confidence: outcome.confidence,
            faulty,
            fitness,
            suspects: (suspects || outcome.next.is_empty()).then_some(outcome.suspects),
        };
        serde_json::to_string(&reply).map_err(ServiceError::of)
    }
}
