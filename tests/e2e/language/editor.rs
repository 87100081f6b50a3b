//! [`Editor`]: a client of `soapstone lsp`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Done, Lab, items};

/// Marks the cursor in a text.
pub(super) const CURSOR: char = '‸';

pub(super) struct Editor<'l> {
    lab: &'l Lab,
    child: Child,
    inbox: Receiver<Value>,
    count: u64,
    open: Vec<String>,
    /// The last diagnostics of each URI.
    pub(super) published: BTreeMap<String, Value>,
}

fn receive(output: &mut BufReader<ChildStdout>) -> Option<Value> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        output.read_line(&mut head).ok().filter(|&length| length > 0)?;
    }
    let mut body = vec![0; head.trim().strip_prefix("Content-Length: ").unwrap().parse().unwrap()];
    output.read_exact(&mut body).ok()?;
    Some(serde_json::from_slice(&body).unwrap())
}

pub(super) fn position(text: &str, offset: usize) -> Value {
    let line = text[..offset].rsplit('\n').next().unwrap();
    json!({"line": text[..offset].matches('\n').count(), "character": line.encode_utf16().count()})
}

fn offset(text: &str, wanted: &Value) -> usize {
    let mut all = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    all.find(|&at| position(text, at) == *wanted).unwrap()
}

pub(super) fn covered<'t>(text: &'t str, range: &Value) -> &'t str {
    &text[offset(text, &range["start"])..offset(text, &range["end"])]
}

pub(super) fn applied(text: &str, edit: &Value) -> String {
    let [start, end] = ["start", "end"].map(|key| offset(text, &edit["range"][key]));
    [&text[..start], edit["newText"].as_str().unwrap(), &text[end..]].concat()
}

impl<'l> Editor<'l> {
    pub(super) fn start(lab: &'l Lab) -> Self {
        let mut command = lab.command(&["lsp", "--stdio"]);
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        let (mut output, (sender, inbox)) =
            (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            std::iter::from_fn(|| receive(&mut output)).try_for_each(|one| sender.send(one))
        });
        let mut editor =
            Self { lab, child, inbox, count: 0, open: Vec::new(), published: BTreeMap::new() };
        editor.request("initialize", json!({"rootUri": editor.uri(""), "capabilities": {}}));
        editor.notify("initialized", json!({}));
        editor
    }

    /// It escapes more than it must, as VS Code does.
    pub(super) fn uri(&self, name: &str) -> String {
        let path = self.lab.path(name).to_string_lossy().replace('\\', "/");
        let escaped = path.trim_start_matches('/').bytes().map(|byte| match byte {
            _ if byte.is_ascii_alphanumeric() || b"/.-_".contains(&byte) => char::from(byte).into(),
            _ => format!("%{byte:02X}"),
        });
        format!("file:///{}", escaped.collect::<String>())
    }

    pub(super) fn write(&mut self, body: &str) {
        let framed = format!("Content-Length: {}\r\n\r\n{body}", body.len());
        self.child.stdin.as_mut().unwrap().write_all(framed.as_bytes()).unwrap();
    }

    pub(super) fn notify(&mut self, method: &str, params: Value) {
        self.write(&json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    fn next(&mut self) -> Value {
        let message = self.inbox.recv_timeout(Duration::from_secs(120));
        let message =
            message.unwrap_or_else(|_| panic!("nothing came after {:#?}", self.published));
        if let Some(uri) = message["params"]["uri"].as_str() {
            self.published.insert(uri.into(), message["params"].clone());
        }
        message
    }

    pub(super) fn attempt(&mut self, method: &str, params: Value) -> Value {
        self.count += 1;
        let id = self.count;
        self.write(
            &json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string(),
        );
        std::iter::repeat_with(|| self.next()).find(|message| message["id"] == id).unwrap()
    }

    #[track_caller]
    pub(super) fn request(&mut self, method: &str, params: Value) -> Value {
        let mut answer = self.attempt(method, params);
        assert!(answer["error"].is_null(), "{method}: {answer}");
        answer["result"].take()
    }

    /// Makes this the text of a buffer, and gives its version.
    pub(super) fn show(&mut self, name: &str, text: &str) -> u64 {
        self.count += 1;
        let document = json!({"uri": self.uri(name), "version": self.count, "text": text});
        let event = if self.open.iter().any(|open| open == name) { "didChange" } else { "didOpen" };
        self.open.push(name.into());
        self.notify(
            &format!("textDocument/{event}"),
            json!({"textDocument": document, "contentChanges": [{"text": text}]}),
        );
        self.count
    }

    pub(super) fn close(&mut self, name: &str) {
        self.open.retain(|open| open != name);
        self.notify("textDocument/didClose", json!({"textDocument": {"uri": self.uri(name)}}));
    }

    /// Waits until what is published for a file passes a test, and gives its diagnostics.
    pub(super) fn until(&mut self, name: &str, test: impl Fn(&Value) -> bool) -> Vec<Value> {
        let uri = self.uri(name);
        while !self.published.get(&uri).is_some_and(&test) {
            self.next();
        }
        items(&self.published[&uri]["diagnostics"]).to_vec()
    }

    pub(super) fn until_count(&mut self, name: &str, count: usize) -> Vec<Value> {
        self.until(name, |published| items(&published["diagnostics"]).len() == count)
    }

    pub(super) fn diagnose(&mut self, name: &str, text: &str) -> Vec<Value> {
        let version = self.show(name, text);
        self.until(name, |published| published["version"] == version)
    }

    #[track_caller]
    pub(super) fn about(&mut self, method: &str, name: &str, mut params: Value) -> Value {
        params["textDocument"] = json!({"uri": self.uri(name)});
        self.request(&format!("textDocument/{method}"), params)
    }

    /// Asks at the [`CURSOR`].
    #[track_caller]
    pub(super) fn ask(&mut self, method: &str, name: &str, marked: &str) -> Value {
        self.show(name, &marked.replace(CURSOR, ""));
        self.about(
            method,
            name,
            json!({"position": position(marked, marked.find(CURSOR).unwrap())}),
        )
    }

    /// Ends it in good order. It has had nothing to say on standard error, where a panic would be.
    pub(super) fn finish(mut self) {
        self.request("shutdown", Value::Null);
        self.notify("exit", Value::Null);
        let Done { code, err, .. } = self.lab.finish(self.child);
        assert_eq!((code, &*err), (0, ""));
    }
}
