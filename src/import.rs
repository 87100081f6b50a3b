//! `soapstone import`.

use clap::Args;

use crate::exit::{Done, Trouble};

#[derive(Args)]
pub(crate) struct Import {}

impl Import {
    pub(crate) async fn execute(self) -> Done {
        Err(Trouble::Usage("not built".into()))
    }
}
