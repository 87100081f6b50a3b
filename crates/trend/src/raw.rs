//! [`Recording`]: the raw results of one stage, at one commit, on one host.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use soapstone_source::{Document, Location, Place, Problems};

use crate::foreign;

/// The version of a recording's JSON.
pub const FORMAT: u32 = 1;

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Recording {
    pub format: u32,
    pub commit: String,
    pub subject: String,
    /// How many commits lead up to it, so that commits have an order without their repository.
    pub position: Option<u64>,
    /// Seconds since 1970, like `time`.
    pub committed: Option<u64>,
    pub branch: Option<String>,
    /// The address of the commit's page.
    pub link: Option<String>,
    pub host: String,
    pub stage: String,
    /// When it was measured.
    pub time: Option<u64>,
    pub measurements: Vec<Measurement>,
}

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Measurement {
    /// The benchmark.
    pub name: String,
    /// With this, it is one service's own share of the benchmark.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<String>,
    /// Changes when the benchmark itself does. Figures of two versions are never compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// In seconds, without set-up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_time: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_time: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throughput: Option<f64>,
    /// Of the throughput.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
}

/// Reads our own recordings, or another benchmark's CSV or JSON. A file that names no commit is
/// taken for one, by its own name.
pub fn recordings(document: &Document) -> Result<Vec<Recording>, Problems> {
    let (text, file) = (document.text()?, document.location.name());
    let text = text.trim_start_matches('\u{FEFF}');
    if !text.trim_start().starts_with(['{', '[']) {
        return foreign::csv(text, file);
    }
    let mut found = Vec::new();
    let mut others = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
        let value = value.map_err(|error| {
            Place::new(file.clone(), error.line()).error(format!("this is not JSON: {error}"))
        })?;
        let values = match value {
            Value::Array(values) => values,
            value => vec![value],
        };
        for value in values {
            match value["format"].as_u64().filter(|_| value["commit"].is_string()) {
                Some(format) => found.push(own(value, format, &Place::new(file.clone(), 0))?),
                None => others.push(value),
            }
        }
    }
    if !others.is_empty() || found.is_empty() {
        found.extend(foreign::json(&others, file)?);
    }
    Ok(found)
}

fn own(value: Value, format: u64, place: &Place) -> Result<Recording, Problems> {
    if format > u64::from(FORMAT) {
        let message = format!("these results have the format {format}, from a later Soapstone");
        return Err(place.error(message).into());
    }
    let wrong = |error| place.error(format!("these results are damaged: {error}")).into();
    serde_json::from_value(value).map_err(wrong)
}

/// What a benchmark wrote, whichever commit it is for.
pub fn measurements(file: &str, bytes: &[u8]) -> Result<Vec<Measurement>, String> {
    let location = Location::File(file.into());
    let read = recordings(&Document { location, bytes: bytes.into(), content_type: None });
    let read = read.map_err(|problems| problems.to_string().trim_end().to_owned())?;
    Ok(read.into_iter().flat_map(|recording| recording.measurements).collect())
}

/// New measurements take the place of the old ones of their commit, benchmark, host and stage.
pub fn merge(mut old: Vec<Recording>, new: Vec<Recording>) -> Vec<Recording> {
    let key = |recording: &Recording, name: &str| {
        [&recording.host, &recording.stage, &recording.commit, name].map(String::from)
    };
    let keys = new.iter().flat_map(|one| one.measurements.iter().map(|own| key(one, &own.name)));
    let replaced: HashSet<_> = keys.collect();
    for recording in &mut old {
        let mut measurements = std::mem::take(&mut recording.measurements);
        measurements.retain(|one| !replaced.contains(&key(recording, &one.name)));
        recording.measurements = measurements;
    }
    old.into_iter().chain(new).filter(|one| !one.measurements.is_empty()).collect()
}
