//! The schemas that the services' contracts need. This folder is a crate because a package carries
//! only its own files.

pub const COMMON: &str = include_str!("common.xsd");
pub const MATRIX_METHOD: &str = include_str!("matrix-method.xsd");

/// Each with its path, which its imports are relative to.
pub const DOCUMENTS: &[(&str, &str)] = &[
    ("schemas/addressing.xsd", include_str!("addressing.xsd")),
    ("schemas/common.xsd", COMMON),
    ("schemas/executor-infosets.xsd", include_str!("executor-infosets.xsd")),
    ("schemas/executor.xsd", include_str!("executor.xsd")),
    ("schemas/gateway.xsd", include_str!("gateway.xsd")),
    ("schemas/hub.xsd", include_str!("hub.xsd")),
    ("schemas/matrix-method.xsd", MATRIX_METHOD),
    ("schemas/reporter-infosets.xsd", include_str!("reporter-infosets.xsd")),
    ("schemas/reporter.xsd", include_str!("reporter.xsd")),
    ("schemas/runner-infosets.xsd", include_str!("runner-infosets.xsd")),
    ("schemas/runner.xsd", include_str!("runner.xsd")),
    ("schemas/scheduler-infosets.xsd", include_str!("scheduler-infosets.xsd")),
    ("schemas/scheduler.xsd", include_str!("scheduler.xsd")),
];
