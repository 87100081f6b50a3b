//! Compares the attributes of two types.

use std::sync::Arc;

use soapstone_contract::{Declaration, Member, Process, Type, Wildcard};
use soapstone_soap::Name;

use super::elements::implied_values;
use super::model::{namespaces, spelt_wildcard};
use super::{Edit, Finding, Key, Pair, Risk, Walk, by_name, each, moved, risks};
use crate::matching::{Matching, only};
use crate::words::{facet, occurrence};

fn label(declaration: &Declaration) -> String {
    format!("@{}", declaration.name.local)
}

fn counts(member: Option<&Member>) -> (usize, usize) {
    member.map_or((0, 0), |member| (usize::from(!member.optional), 1))
}

/// Gives it this text, or else any that is valid.
fn given(declaration: &Declaration, text: Option<String>) -> Edit {
    let mut own = declaration.clone();
    own.fixed = text.or(own.fixed);
    Edit::Attribute(own)
}

impl Walk<'_, '_> {
    pub(super) fn attributes(&mut self, node: usize, kinds: &[Arc<Type>; 2]) {
        let matching = by_name(kinds.each_ref().map(|kind| &kind.attributes), |one| one.name());
        for &members in &matching.pairs {
            let (both, counts) =
                (members.map(|one| &one.declaration), members.map(|one| counts(Some(one))));
            let mut found = self.attribute_values(node, both);
            if both[0].name != both[1].name {
                let risks = risks(|sender, _| Risk::shown_by([given(both[sender], None)]));
                found.push(
                    moved("attributes", both.map(|own| &own.name), risks)
                        .of_field(label(both[0]), counts),
                );
            }
            if counts[0] != counts[1] {
                let risks = risks(|sender, _| {
                    Risk::shown_by([Edit::Least]).filter(|_| members[sender].optional)
                });
                found
                    .push(Finding::new(occurrence(counts), risks).of_field(label(both[0]), counts));
            }
            for finding in found {
                self.graph.report(node, self.declared(finding, both.map(Some)));
            }
        }
        for (side, member) in matching.unpaired() {
            let (own, counts) = (&member.declaration, only(side, *member).map(counts));
            let room = kinds[1 - side]
                .any_attribute
                .as_ref()
                .filter(|any| any.allows(&own.name.namespace));
            let risks = risks(|sender, _| match room {
                _ if sender != side && !member.optional => Risk::shown_by([Edit::Least]),
                None => Risk::shown_by([given(own, None)]).filter(|_| sender == side),
                Some(room) => self.attribute_in_wildcard(own, side, room, sender == side),
            });
            let finding = Finding::new(occurrence(counts), risks).of_field(label(own), counts);
            self.graph.report(node, self.declared(finding, only(side, own)));
        }
        self.attribute_wildcards(node, kinds);
    }

    /// The risk of an attribute that one side declares, and for which the other has a wildcard.
    fn attribute_in_wildcard(
        &self,
        own: &Declaration,
        side: usize,
        room: &Wildcard,
        is_sent: bool,
    ) -> Option<Risk> {
        let global =
            self.sides[1 - side].global_attributes().find(|global| global.name == own.name);
        let global = global.filter(|_| room.process != Process::Skip);
        if global.is_none() && room.process == Process::Strict {
            return Risk::shown_by([given(own, None)]).filter(|_| is_sent);
        }
        let other = global.unwrap_or_else(|| Declaration::untyped(own.name.clone()));
        let text =
            |side: usize, of: &Declaration| self.sides[side].declared_type(of).ok()?.text.clone();
        let Some(texts) = text(side, own).zip(text(1 - side, &other)) else {
            return Risk::possible("it cannot be compared");
        };
        let (kinds, both) = ([&*texts.0, &*texts.1], [own, &other]);
        let edit = |sender: usize, text| given(both[sender], Some(text));
        let found = [
            self.values(Some(&own.name.local), kinds, edit),
            implied_values(both, kinds, false, edit),
        ];
        found.into_iter().flatten().find_map(|mut one| one.risks[usize::from(!is_sent)].take())
    }

    fn attribute_values(&mut self, node: usize, both: [&Declaration; 2]) -> Vec<Finding> {
        let Some(kinds) = self.types_of(node, both) else { return Vec::new() };
        let [Some(old), Some(new)] = kinds.each_ref().map(|kind| kind.text.as_deref()) else {
            return Vec::new();
        };
        let edit = |sender: usize, text| given(both[sender], Some(text));
        let name = label(both[0]);
        let typed = self
            .values(Some(&both[0].name.local), [old, new], edit)
            .map(|one| one.of_field(&name, [(0, 1); 2]));
        // A default concerns those who leave the attribute out.
        let implied = implied_values(both, [old, new], false, edit)
            .map(|one| Finding { field: Some(name), ..one });
        typed.into_iter().chain(implied).collect()
    }

    fn attribute_wildcards(&mut self, node: usize, kinds: &[Arc<Type>; 2]) {
        let both = kinds.each_ref().map(|kind| kind.any_attribute.as_ref());
        if let [Some(old), Some(new)] = both
            && old.process.max(new.process) != Process::Skip
        {
            let both = [old.clone(), new.clone()];
            self.link(node, None, Some(Key::GlobalAttributes(both.clone())), || {
                Pair::GlobalAttributes(both)
            });
        }
        let Some(what) = facet("its room for attributes", both.map(|own| own.map(spelt_wildcard)))
        else {
            return;
        };
        let risks = risks(|sender, receiver| {
            let (own, all) = (both[sender]?, namespaces(both.into_iter().flatten()));
            let is_refused = |namespace: &Arc<str>| {
                own.allows(namespace)
                    && both[receiver]
                        .is_none_or(|other| !other.allows(namespace) || other.process > own.process)
            };
            let refused: Vec<Arc<str>> = all.into_iter().filter(is_refused).collect();
            let strangers = refused
                .iter()
                .map(|namespace| Declaration::untyped(Name::new(namespace.clone(), "any")));
            Risk::shown_by(strangers.map(Edit::Attribute)).filter(|_| !refused.is_empty())
        });
        self.graph.report(
            node,
            self.defined(Finding::new(what, risks), each(|side| Some(&*kinds[side]))),
        );
    }

    pub(super) fn global_attributes(&mut self, node: usize, wildcards: &[Wildcard; 2]) {
        let fits = |own: &Declaration| wildcards.iter().all(|any| any.allows(&own.name.namespace));
        let all = self.sides.map(|own| own.global_attributes().filter(fits));
        let matching = Matching::of(all).by(|own| own.name.clone());
        for pair in &matching.pairs {
            for finding in self.attribute_values(node, pair.each_ref()) {
                self.graph.report(node, self.declared(finding, pair.each_ref().map(Some)));
            }
        }
        for (side, own) in
            matching.unpaired().filter(|(side, _)| wildcards[1 - side].process == Process::Strict)
        {
            let counts = only(side, (0, 1)).map(Option::unwrap_or_default);
            let risks =
                risks(|sender, _| Risk::shown_by([given(own, None)]).filter(|_| sender == side));
            let finding = Finding::new(occurrence(counts), risks).of_field(label(own), counts);
            self.graph.report(node, self.declared(finding, only(side, own)));
        }
    }
}
