//! What the coordinator and a worker say to each other, and the [`Order`] in which tasks are given.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};
use soapstone_source::did_you_mean;

use crate::record::Record;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    /// Goes on from the deepest prefix that the worker holds.
    DepthFirst,
    /// Finishes each level of the tree before the next.
    BreadthFirst,
    /// Breadth-first until there is work for every worker, and then depth-first.
    Hybrid,
    /// The cheapest of the `window` most preferred tasks.
    Preference { window: usize },
}

impl Default for Order {
    fn default() -> Self {
        Self::Preference { window: 1 }
    }
}

impl Order {
    pub const NAMES: [&str; 4] = ["preference", "hybrid", "depth-first", "breadth-first"];

    /// What a user asks for with an order's name and a window, either of which may be left out.
    pub fn named(name: Option<&str>, window: Option<usize>) -> Result<Self, String> {
        let name = name.unwrap_or("preference");
        let order = match name {
            "preference" => Self::Preference { window: window.unwrap_or(1) },
            "hybrid" => Self::Hybrid,
            "depth-first" => Self::DepthFirst,
            "breadth-first" => Self::BreadthFirst,
            _ => {
                return Err(format!(
                    "there is no order `{name}`; {}",
                    did_you_mean(name, Self::NAMES)
                ));
            }
        };
        match (window, order.window()) {
            (Some(0), _) => Err("a window holds at least 1 task".into()),
            (Some(_), None) => {
                Err(format!("only the order `preference` has a window, not `{name}`"))
            }
            _ => Ok(order),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Preference { .. } => "preference",
            Self::Hybrid => "hybrid",
            Self::DepthFirst => "depth-first",
            Self::BreadthFirst => "breadth-first",
        }
    }

    pub fn window(self) -> Option<usize> {
        match self {
            Self::Preference { window } => Some(window),
            _ => None,
        }
    }
}

impl Display for Order {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())?;
        match self.window() {
            None => Ok(()),
            Some(usize::MAX) => out.write_str(", W = all"),
            Some(window) => write!(out, ", W = {window}"),
        }
    }
}

/// One node of the plan: a version to build on all the steps before it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub node: usize,
    pub component: String,
    pub version: String,
    /// The versions that it directly depends on.
    pub needs: BTreeMap<String, String>,
    /// Names the prefix that ends here, in 32 hexadecimal digits that are the same in every run.
    pub key: String,
    /// False if this instance has passed already, and is only needed by what follows.
    pub test: bool,
    /// Whether other steps are built on this prefix, so that it is worth caching.
    pub keep: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub id: u64,
    /// The whole path, from the bottom up.
    pub steps: Vec<Step>,
    /// The first step to run. Those before it are cached, by the key of the last of them.
    pub start: usize,
    /// The worker that has them, if it is another.
    pub from: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Next {
    Task(Task),
    /// What is left depends on tasks that others hold.
    Wait,
    Finished,
}

/// The answer to a step's result.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reply {
    /// `None` if the result came late or twice, or is trouble that will be tried again.
    pub record: Option<Record>,
    /// False if the task is over.
    pub go_on: bool,
}

/// Counts of instances.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub instances: usize,
    pub passed: usize,
    pub failed: usize,
    pub errors: usize,
    /// Those that no configuration reaches without one that did not pass.
    pub blocked: usize,
    pub untested: usize,
    /// Tasks that workers hold.
    pub running: usize,
}
