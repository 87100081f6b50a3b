//! The cases are written as in [`crate::xml::tests`].

use crate::xml::tests::{check, diff, verdicts};

fn api(schema: &str) -> String {
    let content = "content: {application/json: {schema: {$ref: '#/components/schemas/T'}}}";
    format!(
        "openapi: 3.0.0
paths:
  /things/{{id}}:
    post:
      operationId: put
      parameters: [{{name: id, in: path, required: true, schema: {{type: integer}}}}]
      requestBody: {{{content}}}
      responses: {{'200': {{{content}}}}}
components: {{schemas: {{T: {schema}, Text: {{type: string}}}}}}"
    )
}

#[test]
fn schemas_are_compared_by_the_values_that_they_allow() {
    let object = |rest: &str| {
        format!(
            "{{type: object, properties: {{a: {{type: string}}, t: {{$ref: '#/components/schemas/T'}}}}, {rest}}}"
        )
    };
    check(
        api,
        &[
            (
                "{type: string, description: words}",
                "{allOf: [{$ref: '#/components/schemas/Text'}]}",
                "==",
            ),
            ("{enum: [a, b]}", "{enum: [b, a]}", "=="),
            ("{type: integer}", "{type: number}", "sb"),
            ("{type: integer}", "{type: string}", "bb"),
            ("{type: string}", "{type: string, nullable: true}", "sb"),
            ("{type: string, enum: [a]}", "{type: string, enum: [a, b]}", "sb"),
            ("{type: string, enum: [a]}", "{type: string, pattern: '^[a-z]$'}", "sb"),
            ("{type: string, maxLength: 3}", "{type: string, maxLength: 4}", "sb"),
            ("{type: string, pattern: '^\\d{3}$'}", "{type: string, pattern: '^[0-9a-f]+$'}", "sb"),
            ("{type: string, format: date}", "{type: string}", "sb"),
            ("{type: number, exclusiveMinimum: 0}", "{type: number, minimum: 0}", "sb"),
            ("{type: integer, multipleOf: 4}", "{type: integer, multipleOf: 2}", "sb"),
            ("{type: array, items: {type: integer}}", "{type: array, items: {type: number}}", "sb"),
            ("{type: array, maxItems: 2}", "{type: array}", "sb"),
            ("{type: array, uniqueItems: true}", "{type: array}", "sb"),
            (&object("required: [a]"), &object(""), "sb"),
            (&object("additionalProperties: false"), &object(""), "sb"),
            (
                "{type: object, additionalProperties: {type: integer}}",
                "{type: object, additionalProperties: {type: number}}",
                "sb",
            ),
            ("{type: string}", "{oneOf: [{type: string}, {type: integer}]}", "sb"),
            (
                "{oneOf: [{type: string}, {type: integer}]}",
                "{anyOf: [{type: integer}, {type: string}]}",
                "==",
            ),
            ("{type: integer, not: {enum: [1]}}", "{type: integer}", "sb"),
        ],
    );
}

#[test]
fn a_route_is_known_by_its_method_and_path() {
    let text = api("{type: object}");
    let parameter = |own: &str| format!("parameters: [{{name: q, {own}}}, ");
    for (old, new, expected) in [
        ("id", "key", "=="),
        ("operationId: put", "operationId: set", "ss"),
        ("post:", "put:", "Bs"),
        ("type: integer", "type: integer, maximum: 9", "bs"),
        ("parameters: [", &parameter("in: query"), "ss"),
        ("parameters: [", &parameter("in: header, required: true"), "Bs"),
        ("requestBody: {", "requestBody: {required: true, ", "Bs"),
        ("requestBody: {content: {application/json", "requestBody: {content: {text/xml", "Bs"),
        ("'200'", "'201'", "sB"),
        ("paths:", "security: [{token: []}]\npaths:", "Bs"),
        (
            "{type: object}",
            "{type: object, required: [a], properties: {a: {readOnly: true}}}",
            "ss",
        ),
    ] {
        assert_eq!(verdicts([&text, &text.replace(old, new)]), expected, "{old} -> {new}");
    }
}

#[test]
fn a_renamed_parameter_and_a_reference_to_nothing_are_not_safe() {
    let text = api("{type: object, properties: {}}")
        .replace("parameters: [", "parameters: [{name: q, in: query}, ");
    assert_eq!(verdicts([&text, &text.replace("name: q", "name: query")]), "us");
    let broken = text.replace("properties: {", "properties: {a: {$ref: '#/gone'}");
    assert_eq!(verdicts([&text, &broken]), "us");
    assert_eq!(diff([&text, &broken]).changes[0].what, "is now broken: `#/gone` leads nowhere");
    assert_eq!(verdicts([&broken, &broken]), "==");
}

#[test]
fn a_property_that_goes_takes_its_value_with_it() {
    let object = |rest: &str| api(&format!("{{type: object, properties: {{b: {{}}, {rest}}}}}"));
    assert_eq!(verdicts([&object(""), &object("a: {}")]), "ss");
    assert_eq!(verdicts([&object("a: {}"), &object("")]), "uu");
    let closed =
        |rest| object(rest).replace("properties:", "additionalProperties: false, properties:");
    assert_eq!(verdicts([&closed(""), &closed("a: {}")]), "sb");
    assert_eq!(verdicts([&closed("a: {}"), &closed("")]), "bu");
    assert_eq!(verdicts([&object("a: {}"), &object("c: {}")]), "uu");
    assert_eq!(verdicts([&object("a: {readOnly: true}"), &object("")]), "su");
}

#[test]
fn the_headers_of_a_response_are_compared() {
    let with =
        |header: &str| api("{}").replace("'200': {", &format!("'200': {{headers: {{{header}}}, "));
    let (required, optional) = ("Next: {required: true}", "next: {schema: {type: integer}}");
    for (old, new, expected) in [
        (required, "", "sB"),
        (required, "NEXT: {}", "sB"),
        (optional, "", "su"),
        (optional, "Next: {schema: {type: string}}", "sb"),
        ("", required, "ss"),
        (required, "next: {required: true}", "=="),
    ] {
        assert_eq!(verdicts([&with(old), &with(new)]), expected, "{old} -> {new}");
    }
}
