//! Completion, hover and go to definition.

use std::fs;

use expect_test::{Expect, expect};
use serde_json::Value;

use super::PROJECT;
use super::editor::{CURSOR, Editor, applied, covered};
use crate::support::{Lab, fixture, items};

const HEAD: &str = "vars: {host: h, key: {env: KEY, default: k}}
components:
  shop: {wsdl: shop.wsdl, endpoint: 'http://${host}/', state: {set: set, get: get}}
  played: {wsdl: shop.wsdl, virtual: true}
  books: {wsdl: library.wsdl, endpoint: 'http://${host}/'}
  orders: {openapi: orders.yaml, endpoint: 'http://${host}/'}
";

fn furnish(lab: &Lab) {
    for name in ["library.wsdl", "orders.yaml"] {
        lab.write(name, fs::read(fixture(name)).unwrap());
    }
    lab.write("rows.csv", "Orders of March\n\nsku;Unit Price\nAB-001;1\n");
    let note = |words: &str| {
        format!("<xs:annotation><xs:documentation>{words}</xs:documentation></xs:annotation>")
    };
    let documented = lab
        .read("schemas/goods.xsd")
        .replace(
            "name=\"sku\">",
            &format!("name=\"sku\">{}", note("As in the ![catalogue](http://x.invalid).")),
        )
        .replace("\"PAID\"/>", &format!("\"PAID\">{}</xs:enumeration>", note("The money is in.")));
    lab.write("schemas/goods.xsd", documented);
}

/// A project with something of every kind in it.
pub(super) fn everything(lab: &Lab) -> String {
    furnish(lab);
    project(
        r#"x-item: &item {sku: "${sku}", price: {'#text': 1, "@currency": EUR}}
          @scenario samples: rows.csv
          - call: shop.order
            request: {<<: {gift: true}, item: [*item], payment: {"@xsi:type": Card, holder: é}}
            assert: ["count(item[sku = 'a']/price) = 1", {item/sku: {$in: [a, b]}}]
            capture: {due: due}
          - call: orders.GET /orders/${due}?depth=1
            response: {items: {$any: {count: {$gt: 1}}}}
          - call: shop.ask
            request: |
              <s:ask><s:id>${today(+1d)}</s:id></s:ask>
            fault: {name: SoldOut, detail: {until: 2030-01-01}}"#
            .replace("\n          ", "\n")
            .as_str(),
    )
}

/// Puts lines into a project: one that starts with `@scenario` is a key of its scenario, and
/// steps start with a dash. Whatever comes before these is at the top level.
fn project(text: &str) -> String {
    let (mut out, mut depth) = (HEAD.to_owned(), 0);
    for mut line in text.lines() {
        if depth == 0 && line.starts_with(['-', '@']) {
            (out, depth) = (out + "scenarios:\n  first: {tags: smoke}\n  s:\n", 4);
        }
        if depth == 4 && line.starts_with('-') {
            (out, depth) = (out + "    steps:\n", 6);
        }
        line = line.trim_start_matches("@scenario ");
        out += &format!("{:depth$}{line}\n", "");
    }
    out
}

/// Compares a line for each text: what `show` makes of the answer at its cursor.
fn check(
    method: &str,
    texts: &[&str],
    show: impl Fn(&Lab, &str, &Value) -> String,
    expected: Expect,
) {
    let lab = Lab::new();
    furnish(&lab);
    let mut editor = Editor::start(&lab);
    let line = |text: &&str| {
        let marked = project(text);
        let answer = editor.ask(method, PROJECT, &marked);
        let own = text.lines().find(|line| line.contains(CURSOR)).unwrap().trim();
        format!("{own}  =>  {}", show(&lab, &marked, &answer)).trim_end().to_owned() + "\n"
    };
    expected.assert_eq(&texts.iter().map(line).collect::<String>());
    editor.finish();
}

fn offers(texts: &[&str], expected: Expect) {
    let show = |_: &Lab, _: &str, answer: &Value| {
        let labels: Vec<&str> =
            items(answer).iter().map(|one| one["label"].as_str().unwrap()).collect();
        labels[..labels.len().min(14)].join(" ") + if labels.len() > 14 { " …" } else { "" }
    };
    check("completion", texts, show, expected);
}

#[test]
fn keys_and_the_names_of_the_project_are_offered() {
    offers(
        &[
            "‸",
            "limits: {depth: 1, ‸",
            "  more:\n    wsdl: shop.wsdl\n    port: ‸",
            "  more:\n    wsdl: schemas/‸",
            "  more: {wsdl: shop.wsdl, state: {reset: ‸}}",
            "  more:\n    security:\n      request:\n        sign: {key: k, algorithm: ‸}",
            "  more:\n    virtual: ‸",
            "wires:\n  - from: shop\n    ‸",
            "wires: [{from: shop, to: p‸",
            "@scenario after: [‸]",
            "@scenario tags: ‸",
            "- ‸",
            "- run: x\n  ‸",
            "- call: ‸",
            "- call: shop.a‸\n  request: {}",
            "- {call: orders.‸}",
            "- call: shop.ask # ‸",
        ],
        expect![[r#"
            ‸  =>  name description environments pool executor namespaces timeout settle limits wires include scenarios
            limits: {depth: 1, ‸  =>  message contract samples
            port: ‸  =>  Port11 Port12
            wsdl: schemas/‸  =>  goods.xsd shop.xsd
            more: {wsdl: shop.wsdl, state: {reset: ‸}}  =>  add ask get order reset set tell
            sign: {key: k, algorithm: ‸}  =>  sha1 sha256 sha384 sha512
            virtual: ‸  =>  true false
            ‸  =>  to listen tls correlate
            wires: [{from: shop, to: p‸  =>  shop played books orders
            @scenario after: [‸]  =>  first
            @scenario tags: ‸  =>  smoke
            - ‸  =>  call sleep run set unconverted request params headers assert capture exact response fault calls …
            ‸  =>  timeout description
            - call: ‸  =>  shop played books orders shop.add shop.ask shop.get shop.order shop.reset shop.set shop.tell played.add played.ask played.get …
            - call: shop.a‸  =>  add ask get order reset set tell
            - {call: orders.‸}  =>  place find POST /orders GET /orders/${id}
            - call: shop.ask # ‸  =>
        "#]],
    );
}

#[test]
fn fields_are_offered_at_any_depth_in_text_that_does_not_parse() {
    offers(
        &[
            "- call: shop.ask\n  request:\n    ‸",
            "- request: {id: 1, c‸\n  call: shop.ask",
            "- call: shop.ask\n  request: {id: \"open, ‸}\n- call: shop.get",
            "- call: shop.ask\n  request:\n    co‸\n    id: 1\n  response: [}",
            "- call: shop.order\n  request: {pickup: here, ‸}",
            "- call: shop.order\n  request:\n    item:\n    - sku: a\n    - ‸",
            "- {call: shop.order, request: {item: [{price: {‸",
            "- {call: shop.order, request: {payment: {\"@xsi:type\": ‸}}}",
            "- {call: shop.order, request: {payment: {\"@xsi:type\": Card, ‸}}}",
            "- {call: shop.order, request: {\"@state\": ‸}}",
            "- {call: shop.order, response: {\"@state\": {$in: [OPEN, ‸]}}}",
            "- {call: shop.order, request: {gift: ‸}}",
            "- {call: shop.order, response: {item: {$any: [{‸}]}}}",
            "- {call: shop.ask, response: {total: {‸}}}",
            "- {call: shop.ask, response: {total: e‸}}",
            "- {call: shop.ask, request: {id: {‸}}}",
            "- {call: shop.ask, calls: [{call: played.add, request: {a: {$‸}}}]}",
            "- {call: shop.ask, calls: [{call: played.add, response: {sum: {$‸}}}]}",
            "- {call: shop.ask, headers: {auth: {‸}}}",
            "- {call: shop.ask, fault: ‸}",
            "- {call: shop.ask, fault: {detail: {‸}, name: SoldOut}}",
            "- {call: shop.ask, state: [{response: {‸}}]}",
            "@scenario given: {shop: [{‸}]}",
            "  more: {wsdl: shop.wsdl, stubs: [{call: ask, answers: [{response: {‸}}]}]}",
            "- {call: books.buy, request: {books: [{‸}]}}",
            "- {call: shop.order, assert: \"count(item[sku = 'a']/‸\"}",
            "- {call: shop.order, capture: {p: item/price/‸}}",
            "x-item: &item {‸}\n- {call: shop.order, request: {item: *item}}",
            "x-step: &step {call: shop.add}\n- {<<: *step, request: {‸}}",
            "x-step: &step {call: shop.add}\n- *‸",
            "- {call: orders.place, request: {items: [{parts: [{‸}]}]}}",
            "- {call: orders.place, response: {rush: ‸}}",
            "- {call: 'orders.GET /orders/${id}', params: {‸}}",
            "- {call: orders.find, status: ‸}",
        ],
        expect![[r#"
            ‸  =>  id count
            - request: {id: 1, c‸  =>  count
            request: {id: "open, ‸}  =>  count
            co‸  =>  count
            request: {pickup: here, ‸}  =>  placed due gift note item payment wrapping @state
            - ‸  =>  sku price
            - {call: shop.order, request: {item: [{price: {‸  =>  @currency #text $file $xml
            - {call: shop.order, request: {payment: {"@xsi:type": ‸}}}  =>  Card
            - {call: shop.order, request: {payment: {"@xsi:type": Card, ‸}}}  =>  holder
            - {call: shop.order, request: {"@state": ‸}}  =>  OPEN PAID
            - {call: shop.order, response: {"@state": {$in: [OPEN, ‸]}}}  =>  OPEN PAID
            - {call: shop.order, request: {gift: ‸}}  =>  true false
            - {call: shop.order, response: {item: {$any: [{‸}]}}}  =>  sku price $absent $count $any
            - {call: shop.ask, response: {total: {‸}}}  =>  $eq $ne $gt $gte $lt $lte $regex $contains $in $not $some $capture $absent $count …
            - {call: shop.ask, response: {total: e‸}}  =>
            - {call: shop.ask, request: {id: {‸}}}  =>  $file $xml
            - {call: shop.ask, calls: [{call: played.add, request: {a: {$‸}}}]}  =>  $eq $ne $gt $gte $lt $lte $regex $contains $in $not $some $capture $absent $count …
            - {call: shop.ask, calls: [{call: played.add, response: {sum: {$‸}}}]}  =>  $file $xml
            - {call: shop.ask, headers: {auth: {‸}}}  =>  user password
            - {call: shop.ask, fault: ‸}  =>  SoldOut Client Server Sender Receiver MustUnderstand VersionMismatch true false
            - {call: shop.ask, fault: {detail: {‸}, name: SoldOut}}  =>  until
            - {call: shop.ask, state: [{response: {‸}}]}  =>  total
            @scenario given: {shop: [{‸}]}  =>  total
            more: {wsdl: shop.wsdl, stubs: [{call: ask, answers: [{response: {‸}}]}]}  =>  total
            - {call: books.buy, request: {books: [{‸}]}}  =>  title price author tags @xsi:type @xsi:nil
            - {call: shop.order, assert: "count(item[sku = 'a']/‸"}  =>  sku price
            - {call: shop.order, capture: {p: item/price/‸}}  =>  @currency
            x-item: &item {‸}  =>  sku price
            - {<<: *step, request: {‸}}  =>  a b
            - *‸  =>  step
            - {call: orders.place, request: {items: [{parts: [{‸}]}]}}  =>  sku count parts
            - {call: orders.place, response: {rush: ‸}}  =>  true false
            - {call: 'orders.GET /orders/${id}', params: {‸}}  =>  depth tag id
            - {call: orders.find, status: ‸}  =>  200 404
        "#]],
    );
}

#[test]
fn variables_columns_and_functions_are_offered() {
    offers(
        &[
            "name: ${‸",
            "name: $${‸",
            "@scenario samples: rows.csv\n- {call: shop.ask, request: {id: \"${sku} ${unitPrice} ${‸}\"}}",
            "@scenario samples: [{a: 1}, {b: 2}]\n- set: {c: 1}\n- run: |\n    echo ${‸\n- set: {late: 1}",
            "- {call: shop.ask, response: {total: {$capture: t}}, capture: {u: total}}\n- sleep: ${‸}",
        ],
        expect![[r#"
            name: ${‸  =>  host key uuid() now() today() millis() random() env() host() user() config()
            name: $${‸  =>
            - {call: shop.ask, request: {id: "${sku} ${unitPrice} ${‸}"}}  =>  sku unitPrice host key uuid() now() today() millis() random() env() host() user() config()
            echo ${‸  =>  c a b host key uuid() now() today() millis() random() env() host() user() config()
            - sleep: ${‸}  =>  t u host key uuid() now() today() millis() random() env() host() user() config()
        "#]],
    );
}

#[test]
fn what_is_put_in_is_valid_yaml() {
    let show = |_: &Lab, marked: &str, answer: &Value| {
        let wanted = marked.split("# ").nth(1).unwrap().trim();
        let item = items(answer).iter().find(|item| item["label"] == wanted).unwrap();
        let text = applied(&marked.replace(CURSOR, ""), &item["textEdit"]);
        text.lines().last().unwrap().split(" # ").next().unwrap().trim().to_owned()
    };
    let texts = [
        "- {call: shop.order, request: {note: 😀, gi‸}} # gift",
        "- {call: shop.order, request: {gi‸t: true}} # gift",
        "- {call: shop.order, request: {@‸}} # @state",
        "- {call: shop.order, request: {\"@s‸}} # @state",
        "- {call: shop.order, request: {'@s‸'}} # @state",
        "- {call: shop.order, request: ‸} # gift",
        "- {call: shop.o‸} # order",
        "- {call: o‸} # orders.GET /orders/${id}",
        "- {call: shop.ask, request: {id: a${h‸}}} # host",
        "- {call: shop.ask, request: {id: \"${‸ b\"}} # uuid()",
        "- sleep: ${h‸ # host",
    ];
    check(
        "completion",
        &texts,
        show,
        expect![[r#"
        - {call: shop.order, request: {note: 😀, gi‸}} # gift  =>  - {call: shop.order, request: {note: 😀, gift: }}
        - {call: shop.order, request: {gi‸t: true}} # gift  =>  - {call: shop.order, request: {gift: true}}
        - {call: shop.order, request: {@‸}} # @state  =>  - {call: shop.order, request: {"@state": }}
        - {call: shop.order, request: {"@s‸}} # @state  =>  - {call: shop.order, request: {"@state": }}
        - {call: shop.order, request: {'@s‸'}} # @state  =>  - {call: shop.order, request: {"@state": }}
        - {call: shop.order, request: ‸} # gift  =>  - {call: shop.order, request: {gift: }}
        - {call: shop.o‸} # order  =>  - {call: shop.order}
        - {call: o‸} # orders.GET /orders/${id}  =>  - {call: "orders.GET /orders/${id}"}
        - {call: shop.ask, request: {id: a${h‸}}} # host  =>  - {call: shop.ask, request: {id: "a${host}"}}
        - {call: shop.ask, request: {id: "${‸ b"}} # uuid()  =>  - {call: shop.ask, request: {id: "${uuid()} b"}}
        - sleep: ${h‸ # host  =>  - sleep: ${host}
    "#]],
    );
}

const SUBJECTS: &[&str] = &[
    "time‸out: 1s",
    "- call: sh‸op.ask",
    "- call: shop.ask‸",
    "- {call: shop.order, request: {it‸em: {}}}",
    "- {call: shop.order, request: {item: {'s:s‸ku': a}}}",
    "- {call: shop.order, request: {pick‸up: a}}",
    "- {call: shop.order, request: {pay‸ment: {}}}",
    "- {call: shop.order, request: {payment: {'@xsi:type': C‸ard}}}",
    "- {call: shop.order, request: {'@st‸ate': PAID}}",
    "- {call: shop.order, request: {'@state': PA‸ID}}",
    "- {call: shop.order, assert: item/pri‸ce > 1}",
    "- {call: shop.add, request: {‸b: 1}}",
    "- {call: shop.ask, fault: Sold‸Out}",
    "- {call: shop.ask, response: {total: {$g‸t: 1}}}",
    "- call: orders.pl‸ace",
    "- {call: orders.place, request: {z‸ip: 1}}",
    "- {call: orders.find, params: {de‸pth: 1}}",
    "- sleep: ${k‸ey}",
    "- sleep: ${ran‸dom(1, 2)}s",
    "@scenario samples: rows.csv\n- sleep: ${s‸ku}",
    "@scenario samples: ro‸ws.csv",
    "@scenario after: fir‸st",
];

#[test]
fn hover_tells_type_facets_occurrence_and_documentation() {
    let show = |_: &Lab, _: &str, answer: &Value| {
        answer["contents"]["value"].as_str().unwrap_or_default().replace("\n\n", " ¶ ")
    };
    check(
        "hover",
        SUBJECTS,
        show,
        expect![[r#"
        time‸out: 1s  =>  `timeout` ¶ How long a step's answer may take. The default is `10s`.
        - call: sh‸op.ask  =>  `shop`: SOAP component
        - call: shop.ask‸  =>  `ask`: operation ¶ Request: `id`, `count` ¶ Response: `total` ¶ Faults: `SoldOut`
        - {call: shop.order, request: {it‸em: {}}}  =>  `item`: Item, optional, repeats (0..unbounded)
        - {call: shop.order, request: {item: {'s:s‸ku': a}}}  =>  `s:sku`: string, required ¶ As in the !\[catalogue\](http://x.invalid). ¶ Held to `the type string, pattern ([A-Z]{2}-\d{3})`.
        - {call: shop.order, request: {pick‸up: a}}  =>  `pickup`: string, optional ¶ In a choice with: `street`, `city`
        - {call: shop.order, request: {pay‸ment: {}}}  =>  `payment`: Payment, optional ¶ Subtypes: `Card`
        - {call: shop.order, request: {payment: {'@xsi:type': C‸ard}}}  =>  `Card`: subtype
        - {call: shop.order, request: {'@st‸ate': PAID}}  =>  `@state`: string, optional ¶ Held to `the type string, its enumeration`. ¶ Values: `OPEN`, `PAID`
        - {call: shop.order, request: {'@state': PA‸ID}}  =>  `PAID`: string ¶ The money is in.
        - {call: shop.order, assert: item/pri‸ce > 1}  =>  `price`: decimal, optional
        - {call: shop.add, request: {‸b: 1}}  =>  `b`: int, required
        - {call: shop.ask, fault: Sold‸Out}  =>  `SoldOut`: declared fault ¶ Detail: `until`
        - {call: shop.ask, response: {total: {$g‸t: 1}}}  =>  `$gt`: matcher ¶ The value is greater, as a number, a time or text.
        - call: orders.pl‸ace  =>  `place`: POST /orders ¶ Statuses: `201`, `4XX`
        - {call: orders.place, request: {z‸ip: 1}}  =>  `zip`: string, required
        - {call: orders.find, params: {de‸pth: 1}}  =>  `depth`: integer, optional ¶ Held to: `minimum 0`, `exclusiveMinimum true`
        - sleep: ${k‸ey}  =>  `key`: variable of the project, secret
        - sleep: ${ran‸dom(1, 2)}s  =>  `random()`: function ¶ A whole number within both bounds, or else a fraction below 1. ¶ For example `${random(1, 6)}`
        - sleep: ${s‸ku}  =>  `sku`: column
        @scenario samples: ro‸ws.csv  =>
        @scenario after: fir‸st  =>  `first`: scenario
    "#]],
    );
}

#[test]
fn definitions_are_in_the_contract_and_the_project() {
    let show = |lab: &Lab, marked: &str, answer: &Value| {
        let Some(uri) = answer[0]["uri"].as_str() else { return String::new() };
        let name = uri.split_once(&*lab.path("").file_name().unwrap().to_string_lossy()).unwrap().1;
        let (name, range) = (&name[1..], &answer[0]["range"]);
        let text = if name == PROJECT { marked.replace(CURSOR, "") } else { lab.read(name) };
        format!("{name}:{} {}", range["start"]["line"].as_u64().unwrap() + 1, covered(&text, range))
    };
    check(
        "definition",
        SUBJECTS,
        show,
        expect![[r#"
            time‸out: 1s  =>
            - call: sh‸op.ask  =>  soapstone.yaml:3 shop
            - call: shop.ask‸  =>  shop.wsdl:34 ask
            - {call: shop.order, request: {it‸em: {}}}  =>  schemas/goods.xsd:10 item
            - {call: shop.order, request: {item: {'s:s‸ku': a}}}  =>  schemas/goods.xsd:26 sku
            - {call: shop.order, request: {pick‸up: a}}  =>  schemas/goods.xsd:13 pickup
            - {call: shop.order, request: {pay‸ment: {}}}  =>  schemas/goods.xsd:11 payment
            - {call: shop.order, request: {payment: {'@xsi:type': C‸ard}}}  =>  schemas/goods.xsd:39 Card
            - {call: shop.order, request: {'@st‸ate': PAID}}  =>  schemas/goods.xsd:18 state
            - {call: shop.order, request: {'@state': PA‸ID}}  =>  schemas/goods.xsd:20 PAID
            - {call: shop.order, assert: item/pri‸ce > 1}  =>  schemas/goods.xsd:29 price
            - {call: shop.add, request: {‸b: 1}}  =>  shop.wsdl:19 b
            - {call: shop.ask, fault: Sold‸Out}  =>  schemas/shop.xsd:19 <xs:element name="soldOut">
            - {call: shop.ask, response: {total: {$g‸t: 1}}}  =>
            - call: orders.pl‸ace  =>  orders.yaml:6 post
            - {call: orders.place, request: {z‸ip: 1}}  =>  orders.yaml:38 zip
            - {call: orders.find, params: {de‸pth: 1}}  =>  orders.yaml:19 {name: depth, in: query, schema: {type: integer, minimum: 0, exclusiveMinimum: true}}
            - sleep: ${k‸ey}  =>  soapstone.yaml:1 key
            - sleep: ${ran‸dom(1, 2)}s  =>
            - sleep: ${s‸ku}  =>  rows.csv:3 sku
            @scenario samples: ro‸ws.csv  =>  rows.csv:1
            @scenario after: fir‸st  =>  soapstone.yaml:8 first
        "#]],
    );
}
