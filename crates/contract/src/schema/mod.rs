//! XML Schema: an index of the global definitions, and the types worked out from them.

mod about;
mod awkward;
mod builtin;
mod compare;
mod complex;
mod constraints;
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
mod wildcard;

pub use builtin::Family;
pub use compare::without_exponent;
pub use constraints::Constraint;
pub(crate) use index::{Definition, Kind, Schemas, Site, Unit};
pub use model::{Declaration, Member, Particle, Term, Type};
pub(crate) use model::{Openness, TypeRef};
pub use probe::{Probe, Rule};
pub use simple::{Bound, Simple, Variety};
pub(crate) use slice::Slice;
pub use wildcard::{Process, Wildcard};
