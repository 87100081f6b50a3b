//! The bank's own small SOAP stack. Every message is an operation's name and flat fields.

use std::io;
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::body::SizedStream;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::Request;
use soapstone_soap::{Envelope, Tree, Version, escaped, write_fault};
use soapstone_transport::Client;

pub(crate) type Fields = Vec<(&'static str, String)>;

pub(crate) struct Message {
    pub(crate) operation: String,
    fields: Vec<(String, String)>,
}

/// Any answer but a normal one.
pub(crate) enum Refusal {
    /// A code, a reason, and the XML of a detail.
    Fault(&'static str, String, String),
    Page,
    Cut,
}

impl Refusal {
    pub(crate) fn client(reason: impl Into<String>) -> Self {
        Self::Fault("Client", reason.into(), String::new())
    }

    pub(crate) fn server(reason: impl ToString) -> Self {
        Self::Fault("Server", reason.to_string(), String::new())
    }
}

pub(crate) fn money(cents: i64) -> String {
    format!("{}.{:02}", cents / 100, cents % 100)
}

pub(crate) fn element(service: &str, name: &str, fields: &Fields) -> String {
    let fields: String =
        fields.iter().map(|(name, value)| format!("<{name}>{}</{name}>", escaped(value))).collect();
    format!(r#"<{name} xmlns="urn:example:bank:{service}">{fields}</{name}>"#)
}

impl Message {
    fn parse(text: &str) -> Result<Self, String> {
        let tree = Tree::parse(text, 16).map_err(|error| error.to_string())?;
        let envelope = Envelope::of(&tree).map_err(|error| error.to_string())?;
        if let Some(fault) = envelope.fault() {
            return Err(fault.to_string());
        }
        let payload = envelope.payload().ok_or("the body is empty")?;
        let fields =
            payload.children().map(|field| (field.local().to_owned(), field.text().into_owned()));
        Ok(Self { operation: payload.local().to_owned(), fields: fields.collect() })
    }

    pub(crate) fn text(&self, name: &str) -> Result<&str, Refusal> {
        let found = self.fields.iter().find(|(field, _)| field == name);
        found
            .map(|(_, value)| value.trim())
            .ok_or_else(|| Refusal::client(format!("{name} is missing")))
    }

    pub(crate) fn flag(&self, name: &str) -> Result<bool, Refusal> {
        self.text(name).map(|text| matches!(text, "true" | "1"))
    }

    pub(crate) fn cents(&self, name: &str) -> Result<i64, Refusal> {
        let text = self.text(name)?;
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let cents = format!("{whole}{fraction:0<2}")
            .parse()
            .ok()
            .filter(|cents| (0..1 << 50).contains(cents));
        cents
            .filter(|_| fraction.len() <= 2)
            .ok_or_else(|| Refusal::client(format!("{name} is not an amount")))
    }

    pub(crate) fn unknown(&self) -> Refusal {
        Refusal::client(format!("there is no operation {}", self.operation))
    }
}

pub(crate) async fn serve(
    service: &str,
    body: &str,
    handle: impl AsyncFnOnce(&Message) -> Result<Fields, Refusal>,
) -> HttpResponse {
    let answer = match Message::parse(body) {
        Ok(request) => handle(&request)
            .await
            .map(|fields| element(service, &format!("{}Response", request.operation), &fields)),
        Err(cause) => Err(Refusal::client(cause)),
    };
    let (mut response, content) = match answer {
        Ok(content) => (HttpResponse::Ok(), content),
        Err(Refusal::Fault(code, reason, detail)) => (
            HttpResponse::InternalServerError(),
            write_fault(Version::Soap11, code, &reason, &detail).1,
        ),
        Err(Refusal::Page) => {
            let page = "<html><head><title>Internal Server Error</title></head><body><hr>Try again later.</body></html>";
            return HttpResponse::InternalServerError().content_type("text/html").body(page);
        }
        Err(Refusal::Cut) => {
            let start = stream::iter([Ok(Bytes::from_static(b"<soap:Envelope"))]);
            let cut = stream::once(async {
                tokio::time::sleep(Duration::from_millis(10)).await;
                Err(io::Error::other("cut"))
            });
            return HttpResponse::Ok()
                .content_type("text/xml")
                .body(SizedStream::new(300, start.chain(cut)));
        }
    };
    response.content_type("text/xml; charset=utf-8").body(Version::Soap11.wrap("", &content))
}

/// Another service, as its caller sees it.
pub(crate) struct Peer {
    service: &'static str,
    url: String,
    client: Client,
}

impl Peer {
    pub(crate) fn new(service: &'static str, address: &str) -> Self {
        Self { service, url: format!("http://{address}/"), client: Client::default() }
    }

    pub(crate) async fn call(&self, operation: &str, fields: &Fields) -> Result<Message, Refusal> {
        let failed = |cause: String| Refusal::server(format!("{} failed: {cause}", self.service));
        let request = Request::post(&self.url)
            .header("content-type", "text/xml; charset=utf-8")
            .header("soapaction", format!("\"{operation}\""))
            .body(Version::Soap11.wrap("", &element(self.service, operation, fields)).into())
            .map_err(Refusal::server)?;
        let response = self
            .client
            .send(request, 1 << 20)
            .await
            .map_err(|failure| failed(failure.to_string()))?;
        Message::parse(&String::from_utf8_lossy(response.body())).map_err(failed)
    }
}
