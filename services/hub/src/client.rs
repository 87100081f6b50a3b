//! [`Client`]: a team's side of the hub's JSON API.

use std::time::Duration;

use http::{Method, Uri};
use serde::Serialize;
use serde::de::DeserializeOwned;
use soapstone_host::{Peer, Request, blocking};
use soapstone_protocol::{Locator, Outcome, ServiceError, Trouble};
use soapstone_store::Snapshots;

use crate::messages::{Artifact, Chunks, Empty, Piece, PieceQuery};

/// The team of a client that names none. A hub with keys goes by the key.
const ANY_TEAM: &str = "local";
/// So many chunks are asked for at once, which is more than a bundle holds.
const ASKED: usize = 1024;

#[derive(Clone)]
pub struct Client {
    peer: Peer,
    team: String,
}

/// A team file with another team's key would register and test in that team's name.
pub(crate) fn check_team(holder: &str, request: &Request) -> Outcome<()> {
    let named = request.headers().get("soapstone-tenant").and_then(|name| name.to_str().ok());
    named.filter(|name| ![holder, ANY_TEAM].contains(name)).map_or(Ok(()), |name| {
        Err(Trouble::Forbidden.because(format!("this key is of the team `{holder}`, not `{name}`")))
    })
}

impl Client {
    /// `url` is the hub's, or that of a process with all the services.
    pub fn new(url: &Uri, key: Option<String>, team: Option<&str>) -> Self {
        let text = url.to_string();
        let ends = ["?wsdl", "/", "/soap", "/hub"];
        let root =
            ends.into_iter().fold(&*text, |text, end| text.strip_suffix(end).unwrap_or(text));
        // `http://hub` ends so too.
        let root = if root.ends_with(":/") { text.trim_end_matches('/') } else { root };
        let own = format!("{root}/hub").parse().unwrap_or_else(|_| url.clone());
        let peer = Peer::stranger("hub", &own, key, Duration::ZERO);
        Self { peer, team: team.unwrap_or(ANY_TEAM).into() }
    }

    /// One that sends each request again while the hub is out of reach, for so long.
    #[must_use]
    pub fn patient(&self, patience: Duration) -> Self {
        Self { peer: self.peer.with_patience(patience), team: self.team.clone() }
    }

    async fn post(&self, path: &str, body: Vec<u8>) -> Outcome<bytes::Bytes> {
        self.peer.http(&self.team, Method::POST, &format!("/api/{path}"), body).await
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        operation: &str,
        input: &impl Serialize,
    ) -> Outcome<T> {
        let input = serde_json::to_vec(input).map_err(ServiceError::of)?;
        parsed(&self.post(operation, input).await?)
    }

    /// Calls an operation whose answer is empty.
    pub async fn tell(&self, operation: &str, input: &impl Serialize) -> Outcome<()> {
        self.call::<Empty>(operation, input).await.map(drop)
    }

    pub async fn piece(&self, id: &str, wait: u32) -> Outcome<Piece> {
        self.call("getResult", &PieceQuery { piece: id.into(), wait: Some(wait) }).await
    }

    /// Sends what the hub lacks of an environment, and gives the bytes that travelled.
    pub async fn upload(&self, from: &Snapshots, id: &Locator) -> Outcome<usize> {
        let mut sent = 0;
        // The first round brings the list of chunks, and the second the chunks.
        for _ in 0..2 {
            let missing: Chunks =
                self.call("getMissingChunks", &Artifact { id: id.0.clone() }).await?;
            let missing: Vec<Locator> = missing.chunk.into_iter().map(Locator).collect();
            let mut rest = &missing[..];
            while !rest.is_empty() {
                let (from, next) = (from.clone(), rest[..rest.len().min(ASKED)].to_vec());
                let bundle = blocking(move || Ok(from.bundle(&next)?)).await?;
                sent += bundle.len();
                rest = after(rest, parsed(&self.post("chunks", bundle).await?)?)?;
            }
        }
        Ok(sent)
    }

    /// Fetches what `to` lacks of an environment, and gives the bytes that travelled.
    pub async fn download(&self, to: &Snapshots, id: &Locator) -> Outcome<usize> {
        let mut received = 0;
        for _ in 0..2 {
            let (own, wanted) = (to.clone(), id.clone());
            let missing = blocking(move || Ok(own.missing(&wanted)?)).await?;
            let mut rest = &missing[..];
            while !rest.is_empty() {
                let chunk = rest.iter().take(ASKED).map(|chunk| chunk.0.clone()).collect();
                let asked = serde_json::to_vec(&Chunks { chunk }).map_err(ServiceError::of)?;
                let (to, bundle) =
                    (to.clone(), self.post(&format!("environments/{id}"), asked).await?);
                received += bundle.len();
                rest = after(rest, blocking(move || Ok(to.receive(&bundle)?)).await?)?;
            }
        }
        Ok(received)
    }
}

fn parsed<T: DeserializeOwned>(answer: &[u8]) -> Outcome<T> {
    serde_json::from_slice(answer).map_err(|error| {
        ServiceError::of(format!("this server is no hub of this version: {error}"))
    })
}

fn after(chunks: &[Locator], moved: usize) -> Outcome<&[Locator]> {
    let rest = chunks.get(moved..).filter(|_| moved > 0);
    rest.ok_or_else(|| ServiceError::of("a bundle did not hold the chunks that were asked for"))
}
