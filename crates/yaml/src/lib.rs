//! Reads the YAML files that users write: projects, matrices and teams' files. No I/O.
//!
//! [`parse`] gives a [`Yaml`] tree. A [`Section`] lists the keys that a map may have, for the
//! reader and for the JSON Schema alike.

mod form;
mod schema;
mod tree;

pub use form::{Content, Form, Key, Name, Section, key, required, section, switchable};
pub use schema::{Writer, reference, schema_of};
pub use tree::{Data, Entry, Keys, Payload, Rows, Yaml, parse};
