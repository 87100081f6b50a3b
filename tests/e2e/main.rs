//! The executable, as users run it, against real HTTP servers on loopback.

mod access;
mod bank;
mod contracts;
mod crashes;
mod data;
mod encoded;
mod late;
mod layers;
mod learning;
mod matching;
mod messages;
mod mistakes;
mod models;
mod schedule;
mod security;
mod serving;
mod sessions;
mod steps;
mod support;
mod telemetry;
mod tenants;
mod timing;
mod types;
mod verdicts;
mod wires;
