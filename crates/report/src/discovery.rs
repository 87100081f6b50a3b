//! [`Discovery`]: how soon a session found its failures, and how soon file order would have.

use std::collections::BTreeMap;

use serde::Serialize;
use soapstone_protocol::{SampleResult, Sender, Verdict};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub(crate) struct Effort {
    pub(crate) samples: usize,
    pub(crate) seconds: f64,
}

/// What it took until each kind of message that failed had done so once.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Discovery {
    #[serde(flatten)]
    pub(crate) own: Effort,
    pub(crate) file_order: Effort,
    /// Samples that did not run might have failed sooner in file order. Their time is the mean.
    pub(crate) at_most: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Tally {
    micros: Vec<Option<u32>>,
    so_far: Effort,
    until_last: Effort,
    /// The first sample in the file that each kind failed in.
    firsts: BTreeMap<Sender, usize>,
}

impl Tally {
    pub(crate) fn add(&mut self, result: &SampleResult) {
        self.micros.resize(self.micros.len().max(result.index + 1), None);
        self.micros[result.index] = Some(result.micros.try_into().unwrap_or(u32::MAX));
        self.so_far = Effort {
            samples: self.so_far.samples + 1,
            seconds: self.so_far.seconds + result.micros as f64 / 1e6,
        };
        for failed in result.interactions.iter().filter(|one| one.verdict == Verdict::Fail) {
            let first = self.firsts.entry(failed.sender.clone()).or_insert_with(|| {
                self.until_last = self.so_far;
                result.index
            });
            *first = result.index.min(*first);
        }
    }

    pub(crate) fn discovery(&self) -> Option<Discovery> {
        let (before, mean) = (
            &self.micros[..=*self.firsts.values().max()?],
            self.so_far.seconds / self.so_far.samples as f64,
        );
        let seconds =
            before.iter().map(|micros| micros.map_or(mean, |micros| f64::from(micros) / 1e6)).sum();
        Some(Discovery {
            own: self.until_last,
            file_order: Effort { samples: before.len(), seconds },
            at_most: before.contains(&None),
        })
    }
}
