//! `multipart/related` messages (RFC 2387), as MTOM and SOAP with Attachments use them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use memchr::memmem;
use soapstone_openapi::decoded;
use soapstone_soap::{Element, Tree, parameter};

const XOP: &str = "http://www.w3.org/2004/08/xop/include";
const MOST_PARTS: usize = 10_000;
const ROOT: &str = "root@soapstone";

#[derive(Debug, Clone, Default)]
pub struct Part {
    /// Its Content-ID, without the angle brackets.
    pub id: String,
    pub media: String,
    /// A slice of the message, unless it had a transfer encoding.
    pub content: Bytes,
}

pub(crate) fn is_multipart(content_type: &str) -> bool {
    content_type.trim_start().get(..10).is_some_and(|top| top.eq_ignore_ascii_case("multipart/"))
}

fn bare(id: &str) -> &str {
    id.trim().trim_start_matches('<').trim_end_matches('>')
}

fn quoted_printable(text: &[u8]) -> Vec<u8> {
    let mut pieces = text.split(|&byte| byte == b'=');
    let mut out = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let byte =
            piece.get(..2).and_then(|hex| u8::from_str_radix(str::from_utf8(hex).ok()?, 16).ok());
        out.extend(byte);
        out.extend(
            byte.map(|_| &piece[2..])
                .or(piece.strip_prefix(b"\r\n"))
                .or(piece.strip_prefix(b"\n"))
                .unwrap_or(piece),
        );
    }
    out
}

fn part(bytes: Bytes) -> Result<Part, String> {
    let mut lines = bytes.split_inclusive(|&byte| byte == b'\n');
    let is_blank = |line: &&[u8]| matches!(*line, b"\n" | b"\r\n");
    let end: usize = lines.clone().take_while(|line| !is_blank(line)).map(<[u8]>::len).sum();
    // A part with no content need have no empty line after its headers (RFC 2046, 5.1.1).
    let start = end + lines.find(is_blank).map_or(0, <[u8]>::len);
    let mut head = [&bytes[..end], b"\r\n"].concat();
    // A folded header goes on in the next line.
    let folds: Vec<usize> = (1..head.len())
        .filter(|&at| head[at - 1] == b'\n' && matches!(head[at], b' ' | b'\t'))
        .collect();
    folds.into_iter().for_each(|at| {
        head[at.saturating_sub(2)..at]
            .iter_mut()
            .filter(|byte| byte.is_ascii_whitespace())
            .for_each(|byte| *byte = b' ')
    });
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let Ok(httparse::Status::Complete((_, headers))) = httparse::parse_headers(&head, &mut headers)
    else {
        return Err("the headers of a part cannot be read".into());
    };
    let header = |name: &str| {
        headers
            .iter()
            .find(|header| header.name.eq_ignore_ascii_case(name))
            .map(|header| String::from_utf8_lossy(header.value).into_owned())
    };
    let (content, id) = (
        bytes.slice(start..),
        header("content-id").or(header("content-location")).unwrap_or_default(),
    );
    let content =
        match &*header("content-transfer-encoding").unwrap_or_default().to_ascii_lowercase() {
            "base64" => {
                let text: Vec<u8> =
                    content.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
                BASE64_STANDARD
                    .decode(text)
                    .map_err(|error| format!("the part {id} is not Base64: {error}"))?
                    .into()
            }
            "quoted-printable" => quoted_printable(&content).into(),
            _ => content,
        };
    Ok(Part { id: bare(&id).into(), media: header("content-type").unwrap_or_default(), content })
}

/// The root part, and the others.
pub(crate) fn split(body: &Bytes, content_type: &str) -> Result<(Part, Vec<Part>), String> {
    let boundary = format!(
        "--{}",
        parameter(content_type, "boundary").ok_or("its Content-Type names no boundary")?
    );
    let (mut parts, mut start, mut is_closed) = (Vec::new(), None, false);
    for at in memmem::find_iter(body, &boundary).filter(|&at| at == 0 || body[at - 1] == b'\n') {
        let rest = &body[at + boundary.len()..];
        let line = rest
            .iter()
            .position(|byte| !matches!(byte, b' ' | b'\t' | b'\r'))
            .filter(|&end| rest[end] == b'\n');
        is_closed = rest.starts_with(b"--");
        if line.is_none() && !is_closed {
            continue;
        }
        if let Some(start) = start {
            let end = at - if body[..at].ends_with(b"\r\n") { 2 } else { 1 };
            parts.push(part(body.slice(start..end.max(start)))?);
        }
        start = line.map(|end| at + boundary.len() + end + 1);
        if is_closed || parts.len() > MOST_PARTS {
            break;
        }
    }
    if !is_closed || parts.is_empty() {
        return Err(if parts.len() > MOST_PARTS {
            format!("it has over {MOST_PARTS} parts")
        } else {
            "it has no closing boundary after its parts".into()
        });
    }
    let root = match parameter(content_type, "start").map(bare) {
        Some(start) => parts
            .iter()
            .position(|part| part.id == start)
            .ok_or_else(|| format!("no part has the id of its start, {start}"))?,
        None => 0,
    };
    Ok((parts.remove(root), parts))
}

/// The document with each `xop:Include` replaced by the Base64 of its part, or `None` if it has none.
/// Of each part it takes the first `most` bytes.
pub(crate) fn inline(
    tree: &Tree<'_>,
    parts: &[Part],
    most: usize,
    limit: usize,
) -> Result<Option<String>, String> {
    let (text, mut out, mut copied) = (tree.text(), String::new(), 0);
    let by_id: std::collections::HashMap<&str, &Part> =
        parts.iter().map(|part| (&*part.id, part)).collect();
    let is_include = |element: &Element<'_>| element.is(XOP, "Include");
    for include in tree.root().descendants().filter(is_include) {
        let href = include.attribute("href").unwrap_or_default().trim();
        // RFC 2392: only the URL is percent-encoded, and not the header.
        let found = href
            .get(..4)
            .filter(|scheme| scheme.eq_ignore_ascii_case("cid:"))
            .and_then(|_| by_id.get(&*decoded(&href[4..])));
        let content =
            &found.ok_or_else(|| format!("no part has the id that `{href}` names"))?.content;
        let content = &content[..content.len().min(most)];
        if out.len() + content.len() > limit.saturating_mul(2) {
            return Err(format!(
                "its parts are included so often that it is past the limit `message` of {limit} bytes"
            ));
        }
        out.reserve_exact(if copied == 0 { text.len() + content.len().div_ceil(3) * 4 } else { 0 });
        out.push_str(text.get(copied..include.range().start).unwrap_or_default());
        BASE64_STANDARD.encode_string(content, &mut out);
        copied = copied.max(include.range().end);
    }
    Ok((copied > 0).then(|| out + &text[copied..]))
}

/// Moves each of these Base64 texts, where it is an element's whole content, into a part.
pub(crate) fn extract<'t>(
    envelope: &mut String,
    texts: impl Iterator<Item = &'t str>,
) -> Vec<Part> {
    let mut parts = Vec::new();
    for text in texts.filter(|text| !text.is_empty()) {
        let is_whole = |&at: &usize| {
            envelope[..at].ends_with('>') && envelope[at + text.len()..].starts_with("</")
        };
        let found = memmem::find_iter(envelope.as_bytes(), text).find(is_whole);
        if let Some((at, content)) =
            found.and_then(|at| Some((at, BASE64_STANDARD.decode(text).ok()?)))
        {
            let id = format!("{}@soapstone", parts.len() + 1);
            envelope.replace_range(
                at..at + text.len(),
                &format!(r#"<xop:Include xmlns:xop="{XOP}" href="cid:{id}"/>"#),
            );
            parts.push(Part {
                id,
                media: "application/octet-stream".into(),
                content: content.into(),
            });
        }
    }
    parts
}

/// Gives the message's `Content-Type` and its body. `media` is that of the envelope alone, and
/// `unique` is in no part.
pub(crate) fn join(
    envelope: Bytes,
    media: &str,
    parts: &[Part],
    is_mtom: bool,
    unique: &str,
) -> (String, Vec<u8>) {
    let (plain, charset) = (
        media.split(';').next().unwrap_or_default(),
        parameter(media, "charset").unwrap_or("utf-8"),
    );
    let action = parameter(media, "action")
        .map_or(String::new(), |action| format!(r#"; action="{action}""#));
    let (own, outer) = match is_mtom {
        true => (
            format!(r#"application/xop+xml; charset={charset}; type="{plain}""#),
            format!(r#""application/xop+xml"; start-info="{plain}""#),
        ),
        false => (media.to_owned(), format!("\"{plain}\"")),
    };
    let (root, mut body) = (Part { id: ROOT.into(), media: own, content: envelope }, Vec::new());
    let all = || std::iter::once(&root).chain(parts);
    body.reserve_exact(
        all().map(|part| part.content.len() + part.media.len() + part.id.len() + 200).sum(),
    );
    for Part { id, media, content } in all() {
        body.extend(format!("--{unique}\r\nContent-Type: {media}\r\nContent-Transfer-Encoding: binary\r\nContent-ID: <{id}>\r\n\r\n").bytes());
        body.extend_from_slice(content);
        body.extend(b"\r\n");
    }
    body.extend(format!("--{unique}--\r\n").bytes());
    (
        format!(
            r#"multipart/related; type={outer}; start="<{ROOT}>"; boundary="{unique}"{action}"#
        ),
        body,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_are_found_whatever_their_line_ends_order_and_encoding() {
        let body = "preamble\n--b \nContent-ID: <a%b>\nContent-Transfer-Encoding: BASE64\n\naG\nk=\n--b\r\n\r\n--bx\r\n--b\r\n\
                    content-id: r\r\nContent-Type: text/xml;\r\n\tcharset=x\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n<a=\r\n b=3D'1'/>\r\n--b--";
        let (root, parts) =
            split(&body.into(), "multipart/related; boundary=b; start=\"<r>\"").unwrap();
        assert_eq!(
            (&root.content[..], parameter(&root.media, "charset")),
            (&b"<a b='1'/>"[..], Some("x"))
        );
        assert_eq!([&parts[0].content[..], &parts[1].content[..]], [&b"hi"[..], b"--bx"]);
        let xml = format!("<a><Include xmlns='{XOP}' href='cid:a%25b'/></a>");
        assert_eq!(
            inline(&Tree::parse(&xml, 9).unwrap(), &parts, 99, 99),
            Ok(Some("<a>aGk=</a>".into()))
        );
        assert!(
            split(&body.replace("--b--", "").into(), "multipart/related; boundary=b")
                .unwrap_err()
                .contains("closing")
        );
    }

    #[test]
    fn content_that_starts_with_a_blank_is_no_folded_header() {
        let body = "--b\n\n <a/>\n--b\nContent-ID: <c>\n\n\td\n--b--";
        let (root, parts) = split(&body.into(), "multipart/related; boundary=b").unwrap();
        assert_eq!([&root.content[..], &parts[0].content[..]], [&b" <a/>"[..], b"\td"]);
        assert_eq!(parts[0].id, "c");
    }
}
