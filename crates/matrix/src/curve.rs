//! [`Curve`]: how closely results came in the order of preference (the paper's section 4.5.4).

use crate::agenda::Weight;
use crate::history::History;
use crate::{Model, Outcome};

/// The share of all points that each smoothed one is fitted to.
const SPAN: f64 = 0.25;

/// For each configuration as it ended, the share of those before it that are no less preferred.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Curve(pub Vec<f64>);

impl Curve {
    pub(crate) fn of(model: &Model, history: &History) -> Self {
        let ends = history.entries.iter();
        let ends = ends.filter(|one| one.record.is_last && one.outcome() != Outcome::Error);
        let releases = ends.map(|one| one.under.iter().copied().chain([one.release]));
        Self::of_weights(
            &releases.map(|all| Weight::of(&model.preference(all))).collect::<Vec<_>>(),
        )
    }

    pub(crate) fn of_weights<T: Ord>(weights: &[T]) -> Self {
        let mut sorted: Vec<&T> = weights.iter().collect();
        sorted.sort_unstable();
        // A Fenwick tree counts those so far that are less preferred.
        let mut counts = vec![0; weights.len() + 1];
        let point = |(before, weight): (usize, &T)| {
            let place = sorted.partition_point(|other| *other < weight);
            let (mut down, mut up, mut less) = (place, place + 1, 0);
            while down > 0 {
                less += counts[down];
                down &= down - 1;
            }
            while up < counts.len() {
                counts[up] += 1;
                up += 1 << up.trailing_zeros();
            }
            1.0 - f64::from(less) / before.max(1) as f64
        };
        Self(weights.iter().enumerate().map(point).collect())
    }

    pub fn mean(&self) -> Option<f64> {
        (!self.0.is_empty()).then(|| self.0.iter().sum::<f64>() / self.0.len() as f64)
    }

    /// At most so many points, each a position from 1 and its value by Loess smoothing.
    pub fn smoothed(&self, most: usize) -> Vec<(usize, f64)> {
        let (count, points) = (self.0.len(), self.0.len().min(most));
        let reach = (count as f64 * SPAN / 2.0).max(2.0);
        let fitted = |middle: usize| {
            let near =
                middle.saturating_sub(reach as usize)..count.min(middle + reach as usize + 1);
            let [mut w, mut wx, mut wxx, mut wy, mut wxy] = [0.0; 5];
            for at in near {
                let (x, y) = ((at as f64 - middle as f64) / reach, self.0[at]);
                let weight = (1.0 - x.abs().powi(3)).powi(3);
                (w, wx, wxx) = (w + weight, wx + weight * x, wxx + weight * x * x);
                (wy, wxy) = (wy + weight * y, wxy + weight * x * y);
            }
            let spread = w * wxx - wx * wx;
            let value = if spread > 1e-9 { (wxx * wy - wx * wxy) / spread } else { wy / w };
            (middle + 1, value.clamp(0.0, 1.0))
        };
        (0..points).map(|at| fitted(at * (count - 1) / (points - 1).max(1))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_point_is_the_share_of_earlier_configurations_that_are_no_less_preferred() {
        assert_eq!(Curve::of_weights(&[9, 7, 7, 1]).0, [1.0; 4]);
        assert_eq!(Curve::of_weights(&[5, 9, 7, 1, 8]).0, [1.0, 0.0, 0.5, 1.0, 0.25]);
    }

    #[test]
    fn smoothing_keeps_a_straight_line() {
        let line = Curve((0..200).map(|at| f64::from(at) / 200.0).collect());
        let points = line.smoothed(10);
        assert_eq!((points.len(), points[0].0, points[9].0), (10, 1, 200));
        assert!(points.iter().all(|&(at, value)| (value - line.0[at - 1]).abs() < 1e-9));
        assert_eq!(Curve(vec![1.0]).smoothed(10), [(1, 1.0)]);
    }
}
