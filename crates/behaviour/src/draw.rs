//! [`Drawer`]: seeded, valid values and messages, from types, constants and values in play.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use bigdecimal::BigDecimal;
use fastrand::Rng;
use soapstone_contract::{Contract, Family, Member, Simple, Type};

use crate::datum::{Datum, Leaf, SUBTYPE, TEXT, key};
use crate::value::{around, at, day, is_date, is_number, number, places, position};

/// Below this depth, and past this many elements, only required content is made.
const DEEP: usize = 5;
const LARGE: usize = 60;

/// What is worth drawing for one type.
pub(crate) struct Stock {
    /// It is held so that its address, which is the stock's key, stays its own.
    kind: Arc<Simple>,
    examples: Vec<String>,
    /// Its zero, its bounds and its enumeration, and the scripts' numbers.
    pub(crate) edges: Vec<String>,
    /// Their neighbours, and the scripts' texts.
    near: Vec<String>,
}

pub(crate) struct Drawer {
    pub(crate) rng: Rng,
    /// Values of interest, each with the name of its field.
    listed: Vec<(String, String)>,
    constants: Vec<String>,
    stocks: HashMap<*const Simple, Rc<Stock>>,
    /// The values that the case at hand holds.
    pub(crate) in_play: Vec<Leaf>,
    elements: usize,
}

impl Drawer {
    pub(crate) fn new(
        seed: u64,
        constants: BTreeSet<String>,
        listed: Vec<(String, String)>,
    ) -> Self {
        let (rng, constants) = (Rng::with_seed(seed), constants.into_iter().collect());
        Self { rng, listed, constants, stocks: HashMap::new(), in_play: Vec::new(), elements: 0 }
    }

    /// A number below `end`, the same for every width of `usize`.
    pub(crate) fn below(&mut self, end: usize) -> usize {
        self.rng.u32(..end.max(1) as u32) as usize
    }

    pub(crate) fn pick<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        items.get(self.below(items.len())).cloned()
    }

    pub(crate) fn listed(&self, name: &str, kind: &Simple) -> Vec<String> {
        let own = self
            .listed
            .iter()
            .filter(|(field, text)| field == name && kind.check_as_spelt(text).is_ok());
        own.map(|(_, text)| text.clone()).collect()
    }

    pub(crate) fn stock(&mut self, kind: &Arc<Simple>) -> Rc<Stock> {
        let make = || {
            let examples: Vec<String> =
                (0..4).map_while(|round| kind.valid_example(round)).collect();
            let like = examples.first().map_or("", String::as_str);
            let (mut edges, mut near) = (kind.enumeration.clone(), Vec::new());
            let constants = || self.constants.iter().map(String::as_str);
            for text in kind.bounds_and_places().0.into_iter().chain(["0"]).chain(constants()) {
                let Some(position) = position(kind, text) else { continue };
                edges.extend(at(kind, &position, like));
                near.extend(around(kind, &position, like));
                near.extend(at(kind, &-position, like));
            }
            match kind.family() {
                Family::Boolean => edges.extend(["false", "true"].map(String::from)),
                _ if is_number(kind) => {}
                _ => near.extend(constants().map(String::from)),
            }
            for texts in [&mut edges, &mut near] {
                let mut seen = BTreeSet::new();
                texts.retain(|text| seen.insert(text.clone()) && kind.check_as_spelt(text).is_ok());
            }
            Rc::new(Stock { kind: kind.clone(), examples, edges, near })
        };
        self.stocks.entry(Arc::as_ptr(kind)).or_insert_with(make).clone()
    }

    /// A value that owes nothing to the scripts.
    pub(crate) fn varied(&mut self, kind: &Arc<Simple>) -> Option<String> {
        let stock = self.stock(kind);
        if !kind.enumeration.is_empty() || kind.family() == Family::Boolean {
            return self.pick(&stock.edges).or_else(|| self.pick(&stock.examples));
        }
        let example = self.pick(&stock.examples)?;
        Some((0..6).find_map(|_| self.vary(kind, &example)).unwrap_or(example))
    }

    fn vary(&mut self, kind: &Simple, example: &str) -> Option<String> {
        if is_number(kind) || is_date(kind) {
            let bounds = kind.bounds_and_places().0.into_iter();
            let bounds: Vec<BigDecimal> =
                bounds.filter_map(|bound| position(kind, bound)).collect();
            let places = if self.below(4) == 0 { 0 } else { places(kind) };
            let drawn = match &bounds[..] {
                [least, most] if self.rng.bool() => {
                    least + (most - least) * BigDecimal::new(self.rng.u32(..1_000_000).into(), 6)
                }
                _ if is_date(kind) => (day(example)? + self.rng.i64(-800..800)).into(),
                _ => {
                    let most = 10_i64.pow(self.rng.u32(..7) + places as u32);
                    let size = BigDecimal::new(self.rng.i64(most / 10..most).into(), places);
                    let size = if self.below(6) == 0 { -size } else { size };
                    if self.below(6) == 0 { size + number(example)? } else { size }
                }
            };
            return at(kind, &drawn.with_scale(places), example);
        }
        let mut letters: Vec<char> = example.chars().collect();
        match self.below(4) {
            0 => letters.truncate(1 + self.below(letters.len())),
            1 => letters
                .extend(letters.last().map_or(Vec::new(), |&last| vec![last; self.below(12)])),
            _ => {}
        }
        // Changing few letters suits a strict pattern more often than changing all.
        let rarity = [1, 1, 1, 4][self.below(4)];
        for letter in &mut letters {
            *letter = match *letter {
                same if self.below(rarity) > 0 => same,
                '0'..='9' => self.rng.digit(10),
                'a'..='z' => self.rng.lowercase(),
                'A'..='Z' => self.rng.uppercase(),
                other => other,
            };
        }
        Some(String::from_iter(letters)).filter(|text| kind.check_as_spelt(text).is_ok())
    }

    /// A text with one of the scripts' constants at its start, at its end or inside it.
    fn holding(&mut self, kind: &Arc<Simple>) -> Option<String> {
        let at = self.below(self.constants.len());
        let part: Vec<char> = self.constants.get(at)?.chars().collect();
        let mut letters: Vec<char> = self.varied(kind)?.chars().collect();
        let room = letters.len().saturating_sub(part.len());
        let start = [0, room, self.below(room + 1)][self.below(3)];
        letters.splice(start..letters.len().min(start + part.len()), part);
        Some(String::from_iter(letters))
    }

    pub(crate) fn value(&mut self, name: &str, kind: &Arc<Simple>) -> Option<String> {
        let (stock, way) = (self.stock(kind), self.below(20));
        // A field of the same name most often means the same thing, as a key does.
        let is_akin = |leaf: &&Leaf| {
            *leaf.name == *name || way >= 8 && is_number(&leaf.kind) == is_number(kind)
        };
        let drawn = match way {
            ..10 => {
                let at = self.below(self.in_play.iter().filter(is_akin).count());
                self.in_play.iter().filter(is_akin).nth(at).map(|leaf| leaf.text.clone())
            }
            10 => self.pick(&self.listed(name, kind)),
            11 => self.pick(&stock.edges),
            12 | 13 => self.pick(&stock.near),
            14 | 15 if !is_number(kind) => self.holding(kind),
            _ => None,
        };
        drawn.filter(|text| kind.check_as_spelt(text).is_ok()).or_else(|| self.varied(kind))
    }

    /// The error names a required field that has no valid value.
    pub(crate) fn message(
        &mut self,
        contract: &Contract,
        name: &Arc<str>,
        kind: &Type,
    ) -> Result<Datum, String> {
        self.elements = 0;
        let datum = self.content(contract, name, kind, 0)?;
        self.in_play.extend(datum.leaves().into_iter().cloned());
        Ok(datum)
    }

    fn member(
        &mut self,
        contract: &Contract,
        member: &Member,
        depth: usize,
    ) -> Result<Datum, String> {
        let (name, (is_nillable, fixed)) = (&member.name().local, member.nil_and_fixed());
        self.elements += 1;
        let kinds = contract.possible_types(member).into_iter().enumerate();
        let kinds: Vec<_> = kinds.filter(|(_, (_, is_concrete))| *is_concrete).collect();
        let kind = self.pick(&kinds).filter(|_| depth < 8 * DEEP && self.elements < 100 * LARGE);
        let (at, (kind, _)) = kind.ok_or_else(|| format!("no valid `{name}` can be made"))?;
        if let (Some(fixed), Some(simple)) = (fixed, &kind.text) {
            // Its one value is no input, so nothing may change it.
            let mut only = Simple::clone(simple);
            only.enumeration = vec![fixed.into()];
            let stock = self.stocks.values().find(|stock| {
                stock.kind.enumeration == only.enumeration && stock.kind.base() == only.base()
            });
            let kind = stock.map_or_else(|| Arc::new(only), |stock| stock.kind.clone());
            self.stock(&kind);
            return Ok(Datum::Leaf(Leaf { name: name.clone(), kind, text: fixed.into() }));
        }
        if is_nillable && (depth > DEEP || self.below(6) == 0) {
            return Ok(Datum::Nil);
        }
        let mut datum = self.content(contract, name, &kind, depth + 1)?;
        if let (Datum::Map(entries), Some(subtype), 1..) = (&mut datum, &kind.name, at) {
            entries.insert(0, (SUBTYPE.into(), Datum::Name(subtype.local.to_string())));
        }
        Ok(datum)
    }

    fn content(
        &mut self,
        contract: &Contract,
        name: &Arc<str>,
        kind: &Type,
        depth: usize,
    ) -> Result<Datum, String> {
        let mut entries = Vec::new();
        if let Some(simple) = kind.text.as_ref().filter(|_| kind.is_simple()) {
            let text = self
                .value(name, simple)
                .ok_or_else(|| format!("no value meets the facets of `{name}`"))?;
            let leaf = Datum::Leaf(Leaf { name: name.clone(), kind: simple.clone(), text });
            if kind.attributes.is_empty() {
                return Ok(leaf);
            }
            entries.push((TEXT.to_owned(), leaf));
        }
        let is_spare = depth > DEEP || self.elements > LARGE;
        for own in &kind.attributes {
            if !own.optional || !is_spare && self.rng.bool() {
                entries
                    .push((format!("@{}", own.name().local), self.member(contract, own, depth)?));
            }
        }
        let children = kind.picked_children(&mut |end| if is_spare { 0 } else { self.below(end) });
        for own in &kind.elements {
            let items = children.iter().filter(|child| child.name() == own.name());
            let mut items: Vec<Datum> =
                items.map(|_| self.member(contract, own, depth)).collect::<Result<_, _>>()?;
            let datum = if own.repeats { Some(Datum::List(items)) } else { items.pop() };
            entries.extend(datum.map(|datum| (key(kind, own), datum)));
        }
        Ok(Datum::Map(entries))
    }
}

#[cfg(test)]
mod tests {
    use soapstone_source::{Limits, Location, Memory};

    use super::*;

    #[test]
    fn a_type_has_one_stock_however_often_it_is_drawn() {
        let schema = r#"<schema xmlns="http://www.w3.org/2001/XMLSchema"><complexType name="T">
            <sequence><element name="a" type="int"/><element name="b" type="int"/></sequence>
            <attribute name="c" type="date" use="required"/></complexType></schema>"#;
        let documents = Memory::from_iter([("s.xsd".to_owned(), schema.as_bytes().to_vec())]);
        let contract =
            Contract::load(&Location::parse("s.xsd"), &documents, Limits::default()).unwrap();
        let own = contract.global_types().find(|own| &*own.name.local == "T").unwrap();
        let kind = contract.declared_type(&own).unwrap();
        let mut drawer = Drawer::new(1, BTreeSet::new(), Vec::new());
        for _ in 0..10 {
            assert_eq!(drawer.message(&contract, &"top".into(), &kind).unwrap().leaves().len(), 3);
        }
        assert_eq!(drawer.stocks.len(), 2);
    }
}
