//! What a [`Client`] does for a matrix.

use std::path::Path;

use soapstone_builds::Sources;
use soapstone_protocol::wire::Counts;
use soapstone_protocol::{Outcome, ServiceError};

use crate::client::{Client, TENANT};
use crate::matrix::{MatrixFile, MatrixInput};
use crate::messages::{Invocation, Invoked, TaskAnswer, TaskQuery};

/// How a matrix's task has ended.
pub struct MatrixEnd {
    /// `passed`, `failed` or `undecided`.
    pub result: String,
    /// Why it has no reports, if it has none.
    pub cause: Option<String>,
}

impl Client {
    /// Uploads the sources, whose paths start from `root`, and starts the task.
    pub async fn invoke_matrix(
        &self,
        root: &Path,
        sources: Sources,
        input: MatrixInput,
    ) -> Outcome<()> {
        self.greet().await?;
        let mut file = Vec::new();
        for source in sources.files {
            let path = root.join(&source.path);
            let read = || std::fs::read(&path).map_err(ServiceError::of);
            let given = self.peer.give(TENANT, &source.id, read).await;
            given.map_err(|error| error.trouble.because(format!("{}: {error}", path.display())))?;
            let executable = source.is_executable.then_some(true);
            file.push(MatrixFile { path: source.path, id: source.id.0, executable });
        }
        let invocation = Invocation {
            task_id: Some(self.task.to_string()),
            matrix: Some(MatrixInput { entry: sources.entry, file, ..input }),
            ..Invocation::default()
        };
        self.call::<Invoked>("invokeTestTask", &invocation).await.map(drop)
    }

    /// Shows `watch` the counts whenever they change, until the task has ended.
    pub async fn follow_matrix(&self, mut watch: impl FnMut(&Counts)) -> Outcome<MatrixEnd> {
        let (query, mut shown) =
            (TaskQuery { task_id: self.task.to_string(), wait: Some(2) }, None);
        loop {
            let TaskAnswer { task, outcome } = self.call("getTestTaskOutcome", &query).await?;
            if let Some(outcome) = outcome {
                let cause = outcome.report.is_empty().then_some(outcome.summary);
                return Ok(MatrixEnd { result: outcome.result, cause });
            }
            if shown.as_ref() != Some(&task.counts) {
                watch(shown.insert(task.counts));
            }
        }
    }
}
