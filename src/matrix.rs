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
}

impl Matrix {
    pub(crate) fn execute(self) -> Done {
        match self {
            Self::Plan(plan) => plan.execute(),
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
        if !self.matrix.is_dir() {
            return self.matrix.clone();
        }
        let files = ["matrix.yaml", "matrix.yml"].map(|name| self.matrix.join(name));
        files.iter().find(|file| file.exists()).unwrap_or(&files[0]).clone()
    }

    pub(crate) fn load(&self) -> Result<Arc<Model>, Trouble> {
        let location = Location::parse(&self.file().to_string_lossy());
        let model = soapstone_matrix::load(&location, &Reader { offline: true, guard: None })?;
        say(&model.warnings.to_string());
        Ok(Arc::new(model))
    }
}
