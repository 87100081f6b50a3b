//! An interbank network of real SOAP services, with faults that can be switched on.
//!
//! The services know nothing of Soapstone. Each is only configured to reach its providers at the
//! addresses of the wires.

mod accounts;
mod atm;
mod faults;
mod gate;
mod ports;
mod soap;

use std::io;
use std::net::TcpListener;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use actix_web::dev::ServerHandle;
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};

pub use faults::{FAULTS, Fault};
pub use ports::{Ports, Reserved};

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
        let [atm, gate, accounts, to_gate, to_accounts, to_swift] = ports.numbers;
        let [own, wires] = &ports.hosts;
        let planted = Planted(fault.map(|fault| fault.bug));
        let services = Arc::new((
            Atm { planted, gate: Peer::new("gate", wires, to_gate) },
            Gate {
                planted,
                accounts: Peer::new("accounts", wires, to_accounts),
                swift: Peer::new("swift", wires, to_swift),
            },
            Accounts::new(planted),
        ));
        let delays: Arc<[OnceLock<Duration>; 3]> = Arc::default();
        let shared = (services, delays.clone());
        let handle = move |request: HttpRequest, body: String| {
            let (services, delays) = shared.clone();
            async move {
                let port = request.app_config().local_addr().port();
                let service = [atm, gate, accounts].iter().position(|own| *own == port);
                if let Some(delay) = service.and_then(|service| delays[service].get()) {
                    tokio::time::sleep(*delay).await;
                }
                match port {
                    _ if request.path() == "/healthz" => HttpResponse::Ok().finish(),
                    port if port == atm => {
                        soap::serve("atm", &body, async |m| services.0.serve(m).await).await
                    }
                    port if port == gate => {
                        soap::serve("gate", &body, async |m| services.1.serve(m).await).await
                    }
                    _ => soap::serve("accounts", &body, async |m| services.2.serve(m).await).await,
                }
            }
        };
        let mut server =
            HttpServer::new(move || App::new().default_service(web::to(handle.clone())));
        for &port in &ports.numbers[..3] {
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
        let known = SERVICES.iter().position(|name| *name == service);
        let at = known.ok_or_else(|| {
            format!("the bank has no service `{service}`; it has {}", SERVICES.join(", "))
        })?;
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

impl Drop for Bank {
    fn drop(&mut self) {
        drop(self.server.stop(false));
    }
}
