//! What every service shares: the SOAP adapter, tenants and their keys, and telemetry.
//!
//! A [`Host`] is one process's listener. Each [`Service`] in it has a [`Station`], which undertakes
//! requests and keeps their outcomes, and reaches the others through [`Peer`]s. All of it runs on
//! one thread, inside a `LocalSet`.

mod access;
pub mod api;
mod contracts;
mod files;
mod host;
mod keys;
mod letter;
mod library;
mod listener;
mod outbox;
mod peer;
mod reply;
mod seal;
mod station;
mod telemetry;
mod visits;

pub use access::Caller;
pub use contracts::{SERVICES, contract, documents, run_method, schema_violations};
pub use files::{blocking, decode, encode};
pub use host::{Host, Service, Settings};
pub use keys::{Holder, Keys, Quota};
pub use letter::{ADDRESSING, Call, Content, ReplyTo};
pub use library::{Library, Opened, Rehearsal};
pub use peer::Peer;
pub use reply::{Body, Request, Response, json, parameter, whole, with_status};
pub use station::{PerTenant, Station};
pub use telemetry::{Telemetry, count, extract, span, span_below, traceparent};
