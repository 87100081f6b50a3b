//! Random models, and their configurations by brute force. Nothing here shares the planner's code.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

/// A component and its version.
pub(super) type Pick = (usize, usize);
/// A version, and those that it directly needs.
pub(super) type Built = (Pick, Vec<Pick>);
/// For each component, its version and the components that it directly needs.
pub(super) type Whole = BTreeMap<usize, (usize, BTreeSet<usize>)>;

#[derive(Clone)]
enum Needs {
    One(usize),
    Group(&'static str, Vec<Needs>),
}

enum Rule {
    Present(usize),
    Uses(usize, usize),
    Version(usize, &'static str, usize),
    Versions(usize, &'static str, usize),
    SameVendor(Vec<usize>),
    AtMostOne(Vec<usize>),
    Not(Box<Rule>),
    Joined(Box<Rule>, &'static str, Box<Rule>),
}

pub(super) struct Plain {
    /// By component and version. A component needs only those before it.
    needs: Vec<Vec<Needs>>,
    rules: Vec<Rule>,
    prefer: Vec<usize>,
}

const SIGNS: [&str; 6] = ["==", "!=", "<", "<=", ">", ">="];

fn compare(left: usize, sign: &str, right: usize) -> bool {
    let answers =
        [left == right, left != right, left < right, left <= right, left > right, left >= right];
    answers[SIGNS.iter().position(|one| *one == sign).unwrap()]
}

fn vendor((component, version): Pick) -> usize {
    (component + version / 2) % 2
}

fn some(random: &mut Rng, below: usize, count: usize) -> Vec<usize> {
    random.choose_multiple(0..below, count)
}

fn joined<T>(items: impl IntoIterator<Item = T>, text: impl Fn(T) -> String) -> String {
    items.into_iter().map(text).collect::<Vec<_>>().join(", ")
}

impl Needs {
    fn random(random: &mut Rng, below: usize, word: &'static str, depth: usize) -> Self {
        let count = if word == "oneOf" { 2 } else { random.usize(1..=2) };
        let other = if word == "oneOf" { "allOf" } else { "oneOf" };
        let parts = some(random, below, count).into_iter().map(|id| match random.usize(..3) {
            0 if depth < 2 => Self::random(random, below, other, depth + 1),
            _ => Self::One(id),
        });
        Self::Group(word, parts.collect())
    }

    fn ways(&self) -> BTreeSet<BTreeSet<usize>> {
        match self {
            Self::One(id) => [[*id].into()].into(),
            Self::Group("oneOf", parts) => parts.iter().flat_map(Self::ways).collect(),
            Self::Group(_, parts) => parts.iter().fold([[].into()].into(), |ways, part| {
                ways.iter()
                    .flat_map(|way| part.ways().into_iter().map(move |more| way | &more))
                    .collect()
            }),
        }
    }

    fn text(&self) -> String {
        match self {
            Self::One(id) => format!("c{id}"),
            Self::Group(word, parts) => format!("{{{word}: [{}]}}", joined(parts, Self::text)),
        }
    }
}

impl Rule {
    fn random(random: &mut Rng, needs: &[Vec<Needs>], depth: usize) -> Self {
        let (count, sign) = (needs.len(), SIGNS[random.usize(..6)]);
        let (one, other) = (random.usize(..count), random.usize(..count));
        let used = needs[one][0].ways().into_iter().flatten().next_back();
        let kind = random.usize(..if depth < 2 { 18 } else { 10 });
        let mut part = || Box::new(Self::random(random, needs, depth + 1));
        match (kind, used) {
            (0 | 1, _) => Self::Present(one),
            (2, Some(used)) => Self::Uses(one, used),
            (3 | 4, _) => Self::Versions(one, sign, other),
            (5, _) => Self::SameVendor(some(random, count, 3)),
            (6, _) => Self::AtMostOne(some(random, count, 2)),
            (..10, _) => Self::Version(one, sign, random.usize(..needs[one].len())),
            (10, _) => Self::Not(part()),
            _ => Self::Joined(part(), ["and", "or", "->", "excludes"][kind % 4], part()),
        }
    }

    fn text(&self) -> String {
        match self {
            Self::Present(id) => format!("c{id}"),
            Self::Uses(user, used) => format!("c{user} uses c{used}"),
            Self::Version(id, sign, version) => format!("c{id} {sign} 1.{}", version + 9),
            Self::Versions(id, sign, other) => format!("c{id}.version {sign} c{other}"),
            Self::SameVendor(ids) => format!("same({})", joined(ids, |id| format!("c{id}.vendor"))),
            Self::AtMostOne(ids) => format!("atMostOne({})", joined(ids, |id| format!("c{id}"))),
            Self::Not(rule) => format!("not ({})", rule.text()),
            Self::Joined(left, word, right) => {
                format!("({}) {word} ({})", left.text(), right.text())
            }
        }
    }

    /// Kleene's logic: 0 is false, 2 is true, and 1 is a statement about something absent.
    fn value(&self, whole: &Whole) -> u8 {
        let truth = |holds: Option<bool>| holds.map_or(1, |holds| 2 * u8::from(holds));
        let version = |id: &usize| whole.get(id).map(|own| own.0);
        match self {
            Self::Present(id) => truth(Some(whole.contains_key(id))),
            Self::Uses(user, used) => truth(whole.get(user).map(|own| own.1.contains(used))),
            Self::Version(id, sign, other) => {
                truth(version(id).map(|own| compare(own, sign, *other)))
            }
            Self::Versions(id, sign, other) => {
                truth(version(id).zip(version(other)).map(|(own, other)| compare(own, sign, other)))
            }
            Self::SameVendor(ids) => {
                let vendors: Vec<_> =
                    ids.iter().filter_map(|id| Some(vendor((*id, version(id)?)))).collect();
                let agree = vendors.iter().all(|one| *one == vendors[0]);
                truth(Some(agree).filter(|_| !agree || vendors.len() == ids.len()))
            }
            Self::AtMostOne(ids) => truth(Some(ids.iter().filter_map(version).count() <= 1)),
            Self::Not(rule) => 2 - rule.value(whole),
            Self::Joined(left, word, right) => match (left.value(whole), *word, right.value(whole))
            {
                (left, "and", right) => left.min(right),
                (left, "or", right) => left.max(right),
                (left, "->", right) => (2 - left).max(right),
                (left, _, right) => 2 - left.min(right),
            },
        }
    }
}

impl Plain {
    pub(super) fn random(random: &mut Rng) -> Self {
        let mut needs = Vec::new();
        for id in 0..random.usize(3..=6) {
            let usual = Needs::random(random, id, "allOf", 0);
            let own = |_| match random.usize(..8) {
                0 => Needs::random(random, id, "allOf", 0),
                _ => usual.clone(),
            };
            needs.push((0..1 + (id + usual.ways().len()) % 3).map(own).collect::<Vec<_>>());
        }
        let rules = (0..random.usize(..4)).map(|_| Rule::random(random, &needs, 0)).collect();
        let prefer = some(random, needs.len(), 2);
        Self { needs, rules, prefer }
    }

    pub(super) fn rules(&self) -> Vec<usize> {
        (0..self.rules.len()).collect()
    }

    pub(super) fn text(&self) -> String {
        let mut text = String::from("components:\n");
        for (id, versions) in self.needs.iter().enumerate() {
            text += &format!("  c{id}:\n    versions:\n");
            // The newest is written first, and 1.10 is newer than 1.9.
            for (version, needs) in versions.iter().enumerate().rev() {
                let needs = if id == 0 { "[]".into() } else { needs.text() };
                let (name, vendor) = (version + 9, vendor((id, version)));
                text += &format!(
                    "      1.{name}: {{needs: {needs}, attributes: {{vendor: v{vendor}}}}}\n"
                );
            }
        }
        let prefer = joined(&self.prefer, |id| format!("c{id}"));
        let rules: String =
            self.rules.iter().map(|rule| format!("  - {}\n", rule.text())).collect();
        format!("{text}prefer: [{prefer}]\nconstraints:\n{rules}")
    }

    /// Every configuration, whatever the constraints say.
    pub(super) fn everything(&self) -> Vec<Whole> {
        let mut all = Vec::new();
        for top in 0..self.needs.len() {
            let mut wholes = vec![Whole::new()];
            for id in (0..=top).rev() {
                let (wanting, rest): (Vec<_>, _) = wholes
                    .into_iter()
                    .partition(|whole| id == top || whole.values().any(|own| own.1.contains(&id)));
                wholes = rest;
                for (version, needs) in self.needs[id].iter().enumerate() {
                    for way in if id == 0 { [[].into()].into() } else { needs.ways() } {
                        let with = |whole: &Whole| {
                            whole
                                .clone()
                                .into_iter()
                                .chain([(id, (version, way.clone()))])
                                .collect()
                        };
                        wholes.extend(wanting.iter().map(with));
                    }
                }
            }
            all.append(&mut wholes);
        }
        all
    }

    /// Whether it holds a component that another could have needed, but does not.
    pub(super) fn is_mixed(&self, built: &BTreeSet<Built>) -> bool {
        built.iter().filter(|one| one.0.0 > 0).any(|((id, version), needs)| {
            let mut possible = self.needs[*id][*version].ways().into_iter().flatten();
            possible.any(|other| {
                needs.iter().all(|need| need.0 != other) && built.iter().any(|one| one.0.0 == other)
            })
        })
    }

    pub(super) fn keeps(&self, whole: &Whole, rules: &[usize]) -> bool {
        rules.iter().all(|&rule| self.rules[rule].value(whole) > 0)
    }
}

pub(super) fn instances(whole: &Whole) -> BTreeSet<Built> {
    let pick = |id: &usize| (*id, whole[id].0);
    whole.iter().map(|(id, own)| (pick(id), own.1.iter().map(pick).collect())).collect()
}
