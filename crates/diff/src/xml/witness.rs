//! Makes the example of a finding, and has the validator judge it under both contracts.
//!
//! Each type on the way is narrowed so that it must hold the next, and the contract's own sampler
//! makes the least message of that.

use std::borrow::Cow;
use std::sync::Arc;

use soapstone_contract::{
    Contract, Declaration, Member, Messages, Particle, Shape, Term, Type, Violation,
};
use soapstone_soap::{Envelope, Name, Tree, escaped, write_fault};
use soapstone_source::Limits;

use super::{Contracts, Pair};
use crate::Direction;
use crate::graph::{Step, Subject};

/// No example repeats an element more often than this.
const MOST_REPEATS: usize = 10_001;

/// Where a root's content stands.
#[derive(Clone)]
pub(super) enum Message {
    Body(Arc<[Messages; 2]>),
    Header(Arc<[Messages; 2]>),
    Detail(Arc<[Messages; 2]>),
    Document,
    /// It stands for its operation, of which no example is made.
    None,
}

/// What is done to the least content of an element.
pub(super) enum Edit {
    Least,
    /// It has this child so often.
    Count(Name, usize),
    /// It has this child, where a wildcard allows it if it has one.
    Child(Declaration),
    /// It has just these children.
    Children(Vec<Term>),
    /// It has all that it may have, and whatever may repeat twice alike.
    Twins,
    Nil,
    Text(String),
    Attribute(Declaration),
    Subtype(Arc<Type>),
}

/// How often a particle has room for a leaf.
fn room(particle: &Particle, is_it: &dyn Fn(&Term) -> bool) -> usize {
    let once = match &particle.term {
        Term::Sequence(parts) => {
            parts.iter().map(|part| room(part, is_it)).fold(0, usize::saturating_add)
        }
        Term::Choice(parts) => parts.iter().map(|part| room(part, is_it)).max().unwrap_or(0),
        leaf => is_it(leaf).into(),
    };
    once.saturating_mul(particle.max)
}

/// A particle whose least content has a leaf at least `count` times, each time as `with` if given.
fn forced(
    particle: &Particle,
    is_it: &dyn Fn(&Term) -> bool,
    count: usize,
    with: Option<&Declaration>,
) -> Particle {
    let once = Particle::once(particle.term.clone());
    let each = room(&once, is_it).min(count);
    if each == 0 {
        return particle.clone();
    }
    let term = match &particle.term {
        Term::Sequence(parts) => {
            let mut left = each;
            let part = |part: &Particle| {
                let own = room(part, is_it).min(left);
                left -= own;
                if own == 0 { part.clone() } else { forced(part, is_it, own, with) }
            };
            Term::Sequence(parts.iter().map(part).collect())
        }
        Term::Choice(parts) => {
            let fitting = parts.iter().filter(|part| room(part, is_it) >= each);
            Term::Choice(fitting.take(4).map(|part| forced(part, is_it, each, with)).collect())
        }
        leaf => with.map_or_else(|| leaf.clone(), |own| Term::Element(own.clone())),
    };
    let rounds = count.div_ceil(each);
    let rest = Particle { min: particle.min.saturating_sub(rounds), ..particle.clone() };
    Particle::once(Term::Sequence(vec![Particle { min: rounds, max: rounds, term }, rest]))
}

/// A particle whose least content takes no branch that needs the element.
fn without(particle: &Particle, name: &Name) -> Particle {
    let all = |parts: &[Particle]| parts.iter().map(|part| without(part, name)).collect();
    let term = match &particle.term {
        Term::Element(own) if own.name == *name => Term::Choice(Vec::new()),
        Term::Sequence(parts) => Term::Sequence(all(parts)),
        Term::Choice(parts) => Term::Choice(all(parts)),
        leaf => leaf.clone(),
    };
    Particle { term, ..*particle }
}

/// A particle that has each of its parts, and those that may repeat twice with the same values.
fn doubled(particle: &Particle) -> Particle {
    let term = match &particle.term {
        Term::Sequence(parts) => Term::Sequence(parts.iter().map(doubled).collect()),
        Term::Choice(parts) => Term::Choice(parts.iter().map(doubled).collect()),
        Term::Any(_) => return particle.clone(),
        leaf => leaf.clone(),
    };
    let count = particle.max.min(2).max(particle.min).min(MOST_REPEATS);
    Particle::once(Term::Sequence(vec![Particle::once(term); count]))
}

fn is_named(name: &Name) -> impl Fn(&Term) -> bool {
    move |leaf| matches!(leaf, Term::Element(own) if own.name == *name)
}

/// A particle that must hold this child, by its declaration or else by a wildcard.
fn with_child(particle: &Particle, child: &Declaration, prefers_wildcard: bool) -> Particle {
    let is_open = |leaf: &Term| matches!(leaf, Term::Any(any) if any.allows(&child.name.namespace));
    let is_declared = is_named(&child.name);
    let takes_wildcard = if prefers_wildcard {
        room(particle, &is_open) > 0
    } else {
        room(particle, &is_declared) == 0
    };
    match takes_wildcard {
        // Its own places are filled first, so that it can stand nowhere else.
        true => {
            let filled = forced(
                particle,
                &is_declared,
                room(particle, &is_declared).min(MOST_REPEATS),
                None,
            );
            forced(&filled, &is_open, 1, Some(child))
        }
        false => forced(particle, &is_declared, 1, Some(child)),
    }
}

/// One element on the way down.
struct Level {
    declaration: Declaration,
    kind: Type,
    /// Its `xsi:type`.
    subtype: Option<Name>,
}

impl Level {
    fn become_subtype(&mut self, kind: &Type) {
        (self.kind, self.subtype) = (kind.clone(), kind.name.clone());
    }

    fn edit(&mut self, edit: &Edit) -> Option<()> {
        let (kind, nothing) = (&mut self.kind, Particle::once(Term::Sequence(Vec::new())));
        match edit {
            Edit::Least => {}
            Edit::Count(name, 0) => kind.particle = without(&kind.particle, name),
            Edit::Count(_, count) if *count > MOST_REPEATS => return None,
            Edit::Count(name, count) => {
                kind.particle = forced(&kind.particle, &is_named(name), *count, None)
            }
            Edit::Child(child) => kind.particle = with_child(&kind.particle, child, true),
            Edit::Children(terms) if terms.len() > MOST_REPEATS => return None,
            Edit::Children(terms) => {
                kind.particle.term =
                    Term::Sequence(terms.iter().cloned().map(Particle::once).collect());
            }
            Edit::Twins => kind.particle = doubled(&kind.particle),
            Edit::Nil => kind.particle = nothing,
            Edit::Text(text) if kind.is_simple() => self.declaration.fixed = Some(text.clone()),
            Edit::Text(_) => {}
            Edit::Attribute(own) => {
                kind.attributes.retain(|member| *member.name() != own.name);
                kind.attributes.push(Member {
                    declaration: own.clone(),
                    optional: false,
                    repeats: false,
                });
            }
            Edit::Subtype(own) => self.become_subtype(own),
        }
        Some(())
    }
}

fn levels(contract: &Contract, side: usize, path: &[Step<'_, Pair>]) -> Option<Vec<Level>> {
    let (mut levels, mut is_declared) = (Vec::<Level>::new(), true);
    for (at, (_, pair)) in path.iter().enumerate() {
        match (pair, levels.last_mut()) {
            (Pair::Types(kinds) | Pair::Entries(kinds), None) => {
                let (declaration, kind) =
                    (Declaration::untyped(Name::default()), Type::clone(&kinds[side]));
                levels.push(Level { declaration, kind, subtype: None });
            }
            (Pair::Types(kinds), Some(level)) if !is_declared => level.become_subtype(&kinds[side]),
            (Pair::Elements(both), _) => {
                let (declaration, declared) =
                    (both[side].clone(), contract.declared_type(&both[side]).ok()?);
                let mut level = Level { declaration, kind: Type::clone(&declared), subtype: None };
                if declared.is_abstract && !matches!(path.get(at + 1), Some((_, Pair::Subtypes(_))))
                {
                    level.become_subtype(
                        &*contract
                            .declared_type(&contract.subtypes(&both[side]).first()?.1)
                            .ok()?,
                    );
                }
                levels.push(level);
            }
            _ => {}
        }
        is_declared = matches!(pair, Pair::Elements(_));
    }
    Some(levels)
}

/// The children of the path's first pair, as XML.
fn content(
    contract: &Contract,
    side: usize,
    path: &[Step<'_, Pair>],
    edit: &Edit,
) -> Option<String> {
    let mut levels = levels(contract, side, path)?;
    levels.last_mut()?.edit(edit)?;
    if let (Edit::Twins, Some(level)) = (edit, levels.last_mut()) {
        level.kind.particle = filled(contract, &level.kind.particle);
    }
    let marks: Vec<(Name, Option<Name>)> =
        levels.iter().map(|own| (own.declaration.name.clone(), own.subtype.clone())).collect();
    let holder = levels.into_iter().rev().reduce(|inner, mut outer| {
        outer.kind.particle =
            with_child(&outer.kind.particle, &inner.declaration.with_type(inner.kind), false);
        outer
    })?;
    let mut whole = contract.sample(&holder.kind.into(), false).ok()?;
    let mut shape: &mut Shape<String> = &mut whole;
    for (name, subtype) in marks.into_iter().skip(1) {
        shape = shape
            .fields
            .iter_mut()
            .find(|field| field.name == name)?
            .items
            .as_mut()?
            .first_mut()?;
        shape.subtype = subtype;
    }
    match edit {
        Edit::Nil => (shape.nil, shape.text) = (true, None),
        Edit::Text(text) => shape.text = Some(text.clone()),
        _ => {}
    }
    Some(whole.write_children(&|text| Some(Cow::Borrowed(text))))
}

/// The same with each child's own fields, which a key may be made of.
fn filled(contract: &Contract, particle: &Particle) -> Particle {
    let all = |parts: &[Particle]| parts.iter().map(|part| filled(contract, part)).collect();
    let term = match &particle.term {
        Term::Sequence(parts) => Term::Sequence(all(parts)),
        Term::Choice(parts) => Term::Choice(all(parts)),
        Term::Element(own)
            if let Ok(kind) = contract.declared_type(own)
                && !kind.is_abstract =>
        {
            let mut kind = Type::clone(&kind);
            kind.attributes.iter_mut().for_each(|member| member.optional = false);
            kind.particle = doubled(&kind.particle);
            Term::Element(own.clone().with_type(kind))
        }
        leaf => leaf.clone(),
    };
    Particle { term, ..*particle }
}

impl Message {
    /// The whole message around some content.
    fn write(
        &self,
        contract: &Contract,
        side: usize,
        direction: Direction,
        content: String,
    ) -> Option<String> {
        Some(match self {
            Self::Body(both) => both[side].version.wrap("", &content),
            Self::Header(both) => {
                let body = contract.sample(&sent(&both[side], direction)?.body, false).ok()?;
                both[side]
                    .version
                    .wrap(&content, &body.write_children(&|text| Some(Cow::Borrowed(text))))
            }
            Self::Detail(both) => both[side]
                .version
                .wrap("", &write_fault(both[side].version, "Server", "example", &content).1),
            Self::Document => content,
            Self::None => return None,
        })
    }

    /// `None` if the contract cannot say.
    fn violations(
        &self,
        contract: &Contract,
        side: usize,
        direction: Direction,
        tree: &Tree<'_>,
    ) -> Option<Vec<Violation>> {
        let found = match self {
            Self::Body(both) | Self::Header(both) => {
                contract.validate(sent(&both[side], direction)?, Envelope::of(tree).ok()?)
            }
            Self::Detail(both) => {
                contract.validate_fault(&both[side], &Envelope::of(tree).ok()?.fault()?)
            }
            Self::Document | Self::None => contract.validate_any(tree.root(), None),
        };
        found.ok()
    }
}

pub(super) fn sent(
    messages: &Messages,
    direction: Direction,
) -> Option<&soapstone_contract::Message> {
    if direction == Direction::Request { Some(&messages.input) } else { messages.output.as_ref() }
}

impl Subject for Contracts<'_> {
    type Pair = Pair;
    type Message = Message;
    type Edit = Edit;
    const NAMES_ITS_TOP: bool = true;

    fn qualifier<'p>(above: &Pair, pair: &'p Pair) -> Option<&'p str> {
        let (Pair::Subtypes(_) | Pair::Plain, Pair::Types([old, _])) = (above, pair) else {
            return None;
        };
        Some(&old.name.as_ref()?.local)
    }

    fn prove(
        &self,
        message: &Message,
        direction: Direction,
        path: &[Step<'_, Pair>],
        edit: &Edit,
    ) -> Option<(String, String)> {
        let [sender, receiver] = direction.sender_first([0, 1]);
        let content = content(self.sides[sender], sender, path, edit)?;
        let text = message.write(self.sides[sender], sender, direction, content)?;
        let violations = |side: usize, text: &str| {
            let tree = Tree::parse(text, Limits::default().depth).ok()?;
            message.violations(self.sides[side], side, direction, &tree)
        };
        let refused = violations(receiver, &text).filter(|all| !all.is_empty())?;
        // Other changes may refuse it too, so the complaint nearest to the edit is the one to give.
        let moved = in_new_namespaces(&text, path, sender);
        let moved = moved.and_then(|moved| violations(receiver, &moved)).unwrap_or_default();
        let last = path.iter().rev().find_map(|step| step.0).unwrap_or_default();
        let is_near = |one: &&Violation| one.path.split(['/', '[']).any(|step| step == last);
        let nearest = moved.iter().chain(&refused).find(is_near).or(refused.first())?;
        let refusal = format!("{}: {}", nearest.path, nearest.cause);
        violations(sender, &text)?.is_empty().then_some((text, refusal))
    }
}

/// The message as it would be if its sender had moved the path to its receiver's namespaces.
fn in_new_namespaces(text: &str, path: &[Step<'_, Pair>], sender: usize) -> Option<String> {
    let names = path.iter().filter_map(|step| match step.1 {
        Pair::Elements(both) => Some(both.each_ref().map(|own| &*own.name.namespace)),
        _ => None,
    });
    let moved = names.filter(|both| !both.contains(&"")).fold(text.to_owned(), |text, both| {
        let [from, to] = [sender, 1 - sender].map(|side| format!("=\"{}\"", escaped(both[side])));
        text.replace(&from, &to)
    });
    (moved != text).then_some(moved)
}
