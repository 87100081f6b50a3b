//! Components, their versions and constraints, and the plan that covers them.

mod age;
mod agenda;
mod constraint;
mod coordinator;
mod curve;
mod explain;
mod findings;
mod graph;
mod history;
mod model;
mod obstacle;
mod outline;
mod partial;
mod plan;
#[cfg(test)]
mod properties;
mod read;
mod recipe;
mod record;
mod replay;
mod simulate;
mod solver;
mod task;
mod times;
mod witness;

pub use age::Age;
pub use constraint::Constraint;
pub use coordinator::{Coordinator, Stamp};
pub use curve::Curve;
pub use explain::Explanation;
pub use findings::{Findings, Standing};
pub use graph::{Component, ComponentId, Draft, Graph, Need, Release, Version, Wanted};
pub use model::{Instance, InstanceId, Model};
pub use obstacle::Obstacle;
pub use outline::Outline;
pub use plan::{Change, Known, Method, Node, NodeId, Plan, State};
pub use read::{json_schema, load, parse};
pub use recipe::{Backend, COMMANDS, Recipe, SHARED, Settings, Suite};
pub use record::{Built, Named, Outcome, Record, Stage};
pub use replay::Replay;
pub use simulate::{Cluster, Simulated, simulate};
pub use task::{Next, Order, Progress, Reply, Step, Task};
pub use witness::Cause;
