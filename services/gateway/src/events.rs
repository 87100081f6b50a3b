//! A task's journal as server-sent events. An event's id is the offset that the next one starts at.

use std::io::Write;
use std::time::{Duration, Instant};

use bytes::Bytes;
use soapstone_host::{Body, Request, Response, parameter};
use soapstone_protocol::{Outcome, ServiceError, Trouble};
use tokio::sync::mpsc;

use crate::tasks::Tenant;

/// About how many bytes are sent at once.
const PIECE: u64 = 256 << 10;
/// A quiet stream gets a comment this often, so that nothing on its way takes it for dead.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(15);
/// How often a journal in NATS is read.
const LOOK: Duration = Duration::from_millis(200);

pub(crate) async fn stream(tenant: &Tenant, task_id: &str, request: &Request) -> Outcome<Response> {
    let (task, backend) = (tenant.task(task_id)?, tenant.backend.clone());
    let (id, pause) = (task.borrow().id, if backend.is_shared() { LOOK } else { HEARTBEAT });
    backend.fetch_journal(id).await?;
    let last = request.headers().get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    let (mut offset, run): (u64, _) =
        (last.or(parameter(request, "from")).unwrap_or(0), tenant.store.run(id));
    if offset > 0 && run.journal_lines(offset - 1, 1) != b"\n" {
        return Err(ServiceError::input(format!("no event has the id {offset}")));
    }
    let (sender, pieces) = mpsc::channel::<Bytes>(2);
    tokio::task::spawn_local(async move {
        let (mut changes, mut sent) = (task.subscribe(), Instant::now());
        sender.send(":\n\n".into()).await.ok()?;
        loop {
            let (has_ended, mut piece) = (changes.borrow_and_update().has_ended(), Vec::new());
            let (mut lines, mut is_whole) = (run.journal_lines(offset, PIECE), true);
            if lines.is_empty() && backend.is_shared() {
                let fetched = backend.fetch_journal(id).await;
                is_whole = !fetched.is_err_and(|error| error.trouble == Trouble::Unavailable);
                lines = run.journal_lines(offset, PIECE);
            }
            for line in lines.split_inclusive(|&byte| byte == b'\n') {
                // The first line only gives the journal's format.
                let is_event = offset > 0;
                offset += line.len() as u64;
                if is_event {
                    write!(piece, "id: {offset}\ndata: ").ok()?;
                    piece.extend([line, b"\n"].concat());
                }
            }
            if lines.is_empty() && has_ended && is_whole {
                let answer = serde_json::to_string(&task.borrow().answer()).ok()?;
                return sender.send(format!("event: end\ndata: {answer}\n\n").into()).await.ok();
            }
            if lines.is_empty() {
                tokio::select! {
                    () = sender.closed() => return None,
                    _ = tokio::time::timeout(pause, changes.changed()) => {}
                }
                piece.extend(if sent.elapsed() >= HEARTBEAT { &b":\n\n"[..] } else { b"" });
            }
            if !piece.is_empty() {
                sender.send(piece.into()).await.ok()?;
                sent = Instant::now();
            }
        }
    });
    let mut response = Body::Stream(pieces).response("text/event-stream");
    response.headers_mut().insert("cache-control", http::HeaderValue::from_static("no-store"));
    Ok(response)
}
