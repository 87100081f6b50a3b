//! [`Catalogue`]: the matrix's graph, with each component's owner and releases, and who may see it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use soapstone_matrix::{ComponentId, Draft, Graph, Wanted};
use soapstone_source::{did_you_mean, excerpt};

use crate::{Component, Refusal, Release, Time};

/// Each is tested at every release below it, and choices multiply.
const MOST_CONFIGURATIONS: usize = 256;
const LONGEST_NAME: usize = 200;

pub(crate) type ShapeId = usize;
/// For each component, the position of one of its releases.
pub(crate) type Versions = Vec<Option<usize>>;

pub(crate) struct Entry {
    pub(crate) declared: Component,
    pub(crate) owner: String,
    /// In the order of their publication.
    pub(crate) releases: Vec<(Time, Arc<Release>)>,
    positions: HashMap<String, usize>,
    pub(crate) shapes: Vec<ShapeId>,
    /// The providers that it no longer needs, each with how many releases it had by then.
    pub(crate) dropped: BTreeMap<String, usize>,
}

/// A configuration without its versions.
pub(crate) struct Shape {
    pub(crate) component: ComponentId,
    pub(crate) providers: Vec<ShapeId>,
    members: Vec<ComponentId>,
}

#[derive(Default)]
pub(crate) struct Catalogue {
    pub(crate) entries: Vec<Entry>,
    pub(crate) shapes: Vec<Shape>,
    graph: Option<Graph>,
    ids: HashMap<String, ComponentId>,
    shape_ids: HashMap<(ComponentId, Vec<ShapeId>), ShapeId>,
    pub(crate) environments: BTreeMap<String, BTreeMap<ComponentId, usize>>,
}

/// How much of a component a team is shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sight {
    Nothing,
    /// It uses one of the team's own.
    Name,
    /// Something that the team may test needs it.
    Releases,
    Results,
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<(), Refusal> {
    let is_plain = name.trim() == name && !name.contains(char::is_control);
    if is_plain && (1..=LONGEST_NAME).contains(&name.len()) {
        return Ok(());
    }
    Err(Refusal::Invalid(format!(
        "{:?} cannot name {what}: a name is one line of 1 to {LONGEST_NAME} bytes, with no space at its ends",
        excerpt(name, 40)
    )))
}

pub(crate) fn unknown<'a>(
    what: String,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Refusal {
    let help = did_you_mean(name, known);
    Refusal::Unknown(if help.is_empty() { what } else { format!("{what}; {help}") })
}

fn is_among(teams: &[String], team: &str) -> bool {
    teams.iter().any(|one| one == team || one == "*")
}

impl Entry {
    pub(crate) fn is_shared_with(&self, team: &str) -> bool {
        self.owner == team || is_among(&self.declared.share, team)
    }

    fn is_offered_to(&self, team: &str) -> bool {
        self.is_shared_with(team) || is_among(&self.declared.users, team)
    }

    pub(crate) fn latest(&self) -> Option<usize> {
        self.releases.len().checked_sub(1)
    }

    pub(crate) fn release(&self, position: usize) -> &Release {
        &self.releases[position].1
    }

    pub(crate) fn position(&self, version: &str) -> Option<usize> {
        self.positions.get(version).copied()
    }

    pub(crate) fn find(&self, version: &str) -> Result<usize, Refusal> {
        self.position(version)
            .ok_or_else(|| {
                let what = format!("`{}` has no version `{version}`", self.declared.name);
                match self.latest() {
                    Some(at) => format!("{what}; its latest is `{}`", self.release(at).version),
                    None => what,
                }
            })
            .map_err(Refusal::Unknown)
    }

    fn redeclare(&mut self, declared: Component) {
        let old = std::mem::replace(&mut self.declared, declared).needs.into_iter().flatten();
        self.dropped.extend(old.map(|need| (need, self.releases.len())));
        for need in self.declared.needs.iter().flatten() {
            self.dropped.remove(need);
        }
    }

    pub(crate) fn publish(&mut self, release: Arc<Release>, time: Time) -> usize {
        self.positions.insert(release.version.clone(), self.releases.len());
        self.releases.push((time, release));
        self.releases.len() - 1
    }
}

impl Shape {
    pub(crate) fn has(&self, component: ComponentId) -> bool {
        self.members.binary_search(&component).is_ok()
    }
}

/// The graph knows one version of each component: releases come and go without changing it.
fn draft(component: &Component) -> Draft {
    let name = |name: &String| Wanted::Name(name.clone());
    let need = |choices: &Vec<String>| match &choices[..] {
        [only] => name(only),
        _ => Wanted::OneOf { one_of: choices.iter().map(name).collect() },
    };
    let needs = component.needs.iter().map(need).collect();
    Draft { name: component.name.clone(), versions: vec!["latest".into()], needs }
}

impl Catalogue {
    pub(crate) fn id(&self, name: &str) -> Option<ComponentId> {
        self.ids.get(name).copied()
    }

    pub(crate) fn name(&self, id: ComponentId) -> &str {
        &self.entries[id].declared.name
    }

    pub(crate) fn label(&self, id: ComponentId, version: usize) -> String {
        format!("{} {}", self.name(id), self.entries[id].release(version).version)
    }

    pub(crate) fn bottom_up(&self) -> &[ComponentId] {
        self.graph.as_ref().map_or(&[], Graph::bottom_up)
    }

    /// The component and all that may need it, providers first.
    pub(crate) fn above(&self, id: ComponentId) -> Vec<ComponentId> {
        let is_above = |&other: &ComponentId| {
            other == id || self.graph.as_ref().is_some_and(|graph| graph.is_below(id, other))
        };
        self.bottom_up().iter().copied().filter(is_above).collect()
    }

    pub(crate) fn sights(&self, team: &str) -> Vec<Sight> {
        let mut sights = vec![Sight::Nothing; self.entries.len()];
        let Some(graph) = &self.graph else { return sights };
        for &id in graph.bottom_up() {
            let mut needs = graph.components[id].needs.iter();
            if self.entries[id].owner == team || needs.any(|&need| sights[need] == Sight::Name) {
                sights[id] = Sight::Name;
            }
        }
        for &id in graph.bottom_up().iter().rev() {
            if self.entries[id].is_shared_with(team) {
                sights[id] = Sight::Results;
            } else if graph.users(id).iter().any(|&user| sights[user] >= Sight::Releases) {
                sights[id] = Sight::Releases;
            }
        }
        sights
    }

    fn no_such(&self, team: &str, name: &str) -> Refusal {
        let sights = self.sights(team);
        let known = (0..sights.len()).filter(|&id| sights[id] > Sight::Nothing);
        unknown(format!("there is no component `{name}`"), name, known.map(|id| self.name(id)))
    }

    /// A component of the graph as the team sees it.
    pub(crate) fn known(&self, team: &str, name: &str) -> Result<ComponentId, Refusal> {
        let is_seen = |&id: &ComponentId| {
            self.entries[id].is_shared_with(team) || self.sights(team)[id] > Sight::Nothing
        };
        self.id(name).filter(is_seen).ok_or_else(|| self.no_such(team, name))
    }

    pub(crate) fn owned(&self, team: &str, name: &str) -> Result<ComponentId, Refusal> {
        let id = self.id(name).ok_or_else(|| self.no_such(team, name))?;
        (self.entries[id].owner == team).then_some(id).ok_or_else(|| {
            Refusal::Forbidden(format!("`{name}` belongs to another team than `{team}`"))
        })
    }

    /// The latest releases, or those that are deployed. No one records where an external component
    /// runs, so it is everywhere at its latest.
    pub(crate) fn versions(&self, environment: Option<&str>) -> Result<Versions, Refusal> {
        let Some(name) = environment else {
            return Ok(self.entries.iter().map(Entry::latest).collect());
        };
        let deployed = self.environments.get(name).ok_or_else(|| {
            let what = format!("no deployment to `{name}` is recorded");
            let close =
                soapstone_source::closest(name, self.environments.keys().map(String::as_str));
            unknown(what, name, close)
        })?;
        let version = |(id, entry): (usize, &Entry)| {
            deployed.get(&id).copied().or(entry.latest().filter(|_| entry.declared.external))
        };
        Ok(self.entries.iter().enumerate().map(version).collect())
    }

    fn check(&self, team: &str, components: &[Component]) -> Result<(), Refusal> {
        let mut names = BTreeSet::new();
        for Component { name, share, users, .. } in components {
            check_name("a component", name)?;
            share.iter().chain(users).try_for_each(|other| check_name("a team", other))?;
            self.id(name).map(|_| self.owned(team, name)).transpose()?;
            if !names.insert(name.as_str()) {
                return Err(Refusal::Invalid(format!("`{name}` is declared twice")));
            }
        }
        for Component { name, needs, .. } in components {
            if needs.iter().any(Vec::is_empty) {
                return Err(Refusal::Invalid(format!("`{name}` needs one of an empty list")));
            }
            let is_unknown =
                |need: &&String| self.id(need).is_none() && !names.contains(need.as_str());
            if let Some(need) = needs.iter().flatten().find(is_unknown) {
                return Err(Refusal::Unknown(format!(
                    "`{name}` needs `{need}`, but {}",
                    self.no_such(team, need)
                )));
            }
            let is_closed = |need: &&String| {
                self.id(need).is_some_and(|id| !self.entries[id].is_offered_to(team))
            };
            if let Some(need) = needs.iter().flatten().find(is_closed) {
                return Err(Refusal::Forbidden(format!(
                    "`{name}` needs `{need}`, whose owner names the team `{team}` in neither `share` nor `users`"
                )));
            }
        }
        Ok(())
    }

    /// Gives the components whose configurations have changed. A refusal changes nothing.
    pub(crate) fn register(
        &mut self,
        team: &str,
        components: &[Component],
    ) -> Result<Vec<ComponentId>, Refusal> {
        self.check(team, components)?;
        let mut all: Vec<&Component> = self.entries.iter().map(|entry| &entry.declared).collect();
        let mut is_changed = vec![false; all.len()];
        for component in components {
            match self.id(&component.name) {
                Some(id) => {
                    (is_changed[id], all[id]) = (all[id].needs != component.needs, component)
                }
                None => {
                    all.push(component);
                    is_changed.push(true);
                }
            }
        }
        let graph = Graph::new(all.into_iter().map(draft).collect()).map_err(|problems| {
            let messages: Vec<String> = problems.into_iter().map(|one| one.message).collect();
            Refusal::Invalid(messages.join("; "))
        })?;
        let mut changed = Vec::new();
        for &id in graph.bottom_up() {
            is_changed[id] |= graph.components[id].needs.iter().any(|&need| is_changed[need]);
            if is_changed[id] {
                let top = soapstone_matrix::Release { component: id, version: 0 };
                let found = graph.configurations(top, &|_| vec![0], MOST_CONFIGURATIONS);
                changed.push((id, found.ok_or_else(|| {
                    Refusal::Invalid(format!(
                        "the choices below `{}` make more than the limit of {MOST_CONFIGURATIONS} configurations",
                        graph.components[id].name
                    ))
                })?));
            }
        }
        for declared in components.iter().cloned() {
            match self.id(&declared.name) {
                Some(id) => self.entries[id].redeclare(declared),
                None => {
                    self.ids.insert(declared.name.clone(), self.entries.len());
                    let (releases, positions, shapes, dropped) = Default::default();
                    self.entries.push(Entry {
                        declared,
                        owner: team.into(),
                        releases,
                        positions,
                        shapes,
                        dropped,
                    });
                }
            }
        }
        for (id, configurations) in &changed {
            let shapes: BTreeSet<_> =
                configurations.iter().filter_map(|one| self.shape(&graph, one)).collect();
            self.entries[*id].shapes = shapes.into_iter().collect();
        }
        self.graph = Some(graph);
        Ok(changed.into_iter().map(|(id, _)| id).collect())
    }

    /// Equal parts of different configurations get the same shape, which is what lets teams share them.
    fn shape(&mut self, graph: &Graph, bottom_up: &[soapstone_matrix::Release]) -> Option<ShapeId> {
        let (mut chosen, mut top) = (vec![None; self.entries.len()], None);
        for component in bottom_up.iter().map(|release| release.component) {
            let needs = graph.components[component].needs.iter();
            let providers: Vec<ShapeId> = needs.filter_map(|&need| chosen[need]).collect();
            let shapes = &mut self.shapes;
            let id = self.shape_ids.entry((component, providers)).or_insert_with_key(
                |(_, providers)| {
                    let below =
                        providers.iter().flat_map(|&one| shapes[one].members.iter().copied());
                    let mut members: Vec<_> = below.chain([component]).collect();
                    members.sort_unstable();
                    members.dedup();
                    shapes.push(Shape { component, providers: providers.clone(), members });
                    shapes.len() - 1
                },
            );
            (chosen[component], top) = (Some(*id), Some(*id));
        }
        top
    }
}
