//! The HTTP client, and reading documents from files and URLs.

mod client;
mod documents;

pub use client::{Client, Failure, Stream};
pub use documents::Reader;
