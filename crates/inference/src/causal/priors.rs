//! How suspect each element is before any verdict: by its size, by what has changed, and by history.

use soapstone_protocol::Group;

use crate::tree::Element;
use crate::{Hints, Model, Network};

/// How many components are expected to hold a defect, and how many of those that have changed.
const DEFECTIVE: f64 = 1.5;
/// What is left of the others' priors when some have changed.
const UNCHANGED: f64 = 0.25;
/// The chance that a port of a defective component may hold the defect, and how many kinds then do.
const PORT: f64 = 0.7;
const KINDS: f64 = 1.0;

pub(super) fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (sum > 0.0).then(|| sum / count)
}

/// Each element's chance of holding a defect, if its parent does.
pub(crate) fn priors(model: &Model, network: &Network, hints: &Hints) -> Vec<f64> {
    let (tree, mut given) = (&network.tree, vec![(0.0, 0.0); model.kinds.len()]);
    for sample in 0..model.samples() {
        for (prior, token) in model
            .span(sample)
            .zip(&model.class(sample).tokens)
            .filter_map(|(at, token)| Some((model.prior(at)?, token)))
        {
            let (sum, count) = &mut given[token.kind as usize];
            (*sum, *count) = (*sum + prior, *count + 1.0);
        }
    }
    let usual =
        mean(given.iter().filter(|(_, count)| *count > 0.0).map(|(sum, count)| sum / count));
    // How suspect each kind is beside an ordinary one, and each element beside one such kind.
    let (mut sizes, mut has_failed) =
        (vec![0.0; tree.elements.len()], vec![false; tree.elements.len()]);
    for (kind, (sum, count)) in given.into_iter().enumerate() {
        let size =
            usual.filter(|_| count > 0.0).map_or(1.0, |usual| (sum / count / usual).max(0.01));
        tree.path(kind).for_each(|element| sizes[element] += size);
        tree.path(kind).for_each(|element| {
            has_failed[element] |= hints.failed.contains(&tree.elements[kind].name)
        });
    }
    let is_changed = |at: &usize| hints.changed.contains(&tree.elements[*at].name);
    let components =
        || (0..sizes.len()).filter(|&at| tree.elements[at].group == Some(Group::Components));
    let weight = |at: usize| f64::powf(sizes[at], 0.7);
    let (all, changed): (f64, f64) =
        (components().map(weight).sum(), components().filter(is_changed).map(weight).sum());
    let prior = |(at, element): (usize, &Element)| {
        let prior = match element.group? {
            Group::Types => (KINDS / PORT * sizes[at] / sizes[tree.component(at)]).min(0.8),
            Group::Ports => PORT,
            Group::Components if is_changed(&at) => (DEFECTIVE * weight(at) / changed).min(0.8),
            Group::Components => {
                (DEFECTIVE * weight(at) / all).min(0.5)
                    * if changed > 0.0 { UNCHANGED } else { 1.0 }
            }
        };
        Some(if has_failed[at] { prior.max(0.5) } else { prior })
    };
    tree.elements.iter().enumerate().filter_map(prior).collect()
}
