//! What a data cell can say beside its text. Each is one of Unicode's noncharacters, which are set
//! aside for a program's own use, and stands alone as a field's whole value.

/// The field is left out.
pub const OMITTED: &str = "\u{FDD0}";
pub const NIL: &str = "\u{FDD1}";
/// The field is there and empty, even if its type has no empty value.
pub const EMPTY: &str = "\u{FDD2}";
