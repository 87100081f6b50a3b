//! Data files, as people save them. Workbooks are in tests/interop/test_workbooks.py.

use expect_test::expect;

use crate::support::{Lab, Message, Server, envelope, shop, total};

const ORDER: &str =
    "{call: order, request: {'@state': '${state}', due: '${due}', note: '${note}'}}";

fn lab() -> (Lab, Server) {
    Lab::of(|_| shop("orderResponse", ""))
}

/// Each request's `order` element, without prefixes and their declarations.
fn orders(server: &Server) -> Vec<String> {
    let bare = |xml: String| {
        let mut parts = xml.split(" xmlns:");
        let first = parts.next().unwrap().to_owned();
        let xml = parts.fold(first, |all, part| all + part.splitn(3, '"').nth(2).unwrap());
        let pieces = xml.split_inclusive(['<', '/', ' ']);
        pieces.map(|piece| piece.split_once(':').map_or(piece, |(_, local)| local)).collect()
    };
    server.requests().iter().map(|request| bare(request.content())).collect()
}

#[test]
fn a_cell_says_omitted_empty_or_nil() {
    let expected = [
        "<order><due>2025-01-31</due></order>",
        r#"<order state="OPEN"><note nil="true"></note></order>"#,
        "<order><due>2025-02-01</due><note></note></order>",
        "<order><note>$nil</note></order>",
    ];
    let inline = "[{due: 31/01/2025, note: $omitted}, {state: OPEN, note: $nil},
        {due: 01/02/2025, note: $empty}, {note: $$nil}]";
    for samples in ["rows.csv", inline] {
        let (lab, server) = lab();
        lab.write(
            "rows.csv",
            "state,due,note\n$omitted,31/01/2025,$omitted\nOPEN,$omitted,$nil\n,01/02/2025,$EMPTY\n,,$$nil\n",
        );
        let vars = "vars: {state: $omitted, due: $omitted}";
        lab.scenarios(&format!("s: {{samples: {samples}, {vars}, steps: [{ORDER}]}}"))
            .run()
            .passes();
        assert_eq!(orders(&server), expected);
    }
}

#[test]
fn a_default_may_be_a_marker_but_the_command_line_gives_text() {
    let (lab, server) = lab();
    lab.scenarios(&format!(
        "s: {{vars: {{state: $omitted, due: $omitted, note: $nil}}, steps: [{ORDER}]}}"
    ));
    lab.run().passes();
    lab.run_with(&["-D", "note=$nil"]).passes();
    assert_eq!(
        orders(&server),
        [r#"<order><note nil="true"></note></order>"#, "<order><note>$nil</note></order>"]
    );
    lab.run_with(&["-D", "note=\u{FDD1}"]).exits(2).says("U+FDD1 is no character");
}

#[test]
fn a_marker_is_checked_against_the_schema() {
    let (lab, server) = lab();
    lab.write("rows.csv", "sku,due,state\n$omitted,,\nAB-001,$nil,\nAB-001,$empty,\nAB-001,,$nil\nAB-001,$omitted,$omitted\n");
    let message = "{'@state': '${state}', due: '${due}', item: {sku: '${sku}'}}";
    let mistakes = expect![[r#"
        rows.csv:2: error: in s/1, `sku` cannot be `$omitted`: the schema requires it
          help: it is used at soapstone.yaml:2
        rows.csv:3: error: in s/2, `due` cannot be `$nil`: the schema does not make it nillable
          help: it is used at soapstone.yaml:2
        rows.csv:4: error: in s/3, `due` cannot be empty: it is not a value of type date, such as `2025-01-31`
          help: it is used at soapstone.yaml:2
        rows.csv:5: error: in s/4, `state` cannot be `$nil`: it is an attribute
          help: it is used at soapstone.yaml:2
    "#]];
    for key in ["request", "response"] {
        lab.scenarios(&format!(
            "s: {{samples: rows.csv, steps: [{{call: order, {key}: {message}}}]}}"
        ));
        mistakes.assert_eq(&lab.soapstone(&["check"]).exits(2).err);
    }
    lab.write("rows.csv", "sku,due,state\n$omitted,$empty,$empty\nAB-001,$nil,\n");
    lab.scenarios(&format!(
        "s: {{samples: rows.csv, steps: [{{call: order, validate: false, request: {message}}}]}}"
    ));
    lab.run().passes();
    assert_eq!(
        orders(&server),
        [
            r#"<order state=""><due></due><item></item></order>"#,
            r#"<order><due nil="true"></due><item><sku>AB-001</sku></item></order>"#
        ]
    );
}

#[test]
fn a_marker_reaches_nothing_but_a_field() {
    for (step, what) in [
        ("{call: order, request: {note: 'a${x}'}}", "a longer text"),
        (
            "{call: order, request: '<order xmlns=\"urn:shop\"><note>${x}</note></order>'}",
            "literal XML",
        ),
        ("{call: order, httpHeaders: {x-note: '${x}'}}", "an HTTP header"),
        ("{call: order, assert: ['string(note) = ${x}']}", "XPath"),
        ("{call: order, response: {note: {$in: [a, '${x}']}}}", "a matcher"),
        ("{call: order, fault: {reason: '${x}'}}", "a fault's code or reason"),
        ("{run: 'test -z ${x}'}", "a command"),
    ] {
        let (lab, server) = Lab::of(|_| shop("orderResponse", "<note/>"));
        lab.scenarios(&format!("s: {{samples: rows.csv, steps: [{{call: order, request: {{note: '${{x}}'}}}}, {step}]}}"));
        for word in ["$omitted", "$nil"] {
            lab.write("rows.csv", format!("x\na\n{word}\n"));
            lab.run().exits(2).says(&format!(
                "rows.csv:3: error: `{word}` is only for the whole value of a field, but `x` is used in {what} at soapstone.yaml:2"
            ));
        }
        lab.write("rows.csv", "x\n$empty\n");
        lab.run().exits(i32::from(what.contains("fault")));
        for request in server.requests() {
            assert!(request.text().is_ascii() && request.header("x-note").is_empty(), "{what}");
        }
    }
}

#[test]
fn a_markers_own_character_is_never_data() {
    let (lab, server) = Lab::of(|_| shop("orderResponse", "<note>\u{FDD0}</note>"));
    let step = "{call: order, request: {note: '${x}'}}";
    lab.write("rows.csv", "x\na\nb\u{FDD0}\n");
    lab.scenarios(&format!("s: {{samples: rows.csv, steps: [{step}]}}"));
    lab.run().exits(2).says("rows.csv:3: error: U+FDD0 is no character");
    lab.scenarios(&format!("s: {{samples: [{{x: \"\\uFDD2\"}}], steps: [{step}]}}"));
    lab.run().exits(2).says("soapstone.yaml:2: error: U+FDD2 is no character");
    lab.steps("{call: order, request: {note: '${env(NOTE)}'}}");
    let refused = lab.command(&["run"]).env("NOTE", "\u{FDD2}").output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("`NOTE`, U+FDD2 is no character"));
    lab.steps(&format!("{{call: order, capture: {{x: note}}}}, {step}")).run().passes();
    assert_eq!(orders(&server)[1], "<order><note>\u{FFFD}</note></order>");
}

#[test]
fn exported_markers_say_the_same() {
    let (lab, server) = Lab::of(|request| {
        let nil = r#"<note xmlns:i="http://www.w3.org/2001/XMLSchema-instance" i:nil="true"/>"#;
        let note = if request.text().contains("nil=") { nil } else { "<note/>" };
        Message::new(envelope(&format!(
            r#"<orderResponse xmlns="urn:shop" state="OPEN">{note}</orderResponse>"#
        )))
    });
    lab.write("rows.csv", "sent,note,state\n$nil,$nil,OPEN\n$empty,$empty,OPEN\n$omitted,$omitted,OPEN\n$empty,$nil,OPEN\n$empty,,$omitted\n");
    let step = |name: &str, more: &str| {
        format!(
            "{name}: {{samples: rows.csv, steps: [{{call: order, request: {{note: '${{sent}}'}}, response: {{note: '${{note}}', '@state': '${{state}}', {more}}}}}]}}\n"
        )
    };
    lab.scenarios(
        &(step("plain", "")
            + &step("keys", "due: {$absent: true}")
            + &step("exact", "exact: true")),
    );
    let verdicts = |words: &[&str]| {
        let done = lab.run_with(&[words, &["--policy", "file-order"]].concat());
        let samples = crate::support::items(&done.exits(1).json["samples"]).iter();
        samples.map(|sample| sample["verdict"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(verdicts(&[]), ["pass", "pass", "fail", "fail", "fail"].repeat(3));
    lab.soapstone(&["export", "--out", "xml"]).passes();
    assert_eq!(verdicts(&["xml/suite.xml"]), ["pass", "pass", "fail", "fail", "fail"].repeat(3));
    let orders = orders(&server);
    assert_eq!(orders[..15], orders[15..]);

    lab.scenarios("s: {samples: [{due: $empty}], steps: [{call: order, validate: false, response: {due: '${due}'}}]}");
    lab.soapstone(&["export", "--out", "other"])
        .says("is `$empty`, and its type has no empty value");
}

#[cfg(unix)]
#[test]
fn a_cell_is_only_ever_text() {
    let cells = [
        "${other}",
        "$${other}",
        "=1+1",
        "$(touch run) `touch run`; touch run",
        "'; touch run; '",
        "</id><id>&amp;]]>",
        "{$gt: 5}",
        "' or '1'='1",
        ".*",
    ];
    let (lab, server) = Lab::of(|_| total(1));
    lab.write("rows.csv", format!("x\n{}\n", cells.join("\n")));
    lab.scenarios(
        r#"
s:
  samples: rows.csv
  vars: {other: expanded}
  steps:
    - {call: ask, request: {id: '${x}'}, assert: ["not(string(total) = '${x}')"]}
    - {call: ask, request: '<ask xmlns="urn:shop"><id>${x}</id></ask>'}
    - run: printf '%s\n' ${x} >> seen"#,
    );
    lab.run().passes();
    let escaped = |cell: &str| soapstone_soap::escaped(cell);
    let sent: Vec<String> = server.requests().iter().map(|request| request.text()).collect();
    for (cell, pair) in cells.iter().zip(sent.chunks(2)) {
        assert!(
            pair.iter().all(|text| text.contains(&format!("id>{}</", escaped(cell)))),
            "{pair:?}"
        );
    }
    assert_eq!(lab.read("seen"), cells.join("\n") + "\n");
    assert!(!lab.path("run").exists());
}

#[test]
fn a_code_page_is_named_and_never_guessed() {
    let (lab, server) = lab();
    let with = |samples: &str| {
        lab.scenarios(&format!(
            "s: {{samples: {samples}, steps: [{{call: order, request: {{note: '${{note}}'}}}}]}}"
        ))
        .run()
    };
    lab.write("rows.csv", b"note\r\n\x80 \xE8\r\n");
    with("rows.csv")
        .exits(2)
        .says("rows.csv:2: error: this file is not UTF-8")
        .says("encoding: windows-1252");
    with("{file: rows.csv, encoding: windows-1252}").passes();
    with("{file: rows.csv, encoding: cp1250}").passes();
    assert_eq!(
        orders(&server),
        ["<order><note>€ è</note></order>", "<order><note>€ č</note></order>"]
    );
    with("{file: rows.csv, encoding: ansi}").exits(2).says("there is no encoding `ansi`");
    with("{file: rows.csv, sheet: a}").exits(2).says("is a CSV file, so it takes no `sheet`");
    lab.write("rows.csv", "note\nè\n");
    with("{file: rows.csv, encoding: windows-1252}")
        .exits(2)
        .says("this file is UTF-8, not windows-1252");
}

#[test]
fn a_message_may_spell_booleans_and_dates_as_yaml_does() {
    let (lab, server) = Lab::of(|_| shop("orderResponse", "<gift>0</gift>"));
    let step = "{call: order, request: {due: 2025-01-31 00:00:00, gift: True, note: True}, response: {gift: FALSE}}";
    lab.steps(step).run().passes();
    let sent = "<order><due>2025-01-31</due><gift>true</gift><note>True</note></order>";
    assert_eq!(orders(&server), [sent]);
}
