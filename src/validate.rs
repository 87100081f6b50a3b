//! `soapstone validate`.

use std::io::{Read, Write};

use clap::Args;
use soapstone_report::printable;
use soapstone_soap::{Envelope, Lines, NotSoap, Tree, XmlError, decode, inline_references};
use soapstone_source::{Documents, Limits, Location, Place};
use soapstone_transport::Reader;

use crate::exit::{Done, Exit};
use crate::shared::ContractArgs;

#[derive(Args)]
pub(crate) struct Validate {
    #[command(flatten)]
    contract: ContractArgs,
    /// A document or an envelope; `-` is standard input
    file: String,
}

impl Validate {
    pub(crate) fn execute(self) -> Done {
        let (contract, limits) = (self.contract.load()?, Limits::default());
        let place = |line: usize| Place::new(self.file.as_str().into(), line);
        let bytes = self
            .read(limits.message)
            .map_err(|cause| place(0).error(format!("cannot read it: {cause}")))?;
        let malformed = |error: XmlError| match error.is_past_limit {
            true => Err(place(error.line).error(error.cause).into()),
            false => print(
                &[format!("{}: not well-formed: {}", place(error.line), error.cause)],
                Exit::Failed,
            ),
        };
        let text = match decode(&bytes, None) {
            Ok(text) => text,
            Err(error) => return malformed(error),
        };
        let tree = match Tree::parse(&text, limits.depth) {
            Ok(tree) => tree,
            Err(error) => return malformed(error),
        };
        let envelope = match Envelope::of(&tree) {
            Err(cause @ (NotSoap::NoBody | NotSoap::Misplaced(_))) => {
                return print(&[format!("{}: {cause}", place(0))], Exit::Failed);
            }
            envelope => envelope.ok(),
        };
        let inlined =
            envelope.map(|envelope| inline_references(envelope, tree.text(), limits.message));
        let inlined = match inlined.transpose() {
            Ok(inlined) => inlined.flatten(),
            Err(cause) => {
                return print(
                    &[format!("{}: its references cannot be resolved: {cause}", place(0))],
                    Exit::Failed,
                );
            }
        };
        let violations = match inlined.as_ref().map(|text| Tree::parse(text, limits.depth)) {
            Some(Ok(tree)) => contract.validate_any(tree.root(), Envelope::of(&tree).ok())?,
            Some(Err(error)) => return malformed(XmlError { line: 0, ..error }),
            None => contract.validate_any(tree.root(), envelope)?,
        };
        if violations.is_empty() {
            return print(&[format!("{}: valid", place(0))], Exit::Passed);
        }
        let (lines, skipped) = (Lines::of(&text), text.len() - tree.text().len());
        // A value that was put in place of a reference stands on no line of the file.
        let line = |offset: usize| if inlined.is_some() { 0 } else { lines.at(skipped + offset) };
        let lines = violations
            .iter()
            .map(|v| format!("{}: {}: {}", place(line(v.offset)), v.path, v.cause));
        print(&lines.collect::<Vec<_>>(), Exit::Failed)
    }

    fn read(&self, limit: usize) -> Result<Vec<u8>, String> {
        if self.file != "-" {
            return Ok(Reader::default()
                .read(&Location::File(self.file.clone().into()), limit)?
                .bytes);
        }
        let mut bytes = Vec::new();
        match std::io::stdin()
            .take(limit as u64 + 1)
            .read_to_end(&mut bytes)
            .map_err(|error| error.to_string())?
        {
            size if size > limit => Err(format!("it is past the limit of {limit} bytes")),
            _ => Ok(bytes),
        }
    }
}

fn print(lines: &[String], exit: Exit) -> Done {
    lines.iter().try_for_each(|line| writeln!(crate::output::plain(), "{}", printable(line)))?;
    Ok(exit)
}
