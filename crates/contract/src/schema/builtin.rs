//! [`Builtin`]: the simple types that XML Schema itself defines.

/// Types whose values compare in the same way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    /// Text in which every space counts.
    Text,
    /// Text in which runs of white space count as one space.
    Token,
    Boolean,
    Integer,
    Decimal,
    Float,
    Date,
    DateTime,
    /// Times of day, parts of dates, and durations.
    Temporal,
    Binary,
    QName,
}

#[derive(Debug)]
pub(crate) struct Builtin {
    pub(crate) name: &'static str,
    pub(crate) family: Family,
    /// A valid value.
    pub(crate) example: &'static str,
}

const fn builtin(name: &'static str, family: Family, example: &'static str) -> Builtin {
    Builtin { name, family, example }
}

pub(crate) static ANY_SIMPLE: Builtin = builtin("anySimpleType", Family::Text, "text");

static ALL: &[Builtin] = &[
    builtin("string", Family::Text, "text"),
    builtin("anySimpleType", Family::Text, "text"),
    builtin("anyAtomicType", Family::Text, "text"),
    builtin("normalizedString", Family::Text, "text"),
    builtin("token", Family::Token, "text"),
    builtin("language", Family::Token, "en"),
    builtin("Name", Family::Token, "name"),
    builtin("NCName", Family::Token, "name"),
    builtin("NMTOKEN", Family::Token, "name"),
    builtin("NMTOKENS", Family::Token, "name"),
    builtin("ID", Family::Token, "id"),
    builtin("IDREF", Family::Token, "id1"),
    builtin("IDREFS", Family::Token, "id1"),
    builtin("ENTITY", Family::Token, "name"),
    builtin("ENTITIES", Family::Token, "name"),
    builtin("anyURI", Family::Token, "urn:example"),
    builtin("boolean", Family::Boolean, "true"),
    builtin("decimal", Family::Decimal, "1"),
    builtin("integer", Family::Integer, "1"),
    builtin("long", Family::Integer, "1"),
    builtin("int", Family::Integer, "1"),
    builtin("short", Family::Integer, "1"),
    builtin("byte", Family::Integer, "1"),
    builtin("nonNegativeInteger", Family::Integer, "1"),
    builtin("positiveInteger", Family::Integer, "1"),
    builtin("unsignedLong", Family::Integer, "1"),
    builtin("unsignedInt", Family::Integer, "1"),
    builtin("unsignedShort", Family::Integer, "1"),
    builtin("unsignedByte", Family::Integer, "1"),
    builtin("nonPositiveInteger", Family::Integer, "-1"),
    builtin("negativeInteger", Family::Integer, "-1"),
    builtin("float", Family::Float, "1"),
    builtin("double", Family::Float, "1"),
    builtin("date", Family::Date, "2025-01-31"),
    builtin("dateTime", Family::DateTime, "2025-01-31T12:00:00Z"),
    builtin("dateTimeStamp", Family::DateTime, "2025-01-31T12:00:00Z"),
    builtin("time", Family::Temporal, "12:00:00"),
    builtin("gYear", Family::Temporal, "2025"),
    builtin("gYearMonth", Family::Temporal, "2025-01"),
    builtin("gMonth", Family::Temporal, "--01"),
    builtin("gMonthDay", Family::Temporal, "--01-31"),
    builtin("gDay", Family::Temporal, "---31"),
    builtin("duration", Family::Temporal, "P1D"),
    builtin("dayTimeDuration", Family::Temporal, "P1D"),
    builtin("yearMonthDuration", Family::Temporal, "P1M"),
    builtin("hexBinary", Family::Binary, "00"),
    builtin("base64Binary", Family::Binary, "AA=="),
    builtin("QName", Family::QName, "name"),
    builtin("NOTATION", Family::QName, "name"),
];

impl Builtin {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        ALL.iter().find(|builtin| builtin.name == name)
    }

    pub(crate) fn names() -> impl Iterator<Item = &'static str> {
        ALL.iter().map(|builtin| builtin.name)
    }
}
