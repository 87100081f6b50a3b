//! Makes up answers: whole ones from a contract, and the rest of one that an oracle gives in part.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use soapstone_arbiter::{Content, Direction, Literal, Matcher, Order, Spec, Test};
use soapstone_contract::{Contract, Field, Node, Prefixes, Shape, Type, Value};
use soapstone_soap::ns;
use soapstone_source::{Limits, Place, Problem, Problems};
use soapstone_template::{Slot, Text, Values};

use crate::adapt::{change_values, copy, key, loosened};

/// An answer with every optional element is of no use to anyone past this size.
const LARGEST: usize = 256 << 10;
/// The most elements that `$count` is taken to ask for.
const MOST_ITEMS: usize = 1000;

/// Whether the answer that a spec writes passes an oracle.
fn passes(answer: &Spec, oracle: &Spec, values: &Values, limits: Limits) -> bool {
    let version = answer.messages.version;
    answer.write(version, values).is_ok_and(|packet| {
        packet.open(limits, |opened| {
            oracle.judge(&packet, opened.as_ref().copied(), version, values).finding.is_none()
        })
    })
}

/// A valid answer to the operation that a request is for, with its optional elements where that can be.
pub(crate) fn generated(request: &Spec, limits: Limits) -> Result<Spec, Problem> {
    let blank = Spec { direction: Direction::Response, ..copy(request) };
    let (None, Some(message)) = (&blank.rest, blank.message()) else {
        return Ok(with_example(blank));
    };
    let made = |is_full: bool| -> Result<(bool, Spec), Problem> {
        let [header, body] =
            [(&message.header, true), (&message.body, is_full)].map(|(kind, full)| {
                let shape = blank.contract.sample(kind, full)?;
                Ok::<_, Problem>(shape.write_children(&|text| Some(Cow::Borrowed(text))))
            });
        let (header, body) = (header.ok().filter(|_| is_full).unwrap_or_default(), body?);
        // An envelope is written for one version, and a request that it answers is of the same.
        let envelope = Text::plain(blank.messages.version.wrap(&header, &body));
        // Clients read a .NET DataSet by the schema inside it, which a made-up one does not follow.
        let is_usable = body.len() < LARGEST && !body.contains("<xsd:schema");
        Ok((is_usable, Spec { literal: Some(Literal::Envelope(envelope)), ..copy(&blank) }))
    };
    match made(true) {
        Ok((true, full)) if passes(&full, &blank, &Values::default(), limits) => Ok(full),
        _ => Ok(made(false)?.1),
    }
}

/// A REST answer of which nothing is said has its contract's example.
fn with_example(mut spec: Spec) -> Spec {
    let status = spec.status.as_ref().and_then(|own| own.value()?.literal()?.parse().ok());
    if let Some(rest) = spec.rest.as_mut().filter(|rest| matches!(rest.content, Content::Unsaid)) {
        let described = rest.described(status.or(Some(rest.route.success())));
        let example =
            described.and_then(|body| Some(Text::plain(body.example.as_ref()?.to_string())));
        rest.content = example.map_or(Content::Unsaid, Content::Literal);
    }
    spec
}

/// An answer that a scenario's `response` allows, and whether it is sure to be one. `known` are
/// the captures that requests to the mock supply, and `values` those of any one row.
pub(crate) fn answer(
    spec: &Spec,
    known: &BTreeSet<usize>,
    values: &Values,
    limits: Limits,
) -> (Spec, bool) {
    let (oracle, mut given) = (loosened(spec), with_example(copy(spec)));
    let prefixes = spec.contract.prefixes(spec.messages.version).into();
    let filler = Filler { contract: &spec.contract, prefixes, known };
    // Empty text would pass a `$capture`, but most clients read it as no value.
    let mut has_gap = false;
    change_values(&mut given, &mut |matcher| {
        if matcher.xml().is_none() {
            let captures = matcher.0.iter().any(|test| matches!(test, Test::Capture(_)));
            *matcher = filler.pick(matcher).map_or(Matcher(Vec::new()), Matcher::is);
            has_gap |= captures && matcher.0.is_empty();
        }
    });
    given.http_headers.retain(|(_, matcher)| matcher.value().is_some());
    given.attachments.iter_mut().for_each(|one| _ = one.content.get_or_insert_default());
    given.assertions.clear();
    let Some(message) = spec.message().filter(|_| spec.rest.is_none() && spec.literal.is_none())
    else {
        return (given, true);
    };
    if !has_gap && passes(&given, &oracle, values, limits) {
        return (given, true);
    }
    let whole = |holder: &str, kind: &Arc<Type>, shape: Option<&Shape<Matcher>>| {
        let entries = match shape {
            Some(shape) => filler.completed(shape),
            None => made_up(&spec.contract.sample(kind, false).ok()?),
        };
        filler.bind(holder, kind, entries, &spec.place)
    };
    match &mut given.fault {
        Some(fault) => {
            let named =
                fault.entry.as_ref().map(|name| (key(name), at(&spec.place, Value::Map(vec![]))));
            let named = named.map(|entry| {
                let node = at(&spec.place, Value::Map(vec![entry]));
                let (kind, problems) = (&spec.messages.detail, &mut Problems::default());
                spec.contract.bind("detail", kind, node, &filler.prefixes, problems)
            });
            fault.detail = fault.detail.take().or(named).map(|detail| {
                whole("detail", &spec.messages.detail, Some(&detail)).unwrap_or(detail)
            });
        }
        None => {
            given.body = whole("Body", &message.body, given.body.as_ref()).or(given.body.take())
        }
    }
    given.header = (given.header.take())
        .map(|header| whole("Header", &message.header, Some(&header)).unwrap_or(header));
    let is_sure = crate::stub::uses_captures(&given) || passes(&given, &oracle, values, limits);
    (given, is_sure)
}

type Entries = Vec<(String, Node<Matcher>)>;

fn at(place: &Place, value: Value<Matcher>) -> Node<Matcher> {
    Node { place: place.clone(), value }
}

fn plain(place: &Place, text: &str) -> Node<Matcher> {
    at(place, Value::Text(Matcher::is(Text::plain(text))))
}

fn made_up_field(field: &Field<String>) -> (String, Node<Matcher>) {
    let items = field.items.iter().flatten().map(|item| at(&item.place, Value::Map(made_up(item))));
    (key(&field.name), at(&field.place, Value::List(items.collect())))
}

/// What a sample has beside its children.
fn made_up_values(sample: &Shape<String>) -> Entries {
    let subtype = sample.subtype.as_ref().map(|name| (format!("@{{{}}}type", ns::XSI), key(name)));
    let attributes = sample.attributes.iter();
    let attributes =
        attributes.filter_map(|one| Some((format!("@{}", key(&one.name)), one.value.clone()?)));
    let all = sample.text.clone().map(|text| ("#text".into(), text)).into_iter();
    all.chain(subtype)
        .chain(attributes)
        .map(|(key, text)| (key, plain(&sample.place, &text)))
        .collect()
}

fn made_up(sample: &Shape<String>) -> Entries {
    made_up_values(sample).into_iter().chain(sample.fields.iter().map(made_up_field)).collect()
}

struct Filler<'a> {
    contract: &'a Contract,
    prefixes: Arc<Prefixes>,
    known: &'a BTreeSet<usize>,
}

impl Filler<'_> {
    /// A value that a matcher suggests for itself.
    fn pick(&self, matcher: &Matcher) -> Option<Text> {
        let bound = |wanted: Order| {
            matcher.0.iter().find_map(|test| match test {
                Test::Order(order, text) if *order == wanted => text.literal()?.parse::<f64>().ok(),
                _ => None,
            })
        };
        let inside = match (bound(Order::Greater), bound(Order::Less)) {
            (Some(low), Some(high)) if low + 1.0 >= high => Some(low.midpoint(high)),
            (low, high) => low.map(|low| low + 1.0).or(high.map(|high| high - 1.0)),
        };
        let named = matcher.0.iter().filter_map(|test| match test {
            Test::Is(text) | Test::Contains(text) => Some(text),
            Test::Order(Order::AtLeast | Order::AtMost, text) => Some(text),
            Test::OneOf(texts) => texts.first(),
            _ => None,
        });
        let is_known = |slot| !matches!(slot, Slot::Capture(at) if !self.known.contains(&at));
        let named = named.into_iter().find(|text| text.slots().all(is_known));
        named.cloned().or(inside.map(|number| Text::plain(number.to_string())))
    }

    fn bind(
        &self,
        holder: &str,
        kind: &Arc<Type>,
        entries: Entries,
        place: &Place,
    ) -> Option<Shape<Matcher>> {
        let (node, mut problems) = (at(place, Value::Map(entries)), Problems::default());
        let shape = self.contract.bind(holder, kind, node, &self.prefixes, &mut problems);
        (problems.errors() == 0 && shape.crowded.is_none()).then_some(shape)
    }

    /// What a shape gives, and a sample's values for all else that its type requires.
    fn completed(&self, shape: &Shape<Matcher>) -> Entries {
        let (place, sample) = (&shape.place, |full| self.contract.sample(&shape.kind, full).ok());
        let given = |matcher: &Option<Matcher>| {
            matcher.clone().filter(|own| !own.0.is_empty()).map(|own| at(place, Value::Text(own)))
        };
        let mut entries = Entries::new();
        let text = if shape.nil { Some(at(place, Value::Nil)) } else { given(&shape.text) };
        entries.extend(text.map(|text| ("#text".into(), text)));
        let subtype = shape.subtype.iter().map(|name| plain(place, &key(name)));
        entries.extend(subtype.map(|name| (format!("@{{{}}}type", ns::XSI), name)));
        for attribute in &shape.attributes {
            let name = format!("@{}", key(&attribute.name));
            let any = || made_up_values(&sample(true)?).into_iter().find(|own| own.0 == name);
            let is_wanted = attribute.value.is_some() || self.count(&attribute.count) > Some(0);
            let own = given(&attribute.value).map(|value| (name.clone(), value));
            entries.extend(own.or_else(|| is_wanted.then(any).flatten()));
        }
        for field in &shape.fields {
            let items = field.items.iter().flatten().chain(&field.any);
            let mut items: Vec<_> =
                items.map(|own| at(place, Value::Map(self.completed(own)))).collect();
            if let Some(count) = self.count(&field.count).filter(|count| *count > items.len()) {
                let fields = sample(true).map(|sample| sample.fields).unwrap_or_default();
                let own = fields.iter().find(|own| own.name == field.name);
                let item = own.and_then(|own| own.items.as_ref()?.first());
                item.inspect(|item| items.resize(count, at(place, Value::Map(made_up(item)))));
            }
            entries.push((key(&field.name), at(place, Value::List(items))));
        }
        let Some(least) = sample(false) else { return entries };
        let fields = least.fields.iter().filter(|_| !shape.nil).map(made_up_field);
        for entry in made_up_values(&least).into_iter().chain(fields) {
            if entries.iter().all(|known| known.0 != entry.0) {
                let is_field = entry.0.starts_with('{');
                entries.push(entry);
                // The sample may have taken another branch of a choice than the oracle has.
                if is_field && self.bind("", &shape.kind, entries.clone(), place).is_none() {
                    entries.pop();
                }
            }
        }
        entries
    }

    fn count(&self, count: &Option<Matcher>) -> Option<usize> {
        self.pick(count.as_ref()?)?.literal()?.parse().ok().filter(|count| *count <= MOST_ITEMS)
    }
}
