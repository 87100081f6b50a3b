//! [`Fault`]: a SOAP fault, read and written the same way for both versions.

use std::borrow::Cow;
use std::{fmt, iter};

use crate::{Element, Version, escaped};

pub struct Fault<'t> {
    pub element: Element<'t>,
    /// The elements that hold the code and then its subcodes.
    pub codes: Vec<Element<'t>>,
    pub reason: Option<Cow<'t, str>>,
    pub detail: Option<Element<'t>>,
}

impl<'t> Fault<'t> {
    pub(crate) fn read(element: Element<'t>, version: Version) -> Self {
        // Stacks disagree on whether a fault's children are qualified.
        let child =
            |parent: Element<'t>, local: &str| parent.children().find(|c| c.local() == local);
        let (codes, reason, detail): (Vec<Element<'t>>, _, _) = match version {
            Version::Soap11 => (
                child(element, "faultcode").into_iter().collect(),
                child(element, "faultstring"),
                child(element, "detail"),
            ),
            Version::Soap12 => (
                iter::successors(child(element, "Code"), |&code| child(code, "Subcode"))
                    .filter_map(|code| child(code, "Value"))
                    .collect(),
                child(element, "Reason").and_then(|reason| child(reason, "Text")),
                child(element, "Detail"),
            ),
        };
        Self { element, codes, reason: reason.map(Element::text), detail }
    }

    /// Whether the code, or one of its subcodes, is `expected`.
    pub fn has_code(&self, expected: &str) -> bool {
        self.codes.iter().any(|code| same_code(expected, &code.text()))
            || same_code(expected, &self.code())
    }

    /// Whether a code or subcode of that name is in this namespace.
    pub fn has_code_in(&self, namespace: &str, expected: &str) -> bool {
        self.codes.iter().any(|code| {
            code.resolve(code.text().trim())
                .is_some_and(|(found, local)| found == namespace && same_code(expected, local))
        })
    }

    /// The code and its subcodes without prefixes, joined by dots as SOAP 1.1 does.
    pub fn code(&self) -> String {
        self.codes
            .iter()
            .map(|code| unprefixed(&code.text()).to_owned())
            .collect::<Vec<_>>()
            .join(".")
    }
}

impl fmt::Display for Fault<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code(), self.reason.as_deref().unwrap_or_default().trim())
    }
}

fn unprefixed(code: &str) -> &str {
    code.trim().rsplit(':').next().unwrap_or_default()
}

/// A code's dotted parts, with the SOAP 1.2 names in their SOAP 1.1 spelling.
fn parts(code: &str) -> impl Iterator<Item = &str> {
    unprefixed(code).split('.').map(|part| match part {
        "Sender" => "Client",
        "Receiver" => "Server",
        part => part,
    })
}

/// Whether `actual` is the code `expected`, or a dotted refinement of it.
pub fn same_code(expected: &str, actual: &str) -> bool {
    let mut actual = parts(actual);
    parts(expected).all(|part| actual.next() == Some(part))
}

/// Writes a `Fault` element for [`Version::wrap`], and gives the HTTP status that goes with it.
/// `detail` is XML.
pub fn write_fault(version: Version, code: &str, reason: &str, detail: &str) -> (u16, String) {
    let mut codes: Vec<String> = parts(code).map(escaped).collect();
    if !matches!(&*codes[0], "Client" | "Server" | "MustUnderstand" | "VersionMismatch") {
        codes.insert(0, "Server".into());
    }
    let reason = escaped(reason);
    let within = |tag: &str| match detail {
        "" => String::new(),
        _ => format!("<{tag}>{detail}</{tag}>"),
    };
    let (status, content) = match version {
        Version::Soap11 => {
            let (code, detail) = (codes.join("."), within("detail"));
            let code = format!("<faultcode>soap:{code}</faultcode>");
            (500, format!("{code}<faultstring>{reason}</faultstring>{detail}"))
        }
        Version::Soap12 => {
            let (status, top) = match &*codes[0] {
                "Client" => (400, "Sender"),
                "Server" => (500, "Receiver"),
                other => (500, other),
            };
            let subcodes = codes[1..].iter().rfold(String::new(), |inner, code| {
                format!("<soap:Subcode><soap:Value>{code}</soap:Value>{inner}</soap:Subcode>")
            });
            let code =
                format!("<soap:Code><soap:Value>soap:{top}</soap:Value>{subcodes}</soap:Code>");
            let text = format!(r#"<soap:Text xml:lang="en">{reason}</soap:Text>"#);
            (status, format!("{code}<soap:Reason>{text}</soap:Reason>{}", within("soap:Detail")))
        }
    };
    (status, format!("<soap:Fault>{content}</soap:Fault>"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Envelope, Tree};

    #[test]
    fn a_written_fault_reads_back_in_both_versions() {
        for (version, status) in [(Version::Soap11, 500), (Version::Soap12, 400)] {
            let written = write_fault(version, "Client.Funds", "1 < 2", "<why/>");
            assert_eq!(written.0, status);
            let text = version.wrap("", &written.1);
            let tree = Tree::parse(&text, 9).unwrap();
            let fault = Envelope::of(&tree).unwrap().fault().unwrap();
            for code in ["Client", "soap:Sender", "Client.Funds"] {
                assert!(fault.has_code(code), "{code} in {text}");
            }
            assert!(!fault.has_code("Server") && !fault.has_code("Client.Fun"));
            assert_eq!(fault.reason.as_deref(), Some("1 < 2"));
            assert!(fault.detail.unwrap().child("", "why").is_some());
        }
    }
}
