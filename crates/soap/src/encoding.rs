//! SOAP encoding: values that are written once and referred to.

use crate::Envelope;

/// The envelope's text with each reference replaced by its value, or `None` if it has none. The error
/// is a reference that leads nowhere, or a result of over `limit` bytes.
pub fn inline_references(
    _envelope: Envelope<'_>,
    _text: &str,
    _limit: usize,
) -> Result<Option<String>, String> {
    Ok(None)
}
