//! [`Simple`]: the type of a value, with the facets of all its restrictions.

use std::sync::{Arc, OnceLock};

use regex::Regex;
use regex_syntax::hir::Hir;
use soapstone_source::Problem;

use super::builtin::{ANY_SIMPLE, Builtin};
use super::complex::Builder;
use super::{Definition, Family, TypeRef};
use crate::Prefixes;

/// How many types a union may come to, with those of the unions and lists in it.
const MOST_MEMBERS: usize = 1000;

#[derive(Debug, Clone)]
pub enum Variety {
    Atomic,
    List(Arc<Simple>),
    Union(Vec<Arc<Simple>>),
}

#[derive(Debug, Clone)]
pub struct Bound {
    pub value: String,
    pub inclusive: bool,
}

#[derive(Debug, Clone)]
pub struct Simple {
    pub(super) builtin: &'static Builtin,
    pub variety: Variety,
    /// How many types its variety comes to, each as often as it is named.
    pub(super) members: usize,
    /// Runs of white space count as one space.
    pub collapses: bool,
    /// Tabs and the ends of lines count as spaces.
    pub replaces: bool,
    pub enumeration: Vec<String>,
    /// The prefixes in an enumeration of names.
    pub prefixes: Arc<Prefixes>,
    /// A value matches every one. Each joins the alternatives of one restriction.
    pub patterns: Vec<String>,
    /// The patterns that could be compiled, once they are needed.
    pub(super) expressions: OnceLock<Vec<Regex>>,
    /// The same as trees, which values are drawn from.
    pub(super) shapes: OnceLock<Vec<Hir>>,
    pub min: Option<Bound>,
    pub max: Option<Bound>,
    pub min_length: usize,
    pub max_length: usize,
    pub total_digits: Option<u64>,
    pub fraction_digits: Option<i64>,
}

impl Simple {
    pub(crate) fn of(builtin: &'static Builtin) -> Self {
        Self {
            builtin,
            variety: Variety::Atomic,
            members: 0,
            collapses: builtin.family != Family::Text,
            replaces: builtin.name == "normalizedString",
            enumeration: Vec::new(),
            prefixes: Arc::default(),
            patterns: Vec::new(),
            expressions: OnceLock::new(),
            shapes: OnceLock::new(),
            min: None,
            max: None,
            min_length: 0,
            max_length: usize::MAX,
            total_digits: None,
            fraction_digits: None,
        }
    }

    /// The type that counts, statuses and the numbers of XPath are compared in.
    pub fn number() -> Self {
        Self::of(Builtin::named("decimal").unwrap_or(&ANY_SIMPLE))
    }

    /// The type of text that nothing describes.
    pub fn untyped() -> Self {
        Self::of(&ANY_SIMPLE)
    }

    /// The type of a value that an XPath expression has worked out.
    pub(crate) fn of_result(code: xsd_schema::XmlTypeCode) -> Option<Self> {
        let builtin = code.local_name().and_then(Builtin::named).map(Self::of);
        builtin.map(|kind| kind.unrestricted())
    }

    /// The built-in type that its values are compared in.
    pub(crate) fn unrestricted(&self) -> Self {
        if self.family() == Family::Integer { Self::number() } else { Self::of(self.builtin) }
    }

    pub fn family(&self) -> Family {
        self.builtin.family
    }

    /// The name of the built-in type that this one restricts.
    pub fn base(&self) -> &'static str {
        match self.variety {
            Variety::Atomic => self.builtin.name,
            Variety::List(_) => "list",
            Variety::Union(_) => "union",
        }
    }

    /// The least and the greatest value of its built-in type, if that is one of integers.
    pub fn builtin_range(&self) -> [Option<i128>; 2] {
        super::awkward::range(self.builtin)
    }

    /// Its patterns in the dialect of the `regex` crate, unless one cannot be compiled.
    pub fn translated_patterns(&self) -> Option<Vec<&str>> {
        let all = self.expressions();
        (all.len() == self.patterns.len()).then(|| all.iter().map(Regex::as_str).collect())
    }

    /// Whether an empty text is one of its values, as far as anything but a pattern says.
    pub fn may_be_empty(&self) -> bool {
        let listed = self.enumeration.is_empty() || self.enumeration.iter().any(String::is_empty);
        let by_variety = match &self.variety {
            Variety::Atomic => {
                matches!(self.family(), Family::Text | Family::Binary)
                    || matches!(self.builtin.name, "token" | "anyURI")
            }
            Variety::List(_) => true,
            Variety::Union(members) => members.iter().any(|member| member.may_be_empty()),
        };
        listed && by_variety && self.min_length == 0
    }
}

impl<'s> Builder<'s> {
    pub(super) fn simple(&mut self, definition: Definition<'s>) -> Result<Simple, Problem> {
        let Some(body) = definition.child(&["restriction", "list", "union"]) else {
            return Err(definition
                .place()
                .error("this simple type has no restriction, list or union"));
        };
        let variety = match body.tag() {
            "restriction" => {
                let base = body.attribute("base").map(|name| body.type_named(name));
                let base = base.map(|base| self.text_of(&base)).transpose()?;
                return self.restrict(body, base);
            }
            "list" => {
                Variety::List(self.text_of(&body.type_in("itemType").unwrap_or(TypeRef::Any))?)
            }
            _ => {
                let named = body.attribute("memberTypes").unwrap_or_default().split_whitespace();
                let inline = body.children().map(|member| TypeRef::Defined(member.site()));
                let members = named.map(|name| body.type_named(name)).chain(inline);
                Variety::Union(members.map(|kind| self.text_of(&kind)).collect::<Result<_, _>>()?)
            }
        };
        let inner = match &variety {
            Variety::List(item) => std::slice::from_ref(item),
            Variety::Union(members) => members,
            Variety::Atomic => &[],
        };
        match inner.iter().map(|member| 1 + member.members).sum() {
            members @ ..=MOST_MEMBERS => Ok(Simple { variety, members, ..Simple::untyped() }),
            _ => Err(definition
                .place()
                .error(format!("this type expands to over {MOST_MEMBERS} others"))),
        }
    }

    fn text_of(&mut self, kind: &TypeRef) -> Result<Arc<Simple>, Problem> {
        Ok(self.resolve(kind)?.text.clone().unwrap_or_else(|| Simple::untyped().into()))
    }

    pub(super) fn restrict(
        &mut self,
        restriction: Definition<'s>,
        base: Option<Arc<Simple>>,
    ) -> Result<Simple, Problem> {
        let base = match restriction.child(&["simpleType"]) {
            Some(inline) => Some(self.text_of(&TypeRef::Defined(inline.site()))?),
            None => base,
        };
        let mut simple = base.map_or_else(Simple::untyped, Arc::unwrap_or_clone);
        let (mut enumeration, mut patterns) = (Vec::new(), Vec::new());
        for facet in restriction.children() {
            let raw = facet.element.attribute("value").unwrap_or_default();
            let (tag, value) = (facet.tag(), raw.trim());
            let bound =
                || Some(Bound { value: value.into(), inclusive: tag.ends_with("Inclusive") });
            let length = value.parse().unwrap_or(usize::MAX);
            match tag {
                "enumeration" if simple.family() == Family::QName => {
                    let (namespace, local) = facet.element.resolve(value).unwrap_or_default();
                    let prefix = value.split_once(':').map_or("default", |(prefix, _)| prefix);
                    Arc::make_mut(&mut simple.prefixes).insert(prefix.into(), namespace.into());
                    enumeration.push(if namespace.is_empty() {
                        value.into()
                    } else {
                        format!("{prefix}:{local}")
                    });
                }
                "enumeration" => enumeration.push(raw.to_owned()),
                "pattern" => patterns.push(format!("({raw})")),
                "whiteSpace" if value == "collapse" => simple.collapses = true,
                "whiteSpace" => simple.replaces |= value == "replace",
                "minInclusive" | "minExclusive" => simple.min = bound(),
                "maxInclusive" | "maxExclusive" => simple.max = bound(),
                "length" => (simple.min_length, simple.max_length) = (length, length),
                "minLength" => simple.min_length = length,
                "maxLength" => simple.max_length = length,
                "totalDigits" => simple.total_digits = value.parse().ok(),
                "fractionDigits" => simple.fraction_digits = value.parse().ok(),
                _ => {}
            }
        }
        if !enumeration.is_empty() {
            simple.enumeration = enumeration;
        }
        if !patterns.is_empty() {
            simple.patterns.push(patterns.join("|"));
            simple.expressions.take();
            simple.shapes.take();
        }
        Ok(simple)
    }
}
