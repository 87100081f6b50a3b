//! `soapstone matrix run --server`: a matrix on a Gateway, with the tenant's own workers.

use std::io::Write;
use std::path::PathBuf;

use http::Uri;
use soapstone_builds::Sources;
use soapstone_gateway::{Client, MatrixInput};
use soapstone_protocol::ServiceError;

use crate::exit::{Done, Exit, say};
use crate::matrix_run::MatrixRun;
use crate::remote::refused;
use crate::shared::ReportFiles;
use crate::signals::Signals;

impl MatrixRun {
    pub(crate) async fn execute_at(
        &self,
        server: &Uri,
        (root, sources): (PathBuf, Sources),
        reports: ReportFiles,
    ) -> Done {
        let client = Client::new(server, self.key.read()?);
        let input = MatrixInput {
            order: self.order.clone(),
            window: self.window,
            again: self.again.clone(),
            backend: self.backend.clone(),
            image: self.image.clone(),
            ..MatrixInput::default()
        };
        let files = sources.files.len();
        client.invoke_matrix(&root, sources, input).await.map_err(refused)?;
        let interrupt = Signals::listen()?.interrupt(std::future::pending());
        say(&format!(
            "The task {} has {files} files. Workers join with: soapstone matrix worker {server}",
            client.task
        ));
        let following = client.follow_matrix(|counts| {
            say(&format!(
                "{} passed, {} failed, {} to go.",
                counts.pass, counts.fail, counts.skipped
            ));
        });
        let aborting = async {
            interrupt.await;
            Err(client.abort().await.into())
        };
        let end = tokio::select! { end = following => end?, failed = aborting => return failed };
        if let Some(cause) = end.cause {
            return Err(ServiceError::of(cause).into());
        }
        let mut is_whole = true;
        for (format, file) in reports.files {
            let report = client.report_named(format.name()).await.map_err(std::io::Error::other);
            is_whole &= file.fill(|out| out.write_all(&report?));
        }
        crate::output::styled().write_all(&client.report_named("text").await?)?;
        Ok(match &*end.result {
            "passed" => Exit::Passed.unless_lost(is_whole),
            "failed" => Exit::Failed,
            _ => Exit::Undecided,
        })
    }
}
