//! How the Scheduler picks the next sample, and when it stops.

use std::fmt;
use std::str::FromStr;

use soapstone_source::did_you_mean;

/// A sample's fitness is the chance that it fails.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Policy {
    /// The sample whose fitness is nearest to one half.
    MaxEntropy,
    #[default]
    MaxFitness,
    MinFitness,
    FileOrder,
}

/// The elements whose entropy a halting policy watches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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
}

const POLICIES: &[(&str, Policy)] = &[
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
            ["n-fit", n] => Self::Fit(count(n)?),
            ["n-misfit", n] => Self::Misfit(count(n)?),
            ["entropy-threshold", h] => Self::Entropy(bits(h)?, Group::Components),
            ["entropy-threshold", h, group] => Self::Entropy(bits(h)?, lookup(GROUPS, group)?),
            _ => {
                return Err(
                    "choose from: no-halt, n-fit:N, n-misfit:N, entropy-threshold:BITS[:GROUP]"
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
        for text in ["no-halt", "n-fit:2", "n-misfit:30", "entropy-threshold:0.25:ports"] {
            assert_eq!(text.parse::<Halt>().unwrap().to_string(), text);
        }
        assert!("n-fit:0".parse::<Halt>().unwrap_err().contains("1 or more"));
        assert!("entropy-threshold:NaN".parse::<Halt>().is_err());
        assert_eq!("max-fitnes".parse::<Policy>().unwrap_err(), "did you mean `max-fitness`?");
    }
}
