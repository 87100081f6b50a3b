//! WS-Security that needs no key. `tests/interop/test_security.py` signs and encrypts.

use std::fs;
use std::path::Path;

use expect_test::expect;

use crate::support::{Lab, Message, Server, ask, fault, relay, send, total};

const STEP: &str = "{call: shop.ask, request: {id: a}}";
const ASSERTION: &str = "<s:Assertion  ID='_1'\r\n xmlns:s='urn:oasis:names:tc:SAML:2.0:assertion'>\
                         <s:Issuer>bearer&#x20;of this</s:Issuer><!-- é --></s:Assertion >";

fn secured(security: &str, answer: Message) -> (Lab, Server) {
    let mut lab = Lab::new();
    let shop = lab.deploy_with("shop", &format!("security: {security}"), move |_| answer.clone());
    (lab, shop)
}

fn holds(folder: &Path, words: &str) -> bool {
    fs::read_dir(folder).unwrap().flatten().any(|entry| match fs::read(entry.path()) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).contains(words),
        Err(_) => holds(&entry.path(), words),
    })
}

#[test]
fn a_text_password_may_have_a_nonce_and_a_created() {
    let token = "username: ada, password: 'a<b', nonce: '${fresh}', created: '${fresh}'";
    let (lab, shop) = secured(&format!("{{request: {{{token}}}}}"), total(7));
    lab.steps(&format!("{STEP}, {STEP}")).run_with(&["-D", "fresh=true"]).passes();
    lab.run_with(&["-D", "fresh="]).passes();
    let requests = shop.requests();
    let nonce = |request: &Message| {
        assert!(request.text().contains("#PasswordText\">a&lt;b<"), "{}", request.text());
        Some(request.text().split_once("Base64Binary\">")?.1[..24].to_owned())
    };
    assert_ne!(nonce(&requests[0]).unwrap(), nonce(&requests[1]).unwrap());
    assert!(requests[0].field("Created").ends_with('Z'));
    assert_eq!((nonce(&requests[2]), &*requests[2].field("Created")), (None, ""));
}

#[test]
fn an_environment_switches_parts_off() {
    let parts = "username: '${user}', password: x, timestamp: '${life}', sign: {key: '${key}'}";
    let (mut lab, shop) = secured(&format!("{{request: {{{parts}}}}}"), total(7));
    lab.settings +=
        "\nvars: {user: ada, life: 1m, key: ''}\nenvironments: {dev: {user: '', life: ''}}";
    lab.steps(STEP).run().passes();
    lab.run_with(&["--env", "dev"]).passes();
    let requests = shop.requests();
    assert!(requests[0].field("Username") == "ada" && !requests[0].field("Expires").is_empty());
    assert!(!requests[1].text().contains("Header"));
}

#[test]
fn an_assertion_is_sent_as_written_and_no_secret_is_kept() {
    let (lab, shop) = secured(
        "{request: {username: ada, password: '${word}', saml: saml.xml}}",
        fault("Client", "hunter22 is wrong", ""),
    );
    lab.write("saml.xml", format!("\u{FEFF}<?xml version='1.0'?>\r\n{ASSERTION}\r\n"));
    let done = lab.steps(STEP).run_with(&["-D", "word=hunter22"]);
    done.exits(1).says("*** is wrong");
    assert!(shop.requests()[0].text().contains(ASSERTION));
    for secret in ["hunter22", "of this"] {
        assert!(!format!("{done:?}").contains(secret), "{done:?}");
        assert!(!holds(&lab.path(".soapstone"), secret), "{secret}");
    }
}

#[test]
fn a_bare_answer_is_insecure_but_a_fault_or_a_page_is_shown_as_it_is() {
    let mut lab = Lab::new();
    lab.deploy_with("shop", "security: {response: {timestamp: true}}", |request| {
        match &*request.field("id") {
            "fault" => fault("Server", "busy", ""),
            "page" => Message::new("<html><title>Oops</title></html>").status(500),
            "tell" => Message::new("").status(202),
            _ => total(7),
        }
    });
    lab.scenarios(
        "
bare: {steps: [{call: shop.ask, request: {id: a}}]}
fault: {steps: [{call: shop.ask, request: {id: fault}, fault: Server}]}
page: {steps: [{call: shop.ask, request: {id: page}}]}
tell: {steps: [{call: shop.tell, request: {id: tell}}]}",
    )
    .run()
    .says("sent no Timestamp")
    .shows(expect![[r#"
        exit 1
        bare/1 fail
          fail shop ask.output insecure
        fault/1 pass
          pass shop ask.fault
        page/1 fail
          fail shop ask.output broken-message
            /: a SOAP envelope | the page "Oops"
        tell/1 pass
          pass shop tell.output
    "#]]);
}

#[test]
fn a_callers_password_is_checked_on_a_wire() {
    let mut lab = Lab::new();
    let wire = lab.wire("shop", "back");
    lab.deploy("shop", move |request| {
        let header = format!(
            "<e:Header><Security xmlns='http://docs.oasis-open.org/wss/2004/01/\
             oasis-200401-wss-wssecurity-secext-1.0.xsd'><UsernameToken><Username>ada</Username>\
             <Password>{}</Password></UsernameToken></Security></e:Header><e:Body>",
            request.field("id")
        );
        relay(&send(wire, &Message::new(ask("a").text().replace("<e:Body>", &header))))
    });
    lab.component("back", "virtual: true, security: {request: {users: {ada: right}}}");
    let step = "{call: shop.ask, request: {id: '${id}'}, calls: [{call: back.ask}]}";
    lab.scenarios(&format!("s: {{samples: [{{id: right}}, {{id: wrong}}], steps: [{step}]}}"))
        .run()
        .shows(expect![[r#"
            exit 1
            s/1 pass
              pass shop ask.input
              pass shop ask.output
            s/2 fail
              fail shop unknown.input insecure
              none shop ask.input
              none shop ask.output
        "#]]);
}

#[test]
fn call_takes_its_password_from_the_environment_or_a_file() {
    let (lab, shop) = Lab::of(|_| total(7));
    let endpoint = format!("http://127.0.0.1:{}/", shop.port);
    let call = ["call", "shop.wsdl", "ask", "--endpoint", &endpoint, "--wss-user", "ada"];
    lab.soapstone(&[&call[..], &["id=a"]].concat()).exits(2).says("SOAPSTONE_WSS_PASSWORD");
    let mut command = lab.command(&[&call[..], &["--wss-timestamp", "id=a"]].concat());
    assert!(command.env("SOAPSTONE_WSS_PASSWORD", "one").output().unwrap().status.success());
    lab.write("password", "two\r\n");
    let more = ["id=a", "--wss-password-file", "password", "--wss-nonce"];
    lab.soapstone(&[&call[..], &more].concat()).passes();
    let [first, second] = [0, 1].map(|at| shop.requests()[at].text());
    assert!(first.contains("Text\">one<") && first.contains("Expires") && !first.contains("Nonce"));
    assert!(second.contains("Text\">two<") && second.contains("Nonce"));
}

#[test]
fn mistakes_are_named_with_their_lines() {
    let lab = Lab::new();
    lab.write("keys.jks", [0xFE, 0xED, 0xFE, 0xED, 0, 0]);
    lab.write("broken.pem", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
    lab.write(
        "soapstone.yaml",
        format!(
            "scenarios: {{s: {{steps: [{STEP}]}}}}
components:
  other: {{wsdl: shop.wsdl, virtual: true, security: {{username: ada}}}}
  shop:
    wsdl: shop.wsdl
    endpoint: http://127.0.0.1:9/
    security:
      request:
        passwordType: hashed
        timestamp: soon
        saml: shop.wsdl
        sign: {{key: keys.jks, parts: [bdy]}}
        encrypt: {{algorithm: aes128-gcm}}
      response:
        verfy: broken.pem
        verify: broken.pem
        decrypt: shop.wsdl"
        ),
    );
    lab.soapstone(&["check"]).shows(expect![[r#"
        exit 2
        soapstone.yaml:3: error: `username` belongs under `request` or `response`
        soapstone.yaml:9: error: `hashed` is not a type of password: write one of text, digest
        soapstone.yaml:9: error: `passwordType` needs a `username`
          help: a key's password goes beside its `key`
        soapstone.yaml:10: error: `soon` is not a duration of up to a year
          help: write it with a unit: 250ms, 10s or 2m
        soapstone.yaml:11: error: cannot use `shop.wsdl`: its root element is {http://schemas.xmlsoap.org/wsdl/}definitions, not a SAML Assertion
        soapstone.yaml:12: error: `bdy` is not a part of a message: write one of body, timestamp, username, certificate, saml, signature, addressing, headers, header:NAME
        soapstone.yaml:12: error: cannot use `keys.jks`: it is a Java key store; convert it with `keytool -importkeystore -deststoretype pkcs12`
        soapstone.yaml:13: error: `encrypt` needs a `cert`
        soapstone.yaml:15: error: `response` has no key `verfy`
          help: did you mean `verify`?
        soapstone.yaml:16: error: cannot use `broken.pem`: it has a damaged CERTIFICATE
        soapstone.yaml:17: error: cannot use `shop.wsdl`: it is no certificate or key in PEM, DER or PKCS#12
    "#]]);
}
