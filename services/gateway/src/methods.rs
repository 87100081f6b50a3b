//! [`Methods`]: the registry of test methods. An outside one serves the Runner's contract.

use std::time::Duration;

use futures_util::future::join_all;
use http::Uri;
use soapstone_host::{Peer, run_method};
use soapstone_protocol::wire::{DESCRIBE_METHOD, Method, described_method};
use soapstone_protocol::{Outcome, ServiceError};
use soapstone_source::did_you_mean;
use tokio::sync::OnceCell;

use crate::matrix::{self, MATRIX_METHOD};

/// How long a method may take to say what it is.
const DESCRIBING: Duration = Duration::from_secs(5);

pub(crate) struct Methods(Vec<(Peer, OnceCell<Method>)>);

impl Methods {
    pub(crate) fn new(outside: &[Uri], patience: Duration) -> Self {
        Self(
            outside
                .iter()
                .map(|url| (Peer::stranger("test method", url, None, patience), OnceCell::new()))
                .collect(),
        )
    }

    /// Each outside method, or why it has not said what it is.
    async fn outside(&self) -> Vec<Outcome<(&Peer, &Method)>> {
        let describe = async |peer: &Peer| {
            let peer = peer.with_patience(Duration::ZERO);
            let answer =
                tokio::time::timeout(DESCRIBING, peer.soap("runner", "local", "", DESCRIBE_METHOD))
                    .await;
            described_method(
                &answer.map_err(|_| ServiceError::of("a test method did not answer"))??.xml,
            )
        };
        join_all(
            self.0.iter().map(async |(peer, known)| {
                Ok((peer, known.get_or_try_init(|| describe(peer)).await?))
            }),
        )
        .await
    }

    pub(crate) async fn list(&self) -> Vec<Method> {
        let outside = self.outside().await.into_iter().flatten().map(|(_, method)| method.clone());
        [run_method(), matrix::method()].into_iter().chain(outside).collect()
    }

    pub(crate) async fn find(&self, id: &str) -> Outcome<(&Peer, &Method)> {
        let (found, silent): (Vec<_>, Vec<_>) =
            self.outside().await.into_iter().partition(Result::is_ok);
        let found: Vec<(&Peer, &Method)> = found.into_iter().flatten().collect();
        found.iter().find(|(_, method)| method.id == id).copied().ok_or_else(|| {
            let built_in = run_method();
            let help = did_you_mean(
                id,
                found.iter().map(|(_, method)| &*method.id).chain([&*built_in.id, MATRIX_METHOD]),
            );
            let silent = silent
                .into_iter()
                .find_map(Result::err)
                .map_or(String::new(), |error| format!(" ({error})"));
            ServiceError::input(format!("there is no test method `{id}`; {help}{silent}"))
        })
    }
}
