//! The executable, as users run it, against real HTTP servers on loopback.

mod bank;
mod contracts;
mod late;
mod layers;
mod matching;
mod messages;
mod mistakes;
mod sessions;
mod steps;
mod support;
mod timing;
mod types;
mod verdicts;
mod wires;
