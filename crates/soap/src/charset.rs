//! The text of an XML document, by the order of RFC 7303: byte-order mark, HTTP charset,
//! XML declaration.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::XmlError;

/// A parameter of a `Content-Type` header, without its quotes.
pub fn parameter<'a>(content_type: &'a str, name: &str) -> Option<&'a str> {
    let mut quoted = false;
    let separates = move |c: char| {
        quoted ^= c == '"';
        c == ';' && !quoted
    };
    content_type.split(separates).skip(1).find_map(|part| {
        let (key, value) = part.split_once('=')?;
        key.trim().eq_ignore_ascii_case(name).then(|| value.trim().trim_matches('"'))
    })
}

pub fn decode<'a>(bytes: &'a [u8], content_type: Option<&str>) -> Result<Cow<'a, str>, XmlError> {
    let named = match content_type.and_then(|header| parameter(header, "charset")) {
        // Without a mark, the first character shows the byte order (XML 1.0, appendix F).
        _ if bytes.starts_with(b"<\0") => Ok(UTF_16LE),
        _ if bytes.starts_with(b"\0<") => Ok(UTF_16BE),
        Some(label) => Encoding::for_label(label.as_bytes()).ok_or(label),
        // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
        None => declared(bytes).map_or(Ok(UTF_8), |label| {
            Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding).ok_or(label)
        }),
    };
    let encoding = named.map_err(|label| XmlError::new(1, format!("unknown charset `{label}`")))?;
    match encoding.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, encoding, true) => Err(XmlError::new(
            text.split('\u{FFFD}').next().unwrap_or_default().matches('\n').count() + 1,
            format!("the bytes are not valid {}", encoding.name()),
        )),
    }
}

fn declared(bytes: &[u8]) -> Option<&str> {
    let rest = bytes.trim_ascii_start().strip_prefix(b"<?xml")?;
    let declaration = str::from_utf8(&rest[..rest.iter().position(|&b| b == b'>')?]).ok()?;
    declaration.split_once("encoding")?.1.split(['"', '\'']).nth(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mark_beats_the_header_which_beats_the_declaration() {
        let latin = b"<?xml version='1.0' encoding='ISO-8859-1'?><a>\xe9</a>";
        assert!(decode(latin, Some("text/xml")).unwrap().contains('é'));
        assert!(decode(latin, Some("text/xml; Charset=\"utf-8\"")).is_err());
        let marked = b"\xff\xfe<\0a\0/\0>\0";
        assert_eq!(decode(marked, Some("text/xml; charset=utf-8")).unwrap(), "<a/>");
    }

    #[test]
    fn a_quoted_parameter_may_hold_a_semicolon() {
        let header = r#"application/soap+xml; action="urn:a;b"; charset=utf-8"#;
        assert_eq!(parameter(header, "action"), Some("urn:a;b"));
    }
}
