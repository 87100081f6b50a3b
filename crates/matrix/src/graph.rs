//! [`Graph`]: components, their versions, and what each needs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use soapstone_source::{Place, Problem, Problems, did_you_mean};

use crate::recipe::Recipe;

/// Searches recurse once for each component of a configuration.
const MOST_COMPONENTS: usize = 2000;

pub type ComponentId = usize;

/// One version of one component.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Release {
    pub component: ComponentId,
    pub version: usize,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Need {
    Component(ComponentId),
    All(Vec<Need>),
    OneOf(Vec<Need>),
}

#[derive(Debug, Clone)]
pub struct Component {
    pub name: String,
    pub place: Place,
    /// Oldest first.
    pub versions: Vec<Version>,
    /// All that some version may directly need.
    pub needs: Vec<ComponentId>,
    /// Those of them that are no choice.
    pub always: Vec<ComponentId>,
    /// Its element of a preference vector. The first is the most preferred, and ties share one.
    pub rank: usize,
}

#[derive(Debug, Clone)]
pub struct Version {
    pub name: String,
    pub place: Place,
    pub needs: Need,
    pub attributes: BTreeMap<String, String>,
    /// From 1 up; larger is preferred.
    pub preference: u32,
    pub recipe: Arc<Recipe>,
}

/// A component as code gives it, by names.
#[derive(Debug, Clone)]
pub struct Draft {
    pub name: String,
    /// Oldest first.
    pub versions: Vec<String>,
    pub needs: Vec<Wanted>,
}

/// A [`Need`] by names, in the shape that the file gives it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Wanted {
    Name(String),
    List(Vec<Wanted>),
    OneOf {
        #[serde(rename = "oneOf")]
        one_of: Vec<Wanted>,
    },
    AllOf {
        #[serde(rename = "allOf")]
        all_of: Vec<Wanted>,
    },
}

/// Components whose needs are known and have no cycle.
#[derive(Debug, Clone)]
pub struct Graph {
    pub components: Vec<Component>,
    ids: HashMap<String, ComponentId>,
    versions: Vec<HashMap<String, usize>>,
    /// For each version, the components that it may need or do without.
    alternatives: Vec<Vec<Vec<ComponentId>>>,
    users: Vec<Vec<ComponentId>>,
    bottom_up: Vec<ComponentId>,
    below: Vec<Vec<bool>>,
    ranks: usize,
}

impl Need {
    /// Every component that it names.
    pub fn components(&self) -> Vec<ComponentId> {
        match self {
            Self::Component(id) => vec![*id],
            Self::All(parts) | Self::OneOf(parts) => {
                parts.iter().flat_map(Self::components).collect()
            }
        }
    }

    fn has_always(&self, id: ComponentId) -> bool {
        match self {
            Self::Component(own) => *own == id,
            Self::All(parts) => parts.iter().any(|part| part.has_always(id)),
            Self::OneOf(parts) => parts.iter().all(|part| part.has_always(id)),
        }
    }

    fn alternatives(&self) -> Vec<ComponentId> {
        self.components().into_iter().filter(|&id| !self.has_always(id)).collect()
    }

    fn count(&self) -> usize {
        match self {
            Self::Component(_) => 1,
            Self::All(parts) => parts.iter().map(Self::count).fold(1, usize::saturating_mul),
            Self::OneOf(parts) => parts.iter().map(Self::count).fold(0, usize::saturating_add),
        }
    }

    /// Each set of components that meets it, sorted; none if there are more than `most`.
    pub(crate) fn ways(&self, most: usize) -> Option<Vec<Vec<ComponentId>>> {
        (self.count() <= most).then(|| {
            let mut ways = self.expand();
            for way in &mut ways {
                way.sort_unstable();
                way.dedup();
            }
            ways.sort_unstable();
            ways.dedup();
            ways
        })
    }

    fn expand(&self) -> Vec<Vec<ComponentId>> {
        match self {
            Self::Component(id) => vec![vec![*id]],
            Self::OneOf(parts) => parts.iter().flat_map(Self::expand).collect(),
            Self::All(parts) => parts.iter().map(Self::expand).fold(vec![vec![]], |ways, next| {
                let pairs = ways.iter().flat_map(|way| next.iter().map(move |more| [&**way, more]));
                pairs.map(|pair| pair.concat()).collect()
            }),
        }
    }
}

impl Component {
    pub(crate) fn new(name: String, place: Place, versions: Vec<Version>) -> Self {
        let needs: BTreeSet<_> = versions.iter().flat_map(|one| one.needs.components()).collect();
        let is_always = |id: &ComponentId| versions.iter().all(|one| one.needs.has_always(*id));
        let always = needs.iter().copied().filter(is_always).collect();
        Self { name, place, versions, needs: needs.into_iter().collect(), always, rank: 0 }
    }
}

impl Wanted {
    fn resolve(&self, user: &str, ids: &HashMap<&str, ComponentId>) -> Result<Need, Problem> {
        let all = |parts: &[Self]| -> Result<Vec<Need>, Problem> {
            parts.iter().map(|part| part.resolve(user, ids)).collect()
        };
        match self {
            Self::Name(name) => needed(user, name, ids, &Place::default()).map(Need::Component),
            Self::List(parts) | Self::AllOf { all_of: parts } => all(parts).map(Need::All),
            Self::OneOf { one_of } if one_of.is_empty() => {
                Err(Place::default().error(format!("a `oneOf` of `{user}` is empty")))
            }
            Self::OneOf { one_of } => all(one_of).map(Need::OneOf),
        }
    }
}

pub(crate) fn needed(
    user: &str,
    name: &str,
    ids: &HashMap<&str, ComponentId>,
    place: &Place,
) -> Result<ComponentId, Problem> {
    ids.get(name).copied().ok_or_else(|| {
        let message = format!("`{user}` needs `{name}`, but there is no such component");
        place.error(message).help(did_you_mean(name, ids.keys().copied()))
    })
}

pub(crate) fn check_count(components: usize, place: &Place) -> Result<(), Problem> {
    if components <= MOST_COMPONENTS {
        return Ok(());
    }
    Err(place.error(format!("there are {components} components; the limit is {MOST_COMPONENTS}")))
}

impl Graph {
    pub fn new(drafts: Vec<Draft>) -> Result<Self, Problems> {
        let (nowhere, mut problems, mut ids) =
            (Place::default(), Problems::default(), HashMap::new());
        check_count(drafts.len(), &nowhere)?;
        for (id, Draft { name, versions, .. }) in drafts.iter().enumerate() {
            if ids.insert(&**name, id).is_some() {
                problems.push(nowhere.error(format!("`{name}` is given twice")));
            }
            let mut seen = BTreeSet::new();
            for twice in versions.iter().filter(|version| !seen.insert(*version)) {
                problems.push(nowhere.error(format!("`{name}` has version `{twice}` twice")));
            }
        }
        let recipe = Arc::<Recipe>::default();
        let component = |draft: &Draft| {
            let needs = Wanted::List(draft.needs.clone()).resolve(&draft.name, &ids)?;
            let version = |(name, preference): (&String, u32)| Version {
                name: name.clone(),
                place: nowhere.clone(),
                needs: needs.clone(),
                attributes: BTreeMap::new(),
                preference,
                recipe: recipe.clone(),
            };
            // A component with no version yet has its needs all the same.
            let sample = vec![version((&draft.name, 1))];
            let versions = draft.versions.iter().zip(1..).map(version).collect();
            Ok(Component {
                versions,
                ..Component::new(draft.name.clone(), nowhere.clone(), sample)
            })
        };
        let components =
            drafts.iter().filter_map(|draft| problems.keep(component(draft))).collect();
        if problems.errors() > 0 {
            return Err(problems);
        }
        Ok(Self::join(components, &|_, _| nowhere.clone())?)
    }

    /// `place` gives the line on which one component needs another.
    pub(crate) fn join(
        components: Vec<Component>,
        place: &dyn Fn(ComponentId, ComponentId) -> Place,
    ) -> Result<Self, Problem> {
        let count = components.len();
        let bottom_up = needs_first(&components, 0..count).map_err(|cycle| {
            let names: Vec<&str> = cycle.iter().map(|&id| &*components[id].name).collect();
            let closing = place(cycle[cycle.len() - 2], cycle[0]);
            closing.error(format!("there is a cycle: {}", names.join(" needs ")))
        })?;
        let (mut users, mut below) = (vec![Vec::new(); count], vec![Vec::new(); count]);
        for &id in &bottom_up {
            let mut own = vec![false; count];
            for &need in &components[id].needs {
                users[need].push(id);
                if !std::mem::replace(&mut own[need], true) {
                    own.iter_mut().zip(&below[need]).for_each(|(own, theirs)| *own |= theirs);
                }
            }
            below[id] = own;
        }
        let ids = components.iter().map(|one| one.name.clone()).zip(0..).collect();
        let by_name =
            |one: &Component| one.versions.iter().map(|one| one.name.clone()).zip(0..).collect();
        let versions = components.iter().map(by_name).collect();
        let alternatives =
            |one: &Component| one.versions.iter().map(|one| one.needs.alternatives()).collect();
        let alternatives = components.iter().map(alternatives).collect();
        let mut graph =
            Self { components, ids, versions, alternatives, users, bottom_up, below, ranks: 0 };
        graph.rank(&[]);
        Ok(graph)
    }

    /// Ranks these tiers first. The others follow, those nearer to the top before the lower ones.
    pub(crate) fn rank(&mut self, tiers: &[Vec<ComponentId>]) {
        let mut depths = vec![0; self.components.len()];
        for &id in self.bottom_up.iter().rev() {
            depths[id] = self.users[id].iter().map(|&user| depths[user] + 1).max().unwrap_or(0);
        }
        let named: BTreeSet<ComponentId> = tiers.iter().flatten().copied().collect();
        let mut rest: Vec<_> = (0..depths.len()).filter(|id| !named.contains(id)).collect();
        rest.sort_by_key(|&id| depths[id]);
        self.ranks = tiers.len() + rest.len();
        for (rank, tier) in tiers.iter().map(Vec::as_slice).chain(rest.chunks(1)).enumerate() {
            tier.iter().for_each(|&id| self.components[id].rank = rank);
        }
    }

    pub fn component(&self, name: &str) -> Option<ComponentId> {
        self.ids.get(name).copied()
    }

    pub fn release(&self, component: &str, version: &str) -> Option<Release> {
        let component = self.component(component)?;
        Some(Release { component, version: *self.versions[component].get(version)? })
    }

    /// As [`Self::component`], for a name that a user wrote.
    pub fn named(&self, name: &str, place: &Place) -> Result<ComponentId, Problem> {
        self.component(name).ok_or_else(|| {
            let help = did_you_mean(name, self.ids.keys().map(String::as_str));
            place.error(format!("there is no component `{name}`")).help(help)
        })
    }

    /// As [`Self::release`], for names that a user wrote.
    pub fn named_release(
        &self,
        component: &str,
        version: &str,
        place: &Place,
    ) -> Result<Release, Problem> {
        let known = self.versions[self.named(component, place)?].keys().map(String::as_str);
        self.release(component, version).ok_or_else(|| {
            let message = format!("`{component}` has no version `{version}`");
            place.error(message).help(did_you_mean(version, known))
        })
    }

    pub fn releases(&self, component: ComponentId) -> impl Iterator<Item = Release> + use<> {
        let versions = 0..self.components[component].versions.len();
        versions.map(move |version| Release { component, version })
    }

    pub fn version(&self, release: Release) -> &Version {
        &self.components[release.component].versions[release.version]
    }

    pub fn names(&self, release: Release) -> (&str, &str) {
        (&self.components[release.component].name, &self.version(release).name)
    }

    /// Such as `db 16, lam 7`.
    pub fn list(&self, releases: impl IntoIterator<Item = Release>) -> String {
        let named = releases.into_iter().map(|release| self.names(release));
        named.map(|(name, version)| format!("{name} {version}")).collect::<Vec<_>>().join(", ")
    }

    pub fn recipe(&self, release: Release) -> &Recipe {
        &self.version(release).recipe
    }

    pub(crate) fn alternatives(&self, release: Release) -> &[ComponentId] {
        &self.alternatives[release.component][release.version]
    }

    /// Each component after all that it may need.
    pub fn bottom_up(&self) -> &[ComponentId] {
        &self.bottom_up
    }

    /// Whether `upper` may need `lower`, directly or not.
    pub fn is_below(&self, lower: ComponentId, upper: ComponentId) -> bool {
        self.below[upper][lower]
    }

    /// Those that may directly need it.
    pub fn users(&self, id: ComponentId) -> &[ComponentId] {
        &self.users[id]
    }

    /// The preference vector of releases that stand together. The larger is preferred.
    pub fn preference(&self, releases: impl IntoIterator<Item = Release>) -> Vec<u32> {
        let mut vector = vec![0; self.ranks];
        for release in releases {
            vector[self.components[release.component].rank] += self.version(release).preference;
        }
        vector
    }

    /// Every configuration of `top` with the versions that `versions` allows, each bottom up.
    /// None if there are more than `most`.
    pub fn configurations(
        &self,
        top: Release,
        versions: &dyn Fn(ComponentId) -> Vec<usize>,
        most: usize,
    ) -> Option<Vec<Vec<Release>>> {
        // What each has so far, and what it still needs.
        let mut all = BTreeSet::from([(Vec::new(), BTreeSet::from([top.component]))]);
        for &component in self.bottom_up.iter().rev() {
            let wanting: Vec<_> = all.extract_if(.., |one| one.1.contains(&component)).collect();
            let allowed = match component == top.component {
                _ if wanting.is_empty() => continue,
                true => vec![top.version],
                false => versions(component),
            };
            for release in allowed.into_iter().map(|version| Release { component, version }) {
                for way in self.version(release).needs.ways(most)? {
                    for (chosen, needs) in &wanting {
                        let needs = needs.iter().chain(&way).filter(|&&need| need != component);
                        all.insert(([&[release][..], chosen].concat(), needs.copied().collect()));
                    }
                    if all.len() > most {
                        return None;
                    }
                }
            }
        }
        Some(all.into_iter().map(|(chosen, _)| chosen).collect())
    }
}

/// The components in the order given, with each one's needs moved before it. The error is a cycle.
pub(crate) fn needs_first(
    components: &[Component],
    order: impl IntoIterator<Item = ComponentId>,
) -> Result<Vec<ComponentId>, Vec<ComponentId>> {
    let order: Vec<ComponentId> = order.into_iter().collect();
    let mut turns = vec![0; components.len()];
    order.iter().enumerate().for_each(|(turn, &id)| turns[id] = turn);
    let (mut sorted, mut is_done) = (Vec::new(), vec![false; components.len()]);
    for &first in &order {
        let mut path = Vec::from_iter(Some(first).filter(|&id| !is_done[id]));
        while let Some(&last) = path.last() {
            let waiting = components[last].needs.iter().copied().filter(|&need| !is_done[need]);
            let Some(next) = waiting.min_by_key(|&need| turns[need]) else {
                is_done[last] = true;
                sorted.extend(path.pop());
                continue;
            };
            let again = path.iter().position(|&id| id == next);
            path.push(next);
            if let Some(at) = again {
                return Err(path.split_off(at));
            }
        }
    }
    Ok(sorted)
}
