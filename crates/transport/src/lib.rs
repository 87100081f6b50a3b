//! The HTTP client with its TLS, proxies and authentication, and reading documents.

mod client;
mod clients;
mod dial;
mod documents;
mod jar;
mod ntlm;
mod oauth;
mod proxy;
mod redirect;
#[cfg(test)]
mod tests;
mod tls;

pub use client::{Client, Failure, Patience, Stream};
pub use clients::{Clients, SECRET};
pub use documents::Reader;
pub use jar::Jar;
pub use tls::listening;
