//! `soapstone record`.

use clap::Args;

use crate::exit::{Done, Trouble};

#[derive(Args)]
pub(crate) struct Record {}

impl Record {
    pub(crate) async fn execute(self) -> Done {
        Err(Trouble::Usage("not built".into()))
    }
}
