//! `soapstone init`.

use clap::Args;

use crate::exit::{Done, Trouble};

#[derive(Args)]
pub(crate) struct Init {}

impl Init {
    pub(crate) async fn execute(self) -> Done {
        Err(Trouble::Usage("not built".into()))
    }
}
