//! [`Keeper`]: what lets a caller read one project again and again, as an editor does.

use std::sync::Arc;

use soapstone_contract::Contract;
use soapstone_openapi::Api;
use soapstone_source::{Documents, Limits, Location, Problem, Problems};

pub trait Keeper {
    /// A WSDL, which may be one that was loaded before.
    fn contract(
        &self,
        location: &Location,
        documents: &dyn Documents,
        limits: Limits,
    ) -> Result<Arc<Contract>, Problems> {
        Contract::load(location, documents, limits).map(Arc::new)
    }

    fn api(
        &self,
        location: &Location,
        documents: &dyn Documents,
        limits: Limits,
    ) -> Result<Api, Problem> {
        Api::load(location, documents, limits)
    }

    /// Once it is true, the remaining samples are not checked, and the result must be thrown away.
    fn is_superseded(&self) -> bool {
        false
    }
}

/// Keeps nothing.
pub(crate) struct Once;

impl Keeper for Once {}
