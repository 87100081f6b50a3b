//! `soapstone hub`.

use clap::{Args, Subcommand};

use crate::exit::Done;

#[derive(Args)]
pub(crate) struct Hub {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {}

impl Hub {
    pub(crate) async fn execute(self) -> Done {
        match self.action {}
    }
}
