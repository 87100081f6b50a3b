//! [`Stub`]: what a request must be, and the answers that it gets in turn.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::SystemTime;

use soapstone_arbiter::{Packet, Spec};
use soapstone_engine::packed;
use soapstone_project::{Component, Manner, Secrets};
use soapstone_soap::Version;
use soapstone_source::Place;
use soapstone_template::{Moment, Slot, Values};

/// One call of a scenario, or one answer of a hand-written stub. All its rows share it.
pub(crate) struct Exchange {
    pub(crate) place: Place,
    /// It does not validate, since that is done once for all stubs.
    pub(crate) request: Arc<Spec>,
    /// It also takes a request that breaks the contract.
    pub(crate) is_lenient: bool,
    pub(crate) response: Arc<Spec>,
    pub(crate) manner: Manner,
    pub(crate) secrets: Arc<Secrets>,
    /// Its answer uses a captured value or a function.
    pub(crate) varies: bool,
}

pub(crate) struct Turn {
    pub(crate) exchange: Arc<Exchange>,
    pub(crate) values: Values,
    /// The id of the sample that it is from.
    pub(crate) sample: Option<Arc<str>>,
    /// What the requests of that sample have captured so far.
    memory: Option<Arc<Mutex<Values>>>,
    /// The answer in each version of SOAP, if it is always the same.
    written: [OnceLock<Arc<Packet>>; 2],
}

pub(crate) struct Stub {
    /// They all ask the same of a request.
    pub(crate) turns: Vec<Turn>,
    is_random: bool,
    next: AtomicUsize,
}

pub(crate) fn uses_captures(spec: &Spec) -> bool {
    spec.slots().iter().any(|slot| matches!(slot, Slot::Capture(_) | Slot::Function))
}

impl Stub {
    pub(crate) fn new(turns: Vec<Turn>, is_random: bool) -> Self {
        Self { turns, is_random, next: AtomicUsize::new(0) }
    }

    pub(crate) fn first(&self) -> &Turn {
        &self.turns[0]
    }

    pub(crate) fn take_turn(&self) -> &Turn {
        &self.turns[match self.is_random {
            true => fastrand::usize(..self.turns.len()),
            false => self.next.fetch_add(1, Ordering::Relaxed) % self.turns.len(),
        }]
    }
}

impl Turn {
    pub(crate) fn new(exchange: Arc<Exchange>) -> Self {
        let written = Default::default();
        Self { exchange, values: Values::default(), sample: None, memory: None, written }
    }

    pub(crate) fn of_sample(
        exchange: Arc<Exchange>,
        (id, values): (Arc<str>, Values),
        memory: Option<Arc<Mutex<Values>>>,
    ) -> Self {
        Self { values, sample: Some(id), memory, ..Self::new(exchange) }
    }

    /// Where it is from, for a reader.
    pub(crate) fn origin(&self) -> String {
        let place = &self.exchange.place;
        self.sample.as_ref().map_or(place.to_string(), |id| format!("{place} in {id}"))
    }

    pub(crate) fn answer(
        &self,
        provider: &Component,
        (request, version): (&Packet, Version),
        captures: &[(usize, String)],
    ) -> Result<Arc<Packet>, String> {
        let Exchange { response, manner, varies, .. } = &*self.exchange;
        let capture = |values: &mut Values| {
            captures.iter().for_each(|(slot, value)| values.capture(*slot, value));
            values.renew(Moment { time: SystemTime::now(), seed: fastrand::u64(..) });
            values.clone()
        };
        let captured = match &self.memory {
            Some(memory) => {
                Some(capture(&mut memory.lock().unwrap_or_else(PoisonError::into_inner)))
            }
            None => varies.then(|| capture(&mut self.values.clone())),
        };
        if manner.drops {
            return Ok(Packet::hang_up().into());
        }
        let is_plain =
            provider.dialect.as_ref().is_none_or(|own| own.routes.is_some() && !own.gzip);
        let is_fixed = is_plain && !varies && !response.needs_packing(Some(request));
        let kept = is_fixed.then_some(&self.written[version as usize]);
        if let Some(packet) = kept.and_then(OnceLock::get) {
            return Ok(packet.clone());
        }
        let values = captured.as_ref().unwrap_or(&self.values);
        let packet = Arc::new(packed(provider, response, version, values, Some(request), None)?);
        kept.map(|kept| kept.set(packet.clone()));
        Ok(packet)
    }
}
