//! Which team tests what after a release, and whether a version may be deployed.
//!
//! [`Hub`] is a state machine. The service and the [`simulation`] hand it commands and the time.
//! It follows Long, Yoon, Porter, Memon and Sussman, "Coordinated Collaborative Testing of Shared
//! Software Components".

mod assign;
mod catalogue;
mod command;
mod coverage;
mod deploy;
mod hub;
mod lines;
mod patch;
mod pieces;
mod select;
mod show;
pub mod simulation;
#[cfg(test)]
mod tests;
mod view;

pub use command::{
    Command, Component, Effects, Fact, Granularity, Notice, NoticeKind, Outcome, Question, Refusal,
    Release, Report, Time,
};
pub use coverage::{Changes, Coverage};
pub use hub::{FORMAT, Hub, Settings};
pub use patch::Patch;
pub use view::{
    Answer, Decision, Node, Overview, Part, Piece, Reason, Selection, Standing, Status, Version,
    Work,
};
