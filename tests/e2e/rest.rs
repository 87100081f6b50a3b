//! REST components, alone and beside SOAP ones.

use expect_test::expect;

use crate::support::{Done, Lab, Message, Server, fixture, send, total};

fn json(body: &str) -> Message {
    Message::new(body).with("content-type", "application/json")
}

fn request(line: &str, body: &str) -> Message {
    let mut request = json(body);
    request.line = line.into();
    request
}

/// Adds `orders`, with these keys, at the base path `/api`.
fn orders(
    lab: &mut Lab,
    keys: &str,
    answer: impl Fn(&Message) -> Message + Send + Sync + 'static,
) -> Server {
    let server = Server::start(answer);
    lab.write("orders.yaml", std::fs::read(fixture("orders.yaml")).unwrap());
    lab.declare("orders", &format!("endpoint: 'http://127.0.0.1:{}/api', {keys}", server.port));
    server
}

fn alone(keys: &str, answer: Message) -> (Lab, Server) {
    let mut lab = Lab::new();
    let server = orders(&mut lab, keys, move |_| answer.clone());
    (lab, server)
}

const DESCRIBED: &str = "openapi: orders.yaml";
const ORDER: &str = r#"{"id": "7", "zip": "007", "total": 1.5e1, "note": null, "due": "2025-03-01T12:00:00+01:00", "token": "hunter22",
    "items": [{"sku": "A", "count": 12345678901234567891}, {"sku": "B"}]}"#;

#[test]
fn the_contract_types_what_is_sent_and_values_stay_values() {
    let (lab, server) = alone(DESCRIBED, json(ORDER).status(201));
    lab.write("rows.csv", "zip;total;rush;note\n01234;1,50;TRUE;\"a \"\"b\"\"\"\n");
    lab.scenarios("s: {samples: rows.csv, steps: [{call: place, capture: {first: 'items[1]/sku'}, request:
        {zip: '${zip}', total: '${total}', rush: '${rush}', note: '${note}', items: [{sku: 5, count: 5}]}},
      {call: place, request: '{\"zip\": \"${note}\", \"note\": ${note}}'},
      {call: find, params: {id: '${note}/${first}', tag: [x&y, z]}, validate: false},
      {call: 'GET /orders/${zip}?depth=2', validate: false}]}").run().passes();
    let sent: Vec<String> =
        server.requests().iter().map(|one| format!("{} {}\n", one.line, one.text())).collect();
    expect![[r#"
        POST /api/orders {"zip":"01234","total":1.50,"rush":true,"note":"a \"b\"","items":[{"sku":"5","count":5}]}
        POST /api/orders {"zip": "a \"b\"", "note": "a \"b\""}
        GET /api/orders/a%20%22b%22%2FA?tag=x%26y&tag=z 
        GET /api/orders/01234?depth=2 
    "#]].assert_eq(&sent.concat());
}

#[test]
fn a_list_in_a_query_is_written_in_its_style() {
    for (style, query) in [
        ("explode: false", "tag=a,b"),
        ("style: pipeDelimited", "tag=a%7Cb"),
        ("style: spaceDelimited, explode: false", "tag=a%20b"),
        ("style: pipeDelimited, explode: true", "tag=a&tag=b"),
    ] {
        let (lab, server) = alone(DESCRIBED, json(ORDER));
        let styled = format!("name: tag, {style},");
        lab.write("orders.yaml", lab.read("orders.yaml").replace("name: tag,", &styled));
        lab.steps("{call: find, params: {id: 7, tag: [a, b]}}").run().passes();
        assert_eq!(server.requests()[0].line, format!("GET /api/orders/7?{query}"));
    }
}

#[test]
fn json_is_compared_by_type_and_every_difference_is_named() {
    let (lab, _) = alone(DESCRIBED, json(ORDER));
    lab.steps("{call: find, request: {id: 7}, assert: count(items) = 2, response: {zip: 007, total: 15.00, note: null, rush: {$absent: true},
        due: '2025-03-01T11:00:00Z', items: {$count: 2, $any: {count: 12345678901234567891}}}}").run().passes();
    let done = lab.steps("{call: find, request: {id: 7}, response: {zip: 7, total: {$lt: 15}, note: x, rush: true, items: [{count: 12345678901234567890}]}}").run();
    done.shows(expect![[r#"
        exit 1
        s/1 fail
          fail orders find.output mismatch
            /zip: 7 | 007
            /total: < 15 | 15
            /note: x | null
            /rush: true | (absent)
            /items: a list of 1 | a list of 2
            /items/0/count: 12345678901234567890 | 12345678901234567891
    "#]]);
    let shown = lab.soapstone(&["report", "--show", "s/1"]);
    assert!(!shown.says("GET /orders/7").says(r#""token": "***""#).out.contains("hunter22"));
}

#[test]
fn an_answer_is_held_to_the_contract_and_shown_as_what_it_is() {
    for (answer, code, words) in [
        (json(r#"{"zip": 7}"#), 1, "/zip"),
        (json(r#"{"zip": "7"}"#), 1, r#""id" is a required property"#),
        (json(ORDER).status(202), 1, "the contract does not list it"),
        (json(ORDER).status(404), 1, "answered HTTP 404"),
        (json(r#"{"id": "#), 1, "JSON that is not well-formed"),
        (
            Message::new("<html/>").with("content-type", "text/html"),
            1,
            "the contract lists application/json",
        ),
        (json("").status(503), 3, "answered HTTP 503"),
    ] {
        alone(DESCRIBED, answer)
            .0
            .steps("{call: find, request: {id: 7}}")
            .run()
            .exits(code)
            .says(words);
    }
    alone(DESCRIBED, json("").status(404))
        .0
        .steps("{call: find, request: {id: 7}, status: 404}")
        .run()
        .passes();
}

#[test]
fn mistakes_are_found_before_anything_is_sent() {
    let (lab, server) = alone(DESCRIBED, json(ORDER));
    for (step, words) in [
        ("call: fnd", "did you mean `find`?"),
        ("call: find", "the path needs a value for `id`"),
        ("call: find, request: {id: ..}", "the path needs a value for `id`"),
        ("call: find, request: {id: 7, deth: 1}", "did you mean `depth`?"),
        ("call: find, request: {id: 7, depth: 0}", "invalid at parameter depth"),
        ("call: find, request: {id: 7}, response: {items: [{cont: 1}]}", "did you mean `count`?"),
        ("call: find, request: {id: 7}, response: {total: many}", "`total` cannot be `many`"),
        ("call: find, request: {id: 7}, fault: true", "use `status`"),
        ("call: place, request: {total: 1}", r#""zip" is a required property"#),
    ] {
        lab.steps(&format!("{{{step}}}")).run().exits(2).says(words);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn with_no_contract_a_step_names_its_route_and_may_speak_xml_or_text() {
    let mut lab = Lab::new();
    let server = orders(&mut lab, "state: {reset: DELETE /all}", |request| match &*request.line {
        "PUT /api/a.xml" => Message::new("<order id='1'><total>5</total></order>"),
        "GET /api/ping" => Message::new("pong").with("content-type", "text/plain"),
        _ => json(r#"[{"n": 1.50}]"#),
    });
    lab.steps("{call: orders.POST /list, request: {n: 5, zip: 007, all: [], ok: true}, response: [{n: 1.5}]},
      {call: PUT /a.xml, request: '<order/>', response: '<order id=\"1\"><total>5</total></order>', assert: total > 4},
      {call: GET /ping, response: pong}").run().passes();
    let sent = server.requests();
    assert_eq!(
        [&*sent[0].line, &sent[1].text(), sent[2].header("content-type")],
        ["DELETE /api/all", r#"{"n":5,"zip":"007","all":[],"ok":true}"#, "application/xml"]
    );
    lab.steps("{call: find}").run().exits(2).says("give the component a `wsdl`");
}

#[test]
fn a_soap_service_that_calls_a_rest_one_is_judged_on_the_wire() {
    let step = "{call: shop.ask, request: {id: a}, response: {total: 15}, calls: [{call: orders.find, params: {id: a}, response: {id: a, zip: 1, total: 15}}]}";
    for (is_virtual, line, answer, guilty) in [
        (false, "GET /orders/a", r#"{"id": "a", "zip": "1", "total": 15}"#, None),
        (false, "GET /api/orders/a", r#"{"id": "a", "zip": "1", "total": 16}"#, Some("orders")),
        (false, "GET /api/orders/b", "", Some("shop")),
        (false, "DELETE /api/orders/a", "", Some("shop")),
        (true, "GET /v1/orders/a", "", None),
    ] {
        let mut lab = Lab::new();
        let wire = lab.wire("shop", "orders");
        orders(&mut lab, &format!("{DESCRIBED}, virtual: {is_virtual}"), |_| json(answer));
        lab.deploy("shop", move |_| {
            send(wire, &Message::get("/health"));
            total(
                send(wire, &request(line, ""))
                    .text()
                    .replace(' ', "")
                    .split(r#""total":"#)
                    .nth(1)
                    .unwrap_or("0}")
                    .trim_end_matches('}'),
            )
        });
        let done = lab.steps(step).run();
        assert_eq!(
            done.exits(guilty.map_or(0, |_| 1)).suspects().first().copied(),
            guilty,
            "{}",
            done.out
        );
    }
}

#[test]
fn what_has_no_type_is_still_false_exact_and_not_a_number_by_accident() {
    let (lab, _orders) = alone(
        "",
        json(r#"{"ok": false, "a": 0.1, "b": 0.2, "account": 7, "big": 1.2345678901234567891E5}"#),
    );
    lab.steps(
        "{call: GET /x, assert: ['a + b = 0.3', 'sum((a, b)) = 0.3'], response: {account: 7.0, big: 123456.78901234567891}}",
    );
    lab.run().passes();
    for oracle in ["assert: [ok]", "response: {account: '007'}"] {
        lab.steps(&format!("{{call: GET /x, {oracle}}}")).run().exits(1);
    }
}

#[test]
fn an_answer_that_cannot_be_read_never_passes() {
    for (media, body, cause) in [
        ("text/xml", "<r><error>x</error><a>&</a></r>", "not well-formed"),
        ("text/html", "<html><body>Sign in</body></html>", "an HTML page"),
    ] {
        let (lab, _orders) = alone("", Message::new(body).with("content-type", media));
        lab.steps("{call: GET /x, assert: ['not(error)']}").run().exits(1).says(cause);
    }
}

#[test]
fn a_name_that_the_contract_does_not_list_is_a_mistake_in_xpath() {
    let (lab, _orders) = alone(DESCRIBED, json(ORDER).status(201));
    lab.steps("{call: find, params: {id: a}, assert: ['not(totl)']}");
    lab.soapstone(&["check"]).exits(2).says("has a field `totl`").says("`total`");
}

/// A route with these keys in its response, and a service that gives this answer.
fn judged(version: &str, response: &str, answer: Message) -> Done {
    let (lab, _orders) = alone(DESCRIBED, answer);
    let route = format!("{{/x: {{get: {{responses: {{200: {{{response}}}}}}}}}}}");
    let shared = "{schemas: {Text: {type: string}}}";
    lab.write("orders.yaml", format!("openapi: {version}\ncomponents: {shared}\npaths: {route}"));
    lab.steps("{call: GET /x}").run()
}

#[test]
fn an_openapi_document_is_read_as_its_version_says() {
    let body = |schema: &str| format!("content: {{application/json: {{schema: {schema}}}}}");
    let codes = body("{type: array, items: {type: string, enum: [SE, NO, on, 007, 1_0]}}");
    judged("3.0.3", &codes, json(r#"["NO", "on", "007", "1_0"]"#)).passes();
    let beside = body("{$ref: '#/components/schemas/Text', maxLength: 1}");
    judged("3.0.3", &beside, json(r#""ab""#)).passes();
    judged("3.1.0", &beside, json(r#""ab""#)).exits(1);
}

#[test]
fn a_body_is_held_to_the_schema_of_its_own_media_type() {
    let sheet = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";
    let all = format!(
        "content: {{application/json: {{schema: {{required: [a]}}}}, {sheet}: {{}},
          application/hal+json: {{schema: {{required: [b]}}}}, application/x-ndjson: {{}}}}"
    );
    for (media, body, code) in [
        ("application/hal+json; charset=utf-8", &br#"{"b": 1}"#[..], 0),
        ("application/hal+json", br#"{"a": 1}"#, 1),
        ("application/x-ndjson", b"{}\n{}\n", 0),
        (sheet, b"PK\x03\x04\xff", 0),
    ] {
        judged("3.0.3", &all, Message::new(body).with("content-type", media)).exits(code);
    }
}

#[test]
fn an_xml_body_is_held_to_its_schema() {
    let order = "content: {text/xml: {schema: {required: [id, total, tags], additionalProperties: false, properties: {
      id: {type: integer, xml: {attribute: true}}, total: {type: number, xml: {name: sum}}, zip: {type: string},
      tags: {type: array, items: {type: boolean, xml: {name: tag}}},
      price: {required: [value], properties: {value: {type: number}, unit: {xml: {attribute: true}}}},
      lines: {type: array, xml: {wrapped: true}, items: {required: [n], properties: {n: {type: integer}}}}}}}}";
    let whole = "<o:order xmlns:o='urn:o' id='7'><o:sum>1.50</o:sum><zip>007</zip><tag>1</tag><tag>false</tag>\
                 <price unit='EUR'>5</price><lines><line><n>1</n></line></lines></o:order>";
    judged("3.0.3", order, Message::new(whole)).passes();
    judged("3.0.3", order, Message::new("<order id='7'><sum>1</sum></order>")).passes();
    for (old, new, words) in [
        (" id='7'", "", r#""id" is a required"#),
        ("1.50", "much", "/total"),
        ("false", "no", "/tags/1"),
        ("<n>1</n>", "", "/lines/0"),
        ("<zip>", "<zip/><zip>", "/zip"),
        ("<zip>", "<other/><zip>", "other"),
    ] {
        judged("3.0.3", order, Message::new(whole.replace(old, new))).exits(1).says(words);
    }
}

#[test]
fn headers_are_held_to_the_contract() {
    let headers = "headers: {X-Left: {required: true, schema: {type: integer}},
      X-Ids: {schema: {type: array, items: {type: integer}}}, Content-Type: {schema: {enum: [x]}}}";
    let answer = |left: &str, ids: &str| json("").with("x-left", left).with("x-ids", ids);
    judged("3.0.3", headers, answer("5", "1, 2")).passes();
    judged("3.0.3", headers, answer("many", "1")).exits(1).says("HTTP header X-Left");
    judged("3.0.3", headers, answer("5", "1,b")).exits(1).says("HTTP header X-Ids/1");
    judged("3.0.3", headers, json("")).exits(1).says("it is required");

    for (header, code) in [("x-tenant", 0), ("x-other", 1)] {
        let mut lab = Lab::new();
        let wire = lab.wire("shop", "orders");
        orders(&mut lab, DESCRIBED, |_| json(ORDER));
        let wanted = "- {name: X-Tenant, in: header, required: true}\n        - {name: tag,";
        lab.write("orders.yaml", lab.read("orders.yaml").replace("- {name: tag,", wanted));
        lab.deploy("shop", move |_| {
            (send(wire, &Message::get("/orders/a").with(header, "eu")), total(1)).1
        });
        lab.steps(
            "{call: shop.ask, request: {id: a}, calls: [{call: orders.find, params: {id: a}}]}",
        )
        .run()
        .exits(code);
    }
}

#[test]
fn the_query_of_an_endpoint_goes_with_each_request() {
    let (mut lab, server) = (Lab::new(), Server::start(|_| json("{}")));
    lab.declare("orders", &format!("endpoint: 'http://127.0.0.1:{}/api?v=2'", server.port));
    lab.steps("{call: GET /a}, {call: 'GET /b?c=1'}").run().passes();
    let lines = Vec::from_iter(server.requests().into_iter().map(|request| request.line));
    assert_eq!(lines, ["GET /api/a?v=2", "GET /api/b?c=1&v=2"]);
}
