//! Puts each call under the call that its caller was serving, which gives a tree of [`Step`]s.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant, SystemTime};

use soapstone_author::Yaml;
use soapstone_project::{Project, Wire};

use crate::exchange::{Effect, Exchange, label};
use crate::play::fitted;
use crate::tap::{Call, Notes, Recording};
use crate::walk::{entries, get, values};

/// A call as it will be written. Its messages are maps of the keys that a step has for them.
pub(crate) struct Step {
    pub(crate) label: String,
    pub(crate) provider: usize,
    pub(crate) effect: Effect,
    pub(crate) time: SystemTime,
    pub(crate) request: Yaml,
    pub(crate) calls: Option<Vec<Step>>,
    pub(crate) answer: Yaml,
    /// The request and the response of its double check.
    pub(crate) state: Option<[Yaml; 2]>,
    /// Whether we send its request, and its answer.
    pub(crate) is_ours: [bool; 2],
    pub(crate) settings: Vec<(&'static str, Yaml)>,
    pub(crate) cookies: Vec<String>,
}

impl Step {
    /// Visits each message in the order that a project reads them, with its call's label, its time
    /// and whether it is a stimulus.
    pub(crate) fn messages(&mut self, visit: &mut dyn FnMut(&str, SystemTime, bool, &mut Yaml)) {
        visit(&self.label, self.time, self.is_ours[0], &mut self.request);
        self.calls.iter_mut().flatten().for_each(|call| call.messages(visit));
        visit(&self.label, self.time, self.is_ours[1], &mut self.answer);
        for (message, is_ours) in self.state.iter_mut().flatten().zip([true, false]) {
            visit("state", self.time, is_ours, message);
        }
    }

    /// Itself, and all the calls below it.
    pub(crate) fn all(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.calls.iter().flatten().flat_map(Self::all)).collect()
    }
}

struct Forest<'r> {
    project: &'r Project,
    calls: Vec<Call>,
    children: Vec<Vec<usize>>,
    /// The calls that may have made one whose parent is not known, each with that one's provider.
    unsure: HashMap<usize, BTreeSet<usize>>,
    /// The labels of a call and of one below it that overlapped a neighbour.
    parallel: HashSet<(String, String)>,
    /// The calls that overlapped another about the same piece of state.
    racing: HashSet<usize>,
    /// What a replay will have made of each piece of state by now.
    state: HashMap<(usize, Yaml), Option<Yaml>>,
    end: Instant,
    notes: &'r mut Notes,
}

impl Forest<'_> {
    fn end(&self, at: usize) -> Instant {
        self.calls[at].end.unwrap_or(self.end + Duration::from_secs(86_400))
    }

    /// The calls that may have led to this one, among the recent ones to its caller.
    fn parents(&self, at: usize, recent: &[usize]) -> Vec<usize> {
        let (Call { arrival, exchange, .. }, mut found) = (&self.calls[at], recent.to_vec());
        let mut narrow = |fits: &dyn Fn(usize) -> bool| {
            let fitting: Vec<usize> = found.iter().copied().filter(|&one| fits(one)).collect();
            (!fitting.is_empty()).then(|| found = fitting).is_some()
        };
        let trace = |one: usize| self.calls[one].arrival.trace.zip(arrival.trace);
        let is_traced = narrow(&|one| trace(one).is_some_and(|(own, its)| own.trace == its.trace));
        let wire = arrival.caller.and_then(|from| self.project.wire(from, arrival.provider));
        let mut mark = None;
        if let Some((field, request)) = wire
            .and_then(|w| self.project.wires[w].correlate.as_ref())
            .zip(exchange.oracle.as_ref())
        {
            values(request, "", &mut |name, value| {
                mark = mark.or((name == field).then_some(value))
            });
        }
        let is_marked = mark.is_some()
            && narrow(&|one| {
                let (Exchange { stimulus, oracle, .. }, mut has) =
                    (&self.calls[one].exchange, false);
                let requests = stimulus.iter().chain(oracle);
                requests
                    .for_each(|own| values(own, "", &mut |_, value| has |= Some(value) == mark));
                has
            });
        let since = |one: usize| arrival.start.saturating_duration_since(self.end(one));
        // A one-way call is served after its acknowledgement, at least until its first call.
        let is_owing = |one: usize| {
            let is_made = |&child: &usize| self.calls[child].arrival.provider == arrival.provider;
            self.calls[one].exchange.one_way && !self.children[one].iter().any(is_made)
        };
        let settle = self.project.settle;
        let is_near = narrow(&|one| since(one).is_zero() || is_owing(one) && since(one) <= settle)
            || narrow(&|one| since(one) <= settle)
            || narrow(&|one| self.calls[one].exchange.one_way);
        narrow(&|one| trace(one).is_some_and(|(own, its)| own == its));
        if is_near || is_traced || is_marked { found } else { Vec::new() }
    }

    /// Gives the calls that have no parent.
    fn grow(&mut self) -> Vec<usize> {
        let (project, mut roots) = (self.project, Vec::new());
        let mut recent = vec![Vec::<usize>::new(); project.components.len()];
        let (mut open, mut asked) = (recent.clone(), HashMap::new());
        for at in 0..self.calls.len() {
            let arrival = self.calls[at].arrival;
            open.iter_mut().for_each(|all| all.retain(|&one| self.end(one) >= arrival.start));
            if let Some(probe) = &self.calls[at].exchange.probe {
                let last = asked.entry((arrival.provider, probe.request.clone())).or_insert(at);
                if *last != at && self.end(*last) > arrival.start {
                    self.racing.extend([*last, at]);
                }
                *last = std::cmp::max_by_key(*last, at, |&one| self.end(one));
            }
            let parents = arrival.caller.map_or(Vec::new(), |caller| {
                let (all, wait) = (&mut recent[caller], project.timeout.max(project.settle));
                let old =
                    all.iter().take_while(|&&one| self.end(one) + wait < arrival.start).count();
                all.drain(..old.max(all.len().saturating_sub(256)));
                let ended = all.iter().filter(|&&one| self.end(one) < arrival.start);
                self.parents(at, &open[caller].iter().chain(ended).copied().collect::<Vec<_>>())
            });
            let is_hidden = project.wires.iter().any(|wire| {
                Some(wire.to) == arrival.caller
                    && wire.listen.is_none()
                    && !open[wire.from].is_empty()
            });
            match parents[..] {
                [] if is_hidden || arrival.start > self.end => {}
                [] => roots.push(at),
                [parent] => self.children[parent].push(at),
                _ => {
                    let below =
                        |one: usize| self.unsure.entry(one).or_default().insert(arrival.provider);
                    parents.iter().copied().map(below).for_each(drop);
                }
            }
            recent[arrival.provider].push(at);
            open[arrival.provider].push(at);
        }
        for (parent, children) in self.children.iter().enumerate() {
            let mut last = None::<usize>;
            for &child in children {
                if let Some(other) =
                    last.filter(|&one| self.end(one) > self.calls[child].arrival.start)
                {
                    let label = |at: usize| self.calls[at].exchange.label.clone();
                    self.parallel.extend([other, child].map(|one| (label(parent), label(one))));
                }
                last = last.into_iter().chain([child]).max_by_key(|&one| self.end(one));
            }
        }
        roots
    }

    /// The calls below one, or `None` if they cannot be judged.
    fn below(&mut self, at: usize, given: &mut Vec<Step>) -> Result<Option<Vec<Step>>, String> {
        let (project, label) = (self.project, self.calls[at].exchange.label.clone());
        let (mut steps, mut doubt) = (Vec::new(), None);
        let mut reached = self.unsure.remove(&at).unwrap_or_default();
        if !reached.is_empty() {
            doubt = Some("calls to it overlapped, and nothing tells whose its own calls were; pass `traceparent` on, give the wire `correlate`, or send one request at a time".into());
        }
        for child in std::mem::take(&mut self.children[at]) {
            let exchange = &self.calls[child].exchange;
            match exchange.flaw.clone() {
                Some((cause, false)) => {
                    doubt = Some(format!("it called {}, but {cause}", exchange.label))
                }
                _ => steps.push(self.step(child, false, given)?),
            }
            reached.insert(self.calls[child].arrival.provider);
        }
        let provider = self.calls[at].arrival.provider;
        if let Some(doubt) = doubt {
            let reached = Wire::reach(&project.wires, reached);
            // A virtual component has no answer for a call that is not listed.
            if reached.iter().any(|&at| project.components[at].is_virtual()) {
                return Err(format!("{label}: {doubt}"));
            }
            self.notes.add(format!("the calls below {label} are not checked: {doubt}"));
            return Ok(None);
        }
        let is_parallel =
            |step: &Step| self.parallel.contains(&(label.clone(), step.label.clone()));
        for group in steps
            .chunk_by_mut(|one, next| is_parallel(one) && is_parallel(next))
            .filter(|group| group.len() > 1)
        {
            group.sort_by_cached_key(|step| (step.label.clone(), step.request.to_string()));
            group.iter_mut().for_each(|step| step.settings.push(("unordered", Yaml::text("true"))));
        }
        let is_seen = project
            .wires
            .iter()
            .any(|w| w.from == provider && w.to != provider && w.listen.is_some());
        Ok((is_seen && !project.components[provider].is_virtual()).then_some(steps))
    }

    /// Adds to `given` the state that a call met, where no recorded call had made it so, and gives
    /// the double check of what it left.
    fn state(&mut self, at: usize, given: &mut Vec<Step>) -> Option<[Yaml; 2]> {
        let Call { arrival, exchange, .. } = &mut self.calls[at];
        let provider = &self.project.components[arrival.provider];
        if exchange.effect == Effect::Resets {
            self.state.retain(|(own, _), _| *own != arrival.provider);
        }
        let (probe, is_racing) = (exchange.probe.take()?, self.racing.contains(&at));
        let ([before, after], set) = (probe.found, provider.state[0].as_ref()?);
        // Whatever is found after a one-way call is taken for its work, which a `given` would hide.
        let left = if exchange.one_way { Some(Yaml::Null) } else { after.clone() };
        let known = self.state.insert((arrival.provider, probe.request.clone()), left);
        let is_explained = is_racing || known == Some(Some(Yaml::Null));
        let before = before
            .filter(|found| known.is_none_or(|own| !is_explained && own.as_ref() != Some(found)));
        let fields = |found: Yaml| {
            fitted(provider, set, entries(&probe.request).iter().chain(entries(&found)))
        };
        given.extend(before.and_then(fields).map(|request| Step {
            label: label(provider, set),
            provider: arrival.provider,
            effect: Effect::Sets,
            time: arrival.time,
            request: Yaml::map([("request", request)]),
            calls: None,
            answer: Yaml::Map(Vec::new()),
            state: None,
            is_ours: [true, false],
            settings: Vec::new(),
            cookies: Vec::new(),
        }));
        let after = after.filter(|_| !is_racing && exchange.effect == Effect::Unknown)?;
        Some([("request", probe.request), ("response", after)].map(|key| Yaml::map([key])))
    }

    fn step(&mut self, at: usize, is_root: bool, given: &mut Vec<Step>) -> Result<Step, String> {
        let Call { arrival, exchange, .. } = &self.calls[at];
        let (arrival, provider) = (*arrival, &self.project.components[arrival.provider]);
        match &exchange.flaw {
            Some((cause, _)) => return Err(format!("{}: {cause}", exchange.label)),
            None if is_root && provider.is_virtual() => {
                return Err(format!(
                    "{}: it is virtual, and the call to its caller was not recorded",
                    exchange.label
                ));
            }
            None if is_root && exchange.stimulus.is_none() => {
                return Err(format!(
                    "{}: it has an attachment, or a body that is not text",
                    exchange.label
                ));
            }
            None => {}
        }
        let (calls, state) = (self.below(at, given)?, self.state(at, given));
        let (took, mut settings) = (self.end(at) - arrival.start, Vec::new());
        let exchange = std::mem::take(&mut self.calls[at].exchange);
        let (label, mut answer) =
            (exchange.label, exchange.answer.unwrap_or(Yaml::Map(Vec::new())));
        if exchange.invalid[1] || exchange.invalid[0] && !is_root {
            self.notes.add(format!(
                "a message of {label} breaks its schema, so the call has `validate: false`"
            ));
            settings.push(("validate", Yaml::text("false")));
        }
        if is_root && took > self.project.timeout / 2 {
            settings.push((
                "timeout",
                Yaml::Text(format!("{}s", (3 * took.as_secs() + 1).next_multiple_of(10))),
            ));
        }
        exchange
            .advice
            .iter()
            .filter(|_| is_root)
            .for_each(|advice| self.notes.add(format!("{label}: {advice}")));
        let is_plain = is_root && !exchange.is_refused && settings.is_empty();
        let effect = match exchange.effect {
            Effect::Sets | Effect::Resets if !is_plain => Effect::Unknown,
            effect => effect,
        };
        if matches!(effect, Effect::Sets | Effect::Resets) && get(&answer, "status").is_none() {
            answer = Yaml::Map(Vec::new());
        }
        let request = if is_root { exchange.stimulus } else { exchange.oracle };
        Ok(Step {
            label,
            provider: arrival.provider,
            effect,
            time: arrival.time,
            request: request.unwrap_or(Yaml::Map(Vec::new())),
            calls,
            answer,
            state,
            is_ours: [is_root, provider.is_virtual()],
            settings,
            cookies: exchange.cookies,
        })
    }
}

impl Recording {
    /// The calls that no recorded call led to, in order, and how many of them there were. Before
    /// each stand the calls to `set` that it needs.
    pub(crate) fn steps(&mut self, is_independent: bool) -> (Vec<Step>, usize) {
        let calls = std::mem::take(&mut self.calls);
        let mut forest = Forest {
            project: &self.project,
            children: vec![Vec::new(); calls.len()],
            calls,
            unsure: HashMap::new(),
            parallel: HashSet::new(),
            racing: HashSet::new(),
            state: HashMap::new(),
            end: self.end,
            notes: &mut self.notes,
        };
        let (mut steps, mut count, mut busy) = (Vec::new(), 0, None);
        for root in forest.grow() {
            let Call { arrival, exchange, .. } = &forest.calls[root];
            let (start, reads, mut given) =
                (arrival.start, exchange.effect == Effect::Reads, Vec::new());
            if !reads && busy.is_some_and(|end| start < end) {
                forest.notes.add("requests overlapped, and a replay sends them in turn, so state that they share may come out otherwise".into());
            }
            busy = busy.max((!reads).then(|| forest.end(root)));
            forest.state.retain(|_, _| !is_independent);
            match forest.step(root, true, &mut given) {
                Ok(step) => (steps.extend(given.into_iter().chain([step])), count += 1).1,
                Err(cause) => {
                    // A replay will lack what it did.
                    forest.state.clear();
                    forest.notes.add(format!("a request is left out, because of {cause}"));
                }
            }
        }
        (steps, count)
    }
}
