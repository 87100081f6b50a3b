//! Forms as a JSON Schema, in draft 7, which editors know best.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::{Form, Key, Section};

/// The schema of a kind of file that holds no messages.
pub fn schema_of(title: &str, file: &Form) -> Value {
    let mut writer = Writer::default();
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": title,
        "allOf": [writer.form(file)],
        "definitions": writer.definitions,
    })
}

/// A reference to one of the definitions.
pub fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

/// A text that is one of these in any case, or has a variable. JSON Schema has no flag for case.
fn words(all: &[&str]) -> Value {
    let letter = |c: char| match c.is_alphabetic() {
        true => format!("[{c}{}]", c.to_ascii_uppercase()),
        false => regex::escape(&c.to_string()),
    };
    let all: Vec<String> = all.iter().map(|word| word.chars().map(letter).collect()).collect();
    json!({"type": "string", "pattern": format!(r"^({})$|\$\{{", all.join("|"))})
}

/// Turns forms into schemas, and gathers the definitions that those refer to.
pub struct Writer {
    pub definitions: BTreeMap<&'static str, Value>,
}

impl Default for Writer {
    fn default() -> Self {
        let scalars = ["string", "number", "boolean"];
        let flag = words(&["true", "false", "yes", "no", "on", "off"]);
        let definitions = BTreeMap::from([
            ("text", json!({"type": scalars})),
            ("flag", json!({"anyOf": [{"type": "boolean"}, flag]})),
            (
                "duration",
                json!({"anyOf": [{"type": "string", "pattern": r"^\s*[0-9].*[A-Za-z]\s*$|^0$|\$\{"}, {"const": 0}]}),
            ),
            (
                "size",
                json!({"type": ["integer", "string"], "minimum": 1, "pattern": r"^[0-9_ ]+([KMGkmg][Ii]?)?[Bb]?$|\$\{"}),
            ),
        ]);
        Self { definitions }
    }
}

impl Writer {
    pub fn form(&mut self, form: &Form) -> Value {
        match *form {
            Form::Text | Form::Name(_) => reference("text"),
            Form::Flag => reference("flag"),
            Form::Duration => reference("duration"),
            Form::Size => reference("size"),
            Form::Empty => json!({"type": "null"}),
            Form::Matcher => reference("matcher"),
            Form::Message(_) => reference("message"),
            Form::Word(all) => {
                // To other readers of YAML, `1.1` is a number.
                let typed = all.iter().map(|word| word.parse().unwrap_or_else(|_| json!(word)));
                json!({"anyOf": [{"enum": typed.collect::<Vec<Value>>()}, words(all)]})
            }
            Form::Usually(all) => json!({"anyOf": [{"enum": all}, reference("text")]}),
            Form::Map(section) => self.section(section),
            Form::Named(_, inner) => {
                json!({"type": ["object", "null"], "additionalProperties": self.form(inner)})
            }
            Form::List(inner) => json!({"type": "array", "items": self.form(inner)}),
            Form::OneOrMany(inner) => {
                let one = self.form(inner);
                json!({"if": {"type": "array"}, "then": {"items": one}, "else": one})
            }
            Form::Either(all @ [first @ Form::Map(_), ..]) => {
                all.iter().rfold(self.form(first), |otherwise, form| {
                    let Form::Map(section) = form else { return otherwise };
                    let required: Vec<&str> = section.required().collect();
                    json!({"if": {"required": required}, "then": self.form(form), "else": otherwise})
                })
            }
            Form::Either(all) => {
                json!({"anyOf": all.iter().map(|form| self.form(form)).collect::<Vec<_>>()})
            }
            Form::Through(_, inner) => self.form(inner),
        }
    }

    pub fn properties(&mut self, section: &Section) -> Map<String, Value> {
        let property = |key: &Key| {
            let mut schema = self.form(&key.form);
            if section.is_switchable {
                schema = json!({"anyOf": [schema, reference("empty")]});
            } else if schema.get("$ref").is_some() {
                // Draft 7 ignores whatever stands beside a reference.
                schema = json!({"allOf": [schema]});
            }
            schema["description"] = key.about.into();
            (key.name.to_owned(), schema)
        };
        section.keys().map(property).collect()
    }

    fn section(&mut self, section: &Section) -> Value {
        if !self.definitions.contains_key(section.name) {
            // A section may hold itself.
            self.definitions.insert(section.name, Value::Null);
            let mut schema = json!({
                "type": ["object", "null"],
                "properties": self.properties(section),
                "patternProperties": {"^(x-|<<$)": {}},
                "additionalProperties": false,
            });
            if section.required().next().is_some() {
                schema["required"] = section.required().collect();
            }
            if section.is_switchable {
                let is_filled = json!({"type": "object", "minProperties": 1});
                schema = json!({"if": is_filled, "then": schema, "else": reference("empty")});
            }
            self.definitions.insert(section.name, schema);
        }
        reference(section.name)
    }
}
