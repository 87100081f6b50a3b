//! [`Mock`]: the addresses that are listened on, and what becomes of each request to them.

use std::rc::Rc;
use std::sync::Arc;

use http::StatusCode;
use http::header::{CONTENT_ENCODING, HOST};
use soapstone_arbiter::Packet;
use soapstone_contract::{Contract, Selector};
use soapstone_engine::route::{is_call, receive};
use soapstone_engine::server::{Door, Server, Terms, bind, serve, terms};
use soapstone_engine::{Inbound, acknowledgement, deliver};
use soapstone_project::{Component, Project};
use soapstone_soap::Version;
use soapstone_source::{Access, Limits, Problems, WireTls, endpoint, is_loopback};
use soapstone_transport::Clients;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::spawn_local;

use crate::provider::{Answer, Provider};
use crate::refusal::{Reason, Refusal, plain_text};

/// Where that which has no other address is served.
const USUAL: &str = "127.0.0.1:8088";
/// A request with no more bytes, tags and brackets than these is answered on the listener's
/// thread. Any other could hold that up.
const SMALL: (usize, usize) = (16 << 10, 200);

pub struct Settings {
    /// A host and a port, for all that is served.
    pub listen: Option<String>,
    /// The components to serve. With none, those that are virtual or have stubs.
    pub components: Vec<String>,
    /// Requests are not held to the contract.
    pub is_lenient: bool,
    /// A request that no stub fits gets a generated answer.
    pub generates: bool,
    /// Requests that are answered are logged too.
    pub is_verbose: bool,
    /// The hosts that an answer may be posted to, where WS-Addressing asks for that.
    pub reply_hosts: Vec<String>,
    pub log: fn(&str),
}

pub struct Mock {
    server: Server,
    /// For each address of each component: its name, its URL and how many stubs it has.
    pub served: Vec<(Arc<str>, String, usize)>,
}

/// One address, and the providers that are reached through it.
struct Site {
    address: String,
    tls: Option<WireTls>,
    providers: Vec<usize>,
    /// How its caller is reached, for a reply.
    caller: Arc<Access>,
}

/// An answer for the address that a caller at a site has named.
type Delivery = (usize, String, Arc<Packet>);

struct Shared {
    providers: Vec<Provider>,
    sites: Vec<Site>,
    settings: Settings,
    secrets: Vec<String>,
    limits: Limits,
    runtime: Handle,
    outbox: mpsc::UnboundedSender<Delivery>,
}

impl Site {
    fn plain(address: Option<&str>, providers: Vec<usize>) -> Self {
        let address = address.unwrap_or(USUAL).into();
        Self { address, tls: None, providers, caller: Arc::default() }
    }

    fn origin(&self, host: Option<&str>) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", host.unwrap_or(&self.address))
    }
}

impl Mock {
    /// Serves every operation of every binding. Like [`Self::of_project`], it needs a `LocalSet`.
    pub fn of_contract(contract: Arc<Contract>, settings: Settings) -> Result<Self, String> {
        let operations = contract.select(&Selector::default(), &contract.place());
        let operations = operations.map_err(|problem| problem.message)?;
        let name = contract.services.first().map_or("service", |service| &service.name);
        let (component, limits) =
            (Component::alone(name, contract.clone(), operations), Limits::default());
        let providers = vec![Provider::new(component, Vec::new(), &settings, limits)];
        let sites = vec![Site::plain(settings.listen.as_deref(), vec![0])];
        Self::start(providers, sites, settings, Vec::new(), limits, terms(None))
    }

    pub fn of_project(mut project: Project, settings: Settings) -> Result<Self, String> {
        project.check_components(&settings.components)?;
        let is_mocked = |component: &Component| match &settings.components[..] {
            [] => component.is_virtual() || !component.stubs.is_empty(),
            names => names.iter().any(|name| **name == *component.name),
        };
        let mocked: Vec<usize> = (0..project.components.len())
            .filter(|&at| is_mocked(&project.components[at]))
            .collect();
        if mocked.is_empty() {
            return Err("no component is virtual or has stubs: name one with --component".into());
        }
        let mut sites = Vec::new();
        for wire in
            project.wires.iter().filter(|wire| settings.listen.is_none() && wire.from != wire.to)
        {
            let provider = mocked.iter().position(|&at| at == wire.to);
            sites.extend(wire.listen.clone().zip(provider).map(|(address, provider)| Site {
                address,
                tls: wire.tls.clone(),
                providers: vec![provider],
                caller: project.components[wire.from].access.clone(),
            }));
        }
        let is_unwired = |at: &usize| sites.iter().all(|site| site.providers != [*at]);
        let rest: Vec<usize> = (0..mocked.len()).filter(is_unwired).collect();
        sites.extend((!rest.is_empty()).then(|| Site::plain(settings.listen.as_deref(), rest)));

        let mut warnings = Problems::default();
        let stubs = crate::script::stubs(&project, &mocked, &mut warnings);
        (settings.log)(&warnings.to_string());
        let all = std::mem::take(&mut project.components).into_iter().zip(stubs).enumerate();
        let providers =
            all.filter(|(at, _)| mocked.contains(at)).map(|(_, (mut component, stubs))| {
                component.stubs = Vec::new();
                Provider::new(component, stubs, &settings, project.limits)
            });
        let providers = providers.collect();
        let terms = terms(Some(&project));
        let secrets = project.supplied.into_iter().map(|(_, value)| value).collect();
        Self::start(providers, sites, settings, secrets, project.limits, terms)
    }

    fn start(
        providers: Vec<Provider>,
        mut sites: Vec<Site>,
        settings: Settings,
        secrets: Vec<String>,
        limits: Limits,
        terms: Terms,
    ) -> Result<Self, String> {
        let (mut doors, mut served) = (Vec::new(), Vec::new());
        for (wire, site) in sites.iter_mut().enumerate() {
            let listener = bind(&site.address)?;
            site.address = listener.local_addr().map_err(|error| error.to_string())?.to_string();
            for provider in site.providers.iter().map(|&at| &providers[at]) {
                let name = &provider.component.name;
                let path = if site.providers.len() > 1 { name } else { "" };
                served.push((
                    name.clone(),
                    format!("{}/{path}", site.origin(None)),
                    provider.stubs(),
                ));
            }
            let access = match site.providers[..] {
                [only] => providers[only].component.access.clone(),
                _ => Arc::default(),
            };
            doors.push(Door { wire, listener, tls: site.tls.clone(), access });
        }
        let (outbox, deliveries) = mpsc::unbounded_channel();
        let callers = sites.iter().map(|site| site.caller.clone()).collect();
        spawn_local(post(deliveries, callers, limits, settings.log));
        let runtime = Handle::current();
        let shared =
            Arc::new(Shared { providers, sites, settings, secrets, limits, runtime, outbox });
        let server = serve(doors, terms, move |inbound| {
            let Packet { body, headers, .. } = &*inbound.packet;
            let is_small = body.len() <= SMALL.0
                && body.iter().filter(|byte| matches!(byte, b'<' | b'[' | b'{')).count() <= SMALL.1
                && !headers.contains_key(CONTENT_ENCODING);
            match is_small {
                true => shared.take(inbound),
                false => {
                    let own = shared.clone();
                    shared.runtime.spawn_blocking(move || own.take(inbound));
                }
            }
        });
        Ok(Self { server: server.map_err(|error| error.to_string())?, served })
    }

    pub async fn stop(self) {
        self.server.stop().await;
    }
}

async fn post(
    mut deliveries: mpsc::UnboundedReceiver<Delivery>,
    callers: Vec<Arc<Access>>,
    limits: Limits,
    log: fn(&str),
) {
    /// How long a caller gets to take its answer.
    const PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);
    let clients = Rc::new(Clients::new(callers.into_iter(), None));
    while let Some((site, address, answer)) = deliveries.recv().await {
        let clients = clients.clone();
        spawn_local(async move {
            let posting = deliver((&clients, site), &address, &answer, limits);
            let posted = tokio::time::timeout(PATIENCE, posting).await;
            if let Err(cause) = posted.unwrap_or_else(|_| Err("it did not answer".into())) {
                log(&format!("a caller cannot be reached at its ReplyTo: {cause}"));
            }
        });
    }
}

impl Shared {
    /// The provider that a request is for, and what its target is below that provider's path.
    fn route<'t>(&self, site: &Site, inbound: &'t Inbound) -> Option<(&Provider, &'t str)> {
        let mut providers = site.providers.iter().map(|&at| &self.providers[at]);
        let below = |provider: &Provider| {
            let rest = inbound.target.strip_prefix('/')?.strip_prefix(&*provider.component.name)?;
            (rest.is_empty() || rest.starts_with(['/', '?'])).then_some(rest)
        };
        if site.providers.len() > 1 {
            return providers.find_map(|provider| Some((provider, below(provider)?)));
        }
        // A REST service that is alone may well have a route that starts with its own name.
        let only = providers.next()?;
        let is_route = |rest: &&str| {
            let line = Some((inbound.method.clone(), (*rest).to_owned()));
            only.component.routes().is_some_and(|routes| {
                let whole = Some((inbound.method.clone(), inbound.target.clone()));
                let has = |line| routes.of(&Packet { line, ..Packet::default() }).is_some();
                !has(whole) && has(line)
            })
        };
        Some((only, below(only).filter(is_route).unwrap_or(&inbound.target)))
    }

    fn take(&self, mut inbound: Inbound) {
        let site = &self.sites[inbound.wire];
        let Some((provider, target)) = self.route(site, &inbound) else {
            let paths =
                site.providers.iter().map(|&at| format!("/{}", self.providers[at].component.name));
            let text = format!("Soapstone serves {}", paths.collect::<Vec<_>>().join(", "));
            let status = match inbound.method.is_safe() && inbound.target == "/" {
                true => StatusCode::OK,
                false => StatusCode::NOT_FOUND,
            };
            if !inbound.method.is_safe() {
                let path = inbound.target.split('?').next().unwrap_or_default();
                (self.settings.log)(&format!("there is no component at {path}; {text}"));
            }
            return drop(inbound.reply.send(plain_text(status, text).into()));
        };
        let component = &provider.component;
        if component.routes().is_some() {
            let target = target.to_owned();
            inbound.target = if target.starts_with('/') { target } else { format!("/{target}") };
        }
        receive(component, &mut inbound);
        if !is_call(component, &inbound) {
            let document = document(site, component, &inbound);
            return drop(inbound.reply.send(document.into()));
        }
        let Inbound { wire, packet, unread, mut reply, .. } = inbound;
        let answer = match unread {
            Some(finding) => Err(Refusal::new(Reason::Unreadable, "", finding)),
            None => provider.answer(&packet).and_then(|answer| self.allowed(site, answer)),
        };
        let Answer { packet, delay, reply_to, operation, turn } = match answer {
            Ok(answer) => answer,
            Err(refusal) => {
                let (text, fault) =
                    refusal.explain(&component.name, &packet, &self.secrets, self.limits);
                (self.settings.log)(&text);
                return drop(reply.send(fault));
            }
        };
        if self.settings.is_verbose {
            let what = packet.status.map_or("dropped".into(), |status| status.as_u16().to_string());
            let origin = turn.map_or("generated".into(), |turn| format!("by {}", turn.origin()));
            (self.settings.log)(&format!("{}.{operation}: {what}, {origin}", component.name));
        }
        match reply_to.filter(|_| !packet.hangs_up) {
            None if delay.is_zero() => drop(reply.send(packet)),
            None => drop(self.runtime.spawn(async move {
                if tokio::time::timeout(delay, reply.closed()).await.is_err() {
                    drop(reply.send(packet));
                }
            })),
            Some(address) => {
                drop(reply.send(acknowledgement()));
                let outbox = self.outbox.clone();
                self.runtime.spawn(async move {
                    tokio::time::sleep(delay).await;
                    drop(outbox.send((wire, address, packet)));
                });
            }
        }
    }

    /// A caller must not get the mock to post to a host that the user has not named. Where only this
    /// machine can call, it may have its answers on this machine.
    fn allowed<'p>(&self, site: &Site, answer: Answer<'p>) -> Result<Answer<'p>, Box<Refusal<'p>>> {
        let Some(address) = &answer.reply_to else { return Ok(answer) };
        let is_local = site.address.rsplit_once(':').is_some_and(|(host, _)| is_loopback(host));
        let cause = match endpoint(address).as_ref().map(|uri| uri.host().unwrap_or_default()) {
            Ok(host) if is_local && is_loopback(host) => return Ok(answer),
            Ok(host)
                if self.settings.reply_hosts.iter().any(|own| own.eq_ignore_ascii_case(host)) =>
            {
                return Ok(answer);
            }
            Ok(host) => format!("its ReplyTo is on {host}, which `--reply-to {host}` would allow"),
            Err(cause) => format!("its ReplyTo is no address: {cause}"),
        };
        let finding = soapstone_protocol::Cause::Environment.because(cause);
        Err(Refusal::new(Reason::Unwritable, answer.operation, finding))
    }
}

/// The answer to what is no call: a document of the contract, or a sign of life.
fn document(site: &Site, component: &Component, inbound: &Inbound) -> Packet {
    let (path, query) = inbound.target.split_once('?').unwrap_or((&inbound.target, ""));
    let own = site.origin(inbound.packet.header(HOST)) + path;
    let is_entry = ["wsdl", "wsdl=", "singlewsdl"].contains(&&*query.to_ascii_lowercase());
    let published = match component.routes() {
        None => component.contract.published(if is_entry { "wsdl" } else { query }, &own),
        Some(_) => None,
    };
    let name = &component.name;
    match published {
        Some(document) => Packet::response(Version::Soap11, 200, document),
        None if query.starts_with("import=") => {
            plain_text(StatusCode::NOT_FOUND, "the contract has no such document".into())
        }
        None if !inbound.method.is_safe() => {
            plain_text(StatusCode::BAD_REQUEST, format!("{name} takes a POST with a SOAP envelope"))
        }
        None => plain_text(StatusCode::OK, format!("Soapstone is mocking {name}")),
    }
}
