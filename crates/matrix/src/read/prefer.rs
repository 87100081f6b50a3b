//! Reads `prefer`: the ranks of components, and of their versions.

use std::collections::{HashMap, HashSet};

use soapstone_source::{Place, Problem, Problems};
use soapstone_yaml::{Data, Yaml};

use crate::graph::{ComponentId, Graph};

pub(super) fn apply(tiers: &[Yaml], graph: &mut Graph, problems: &mut Problems) {
    let (mut ranked, mut seen) = (Vec::new(), HashSet::new());
    for tier in tiers {
        let mut ids = Vec::new();
        for item in tier.one_or_many() {
            let Some((id, place)) = problems.keep(component(item, graph)) else { continue };
            if !seen.insert(id) {
                let name = &graph.components[id].name;
                problems.push(place.error(format!("`prefer` has `{name}` twice")));
            }
            ids.push(id);
        }
        ranked.push(ids);
    }
    graph.rank(&ranked);
}

fn component<'y>(item: &'y Yaml, graph: &mut Graph) -> Result<(ComponentId, &'y Place), Problem> {
    let Data::Map(entries) = &item.data else {
        return Ok((graph.named(item.text("an item of `prefer`")?, &item.place)?, &item.place));
    };
    let [entry] = &**entries else {
        let help = "write a list, as in `prefer: [app, {db: [15, 16]}]`";
        return Err(item.place.error("an item of `prefer` names one component").help(help));
    };
    let (id, mut tiers) = (graph.named(&entry.key, &entry.place)?, HashMap::new());
    for (tied, tier) in entry.value.one_or_many().iter().rev().zip(1..) {
        for version in tied.one_or_many() {
            let name = version.text("a preferred version")?;
            let release = graph.named_release(&entry.key, name, &version.place)?;
            if tiers.insert(release.version, tier).is_some() {
                let message = format!("`prefer` has version `{name}` of `{}` twice", entry.key);
                return Err(version.place.error(message));
            }
        }
    }
    // Those that are not named stand below all that are, the older below the newer.
    let (versions, mut unnamed) = (&mut graph.components[id].versions, 0);
    for (_, version) in versions.iter_mut().enumerate().filter(|(at, _)| !tiers.contains_key(at)) {
        unnamed += 1;
        version.preference = unnamed;
    }
    tiers.into_iter().for_each(|(at, tier): (usize, u32)| versions[at].preference = unnamed + tier);
    Ok((id, &entry.place))
}
