//! Builds one request from a [`Plan`], and notes each [`Point`] where another plan could differ.
//!
//! Nothing is walked that the request does not hold, so the cost is that of the request, whatever
//! the size of the contract.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::rc::Rc;
use std::sync::Arc;

use fnv::FnvBuildHasher;
use soapstone_contract::{Contract, Declaration, Family, Member, Particle, Simple, Term, Type};
use soapstone_project::Secrets;
use soapstone_soap::{Name, ns};
use soapstone_source::Problem;
use soapstone_source::cell::{EMPTY, NIL, OMITTED};

use crate::given::Given;
use crate::item::Item;
use crate::plan::{Aspect, Choice, Key, Plan, Point, Site};

/// How many of an element's optional children are there unless a plan says otherwise.
const WIDTH: usize = 32;
/// A request that takes more steps than this is not made.
const MOST_STEPS: usize = 20_000;
const DEEPEST: usize = 60;

pub(crate) type Subtypes = Rc<[(String, Declaration)]>;

/// What is worked out once for all the requests of an operation.
#[derive(Default)]
pub(crate) struct Known {
    builtins: HashMap<Arc<str>, Arc<Type>, FnvBuildHasher>,
    /// The key is an address, which stays taken since the value holds on to it.
    values: HashMap<(usize, usize), (Arc<Simple>, Option<String>)>,
    subtypes: HashMap<(usize, Name), (Arc<Type>, Subtypes)>,
    /// The fields that no value fits.
    pub(crate) unsatisfiable: Vec<Problem>,
    pub(crate) given: Given,
}

impl Known {
    pub(crate) fn with(given: Given) -> Self {
        Self { given, ..Self::default() }
    }

    pub(crate) fn subtypes(&mut self, contract: &Contract, declaration: &Declaration) -> Subtypes {
        let Ok(declared) = self.kind(contract, declaration) else { return Rc::default() };
        let key = (Arc::as_ptr(&declared) as usize, declaration.name.clone());
        let named = || {
            let all = contract.subtypes(declaration);
            let mut uses = HashMap::<&str, usize>::new();
            all.iter().for_each(|(name, _)| *uses.entry(&name.local).or_default() += 1);
            let is_shared = |name: &Name| {
                uses[&*name.local] > 1
                    || declared.name.as_ref().is_some_and(|own| own.local == name.local)
            };
            let own = all.iter().map(|(name, one)| (spelt(name, is_shared(name)), one.clone()));
            (declared.clone(), own.collect())
        };
        self.subtypes.entry(key).or_insert_with(named).1.clone()
    }

    fn kind(&mut self, contract: &Contract, of: &Declaration) -> Result<Arc<Type>, Problem> {
        let kind = contract.declared_type(of)?;
        Ok(
            match kind.name.as_ref().filter(|name| &*name.namespace == ns::XSD && kind.is_simple())
            {
                Some(name) => self.builtins.entry(name.local.clone()).or_insert(kind).clone(),
                None => kind,
            },
        )
    }
}

fn spelt(name: &Name, in_full: bool) -> String {
    if in_full { name.clark() } else { name.local.to_string() }
}

/// A local name, unless it does not say which of the members it is.
fn key_among(members: &[Member], name: &Name) -> String {
    spelt(name, members.iter().filter(|member| member.name().local == name.local).count() != 1)
}

pub(crate) fn mix(value: impl Hash) -> u64 {
    FnvBuildHasher::default().hash_one(value)
}

fn first_name(particle: &Particle) -> String {
    match &particle.term {
        Term::Element(declaration) => declaration.name.local.to_string(),
        Term::Any { .. } => "any element".into(),
        Term::Sequence(parts) | Term::Choice(parts) => {
            parts.first().map_or("nothing".into(), first_name)
        }
    }
}

/// Where the builder stands.
#[derive(Clone, Copy)]
struct At<'t> {
    /// The hash of the element around, and its type.
    owner: u64,
    kind: &'t Type,
    /// How many more levels of optional content are filled.
    room: usize,
    /// Which repetition this is. Each gets other values, in case they must be unique.
    round: usize,
    is_first: bool,
}

pub(crate) struct Builder<'b> {
    contract: &'b Contract,
    known: &'b mut Known,
    plan: &'b Plan,
    is_wanted: Wanted<'b>,
    points: Vec<Point>,
    path: Vec<String>,
    open: Vec<Arc<Type>>,
    /// How many optional children the current element has been given.
    width: usize,
    steps: usize,
    ids: usize,
}

/// Which points to note. Noting them all takes as long as the building.
pub(crate) type Wanted<'w> = &'w dyn Fn(&Key) -> bool;

type Built<T = ()> = Result<T, Problem>;

/// The content of a Body or a Header, with `room` levels of optional content.
pub(crate) fn build(
    (contract, content): (&Contract, &Type),
    known: &mut Known,
    plan: &Plan,
    room: usize,
    is_wanted: Wanted<'_>,
) -> Built<(Item, Vec<Point>)> {
    let (points, path, open) = Default::default();
    let mut builder = Builder {
        contract,
        known,
        plan,
        is_wanted,
        points,
        path,
        open,
        width: 0,
        steps: 0,
        ids: 0,
    };
    let (mut holder, at) =
        (Item::default(), At { owner: 0, kind: content, room, round: 0, is_first: true });
    builder.particle(&content.particle, 0, at, &mut holder.children)?;
    Ok((holder, builder.points))
}

impl Builder<'_> {
    fn note(&mut self, at: At<'_>, key: Key, last: Option<&str>, site: impl FnOnce() -> Site) {
        if at.is_first && (self.is_wanted)(&key) {
            let path = self.path.iter().cloned().chain(last.map(String::from)).collect();
            self.points.push(Point { key, path, site: site() });
        }
    }

    fn impossible(&self, declaration: &Declaration, cause: &str) -> Problem {
        let message = format!("no valid `{}` can be made: {cause}", declaration.name.local);
        self.contract.place_of(declaration).error(message)
    }

    /// Leaves no trace if it fails.
    fn attempt(
        &mut self,
        out: &mut Vec<Item>,
        make: impl FnOnce(&mut Self, &mut Vec<Item>) -> Built,
    ) -> Built {
        let before = (out.len(), self.points.len(), self.path.len(), self.open.len(), self.width);
        make(self, out).inspect_err(|_| {
            out.truncate(before.0);
            self.points.truncate(before.1);
            self.path.truncate(before.2);
            self.open.truncate(before.3);
            self.width = before.4;
        })
    }

    fn wants_optional(&mut self, at: At<'_>) -> bool {
        self.width += 1;
        at.room > 0 && self.width <= WIDTH
    }

    fn particle(
        &mut self,
        particle: &Particle,
        group: u64,
        at: At<'_>,
        out: &mut Vec<Item>,
    ) -> Built {
        let Particle { min, max, term } = particle;
        // A field is known by its name, so a subtype's inherited fields are not varied again.
        let (id, field) = match term {
            Term::Element(own) => (mix((at.owner, &own.name)), Some(&*own.name.local)),
            _ => (group, None),
        };
        let is_extra = *min == 0 && !matches!(term, Term::Any { .. }) && self.wants_optional(at);
        let (usual, choice) = ((*min).max(is_extra.into()), self.plan.get(&(id, Aspect::Count)));
        let count = if let Some(Choice::Count(count)) = choice { *count } else { usual };
        let count = count.max(choice.is_some_and(|choice| *choice == Choice::Twins).into());
        let room = at.room.saturating_sub((*min == 0).into()).max((usual == 0).into());
        let start = out.len();
        let one = |builder: &mut Self, round: usize, out: &mut Vec<Item>| {
            let own = |id: u64| if round == 0 { id } else { mix((id, round)) };
            let (is_first, round) =
                (at.is_first && round == 0, at.round.wrapping_mul(7).wrapping_add(round) % 9973);
            builder.term(
                term,
                own(id),
                At { owner: own(at.owner), room, round, is_first, ..at },
                out,
            )
        };
        if count == 0 && usual == 1 && field.is_some() {
            // A value that is left out keeps its place, so that the sample is a row like the others.
            let noted = self.points.len();
            self.attempt(out, |builder, out| one(builder, 0, out)).ok();
            self.points.truncate(noted);
            match out.get_mut(start).filter(|item| item.text.is_some()) {
                Some(item) => item.text = Some(OMITTED.into()),
                None => out.truncate(start),
            }
        }
        let made = self
            .attempt(out, |builder, out| (0..count).try_for_each(|round| one(builder, round, out)));
        if made.is_err() && (!is_extra || choice.is_some() || self.steps > MOST_STEPS) {
            return made;
        }
        let end = out.len();
        if choice == Some(&Choice::Twins) {
            out.extend_from_within(start..);
        }
        let group = || (first_name(particle), matches!(term, Term::Choice(_)));
        if made.is_ok() && !matches!(term, Term::Any { .. }) {
            self.note(at, (id, Aspect::Count), field, || Site::Count {
                min: *min,
                max: *max,
                size: out[start..end].iter().map(Item::size).sum::<usize>() / count.max(1),
                group: field.is_none().then(group),
            });
        }
        Ok(())
    }

    fn term(&mut self, term: &Term, id: u64, at: At<'_>, out: &mut Vec<Item>) -> Built {
        self.steps += 1;
        if self.steps > MOST_STEPS {
            return Err(self
                .contract
                .place()
                .error("no valid request can be made: its required content is too large"));
        }
        let mut outcome = None;
        match term {
            Term::Element(declaration) => {
                return self.element(declaration, id, at).map(|item| out.push(item));
            }
            Term::Sequence(parts) => {
                let part = |index: usize| self.particle(&parts[index], mix((id, index)), at, out);
                return (0..parts.len()).try_for_each(part);
            }
            Term::Choice(parts) => {
                let names = || parts.iter().map(first_name).collect();
                if let Some(Choice::Branches(chosen)) = self.plan.get(&(id, Aspect::Branch)) {
                    for (index, part) in
                        chosen.iter().filter_map(|&index| Some((index, parts.get(index)?)))
                    {
                        self.particle(
                            part,
                            mix((id, index)),
                            At { room: at.room.max(1), ..at },
                            out,
                        )?;
                    }
                    self.note(at, (id, Aspect::Branch), None, || Site::Branch {
                        names: names(),
                        taken: chosen[0],
                    });
                    return Ok(());
                }
                for (taken, part) in parts.iter().enumerate() {
                    let made = self.attempt(out, |builder, out| {
                        builder.particle(part, mix((id, taken)), at, out)
                    });
                    if outcome.insert(made).is_ok() {
                        self.note(at, (id, Aspect::Branch), None, || Site::Branch {
                            names: names(),
                            taken,
                        });
                        break;
                    }
                }
            }
            Term::Any { .. } => {
                for filler in self.contract.fillers(term) {
                    let at = At { is_first: false, room: 0, ..at };
                    let made = self.attempt(out, |builder, out| {
                        builder.element(&filler, id, at).map(|item| out.push(item))
                    });
                    if outcome.insert(made).is_ok() {
                        break;
                    }
                }
            }
        }
        let cause = "the contract requires an element that it does not declare";
        outcome.unwrap_or_else(|| Err(self.contract.place().error(cause)))
    }

    fn element(&mut self, declaration: &Declaration, id: u64, at: At<'_>) -> Built<Item> {
        let declared = self.known.kind(self.contract, declaration)?;
        let choice = self.plan.get(&(id, Aspect::Form));
        let item = match choice {
            Some(Choice::Subtype(index)) => {
                self.subtype(declaration, *index..index + 1, id, At { room: at.room.max(1), ..at })
            }
            _ if declared.is_abstract && choice != Some(&Choice::Abstract) => {
                self.subtype(declaration, 0..usize::MAX, id, at)
            }
            _ => self.fill(declaration, declared, id, at),
        }?;
        let has_children = !item.children.is_empty();
        let name = Some(&*declaration.name.local);
        self.note(at, (id, Aspect::Form), name, || Site::Form {
            declaration: declaration.clone(),
            has_children,
        });
        Ok(item)
    }

    /// The first of these subtypes that can be made.
    fn subtype(
        &mut self,
        declaration: &Declaration,
        among: std::ops::Range<usize>,
        id: u64,
        at: At<'_>,
    ) -> Built<Item> {
        let mut outcome =
            Err(self.impossible(declaration, "its type is abstract, and has no subtype"));
        for (name, own) in
            self.known.subtypes(self.contract, declaration).iter().take(among.end).skip(among.start)
        {
            let mut made = Vec::new();
            outcome = self.attempt(&mut made, |builder, made| {
                let kind = builder.known.kind(builder.contract, own)?;
                builder.fill(own, kind, id, at).map(|item| made.push(item))
            });
            if let Some(item) = made.pop() {
                return Ok(Item { subtype: Some(name.clone()), ..item });
            }
        }
        outcome.map(|()| Item::default())
    }

    fn fill(
        &mut self,
        declaration: &Declaration,
        kind: Arc<Type>,
        id: u64,
        at: At<'_>,
    ) -> Built<Item> {
        let mut item =
            Item { key: key_among(&at.kind.elements, &declaration.name), ..Item::default() };
        let recurs = self.open.iter().filter(|open| open.is_same(&kind)).count() > 1
            || self.open.len() > DEEPEST;
        if recurs && !declaration.nillable && !kind.is_encoded() {
            return Err(self.impossible(declaration, "it must contain itself"));
        }
        let is_nil = recurs || self.plan.get(&(id, Aspect::Form)) == Some(&Choice::Nil);
        let (at, width) = (At { owner: id, kind: &kind, ..at }, std::mem::take(&mut self.width));
        self.path.push(declaration.name.local.to_string());
        self.open.push(kind.clone());
        for member in &kind.attributes {
            item.attributes.extend(self.attribute(member, at)?);
        }
        match kind.text.as_ref().filter(|_| kind.takes_value() || declaration.fixed.is_some()) {
            Some(_) if is_nil => item.text = Some(NIL.into()),
            None if is_nil => item.nil = true,
            Some(text) => item.text = Some(self.value(declaration, text, id, at, None)?),
            None => self.particle(&kind.particle, mix((id, &kind.name)), at, &mut item.children)?,
        }
        self.width = width;
        self.path.pop();
        self.open.pop();
        Ok(item)
    }

    fn attribute(&mut self, member: &Member, at: At<'_>) -> Built<Option<(String, String)>> {
        let (id, name) = (mix((at.owner, '@', member.name())), format!("@{}", member.name().local));
        // Those of SOAP itself say how a message is handled, and are no data.
        let is_soap = member.name().namespace.contains("/soap");
        let kind = self.known.kind(self.contract, &member.declaration)?.text.clone();
        let Some(kind) = kind.filter(|_| !is_soap || !member.optional) else { return Ok(None) };
        let is_usual = !member.optional || self.wants_optional(at);
        let choice = self.plan.get(&(id, Aspect::Count));
        let value = match choice.map_or(is_usual, |choice| *choice != Choice::Count(0)) {
            true => match self.value(&member.declaration, &kind, id, at, Some(&name)) {
                Err(_) if member.optional => return Ok(None),
                value => Some(value?),
            },
            false => is_usual.then(|| OMITTED.into()),
        };
        let min = usize::from(!member.optional);
        self.note(at, (id, Aspect::Count), Some(&name), || Site::Count {
            min,
            max: 1,
            size: 1,
            group: None,
        });
        Ok(value.map(|value| (key_among(&at.kind.attributes, member.name()), value)))
    }

    fn value(
        &mut self,
        declaration: &Declaration,
        kind: &Arc<Simple>,
        id: u64,
        at: At<'_>,
        last: Option<&str>,
    ) -> Built<String> {
        let path: Vec<&str> = self.path.iter().map(String::as_str).chain(last).collect();
        let given = self.known.given.value(&path, kind);
        let plain = match (&declaration.fixed, kind.base()) {
            (Some(fixed), _) => Some(fixed.clone()),
            _ if given.is_some() => given,
            (_, "ID") => kind.plain_value(&mut self.ids, at.round),
            (_, "IDREF" | "IDREFS") if self.ids == 0 => {
                return Err(self.impossible(declaration, "it has no id to refer to"));
            }
            (_, "ENTITY" | "ENTITIES" | "NOTATION") => {
                return Err(self.impossible(declaration, "SOAP has no DTD"));
            }
            _ => {
                // A secret is masked wherever it turns up, so it gets a value that no other field has.
                let is_secret = kind.family() == Family::Text
                    && kind.enumeration.is_empty()
                    && Secrets::is_secret_name(&declaration.name.local);
                let round = if is_secret { at.round + 90_210 } else { at.round };
                let known = self.known.values.entry((Arc::as_ptr(kind) as usize, round));
                known.or_insert_with(|| (kind.clone(), kind.plain_value(&mut 0, round))).1.clone()
            }
        };
        let Some(plain) = plain else {
            let problem = self.impossible(
                declaration,
                &format!("no value was found that meets {}", kind.facets()),
            );
            if self.known.unsatisfiable.iter().all(|known| known.message != problem.message) {
                self.known.unsatisfiable.push(problem.clone());
            }
            return Err(problem);
        };
        self.note(at, (id, Aspect::Value), last, || Site::Value {
            kind: kind.clone(),
            fixed: declaration.fixed.clone(),
        });
        let text = if let Some(Choice::Text(text)) = self.plan.get(&(id, Aspect::Value)) {
            text.clone()
        } else {
            plain
        };
        Ok(if text.is_empty() && !kind.may_be_empty() { EMPTY.into() } else { text })
    }
}
