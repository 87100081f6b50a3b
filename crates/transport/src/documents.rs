//! [`Reader`]: documents from the disk and from the network.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Request, StatusCode, Uri};
use soapstone_source::{Access, Document, Documents, Guard, Location, endpoint};

use crate::Jar;
use crate::clients::Agent;
use crate::dial::{place, same_origin};

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Default)]
pub struct Reader {
    /// Refuse every URL.
    pub offline: bool,
    /// Refuse the URLs, and the redirects, that this does not allow.
    pub guard: Option<Guard>,
}

impl Documents for Reader {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        self.read_with(location, limit, &Access::default(), location)
    }

    fn read_with(
        &self,
        location: &Location,
        limit: usize,
        access: &Access,
        home: &Location,
    ) -> Result<Document, String> {
        match location {
            Location::File(path) => {
                let bytes = read_file(path, limit).map_err(|error| match error.kind() {
                    io::ErrorKind::NotFound => "there is no such file".to_owned(),
                    _ if path.is_dir() => "it is a folder".to_owned(),
                    _ => error.to_string(),
                })?;
                Ok(Document { location: location.clone(), bytes, content_type: None })
            }
            Location::Url(_) if self.offline => {
                Err("it is on the network, and --offline is set".into())
            }
            // The caller may itself be on a runtime's thread, which cannot start another.
            Location::Url(_) => std::thread::scope(|scope| {
                let fetching = scope.spawn(|| {
                    let runtime =
                        tokio::runtime::Builder::new_current_thread().enable_all().build();
                    runtime.map_err(|error| error.to_string())?.block_on(async {
                        // A call's timeout says nothing of how long a download may take.
                        let access = Access { patience: Some(TIMEOUT / 2), ..access.clone() };
                        let agent = Agent::new(access.into(), self.guard.clone(), Arc::default());
                        let fetched =
                            tokio::time::timeout(TIMEOUT, fetch(location, limit, agent, home))
                                .await;
                        fetched.map_err(|_| format!("no answer within {TIMEOUT:?}"))?
                    })
                });
                fetching.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            }),
        }
    }

    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String> {
        let Location::File(base) = base else { return Err("only folders can be searched".into()) };
        let folder = glob::Pattern::escape(&base.parent().unwrap_or(base).to_string_lossy());
        let found = glob::glob(&Path::new(&folder).join(pattern).to_string_lossy());
        let found = found.map_err(|error| error.to_string())?;
        found
            .map(|path| Ok(Location::parse(&path.map_err(|e| e.to_string())?.to_string_lossy())))
            .collect()
    }
}

fn read_file(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("it is past the limit of {limit} bytes"));
    let file = File::open(path)?;
    let size = usize::try_from(file.metadata()?.len()).ok().filter(|&size| size <= limit);
    let mut bytes = Vec::with_capacity(size.ok_or_else(too_large)?);
    // A pipe has no size until it is read.
    match file.take(limit as u64 + 1).read_to_end(&mut bytes)? {
        size if size > limit => Err(too_large()),
        _ => Ok(bytes),
    }
}

/// Only `home` and the component's endpoint get its credentials, whatever a document imports.
async fn fetch(
    url: &Location,
    limit: usize,
    agent: Agent,
    home: &Location,
) -> Result<Document, String> {
    let home = endpoint(&home.to_string()).ok();
    let homes: Vec<Uri> = home.into_iter().chain(agent.access.endpoint.clone()).collect();
    let mut request = Request::new(Bytes::new());
    *request.uri_mut() = endpoint(&url.to_string())?;
    let followed = agent.follow(request, &homes, &Jar::default(), limit).await;
    let (uri, response) = followed.map_err(|failure| failure.to_string())?;
    let (head, body) = response.into_parts();
    if head.status.is_success() {
        let content_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let (location, content_type) =
            (Location::parse(&uri.to_string()), content_type.map(Into::into));
        return Ok(Document { location, bytes: body.into(), content_type });
    }
    let is_bare = |uri: &Uri| {
        let files = [".wsdl", ".xsd", ".xml", ".json", ".yaml", ".yml"];
        uri.query().is_none() && !files.iter().any(|end| uri.path().ends_with(end))
    };
    let help = match head.status {
        StatusCode::UNAUTHORIZED if homes.iter().any(|home| same_origin(home, &uri)) => {
            "; check `auth` (--basic, --ntlm, --bearer, --oauth2-url)".into()
        }
        StatusCode::UNAUTHORIZED => {
            format!("; credentials are not sent to {}, which is another origin", place(&uri))
        }
        // This is how an endpoint answers a GET.
        status if matches!(status.as_u16(), 400 | 404 | 405 | 500) && is_bare(&uri) => {
            "; a service often has its WSDL at its address with `?wsdl` after it".into()
        }
        _ => String::new(),
    };
    Err(format!("the server answered HTTP {}{help}", head.status))
}
