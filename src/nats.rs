//! The options that lead to NATS.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use clap::Args;
use soapstone_store::{Link, NatsSettings};

use crate::exit::Trouble;

#[derive(Args)]
pub(crate) struct NatsArgs {
    /// NATS with JetStream, which holds the state that replicas share
    #[arg(
        long,
        value_name = "URL",
        value_delimiter = ',',
        env = "SOAPSTONE_NATS",
        hide_env_values = true
    )]
    nats: Vec<String>,
    /// A file with NATS credentials, an NKey seed, user:password, or a token
    #[arg(long, value_name = "FILE", env = "SOAPSTONE_NATS_CREDENTIALS")]
    nats_credentials: Option<PathBuf>,
    /// Speak TLS to NATS, and trust only these certificates, in PEM
    #[arg(long, value_name = "FILE", env = "SOAPSTONE_NATS_CA")]
    nats_ca: Option<PathBuf>,
    /// Show NATS this certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "nats_key", env = "SOAPSTONE_NATS_CERT")]
    nats_cert: Option<PathBuf>,
    /// That certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "nats_cert", env = "SOAPSTONE_NATS_KEY")]
    nats_key: Option<PathBuf>,
    /// How many NATS servers keep each stream; 3 in a cluster, and else 1
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=5), env = "SOAPSTONE_NATS_REPLICAS")]
    nats_replicas: Option<u8>,
    /// What the streams' names start with, so that one NATS can hold several installations
    #[arg(long, value_name = "NAME", default_value = "soapstone", env = "SOAPSTONE_NATS_PREFIX")]
    nats_prefix: String,
}

impl NatsArgs {
    /// `None` if no URL is given. Without `keep`, streams that exist are not changed.
    pub(crate) async fn open(
        &self,
        keep: Option<Duration>,
        lease: Duration,
    ) -> Result<Option<Rc<Link>>, Trouble> {
        let urls: Vec<String> =
            self.nats.iter().filter(|url| !url.trim().is_empty()).cloned().collect();
        if urls.is_empty() {
            return Ok(None);
        }
        let settings = NatsSettings {
            urls,
            credentials: self.nats_credentials.clone(),
            authority: self.nats_ca.clone(),
            certificate: self.nats_cert.clone().zip(self.nats_key.clone()),
            replicas: self.nats_replicas.map(usize::from),
            prefix: self.nats_prefix.clone(),
            keep,
            lease,
        };
        Link::open(settings).await.map(Some).map_err(Trouble::Usage)
    }
}
