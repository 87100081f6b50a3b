//! [`Link`]: a worker's way to a coordinator, and [`Door`], the other end of it for `matrix run`.

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{Method, Uri};
use soapstone_host::{Caller, Host, Peer, Request, Response, Service, Station, whole};
use soapstone_protocol::{Outcome, ServiceError, Trouble, Uuid};

use crate::desk::{Desk, lost};
use crate::protocol::{Answer, Call, Listing, frame, unframe};

/// A server with keys goes by the key.
const TENANT: &str = "local";

#[derive(Clone)]
pub enum Link {
    Local(Rc<Desk>),
    Remote(Peer),
}

impl Listing {
    pub fn response(&self) -> Outcome<Response> {
        frame(self, &[]).map(response)
    }
}

pub fn response(answer: Bytes) -> Response {
    whole("application/octet-stream", answer)
}

impl Link {
    /// `patience` is how long the coordinator may be out of reach.
    pub fn to(url: &Uri, key: Option<String>, patience: Duration) -> Self {
        Self::Remote(Peer::stranger("coordinator", url, key, patience))
    }

    /// One that tries each call only once.
    pub(crate) fn hasty(&self) -> Self {
        match self {
            Self::Remote(peer) => Self::Remote(peer.with_patience(Duration::ZERO)),
            local => local.clone(),
        }
    }

    pub(crate) async fn runs(&self) -> Outcome<Listing> {
        let Self::Remote(peer) = self else {
            return Ok(Listing { runs: vec![Uuid::nil()], is_last: true });
        };
        let listing = peer.http(TENANT, Method::GET, "/api/matrix", "").await;
        let listing = listing.map_err(|error| match error.trouble {
            Trouble::NotFound => {
                ServiceError::input("this is no Gateway, and no `matrix run --listen`")
            }
            _ => error,
        })?;
        unframe(&listing).map(|(listing, _)| listing)
    }

    pub(crate) async fn call(
        &self,
        run: Uuid,
        call: &Call,
        bytes: &[u8],
    ) -> Outcome<(Answer, Bytes)> {
        let call = frame(call, bytes)?;
        unframe(&match self {
            Self::Local(desk) => desk.answer(&call).await?,
            Self::Remote(peer) => {
                peer.http(TENANT, Method::POST, &format!("/api/matrix/{run}"), call).await?
            }
        })
    }
}

/// Lets workers in to one run.
pub struct Door {
    station: Rc<Station>,
    desk: Rc<Desk>,
    run: Uuid,
}

impl Door {
    pub fn open(host: &Rc<Host>, desk: Rc<Desk>) -> Outcome<Rc<Self>> {
        Ok(Rc::new(Self {
            station: Station::open(host, "matrix", true)?,
            desk,
            run: Uuid::now_v7(),
        }))
    }
}

#[async_trait(?Send)]
impl Service for Door {
    fn station(&self) -> &Rc<Station> {
        &self.station
    }

    async fn soap(self: Rc<Self>, call: soapstone_host::Call) -> Outcome<String> {
        self.station.not_provided(&call)
    }

    async fn http(
        self: Rc<Self>,
        _: Caller,
        path: &[&str],
        request: &Request,
    ) -> Outcome<Response> {
        match (request.method(), path) {
            (&Method::GET, ["api", "matrix"]) => {
                Listing { runs: vec![self.run], is_last: true }.response()
            }
            (&Method::POST, ["api", "matrix", run]) if run.parse() == Ok(self.run) => {
                self.desk.answer(request.body()).await.map(response)
            }
            // The worker was in a run that was killed, and this one goes on with it.
            (&Method::POST, ["api", "matrix", _]) => lost().map(response),
            _ => Err(Trouble::NotFound.because("this address is for `soapstone matrix worker`")),
        }
    }
}
