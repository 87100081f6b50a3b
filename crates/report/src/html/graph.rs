//! [`graph`]: boxes in rows with arrows between them, as SVG.

use super::Html;
use super::layout::{Edge, Layout, Spot};
use super::markup::{columns, fitted, scrolling};
use crate::markup;

const BOX_HEIGHT: f64 = 48.0;
/// From one row to the next.
const PITCH: f64 = 88.0;
const MARGIN: f64 = 4.0;
/// A name's most characters, and the width of one.
const LONGEST: usize = 20;
const CHARACTER: f64 = 8.0;
/// The same for the words below a name.
const MOST_WORDS: usize = 30;
const SMALL_CHARACTER: f64 = 6.0;

pub struct Vertex {
    pub name: String,
    /// The line below the name.
    pub words: String,
    /// A verdict's name gives its colour.
    pub class: &'static str,
    pub link: Option<String>,
}

/// It points down, unless it closes a cycle.
pub struct Arrow {
    pub from: usize,
    pub to: usize,
    pub is_dotted: bool,
    pub title: String,
    pub class: &'static str,
}

fn top(row: usize) -> f64 {
    MARGIN + row as f64 * PITCH
}

fn wire(arrow: &Arrow, (spots, is_up): &(Vec<Spot>, bool), box_width: f64) -> Html {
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
        "<g class='wire{}{}'><title>{}</title><path d='{}'/><path class='head' d='{}'/></g>",
        arrow.is_dotted.then_some(" unobserved"),
        (!arrow.class.is_empty()).then(|| format!(" {}", arrow.class)),
        arrow.title,
        path,
        head
    )
}

fn node(vertex: &Vertex, &(middle, row): &Spot, box_width: f64) -> Html {
    let node = markup!(
        "<g class='node {0}' role='img' transform='translate({1:.0} {2})'><title>{3}: {4}</title>\
         <rect x='{5}' width='{6}' height='{7}' rx='8'/><text class='name' y='21'>{8}</text>\
         <text y='37'>{9}</text></g>",
        vertex.class,
        middle,
        top(row),
        vertex.name,
        vertex.words,
        -box_width / 2.0,
        box_width,
        BOX_HEIGHT,
        fitted(&vertex.name, LONGEST),
        fitted(&vertex.words, MOST_WORDS)
    );
    match &vertex.link {
        Some(link) => markup!("<a href='{}'>{}</a>", link, node),
        None => node,
    }
}

/// The drawing, its width and its height. With `has_head` the first vertex has the top row to itself.
pub(super) fn drawing(vertices: &[Vertex], arrows: &[Arrow], has_head: bool) -> (Html, [f64; 2]) {
    let width = |one: &Vertex| {
        let words = columns(&one.words).min(MOST_WORDS) as f64 * SMALL_CHARACTER;
        (columns(&one.name).min(LONGEST) as f64 * CHARACTER + 22.0).max(words + 10.0)
    };
    let box_width = vertices.iter().map(width).fold(136.0, f64::max);
    let arrows: Vec<&Arrow> = arrows.iter().filter(|one| one.from != one.to).collect();
    let edges: Vec<Edge> = arrows.iter().map(|one| (one.from, one.to, !one.is_dotted)).collect();
    let layout = Layout::of(vertices.len(), &edges, box_width, has_head);
    let mut wires: Vec<_> = arrows.iter().zip(&layout.routes).collect();
    // Arrows share lanes, and one with a colour must not be drawn over.
    wires.sort_by_key(|(arrow, _)| !arrow.class.is_empty());
    let wires = wires.into_iter().map(|(arrow, route)| wire(arrow, route, box_width));
    let nodes = vertices.iter().zip(&layout.nodes).map(|(one, spot)| node(one, spot, box_width));
    let height =
        top(layout.nodes.iter().map(|spot| spot.1).max().unwrap_or_default()) + BOX_HEIGHT + MARGIN;
    let figure = markup!(
        "<svg class='map' width='{0:.0}' height='{1}' viewBox='0 0 {0:.0} {1}'>{2}</svg>",
        layout.width,
        height,
        wires.chain(nodes).collect::<Html>()
    );
    (figure, [layout.width, height])
}

/// Nothing if there are no vertices. It stays readable up to about 150.
pub fn graph(label: &str, vertices: &[Vertex], arrows: &[Arrow]) -> Html {
    match vertices {
        [] => Html::default(),
        _ => scrolling(label, drawing(vertices, arrows, false).0),
    }
}
