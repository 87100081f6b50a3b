//! [`Link`]: a process's connection to NATS, and the few requests that everything else is made of.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_nats::connection::State;
use async_nats::header::{NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, NATS_MESSAGE_ID};
use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::stream::RawMessage;
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{Client, ConnectOptions, HeaderMap, ServerAddr};
use bytes::Bytes;
use futures_util::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value, json};
use soapstone_protocol::{Outcome, ServiceError, Trouble};
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};

use super::layout::{PLACES, Place};

/// How long one request may take.
pub(super) const ATTEMPT: Duration = Duration::from_secs(3);
/// How long a request is tried. NATS takes up to nine seconds to elect a leader.
pub(super) const PATIENCE: Duration = Duration::from_secs(12);
/// How long a request waits for a connection.
const RECONNECTING: Duration = Duration::from_secs(2);
pub(super) const PAUSE: Duration = Duration::from_millis(100);

/// The oldest release whose recovery from a crash is tested. 2.9.10 loses acknowledged messages in it.
const OLDEST: [i64; 3] = [2, 10, 27];

/// One try at something that may be tried again.
pub(super) type Attempt<T> = Result<T, async_nats::Error>;

#[derive(Debug, Clone, Default)]
pub struct NatsSettings {
    pub urls: Vec<String>,
    /// A credentials file, an NKey seed, `user:password` or a token.
    pub credentials: Option<PathBuf>,
    pub authority: Option<PathBuf>,
    /// The files of a certificate chain and of its private key.
    pub certificate: Option<(PathBuf, PathBuf)>,
    pub replicas: Option<usize>,
    /// What the names of its streams start with.
    pub prefix: String,
    /// `None` leaves the streams as they are.
    pub keep: Option<Duration>,
    pub lease: Duration,
}

pub struct Link {
    pub(super) settings: NatsSettings,
    pub(super) client: Client,
    pub(super) jetstream: jetstream::Context,
    /// Why there was no connection, and when that was found out.
    obstacle: RefCell<Option<(String, Instant)>>,
    /// Since when there has been no connection.
    disconnected: Cell<Option<Instant>>,
    laid_out: OnceCell<()>,
}

#[derive(Deserialize)]
pub(super) struct Answer {
    pub(super) error: Option<jetstream::Error>,
    message: Option<RawMessage>,
}

pub(super) fn away(cause: impl std::fmt::Display) -> ServiceError {
    Trouble::Unavailable.because(format!("NATS is not available: {cause}"))
}

pub(super) fn header<'m>(message: &'m StreamMessage, name: &str) -> Option<&'m str> {
    message.headers.get(name).map(|value| value.as_str())
}

pub(super) fn number(message: &StreamMessage, name: &str) -> Outcome<u64> {
    let number = header(message, name).and_then(|number| number.parse().ok());
    number.ok_or_else(|| ServiceError::of(format!("{} is damaged in NATS", message.subject)))
}

fn with_credentials(options: ConnectOptions, text: &str) -> Result<ConnectOptions, String> {
    let text = text.trim_start_matches('\u{feff}').trim();
    let is_seed = text.starts_with("SU") && text.len() == 58;
    Ok(match text.split_once(':') {
        _ if text.contains("BEGIN NATS USER JWT") => options
            .credentials(&format!("{}\n", text.replace('\r', "")))
            .map_err(|e| e.to_string())?,
        _ if text.is_empty() || text.contains(['\n', '\0']) => {
            return Err("write a credentials file, an NKey seed, user:password or a token".into());
        }
        Some((user, password)) => options.user_and_password(user.into(), password.into()),
        None if is_seed => options.nkey(text.into()),
        None => options.token(text.into()),
    })
}

impl NatsSettings {
    fn addresses(&self) -> Result<Vec<ServerAddr>, String> {
        let address = |url: &String| match url.trim().parse::<ServerAddr>() {
            _ if url.contains('@') => {
                Err("put NATS's credentials in --nats-credentials, and not in its URL".to_owned())
            }
            Ok(address) if matches!(address.scheme(), "nats" | "tls") => Ok(address),
            _ => Err(format!(
                "`{url}` is no address of NATS; write nats://HOST:PORT or tls://HOST:PORT"
            )),
        };
        self.urls.iter().map(address).collect()
    }

    fn options(&self) -> Result<ConnectOptions, String> {
        let about = |path: &Path, cause: String| format!("{}: {cause}", path.display());
        let read = |path: &Path| {
            std::fs::read_to_string(path).map_err(|error| about(path, error.to_string()))
        };
        let pem = |path: &PathBuf| match read(path)?.contains("-----BEGIN") {
            true => Ok(path.clone()),
            false => Err(about(path, "this is not in PEM".into())),
        };
        let mut options = ConnectOptions::new();
        if let Some(path) = &self.credentials {
            options =
                with_credentials(options, &read(path)?).map_err(|cause| about(path, cause))?;
        }
        if let Some(path) = &self.authority {
            options = options.add_root_certificates(pem(path)?).require_tls(true);
        }
        if let Some((chain, key)) = &self.certificate {
            options = options.add_client_certificate(pem(chain)?, pem(key)?).require_tls(true);
        }
        Ok(options)
    }
}

impl Link {
    /// NATS need not be there yet. The error says what is wrong with the settings.
    pub async fn open(settings: NatsSettings) -> Result<Rc<Self>, String> {
        let is_word = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if !(1..=32).contains(&settings.prefix.len()) || !settings.prefix.bytes().all(is_word) {
            return Err("the prefix for NATS has up to 32 letters, digits, `-` and `_`".into());
        }
        let options = settings
            .options()?
            .name("soapstone")
            .retry_on_initial_connect()
            .connection_timeout(ATTEMPT)
            .request_timeout(Some(ATTEMPT))
            // A connection is given up after three pings, which must be less than a lease.
            .ping_interval((settings.lease / 6).max(Duration::from_secs(1)))
            .reconnect_delay_callback(|attempts| PAUSE * attempts.saturating_sub(1).min(5) as u32);
        let client = options.connect(settings.addresses()?).await.map_err(|e| e.to_string())?;
        let mut jetstream = jetstream::new(client.clone());
        jetstream.set_timeout(ATTEMPT);
        Ok(Rc::new(Self {
            settings,
            client,
            jetstream,
            obstacle: RefCell::default(),
            disconnected: Cell::default(),
            laid_out: OnceCell::new(),
        }))
    }

    pub(crate) fn lease(&self) -> Duration {
        self.settings.lease
    }

    pub(super) fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    /// The client keeps trying by itself and does not say what stops it, so a second one is asked.
    async fn obstacle(&self) -> String {
        let known = self.obstacle.borrow().clone();
        let (why, is_fresh) =
            known.map(|(why, at)| (why, at.elapsed() < ATTEMPT)).unwrap_or_default();
        if is_fresh {
            return why;
        }
        self.obstacle.replace(Some((why, Instant::now())));
        let connect = async {
            let connecting = self.settings.options()?.connect(self.settings.addresses()?);
            connecting.await.map_err(|error| error.to_string())
        };
        let why = timeout(RECONNECTING / 2, connect).await.ok().and_then(Result::err);
        let why = why.map_or(String::new(), |why| format!(" ({why})"));
        self.obstacle.replace(Some((why.clone(), Instant::now())));
        why
    }

    /// The client would keep a message until it is connected, and send it long after it was given up.
    async fn connected(&self) -> Outcome<()> {
        while !self.is_connected() {
            let since = self.disconnected.get().unwrap_or_else(Instant::now);
            self.disconnected.set(Some(since));
            if since.elapsed() > RECONNECTING {
                let (urls, why) = (self.settings.urls.join(", "), Box::pin(self.obstacle()).await);
                return Err(away(format!("there is no connection to {urls}{why}")));
            }
            sleep(PAUSE / 10).await;
        }
        self.disconnected.set(None);
        Ok(())
    }

    /// Checks the server, and makes the streams.
    async fn prepare(&self) -> Attempt<()> {
        let [major, minor, patch] = OLDEST;
        if !self.client.is_server_compatible(major, minor, patch) {
            let version = self.client.server_info().version;
            let cause = format!(
                "it is {version}, and Soapstone needs {major}.{minor}.{patch} or later, since older releases can lose data in a crash"
            );
            return Err(cause.into());
        }
        try_join_all(PLACES.map(|place| self.lay_out(place))).await.map(drop)
    }

    /// Tries something once.
    pub(super) async fn once<T>(&self, attempt: impl Future<Output = Attempt<T>>) -> Outcome<T> {
        self.connected().await?;
        let laid = timeout(PATIENCE, self.laid_out.get_or_try_init(|| self.prepare())).await;
        laid.map_err(|_| away("its streams are not ready"))?.map_err(away)?;
        timeout(ATTEMPT, attempt)
            .await
            .map_err(|_| away("it did not answer in time"))?
            .map_err(away)
    }

    /// Tries something until it works, through an election but not through an outage.
    pub(super) async fn retrying<T>(
        &self,
        mut attempt: impl AsyncFnMut() -> Attempt<T>,
    ) -> Outcome<T> {
        let started = Instant::now();
        loop {
            self.connected().await?;
            match self.once(attempt()).await {
                Err(_) if started.elapsed() < PATIENCE => sleep(PAUSE).await,
                outcome => return outcome,
            }
        }
    }

    pub(super) async fn api(&self, action: &str, place: Place, query: &Value) -> Attempt<Answer> {
        Ok(self.jetstream.request(format!("{action}.{}", self.stream(place)), query).await?)
    }

    async fn message(&self, place: Place, query: Value) -> Outcome<Option<StreamMessage>> {
        let get = async || match self.api("STREAM.MSG.GET", place, &query).await? {
            Answer { error: Some(error), .. }
                if error.error_code() != ErrorCode::NO_MESSAGE_FOUND =>
            {
                Err(error.into())
            }
            Answer { message, .. } => message.map(StreamMessage::try_from).transpose(),
        };
        self.retrying(get).await
    }

    pub(super) async fn at(&self, place: Place, sequence: u64) -> Outcome<Option<StreamMessage>> {
        self.message(place, json!({"seq": sequence})).await
    }

    pub(super) async fn last(&self, place: Place, tokens: &str) -> Outcome<Option<StreamMessage>> {
        self.message(place, json!({"last_by_subj": self.subject(place, tokens)})).await
    }

    /// The first message after a sequence number whose subject matches.
    pub(super) async fn next(
        &self,
        place: Place,
        pattern: &str,
        after: u64,
    ) -> Outcome<Option<StreamMessage>> {
        // NATS finds the next message fastest if it need not look at subjects.
        let filter = if pattern == ">" { pattern.into() } else { self.subject(place, pattern) };
        self.message(place, json!({"seq": after + 1, "next_by_subj": filter})).await
    }

    /// One try at storing a message. Gives its number.
    pub(super) async fn post(
        &self,
        (place, tokens): (Place, &str),
        headers: HeaderMap,
        payload: Bytes,
    ) -> Result<u64, PublishError> {
        let subject = self.subject(place, tokens);
        Ok(self.jetstream.publish_with_headers(subject, headers, payload).await?.await?.sequence)
    }

    /// Publishes a message if the last one of its subject is number `after`, and gives its number.
    /// However often that is tried under one `id`, it is stored once.
    pub(super) async fn publish(
        &self,
        (place, tokens): (Place, &str),
        (id, after): (&str, u64),
        mut headers: HeaderMap,
        payload: Bytes,
    ) -> Outcome<Option<u64>> {
        headers.insert(NATS_MESSAGE_ID, id);
        headers.insert(NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, after.to_string().as_str());
        let publish =
            async || match self.post((place, tokens), headers.clone(), payload.clone()).await {
                Ok(0) => Err("it has not stored a message yet".into()),
                Ok(sequence) => Ok(Some(sequence)),
                Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => Ok(None),
                Err(error) => Err(error.into()),
            };
        if let Some(sequence) = self.retrying(publish).await? {
            return Ok(Some(sequence));
        }
        // An earlier attempt may have been stored so long ago that NATS has forgotten its id.
        let last = self.last(place, tokens).await?;
        let is_ours = |last: &StreamMessage| {
            last.headers.get(NATS_MESSAGE_ID).is_some_and(|known| known.as_str() == id)
        };
        Ok(last.filter(is_ours).map(|last| last.sequence))
    }
}
