//! [`Host`]: one process's listener, and the services behind it.

use std::cell::{Cell, RefCell};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::future::{join_all, select_all};
use http::{Method, Uri};
use serde_json::json;
use soapstone_protocol::{Outcome, ServiceError, Trouble};
use soapstone_source::{Guard, Rule, endpoint};
use soapstone_store::Link;
use soapstone_transport::Client;
use tokio::task::spawn_local;

use crate::access::{Access, Inside, authority, header};
use crate::contracts::contract;
use crate::letter::{Call, Letter, ReplyTo};
use crate::peer::Waiters;
use crate::reply::{Request, Response, XML, envelope, json, refusal, whole, with_status};
use crate::visits::Visits;
use crate::{Caller, Station, listener, telemetry};

/// How long the work in hand may take after the signal to stop, and then how long its teardown may.
const GRACE: Duration = Duration::from_secs(4);
/// How long a service may take to hand its leases back, and how long to say whether it is ready.
const LEAVING: Duration = Duration::from_secs(2);
const ASKING: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Settings {
    pub listen: String,
    /// The address that others reach it at, if that is not the one that it listens on.
    pub url: Option<Uri>,
    /// Each service has a folder of its own in this one.
    pub state: PathBuf,
    pub keys: Option<PathBuf>,
    /// What it shows to the other services.
    pub key: Option<String>,
    /// Service keys that it does not show, but that other replicas may have sealed secrets with.
    pub other_keys: Vec<String>,
    /// The files of the certificate chain and of the private key.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub guard: Guard,
    /// How long tasks, files and images are kept.
    pub keep: Duration,
    /// How long another service may be out of reach.
    pub patience: Duration,
    /// How long a replica may be silent before others take over its work.
    pub lease: Duration,
    /// Without it, each service has the embedded back end.
    pub nats: Option<Rc<Link>>,
    pub max_request: usize,
    /// How long a client may pause in sending a request, or in reading its answer.
    pub client_pause: Duration,
}

impl Settings {
    /// How often a service lets go of what it no longer needs.
    pub fn tidying(&self) -> Duration {
        self.keep.min(self.patience).min(Duration::from_secs(60))
    }
}

#[async_trait(?Send)]
pub trait Service {
    fn station(&self) -> &Rc<Station>;

    /// Answers a request of its contract with the top element of the response.
    async fn soap(self: Rc<Self>, call: Call) -> Outcome<String>;

    /// Answers any other request. `path` is below the service's own.
    async fn http(
        self: Rc<Self>,
        _caller: Caller,
        path: &[&str],
        _request: &Request,
    ) -> Outcome<Response> {
        Err(Trouble::NotFound.because(format!("there is nothing at /{}", path.join("/"))))
    }

    /// A document that needs no key.
    fn public(&self, _path: &[&str]) -> Option<Response> {
        None
    }

    /// Answers a browser, which [`Host::visitor`] names. `None` if the request is for none of its pages.
    async fn page(self: Rc<Self>, _path: &[&str], _request: &Request) -> Option<Outcome<Response>> {
        None
    }

    /// Those of the services that it needs which are not ready.
    async fn lacking(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Hands its work over to others. It still takes requests, and stops after this.
    async fn drain(&self) {}

    /// Lets go of what has not been used for long.
    fn tidy(&self) {}

    /// Cuts the work in hand short, since the process is about to end.
    fn hurry(&self) {}

    /// Leaves its unfinished work to the other replicas. Nothing of the service runs after this.
    async fn hand_over(&self) {}
}

pub struct Host {
    pub settings: Settings,
    pub(crate) client: Rc<Client>,
    /// Where notifications reach it, if that is known.
    pub(crate) own: Option<String>,
    pub(crate) waiters: Waiters,
    /// It has been told to stop, and then: it takes no more requests.
    is_leaving: Cell<bool>,
    is_stopping: Cell<bool>,
    pub(crate) access: Access,
    pub(crate) visits: RefCell<Visits>,
    listeners: RefCell<Vec<TcpListener>>,
    address: String,
    /// The first is at `/`, and each is also under its name.
    services: RefCell<Vec<Rc<dyn Service>>>,
}

impl Host {
    /// Binds the address. The error says what is wrong with the settings.
    pub fn new(mut settings: Settings) -> Result<Rc<Self>, String> {
        let listen = if settings.listen.contains(':') {
            settings.listen.clone()
        } else {
            format!("127.0.0.1:{}", settings.listen)
        };
        let cannot = |error: std::io::Error| format!("cannot listen on {listen}: {error}");
        let addresses: Vec<SocketAddr> = listen.to_socket_addrs().map_err(cannot)?.collect();
        if addresses.iter().all(|address| address.ip().is_loopback()) {
            settings.guard.reach.extend(Rule::loopback());
            settings.guard.listen.extend(Rule::loopback());
        } else if settings.keys.is_none() {
            return Err(format!(
                "{listen} is not loopback, so it needs --keys; `soapstone keys` makes them"
            ));
        }
        let access = Access::new(settings.keys.clone())?;
        let listener = TcpListener::bind(&addresses[..]).map_err(cannot)?;
        let bound = listener.local_addr().map_err(cannot)?;
        let address =
            format!("{}://{bound}", if settings.tls.is_some() { "https" } else { "http" });
        let given =
            settings.url.as_ref().map(|url| url.to_string().trim_end_matches('/').to_owned());
        Ok(Rc::new(Self {
            own: given.or((!bound.ip().is_unspecified()).then(|| address.clone())),
            settings,
            client: Rc::default(),
            waiters: Waiters::default(),
            is_leaving: Cell::new(false),
            is_stopping: Cell::new(false),
            access,
            visits: RefCell::default(),
            listeners: vec![listener].into(),
            address,
            services: RefCell::default(),
        }))
    }

    pub(crate) fn serves(&self, name: &str) -> bool {
        self.services.borrow().iter().any(|service| service.station().name == name)
    }

    /// Whether it knows where others reach it.
    pub fn has_url(&self) -> bool {
        self.own.is_some()
    }

    /// It has been told to stop, and should begin nothing new.
    pub fn is_stopping(&self) -> bool {
        self.is_leaving.get()
    }

    /// Where a browser reaches it: at its `url`, or else on this machine.
    pub fn home(&self) -> String {
        let on_any = || self.address.replace("0.0.0.0", "localhost").replace("[::]", "localhost");
        self.own.clone().unwrap_or_else(on_any) + "/"
    }

    /// Serves until `stop` ends or a store fails, and then finishes the work in hand.
    pub async fn serve(
        self: &Rc<Self>,
        services: Vec<Rc<dyn Service>>,
        stop: impl Future<Output = ()>,
    ) -> Outcome<()> {
        let tls = self
            .settings
            .tls
            .as_ref()
            .map(|(certificate, key)| listener::tls(certificate, key))
            .transpose()
            .map_err(ServiceError::input)?;
        let started = listener::start(self.listeners.take(), tls, &self.settings);
        let (server, mut deliveries) = started.map_err(ServiceError::input)?;
        self.services.replace(services.clone());
        let host = self.clone();
        spawn_local(async move {
            while let Some((request, read, reply)) = deliveries.recv().await {
                let host = host.clone();
                spawn_local(async move { drop(reply.send(host.answer(request, read).await)) });
            }
        });
        let log = |message: &str| {
            services.iter().take(1).for_each(|first| {
                first.station().log("info", message, json!({"url": self.address}))
            })
        };
        log("listening");
        let tidying = async {
            loop {
                join_all(services.iter().map(|service| service.station().tidy())).await;
                services.iter().for_each(|service| service.tidy());
                self.visits.borrow_mut().tidy();
                tokio::time::sleep(self.settings.tidying()).await;
            }
        };
        let failures = services.iter().map(|service| Box::pin(service.station().store.failure()));
        tokio::select! {
            () = stop => {}
            () = tidying => {}
            (error, at, _) = select_all(failures) => {
                let message = "stopping, since its store has failed";
                services[at].station().log("error", message, json!({"cause": error.to_string()}));
            }
        }
        self.is_leaving.set(true);
        join_all(services.iter().map(|service| service.drain())).await;
        self.is_stopping.set(true);
        let finished =
            || join_all(services.iter().map(|service| service.station().outbox.finished()));
        if tokio::time::timeout(GRACE, finished()).await.is_err() {
            services.iter().for_each(|service| service.hurry());
            tokio::time::timeout(GRACE, finished()).await.ok();
        }
        let leave = async |service: &Rc<dyn Service>| {
            service.hand_over().await;
            service.station().backend.leave().await
        };
        tokio::time::timeout(LEAVING, join_all(services.iter().map(leave))).await.ok();
        server.stop().await;
        let flushed =
            join_all(services.iter().map(|service| service.station().store.flush())).await;
        flushed.into_iter().collect::<Result<(), _>>()?;
        log("stopped");
        Ok(())
    }

    pub(crate) async fn answer(self: Rc<Self>, request: Request, read: Outcome<()>) -> Response {
        let mut path: Vec<&str> =
            request.uri().path().split('/').filter(|part| !part.is_empty()).collect();
        let services = self.services.borrow().clone();
        let named = services.iter().find(|service| path.first() == Some(&service.station().name));
        let prefix = named.map_or(String::new(), |_| format!("/{}", path.remove(0)));
        let Some(service) = named.or(services.first()) else {
            return with_status(json(&"starting"), 503);
        };
        let is_soap =
            request.method() == Method::POST && matches!(path[..], ["soap"] | ["notify", _]);
        // As a fault this would have the status 500, which no sender tries again.
        let is_crowded = read.as_ref().is_err_and(|error| error.trouble == Trouble::Unavailable);
        let (started, mut code) = (Instant::now(), None);
        let answer = match (request.method(), &path[..]) {
            _ if read.is_err() => read.map(|()| whole(XML, "")),
            (_, ["healthz"]) => return json(&json!({"status": "ok"})),
            _ if self.is_stopping.get() || self.is_leaving.get() && path == ["readyz"] => {
                return with_status(json(&json!({"status": "stopping"})), 503);
            }
            (_, ["readyz"]) => return readiness(&**service).await,
            (&Method::GET, ["soap"]) => self.contract(service.station(), &prefix, &request),
            (&Method::POST, ["soap"]) => self.soap(service, &request, &mut code).await,
            (&Method::POST, ["notify", provider]) => self.notified(provider, &request).await,
            _ if let Some(document) = service.public(&path) => Ok(document),
            _ => self.other(service, &path, &request).await,
        };
        let trouble = answer.as_ref().err().map_or("none", |error| error.trouble.name());
        telemetry::request(service.station().name, trouble, started.elapsed());
        answer.unwrap_or_else(|error| {
            if error.trouble != Trouble::NotFound {
                let level = if error.trouble == Trouble::Server { "error" } else { "warn" };
                service.station().log(
                    level,
                    "refused a request",
                    match error.trouble {
                        // Other causes may quote what a client has sent.
                        Trouble::Server => json!({"trouble": trouble, "path": request.uri().path(), "cause": error.message}),
                        _ => json!({"trouble": trouble, "path": request.uri().path()}),
                    },
                );
            }
            refusal(&error, is_soap && !is_crowded, code)
        })
    }

    fn contract(&self, station: &Station, prefix: &str, request: &Request) -> Outcome<Response> {
        let scheme = if self.settings.tls.is_some() { "https" } else { "http" };
        let asked = authority(request)
            .filter(|_| self.settings.url.is_none())
            .map(|host| format!("{scheme}://{host}"));
        let address = format!(
            "{}{prefix}/soap",
            asked.as_ref().or(self.own.as_ref()).unwrap_or(&self.address)
        );
        let document =
            contract(station.name)?.published(request.uri().query().unwrap_or_default(), &address);
        document.map(|text| whole(XML, text)).ok_or_else(|| {
            Trouble::NotFound.because("the contract is at ?wsdl, and requests are POSTed")
        })
    }

    fn admit(&self, station: &Station, request: &Request, token: Option<&str>) -> Outcome<Caller> {
        let caller = self.access.caller(request, token)?;
        match caller.is_tenant && !station.is_public {
            true => Err(Trouble::Forbidden
                .because(format!("only Soapstone's own services may call the {}", station.name))),
            false => Ok(caller),
        }
    }

    async fn soap(
        &self,
        service: &Rc<dyn Service>,
        request: &Request,
        code: &mut Option<&'static str>,
    ) -> Outcome<Response> {
        let (station, kind) =
            (service.station(), header(request, "content-type").map(str::to_owned));
        let letter = Letter::open(station.name, true, request.body().clone(), kind).await;
        let caller = match (self.admit(station, request, letter.token.as_deref()), &letter.content)
        {
            // A key cannot be found in a message that cannot be read.
            (Err(error), Err(cause)) => {
                return Err(error.trouble.because(format!("{error}; and {cause}")));
            }
            (caller, _) => caller?,
        };
        *code = letter.code;
        let (content, is_inside) =
            (letter.content?, request.extensions().get::<Inside>().is_some());
        if let Some(address) = letter.reply_to.as_ref().filter(|_| !is_inside) {
            let uri = endpoint(address)
                .map_err(|cause| ServiceError::input(format!("the ReplyTo is wrong: {cause}")))?;
            let allowed =
                if caller.is_service { Ok(()) } else { self.settings.guard.may_reach(&uri) };
            allowed.map_err(|cause| {
                Trouble::Forbidden.because(format!("the ReplyTo is not allowed: {cause}"))
            })?;
        }
        let reply_to = letter.reply_to.map(|address| ReplyTo {
            address: (!is_inside).then_some(address),
            is_service: caller.is_service,
            relates_to: letter.message_id,
        });
        let call = Call { caller, content, reply_to, trace: telemetry::extract(request.headers()) };
        service.clone().soap(call).await.map(|content| envelope(&content))
    }

    async fn notified(&self, provider: &str, request: &Request) -> Outcome<Response> {
        let caller = Some(self.access.caller(request, None)?).filter(|caller| !caller.is_tenant);
        let caller = caller.ok_or_else(|| {
            Trouble::Forbidden.because("only Soapstone's own services may notify")
        })?;
        let provider = ["runner", "scheduler", "executor", "reporter"]
            .into_iter()
            .find(|known| *known == provider);
        let provider =
            provider.ok_or_else(|| Trouble::NotFound.because("no such service notifies"))?;
        let content = Letter::open(provider, true, request.body().clone(), None).await.content?;
        self.waiters.deliver(caller.tenant, content).map(|receipt| envelope(&receipt))
    }

    async fn other(
        &self,
        service: &Rc<dyn Service>,
        path: &[&str],
        request: &Request,
    ) -> Outcome<Response> {
        if let Some(page) = service.clone().page(path, request).await {
            return page;
        }
        let caller = self.admit(service.station(), request, None)?;
        match service.station().blobs(&caller, path, request).await {
            Some(answer) => answer,
            None => service.clone().http(caller, path, request).await,
        }
    }
}

async fn readiness(service: &dyn Service) -> Response {
    let Station { backend, store, .. } = &**service.station();
    if !store.has_room() {
        return with_status(json(&json!({"status": "waiting", "for": ["disk"]})), 503);
    }
    let usable = async {
        backend.ready().await?;
        backend.catch_up().await
    };
    let cause = match tokio::time::timeout(ASKING, usable).await {
        Ok(usable) => usable.err().map(|error| error.message),
        Err(_) => Some("NATS has not answered yet".into()),
    };
    let waiting = match cause {
        Some(cause) => json!({"status": "waiting", "for": ["nats"], "cause": cause}),
        None => match service.lacking().await {
            lacking if lacking.is_empty() => return json(&json!({"status": "ready"})),
            lacking => json!({"status": "waiting", "for": lacking}),
        },
    };
    with_status(json(&waiting), 503)
}
