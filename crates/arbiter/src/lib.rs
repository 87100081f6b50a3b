//! The Arbiter: what a project says of one message is a [`Spec`]. As an oracle it judges what a
//! service sent, and as a stimulus it is written out.

mod addressing;
mod attachments;
mod dialect;
mod differ;
mod embedded;
mod judge;
mod matcher;
mod multipart;
mod open;
mod packet;
mod refusal;
mod rest;
mod spec;
mod whole;
mod write;

pub use addressing::{Addressed, Addressing};
pub use attachments::Attachment;
pub use dialect::{Charset, Dialect, Sending};
pub use judge::Judgement;
pub use matcher::{Matcher, Order, Pattern, Test};
pub use multipart::Part;
pub use open::Opened;
pub use packet::Packet;
pub use refusal::Refusal;
pub use rest::{Content, Form, Json, Member, Rest, Routes};
pub use spec::{Assertion, Direction, FaultSpec, Literal, Spec};
pub use whole::{Accept, Whole};
