//! A plain HTTP/1.1 server and client that share no code with the product, and that can misbehave.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

#[derive(Debug, Clone, Default)]
pub(crate) struct Message {
    /// A request's method and target.
    pub(crate) line: String,
    pub(crate) status: u16,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Vec<u8>,
    /// Bytes to send in place of HTTP, before the connection is closed.
    raw: Option<Vec<u8>>,
}

impl Message {
    pub(crate) fn new(body: impl Into<Vec<u8>>) -> Self {
        Self { line: "POST /".into(), status: 200, body: body.into(), ..Self::default() }
            .with("content-type", "text/xml")
    }

    pub(crate) fn get(target: &str) -> Self {
        Self { line: format!("GET {target}"), ..Self::default() }
    }

    pub(crate) fn raw(bytes: &str) -> Self {
        Self { raw: Some(bytes.into()), ..Self::default() }
    }

    pub(crate) fn hang() -> Self {
        loop {
            thread::park();
        }
    }

    /// The same request, posted to this path.
    pub(crate) fn to(self, path: &str) -> Self {
        Self { line: format!("POST {path}"), ..self }
    }

    pub(crate) fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub(crate) fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.retain(|(known, _)| known != name);
        self.headers.push((name.into(), value.into()));
        self
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(known, _)| known == name).map_or("", |(_, value)| value)
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// What the Body holds.
    pub(crate) fn content(&self) -> String {
        let text = self.text();
        let inside = text
            .split_once(":Body")
            .and_then(|(_, rest)| rest.split_once('>'))
            .map_or("", |(_, rest)| rest);
        inside[..inside.rfind(":Body>").and_then(|end| inside[..end].rfind("</")).unwrap_or(0)]
            .to_owned()
    }

    pub(crate) fn operation(&self) -> String {
        self.content()
            .split([' ', '>'])
            .next()
            .unwrap()
            .rsplit([':', '<'])
            .next()
            .unwrap()
            .to_owned()
    }

    /// The text of the first element with this local name.
    pub(crate) fn field(&self, name: &str) -> String {
        let text = self.text();
        let mut tags = text.split('<').filter_map(|tag| tag.split_once('>'));
        tags.find(|(tag, _)| tag.rsplit(':').next() == Some(name))
            .map_or("", |(_, value)| value)
            .to_owned()
    }

    fn read(stream: &mut impl BufRead) -> Option<Self> {
        let mut lines = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let first = lines.next()?;
        let header = |line: String| {
            line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
        };
        let mut message = Self { headers: lines.filter_map(header).collect(), ..Self::default() };
        message.status = first.split(' ').nth(1)?.parse().unwrap_or(200);
        message.line = first.trim_end_matches(" HTTP/1.1").to_owned();
        // A streamed answer is read to the end of the connection, with its chunks' sizes in it.
        let streamed = if message.header("transfer-encoding").is_empty() { 0 } else { u64::MAX };
        let length = message.header("content-length").parse().unwrap_or(streamed);
        stream.take(length).read_to_end(&mut message.body).ok().map(|_| message)
    }

    fn write(&self, first: &str, mut stream: &TcpStream) -> std::io::Result<()> {
        let own = self.headers.iter().filter(|(name, _)| name != "content-length");
        let headers: String = own.map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("{first}\r\n{headers}content-length: {}\r\n\r\n", self.body.len());
        stream.write_all(&[head.as_bytes(), &self.body].concat())
    }
}

/// Sends a request, and gives its connection. Dropping that is giving up on the answer.
pub(crate) fn send_without_waiting(port: u16, request: &Message) -> Option<TcpStream> {
    let stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    let host = Some(request.header("host")).filter(|host| !host.is_empty());
    let request = request.clone().with("host", host.unwrap_or(&format!("127.0.0.1:{port}")));
    request.write(&format!("{} HTTP/1.1", request.line), &stream).ok().map(|()| stream)
}

/// An answer that never came has the status 0.
pub(crate) fn send(port: u16, request: &Message) -> Message {
    send_without_waiting(port, request)
        .and_then(|stream| Message::read(&mut BufReader::new(stream)))
        .unwrap_or_default()
}

/// Waits for something that another thread or process is about to do.
#[track_caller]
pub(crate) fn eventually(holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "it never happened");
        thread::sleep(Duration::from_millis(2));
    }
}

#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) port: u16,
    requests: Arc<Mutex<Vec<Message>>>,
}

impl Server {
    pub(crate) fn start(answer: impl Fn(&Message) -> Message + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let (requests, answer) = (server.requests.clone(), Arc::new(answer));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (requests, answer) = (requests.clone(), answer.clone());
                thread::spawn(move || {
                    let mut reader = BufReader::new(&stream);
                    while let Some(request) = Message::read(&mut reader) {
                        requests.lock().unwrap().push(request.clone());
                        let response = answer(&request);
                        match &response.raw {
                            Some(bytes) => return (&stream).write_all(bytes),
                            None => response.write(
                                &format!("HTTP/1.1 {} Whatever", response.status),
                                &stream,
                            )?,
                        }
                    }
                    Ok(())
                });
            }
        });
        server
    }

    pub(crate) fn requests(&self) -> Vec<Message> {
        self.requests.lock().unwrap().clone()
    }

    /// Each request's operation, with its `id` if it has one.
    pub(crate) fn calls(&self) -> String {
        let call = |request: &Message| {
            format!("{} {}", request.operation(), request.field("id")).trim_end().to_owned()
        };
        self.requests().iter().map(call).collect::<Vec<_>>().join(", ")
    }
}
