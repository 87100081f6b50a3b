//! What workers and a coordinator say to each other, whether that is `matrix run` or a Gateway.
//!
//! A worker only ever calls, so it needs no address of its own. It joins a run, and stays a member
//! for as long as it renews its lease. Every call does no harm if it arrives twice.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use soapstone_matrix::Built;
use soapstone_protocol::{Locator, Outcome, ServiceError, Uuid};

use crate::sources::Source;

const FORMAT: u32 = 1;

pub type Variables = BTreeMap<String, String>;

/// The runs that want workers.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Listing {
    pub runs: Vec<Uuid>,
    /// No other run will follow, so a worker ends with this one.
    pub is_last: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Call {
    /// New for each joining, so that nothing from before a lost lease can count.
    pub(crate) member: Uuid,
    pub(crate) wish: Wish,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Wish {
    Join {
        name: String,
    },
    Source {
        id: Locator,
    },
    /// With the keys of all the prefixes that the worker holds.
    Ask {
        held: Vec<String>,
    },
    Renew,
    /// The step's log follows it.
    Report {
        job: u64,
        step: usize,
        built: Built,
        /// Unless they are the same as before.
        held: Option<Vec<String>>,
    },
    Fetch {
        holder: Uuid,
        want: Want,
    },
    /// The pieces follow it.
    Give {
        request: u64,
        parcel: Option<Parcel>,
    },
    Leave {
        cause: Option<String>,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Answer {
    Joined(Brief),
    Job(Job),
    /// There is no task or no piece just now, or the job is at its end.
    Wait,
    /// With what other workers want of this one, each under the number of its request.
    Renewed(Vec<(u64, Want)>),
    /// The pieces follow it.
    Fetched(Option<Parcel>),
    Done,
    /// The lease has lapsed, and the task has gone to another.
    Lost,
    Over,
}

/// What holds for all the tasks of a run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Brief {
    pub(crate) name: String,
    /// The base image. Without one, prefixes are folders.
    pub(crate) image: Option<String>,
    pub(crate) sources: Vec<Source>,
    /// Where the matrix file lies among the sources.
    pub(crate) folder: String,
}

/// A path from the root of the plan.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) number: u64,
    pub(crate) steps: Vec<Step>,
    /// Those before this one are cached. If they cannot be had, the worker builds them again.
    pub(crate) start: usize,
    /// The worker that has them, if it is another.
    pub(crate) holder: Option<Uuid>,
    /// The worker's prefixes, in the order to give them up in.
    pub(crate) least_useful: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    /// Such as `gate 2.0`.
    pub label: String,
    /// The key of the prefix that it leaves.
    pub prefix: String,
    /// A later task may start from it.
    pub is_reusable: bool,
    pub setting: Setting,
    pub timeout: Duration,
    pub build: Option<String>,
    /// `None` if it has passed before, and is only built again for what follows.
    pub trial: Option<Trial>,
}

/// The environment of a version's commands.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Setting {
    pub variables: Variables,
    /// The file's own, whose values may name ours.
    pub env: Variables,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Trial {
    /// The variables that each get a free port.
    pub ports: Vec<String>,
    /// In the order that they start in.
    pub services: Vec<Service>,
    pub test: Option<String>,
    pub suite: Option<Suite>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Service {
    pub label: String,
    /// It is the step's own component, and no dependency.
    pub is_own: bool,
    /// The variable that has its port.
    pub port: String,
    pub setting: Setting,
    pub start: String,
    pub ready: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Suite {
    /// What follows `soapstone run`.
    pub words: Vec<String>,
    /// Their values may name the step's variables.
    pub defines: Variables,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Want {
    pub(crate) prefix: String,
    /// What the prefix may be tied to, if it is to work where it is wanted.
    pub(crate) ground: Vec<String>,
    pub(crate) pieces: Vec<Locator>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Parcel {
    pub(crate) snapshot: Locator,
    pub(crate) ties: Vec<String>,
}

/// A line with the format and the message in JSON, and then any bytes.
pub(crate) fn frame(message: &impl Serialize, bytes: &[u8]) -> Outcome<Bytes> {
    let mut framed = format!("{FORMAT} ").into_bytes();
    serde_json::to_writer(&mut framed, message).map_err(ServiceError::of)?;
    framed.push(b'\n');
    framed.extend(bytes);
    Ok(framed.into())
}

pub(crate) fn unframe<T: DeserializeOwned>(framed: &Bytes) -> Outcome<(T, Bytes)> {
    let end = memchr::memchr(b'\n', framed).unwrap_or(framed.len());
    let line = framed[..end].strip_prefix(format!("{FORMAT} ").as_bytes()).ok_or_else(|| {
        ServiceError::input(format!(
            "this is no message in format {FORMAT} of the workers' protocol; \
             run the same Soapstone on both sides"
        ))
    })?;
    let message = serde_json::from_slice(line)
        .map_err(|error| ServiceError::input(format!("the message is wrong: {error}")))?;
    Ok((message, framed.slice(framed.len().min(end + 1)..)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_follow_a_message_and_another_format_is_refused() {
        let (message, bytes) = unframe::<String>(&frame(&"a\nb", b"\n\xff").unwrap()).unwrap();
        assert_eq!((&*message, &*bytes), ("a\nb", &b"\n\xff"[..]));
        let refused = unframe::<String>(&Bytes::from("2 \"a\"\n")).unwrap_err();
        assert!(refused.message.contains("format 1"));
    }
}
