//! [`Location`]: a file's path or an HTTP address, and references relative to it.

use std::fmt;
use std::net::IpAddr;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use http::Uri;
use url::Url;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Location {
    File(PathBuf),
    Url(Url),
}

impl Location {
    /// Reads what a user typed: an `http`, `https` or `file` URL, or else a path.
    pub fn parse(text: &str) -> Self {
        match Url::parse(text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Self::Url(url),
            Ok(url) if url.scheme() == "file" => {
                Self::File(url.to_file_path().unwrap_or_else(|()| url.path().into()))
            }
            // What was meant for a URL is shown in an error, and so it loses its credentials.
            _ if let Some((scheme, rest)) = text.split_once("://")
                && let Some((_, host)) = rest.rsplit_once('@') =>
            {
                Self::File(format!("{scheme}://***@{host}").into())
            }
            _ => Self::File(tidy(Path::new(text))),
        }
    }

    /// Resolves a path or URL that this document holds.
    pub fn join(&self, reference: &str) -> Result<Self, String> {
        let reference = reference.trim().replace('\\', "/");
        match (self, Self::parse(&reference)) {
            (Self::Url(base), _) => match base.join(&reference) {
                Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Self::Url(url)),
                Ok(_) => Err("a document from the network may only refer to http or https".into()),
                Err(error) => Err(error.to_string()),
            },
            (Self::File(base), Self::File(path)) => {
                Ok(Self::File(tidy(&base.parent().unwrap_or(base).join(path))))
            }
            (Self::File(_), url) => Ok(url),
        }
    }

    /// Like [`join`](Self::join), for a URI reference, in which `%20` is a space.
    pub fn join_uri(&self, reference: &str) -> Result<Self, String> {
        match self {
            Self::File(_) if Url::parse(reference).is_err() => {
                self.join(&percent_encoding::percent_decode_str(reference).decode_utf8_lossy())
            }
            _ => self.join(reference),
        }
    }

    /// The name that it has among uploaded files, whichever system it is from.
    pub fn key(&self) -> String {
        self.to_string().replace('\\', "/")
    }

    /// The name that a [`Place`](crate::Place) shows.
    pub fn name(&self) -> Arc<str> {
        self.to_string().into()
    }
}

/// Whether a host, as a URL writes it, is this computer itself.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

/// Reads an address that a user gave.
pub fn endpoint(text: &str) -> Result<Uri, String> {
    let uri: Uri = text.trim().parse().map_err(|error| format!("it is not a URL: {error}"))?;
    match (uri.scheme_str(), uri.authority()) {
        (Some("http" | "https"), Some(authority)) if authority.as_str().contains('@') => {
            Err("it holds a user name; give credentials with `auth` (--basic)".into())
        }
        (Some("http" | "https"), Some(authority)) => {
            let port = authority.as_str().strip_prefix(authority.host()).unwrap_or_default();
            match port.is_empty() || authority.port().is_some() {
                true => Ok(uri),
                false => Err("its port is not a number up to 65535".into()),
            }
        }
        _ => Err("it does not start with http:// or https://".into()),
    }
}

/// Removes `.` and `dir/..`, so that a document in an import cycle has one name.
fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidied.file_name().is_some() => drop(tidied.pop()),
            part => tidied.push(part),
        }
    }
    tidied
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => match path.to_string_lossy() {
                // Reports read the same on every system. Only a verbatim path needs its backslashes.
                path if cfg!(windows) && !path.starts_with(r"\\?\") => {
                    path.replace('\\', "/").fmt(f)
                }
                path => path.fmt(f),
            },
            Self::Url(url) => {
                let mut shown = url.clone();
                let masked = match (url.password(), url.username()) {
                    (Some(_), _) => shown.set_password(Some("***")),
                    (None, "") => Ok(()),
                    // A name alone is often a token.
                    (None, _) => shown.set_username("***"),
                };
                masked.map_err(|()| fmt::Error)?;
                shown.fmt(f)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn join(base: &str, reference: &str) -> Result<Location, String> {
        Location::parse(base).join_uri(reference)
    }

    #[test]
    fn references_resolve_against_the_importing_document() {
        assert_eq!(join("a/b/s.wsdl", "../t%201.xsd"), Ok(Location::parse("a/t 1.xsd")));
        assert_eq!(join("../s.wsdl", r"..\x\t.xsd"), Ok(Location::parse("../../x/t.xsd")));
        assert_eq!(join("http://h/a/s?wsdl", "?xsd=1"), Ok(Location::parse("http://h/a/s?xsd=1")));
    }

    #[cfg(windows)]
    #[test]
    fn a_windows_path_is_shown_with_slashes() {
        for path in [r"C:\a\s.wsdl", "file:///C:/a/s.wsdl"] {
            assert_eq!(join(path, r"..\b\t.xsd").unwrap().to_string(), "C:/b/t.xsd");
        }
        assert_eq!(Location::parse(r"\\?\C:\a").to_string(), r"\\?\C:\a");
    }

    #[test]
    fn a_remote_document_cannot_name_a_local_file() {
        assert!(join("http://h/s?wsdl", "file:///srv/t.xsd").is_err());
        assert_eq!(join("http://h/s", "/srv/t.xsd"), Ok(Location::parse("http://h/srv/t.xsd")));
    }

    #[test]
    fn a_password_is_not_shown() {
        assert_eq!(Location::parse("http://me:pw@h/s").to_string(), "http://me:***@h/s");
        assert_eq!(Location::parse("http://key@h/s").to_string(), "http://***@h/s");
        assert_eq!(Location::parse("http://me:p/w@h/s").to_string(), "http://***@h/s");
    }
}
