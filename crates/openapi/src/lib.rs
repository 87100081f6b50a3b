//! REST contracts: OpenAPI 3.0 and 3.1 and Swagger 2.0, as [`Route`]s and their [`Schema`]s.

mod load;
mod media;
mod route;
mod schema;
mod trail;

pub use load::Api;
pub use media::{is_json, is_xml};
pub use route::{Body, Parameter, Route, decoded, encoded};
pub use schema::{Part, Schema, Violation};
pub use trail::Trail;
