//! What one component's answer comes to, whatever it is.

use std::io::Write;
use std::thread::sleep;
use std::time::Duration;

use expect_test::expect;

use crate::support::{Done, Lab, Message, envelope, fault, shop, state, total};

fn answer(keys: &str, answer: Message) -> Done {
    let (lab, _) = Lab::of(move |_| answer.clone());
    lab.steps(&format!("{{call: shop.ask, request: {{id: a}}, {keys}}}")).run()
}

#[test]
fn with_no_oracle_any_valid_answer_passes_and_an_invalid_one_fails() {
    answer("", total(7)).passes();
    answer("", total("1e3"))
        .shows(expect![[r#"
        exit 1
        s/1 fail
          fail shop ask.output schema-violation
            /askResponse/total: valid by the schema | 1e3
    "#]])
        .says("rule");
    answer("", shop("askResponse", "")).exits(1).says("what may come next is `total`");
    answer("", shop("state", "<total>1</total>"))
        .exits(1)
        .says("where {urn:shop}askResponse belongs");
    answer("validate: false", total("1e3")).passes();
}

#[test]
fn a_name_in_another_namespace_is_another_name() {
    let unqualified =
        envelope(r#"<s:askResponse xmlns:s="urn:shop"><total>7</total></s:askResponse>"#);
    answer("response: {total: 7}", Message::new(unqualified))
        .shows(expect![[r#"
            exit 1
            s/1 fail
              fail shop ask.output schema-violation
                /askResponse/total: 7 | (only in the namespace "")
                /askResponse/total: valid by the schema | invalid
        "#]])
        .says("where {urn:shop}total belongs");
}

#[test]
fn an_unexpected_fault_is_shown_with_its_text_whatever_its_status() {
    answer("", fault("Server", "disk full", ""))
        .shows(expect![[r#"
        exit 1
        s/1 fail
          fail shop ask.output unexpected-fault
            /Fault: askResponse | Server: disk full
    "#]])
        .says("HTTP 500");
    answer("", fault("Server", "disk full", "").status(200))
        .exits(1)
        .says("HTTP 200")
        .says("disk full");
}

#[test]
fn an_expected_fault_is_checked_by_name_code_reason_and_detail() {
    let sold_out = |until: &str| {
        fault(
            "Client.Stock",
            "none left",
            &format!(r#"<soldOut xmlns="urn:shop"><until>{until}</until></soldOut>"#),
        )
    };
    for keys in [
        "true",
        "SoldOut",
        "Client",
        "{code: Client.Stock, reason: {$contains: left}}",
        "{detail: {soldOut: {until: 2025-03-01}}}",
    ] {
        answer(&format!("fault: {keys}"), sold_out("2025-03-01")).passes();
    }
    answer(
        "fault: {name: SoldOut, code: Server, reason: gone, detail: {until: 2025-03-02}}",
        sold_out("2025-03-01"),
    )
    .shows(expect![[r#"
        exit 1
        s/1 fail
          fail shop ask.fault mismatch
            /Fault/code: Server | Client.Stock
            /Fault/reason: gone | none left
            /Fault/detail/soldOut/until: 2025-03-02 | 2025-03-01
    "#]]);
    answer("fault: SoldOut", fault("Client", "other", "")).exits(1);
    answer("fault: SoldOut", sold_out("soon")).exits(1).says("breaks its contract");
    answer("fault: true", total(1)).shows(expect![[r#"
        exit 1
        s/1 fail
          fail shop ask.fault missing-fault
            /Fault: a fault | askResponse
    "#]]);
    answer("fault: true", sold_out("2025-03-01").status(200))
        .passes()
        .says("is a fault with HTTP 200");
}

#[test]
fn what_is_not_a_message_fails_its_sender_and_is_shown_as_what_it_is() {
    let page =
        Message::new("<!DOCTYPE html><html><head><title>Not Found</title></head><br></html>");
    let cases = [
        (page.status(404), "an HTML page, with HTTP 404 Not Found"),
        (Message::new(r#"{"error": 1}"#), "something that is not XML, with HTTP 200"),
        (Message::new("").status(202), "an empty body, with HTTP 202"),
        (Message::new("<a><b></a>"), "XML that is not well-formed"),
        (Message::new("<total/>"), "XML that is not a SOAP message"),
        (Message::new(&b"<a>\xff</a>"[..]), "text that cannot be decoded"),
        (
            Message::raw("HTTP/1.1 200 OK\r\ncontent-length: 90\r\n\r\n<e:Env"),
            "after 6 of 90 bytes",
        ),
        (Message::raw(""), "the connection ended with no answer"),
        (Message::raw("220 mail ready\r\n"), "the answer is not HTTP"),
    ];
    for (message, words) in cases {
        let done = answer("", message);
        assert_eq!(done.exits(1).says(words).suspects(), ["shop"]);
    }
    answer("", total(1).status(500)).shows(expect![[r#"
        exit 1
        s/1 fail
          fail shop ask.output mismatch
            HTTP status: 200 | 500 Internal Server Error
    "#]]);
}

#[test]
fn the_environment_is_an_error_and_accuses_no_one() {
    for status in [301, 401, 403, 407, 502, 503, 504] {
        let done = answer("", Message::new("<html/>").status(status));
        assert!(done.exits(3).says(&format!("HTTP {status}")).suspects().is_empty());
        assert_eq!(done.json["counts"]["error"], 1);
    }
    answer("status: 401", Message::new("<html/>").status(401)).passes();

    let mut lab = Lab::new();
    let closed = lab.port();
    lab.component("shop", &format!("endpoint: 'http://127.0.0.1:{closed}/'"));
    lab.steps("{call: shop.ask, request: {id: a}}")
        .run()
        .shows(expect![[r#"
            exit 3
            s/1 error
              error shop ask.output environment
        "#]])
        .says("connection refused");
}

#[test]
fn a_failed_tls_handshake_is_an_error() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut lab = Lab::new();
    lab.component("shop", &format!("endpoint: 'https://{}/'", listener.local_addr().unwrap()));
    std::thread::spawn(move || {
        listener.accept().unwrap().0.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")
    });
    lab.steps("{call: shop.ask, request: {id: a}}").run().exits(3).says("cannot be reached");
}

#[test]
fn a_hang_fails_and_the_request_is_not_sent_again() {
    let (mut lab, server) = Lab::of(|_| Message::hang());
    lab.settings = "timeout: 300ms".into();
    lab.steps("{call: shop.ask, request: {id: a}}")
        .run()
        .shows(expect![[r#"
            exit 1
            s/1 fail
              fail shop ask.output no-answer
        "#]])
        .says("did not answer within 300ms");
    crate::support::eventually(|| server.calls() == "ask a");
}

#[test]
fn a_right_answer_that_is_too_slow_fails() {
    let (lab, _) = Lab::of(|_| {
        sleep(Duration::from_millis(60));
        total(1)
    });
    lab.steps("{call: shop.ask, request: {id: a}, within: 50s}").run().passes();
    lab.steps("{call: shop.ask, request: {id: a}, within: 20ms}")
        .run()
        .exits(1)
        .says("was too slow");
}

#[test]
fn answers_in_other_encodings_are_read() {
    let order = |declaration: &str| {
        format!("{declaration}{}", shop("orderResponse", "<note>café</note>").text())
    };
    let latin = |text: String| text.chars().map(|c| c as u8).collect::<Vec<u8>>();
    let utf16: Vec<u8> =
        format!("\u{FEFF}{}", order("")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(order("").as_bytes()).unwrap();
    for message in [
        Message::new(latin(order("<?xml version='1.0' encoding='ISO-8859-1'?>"))),
        Message::new(latin(order(""))).with("content-type", "text/xml; charset=\"iso-8859-1\""),
        Message::new(utf16),
        Message::new(gzip.finish().unwrap()).with("content-encoding", "gzip"),
    ] {
        let (lab, _) = Lab::of(move |_| message.clone());
        lab.steps("{call: shop.order, response: {note: café}}").run().passes();
    }
}

#[test]
fn a_message_past_a_limit_is_refused_by_the_limits_name() {
    let (mut lab, _) = Lab::of(|_| total(1));
    for limit in ["message: 100", "depth: 3"] {
        lab.settings = format!("limits: {{{limit}}}");
        let done = lab.steps("{call: shop.ask, request: {id: a}}").run();
        done.exits(if limit.starts_with("depth") { 2 } else { 3 })
            .says(&format!("limit `{}`", limit.split(':').next().unwrap()));
    }
    answer("", total(format!("{}{}", "<a>".repeat(300), "</a>".repeat(300))))
        .exits(3)
        .says("limit `depth` of 256");
}

const STATE: &str = "state: {set: set, get: get, reset: reset}";
const STATEFUL: &str = "
s:
  samples: [{id: a}, {id: b}]
  given: {shop: {total: 10}}
  steps: [{call: shop.ask, request: {id: '${id}'}, response: {total: 7}, state: {response: {total: 3}}}]";

fn stateful(answer: impl Fn(&str) -> Option<Message> + Send + Sync + 'static) -> (Done, String) {
    let mut lab = Lab::new();
    let server = lab.deploy_with("shop", STATE, move |request| {
        let operation = request.operation();
        answer(&operation).unwrap_or_else(|| if operation == "ask" { total(7) } else { state(3) })
    });
    (lab.scenarios(STATEFUL).run(), server.calls())
}

#[test]
fn state_is_reset_before_the_first_sample_and_after_each() {
    let (done, calls) = stateful(|_| None);
    done.passes();
    assert_eq!(calls, "reset, set, ask a, get, reset, set, ask b, get, reset");
}

#[test]
fn the_double_check_fails_if_the_message_or_the_state_or_both_differ() {
    stateful(|operation| (operation == "get").then(|| state(4))).0.shows(expect![[r#"
        exit 1
        s/1 fail
          fail shop ask.output wrong-state
            /state/total: 3 | 4
        s/2 fail
          fail shop ask.output wrong-state
            /state/total: 3 | 4
    "#]]);
    stateful(|operation| (operation == "ask").then(|| total(8))).0.shows(expect![[r#"
        exit 1
        s/1 fail
          fail shop ask.output mismatch
            /askResponse/total: 7 | 8
        s/2 fail
          fail shop ask.output mismatch
            /askResponse/total: 7 | 8
    "#]]);
    stateful(|operation| match operation {
        "ask" => Some(total(8)),
        _ => Some(state(4)),
    })
    .0
    .shows(expect![[r#"
        exit 1
        s/1 fail
          fail shop ask.output mismatch
            /askResponse/total: 7 | 8
            /state/total: 3 | 4
        s/2 fail
          fail shop ask.output mismatch
            /askResponse/total: 7 | 8
            /state/total: 3 | 4
    "#]]);
}

#[test]
fn a_failed_set_or_reset_is_an_error_and_nothing_more_is_sent() {
    let (done, calls) =
        stateful(|operation| (operation == "set").then(|| fault("Server", "locked", "")));
    done.shows(expect![[r#"
        exit 3
        s/1 error
          error shop set.output environment
            /Fault: state | Server: locked
          none shop ask.output
        s/2 error
          error shop set.output environment
            /Fault: state | Server: locked
          none shop ask.output
    "#]])
        .says("could not set its state");
    assert_eq!(calls, "reset, set, reset, set, reset");
    let (done, calls) = stateful(|operation| (operation == "reset").then(|| Message::raw("")));
    assert!(done.exits(3).says("could not reset its state").suspects().is_empty());
    assert_eq!(calls, "reset, reset");
}

#[test]
fn a_folded_header_is_read() {
    let body = total(1).text();
    let head = "HTTP/1.1 200 OK\r\nContent-Type: text/xml;\r\n\tcharset=utf-8\r\nX-Old : 1";
    let raw = format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    answer("response: {total: 1}", Message::raw(&raw)).passes();
}

#[test]
fn an_answer_that_we_cannot_read_accuses_no_one() {
    let body = total(1).text();
    for (head, cause) in [
        ("Set-Cookie: a=b\r\n".repeat(120), "limit of 100 headers"),
        ("Content-Type: text/xml; charset=IBM037\r\n".into(), "unknown charset `IBM037`"),
    ] {
        let raw = format!("HTTP/1.1 200 OK\r\n{head}Content-Length: {}\r\n\r\n{body}", body.len());
        assert!(answer("", Message::raw(&raw)).exits(3).says(cause).suspects().is_empty());
    }
}

/// Linux drops a connection in silence, as a firewall does, while a listener's queue is full.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_connection_that_is_never_made_accuses_no_one() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let listener = socket.listen(0).unwrap();
    let address = listener.local_addr().unwrap();
    let connect = || std::net::TcpStream::connect_timeout(&address, Duration::from_millis(200));
    let _queued = Vec::from_iter(std::iter::from_fn(|| connect().ok()));
    let (mut lab, endpoint) = (Lab::new(), format!("http://{address}/"));
    lab.component("shop", &format!("endpoint: '{endpoint}'"));
    lab.settings = "timeout: 500ms".into();
    let done = lab.steps("{call: ask, request: {id: a}, timeout: 60s}").run();
    assert!(done.exits(3).says("no connection was made").suspects().is_empty());
    lab.settings = "timeout: 60s".into();
    let done = lab.steps("{call: ask, request: {id: a}, timeout: 3s}").run();
    assert!(done.exits(3).says("no connection was made").suspects().is_empty());
    let call = ["call", "shop.wsdl", "ask", "id=a", "--timeout", "3s", "--endpoint", &endpoint];
    lab.soapstone(&call).exits(3).says("no connection was made");
}

#[test]
fn a_request_that_was_never_read_was_not_refused() {
    for (status, code) in [(400, 0), (404, 1), (405, 1), (429, 1)] {
        answer("refused: true", Message::new("no").status(status)).exits(code);
    }
}
