//! Logs in with NTLMv2 (MS-NLMP and MS-NTHT), on one connection that carries one request.
//!
//! The first leg has no body, so whatever the server makes of it, the body is sent once.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{
    AUTHORIZATION, CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, HOST, TRANSFER_ENCODING,
    WWW_AUTHENTICATE,
};
use http::{HeaderValue, Request, Response, StatusCode, Uri};
use http_body_util::Full;
use hyper::client::conn::http1::SendRequest;
use md5::{Digest, Md5};
use ntlmclient::{Credentials, Flags, Message, NegotiateMessage, TargetInfoEntry, TargetInfoType};

use crate::Failure;
use crate::client::{Route, read};
use crate::dial::bare_host;

const FLAGS: Flags = Flags::NEGOTIATE_UNICODE
    .union(Flags::REQUEST_TARGET)
    .union(Flags::NEGOTIATE_NTLM)
    .union(Flags::NEGOTIATE_ALWAYS_SIGN)
    .union(Flags::NEGOTIATE_NTLM2_KEY)
    .union(Flags::NEGOTIATE_128BIT)
    .union(Flags::NEGOTIATE_56BIT);

fn failed(cause: impl std::fmt::Display) -> Failure {
    Failure::Unreachable(format!("the NTLM handshake failed: {cause}"))
}

struct Session<'a> {
    route: &'a Route,
    sender: SendRequest<Full<Bytes>>,
    is_forwarded: bool,
    binding: Option<Vec<u8>>,
}

impl<'a> Session<'a> {
    async fn open(route: &'a Route, uri: &Uri) -> Result<Self, Failure> {
        let mut line = route.dialer.dial(uri, true).await?;
        let (is_forwarded, binding) = (line.is_forwarded, line.binding.take());
        Ok(Self { route, sender: line.speak().await.map_err(failed)?, is_forwarded, binding })
    }

    async fn send(
        &mut self,
        mut request: Request<Bytes>,
        (scheme, message): (&str, Message),
        limit: usize,
    ) -> Result<Response<Bytes>, Failure> {
        let token = BASE64_STANDARD.encode(message.to_bytes().map_err(failed)?);
        let (uri, headers) = (request.uri().clone(), request.headers_mut());
        headers.insert(AUTHORIZATION, format!("{scheme} {token}").parse().map_err(failed)?);
        let host = uri.authority().map_or("", |authority| authority.as_str());
        headers.entry(HOST).or_insert(host.parse().map_err(failed)?);
        if !self.is_forwarded {
            // In a tunnel, the proxy's credentials would reach the service.
            headers.remove(http::header::PROXY_AUTHORIZATION);
            *request.uri_mut() = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        }
        let closed = |_| failed("the server closed the connection, and NTLM needs it kept alive");
        self.sender.ready().await.map_err(closed)?;
        let answer = self.sender.send_request(request.map(Full::new)).await;
        read(self.route.answered(answer)?, limit).await
    }
}

/// What follows a scheme's name in an answer's challenges. It is empty for a mere offer.
fn offered<'a>(answer: &'a Response<Bytes>, scheme: &str) -> Option<&'a str> {
    let all = answer.headers().get_all(WWW_AUTHENTICATE).iter().flat_map(HeaderValue::to_str);
    let parts = all.flat_map(|header| header.split(',')).map(str::trim);
    let parts = parts.map(|part| part.split_once(' ').unwrap_or((part, "")));
    let own = parts.filter(|(name, _)| name.eq_ignore_ascii_case(scheme));
    own.map(|(_, rest)| rest.trim()).max_by_key(|rest| rest.len())
}

pub(crate) async fn send(
    route: &Route,
    request: Request<Bytes>,
    login: &Credentials,
    limit: usize,
) -> Result<Response<Bytes>, Failure> {
    let mut probe = request.clone();
    if !std::mem::take(probe.body_mut()).is_empty() {
        probe.headers_mut().insert(CONTENT_LENGTH, 0.into());
    }
    for name in [CONNECTION, CONTENT_ENCODING, TRANSFER_ENCODING] {
        probe.headers_mut().remove(name);
    }
    let mut scheme = "NTLM";
    loop {
        let opening = Session::open(route, request.uri());
        let mut session = match request.extensions().get::<crate::Patience>().copied() {
            Some(own) => tokio::time::timeout(own.0, opening).await.map_err(|_| own.spent())??,
            None => opening.await?,
        };
        let hello = Message::Negotiate(NegotiateMessage {
            flags: FLAGS,
            supplied_domain: String::new(),
            supplied_workstation: String::new(),
            os_version: Default::default(),
        });
        let answer = match session.send(probe.clone(), (scheme, hello), limit).await {
            Err(Failure::Cut { cause, .. }) => return Err(failed(cause)),
            answer => answer?,
        };
        if answer.status() != StatusCode::UNAUTHORIZED {
            // This address needs no login. A request with no body has had its answer.
            return match request.body().is_empty() {
                true => Ok(answer),
                false => route.send(request, limit).await,
            };
        }
        match offered(&answer, scheme) {
            Some(challenge) if !challenge.is_empty() => {
                let proof = prove(challenge, login, request.uri(), session.binding.as_deref())?;
                return session.send(request, (scheme, proof), limit).await;
            }
            // Windows takes NTLM's messages under this name too.
            None if scheme == "NTLM" && offered(&answer, "Negotiate").is_some() => {
                scheme = "Negotiate";
            }
            _ => return Ok(answer),
        }
    }
}

fn prove(
    challenge: &str,
    login: &Credentials,
    uri: &Uri,
    binding: Option<&[u8]>,
) -> Result<Message, Failure> {
    let bytes = BASE64_STANDARD.decode(challenge).unwrap_or_default();
    let Ok(Message::Challenge(challenge)) = Message::try_from(&*bytes) else {
        return Err(failed("the server's challenge is not NTLMv2"));
    };
    let mut facts = challenge.target_information;
    facts.retain(|fact| fact.entry_type != TargetInfoType::Terminator);
    let time = facts.iter().find(|fact| fact.entry_type == TargetInfoType::Timestamp);
    let time = time.and_then(|fact| fact.data.as_slice().try_into().ok()).map(i64::from_le_bytes);
    // Extended Protection wants the service's name, and the hash of a `gss_channel_bindings_struct`.
    let service = format!("HTTP/{}", bare_host(uri));
    facts.push(TargetInfoEntry::from_string(TargetInfoType::TargetName, &service));
    facts.extend(binding.map(|binding| {
        let whole = [&[0; 16][..], &(binding.len() as u32).to_le_bytes(), binding].concat();
        let data = Md5::digest(whole).to_vec();
        TargetInfoEntry { entry_type: TargetInfoType::ChannelBindings, data }
    }));
    let facts: Vec<u8> = facts.iter().flat_map(TargetInfoEntry::to_bytes).chain([0; 4]).collect();
    let now = time.unwrap_or_else(ntlmclient::get_ntlm_time);
    let mut proof = ntlmclient::respond_challenge_ntlm_v2(challenge.challenge, &facts, now, login);
    // The library would send the session's key as it is, and nothing here uses one.
    proof.session_key.clear();
    if time.is_some() {
        proof.lm_response.fill(0);
    }
    Ok(proof.to_message(login, "", FLAGS & challenge.flags | Flags::NEGOTIATE_UNICODE))
}
