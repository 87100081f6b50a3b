//! [`Generator`]: chooses the samples of one operation.
//!
//! Each differs from one usual request, which has its optional content too, so that a service gets
//! as far as the field that is varied.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashSet};
use std::rc::Rc;

use fastrand::Rng;
use soapstone_author::Yaml;
use soapstone_contract::{Operation, Style};
use soapstone_source::Problem;
use soapstone_template::Pairs;

use crate::build::{Known, Wanted, build, mix};
use crate::given::Given;
use crate::item::{Item, Request, content, literal, opened};
use crate::plan::{Aspect, Choice, Key, Plan, Point, Site};
use crate::vary::{Pairing, Variation, Varier, edited};
use crate::{Case, Kind};

/// The usual request gets another level of optional content while it has no more fields than this.
const USUAL_SIZE: usize = 80;
const MOST_ROOM: usize = 6;
/// How many fields are tried in pairs.
const MOST_FACTORS: usize = 40;

pub struct Generator {
    request: Request,
    known: Known,
    varier: Varier,
    /// How many levels of optional content the usual request has. `None` if it is only known as XML.
    room: Option<usize>,
    /// A one-way operation cannot answer with a fault, so it gets no invalid samples.
    can_refuse: bool,
    usual: Vec<Case>,
    /// Hashes of the requests so far.
    seen: HashSet<u64>,
}

/// A point, the plan that leads to it, and its valid and its invalid variations once they are needed.
struct Found {
    point: Point,
    plan: Rc<Plan>,
    variations: Option<[Vec<Variation>; 2]>,
}

/// The round, a random place in it, the point and its variation.
type Turn = (usize, u32, usize, usize);

/// The search for samples that differ in one thing. In each round, every point has one turn.
#[derive(Default)]
struct Search {
    found: Vec<Found>,
    keys: HashSet<Key>,
    /// For valid and for invalid samples.
    turns: [BinaryHeap<Reverse<Turn>>; 2],
    /// The variations of the usual request that are also tried in pairs, by field.
    levels: BTreeMap<u64, Vec<(Key, Variation)>>,
    cases: Vec<Case>,
}

impl Search {
    fn add(&mut self, points: Vec<Point>, plan: Plan, round: usize, rng: &mut Rng) {
        let plan = Rc::new(plan);
        for point in points.into_iter().filter(|point| self.keys.insert(point.key)) {
            // The rules of values say more than those that every element has.
            let delay = [(Aspect::Form, 2), (Aspect::Count, 1)]
                .iter()
                .find(|one| one.0 == point.key.1)
                .map_or(0, |one| one.1);
            for (turns, round) in self.turns.iter_mut().zip([round, round + delay]) {
                turns.push(Reverse((round, rng.u32(..), self.found.len(), 0)));
            }
            self.found.push(Found { point, plan: plan.clone(), variations: None });
        }
    }
}

impl Generator {
    /// `values` are for the usual request, by the ends of their fields' paths. The error says why the
    /// operation has no valid request.
    pub fn new(
        request: Request,
        operation: &Operation,
        seed: u64,
        values: BTreeMap<String, String>,
    ) -> Result<Self, Problem> {
        let varier = Varier {
            parts: if operation.style == Style::Rpc { 2 } else { 1 },
            has_top: request.messages.input.top().is_some(),
            rng: Rng::with_seed(mix((seed, &*operation.name))),
            probes: Default::default(),
        };
        let (known, seen, usual, can_refuse) =
            (Known::with(Given::new(values)), HashSet::new(), Vec::new(), !operation.one_way);
        let mut own = Self { request, known, varier, room: None, can_refuse, usual, seen };
        let (mut size, mut least, mut usual) = (0, None, None);
        for room in 0..=MOST_ROOM {
            let body = match own.build(&Plan::new(), room, &|_| false) {
                Ok((body, _)) if room < 2 || (size + 1..=USUAL_SIZE).contains(&body.size()) => body,
                Err(problem) if room == 0 && !own.known.unsatisfiable.is_empty() => {
                    return Err(problem);
                }
                _ => break,
            };
            size = body.size();
            own.seen.clear();
            let about = if room == 0 { "only what is required" } else { "the usual request" };
            if let Some(case) = own.case(&body, about.into(), Kind::Valid, None) {
                *(if room == 0 { &mut least } else { &mut usual }) = Some(case);
                own.room = Some(room);
            }
        }
        own.usual = usual.into_iter().chain(least).collect();
        own.usual.dedup_by(|one, other| one.request == other.request);
        let written = own.usual.iter().filter_map(|case| own.request.write(&case.request, false));
        own.seen = written.map(|body| mix(own.request.wrap(&body))).collect();
        if own.usual.is_empty() {
            own.usual.push(own.plain_xml(operation)?);
        }
        Ok(own)
    }

    /// For a request that no map can say, such as one whose values need prefixes of their own.
    fn plain_xml(&self, operation: &Operation) -> Result<Case, Problem> {
        let sample = self.request.contract.sample(&self.request.messages.input.body, false)?;
        let xml = sample.write_children(&|text| Some(Cow::Borrowed(text)));
        match self.request.violations(&self.request.wrap(&xml)).unwrap_or_default().first() {
            Some(flaw) => Err(operation
                .place
                .error(format!("no valid value was found for {}: {}", flaw.path, flaw.cause))),
            None => Ok(Case {
                request: literal(&xml),
                about: "only what is required".into(),
                kind: Kind::Valid,
            }),
        }
    }

    /// The fields that were left out because no value fits them.
    pub fn unsatisfiable(&self) -> &[Problem] {
        &self.known.unsatisfiable
    }

    /// The given values that it has met a field for, each with where and why it does not fit, if so.
    pub fn met(&self) -> &BTreeMap<String, Option<String>> {
        &self.known.given.met
    }

    fn restored(&self, mut case: Case) -> Case {
        self.known.given.restore(&mut case.request, "");
        case
    }

    /// Valid entries for those that the request's Header declares.
    pub fn headers(&mut self) -> Option<Yaml> {
        let Request { contract, messages, .. } = &self.request;
        let body = self.request.write(&self.usual[0].request, false)?;
        [2, 1].into_iter().find_map(|room| {
            let content = (&**contract, &*messages.input.header);
            let (header, _) =
                build(content, &mut self.known, &Plan::new(), room, &|_| false).ok()?;
            let mut map = Some(header.map())
                .filter(|_| header.size() > 1 && (room == 1 || header.size() < 20))?;
            let envelope = messages.version.wrap(&self.request.write(&map, true)?, &body);
            self.known.given.restore(&mut map, "");
            self.request.violations(&envelope).is_none_or(|found| found.is_empty()).then_some(map)
        })
    }

    fn build(
        &mut self,
        plan: &Plan,
        room: usize,
        is_wanted: Wanted<'_>,
    ) -> Result<(Item, Vec<Point>), Problem> {
        build(
            (&self.request.contract, &self.request.messages.input.body),
            &mut self.known,
            plan,
            room,
            is_wanted,
        )
    }

    /// Keeps a request if it is new, and if the validator agrees on whether it is valid.
    fn case(
        &mut self,
        body: &Item,
        about: String,
        kind: Kind,
        last: Option<(&Point, &Choice)>,
    ) -> Option<Case> {
        let mut request = self.request.map(body);
        let mut text = self.request.wrap(&self.request.write(&request, false)?);
        if let Some((point, Choice::Edit(edit))) = last {
            text = opened(&text, |envelope| edited(&text, envelope, &point.path, *edit))??;
            request = opened(&text, |envelope| literal(content(&text, envelope)))?;
        }
        self.seen.insert(mix(&text)).then_some(())?;
        let is_right = match self.request.violations(&text) {
            Some(found) => found.is_empty() == (kind == Kind::Valid),
            None => kind == Kind::Valid || matches!(last, Some((_, Choice::Text(_)))),
        };
        is_right.then_some(Case { request, about, kind })
    }

    fn variations(&mut self, point: &Point) -> [Vec<Variation>; 2] {
        let all = self.varier.variations(&self.request.contract, &mut self.known, point);
        let wanted = all.into_iter().filter(|one| self.can_refuse || one.kind == Kind::Valid);
        let (valid, invalid) = wanted.partition(|one| one.kind == Kind::Valid);
        [valid, invalid]
    }

    /// At most `most` samples. If there are more to try, half differ in one valid thing, three in
    /// ten are invalid, and the rest try pairs.
    pub fn suite(&mut self, most: usize, is_lenient: bool) -> Vec<Case> {
        let mut search =
            Search { cases: self.usual.iter().take(most).cloned().collect(), ..Search::default() };
        let Some(room) = self.room else { return search.cases };
        let points =
            self.build(&Plan::new(), room, &|_| true).map(|built| built.1).unwrap_or_default();
        search.add(points, Plan::new(), 0, &mut self.varier.rng);
        self.singles(&mut search, (room, is_lenient), 0, most / 2);
        let until = search.cases.len() + most * 3 / 10;
        self.singles(&mut search, (room, is_lenient), 1, until.min(most));
        let mut factors: Vec<_> = std::mem::take(&mut search.levels).into_values().collect();
        self.varier.rng.shuffle(&mut factors);
        factors.truncate(MOST_FACTORS);
        let mut pairs =
            Pairs::new(&factors.iter().map(Vec::len).collect::<Vec<_>>(), &mut self.varier.rng);
        // A service that refuses one value hides what the others would do, so pairs are best tried alone.
        let mut alone = pairs.waiting().to_vec();
        let is_listed = |&(factor, level): &(usize, usize)| {
            factors[factor][level - 1].1.pairs == Pairing::First
        };
        alone.sort_by_key(|pair| Reverse(pair.iter().filter(|one| is_listed(one)).count()));
        let until = (search.cases.len() + most / 5).min(most);
        if alone.len() > most / 5 {
            for _ in 0..most {
                let row = pairs.next(&mut self.varier.rng).filter(|_| search.cases.len() < until);
                let Some(row) = row else { break };
                pairs.cover(&self.combine(&factors, &row, room, &mut search.cases));
            }
        } else {
            alone
                .drain(..)
                .for_each(|pair| drop(self.combine(&factors, &pair, room, &mut search.cases)));
        }
        (0..2).for_each(|side| self.singles(&mut search, (room, is_lenient), side, most));
        for pair in alone.iter().take(most.saturating_sub(search.cases.len()).min(most / 5)) {
            self.combine(&factors, pair, room, &mut search.cases);
        }
        search.cases.into_iter().take(most).map(|case| self.restored(case)).collect()
    }

    fn singles(
        &mut self,
        search: &mut Search,
        (room, is_lenient): (usize, bool),
        side: usize,
        until: usize,
    ) {
        for _ in 0..100 + until.saturating_mul(12) {
            let turn = (search.cases.len() < until).then(|| search.turns[side].pop()).flatten();
            let Some(Reverse((round, place, at, index))) = turn else { return };
            let Found { point, plan, variations } = &mut search.found[at];
            let variations = &variations.get_or_insert_with(|| self.variations(point))[side];
            let Some(variation) = variations.get(index).cloned() else { continue };
            let (is_usual, mut plan) = (plan.is_empty(), Plan::clone(plan));
            plan.insert(point.key, variation.choice.clone());
            let built = self
                .build(&plan, room, &|key| side == 0 && !search.keys.contains(key))
                .ok()
                .filter(|_| !is_lenient || variation.kind != Kind::Strict);
            let last = Some((&*point, &variation.choice));
            let made = built.and_then(|(body, points)| {
                Some((self.case(&body, variation.about.clone(), variation.kind, last)?, points))
            });
            // Alternatives that the contract lists come several to a turn. A turn that gave nothing is not lost.
            let in_turn = match (&variation.choice, &point.site) {
                (Choice::Subtype(_) | Choice::Branches(_), _) => 32,
                (_, Site::Value { kind, .. }) if side == 0 && !kind.enumeration.is_empty() => 8,
                _ => 1,
            };
            search.turns[side].push(Reverse((
                round + usize::from(made.is_some() && index % in_turn == in_turn - 1),
                place,
                at,
                index + 1,
            )));
            let Some((case, points)) = made else { continue };
            search.cases.push(case);
            if is_usual && variation.pairs != Pairing::Never {
                search.levels.entry(point.key.0).or_default().push((point.key, variation));
            }
            if side == 0 {
                search.add(points, plan, round + 1, &mut self.varier.rng);
            }
        }
    }

    /// Adds the sample with these levels. Gives those that it really has, since one may remove another's field.
    fn combine(
        &mut self,
        factors: &[Vec<(Key, Variation)>],
        row: &[(usize, usize)],
        room: usize,
        cases: &mut Vec<Case>,
    ) -> Vec<(usize, usize)> {
        let level = |&(factor, level): &(usize, usize)| &factors[factor][level - 1];
        let plan: Plan = row
            .iter()
            .map(level)
            .map(|(key, variation)| (*key, variation.choice.clone()))
            .collect();
        let Ok((body, points)) = self.build(&plan, room, &|key| plan.contains_key(key)) else {
            return Vec::new();
        };
        let met: Vec<_> = row
            .iter()
            .copied()
            .filter(|one| points.iter().any(|point| point.key == level(one).0))
            .collect();
        let about = together(met.iter().map(|one| &*level(one).1.about).collect());
        let case = self.case(&body, about, Kind::Valid, None);
        case.map(|case| cases.push(case)).map_or(Vec::new(), |()| met)
    }

    /// A sample that it has not given before, with several things changed at random. `None` if
    /// none is found.
    pub fn random(&mut self, is_lenient: bool) -> Option<Case> {
        let room = self.room?;
        let case = (0..20).find_map(|_| {
            let (mut plan, mut abouts) = (Plan::new(), Vec::new());
            let (mut body, mut points) = self.build(&plan, room, &|_| true).ok()?;
            let (changes, is_invalid) =
                (self.varier.rng.usize(1..=6), self.varier.rng.u8(..8) == 0);
            for change in (0..changes).rev() {
                let side = usize::from(is_invalid && change == 0);
                let mut pick = || {
                    let at = self.varier.rng.choice(0..points.len())?;
                    let variation = self
                        .draw(&points[at], side)
                        .filter(|_| !plan.contains_key(&points[at].key))?;
                    (!is_lenient || variation.kind != Kind::Strict).then_some((at, variation))
                };
                let Some((at, variation)) = (0..12).find_map(|_| pick()) else { continue };
                if side == 1 {
                    // What is wrong must be the only thing that is.
                    let before = self.request.write(&self.request.map(&body), false)?;
                    self.request
                        .violations(&self.request.wrap(&before))?
                        .is_empty()
                        .then_some(())?;
                }
                let point = points.swap_remove(at);
                plan.insert(point.key, variation.choice.clone());
                (body, points) = self.build(&plan, room, &|_| true).ok()?;
                if side == 1 {
                    return self.case(
                        &body,
                        variation.about,
                        variation.kind,
                        Some((&point, &variation.choice)),
                    );
                }
                abouts.push(variation.about);
            }
            self.case(
                &body,
                together(abouts.iter().map(String::as_str).collect()),
                Kind::Valid,
                None,
            )
        });
        case.map(|case| self.restored(case))
    }

    fn draw(&mut self, point: &Point, side: usize) -> Option<Variation> {
        let (label, rng) = (self.varier.label(point), &mut self.varier.rng);
        let own = match &point.site {
            _ if side == 1 || rng.u8(..3) == 0 => None,
            Site::Value { kind, fixed: None } => {
                kind.random_value(rng).map(|text| (Choice::Text(text), "is a random value".into()))
            }
            Site::Count { min, max: max @ 3.., .. } => {
                let count = rng.usize(*min..=(*max).min(min + 12).max(*min));
                Some((Choice::Count(count), format!("occurs {count} times")))
            }
            _ => None,
        };
        match own {
            Some((choice, about)) => Some(Variation {
                choice,
                about: format!("{label} {about}"),
                kind: Kind::Valid,
                pairs: Pairing::Never,
            }),
            None => {
                let all = std::mem::take(&mut self.variations(point)[side]);
                self.varier.rng.choice(all)
            }
        }
    }
}

fn together(abouts: Vec<&str>) -> String {
    match abouts.len() {
        ..=3 => abouts.join("; "),
        count => format!("{count} fields differ at once"),
    }
}
