//! A broken project, contract or CSV file exits 2 with the file, the line and the cause.

use expect_test::{Expect, expect};

use crate::support::{Lab, total};

#[track_caller]
fn check(files: &[(&str, &str)], expected: Expect) {
    let lab = Lab::new();
    files.iter().for_each(|(name, text)| lab.write(name, text.trim_start_matches('\n')));
    expected.assert_eq(&lab.soapstone(&["check"]).exits(2).err);
}

#[test]
fn every_mistake_is_reported_at_once_with_a_suggestion() {
    let project = r#"
timeout: 10
vars: {amount: 5}
components:
  shop: {wsdl: shop.wsdl, endpoint: "http://127.0.0.1:1/", state: {set: sett}}
  back: {wsdl: shop.wsdl, endpont: "http://127.0.0.1:2/"}
  lost: {wsdl: lost.wsdl, virtual: true}
  played: {wsdl: shop.wsdl, virtual: true}
wires:
  - {from: shop, to: bakc}
  - {from: shop, to: played}
  - {from: back, to: shop, listen: "localhost:1"}
scenarios:
  names:
    steps:
      - call: shop.aks
      - call: lost.anything
      - call: shop.ask
        request: {idd: "${amuont}"}
        respnse: {}
        fault: SoldOt
        assert: ["not(totl)", "count(("]
        calls: [{call: back.ask}]
  shapes:
    steps:
      - call: shop.order
        request: {note: {$gt: 1}, state: OPEN, gift: [true, false], payment: {holder: A}, sku: x}
        response: {item: 5, note: {$regx: a}, city: {$regex: "("}, order: {}}
      - {call: shop.tell, request: {id: a}, response: {total: 1}}
      - {call: played.ask, request: {id: a}}
  values:
    steps:
      - call: shop.order
        request: {item: {sku: wrong}, street: lonely}
        response: {"@state": PAYED, due: soon}
      - call: shop.ask
  empty:
    steps: [{sleep: 1s}]
"#;
    check(
        &[("soapstone.yaml", project)],
        expect![[r#"
            soapstone.yaml:1: error: `10` is not a duration of up to a year
              help: write it with a unit: 250ms, 10s or 2m
            soapstone.yaml:4: error: the contract has no operation `sett`
              help: did you mean `set`?
            soapstone.yaml:5: error: a component has no key `endpont`
              help: did you mean `endpoint`?
            soapstone.yaml:6: error: lost.wsdl: cannot read the contract: there is no such file
            soapstone.yaml:9: error: there is no component `bakc`
              help: did you mean `back`?
            soapstone.yaml:10: error: `played` is virtual, so this wire needs `listen`
            soapstone.yaml:11: error: this is the address of `shop` itself
              help: choose a free port, and point the caller at it
            soapstone.yaml:15: error: the contract has no operation `aks`
              help: did you mean `ask`?
            soapstone.yaml:18: error: `ask` has no field `idd`
              help: did you mean `id`?
            soapstone.yaml:18: error: there is no variable `amuont`
              help: did you mean `amount`?
            soapstone.yaml:19: error: a step has no key `respnse`
              help: did you mean `response`?
            soapstone.yaml:20: error: `ask` declares no fault `SoldOt`
              help: did you mean `SoldOut`?
            soapstone.yaml:21: error: no message of the contract has `totl`
              help: did you mean `total`?
            soapstone.yaml:21: error: this is not valid XPath: [XPST0003] Syntax error: Parse error at position 7: it ends too soon
            soapstone.yaml:22: error: there is no wire from `shop` to `back`
              help: add `{from: shop, to: back, listen: ...}` under `wires`
            soapstone.yaml:26: error: `gift` does not repeat, so it takes no list
            soapstone.yaml:26: error: `order` has no field `sku`
              help: it belongs inside `item`
            soapstone.yaml:26: error: `order` has no field `state`
              help: it is an attribute: write `"@state"`
            soapstone.yaml:26: error: `payment` has no field `holder`
              help: a subtype has it: add `"@xsi:type": Card`
            soapstone.yaml:26: error: we send this message, so it needs a value here and not a matcher
            soapstone.yaml:27: error: `item` holds fields, not a value
              help: choose from: price, sku
            soapstone.yaml:27: error: `orderResponse` has no field `order`
              help: choose from: @state, city, due, gift, item, note, payment, pickup, placed, street, wrapping
            soapstone.yaml:27: error: there is no matcher `$regx`
              help: did you mean `$regex`?
            soapstone.yaml:27: error: this is not a valid regular expression: unclosed group
            soapstone.yaml:28: error: `tell` is one-way, so it has no response
            soapstone.yaml:29: error: `played` is virtual and so is its caller, so this call tests nothing
            soapstone.yaml:33: error: the message is invalid at /order/item/sku: pattern constraint violation: value 'wrong' does not match pattern '[A-Z]{2}-\d{3}'
            soapstone.yaml:33: error: the message is invalid at /order: a required element is missing; what may come next is `city`
            soapstone.yaml:34: error: `due` cannot be `soon`: it is not a value of type date, such as `2025-01-31`
            soapstone.yaml:34: error: `state` cannot be `PAYED`: the contract does not list it; did you mean `PAID`?
            soapstone.yaml:35: error: the message is invalid at /ask: a required element is missing; what may come next is `id`
            soapstone.yaml:36: error: the scenario `empty` has no step with a `call`, so it tests nothing
        "#]],
    );
}

#[test]
fn what_is_required_and_misspelt_is_one_mistake() {
    let project = r#"
components:
  shop: {wsdl: shop.wsdl, endpoint: "http://127.0.0.1:1/"}
  back: {wsdl: shop.wsdl, virtual: true, stubs: [{cal: ask}]}
  bare: {wsdl: shop.wsdl, x-endpoint: unused}
wires:
  - {form: shop, to: back, listen: 2}
  - {from: shop, to: back, lisen: 3}
scenarios:
  s:
    steps:
      - {call: shop.ask, request: &slip {idd: a}}
      - {call: shop.ask, request: *slip}
      - {call: shop.order, request: {item: [{sku: wrong}, {skew: AB-001}]}}
  t:
    steps:
      - {cal: shop.ask}
      - {calls: []}
"#;
    check(
        &[("soapstone.yaml", project)],
        expect![[r#"
        soapstone.yaml:3: error: a stub has no key `cal`
          help: did you mean `call`?
        soapstone.yaml:4: error: `bare` needs an `endpoint`, or `virtual: true`
          help: the address in a WSDL is never called, since it is often production
        soapstone.yaml:6: error: a wire has no key `form`
          help: did you mean `from`?
        soapstone.yaml:7: error: a wire has no key `lisen`
          help: did you mean `listen`?
        soapstone.yaml:11: error: `ask` has no field `idd`
          help: did you mean `id`?
        soapstone.yaml:13: error: `item` has no field `skew`
          help: did you mean `sku`?
        soapstone.yaml:13: error: the message is invalid at /order/item[1]/sku: pattern constraint violation: value 'wrong' does not match pattern '[A-Z]{2}-\d{3}'
        soapstone.yaml:16: error: a step has no key `cal`
          help: did you mean `call`?
        soapstone.yaml:17: error: this needs `call: component.operation`
          help: a step is a `call`, a `sleep` or a `run`
    "#]],
    );
}

#[test]
fn a_project_without_a_name_has_that_of_its_file_or_its_first_component() {
    let (lab, _server) = Lab::of(|_| total(1));
    lab.steps("{call: ask, request: {id: a}}").run().passes().says("shop: 1 sample");
    lab.write("smoke.yaml", lab.read("soapstone.yaml"));
    lab.run_with(&["smoke.yaml"]).passes().says("smoke: 1 sample");
}

#[test]
fn what_was_pasted_or_is_no_project_gets_a_hint() {
    let lab = Lab::new();
    for (text, hint) in [
        ("name:\u{a0}a\ntimeout: 1s\n", "no-break space"),
        ("```yaml\nname: a\n```\n", "lines of backticks"),
        (&lab.read("shop.wsdl"), "`soapstone init` writes"),
        ("<soapui-project/>", "`soapstone import soapui` converts"),
    ] {
        lab.write("given", text);
        lab.soapstone(&["run", "given"]).exits(2).says(hint);
    }
}

const ROWS: &str = r#"
components: {shop: {wsdl: shop.wsdl, endpoint: "http://127.0.0.1:1/"}}
scenarios:
  s:
    samples: rows.csv
    steps:
      - call: order
        request: {item: {sku: "${sku}"}}
        response: {due: "${due}"}
"#;

#[test]
fn a_wrong_cell_is_reported_at_its_own_line() {
    let rows = |csv| [("soapstone.yaml", ROWS), ("rows.csv", csv)];
    check(
        &rows("sku,due\nAB-001,2025-01-01\n\nab,2025-01-01\nAB-002,2025-02-30\n"),
        expect![[r#"
        rows.csv:4: error: in s/2, the message is invalid at /order/item/sku: pattern constraint violation: value 'ab' does not match pattern '[A-Z]{2}-\d{3}'
          help: it is used at soapstone.yaml:7
        rows.csv:5: error: in s/3, `due` cannot be `2025-02-30`: it is not a value of type date, such as `2025-01-31`
          help: it is used at soapstone.yaml:8
    "#]],
    );
    check(
        &rows("sku,due\nAB-001,01/02/2025\n"),
        expect![[r#"
        rows.csv:2: error: `01/02/2025` in the column `due` could mean 2025-02-01 or 2025-01-02
          help: write it as the one that you mean
    "#]],
    );
    check(
        &rows("sku,dew\nAB-001,2025-01-01\n"),
        expect![[r#"
        soapstone.yaml:8: error: there is no variable `due`
          help: choose from: dew, sku
    "#]],
    );
    check(
        &rows("sku,due\nAB-001,2025-01-01,x\n"),
        expect![[r#"
        rows.csv:2: error: this row has 3 cells, and the header has 2
          help: put quotes around a value that holds the separator
    "#]],
    );
    check(
        &rows(""),
        expect![[r#"
        rows.csv: error: the file is empty
    "#]],
    );
    check(
        &rows("")[..1],
        expect![[r#"
        soapstone.yaml:4: error: cannot read `rows.csv`: there is no such file
    "#]],
    );
}

#[test]
fn broken_yaml_names_its_line_and_its_likely_cause() {
    let project = |text| [("soapstone.yaml", text)];
    check(
        &project("name: a\nvars: {a: ${b}}\n"),
        expect![[r#"
        soapstone.yaml:2: error: this is not valid YAML: while parsing a flow mapping, did not find expected ',' or '}'
          help: put quotes around a value with `${...}` in it
    "#]],
    );
    check(
        &project("vars:\n\ta: 1\n"),
        expect![[r#"
        soapstone.yaml:2: error: this is not valid YAML: tabs disallowed within this context (block indentation)
          help: indent with spaces, not tabs
    "#]],
    );
    check(
        &project("name: a\nname: b\n"),
        expect![[r#"
        soapstone.yaml:2: error: `name` is given twice
    "#]],
    );
    check(
        &project("- a\n"),
        expect![[r#"
        soapstone.yaml:1: error: a project must be a map of names to values, but it is a list
    "#]],
    );
    check(
        &project("name: nothing\n"),
        expect![[r#"
        soapstone.yaml: error: the project has no scenario, so nothing would be tested
    "#]],
    );
    check(
        &[],
        expect![[r#"
        soapstone.yaml: error: cannot read `soapstone.yaml`: there is no such file
          help: name a project's file or folder, or start one with `soapstone init` or `soapstone import soapui`
    "#]],
    );
}

#[test]
fn aliases_and_variables_that_explode_are_refused() {
    let level = |n: usize| format!("x-{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let lab = Lab::new();
    lab.write("soapstone.yaml", format!("x-0: &a0 x\n{}", (1..30).map(level).collect::<String>()));
    lab.soapstone(&["check"]).exits(2).says("expand to too much");
    let level = |n: usize| format!("  v{n}: '{}'\n", format!("${{v{}}}", n - 1).repeat(9));
    lab.write(
        "soapstone.yaml",
        format!("name: ${{v29}}\nvars:\n  v0: x\n{}", (1..30).map(level).collect::<String>()),
    );
    lab.soapstone(&["check"]).exits(2).says("expands to over");
}

#[test]
fn a_broken_contract_names_its_own_file_and_line() {
    let original = Lab::new().read("shop.wsdl");
    let files = |wsdl| {
        [
            ("soapstone.yaml", ROWS),
            ("rows.csv", "sku,due\nAB-001,2025-01-01\n"),
            ("shop.wsdl", wsdl),
        ]
    };
    let broken = [
        original.replace("schemas/shop.xsd", "schemas/gone.xsd"),
        original.replace(r#"element="s:order""#, r#"element="s:ordr""#),
        original.replace("</portType>", ""),
    ];
    check(
        &files(&broken[0]),
        expect![[r#"
            shop.wsdl:7: warning: cannot read `schemas/gone.xsd`: there is no such file
            soapstone.yaml:6: error: `order` cannot be used: the element {urn:shop}order is not defined
              help: see shop.wsdl:12
        "#]],
    );
    check(
        &files(&broken[1]),
        expect![[r#"
            shop.wsdl:12: warning: the element {urn:shop}ordr is not defined
              help: did you mean `order`?
            soapstone.yaml:6: error: `order` cannot be used: the element {urn:shop}ordr is not defined
              help: see shop.wsdl:12
        "#]],
    );
    check(
        &files(&broken[2]),
        expect![[r#"
        shop.wsdl:62: error: this is not well-formed XML: Mismatched end tag: expected </portType>, found </definitions>
    "#]],
    );
    check(
        &files("<html/>"),
        expect![[r#"
        shop.wsdl:1: error: this is neither a WSDL nor an XML Schema: its root element is html
    "#]],
    );
}

#[test]
fn a_project_with_a_mistake_sends_nothing_and_zero_tests_are_not_green() {
    let (mut lab, server) = Lab::of(|_| total(1));
    lab.steps("{call: ask, request: {id: a}}, {call: ask, request: {id: a}, response: {totl: 1}}")
        .run()
        .exits(2);
    lab.scenarios("s: {samples: [{id: a}, {id: b}], steps: [{call: ask, request: {id: '${id}'}}]}");
    lab.run_with(&["--only", "s/3"]).exits(2).says("its samples are s/1 to s/2");
    lab.soapstone(&["run", "--junit", "shop.wsdl"]).exits(2).says("one of the project's files");
    lab.settings = "limits: {samples: 1}".into();
    lab.scenarios("s: {samples: [{id: a}, {id: b}], steps: [{call: ask, request: {id: '${id}'}}]}")
        .run()
        .exits(2)
        .says("limit `samples`");
    assert_eq!(server.calls(), "");
}
