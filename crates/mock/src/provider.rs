//! [`Provider`]: one mocked component, which decides what a call gets.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use fnv::FnvHashMap;
use http::header::CONTENT_TYPE;
use soapstone_arbiter::{Addressed, Content, Direction, Judgement, Opened, Packet, Rest, Spec};
use soapstone_contract::{Operation, Protocol};
use soapstone_project::{Component, Manner};
use soapstone_protocol::{Cause, Finding};
use soapstone_soap::{Envelope, Version};
use soapstone_source::{Limits, did_you_mean};

use crate::Settings;
use crate::complete::generated;
use crate::index::Index;
use crate::refusal::{Reason, Refusal};
use crate::stub::{Exchange, Stub, Turn};

/// The nearest stub is looked for among this many.
const MOST_COMPARED: usize = 5000;

/// An operation of one binding, or a route.
struct Offer {
    /// Passes any request that the contract allows.
    check: Spec,
    group: Option<usize>,
    generated: OnceLock<Result<Turn, String>>,
}

/// The stubs of an operation, whatever its binding.
#[derive(Default)]
struct Group {
    stubs: Vec<usize>,
    index: Index,
}

pub(crate) struct Provider {
    pub(crate) component: Component,
    stubs: Vec<Stub>,
    groups: Vec<Group>,
    offers: Vec<Offer>,
    /// The position of each operation's offer, by its address.
    positions: FnvHashMap<usize, usize>,
    /// The operations by the local name of their request's element.
    named: FnvHashMap<Arc<str>, Vec<Arc<Operation>>>,
    validates: bool,
    generates: bool,
    limits: Limits,
}

pub(crate) struct Answer<'p> {
    pub(crate) packet: Arc<Packet>,
    pub(crate) delay: Duration,
    /// Where the caller has asked for it to be sent.
    pub(crate) reply_to: Option<String>,
    pub(crate) operation: &'p str,
    /// `None` if it is generated.
    pub(crate) turn: Option<&'p Turn>,
}

/// Is the same for the bindings of one operation.
fn identity(spec: &Spec) -> String {
    match &spec.rest {
        Some(rest) => rest.route.name.to_string(),
        None => {
            let Operation { name, input_name, .. } = &*spec.operation;
            format!("{name} {input_name:?} {:?}", spec.messages.input.top())
        }
    }
}

fn name(spec: &Spec) -> &str {
    spec.rest.as_ref().map_or(&spec.operation.name, |rest| &rest.route.name)
}

impl Provider {
    pub(crate) fn new(
        component: Component,
        stubs: Vec<Stub>,
        settings: &Settings,
        limits: Limits,
    ) -> Self {
        let (mut groups, mut known) = (Vec::new(), HashMap::new());
        for (at, stub) in stubs.iter().enumerate() {
            let Turn { exchange, values, .. } = stub.first();
            let group = *known.entry(identity(&exchange.request)).or_insert(groups.len());
            groups.resize_with(known.len(), Group::default);
            groups[group].stubs.push(at);
            groups[group].index.add(at, &exchange.request, values);
        }
        let blank = |operation: &Arc<Operation>| {
            let (place, messages) = (operation.place.clone(), operation.messages.clone().ok()?);
            let contract = component.contract.clone();
            Some(Spec::new(place, contract, operation.clone(), messages, Direction::Request))
        };
        let routes = component.routes().into_iter().flat_map(|routes| &routes.all);
        let routes = routes.filter_map(|route| {
            let (route, content) = (route.clone(), Content::Unsaid);
            let rest = Some(Rest { route, parameters: Vec::new(), content, limits });
            Some(Spec { rest, ..blank(component.contract.operations.first()?)? })
        });
        let offer = |check: Spec| Offer {
            group: known.get(&identity(&check)).copied(),
            check,
            generated: OnceLock::new(),
        };
        let offers: Vec<Offer> =
            component.operations.iter().filter_map(blank).chain(routes).map(offer).collect();
        let (mut positions, mut named) =
            (FnvHashMap::default(), FnvHashMap::<_, Vec<_>>::default());
        for (at, Offer { check, .. }) in offers.iter().enumerate() {
            match &check.rest {
                Some(rest) => positions.insert(Arc::as_ptr(&rest.route).addr(), at),
                None => positions.insert(Arc::as_ptr(&check.operation).addr(), at),
            };
            if let Some(top) = check.messages.input.top() {
                named.entry(top.local.clone()).or_default().push(check.operation.clone());
            }
        }
        Self {
            validates: !settings.is_lenient,
            generates: settings.generates || stubs.is_empty(),
            component,
            stubs,
            groups,
            offers,
            positions,
            named,
            limits,
        }
    }

    pub(crate) fn stubs(&self) -> usize {
        self.stubs.len()
    }

    fn offer(&self, packet: &Packet, envelope: Envelope<'_>) -> Option<&Offer> {
        let address = match self.component.routes() {
            Some(routes) => Arc::as_ptr(routes.of(packet)?).addr(),
            None => {
                let action = packet.action(envelope.version);
                let alike = envelope.payload().and_then(|top| self.named.get(top.local()));
                let sure = alike
                    .and_then(|alike| Operation::dispatch(alike, envelope, action))
                    .filter(|operation| action.is_empty() || operation.action == action);
                let any = || Operation::dispatch(&self.component.operations, envelope, action);
                Arc::as_ptr(sure.or_else(any)?).addr()
            }
        };
        self.offers.get(*self.positions.get(&address)?)
    }

    /// Routes that only steps name may overlap, as `/orders/${id}` and `/orders/7` do.
    fn groups<'p>(
        &'p self,
        offer: &'p Offer,
        packet: &'p Packet,
    ) -> impl Iterator<Item = &'p Group> {
        let rivals = if packet.line.is_some() { &self.offers[..] } else { &[] };
        let rivals = rivals.iter().filter(move |other| {
            let (rest, line) = (other.check.rest.as_ref(), packet.line.as_ref());
            other.group != offer.group
                && rest.zip(line).is_some_and(|(rest, (method, target))| {
                    let path = target.split('?').next().unwrap_or_default();
                    !rest.route.is_described && rest.route.read(method, path).is_some()
                })
        });
        std::iter::once(offer).chain(rivals).filter_map(|offer| Some(&self.groups[offer.group?]))
    }

    pub(crate) fn answer(&self, packet: &Packet) -> Result<Answer<'_>, Box<Refusal<'_>>> {
        let oracles = self.stubs.iter().map(|stub| &*stub.first().exchange.request);
        packet.open_for(oracles, self.limits, |opened| {
            let opened = opened.map_err(|finding| Refusal::new(Reason::Unreadable, "", finding))?;
            let offer = self.offer(packet, opened.envelope);
            self.serve(offer.ok_or_else(|| self.unknown(packet, opened.envelope))?, packet, opened)
        })
    }

    fn serve<'p>(
        &'p self,
        offer: &'p Offer,
        packet: &Packet,
        opened: Opened<'_>,
    ) -> Result<Answer<'p>, Box<Refusal<'p>>> {
        let (Offer { check, .. }, version) = (offer, opened.envelope.version);
        let refuse = |reason: Reason<'p>, finding| Refusal::new(reason, name(check), finding);
        let addressed = Addressed::of(opened.envelope, opened.text);
        let excused = addressed.as_ref().and_then(|own| self.excused(check, packet, own, version));
        let (sent, packet) = (packet, excused.as_ref().unwrap_or(packet));
        let is_bound = check.rest.is_some() || check.operation.protocol == Protocol::Soap(version);
        let flaw = (self.validates || !is_bound)
            .then(|| check.judge(packet, Ok(opened), check.messages.version, &Default::default()))
            // A schema that cannot be compiled has nothing to say against a request.
            .and_then(|judged| judged.finding.filter(|finding| finding.cause != Cause::NotJudged));
        if let Some(flaw) = flaw.clone().filter(|_| !is_bound) {
            return Err(refuse(Reason::Version, flaw));
        }
        let judge =
            |turn: &Turn| turn.exchange.request.judge(packet, Ok(opened), version, &turn.values);
        let mut candidates = Vec::new();
        self.groups(offer, packet)
            .for_each(|group| group.index.find(opened.envelope, &mut candidates));
        candidates.sort_unstable();
        let fitting = candidates
            .into_iter()
            .map(|at| &self.stubs[at])
            .filter(|stub| flaw.is_none() || stub.first().exchange.is_lenient)
            .map(|stub| (stub, judge(stub.first())))
            .find(|(_, judgement)| judgement.finding.is_none());
        let failed = |cause: String| refuse(Reason::Unwritable, Cause::NotJudged.because(cause));
        let (turn, is_stub, captures) = match (fitting, flaw) {
            (Some((stub, Judgement { captures, .. })), _) => {
                // Each turn captures into slots of its own.
                let turn = stub.take_turn();
                let is_same = Arc::ptr_eq(&turn.exchange.request, &stub.first().exchange.request);
                (
                    turn,
                    true,
                    if is_same || captures.is_empty() { captures } else { judge(turn).captures },
                )
            }
            (None, Some(flaw)) => return Err(refuse(Reason::Invalid, flaw)),
            (None, None) if self.generates => {
                let turn = offer.generated.get_or_init(|| self.generate(check));
                (turn.as_ref().map_err(|cause| failed(cause.clone()))?, false, Vec::new())
            }
            (None, None) => {
                let all = self.groups(offer, packet).flat_map(|group| &group.stubs);
                let turns = all.take(MOST_COMPARED).map(|&at| self.stubs[at].first());
                let judged = turns.filter_map(|turn| Some((turn, judge(turn).finding?)));
                let nearest = judged.min_by_key(|(_, finding)| distance(finding));
                let (turn, finding) = nearest.unzip();
                let finding = finding.unwrap_or_else(|| Cause::UnexpectedCall.because(""));
                return Err(refuse(Reason::NoStub(turn), finding));
            }
        };
        Ok(Answer {
            packet: turn.answer(&self.component, (sent, version), &captures).map_err(failed)?,
            delay: turn.exchange.manner.delay,
            reply_to: addressed.and_then(|own| own.reply_to).filter(|_| !check.operation.one_way),
            operation: name(check),
            turn: is_stub.then_some(turn),
        })
    }

    /// A request without its HTTP action, if that may differ from its `wsa:Action`. Some contracts
    /// give the two different values, and their clients cannot but send both.
    fn excused(
        &self,
        check: &Spec,
        packet: &Packet,
        own: &Addressed,
        version: Version,
    ) -> Option<Packet> {
        let (action, sent) = (own.action.as_deref()?, packet.action(version));
        let is_told = || {
            let is_quoted = |text: &str| {
                text.match_indices(action)
                    .any(|(at, _)| text[at + action.len()..].starts_with(['"', '\'']))
            };
            sent == check.operation.action && check.contract.texts().any(is_quoted)
        };
        (!["", action].contains(&sent) && (!self.validates || is_told())).then(|| {
            let mut packet = packet.clone();
            match version {
                Version::Soap11 => packet.headers.remove("soapaction"),
                Version::Soap12 => packet.headers.remove(CONTENT_TYPE),
            };
            packet
        })
    }

    fn generate(&self, check: &Spec) -> Result<Turn, String> {
        let response = Arc::new(generated(check, self.limits).map_err(|problem| problem.message)?);
        Ok(Turn::new(Arc::new(Exchange {
            place: check.place.clone(),
            request: response.clone(),
            is_lenient: false,
            response,
            manner: Manner::default(),
            secrets: Arc::default(),
            varies: false,
        })))
    }

    fn unknown(&self, packet: &Packet, envelope: Envelope<'_>) -> Box<Refusal<'_>> {
        let checks = || self.offers.iter().map(|offer| &offer.check);
        let (summary, help) = match (&packet.line, envelope.payload()) {
            (Some((method, target)), _) => {
                let line = format!("{method} {}", target.split('?').next().unwrap_or_default());
                let routes = checks().filter_map(|check| Some(&check.rest.as_ref()?.route));
                let known: Vec<_> =
                    routes.map(|own| format!("{} {}", own.method, own.path)).collect();
                let help = did_you_mean(&line, known.iter().map(String::as_str));
                (format!("there is no route for {line}"), help)
            }
            (None, None) => ("no operation takes an empty Body".into(), String::new()),
            (None, Some(top)) => {
                let tops = || checks().filter_map(|check| check.messages.input.top());
                let help = match tops().find(|name| *name.local == *top.local()) {
                    Some(twin) => format!("there is {twin}"),
                    None => did_you_mean(top.local(), tops().map(|name| &*name.local)),
                };
                (format!("no operation takes {}", top.name()), help)
            }
        };
        let hint = Some(help).filter(|help| !help.is_empty());
        Refusal::new(
            Reason::Unknown,
            "",
            Finding { hint, ..Cause::UnexpectedCall.because(summary) },
        )
    }
}

/// How far a request is from a stub: by its differences, and then by the characters that differ in them.
fn distance(finding: &Finding) -> (usize, usize) {
    let unlike = finding.mismatches.iter().map(|one| {
        let shared = one.expected.chars().zip(one.actual.chars()).filter(|(a, b)| a == b).count();
        one.expected.chars().count().max(one.actual.chars().count()) - shared
    });
    (finding.mismatches.len(), unlike.sum())
}
