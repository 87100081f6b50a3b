//! What was seen of one sample, and what was made of it.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use soapstone_source::Place;

use crate::Locator;

/// In order of weight: a sample has the heaviest verdict of its interactions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The message was not seen, or follows from another component's failure.
    None,
    Pass,
    Inconclusive,
    /// The environment is at fault, not a service.
    Error,
    Fail,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::None => "none",
            Self::Pass => "pass",
            Self::Inconclusive => "inconclusive",
            Self::Error => "error",
            Self::Fail => "fail",
        })
    }
}

/// What went wrong. Each cause has one verdict.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Mismatch,
    SchemaViolation,
    UnexpectedFault,
    MissingFault,
    WrongState,
    /// Cut short, or not a message at all.
    BrokenMessage,
    /// A signature, a token or an encryption is missing or wrong.
    Insecure,
    MissingCall,
    UnexpectedCall,
    RepeatedCall,
    CallOutOfOrder,
    NoAnswer,
    TooSlow,
    Environment,
    Interrupted,
    NotJudged,
}

impl Cause {
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Environment => Verdict::Error,
            Self::Interrupted | Self::NotJudged => Verdict::Inconclusive,
            _ => Verdict::Fail,
        }
    }

    pub fn because(self, summary: impl Into<String>) -> Finding {
        Finding { cause: self, summary: summary.into(), mismatches: Vec::new(), hint: None }
    }
}

/// One difference between an oracle and a message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mismatch {
    pub path: String,
    pub expected: String,
    pub actual: String,
    /// The line of the project that expects it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Place>,
    /// The rule of the schema that is broken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
}

impl Mismatch {
    pub fn new([path, expected, actual]: [String; 3], source: Option<&Place>) -> Self {
        Self { path, expected, actual, source: source.cloned(), rule: None }
    }
}

/// Why an interaction did not pass.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub cause: Cause,
    /// What the component did, as the rest of a sentence that starts with its name.
    pub summary: String,
    #[serde(default)]
    pub mismatches: Vec<Mismatch>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Finding {
    /// Where its first difference is, whichever item of a list that is in.
    pub fn field(&self) -> String {
        let path = self.mismatches.first().map_or("", |mismatch| &mismatch.path);
        path.chars().filter(|c| !c.is_ascii_digit()).collect()
    }

    pub fn too_large(limit: usize) -> Self {
        Cause::NotJudged
            .because(format!("sent a message past the limit `message` of {limit} bytes"))
    }
}

/// A kind of message that one component sends.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Sender {
    pub component: Arc<str>,
    /// The provider that a request goes to. For an answer, the component itself.
    pub port: Arc<str>,
    /// `operation.input`, `operation.output` or `operation.fault`.
    #[serde(rename = "type")]
    pub kind: Arc<str>,
}

impl Sender {
    /// Its name as an element of a network.
    pub fn path(&self) -> String {
        format!("{}/{}/{}", self.component, self.port, self.kind)
    }

    /// Soapstone itself, for trouble that concerns no component.
    pub fn own(kind: &str) -> Self {
        Self { component: "soapstone".into(), port: "soapstone".into(), kind: kind.into() }
    }
}

/// An earlier message that was not wholly checked, and so may be where a failure began.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Doubt {
    #[serde(flatten)]
    pub sender: Sender,
    /// It was seen, and checked in part.
    pub observed: bool,
    /// How many messages that were not wholly checked lie between it and the failure.
    pub distance: u32,
}

/// One message that a deployed component sent, or should have sent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interaction {
    #[serde(flatten)]
    pub sender: Sender,
    pub verdict: Verdict,
    /// Its position among the interactions that the scenario plans. A call that no one expected
    /// has that of the answer which its caller was working on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(default, flatten, skip_serializing_if = "Option::is_none")]
    pub finding: Option<Finding>,
    /// The calls that were open, outermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub chain: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Place>,
    /// Its position in the sample's `messages`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<usize>,
    /// The oracle as a message, where none came that could be compared field by field. Only a
    /// sample with `messages` has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub follows: Vec<Doubt>,
}

impl Interaction {
    pub fn new(sender: Sender, verdict: Verdict) -> Self {
        Self {
            sender,
            verdict,
            slot: None,
            status: None,
            finding: None,
            chain: Vec::new(),
            source: None,
            message: None,
            expected: None,
            follows: Vec::new(),
        }
    }

    pub fn found(sender: Sender, finding: Finding) -> Self {
        let verdict = finding.cause.verdict();
        Self { finding: Some(finding), ..Self::new(sender, verdict) }
    }
}

/// A message of a sample that did not pass, with its secrets masked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Captured {
    pub from: Arc<str>,
    pub to: Arc<str>,
    #[serde(rename = "type")]
    pub kind: Arc<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// Its call sets, gets or resets state.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub state: bool,
    pub blob: Locator,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SampleResult {
    /// Its position among the session's samples.
    pub index: usize,
    pub id: String,
    pub verdict: Verdict,
    pub micros: u64,
    pub interactions: Vec<Interaction>,
    /// Where its row of values stands. Like `values` and `messages`, only if it did not pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row: Option<Place>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<Captured>,
    /// What a reader should know, though it changes no verdict.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Why the Scheduler chose it. A journal has that with its batch.
    #[serde(skip)]
    pub reason: Option<Arc<str>>,
}

impl SampleResult {
    pub fn new(index: usize, id: String, interactions: Vec<Interaction>) -> Self {
        Self {
            index,
            id,
            verdict: interactions.iter().map(|i| i.verdict).fold(Verdict::Pass, Verdict::max),
            micros: 0,
            interactions,
            row: None,
            values: Vec::new(),
            messages: Vec::new(),
            notes: Vec::new(),
            reason: None,
        }
    }

    /// The result of a sample that was in flight when its Executor stopped.
    pub fn lost(index: usize, id: String) -> Self {
        let finding = Cause::Interrupted
            .because("stopped before it reported on this sample, which may have been sent");
        Self::new(index, id, vec![Interaction::found(Sender::own("batch"), finding)])
    }

    /// The first interaction that gave the sample its verdict, if it did not pass.
    pub fn decisive(&self) -> Option<(&Interaction, &Finding)> {
        let mut deciding = self.interactions.iter().filter(|i| i.verdict == self.verdict);
        deciding.find_map(|interaction| Some((interaction, interaction.finding.as_ref()?)))
    }
}

/// A call that came after its sample had passed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Late {
    pub index: usize,
    pub id: String,
    pub interaction: Interaction,
}
