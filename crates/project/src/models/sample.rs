//! Turns a folded `testSample` and its class into a scenario.

use std::collections::HashMap;
use std::rc::Rc;

use soapstone_source::Problem;
use soapstone_yaml::{Data, Entry, Keys, Rows, Yaml};

use super::composite::Assembly;
use super::definition::{Class, Definition, PathNode, unknown};
use super::keys::{entry, keys, list, map, merge, plain, text};
use super::lattice::Call;
use super::node::Node;
use super::payload::{Side, payload};
use crate::Secrets;

const NODE: &[&str] = &["node", "interactionPathNode"];
const VIEW: &[&str] = &["view", "stateView"];

pub(super) struct Sample<'a> {
    assembly: &'a Assembly,
    definition: &'a Definition,
    class: &'a Class,
    /// For each node of the class.
    tokens: Vec<&'a Node>,
    /// Each `stateAfter`, with the node that it double-checks.
    checks: Vec<(usize, &'a Node)>,
}

pub(super) fn scenario(
    (assembly, definition, class): (&Assembly, &Definition, &Class),
    node: &Node,
    rows: Rows,
) -> Result<Entry, Problem> {
    node.allow(&["name", "id"], &["interactionToken", "stateBefore", "stateAfter", "variable"])?;
    let place = &node.place;
    let names = class.messages.iter().map(|message| &message.name);
    let positions: HashMap<&str, usize> = names.clone().map(String::as_str).zip(0..).collect();
    let position = |of: &Node, attribute: &[&str]| {
        let name = of.need(attribute)?;
        let what = format!("node of `{}` called", class.name);
        positions.get(name).copied().ok_or_else(|| unknown(&of.place, &what, name, names.clone()))
    };
    let mut tokens = vec![None; class.nodes.len()];
    for token in node.named("interactionToken") {
        token.allow(&[NODE, &["name", "id"]].concat(), &["payload", "key"])?;
        if let Some(first) = tokens[position(token, NODE)?].replace(token) {
            return Err(token.place.error(format!("this node has a token at {}", first.place)));
        }
    }
    if let Some(at) = tokens.iter().position(Option::is_none) {
        let name = &class.messages[at].name;
        let problem = place.error(format!("this sample has no token for the node `{name}`"));
        return Err(problem.help("an `interactionToken` with no payload passes any valid message"));
    }
    let checks = node.named("stateAfter").map(|one| Ok((position(one, &["doubleChecks"])?, one)));
    let (tokens, checks) =
        (tokens.into_iter().flatten().collect(), checks.collect::<Result<_, Problem>>()?);
    let sample = Sample { assembly, definition, class, tokens, checks };

    // A scenario masks the secret variables that it names.
    let secret = rows.table.columns.iter().filter(|name| Secrets::is_secret_name(name));
    let secret: String = secret.map(|name| format!("${{{name}}}")).collect();
    let [steps, finally] = sample.steps()?;
    let mut entries = vec![
        entry("x-secrets", text(place, &secret)),
        entry("samples", Yaml { place: place.clone(), data: Data::Rows(Rc::new(rows)) }),
        entry("given", map(place, sample.given(node)?)),
        entry("steps", list(place, steps)),
        entry("finally", list(place, finally)),
    ];
    merge(&mut entries, class.keys.iter().cloned())?;
    Ok(entry(&class.name, map(place, entries)))
}

/// What the child with this name gives, where there is one.
fn message(of: &Node, name: &str, side: Side, is_stimulus: bool) -> Result<Vec<Entry>, Problem> {
    of.only(name)?.map_or(Ok(Vec::new()), |node| payload(node, side, is_stimulus))
}

impl Sample<'_> {
    fn viewed(&self, state: &Node) -> Result<usize, Problem> {
        let (name, views) = (state.need(VIEW)?, &self.definition.views);
        let missing = || unknown(&state.place, "componentStateView", name, views.keys());
        Ok(views.get(name).ok_or_else(missing)?.part)
    }

    fn given(&self, sample: &Node) -> Result<Vec<Entry>, Problem> {
        let mut given: Vec<(usize, Vec<Yaml>)> = Vec::new();
        for state in sample.named("stateBefore") {
            state.allow(&[VIEW, &["name", "id"]].concat(), &["payload", "key"])?;
            let mut entries = message(state, "payload", Side::Request, true)?;
            merge(&mut entries, keys(state)?)?;
            let request = match &entries[..] {
                [] => map(&state.place, Vec::new()),
                [only] if &*only.key == "request" => only.value.clone(),
                _ => return Err(state.place.error("a `stateBefore` is one request and no more")),
            };
            let part = self.viewed(state)?;
            match given.iter_mut().find(|(known, _)| *known == part) {
                Some((_, requests)) => requests.push(request),
                None => given.push((part, vec![request])),
            }
        }
        let entry = |(part, requests): (usize, Vec<Yaml>)| {
            entry(&self.assembly.parts[part].name, list(&requests[0].place.clone(), requests))
        };
        Ok(given.into_iter().map(entry).collect())
    }

    /// The steps, and those that always run.
    fn steps(&self) -> Result<[Vec<Yaml>; 2], Problem> {
        let mut lists = [Vec::new(), Vec::new()];
        for call in &self.class.steps {
            let node = &self.class.nodes[call.request].element;
            let is_final = node.flag("finally")?;
            if !is_final && !lists[1].is_empty() {
                return Err(node
                    .place
                    .error("this follows a `finally` step, so it must be one too"));
            }
            let sleep = |name: &str| {
                Some(map(&node.place, vec![entry("sleep", text(&node.place, node.get(name)?))]))
            };
            let all = [sleep("sleepBefore"), Some(self.call(call)?), sleep("sleepAfter")];
            lists[usize::from(is_final)].extend(all.into_iter().flatten());
        }
        Ok(lists)
    }

    fn call(&self, call: &Call) -> Result<Yaml, Problem> {
        let (request, node) = (&self.class.messages[call.request], &self.class.nodes[call.request]);
        let (provider, place) =
            (&self.assembly.parts[request.provider], &self.tokens[call.request].place);
        let target = format!("{}.{}", provider.name, request.operation);
        let mut entries = vec![entry("call", plain(&node.class, &target))];
        let mut checks = Vec::new();
        for at in [call.request].into_iter().chain(call.answer) {
            let (token, PathNode { is_fault, is_stimulus, .. }) =
                (self.tokens[at], &self.class.nodes[at]);
            let side = match is_fault {
                true => Side::Fault,
                false if at == call.request => Side::Request,
                false => Side::Response,
            };
            merge(&mut entries, message(token, "payload", side, *is_stimulus)?)?;
            merge(&mut entries, keys(token)?)?;
            if *is_fault && Keys(&entries).get("fault").is_none() {
                entries.push(entry("fault", text(&token.place, "true")));
            }
            for (_, check) in self.checks.iter().filter(|(checked, _)| *checked == at) {
                checks.push(self.check(check, request.provider)?);
            }
        }
        // A lattice is the whole exchange, so a call that it does not show is forbidden.
        let can_call = !provider.is_virtual
            && self
                .assembly
                .links
                .iter()
                .any(|link| self.assembly.ends(link)[0] == request.provider);
        let is_open = node.element.flag("otherCalls")?;
        if is_open && !call.calls.is_empty() {
            return Err(node
                .element
                .place
                .error("`otherCalls` is for a request with no calls below it"));
        }
        let calls = call.calls.iter().map(|call| self.call(call)).collect::<Result<Vec<_>, _>>()?;
        let more = [
            (!calls.is_empty() || can_call && !is_open).then(|| entry("calls", list(place, calls))),
            (!checks.is_empty()).then(|| entry("state", list(place, checks))),
            call.unordered.then(|| entry("unordered", text(place, "true"))),
        ];
        merge(&mut entries, more.into_iter().flatten())?;
        Ok(map(place, entries))
    }

    fn check(&self, node: &Node, provider: usize) -> Result<Yaml, Problem> {
        let attributes = [VIEW, &["name", "id", "doubleChecks"]].concat();
        node.allow(&attributes, &["request", "payload", "key"])?;
        let provider = &self.assembly.parts[provider];
        if provider.is_virtual || provider.name != self.assembly.parts[self.viewed(node)?].name {
            let message =
                format!("this is no view of an actual `{}`, which serves the call", provider.name);
            return Err(node.place.error(message));
        }
        let mut entries = message(node, "request", Side::Request, true)?;
        merge(&mut entries, message(node, "payload", Side::Response, false)?)?;
        merge(&mut entries, keys(node)?)?;
        Ok(map(&node.place, entries))
    }
}
