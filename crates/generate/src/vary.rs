//! [`Variation`]: the valid and the invalid things that can be done at one point of a request.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use fastrand::Rng;
use soapstone_contract::{Contract, Family, Probe, Rule, Simple};
use soapstone_soap::{Element, Envelope};

use crate::Kind;
use crate::build::Known;
use crate::plan::{Choice, Edit, Point, Site};

/// The most elements that a repetition may come to.
const MOST_REPEATED: usize = 1200;
/// What stands in for `unbounded`.
const MANY: usize = 101;

#[derive(Clone)]
pub(crate) struct Variation {
    pub(crate) choice: Choice,
    pub(crate) about: String,
    pub(crate) kind: Kind,
    pub(crate) pairs: Pairing,
}

/// Whether a variation is also tried together with those of other fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pairing {
    Never,
    Later,
    /// It is one of a few alternatives, which programs branch on.
    First,
}

pub(crate) struct Varier {
    /// How many levels of a request are its parts and their wrapper, which no schema describes.
    pub(crate) parts: usize,
    /// The body has one top element, which every path starts with.
    pub(crate) has_top: bool,
    pub(crate) rng: Rng,
    /// The key is an address, which stays taken since the value holds on to it.
    pub(crate) probes: HashMap<usize, (Arc<Simple>, Rc<[Probe]>)>,
}

impl Varier {
    pub(crate) fn label(&self, point: &Point) -> String {
        let skipped = usize::from(self.has_top && point.path.len() > 1);
        Some(point.path[skipped..].join("/"))
            .filter(|path| !path.is_empty())
            .unwrap_or("the body".into())
    }

    /// The most telling come first.
    pub(crate) fn variations(
        &mut self,
        contract: &Contract,
        known: &mut Known,
        point: &Point,
    ) -> Vec<Variation> {
        let (label, mut all) = (self.label(point), Vec::new());
        let is_open = matches!(&point.site, Site::Value { kind, .. } if kind.enumeration.is_empty() && kind.family() != Family::Boolean);
        let mut add = |kind: Kind, pairs: bool, choice: Choice, about: String| {
            let pairs = match pairs {
                false => Pairing::Never,
                true if is_open || choice == Choice::Nil => Pairing::Later,
                true => Pairing::First,
            };
            all.push(Variation { choice, about: format!("{label} {about}"), kind, pairs });
        };
        let is_top = self.has_top && point.path.len() <= 1;
        let is_attribute = point.path.last().is_some_and(|name| name.starts_with('@'));
        let is_described = point.path.len() > self.parts;
        match &point.site {
            Site::Count { group: None, .. } if is_top => {}
            Site::Count { min, max, size, group } => {
                let times = |count: usize| match (group, count) {
                    (None, 0) => "is left out".into(),
                    (None, 1) => "occurs once".into(),
                    (None, _) => format!("occurs {count} times"),
                    (Some((first, _)), _) => format!("has the group of {first} {count} times"),
                };
                let most = MOST_REPEATED / if *size == 0 { 20 } else { *size };
                let top = if *max <= most { *max } else { MANY.min(most / 3).max(*min) };
                let mut counts = Vec::new();
                for count in [*min, 1, top, 2]
                    .into_iter()
                    .filter(|count| min < max && (min..=max).contains(&count))
                {
                    if !counts.contains(&count) {
                        counts.push(count);
                        add(Kind::Valid, count <= 2, Choice::Count(count), times(count));
                    }
                }
                if *max > 1 && *min < 2 && group.is_none() {
                    add(
                        Kind::Valid,
                        false,
                        Choice::Twins,
                        "occurs twice with the same values".into(),
                    );
                }
                // Without a whole sequence, more than one rule would be broken.
                let is_single = group.as_ref().is_none_or(|(_, is_choice)| *is_choice);
                let kind =
                    if group.is_some() || is_attribute { Kind::Strict } else { Kind::Invalid };
                if let Some(count) = min.checked_sub(1).filter(|_| is_single) {
                    let rule = if is_attribute {
                        "use=\"required\"".into()
                    } else {
                        format!("minOccurs {min}")
                    };
                    add(
                        kind,
                        false,
                        Choice::Count(count),
                        format!("{}, which breaks {rule}", times(count)),
                    );
                }
                let surplus = if *max == 1 {
                    Choice::Edit(Edit::Twice)
                } else {
                    Choice::Count(max.saturating_add(1))
                };
                if *max <= most && group.is_none() && !is_attribute && is_described {
                    let kind = if *max == 1 { Kind::Strict } else { Kind::Invalid };
                    add(
                        kind,
                        false,
                        surplus,
                        format!("{}, which breaks maxOccurs {max}", times(max + 1)),
                    );
                }
            }
            Site::Branch { names, taken } => {
                let others = || names.iter().enumerate().filter(|(index, _)| index != taken);
                for (index, name) in others() {
                    add(
                        Kind::Valid,
                        index < 6,
                        Choice::Branches(vec![index]),
                        format!("holds {name}"),
                    );
                }
                if let Some((index, name)) = others().next() {
                    let about =
                        format!("holds both {} and {name}, which breaks its choice", names[*taken]);
                    add(Kind::Strict, false, Choice::Branches(vec![*taken, index]), about);
                }
            }
            Site::Form { declaration, has_children } => {
                match declaration.nillable {
                    _ if is_top => {}
                    true => add(Kind::Valid, true, Choice::Nil, "is nil".into()),
                    false => add(
                        Kind::Invalid,
                        false,
                        Choice::Nil,
                        "is nil, though it is not nillable".into(),
                    ),
                }
                for (index, (name, _)) in known.subtypes(contract, declaration).iter().enumerate() {
                    add(
                        Kind::Valid,
                        index < 4,
                        Choice::Subtype(index),
                        format!("has the subtype {name}"),
                    );
                }
                if contract.declared_type(declaration).is_ok_and(|kind| kind.is_abstract) {
                    add(
                        Kind::Strict,
                        false,
                        Choice::Abstract,
                        "names no subtype, though its type is abstract".into(),
                    );
                }
                if *has_children
                    && point.path.len() >= self.parts + usize::from(self.parts == 2 && is_top)
                {
                    let stranger = "holds an element that its type does not declare";
                    add(Kind::Strict, false, Choice::Edit(Edit::Stranger), stranger.into());
                    add(
                        Kind::Strict,
                        false,
                        Choice::Edit(Edit::Swap),
                        "has two children out of their sequence".into(),
                    );
                }
            }
            Site::Value { kind, fixed: Some(fixed) } => {
                let other = (0..3)
                    .filter_map(|round| kind.plain_value(&mut 0, round))
                    .find(|text| !kind.equal(text, fixed));
                other.into_iter().for_each(|text| {
                    add(
                        Kind::Strict,
                        false,
                        Choice::Text(text),
                        format!("is not its fixed value `{fixed}`"),
                    )
                });
            }
            Site::Value { kind, .. } if kind.base().starts_with("IDREF") => {}
            Site::Value { kind, .. } => {
                let known = self.probes.entry(Arc::as_ptr(kind) as usize);
                let probes = known
                    .or_insert_with(|| (kind.clone(), kind.probes(&mut self.rng).into()))
                    .1
                    .clone();
                let mut paired = match kind.family() {
                    _ if !kind.enumeration.is_empty() => 12,
                    Family::Boolean => 2,
                    _ => 4,
                };
                for Probe { text, about, breaks } in probes.iter().cloned() {
                    let pairs = breaks.is_none() && text.len() <= 300 && paired > 0;
                    paired -= usize::from(pairs);
                    let is_read_loosely =
                        matches!(
                            kind.family(),
                            Family::Boolean | Family::Binary | Family::Token | Family::Temporal
                        ) || matches!(kind.family(), Family::Date | Family::DateTime)
                            && text.starts_with(|c: char| c.is_ascii_digit());
                    let kind = match breaks {
                        None => Kind::Valid,
                        Some(Rule::Digits) => Kind::Strict,
                        Some(Rule::Type) if is_read_loosely || text.is_empty() => Kind::Strict,
                        Some(_) => Kind::Invalid,
                    };
                    add(kind, pairs, Choice::Text(text), about);
                }
            }
        }
        all
    }
}

/// The text of an envelope, with the edit made to the first element on this path.
pub(crate) fn edited(
    text: &str,
    envelope: Envelope<'_>,
    path: &[String],
    edit: Edit,
) -> Option<String> {
    let element = path
        .iter()
        .try_fold(envelope.body, |at, name| at.children().find(|child| child.local() == name))?;
    let source = |element: Element<'_>| &text[element.range()];
    let (range, new) = match edit {
        Edit::Twice => (element.range(), source(element).repeat(2)),
        Edit::Stranger => {
            let last = element.children().last()?;
            let name = [last.prefix(), "undeclared"].join(":");
            (last.range(), format!("{}<{}/>", source(last), name.trim_start_matches(':')))
        }
        Edit::Swap => {
            let mut pairs = element.children().zip(element.children().skip(1));
            let (one, next) = pairs.find(|(one, next)| one.name() != next.name())?;
            (one.range().start..next.range().end, [source(next), source(one)].concat())
        }
    };
    Some([&text[..range.start], &new, &text[range.end..]].concat())
}
