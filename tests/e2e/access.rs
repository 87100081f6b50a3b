//! Proxies, authentication, cookies, redirects and framing. TLS and NTLM are tested against other
//! people's stacks, in `tests/interop/test_access.py`.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::support::services::{Process, stored, together};
use crate::support::{Done, Lab, Message, Server, ask, fault, fixture, total};

const ASK: &str = "{call: shop.ask, request: {id: a}}";
/// `ada:open sesame`.
const BASIC: &str = "Basic YWRhOm9wZW4gc2VzYW1l";
const LOGIN: &str = "auth: {basic: {user: ada, password: open sesame}}";

fn url(server: &Server, path: &str) -> String {
    format!("http://127.0.0.1:{}{path}", server.port)
}

fn redirect(status: u16, to: &str) -> Message {
    Message::new("").status(status).with("location", to)
}

fn seen(server: &Server, header: &str) -> Vec<String> {
    server.requests().iter().map(|request| request.header(header).to_owned()).collect()
}

fn shop_with(
    keys: &str,
    answer: impl Fn(&Message) -> Message + Send + Sync + 'static,
) -> (Lab, Server) {
    let mut lab = Lab::new();
    let server = lab.deploy_with("shop", keys, answer);
    lab.steps(ASK);
    lab.write("services.log", "");
    (lab, server)
}

#[track_caller]
fn hides(lab: &Lab, done: &Done, secrets: &[&str]) {
    let all = format!("{}{}{}{}", done.out, done.err, done.json, stored(lab));
    secrets.iter().for_each(|secret| assert!(!all.contains(secret), "`{secret}` is shown"));
}

/// Gives `token-number-1`, then `token-number-2`, and so on.
fn issuer(life: &'static str) -> Server {
    let count = AtomicUsize::new(1);
    Server::start(move |_| {
        let number = count.fetch_add(1, SeqCst);
        Message::new(format!(
            r#"{{"access_token": "token-number-{number}", "token_type": "bearer", "expires_in": {life}}}"#
        ))
    })
}

fn oauth(issuer: &Server, more: &str) -> String {
    let url = url(issuer, "/token");
    format!(
        "auth: {{oauth2: {{tokenUrl: '{url}', clientId: 'a:b', clientSecret: s3cr+t, {more}}}}}"
    )
}

#[test]
fn an_environment_chooses_the_credentials() {
    let keys = "auth: {basic: {user: '${who}', password: '${word}'}, bearer: '${key}'}";
    let (mut lab, shop) = shop_with(keys, |_| total(1));
    lab.settings = "vars: {who: '', word: '', key: ''}
environments: {test: {who: ada, word: open sesame}, live: {key: abcd.efgh}, both: {who: a, key: b}}"
        .into();
    lab.steps(ASK).run().passes();
    lab.run_with(&["--env", "test"]).passes();
    lab.run_with(&["--env", "live"]).passes();
    lab.run_with(&["--env", "both"]).exits(2).says("has both `basic` and `bearer`");
    lab.steps("{call: shop.ask, request: {id: a}, httpHeaders: {Authorization: Own}}");
    lab.run_with(&["--env", "test"]).passes();
    assert_eq!(seen(&shop, "authorization"), ["", BASIC, "Bearer abcd.efgh", "Own"]);
}

#[test]
fn a_401_page_is_an_http_error_and_is_not_asked_again() {
    let page = Message::new("<html><h1>Sign in</html>").with("content-type", "text/html");
    let (lab, shop) = shop_with(LOGIN, move |_| page.clone().status(401));
    let done = lab.run();
    done.exits(3).says("HTTP 401");
    assert_eq!(done.json["samples"][0]["interactions"][0]["cause"], "environment");
    assert_eq!(shop.requests().len(), 1);
}

#[test]
fn mistakes_in_access_are_found_with_their_lines() {
    for (keys, expected) in [
        ("tls: {ca: gone.pem}", "cannot read `gone.pem`"),
        ("tls: {ca: shop.wsdl}", "is no certificate or key"),
        ("tls: {verify: maybe}", "true or false"),
        ("tls: {serverName: 'a b'}", "not a host's name"),
        ("tls: {certs: a}", "did you mean `cert`"),
        ("proxy: 'socks5://me:hunter2@h:1'", "must speak http or https"),
        ("auth: {basic: {password: hunter2}}", "needs a `user`"),
        ("auth: {basic: {user: 'a:hunter2'}}", "cannot hold a colon"),
        ("auth: {oauth2: {tokenUrl: 'http://a:hunter2@h', clientId: a}}", "token URL is wrong"),
        ("http: {framing: gzip}", "one of length, chunked, keep"),
    ] {
        let (lab, _) = shop_with(keys, |_| total(1));
        let done = lab.soapstone(&["check"]);
        done.exits(2).says("soapstone.yaml:3").says(expected);
        assert!(!done.err.contains("hunter2"), "{}", done.err);
    }
}

#[test]
fn a_misspelt_key_is_not_also_said_to_be_missing() {
    for keys in ["auth: {basic: {usr: ada}}", "proxy: {urll: 'http://127.0.0.1:1'}"] {
        let done = shop_with(keys, |_| total(1)).0.soapstone(&["check"]);
        assert!(!done.exits(2).says("did you mean").err.contains("needs a"), "{}", done.err);
    }
}

#[test]
fn a_token_serves_until_it_runs_out_or_is_refused() {
    let rows = "s: {samples: [{id: a}, {id: no}, {id: b}], steps: [{call: shop.ask, request: {id: '${id}'}}]}";
    let answer =
        |request: &Message| total(1).status(if request.field("id") == "no" { 401 } else { 200 });
    let tokens = issuer("\"3600\"");
    let (lab, shop) = shop_with(&oauth(&tokens, "scope: [a, b], params: {audience: x}"), answer);
    lab.scenarios(rows).run().exits(3);
    assert_eq!(seen(&shop, "authorization"), [1, 1, 2].map(|n| format!("Bearer token-number-{n}")));
    let asked = &tokens.requests()[0];
    assert_eq!(asked.text(), "grant_type=client_credentials&scope=a+b&audience=x");
    // `a%3Ab:s3cr%2Bt`.
    assert_eq!(asked.header("authorization"), "Basic YSUzQWI6czNjciUyQnQ=");

    let tokens = issuer("0");
    let (lab, shop) = shop_with(&oauth(&tokens, "clientAuth: body"), |_| total(1));
    lab.scenarios(rows).run().passes();
    let mut used = seen(&shop, "authorization");
    used.dedup();
    assert_eq!(used.len(), 3);
    assert!(tokens.requests()[0].text().ends_with("&client_id=a%3Ab&client_secret=s3cr%2Bt"));
}

#[test]
fn a_failed_token_request_is_an_error_that_says_what_to_check() {
    let said = r#"{"error": "invalid_client", "error_description": "s3cr+t is wrong"}"#;
    let tokens = Server::start(move |_| Message::new(said).status(401));
    let (lab, shop) = shop_with(&oauth(&tokens, ""), |_| total(1));
    let done = lab.run();
    done.exits(3).says("invalid_client").says("`clientSecret`");
    hides(&lab, &done, &["s3cr+t"]);
    assert!(shop.requests().is_empty());

    let silent = Server::start(|_| Message::hang());
    let (mut lab, _) = shop_with(&oauth(&silent, ""), |_| total(1));
    lab.settings = "timeout: 5s".into();
    lab.steps(ASK).run().exits(3).says("the token request");
}

#[test]
fn tokens_and_cookies_that_a_service_repeats_are_masked() {
    let (lab, _) = shop_with(&oauth(&issuer("60"), ""), |request| match request.header("cookie") {
        "" => total(1).with("set-cookie", "sid=0123456789abcdef"),
        cookie => fault("Server", &format!("no {cookie} {}", request.header("authorization")), ""),
    });
    let done = lab.steps(&format!("{ASK}, {ASK}")).run();
    done.exits(1).says("no *** Bearer ***");
    hides(&lab, &done, &["0123456789abcdef", "token-number", "s3cr+t"]);
}

#[test]
fn each_sample_has_its_own_cookies() {
    let answer = |request: &Message| match &*request.field("id") {
        "out" => total(1).with("set-cookie", "sid=; Max-Age=0"),
        "far" => total(1).with("set-cookie", "other=1; Path=/elsewhere"),
        id => total(1).with("set-cookie", &format!("sid={id}; Path=/; HttpOnly")),
    };
    let steps = ["${id}", "far", "out", "far"]
        .map(|id| format!("{{call: shop.ask, request: {{id: '{id}'}}}}"));
    let rows = format!("s: {{samples: [{{id: a}}, {{id: b}}], steps: [{}]}}", steps.join(", "));
    let (lab, shop) = shop_with("", answer);
    lab.scenarios(&rows).run().passes();
    assert_eq!(seen(&shop, "cookie"), ["", "sid=a", "sid=a", "", "", "sid=b", "sid=b", ""]);

    let (lab, shop) = shop_with("httpHeaders: {Cookie: lang=de}", answer);
    lab.steps(&format!("{ASK}, {ASK}")).run().passes();
    assert_eq!(seen(&shop, "cookie"), ["lang=de", "lang=de; sid=a"]);

    let (lab, shop) = shop_with("cookies: false", answer);
    lab.steps(&format!("{ASK}, {ASK}")).run().passes();
    assert_eq!(seen(&shop, "cookie"), ["", ""]);
}

#[test]
fn a_redirect_keeps_the_post_or_becomes_a_get_or_is_reported() {
    let moved = |keys: &str, status: u16| {
        let (lab, shop) = shop_with(keys, move |request| match &*request.line {
            "POST /service" => redirect(status, "new?x=1").with("set-cookie", "hop=1"),
            _ => total(1),
        });
        (lab.run(), shop.requests())
    };
    let keys = format!("redirects: true, {LOGIN}");
    for status in [307, 308] {
        let (done, requests) = moved(&keys, status);
        done.passes();
        let [first, second] = &requests[..] else { panic!("{requests:?}") };
        assert_eq!((&*second.line, &second.body), ("POST /new?x=1", &first.body));
        let headers = ["soapaction", "authorization", "cookie"].map(|name| second.header(name));
        assert_eq!(headers, [first.header("soapaction"), BASIC, "hop=1"]);
    }
    let (done, requests) = moved(&keys, 303);
    done.passes();
    assert_eq!((&*requests[1].line, requests[1].body.len()), ("GET /new?x=1", 0));
    for (keys, status) in [(&*keys, 301), (&keys, 302), ("", 307)] {
        let (done, requests) = moved(keys, status);
        done.exits(3).says(&format!("HTTP {status}")).says("new?x=1");
        assert_eq!(requests.len(), 1);
    }
    shop_with(&keys, |_| redirect(307, "/service")).0.run().exits(3).says("more than 10 redirects");
}

#[test]
fn a_redirect_to_another_origin_takes_no_credentials() {
    let other = Server::start(|_| total(1));
    let target = format!("http://me:hunter2@127.0.0.1:{}/", other.port);
    let answer = move |_: &Message| redirect(307, &target).with("set-cookie", "sid=1");
    let keys = format!("redirects: true, httpHeaders: {{X-Key: k, Cookie: a=b}}, {LOGIN}");
    let (lab, _) = shop_with(&keys, answer.clone());
    lab.run().passes();
    let arrived = &other.requests()[0];
    assert_eq!(["authorization", "x-key", "cookie"].map(|name| arrived.header(name)), [""; 3]);
    assert_eq!(arrived.field("id"), "a");

    let security =
        "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd";
    let step = format!(
        "{{call: shop.ask, validate: false, request: {{id: a}}, headers: '<Security xmlns=\"{security}\"/>'}}"
    );
    lab.steps(&step).run().exits(3).says("WS-Security header is not sent");
    for packing in ["charset: UTF-16", "gzip: true"] {
        let (lab, _) = shop_with(&format!("{keys}, {packing}"), answer.clone());
        lab.steps(&step).run().exits(3).says("is not sent to another origin");
    }
    assert_eq!(other.requests().len(), 1);

    let (lab, _) = shop_with("", answer);
    let done = lab.run();
    hides(&lab, done.exits(3).says("redirects to http://127.0.0.1"), &["hunter2"]);
}

#[test]
fn a_contract_is_fetched_with_credentials_that_its_imports_elsewhere_do_not_get() {
    let file = |request: &Message| std::fs::read_to_string(fixture(&request.line[5..])).unwrap();
    let other = Server::start(move |request| Message::new(file(request)));
    let elsewhere = url(&other, "/schemas/shop.xsd");
    let home = Server::start(move |request| match request.header("authorization") {
        BASIC => Message::new(file(request).replace("schemas/shop.xsd", &elsewhere)),
        _ => Message::new("").status(401),
    });
    let (lab, shop) = shop_with(LOGIN, |_| total(1));
    let wsdl = url(&home, "/shop.wsdl");
    lab.write(
        "soapstone.yaml",
        lab.read("soapstone.yaml").replace("shop.wsdl", &format!("'{wsdl}'")),
    );
    lab.run().passes();
    let done = together(&lab, &[]).run(&lab, &[]);
    hides(&lab, done.passes(), &["open sesame", &BASIC[6..]]);

    lab.soapstone(&["describe", &wsdl]).exits(2).says("HTTP 401").says("--basic");
    lab.soapstone(&["describe", &wsdl, "--basic", "ada"]).exits(2).says("SOAPSTONE_HTTP_SECRET");
    lab.write("word", "open sesame\r\n");
    lab.soapstone(&["describe", &wsdl, "--basic", "ada", "--http-secret-file", "word"]).passes();
    let mut call = lab.command(&[
        "call",
        &wsdl,
        "ask",
        "id=a",
        "--basic",
        "ada",
        "--endpoint",
        &url(&shop, "/"),
    ]);
    assert!(call.env("SOAPSTONE_HTTP_SECRET", "open sesame").output().unwrap().status.success());
    assert_eq!(seen(&shop, "authorization"), [BASIC; 3]);
    let leaked = seen(&other, "authorization");
    assert!(!leaked.is_empty() && leaked.iter().all(String::is_empty));
}

#[test]
fn a_proxy_gets_whole_urls_and_its_own_credentials() {
    let proxy = Server::start(|request| match request.header("proxy-authorization") {
        BASIC => total(1),
        _ => Message::new("").status(407),
    });
    let through = |keys: &str| {
        let (lab, shop) =
            shop_with(&keys.replace("PROXY", &format!("127.0.0.1:{}", proxy.port)), |_| total(1));
        let done = lab.run();
        hides(&lab, &done, &["sesame"]);
        (done, shop)
    };
    let (done, shop) = through("proxy: 'http://ada:open%20sesame@PROXY'");
    done.passes();
    assert_eq!(proxy.requests()[0].line, format!("POST {}", url(&shop, "/service")));
    through("proxy: {url: 'PROXY', user: ada, password: open sesame}").0.passes();
    through("proxy: 'PROXY'").0.exits(3).says("HTTP 407").says("set `proxy.user`");
    let (done, shop) = through("proxy: {url: 'PROXY', user: ada, except: [a.test, 127.0.0.0/8]}");
    done.passes();
    assert_eq!(seen(&shop, "proxy-authorization"), [""]);
    let closed = Lab::new().port();
    through(&format!("proxy: '127.0.0.1:{closed}'"))
        .0
        .exits(3)
        .says("connection refused; set `proxy`");
}

#[test]
fn the_proxy_variables_count_but_not_for_loopback() {
    let (proxy, (lab, shop)) = (Server::start(|_| total(1)), Lab::of(|_| total(1)));
    for endpoint in ["http://shop.invalid/", &url(&shop, "/")] {
        let mut call = lab.command(&["call", "shop.wsdl", "ask", "id=a", "--endpoint", endpoint]);
        call.env("HTTP_PROXY", url(&proxy, "")).env_remove("NO_PROXY").env_remove("no_proxy");
        assert!(call.output().unwrap().status.success());
    }
    assert_eq!((seen(&proxy, "host"), shop.requests().len()), (vec!["shop.invalid".into()], 1));
}

#[test]
fn a_server_reaches_no_proxy_token_url_or_redirect_that_is_not_allowed() {
    let (mut lab, other) = (Lab::new(), Server::start(|_| total(1)));
    let target = url(&other, "/");
    let shop = lab.deploy_with("shop", "KEYS", move |_| redirect(307, &target));
    let project = lab.steps(ASK).read("soapstone.yaml");
    let key = lab.soapstone(&["keys", "add", "a"]).passes().out.clone();
    let mut server =
        Process::new(&["--keys", "keys.json", "--allow", &format!("127.0.0.1:{}", shop.port)]);
    server.on_every_address().start(&lab);
    lab.write("key", key);
    let proxy = format!("proxy: '{}'", url(&other, ""));
    for (keys, code) in [(&*proxy, 2), (&oauth(&other, ""), 2), ("redirects: true", 3)] {
        lab.write("soapstone.yaml", project.replace("KEYS", keys));
        server.run(&lab, &["--key-file", "key"]).exits(code).says("may not reach");
    }
    assert!(other.requests().is_empty());
}

/// Reads a message as it is on the wire, which ends with its envelope or with its last chunk.
fn read_raw(mut stream: &TcpStream) -> String {
    let (mut text, mut buffer) = (String::new(), [0; 4096]);
    while !text.trim_end().ends_with(if text.contains("chunked") { "\r\n0" } else { "Envelope>" }) {
        let size = stream.read(&mut buffer).unwrap();
        assert!(size > 0, "{text}");
        text += str::from_utf8(&buffer[..size]).unwrap();
    }
    text
}

/// Sends a chunked request through a wire, to a provider with these keys that answers in chunks.
/// Gives the request as the provider got it, and the answer as the caller got it.
fn intercepted(keys: &str) -> [String; 2] {
    let chunked = |body: Message| {
        format!(
            "Content-Type: text/xml\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n{}\r\n0\r\n\r\n",
            body.body.len(),
            body.text()
        )
    };
    let (mut lab, provider) = (Lab::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    lab.component(
        "back",
        &format!("endpoint: 'http://{}/', {keys}", provider.local_addr().unwrap()),
    );
    let providing = thread::spawn(move || {
        let (mut stream, _) = provider.accept().unwrap();
        let request = read_raw(&stream);
        write!(
            stream,
            "HTTP/1.1 200 OK\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\n{}",
            chunked(total(1))
        )
        .unwrap();
        request
    });
    let (wire, answer) = (lab.wire("shop", "back"), Arc::new(Mutex::new(String::new())));
    let got = answer.clone();
    lab.deploy("shop", move |_| {
        let mut stream = TcpStream::connect(("127.0.0.1", wire)).unwrap();
        let head = "POST / HTTP/1.1\r\nHost: front.test\r\nSOAPAction: \"\"\r\nCookie: own=1\r\nX-Twice: 1\r\nX-Twice: 2\r\nConnection: X-Hop\r\nX-Hop: 1";
        write!(stream, "{head}\r\n{}", chunked(ask("b"))).unwrap();
        *got.lock().unwrap() = read_raw(&stream);
        total(1)
    });
    lab.steps("{call: shop.ask, request: {id: a}, calls: [{call: back.ask}]}").run().passes();
    [providing.join().unwrap(), answer.lock().unwrap().clone()]
}

#[test]
fn a_wire_keeps_end_to_end_headers_and_adds_no_credentials() {
    let [request, answer] = intercepted(LOGIN);
    let length = format!("Content-Length: {}\r\n", ask("b").body.len());
    for part in [
        "Cookie: own=1\r\n",
        "X-Twice: 1\r\nX-Twice: 2\r\n",
        "Host: 127.0.0.1:",
        &length,
        &ask("b").text(),
    ] {
        assert!(request.contains(part), "{part} in {request}");
    }
    assert!(["Authorization", "X-Hop", "chunked"].iter().all(|part| !request.contains(part)));
    assert!(answer.contains("Set-Cookie: a=1\r\nSet-Cookie: b=2\r\n"), "{answer}");
    assert!(answer.ends_with(&total(1).text()) && !answer.contains("Soapstone"), "{answer}");
}

#[test]
fn framing_the_host_and_the_spelling_of_headers_can_be_set() {
    for framing in ["keep", "chunked"] {
        let keys = format!(
            "http: {{framing: {framing}, keepHost: true, keepAlive: false, spell: SOAPAction}}"
        );
        let [request, answer] = intercepted(&keys);
        for part in
            ["Host: front.test\r\n", "SOAPAction: \"\"\r\n", "Connection: close\r\n", "X-Twice: 2"]
        {
            assert!(request.contains(part), "{part} in {request}");
        }
        for message in [request, answer] {
            assert!(
                message.contains("chunked") && !message.contains("Content-Length"),
                "{message}"
            );
        }
    }
}

#[test]
fn a_secret_is_masked_however_it_is_nested_or_escaped() {
    let json = |body: &str| Message::new(body).with("content-type", "application/json").status(400);
    let soap = |body: &str| Message::new(crate::support::envelope(body));
    for answer in [
        json(r#"{"tokens": ["x", "hidden-one"], "credentials": {"key": "hidden-two"}}"#),
        json(r#"{"error": "bad key hidden\/g\u0026iven"}"#),
        json("password=hidden-one&user=ada"),
        json("{}").status(302).with("location", "/login?access_token=hidden-one"),
        soap("<a><![CDATA[<sessionToken>hidden-one</sessionToken>]]></a>"),
        soap("<Credentials><Key>hidden-one</Key><why>hidden&#47;g&amp;iven</why></Credentials>"),
        soap("<a>&lt;b&gt;hidden/g&amp;amp;iven&lt;/b&gt;</a>"),
    ] {
        let (lab, _shop) = shop_with("", move |_| answer.clone());
        lab.steps(
            "{call: ask, request: {id: a}, headers: {auth: {user: u, password: 'hidden/g&iven'}}}",
        );
        let done = lab.run();
        assert!([1, 3].contains(&done.code), "{}", done.err);
        hides(&lab, &done, &["hidden"]);
    }
}

#[test]
fn a_secret_that_is_empty_or_does_not_fit_is_a_mistake_that_hides_it() {
    let (mut lab, _shop) = shop_with("", |_| total(1));
    lab.write("rows.csv", "pin\nhidden-one\n");
    lab.scenarios(
        "s: {samples: rows.csv, steps: [{call: ask, request: {id: a, count: '${pin}'}}]}",
    );
    let done = lab.soapstone(&["check"]);
    done.exits(2).says("`count` cannot be");
    assert!(!done.err.contains("hidden") && !done.out.contains("hidden"), "{}", done.err);

    lab.settings = "vars: {key: {env: SHOP_KEY}}".into();
    lab.steps("{call: ask, request: {id: '${key}'}}");
    let mut command = lab.command(&["check"]);
    let child = command.env("SHOP_KEY", "").stderr(std::process::Stdio::piped()).spawn().unwrap();
    lab.finish(child).exits(2).says("is empty");
}

#[test]
fn a_secret_is_masked_in_a_mistake_that_quotes_its_address() {
    let lab = Lab::new();
    lab.write("key.txt", "hidden\"one two");
    let component = "{endpoint: 'http://127.0.0.1:1/${key}?k=${key}'}";
    let project = format!("vars: {{key: {{file: key.txt}}}}\ncomponents: {{a: {component}}}");
    lab.write("soapstone.yaml", project);
    let done = lab.soapstone(&["check"]);
    assert!(!done.exits(2).says("is no endpoint").err.contains("hidden"), "{}", done.err);
}

#[test]
fn a_demand_on_requests_that_no_wire_shows_is_a_mistake() {
    let (lab, _shop) = shop_with("security: {request: {users: {ada: open-sesame}}}", |_| total(1));
    lab.run().exits(2).says("no request to it is verified");
}
