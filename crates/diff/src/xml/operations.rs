//! Compares the ports, bindings and operations of two WSDLs, and starts the walk at their messages.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use soapstone_contract::{Attachment, Contract, Messages, Operation, Protocol, Style, Type};
use soapstone_soap::Name;

use super::witness::sent;
use super::{Edit, Finding, Message, Pair, Risk, Walk, by_name, moved, risks, terms};
use crate::Direction::{self, Request, Response};
use crate::graph::Root;
use crate::matching::{Matching, each, fate, is_covered, only};
use crate::words::{facet, quoted};

struct Binding<'c> {
    name: &'c Name,
    operations: Vec<&'c Operation>,
    /// Each as `service/port`, with its address.
    ports: BTreeMap<String, Option<&'c str>>,
}

fn bindings(contract: &Contract) -> Vec<Binding<'_>> {
    let mut all: BTreeMap<&Name, Binding<'_>> = BTreeMap::new();
    for operation in &contract.operations {
        let name = &operation.binding;
        let new = || Binding { name, operations: Vec::new(), ports: BTreeMap::new() };
        all.entry(name).or_insert_with(new).operations.push(operation);
    }
    for (service, port) in
        contract.services.iter().flat_map(|own| own.ports.iter().map(move |port| (own, port)))
    {
        if let Some(binding) = all.get_mut(&port.binding) {
            binding
                .ports
                .insert(format!("{}/{}", service.name, port.name), port.address.as_deref());
        }
    }
    all.into_values().collect()
}

/// Pairs the bindings that have another name by the operations that they share.
fn renamed(mut matching: Matching<Binding<'_>>) -> Matching<Binding<'_>> {
    for old in std::mem::take(&mut matching.left[0]) {
        let names: HashSet<&str> = old.operations.iter().map(|own| &*own.name).collect();
        let likeness = |(at, new): (usize, &Binding<'_>)| {
            let shared = new.operations.iter().filter(|own| names.contains(&*own.name)).count();
            (shared > 0 && new.operations[0].protocol == old.operations[0].protocol)
                .then_some((shared, usize::MAX - at))
        };
        match matching.left[1].iter().enumerate().filter_map(likeness).max() {
            Some((_, at)) => matching.pairs.push([old, matching.left[1].remove(usize::MAX - at)]),
            None => matching.left[0].push(old),
        }
    }
    matching
}

fn protocol(operation: &Operation) -> String {
    match operation.protocol {
        Protocol::Soap(version) => format!("SOAP {version}"),
        Protocol::Other => "not SOAP".into(),
    }
}

fn top(operation: &Operation) -> Option<&Name> {
    operation.messages.as_ref().ok()?.input.top()
}

fn attachments(all: [&[Attachment]; 2]) -> Vec<Finding> {
    let matching = Matching::of(all).by(|own| &own.part);
    let changed = matching.pairs.iter().filter_map(|both| {
        let risks = risks(|sender, receiver| {
            let is_safe = both[sender]
                .content_types
                .iter()
                .all(|own| is_covered(own, &both[receiver].content_types));
            Risk::certain("it may be of a type that is not accepted", None).filter(|_| !is_safe)
        });
        let name = format!("the type of the attachment {}", quoted(&both[0].part));
        let what = facet(&name, both.map(|own| Some(own.content_types.join(" or "))))?;
        risks.iter().any(Option::is_some).then(|| Finding::new(what, risks))
    });
    let unpaired = matching.unpaired().map(|(side, own)| {
        let risks = risks(|sender, _| match sender == side {
            true => Risk::possible("its receiver does not know it"),
            false => Risk::certain("its receiver needs it", None),
        });
        Finding::new(format!("the attachment {} {}", quoted(&own.part), fate(side)), risks)
    });
    changed.chain(unpaired).collect()
}

impl Walk<'_, '_> {
    fn root(
        &mut self,
        operation: &Operation,
        direction: Direction,
        pair: Pair,
        message: Message,
    ) -> usize {
        self.graph.add(
            pair,
            Some(Root { operation: operation.name.clone(), direction, has_paths: true, message }),
        )
    }

    /// A finding that concerns every message of an operation in one direction.
    fn concern(&mut self, operation: &Operation, direction: Direction, finding: Finding) {
        let node = self.root(operation, direction, Pair::Plain, Message::None);
        self.graph.report(node, finding);
    }

    fn withdraw(&mut self, binding: &Binding<'_>, subject: &str, what: &str) {
        for operation in &binding.operations {
            let finding = Finding::either_way(what, || Risk::certain("old clients call it", None));
            self.concern(operation, Request, finding.named(subject));
        }
    }

    pub(super) fn services(&mut self) {
        for messages in self
            .sides
            .iter()
            .flat_map(|own| &own.operations)
            .filter_map(|own| own.messages.as_ref().ok())
        {
            let bodies = [Some(&messages.input), messages.output.as_ref()]
                .into_iter()
                .flatten()
                .map(|own| &own.body);
            self.tops
                .extend(bodies.flat_map(|body| &body.elements).map(|part| part.name().clone()));
        }
        let matching = renamed(by_name(self.sides.map(bindings), |own| own.name));
        let subject = |own: &Binding<'_>| format!("binding {}", own.name.local);
        for both @ [old, new] in &matching.pairs {
            if old.name.local != new.name.local {
                self.graph
                    .remark(subject(old), format!("is now named {}", quoted(&new.name.local)));
            }
            self.ports(both);
            self.operations(both);
        }
        for old in &matching.left[0] {
            self.withdraw(
                old,
                &subject(old),
                &format!("is removed, and was {}", protocol(old.operations[0])),
            );
        }
        for new in &matching.left[1] {
            self.graph
                .remark(subject(new), format!("is added, and is {}", protocol(new.operations[0])));
        }
    }

    fn ports(&mut self, bindings: &[Binding<'_>; 2]) {
        let all = bindings.each_ref().map(|own| &own.ports);
        let matching =
            Matching::of(all).by(|(name, _)| *name).by(|(_, address)| *address).by(|_| ());
        for both @ [old, _] in &matching.pairs {
            let said = [
                facet("its name", both.map(|own| Some(own.0))),
                facet("its address", both.map(|own| *own.1)),
            ];
            said.into_iter()
                .flatten()
                .for_each(|what| self.graph.remark(format!("port {}", old.0), what));
        }
        for (side, (name, _)) in matching.unpaired() {
            match side {
                0 => self.withdraw(&bindings[0], &format!("port {name}"), fate(side)),
                _ => self.graph.remark(format!("port {name}"), fate(side).into()),
            }
        }
    }

    fn operations(&mut self, bindings: &[Binding<'_>; 2]) {
        let parts = |own: &Operation| -> Option<Vec<Name>> {
            let body = &own.messages.as_ref().ok()?.input.body;
            let wrapper = self.sides[0]
                .type_of(body.elements.first().filter(|_| own.style == Style::Rpc)?)?;
            Some(wrapper.elements.iter().map(|part| part.name().clone()).collect())
        };
        let matching = Matching::of(bindings.each_ref().map(|own| own.operations.iter().copied()))
            .by(|&own| (&own.name, &own.input_name, top(own), parts(own)))
            .by(|&own| (&own.name, &own.input_name))
            .by(|&own| &own.name)
            .by_some(|&own| Some((top(own)?, &own.action)));
        for &both in &matching.pairs {
            self.operation(both);
        }
        for (side, own) in matching.unpaired() {
            let risk = || Risk::certain("old clients call it", None).filter(|_| side == 0);
            let finding =
                Finding::either_way(fate(side), risk).named(format!("operation {}", own.name));
            self.concern(
                own,
                Request,
                Finding { places: only(side, own.place.clone()), ..finding },
            );
        }
    }

    fn operation(&mut self, both @ [old, new]: [&Operation; 2]) {
        let (own, binding) =
            (format!("operation {}", old.name), format!("binding {}", old.binding.local));
        let finding = |subject: &str, what: &str, reason: &str, edit: fn() -> Option<Edit>| {
            let finding = Finding::either_way(what, || {
                Risk::certain(reason, edit()).filter(|_| !reason.is_empty())
            });
            Finding { places: both.map(|own| Some(own.place.clone())), ..finding.named(subject) }
        };
        if old.name != new.name {
            let what = format!("is now named {}, with the same request", quoted(&new.name));
            both.into_iter()
                .for_each(|named| self.concern(named, Request, finding(&own, &what, "", || None)));
        }
        if let Some(what) = facet("its action", both.map(|own| Some(quoted(&own.action)))) {
            self.concern(
                old,
                Request,
                finding(&own, &what, "old clients send the old action", || None),
            );
        }
        let key = |side: usize| (both[side].binding.clone(), both[side].name.to_string());
        if let [Some(before), Some(now)] = each(|side| self.terms[side].get(&key(side))) {
            for (way, finding) in terms::compare(both, [before, now]) {
                self.concern(old, way, finding);
            }
        }
        if old.one_way != new.one_way {
            let (what, reason) = match new.one_way {
                true => ("is now one-way", "old clients wait for a response"),
                false => ("is no longer one-way", "old clients expect no response"),
            };
            self.concern(old, Response, finding(&own, what, reason, || None));
        }
        let uses = both.map(|own| Some(if own.encoded { "encoded" } else { "literal" }));
        let said =
            [facet("its protocol", both.map(|own| Some(protocol(own)))), facet("its use", uses)];
        for (what, way) in
            said.iter().flatten().flat_map(|what| Direction::BOTH.map(|way| (what, way)))
        {
            if way == Request || !old.one_way {
                self.concern(
                    old,
                    way,
                    finding(&binding, what, "old clients keep to the old one", || None),
                );
            }
        }
        let messages = match [&old.messages, &new.messages] {
            [Ok(old), Ok(new)] => Arc::new([old.clone(), new.clone()]),
            [Err(before), Err(now)] if before.message == now.message => {
                self.graph.notes.insert(format!(
                    "the messages of an operation are not compared if {}",
                    now.message
                ));
                return;
            }
            _ if old.protocol != new.protocol => return,
            [Ok(_), Err(now)] => {
                let what = format!("can no longer be used: {}", now.message);
                return self.concern(
                    old,
                    Request,
                    finding(&own, &what, "old clients call it", || None),
                );
            }
            [Err(before), _] => {
                let finding =
                    Finding::either_way(format!("could not be used: {}", before.message), || {
                        Risk::possible("it cannot be compared")
                    });
                return self.concern(old, Request, finding.named(own));
            }
        };
        for way in Direction::BOTH.into_iter().filter(|_| old.encoded == new.encoded) {
            let [Some(before), Some(now)] = messages.each_ref().map(|own| sent(own, way)) else {
                continue;
            };
            let (bodies, body) =
                ([before.body.clone(), now.body.clone()], Message::Body(messages.clone()));
            let styles =
                both.map(|own| Some(if own.style == Style::Rpc { "rpc" } else { "document" }));
            // With the same top element, a message may be the same in both styles.
            match facet("its style", styles).filter(|_| before.top() != now.top()) {
                Some(what) => {
                    let node = self.root(old, way, Pair::Entries(bodies), body);
                    self.graph.report(
                        node,
                        finding(&binding, &what, "old clients keep to the old one", || {
                            Some(Edit::Least)
                        }),
                    );
                }
                None => drop(self.root(old, way, Pair::Types(bodies), body)),
            }
            let node = self.entries(
                old,
                way,
                [&before.header, &now.header],
                Message::Header(messages.clone()),
            );
            for finding in attachments([&before.attachments, &now.attachments]) {
                self.graph.report(node, finding.named(&own));
            }
        }
        self.faults(old, &messages);
    }

    fn faults(&mut self, operation: &Operation, messages: &Arc<[Messages; 2]>) {
        self.entries(
            operation,
            Response,
            messages.each_ref().map(|own| &own.detail),
            Message::Detail(messages.clone()),
        );
        let bare = messages
            .each_ref()
            .map(|own| own.faults.iter().filter(|fault| fault.element.is_none()));
        for (side, fault) in Matching::of(bare).by(|fault| &fault.name).unpaired() {
            self.concern(
                operation,
                Response,
                Finding::new(fate(side), [None, None]).named(format!("fault {}", fault.name)),
            );
        }
    }

    /// The entries of a Header or a detail. A receiver passes over those that it does not know.
    fn entries(
        &mut self,
        operation: &Operation,
        direction: Direction,
        kinds: [&Arc<Type>; 2],
        message: Message,
    ) -> usize {
        let is_header = matches!(message, Message::Header(_));
        let node = self.root(operation, direction, Pair::Entries(kinds.map(Arc::clone)), message);
        let matching =
            by_name(kinds.map(|kind| kind.elements.iter().map(|own| &own.declaration)), |own| {
                &own.name
            });
        for &both @ [old, new] in &matching.pairs {
            self.link_elements(node, &old.name.local, both);
            if old.name != new.name {
                let risks = risks(|_, _| {
                    Risk::possible("its receiver looks for it in the other namespace")
                });
                let what = if is_header { "headers" } else { "faults" };
                self.graph.report(
                    node,
                    self.declared(moved(what, [&old.name, &new.name], risks), both.map(Some)),
                );
            }
        }
        for (side, &own) in matching.unpaired() {
            let risks = risks(|_, receiver| {
                Risk::possible("its receiver may need it").filter(|_| is_header && receiver == side)
            });
            let subject =
                format!("{} {}", if is_header { "header" } else { "fault" }, own.name.local);
            let finding = Finding::new(fate(side), risks).named(subject);
            let finding = finding
                .of_field(&*own.name.local, only(side, (1, 1)).map(Option::unwrap_or_default));
            self.graph.report(node, self.declared(finding, only(side, own)));
        }
        node
    }
}
