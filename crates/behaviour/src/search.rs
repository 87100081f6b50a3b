//! [`Search`]: finds the cases that reach each goal, and those next to each comparison's flip.
//!
//! It keeps the best run for each purpose. It changes those at random, and where a comparison
//! has come nearer to flipping it solves for the flip, one input at a time.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use bigdecimal::{BigDecimal, Zero};
use serde_json::Value;
use soapstone_source::{Place, Problem, Problems, Severity};

use crate::datum::{Datum, Leaf};
use crate::script::Stop;
use crate::system::{Case, Comparison, GoalId, Input, Port, Role, Run, System};
use crate::value::{around, at, day, decimal, float, position, step};

const MOST_STEPS: usize = 12;
const MOST_GIVEN: usize = 4;
/// The runs that may find nothing new, with every goal reached and without.
const PATIENCE: [usize; 2] = [300, 2_500];
/// A run costs 1, and so do each step and each 500 calls or turns of a loop in a script.
const BUDGET: usize = 250_000;
/// Larger machines get this much for each goal, so that the last is searched as well as the first.
const GOAL_BUDGET: usize = 1_500;
/// The inputs that are tried for one comparison.
const MOST_LEAVES: usize = 40;

type Site = (Port, usize);

/// What a run is kept for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purpose {
    Goal(GoalId),
    /// The nearest that a comparison's operands came, in this order.
    Boundary(Site, Ordering),
    /// The path of a single step.
    Path(Port, BTreeSet<GoalId>),
    /// The machines' states, as a place to go on from.
    States(Vec<usize>),
}

pub(crate) struct Search<'p> {
    pub(crate) system: System<'p>,
    /// By whether it is whole, and its purpose. Each has its distance.
    pub(crate) kept: BTreeMap<(bool, Purpose), (f64, Rc<Run>)>,
    /// The goals that any run has reached, whole or not.
    pub(crate) glimpsed: BTreeSet<GoalId>,
    /// The values of interest that some field could take.
    pub(crate) used: BTreeSet<(String, String)>,
    entries: Vec<Port>,
    promising: VecDeque<(Site, Rc<Run>)>,
    troubles: BTreeMap<Place, Problem>,
    /// The first run that was of use, but held a message that its schema refuses.
    rejected: Option<Problem>,
    goals: usize,
    /// How many runs are kept for their machines' states.
    combinations: usize,
    work: usize,
    stale: usize,
}

/// The left operand less the right. Texts are as far apart as their dates, or their letters.
fn gap(comparison: &Comparison) -> f64 {
    match &comparison.operands {
        [Value::String(left), Value::String(right)] => match (day(left), day(right)) {
            (Some(left), Some(right)) if left != right => (left - right) as f64,
            _ => f64::from(left.cmp(right) as i8),
        },
        operands => match operands.each_ref().map(|own| decimal(own.as_f64()?)) {
            [Some(left), Some(right)] => float(&(left - right)),
            _ => f64::MAX,
        },
    }
}

fn nearest(run: &Run, site: Site) -> Option<&Comparison> {
    let own = run.comparisons.iter().filter(|comparison| comparison.site == site);
    own.min_by(|one, other| gap(one).abs().total_cmp(&gap(other).abs()))
}

pub(crate) fn leaves(case: &Case) -> Vec<&Leaf> {
    case.iter().flat_map(|input| input.data.leaves()).collect()
}

/// The case with another value in one leaf, and if `linked` in those of the same name and value.
pub(crate) fn with(case: &Case, at: usize, text: &str, linked: bool) -> Case {
    let mut case = case.clone();
    set(&mut case, at, text, linked);
    case
}

/// The same, in place.
pub(crate) fn set(case: &mut Case, at: usize, text: &str, linked: bool) {
    let (old, mut count) = (leaves(case)[at].clone(), 0..);
    for input in case {
        input.data.visit(&mut |datum| {
            if let Datum::Leaf(leaf) = datum
                && (count.next() == Some(at)
                    || linked && leaf.name == old.name && leaf.text == old.text)
                && leaf.kind.check_as_spelt(text).is_ok()
            {
                leaf.text = text.into();
            }
        });
    }
}

impl<'p> Search<'p> {
    pub(crate) fn new(system: System<'p>) -> Self {
        let (kept, glimpsed, used, entries, promising, troubles) = Default::default();
        Self {
            goals: system.machines.iter().flatten().map(|one| one.chart.goals.len()).sum(),
            system,
            kept,
            glimpsed,
            used,
            entries,
            promising,
            troubles,
            rejected: None,
            combinations: 0,
            work: 0,
            stale: 0,
        }
    }

    pub(crate) fn is_spent(&self) -> bool {
        let machines = self.system.machines.iter().flatten();
        let polls: usize = machines.map(|machine| machine.scripts.polls()).sum();
        self.work + 20 * polls > BUDGET.max(GOAL_BUDGET * self.goals)
    }

    fn is_covered(&self) -> bool {
        let whole = self.kept.range((true, Purpose::Goal((0, 0)))..);
        whole.take_while(|(key, _)| matches!(key.1, Purpose::Goal(_))).count() == self.goals
    }

    /// Starts with the operations that no machine calls, and adds the others only if goals remain.
    pub(crate) fn cover(&mut self) -> Result<(), Problem> {
        let (system, mut ports) = (&self.system, [Vec::new(), Vec::new()]);
        let charts = || system.machines.iter().map(|machine| Some(machine.as_ref()?.chart));
        for (component, (own, chart)) in system.project.components.iter().zip(charts()).enumerate()
        {
            for (at, operation) in own.operations.iter().enumerate().filter(|_| !own.is_virtual()) {
                let is_first = own.operations.iter().position(|other| other.name == operation.name)
                    == Some(at);
                let is_state = system.state_ports(component).contains(&Some((component, at)));
                if is_first && !is_state && chart.is_some_and(|chart| chart.hears(&operation.name))
                {
                    let call = (component, operation.name.to_string());
                    let is_inner = charts().flatten().any(|chart| chart.calls.contains(&call));
                    ports[usize::from(is_inner)].push((component, at));
                }
            }
        }
        for ports in ports.into_iter().filter(|ports| !ports.is_empty()) {
            if !self.entries.is_empty() && self.is_covered() {
                break;
            }
            self.entries.extend(&ports);
            self.explore(&ports)?;
        }
        self.shorten()
    }

    fn explore(&mut self, ports: &[Port]) -> Result<(), Problem> {
        for &port in ports.iter().cycle().take(8 * ports.len()) {
            if let Some(case) = self.fresh(port).filter(|_| !self.is_spent()) {
                self.consider(case)?;
            }
        }
        self.stale = 0;
        while !self.is_spent() {
            if let Some((site, run)) = self.promising.pop_front() {
                self.steer(site, &run)?;
                continue;
            }
            if self.stale > PATIENCE[1] || self.stale > PATIENCE[0] && self.is_covered() {
                break;
            }
            self.stale += 1;
            if let Some(case) = self.mutant() {
                self.consider(case)?;
            }
        }
        Ok(())
    }

    /// Drops the inputs that a kept run can do without.
    fn shorten(&mut self) -> Result<(), Problem> {
        for key in Vec::from_iter(self.kept.keys().filter(|key| key.0).cloned()) {
            for at in (0..self.kept[&key].1.case.len()).rev() {
                let mut case = self.kept[&key].1.case.clone();
                if at < case.len() && self.may_drop(&case, at) && !self.is_spent() {
                    case.remove(at);
                    self.consider(case)?;
                }
            }
        }
        Ok(())
    }

    /// A case keeps one step, and one state for each component that has any.
    fn may_drop(&self, case: &Case, at: usize) -> bool {
        let Input { role, port, .. } = case[at];
        case.iter()
            .filter(|own| own.role == role && (role == Role::Step || own.port == port))
            .count()
            > 1
    }

    fn trouble(&mut self, problem: Problem) {
        self.troubles.entry(problem.place.clone()).or_insert(problem);
    }

    fn draw(&mut self, role: Role, port: Port) -> Option<Input> {
        self.system.draw(role, port).map_err(|problem| self.trouble(problem)).ok()
    }

    fn fresh(&mut self, port: Port) -> Option<Case> {
        self.system.drawer.in_play.clear();
        let mut case = Vec::new();
        for component in 0..self.system.machines.len() {
            case.extend(
                self.system.state_ports(component)[0].and_then(|set| self.draw(Role::Given, set)),
            );
        }
        case.push(self.draw(Role::Step, port)?);
        Some(case)
    }

    fn mutant(&mut self) -> Option<Case> {
        let drawer = &mut self.system.drawer;
        let port = drawer.pick(&self.entries)?;
        let parent = self.kept.values().nth(drawer.below(self.kept.len()));
        let Some((_, parent)) = parent.filter(|_| drawer.below(10) > 0) else {
            return self.fresh(port);
        };
        let mut case = parent.case.clone();
        drawer.in_play = leaves(&case).into_iter().chain(&parent.outputs).cloned().collect();
        for _ in 0..1 + self.system.drawer.below(3) {
            self.mutate(&mut case);
        }
        Some(case)
    }

    fn mutate(&mut self, case: &mut Case) -> Option<()> {
        let drawer = &mut self.system.drawer;
        let (at, port) = (drawer.below(case.len()), drawer.pick(&self.entries)?);
        let own = case[at].clone();
        let count = |role: Role| case.iter().filter(|input| input.role == role).count();
        let has_room = count(Role::Step) < MOST_STEPS;
        match drawer.below(14) {
            0..3 if has_room => case.push(self.draw(Role::Step, port)?),
            3 if has_room => case.insert(at, self.draw(Role::Step, port)?),
            4 if has_room && own.role == Role::Step => case.insert(at, own),
            4 if own.role == Role::Given && count(Role::Given) < MOST_GIVEN => {
                case.push(self.draw(own.role, own.port)?)
            }
            5 | 6 => case[at] = self.draw(own.role, own.port)?,
            7 => drop(self.may_drop(case, at).then(|| case.remove(at))),
            8 => case[at].data.visit(&mut |datum| match datum {
                Datum::List(items) if drawer.rng.bool() => items.extend(drawer.pick(items)),
                Datum::List(items) if drawer.rng.bool() => drop(items.pop()),
                _ => {}
            }),
            _ => {
                let all = leaves(case);
                let at = drawer.below(all.len());
                let text = drawer.value(&all.get(at)?.name, &all[at].kind)?;
                set(case, at, &text, drawer.rng.bool());
            }
        }
        Some(())
    }

    /// Changes each input in turn to the value at which the comparison should flip.
    fn steer(&mut self, site: Site, run: &Run) -> Result<(), Problem> {
        let (Some(comparison), all) = (nearest(run, site), leaves(&run.case)) else {
            return Ok(());
        };
        let first = self.system.drawer.below(all.len());
        for at in (0..all.len().min(MOST_LEAVES)).map(|turn| (first + turn) % all.len()) {
            let leaf = all[at];
            let mut texts = substitutes(leaf, comparison);
            texts.extend(self.solve(&run.case, at, comparison)?);
            texts.retain(|text| *text != leaf.text && leaf.kind.check_as_spelt(text).is_ok());
            let has_twin =
                all.iter().filter(|own| own.name == leaf.name && own.text == leaf.text).count() > 1;
            for text in texts {
                for linked in [true, false].into_iter().take(1 + usize::from(has_twin)) {
                    if !self.is_spent() {
                        self.consider(with(&run.case, at, &text, linked))?;
                    }
                }
            }
        }
        Ok(())
    }

    /// The secant method: how far one small change moves the gap tells where the gap is nil.
    fn solve(
        &mut self,
        case: &Case,
        leaf: usize,
        comparison: &Comparison,
    ) -> Result<Vec<String>, Problem> {
        let Leaf { kind, text, .. } = leaves(case)[leaf];
        let (Some(here), Some(before)) = (position(kind, text), decimal(gap(comparison))) else {
            return Ok(Vec::new());
        };
        let far = before.abs().round(0) + BigDecimal::from(1);
        for change in [step(kind), -step(kind), far.clone(), -far] {
            let Some(probe) = at(kind, &(&here + &change), text).filter(|_| !self.is_spent())
            else {
                continue;
            };
            let run = self.consider(with(case, leaf, &probe, false))?;
            let after = nearest(&run, comparison.site).and_then(|after| decimal(gap(after)));
            if let Some(moved) = after.map(|after| after - &before).filter(|moved| !moved.is_zero())
            {
                let root = decimal(float(&(before * change)) / float(&moved));
                return Ok(root.map_or(Vec::new(), |way| around(kind, &(here - way), text)));
            }
        }
        Ok(Vec::new())
    }

    pub(crate) fn run(&mut self, case: Case) -> Result<Run, Problem> {
        let (run, stop) = self.system.run(case);
        self.work += 1 + run.path.len();
        match stop {
            Some(Stop::Limit(problem)) => return Err(problem),
            Some(Stop::Failed(problem)) => self.trouble(problem),
            Some(Stop::Unusable) | None => {}
        }
        Ok(run)
    }

    /// Runs a case, and keeps it for each purpose that it serves best.
    fn consider(&mut self, case: Case) -> Result<Rc<Run>, Problem> {
        let run = Rc::new(self.run(case)?);
        self.glimpsed.extend(&run.goals);
        let mut purposes = vec![(Purpose::States(run.states.clone()), 0.0)];
        purposes.extend(run.goals.iter().map(|&goal| (Purpose::Goal(goal), 0.0)));
        if let [(port, goals)] = &run.path[..] {
            purposes.push((Purpose::Path(*port, goals.clone()), 0.0));
        }
        for (comparison, gap) in run.comparisons.iter().map(|own| (own, gap(own))) {
            let side = gap.partial_cmp(&0.0).unwrap_or(Ordering::Greater);
            purposes.push((Purpose::Boundary(comparison.site, side), gap.abs()));
        }
        let mut is_valid = None;
        for (purpose, distance) in purposes {
            let key = (run.is_whole, purpose);
            let old = self.kept.get(&key).map(|(distance, run)| (*distance, run.case.len()));
            if old.is_some_and(|old| old <= (distance, run.case.len())) {
                continue;
            }
            // Each machine multiplies the combinations, so that new ones would never stop coming.
            let is_combination = old.is_none() && matches!(key.1, Purpose::States(_));
            if is_combination && self.combinations > self.goals && self.is_covered() {
                continue;
            }
            // A scenario from the outside is worth more than a better one that starts inside.
            if old.is_some() && self.starts_inside(&run) && !self.starts_inside(&self.kept[&key].1)
            {
                continue;
            }
            let validate = || self.system.validate(&run);
            if run.is_whole && is_valid.get_or_insert_with(validate).is_err() {
                break;
            }
            if old.is_none_or(|old| distance < old.0) {
                self.stale = if old.is_none() { 0 } else { self.stale / 2 };
                if let Purpose::Boundary(site, _) = key.1 {
                    self.promising
                        .retain(|(known, own)| (*known, own.is_whole) != (site, run.is_whole));
                    self.promising.push_back((site, run.clone()));
                }
            }
            self.combinations += usize::from(is_combination);
            self.kept.insert(key, (distance, run.clone()));
        }
        if let Some(Err(problem)) = is_valid {
            self.rejected.get_or_insert(problem);
        }
        Ok(run)
    }

    /// Whether one of its steps is a call that some machine makes.
    pub(crate) fn starts_inside(&self, run: &Run) -> bool {
        let calls =
            || self.system.machines.iter().flatten().flat_map(|machine| &machine.chart.calls);
        run.path.iter().any(|&(port, _)| {
            calls().any(|(component, name)| {
                *component == port.0 && **name == *self.system.operation(port).name
            })
        })
    }

    pub(crate) fn warnings(&self) -> Problems {
        let mut warnings = Problems::default();
        let rejected = self.rejected.iter().filter(|_| !self.is_covered());
        warnings.extend(self.troubles.values().chain(rejected).map(|problem| {
            let help =
                problem.help.clone().unwrap_or("the inputs that lead here were left out".into());
            Problem { severity: Severity::Warning, ..problem.clone() }.help(help)
        }));
        let machines = self.system.machines.iter().zip(&self.system.project.components);
        let machines = machines.filter_map(|(machine, own)| Some((machine.as_ref()?.chart, own)));
        for (at, (chart, own)) in machines.enumerate() {
            for (field, text, place) in &chart.listed {
                if !self.used.contains(&(field.clone(), text.clone())) {
                    warnings.push(
                        place.warning(format!("no input named `{field}` can have this value")),
                    );
                }
            }
            for operation in own.state.iter().flatten().filter(|own| !chart.hears(&own.name)) {
                let message =
                    format!("no transition takes `{}`, so no scenario uses it", operation.name);
                warnings.push(chart.place.warning(message));
            }
            let mut ends =
                self.kept.iter().filter(|(key, _)| key.0).map(|(_, (_, run))| run.states[at]);
            let first = ends.next();
            if !own.stateful && !own.is_virtual() && ends.any(|end| Some(end) != first) {
                let message = format!(
                    "scenarios leave `{}` in different states, and nothing resets it",
                    own.name
                );
                warnings.push(own.place.warning(message).help("give it `state: {reset: ...}`"));
            }
            if at == 0 && self.is_spent() {
                warnings.push(
                    chart
                        .place
                        .warning("the search ended early: it has used up its budget of work"),
                );
            }
        }
        warnings
    }
}

/// The leaf's text with one operand in the place of the other, or as much longer as the gap says.
fn substitutes(leaf: &Leaf, comparison: &Comparison) -> Vec<String> {
    let (text, gap) = (&leaf.text, gap(comparison));
    let operands = comparison
        .operands
        .each_ref()
        .map(|own| own.as_str().map_or(own.to_string(), String::from));
    let mut found = Vec::new();
    for (own, other) in [(&operands[0], &operands[1]), (&operands[1], &operands[0])] {
        if text.eq_ignore_ascii_case(own) {
            found.push(other.clone());
        } else if let Some((before, after)) =
            text.rsplit_once(own).filter(|_| comparison.operands[0].is_string())
        {
            found.extend([text.replacen(own, other, 1), format!("{before}{other}{after}")]);
        }
        if *own == text.chars().count().to_string()
            && position(&leaf.kind, text).is_none()
            && gap.abs() < 2000.0
        {
            let lengths =
                other.parse().into_iter().flat_map(|own: usize| own.saturating_sub(1)..=own + 1);
            let letters =
                || text.chars().chain(std::iter::repeat(text.chars().last().unwrap_or('a')));
            found.extend(lengths.map(|length| letters().take(length).collect()));
        }
    }
    found.dedup();
    found
}
