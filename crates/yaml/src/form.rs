//! [`Form`]: what a value may be. A kind of file is described by tables of these.

/// What a value may be. Every scalar may also be written with variables.
#[derive(Clone, Copy)]
pub enum Form {
    Text,
    Flag,
    Duration,
    Size,
    /// Nothing at all.
    Empty,
    /// One of these words.
    Word(&'static [&'static str]),
    /// A text that is usually one of these words.
    Usually(&'static [&'static str]),
    Name(Name),
    /// A message or a part of one, whose fields the contract gives.
    Message(Content),
    /// One value, or a map of matchers.
    Matcher,
    Map(&'static Section),
    /// A map whose keys the user chooses.
    Named(Name, &'static Form),
    List(&'static Form),
    OneOrMany(&'static Form),
    /// Maps among these are told apart by their required keys.
    Either(&'static [Form]),
    /// Its messages are those of the operation under this key of the component's `state`.
    Through(&'static str, &'static Form),
}

/// What a text stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Name {
    Free,
    File,
    NewComponent,
    Component,
    NewScenario,
    Scenario,
    Tag,
    /// `component.operation`.
    Call,
    /// An operation of the component that it stands in.
    Operation,
    Port,
    Binding,
    Fault,
    Status,
    XPath,
    /// A variable that is given a value here.
    Variable,
    /// A variable that an earlier scenario has captured.
    Taken,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Request,
    Response,
    RequestHeaders,
    ResponseHeaders,
    Parameters,
    Detail,
    /// No contract describes it.
    Free,
}

pub struct Key {
    pub name: &'static str,
    pub form: Form,
    pub about: &'static str,
    pub is_required: bool,
}

/// A map with known keys.
pub struct Section {
    /// Its name in the JSON Schema.
    pub(crate) name: &'static str,
    groups: &'static [&'static [Key]],
    /// It, and each of its values, is switched off by being empty.
    pub(crate) is_switchable: bool,
}

pub const fn key(name: &'static str, form: Form, about: &'static str) -> Key {
    Key { name, form, about, is_required: false }
}

pub const fn required(name: &'static str, form: Form, about: &'static str) -> Key {
    Key { name, form, about, is_required: true }
}

pub const fn section(name: &'static str, groups: &'static [&'static [Key]]) -> Section {
    Section { name, groups, is_switchable: false }
}

pub const fn switchable(name: &'static str, groups: &'static [&'static [Key]]) -> Section {
    Section { name, groups, is_switchable: true }
}

impl Section {
    pub fn keys(&self) -> impl Iterator<Item = &'static Key> + use<> {
        self.groups.iter().copied().flatten()
    }

    pub fn get(&self, name: &str) -> Option<&'static Key> {
        self.keys().find(|key| key.name == name)
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.keys().map(|key| key.name)
    }

    pub fn required(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.keys().filter(|key| key.is_required).map(|key| key.name)
    }
}
