//! [`View`]: one way in which a JSON value can meet its schema, with references and `allOf` worked in.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};
use soapstone_openapi::Schema;

use crate::Direction;
use crate::language::UNBOUNDED;
use crate::pattern::{matching, of_length};

/// How many ways one value may have, and how deep references and samples are followed.
const MOST_VIEWS: usize = 256;
const DEEPEST: usize = 24;
/// The longest string or list in an example.
const LONGEST: usize = 10_001;

/// `number` stands for those with a fraction.
pub(super) const TYPES: [&str; 6] = ["object", "string", "integer", "number", "boolean", "array"];

/// The keywords that are only ever compared as they are written.
pub(super) const OPAQUE: [&str; 18] = [
    "$dynamicRef",
    "additionalItems",
    "contains",
    "contentEncoding",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "else",
    "if",
    "maxContains",
    "minContains",
    "not",
    "patternProperties",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// Schemas that all speak of one value.
pub(super) type All<'a> = Vec<&'a Value>;

#[derive(Clone)]
pub(super) struct View<'a> {
    /// Any schema of its contract, to follow references with.
    pub(super) contract: &'a Schema,
    pub(super) schemas: All<'a>,
    /// The last name in the reference that leads to it, if it is one of several ways.
    pub(super) name: Option<&'a str>,
    /// It is one of a `oneOf`, so a value that fits another too is refused.
    pub(super) is_exclusive: bool,
}

fn listed<'a>(schema: &'a Value, key: &str) -> &'a [Value] {
    schema[key].as_array().map_or(&[], Vec::as_slice)
}

fn has_type(schema: &Value, name: &str) -> bool {
    let is_it = |own: &Value| own == name || own == "number" && name == "integer" || own == "file";
    schema["type"].is_null() || is_it(&schema["type"]) || listed(schema, "type").iter().any(is_it)
}

pub(super) fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) if value.as_f64().is_some_and(|number| number.fract() == 0.0) => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

pub(super) fn allows_null(contract: &Schema, schema: &Value, depth: usize) -> bool {
    let allows = |inner: &Value| depth < DEEPEST && allows_null(contract, inner, depth + 1);
    let some = |key: &&str| schema.get(key).is_none() || listed(schema, key).iter().any(allows);
    schema["nullable"] == true
        || schema["x-nullable"] == true
        || *schema != false
            && has_type(schema, "null")
            && schema.get("const").is_none_or(Value::is_null)
            && schema["enum"].as_array().is_none_or(|all| all.contains(&Value::Null))
            && listed(schema, "allOf").iter().chain(contract.target(schema)).all(allows)
            && ["anyOf", "oneOf"].iter().all(some)
}

/// A pattern in the dialect of the `regex` crate, whose classes are not limited to ASCII.
pub(super) fn translated(pattern: &str) -> String {
    let (mut out, mut chars) = (String::new(), pattern.chars());
    while let Some(c) = chars.next() {
        match (c == '\\').then(|| chars.next()).flatten() {
            Some('d') => out.push_str("[0-9]"),
            Some('D') => out.push_str("[^0-9]"),
            Some('w') => out.push_str("[A-Za-z0-9_]"),
            Some('W') => out.push_str("[^A-Za-z0-9_]"),
            next => out.extend([c].into_iter().chain(next)),
        }
    }
    out
}

impl<'a> View<'a> {
    /// Each way that allows something besides `null`. `None` if there are too many.
    pub(super) fn each(contract: &'a Schema, all: &[&'a Value]) -> Option<Vec<Self>> {
        let empty = Self { contract, schemas: Vec::new(), name: None, is_exclusive: false };
        // Each unfinished way with the schemas that it has still to take in, and its open choices.
        let (mut pending, mut found) =
            (vec![(empty, all.to_vec(), Vec::<(&Value, &str)>::new())], Vec::new());
        for _ in 0..4 * MOST_VIEWS {
            let Some((mut view, mut rest, mut choices)) = pending.pop() else {
                found.retain(|view: &Self| view.types().next().is_some());
                return Some(found);
            };
            while let Some(schema) = rest.pop() {
                if view.schemas.iter().all(|&known| !std::ptr::eq(known, schema)) {
                    view.schemas.push(schema);
                    rest.extend(
                        listed(schema, "allOf").iter().rev().chain(contract.target(schema)),
                    );
                    choices.extend(
                        ["oneOf", "anyOf"]
                            .into_iter()
                            .filter(|key| schema[key].is_array())
                            .map(|key| (schema, key)),
                    );
                }
            }
            let Some((holder, key)) = choices.pop() else {
                view.schemas.retain(|schema| {
                    !view.contract.target(schema).is_some_and(|_| is_bare(schema))
                });
                found.push(view);
                continue;
            };
            for branch in listed(holder, key).iter().rev() {
                let name =
                    branch["$ref"].as_str().and_then(|own| own.rsplit('/').next()).or(view.name);
                let is_exclusive = view.is_exclusive || key == "oneOf";
                pending.push((
                    Self { name, is_exclusive, ..view.clone() },
                    vec![branch],
                    choices.clone(),
                ));
            }
        }
        None
    }

    pub(super) fn keyword(&self, key: &str) -> impl Iterator<Item = &'a Value> {
        self.schemas.iter().filter_map(move |schema| schema.get(key))
    }

    pub(super) fn texts(&self, key: &str) -> BTreeSet<&'a str> {
        self.keyword(key).filter_map(Value::as_str).collect()
    }

    pub(super) fn allows(&self, name: &str) -> bool {
        self.schemas.iter().all(|&schema| *schema != false && has_type(schema, name))
    }

    pub(super) fn types(&self) -> impl Iterator<Item = &'static str> {
        let listed = self.values();
        let is_listed = move |name: &str| {
            listed.as_ref().is_none_or(|all| all.iter().any(|one| type_of(one) == name))
        };
        TYPES.into_iter().filter(move |name| self.allows(name) && is_listed(name))
    }

    /// Its enumeration, without `null`.
    pub(super) fn values(&self) -> Option<Vec<&'a Value>> {
        let lists = self
            .keyword("enum")
            .filter_map(Value::as_array)
            .map(|all| all.iter().collect::<Vec<_>>());
        let lists = lists.chain(self.keyword("const").map(|only| vec![only]));
        let mut all = lists
            .reduce(|all, other| all.into_iter().filter(|one| other.contains(one)).collect())?;
        all.retain(|one| !one.is_null());
        Some(all)
    }

    /// The least and the most `Length`, `Items` or `Properties`.
    pub(super) fn sizes(&self, of: &str) -> (usize, usize) {
        let all = |side: &str| -> Vec<usize> {
            self.keyword(&format!("{side}{of}"))
                .filter_map(Value::as_f64)
                .map(|size| size as usize)
                .collect()
        };
        (
            all("min").into_iter().max().unwrap_or(0),
            all("max").into_iter().min().unwrap_or(UNBOUNDED),
        )
    }

    /// Its lower end, negated, and its upper end, each with whether it is itself allowed.
    pub(super) fn ends(&self) -> [(f64, bool); 2] {
        let is_whole = !self.allows("number");
        [("minimum", "exclusiveMinimum", -1.0), ("maximum", "exclusiveMaximum", 1.0)].map(
            |(key, open, sign)| {
                let all = self.schemas.iter().flat_map(|own| {
                    [(own[key].as_f64(), own[open] != true), (own[open].as_f64(), false)]
                });
                let all = all.filter_map(|(value, inclusive)| Some((value? * sign, inclusive)));
                let all = all.map(|(value, inclusive)| match inclusive {
                    _ if !is_whole => (value, inclusive),
                    true => (value.floor(), true),
                    false => (value.ceil() - 1.0, true),
                });
                all.fold(
                    (f64::INFINITY, true),
                    |tightest, own| if own < tightest { own } else { tightest },
                )
            },
        )
    }

    pub(super) fn patterns(&self) -> Vec<String> {
        let (min, max) = self.sizes("Length");
        self.texts("pattern").into_iter().map(translated).chain([of_length(min, max)]).collect()
    }

    /// Those that it names, be it only in `required`, each with its schemas.
    pub(super) fn properties(&self) -> BTreeMap<&'a str, All<'a>> {
        let mut all: BTreeMap<&str, All<'_>> =
            self.required().into_iter().map(|name| (name, Vec::new())).collect();
        for (name, schema) in self.keyword("properties").filter_map(Value::as_object).flatten() {
            all.entry(name).or_default().push(schema);
        }
        for (name, own) in &mut all {
            let strangers =
                self.schemas.iter().filter(|schema| schema["properties"].get(name).is_none());
            own.extend(strangers.filter_map(|schema| schema.get("additionalProperties")));
        }
        all
    }

    pub(super) fn required(&self) -> BTreeSet<&'a str> {
        self.keyword("required")
            .filter_map(Value::as_array)
            .flatten()
            .filter_map(Value::as_str)
            .collect()
    }

    /// Whether a property with these schemas is sent in a direction.
    pub(super) fn is_sent(&self, all: &[&'a Value], direction: Direction) -> bool {
        let key = if direction == Direction::Request { "readOnly" } else { "writeOnly" };
        let mut chains = all.iter().flat_map(|&own| {
            std::iter::successors(Some(own), |own| {
                self.contract.target(own).or(own["allOf"].get(0))
            })
            .take(DEEPEST)
        });
        !chains.any(|own| own[key] == true)
    }

    /// The least value of one of its types, if one is found.
    pub(super) fn least(&self, name: &str, depth: usize) -> Option<Value> {
        if let Some(all) = self.values() {
            return all.into_iter().find(|one| type_of(one) == name).cloned();
        }
        Some(match name {
            "boolean" => true.into(),
            "string" => self.least_text()?.into(),
            "array" => self.list(self.sizes("Items").0, depth)?,
            "object" => {
                let (all, mut members) = (self.properties(), Map::new());
                for name in self.required() {
                    members.insert(name.into(), least(self.contract, &all[name], depth + 1)?);
                }
                members.into()
            }
            _ => {
                let ([low, high], step) = (
                    self.ends(),
                    self.keyword("multipleOf").find_map(Value::as_f64).unwrap_or(1.0),
                );
                let near = [1.0, -low.0, 1.0 - low.0, high.0, high.0 - 1.0]
                    .map(|own| (own / step).ceil() * step);
                let all = near.into_iter().chain([(high.0 - low.0) / 2.0]);
                let all = all.map(|own| {
                    if name == "number" && own.fract() == 0.0 && step == 1.0 {
                        own + 0.5
                    } else {
                        own
                    }
                });
                number(
                    all.chain(near).find(|&own| {
                        own.is_finite() && (-own, true) <= low && (own, true) <= high
                    })?,
                )
            }
        })
    }

    pub(super) fn list(&self, length: usize, depth: usize) -> Option<Value> {
        let item = || least(self.contract, &Vec::from_iter(self.keyword("items")), depth + 1);
        Some(if length == 0 {
            json!([])
        } else {
            vec![item().filter(|_| length <= LONGEST)?; length].into()
        })
    }

    fn least_text(&self) -> Option<String> {
        let known = self.texts("format").into_iter().find_map(|format| match format {
            "date" => Some("2025-01-31"),
            "date-time" => Some("2025-01-31T12:00:00Z"),
            "time" => Some("12:00:00Z"),
            "duration" => Some("P1D"),
            "email" => Some("name@example.invalid"),
            "hostname" => Some("example.invalid"),
            "uri" | "iri" => Some("urn:example"),
            "ipv4" => Some("192.0.2.1"),
            "ipv6" => Some("2001:db8::1"),
            "uuid" => Some("00000000-0000-4000-8000-000000000000"),
            _ => None,
        });
        let ((min, max), patterns) = (self.sizes("Length"), self.patterns());
        match known {
            Some(text) => Some(text.into()),
            None if min > LONGEST => None,
            None if patterns.len() == 1 => {
                Some("text".chars().cycle().take(min.max(4).min(max)).collect())
            }
            None => matching(&Vec::from_iter(patterns.iter().map(String::as_str))),
        }
    }
}

/// Whether a reference has nothing beside it but words for people.
fn is_bare(schema: &Value) -> bool {
    schema.as_object().is_some_and(|all| {
        all.keys().all(|key| matches!(&**key, "$ref" | "description" | "summary"))
    })
}

pub(super) fn number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < 9e15 { (value as i64).into() } else { value.into() }
}

/// The least value that some schemas allow, if one is found.
pub(super) fn least<'a>(contract: &'a Schema, all: &[&'a Value], depth: usize) -> Option<Value> {
    let views = View::each(contract, all).filter(|_| depth < DEEPEST)?;
    // Only the first is tried far down, so that a schema which must contain itself ends soon.
    let mut tried = views.iter().take(if depth < 3 { 4 } else { 1 });
    let found = tried.find_map(|view| view.least(view.types().next()?, depth));
    found.or_else(|| all.iter().all(|own| allows_null(contract, own, 0)).then_some(Value::Null))
}
