//! [`Solver`]: a model as a satisfiability problem, whose solutions are its configurations.
//!
//! Each constraint and each failure has a switch, so that the solver can say which of them clash.

use std::collections::{BTreeMap, HashSet};

use batsat::{Callbacks, Lit, SolverInterface, lbool};

use crate::constraint::{Condition, Constraint, Ranked, Relation};
use crate::graph::{ComponentId, Graph, Need, Release};
use crate::model::Instance;

/// Making a clash minimal takes a solution for each of its members. A larger one is left as it is.
const MOST_MINIMISED: usize = 2000;

#[derive(Default)]
struct Silent;

impl Callbacks for Silent {}

#[derive(Default)]
pub(crate) struct Solver {
    sat: batsat::Solver<Silent>,
    present: Vec<Lit>,
    /// The component that nothing in the configuration needs.
    tops: Vec<Lit>,
    versions: Vec<Vec<Lit>>,
    /// Whether a component directly needs another.
    edges: Vec<BTreeMap<ComponentId, Lit>>,
    /// The constraints' switches, and then the failures'.
    switches: Vec<Lit>,
}

impl Solver {
    pub(crate) fn new(graph: &Graph, constraints: &[Constraint]) -> Self {
        let mut solver = Self::default();
        for component in &graph.components {
            let (present, top) = (solver.fresh(), solver.fresh());
            let versions = solver.one_of(present, component.versions.len());
            solver.clause([!top, present]);
            solver.present.push(present);
            solver.tops.push(top);
            solver.versions.push(versions);
        }
        solver.at_most_one(&solver.tops.clone());
        for (id, component) in graph.components.iter().enumerate() {
            let (mut reasons, mut first) = (BTreeMap::new(), 0);
            for alike in component.versions.chunk_by(|one, next| one.needs == next.needs) {
                let versions = solver.versions[id][first..][..alike.len()].to_vec();
                let applies = solver.any(&versions);
                solver.need(&alike[0].needs, applies, &mut reasons);
                first += alike.len();
            }
            let edges = reasons.into_iter().map(|(used, reasons)| (used, solver.any(&reasons)));
            let edges = edges.collect();
            solver.edges.push(edges);
        }
        for id in 0..graph.components.len() {
            let edges = graph.users(id).iter().filter_map(|&user| solver.edges[user].get(&id));
            let reasons: Vec<Lit> = edges.copied().chain([solver.tops[id]]).collect();
            solver.equate(solver.present[id], &reasons);
        }
        for constraint in constraints {
            let broken = solver.condition(&constraint.broken);
            solver.forbid(&[broken]);
        }
        solver
    }

    fn fresh(&mut self) -> Lit {
        Lit::new(self.sat.new_var_default(), true)
    }

    fn clause(&mut self, literals: impl IntoIterator<Item = Lit>) {
        self.sat.add_clause_reuse(&mut literals.into_iter().collect());
    }

    /// Makes `whole` true exactly when one of `parts` is.
    fn equate(&mut self, whole: Lit, parts: &[Lit]) {
        parts.iter().for_each(|&part| self.clause([!part, whole]));
        self.clause(parts.iter().copied().chain([!whole]));
    }

    fn any(&mut self, parts: &[Lit]) -> Lit {
        if let [only] = parts {
            return *only;
        }
        let whole = self.fresh();
        self.equate(whole, parts);
        whole
    }

    fn all(&mut self, parts: &[Lit]) -> Lit {
        !self.any(&parts.iter().map(|&part| !part).collect::<Vec<_>>())
    }

    fn at_most_one(&mut self, literals: &[Lit]) {
        literals.iter().copied().reduce(|earlier, next| {
            self.clause([!earlier, !next]);
            self.any(&[earlier, next])
        });
    }

    /// New literals, of which exactly one is true if `when` is, and none if not.
    fn one_of(&mut self, when: Lit, count: usize) -> Vec<Lit> {
        let choices: Vec<Lit> = (0..count).map(|_| self.fresh()).collect();
        self.at_most_one(&choices);
        self.equate(when, &choices);
        choices
    }

    fn need(&mut self, need: &Need, when: Lit, reasons: &mut BTreeMap<ComponentId, Vec<Lit>>) {
        match need {
            Need::Component(id) => reasons.entry(*id).or_default().push(when),
            Need::All(parts) => parts.iter().for_each(|part| self.need(part, when, reasons)),
            Need::OneOf(parts) => {
                for (part, chosen) in parts.iter().zip(self.one_of(when, parts.len())) {
                    self.need(part, chosen, reasons);
                }
            }
        }
    }

    fn condition(&mut self, condition: &Condition) -> Lit {
        let mut each = |parts: &[Condition]| -> Vec<Lit> {
            parts.iter().map(|part| self.condition(part)).collect()
        };
        match condition {
            Condition::All(parts) => {
                let parts = each(parts);
                self.all(&parts)
            }
            Condition::Any(parts) => {
                let parts = each(parts);
                self.any(&parts)
            }
            Condition::Present(id) => self.present[*id],
            Condition::Absent(id) => !self.present[*id],
            Condition::Among(id, marks) => {
                let marked = self.versions[*id].iter().zip(marks).filter(|(_, marked)| **marked);
                self.any(&marked.map(|(version, _)| *version).collect::<Vec<_>>())
            }
            Condition::Related(left, relation, right) => self.related(left, *relation, right),
            Condition::Uses { user, used, does } => {
                let edge = self.edges[*user].get(used).copied().unwrap_or_else(|| self.any(&[]));
                self.all(&[self.present[*user], edge ^ !does])
            }
        }
    }

    /// Ladders of "less than" and "more than" keep this linear in the number of versions.
    fn related(&mut self, left: &Ranked, relation: Relation, right: &Ranked) -> Lit {
        let mut by_rank = BTreeMap::<usize, [Vec<Lit>; 2]>::new();
        for (side, ranked) in [left, right].into_iter().enumerate() {
            for (rank, version) in ranked.ranks.iter().zip(&self.versions[ranked.component]) {
                by_rank.entry(*rank).or_default()[side].push(*version);
            }
        }
        let never = self.any(&[]);
        let (mut lower, mut cases) = ([never; 2], Vec::new());
        for versions in by_rank.into_values() {
            let here = versions.map(|versions| self.any(&versions));
            let pairs = [
                (relation.less, [lower[0], here[1]]),
                (relation.equal, here),
                (relation.greater, [here[0], lower[1]]),
            ];
            cases.extend(pairs.iter().filter(|pair| pair.0).map(|(_, both)| self.all(both)));
            lower = [0, 1].map(|side| self.any(&[lower[side], here[side]]));
        }
        self.any(&cases)
    }

    /// Adds a switch that forbids these together.
    pub(crate) fn forbid(&mut self, together: &[Lit]) {
        let switch = self.fresh();
        self.clause(together.iter().chain([&switch]).map(|&literal| !literal));
        self.switches.push(switch);
    }

    /// If it is true, a configuration holds no alternative that one of its components declines.
    pub(crate) fn unanimous(&mut self, graph: &Graph) -> Lit {
        let switch = self.fresh();
        for release in (0..graph.components.len()).flat_map(|id| graph.releases(id)) {
            for other in graph.alternatives(release) {
                let edge = self.edges[release.component][other];
                self.clause([!switch, !self.release(release), !self.present[*other], edge]);
            }
        }
        switch
    }

    pub(crate) fn switches(&self) -> usize {
        self.switches.len()
    }

    pub(crate) fn component(&self, id: ComponentId) -> Lit {
        self.present[id]
    }

    pub(crate) fn top(&self, id: ComponentId) -> Lit {
        self.tops[id]
    }

    pub(crate) fn release(&self, release: Release) -> Lit {
        self.versions[release.component][release.version]
    }

    /// What is true of a configuration exactly when it has this instance.
    pub(crate) fn instance(&self, release: Release, needs: &[Release]) -> Vec<Lit> {
        let edges = self.edges[release.component].iter();
        let edges =
            edges.map(|(used, &edge)| edge ^ needs.iter().all(|need| need.component != *used));
        needs.iter().chain([&release]).map(|&release| self.release(release)).chain(edges).collect()
    }

    /// Whether a configuration has all that is `given`, with these switches on.
    pub(crate) fn fits(&mut self, given: &[Lit], on: &[usize]) -> bool {
        let switches = on.iter().map(|&index| self.switches[index]);
        let assumed: Vec<Lit> = given.iter().copied().chain(switches).collect();
        self.sat.solve_limited(&assumed) == lbool::TRUE
    }

    /// The configuration that last fitted.
    pub(crate) fn found(&self) -> Vec<Instance> {
        let is_true = |literal: &Lit| self.sat.value_lit(*literal) == lbool::TRUE;
        let release = |component: ComponentId| {
            Some(Release { component, version: self.versions[component].iter().position(is_true)? })
        };
        let instance = |own: Release| {
            let edges = self.edges[own.component].iter().filter(|(_, edge)| is_true(edge));
            Instance { release: own, needs: edges.filter_map(|(used, _)| release(*used)).collect() }
        };
        (0..self.present.len()).filter_map(release).map(instance).collect()
    }

    /// A minimal set of these switches that rules out what is `given`; none if it fits.
    pub(crate) fn clash(&mut self, given: &[Lit], on: &[usize]) -> Option<Vec<usize>> {
        let (mut needed, mut doubtful) = (Vec::new(), on.to_vec());
        if self.fits(given, &doubtful) {
            return None;
        }
        self.keep_blamed(&mut doubtful);
        while doubtful.len() <= MOST_MINIMISED
            && let Some(next) = doubtful.pop()
        {
            match self.fits(given, &[&*needed, &*doubtful].concat()) {
                true => needed.push(next),
                false => self.keep_blamed(&mut doubtful),
            }
        }
        needed.append(&mut doubtful);
        needed.sort_unstable();
        Some(needed)
    }

    fn keep_blamed(&self, switches: &mut Vec<usize>) {
        let blamed: HashSet<_> = self.sat.unsat_core().iter().map(Lit::var).collect();
        switches.retain(|&index| blamed.contains(&self.switches[index].var()));
    }
}
