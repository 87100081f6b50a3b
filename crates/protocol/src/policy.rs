//! How the Scheduler picks the next sample, and when it stops.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use soapstone_source::did_you_mean;

/// All that a session's Scheduler is told beside its model.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Strategy {
    pub model: NetworkKind,
    pub policy: Policy,
    pub halt: Halt,
    pub budget: Option<Duration>,
    /// The chance that an unobserved failure spreads to the next interaction, if it is known.
    pub spread: Option<f64>,
    /// The components that have changed.
    pub changed: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum NetworkKind {
    /// A defective kind of message has one trigger.
    #[default]
    Causal,
    /// Every interaction fails by itself.
    Or,
}

/// A sample's fitness is the chance that it fails.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Policy {
    /// The best chance of a fault that is not found yet, for each second.
    #[default]
    Discover,
    /// The sample whose fitness is nearest to one half.
    MaxEntropy,
    MaxFitness,
    MinFitness,
    FileOrder,
}

/// The elements whose entropy a halting policy watches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Group {
    Components,
    Ports,
    Types,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Halt {
    #[default]
    Never,
    /// After this many samples have failed.
    Fit(usize),
    /// After this many have passed.
    Misfit(usize),
    /// Once each element of the group has less than this many bits of entropy.
    Entropy(f64, Group),
    /// Once it is this likely that the samples which are left would find no further fault.
    Confidence(f64),
}

const NETWORKS: &[(&str, NetworkKind)] =
    &[("causal", NetworkKind::Causal), ("or", NetworkKind::Or)];

const POLICIES: &[(&str, Policy)] = &[
    ("discover", Policy::Discover),
    ("max-entropy", Policy::MaxEntropy),
    ("max-fitness", Policy::MaxFitness),
    ("min-fitness", Policy::MinFitness),
    ("file-order", Policy::FileOrder),
];

const GROUPS: &[(&str, Group)] =
    &[("components", Group::Components), ("ports", Group::Ports), ("types", Group::Types)];

fn lookup<T: Copy>(table: &[(&str, T)], name: &str) -> Result<T, String> {
    let found = table.iter().find(|(known, _)| *known == name);
    found
        .map(|(_, value)| *value)
        .ok_or_else(|| did_you_mean(name, table.iter().map(|entry| entry.0)))
}

fn name<T: PartialEq>(table: &[(&'static str, T)], value: &T) -> &'static str {
    table.iter().find(|(_, known)| known == value).map_or("", |(name, _)| name)
}

impl FromStr for NetworkKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        lookup(NETWORKS, text)
    }
}

impl fmt::Display for NetworkKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(name(NETWORKS, self))
    }
}

impl FromStr for Policy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        lookup(POLICIES, text)
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(name(POLICIES, self))
    }
}

impl FromStr for Halt {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let count = |text: &str| {
            let count = text.parse().ok().filter(|&count| count > 0);
            count.ok_or_else(|| format!("`{text}` is not a count of 1 or more"))
        };
        let bits = |text: &str| {
            let bits = text.parse().ok().filter(|bits| *bits > 0.0 && *bits <= 1.0);
            bits.ok_or_else(|| format!("`{text}` is not a number of bits above 0 and up to 1"))
        };
        Ok(match text.split([':', '=']).collect::<Vec<_>>()[..] {
            ["no-halt"] => Self::Never,
            ["confidence", least] => {
                let chance = least.strip_suffix('%').map_or(least.parse(), |percent| {
                    percent.parse().map(|percent: f64| percent / 100.0)
                });
                let chance = chance.ok().filter(|chance| *chance > 0.0 && *chance < 1.0);
                Self::Confidence(
                    chance.ok_or_else(|| format!("`{least}` is not a chance between 0 and 1"))?,
                )
            }
            ["n-fit", n] => Self::Fit(count(n)?),
            ["n-misfit", n] => Self::Misfit(count(n)?),
            ["entropy-threshold", h] => Self::Entropy(bits(h)?, Group::Components),
            ["entropy-threshold", h, group] => Self::Entropy(bits(h)?, lookup(GROUPS, group)?),
            _ => {
                return Err(
                    "choose from: no-halt, confidence:P, n-fit:N, n-misfit:N, entropy-threshold:BITS[:GROUP]"
                        .into(),
                );
            }
        })
    }
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Never => f.write_str("no-halt"),
            Self::Confidence(least) => write!(f, "confidence:{least}"),
            Self::Fit(count) => write!(f, "n-fit:{count}"),
            Self::Misfit(count) => write!(f, "n-misfit:{count}"),
            Self::Entropy(bits, group) => {
                write!(f, "entropy-threshold:{bits}:{}", name(GROUPS, group))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halting_policies_read_back_and_bad_ones_are_named() {
        for text in
            ["no-halt", "confidence:0.95", "n-fit:2", "n-misfit:30", "entropy-threshold:0.25:ports"]
        {
            assert_eq!(text.parse::<Halt>().unwrap().to_string(), text);
        }
        assert!("n-fit:0".parse::<Halt>().unwrap_err().contains("1 or more"));
        assert!("entropy-threshold:NaN".parse::<Halt>().is_err());
        assert_eq!("max-fitnes".parse::<Policy>().unwrap_err(), "did you mean `max-fitness`?");
    }
}
