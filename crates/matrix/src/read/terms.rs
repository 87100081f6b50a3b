//! What the names and comparisons of a constraint mean: a [`Term`] has a value for each version, and
//! a [`Truth`] says when a statement holds and when it fails.

use std::collections::BTreeSet;
use std::ops::Not;

use soapstone_source::{Place, Problem, did_you_mean};

use super::tokens::Token;
use crate::age::{Age, are_numbered};
use crate::constraint::{Condition, Ranked, Relation};
use crate::graph::{ComponentId, Graph, Version};

/// With a component absent, a statement may do neither.
pub(super) struct Truth {
    holds: Condition,
    pub(super) fails: Condition,
}

/// A component's version, or one of its attributes.
#[derive(Clone)]
pub(super) struct Term<'g> {
    component: ComponentId,
    attribute: Option<&'g str>,
    values: Vec<&'g str>,
    /// It counts only where this component directly needs it.
    user: Option<ComponentId>,
}

#[derive(Clone, Copy)]
pub(super) struct Scope<'g> {
    pub(super) graph: &'g Graph,
    pub(super) place: &'g Place,
}

impl Not for Truth {
    type Output = Self;

    fn not(self) -> Self {
        Self { holds: self.fails, fails: self.holds }
    }
}

impl Truth {
    pub(super) fn all(parts: Vec<Self>) -> Self {
        let parts = match <[Self; 1]>::try_from(parts) {
            Ok([only]) => return only,
            Err(parts) => parts,
        };
        let (holds, fails) = parts.into_iter().map(|part| (part.holds, part.fails)).unzip();
        Self { holds: Condition::All(holds), fails: Condition::Any(fails) }
    }

    pub(super) fn any(parts: Vec<Self>) -> Self {
        !Self::all(parts.into_iter().map(Self::not).collect())
    }

    pub(super) fn present(id: ComponentId) -> Self {
        Self { holds: Condition::Present(id), fails: Condition::Absent(id) }
    }

    fn uses(user: ComponentId, used: ComponentId) -> Self {
        let [holds, fails] = [true, false].map(|does| Condition::Uses { user, used, does });
        Self { holds, fails }
    }

    fn among(id: ComponentId, marks: Vec<bool>) -> Self {
        let fails = Condition::Among(id, marks.iter().map(|marked| !marked).collect());
        Self { holds: Condition::Among(id, marks), fails }
    }

    fn related(left: &Ranked, relation: Relation, right: &Ranked) -> Self {
        let [holds, fails] = [relation, relation.opposite()]
            .map(|relation| Condition::Related(left.clone(), relation, right.clone()));
        Self { holds, fails }
    }

    pub(super) fn same(terms: &[Term<'_>]) -> Self {
        let ranked = ranked(terms);
        let agree = |pair: [usize; 2]| {
            let unused = pair
                .iter()
                .filter_map(|&at| Some(!Self::uses(terms[at].user?, terms[at].component)));
            let equal = Self::related(&ranked[pair[0]], Relation::EQUAL, &ranked[pair[1]]);
            Self::any(unused.chain([equal]).collect())
        };
        Self::all(pairs(terms.len()).map(agree).collect())
    }

    pub(super) fn at_most_one(ids: &[ComponentId]) -> Self {
        let both = |pair: [usize; 2]| Self::all(pair.map(|at| Self::present(ids[at])).into());
        !Self::any(pairs(ids.len()).map(both).collect())
    }
}

fn pairs(count: usize) -> impl Iterator<Item = [usize; 2]> {
    (0..count).flat_map(|second| (0..second).map(move |first| [first, second]))
}

fn ranked(terms: &[Term<'_>]) -> Vec<Ranked> {
    let all: BTreeSet<Age<'_>> =
        terms.iter().flat_map(|term| &term.values).map(|one| Age::of(one)).collect();
    let all = Vec::from_iter(all);
    let rank = |value: &&str| all.binary_search(&Age::of(value)).unwrap_or_default();
    let ranked = |term: &Term<'_>| Ranked {
        component: term.component,
        ranks: term.values.iter().map(rank).collect(),
    };
    terms.iter().map(ranked).collect()
}

impl<'g> Scope<'g> {
    pub(super) fn uses(self, user: &str, used: &str) -> Result<Truth, Problem> {
        let (upper, lower) =
            (self.graph.named(user, self.place)?, self.graph.named(used, self.place)?);
        if self.graph.users(lower).contains(&upper) {
            return Ok(Truth::uses(upper, lower));
        }
        Err(self.place.error(format!("`{used}` is not among the `needs` of `{user}`")))
    }

    /// `db`, `db.version` or `db.vendor`. A component's own name may hold dots.
    pub(super) fn term(self, name: &'g str) -> Result<Term<'g>, Problem> {
        match name.rsplit_once('.').filter(|_| self.graph.component(name).is_none()) {
            Some((owner, attribute)) => {
                self.attribute(self.graph.named(owner, self.place)?, attribute)
            }
            None => self.attribute(self.graph.named(name, self.place)?, "version"),
        }
    }

    /// As [`Self::term`], or `app.uses.vendor`: that attribute of each direct need that has it.
    pub(super) fn terms(self, name: &'g str) -> Result<Vec<Term<'g>>, Problem> {
        let Some((owner, attribute)) = name.split_once(".uses.") else {
            return Ok(vec![self.term(name)?]);
        };
        let user = self.graph.named(owner, self.place)?;
        let has_it = |id: &&ComponentId| {
            let versions = &self.graph.components[**id].versions;
            attribute == "version"
                || versions.iter().any(|one| one.attributes.contains_key(attribute))
        };
        let term = |&id| Ok(Term { user: Some(user), ..self.attribute(id, attribute)? });
        let terms: Result<Vec<_>, Problem> =
            self.graph.components[user].needs.iter().filter(has_it).map(term).collect();
        let message = format!("nothing that `{owner}` needs has the attribute `{attribute}`");
        Some(terms?).filter(|terms| !terms.is_empty()).ok_or_else(|| self.place.error(message))
    }

    fn attribute(self, component: ComponentId, attribute: &'g str) -> Result<Term<'g>, Problem> {
        let (owner, attribute) =
            (&self.graph.components[component], Some(attribute).filter(|one| *one != "version"));
        let value = |version: &'g Version| {
            let Some(attribute) = attribute else { return Ok(&*version.name) };
            version.attributes.get(attribute).map(String::as_str).ok_or_else(|| {
                let known = owner.versions.iter().flat_map(|one| one.attributes.keys());
                let known: Vec<&str> = known.map(String::as_str).chain(["version"]).collect();
                let (name, version) = (&owner.name, &version.name);
                if known.contains(&attribute) {
                    let message = format!("`{name}` {version} has no attribute `{attribute}`");
                    return self
                        .place
                        .error(message)
                        .help(format!("give it one, or give `{name}` one for all its versions"));
                }
                let message = format!("`{name}` has no attribute `{attribute}`");
                self.place.error(message).help(did_you_mean(attribute, known))
            })
        };
        let values = owner.versions.iter().map(value).collect::<Result<_, _>>()?;
        Ok(Term { component, attribute, values, user: None })
    }

    pub(super) fn compare(
        self,
        term: &Term<'g>,
        relation: Relation,
        value: Token<'g>,
    ) -> Result<Truth, Problem> {
        let (text, is_bare) = (value.text(), matches!(value, Token::Word(_)));
        // In `cc.vendor == gnu`, `gnu` is a value even if a component is called so.
        let is_component = self.graph.component(text).is_some() && term.attribute.is_none();
        let is_attribute =
            text.rsplit_once('.').is_some_and(|(owner, _)| self.graph.component(owner).is_some());
        if is_bare && (is_component || is_attribute) && !term.values.contains(&text) {
            let ranked = ranked(&[term.clone(), self.term(text)?]);
            return Ok(Truth::related(&ranked[0], relation, &ranked[1]));
        }
        let (age, is_ordering) = (Age::of(text), relation.less != relation.greater);
        let listed =
            term.values.iter().position(|own| *own == text).filter(|_| term.attribute.is_none());
        let prefix = text.strip_suffix('*').filter(|_| is_bare && !is_ordering);
        let order = |(at, own): (usize, &&str)| match (listed, prefix) {
            (Some(listed), _) => at.cmp(&listed),
            (_, Some(prefix))
                if own.starts_with(prefix) || prefix.strip_suffix('.') == Some(own) =>
            {
                age.cmp(&age)
            }
            _ => Age::of(own).cmp(&age),
        };
        let orders: Vec<_> = term.values.iter().enumerate().map(order).collect();
        let is_bound = is_ordering && are_numbered(term.values.iter().copied().chain([text]));
        if !is_bound && !orders.iter().any(|order| order.is_eq()) {
            self.check_known(term, text)?;
        }
        Ok(Truth::among(
            term.component,
            orders.into_iter().map(|order| relation.allows(order)).collect(),
        ))
    }

    /// A value that no version has is most likely misspelt.
    fn check_known(self, term: &Term<'_>, text: &str) -> Result<(), Problem> {
        let Some(attribute) = term.attribute else {
            let name = &self.graph.components[term.component].name;
            return self.graph.named_release(name, text, self.place).map(drop);
        };
        let versions = self.graph.components.iter().flat_map(|one| &one.versions);
        let known: Vec<&str> =
            versions.filter_map(|one| Some(&**one.attributes.get(attribute)?)).collect();
        let flags = [["true", "false"], ["yes", "no"]];
        let is_flag = flags
            .iter()
            .any(|pair| pair.contains(&text) && known.iter().all(|one| pair.contains(one)));
        if is_flag || known.contains(&text) {
            return Ok(());
        }
        let message = format!("no version has `{text}` as its `{attribute}`");
        Err(self.place.error(message).help(did_you_mean(text, known)))
    }
}
