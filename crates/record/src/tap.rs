//! [`Tap`]: listens on the wires and the entry addresses, forwards all that comes, and keeps the calls.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use soapstone_arbiter::Packet;
use soapstone_engine::route::{arrived, is_call, receive};
use soapstone_engine::server::{self, Door, Server, our_fault};
use soapstone_engine::{Inbound, Trace};
use soapstone_project::{Project, Wire};
use soapstone_source::did_you_mean;
use soapstone_transport::Clients;
use tokio::sync::{Notify, mpsc};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use crate::exchange::{Arrival, Effect, Exchange, Probe};
use crate::play;

/// Larger messages are read on another thread, so that they hold up no other call.
const SMALL: usize = 64 << 10;

#[derive(Clone, Copy)]
pub struct Settings {
    /// It ends after this many calls from outside.
    pub requests: Option<usize>,
    /// It ends once the calls that it keeps take this many bytes.
    pub memory: usize,
    /// It sends no request of its own.
    pub is_passive: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Enough,
    Full,
}

pub(crate) struct Call {
    pub(crate) arrival: Arrival,
    /// `None` while it is open.
    pub(crate) end: Option<Instant>,
    pub(crate) exchange: Exchange,
}

/// The calls of one recording, in the order that they came.
pub struct Recording {
    pub(crate) project: Arc<Project>,
    pub(crate) calls: Vec<Call>,
    /// A call from outside that came later is no part of it.
    pub(crate) end: Instant,
    pub(crate) notes: Notes,
}

/// What the user should know, each with how often it happened.
#[derive(Default)]
pub(crate) struct Notes(pub(crate) BTreeMap<String, usize>);

impl Notes {
    pub(crate) fn add(&mut self, note: String) {
        *self.0.entry(note).or_default() += 1;
    }
}

struct Shared {
    project: Arc<Project>,
    clients: Clients,
    settings: Settings,
    calls: RefCell<Vec<Call>>,
    /// The positions of the calls that have no answer yet, or are still being read.
    open: RefCell<BTreeSet<usize>>,
    notes: RefCell<Notes>,
    leading: Cell<usize>,
    weight: Cell<usize>,
    ended: Cell<Option<(Instant, Ending)>>,
    changed: Notify,
}

pub struct Tap {
    shared: Rc<Shared>,
    server: Server,
    /// A line for each address: what it is for, and its URL.
    pub addresses: Vec<(String, String)>,
}

/// Reads `COMPONENT=ADDRESS`. An address alone is for the one deployed component that none calls.
fn entry(project: &Project, text: &str) -> Result<Wire, String> {
    let (components, wires) = (&project.components, &project.wires);
    let names = || components.iter().map(|component| &*component.name);
    let is_called = |at: usize| {
        wires.iter().any(|w| w.to == at && w.from != at && !components[w.from].is_virtual())
    };
    let tops: Vec<usize> = (0..components.len())
        .filter(|&at| !components[at].is_virtual() && !is_called(at))
        .collect();
    let (to, address) = match (text.split_once('='), &tops[..]) {
        (Some((name, address)), _) => {
            let unknown =
                || format!("there is no component `{name}`; {}", did_you_mean(name, names()));
            (names().position(|known| known == name).ok_or_else(unknown)?, address)
        }
        (None, &[only]) => (only, text),
        (None, _) => {
            let names = names().collect::<Vec<_>>().join(", ");
            return Err(format!("write --listen COMPONENT={text}, with one of {names}"));
        }
    };
    if components[to].is_virtual() {
        return Err(format!(
            "`{}` is virtual, so a call to it would test nothing",
            components[to].name
        ));
    }
    let address = address.trim_start_matches("http://").trim_end_matches('/');
    let (host, port) = address.rsplit_once(':').unwrap_or(("", address));
    let host = if matches!(host, "" | "localhost") { "127.0.0.1" } else { host };
    port.parse::<u16>().map_err(|_| {
        format!("`{address}` is not an address to listen on, such as 127.0.0.1:9101")
    })?;
    let (place, listen) = (components[to].place.clone(), Some(format!("{host}:{port}")));
    Ok(Wire { from: to, to, place, listen, tls: None, correlate: None })
}

impl Tap {
    /// Needs a `LocalSet`. `entries` are the addresses that take calls from outside.
    pub fn start(
        mut project: Project,
        entries: &[String],
        settings: Settings,
    ) -> Result<Self, String> {
        // Here a wire from a component to itself is an entry, and not one for replies.
        project.wires.retain(|wire| wire.from != wire.to);
        let entries: Vec<Wire> =
            entries.iter().map(|text| entry(&project, text)).collect::<Result<_, _>>()?;
        project.wires.splice(0..0, entries);
        let (mut doors, mut addresses) = (Vec::new(), Vec::new());
        for (at, wire) in project.wires.iter().enumerate() {
            let Some(listen) = &wire.listen else { continue };
            let (listener, to) = (server::bind(listen)?, &project.components[wire.to]);
            let own = listener.local_addr().map_err(|error| error.to_string())?;
            let is_it = |endpoint: &http::Uri| {
                let is_here = own.ip().is_loopback() || own.ip().is_unspecified();
                let host = endpoint.host().unwrap_or_default().trim_matches(['[', ']']);
                endpoint.port_u16() == Some(own.port())
                    && (host == own.ip().to_string()
                        || is_here && matches!(host, "localhost" | "127.0.0.1"))
            };
            if let Some(same) =
                project.components.iter().find(|one| one.endpoint.as_ref().is_some_and(is_it))
            {
                return Err(format!(
                    "{listen} is the address of `{}` itself; choose a free port",
                    same.name
                ));
            }
            let from = if wire.from == wire.to {
                "your client"
            } else {
                &project.components[wire.from].name
            };
            let how = if to.is_virtual() {
                " (virtual: answered from the project's scenarios)"
            } else {
                ""
            };
            let url = format!("http{}://{own}/", if wire.tls.is_some() { "s" } else { "" });
            addresses.push((format!("{from} -> {}{how}", to.name), url));
            doors.push(Door {
                wire: at,
                listener,
                tls: wire.tls.clone(),
                access: to.access.clone(),
            });
        }
        if doors.is_empty() {
            return Err("there is nothing to listen on; give --listen 127.0.0.1:9101, and point your client at it".into());
        }
        let (inbox, mut inbound) = mpsc::unbounded_channel();
        let server =
            server::serve(doors, server::terms(Some(&project)), move |one| drop(inbox.send(one)));
        let server = server.map_err(|error| error.to_string())?;
        let shared = Rc::new(Shared {
            clients: Clients::new(project.components.iter().map(|one| one.access.clone()), None),
            project: Arc::new(project),
            settings,
            calls: RefCell::default(),
            open: RefCell::default(),
            notes: RefCell::default(),
            leading: Cell::new(0),
            weight: Cell::new(0),
            ended: Cell::new(None),
            changed: Notify::new(),
        });
        let weak = Rc::downgrade(&shared);
        spawn_local(async move {
            while let Some((inbound, shared)) = inbound.recv().await.zip(weak.upgrade()) {
                spawn_local(shared.take(inbound));
            }
        });
        Ok(Self { shared, server, addresses })
    }

    /// Waits until it has reached one of its limits.
    pub async fn ending(&self) -> Ending {
        loop {
            match self.shared.ended.get() {
                Some((_, ending)) => return ending,
                None => self.shared.changed.notified().await,
            }
        }
    }

    /// Keeps no new call from outside, and waits for those that are open and for their late calls.
    pub async fn drain(&self) {
        let (shared, project) = (&self.shared, &self.shared.project);
        shared.end(Ending::Enough);
        let is_wired =
            project.wires.iter().any(|wire| wire.from != wire.to && wire.listen.is_some());
        let quiet = async || {
            let kept = shared.calls.borrow().len();
            while shared.open.borrow().first().is_some_and(|&oldest| oldest < kept) {
                shared.changed.notified().await;
            }
        };
        _ = timeout(project.timeout, quiet()).await;
        // The last answer may also still be on its way to its caller.
        sleep(
            if is_wired { project.settle } else { Duration::ZERO }.max(Duration::from_millis(100)),
        )
        .await;
        _ = timeout(project.settle, quiet()).await;
    }

    /// Frees the addresses.
    pub async fn finish(self) -> Recording {
        self.server.stop().await;
        let Shared { project, calls, ended, notes, .. } = &*self.shared;
        let end = ended.get().map_or_else(Instant::now, |(end, _)| end);
        Recording { project: project.clone(), calls: calls.take(), end, notes: notes.take() }
    }
}

impl Shared {
    fn end(&self, ending: Ending) {
        self.ended.set(self.ended.get().or(Some((Instant::now(), ending))));
        self.changed.notify_one();
    }

    /// Notes that a call has come, and gives its position.
    fn arrive(&self, inbound: &Inbound) -> (usize, Arrival) {
        let (wire, mut calls) = (&self.project.wires[inbound.wire], self.calls.borrow_mut());
        let caller = Some(wire.from).filter(|&from| from != wire.to);
        let is_serving = |call: &Call| call.end.is_none() && Some(call.arrival.provider) == caller;
        let may_lead = !self.open.borrow().iter().filter_map(|&at| calls.get(at)).any(is_serving);
        let (start, time, trace) = (Instant::now(), SystemTime::now(), Trace::of(&inbound.packet));
        let arrival = Arrival { caller, provider: wire.to, start, time, trace, may_lead };
        let has_entry = |at: usize| self.project.wire(at, at).is_some();
        let is_fed = |at: usize| {
            has_entry(at) || self.project.wires.iter().any(|w| w.to == at && w.listen.is_some())
        };
        if may_lead && !caller.is_some_and(is_fed) {
            self.leading.set(self.leading.get() + 1);
        }
        if self.settings.requests.is_some_and(|most| self.leading.get() >= most) {
            self.end(Ending::Enough);
        }
        let mut exchange = Exchange {
            label: self.project.components[wire.to].name.to_string(),
            ..Exchange::default()
        };
        exchange.spoil("it had not answered when the recording ended", true);
        calls.push(Call { arrival, end: None, exchange });
        self.open.borrow_mut().insert(calls.len() - 1);
        (calls.len() - 1, arrival)
    }

    async fn work<T: Send + 'static>(
        &self,
        size: usize,
        work: impl FnOnce(&Project) -> T + Send + 'static,
    ) -> T {
        let project = self.project.clone();
        match size <= SMALL {
            true => work(&project),
            false => tokio::task::spawn_blocking(move || work(&project))
                .await
                .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())),
        }
    }

    async fn answer(&self, inbound: &mut Inbound) -> Result<Arc<Packet>, String> {
        let (to, request) = (self.project.wires[inbound.wire].to, inbound.packet.clone());
        let provider = &self.project.components[to];
        if !provider.is_virtual() || inbound.unread.is_some() || !is_call(provider, inbound) {
            let (reply, _) = tokio::sync::oneshot::channel();
            let mut reply = std::mem::replace(&mut inbound.reply, reply);
            let abandoned = async { (reply.closed().await, sleep(self.project.timeout).await) };
            let answer = tokio::select! {
                answer = inbound.relay(&self.project, &self.clients) => answer,
                _ = abandoned => Err("its caller gave up".into()),
            };
            inbound.reply = reply;
            return answer;
        }
        let size = request.body.len();
        let (packet, is_exact) =
            self.work(size, move |project| play::answer(project, to, &request)).await?;
        if !is_exact {
            let name = &provider.name;
            self.notes.borrow_mut().add(format!(
                "no sample has the request that `{name}` got, so it answered as the nearest does"
            ));
        }
        let mut packet = Arc::new(packet);
        if provider.routes().is_some() {
            arrived(provider, &mut packet);
        }
        Ok(packet)
    }

    async fn take(self: Rc<Self>, mut inbound: Inbound) {
        let (project, limits) = (&self.project, self.project.limits);
        let to = project.wires[inbound.wire].to;
        receive(&project.components[to], &mut inbound);
        let arrived = is_call(&project.components[to], &inbound).then(|| self.arrive(&inbound));
        let (request, mut exchange) = (inbound.packet.clone(), Exchange::default());
        let Some((at, arrival)) = arrived else {
            let answer = self.answer(&mut inbound).await;
            return drop(
                inbound.reply.send(answer.unwrap_or_else(|cause| our_fault(&request, &cause))),
            );
        };
        let read = move |project: &Project| {
            (exchange.request(&project.components[to], arrival, &request, limits), exchange)
        };
        let (operation, mut exchange) = self.work(inbound.packet.body.len(), read).await;
        let question = exchange.oracle.as_ref().or(exchange.stimulus.as_ref());
        let question = question
            .filter(|_| !self.settings.is_passive && exchange.effect != Effect::Resets)
            .and_then(|request| play::question(&project.components[to], request));
        let probe = async |is_wanted: bool| {
            play::probe(project, &self.clients, to, question.as_ref().filter(|_| is_wanted)?).await
        };
        let before = probe(exchange.effect != Effect::Sets).await;
        let answer = self.answer(&mut inbound).await;
        let after = match exchange.effect {
            Effect::Reads => before.clone(),
            // The work of a one-way call may not be done yet.
            _ => probe(answer.is_ok() && !exchange.one_way).await,
        };
        exchange.probe = question.map(|request| Probe { request, found: [before, after] });
        self.calls
            .borrow_mut()
            .get_mut(at)
            .into_iter()
            .for_each(|call| call.end = Some(Instant::now()));
        drop(
            inbound
                .reply
                .send(answer.clone().unwrap_or_else(|cause| our_fault(&inbound.packet, &cause))),
        );
        let size = answer.as_ref().map_or(0, |answer| answer.body.len());
        let read = move |project: &Project| {
            match answer {
                Ok(answer) => exchange.response(
                    &project.components[to],
                    operation.as_deref(),
                    &answer,
                    limits,
                ),
                Err(cause) => exchange.flaw = Some((format!("it gave no answer: {cause}"), true)),
            }
            exchange
        };
        let exchange = self.work(size, read).await;
        self.weight.set(self.weight.get() + exchange.weight());
        if self.weight.get() > self.settings.memory {
            self.end(Ending::Full);
        }
        if let Some(call) = self.calls.borrow_mut().get_mut(at) {
            call.exchange = exchange;
        }
        self.open.borrow_mut().remove(&at);
        self.changed.notify_one();
    }
}
