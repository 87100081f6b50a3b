//! `soapstone generate`.

use clap::Args;

use crate::exit::{Done, Trouble};

#[derive(Args)]
pub(crate) struct Generate {}

impl Generate {
    pub(crate) async fn execute(self) -> Done {
        Err(Trouble::Usage("not built".into()))
    }
}
