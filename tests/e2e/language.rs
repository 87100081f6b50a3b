//! `soapstone lsp`: diagnostics, lenses and symbols, whatever the text. And the JSON Schema.

mod editor;
mod words;

use std::fs;

use expect_test::{expect, expect_file};
use serde_json::{Value, json};
use soapstone_bank::FILES;

use crate::support::{Lab, Message, Server, fixture, items};
use editor::{Editor, applied, covered, position};

const PROJECT: &str = "soapstone.yaml";
const SHOP: &str = "components:\n  shop: {wsdl: shop.wsdl, endpoint: 'http://127.0.0.1:9/'}\n";

fn asking(request: &str) -> String {
    format!("{SHOP}scenarios:\n  s:\n    steps:\n      - {{call: shop.ask, request: {request}}}\n")
}

fn message(diagnostic: &Value) -> &str {
    diagnostic["message"].as_str().unwrap()
}

fn actions(editor: &mut Editor<'_>, name: &str, diagnostic: &Value) -> Value {
    editor.about(
        "codeAction",
        name,
        json!({"range": diagnostic["range"], "context": {"diagnostics": []}}),
    )
}

#[test]
fn the_published_schema_is_current() {
    expect_file!["../../schemas/soapstone.schema.json"]
        .assert_eq(&Lab::new().soapstone(&["lsp", "--schema"]).passes().out);
}

#[test]
fn diagnostics_are_those_of_check_and_quick_fixes_mend_them() {
    let lab = Lab::new();
    let text = asking("{id: '😀 ${cuont}', cuont: 1}")
        + "      - {call: shop.oder, timout: 1s}\nvars: {count: 1}\n";
    let mut text = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    // The file on the disk is not the one that counts.
    lab.write(PROJECT, asking("{id: a}"));
    let mut editor = Editor::start(&lab);
    let found = editor.diagnose(PROJECT, &text);
    lab.write("same.yaml", &text);
    let checked: Value =
        serde_json::from_str(&lab.soapstone(&["check", "same.yaml", "--json"]).out).unwrap();
    assert_eq!(found.len(), items(&checked["problems"]).len());
    for (one, problem) in found.iter().zip(items(&checked["problems"])) {
        assert!(message(one).starts_with(message(problem)), "{one}");
        assert_eq!(one["range"]["start"]["line"], problem["line"].as_u64().unwrap() - 1);
    }
    let words: Vec<&str> = found.iter().map(|one| covered(&text, &one["range"])).collect();
    assert_eq!(words, ["cuont", "cuont", "timout", "oder"]);

    for left in (0..found.len()).rev() {
        let first = editor.until_count(PROJECT, left + 1).remove(0);
        let edit = actions(&mut editor, PROJECT, &first)[0]["edit"]["changes"][editor.uri(PROJECT)]
            [0]
        .take();
        text = applied(&text, &edit);
        let document = json!({"uri": editor.uri(PROJECT), "version": 1000 - left});
        let change = json!({"range": edit["range"], "text": edit["newText"]});
        editor.notify(
            "textDocument/didChange",
            json!({"textDocument": document, "contentChanges": [change]}),
        );
    }
    editor.until_count(PROJECT, 0);
    assert!(
        text.contains("'😀 ${count}', count: 1") && text.contains("shop.order, timeout"),
        "{text}"
    );
    editor.finish();
}

#[test]
fn included_files_data_and_contracts_are_checked_and_watched() {
    let lab = Lab::new();
    lab.write(PROJECT, format!("{SHOP}include: [meine tests+ü/*.yaml]\n"));
    lab.write("rows.csv", "n\n1\nmany\n");
    let (mut editor, name) = (Editor::start(&lab), "meine tests+ü/a.yaml");
    let text = "s:\n  samples: ../rows.csv\n  steps: [{call: shop.ask, request: {id: a, count: '${n}'}}]\n";
    assert_eq!(editor.diagnose(name, text), [Value::Null; 0]);
    let found = editor.until_count("rows.csv", 1).remove(0);
    assert_eq!(covered("n\n1\nmany\n", &found["range"]), "many");
    assert!(message(&found).ends_with("it is used at meine tests+ü/a.yaml:3"), "{found}");

    editor.diagnose("rows.csv", "n\n1\n2\n");
    editor.until_count("rows.csv", 0);
    editor.close("rows.csv");
    editor.until_count("rows.csv", 1);
    lab.write("rows.csv", "n\n1\n3\n");
    editor.until_count("rows.csv", 0);

    let schema = lab.read("schemas/shop.xsd");
    lab.write("schemas/shop.xsd", schema.replace("\"count\"", "\"number\""));
    assert!(message(&editor.until_count(name, 1)[0]).contains("has no field `count`"));
    lab.write("schemas/shop.xsd", schema.replace("</xs:schema>", ""));
    let broken = editor.until("schemas/shop.xsd", |all| all["diagnostics"][0].is_object());
    assert!(message(&broken[0]).contains("not well-formed"));
    lab.write(PROJECT, format!("{SHOP}include: [meine tests+ü/*.yaml]\nname: [\n"));
    assert!(message(&editor.until_count(PROJECT, 1)[0]).contains("not valid YAML"));
    editor.close(name);
    editor.until_count(PROJECT, 0);
    editor.finish();
}

#[test]
fn each_project_has_its_own_files_and_others_are_left_in_peace() {
    let lab = Lab::new();
    let beside = |text: String| text.replace("shop.wsdl", "../shop.wsdl");
    lab.write("one/soapstone.yaml", beside(asking("{id: a}")) + "include: ../common/*.yaml\n");
    let mut editor = Editor::start(&lab);
    let openapi = fs::read_to_string(fixture("orders.yaml")).unwrap();
    let strangers = [("one/compose.yaml", "services: {a: {image: b}}\n"), ("api.yaml", &openapi)];
    for (name, text) in strangers {
        editor.show(name, text);
        assert_eq!(editor.about("codeLens", name, json!({})), json!([]));
        assert_eq!(
            editor.about("completion", name, json!({"position": position(text, 0)})),
            json!([])
        );
    }
    assert_eq!(editor.diagnose("two/other.yml", &beside(asking("{id: a, di: b}"))).len(), 1);
    assert_eq!(editor.ask("completion", "two/other.yml", "components: {a: {‸")[0]["label"], "wsdl");
    let text = "scenarios:\n  first one: {steps: [{call: shop.get}]}\n";
    assert_eq!(editor.diagnose("common/more.yaml", text).len(), 0);
    assert!(strangers.iter().all(|(name, _)| !editor.published.contains_key(&editor.uri(name))));

    let lens = editor.about("codeLens", "common/more.yaml", json!({}))[0].take();
    assert_eq!(covered(text, &lens["range"]), "first one");
    assert_eq!(lens["command"]["command"], "soapstone.runScenario");
    assert_eq!(
        lens["command"]["arguments"],
        json!([{"project": lab.path("one").join(PROJECT), "scenario": "first one"}])
    );
    editor.finish();
}

#[test]
fn nothing_is_run_or_fetched_unasked() {
    let lab = Lab::new();
    let server = Server::start(|request| {
        Message::new(
            fs::read_to_string(fixture(&request.line.split(' ').nth(1).unwrap()[1..])).unwrap(),
        )
    });
    let url = format!("http://127.0.0.1:{}/", server.port);
    let text = asking("{id: a, cuont: 1}").replace("http://127.0.0.1:9/", &url);
    let text = text.replace("shop.wsdl", &format!("'{url}shop.wsdl'"))
        + "      - {call: shop.get, response: {total: {$capture: t}}}\n      - run: echo ${t} > ran\n";
    let mut editor = Editor::start(&lab);
    let found = editor.diagnose(PROJECT, &text);
    assert_eq!((found.len(), &found[0]["severity"]), (1, &json!(2)));
    assert!(message(&found[0]).contains("has not been fetched"));
    assert_eq!(editor.ask("completion", PROJECT, &text.replace("cuont", "‸cuont")), json!([]));
    let run = json!({"command": "soapstone.runScenario", "arguments": [{"project": lab.path(PROJECT), "scenario": "s"}]});
    assert!(editor.attempt("workspace/executeCommand", run)["error"].is_object());
    assert_eq!(server.requests().len(), 0);

    let fetch = actions(&mut editor, PROJECT, &found[0])[0]["command"].take();
    editor.request("workspace/executeCommand", fetch);
    editor.until(PROJECT, |all| all["diagnostics"][0]["severity"] == 1);
    assert_eq!(editor.diagnose(PROJECT, &text.replace("cuont", "count")).len(), 0);
    assert_eq!(server.requests().len(), 3);
    editor.finish();
    assert!(!lab.path("ran").exists());
}

#[test]
fn an_environment_is_a_setting_and_no_secret_is_shown() {
    let lab = Lab::new();
    let vars = "vars: {n: 1, password: soapstone, login: hunter22}\nenvironments: {odd: {n: '${password}'}}\n";
    let text =
        asking("{id: a, count: '${n}'}, headers: {auth: {user: u, password: '${login}'}}") + vars;
    let mut editor = Editor::start(&lab);
    assert_eq!(editor.diagnose(PROJECT, &text).len(), 0);
    editor.notify(
        "workspace/didChangeConfiguration",
        json!({"settings": {"soapstone": {"environment": "odd"}}}),
    );
    // The password is also in the file's name, which the mistake has masked.
    let found = editor.until_count(PROJECT, 1).remove(0);
    assert!(message(&found).starts_with("`count` cannot be `***`"), "{found}");
    assert_eq!(found["range"]["start"]["line"], 5);
    for method in ["hover", "completion"] {
        let answer = editor.ask(method, PROJECT, &text.replace("${login", "${lo‸gin")).to_string();
        assert!(answer.contains("login") && !answer.contains("hunter22"), "{answer}");
    }
    editor.finish();
}

#[test]
fn symbols_nest_as_the_calls_do() {
    fn list(symbols: &Value) -> String {
        let one = |symbol: &Value| match list(&symbol["children"]) {
            inner if inner.is_empty() => symbol["name"].as_str().unwrap().to_owned(),
            inner => format!("{}({inner})", symbol["name"].as_str().unwrap()),
        };
        items(symbols).iter().map(one).collect::<Vec<_>>().join(" ")
    }
    let lab = Lab::new();
    let mut editor = Editor::start(&lab);
    editor.show(PROJECT, &(asking("{}, calls: [{call: b.c}]") + "      - run: x\n  t:\n    ste"));
    expect!["components(shop) scenarios(s(shop.ask(b.c) run) t)"].assert_eq(&list(&editor.about(
        "documentSymbol",
        PROJECT,
        json!({}),
    )));
    editor.finish();
}

#[test]
fn bad_messages_are_refused_and_it_goes_on() {
    let lab = Lab::new();
    let mut editor = Editor::start(&lab);
    editor.write("{not json");
    editor.notify(
        "textDocument/didOpen",
        json!({"textDocument": {"uri": "untitled:1", "text": "a"}}),
    );
    assert_eq!(editor.attempt("textDocument/rename", json!({}))["error"]["code"], -32601);
    assert_eq!(
        editor.attempt("textDocument/hover", json!({"position": -1}))["error"]["code"],
        -32602
    );
    let aliases: String =
        (1..60).map(|n| format!("x-{n}: &a{n} {{<<: [*a{0}, *a{0}]}}\n", n - 1)).collect();
    for text in
        ["[".repeat(100_000), "- ".repeat(100_000), format!("x-0: &a0 {{}}\n{aliases}<<: *a59\n")]
    {
        assert!(!editor.diagnose(PROJECT, &text).is_empty());
        editor.about(
            "completion",
            PROJECT,
            json!({"position": {"line": u32::MAX, "character": u32::MAX}}),
        );
    }
    editor.finish();
}

#[test]
fn no_half_typed_file_crashes_it() {
    const PIECES: &[&str] = &[
        "{", "}", "[", "]", ",", ":", ": ", "- ", "\n", "\r\n", "\r", "  ", "\t", "\"", "'", "\\",
        "${", "$", "#", "|", ">", "&a ", "*a", "<<: ", "!", "? ", "---\n", "@", ".", "/", "😀",
        "é", "\u{FEFF}", "\u{1}", "\0",
    ];
    let lab = Lab::new();
    FILES.iter().for_each(|(name, text)| lab.write(name, text));
    let texts = [FILES[0].1.to_owned(), words::everything(&lab)];
    let (mut editor, mut rng, mut answered) = (Editor::start(&lab), fastrand::Rng::with_seed(7), 0);
    let rounds = std::env::var("SOAPSTONE_ROUNDS").map_or(200, |rounds| rounds.parse().unwrap());
    for round in 0..rounds {
        let (mut text, mut spots) = (texts[round % 2].clone(), Vec::new());
        for _ in 0..rng.usize(1..6) {
            let start = text.floor_char_boundary(rng.usize(..=text.len()));
            let length = [0, 1, rng.usize(..30), if round % 5 == 0 { text.len() } else { 0 }]
                [rng.usize(..4)];
            text.replace_range(
                start..text.floor_char_boundary(start + length),
                PIECES[rng.usize(..PIECES.len())],
            );
            spots.extend([start, start + rng.usize(..3), rng.usize(..=text.len())]);
        }
        match round % 25 {
            0 => drop(editor.diagnose(PROJECT, &text)),
            _ => drop(editor.show(PROJECT, &text)),
        }
        for spot in spots {
            let at = json!({"position": position(&text, text.floor_char_boundary(spot))});
            for method in ["completion", "hover", "definition"] {
                let answer = editor.about(method, PROJECT, at.clone());
                answered += usize::from(!answer.is_null() && answer != json!([]));
            }
        }
        for method in ["codeLens", "documentSymbol"] {
            editor.about(method, PROJECT, json!({}));
        }
    }
    assert!(answered > rounds, "only {answered} requests had an answer");
    editor.finish();
}
