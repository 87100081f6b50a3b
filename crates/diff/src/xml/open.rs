//! What may come where a contract names nothing: in wildcards, in untyped elements, and at the top
//! of a bare schema's documents.

use std::collections::HashSet;
use std::sync::Arc;

use soapstone_contract::{Declaration, Particle, Process, Term, Type, Wildcard};

use super::{Edit, Finding, Key, Message, Pair, Risk, Walk, by_name, each, moved, risks};
use crate::Direction;
use crate::graph::Root;
use crate::matching::{Matching, fate, only};

fn holding(own: &Declaration) -> Arc<Type> {
    Type::holding(Particle::once(Term::Element(own.clone()))).into()
}

impl Walk<'_, '_> {
    /// Each global element is a document, which may travel either way.
    pub(super) fn documents(&mut self) {
        let matching = by_name(self.sides.map(|own| own.global_elements()), |own| &own.name);
        let paired = matching.pairs.iter().map(|pair| pair.each_ref().map(Some));
        for both in paired.chain(matching.unpaired().map(|(side, own)| only(side, own))) {
            let Some(first) = both[0].or(both[1]) else { continue };
            let (name, holders) =
                (&first.name.local, both.map(|own| holding(own.unwrap_or(first))));
            for direction in Direction::BOTH {
                let root = Root {
                    operation: name.clone(),
                    direction,
                    has_paths: true,
                    message: Message::Document,
                };
                let node = self.graph.add(Pair::Entries(holders.clone()), Some(root));
                let risks = risks(|sender, _| both[sender].and(Risk::shown_by([Edit::Least])));
                let finding = match both {
                    [Some(old), Some(new)] => {
                        self.link_elements(node, name, [old, new]);
                        (old.name != new.name)
                            .then(|| moved("elements", [&old.name, &new.name], risks))
                    }
                    _ => Some(Finding::new(
                        format!("the global element {}", fate(both[0].is_none().into())),
                        risks,
                    )),
                };
                finding
                    .into_iter()
                    .for_each(|finding| self.graph.report(node, self.declared(finding, both)));
            }
        }
    }

    /// A lax wildcard is taken to hold no whole message, and nothing that only one side declares.
    pub(super) fn globals(&mut self, node: usize, wildcards: &[Wildcard; 2]) {
        let is_strict = wildcards.each_ref().map(|any| any.process == Process::Strict);
        let fits = |own: &Declaration| wildcards.iter().all(|any| any.allows(&own.name.namespace));
        let matching = Matching::of(self.sides.map(|own| own.global_elements().filter(fits)))
            .by(|own| own.name.clone());
        for [old, new] in &matching.pairs {
            if is_strict.contains(&true) || !self.tops.contains(&old.name) {
                self.link_elements(node, &old.name.local, [old, new]);
            }
        }
        for (side, own) in matching.unpaired() {
            if is_strict[1 - side] && !self.tops.contains(&own.name) {
                let risks = risks(|sender, _| {
                    Risk::shown_by([Edit::Child(own.clone())]).filter(|_| sender == side)
                });
                let finding = Finding::new(
                    format!("{} as a global element, which a wildcard allows", fate(side)),
                    risks,
                );
                let finding = finding
                    .of_field(&*own.name.local, only(side, (0, 1)).map(Option::unwrap_or_default));
                self.graph.report(node, self.declared(finding, only(side, own)));
            }
        }
    }

    /// A type that no message uses can only be meant for an untyped element, if there is one.
    pub(super) fn unused_types(&mut self) {
        let Some(&node) = self.known.get(&Key::Unused) else { return };
        let pairs = (0..).map_while(|node| self.graph.pair(node));
        let mut used: [HashSet<(usize, usize)>; 2] = Default::default();
        for (pair, side) in pairs.flat_map(|pair| [(pair, 0), (pair, 1)]) {
            let kinds = match pair {
                Pair::Types(kinds) => {
                    let members = kinds[side].attributes.iter().chain(&kinds[side].elements);
                    members
                        .filter_map(|one| self.sides[side].type_of(one))
                        .chain([kinds[side].clone()])
                        .collect()
                }
                Pair::Elements(both) => Vec::from_iter(self.sides[side].declared_type(&both[side])),
                _ => Vec::new(),
            };
            used[side].extend(kinds.iter().filter_map(|kind| kind.id()));
        }
        let unused = each(|side| {
            let all = self.sides[side]
                .global_types()
                .filter_map(|own| self.sides[side].declared_type(&own).ok());
            all.filter(|kind| kind.id().is_some_and(|id| !used[side].contains(&id)))
                .collect::<Vec<_>>()
        });
        for kinds in Matching::of(unused).by(|kind| kind.name.clone()).pairs {
            if !kinds.iter().all(|kind| kind.is_abstract) {
                self.link_types(node, kinds);
            }
        }
    }
}
