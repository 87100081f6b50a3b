//! Compares two elements, and their types but for children and attributes.

use std::sync::Arc;

use soapstone_contract::{Constraint, Declaration, Family, Simple, Type};
use soapstone_soap::Name;

use super::{Edit, Finding, Key, Pair, Risk, Walk, addresses, by_name, each, moved, risks, value};
use crate::matching::{Matching, fate, only};
use crate::words::{facet, quoted};

const OTHER_MEANING: &str = "a message that gives no value stays valid, but means something else";

/// Whether it is `xs:anyType`.
fn is_any(kind: &Type) -> bool {
    kind.id().is_none() && kind.any_attribute.is_some()
}

fn holds(kind: &Type) -> String {
    match &kind.text {
        _ if is_any(kind) => "anything".into(),
        _ if kind.is_array() => "an array".into(),
        Some(text) if kind.is_simple() => format!("a value of type {}", text.base()),
        _ if kind.elements.is_empty() && kind.attributes.is_empty() => "no value".into(),
        _ => "fields".into(),
    }
}

/// SOAP encoding lets all but a primitive value be nil, whatever the schema says.
fn may_be_nil(declaration: &Declaration, kind: &Type) -> bool {
    let is_primitive =
        kind.is_simple() && kind.text.as_ref().is_some_and(|text| text.family() != Family::Text);
    declaration.nillable || kind.is_encoded() && !is_primitive
}

/// How the fixed and the default value of an element or an attribute differ. `edit` gives it a text.
pub(super) fn implied_values(
    both: [&Declaration; 2],
    kinds: [&Simple; 2],
    is_element: bool,
    edit: impl Fn(usize, String) -> Edit,
) -> Option<Finding> {
    let (fixed, implied) =
        (both.map(|own| own.fixed.as_deref()), both.map(|own| own.default.as_deref()));
    let is_same = |values: [Option<&str>; 2]| match values {
        [Some(old), Some(new)] => kinds.iter().all(|kind| kind.equal(old, new)),
        [old, new] => old == new,
    };
    let (name, values) = match (is_same(fixed), is_same(implied)) {
        (true, true) => return None,
        (false, _) => ("the fixed value", fixed),
        (true, false) => ("the default", implied),
    };
    let risks = risks(|sender, receiver| {
        let (own, other) = (kinds[sender], kinds[receiver]);
        if let Some(wanted) = fixed[receiver].filter(|_| !is_same(fixed))
            && (own.enumeration.is_empty()
                || own.enumeration.iter().any(|one| !other.equal(one, wanted)))
        {
            let sent = fixed[sender].map(String::from).into_iter().chain(value::valid(own));
            return Risk::shown_by(
                sent.filter(|one| !other.equal(one, wanted)).take(3).map(|text| edit(sender, text)),
            );
        }
        match (implied[sender], implied[receiver]) {
            (Some(_), None) if is_element && other.check_as_spelt("").is_err() => {
                Risk::shown_by([edit(sender, String::new())])
            }
            (Some(_), _)
                if !is_same(implied)
                    && (fixed[sender].is_none() || implied[receiver].is_some()) =>
            {
                Risk::possible(OTHER_MEANING)
            }
            _ => None,
        }
    });
    let what = facet(name, values.map(|own| own.map(quoted)));
    Some(Finding::new(what.unwrap_or_else(|| format!("{name} is another")), risks))
}

impl Walk<'_, '_> {
    /// The types of two declarations, unless one is broken.
    pub(super) fn types_of(
        &mut self,
        node: usize,
        both: [&Declaration; 2],
    ) -> Option<[Arc<Type>; 2]> {
        let what = match each(|side| self.sides[side].declared_type(both[side])) {
            [Ok(old), Ok(new)] => return Some([old, new]),
            [Err(old), Err(new)] if old.message == new.message => {
                self.graph.notes.insert(format!("what needs it is not compared: {}", new.message));
                return None;
            }
            [_, Err(problem)] => format!("its type is now broken: {}", problem.message),
            [Err(problem), _] => format!("its type was broken: {}", problem.message),
        };
        let finding = Finding::either_way(what, || Risk::possible("it cannot be compared"));
        self.graph.report(node, self.declared(finding, both.map(Some)));
        None
    }

    pub(super) fn elements(&mut self, node: usize, pair: &[Declaration; 2]) {
        let both = pair.each_ref();
        let Some(kinds) = self.types_of(node, both) else { return };
        let mut found = Vec::new();
        let nils = each(|side| may_be_nil(both[side], &kinds[side]));
        if nils[0] != nils[1] {
            let what = if nils[1] { "may now be nil" } else { "may no longer be nil" };
            found.push(Finding::new(
                what,
                risks(|sender, _| Risk::shown_by([Edit::Nil]).filter(|_| nils[sender])),
            ));
        }
        let abstracts = each(|side| self.sides[side].is_abstract(both[side]));
        if abstracts[0] != abstracts[1] {
            let what = if abstracts[1] { "is now abstract" } else { "is no longer abstract" };
            found.push(Finding::new(
                what,
                risks(|_, receiver| Risk::shown_by([Edit::Least]).filter(|_| abstracts[receiver])),
            ));
        }
        if both.iter().any(|own| own.default.is_some()) {
            let untyped = Simple::untyped();
            let texts = kinds.each_ref().map(|kind| kind.text.as_deref().unwrap_or(&untyped));
            found.extend(implied_values(both, texts, true, |_, text| Edit::Text(text)));
        }
        found.extend(constraints(each(|side| self.sides[side].constraints_of(both[side]))));
        // A built-in type has no place of its own, so what it does is the element's change.
        let is_own = kinds.iter().any(|kind| kind.id().is_none())
            && kinds.iter().any(|kind| kind.text.is_some());
        if is_own
            && kinds.iter().all(|kind| {
                kind.is_simple() && kind.attributes.is_empty() && kind.any_attribute.is_none()
            })
        {
            found.extend(self.text(Some(&both[0].name.local), &kinds));
            found.extend(constraints(each(|side| self.sides[side].assertions_of(&kinds[side]))));
        } else if kinds.iter().all(|kind| is_any(kind)) {
            self.link(node, None, Some(Key::Unused), || Pair::Plain);
            self.link_types(node, kinds.clone());
        } else if let Some(finding) = other_sort(&kinds) {
            found.push(finding);
        } else {
            if kinds.iter().all(|kind| kind.id().is_some()) {
                let key = Key::Subtypes(
                    addresses(&kinds),
                    each(|side| self.sides[side].blocked(both[side]).into()),
                );
                self.link(node, None, Some(key), || Pair::Subtypes(pair.clone().into()));
            }
            if !kinds.iter().all(|kind| kind.is_abstract) {
                self.link_types(node, kinds);
            }
        }
        for finding in found {
            self.graph.report(node, self.declared(finding, both.map(Some)));
        }
    }

    pub(super) fn subtypes(&mut self, node: usize, pair: &[Declaration; 2]) {
        let all = each(|side| self.sides[side].subtypes(&pair[side]));
        let matching = by_name(all, |(name, _)| name);
        for [old, new] in &matching.pairs {
            let Some(kinds) = self.types_of(node, [&old.1, &new.1]) else { continue };
            if old.0 != new.0 {
                let risks =
                    risks(|sender, _| Risk::shown_by([Edit::Subtype(kinds[sender].clone())]));
                self.graph.report(node, moved("subtypes", [&old.0, &new.0], risks));
            }
            self.link_types(node, kinds);
        }
        for (side, (name, own)) in matching.unpaired() {
            let kind = self.sides[side].declared_type(own).ok();
            // The other side's own type may be named as well as any subtype.
            let declared = self.sides[1 - side].declared_type(&pair[1 - side]).ok();
            let same =
                declared.filter(|other| other.name.as_ref() == Some(name) && !other.is_abstract);
            if let Some((kind, other)) = kind.clone().zip(same) {
                self.link_types(node, if side == 0 { [kind, other] } else { [other, kind] });
                continue;
            }
            let risks = risks(|sender, _| {
                Risk::shown_by(kind.clone().map(Edit::Subtype)).filter(|_| sender == side)
            });
            let finding =
                Finding::new(format!("its subtype {} {}", quoted(&name.local), fate(side)), risks);
            self.graph.report(
                node,
                self.defined(finding, only(side, kind.as_deref()).map(Option::flatten)),
            );
        }
    }

    pub(super) fn types(&mut self, node: usize, kinds: &[Arc<Type>; 2]) {
        let mut found = Vec::from_iter(abstractness(kinds).or_else(|| other_sort(kinds)));
        if found.is_empty() {
            found.extend(self.text(None, kinds));
            found.extend(encoding(kinds));
            found.extend(constraints(each(|side| self.sides[side].assertions_of(&kinds[side]))));
            self.attributes(node, kinds);
            self.children(node, kinds);
        }
        for finding in found {
            self.graph.report(node, self.defined(finding, each(|side| Some(&*kinds[side]))));
        }
    }

    fn text(&self, name: Option<&str>, kinds: &[Arc<Type>; 2]) -> Option<Finding> {
        let texts = kinds.each_ref().map(|kind| kind.text.as_deref());
        let what = match texts {
            [None, None] => return None,
            [Some(old), Some(new)] => {
                return self.values(name, [old, new], |_, text| Edit::Text(text));
            }
            [None, _] => "may now hold text",
            [_, None] => "may no longer hold text",
        };
        let risk =
            |sender: usize, _| texts[sender].and(Risk::shown_by([Edit::Text("text".into())]));
        Some(Finding::new(what, risks(risk)))
    }

    /// How the types of two values differ. `edit` gives one side's value a text.
    pub(super) fn values(
        &self,
        name: Option<&str>,
        kinds: [&Simple; 2],
        edit: impl Fn(usize, String) -> Edit,
    ) -> Option<Finding> {
        let differences = value::differences(kinds);
        if differences.is_empty() {
            return None;
        }
        let risks = risks(|sender, receiver| {
            let (own, other) = (kinds[sender], kinds[receiver]);
            if !value::is_within(own, other) {
                return Risk::shown_by(
                    value::outside(own, other).into_iter().map(|text| edit(sender, text)),
                );
            }
            if !value::read_alike(kinds) && self.contracts.is_keyed(receiver, name) {
                return Risk::possible("a key may now take other values for equal");
            }
            let is_lost = own.base() == "ID"
                && other.base() != "ID"
                && self.contracts.has_references(receiver);
            Risk::possible("an IDREF may name it").filter(|_| is_lost)
        });
        let is_same = risks.iter().all(Option::is_none) && value::read_alike(kinds);
        (!is_same).then(|| Finding::new(differences.join("; "), risks))
    }
}

fn abstractness(kinds: &[Arc<Type>; 2]) -> Option<Finding> {
    let what = match kinds.each_ref().map(|kind| kind.is_abstract) {
        [false, true] => "its type is now abstract",
        [true, false] => "its type is no longer abstract",
        _ => return None,
    };
    let risk =
        |sender: usize, _| Risk::shown_by([Edit::Least]).filter(|_| !kinds[sender].is_abstract);
    Some(Finding::new(what, risks(risk)))
}

/// One finding for two types that are too unlike to compare field by field.
fn other_sort(kinds: &[Arc<Type>; 2]) -> Option<Finding> {
    let sorts = kinds.each_ref().map(|kind| (is_any(kind), kind.is_array(), kind.is_simple()));
    // Text beside no children is as good as a string.
    let is_mixed =
        |kind: &Arc<Type>| kind.text.as_ref().is_none_or(|text| text.base() == "anySimpleType");
    let are_complex = kinds.iter().all(|kind| is_mixed(kind) && kind.id().is_some());
    if sorts[0] == sorts[1] || are_complex && sorts[0].1 == sorts[1].1 {
        return None;
    }
    let risks = risks(|sender, receiver| {
        let texts = kinds[sender].text.iter().flat_map(|text| value::valid(text).take(1));
        let stranger = is_any(&kinds[sender])
            .then(|| Edit::Child(Declaration::untyped(Name::new("", "unexpected"))));
        let children = kinds[sender]
            .elements
            .iter()
            .take(2)
            .map(|member| Edit::Count(member.name().clone(), 1));
        let edits =
            [Edit::Least].into_iter().chain(texts.map(Edit::Text)).chain(stranger).chain(children);
        Risk::shown_by(edits).filter(|_| !is_any(&kinds[receiver]))
    });
    Some(Finding::new(
        format!("held {}, and now holds {}", holds(&kinds[0]), holds(&kinds[1])),
        risks,
    ))
}

/// What an encoded message says of its types, and no validator holds it to.
fn encoding(kinds: &[Arc<Type>; 2]) -> Option<Finding> {
    let risk = || Risk::possible("encoded messages say it, and a receiver may hold them to it");
    let names = kinds
        .each_ref()
        .map(|kind| kind.name.as_ref().filter(|_| kind.is_encoded() && !kind.is_array()));
    let what = facet(
        "the version of its SOAP encoding",
        kinds.each_ref().map(|kind| kind.encoding_version()),
    )
    .or_else(|| {
        facet("the number of its dimensions", kinds.each_ref().map(|kind| kind.dimensions()))
    });
    match (what, names) {
        (Some(what), _) => Some(Finding::either_way(what, risk)),
        (None, [Some(old), Some(new)]) if old.local != new.local && !kinds[0].is_simple() => {
            let what = facet(
                "the name of its encoded type",
                [old, new].map(|name| Some(quoted(&name.local))),
            );
            Some(Finding::either_way(what?, risk))
        }
        (None, [Some(old), Some(new)]) if old != new && !kinds[0].is_simple() => {
            Some(moved("encoded types", [old, new], [risk(), risk()]))
        }
        _ => None,
    }
}

fn constraints(all: [Vec<Constraint>; 2]) -> Vec<Finding> {
    let finding = |(side, own): (usize, &Constraint)| {
        let risks = risks(|_, receiver| {
            Risk::shown_by([Edit::Least, Edit::Twins])
                .filter(|_| receiver == side || !own.only_refuses)
        });
        Finding::new(format!("the rule `{}` {}", own.text, fate(side)), risks)
    };
    Matching::of(all).by(|own| own.text.clone()).unpaired().map(finding).collect()
}
