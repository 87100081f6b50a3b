//! A tenant's raw performance results, from which the portal draws trends.

use http::Method;
use serde_json::json;
use soapstone_host::{Request, Response, blocking, json};
use soapstone_protocol::{Outcome, ServiceError, Trouble};
use soapstone_source::{Document, Location};
use soapstone_store::Store;
use soapstone_trend::{Recording, merge, recordings};

use crate::Served;

const KEY: &str = "results";
/// They never expire, and each page of trends reads them all.
const MOST_BYTES: usize = 16 << 20;

pub(crate) fn kept(store: &Store) -> Outcome<Vec<Recording>> {
    Ok(store.load(KEY)?.pop().unwrap_or_default())
}

fn add(store: &Store, bytes: Vec<u8>) -> Outcome<usize> {
    let check = |size: usize| match size > MOST_BYTES {
        true => Err(Trouble::TooLarge.because("a tenant's results may take 16 MiB")),
        false => Ok(()),
    };
    check(bytes.len())?;
    let document = Document { location: Location::File(KEY.into()), bytes, content_type: None };
    let new = recordings(&document).map_err(|wrong| ServiceError::input(wrong.to_string()))?;
    let all = merge(kept(store)?, new);
    check(serde_json::to_vec(&all).map_err(ServiceError::of)?.len())?;
    store.save_for_ever(KEY, &all)?;
    Ok(all.len())
}

impl Served {
    /// Adds the request's results, or removes all.
    pub(crate) async fn change_results(
        &self,
        store: Store,
        request: &Request,
    ) -> Outcome<Response> {
        let _in_turn = self.recording.lock().await;
        let (own, bytes) = (store.clone(), request.body().to_vec());
        let count = match *request.method() {
            Method::DELETE => store.forget(KEY).map(|()| 0)?,
            _ => blocking(move || add(&own, bytes)).await?,
        };
        store.flush().await?;
        Ok(json(&json!({"recordings": count})))
    }
}
