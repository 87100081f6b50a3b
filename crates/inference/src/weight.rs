//! [`Weight`]: a probability that does not underflow, even as the product of a million others.

use std::ops::{Add, Mul};

/// 2 to the power of 256.
const STEP: f64 = f64::from_bits((1023 + 256) << 52);

/// Stands for `fraction / STEP^steps`. The fraction is zero, or at least `1 / STEP`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Weight {
    fraction: f64,
    steps: i64,
}

impl Weight {
    pub(crate) const ZERO: Self = Self { fraction: 0.0, steps: 0 };
    pub(crate) const ONE: Self = Self { fraction: 1.0, steps: 0 };

    pub(crate) fn new(value: f64) -> Self {
        Self::scaled(value, 0)
    }

    fn scaled(mut fraction: f64, mut steps: i64) -> Self {
        if fraction <= 0.0 {
            return Self::ZERO;
        }
        while fraction < 1.0 / STEP {
            (fraction, steps) = (fraction * STEP, steps + 1);
        }
        while fraction > 1.0 && steps > 0 {
            (fraction, steps) = (fraction / STEP, steps - 1);
        }
        Self { fraction, steps }
    }

    pub(crate) fn is_zero(self) -> bool {
        self.fraction == 0.0
    }

    /// Zero if it is too small to matter beside any ordinary number.
    pub(crate) fn plain(self) -> f64 {
        if self.steps == 0 { self.fraction } else { 0.0 }
    }

    pub(crate) fn order(self, other: Self) -> std::cmp::Ordering {
        let by_size = other.is_zero().cmp(&self.is_zero()).then(other.steps.cmp(&self.steps));
        by_size.then(self.fraction.total_cmp(&other.fraction))
    }

    /// The logarithm of its share of itself and another.
    pub(crate) fn ln_share(self, other: Self) -> f64 {
        let ln = |weight: Self| weight.fraction.ln() - weight.steps as f64 * STEP.ln();
        if ln(other) < ln(self) { -other.over(self).ln_1p() } else { ln(self) - ln(self + other) }
    }

    /// This weight as a share of another. Nothing has a share of zero.
    pub(crate) fn over(self, whole: Self) -> f64 {
        match whole.steps - self.steps {
            _ if whole.is_zero() => 0.0,
            0 => self.fraction / whole.fraction,
            steps => (self.fraction / whole.fraction) * STEP.powi(steps.clamp(-5, 2) as i32),
        }
    }
}

impl Mul for Weight {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self::scaled(self.fraction * other.fraction, self.steps.saturating_add(other.steps))
    }
}

impl Add for Weight {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (large, small) = if self.steps <= other.steps { (self, other) } else { (other, self) };
        match small.steps - large.steps {
            _ if large.is_zero() => small,
            0 => Self::scaled(large.fraction + small.fraction, large.steps),
            1 => Self::scaled(large.fraction + small.fraction / STEP, large.steps),
            _ => large,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_halves_keep_their_ratio() {
        let tiny = (0..1_000_000).fold(Weight::ONE, |product, _| product * Weight::new(0.5));
        let sum = tiny + tiny * Weight::new(0.25) + Weight::ZERO;
        assert_eq!(tiny.over(sum), 0.8);
        assert_eq!(tiny.over(Weight::ONE), 0.0);
    }
}
