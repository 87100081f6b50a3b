//! A task's journal as server-sent events. An event's id is the offset that the next one starts at.

use std::io::Write;
use std::time::Duration;

use bytes::Bytes;
use soapstone_host::{Body, Request, Response, parameter};
use soapstone_protocol::{Outcome, ServiceError};
use tokio::sync::mpsc;

use crate::tasks::Tenant;

/// About how many bytes are sent at once.
const PIECE: u64 = 256 << 10;
/// A quiet stream gets a comment this often, so that nothing on its way takes it for dead.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(15);

pub(crate) fn stream(tenant: &Tenant, task_id: &str, request: &Request) -> Outcome<Response> {
    let task = tenant.task(task_id)?;
    let last = request.headers().get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    let (mut offset, run): (u64, _) =
        (last.or(parameter(request, "from")).unwrap_or(0), tenant.store.run(task.borrow().id));
    if offset > 0 && run.journal_lines(offset - 1, 1) != b"\n" {
        return Err(ServiceError::input(format!("no event has the id {offset}")));
    }
    let (sender, pieces) = mpsc::channel::<Bytes>(2);
    tokio::task::spawn_local(async move {
        let mut changes = task.subscribe();
        sender.send(":\n\n".into()).await.ok()?;
        loop {
            let (has_ended, mut piece) = (changes.borrow_and_update().has_ended(), Vec::new());
            let lines = run.journal_lines(offset, PIECE);
            for line in lines.split_inclusive(|&byte| byte == b'\n') {
                // The first line only gives the journal's format.
                let is_event = offset > 0;
                offset += line.len() as u64;
                if is_event {
                    write!(piece, "id: {offset}\ndata: ").ok()?;
                    piece.extend([line, b"\n"].concat());
                }
            }
            if lines.is_empty() && has_ended {
                let answer = serde_json::to_string(&task.borrow().answer()).ok()?;
                return sender.send(format!("event: end\ndata: {answer}\n\n").into()).await.ok();
            }
            if lines.is_empty() && tokio::time::timeout(HEARTBEAT, changes.changed()).await.is_err()
            {
                piece.extend(b":\n\n");
            }
            if !piece.is_empty() {
                sender.send(piece.into()).await.ok()?;
            }
        }
    });
    let mut response = Body::Stream(pieces).response("text/event-stream");
    response.headers_mut().insert("cache-control", http::HeaderValue::from_static("no-store"));
    Ok(response)
}
