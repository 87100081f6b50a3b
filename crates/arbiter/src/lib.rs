//! The Arbiter: what a project says of one message is a [`Spec`]. As an oracle it judges what a
//! service sent, and as a stimulus it is written out.

mod dialect;
mod differ;
mod judge;
mod matcher;
mod packet;
mod spec;
mod write;

pub use dialect::Dialect;
pub use judge::Judgement;
pub use matcher::{Matcher, Order, Pattern, Test};
pub use packet::{Opened, Packet};
pub use spec::{Assertion, Direction, FaultSpec, Literal, Spec};
