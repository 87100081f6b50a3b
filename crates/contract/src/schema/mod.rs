//! XML Schema: an index of the global definitions, and the types worked out from them.

mod builtin;
mod compare;
mod complex;
pub(crate) mod encoded;
mod example;
mod index;
mod model;
mod pattern;
mod simple;
mod slice;
pub(crate) mod well_known;

pub use builtin::Family;
pub(crate) use index::{Definition, Kind, Schemas, Site, Unit};
pub(crate) use model::{Declaration, Openness, Particle, Term, TypeRef};
pub use model::{Member, Type};
pub use simple::Simple;
pub(crate) use slice::Slice;
