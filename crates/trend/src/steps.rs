//! [`Steps`]: where a noisy series moves from one level to another.
//!
//! Windows of growing width propose cuts, each cut is moved to where it fits best between its
//! neighbours, and those that noise would explain are dropped. It takes n log n time.

use std::ops::Range;

/// How many standard deviations a step must be. One with a single value on a side is tested only
/// there, and not in many windows.
const SURE: f64 = 4.0;
const SURE_AT_END: f64 = 3.0;
/// The noise that is assumed of a short series, and how many values that assumption is worth.
const USUAL_NOISE: (f64, f64) = (0.03, 2.0);
/// How far a lone value may stand out from both neighbours, in standard deviations.
const SPIKE: f64 = 2.0;

/// The logarithms of a series of one version of a benchmark, cut into levels.
#[derive(Debug)]
pub(crate) struct Steps {
    /// The sum of the values before each position, and of their squares.
    sums: Vec<(f64, f64)>,
    /// Where each level starts, and where the last one ends.
    pub(crate) cuts: Vec<usize>,
    variance: f64,
    freedom: f64,
}

pub(crate) fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

/// The noise of figures that are rounded so coarsely that most neighbours are equal: half of their
/// least move. Lone values between equal ones tell them from figures that have no noise.
fn grain(values: &[f64]) -> f64 {
    let moves = || values.windows(2).map(|pair| (pair[1] - pair[0]).abs()).filter(|one| *one > 0.0);
    let lone = values.windows(3).filter(|three| three[0] == three[2] && three[0] != three[1]);
    let is_coarse = 2 * moves().count() < values.len() && lone.count() >= 3;
    moves().reduce(f64::min).filter(|_| is_coarse).unwrap_or_default() / 2.0
}

impl Steps {
    /// `spread` is the standard deviation of repeats at one commit, if there are any.
    pub(crate) fn find(values: &[f64], spread: Option<f64>) -> Self {
        let (usual, worth) = spread.map_or(USUAL_NOISE, |spread| (spread.max(0.005), 4.0));
        let moves = values.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
        // The median move between neighbours is 0.954 standard deviations, whatever the levels.
        let rough = median(moves).unwrap_or_default() / 0.954;
        let least = grain(values).max(1e-4);
        let rough = if values.len() < 8 { rough.min(usual) } else { rough }.max(least);
        let mut sums = vec![(0.0, 0.0)];
        for (at, &value) in values.iter().enumerate() {
            let value = match (at.checked_sub(1).map(|at| values[at]), values.get(at + 1)) {
                (Some(one), Some(&other)) => {
                    value.clamp(one.min(other) - SPIKE * rough, one.max(other) + SPIKE * rough)
                }
                _ => value,
            } - values[0];
            sums.push((sums[at].0 + value, sums[at].1 + value * value));
        }
        let cuts = vec![0, values.len()];
        let mut steps = Self { sums, cuts, variance: rough * rough, freedom: 1e6 };
        steps.propose();
        loop {
            steps.settle();
            let levels = steps.cuts.windows(2).map(|level| steps.squares(level[0]..level[1]));
            let squares: f64 = levels.sum();
            steps.freedom = worth + (values.len() + 1 - steps.cuts.len()) as f64;
            steps.variance = ((worth * usual * usual + squares) / steps.freedom).max(least * least);
            if !steps.prune() {
                return steps;
            }
        }
    }

    pub(crate) fn mean(&self, Range { start, end }: Range<usize>) -> f64 {
        (self.sums[end].0 - self.sums[start].0) / (end - start) as f64
    }

    fn squares(&self, range: Range<usize>) -> f64 {
        let squares = self.sums[range.end].1 - self.sums[range.start].1;
        (squares - self.mean(range.clone()).powi(2) * range.len() as f64).max(0.0)
    }

    /// How much likelier the values are with a cut than without, as a logarithm.
    pub(crate) fn fit(&self, [start, cut, end]: [usize; 3]) -> f64 {
        let (before, after) = ((cut - start) as f64, (end - cut) as f64);
        let step = self.mean(cut..end) - self.mean(start..cut);
        step * step * before * after / (before + after) / (2.0 * self.variance)
    }

    /// A step in standard deviations, lessened where the noise is known from few values.
    fn score(&self, around: [usize; 3]) -> f64 {
        (self.freedom * (2.0 * self.fit(around) / self.freedom).ln_1p()).sqrt()
    }

    /// Above 1, noise does not explain the step.
    fn margin(&self, around: [usize; 3]) -> f64 {
        let is_at_end = around[1] + 2 == self.sums.len();
        self.score(around) / if is_at_end { SURE_AT_END } else { SURE }
    }

    fn best(&self, start: usize, end: usize) -> Option<usize> {
        let fits = (start + 1..end).map(|cut| (cut, self.fit([start, cut, end])));
        fits.max_by(|one, other| one.1.total_cmp(&other.1)).map(|(cut, _)| cut)
    }

    fn propose(&mut self) {
        for width in (1..).map(|power| 1 << power).take(self.sums.len().ilog2() as usize + 1) {
            let mut cuts = vec![0];
            for level in self.cuts.windows(2) {
                let mut start = level[0];
                while start + 1 < level[1] {
                    let end = level[1].min(start + width);
                    // The noise is only roughly known so far, so this lets too many through.
                    let cut = self.best(start, end);
                    let cut = cut.filter(|&cut| self.margin([start, cut, end]) > 0.8);
                    cuts.extend(cut);
                    start = cut.unwrap_or(start + width / 2);
                }
                cuts.push(level[1]);
            }
            self.cuts = cuts;
        }
    }

    fn settle(&mut self) {
        for at in 1..self.cuts.len() - 1 {
            self.cuts[at] =
                self.best(self.cuts[at - 1], self.cuts[at + 1]).unwrap_or(self.cuts[at]);
        }
    }

    /// Drops each doubtful cut that is weaker than its neighbours, and tells whether there was any.
    fn prune(&mut self) -> bool {
        let margins = self.cuts.windows(3).map(|cuts| self.margin([cuts[0], cuts[1], cuts[2]]));
        let margins: Vec<f64> = [f64::MAX].into_iter().chain(margins).chain([f64::MAX]).collect();
        let is_dropped = |at: usize| {
            margins[at] < 1.0 && margins[at] < margins[at - 1] && margins[at] <= margins[at + 1]
        };
        let kept = (0..self.cuts.len()).filter(|&at| !is_dropped(at));
        self.cuts = kept.map(|at| self.cuts[at]).collect();
        self.cuts.len() < margins.len()
    }
}
