//! The HTTP client, and reading documents from files and URLs.

mod client;
mod clients;
mod documents;

pub use client::{Client, Failure, Stream};
pub use clients::{Clients, Jar};
pub use documents::Reader;
