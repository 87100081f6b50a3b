//! The shape of a project file: each key, the [`Form`] of its value, and a line about it.
//!
//! The reader refuses every key that is not here. The JSON Schema, and what an editor completes
//! and explains, come from the same tables.

pub(crate) mod components;
mod json;
pub(crate) mod scenarios;

pub use json::json_schema;
pub use scenarios::{FAULT_CODES, MATCHERS, OF_OCCURRENCES, OF_STIMULI, SCENARIOS};
pub use soapstone_yaml::{Content, Form, Key, Name, Section};
use soapstone_yaml::{key, required, section, switchable};

use Form::{Duration, Either, Empty, List, Map, Named, OneOrMany, Size, Text};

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
