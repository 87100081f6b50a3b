//! [`Spot`]: what may stand at a place, by the file's grammar and then by a contract.

use soapstone_project::grammar::{
    Content, Form, MATCHERS, Name, OF_OCCURRENCES, OF_STIMULI, Section,
};

use super::Context;
use super::fields::Element;
use super::item::{Item, Kind};
use super::routes::Json;
use crate::syntax::Node;

#[derive(Clone)]
pub(crate) enum Spot<'a> {
    Grammar(&'static Form),
    Message(Typed<'a>, Role),
}

/// What a contract says of a place in a message.
#[derive(Clone)]
pub(crate) enum Typed<'a> {
    Xml(Element<'a>),
    Json(Json<'a>),
    Unknown,
}

/// Which matchers may stand there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// The whole of a message, which is an oracle or is not.
    Top(bool),
    Field(bool),
    /// One value of an oracle, which has no fields and no occurrences.
    Value,
}

/// The forms that one value, as opposed to a list, may have.
pub(crate) fn choices(form: &'static Form) -> Vec<&'static Form> {
    match *form {
        Form::Either(all) => all.iter().flat_map(choices).collect(),
        Form::OneOrMany(inner) => [vec![form], choices(inner)].concat(),
        Form::Through(_, inner) => choices(inner),
        _ => vec![form],
    }
}

/// The sections that a map may be, given the keys that it has.
fn sections(form: &'static Form, given: &[&str]) -> Vec<&'static Section> {
    let maps = choices(form).into_iter();
    let all: Vec<&Section> =
        maps.filter_map(|form| if let Form::Map(it) = form { Some(*it) } else { None }).collect();
    let chosen = all.iter().find(|section| section.required().any(|key| given.contains(&key)));
    chosen.map_or(all.clone(), |section| vec![section])
}

fn words<'a>(all: &[&str]) -> Vec<Item<'a>> {
    all.iter().map(|word| Item::new(*word, Kind::Value)).collect()
}

impl<'a> Typed<'a> {
    pub(crate) fn child(&self, key: &str) -> Self {
        match self {
            Self::Xml(element) => element.child(key).map_or(Self::Unknown, Self::Xml),
            Self::Json(json) => json.child(key).map_or(Self::Unknown, Self::Json),
            Self::Unknown => Self::Unknown,
        }
    }

    pub(crate) fn item(self) -> Self {
        match self {
            Self::Xml(element) => element.item().map_or(Self::Unknown, Self::Xml),
            Self::Json(json) => Self::Json(json.item()),
            Self::Unknown => Self::Unknown,
        }
    }

    fn within(self, map: &Node) -> Self {
        if let Self::Xml(element) = self { Self::Xml(element.within(map)) } else { self }
    }

    pub(crate) fn keys(&self, given: &[&str]) -> Vec<Item<'a>> {
        match self {
            Self::Xml(element) => element.keys(given),
            Self::Json(json) => json.keys(),
            Self::Unknown => Vec::new(),
        }
    }

    pub(crate) fn key(&self, key: &str) -> Option<Item<'a>> {
        match self {
            Self::Xml(element) => element.key(key),
            _ => self.keys(&[]).into_iter().find(|item| item.label == key),
        }
    }

    fn has_text(&self) -> bool {
        match self {
            Self::Xml(element) => element.has_text(),
            Self::Json(json) => json.has_text(),
            Self::Unknown => true,
        }
    }
}

impl Role {
    fn is_oracle(self) -> bool {
        matches!(self, Self::Top(true) | Self::Field(true) | Self::Value)
    }

    fn matchers<'a>(self, has_text: bool) -> Vec<Item<'a>> {
        let fits = |name: &&str| match self {
            _ if OF_OCCURRENCES.contains(name) => self == Self::Field(true),
            _ if OF_STIMULI.contains(name) => has_text && self != Self::Value,
            _ => has_text && self.is_oracle(),
        };
        let keys = MATCHERS.keys().filter(|key| fits(&key.name));
        keys.map(|key| Item::new(key.name, Kind::Matcher).detail("matcher").note(key.about))
            .collect()
    }
}

impl<'a> Spot<'a> {
    const NOWHERE: Self = Self::Grammar(&Form::Empty);

    pub(crate) fn of(form: &'static Form, context: &mut Context<'a>) -> Self {
        match *form {
            Form::Through(key, inner) => {
                context.use_state(key);
                Self::of(inner, context)
            }
            Form::Message(content) => {
                let is_oracle = context.is_oracle(content);
                Self::Message(context.typed(content), Role::Top(is_oracle))
            }
            _ => Self::Grammar(form),
        }
    }

    pub(crate) fn item(self, context: &mut Context<'a>) -> Self {
        let inner = |form: &'static Form| match *form {
            Form::List(inner) | Form::OneOrMany(inner) => Some(inner),
            _ => None,
        };
        match self {
            Self::Grammar(form) => choices(form)
                .into_iter()
                .find_map(inner)
                .map_or(Self::NOWHERE, |form| Self::of(form, context)),
            Self::Message(typed, role) => Self::Message(typed.item(), role),
        }
    }

    /// Itself, now that a map is known to stand there.
    pub(crate) fn within(self, map: &'a Node, context: &mut Context<'a>) -> Self {
        match self {
            Self::Grammar(form) => {
                let given: Vec<&str> = map.entries().iter().map(|entry| entry.name()).collect();
                sections(form, &given).iter().take(1).for_each(|own| context.enter(own, map));
                self
            }
            Self::Message(typed, role) => Self::Message(typed.within(map), role),
        }
    }

    pub(crate) fn child(self, key: &'a str, context: &mut Context<'a>) -> Self {
        let (typed, role) = match self {
            Self::Message(typed, role) => (typed, role),
            Self::Grammar(form) => {
                if let Some(known) = sections(form, &[]).iter().find_map(|one| one.get(key)) {
                    return Self::of(&known.form, context);
                }
                let named = choices(form).into_iter().find_map(|form| match *form {
                    Form::Named(name, inner) => Some((name, inner)),
                    _ => None,
                });
                match named {
                    Some((Name::XPath, _)) => {
                        return Self::Message(context.along(key), Role::Value);
                    }
                    Some((name, inner)) => {
                        context.enter_named(name, key);
                        return Self::of(inner, context);
                    }
                    None if self.takes_matchers() => (Typed::Unknown, Role::Value),
                    None => return Self::NOWHERE,
                }
            }
        };
        let field = Role::Field(role.is_oracle());
        match (key, MATCHERS.get(key)) {
            ("$any", _) => {
                Self::Message(if let Typed::Json(_) = typed { typed.item() } else { typed }, field)
            }
            ("$xml", _) => Self::Message(Typed::Unknown, field),
            ("$eq" | "$ne" | "$in" | "$not" | "$some", _) => Self::Message(typed, Role::Value),
            (_, Some(matcher)) => Self::Grammar(&matcher.form),
            ("@xsi:nil", _) => Self::Grammar(&Form::Word(&["true"])),
            ("#text", _) if role.is_oracle() => Self::Message(typed.child(key), Role::Value),
            _ => Self::Message(typed.child(key), field),
        }
    }

    fn takes_matchers(&self) -> bool {
        matches!(self, Self::Grammar(form) if choices(form).iter().any(|it| matches!(it, Form::Matcher)))
    }

    /// What its texts stand for, and what its keys do.
    pub(crate) fn names(&self, are_keys: bool) -> Option<Name> {
        let Self::Grammar(form) = self else { return None };
        choices(form).into_iter().find_map(|form| match (*form, are_keys) {
            (Form::Name(name), false) | (Form::Named(name, _), true) => Some(name),
            _ => None,
        })
    }

    /// The keys that may stand beside those that are `given`.
    pub(crate) fn keys(&self, given: &[&str]) -> Vec<Item<'a>> {
        let has_fields = given.iter().any(|key| !key.starts_with('$'));
        let has_matchers = given.iter().any(|key| key.starts_with('$'));
        match self {
            Self::Message(typed, role) => {
                let has_fields = has_fields && !has_matchers;
                let fields = (*role != Role::Value && !has_matchers).then(|| typed.keys(given));
                let matchers = (!has_fields).then(|| role.matchers(typed.has_text()));
                fields.into_iter().chain(matchers).flatten().collect()
            }
            Self::Grammar(_) if self.takes_matchers() => Role::Value.matchers(true),
            Self::Grammar(form) => {
                let all = sections(form, given);
                let mut keys: Vec<_> = all.iter().flat_map(|section| section.keys()).collect();
                keys.sort_by_key(|key| !key.is_required);
                keys.iter().map(|key| Item::new(key.name, Kind::Key).note(key.about)).collect()
            }
        }
    }

    pub(crate) fn key(&self, key: &str, given: &[&str]) -> Option<Item<'a>> {
        match self {
            Self::Message(typed, _) if !key.starts_with('$') => typed.key(key),
            Self::Message(..) => {
                Role::Field(true).matchers(true).into_iter().find(|it| it.label == key)
            }
            Self::Grammar(_) => {
                self.keys(&[given, &[key]].concat()).into_iter().find(|it| it.label == key)
            }
        }
    }

    /// The words that the grammar or the contract lists.
    pub(crate) fn values(&self) -> Vec<Item<'a>> {
        let listed = |form: &Form| match *form {
            Form::Flag => words(&["true", "false"]),
            Form::Word(all) | Form::Usually(all) => words(all),
            _ => Vec::new(),
        };
        match self {
            Self::Grammar(form) => choices(form).into_iter().flat_map(listed).collect(),
            Self::Message(Typed::Xml(element), _) => element.values(),
            Self::Message(Typed::Json(json), _) => json.values(),
            Self::Message(Typed::Unknown, _) => Vec::new(),
        }
    }
}

/// Whether a message is the request or a part of it.
pub(crate) fn is_of_request(content: Content) -> bool {
    matches!(content, Content::Request | Content::RequestHeaders | Content::Parameters)
}
