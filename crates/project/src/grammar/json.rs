//! The grammar as a JSON Schema.

use serde_json::{Value, json};
use soapstone_yaml::{Writer, reference};

use super::{FILE_OF_PROJECT, MATCHERS, SCENARIOS};

/// The schema of a project's own file, and of the files that it includes.
pub fn json_schema() -> Value {
    let mut writer = Writer::default();
    let (project, scenarios) = (writer.form(&FILE_OF_PROJECT), writer.form(&SCENARIOS));
    let scenarios = json!({"type": "object", "patternProperties": {"^x-": {}}, "additionalProperties": scenarios["additionalProperties"]});
    let (matchers, message) = (writer.properties(&MATCHERS), reference("message"));
    let variable = json!({"type": "string", "pattern": r"\$\{"});
    let fields = json!({r"^([^$]|$)": message});
    writer.definitions.extend([
        ("empty", json!({"anyOf": [{"enum": [null, "", {}]}, variable]})),
        ("matcher", json!({"type": ["string", "number", "boolean", "object"], "properties": matchers, "additionalProperties": false})),
        ("message", json!({"items": message, "properties": matchers, "patternProperties": fields, "additionalProperties": false})),
    ]);
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Soapstone project",
        "description": "A soapstone.yaml, or a file of scenarios that it includes.",
        "if": {"anyOf": [{"required": ["components"]}, {"required": ["scenarios"]}]},
        "then": project,
        "else": {"anyOf": [scenarios, project]},
        "definitions": writer.definitions,
    })
}
