//! `soapstone sample`.

use std::borrow::Cow;
use std::io::Write;

use clap::Args;
use soapstone_soap::{Tree, indented};
use soapstone_source::Limits;

use crate::exit::{Done, Exit};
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
        let laid_out = Tree::parse(&envelope, Limits::DEEPEST).map(|tree| indented(&tree));
        std::io::stdout().write_all(laid_out.as_ref().unwrap_or(&envelope).as_bytes())?;
        Ok(Exit::Passed)
    }
}
