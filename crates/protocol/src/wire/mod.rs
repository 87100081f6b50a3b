//! The messages as they travel, which `schemas/` describes. They are converted to and from the
//! services' own types at the edge, so that no rename inside can change them.
//!
//! yaserde trims the text of elements, so users' own text travels in attributes and in blobs.

mod common;
mod exchange;
mod infosets;
mod scheduling;
mod spread;

pub use common::{
    Counts, Decline, File, Method, ProjectSource, RunInput, Strategy, Suspect, Variable,
};
pub use exchange::{
    AbortExec, AbortRun, AbortSched, Acknowledgement, DESCRIBE_METHOD, Exchange, Head, InitExec,
    InitSched, RequestExec, RequestReport, RequestRun, RequestSched, describe_method,
    described_method, from_xml, to_xml,
};
pub use infosets::{
    ExecIn, ExecInitIn, ExecInitOut, ExecOut, LoadShare, Nothing, Report, ReportIn, ReportOut,
    RunIn, RunOut, numbers, numbers_in,
};
pub use scheduling::{
    Chance, Failure, Origin, Reason, SampleVerdict, SchedIn, SchedInitIn, SchedInitOut, SchedOut,
};
pub use spread::{Card, DEFAULT_POOL, LoadInput, is_pool_name};

/// The method that Soapstone's own services carry out.
pub const RUN_METHOD: &str = "urn:soapstone:method:run";

/// A message for people, without the characters that XML cannot carry.
pub fn carriable(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() && c != '\n' || matches!(c, '\u{FFFE}' | '\u{FFFF}'),
        "\u{FFFD}",
    )
}
