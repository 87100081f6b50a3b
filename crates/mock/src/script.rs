//! Gathers a project's stubs: those that are written by hand, and then the calls of its scenarios.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;
use std::sync::{Arc, Mutex};

use soapstone_arbiter::{Matcher, Spec, Test};
use soapstone_project::{Call, Component, Project, Sample, Secrets};
use soapstone_source::{Limits, Problems};
use soapstone_template::{Slot, Values};

use crate::adapt::{bound, copy, loosened, unvalidated};
use crate::complete::answer;
use crate::stub::{Exchange, Stub, Turn, uses_captures};

/// For each component, its stubs in the order that they are tried.
pub(crate) fn stubs(
    project: &Project,
    mocked: &[usize],
    warnings: &mut Problems,
) -> Vec<Vec<Stub>> {
    let mut script = Script {
        stubs: project.components.iter().map(|_| Vec::new()).collect(),
        places: HashMap::new(),
        warnings,
    };
    let is_mocked = |call: &&Call| mocked.contains(&call.provider);
    for call in project.components.iter().filter_map(|one| one.reset.as_deref()).filter(is_mocked) {
        let (values, secrets) = (Values::default(), Arc::default());
        let exchange = script.exchange(project, call, &BTreeSet::new(), &values, &secrets);
        script.add(call, Turn::new(exchange), project.limits);
    }
    for samples in project.samples.chunk_by(|one, next| one.scenario == next.scenario) {
        let calls = project.scenarios[samples[0].scenario].calls();
        script.scenario(project, samples, &calls.into_iter().filter(is_mocked).collect::<Vec<_>>());
    }
    let all = project.components.iter().zip(script.stubs).map(|(component, mut scripted)| {
        // A loose call of one scenario must not hide another's that says more.
        scripted.sort_by_cached_key(|stub| Reverse(strictness(&stub.first().exchange.request)));
        by_hand(component).chain(scripted).collect()
    });
    all.collect()
}

fn by_hand(component: &Component) -> impl Iterator<Item = Stub> {
    component.stubs.iter().map(|stub| {
        let request = Arc::new(unvalidated(copy(&stub.request)));
        let secrets = Arc::new(stub.secrets.clone());
        let turns = stub.answers.iter().map(|(response, manner)| {
            Turn::new(Arc::new(Exchange {
                place: stub.place.clone(),
                request: request.clone(),
                is_lenient: !stub.request.validate,
                varies: uses_captures(response),
                response: copy(response).into(),
                manner: *manner,
                secrets: secrets.clone(),
            }))
        });
        Stub::new(turns.collect(), stub.is_random)
    })
}

/// How many values an oracle fixes, and how many it tests at all.
fn strictness(request: &Spec) -> (usize, usize) {
    let matchers = request.matchers();
    let tested = matchers.iter().flat_map(|matcher| &matcher.0);
    let tested = tested.filter(|test| !matches!(test, Test::Capture(_))).count();
    let fixed = matchers.iter().filter(|matcher| matcher.value().is_some()).count();
    (fixed, tested + request.assertions.len() + usize::from(request.exact))
}

/// Is the same for two oracles that ask the same of a request.
fn fingerprint(Turn { exchange, values, .. }: &Turn) -> String {
    let request = &exchange.request;
    let mut all = format!("{} {} {}", request.kind(), request.exact, exchange.is_lenient);
    let mut add = |text: &str| _ = write!(all, "\0{text}");
    if let Ok(packet) = request.write(request.messages.version, values) {
        add(&format!("{:?} {:?} {:?}", packet.line, packet.headers, packet.body));
    }
    request.leaves(&mut |_, _, slot| add(&slot.name.local));
    for assertion in &request.assertions {
        add(&assertion.written);
        assertion.values.iter().for_each(|text| add(&text.render(values)));
    }
    for test in request.matchers().into_iter().flat_map(|matcher| &matcher.0) {
        add(&match test {
            Test::Order(order, _) => format!("{order:?}"),
            other => format!("{:?}", std::mem::discriminant(other)),
        });
        let one = Matcher(vec![test.clone()]);
        let texts = one.operands().map(|own| own.0).chain(one.fragments());
        texts.for_each(|text| add(&text.render(values)));
    }
    all
}

struct Script<'w> {
    stubs: Vec<Vec<Stub>>,
    /// By a component and a fingerprint, a position among that component's stubs.
    places: HashMap<(usize, String), usize>,
    warnings: &'w mut Problems,
}

impl Script<'_> {
    fn scenario(&mut self, project: &Project, samples: &[Sample], calls: &[&Call]) {
        let secrets = Arc::new(project.scenarios[samples[0].scenario].secrets.clone());
        let captures = |call: &&Call| -> Vec<usize> {
            loosened(&call.request).matchers().into_iter().flat_map(Matcher::captures).collect()
        };
        let (first, mut known) = (project.values(samples[0]), BTreeSet::new());
        let mut exchanges = Vec::new();
        for call in calls {
            known.extend(captures(call));
            exchanges.push(self.exchange(project, call, &known, &first, &secrets));
        }
        let remembers = exchanges.iter().any(|exchange| exchange.varies);
        for &sample in samples.iter().filter(|_| !calls.is_empty()) {
            let (id, values): (Arc<str>, _) = (project.id(sample).into(), project.values(sample));
            let memory = remembers.then(|| Arc::new(Mutex::new(values.clone())));
            for (call, exchange) in calls.iter().zip(&exchanges) {
                let own = (id.clone(), values.clone());
                self.add(
                    call,
                    Turn::of_sample(exchange.clone(), own, memory.clone()),
                    project.limits,
                );
            }
        }
    }

    fn exchange(
        &mut self,
        project: &Project,
        call: &Call,
        known: &BTreeSet<usize>,
        values: &Values,
        secrets: &Arc<Secrets>,
    ) -> Arc<Exchange> {
        let is_unknown = |slot: &Slot| matches!(slot, Slot::Capture(at) if !known.contains(at));
        let is_whole = project.components[call.provider].is_virtual()
            && !call.response.slots().iter().any(is_unknown);
        let (response, is_sure) = match is_whole {
            true => (copy(&call.response), true),
            false => answer(&call.response, known, values, project.limits),
        };
        if !is_sure {
            let message =
                format!("the answer that is made up for {} fails this oracle", call.label);
            self.warnings.push(call.response.place.warning(message).help("write a stub for it"));
        }
        Arc::new(Exchange {
            place: call.place.clone(),
            request: unvalidated(loosened(&call.request)).into(),
            is_lenient: !call.request.validate || call.request.literal.is_some(),
            varies: uses_captures(&response),
            response: response.into(),
            manner: call.manner,
            secrets: secrets.clone(),
        })
    }

    /// Calls that ask the same of a request are one stub, whose answers come in their order.
    fn add(&mut self, call: &Call, mut turn: Turn, limits: Limits) {
        let own = &*turn.exchange;
        if own.request.literal.is_some() && own.request.rest.is_none() {
            let Some(request) = bound(&own.request, turn.values.clone(), limits) else {
                let message = "this XML is not the operation's request, so no stub answers it";
                return self.warnings.push(call.request.place.warning(message));
            };
            turn.exchange = Arc::new(Exchange {
                place: own.place.clone(),
                request: request.into(),
                response: own.response.clone(),
                secrets: own.secrets.clone(),
                ..*own
            });
        }
        let stubs = &mut self.stubs[call.provider];
        let place = *self.places.entry((call.provider, fingerprint(&turn))).or_insert(stubs.len());
        match stubs.get_mut(place) {
            Some(stub) => stub.turns.push(turn),
            None => stubs.push(Stub::new(vec![turn], false)),
        }
    }
}
