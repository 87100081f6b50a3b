//! [`Schema`]: the JSON Schema of a body or a parameter, and the [`Part`] of it for one value.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use jsonschema::{Draft, Validator};
use serde_json::{Map, Value, json};

/// How many references and combinations are followed at one value.
const MOST_BRANCHES: usize = 256;
/// How many schemas may speak of one value, each as often as it is referred to. The validator
/// tries them all.
const MOST_APPLIED: usize = 10_000;
/// How many combinations of schemas are searched for names.
const MOST_PARTS: usize = 5_000;

#[derive(Debug)]
pub struct Schema {
    /// The whole contract, with the files that it refers to.
    pub(crate) document: Arc<Value>,
    pub(crate) own: Value,
    /// It is a request's, in which a `readOnly` property is not required.
    pub(crate) is_request: bool,
    pub(crate) validator: OnceLock<Result<Validator, String>>,
}

pub struct Violation {
    /// A JSON pointer.
    pub path: String,
    pub cause: String,
    pub value: Option<String>,
}

/// All the schemas that may speak of one value. With none, it may be anything.
#[derive(Clone, Default)]
pub struct Part<'s> {
    document: Option<&'s Value>,
    pub(crate) schemas: Vec<&'s Value>,
}

pub(crate) fn target<'d>(document: &'d Value, node: &Value) -> Option<&'d Value> {
    document.pointer(&crate::decoded(node["$ref"].as_str()?.strip_prefix('#')?))
}

impl<'s> Part<'s> {
    fn of(document: Option<&'s Value>, mut schemas: Vec<&'s Value>) -> Self {
        let mut next = 0;
        while let Some(&schema) = schemas.get(next).filter(|_| next < MOST_BRANCHES) {
            schemas.extend(
                ["allOf", "oneOf", "anyOf"]
                    .iter()
                    .filter_map(|key| schema[key].as_array())
                    .flatten(),
            );
            schemas.extend(
                document
                    .and_then(|document| target(document, schema))
                    .into_iter()
                    .chain(schema.get("then"))
                    .chain(schema.get("else")),
            );
            next += 1;
        }
        Self { document, schemas }
    }

    /// `None` for a name that is likely a slip: the schema lists others, and does not say that there may be more.
    pub fn property(&self, name: &str) -> Option<Self> {
        let mut own: Vec<&Value> =
            self.schemas.iter().filter_map(|schema| schema["properties"].get(name)).collect();
        let is_open = |schema: &&Value| {
            schema["additionalProperties"] == true
                || ["patternProperties", "discriminator"]
                    .iter()
                    .any(|key| schema.get(key).is_some())
        };
        if own.is_empty() {
            own.extend(
                self.schemas
                    .iter()
                    .map(|schema| &schema["additionalProperties"])
                    .filter(|more| more.is_object()),
            );
        }
        (!own.is_empty() || self.names().next().is_none() || self.schemas.iter().any(is_open))
            .then(|| Self::of(self.document, own))
    }

    pub fn names(&self) -> impl Iterator<Item = &'s str> {
        self.schemas
            .iter()
            .filter_map(|schema| schema["properties"].as_object())
            .flat_map(Map::keys)
            .map(String::as_str)
    }

    /// The names of its members at any depth. `None` if it has room for others.
    pub fn all_names(self) -> Option<Vec<&'s str>> {
        let (mut pending, mut seen, mut names) = (vec![self], HashSet::new(), Vec::new());
        while let Some(part) = pending.pop() {
            let own: Vec<*const Value> = part.schemas.iter().map(|&one| &raw const *one).collect();
            if !seen.insert(own) {
                continue;
            }
            let is_object = part.types().next().is_none() || part.types().any(|t| t == "object");
            if is_object && part.property("\0").is_some() || seen.len() > MOST_PARTS {
                return None;
            }
            names.extend(part.names());
            pending.extend(part.names().filter_map(|name| part.property(name)));
            pending.extend(part.types().any(|kind| kind == "array").then(|| part.item()));
        }
        Some(names)
    }

    pub fn item(&self) -> Self {
        Self::of(
            self.document,
            self.schemas.iter().filter_map(|schema| schema.get("items")).collect(),
        )
    }

    /// The types that it may have, but for `null`.
    pub fn types(&self) -> impl Iterator<Item = &'s str> {
        let listed = self.schemas.iter().flat_map(|schema| {
            schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice)
        });
        // A list of values says its types by itself.
        let implied = self.schemas.iter().filter(|one| one["type"].is_null()).flat_map(|one| {
            let values = || one["enum"].as_array().into_iter().flatten().chain(one.get("const"));
            [
                values().any(Value::is_string).then_some("string"),
                values().any(Value::is_number).then_some("number"),
                values().any(Value::is_boolean).then_some("boolean"),
            ]
        });
        listed.filter_map(Value::as_str).filter(|kind| *kind != "null").chain(implied.flatten())
    }

    pub fn format(&self) -> Option<&'s str> {
        self.keyword("format").find_map(Value::as_str)
    }

    /// What each of its schemas has under a keyword, such as `enum`.
    pub fn keyword(&self, name: &str) -> impl Iterator<Item = &'s Value> {
        self.schemas.iter().filter_map(move |schema| schema.get(name))
    }
}

/// How many schemas one stands for at the same value. `depth` counts those that led here.
fn applied(
    document: &Value,
    schema: &Value,
    known: &mut HashMap<*const Value, usize>,
    depth: usize,
) -> usize {
    if let Some(count) = known.get(&std::ptr::from_ref(schema)) {
        return *count;
    } else if depth > MOST_BRANCHES {
        return usize::MAX;
    }
    known.insert(schema, 1);
    let listed = ["allOf", "oneOf", "anyOf"].into_iter().filter_map(|key| schema[key].as_array());
    let single = ["not", "if", "then", "else"].into_iter().filter_map(|key| schema.get(key));
    let inner = listed.flatten().chain(single).chain(target(document, schema));
    let count =
        inner.map(|one| applied(document, one, known, depth + 1)).fold(1, usize::saturating_add);
    known.insert(schema, count);
    count
}

/// Copies a schema with all that it refers to, as plain JSON Schema.
struct Copier<'d> {
    schema: &'d Schema,
    numbers: HashMap<&'d str, usize>,
    pending: Vec<(usize, &'d Value)>,
    applied: HashMap<*const Value, usize>,
}

impl<'d> Copier<'d> {
    fn copy(&mut self, node: &'d Value) -> Result<Value, String> {
        let members = match node {
            Value::Array(items) => return items.iter().map(|item| self.copy(item)).collect(),
            Value::Object(members) => members,
            other => return Ok(other.clone()),
        };
        let (mut copy, document) = (Map::new(), &*self.schema.document);
        if node["$ref"].is_string() && applied(document, node, &mut self.applied, 0) > MOST_APPLIED
        {
            return Err(format!(
                "it combines over {MOST_APPLIED} schemas, or over {MOST_BRANCHES} levels of them"
            ));
        }
        // Before OpenAPI 3.1, what stands beside a reference says nothing.
        let is_alone = node["$ref"].is_string() && self.schema.is_before_3_1();
        for (key, value) in members.iter().filter(|(key, _)| !is_alone || *key == "$ref") {
            let value = match (key.as_str(), value) {
                ("$ref", Value::String(reference)) => {
                    let (found, next) = (
                        target(document, node)
                            .ok_or_else(|| format!("`{reference}` leads nowhere"))?,
                        self.numbers.len(),
                    );
                    let number = *self
                        .numbers
                        .entry(reference)
                        .or_insert_with(|| (self.pending.push((next, found)), next).1);
                    format!("#/definitions/{number}").into()
                }
                ("properties" | "patternProperties", Value::Object(all)) => all
                    .iter()
                    .map(|(name, one)| Ok((name.clone(), self.copy(one)?)))
                    .collect::<Result<Map<_, _>, String>>()?
                    .into(),
                ("required", Value::Array(names)) => {
                    let one_way = if self.schema.is_request { "readOnly" } else { "writeOnly" };
                    let part = Part::of(Some(document), vec![node]);
                    let is_spared = |name: &Value| {
                        name.as_str()
                            .and_then(|name| part.property(name))
                            .is_some_and(|own| own.schemas.iter().any(|one| one[one_way] == true))
                    };
                    names.iter().filter(|name| !is_spared(name)).cloned().collect()
                }
                // Older drafts say with a flag that a bound is left out.
                ("exclusiveMinimum", Value::Bool(true)) if node["minimum"].is_number() => {
                    node["minimum"].clone()
                }
                ("exclusiveMaximum", Value::Bool(true)) if node["maximum"].is_number() => {
                    node["maximum"].clone()
                }
                ("exclusiveMinimum" | "exclusiveMaximum" | "required", Value::Bool(_))
                | ("$id" | "$schema" | "example" | "examples" | "default", _) => continue,
                ("type", kind) if kind == "file" => continue,
                ("enum" | "const", _) => value.clone(),
                _ => self.copy(value)?,
            };
            copy.insert(key.clone(), value);
        }
        let is_nullable = node["nullable"] == true || node["x-nullable"] == true;
        Ok(if is_nullable { json!({"if": {"type": "null"}, "else": copy}) } else { copy.into() })
    }
}

impl Schema {
    /// The schema as it is written.
    pub fn written(&self) -> &Value {
        &self.own
    }

    /// What a `$ref` of this schema's contract leads to.
    pub fn target(&self, node: &Value) -> Option<&Value> {
        target(&self.document, node)
    }

    pub fn part(&self) -> Part<'_> {
        Part::of(Some(&self.document), vec![&self.own])
    }

    fn is_before_3_1(&self) -> bool {
        let version = &self.document[0]["openapi"];
        version.is_null() || version.to_string().trim_matches('"').starts_with("3.0")
    }

    fn compile(&self) -> Result<Validator, String> {
        let (mut copier, mut definitions) = (
            Copier {
                schema: self,
                numbers: HashMap::new(),
                pending: Vec::new(),
                applied: HashMap::new(),
            },
            Map::new(),
        );
        let own = copier.copy(&self.own)?;
        while let Some((number, found)) = copier.pending.pop() {
            definitions.insert(number.to_string(), copier.copy(found)?);
        }
        let options =
            jsonschema::options().with_draft(Draft::Draft202012).should_validate_formats(true);
        options
            .build(&json!({"allOf": [own], "definitions": definitions}))
            .map_err(|error| error.to_string())
    }

    /// At most `most` of them. The error is what is wrong with the schema itself.
    pub fn violations(&self, value: &Value, most: usize) -> Result<Vec<Violation>, &String> {
        let violation = |error: jsonschema::ValidationError<'_>| Violation {
            path: error.instance_path().to_string(),
            cause: error.masked_with("it").to_string(),
            value: Some(error.instance())
                .filter(|value| !value.is_object() && !value.is_array())
                .map(|value| value.to_string()),
        };
        let validator = self.validator.get_or_init(|| self.compile()).as_ref()?;
        Ok(if validator.is_valid(value) {
            Vec::new()
        } else {
            validator.iter_errors(value).take(most).map(violation).collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_values_says_its_types() {
        let schema = json!({"oneOf": [{"enum": ["box"]}, {"type": "boolean"}, {"const": 1}]});
        let types: Vec<&str> = Part::of(None, vec![&schema]).types().collect();
        assert_eq!(types, ["boolean", "string", "number"]);
    }
}
