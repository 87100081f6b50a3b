//! [`Reader`]: documents from the disk and from the network.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http::header::{CONTENT_TYPE, LOCATION};
use soapstone_source::{Document, Documents, Guard, Location, endpoint};

use crate::Client;

const TIMEOUT: Duration = Duration::from_secs(30);
const MOST_REDIRECTS: usize = 10;

#[derive(Debug, Clone, Default)]
pub struct Reader {
    /// Refuse every URL.
    pub offline: bool,
    /// Refuse the URLs, and the redirects, that this does not allow.
    pub guard: Option<Guard>,
}

impl Documents for Reader {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        match location {
            Location::File(path) => {
                let bytes = read_file(path, limit).map_err(|error| match error.kind() {
                    io::ErrorKind::NotFound => "there is no such file".to_owned(),
                    io::ErrorKind::IsADirectory => "it is a folder".to_owned(),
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
                        let fetched = tokio::time::timeout(
                            TIMEOUT,
                            fetch(location.clone(), limit, self.guard.as_ref()),
                        )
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

async fn fetch(
    mut location: Location,
    limit: usize,
    guard: Option<&Guard>,
) -> Result<Document, String> {
    let client = Client::default();
    for _ in 0..=MOST_REDIRECTS {
        let mut request = Request::new(Bytes::new());
        *request.uri_mut() = endpoint(&location.to_string())?;
        guard.map_or(Ok(()), |guard| guard.may_reach(request.uri()))?;
        let response = client.send(request, limit).await.map_err(|failure| failure.to_string())?;
        let (head, body) = response.into_parts();
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        match header(LOCATION).filter(|_| head.status.is_redirection()) {
            Some(target) => location = location.join(target)?,
            None if head.status.is_success() => {
                let content_type = header(CONTENT_TYPE).map(str::to_owned);
                return Ok(Document { location, bytes: body.into(), content_type });
            }
            None => return Err(format!("the server answered HTTP {}", head.status)),
        }
    }
    Err(format!("it redirects more than {MOST_REDIRECTS} times"))
}
