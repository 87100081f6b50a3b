//! Clients that send slowly, stop halfway, or never read, at each kind of listener.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::mocking::Mock;
#[cfg(unix)]
use crate::recording::record_all;
use crate::serving::THREE;
use crate::support::services::together;
use crate::support::{Lab, Message, ask, eventually, send, signal, total};

/// Only a listener that never gives up takes so long.
const HUNG: Option<Duration> = Some(Duration::from_secs(120));

fn begin(port: u16, start: &str) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(HUNG).and_then(|()| stream.set_write_timeout(HUNG)).unwrap();
    stream.write_all(start.as_bytes()).unwrap();
    stream
}

fn post(port: u16, path: &str, rest: &str) -> TcpStream {
    begin(port, &format!("POST {path} HTTP/1.1\r\nhost: localhost\r\n{rest}"))
}

fn half(port: u16, path: &str) -> TcpStream {
    post(port, path, "content-type: text/xml\r\ncontent-length: 9000\r\n\r\n<e:Envelope")
}

/// All that comes before the connection is closed.
#[track_caller]
fn told(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    if let Err(error) = stream.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
    String::from_utf8(bytes).unwrap()
}

#[track_caller]
fn is_refused(stream: TcpStream) {
    let answer = told(stream);
    let has_cause = answer.contains("the request came too slowly: it may pause for 3s");
    assert!(answer.starts_with("HTTP/1.1 408") && has_cause, "{answer}");
}

/// Starts each kind of slow client, does `meanwhile`, and sees that each is sent away. `document`
/// is a path with a long answer.
fn outlasts(port: u16, paths: &[&str], document: &str, meanwhile: impl FnOnce()) {
    let halves: Vec<TcpStream> = paths.iter().map(|path| half(port, path)).collect();
    let chunked = post(port, paths[0], "transfer-encoding: chunked\r\n\r\n2\r\n<e\r\n");
    let heads = [begin(port, ""), post(port, paths[0], "content-")];
    let (trickle, mut deaf) = (half(port, paths[0]), begin(port, ""));
    let mut dripping = trickle.try_clone().unwrap();
    thread::spawn(move || {
        while dripping.write_all(b" ").is_ok() {
            thread::sleep(Duration::from_millis(100));
        }
    });
    let request = format!("GET {document} HTTP/1.1\r\nhost: localhost\r\n\r\n");
    let asking = thread::spawn(move || {
        std::iter::repeat(request).find_map(|request| deaf.write_all(request.as_bytes()).err())
    });
    meanwhile();
    halves.into_iter().chain([chunked, trickle]).for_each(is_refused);
    heads.into_iter().for_each(|head| assert!(told(head).starts_with("HTTP/1.1 408")));
    if !cfg!(target_os = "linux") {
        return;
    }
    let end = asking.join().unwrap().unwrap().kind();
    assert!(!matches!(end, ErrorKind::WouldBlock | ErrorKind::TimedOut), "it was never closed");
}

#[test]
fn the_services_send_slow_clients_away_and_keep_nothing_of_theirs() {
    let (lab, _) = Lab::of(|_| total(1));
    let server = together(lab.scenarios(THREE), &["--client-pause=3s"]);
    let soap =
        ["runner", "scheduler", "executor", "reporter", "hub"].map(|it| format!("/{it}/soap"));
    let others = ["/files", "/soap", "/api/uploadFile", "/new", "/hub/api/chunks"];
    let paths: Vec<&str> = others.into_iter().chain(soap.iter().map(String::as_str)).collect();
    outlasts(server.port, &paths, "/docs/raw/schemas/hub.xsd", || {
        assert_eq!(server.api("", "listTestTasks", json!({})).0, 200);
    });
    assert_eq!(server.api("", "getUsage", json!({})).1["bytes"], 0);
    let answer = told(post(server.port, "/files", "content-length: 99000000000\r\n\r\n"));
    assert!(answer.starts_with("HTTP/1.1 413") && answer.contains("--max-request"), "{answer}");
}

#[test]
fn a_mock_sends_slow_clients_away_and_keeps_an_idle_one() {
    let mut lab = Lab::new();
    lab.component("shop", "virtual: true");
    lab.settings = "timeout: 1s".into();
    let mock = Mock::with(lab.scenarios("{}"), &["--listen", "0", "--generate"]);
    let wsdl = "GET /?wsdl HTTP/1.1\r\nhost: localhost\r\n";
    let mut idle = begin(mock.port, &format!("{wsdl}\r\n"));
    outlasts(mock.port, &["/"], "/?wsdl", || assert_eq!(send(mock.port, &ask("a")).status, 200));
    idle.write_all(format!("{wsdl}connection: close\r\n\r\n").as_bytes()).unwrap();
    assert_eq!(told(idle).matches("HTTP/1.1 200").count(), 2);
}

#[cfg(unix)]
#[test]
fn half_a_request_is_neither_forwarded_nor_recorded() {
    let (mut lab, shop) = Lab::of(|_| total(1));
    lab.settings = "timeout: 1s".into();
    let recorder = record_all(&mut lab);
    let stalled = half(recorder.port, "/");
    assert_eq!(send(recorder.port, &ask("a")).field("total"), "1");
    is_refused(stalled);
    recorder.stop(&lab).passes();
    assert_eq!(shop.calls(), "ask a");
}

#[cfg(unix)]
#[test]
fn half_a_request_on_a_wire_is_charged_to_no_sample() {
    let mut lab = Lab::new();
    let [_, back] = ["front", "back"].map(|name| lab.deploy(name, |_| total(1)));
    let wire = lab.wire("front", "back");
    lab.settings = "timeout: 1s".into();
    let run = lab.steps("{sleep: 10m}, {call: front.ask, request: {id: a}}").spawn(&["run"]);
    eventually(|| send(wire, &Message::get("/healthz")).status != 0);
    is_refused(half(wire, "/"));
    signal(&run, "-INT");
    lab.finish(run).exits(3);
    assert!(back.requests().iter().all(|request| request.line.starts_with("GET")));
}
