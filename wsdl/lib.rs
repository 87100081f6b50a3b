//! The services' contracts. This folder is a crate because a package carries only its own files.

/// Each with its path, which its imports are relative to.
pub const DOCUMENTS: &[(&str, &str)] = &[
    ("wsdl/executor.wsdl", include_str!("executor.wsdl")),
    ("wsdl/gateway.wsdl", include_str!("gateway.wsdl")),
    ("wsdl/hub.wsdl", include_str!("hub.wsdl")),
    ("wsdl/reporter.wsdl", include_str!("reporter.wsdl")),
    ("wsdl/runner.wsdl", include_str!("runner.wsdl")),
    ("wsdl/scheduler.wsdl", include_str!("scheduler.wsdl")),
];
