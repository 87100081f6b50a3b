//! The WS-Security options of `call`.

use clap::Args;
use soapstone_wsse::Security;

use crate::exit::Trouble;

#[derive(Args)]
pub(crate) struct SecurityArgs {}

impl SecurityArgs {
    pub(crate) fn load(&self) -> Result<Security, Trouble> {
        Ok(Security::default())
    }
}
