//! XML trees, SOAP envelopes and faults. No I/O, and no knowledge of contracts.

mod charset;
mod encoding;
mod envelope;
mod fault;
mod name;
mod tree;
mod write;

pub use charset::{decode, parameter};
pub use encoding::{inline_references, is_encoding};
pub use envelope::{Envelope, NotSoap, Version};
pub use fault::{Fault, same_code, write_fault};
pub use name::{Name, clark};
pub use tree::{Attribute, Element, Lines, Node, NodeKind, Tree, XmlError};
pub use write::{escape_into, escaped, forbidden_character, indented, standalone};

/// Namespaces that the standards fix.
pub mod ns {
    pub const SOAP_11: &str = "http://schemas.xmlsoap.org/soap/envelope/";
    pub const SOAP_12: &str = "http://www.w3.org/2003/05/soap-envelope";
    pub const XML: &str = "http://www.w3.org/XML/1998/namespace";
    pub const XSD: &str = "http://www.w3.org/2001/XMLSchema";
    pub const XSI: &str = "http://www.w3.org/2001/XMLSchema-instance";
    pub const XML_SIGNATURE: &str = "http://www.w3.org/2000/09/xmldsig#";
}
