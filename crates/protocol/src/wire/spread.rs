//! What a task says of where it runs, and what an Executor says of itself.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use yaserde::{YaDeserialize, YaSerialize};

use super::{ProjectSource, RunInput, Variable};
use crate::{Outcome, ServiceError, Trouble};

/// The pool of an Executor, and of a project, that names none.
pub const DEFAULT_POOL: &str = "default";

/// The error says how to write one.
pub fn is_pool_name(name: &str) -> Result<(), String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    ((1..=64).contains(&name.len()) && name.bytes().all(is_plain))
        .then_some(())
        .ok_or_else(|| "a pool's name is up to 64 letters, digits, `-`, `_` and `.`".into())
}

/// An Executor's answer at `/card`, and to each renewal of a lease.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Card {
    pub pool: String,
    /// Those who may use it. Empty if all may.
    pub tenants: Vec<String>,
    /// How many sessions have a lease on it.
    pub sessions: usize,
    /// It is about to stop.
    pub leaving: bool,
    /// A reading of its own clock. A lease counts from the reading that its renewal quotes.
    pub clock: u64,
}

/// A load test, with the values that the command line takes.
#[derive(
    Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LoadInput {
    /// Samples a second.
    #[yaserde(attribute = true)]
    pub rate: Option<f64>,
    #[yaserde(attribute = true)]
    pub users: Option<u32>,
    #[yaserde(attribute = true, rename = "rampUp")]
    pub ramp_up: Option<String>,
    #[yaserde(attribute = true)]
    pub duration: Option<String>,
    #[yaserde(attribute = true)]
    pub samples: Option<u64>,
    #[yaserde(attribute = true, rename = "shareState")]
    pub share_state: Option<bool>,
    #[serde(default)]
    pub threshold: Vec<String>,
}

impl Card {
    pub fn admits(&self, tenant: &str) -> Outcome<()> {
        let is_open = self.tenants.is_empty() || self.tenants.iter().any(|name| name == tenant);
        is_open.then_some(()).ok_or_else(|| {
            let pool = &self.pool;
            Trouble::Forbidden
                .because(format!("the pool `{pool}` is not open to the tenant `{tenant}`"))
        })
    }
}

impl Variable {
    pub fn counts_in(&self, environment: Option<&str>) -> bool {
        self.environment.is_none() || self.environment.as_deref() == environment
    }
}

impl RunInput {
    pub const MOST_EXECUTORS: usize = 256;

    /// The project in each environment that the task runs in. The error is a setting that is wrong.
    pub fn sources(&self) -> Outcome<Vec<ProjectSource>> {
        let (across, most) = (&self.across, Self::MOST_EXECUTORS);
        let wrong = |message: String| Err(ServiceError::input(message));
        if let Some(Err(help)) = self.pool.as_deref().map(is_pool_name) {
            return wrong(help);
        }
        if across.len() > most || !(1..=most).contains(&self.executors.unwrap_or(1).into()) {
            return wrong(format!("a task runs on from 1 to {most} Executors"));
        }
        if let Some(at) = (0..across.len()).find(|&at| across[..at].contains(&across[at])) {
            return wrong(format!("the environment `{}` is named twice", across[at]));
        }
        match (across.first(), &self.project.environment) {
            (None, _) => return Ok(vec![self.project.clone()]),
            _ if self.executors.is_some() => {
                return wrong("give `across` or `executors`, and not both".into());
            }
            (Some(first), Some(own)) if first != own => {
                return wrong(format!("the environment `{own}` is not the first of `across`"));
            }
            _ => {}
        }
        let source = |name: &String| {
            let mut source = self.project.clone();
            source.define.retain(|one| one.counts_in(Some(name)));
            source.secret.retain(|one| one.counts_in(Some(name)));
            ProjectSource { environment: Some(name.clone()), ..source }
        };
        Ok(across.iter().map(source).collect())
    }
}
