//! W3C trace context on the calls under test, and how a sample's own calls are known by it.

use http::HeaderValue;
use soapstone_arbiter::Packet;

const STATE_KEY: &str = "soapstone=";

/// Where a sample stands in a trace. Its span's id is the mark by which its calls are known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Trace {
    pub trace: u128,
    pub span: u64,
}

impl Trace {
    /// A trace for one sample alone, whose id ends in the mark.
    pub(crate) fn own() -> Self {
        let span = fastrand::u64(1..);
        Self { trace: u128::from(fastrand::u64(..)) << 64 | u128::from(span), span }
    }

    /// What a request's `traceparent` says.
    pub fn of(packet: &Packet) -> Option<Self> {
        let mut ids = packet.header("traceparent")?.split('-').skip(1);
        let trace = u128::from_str_radix(ids.next()?, 16).ok().filter(|&trace| trace != 0)?;
        Some(Self { trace, span: u64::from_str_radix(ids.next()?, 16).ok()? })
    }

    pub(crate) fn stamp(self, packet: &mut Packet) {
        let mut add = |name: &'static str, value: String| {
            HeaderValue::try_from(value)
                .map(|value| packet.headers.entry(name).or_insert(value).len())
                .ok()
        };
        add("traceparent", format!("00-{:032x}-{:016x}-01", self.trace, self.span));
        // A service that starts a span of its own keeps only the trace's id and its state.
        if self.trace as u64 != self.span {
            add("tracestate", format!("{STATE_KEY}{:016x}", self.span));
        }
    }
}

/// All that could be a sample's mark on a call.
pub(crate) fn marks(packet: &Packet) -> Vec<u64> {
    let ids = packet.header("traceparent").unwrap_or_default().split('-').skip(1).take(2);
    let states = packet.header("tracestate").unwrap_or_default().split(',');
    let ids = ids.chain(states.filter_map(|state| state.trim().strip_prefix(STATE_KEY)));
    ids.filter_map(|id| u128::from_str_radix(id, 16).ok()).map(|id| id as u64).collect()
}
