//! What must hold of each parser, whatever it is given. The fuzz targets and this crate's seeded
//! tests call the same functions; docs/fuzzing.md says what each one takes.
//!
//! Each panics where a property does not hold, and gives whether its input was accepted. None
//! touches a file, a socket or a command.

mod contract;
mod envelope;
mod files;
mod image;
mod import;
mod multipart;
mod mutate;
mod project;
mod service;
mod template;
#[cfg(test)]
mod tests;

pub use contract::contract;
pub use envelope::envelope;
pub use image::image;
pub use import::import;
pub use multipart::multipart;
pub use mutate::mutate;
pub use project::project;
pub use template::template;
