//! The architecture as a map, coloured by the chance that each component is faulty.

use std::collections::{BTreeMap, HashMap};

use soapstone_protocol::{ComponentOutline, Suspect, Verdict};

use super::Html;
use super::graph::{Arrow, Vertex, drawing};
use super::layout::Edge;
use super::markup::{scrolling, section};
use crate::blame::{SURE, percent};
use crate::course::Chances;
use crate::{Summary, markup};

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
    let (edges, chances, accused) = (edges(summary), summary.chances(), summary.accused());
    let standings = components.iter().map(|one| standing(summary, one, (&chances, &accused)));
    let standings = [("tester", "sends the samples".into())].into_iter().chain(standings);
    let vertex = |(&name, (class, words)): (&&str, _)| Vertex {
        name: name.into(),
        words,
        class,
        link: None,
    };
    let arrow = |&(from, to, observed): &Edge| {
        let how = if observed { "" } else { ", unobserved" };
        let title = format!("{} calls {}{how}", names[from], names[to]);
        Arrow { from, to, is_dotted: !observed, title, class: "" }
    };
    let vertices: Vec<Vertex> = names.iter().zip(standings).map(vertex).collect();
    let (figure, [width, height]) =
        drawing(&vertices, &edges.iter().map(arrow).collect::<Vec<_>>(), true);
    let content = markup!(
        "<div class='card{}'>{}{}</div>",
        (width > SMALL[0] || height > SMALL[1]).then_some(" large"),
        scrolling("The components and their wires", figure),
        legend(
            components.iter().any(|one| one.endpoint.is_none()),
            edges.iter().any(|edge| !edge.2)
        )
    );
    section("map", "Architecture", content)
}
