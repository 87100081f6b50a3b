//! [`Stub`]: an answer that `mock` gives, and the [`Manner`] in which a virtual component answers.

pub struct Stub {}

#[derive(Debug, Clone, Default)]
pub struct Manner {}
