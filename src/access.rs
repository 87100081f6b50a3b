//! The options that say how a service, or its contract, is reached.

use clap::Args;
use soapstone_source::Access;

use crate::exit::Trouble;

#[derive(Args)]
pub(crate) struct AccessArgs {}

impl AccessArgs {
    pub(crate) fn load(&self) -> Result<Access, Trouble> {
        Ok(Access::default())
    }
}
