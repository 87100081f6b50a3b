//! [`Pairs`]: rows of levels, such that any two levels of any two factors share a row.

use fastrand::Rng;

/// Level 0 of each factor is its usual value.
pub struct Pairs {
    /// Where each factor's levels start among all, and where the last one's end.
    starts: Vec<usize>,
    /// For each factor, where its pairs with the factors before it start in `covered`.
    offsets: Vec<usize>,
    covered: Vec<bool>,
    /// The pairs that a row is still to be made for: a factor and its level, twice.
    waiting: Vec<[(usize, usize); 2]>,
}

impl Pairs {
    /// `levels` says how many each factor has beside its usual one.
    pub fn new(levels: &[usize], rng: &mut Rng) -> Self {
        let mut starts = vec![0];
        levels.iter().for_each(|count| starts.push(starts[starts.len() - 1] + count + 1));
        let unusual = |from: usize| {
            (from..levels.len())
                .flat_map(|factor| (1..=levels[factor]).map(move |level| (factor, level)))
        };
        let mut waiting: Vec<_> =
            unusual(0).flat_map(|one| unusual(one.0 + 1).map(move |other| [one, other])).collect();
        rng.shuffle(&mut waiting);
        let mut offsets = vec![0];
        starts
            .windows(2)
            .for_each(|own| offsets.push(offsets[offsets.len() - 1] + own[0] * (own[1] - own[0])));
        Self { covered: vec![false; offsets[levels.len()]], starts, offsets, waiting }
    }

    pub fn waiting(&self) -> &[[(usize, usize); 2]] {
        &self.waiting
    }

    fn cell(&self, one: (usize, usize), other: (usize, usize)) -> usize {
        let (earlier, (factor, level)) = (one.min(other), one.max(other));
        self.offsets[factor] + level * self.starts[factor] + self.starts[earlier.0] + earlier.1
    }

    /// The unusual levels of a row that has many pairs which are not covered.
    pub fn next(&mut self, rng: &mut Rng) -> Option<Vec<(usize, usize)>> {
        let mut row = loop {
            let [one, other] = self.waiting.pop()?;
            if !self.covered[self.cell(one, other)] {
                break vec![one, other];
            }
        };
        let mut others: Vec<usize> = (0..self.starts.len() - 1)
            .filter(|factor| row.iter().all(|own| own.0 != *factor))
            .collect();
        rng.shuffle(&mut others);
        for factor in others {
            let gain = |level: usize| {
                row.iter().filter(|&&own| !self.covered[self.cell(own, (factor, level))]).count()
            };
            let levels = 1..self.starts[factor + 1] - self.starts[factor];
            let best = levels.map(|level| (gain(level), level)).max().filter(|(gain, _)| *gain > 0);
            row.extend(best.map(|(_, level)| (factor, level)));
        }
        Some(row)
    }

    pub fn cover(&mut self, row: &[(usize, usize)]) {
        for (&one, &other) in row.iter().flat_map(|one| row.iter().map(move |other| (one, other))) {
            if one.0 < other.0 {
                let cell = self.cell(one, other);
                self.covered[cell] = true;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pair_shares_one_of_few_rows() {
        let mut rng = Rng::with_seed(1);
        let mut pairs = Pairs::new(&[4; 20], &mut rng);
        let (all, mut rows) = (pairs.waiting().to_vec(), Vec::new());
        while let Some(row) = pairs.next(&mut rng) {
            pairs.cover(&row);
            rows.push(row);
        }
        assert_eq!(all.len(), 190 * 16);
        assert!(
            all.iter().all(|pair| rows.iter().any(|row| pair.iter().all(|one| row.contains(one))))
        );
        assert!(rows.len() < 60, "{}", rows.len());
    }
}
