//! `soapstone sample`.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::ArgPredicate;
use soapstone_contract::{Contract, Message, Messages, file_name};
use soapstone_soap::{Envelope, Tree, Version, indented};
use soapstone_source::{Limits, Problem};

use crate::describe::save;
use crate::exit::{Done, Exit, say};
use crate::shared::OperationArgs;

#[derive(Args)]
#[command(mut_arg("operation", |operation| {
    operation.required(false).required_unless_present("all").default_value_if("all", ArgPredicate::IsPresent, "")
}))]
pub(crate) struct Sample {
    #[command(flatten)]
    operation: OperationArgs,
    /// Include optional elements, attributes and headers
    #[arg(long)]
    full: bool,
    /// Print a response, not a request
    #[arg(long)]
    response: bool,
    /// Write a sample of every operation into this folder, as BINDING.OPERATION.xml
    #[arg(long, value_name = "DIR", conflicts_with_all = ["operation", "port", "binding", "soap"])]
    all: Option<PathBuf>,
}

impl Sample {
    pub(crate) fn execute(self) -> Done {
        if let Some(folder) = &self.all {
            return self.all(folder);
        }
        let (contract, operation, messages) = self.operation.load()?;
        let message = self.message(&messages);
        let message =
            message.ok_or_else(|| operation.place.error("a one-way operation has no response"))?;
        let (text, flaws) = self.envelope(&contract, message, messages.version)?;
        crate::output::plain().write_all(text.as_bytes())?;
        Ok(conclude(&flaws))
    }

    fn all(&self, folder: &Path) -> Done {
        let contract = self.operation.contract.load()?;
        let (mut files, mut taken, mut flaws) = (Vec::new(), BTreeSet::new(), Vec::new());
        for operation in &contract.operations {
            let Ok(messages) = &operation.messages else { continue };
            let Some(message) = self.message(messages) else { continue };
            let stem = format!("{}.{}", operation.binding.local, operation.name);
            match self.envelope(&contract, message, messages.version) {
                Ok((text, own)) => {
                    files.push((file_name(&stem, "xml", &mut taken), text));
                    flaws.extend(own.iter().map(|flaw| format!("{stem}: {flaw}")));
                }
                Err(problem) => flaws.push(format!("{stem}: {problem}")),
            }
        }
        if files.is_empty() && flaws.is_empty() {
            return Err(contract.place().error("no operation has such a message").into());
        }
        save(folder, &files)?;
        say(&format!("wrote {} samples in {}", files.len(), folder.display()));
        Ok(conclude(&flaws))
    }

    fn message<'m>(&self, messages: &'m Messages) -> Option<&'m Message> {
        if self.response { messages.output.as_ref() } else { Some(&messages.input) }
    }

    /// The sample, and what is invalid in it.
    fn envelope(
        &self,
        contract: &Contract,
        message: &Message,
        version: Version,
    ) -> Result<(String, Vec<String>), Problem> {
        let [header, body] = [&message.header, &message.body].map(|content| {
            contract
                .sample(content, self.full)
                .map(|shape| shape.write_children(&|text| Some(Cow::Borrowed(text))))
        });
        let envelope = version.wrap(&header?, &body?);
        let tree = Tree::parse(&envelope, Limits::DEEPEST).ok();
        let made = tree.as_ref().and_then(|tree| Envelope::of(tree).ok());
        // A schema that is too broken to compile has nothing to say against it.
        let violations =
            made.and_then(|made| contract.validate(message, made).ok()).unwrap_or_default();
        let flaws = violations
            .iter()
            .map(|v| format!("no valid value was found for {}: {}", v.path, v.cause));
        Ok((tree.as_ref().map_or_else(|| envelope.clone(), indented), flaws.collect()))
    }
}

fn conclude(flaws: &[String]) -> Exit {
    flaws.iter().for_each(|flaw| say(flaw));
    if flaws.is_empty() { Exit::Passed } else { Exit::Undecided }
}
