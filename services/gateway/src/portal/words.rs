//! How the pages say numbers, times and states.

use std::time::SystemTime;

use soapstone_report::html::Html;
use soapstone_report::markup;
use soapstone_source::counted;

use crate::tasks::{Record, State};

pub(super) fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        0..10 => format!("{seconds:.1} s"),
        whole @ 10..60 => format!("{whole} s"),
        whole @ 60..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}

pub(super) fn size(bytes: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(power, _)| bytes >> power > 0) {
        Some((power, unit)) => format!("{:.1} {unit}", bytes as f64 / (1u64 << power) as f64),
        None => counted(bytes, "byte"),
    }
}

/// The script shows it in the reader's own zone.
pub(super) fn time(time: SystemTime) -> Html {
    let text = humantime::format_rfc3339_seconds(time).to_string();
    markup!(r#"<time datetime="{}">{} UTC</time>"#, text, text[..16].replace('T', " "))
}

/// A cause, as a sentence of its own.
pub(super) fn sentence(cause: &str) -> String {
    let mut letters = cause.trim_end_matches('.').chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

impl Record {
    /// Its state, or its result once it is done, with the class of its badge.
    pub(super) fn standing(&self) -> (&'static str, &'static str) {
        let result = self.outcome.as_ref().map_or("", |outcome| &outcome.result);
        match (self.state, result) {
            (State::Queued, _) => ("Queued", "none"),
            (State::Running, _) if self.is_aborted => ("Stopping", "running"),
            (State::Running, _) => ("Running", "running"),
            (State::Aborted, _) => ("Aborted", "inconclusive"),
            (State::Failed, _) => ("Broken", "error"),
            (State::Done, "passed") => ("Passed", "pass"),
            (State::Done, "failed") => ("Failed", "fail"),
            (State::Done, _) => ("Undecided", "inconclusive"),
        }
    }

    pub(super) fn badge(&self) -> Html {
        let (label, class) = self.standing();
        markup!(r#"<span class="badge {}">{}</span>"#, class, label)
    }

    pub(super) fn environment_tag(&self) -> Option<Html> {
        self.environment
            .as_ref()
            .map(|name| markup!(r#" <span class="chip" title="Environment">{}</span>"#, name))
    }
}
