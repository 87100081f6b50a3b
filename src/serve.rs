//! `soapstone serve`.

use std::io::Write;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use clap::{Args, ValueEnum};
use http::Uri;
use soapstone_host::{Host, Peer, Service, Settings, Telemetry};
use soapstone_protocol::Outcome;
use soapstone_protocol::wire::{DEFAULT_POOL, is_pool_name};
use soapstone_source::{Guard, Rule, endpoint};

use crate::exit::{Done, Exit, Trouble};
use crate::keys::KeyArgs;
use crate::nats::NatsArgs;
use crate::shared::size;
use crate::signals::Signals;

/// In the order of their ports.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Kind {
    Gateway,
    Runner,
    Scheduler,
    Executor,
    Reporter,
    Hub,
}

#[derive(Args)]
pub(crate) struct Serve {
    /// All of them in one process, if none is named
    service: Option<Kind>,
    /// 127.0.0.1:8700 for the Gateway, and the next five ports for the others
    #[arg(long, value_name = "ADDR", env = "SOAPSTONE_LISTEN")]
    listen: Option<String>,
    /// The address that others reach this one at, if it is not the one that it listens on
    #[arg(long, value_name = "URL", value_parser = endpoint, env = "SOAPSTONE_URL")]
    url: Option<Uri>,
    /// Each service keeps its store in a folder of its own here
    #[arg(
        long,
        value_name = "DIR",
        default_value = ".soapstone/services",
        env = "SOAPSTONE_STATE"
    )]
    state: PathBuf,
    /// Remove tasks, files and images that have not been used for so long
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = duration, env = "SOAPSTONE_KEEP")]
    keep: Duration,
    /// Give a task up when another service has been out of reach for so long
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = duration, env = "SOAPSTONE_PATIENCE")]
    patience: Duration,
    /// Take over the work of a replica that has been silent for so long
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = duration, env = "SOAPSTONE_LEASE")]
    lease: Duration,
    /// Refuse larger requests
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = size::<u64>, env = "SOAPSTONE_MAX_REQUEST")]
    max_request: u64,
    /// Refuse a client that pauses for so long in sending a request, or in reading its answer
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration, env = "SOAPSTONE_CLIENT_PAUSE")]
    client_pause: Duration,
    /// How many tasks run at once, for each Gateway
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..), env = "SOAPSTONE_MAX_RUNNING")]
    max_running: u16,
    /// How many more may wait
    #[arg(long, value_name = "N", default_value_t = 1000, env = "SOAPSTONE_MAX_QUEUED")]
    max_queued: u32,
    /// An outside test method, by the address that takes its requests
    #[arg(long, value_name = "URL", value_parser = endpoint, value_delimiter = ',', env = "SOAPSTONE_METHODS")]
    method: Vec<Uri>,
    /// The pool that the Executor belongs to
    #[arg(long, value_name = "NAME", default_value = DEFAULT_POOL, value_parser = pool, env = "SOAPSTONE_POOL")]
    pool: String,
    /// Only these tenants may use the Executor
    #[arg(long, value_name = "TENANT", value_parser = tenant, value_delimiter = ',', env = "SOAPSTONE_POOL_TENANTS")]
    pool_tenants: Vec<String>,
    /// The hub takes work back from an agent that has been silent for so long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration, env = "SOAPSTONE_HUB_LEASE")]
    hub_lease: Duration,
    /// The time of the suite that teams name as their `benchmark`, on the machine that they are compared with
    #[arg(long, value_name = "TIME", env = "SOAPSTONE_HUB_BENCHMARK")]
    hub_benchmark: Option<humantime::Duration>,
    #[command(
        flatten,
        next_help_heading = "The other services, if not at their usual ports or in this process"
    )]
    peers: PeerArgs,
    #[command(flatten, next_help_heading = "Replicas")]
    nats: NatsArgs,
    #[command(flatten, next_help_heading = "Security")]
    security: SecurityArgs,
}

#[derive(Args)]
struct PeerArgs {
    #[arg(long, value_name = "URL", value_parser = endpoint, env = "SOAPSTONE_RUNNER")]
    runner: Option<Uri>,
    /// May be repeated, like the next two. When one is lost, another takes its place
    #[arg(long, value_name = "URL", value_parser = endpoint, value_delimiter = ',', env = "SOAPSTONE_SCHEDULER")]
    scheduler: Vec<Uri>,
    #[arg(long, value_name = "URL", value_parser = endpoint, value_delimiter = ',', env = "SOAPSTONE_EXECUTOR")]
    executor: Vec<Uri>,
    #[arg(long, value_name = "URL", value_parser = endpoint, value_delimiter = ',', env = "SOAPSTONE_REPORTER")]
    reporter: Vec<Uri>,
    #[arg(long, value_name = "URL", value_parser = endpoint, env = "SOAPSTONE_HUB")]
    hub: Option<Uri>,
}

#[derive(Args)]
struct SecurityArgs {
    /// The keys that may call it; any address but loopback needs them
    #[arg(long, value_name = "FILE", env = "SOAPSTONE_KEYS")]
    keys: Option<PathBuf>,
    #[command(flatten)]
    key: KeyArgs,
    /// Let projects reach HOST[:PORT[-PORT]], where a host may be *.DOMAIN or ADDRESS/BITS
    #[arg(long, value_name = "RULE", value_delimiter = ',', env = "SOAPSTONE_ALLOW")]
    allow: Vec<Rule>,
    /// Let projects' wires listen there
    #[arg(long, value_name = "RULE", value_delimiter = ',', env = "SOAPSTONE_ALLOW_LISTEN")]
    allow_listen: Vec<Rule>,
    /// Serve TLS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key", env = "SOAPSTONE_TLS_CERT")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert", env = "SOAPSTONE_TLS_KEY")]
    tls_key: Option<PathBuf>,
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    (duration >= Duration::from_secs(1))
        .then_some(duration)
        .ok_or_else(|| "it must be a second or more".into())
}

fn pool(name: &str) -> Result<String, String> {
    is_pool_name(name).map(|()| name.into())
}

fn tenant(name: &str) -> Result<String, String> {
    let help = "a tenant's name is up to 64 small letters, digits, `-` and `_`";
    soapstone_store::is_tenant_name(name).then(|| name.into()).ok_or_else(|| help.into())
}

impl Kind {
    fn name(self) -> &'static str {
        ["gateway", "runner", "scheduler", "executor", "reporter", "hub"][self as usize]
    }

    fn address(self) -> String {
        format!("127.0.0.1:{}", 8700 + self as u16)
    }
}

impl Serve {
    pub(crate) async fn execute(mut self) -> Done {
        let name =
            self.service.map_or("soapstone".into(), |kind| format!("soapstone-{}", kind.name()));
        let (mut signals, _telemetry) =
            (Signals::listen()?, Telemetry::start(&name).map_err(Trouble::Usage)?);
        let security = &self.security;
        let keys = security.key.read()?.unwrap_or_default();
        let mut keys = keys.split_whitespace().map(str::to_owned);
        let host = Host::new(Settings {
            listen: self
                .listen
                .clone()
                .unwrap_or_else(|| self.service.unwrap_or(Kind::Gateway).address()),
            url: self.url.clone(),
            state: self.state.clone(),
            keys: security.keys.clone(),
            key: keys.next(),
            other_keys: keys.collect(),
            tls: security.tls_cert.clone().zip(security.tls_key.clone()),
            guard: Guard { reach: security.allow.clone(), listen: security.allow_listen.clone() },
            keep: self.keep,
            patience: self.patience,
            lease: self.lease,
            nats: match self.service {
                Some(Kind::Hub) => None,
                _ => self.nats.open(Some(self.keep), self.lease).await?,
            },
            max_request: self.max_request.try_into().unwrap_or(usize::MAX),
            client_pause: self.client_pause,
        })
        .map_err(Trouble::Usage)?;
        if host.settings.nats.is_some() && !host.has_url() && self.service != Some(Kind::Gateway) {
            let cause = "with --nats, a replica that listens on every address needs its own --url";
            return Err(Trouble::Usage(cause.into()));
        }
        // The same variable names the hub for a team's commands, and so may name this process.
        self.peers.hub.take_if(|hub| hub.to_string().starts_with(&host.home()));
        if self.peers.hub.is_none() && host.settings.nats.is_some() {
            // There is one hub, so it is no part of a process that has replicas.
            self.peers.hub = format!("http://{}", Kind::Hub.address()).parse().ok();
        }
        let kinds = Kind::value_variants()
            .iter()
            .filter(|&&kind| self.service.map_or(self.given(kind).is_empty(), |only| only == kind));
        let services = kinds.map(|&kind| self.open(&host, kind)).collect::<Outcome<_>>()?;
        if matches!(self.service, None | Some(Kind::Gateway)) {
            // A server goes on when no one reads its output.
            writeln!(anstream::stdout(), "The portal is at {}", host.home()).ok();
        }
        host.serve(services, signals.next()).await?;
        Ok(Exit::Passed)
    }

    fn given(&self, kind: Kind) -> &[Uri] {
        let PeerArgs { runner, scheduler, executor, reporter, hub } = &self.peers;
        [&[], runner.as_slice(), scheduler, executor, reporter, hub.as_slice()][kind as usize]
    }

    fn open(&self, host: &Rc<Host>, kind: Kind) -> Outcome<Rc<dyn Service>> {
        let peer = |kind: Kind| {
            let usual =
                self.service.and_then(|_| format!("http://{}", kind.address()).parse().ok());
            Peer::of(host, kind.name(), self.given(kind).first().or(usual.as_ref()))
        };
        let peers = |kind: Kind| match self.given(kind) {
            [] if host.settings.nats.is_some() => Vec::new(),
            [] => vec![peer(kind)],
            given => given.iter().map(|url| Peer::of(host, kind.name(), Some(url))).collect(),
        };
        Ok(match kind {
            Kind::Gateway => {
                let (max_running, max_queued) = (self.max_running.into(), self.max_queued as usize);
                let settings = soapstone_gateway::Settings {
                    methods: self.method.clone(),
                    max_running,
                    max_queued,
                };
                let is_known = host.settings.nats.is_none() || self.peers.runner.is_some();
                let runner = is_known.then(|| peer(Kind::Runner));
                soapstone_gateway::Served::open(host, runner, peer(Kind::Hub), &settings)?
            }
            Kind::Runner => Rc::new(soapstone_runner::Served::open(
                host,
                [Kind::Scheduler, Kind::Executor, Kind::Reporter].map(peers),
            )?),
            Kind::Scheduler => Rc::new(soapstone_scheduler::Served::open(host)?),
            Kind::Executor => {
                let (name, tenants) = (self.pool.clone(), self.pool_tenants.clone());
                Rc::new(soapstone_executor::Served::open(
                    host,
                    soapstone_executor::Pool { name, tenants },
                )?)
            }
            Kind::Reporter => Rc::new(soapstone_reporter::Served::open(host)?),
            Kind::Hub => {
                let (lease, benchmark) = (self.hub_lease, self.hub_benchmark.map(Into::into));
                soapstone_hub::Served::open(host, soapstone_hub::Settings { lease, benchmark })?
            }
        })
    }
}
