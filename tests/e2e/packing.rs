//! How messages are packed: attachments, WS-Addressing, XML inside XML, compression and charsets.

use std::io::Read;
use std::sync::mpsc;
use std::sync::{Arc, Mutex};

use expect_test::expect;

use crate::support::services::{stored, together};
use crate::support::{Lab, Message, Server, ask, send, shop, total};

const WSA: &str = "http://www.w3.org/2005/08/addressing";

fn addressed(message: Message, entries: &str) -> Message {
    Message::new(
        message.text().replace(
            "<e:Body>",
            &format!("<e:Header xmlns:a='{WSA}'>{entries}</e:Header><e:Body>"),
        ),
    )
}

fn between<'t>(text: &'t str, name: &str) -> &'t str {
    text.split_once(&format!(":{name}"))
        .and_then(|(_, rest)| rest.split_once('>')?.1.split('<').next())
        .unwrap_or_default()
}

/// A service that acknowledges a request, and posts its answer to the `ReplyTo`.
fn replying(
    total_of: i32,
    relates: impl Fn(&str) -> String + Send + Sync + 'static,
) -> impl Fn(&Message) -> Message + Send + Sync {
    move |request| {
        let text = request.text();
        let (port, path) = between(&text, "Address")
            .trim_start_matches("http://127.0.0.1:")
            .split_once('/')
            .unwrap();
        let reply = addressed(
            total(total_of),
            &format!(
                "<a:RelatesTo>{}</a:RelatesTo><a:To>{}</a:To>",
                relates(between(&text, "MessageID")),
                between(&text, "Address")
            ),
        );
        let (port, reply) = (port.parse().unwrap(), reply.to(&format!("/{path}")));
        std::thread::spawn(move || send(port, &reply));
        Message::new("").status(202)
    }
}

#[test]
fn our_request_is_addressed_and_its_reply_may_come_later() {
    for (suffix, code) in [("", 0), ("x", 1)] {
        let mut lab = Lab::new();
        let port = lab.port();
        let server = lab.deploy_with(
            "shop",
            &format!("replyTo: {port}"),
            replying(7, move |id| format!("{id}{suffix}")),
        );
        lab.steps("{call: ask, request: {id: a}, response: {total: 7}}")
            .run()
            .exits(code)
            .says(if code == 0 { "1 passed" } else { "the id of another request" });
        let sent = server.requests()[0].text();
        assert_eq!(
            (between(&sent, "Action"), between(&sent, "To")),
            ("urn:ask", &*format!("http://127.0.0.1:{}/service", server.port))
        );
    }
}

#[test]
fn a_reply_on_a_wire_is_judged_on_its_way_to_the_caller() {
    for (answer, action, guilty) in [
        (Some(7), "urn:ask", None),
        (Some(8), "urn:ask", Some("back")),
        (None, "urn:ask", None),
        (Some(7), "urn:other", Some("front")),
    ] {
        let (mut lab, (sender, replies)) = (Lab::new(), mpsc::channel());
        let (wire, replies) = (lab.wire("front", "back"), Arc::new(Mutex::new(replies)));
        let callback = Server::start(move |reply| {
            (sender.send(reply.clone()), Message::new("").status(202)).1
        });
        let own = format!("http://127.0.0.1:{}/reply", callback.port);
        let entries = format!(
            "<a:Action>{action}</a:Action><a:MessageID>urn:m1</a:MessageID><a:ReplyTo><a:Address>{own}</a:Address></a:ReplyTo>"
        );
        lab.deploy("front", move |_| {
            match send(wire, &addressed(ask("a"), &entries).with("soapaction", "\"urn:ask\""))
                .status
            {
                202 => total(replies.lock().unwrap().recv().unwrap().field("total")),
                _ => total(0),
            }
        });
        match answer {
            Some(answer) => drop(lab.deploy("back", replying(answer, str::to_owned))),
            None => lab.component("back", "virtual: true"),
        }
        let done = lab.steps("{call: front.ask, request: {id: a}, response: {total: 7}, calls: [{call: back.ask, response: {total: 7}}]}").run();
        assert_eq!(
            done.exits(guilty.map_or(0, |_| 1)).suspects().first().copied(),
            guilty,
            "{}",
            done.out
        );
        for reply in callback.requests() {
            assert_eq!(
                (between(&reply.text(), "RelatesTo"), between(&reply.text(), "To"), &*reply.line),
                ("urn:m1", &*own, "POST /reply")
            );
        }
    }
}

#[test]
fn xml_inside_a_field_is_written_escaped_and_compared_as_xml() {
    let mut lab = Lab::new();
    lab.write("schemas/shop.xsd", lab.read("schemas/shop.xsd").replace("xs:decimal", "xs:string"));
    let server = lab.deploy("shop", |_| total("<![CDATA[<?xml version='1.0'?>\n<p:sum xmlns:p='urn:p'> <net>5</net><key>k1</key></p:sum>]]>"));
    lab.settings = "vars: {name: A & B}".into();
    let done = lab.steps("{call: ask, request: {id: {$xml: '<who>${name}</who>'}}, response: {total: {$xml: {sum: {net: 5, key: {$capture: key}}}}}},
        {call: ask, request: {id: '${key}'}, response: {total: {$xml: {sum: {net: 6}}}}}").run();
    done.shows(expect![[r#"
        exit 1
        s/1 fail
          pass shop ask.output
          fail shop ask.output mismatch
            /askResponse/total/sum/net: 6 | 5
    "#]]);
    assert_eq!(server.calls(), "ask &lt;who&gt;A &amp;amp; B&lt;/who&gt;, ask k1");
}

#[test]
fn a_request_is_compressed_and_written_in_the_components_charset() {
    for (charset, expected) in [
        ("ISO-8859-1", &b">\xE9&#8364;<"[..]),
        ("utf-16", b">\0\xE9\0\xAC\x20<\0"),
        ("Shift_JIS", b">&#233;&#8364;<"),
    ] {
        let mut lab = Lab::new();
        let server =
            lab.deploy_with("shop", &format!("gzip: true, charset: {charset}"), |_| total(1));
        lab.steps("{call: ask, request: {id: é€}}").run().passes();
        let (request, mut plain) = (&server.requests()[0], Vec::new());
        flate2::read::GzDecoder::new(&request.body[..]).read_to_end(&mut plain).unwrap();
        assert!(
            plain.windows(expected.len()).any(|found| found == expected),
            "{}",
            String::from_utf8_lossy(&plain)
        );
        assert!(request.header("content-type").ends_with(&charset.to_uppercase()));
    }
}

#[test]
fn an_attachment_is_checked_and_a_broken_multipart_message_is_named() {
    let multipart = |root: Message, end: &str| {
        let body = format!(
            "--b\r\nContent-Type: text/xml\r\n\r\n{}\r\n--b\r\nContent-ID: <scan=1@x>\r\nContent-Type: image/png\r\n\r\nabc\r\n{end}",
            root.text()
        );
        Message::new(body).with("content-type", "Multipart/Related; boundary=\"b\"")
    };
    let include =
        "<total><Include xmlns='http://www.w3.org/2004/08/xop/include' href='cid:lost'/></total>";
    for (answer, oracle, words) in [
        (
            multipart(total(1), "--b--"),
            "scan: {file: abc.png, type: image/png}, '*': {size: {$gt: 2}}",
            "1 passed",
        ),
        (multipart(total(1), "--b--"), "scan: abd.png", "of which the first 2 are the same"),
        (total(1), "scan: abc.png", "(no attachment)"),
        (multipart(total(1), ""), "", "no closing boundary"),
        (multipart(shop("askResponse", include), "--b--"), "", "`cid:lost`"),
    ] {
        let (lab, _) = Lab::of(move |_| answer.clone());
        ["abc", "abd"].into_iter().for_each(|name| lab.write(&format!("{name}.png"), name));
        lab.steps(&format!("{{call: ask, request: {{id: a}}, responseAttachments: {{{oracle}}}}}"))
            .run()
            .says(words);
    }
}

#[test]
fn secrets_come_from_the_environment_or_a_file_and_show_nowhere() {
    let (mut lab, server) = Lab::of(|request| total(request.field("id")));
    lab.write("k.txt", "from-the-file\r\n");
    lab.settings = "vars: {a: {env: SHOP_A}, b: {file: k.txt}}\nenvironments: {live: {a: {env: UNSET_ELSEWHERE}}}".into();
    lab.steps("{call: ask, request: {id: '${a} ${b}'}}").run().exits(2).says("`SHOP_A` is not set");
    let gateway = together(&lab, &[]);
    for words in
        [&["run"][..], &["run", "--server", &gateway.url()], &["export", "--out", ".soapstone/xml"]]
    {
        let done = lab.command(words).env("SHOP_A", "from-the-process").output().unwrap();
        let shown = String::from_utf8_lossy(&done.stdout) + String::from_utf8_lossy(&done.stderr);
        assert!(
            !shown.contains("from-the") && (shown.contains("*** ***") || words[0] == "export"),
            "{shown}"
        );
    }
    assert_eq!(server.calls(), ["ask from-the-process from-the-file"; 2].join(", "));
    assert!(!stored(&lab).contains("from-the"));
    lab.steps("{call: ask, request: {id: a, count: '${b}'}}")
        .run_with(&["-D", "a=x"])
        .exits(2)
        .says("cannot be `***`");
}

#[test]
fn the_actions_of_ws_addressing_are_those_of_the_contract() {
    let mut lab = Lab::new();
    let server = lab.deploy_with("shop", "addressing: true", |_| total(1));
    let stated =
        ["ask", "askResponse", "soldOut"].iter().fold(lab.read("shop.wsdl"), |text, name| {
            let action = format!(
                "xmlns:m='http://www.w3.org/2007/05/addressing/metadata' m:Action='urn:my:{name}'"
            );
            text.replace(
                &format!(r#"message="s:{name}"/>"#),
                &format!(r#"message="s:{name}" {action}/>"#),
            )
        });
    lab.write("shop.wsdl", stated);
    lab.steps("{call: ask, request: {id: a}}, {call: get, accept: any, validate: false}")
        .run()
        .passes();
    let sent = server.requests();
    let actions = |at: usize| {
        format!("{} {}", between(&sent[at].text(), "Action"), sent[at].header("soapaction"))
    };
    assert_eq!([actions(0), actions(1)], ["urn:my:ask \"\"", "urn:shop:Shop:getRequest \"\""]);

    let (wire, (sender, answers)) = (lab.wire("front", "back"), mpsc::channel());
    lab.component("back", "virtual: true");
    lab.deploy("front", move |_| {
        let request = addressed(ask("a"), "<a:Action>urn:my:ask</a:Action>");
        (sender.send(send(wire, &request).text()), total(1)).1
    });
    for (answer, action) in [
        ("response: {total: 1}", "urn:my:askResponse"),
        ("fault: {name: SoldOut, detail: {until: 2030-01-01}}", "urn:my:soldOut"),
    ] {
        let calls = format!("calls: [{{call: back.ask, {answer}}}]");
        lab.steps(&format!("{{call: front.ask, request: {{id: a}}, {calls}}}")).run().passes();
        assert_eq!(between(&answers.recv().unwrap(), "Action"), action);
    }
}
