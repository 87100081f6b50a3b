//! `soapstone describe`.

use std::collections::HashMap;
use std::fs;
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::{Value, json};
use soapstone_contract::{Contract, Member, Message, Operation, Port, Protocol, Style};
use soapstone_report::printable;

use crate::exit::{Done, Exit, Trouble, say};
use crate::shared::ContractArgs;

#[derive(Args)]
pub(crate) struct Describe {
    #[command(flatten)]
    contract: ContractArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Save the contract and its imports in this folder, where they load offline
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

impl Describe {
    pub(crate) fn execute(self) -> Done {
        let (contract, mut out) = (self.contract.load()?, BufWriter::new(crate::output::plain()));
        for port in contract.downgraded() {
            let name = &port.name;
            say(&format!(
                "warning: the contract came over https, but its port `{name}` names plain http; give the right address as the endpoint"
            ));
        }
        if let Some(folder) = &self.save {
            let files = contract.saved();
            save(folder, &files)?;
            let entry = folder.join(&files[0].0);
            say(&format!("saved {}, with {} more", entry.display(), files.len() - 1));
        }
        if self.json {
            writeln!(out, "{:#}", as_json(&contract))?;
        } else {
            as_lines(&contract).iter().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
        }
        out.flush()?;
        Ok(Exit::Passed)
    }
}

/// Writes files into a folder, or none of them if one is there already with other content.
pub(crate) fn save(folder: &Path, files: &[(String, String)]) -> Result<(), Trouble> {
    let cannot = |path: &Path, cause: &dyn std::fmt::Display| {
        Trouble::Usage(format!("cannot write {}: {cause}", path.display()))
    };
    let mut new = Vec::new();
    for (path, text) in files.iter().map(|(name, text)| (folder.join(name), text)) {
        match fs::read(&path) {
            Ok(old) if old == text.as_bytes() => {}
            Ok(_) => {
                return Err(cannot(
                    &path,
                    &"it is there with other content; remove it, or name another folder",
                ));
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                new.push((path, text))
            }
            Err(error) => return Err(cannot(&path, &error)),
        }
    }
    Ok(soapstone_store::write_new(new)?)
}

fn soap(operation: &Operation) -> Option<String> {
    if let Protocol::Soap(version) = operation.protocol { Some(version.to_string()) } else { None }
}

fn style(operation: &Operation) -> [&'static str; 2] {
    [
        if operation.style == Style::Rpc { "rpc" } else { "document" },
        if operation.encoded { "encoded" } else { "literal" },
    ]
}

fn as_json(contract: &Contract) -> Value {
    let field = |(member, kind): (Member, String)| json!({"name": member.name().local, "type": kind, "optional": member.optional, "repeats": member.repeats});
    let message = |message: &Message| {
        json!({
            "element": message.top().map(ToString::to_string),
            "fields": contract.outline(message).into_iter().map(field).collect::<Value>(),
            "headers": message.header.elements.iter().map(|header| header.name().to_string()).collect::<Value>(),
            "attachments": message.attachments.iter().map(|a| json!({"part": a.part, "contentTypes": a.content_types})).collect::<Value>(),
        })
    };
    let operations = contract.operations.iter().map(|operation| {
        let messages = operation.messages.as_ref().ok();
        json!({
            "name": operation.name,
            "inputName": operation.input_name,
            "binding": operation.binding.local,
            "soap": soap(operation),
            "style": style(operation)[0],
            "use": style(operation)[1],
            "action": operation.action,
            "oneWay": operation.one_way,
            "documentation": operation.documentation,
            "input": messages.map(|messages| message(&messages.input)),
            "output": messages.and_then(|messages| messages.output.as_ref()).map(message),
            "faults": messages.iter().flat_map(|messages| &messages.faults).map(|fault| &*fault.name).collect::<Value>(),
            "unusable": operation.messages.as_ref().err().map(|problem| &problem.message),
        })
    });
    let port = |port: &Port| json!({"name": port.name, "binding": port.binding.local, "address": port.address});
    let services = contract
        .services
        .iter()
        .map(|s| json!({"name": s.name, "ports": s.ports.iter().map(port).collect::<Value>()}));
    json!({"services": services.collect::<Value>(), "operations": operations.collect::<Value>()})
}

fn as_lines(contract: &Contract) -> Vec<String> {
    let fields = |message: &Message| {
        let field = |(member, kind): (Member, String)| {
            let mark =
                [["", "+"], ["?", "*"]][usize::from(member.optional)][usize::from(member.repeats)];
            format!(
                "{}{mark}{}{kind}",
                member.name().local,
                if kind.is_empty() { "" } else { ": " }
            )
        };
        let attached = message.attachments.iter();
        let attached =
            attached.map(|a| format!("{}: attached {}", a.part, a.content_types.join(" or ")));
        let all: Vec<String> =
            contract.outline(message).into_iter().map(field).chain(attached).collect();
        format!("({})", all.join(", "))
    };
    let mut lines = Vec::new();
    for service in &contract.services {
        lines.push(format!("service {}", service.name));
        let port = |port: &Port| {
            format!(
                "  port {}: {} at {}",
                port.name,
                port.binding.local,
                port.address.as_deref().unwrap_or("no address")
            )
        };
        lines.extend(service.ports.iter().map(port));
    }
    for operations in contract.operations.chunk_by(|one, next| one.binding == next.binding) {
        let first = &operations[0];
        let kind = soap(first).map_or("not SOAP".into(), |version| {
            format!("SOAP {version}, {}", style(first).join("/"))
        });
        lines.push(format!("binding {} ({kind})", first.binding.local));
        let mut uses: HashMap<&str, usize> = HashMap::new();
        operations.iter().for_each(|operation| *uses.entry(&operation.name).or_default() += 1);
        for operation in operations {
            let signature = operation.messages.as_ref().map(|messages| {
                let output = messages.output.as_ref().map_or("one-way".into(), fields);
                let faults: String =
                    messages.faults.iter().map(|fault| format!(" | {}", fault.name)).collect();
                format!("{} -> {output}{faults}", fields(&messages.input))
            });
            let signature = signature
                .unwrap_or_else(|problem| format!("  [cannot be used: {}]", problem.message));

            let input = operation.input_name.as_ref().filter(|_| uses[&*operation.name] > 1);
            let input = input.map_or(String::new(), |input| format!(":{input}"));
            lines.push(format!("  {}{input}{signature}", operation.name));
        }
    }
    if contract.operations.is_empty() {
        lines.push("The contract binds no operation.".into());
    }
    lines
}
