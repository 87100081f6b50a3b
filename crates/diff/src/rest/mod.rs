//! Compares two OpenAPI contracts: their routes here, and their schemas in [`schemas`].

mod scalar;
mod schemas;
#[cfg(test)]
mod tests;
mod view;

use std::collections::{HashMap, HashSet};
use std::marker::PhantomData;

use serde_json::Value;
use soapstone_openapi::{Api, Body, Parameter, Route, Schema};

use crate::Diff;
use crate::Direction::{self, Request, Response};
use crate::graph::{self, Graph, Root, risks};
use crate::matching::{Matching, each, fate, is_covered, only};
use crate::words::{facet, occurrence, quoted};
use view::{All, View};

/// An edit is the whole value at its place.
type Finding = graph::Finding<Value>;
type Risk = graph::Risk<Value>;

#[derive(Clone)]
enum Pair<'a> {
    /// What the schemas say of one value. Its children are the ways to meet them.
    Values([&'a Schema; 2], [All<'a>; 2]),
    /// Its children are its properties, and with no name its items.
    Views([View<'a>; 2]),
    Plain,
}

struct Routes<'a>(PhantomData<&'a Api>);

struct Walk<'a> {
    graph: Graph<Routes<'a>>,
    /// By the addresses of a pair's schemas, and whether it is of views.
    known: HashMap<([Vec<*const Value>; 2], bool), usize>,
}

/// Its method and path, without the names of its variables.
fn shape(route: &Route) -> String {
    let pieces = route.pieces().flat_map(|(written, name)| [written, name.map_or("", |_| "{}")]);
    format!("{} {}", route.method, pieces.collect::<String>())
}

/// Each with where it stands, and what it is known by there.
fn parameters(route: &Route) -> Vec<((&str, String), &Parameter)> {
    let variables: Vec<&str> = route.pieces().filter_map(|piece| piece.1).collect();
    let own = route.parameters.iter().map(|own| {
        match variables.iter().position(|name| *name == own.name) {
            Some(at) => (("path", at.to_string()), own),
            None => (("query", own.name.clone()), own),
        }
    });
    let others = route.others.iter().map(|(place, own)| {
        (
            (&**place, if place == "header" { own.name.to_lowercase() } else { own.name.clone() }),
            own,
        )
    });
    let mut all: Vec<_> = own.chain(others).collect();
    // An operation's own come first, and take the place of its path's.
    all.sort_by(|one, other| one.0.cmp(&other.0));
    all.dedup_by(|one, other| one.0 == other.0);
    all
}

/// What a contract says of a status that may be like `4XX` or `default`.
fn answer<'r>(route: &'r Route, status: &str) -> Option<&'r (String, Option<Body>)> {
    let range = status.get(..1).map(|class| format!("{class}XX")).unwrap_or_default();
    let listed = |name: &str| route.responses.iter().find(|own| own.0.eq_ignore_ascii_case(name));
    [status, &range, "default"].into_iter().find_map(listed)
}

/// Loading puts the number of its file at the start of a reference.
fn as_written(reference: &str) -> String {
    match reference.strip_prefix("#/").and_then(|rest| rest.split_once('/')) {
        Some((file, rest)) if file.parse::<usize>().is_ok() => format!("#/{rest}"),
        _ => reference.into(),
    }
}

/// The references that lead nowhere, each with the first message that meets it.
fn dangling(api: &Api) -> Vec<(String, &Route, Direction)> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    for route in &api.routes {
        let given = parameters(route).into_iter().filter_map(|own| own.1.schema.as_ref());
        let sent = route.request.iter().flat_map(|body| &body.layouts).map(|own| &own.1);
        let answers = route.responses.iter().flat_map(|own| &own.1).flat_map(|body| &body.layouts);
        let requests = given.chain(sent).map(|own| (own, Request));
        let headers = route.response_headers.iter().filter_map(|own| own.1.schema.as_ref());
        let answers = answers.map(|own| &own.1).chain(headers);
        for (schema, way) in requests.chain(answers.map(|own| (own, Response))) {
            let mut pending = vec![schema.written()];
            while let Some(value) = pending.pop() {
                if !seen.insert(std::ptr::from_ref(value)) {
                    continue;
                }
                match (value["$ref"].as_str(), schema.target(value)) {
                    (Some(name), None) => found.push((as_written(name), &**route, way)),
                    (_, target) => pending.extend(target),
                }
                pending.extend(value.as_array().into_iter().flatten());
                pending.extend(value.as_object().into_iter().flat_map(|all| all.values()));
            }
        }
    }
    found
}

pub(crate) fn compare(apis: [&Api; 2]) -> Diff {
    let mut walk = Walk { graph: Graph::new(), known: HashMap::new() };
    let matching =
        Matching::of(apis.map(|api| api.routes.iter().map(|own| &**own))).by(|own| shape(own));
    let base = facet("its base path", apis.map(|api| Some(quoted(&api.base))));
    for &both in &matching.pairs {
        walk.route(both);
        if let Some(what) = &base {
            let finding =
                Finding::either_way(what, || Risk::certain("old clients call the old paths", None));
            walk.concern(both[0], Request, finding.named("the server"));
        }
    }
    for (side, own) in matching.unpaired() {
        let finding = Finding::either_way(fate(side), || {
            Risk::certain("old clients call it", None).filter(|_| side == 0)
        });
        walk.concern(own, Request, finding.named(format!("{} {}", own.method, own.path)));
    }
    let known: HashSet<String> = dangling(apis[0]).into_iter().map(|own| own.0).collect();
    for (name, route, way) in dangling(apis[1]).into_iter().filter(|own| !known.contains(&own.0)) {
        let what = format!("is now broken: {} leads nowhere", quoted(name));
        let risk = || Risk::possible("a service or a client may not load it");
        walk.concern(route, way, Finding::either_way(what, risk).named("the schema"));
    }
    let mut node = 0;
    while let Some(pair) = walk.graph.pair(node).cloned() {
        match &pair {
            Pair::Values(contracts, all) => walk.values(node, *contracts, all),
            Pair::Views(views) => walk.views(node, views.each_ref()),
            Pair::Plain => {}
        }
        node += 1;
    }
    walk.graph.finish(&Routes(PhantomData))
}

impl<'a> Walk<'a> {
    fn link(&mut self, parent: usize, name: Option<&str>, only: Option<Direction>, pair: Pair<'a>) {
        let addresses = |all: &All<'_>| all.iter().map(|&own| std::ptr::from_ref(own)).collect();
        let key = match &pair {
            Pair::Values(_, all) => (all.each_ref().map(addresses), false),
            Pair::Views(views) => (views.each_ref().map(|view| addresses(&view.schemas)), true),
            Pair::Plain => return,
        };
        let child = *self.known.entry(key).or_insert_with(|| self.graph.add(pair, None));
        self.graph.link_only(parent, name, child, only);
    }

    /// A finding that concerns every message of a route in one direction.
    fn concern(&mut self, route: &Route, direction: Direction, finding: Finding) {
        let root =
            Root { operation: route.name.clone(), direction, has_paths: false, message: None };
        let node = self.graph.add(Pair::Plain, Some(root));
        self.graph.report(node, finding);
    }

    /// Starts the walk at a body, or at the parameter of this name.
    fn schemas(
        &mut self,
        route: &Route,
        direction: Direction,
        name: Option<&str>,
        both: [Option<&'a Schema>; 2],
    ) {
        let Some(any) = both[0].or(both[1]) else { return };
        let root = Root {
            operation: route.name.clone(),
            direction,
            has_paths: name.is_none(),
            message: both[0].zip(both[1]).map(Into::into),
        };
        let node = self.graph.add(Pair::Plain, Some(root));
        let all = both.map(|own| Vec::from_iter(own.map(Schema::written)));
        self.link(node, name, None, Pair::Values(both.map(|own| own.unwrap_or(any)), all));
    }

    fn route(&mut self, both @ [old, new]: [&'a Route; 2]) {
        let subject = format!("{} {}", old.method, old.path);
        if let Some(what) = facet("its name", both.map(|own| Some(quoted(&own.name)))) {
            both.into_iter().for_each(|own| {
                self.concern(own, Request, Finding::new(&what, [None, None]).named(&subject))
            });
        }
        let ways = both.map(|own| {
            let mut all: Vec<String> = own.security.iter().map(|way| way.join(" and ")).collect();
            all.sort();
            (!all.is_empty()).then(|| quoted(all.join(" or ")))
        });
        let meets = |way: &[String]| {
            new.security.is_empty()
                || new.security.iter().any(|needs| needs.iter().all(|need| way.contains(need)))
        };
        let is_safe = if old.security.is_empty() {
            meets(&[])
        } else {
            old.security.iter().all(|way| meets(way))
        };
        if let Some(what) =
            facet("the login", ways).or((!is_safe).then(|| "the login is another".into()))
        {
            let finding = Finding::either_way(what, || {
                Risk::certain("old clients do not log in that way", None).filter(|_| !is_safe)
            });
            self.concern(old, Request, finding.named("security"));
        }
        self.parameters(both, &subject);
        self.bodies(
            old,
            Request,
            &format!("{subject}, its request"),
            both.map(|own| own.request.as_ref()),
        );
        let matching =
            Matching::of(both.map(|own| &own.responses)).by(|own| own.0.to_ascii_uppercase());
        for now in &new.responses {
            if let Some(before) = answer(old, &now.0) {
                self.responses(both, &format!("{subject}, its response {}", now.0), [before, now]);
            }
        }
        for (side, own @ (status, _)) in matching.unpaired() {
            let instead = answer(both[1 - side], status);
            if let (0, Some(now)) = (side, instead) {
                self.responses(both, &format!("{subject}, its response {status}"), [own, now]);
            }
            let risk = || match status.starts_with(['2', '3']) {
                _ if side == 0 || instead.is_some() => None,
                true => Risk::certain("old clients do not expect it", None),
                false => Risk::possible("old clients do not expect it"),
            };
            self.concern(
                old,
                Response,
                Finding::either_way(fate(side), risk).named(format!("response {status}")),
            );
        }
    }

    fn responses(
        &mut self,
        routes: [&'a Route; 2],
        subject: &str,
        both: [&'a (String, Option<Body>); 2],
    ) {
        self.bodies(routes[0], Response, subject, both.map(|own| own.1.as_ref()));
        let headers = each(|side| {
            let all = routes[side].response_headers.iter();
            all.filter(move |own| own.0 == both[side].0).map(|own| &own.1)
        });
        let matching = Matching::of(headers).by(|own| own.name.to_lowercase());
        let paired = matching.pairs.iter().map(|both| both.map(Some));
        for both in paired.chain(matching.unpaired().map(|(side, own)| only(side, *own))) {
            let Some(first) = both[0].or(both[1]) else { continue };
            let counts = both.map(|own| own.map_or((0, 0), |own| (own.is_required.into(), 1)));
            if counts[0] != counts[1] {
                let risk = || match counts {
                    [(1, _), (0, _)] => Risk::certain("old clients count on it", None),
                    [_, (_, 0)] => Risk::possible("old clients that read it no longer find it"),
                    _ => None,
                };
                let finding = Finding::either_way(occurrence(counts), risk);
                self.concern(
                    routes[0],
                    Response,
                    finding.named(format!("{subject}, header {}", first.name)),
                );
            }
            if let [Some(old), Some(new)] = both {
                let schemas = [old, new].map(|own| own.schema.as_ref());
                self.schemas(routes[0], Response, Some(&old.name), schemas);
            }
        }
    }

    fn parameters(&mut self, routes: [&'a Route; 2], subject: &str) {
        let matching = Matching::of(routes.map(parameters)).by(|own| own.0.clone());
        let paired = matching.pairs.iter().map(|both| both.each_ref().map(Some));
        for both in paired.chain(matching.unpaired().map(|(side, own)| only(side, own))) {
            let Some(((place, _), first)) = both[0].or(both[1]) else { continue };
            let (both, subject) = (
                both.map(|own| Some(own?.1)),
                format!("{subject}, {place} parameter {}", first.name),
            );
            let counts = both.map(|own| own.map_or((0, 0), |own| (own.is_required.into(), 1)));
            if counts[0] != counts[1] && *place != "path" {
                let risk = || match both[1] {
                    None => Risk::possible("old clients send it, and it no longer has an effect"),
                    Some(_) => Risk::certain("old clients may leave it out", None)
                        .filter(|_| counts[1].0 > counts[0].0),
                };
                self.concern(
                    routes[0],
                    Request,
                    Finding::either_way(occurrence(counts), risk).named(&subject),
                );
            }
            let [Some(old), Some(new)] = both else { continue };
            let is_list = old
                .schema
                .as_ref()
                .is_some_and(|own| own.part().types().any(|name| name == "array"));
            if is_list && old.separator != new.separator {
                let finding = Finding::either_way("its list is written another way", || {
                    Risk::certain("old clients write it the old way", None)
                });
                self.concern(routes[0], Request, finding.named(&subject));
            }
            self.schemas(
                routes[0],
                Request,
                Some(&old.name),
                [old, new].map(|own| own.schema.as_ref()),
            );
        }
    }

    fn bodies(
        &mut self,
        route: &Route,
        direction: Direction,
        subject: &str,
        both: [Option<&'a Body>; 2],
    ) {
        let counts = both.map(|own| {
            own.map_or((0, 0), |own| ((own.is_required || direction == Response).into(), 1))
        });
        if counts[0] != counts[1] {
            let risks = risks(|sender, receiver| match counts[receiver] {
                (min, _) if min > counts[sender].0 => Risk::certain("its receiver needs it", None),
                (_, 0) if direction == Request => Risk::possible("its receiver may refuse it"),
                _ => None,
            });
            self.concern(
                route,
                direction,
                Finding::new(format!("its body {}", occurrence(counts)), risks).named(subject),
            );
        }
        let [Some(old), Some(new)] = both else { return };
        let media = [old, new].map(|own| {
            let mut all = own.media.clone();
            all.sort();
            all
        });
        // A client picks the type of its request, and asks for that of the response.
        let is_safe = media[0].iter().all(|own| is_covered(own, &media[1]));
        if let Some(what) =
            facet("its media type", media.each_ref().map(|all| Some(all.join(" or "))))
        {
            let risk = || {
                Risk::certain("old clients may use the one that is gone", None).filter(|_| !is_safe)
            };
            self.concern(route, direction, Finding::either_way(what, risk).named(subject));
        }
        for kind in media[0].iter().filter(|own| is_covered(own, &media[1])) {
            let layout = |side: usize| {
                let mut all = [old, new][side].layouts.iter();
                let exact = all.clone().find(|own| own.0 == *kind);
                exact
                    .or_else(|| all.find(|own| is_covered(kind, std::slice::from_ref(&own.0))))
                    .map(|own| &own.1)
            };
            self.schemas(route, direction, None, each(layout));
        }
    }
}
