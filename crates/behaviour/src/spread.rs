//! Adds varied samples to each path, since faults also hide in values that no machine mentions.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bigdecimal::{Signed, Zero};
use soapstone_source::Problem;

use crate::datum::Leaf;
use crate::search::{Purpose, Search, leaves, set, with};
use crate::system::{Case, Role, Run};
use crate::value::{is_date, position};

/// The varied samples of a path with one step. One with more steps has that many times fewer.
const SPREAD: usize = 20;
/// How many may be drawn for each that is kept.
const SURPLUS: usize = 30;
/// The paths of single steps that are kept beside those that a goal needs.
const MOST_PATHS: usize = 200;
/// The edges of a field that each path tries, and the samples that it tries each on.
const MOST_EDGES: usize = 6;
const TRIES: usize = 10;

/// What sets a value apart: a number's sign, size and fraction, a date's month, a text's length,
/// and the digit that a code starts with.
fn traits(leaf: &Leaf) -> [String; 2] {
    let Leaf { name, kind, text } = leaf;
    let own = match position(kind, text) {
        Some(_) if is_date(kind) => [text[..4].into(), text[4..7].into()],
        Some(number) => {
            let size = (number.is_negative(), number.order_of_magnitude());
            [format!("{size:?}"), format!("{size:?} {}", number.is_integer())]
        }
        None if !kind.enumeration.is_empty() => [text.clone(), String::new()],
        None => [
            format!("{:?}", text.chars().next().filter(char::is_ascii_digit)),
            (text.len() / 4).to_string(),
        ],
    };
    own.map(|own| format!("{name} {own}"))
}

/// The runs of each path: first those that the search kept, and then the spread.
pub(crate) fn spread(search: &mut Search<'_>) -> Result<Vec<Vec<Rc<Run>>>, Problem> {
    let mut paths = BTreeMap::<_, Vec<Rc<Run>>>::new();
    for ((_, purpose), (_, run)) in search.kept.iter().filter(|((is_whole, _), _)| *is_whole) {
        let key = (run.path.len(), run.path.clone());
        let is_wanted = match purpose {
            Purpose::Goal(_) => true,
            _ if paths.contains_key(&key) => !matches!(purpose, Purpose::States(_)),
            Purpose::Boundary(..) => !search.starts_inside(run),
            Purpose::Path(..) => !search.starts_inside(run) && paths.len() < MOST_PATHS,
            Purpose::States(_) => false,
        };
        if is_wanted {
            paths.entry(key).or_default().push(run.clone());
        }
    }
    paths.into_values().map(|runs| widen(search, runs)).collect()
}

fn follow(search: &mut Search<'_>, case: Case, like: &Run) -> Result<Option<Rc<Run>>, Problem> {
    let run = (!search.is_spent()).then(|| search.run(case)).transpose()?;
    Ok(run.filter(|run| run.is_whole && run.path == like.path).map(Rc::new))
}

fn widen(search: &mut Search<'_>, mut kept: Vec<Rc<Run>>) -> Result<Vec<Rc<Run>>, Problem> {
    let (first, mut pool) = (kept[0].clone(), kept.clone());
    let wanted = SPREAD.div_ceil(first.path.len());
    for _ in 0..wanted * SURPLUS {
        let has_room = pool.len() < wanted * 10 && !search.is_spent();
        let Some(parent) = search.system.drawer.pick(&pool).filter(|_| has_room) else { break };
        let mut case = parent.case.clone();
        // Another choice of optional fields is another shape of scenario, so it is rare.
        if search.system.drawer.below(10) == 0
            && let Some(step) = case.iter_mut().rfind(|input| input.role == Role::Step)
            && let Ok(other) = search.system.draw(step.role, step.port)
        {
            *step = other;
        }
        let drawer = &mut search.system.drawer;
        let changes = [4, 4, 2, 1][drawer.below(4)];
        for (at, kind) in
            Vec::from_iter(leaves(&case).iter().map(|leaf| leaf.kind.clone())).iter().enumerate()
        {
            if let Some(text) = drawer.varied(kind).filter(|_| drawer.below(5) < changes) {
                set(&mut case, at, &text, true);
            }
        }
        pool.extend(follow(search, case, &first)?);
    }
    let fields = pool.iter().flat_map(|run| leaves(&run.case));
    let fields: BTreeMap<_, _> =
        fields.map(|leaf| (leaf.name.clone(), leaf.kind.clone())).collect();
    for (name, kind) in fields {
        let mut texts = search.system.drawer.listed(&name, &kind);
        search.used.extend(texts.iter().map(|text| (name.to_string(), text.clone())));
        texts.extend(search.system.drawer.stock(&kind).edges.iter().take(MOST_EDGES).cloned());
        for text in texts {
            let has_it = |run: &Rc<Run>| {
                leaves(&run.case).iter().any(|leaf| leaf.name == name && leaf.text == text)
            };
            for parent in pool.iter().rev().take(if kept.iter().any(has_it) { 0 } else { TRIES }) {
                let Some(at) = leaves(&parent.case).iter().rposition(|leaf| leaf.name == name)
                else {
                    continue;
                };
                let run = follow(search, with(&parent.case, at, &text, true), &first)?;
                if let Some(run) = run.filter(|run| search.system.validate(run).is_ok()) {
                    kept.push(run);
                    break;
                }
            }
        }
    }
    let traits = |run: &Run| BTreeSet::from_iter(leaves(&run.case).into_iter().flat_map(traits));
    // A zero hides most faults in the values beside it, and the edges have their own samples.
    let zeros = |run: &Rc<Run>| {
        let positions =
            leaves(&run.case).into_iter().filter_map(|leaf| position(&leaf.kind, &leaf.text));
        positions.filter(Zero::is_zero).count()
    };
    let (fewest, mut seen) = (pool.iter().map(zeros).min(), BTreeSet::new());
    pool.retain(|run| Some(zeros(run)) == fewest);
    let mut pool: Vec<_> = pool.into_iter().map(|run| (traits(&run), run)).collect();
    for _ in 0..wanted {
        let news = |at: &usize| pool[*at].0.difference(&seen).count();
        let Some(best) = (0..pool.len()).max_by_key(news).filter(|best| news(best) > 0) else {
            break;
        };
        let (traits, run) = pool.swap_remove(best);
        if search.system.validate(&run).is_ok() {
            seen.extend(traits);
            kept.push(run);
        }
    }
    Ok(kept)
}
