//! `record`: traffic in, scenarios out, and their replay.
// The recorder is stopped with a signal.
#![cfg(unix)]

use std::io::{BufRead, BufReader};
use std::process::Child;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, mpsc};
use std::thread;

use soapstone_bank::{Bank, FAULTS, FILES, Ports};

use crate::support::{
    Done, Lab, Message, Server, ask, envelope, fault, fixture, relay, send, shop, signal, state,
    total,
};

pub(crate) struct Recorder {
    child: Child,
    /// That of the first address that it prints.
    pub(crate) port: u16,
}

fn record(lab: &Lab, words: &[&str]) -> Recorder {
    let mut child = lab.spawn(&[&["record", "--duration", "5m"], words].concat());
    let lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    let lines: Vec<String> = lines.take_while(|line| !line.starts_with("Recording")).collect();
    let port = lines.first().and_then(|line| line.split([':', '/']).nth(4)?.parse().ok());
    let Some(port) = port else { panic!("{}", lab.finish(child).err) };
    Recorder { child, port }
}

/// Starts to record a lab that has no scenario yet.
pub(crate) fn record_all(lab: &mut Lab) -> Recorder {
    lab.settings += "\ninclude: ['recorded-*.yaml']";
    record(lab.scenarios("{}"), &["--listen", "0"])
}

impl Recorder {
    pub(crate) fn stop(self, lab: &Lab) -> Done {
        signal(&self.child, "-TERM");
        lab.finish(self.child)
    }
}

#[track_caller]
fn holds(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in:\n{text}"));
}

/// Runs the bank while `work` lasts, and gives that the `-D` words for it and the accounts' port.
fn with_bank<T>(fault: &'static str, work: impl FnOnce(&[&str], u16) -> T) -> T {
    let ((started, variables), (stop, stopped)) =
        (mpsc::channel(), tokio::sync::oneshot::channel());
    thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let planted = FAULTS.iter().find(|known| known.name == fault);
            let bank = Bank::start(Ports::free().unwrap(), planted).unwrap();
            started.send(bank.variables()).unwrap();
            stopped.await.ok()
        })
    });
    let variables = variables.recv().unwrap();
    let words: Vec<String> = variables.iter().map(|(name, at)| format!("-D{name}={at}")).collect();
    let accounts = variables[2].1.rsplit(':').next().unwrap().parse().unwrap();
    let done = work(&words.iter().map(String::as_str).collect::<Vec<_>>(), accounts);
    (stop.send(()), done).1
}

fn call_bank(port: u16, service: &str, operation: &str, fields: &[(&str, &str)]) -> Message {
    let wsdl = FILES.iter().find(|file| file.0 == format!("wsdl/{service}.wsdl")).unwrap().1;
    let namespace = wsdl.split("targetNamespace=\"").nth(1).unwrap().split('"').next().unwrap();
    let fields: String =
        fields.iter().map(|(name, own)| format!("<{name}>{own}</{name}>")).collect();
    let body = format!("<{operation} xmlns='{namespace}'>{fields}</{operation}>");
    send(port, &Message::new(envelope(&body)))
}

#[test]
fn the_recorded_bank_replays_green_and_red_with_a_planted_fault() {
    let lab = Lab::new();
    FILES.iter().for_each(|(name, text)| lab.write(name, text));
    let table = lab.read("samples/failed-wires.csv");
    let mut rows = table.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let rejected: Vec<(&str, &str)> =
        rows.next().unwrap().into_iter().zip(rows.next().unwrap()).collect();
    let rejected = |name: &str| *rejected.iter().find(|cell| cell.0 == name).unwrap();
    with_bank("none", |words, accounts| {
        let recorder = record(&lab, &[words, &["--listen", "127.0.0.1:0"]].concat());
        let atm = |operation, fields: &[_]| call_bank(recorder.port, "atm", operation, fields);
        for account in ["10000001", "90000002"].map(|number| ("account", number)) {
            // The recorder is not told of this.
            call_bank(accounts, "accounts", "setState", &[account, ("balance", "20000.55")]);
            atm("balance", &[account]);
            for amount in ["10.00", "10.00", "500.00", "500.50"] {
                atm("withdraw", &[account, ("amount", amount)]);
            }
            atm("balance", &[account]);
            atm("wire", &[account, ("iban", "CH9300762011623852957"), ("amount", "77.00")]);
            let answer = atm("wire", &[account, rejected("iban"), rejected("amount")]);
            assert_eq!(answer.field("status"), "REJECTED");
        }
        recorder.stop(&lab).passes().says("requests: 16").says("include: [\"recorded-*.yaml\"]");
    });
    holds(
        &lab.read("recorded-1.yaml"),
        &["given:", "samples:", "after:", "swift.transfer", "overLimit"],
    );
    assert_eq!(lab.read("soapstone.yaml"), FILES[0].1);
    lab.write("soapstone.yaml", lab.read("soapstone.yaml") + "include: [\"recorded-*.yaml\"]\n");
    let replay = |fault| {
        with_bank(fault, |words, _| lab.run_with(&[words, &["--tag", "recorded"]].concat()))
    };
    replay("none").passes();
    for (fault, component) in
        [("lost-debit", "accounts"), ("hidden-fee", "gate"), ("stale-balance", "atm")]
    {
        assert_eq!(replay(fault).exits(1).suspects(), [component], "{fault}");
    }
}

#[test]
fn a_wsdl_alone_gives_a_project_and_a_second_recording_keeps_the_first() {
    let (lab, server) = Lab::of(|request| match &*request.field("id") {
        "out" => fault(
            "Client",
            "sold ${out}",
            "<soldOut xmlns='urn:shop'><until>2001-01-01</until></soldOut>",
        ),
        id => total(id.len()),
    });
    let endpoint = format!("http://127.0.0.1:{}/service", server.port);
    let words =
        ["shop.wsdl", "--endpoint", &endpoint, "--listen", "shop=0", "--out", "new", "--requests"];
    let ids = ["007", "out", "${x}", "$nil", "a: [b", " null ", "&lt;x/&gt;", ""];
    for (count, ids) in [("8", &ids[..]), ("1", &["z"])] {
        let recorder = record(&lab, &[&words[..], &[count]].concat());
        ids.iter().for_each(|id| drop(send(recorder.port, &ask(id))));
        lab.finish(recorder.child).passes();
    }
    assert_eq!(server.requests()[2].body, ask("${x}").body);
    lab.soapstone(&["check", "new"]).passes().says("scenarios: 3, samples: 9");
    lab.run_with(&["new"]).passes();
    let mut sent: Vec<String> = server.requests().iter().map(|one| one.field("id")).collect();
    sent.sort();
    assert!(sent.len() == 18 && sent.chunks(2).all(|pair| pair[0] == pair[1]), "{sent:?}");
}

#[test]
fn every_kind_of_field_is_sent_again_and_no_secret_is_written() {
    const ORDER: &str = "<note xmlns:i='http://www.w3.org/2001/XMLSchema-instance' i:nil='true'/>\
        <item><sku>AB-001</sku><price currency='EUR'>1.50</price></item><item><sku>AB-002</sku></item>\
        <payment xmlns:i='http://www.w3.org/2001/XMLSchema-instance' i:type='Card'><holder>A</holder></payment>\
        <wrapping>red</wrapping>";
    let serial = AtomicUsize::new(0);
    let (mut lab, server) = Lab::of(move |request| match &*request.operation() {
        "order" => {
            let now = humantime::format_rfc3339_seconds(std::time::SystemTime::now());
            shop("orderResponse", &format!("<placed>{now}</placed>{ORDER}"))
        }
        "tell" => Message::new("").status(202),
        _ if request.field("count") == "many" => fault("Client", "no number, hunter22", ""),
        _ if request.field("password") != "hunter22" => fault("Client", "who?", ""),
        _ => total(serial.fetch_add(1, SeqCst)),
    });
    let recorder = record_all(&mut lab);
    let login = "<e:Header><auth xmlns='urn:shop'><user>u</user><password>hunter22</password></auth></e:Header><e:Body>";
    let login = Message::new(ask("a").text().replace("<e:Body>", login))
        .with("authorization", "Bearer opensesame");
    let invalid = shop("ask", "<id>a &amp; b</id><count>many</count><pin>123</pin>");
    for request in [&shop("order", ORDER), &login, &login, &shop("tell", "<id>t</id>"), &invalid] {
        send(recorder.port, request);
    }
    let done = recorder.stop(&lab);
    done.passes().says("RECORDED_PASSWORD").says("shop.ask/response/total");
    let text = lab.read("recorded-1.yaml");
    holds(
        &text,
        &["note: null", "\"@currency\": EUR", "\"@xsi:type\": Card", "wrapping: red", "Bearer ${"],
    );
    for gone in ["hunter22", "opensesame", "123<", "placed:"] {
        assert!(
            ![&text, &done.out, &done.err].iter().any(|all| all.contains(gone)),
            "{gone} in {text}"
        );
    }
    record(&lab, &["--listen", "0"]).stop(&lab).exits(3).says("nothing is written");
    let secrets = [
        ("RECORDED_PASSWORD", "hunter22"),
        ("RECORDED_AUTHORIZATION", "opensesame"),
        ("RECORDED_PIN", "123"),
    ];
    let output = lab.command(&["run"]).envs(secrets).output().unwrap();
    assert!(output.status.success(), "{output:?}\n{text}");
    let operations: Vec<String> = server.requests().iter().map(Message::operation).collect();
    assert_eq!(operations[5..], ["order", "ask", "tell", "ask"]);
    assert_eq!(server.requests()[6].header("authorization"), "Bearer opensesame");
}

#[test]
fn calls_are_nested_by_their_trace_or_left_unchecked() {
    for is_traced in [true, false] {
        let mut lab = Lab::new();
        let (wire, both) = (lab.wire("front", "back"), Arc::new(Barrier::new(2)));
        let (_back, calls) =
            (lab.deploy("back", |request| total(request.field("id"))), AtomicUsize::new(0));
        let _front = lab.deploy("front", move |request| {
            let is_recorded = calls.fetch_add(1, SeqCst) < 2;
            is_recorded.then(|| both.wait());
            let trace = if is_traced { request.header("traceparent") } else { "none" };
            let answer = send(wire, &ask(&request.field("id")).with("traceparent", trace));
            is_recorded.then(|| both.wait());
            relay(&answer)
        });
        let recorder = record_all(&mut lab);
        thread::scope(|scope| {
            for id in [1, 2] {
                let request =
                    ask(&id.to_string()).with("traceparent", &format!("00-{id:032x}-{id:016x}-01"));
                scope.spawn(move || send(recorder.port, &request));
            }
        });
        assert_eq!(recorder.stop(&lab).passes().err.contains("are not checked"), !is_traced);
        assert_eq!(lab.read("recorded-1.yaml").contains("back.ask"), is_traced);
        lab.run().passes();
    }
}

#[test]
fn calls_that_overlap_are_unordered_and_a_one_way_call_has_its_later_ones() {
    let mut lab = Lab::new();
    let (wire, both) = (lab.wire("front", "back"), Barrier::new(2));
    let _back = lab.deploy("back", move |request| (both.wait(), total(request.field("id"))).1);
    let _front = lab.deploy("front", move |_| {
        for id in ["1", "2"] {
            thread::spawn(move || send(wire, &ask(id)));
        }
        Message::new("").status(202)
    });
    lab.settings += "\nsettle: 2s";
    let recorder = record_all(&mut lab);
    send(recorder.port, &shop("tell", "<id>t</id>"));
    recorder.stop(&lab).passes().says("requests: 1,");
    assert_eq!(lab.read("recorded-1.yaml").matches("unordered: true").count(), 2);
    lab.run().passes();
}

#[test]
fn ids_and_tokens_that_a_rest_service_gives_are_captured() {
    for contract in ["openapi: orders.yaml,", ""] {
        let (mut lab, serial) = (Lab::new(), AtomicUsize::new(0));
        let server = Server::start(move |request| {
            let is_new = request.line.starts_with("POST");
            let id = serial.fetch_add(usize::from(is_new), SeqCst) + usize::from(is_new);
            let is_known = request.line.contains(&format!("/{id}?"))
                && request.header("authorization") == format!("Bearer key-{id}");
            let json = format!(
                r#"{{"id": "{id}", "zip": "10115", "total": 1.10, "token": "key-{id}", "items": []}}"#
            );
            let status = if is_new && request.text().contains("\"10115\"") {
                201
            } else if is_known {
                200
            } else {
                404
            };
            Message::new(json).with("content-type", "application/json").status(status)
        });
        lab.write("orders.yaml", std::fs::read(fixture("orders.yaml")).unwrap());
        lab.declare("orders", &format!("{contract} endpoint: 'http://127.0.0.1:{}'", server.port));
        let recorder = record_all(&mut lab);
        for id in 1..=3 {
            let order = Message::new(format!(
                r#"{{"zip": "10115", "note": "say \"{id}\"", "rush": true}}"#
            ));
            send(recorder.port, &order.to("/orders").with("content-type", "application/json"));
            let find = Message::get(&format!("/orders/{id}?tag=a&tag=b"));
            assert_eq!(
                send(recorder.port, &find.with("authorization", &format!("Bearer key-{id}")))
                    .status,
                200
            );
        }
        recorder.stop(&lab).passes().says("samples: 3");
        let text = lab.read("recorded-1.yaml");
        holds(&text, &["$capture: new_id", "Bearer ${new_token}", "total: 1.10", "samples:"]);
        assert!(!text.contains("key-"), "{text}");
        lab.run().passes();
    }
}

#[test]
fn state_is_set_checked_and_reset_in_the_order_of_the_recording() {
    for option in ["--offline", "--passive", "--independent"] {
        let (mut lab, held) = (Lab::new(), AtomicUsize::new(0));
        let server =
            lab.deploy_with("shop", "state: {set: set, get: get, reset: reset}", move |request| {
                match &*request.operation() {
                    "tell" => return (held.fetch_add(1, SeqCst), Message::new("").status(202)).1,
                    "order" => return (held.fetch_add(10, SeqCst), shop("orderResponse", "")).1,
                    "set" => held.store(request.field("total").parse().unwrap(), SeqCst),
                    "reset" => held.store(0, SeqCst),
                    _ => {}
                }
                state(held.load(SeqCst))
            });
        lab.settings += "\ninclude: ['recorded-*.yaml']";
        let recorder = record(lab.scenarios("{}"), &["--listen", "0", option]);
        for operation in "set order order get tell get reset order tell order get".split(' ') {
            let content = [("set", "<total>5</total>"), ("tell", "<id>t</id>")];
            let content =
                content.iter().find(|known| known.0 == operation).map_or("", |known| known.1);
            send(recorder.port, &shop(operation, content));
        }
        recorder.stop(&lab).passes();
        assert_eq!(server.requests().len() == 11, option == "--passive");
        let text = lab.read("recorded-1.yaml");
        holds(&text, &["given: {shop: {total: ", "21"]);
        assert_eq!(text.matches("given:").count() == 1, option != "--independent", "{text}");
        assert_eq!(text.contains("after:"), option != "--independent");
        lab.run_with(&[]).passes();
    }
}

#[test]
fn encoded_arrays_and_references_become_lists() {
    const PREFIXES: &str = "xmlns:l='urn:library' xmlns:c='http://schemas.xmlsoap.org/soap/encoding/' \
        xmlns:i='http://www.w3.org/2001/XMLSchema-instance' xmlns:s='http://www.w3.org/2001/XMLSchema' \
        e:encodingStyle='http://schemas.xmlsoap.org/soap/encoding/'";
    let (mut lab, _server) = Lab::of(|_| {
        let value = "<value href='#v'/></l:countResponse><v id='v' i:type='s:int'>4</v>";
        Message::new(envelope(&format!("<l:countResponse>{value}")).replacen(
            ' ',
            &format!(" {PREFIXES} "),
            1,
        ))
    });
    lab.write("shop.wsdl", std::fs::read(fixture("library.wsdl")).unwrap());
    let recorder = record_all(&mut lab);
    let request = format!(
        "<l:count {PREFIXES}><shelves c:arrayType='s:int[][2]'><a i:type='c:Array' c:arrayType='s:int[1]'><b>1</b></a>\
         <a i:nil='true'/></shelves><grid c:arrayType='s:int[2,2]'><x>1</x><x>2</x><x>3</x><x>4</x></grid></l:count>"
    );
    send(recorder.port, &Message::new(envelope(&request)));
    recorder.stop(&lab).passes();
    holds(
        &lab.read("recorded-1.yaml"),
        &["{shelves: [[1], null], grid: [[1, 2], [3, 4]]}", "\"#text\": 4}"],
    );
    lab.run().passes();
}

#[test]
fn bad_addresses_are_refused_and_the_memory_limit_ends_a_recording() {
    let (lab, server) = Lab::of(|_| total(1));
    lab.scenarios("{}");
    let taken = server.port.to_string();
    for (listen, cause) in [("shap=0", "`shop`"), ("here", "not an address"), (&taken, "is in use")]
    {
        lab.soapstone(&["record", "--listen", listen]).exits(2).says(cause);
    }
    lab.soapstone(&["record"]).exits(2).says("nothing to listen on");
    let recorder = record(&lab, &["--listen", "0", "--memory", "4KiB"]);
    send(recorder.port, &ask(&"x".repeat(5000)));
    lab.finish(recorder.child).exits(3).says("--memory").says("requests: 1,");
}

#[test]
fn a_new_id_is_followed_into_texts_and_what_a_call_did_to_it_stays_checked() {
    let [serial, paid, forgets] = [1000, 0, 0].map(|first| Arc::new(AtomicUsize::new(first)));
    let is_broken = forgets.clone();
    let (mut lab, server) = (
        Lab::new(),
        Server::start(move |request| {
            let is_new = request.line == "POST /orders";
            let id = serial.fetch_add(usize::from(is_new), SeqCst) + usize::from(is_new);
            if request.line.ends_with("/pay") && is_broken.load(SeqCst) == 0 {
                paid.store(id, SeqCst);
            }
            let status = if paid.load(SeqCst) == id { "PAID" } else { "OPEN" };
            let status = format!(r#", "status": "{status}""#);
            let status = if request.line.starts_with("GET") { &*status } else { "" };
            Message::new(format!(r#"{{"id": "A-{id}", "text": "Order A-{id} is here"{status}}}"#))
                .with("content-type", "application/json")
        }),
    );
    lab.declare("orders", &format!("endpoint: 'http://127.0.0.1:{}'", server.port));
    let recorder = record_all(&mut lab);
    let post = |path| Message::new("{}").to(path).with("content-type", "application/json");
    let find = Message::get("/orders/A-1001");
    for request in [&post("/orders"), &find, &post("/orders/A-1001/pay"), &find] {
        send(recorder.port, request);
    }
    recorder.stop(&lab).passes();
    holds(&lab.read("recorded-1.yaml"), &["Order ${new_id} is here", "OPEN", "PAID"]);
    lab.run().passes();
    forgets.store(1, SeqCst);
    lab.run().exits(1).says("PAID");
}
