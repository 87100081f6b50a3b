//! A tenant's raw performance results, from which the portal draws trends.

use http::Method;
use serde_json::json;
use soapstone_host::{Request, Response, blocking, json};
use soapstone_protocol::{Outcome, ServiceError, Trouble};
use soapstone_source::{Document, Location};
use soapstone_store::{Backend, Store};
use soapstone_trend::{Recording, merge, recordings};

use crate::Served;

const KEY: &str = "results";
/// They never expire, and each page of trends reads them all.
const MOST_BYTES: usize = 16 << 20;

pub(crate) fn kept(store: &Store) -> Outcome<Vec<Recording>> {
    Ok(store.load(KEY)?.pop().unwrap_or_default())
}

fn add(old: Vec<Recording>, bytes: Vec<u8>) -> Outcome<Vec<Recording>> {
    let check = |size: usize| match size > MOST_BYTES {
        true => Err(Trouble::TooLarge.because("a tenant's results may take 16 MiB")),
        false => Ok(()),
    };
    check(bytes.len())?;
    let document = Document { location: Location::File(KEY.into()), bytes, content_type: None };
    let new = recordings(&document).map_err(|wrong| ServiceError::input(wrong.to_string()))?;
    let all = merge(old, new);
    check(serde_json::to_vec(&all).map_err(ServiceError::of)?.len())?;
    Ok(all)
}

impl Served {
    /// Adds the request's results, or removes all.
    pub(crate) async fn change_results(
        &self,
        backend: Backend,
        request: &Request,
    ) -> Outcome<Response> {
        let _in_turn = self.recording.lock().await;
        let merged = async |old: Option<Vec<Recording>>| {
            let bytes = request.body().to_vec();
            blocking(move || add(old.unwrap_or_default(), bytes)).await.map(Some)
        };
        let count = match *request.method() {
            Method::DELETE => backend.lasting().remove(KEY).await.map(|()| 0)?,
            _ => backend.lasting().try_change(KEY, merged).await?.map_or(0, |all| all.len()),
        };
        Ok(json(&json!({"recordings": count})))
    }
}
