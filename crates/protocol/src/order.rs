//! Orders things that come after each other: the interactions of a sample, and chained scenarios.
//!
//! An edge leads from the earlier to the later. An error is one of the things on a cycle.

use std::collections::{BTreeMap, BTreeSet};

/// `0..count`, each after those that it must follow, and otherwise as early as it can be.
pub fn in_order(count: usize, edges: &[(usize, usize)]) -> Result<Vec<usize>, usize> {
    let (mut awaited, mut later) = (vec![0; count], vec![Vec::new(); count]);
    for &(from, to) in edges {
        awaited[to] += 1;
        later[from].push(to);
    }
    let (mut ready, mut order): (BTreeSet<usize>, _) =
        ((0..count).filter(|&at| awaited[at] == 0).collect(), Vec::new());
    while let Some(next) = ready.pop_first() {
        order.push(next);
        for &to in &later[next] {
            awaited[to] -= 1;
            ready.extend((awaited[to] == 0).then_some(to));
        }
    }
    // Each that is left waits for another that is, so going back far enough ends on a cycle.
    let earlier: BTreeMap<usize, usize> =
        edges.iter().filter(|edge| awaited[edge.0] > 0).map(|&(from, to)| (to, from)).collect();
    earlier
        .keys()
        .next()
        .map_or(Ok(order), |&stuck| Err((0..count).fold(stuck, |at, _| earlier[&at])))
}

/// The groups that edges join, each in order.
pub fn chains(count: usize, edges: &[(usize, usize)]) -> Result<Vec<Vec<usize>>, usize> {
    let mut neighbours = vec![Vec::new(); count];
    edges
        .iter()
        .flat_map(|&(from, to)| [(from, to), (to, from)])
        .for_each(|(one, other)| neighbours[one].push(other));
    let (mut chain_of, mut chains) = (vec![None; count], Vec::<Vec<usize>>::new());
    for next in in_order(count, edges)?.into_iter().filter(|&at| !neighbours[at].is_empty()) {
        let (chain, mut pending) = (chain_of[next].unwrap_or(chains.len()), vec![next]);
        while let Some(at) = pending.pop() {
            if chain_of[at].replace(chain).is_none() {
                pending.extend(&neighbours[at]);
            }
        }
        chains.resize(chains.len().max(chain + 1), Vec::new());
        chains[chain].push(next);
    }
    Ok(chains)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chains_keep_their_order_and_a_cycle_is_named() {
        assert_eq!(
            chains(7, &[(3, 0), (3, 5), (6, 2), (1, 5)]),
            Ok(vec![vec![1, 3, 0, 5], vec![6, 2]])
        );
        assert!(matches!(chains(4, &[(2, 3), (3, 2), (3, 0)]), Err(2 | 3)));
    }
}
