//! [`Exchange`]: one call as it is kept, and the reading of its SOAP messages.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, COOKIE, SET_COOKIE};
use soapstone_arbiter::{Opened, Packet};
use soapstone_author::Yaml;
use soapstone_contract::{Message, Messages, Operation};
use soapstone_engine::Trace;
use soapstone_openapi::Route;
use soapstone_project::{Component, Secrets};
use soapstone_soap::{Element, Fault};
use soapstone_source::Limits;
use soapstone_template::marker;

use crate::form::{Form, literal};
use crate::walk::{entries, gone, joined, piece, values, weight};

/// The headers that belong to one client, connection or trace, or that a replay makes itself.
const INCIDENTAL: &[&str] = &[
    "b3",
    "baggage",
    "cache-control",
    "connection",
    "date",
    "expect",
    "forwarded",
    "host",
    "keep-alive",
    "mime-version",
    "origin",
    "pragma",
    "priority",
    "referer",
    "soapaction",
    "te",
    "traceparent",
    "tracestate",
    "transfer-encoding",
    "upgrade",
    "user-agent",
    "via",
    "accept-encoding",
    "content-",
    "if-",
    "postman-",
    "proxy-",
    "sec-",
    "x-b3-",
    "x-forwarded-",
];
/// The first words of the names of operations that change nothing.
const READING: &[&str] = &[
    "ask", "balance", "count", "describe", "fetch", "find", "get", "is", "list", "lookup", "query",
    "read", "retrieve", "search", "show",
];
/// More of an MTOM part than this is not put into its envelope.
const LARGEST_PART: usize = 3 << 18;

/// What an operation does to its provider's state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Effect {
    Reads,
    #[default]
    Unknown,
    Sets,
    Resets,
}

/// A piece of a component's state, as its `get` operation gave it around one call.
pub(crate) struct Probe {
    pub(crate) request: Yaml,
    /// Before and after: the fields of the answer that `set` takes.
    pub(crate) found: [Option<Yaml>; 2],
}

/// What is known of a call from its start.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    /// `None` on an entry address.
    pub(crate) caller: Option<usize>,
    pub(crate) provider: usize,
    pub(crate) start: Instant,
    pub(crate) time: SystemTime,
    pub(crate) trace: Option<Trace>,
    /// No call to its caller was open, so it may become a step.
    pub(crate) may_lead: bool,
}

/// What was read from its messages. Each is a map of the keys that a step has for it.
#[derive(Default)]
pub(crate) struct Exchange {
    pub(crate) label: String,
    pub(crate) effect: Effect,
    pub(crate) one_way: bool,
    pub(crate) route: Option<Arc<Route>>,
    /// The request, as we would send it.
    pub(crate) stimulus: Option<Yaml>,
    /// The request, as its caller must send it.
    pub(crate) oracle: Option<Yaml>,
    pub(crate) answer: Option<Yaml>,
    /// Which of the request and the answer break their schema.
    pub(crate) invalid: [bool; 2],
    pub(crate) is_refused: bool,
    /// Why it cannot be written, and whether that also spoils the calls above it.
    pub(crate) flaw: Option<(String, bool)>,
    /// What the user must do before it can be sent again.
    pub(crate) advice: Option<&'static str>,
    /// The secrets in its messages, whether or not their fields are kept.
    pub(crate) secrets: Vec<String>,
    /// The cookies that its answer sets, each as `name=value`.
    pub(crate) cookies: Vec<String>,
    pub(crate) probe: Option<Probe>,
}

/// A flag such as `passwordExpired` gives nothing away.
pub(crate) fn is_secret(name: &str, value: &str) -> bool {
    Secrets::is_secret_name(name) && !matches!(value.trim(), "" | "true" | "false")
}

/// The words of a name in any style, in lower case.
pub(crate) fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut last) = (String::new(), ' ');
    for c in name.chars() {
        spaced.extend((c.is_uppercase() && last.is_lowercase()).then_some(' '));
        spaced.push(if c.is_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
        last = c;
    }
    spaced.split_whitespace().map(Into::into).collect()
}

/// The name that a step has for an operation.
pub(crate) fn label(provider: &Component, operation: &Operation) -> String {
    let is_twin = |other: &Arc<Operation>| {
        other.name == operation.name && other.input_name != operation.input_name
    };
    let input = operation.input_name.as_ref().filter(|_| provider.operations.iter().any(is_twin));
    let input = input.map(|input| format!(":{input}")).unwrap_or_default();
    format!("{}.{}{input}", provider.name, operation.name)
}

/// The children of a Body, as a step's `request` or `response`.
pub(crate) fn body(form: &mut Form<'_>, message: &Message, body: Element<'_>) -> Yaml {
    let mut fields = form.fields(&message.body, body.children());
    match (message.top(), fields.pop_if(|_| message.top().is_some())) {
        (Some(_), Some(_)) if !fields.is_empty() => (form.is_lossy = true, gone()).1,
        // On its own it might be taken for XML.
        (_, Some((_, value @ (Yaml::Value(_) | Yaml::Null)))) => Yaml::map([("#text", value)]),
        (_, Some((_, top))) => top,
        (_, None) => Yaml::Map(fields),
    }
}

fn fault(form: &mut Form<'_>, messages: &Messages, fault: &Fault<'_>) -> Yaml {
    let mut keys = vec![("code", Yaml::Text(Yaml::verbatim(&fault.code())))];
    keys.retain(|_| !fault.code().is_empty());
    keys.extend(fault.reason.iter().map(|reason| ("reason", Yaml::Value(reason.to_string()))));
    let found: Vec<Element<'_>> = fault.detail.iter().flat_map(|all| all.children()).collect();
    let declared = |entry: &Element<'_>| {
        let name = messages.detail.member_of(*entry)?.name();
        messages.faults.iter().find(|fault| fault.element.as_ref() == Some(name))
    };
    // An entry that the contract lacks is most often a stack trace or a host's name.
    if let Some((entry, declared)) = found.iter().find_map(|one| Some((*one, declared(one)?))) {
        keys.insert(0, ("name", Yaml::text(&declared.name)));
        let detail = form.fields(&messages.detail, [entry].into_iter()).pop();
        keys.extend(detail.map(|(_, detail)| ("detail", detail)));
    }
    Yaml::map(keys)
}

impl Exchange {
    pub(crate) fn weight(&self) -> usize {
        let messages = [&self.stimulus, &self.oracle, &self.answer].into_iter().flatten();
        let probed = self.probe.iter().map(|probe| 3 * weight(&probe.request) + 256);
        let texts = self.secrets.iter().chain(&self.cookies).map(|text| text.len() + 32);
        512 + messages.map(weight).chain(probed).chain(texts).sum::<usize>()
    }

    pub(crate) fn spoil(&mut self, cause: impl Into<String>, spoils_callers: bool) {
        self.flaw.get_or_insert((cause.into(), spoils_callers));
    }

    fn learn(&mut self, packet: &Packet, opened: Option<&Opened<'_>>) {
        for (name, value) in &packet.headers {
            let value = String::from_utf8_lossy(value.as_bytes());
            let last = value.rsplit(' ').next().unwrap_or_default();
            if *name == COOKIE || *name == SET_COOKIE {
                let pairs = value.split(';').take(if *name == COOKIE { usize::MAX } else { 1 });
                for (pair, (_, own)) in pairs.filter_map(|one| Some((one, one.split_once('=')?))) {
                    self.secrets.extend((own.len() >= 8).then(|| own.to_owned()));
                    self.cookies.extend((*name == SET_COOKIE).then(|| pair.trim().to_owned()));
                }
            } else if is_secret(name.as_str(), last) {
                let login =
                    BASE64_STANDARD.decode(last).ok().filter(|_| value.starts_with("Basic"));
                let login = String::from_utf8(login.unwrap_or_default()).unwrap_or_default();
                self.secrets.extend(login.split_once(':').map(|(_, password)| password.into()));
                self.secrets.push(last.into());
            }
        }
        for element in opened.iter().flat_map(|opened| opened.envelope.root.descendants()) {
            let (text, attributes) = (element.text(), element.attributes());
            let all = attributes.iter().map(|one| (one.local, one.value));
            let all = all.chain([(element.local(), &*text)]).filter(|(n, v)| is_secret(n, v));
            self.secrets.extend(all.map(|(_, value)| value.trim().to_owned()));
        }
    }

    /// Reads a request, and gives its operation if it is a SOAP one.
    pub(crate) fn request(
        &mut self,
        provider: &Component,
        arrival: Arrival,
        packet: &Packet,
        limits: Limits,
    ) -> Option<Arc<Operation>> {
        self.label = provider.name.to_string();
        let operation = packet.open(limits, |opened| {
            self.learn(packet, opened.as_ref().ok());
            match opened {
                _ if provider.routes().is_some() => self.rest_request(provider, packet, limits),
                Ok(opened) => return self.soap_request(provider, packet, opened),
                Err(finding) => self.spoil(format!("its caller {}", finding.summary), false),
            }
            None
        });
        let name = self.label.split_once('.').map_or("", |(_, name)| name);
        let is = |other: Option<&Arc<Operation>>| other.is_some_and(|other| *other.name == *name);
        let reads = words(name).first().is_some_and(|word| READING.contains(&&**word));
        self.effect = match &provider.state {
            [set, _] if is(set.as_ref()) => Effect::Sets,
            _ if is(provider.reset.as_ref().map(|reset| &reset.request.operation)) => {
                Effect::Resets
            }
            [_, get] if is(get.as_ref()) || reads && !self.one_way => Effect::Reads,
            _ => self.effect,
        };
        self.stimulus.take_if(|_| !arrival.may_lead);
        self.oracle.take_if(|_| arrival.caller.is_none());
        if let Some(Yaml::Map(keys)) = &mut self.stimulus {
            let own = http_headers(provider, packet);
            keys.splice(0..0, (!own.is_empty()).then(|| ("httpHeaders".into(), Yaml::Map(own))));
        }
        operation
    }

    fn soap_request(
        &mut self,
        provider: &Component,
        packet: &Packet,
        opened: Opened<'_>,
    ) -> Option<Arc<Operation>> {
        let (envelope, contract) = (opened.envelope, &provider.contract);
        let action = packet.action(envelope.version);
        let Some(operation) = Operation::dispatch(&provider.operations, envelope, action) else {
            let top = envelope.payload().map_or("an empty body", |top| top.local());
            return (self.spoil(format!("its contract has no operation for `{top}`"), false), None)
                .1;
        };
        let message = &operation.messages.as_ref().ok()?.input;
        (self.label, self.one_way) = (label(provider, operation), operation.one_way);
        self.invalid[0] = !contract.validate(message, envelope).is_ok_and(|all| all.is_empty());
        let mut form = Form::new(contract);
        let fields = body(&mut form, message, envelope.body);
        let sent = match form.is_lossy || self.invalid[0] {
            true => literal(envelope.body.children()),
            false => fields.clone(),
        };
        let all = || envelope.header.into_iter().flat_map(Element::children);
        let declared = all().filter(|&entry| message.header.member_of(entry).is_some());
        let expected = Yaml::Map(form.fields(&message.header, declared));
        let own = all().filter(|&entry| self.is_sent_again(provider, entry));
        let mut own = Yaml::Map(form.fields(&message.header, own.collect::<Vec<_>>().into_iter()));
        without_nonces(&mut own);
        let keys = |headers: Yaml, request: Yaml| {
            let keys = [("headers", headers), ("request", request)];
            Some(Yaml::map(keys.into_iter().filter(|(_, own)| *own != Yaml::Map(Vec::new()))))
        };
        let is_mtom = packet.header("content-type").is_some_and(|kind| kind.contains("xop+xml"));
        let is_whole =
            opened.parts.iter().all(|part| is_mtom && part.content.len() <= LARGEST_PART);
        (self.stimulus, self.oracle) = if is_whole {
            (keys(own, sent), keys(expected, fields))
        } else {
            (None, keys(expected, gone()))
        };
        Some(operation.clone())
    }

    /// Whether a header entry is one that a step must give, and can.
    fn is_sent_again(&mut self, provider: &Component, entry: Element<'_>) -> bool {
        let dialect = provider.dialect.as_deref();
        if entry.namespace().ends_with("/addressing") {
            let is_ours = dialect.is_some_and(|dialect| dialect.addressing.is_some());
            return !is_ours && !matches!(entry.local(), "ReplyTo" | "FaultTo");
        }
        if entry.local() != "Security" || !entry.namespace().contains("secext") {
            return true;
        }
        let is_ours = dialect.map(|dialect| &dialect.security.request).is_some_and(|policy| {
            policy.username.is_some() || policy.assertion.is_some() || policy.sign.is_some()
        });
        let is_plain = entry.children().all(|token| token.local() == "UsernameToken")
            && entry
                .descendants()
                .all(|one| one.attribute("Type").is_none_or(|t| t.ends_with("Text")));
        if !is_ours && !is_plain {
            self.advice = Some(
                "its WS-Security header is made anew for each message, so give the component `security`",
            );
        }
        !is_ours && is_plain
    }

    pub(crate) fn response(
        &mut self,
        provider: &Component,
        operation: Option<&Operation>,
        packet: &Packet,
        limits: Limits,
    ) {
        packet.open(limits, |opened| {
            self.learn(packet, opened.as_ref().ok());
            let found = opened.as_ref().ok().and_then(|opened| opened.envelope.fault());
            let status = packet.status.unwrap_or_default();
            self.is_refused = found.is_some() || status.as_u16() >= 400;
            let is_said = found.is_some() || provider.routes().is_some() && status.as_u16() < 401;
            if packet.obstacle(None).is_some() && !is_said {
                return self.spoil(format!("it answered HTTP {status}"), status.is_server_error());
            }
            let Some(messages) = operation.and_then(|operation| operation.messages.as_ref().ok())
            else {
                return self.rest_response(provider, packet, limits);
            };
            let (contract, mut keys) = (&provider.contract, Vec::new());
            let mut form = Form::new(contract);
            let violations = match (opened, &found, &messages.output) {
                (_, Some(found), _) => {
                    keys.push(("fault", fault(&mut form, messages, found)));
                    contract.validate_fault(messages, found)
                }
                _ if status.is_success() && (self.one_way || packet.body.is_empty()) => return,
                (Ok(Opened { envelope, parts, .. }), _, Some(message)) => {
                    let all = envelope.header.into_iter().flat_map(Element::children);
                    let declared = all.filter(|&entry| message.header.member_of(entry).is_some());
                    let own = form.fields(&message.header, declared);
                    keys.extend((!own.is_empty()).then_some(("responseHeaders", Yaml::Map(own))));
                    keys.extend(self.is_refused.then(|| ("status", Yaml::text(status.as_str()))));
                    let fields = body(&mut form, message, envelope.body);
                    keys.push(match form.is_lossy && provider.is_virtual() {
                        true => ("response", literal(envelope.body.children())),
                        _ if parts.iter().any(|part| part.content.len() > LARGEST_PART) => {
                            ("response", gone())
                        }
                        false => ("response", fields),
                    });
                    contract.validate(message, envelope)
                }
                (Err(finding), ..) => return self.spoil(format!("it {}", finding.summary), true),
                _ => return self.spoil(format!("it answered HTTP {status}"), true),
            };
            self.invalid[1] = !violations.is_ok_and(|all| all.is_empty());
            self.answer = Some(Yaml::map(keys));
        });
        if let (Some(Yaml::Map(keys)), false) = (&mut self.answer, provider.is_virtual()) {
            // A later request may need one of these. All others are left out with the secrets.
            let tokens = packet.headers.iter().filter(|(name, _)| *name != SET_COOKIE);
            let tokens =
                tokens.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
            let tokens = tokens.filter(|(name, value)| is_secret(name, value));
            let tokens = Yaml::map(tokens.map(|(name, value)| (name, Yaml::Value(value.into()))));
            keys.extend(
                (!entries(&tokens).is_empty()).then(|| ("responseHttpHeaders".into(), tokens)),
            );
        }
        let mut reserved = None;
        for message in [&self.stimulus, &self.oracle, &self.answer].into_iter().flatten() {
            values(message, "", &mut |_, value| {
                reserved = reserved.take().or_else(|| marker::reserved(value))
            });
        }
        reserved.into_iter().for_each(|cause| self.spoil(cause, false));
    }
}

/// A service refuses a token whose nonce it has seen, and a password in text needs none.
fn without_nonces(headers: &mut Yaml) {
    crate::walk::parts(headers, &mut String::new(), &mut |path, part| {
        if let (Yaml::Map(fields), true) = (part, path.ends_with("UsernameToken")) {
            fields.retain(|(key, _)| !key.ends_with("}Nonce") && !key.ends_with("}Created"));
        }
    });
    crate::walk::prune(headers);
}

/// The HTTP headers that a step must give, since neither a replay nor the component does.
fn http_headers(provider: &Component, packet: &Packet) -> Vec<(String, Yaml)> {
    let access = &provider.access;
    let logs_in = access.authorization.is_some() || access.ntlm.is_some() || access.oauth.is_some();
    let header = |name: &http::HeaderName| {
        let (key, value) = (name.as_str(), packet.header(name)?);
        let is_incidental = |own: &&str| *own == key || own.ends_with('-') && key.starts_with(own);
        let is_kept = match key {
            "accept" => provider.routes().is_some() && !value.contains("*/*"),
            "content-type" => provider.routes().is_some() && value != "application/json",
            "authorization" => !logs_in,
            _ => !INCIDENTAL.iter().any(is_incidental),
        };
        let value = match value.split_once(' ').filter(|_| *name == AUTHORIZATION) {
            Some((scheme, secret)) => {
                let scheme = Yaml::Text(Yaml::verbatim(scheme) + " ");
                joined(0, vec![scheme, piece(key, secret)])
            }
            None if matches!(key, "accept" | "content-type") => Yaml::Text(Yaml::verbatim(value)),
            None => Yaml::Value(value.into()),
        };
        (is_kept && !provider.http_headers.contains_key(name)).then(|| (key.to_owned(), value))
    };
    let mut headers: Vec<_> = packet.headers.keys().filter_map(header).collect();
    headers.sort_by(|one, next| one.0.cmp(&next.0));
    headers
}
