//! Writes a scenario as a class of the definition, and its rows as a set of the suite.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use soapstone_arbiter::{Direction, Matcher, Spec};
use soapstone_contract::Operation;
use soapstone_soap::{escaped, forbidden_character};
use soapstone_source::Place;
use soapstone_template::{Slot, Values, marker};
use soapstone_yaml::Entry;

use super::filler::{Filler, Reason, is_marked, mark};
use super::markup::Markup;
use super::message::{flag, is_exact};
use crate::models::keys::{entry, map, text};
use crate::models::lattice::{self, Message, Origin};
use crate::{Call, Project, Scenario, Step};

/// The names that the models give to things.
pub(super) struct Names<'p> {
    pub(super) project: &'p Project,
    /// The virtual component that sends the steps.
    pub(super) tester: String,
    /// The variables that marks stand for.
    pub(super) secrets: &'p [String],
}

/// By name: the addresser, the addressee and the message class.
pub(super) type Interactions = BTreeMap<String, [String; 3]>;

pub(super) struct Class<'p> {
    names: &'p Names<'p>,
    scenario: &'p Scenario,
    messages: Vec<Message>,
    /// For each message.
    nodes: Vec<PathNode<'p>>,
}

struct PathNode<'p> {
    call: &'p Call,
    spec: &'p Spec,
    attributes: Vec<(&'static str, String)>,
}

impl Names<'_> {
    pub(super) fn of(&self, component: Option<usize>) -> &str {
        component.map_or(&self.tester, |at| &self.project.components[at].name)
    }

    pub(super) fn service(&self, provider: usize) -> String {
        format!("{}Serv", self.of(Some(provider)))
    }

    pub(super) fn reference(&self, provider: usize) -> String {
        format!("{}Ref", self.of(Some(provider)))
    }

    pub(super) fn view(&self, component: usize) -> String {
        format!("{}State", self.of(Some(component)))
    }

    /// The reference and the service that a wire joins.
    pub(super) fn ends(&self, caller: Option<usize>, provider: usize) -> [String; 2] {
        [
            format!("{}/{}", self.of(caller), self.reference(provider)),
            format!("{}/{}", self.of(Some(provider)), self.service(provider)),
        ]
    }

    fn is_virtual(&self, component: Option<usize>) -> bool {
        component.is_none_or(|at| self.project.components[at].is_virtual())
    }
}

fn duration(duration: Duration) -> String {
    humantime::format_duration(duration).to_string()
}

impl<'p> Class<'p> {
    pub(super) fn of(names: &'p Names<'p>, scenario: &'p Scenario) -> Result<Self, Reason> {
        for spec in scenario.calls().into_iter().flat_map(|call| [&call.request, &call.response]) {
            let lacks = match spec {
                Spec { rest: Some(_), .. } => "is a REST message",
                _ if !spec.attachments.is_empty() => "has attachments",
                _ if spec.matchers().iter().any(|matcher| matcher.xml().is_some()) => "has `$xml`",
                _ => continue,
            };
            return Err(format!("the message at {} {lacks}", spec.place));
        }
        if let Some((name, place, _)) = scenario.takes.first() {
            return Err(format!("it takes `{name}` from its chain at {place}"));
        }
        let mut specs =
            scenario.calls().into_iter().flat_map(|call| [&call.request, &call.response]);
        if let Some(spec) = specs.find(|spec| {
            spec.slots().contains(&soapstone_template::Slot::Function)
                || spec.matchers().iter().any(|matcher| matcher.is_nested())
        }) {
            return Err(format!(
                "the message at {} uses a function, `$not` or `$some`",
                spec.place
            ));
        }
        let mut class = Self { names, scenario, messages: Vec::new(), nodes: Vec::new() };
        let (mut tails, mut tree) = (Vec::new(), Vec::<lattice::Call>::new());
        for (steps, is_final) in [(&scenario.steps, false), (&scenario.finally, true)] {
            let (mut pause, mut last) = (Duration::ZERO, None);
            for step in steps {
                match step {
                    Step::Sleep(time) => pause += *time,
                    Step::Run(command) => {
                        return Err(format!("the step at {} runs a command", command.place));
                    }
                    Step::Set(_, place) => {
                        return Err(format!("the step at {place} sets variables"));
                    }
                    Step::Unconverted(_, place) => {
                        return Err(format!("the step at {place} is not converted"));
                    }
                    Step::Call(call)
                        if [&call.request, &call.response].iter().any(|spec| {
                            spec.whole.accept.is_some() || !spec.whole.text.is_empty()
                        }) =>
                    {
                        return Err(format!("the step at {} has `accept` or `text`", call.place));
                    }
                    Step::Call(call) => {
                        let step = class.add(call, false, &mut tails);
                        let attributes = &mut class.nodes[step.request].attributes;
                        attributes.extend(is_final.then(|| ("stone:finally", "true".into())));
                        let pause = Some(std::mem::take(&mut pause)).filter(|time| !time.is_zero());
                        attributes.extend(pause.map(|time| ("stone:sleepBefore", duration(time))));
                        last = Some(step.request);
                        tree.push(step);
                    }
                }
            }
            if !pause.is_zero() {
                let last = last.ok_or("its `finally` only sleeps")?;
                class.nodes[last].attributes.push(("stone:sleepAfter", duration(pause)));
            }
        }
        match lattice::steps(&class.messages) {
            Ok(read) if read == tree => Ok(class),
            Ok(_) => Err("a lattice cannot show which one-way call causes which other".into()),
            Err((_, cause)) => Err(format!("its lattice would not be a tree of calls: {cause}")),
        }
    }

    /// Adds a call after `tails`, which then become the messages that it ends with.
    fn add(&mut self, call: &'p Call, unordered: bool, tails: &mut Vec<usize>) -> lattice::Call {
        let request = self.node(call, &call.request, tails);
        let calls_out = self.names.project.wires.iter().any(|wire| wire.from == call.provider);
        if call.calls.is_none() && calls_out && !self.names.is_virtual(Some(call.provider)) {
            self.nodes[request].attributes.push(("stone:otherCalls", "true".into()));
        }
        let mut calls = Vec::new();
        for group in call.children().chunk_by(|one, next| one.unordered && next.unordered) {
            let start = std::mem::take(tails);
            for child in group {
                let mut own = start.clone();
                calls.push(self.add(child, group.len() > 1, &mut own));
                tails.extend(own);
            }
        }
        let has_answer = !call.request.operation.one_way || call.response.fault.is_some();
        let answer = has_answer.then(|| self.node(call, &call.response, tails));
        lattice::Call { request, answer, unordered, calls }
    }

    fn node(&mut self, call: &'p Call, spec: &'p Spec, tails: &mut Vec<usize>) -> usize {
        let (at, own) = (self.messages.len(), &spec.operation);
        let operations = &self.names.project.components[call.provider].operations;
        let is_overloaded = Operation::find(operations, &own.name, &call.place)
            .map_or(true, |found| !Arc::ptr_eq(&found, own));
        let input = own.input_name.as_ref().filter(|_| is_overloaded);
        self.messages.push(Message {
            name: format!("{}.{}", at + 1, spec.kind()),
            caller: call.caller.unwrap_or(usize::MAX),
            provider: call.provider,
            operation: input.map_or(own.name.to_string(), |input| format!("{}:{input}", own.name)),
            is_request: spec.direction == Direction::Request,
            origin: match call.caller {
                None => Origin::Initiator,
                caller if self.names.is_virtual(caller) => Origin::Virtual,
                _ => Origin::Deployed,
            },
            next: Vec::new(),
        });
        self.nodes.push(PathNode { call, spec, attributes: Vec::new() });
        std::mem::replace(tails, vec![at])
            .into_iter()
            .for_each(|tail| self.messages[tail].next.push(at));
        at
    }

    fn is_stimulus(&self, message: &Message, call: &Call) -> bool {
        self.names.is_virtual(if message.is_request { call.caller } else { Some(call.provider) })
    }

    pub(super) fn define(&self, interactions: &mut Interactions, out: &mut Markup) {
        out.element("testSampleClass", &[("name", &self.scenario.name)], |out| {
            let Scenario { tags, after, must, .. } = self.scenario;
            let after: Vec<String> = after.iter().map(|(name, _)| name.clone()).collect();
            for (key, names) in [("tags", tags), ("after", &after)]
                .into_iter()
                .filter(|(_, names)| !names.is_empty())
            {
                out.element("stone:key", &[("name", key)], |out| {
                    names.iter().for_each(|name| out.leaf("stone:item", &[], name))
                });
            }
            must.then(|| out.leaf("stone:key", &[("name", "must")], "true"));
            for (message, PathNode { call, spec, attributes }) in
                self.messages.iter().zip(&self.nodes)
            {
                let [reference, service] = self.names.ends(call.caller, call.provider);
                let kind = spec.kind();
                let kind = format!(
                    "{}.{}",
                    message.operation,
                    kind.rsplit('.').next().unwrap_or_default()
                );
                let class = format!(
                    "{}.{}.{kind}",
                    self.names.of(call.caller),
                    self.names.of(Some(call.provider))
                );
                let said = if message.is_request {
                    [reference, service, kind]
                } else {
                    [service, reference, kind]
                };
                interactions.insert(class.clone(), said);
                let usage = if self.is_stimulus(message, call) { "case" } else { "oracle" };
                let mut all =
                    vec![("name", &*message.name), ("interactionClass", &class), ("use", usage)];
                all.extend(attributes.iter().map(|(name, value)| (*name, value.as_str())));
                out.element("interactionPathNode", &all, |out| {
                    message
                        .next
                        .iter()
                        .for_each(|&next| out.leaf("next", &[], &self.messages[next].name));
                });
            }
            let stateful = |at: &&usize| self.names.project.components[**at].stateful;
            for &component in self.scenario.reach.iter().filter(stateful) {
                out.empty("stateView", &[("id", &self.names.view(component))]);
            }
        });
    }

    pub(super) fn set(&self) -> Result<String, Reason> {
        let (scenario, first_capture) = (self.scenario, self.names.secrets.len());
        let specs = scenario.calls().into_iter().flat_map(|call| [&call.request, &call.response]);
        let captures = specs.flat_map(Spec::matchers).flat_map(Matcher::captures);
        let captures = 0..captures.max().map_or(0, |last| last + 1);
        let mut names = self.names.secrets.to_vec();
        names.extend(captures.clone().map(|slot| {
            let mut slots = scenario.secrets.texts.iter().flat_map(|text| text.slots());
            let is_secret = slots.any(|one| one == Slot::Capture(slot));
            format!("captured{}{}", if is_secret { "Secret" } else { "" }, slot + 1)
        }));
        let mut out = Markup::at(1);
        out.element("testSampleSet", &[("class", &scenario.name)], |out| {
            (0..scenario.table.rows()).try_for_each(|row| {
                let mut values = Values::new(scenario.table.clone(), row);
                captures.clone().for_each(|slot| values.capture(slot, &mark(first_capture + slot)));
                let mut filler = Filler {
                    values,
                    names: &names,
                    first_capture,
                    variables: Vec::new(),
                    is_stimulus: false,
                };
                out.element("testSample", &[], |out| self.sample(&mut filler, out))
            })
        })?;
        match forbidden_character(&out.text) {
            Some(found) => Err(format!("XML cannot carry {found:?}")),
            None if marker::reserved(&out.text).is_some() => {
                Err("a cell says omitted, empty or nil where the models cannot".into())
            }
            None => Ok(out.text),
        }
    }

    fn sample(&self, filler: &mut Filler<'_>, out: &mut Markup) -> Result<(), Reason> {
        let start = out.text.len();
        for set in &self.scenario.given {
            let token = filler.token(&set.request, true, false)?;
            out.element("stateBefore", &[("view", &self.names.view(set.provider))], |out| {
                token.payload("payload", out);
                out.keys(&token.keys);
            });
        }
        let mut checks = Vec::new();
        for (message, PathNode { call, spec, .. }) in self.messages.iter().zip(&self.nodes) {
            let mut token = filler.token(spec, self.is_stimulus(message, call), is_exact(call))?;
            let is_last =
                !message.is_request || spec.operation.one_way && call.response.fault.is_none();
            if message.is_request {
                token.keys.extend(settings(call, self.is_stimulus(message, call)));
            }
            // An acknowledgement has no token of its own.
            if message.is_request && is_last {
                token.keys.extend(filler.acknowledgement(call)?);
            }
            out.element("interactionToken", &[("node", &message.name)], |out| {
                token.payload("payload", out);
                out.keys(&token.keys);
            });
            checks.extend(call.state.iter().filter(|_| is_last).map(|get| (&message.name, get)));
        }
        for (node, get) in checks {
            let request = filler.token(&get.request, true, false)?;
            let mut response = filler.token(&get.response, false, is_exact(get))?;
            response.keys.extend(is_exact(get).then(|| flag("exact", true)));
            if get.response.fault.is_some() {
                return Err(format!("the state check at {} expects a fault", get.place));
            }
            let view = self.names.view(get.provider);
            out.element("stateAfter", &[("view", &view), ("doubleChecks", node)], |out| {
                request.payload("request", out);
                response.payload("payload", out);
                out.keys(request.keys.iter().chain(&response.keys));
            });
        }
        let mut variables = std::mem::take(&mut filler.variables);
        // A value that is secret by its variable's name has to stay masked without that name.
        for secret in self.scenario.secrets.texts.iter().map(|text| text.render(&filler.values)) {
            let is_used = out.text[start..].contains(&escaped(&secret))
                || variables.iter().any(|(_, value)| value.contains(&*secret));
            if is_used && !secret.is_empty() && !is_marked(&secret) {
                variables.push((format!("secret{}", variables.len() + 1), secret.into_owned()));
            }
        }
        variables
            .iter()
            .for_each(|(name, value)| out.leaf("stone:variable", &[("name", name)], value));
        Ok(())
    }
}

impl Filler<'_> {
    fn acknowledgement(&mut self, call: &Call) -> Result<Vec<Entry>, Reason> {
        match call.response.assertions.first() {
            Some(first) => Err(format!("the expression at {} is about no message", first.place)),
            None => Ok(self.token(&call.response, false, false)?.keys),
        }
    }
}

/// What a call says beside its messages.
fn settings(call: &Call, is_stimulus: bool) -> Vec<Entry> {
    let nowhere = Place::default();
    let time = |key: &str, time: Duration| entry(key, text(&nowhere, &duration(time)));
    let times = [("within", call.within), ("timeout", call.timeout), ("settle", call.settle)];
    let mut keys: Vec<Entry> =
        times.iter().filter_map(|(key, set)| Some(time(key, (*set)?))).collect();
    keys.extend(call.until.map(|poll| {
        entry(
            "until",
            map(&nowhere, vec![time("timeout", poll.timeout), time("every", poll.every)]),
        )
    }));
    let provokes = is_stimulus && call.response.fault.is_some();
    let is_said = !call.response.validate || provokes && call.request.validate;
    keys.extend(is_said.then(|| flag("validate", call.response.validate)));
    keys.extend(is_exact(call).then(|| flag("exact", true)));
    keys
}
