//! [`Layout`]: a directed graph in rows, with callers above their providers and few crossings.
//!
//! An edge that passes a row gets a place of its own there, so that it never runs through a box.

use std::collections::HashMap;

use soapstone_protocol::in_order;

/// The room beside a box, and that of an edge which passes between boxes.
const GAP: f64 = 20.0;
const LANE: f64 = 14.0;
const SWEEPS: usize = 8;

/// From, to, and a kind. The edges of one kind from one node pass a row together.
pub(super) type Edge = (usize, usize, bool);

/// The middle of something, and its row.
pub(super) type Spot = (f64, usize);

pub(super) struct Layout {
    pub(super) nodes: Vec<Spot>,
    /// Each edge's spots from the top down, and whether it points up.
    pub(super) routes: Vec<(Vec<Spot>, bool)>,
    pub(super) width: f64,
}

/// For each edge, whether it closes a cycle.
fn back_edges(count: usize, edges: &[Edge]) -> Vec<bool> {
    let mut outgoing = vec![Vec::new(); count];
    edges.iter().enumerate().rev().for_each(|(at, edge)| outgoing[edge.0].push(at));
    let (mut is_back, mut is_open) = (vec![false; edges.len()], vec![None; count]);
    for root in 0..count {
        let mut path = vec![root];
        while let Some(&node) = path.last() {
            let next = outgoing[node].pop();
            is_open[node] = Some(next.is_some());
            match next.map(|at| (at, is_open[edges[at].1])) {
                None => drop(path.pop()),
                Some((at, None)) => path.push(edges[at].1),
                Some((at, Some(is_open))) => is_back[at] = is_open,
            }
        }
    }
    is_back
}

/// Each node's row: the first with room below all that lead to it.
fn rows(count: usize, downward: &[(usize, usize)], has_head: bool) -> Vec<usize> {
    let widest = if count <= 12 { 4 } else { 6 };
    let (mut row_of, mut filled) = (vec![0; count], vec![0; 2 * count + 1]);
    for node in in_order(count, downward).unwrap_or_default() {
        let above = downward.iter().filter(|edge| edge.1 == node).map(|edge| row_of[edge.0] + 1);
        let highest = above.max().unwrap_or(usize::from(has_head && node > 0));
        row_of[node] = (highest..filled.len()).find(|&row| filled[row] < widest).unwrap_or(highest);
        filled[row_of[node]] += 1;
    }
    row_of
}

/// The middles nearest to those that are wanted, in the same order, at which nothing overlaps and
/// all is within `room`.
fn spread(wanted: &[f64], widths: &[f64], room: f64) -> Vec<f64> {
    let (mut offsets, mut end) = (Vec::new(), 0.0);
    // Each run of things that touch, as the sum of where they want the row to start, and their number.
    let mut runs: Vec<(f64, usize)> = Vec::new();
    let mean = |(sum, count): (f64, usize)| sum / count as f64;
    for (wanted, width) in wanted.iter().zip(widths) {
        offsets.push(end + width / 2.0);
        let mut run = (wanted - end - width / 2.0, 1);
        while let Some(before) = runs.pop_if(|before| mean(*before) > mean(run)) {
            run = (run.0 + before.0, run.1 + before.1);
        }
        runs.push(run);
        end += width;
    }
    let starts = runs.into_iter().flat_map(|run| std::iter::repeat_n(mean(run), run.1));
    starts.zip(offsets).map(|(start, offset)| start.min(room - end).max(0.0) + offset).collect()
}

impl Layout {
    /// With `has_head` the first node has the top row to itself. No edge leads from a node to itself.
    pub(super) fn of(count: usize, edges: &[Edge], box_width: f64, has_head: bool) -> Self {
        let is_back = back_edges(count, edges);
        let turned = |(&(from, to, _), &is_back): (&Edge, &bool)| {
            if is_back { (to, from) } else { (from, to) }
        };
        let downward: Vec<(usize, usize)> = edges.iter().zip(&is_back).map(turned).collect();
        // After the nodes come the lanes.
        let (mut row_of, mut lanes, mut paths) =
            (rows(count, &downward, has_head), HashMap::new(), Vec::new());
        for (at, &(top, bottom)) in downward.iter().enumerate() {
            let passed = (row_of[top] + 1..row_of[bottom]).map(|row| {
                *lanes.entry((top, edges[at].2, is_back[at], row)).or_insert_with(|| {
                    row_of.push(row);
                    row_of.len() - 1
                })
            });
            paths.push([top].into_iter().chain(passed).chain([bottom]).collect::<Vec<usize>>());
        }
        let mut neighbours = vec![[Vec::new(), Vec::new()]; row_of.len()];
        for pair in paths.iter().flat_map(|path| path.windows(2)) {
            if !neighbours[pair[1]][0].contains(&pair[0]) {
                neighbours[pair[1]][0].push(pair[0]);
                neighbours[pair[0]][1].push(pair[1]);
            }
        }
        let mut rows = vec![Vec::new(); row_of.iter().max().map_or(0, |last| last + 1)];
        row_of.iter().enumerate().for_each(|(thing, &row)| rows[row].push(thing));
        let width_of = |&thing: &usize| if thing < count { box_width + GAP } else { LANE };
        // Rows that followed each other freely would drift sideways.
        let room = rows.iter().map(|row| row.iter().map(width_of).sum()).fold(0.0, f64::max);
        let mut middles = vec![room / 2.0; row_of.len()];
        // Each row in turn moves towards the one above it, or on the way back the one below.
        for side in (0..=SWEEPS).map(|sweep| sweep % 2) {
            for step in 0..rows.len() {
                let row = if side == 0 { step } else { rows.len() - 1 - step };
                let mut row: Vec<(f64, usize)> = std::mem::take(&mut rows[row])
                    .into_iter()
                    .map(|thing| match &neighbours[thing][side][..] {
                        [] => (middles[thing], thing),
                        all => (
                            all.iter().map(|&one| middles[one]).sum::<f64>() / all.len() as f64,
                            thing,
                        ),
                    })
                    .collect();
                row.sort_by(|one, other| one.0.total_cmp(&other.0));
                for tied in row.chunk_by_mut(|one, other| one.0 == other.0) {
                    // A lane goes on straight, between the boxes that want its place.
                    tied.sort_by_key(|one| one.1 >= count);
                    let boxes = tied.partition_point(|one| one.1 < count);
                    tied[boxes.div_ceil(2)..].rotate_left(boxes / 2);
                }
                let (wanted, things): (Vec<f64>, Vec<usize>) = row.into_iter().unzip();
                let placed =
                    spread(&wanted, &things.iter().map(width_of).collect::<Vec<_>>(), room);
                things.iter().zip(placed).for_each(|(&thing, middle)| middles[thing] = middle);
                if let Some(&first) = things.first() {
                    rows[row_of[first]] = things;
                }
            }
        }
        let spot = |thing: usize| (middles[thing], row_of[thing]);
        let routes = paths.into_iter().map(|path| path.into_iter().map(spot).collect());
        Self {
            nodes: (0..count).map(spot).collect(),
            routes: routes.zip(is_back).collect(),
            width: room,
        }
    }
}
