//! Compares two texts as values of a type: `1.50` equals `1.5`, and instants equal across zones.

use std::cmp::Ordering;

use bigdecimal::BigDecimal;
use soapstone_soap::ns;
use soapstone_source::did_you_mean;
use xsd_schema::types::value::{XmlAtomicValue as Atom, XmlValueKind};
use xsd_schema::validation::validate_simple_type;
use xsd_schema::{SchemaSet, TypeKey};

use super::simple::Variety;
use super::{Family, Simple};
use crate::contain::contained;

thread_local!(static BUILTINS: SchemaSet = SchemaSet::xsd11());

impl Simple {
    pub fn equal(&self, left: &str, right: &str) -> bool {
        if left == right {
            return true;
        }
        match &self.variety {
            Variety::List(item) => {
                let (left, right) = (words(left), words(right));
                left.clone().count() == right.clone().count()
                    && left.zip(right).all(|(left, right)| item.equal(left, right))
            }
            Variety::Union(members) => {
                let member = members.iter().find(|member| member.check(left).is_ok());
                member.is_some_and(|member| member.equal(left, right))
            }
            Variety::Atomic => match self.family() {
                Family::Text | Family::Token => self.collapses && words(left).eq(words(right)),
                Family::Boolean => boolean(left).is_some() && boolean(left) == boolean(right),
                Family::QName => left.trim().rsplit(':').next() == right.trim().rsplit(':').next(),
                _ => self.order(left, right) == Some(Ordering::Equal),
            },
        }
    }

    /// How two values are ordered, if they are. Text is ordered as numbers where both are numbers.
    pub fn order(&self, left: &str, right: &str) -> Option<Ordering> {
        if let Variety::Union(members) = &self.variety {
            return members.iter().find(|member| member.check(left).is_ok())?.order(left, right);
        }
        match self.family() {
            Family::Boolean | Family::QName => None,
            Family::Integer | Family::Decimal => decimal(left)?.partial_cmp(&decimal(right)?),
            Family::Text | Family::Token => match (decimal(left), decimal(right)) {
                (Some(left), Some(right)) => left.partial_cmp(&right),
                (None, None) => left.partial_cmp(right),
                _ => None,
            },
            _ => match (self.atom(left)?, self.atom(right)?) {
                (Atom::Float(left), Atom::Float(right)) => left.partial_cmp(&right),
                (Atom::Double(left), Atom::Double(right)) => left.partial_cmp(&right),
                (Atom::DateTime(left), Atom::DateTime(right)) => left.partial_cmp(&right),
                (Atom::Date(left), Atom::Date(right)) => left.partial_cmp(&right),
                (Atom::Time(left), Atom::Time(right)) => left.partial_cmp(&right),
                (Atom::Duration(left), Atom::Duration(right)) => left.partial_cmp(&right),
                (Atom::GYear(left), Atom::GYear(right)) => left.partial_cmp(&right),
                (Atom::GYearMonth(left), Atom::GYearMonth(right)) => left.partial_cmp(&right),
                (left, right) => (left == right).then_some(Ordering::Equal),
            },
        }
    }

    fn atom(&self, text: &str) -> Option<Atom> {
        match self.builtin_value(text)? {
            XmlValueKind::Atomic(atom) => Some(atom),
            _ => None,
        }
    }

    pub(super) fn builtin_value(&self, text: &str) -> Option<XmlValueKind> {
        BUILTINS.with(|set| {
            let (namespace, local) =
                (set.name_table.add(ns::XSD), set.name_table.add(self.builtin.name));
            let key =
                TypeKey::Simple(set.get_built_in_simple_type_by_qname(Some(namespace), local)?);
            Some(contained(|| validate_simple_type(text, key, set)).ok()?.ok()?.typed_value.value)
        })
    }

    /// Whether the text is spelt like a value of the built-in type, whatever the facets say.
    pub fn check_spelling(&self, text: &str) -> Result<(), String> {
        let spelt = match (&self.variety, self.family()) {
            (Variety::List(item), _) => return words(text).try_for_each(|word| item.check(word)),
            (Variety::Union(members), _) => members.iter().any(|member| member.check(text).is_ok()),
            (_, Family::Text | Family::Token | Family::QName) => true,
            (_, Family::Boolean) => boolean(text).is_some(),
            (_, Family::Decimal) => is_decimal(text),
            (_, Family::Integer) => is_decimal(text) && !text.contains('.'),
            _ => self.atom(text).is_some(),
        };
        let like = match self.variety {
            Variety::Atomic if !spelt => format!(", such as `{}`", self.builtin.example),
            _ => String::new(),
        };
        spelt
            .then_some(())
            .ok_or_else(|| format!("it is not a value of type {}{like}", self.base()))
    }

    /// Whether the text can be a value of this type: its spelling, and the enumeration.
    pub fn check(&self, text: &str) -> Result<(), String> {
        self.check_spelling(text)?;
        if self.enumeration.is_empty() || self.enumeration.iter().any(|v| self.equal(v, text)) {
            return Ok(());
        }
        let known = self.enumeration.iter().map(String::as_str);
        Err(format!("the contract does not list it; {}", did_you_mean(text, known)))
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.split_ascii_whitespace()
}

fn boolean(text: &str) -> Option<bool> {
    match text.trim() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

fn is_decimal(text: &str) -> bool {
    let text = text.trim();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    whole.len() + fraction.len() > 0
        && whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit())
}

/// An `xs:decimal`, exactly. Parsing takes quadratic time, so absurd lengths are no numbers.
pub(crate) fn decimal(text: &str) -> Option<BigDecimal> {
    (text.len() < 10_000 && is_decimal(text)).then(|| text.trim().parse().ok())?
}

/// A number that has an exponent, written without one and with every digit.
pub fn without_exponent(text: &str) -> Option<String> {
    let exponent: i16 = text.split_once(['e', 'E'])?.1.parse().ok()?;
    let number = (text.len() < 10_000 && exponent.unsigned_abs() < 1000).then(|| text.parse());
    number?.ok().map(|number: BigDecimal| number.normalized().to_plain_string())
}

#[cfg(test)]
mod tests {
    use super::super::builtin::Builtin;
    use super::*;

    fn equal(kind: &str, left: &str, right: &str) -> bool {
        Simple::of(Builtin::named(kind).unwrap()).equal(left, right)
    }

    #[test]
    fn values_compare_by_type() {
        assert!(equal("decimal", "1.50", " +1.5") && equal("decimal", ".5", "0.5"));
        assert!(equal("decimal", "5.", "5") && equal("int", "007", "7"));
        assert!(!equal("decimal", "0.1", "0.10000000000000000000000000000000001"));
        assert!(!equal("decimal", "100", "1e2") && equal("double", "100", "1e2"));
        assert!(equal("boolean", "1", "true") && !equal("boolean", "yes", "no"));
        assert!(!equal("string", "007", "7") && !equal("string", "a ", "a"));
        assert!(equal("token", " a  b", "a b") && equal("hexBinary", "0a", "0A"));
    }

    #[test]
    fn instants_compare_across_zones_but_no_zone_is_assumed() {
        assert!(equal("dateTime", "2025-01-01T00:30:00+01:00", "2024-12-31T23:30:00.000Z"));
        assert!(equal("dateTime", "2024-12-31T24:00:00Z", "2025-01-01T00:00:00Z"));
        assert!(!equal("dateTime", "2025-01-01T00:00:00", "2025-01-01T00:00:00Z"));
        assert!(equal("duration", "PT24H", "P1D"));
    }
}
