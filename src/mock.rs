//! `soapstone mock`.

use clap::Args;

use crate::exit::{Done, Trouble};

#[derive(Args)]
pub(crate) struct Mock {}

impl Mock {
    pub(crate) async fn execute(self) -> Done {
        Err(Trouble::Usage("not built".into()))
    }
}
