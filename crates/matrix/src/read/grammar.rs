//! The keys of a matrix file. The reader and the JSON Schema both come from these tables.

use soapstone_yaml::Form::{self, Either, Empty, List, Map, Named, OneOrMany, Size, Text};
use soapstone_yaml::{Key, Name, Section, key, required, schema_of, section};

use crate::recipe::{COMMANDS, SETTINGS, SHARED, VALUES};

pub fn json_schema() -> serde_json::Value {
    schema_of("Soapstone matrix", &Map(&FILE))
}

const DESCRIPTION: Key = key("description", Text, "A note for readers.");
/// A list among these is a tie.
const RANKED: Form = OneOrMany(&OneOrMany(&Text));
const PREFERRED: Form = Either(&[Text, Named(Name::Free, &RANKED)]);

/// A list among these needs all that it holds.
static NEEDS: Form = OneOrMany(&OneOrMany(&Either(&[Text, Map(&GROUP)])));

#[rustfmt::skip]
pub(super) static FILE: Section = section("matrix", &[
    &[
        DESCRIPTION,
        required("components", Named(Name::NewComponent, &Map(&COMPONENT)), "The services and libraries, by name."),
        key("constraints", Either(&[OneOrMany(&Text), Empty]), "Rules that every configuration keeps, such as `if app >= 2 then db >= 16`."),
        key("prefer", Either(&[OneOrMany(&OneOrMany(&PREFERRED)), Empty]), "Components, the most preferred first. `{db: [15]}` also ranks versions, and a list is a tie."),
        key("limits", Map(&LIMITS), "How large a model is accepted."),
    ],
    &SETTINGS,
    &SHARED,
]);

#[rustfmt::skip]
pub(super) static LIMITS: Section = section("limits", &[&[
    key("instances", Size, "Combinations of a version with the versions that it directly needs. The default is 1,000,000."),
]]);

#[rustfmt::skip]
pub(super) static COMPONENT: Section = section("component", &[
    &[required(
        "versions",
        Either(&[Text, List(&Either(&[Text, Map(&LISTED_VERSION)])), Named(Name::Free, &Map(&VERSION))]),
        "The versions to test. Each may have keys of its own.",
    )],
    &OWN,
    &COMMANDS,
    &SHARED,
]);

pub(super) static VERSION: Section = section("version", &[&OWN, &COMMANDS, &SHARED]);

pub(super) static LISTED_VERSION: Section = section(
    "listedVersion",
    &[&[required("version", Text, "The version's name.")], &OWN, &COMMANDS, &SHARED],
);

#[rustfmt::skip]
static OWN: [Key; 3] = [
    DESCRIPTION,
    key("needs", NEEDS, "The components that it directly needs, with `{oneOf: [...]}` for a choice."),
    key("attributes", VALUES, "Values that constraints can compare, such as `vendor: gnu`."),
];

#[rustfmt::skip]
pub(super) static GROUP: Section = section("group", &[&[
    key("oneOf", NEEDS, "Exactly one of these is needed."),
    key("allOf", NEEDS, "All of these are needed."),
]]);
