//! `soapstone matrix`. Each of its commands has a file of its own.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, Subcommand};
use soapstone_matrix::Model;
use soapstone_source::Location;
use soapstone_transport::Reader;

use crate::exit::{Done, Trouble, say};

#[derive(Subcommand)]
pub(crate) enum Matrix {
    /// Choose the configurations that try each version with all that it directly needs
    Plan(crate::matrix_plan::MatrixPlan),
    /// Build and test the plan on workers, and name the versions that are incompatible
    Run(Box<crate::matrix_run::MatrixRun>),
    /// Build and test for a `matrix run --listen`, or for your tasks on a Gateway
    Worker(crate::matrix_worker::MatrixWorker),
    /// Show the results of earlier runs again
    Report(crate::matrix_report::MatrixReport),
    /// Replay recorded durations and failures, for any number of workers and any window
    Simulate(crate::matrix_simulate::MatrixSimulate),
}

impl Matrix {
    pub(crate) fn execute(self) -> Done {
        match self {
            Self::Plan(plan) => plan.execute(),
            Self::Run(run) => crate::on_runtime(run.execute()),
            Self::Worker(worker) => crate::on_runtime(worker.execute()),
            Self::Report(report) => report.execute(),
            Self::Simulate(simulate) => simulate.execute(),
        }
    }
}

#[derive(Args)]
pub(crate) struct MatrixFile {
    /// The matrix file, or a folder with a matrix.yaml
    #[arg(value_name = "FILE", default_value = ".")]
    matrix: PathBuf,
}

impl MatrixFile {
    pub(crate) fn file(&self) -> PathBuf {
        crate::shared::file_in(&self.matrix, &["matrix.yaml", "matrix.yml"])
    }

    pub(crate) fn load(&self) -> Result<Arc<Model>, Trouble> {
        let location = Location::parse(&self.file().to_string_lossy());
        let model = soapstone_matrix::load(&location, &Reader { offline: true, guard: None })?;
        say(&model.warnings.to_string());
        Ok(Arc::new(model))
    }
}
