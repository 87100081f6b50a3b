//! `soapstone health`, for containers that have no other HTTP client.

use std::time::Duration;

use clap::Args;
use http::{Method, Uri};
use soapstone_host::Peer;
use soapstone_source::endpoint;

use crate::exit::{Done, Exit, say};

#[derive(Args)]
pub(crate) struct Health {
    /// A service's /healthz or /readyz
    #[arg(value_parser = endpoint, default_value = "http://127.0.0.1:8700/healthz")]
    url: Uri,
}

impl Health {
    pub(crate) async fn execute(self) -> Done {
        let answer = Peer::stranger("service", &self.url, None, Duration::ZERO)
            .http("local", Method::GET, "", "")
            .await;
        Ok(answer.inspect_err(|error| say(&error.message)).map_or(Exit::Failed, |_| Exit::Passed))
    }
}
