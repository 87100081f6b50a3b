//! Reads a call, and the tree of calls below it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use soapstone_arbiter::{Direction, Spec};
use soapstone_contract::Operation;
use soapstone_protocol::Sender;
use soapstone_source::{Place, Problem};
use soapstone_template::{Definition, Slot, mentions};
use soapstone_yaml::{Data, Entry, Keys, Yaml};

use super::Reader;
use super::spec::Role;
use crate::grammar::scenarios::{CALL, STATE_CHECK, UNTIL};
use crate::{Call, Manner, Planned, Poll};

/// What reading a scenario's steps adds up.
#[derive(Default)]
pub(super) struct Plan {
    pub(super) planned: Vec<Planned>,
    /// A call could not be read.
    pub(super) incomplete: bool,
}

impl Plan {
    /// What a provider sends while it serves a call follows from what it has received by then.
    fn link(&mut self, call: &Call) {
        let (children, mut received) = (call.children(), Vec::from_iter(call.request_slot));
        for together in children.chunk_by(|one, next| one.unordered && next.unordered) {
            received.iter().for_each(|&from| {
                self.planned[from]
                    .next
                    .extend(together.iter().filter_map(|child| child.request_slot))
            });
            received.extend(together.iter().filter_map(|child| child.response_slot));
        }
        received.into_iter().for_each(|from| self.planned[from].next.extend(call.response_slot));
    }
}

impl Reader<'_> {
    /// `caller` is `None` for a step, which we send ourselves.
    pub(super) fn call(
        &mut self,
        yaml: &Yaml,
        caller: Option<usize>,
        plan: &mut Plan,
    ) -> Option<Arc<Call>> {
        let what = if caller.is_some() { "a call" } else { "a step" };
        let keys = yaml.keys(what, &CALL, &mut self.problems);
        let (provider, operation) = self.target(keys, &yaml.place);
        let usable = operation
            .filter(|operation| self.problems.keep(operation.usable(&yaml.place)).is_some());
        let call = provider.zip(usable).and_then(|(provider, operation)| {
            self.resolved(keys, &yaml.place, (caller, provider), &operation, plan)
        });
        if call.is_none() {
            plan.incomplete = true;
            self.salvage(keys, provider, plan);
        }
        call.map(Arc::new)
    }

    /// Finds what mistakes it can below a call that is itself unknown, and keeps its captures
    /// from looking like unknown variables later.
    fn salvage(&mut self, keys: Keys<'_>, provider: Option<usize>, plan: &mut Plan) {
        for entry in keys.map("capture", &mut self.problems) {
            self.capture(&entry.key);
        }
        let mut is_name = false;
        for entry in keys.0 {
            entry.value.texts(&mut |text| {
                if std::mem::replace(&mut is_name, text == "$capture") {
                    self.capture(text);
                }
            });
        }
        for child in keys.list("calls", &mut self.problems).iter().filter(|_| provider.is_some()) {
            self.call(child, provider, plan);
        }
    }

    fn target(&mut self, keys: Keys<'_>, place: &Place) -> (Option<usize>, Option<Arc<Operation>>) {
        let Some(entry) = keys.get("call") else {
            if keys.lacks("call", &CALL) {
                let problem = place.error("this needs `call: component.operation`");
                self.problems.push(problem.help("a step is a `call`, a `sleep` or a `run`"));
            }
            return (None, None);
        };
        // The variables of a route are filled in for each sample.
        let read = |reader: &mut Self| {
            if entry.text()?.contains(" /") {
                entry.text().map(str::to_owned)
            } else {
                reader.setting(entry)
            }
        };
        let Some(text) = self.keep(read) else { return (None, None) };
        let (provider, name) = match text
            .split_once('.')
            .filter(|(component, _)| !component.contains(" /"))
        {
            Some((component, name)) => (self.component_named(component, &entry.place), name),
            None if self.components.len() + self.unreadable.len() == 1 => {
                (self.components.first().map(|_| 0), &*text)
            }
            None => {
                self.problems.push(
                    entry.place.error(format!("write `component.operation`, not just `{text}`")),
                );
                (None, &*text)
            }
        };
        let found = provider.map(|provider| self.operation(provider, name, &entry.place));
        (provider, found.and_then(|found| self.problems.keep(found)))
    }

    /// Whether we see a call: we send it, or we listen on its wire.
    fn is_observed(
        &self,
        caller: Option<usize>,
        provider: usize,
        place: &Place,
    ) -> Result<bool, Problem> {
        let to = &self.components[provider];
        let Some(caller) = caller.filter(|&caller| !self.components[caller].is_virtual()) else {
            return match to.is_virtual() {
                true => Err(place.error(format!(
                    "`{}` is virtual and so is its caller, so this call tests nothing",
                    to.name
                ))),
                false => Ok(true),
            };
        };
        let wire = self.wires.iter().find(|wire| (wire.from, wire.to) == (caller, provider));
        wire.map(|wire| wire.listen.is_some()).ok_or_else(|| {
            let (from, to) = (&self.components[caller].name, &to.name);
            let help = format!("add `{{from: {from}, to: {to}, listen: ...}}` under `wires`");
            place.error(format!("there is no wire from `{from}` to `{to}`")).help(help)
        })
    }

    fn resolved(
        &mut self,
        keys: Keys<'_>,
        place: &Place,
        (caller, provider): (Option<usize>, usize),
        operation: &Arc<Operation>,
        plan: &mut Plan,
    ) -> Option<Call> {
        let observed =
            self.keep(|reader| reader.is_observed(caller, provider, place)).unwrap_or(true);
        let role = |sender: Option<usize>| match sender {
            Some(sender) if !self.components[sender].is_virtual() => Role::Oracle,
            _ => Role::Stimulus,
        };
        let roles = (role(caller), role(Some(provider)));
        let needs = self.needs(keys);
        let captures = self.captures;
        let mut request =
            self.spec(provider, operation, Direction::Request, roles.0, keys, place)?;
        if roles.1 == Role::Stimulus {
            self.assertions(provider, keys, &mut request);
        }
        let request_captures = self.captures > captures;
        let request_slot = caller
            .filter(|_| roles.0 == Role::Oracle)
            .map(|caller| self.plan(plan, (caller, provider), &request, observed));
        let calls = keys.get("calls").map(|_| {
            let calls = keys.list("calls", &mut self.problems).iter();
            calls.filter_map(|child| self.call(child, Some(provider), plan)).collect()
        });
        let captures = self.captures;
        let mut response =
            self.spec(provider, operation, Direction::Response, roles.1, keys, place)?;
        if roles.1 == Role::Oracle {
            self.assertions(provider, keys, &mut response);
        }
        let oracles = [(&request, roles.0), (&response, roles.1)]
            .into_iter()
            .filter(|(_, role)| *role == Role::Oracle);
        if let Some(exact) = keys.get("exact").filter(|_| {
            request.exact
                && request.rest.is_none()
                && oracles.flat_map(|(spec, _)| spec.shapes()).next().is_none()
        }) {
            let problem = exact
                .place
                .error("`exact` forbids what an oracle does not name, and this call has no oracle");
            self.problems.push(problem.help("write `response: {}` for an answer with no fields"));
        }
        if !observed && (request_captures || self.captures > captures) {
            self.problems.push(place.error("nothing can be captured on a wire without `listen`"));
        }
        let response_slot = (roles.1 == Role::Oracle)
            .then(|| self.plan(plan, (provider, provider), &response, observed));
        if let (Some(until), Some(_)) = (keys.get("until"), caller) {
            self.problems.push(
                until.place.error("only a step can be polled, not a call that a component makes"),
            );
        }
        if let (Some(unordered), None) = (keys.get("unordered"), caller)
            && keys.get("calls").is_none()
        {
            self.problems.push(
                unordered.place.error(
                    "steps run in order; `unordered` is for the calls that a component makes",
                ),
            );
        }
        let unordered = self.optional(keys, "unordered", Self::flag).unwrap_or(false);
        let mut call = Call {
            caller,
            observed,
            request_slot,
            response_slot,
            calls,
            state: keys
                .get("state")
                .map(|entry| self.state_checks(provider, entry))
                .unwrap_or_default(),
            within: self.optional(keys, "within", Self::timeout),
            timeout: self.optional(keys, "timeout", Self::timeout),
            settle: self.optional(keys, "settle", Self::duration),
            until: keys.get("until").and_then(|entry| self.poll(entry)),
            manner: self.manner(provider, keys),
            unordered,
            needs,
            ..self.plain_call(provider, place, request, response)
        };
        spread_unordered(call.calls.as_deref_mut().unwrap_or_default());
        plan.link(&call);
        if caller.is_none() {
            pass_down(&mut call);
        }
        Some(call)
    }

    fn plain_call(&self, provider: usize, place: &Place, request: Spec, response: Spec) -> Call {
        Call {
            place: place.clone(),
            label: format!("{}.{}", self.components[provider].name, request.operation.name),
            caller: None,
            provider,
            observed: true,
            request,
            response,
            request_slot: None,
            response_slot: None,
            calls: None,
            state: Vec::new(),
            within: None,
            timeout: None,
            settle: None,
            until: None,
            manner: Manner::default(),
            unordered: false,
            needs: BTreeSet::new(),
        }
    }

    /// A call of ours that sets, gets or resets state. It is no interaction of its own.
    pub(super) fn side_call(
        &mut self,
        provider: usize,
        operation: &Arc<Operation>,
        keys: Keys<'_>,
        place: &Place,
    ) -> Option<Arc<Call>> {
        let request =
            self.spec(provider, operation, Direction::Request, Role::Stimulus, keys, place)?;
        let mut response =
            self.spec(provider, operation, Direction::Response, Role::Oracle, keys, place)?;
        self.assertions(provider, keys, &mut response);
        Some(Arc::new(self.plain_call(provider, place, request, response)))
    }

    fn state_checks(&mut self, provider: usize, entry: &Entry) -> Vec<Arc<Call>> {
        let Some(get) = self.components[provider].state[1].clone() else {
            let component = &self.components[provider];
            let problem = entry
                .place
                .error(format!("`{}` has no operation that gets its state", component.name));
            let problem = problem.help("name it in the component's `state: {get: ...}`");
            self.problems.extend((!component.is_virtual()).then_some(problem));
            return Vec::new();
        };
        let check = |yaml: &Yaml| {
            let keys = yaml.keys("a state check", &STATE_CHECK, &mut self.problems);
            if ["response", "fault", "assert", "capture"].iter().all(|key| keys.get(key).is_none())
            {
                self.problems.push(
                    yaml.place.error("this state check has no `response`, so it checks nothing"),
                );
            }
            self.side_call(provider, &get, keys, &yaml.place)
        };
        entry.value.one_or_many().iter().filter_map(check).collect()
    }

    fn plan(
        &self,
        plan: &mut Plan,
        (component, port): (usize, usize),
        spec: &Spec,
        observable: bool,
    ) -> usize {
        let [component, port] = [component, port].map(|at| self.components[at].name.clone());
        plan.planned.push(Planned {
            sender: Sender { component, port, kind: spec.kind().into() },
            observable,
            next: Vec::new(),
        });
        plan.planned.len() - 1
    }

    /// The captures of earlier steps that anything in a step uses.
    fn needs(&self, keys: Keys<'_>) -> BTreeSet<Slot> {
        let mut needs = BTreeSet::new();
        for entry in keys.0 {
            entry.value.texts(&mut |text| {
                let texts = mentions(text).filter_map(|name| {
                    self.scope.compile(&format!("${{{name}}}"), &entry.place).ok()
                });
                texts.for_each(|text| {
                    needs.extend(text.slots().filter(|slot| matches!(slot, Slot::Capture(_))))
                });
            });
        }
        needs
    }

    /// Makes a name stand for a captured value, from here to the end of the scenario.
    pub(super) fn capture(&mut self, name: &str) -> usize {
        let slot = self.captures;
        self.captures += 1;
        self.scope.define(name, Definition::Slot(Slot::Capture(slot)));
        slot
    }

    fn poll(&mut self, entry: &Entry) -> Option<Poll> {
        let every = Duration::from_millis(100);
        let Data::Map(_) = entry.value.data else {
            return self
                .keep(|reader| reader.timeout(entry))
                .map(|timeout| Poll { timeout, every });
        };
        let keys = entry.value.keys("`until`", &UNTIL, &mut self.problems);
        Some(Poll {
            timeout: self.optional(keys, "timeout", Self::timeout).unwrap_or(self.timeout),
            every: self.optional(keys, "every", Self::timeout).unwrap_or(every),
        })
    }
}

/// A call with no unordered neighbour has nothing to change places with, so there the word can
/// only be meant for the calls below it.
fn spread_unordered(siblings: &mut [Arc<Call>]) {
    for group in siblings.chunk_by_mut(|one, next| one.unordered && next.unordered) {
        if let [alone] = group {
            Arc::get_mut(alone).into_iter().for_each(pass_down);
        }
    }
}

fn pass_down(call: &mut Call) {
    for child in call.calls.iter_mut().flatten().filter_map(Arc::get_mut) {
        child.unordered |= call.unordered;
    }
}
