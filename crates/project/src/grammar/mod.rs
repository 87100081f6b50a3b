//! The shape of a project file: each key, the [`Form`] of its value, and a line about it.
//!
//! The reader refuses every key that is not here. The JSON Schema, and what an editor completes
//! and explains, come from the same tables.

pub(crate) mod components;
mod json;
pub(crate) mod scenarios;

pub use json::{json_schema, schema_of};
pub use scenarios::{FAULT_CODES, MATCHERS, OF_OCCURRENCES, OF_STIMULI, SCENARIOS};

use Form::{Duration, Either, Empty, List, Map, Named, OneOrMany, Size, Text};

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
    /// One value, or a map of [`MATCHERS`].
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
    name: &'static str,
    groups: &'static [&'static [Key]],
    /// It, and each of its values, is switched off by being empty.
    is_switchable: bool,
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

const fn switchable(name: &'static str, groups: &'static [&'static [Key]]) -> Section {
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

const FILE: Form = Form::Name(Name::File);
const DESCRIPTION: Key = key("description", Text, "A note for readers.");

static VARIABLES: Form = Named(Name::Variable, &Either(&[Text, Empty, Map(&SECRET)]));

/// A project's own file.
pub static FILE_OF_PROJECT: Form = Map(&PROJECT);
/// An included file that has `scenarios`. One that has not is [`SCENARIOS`] itself.
pub static INCLUDED_FILE: Form = Map(&INCLUDED);

#[rustfmt::skip]
pub(crate) static PROJECT: Section = section("project", &[
    &[
        key("name", Text, "The project's name in reports."),
        DESCRIPTION,
        key("vars", VARIABLES, "Variables, which are used as `${name}`."),
        key("environments", Named(Name::Free, &VARIABLES), "Named sets of variables, of which `--env` picks one."),
        key("pool", Text, "On a server, the pool of Executors that runs it. An environment may give another."),
        key("executor", Text, "On a server, the host of the Executor whose wires the callers reach, or `any`. An environment may give another."),
        key("namespaces", Named(Name::Free, &Text), "Prefixes for messages and XPath, beside those on the WSDL's root element."),
        key("timeout", Duration, "How long a step's answer may take. The default is `10s`."),
        key("settle", Duration, "How long an expected call may come after its caller has answered. The default is `250ms`."),
        key("limits", Map(&LIMITS), "How much input is accepted."),
        key("components", Named(Name::NewComponent, &Map(&components::COMPONENT)), "The services, by name."),
        key("wires", List(&Map(&components::WIRE)), "Which component calls which, and where Soapstone listens between them."),
        key("include", OneOrMany(&FILE), "Files or patterns such as `tests/*.yaml`, each with more scenarios."),
    ],
    &SCENARIOS_KEY,
]);

static SCENARIOS_KEY: [Key; 1] = [key("scenarios", SCENARIOS, "The tests, by name.")];
pub(crate) static INCLUDED: Section = section("included", &[&SCENARIOS_KEY]);

#[rustfmt::skip]
pub(crate) static LIMITS: Section = section("limits", &[&[
    key("message", Size, "Bytes in one message. The default is `256MiB`."),
    key("depth", Size, "Levels of nesting in XML, at most 1,000. The default is 256."),
    key("contract", Size, "Bytes in a contract with its imports. The default is `256MiB`."),
    key("samples", Size, "Samples in the project. The default is 1,000,000."),
]]);

#[rustfmt::skip]
pub(crate) static SECRET: Section = section("secret", &[&[
    key("env", Text, "The variable of the process that holds this secret."),
    key("file", FILE, "The file that holds this secret, without its last line end."),
    key("default", Text, "Its value if the variable of the process is not set."),
]]);
