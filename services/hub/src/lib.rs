//! The hub: versions, results and environments that teams share.
