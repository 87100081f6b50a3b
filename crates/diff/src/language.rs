//! [`Languages`]: regular expressions with counts, and whether one includes another.
//!
//! Content models and patterns both become these. Inclusion is first tried by their structure, which
//! no count makes dearer, and then by a search through their derivatives (Brzozowski, 1964).

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

pub(crate) type Symbol = usize;
pub(crate) type Id = usize;

pub(crate) const NOTHING: Id = 0;
pub(crate) const EMPTY: Id = 1;
pub(crate) const UNBOUNDED: usize = usize::MAX;

/// The steps that one question may take.
const MOST_WORK: usize = 2_000_000;
const LONGEST_WORD: usize = 100_000;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Inclusion<W> {
    Yes,
    /// With a short word that only the first has.
    No(W),
    Unknown,
}

#[derive(PartialEq, Eq, Hash)]
enum Form {
    Nothing,
    Empty,
    /// One of these, which are in order.
    Set(Vec<Symbol>),
    /// The first is never itself a `Then`.
    Then(Id, Id),
    Either(Vec<Id>),
    Both(Vec<Id>),
    /// Each of them, interleaved.
    Shuffle(Vec<Id>),
    Repeat(Id, usize, usize),
}

/// What is left of a language after each symbol that it can start with.
type Steps = Rc<BTreeMap<Symbol, Id>>;

/// Equal expressions have one [`Id`].
pub(crate) struct Languages {
    /// Each with whether it has the empty word.
    forms: Vec<(Rc<Form>, bool)>,
    ids: HashMap<Rc<Form>, Id>,
    steps: HashMap<Id, Steps>,
    work: usize,
}

impl Languages {
    pub(crate) fn new() -> Self {
        let forms = vec![(Form::Nothing.into(), false), (Form::Empty.into(), true)];
        Self { forms, ids: HashMap::new(), steps: HashMap::new(), work: 0 }
    }

    fn form(&self, id: Id) -> Rc<Form> {
        self.forms[id].0.clone()
    }

    fn may_end(&self, id: Id) -> bool {
        self.forms[id].1
    }

    fn intern(&mut self, form: Form) -> Id {
        self.work += 1;
        if let Some(&id) = self.ids.get(&form) {
            return id;
        }
        let may_end = match &form {
            Form::Nothing | Form::Set(_) => false,
            Form::Empty => true,
            Form::Then(first, rest) => self.may_end(*first) && self.may_end(*rest),
            Form::Either(parts) => parts.iter().any(|&part| self.may_end(part)),
            Form::Both(parts) | Form::Shuffle(parts) => parts.iter().all(|&one| self.may_end(one)),
            Form::Repeat(_, min, _) => *min == 0,
        };
        let form = Rc::new(form);
        self.forms.push((form.clone(), may_end));
        self.ids.insert(form, self.forms.len() - 1);
        self.forms.len() - 1
    }

    pub(crate) fn set(&mut self, mut symbols: Vec<Symbol>) -> Id {
        symbols.sort_unstable();
        symbols.dedup();
        if symbols.is_empty() { NOTHING } else { self.intern(Form::Set(symbols)) }
    }

    /// The parts of a sequence. Anything else is its own only part.
    fn parts(&self, mut id: Id) -> Vec<Id> {
        let mut parts = Vec::new();
        while let Form::Then(first, rest) = *self.forms[id].0 {
            parts.push(first);
            id = rest;
        }
        parts.extend((id != EMPTY).then_some(id));
        parts
    }

    fn then(&mut self, first: Id, rest: Id) -> Id {
        match (first, rest) {
            (NOTHING, _) | (_, NOTHING) => NOTHING,
            (EMPTY, only) | (only, EMPTY) => only,
            _ => (self.parts(first).into_iter())
                .rfold(rest, |rest, part| self.intern(Form::Then(part, rest))),
        }
    }

    pub(crate) fn sequence(&mut self, parts: &[Id]) -> Id {
        parts.iter().rfold(EMPTY, |rest, &part| self.then(part, rest))
    }

    pub(crate) fn either(&mut self, mut pending: Vec<Id>) -> Id {
        let (mut parts, mut symbols) = (Vec::new(), Vec::new());
        while let Some(part) = pending.pop() {
            self.work += 1;
            match &*self.forms[part].0 {
                Form::Nothing => {}
                Form::Set(own) => symbols.extend(own),
                Form::Either(inner) => pending.extend(inner),
                _ => parts.push(part),
            }
        }
        parts.extend(Some(self.set(symbols)).filter(|&set| set != NOTHING));
        parts.sort_unstable();
        parts.dedup();
        match parts[..] {
            [] => NOTHING,
            [only] => only,
            _ => self.intern(Form::Either(parts)),
        }
    }

    /// The words that all of them have. There is at least one.
    pub(crate) fn both(&mut self, mut parts: Vec<Id>) -> Id {
        parts.sort_unstable();
        parts.dedup();
        match parts[..] {
            [] | [NOTHING, ..] => NOTHING,
            [only] => only,
            _ => self.intern(Form::Both(parts)),
        }
    }

    pub(crate) fn shuffle(&mut self, all: &[Id]) -> Id {
        let mut parts = Vec::new();
        for &part in all {
            match &*self.forms[part].0 {
                Form::Empty => {}
                Form::Shuffle(inner) => parts.extend(inner),
                _ => parts.push(part),
            }
        }
        self.work += parts.len() / 8;
        parts.sort_unstable();
        match parts[..] {
            [] => EMPTY,
            [NOTHING, ..] => NOTHING,
            [only] => only,
            _ => self.intern(Form::Shuffle(parts)),
        }
    }

    pub(crate) fn repeat(&mut self, body: Id, min: usize, max: usize) -> Id {
        let min = if self.may_end(body) { 0 } else { min };
        match *self.forms[body].0 {
            _ if min > max => NOTHING,
            _ if max == 0 || body == EMPTY || body == NOTHING && min == 0 => EMPTY,
            _ if body == NOTHING || max == 1 && (min == 1 || self.may_end(body)) => body,
            // No count between the least and the most is then left out.
            Form::Repeat(inner, least @ 0..=1, most) => {
                self.intern(Form::Repeat(inner, least * min, most.saturating_mul(max)))
            }
            _ => self.intern(Form::Repeat(body, min, max)),
        }
    }

    fn steps(&mut self, id: Id) -> Steps {
        if let Some(known) = self.steps.get(&id) {
            return known.clone();
        }
        let mut ways: BTreeMap<Symbol, Vec<Id>> = BTreeMap::new();
        let mut add = |own: &mut Self, part: Id, rest: &dyn Fn(&mut Self, Id) -> Id| {
            for (&symbol, &left) in own.steps(part).iter() {
                ways.entry(symbol).or_default().push(rest(own, left));
            }
        };
        match &*self.form(id) {
            Form::Nothing | Form::Empty => {}
            Form::Set(symbols) => ways.extend(symbols.iter().map(|&one| (one, vec![EMPTY]))),
            Form::Then(..) => {
                let mut rest = id;
                while rest != EMPTY {
                    let (first, after) = match *self.forms[rest].0 {
                        Form::Then(first, after) => (first, after),
                        _ => (rest, EMPTY),
                    };
                    add(self, first, &|own, left| own.then(left, after));
                    rest = if self.may_end(first) { after } else { EMPTY };
                }
            }
            Form::Either(parts) => parts.iter().for_each(|&part| add(self, part, &|_, left| left)),
            Form::Shuffle(parts) => {
                for (at, &part) in parts.iter().enumerate() {
                    let others = |left| [&parts[..at], &[left], &parts[at + 1..]].concat();
                    add(self, part, &|own, left| own.shuffle(&others(left)));
                }
            }
            &Form::Repeat(body, min, max) => {
                let max = if max == UNBOUNDED { max } else { max - 1 };
                let rest = self.repeat(body, min.saturating_sub(1), max);
                add(self, body, &|own, left| own.then(left, rest));
            }
            Form::Both(parts) => {
                let each: Vec<Steps> = parts.iter().map(|&part| self.steps(part)).collect();
                for symbol in each[0].keys() {
                    let left = each.iter().map(|own| own.get(symbol).copied().unwrap_or(NOTHING));
                    ways.insert(*symbol, vec![self.both(left.collect())]);
                }
            }
        }
        let steps = ways.into_iter().map(|(symbol, left)| (symbol, self.either(left)));
        let steps: Steps = Rc::new(steps.filter(|(_, left)| *left != NOTHING).collect());
        self.steps.insert(id, steps.clone());
        steps
    }

    fn accepts(&mut self, id: Id, word: &[Symbol]) -> bool {
        let left = word.iter().try_fold(id, |id, symbol| self.steps(id).get(symbol).copied());
        left.is_some_and(|left| self.may_end(left))
    }

    /// `None` if it takes a search to tell, or is too long.
    fn shortest(&self, id: Id) -> Option<Vec<Symbol>> {
        let joined = |parts: &[Id]| {
            let words: Option<Vec<_>> = parts.iter().map(|&part| self.shortest(part)).collect();
            Some(words?.concat())
        };
        match &*self.forms[id].0 {
            _ if self.may_end(id) => Some(Vec::new()),
            Form::Nothing | Form::Empty | Form::Both(_) => None,
            Form::Set(symbols) => Some(vec![symbols[0]]),
            Form::Then(..) => joined(&self.parts(id)),
            Form::Shuffle(parts) => joined(parts),
            Form::Either(all) => {
                all.iter().filter_map(|&one| self.shortest(one)).min_by_key(Vec::len)
            }
            Form::Repeat(body, min, _) => (self.shortest(*body))
                .filter(|word| word.len().saturating_mul(*min) <= LONGEST_WORD)
                .map(|word| word.repeat(*min)),
        }
    }

    /// Whether their structure alone shows that each word of `narrow` is one of `wide`.
    fn plainly(&mut self, narrow: Id, wide: Id) -> bool {
        self.work += 1;
        match (&*self.form(narrow), &*self.form(wide)) {
            _ if narrow == wide || narrow == NOTHING => true,
            _ if self.work > MOST_WORK => false,
            (Form::Empty, _) => self.may_end(wide),
            (Form::Set(own), Form::Set(all)) => {
                own.iter().all(|one| all.binary_search(one).is_ok())
            }
            (Form::Either(parts), _) => parts.iter().all(|&part| self.plainly(part, wide)),
            (&Form::Repeat(own, min, max), &Form::Repeat(other, least, most))
                if least <= min && max <= most && self.plainly(own, other) =>
            {
                true
            }
            (Form::Then(..), Form::Repeat(_, 0, UNBOUNDED))
                if self.parts(narrow).into_iter().all(|part| self.plainly(part, wide)) =>
            {
                true
            }
            (_, &Form::Repeat(body, ..=1, _)) => self.plainly(narrow, body),
            (_, Form::Either(parts)) => parts.iter().any(|&part| self.plainly(narrow, part)),
            (_, Form::Then(..)) => {
                let (own, mut places) = (self.parts(narrow), self.parts(wide).into_iter());
                let mut has_place = |part: Id| loop {
                    match places.next() {
                        Some(place) if self.plainly(part, place) => break true,
                        Some(place) if self.may_end(place) => {}
                        _ => break false,
                    }
                };
                own.into_iter().all(&mut has_place) && places.all(|place| self.may_end(place))
            }
            (own, Form::Shuffle(places)) => {
                let own =
                    if let Form::Shuffle(own) = own { own.clone() } else { self.parts(narrow) };
                let mut places = places.clone();
                let mut has_place = |part: Id| {
                    let same = places.iter().position(|&place| place == part);
                    let at = same.or_else(|| places.iter().position(|&at| self.plainly(part, at)));
                    at.map(|at| places.swap_remove(at)).is_some()
                };
                own.into_iter().all(&mut has_place) && places.iter().all(|&at| self.may_end(at))
            }
            _ => false,
        }
    }

    fn search(&mut self, narrow: Id, wide: Id) -> Inclusion<Vec<Symbol>> {
        // Each state with the one before it, and the symbol between them.
        let (mut states, mut seen) =
            (vec![((narrow, wide), 0, 0)], HashSet::from([(narrow, wide)]));
        let mut next = 0;
        while let Some(&((narrow, wide), ..)) = states.get(next) {
            let rest = if wide == NOTHING { self.shortest(narrow) } else { None };
            let ends = self.may_end(narrow) && !self.may_end(wide);
            if let Some(rest) = rest.or(ends.then(Vec::new)) {
                let back = std::iter::successors(Some(next), |&at| Some(states[at].1));
                let mut word: Vec<_> =
                    back.take_while(|&at| at > 0).map(|at| states[at].2).collect();
                word.reverse();
                return Inclusion::No([word, rest].concat());
            }
            if self.work > MOST_WORK {
                return Inclusion::Unknown;
            }
            let (own, other, before) = (self.steps(narrow), self.steps(wide), states.len());
            self.work += own.len();
            for (&symbol, &left) in own.iter() {
                let state = (left, other.get(&symbol).copied().unwrap_or(NOTHING));
                if state.0 != state.1 && seen.insert(state) {
                    states.push((state, next, symbol));
                }
            }
            // A refused start is looked at before all that waits, which have no followers yet.
            let refused = (before..states.len()).find(|&at| states[at].0.1 == NOTHING);
            next += 1;
            refused.into_iter().for_each(|at| states.swap(at, next));
        }
        Inclusion::Yes
    }

    /// Whether each word of `narrow` is one of `wide`.
    pub(crate) fn includes(&mut self, narrow: Id, wide: Id) -> Inclusion<Vec<Symbol>> {
        self.work = 0;
        if self.plainly(narrow, wide) {
            return Inclusion::Yes;
        }
        let sides = [self.parts(narrow), self.parts(wide)];
        let (before, after) = common_ends(&sides[0], &sides[1]);
        if before + after > 0 {
            let [own, other] =
                sides.each_ref().map(|all| self.sequence(&all[before..all.len() - after]));
            let ends = [&sides[0][..before], &sides[0][sides[0].len() - after..]];
            let ends = ends.map(|parts| self.sequence(parts)).map(|end| self.shortest(end));
            match (self.search(own, other), ends) {
                (Inclusion::Yes, _) => return Inclusion::Yes,
                (Inclusion::No(middle), [Some(start), Some(end)]) => {
                    let word = [start, middle, end].concat();
                    if !self.accepts(wide, &word) {
                        return Inclusion::No(word);
                    }
                }
                _ => {}
            }
        }
        self.search(narrow, wide)
    }
}

/// How many items two lists start with alike, and how many of the others they end with alike.
pub(crate) fn common_ends<T: PartialEq>(one: &[T], other: &[T]) -> (usize, usize) {
    let before = one.iter().zip(other).take_while(|(a, b)| a == b).count();
    let ends = one[before..].iter().rev().zip(other[before..].iter().rev());
    (before, ends.take_while(|(a, b)| a == b).count())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use fastrand::Rng;

    use super::*;

    type Words = BTreeSet<Vec<Symbol>>;
    const LONGEST: usize = 4;

    fn joined(one: &Words, other: &Words, join: fn(&[Symbol], &[Symbol]) -> Words) -> Words {
        let pairs = one.iter().flat_map(|a| other.iter().map(move |b| (a, b)));
        pairs.filter(|(a, b)| a.len() + b.len() <= LONGEST).flat_map(|(a, b)| join(a, b)).collect()
    }

    fn after(one: &[Symbol], other: &[Symbol]) -> Words {
        [[one, other].concat()].into()
    }

    fn among(one: &[Symbol], other: &[Symbol]) -> Words {
        if one.is_empty() || other.is_empty() {
            return after(one, other);
        }
        let led = |by: &[Symbol], rest: &[Symbol]| -> Words {
            among(&by[1..], rest).iter().map(|word| [&by[..1], word].concat()).collect()
        };
        &led(one, other) | &led(other, one)
    }

    /// An expression, and its short words as plain sets give them.
    fn random(all: &mut Languages, rng: &mut Rng, depth: usize) -> (Id, Words) {
        if depth == 0 {
            let symbol = rng.usize(..2);
            return (all.set(vec![symbol]), [vec![symbol]].into());
        }
        let [(a, one), (b, other)] = [depth - 1, rng.usize(..depth)].map(|d| random(all, rng, d));
        match rng.u8(..7) {
            0 | 1 => (all.sequence(&[a, b]), joined(&one, &other, after)),
            2 => (all.either(vec![a, b]), &one | &other),
            3 => (all.shuffle(&[a, b]), joined(&one, &other, among)),
            _ => {
                let min = rng.usize(..3);
                let max = [min, min + 1, UNBOUNDED][rng.usize(..3)];
                let powers = std::iter::successors(Some(Words::from([vec![]])), |power| {
                    Some(joined(power, &one, after))
                });
                (all.repeat(a, min, max), powers.take(max.min(7) + 1).skip(min).flatten().collect())
            }
        }
    }

    #[test]
    fn inclusion_agrees_with_plain_sets_of_words() {
        let (mut rng, mut counts) = (Rng::with_seed(1), [0; 2]);
        for _ in 0..1500 {
            let mut all = Languages::new();
            let [(a, one), (b, other)] = [2, 3].map(|depth| random(&mut all, &mut rng, depth));
            match all.includes(a, b) {
                Inclusion::Yes => assert!(one.is_subset(&other), "{one:?} {other:?}"),
                Inclusion::No(word) if word.len() <= LONGEST => {
                    assert!(one.contains(&word) && !other.contains(&word), "{word:?}");
                }
                Inclusion::No(word) => assert!(all.accepts(a, &word) && !all.accepts(b, &word)),
                Inclusion::Unknown => panic!("no answer for {one:?} and {other:?}"),
            }
            counts[usize::from(one.is_subset(&other))] += 1;
        }
        assert!(counts.iter().all(|&count| count > 100), "{counts:?}");
    }

    #[test]
    fn a_large_count_needs_no_search() {
        let mut all = Languages::new();
        let [a, b] = [0, 1].map(|symbol| all.set(vec![symbol]));
        let [narrow, wide] = [99_999_998, 99_999_999].map(|most| {
            let many = all.repeat(a, 0, most);
            all.sequence(&[many, b])
        });
        assert_eq!(all.includes(narrow, wide), Inclusion::Yes);
    }
}
