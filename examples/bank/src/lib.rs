//! An interbank network of real SOAP services, with faults that can be switched on.
//!
//! The services know nothing of Soapstone. Each is only configured to reach its providers at the
//! addresses of the wires.

mod accounts;
mod atm;
mod faults;
mod gate;
mod ports;
mod releases;
mod soap;

use std::io;
use std::net::TcpListener;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use actix_web::dev::ServerHandle;
use actix_web::http::Method;
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};

pub use faults::{FAULTS, Fault};
pub use ports::{Ports, Reserved};
pub use releases::Releases;

use accounts::Accounts;
use atm::Atm;
use faults::Planted;
use gate::Gate;
use soap::Peer;

macro_rules! embedded {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../", $name)))),*] };
}

/// The bank's project, by path.
pub const FILES: &[(&str, &str)] = embedded![
    "soapstone.yaml",
    "machines.yaml",
    "machines/accounts.scxml",
    "machines/atm.scxml",
    "machines/gate.scxml",
    "wsdl/accounts.wsdl",
    "wsdl/atm.wsdl",
    "wsdl/gate.wsdl",
    "wsdl/swift.wsdl",
    "wsdl/types.xsd",
    "samples/balances.csv",
    "samples/failed-wires.csv",
    "samples/over-balance.csv",
    "samples/over-threshold.csv",
    "samples/wires.csv",
    "samples/withdrawals.csv",
];

/// In the order of their ports.
const SERVICES: [&str; 3] = ["atm", "gate", "accounts"];
/// In the order of their wires.
const PROVIDERS: [&str; 3] = ["gate", "accounts", "swift"];

fn position(among: &[&str], service: &str) -> Result<usize, String> {
    among
        .iter()
        .position(|name| *name == service)
        .ok_or_else(|| format!("the bank has no service `{service}`; it has {}", among.join(", ")))
}

/// The running services. They stop when this is dropped.
pub struct Bank {
    ports: Ports,
    server: ServerHandle,
    /// For each of the services.
    delays: Arc<[OnceLock<Duration>; 3]>,
}

impl Bank {
    /// Needs a Tokio runtime.
    pub fn start(ports: Ports, fault: Option<&'static Fault>) -> io::Result<Self> {
        Self::start_releases(ports, fault, Releases::default())
    }

    pub fn start_releases(
        ports: Ports,
        fault: Option<&'static Fault>,
        releases: Releases,
    ) -> io::Result<Self> {
        let served = ports.served();
        let [gate, accounts, swift] =
            [0, 1, 2].map(|at| Peer::new(PROVIDERS[at], &ports.provider(at)));
        let planted = Planted(fault.map(|fault| fault.bug));
        let services = Arc::new((
            Atm { planted, releases, gate },
            Gate { planted, releases, accounts, swift },
            Accounts::new(planted, releases),
        ));
        let delays: Arc<[OnceLock<Duration>; 3]> = Arc::default();
        let shared = (services, delays.clone());
        let handle = move |request: HttpRequest, body: String| {
            let (services, delays) = shared.clone();
            async move {
                let port = request.app_config().local_addr().port();
                let service = served.iter().position(|own| *own == Some(port)).unwrap_or_default();
                if let Some(delay) = delays[service].get() {
                    tokio::time::sleep(*delay).await;
                }
                let name = SERVICES[service];
                match service {
                    _ if request.path() == "/healthz" => HttpResponse::Ok().finish(),
                    _ if request.method() == Method::GET => contract(releases, name, &request),
                    0 => soap::serve(name, &body, async |m| services.0.serve(m).await).await,
                    1 => soap::serve(name, &body, async |m| services.1.serve(m).await).await,
                    _ => soap::serve(name, &body, async |m| services.2.serve(m).await).await,
                }
            }
        };
        let mut server =
            HttpServer::new(move || App::new().default_service(web::to(handle.clone())));
        let own = &ports.hosts[0];
        for port in served.into_iter().flatten() {
            let named =
                |error: io::Error| io::Error::new(error.kind(), format!("port {port}: {error}"));
            server = server.listen(TcpListener::bind((own.as_str(), port)).map_err(named)?)?;
        }
        let server = server.workers(1).disable_signals().tcp_nodelay(true).run();
        let bank = Self { ports, server: server.handle(), delays };
        tokio::spawn(server);
        Ok(bank)
    }

    /// Makes one service wait before it does anything about a request.
    pub fn slow_down(&self, service: &str, delay: Duration) -> Result<(), String> {
        let at = position(&SERVICES, service)?;
        self.delays[at].set(delay).map_err(|_| format!("{service} is slowed down twice"))
    }

    /// The project's variables that say where the services and the wires are.
    pub fn variables(&self) -> Vec<(String, String)> {
        let names = ["atm", "gate", "accounts", "toGate", "toAccounts", "toSwift"];
        names
            .into_iter()
            .zip(self.ports.numbers)
            .map(|(name, port)| (name.into(), format!("127.0.0.1:{port}")))
            .collect()
    }
}

/// A service's contract at `?wsdl`, and the schema that it imports.
fn contract(releases: Releases, service: &str, request: &HttpRequest) -> HttpResponse {
    let wanted = match request.query_string().eq_ignore_ascii_case("wsdl") {
        true => format!("wsdl/{service}.wsdl"),
        false => format!("wsdl{}", request.path()),
    };
    match releases.files().into_iter().find(|(path, _)| *path == wanted) {
        Some((_, text)) => HttpResponse::Ok().content_type("text/xml; charset=utf-8").body(text),
        None => HttpResponse::NotFound().finish(),
    }
}

impl Drop for Bank {
    fn drop(&mut self) {
        drop(self.server.stop(false));
    }
}
