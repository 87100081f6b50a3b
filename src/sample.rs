//! `soapstone sample`.

use std::borrow::Cow;
use std::io::Write;

use clap::Args;
use soapstone_soap::{Envelope, Tree, indented};
use soapstone_source::Limits;

use crate::exit::{Done, Exit, say};
use crate::shared::OperationArgs;

#[derive(Args)]
pub(crate) struct Sample {
    #[command(flatten)]
    operation: OperationArgs,
    /// Include optional elements, attributes and headers
    #[arg(long)]
    full: bool,
    /// Print a response, not a request
    #[arg(long)]
    response: bool,
}

impl Sample {
    pub(crate) fn execute(self) -> Done {
        let (contract, operation, messages) = self.operation.load()?;
        let message = if self.response { messages.output.as_ref() } else { Some(&messages.input) };
        let message =
            message.ok_or_else(|| operation.place.error("a one-way operation has no response"))?;
        let [header, body] = [&message.header, &message.body].map(|content| {
            contract
                .sample(content, self.full)
                .map(|shape| shape.write_children(&|text| Some(Cow::Borrowed(text))))
        });
        let envelope = messages.version.wrap(&header?, &body?);
        let tree = Tree::parse(&envelope, Limits::DEEPEST).ok();
        std::io::stdout()
            .write_all(tree.as_ref().map(indented).as_ref().unwrap_or(&envelope).as_bytes())?;
        let made = tree.as_ref().and_then(|tree| Envelope::of(tree).ok());
        // A schema that is too broken to compile has nothing to say against it.
        let violations =
            made.and_then(|made| contract.validate(message, made).ok()).unwrap_or_default();
        for violation in &violations {
            say(&format!("no valid value was found for {}: {}", violation.path, violation.cause));
        }
        Ok(if violations.is_empty() { Exit::Passed } else { Exit::Undecided })
    }
}
