//! What a media type says of a body.

/// The type and the subtype, in lower case.
pub(crate) fn essence(media: &str) -> String {
    media.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// Whether it is one JSON value, and not a series of them.
pub fn is_json(media: &str) -> bool {
    const SERIES: [&str; 5] = ["ndjson", "jsonl", "json-seq", "json-stream", "stream+json"];
    let own = essence(media);
    own.contains("json") && !SERIES.iter().any(|series| own.contains(series))
}

/// The names of Office's zipped formats hold the word too.
pub fn is_xml(media: &str) -> bool {
    let own = essence(media);
    own.ends_with("/xml") || own.ends_with("+xml")
}
