//! The architecture as a map, coloured by the chance that each component is faulty.

use std::collections::{BTreeMap, HashMap};

use soapstone_protocol::{ComponentOutline, Suspect, Verdict};

use super::Html;
use super::layout::{Edge, Layout, Spot};
use super::markup::{columns, fitted, scrolling, section};
use crate::blame::{SURE, percent};
use crate::course::Chances;
use crate::{Summary, markup};

const BOX_HEIGHT: f64 = 48.0;
/// From one row to the next.
const PITCH: f64 = 88.0;
const MARGIN: f64 = 4.0;
/// A name's most characters, and the width of one.
const LONGEST: usize = 20;
const CHARACTER: f64 = 8.0;
/// A wider or a higher map does not stand beside the verdict.
const SMALL: [f64; 2] = [520.0, 700.0];

/// Soapstone is the first node, and the components follow. An edge's kind says if it is observed.
fn edges(summary: &Summary) -> Vec<Edge> {
    let names = summary.architecture.components.iter().map(|component| &*component.name);
    let nodes: HashMap<&str, usize> = ["soapstone"].into_iter().chain(names).zip(0..).collect();
    let calls = summary.plans.iter().flat_map(|plan| &plan.messages);
    let calls = calls.filter(|one| !one.state && one.kind.ends_with(".input"));
    let wires = summary.architecture.wires.iter().map(|wire| (&wire.from, &wire.to, wire.observed));
    let all = wires.chain(calls.map(|one| (&one.from, &one.to, one.observed)));
    let edges: BTreeMap<_, _> = all
        .filter_map(|(from, to, observed)| {
            Some(((*nodes.get(&**from)?, *nodes.get(&**to)?), observed))
        })
        .filter(|((from, to), _)| from != to)
        .collect();
    edges.into_iter().map(|((from, to), observed)| (from, to, observed)).collect()
}

/// A component's class, and the words that say the same.
fn standing(
    summary: &Summary,
    component: &ComponentOutline,
    (chances, accused): (&Chances, &[Suspect]),
) -> (&'static str, String) {
    let is_accused = accused.iter().any(|suspect| suspect.sender.component == component.name);
    let has_error = summary.groups.iter().any(|group| {
        group.interaction.verdict == Verdict::Error
            && group.interaction.sender.component == component.name
    });
    match chances.get(&*component.name) {
        _ if component.endpoint.is_none() => ("virtual", "virtual".into()),
        _ if has_error && !is_accused => ("down", "! environment error".into()),
        None => ("untested", "not tested".into()),
        Some(&chance) if !is_accused && !summary.tested.contains_key(&component.name) => {
            ("untested", format!("not tested · {}", percent(chance)))
        }
        Some(&chance) => {
            let heat = ["heat-0", "heat-1", "heat-2", "heat-3"];
            let class = heat[[0.1, 0.35, 0.75].partition_point(|&step| step <= chance)];
            let words = match is_accused {
                true if chance >= SURE => "✕ at fault",
                true => "? suspect",
                false => "no failure",
            };
            (class, format!("{words} · {}", percent(chance)))
        }
    }
}

fn top(row: usize) -> f64 {
    MARGIN + row as f64 * PITCH
}

fn wires(layout: &Layout, edges: &[Edge], names: &[&str], box_width: f64) -> Html {
    let wire = |(&(from, to, observed), (spots, is_up)): (&Edge, &(Vec<Spot>, bool))| {
        let (mut spots, last) = (spots.clone(), spots.len() - 1);
        // A wire leaves a box on the side that it heads for, and beside any that runs the other way.
        for (end, next) in [(0, spots[1].0), (last, spots[last - 1].0)] {
            let lean = ((next - spots[end].0) / 6.0).clamp(-box_width / 3.0, box_width / 3.0);
            spots[end].0 += lean + if *is_up { 14.0 } else { 0.0 };
        }
        let mut path = markup!("M{:.0} {}", spots[0].0, top(spots[0].1) + BOX_HEIGHT);
        for (at, pair) in spots.windows(2).enumerate() {
            let (y, ends) = (top(pair[1].1), [pair[0].0, pair[1].0]);
            let bend = y - (PITCH - BOX_HEIGHT) / 2.0 - 3.0;
            path += markup!("C{0:.0} {2} {1:.0} {2} {1:.0} {3}", ends[0], ends[1], bend, y - 6.0);
            path += markup!("V{}", if at + 1 < last { y + BOX_HEIGHT } else { y - 2.0 });
        }
        let head = match is_up {
            true => markup!("M{:.0} {}l4 7h-8z", spots[0].0, top(spots[0].1) + BOX_HEIGHT + 1.0),
            false => markup!("M{:.0} {}l4-7h-8z", spots[last].0, top(spots[last].1) - 1.0),
        };
        markup!(
            "<g class='wire{}'><title>{} calls {}{}</title><path d='{}'/><path class='head' d='{}'/></g>",
            (!observed).then_some(" unobserved"),
            names[from],
            names[to],
            (!observed).then_some(", unobserved"),
            path,
            head
        )
    };
    edges.iter().zip(&layout.routes).map(wire).collect()
}

fn legend(has_virtual: bool, has_unobserved: bool) -> Html {
    markup!(
        "<ul class='legend'><li>Chance of a fault: low <span class='ramp' aria-hidden='true'>\
         <i class='heat-0'></i><i class='heat-1'></i><i class='heat-2'></i><i class='heat-3'></i></span> high</li>{}{}</ul>",
        has_virtual
            .then(|| markup!("<li><i class='key-virtual'></i> virtual: played by Soapstone</li>")),
        has_unobserved.then(|| markup!("<li><i class='key-unobserved'></i> unobserved wire</li>"))
    )
}

/// The components and their wires, as the latest probabilities have them.
pub fn map(summary: &Summary) -> Html {
    let components = &summary.architecture.components;
    if components.is_empty() {
        return Html::default();
    }
    let names: Vec<&str> =
        ["Soapstone"].into_iter().chain(components.iter().map(|one| &*one.name)).collect();
    let longest = names.iter().map(|name| columns(name).min(LONGEST)).max().unwrap_or_default();
    let (box_width, edges) = ((longest as f64 * CHARACTER + 22.0).max(136.0), edges(summary));
    let (layout, chances, accused) =
        (Layout::of(names.len(), &edges, box_width), summary.chances(), summary.accused());
    let standings = components.iter().map(|one| standing(summary, one, (&chances, &accused)));
    let standings = [("tester", "sends the samples".into())].into_iter().chain(standings);
    let node = |(at, (class, words)): (usize, (&str, String))| {
        let (name, (middle, row)) = (names[at], layout.nodes[at]);
        markup!(
            "<g class='node {0}' role='img' transform='translate({1:.0} {2})'><title>{3}: {4}</title>\
             <rect x='{5}' width='{6}' height='{7}' rx='8'/><text class='name' y='21'>{8}</text>\
             <text y='37'>{4}</text></g>",
            class,
            middle,
            top(row),
            name,
            words,
            -box_width / 2.0,
            box_width,
            BOX_HEIGHT,
            fitted(name, LONGEST)
        )
    };
    let height =
        top(layout.nodes.iter().map(|spot| spot.1).max().unwrap_or_default()) + BOX_HEIGHT + MARGIN;
    let figure = markup!(
        "<svg class='map' width='{0:.0}' height='{1}' viewBox='0 0 {0:.0} {1}'>{2}{3}</svg>",
        layout.width,
        height,
        wires(&layout, &edges, &names, box_width),
        standings.enumerate().map(node).collect::<Html>()
    );
    let content = markup!(
        "<div class='card{}'>{}{}</div>",
        (layout.width > SMALL[0] || height > SMALL[1]).then_some(" large"),
        scrolling("The components and their wires", figure),
        legend(
            components.iter().any(|one| one.endpoint.is_none()),
            edges.iter().any(|edge| !edge.2)
        )
    );
    section("map", "Architecture", content)
}
