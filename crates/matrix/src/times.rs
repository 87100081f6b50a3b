//! [`Times`]: how long builds, tests and fetches have taken so far.

use std::collections::HashMap;

use crate::{Built, ComponentId, Outcome, Release};

#[derive(Clone, Copy, Default)]
struct Mean {
    sum: f64,
    count: usize,
}

impl Mean {
    fn add(&mut self, seconds: Option<f64>) {
        if let Some(seconds) = seconds.filter(|seconds| seconds.is_finite() && *seconds >= 0.0) {
            (self.sum, self.count) = (self.sum + seconds, self.count + 1);
        }
    }

    fn value(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }
}

/// A version, a whole component, or with neither everything.
type Scope = (Option<ComponentId>, Option<usize>);

fn scopes(Release { component, version }: Release) -> [Scope; 3] {
    [(Some(component), Some(version)), (Some(component), None), (None, None)]
}

#[derive(Default)]
pub(crate) struct Times {
    /// Of builds, and of tests.
    means: HashMap<Scope, [Mean; 2]>,
    fetch: Mean,
}

impl Times {
    pub(crate) fn add(&mut self, release: Release, built: &Built) {
        self.fetch.add(built.fetch);
        // One that failed stopped early.
        if built.outcome == Outcome::Passed {
            for scope in scopes(release) {
                let [build, test] = self.means.entry(scope).or_default();
                build.add(Some(built.build));
                test.add(built.test);
            }
        }
    }

    /// The means of the nearest that have been built: the version, its component, or all.
    pub(crate) fn expected(&self, release: Release) -> Option<(f64, f64)> {
        let [build, test] = scopes(release).iter().find_map(|scope| self.means.get(scope))?;
        Some((build.value()?, test.value().unwrap_or_default()))
    }

    pub(crate) fn build(&self) -> Option<f64> {
        self.means.get(&(None, None))?[0].value()
    }

    pub(crate) fn fetch(&self) -> Option<f64> {
        self.fetch.value()
    }

    /// Whether a fetch beats building these. Until one has been timed, it is taken to.
    pub(crate) fn is_worth_fetching(&self, saved: impl Iterator<Item = Release>) -> bool {
        let saved: Option<f64> = saved.map(|release| Some(self.expected(release)?.0)).sum();
        saved.zip(self.fetch()).is_none_or(|(saved, fetch)| fetch < saved)
    }
}
