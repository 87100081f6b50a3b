//! XML Schema: an index of the global definitions, and the types worked out from them.

mod about;
mod awkward;
mod builtin;
mod compare;
mod complex;
pub(crate) mod encoded;
mod example;
mod index;
mod leeway;
mod model;
mod pattern;
mod probe;
mod simple;
mod slice;
mod variants;
pub(crate) mod well_known;

pub use builtin::Family;
pub(crate) use index::{Definition, Kind, Schemas, Site, Unit};
pub use model::{Declaration, Member, Particle, Term, Type};
pub(crate) use model::{Openness, TypeRef};
pub use probe::{Probe, Rule};
pub use simple::Simple;
pub(crate) use slice::Slice;
