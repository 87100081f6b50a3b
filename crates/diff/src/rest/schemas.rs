//! Compares two JSON schemas, and makes the examples.
//!
//! A sender is taken to send only the properties that its contract names, unless that has
//! `additionalProperties`. Otherwise each new optional property would break every client.

use std::collections::HashSet;

use serde_json::Value;
use soapstone_openapi::Schema;

use super::view::{All, OPAQUE, View, allows_null, least};
use super::{Finding, Pair, Risk, Routes, Walk, scalar};
use crate::Direction;
use crate::graph::{ANY_NAME, Step, Subject, risks};
use crate::matching::{Matching, each, fate};
use crate::words::{facet, occurrence, quoted};

/// Whether two schemas are written alike all the way down, but for their words for people.
fn is_same<'a>(contracts: [&'a Schema; 2], all: [&[&'a Value]; 2]) -> bool {
    let mut pending: Vec<[&Value; 2]> =
        all[0].iter().zip(all[1]).map(|(&old, &new)| [old, new]).collect();
    let mut seen = HashSet::new();
    let is_said = |(key, value): &(&String, &Value)| {
        !(value.is_string() && matches!(&***key, "description" | "title" | "summary")
            || key.starts_with("x-") && *key != "x-nullable")
    };
    while let Some(both) = pending.pop() {
        match both {
            _ if !seen.insert(both.map(std::ptr::from_ref)) => {}
            [Value::Array(old), Value::Array(new)] if old.len() == new.len() => {
                pending.extend(old.iter().zip(new).map(<[_; 2]>::from));
            }
            [Value::Object(old), Value::Object(new)] => {
                let targets = each(|side| contracts[side].target(both[side]));
                let [old, new] =
                    [old, new].map(|all| all.iter().filter(is_said).collect::<Vec<_>>());
                if !old.iter().map(|own| own.0).eq(new.iter().map(|own| own.0)) {
                    return false;
                }
                pending.extend(old.into_iter().zip(new).map(|(old, new)| match targets {
                    [Some(old_target), Some(new_target)] if old.0 == "$ref" => {
                        [old_target, new_target]
                    }
                    _ => [old.1, new.1],
                }));
            }
            [old, new] if old != new => return false,
            _ => {}
        }
    }
    all[0].len() == all[1].len()
}

/// Whether no value can fit both, by their types or by a property that names the kind.
fn are_apart(one: &View<'_>, other: &View<'_>) -> bool {
    if one.keyword("discriminator").next().is_some() {
        return true;
    }
    let (own, others) = (one.properties(), other.properties());
    let values = |view: &View<'_>, all: &[&Value]| -> Option<Vec<Value>> {
        let views = View::each(view.contract, all)?;
        let lists: Option<Vec<_>> = views.iter().map(View::values).collect();
        Some(lists?.into_iter().flatten().cloned().collect())
    };
    let tells = |name: &&str| {
        let both = values(one, &own[name]).zip(values(other, &others[name]));
        both.is_some_and(|(own, others)| own.iter().all(|value| !others.contains(value)))
    };
    let mut shared = one.types().filter(|name| other.types().any(|own| own == *name));
    shared.all(|name| name == "object" && one.required().intersection(&other.required()).any(tells))
}

/// No validator reads it, but a receiver does.
fn discriminator(views: [&View<'_>; 2]) -> Option<Finding> {
    let all = views.map(|view| view.keyword("discriminator").next());
    let names = all.map(|own| own.and_then(|own| own.as_str().or(own["propertyName"].as_str())));
    let kinds = all.map(|own| own.and_then(|own| own["mapping"].as_object()));
    let kinds =
        kinds.map(|all| Vec::from_iter(all.into_iter().flatten().map(|own| own.0.as_str())));
    let risks = risks(|sender, receiver| {
        let is_known =
            names[0] == names[1] && kinds[sender].iter().all(|own| kinds[receiver].contains(own));
        Risk::possible("its receiver may not tell the kind")
            .filter(|_| !is_known && all[receiver].is_some())
    });
    let what = facet("its discriminator", names.map(|own| own.map(quoted)))
        .or_else(|| facet("the list of its kinds", kinds.map(|all| Some(quoted(all.join(", "))))));
    Some(Finding::new(what?, risks))
}

fn with(view: &View<'_>, name: &str, value: Option<Value>) -> Option<Value> {
    let mut object = view.least("object", 0)?;
    let members = object.as_object_mut()?;
    match value {
        Some(value) => members.insert(name.into(), value),
        None => members.remove(name),
    };
    Some(object)
}

impl<'a> Walk<'a> {
    pub(super) fn values(&mut self, node: usize, contracts: [&'a Schema; 2], all: &[All<'a>; 2]) {
        let nulls = each(|side| all[side].iter().all(|own| allows_null(contracts[side], own, 0)));
        if nulls[0] != nulls[1] {
            let what = if nulls[1] { "may now be null" } else { "may no longer be null" };
            self.graph.report(
                node,
                Finding::new(
                    what,
                    risks(|sender, _| Risk::shown_by([Value::Null]).filter(|_| nulls[sender])),
                ),
            );
        }
        let is_same = || is_same(contracts, each(|side| &all[side][..]));
        let [Some(old), Some(new)] = each(|side| View::each(contracts[side], &all[side])) else {
            if !is_same() {
                self.graph.report(
                    node,
                    Finding::either_way("its schema is another", || {
                        Risk::possible("it has too many alternatives to compare")
                    }),
                );
            }
            return;
        };
        let views = [old, new];
        let may_overlap = views.each_ref().map(|all| {
            let mut pairs = all
                .iter()
                .enumerate()
                .flat_map(|(at, one)| all[..at].iter().map(move |other| (one, other)));
            all.iter().any(|own| own.is_exclusive)
                && pairs.any(|(one, other)| !are_apart(one, other))
        });
        if may_overlap.contains(&true) && !is_same() {
            let risks = risks(|sender, receiver| {
                let samples =
                    views[sender].iter().filter_map(|view| view.least(view.types().next()?, 0));
                Risk::shown_by(samples.take(8)).filter(|_| may_overlap[receiver])
            });
            self.graph.report(
                node,
                Finding::new("a value may now fit another number of its `oneOf`", risks),
            );
        }
        let matching = Matching::of(views.each_ref())
            .by_some(|view| view.name)
            .by(|view| {
                (Vec::from_iter(view.types()), Vec::from_iter(view.properties().into_keys()))
            })
            .by(|view| Vec::from_iter(view.types()))
            .by_some(|_| views.iter().all(|all| all.len() == 1).then_some(()));
        for both in &matching.pairs {
            self.link(node, None, None, Pair::Views(both.map(View::clone)));
        }
        for (side, view) in matching.unpaired() {
            let name =
                view.name.map_or_else(|| Vec::from_iter(view.types()).join(" or "), String::from);
            let samples = || view.types().filter_map(|name| view.least(name, 0));
            let risks =
                risks(|sender, _| (sender == side).then(|| Risk::shown_by(samples())).flatten());
            self.graph.report(
                node,
                Finding::new(format!("the alternative {} {}", quoted(name), fate(side)), risks),
            );
        }
    }

    pub(super) fn views(&mut self, node: usize, views: [&View<'a>; 2]) {
        let contracts = views.map(|view| view.contract);
        let mut found = Vec::from_iter(scalar::compare(views));
        let has = |name: &str| views.iter().all(|view| view.allows(name));
        let all = |key: &str| views.map(|view| Vec::from_iter(view.keyword(key)));
        if has("array") && all("items").iter().any(|own| !own.is_empty()) {
            self.link(node, None, None, Pair::Values(contracts, all("items")));
        }
        if has("object") {
            self.properties(node, views);
        }
        let broken = views.map(|view| {
            Vec::from_iter(
                view.schemas
                    .iter()
                    .filter(|own| view.contract.target(own).is_none())
                    .filter_map(|own| own.get("$ref")),
            )
        });
        let tuples = all("items")
            .map(|own| Vec::from_iter(own.into_iter().filter(|items| items.is_array())));
        for (key, both) in OPAQUE
            .map(|key| (key, all(key)))
            .into_iter()
            .chain([("$ref", broken), ("items", tuples)])
        {
            if !is_same(contracts, each(|side| &both[side][..])) {
                let side = both.iter().position(Vec::is_empty);
                // To drop one of these lets the others see more.
                let may_go = matches!(
                    key,
                    "not" | "contains" | "propertyNames" | "dependentRequired" | "if"
                );
                let risks = risks(|sender, receiver| {
                    let samples =
                        views[sender].types().filter_map(|name| views[sender].least(name, 0));
                    Risk::shown_by(samples).filter(|_| !may_go || side != Some(receiver))
                });
                found.push(Finding::new(
                    format!("its `{key}` {}", side.map_or("is another", |side| fate(1 - side))),
                    risks,
                ));
            }
        }
        found.extend(discriminator(views));
        let defaults =
            views.map(|view| view.keyword("default").next().map(|own| quoted(own.to_string())));
        let risks = risks(|sender, _| {
            Risk::possible("a message that gives no value stays valid, but means something else")
                .filter(|_| defaults[sender].is_some())
        });
        if let Some(what) = facet("the default", defaults) {
            self.graph.report(node, Finding { concerns_all: true, ..Finding::new(what, risks) });
        }
        found.into_iter().for_each(|finding| self.graph.report(node, finding));
    }

    fn properties(&mut self, node: usize, views: [&View<'a>; 2]) {
        let (contracts, named, required) = (
            views.map(|view| view.contract),
            views.map(View::properties),
            views.map(View::required),
        );
        let others = views.map(|view| Vec::from_iter(view.keyword("additionalProperties")));
        let is_closed = others.each_ref().map(|all| all.iter().any(|own| **own == false));
        let is_open = each(|side| !others[side].is_empty() && !is_closed[side]);
        let matching =
            Matching::of(named.each_ref().map(|all| all.keys().copied())).by(|name| *name);
        for name in matching
            .pairs
            .iter()
            .map(|both| both[0])
            .chain(matching.unpaired().map(|(_, name)| *name))
        {
            let own = each(|side| named[side].get(name));
            let schemas = each(|side| own[side].unwrap_or(&others[side]).clone());
            let is_sent =
                |side: usize, way| own[side].is_some_and(|all| views[side].is_sent(all, way));
            for way in Direction::BOTH {
                let [sender, receiver] = way.sender_first([0, 1]);
                let may_come = is_sent(sender, way) || own[sender].is_none() && is_open[sender];
                if may_come && (own[receiver].is_some() || is_open[receiver]) {
                    self.link(
                        node,
                        Some(name),
                        Some(way),
                        Pair::Values(contracts, schemas.clone()),
                    );
                }
                let counts = each(|side| {
                    (
                        usize::from(is_sent(side, way) && required[side].contains(name)),
                        is_sent(side, way).into(),
                    )
                });
                let mut risks = [None, None];
                risks[way as usize] = match own[receiver] {
                    _ if counts[0] == counts[1] => continue,
                    _ if counts[receiver].0 > counts[sender].0 => {
                        Risk::shown_by(with(views[sender], name, None))
                    }
                    // The message stays valid, but a value is lost.
                    _ if own[1].is_none() && !is_open[1] && way == Direction::Response => {
                        Risk::possible("old clients that read it no longer find it")
                    }
                    _ if !is_sent(sender, way) || is_sent(receiver, way) => None,
                    Some(_) => Risk::possible(
                        "its receiver may refuse a property that only goes the other way",
                    ),
                    None if is_closed[receiver] => Risk::shown_by(with(
                        views[sender],
                        name,
                        least(contracts[sender], &schemas[sender], 0),
                    )),
                    None => Risk::possible("old clients send it, and it no longer has an effect")
                        .filter(|_| way == Direction::Request && !is_open[1]),
                };
                self.graph.report(
                    node,
                    Finding {
                        only: Some(way),
                        ..Finding::new(occurrence(counts), risks).of_field(name, counts)
                    },
                );
            }
        }

        for way in Direction::BOTH
            .into_iter()
            .filter(|way| is_open[way.sender_first([0, 1])[0]] && !is_closed.contains(&true))
        {
            self.link(node, Some(ANY_NAME), Some(way), Pair::Values(contracts, others.clone()));
        }
        if is_closed[0] != is_closed[1] {
            let risks = risks(|sender, receiver| {
                let stranger =
                    with(views[sender], "other", least(contracts[sender], &others[sender], 0));
                Risk::shown_by(stranger).filter(|_| is_closed[receiver])
            });
            let what = if is_closed[1] {
                "no longer allows other properties"
            } else {
                "now allows other properties"
            };
            self.graph.report(node, Finding::new(what, risks));
        }
    }
}

impl<'a> Subject for Routes<'a> {
    type Pair = Pair<'a>;
    type Message = Option<[&'a Schema; 2]>;
    type Edit = Value;
    const NAMES_ITS_TOP: bool = false;

    fn prove(
        &self,
        message: &Self::Message,
        direction: Direction,
        path: &[Step<'_, Pair<'a>>],
        edit: &Value,
    ) -> Option<(String, String)> {
        let ([sender, receiver], mut value) = (direction.sender_first([0, 1]), edit.clone());
        for steps in path.windows(2).rev() {
            let Pair::Views(views) = steps[0].1 else { continue };
            value = match steps[1].0 {
                Some(name) => with(
                    &views[sender],
                    if name == ANY_NAME { "other" } else { name },
                    Some(value),
                )?,
                None => vec![value; views[sender].sizes("Items").0.clamp(1, 1000)].into(),
            };
        }
        let violation =
            |side: usize| Some(message.as_ref()?[side].violations(&value, 1).ok()?.pop());
        let refusal = violation(receiver)??;
        let path = if refusal.path.is_empty() { "/" } else { &refusal.path };
        violation(sender)?
            .is_none()
            .then(|| (value.to_string(), format!("{path}: {}", refusal.cause)))
    }
}
