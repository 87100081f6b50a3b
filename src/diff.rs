//! `soapstone diff`.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde_json::{Value, json};
use soapstone_diff::{Affected, Change, Diff, Direction, Side, Verdict, compare};
use soapstone_report::printable;
use soapstone_soap::{Tree, indented};
use soapstone_source::{Access, Accessed, Limits, Location, excerpt, some_of};
use soapstone_transport::Reader;

use crate::access::AccessArgs;
use crate::affected;
use crate::exit::{Done, Exit, Trouble, say};
use crate::shared::{ProjectArgs, assignment};

/// The terminal shows no more of an example than this.
const MOST_LINES: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Counted {
    Requests,
    Responses,
    Both,
}

#[derive(Args)]
pub(crate) struct Compare {
    /// The contract that clients have: a WSDL, an XSD or an OpenAPI document, as a file or a URL
    old: String,
    /// The contract that takes its place
    new: String,
    /// Print JSON, with each example whole
    #[arg(long)]
    json: bool,
    /// Which messages decide the exit code
    #[arg(long, value_name = "MESSAGES", default_value = "both")]
    count: Counted,
    /// Also list the scenarios of this project that the changes affect
    #[arg(long, value_name = "PROJECT")]
    project: Option<PathBuf>,
    /// The component that has the contract [default: the one whose contract is most like it]
    #[arg(long, value_name = "NAME", requires = "project")]
    component: Option<String>,
    /// Use the variables of this environment of the project
    #[arg(long, value_name = "NAME", requires = "project")]
    env: Option<String>,
    /// Set a variable of the project
    #[arg(short = 'D', value_name = "NAME=VALUE", value_parser = assignment, requires = "project")]
    defines: Vec<(String, String)>,
    /// Fetch nothing from the network
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    access: AccessArgs,
}

pub(crate) fn load(contract: &str, reader: &Reader, access: &Access) -> Result<Side, Trouble> {
    let home = Location::parse(contract);
    let side =
        Side::load(&home, &Accessed { documents: reader, access, home: &home }, Limits::default())?;
    if let Side::Xml(contract) = &side {
        say(&contract.warnings.to_string());
    }
    Ok(side)
}

impl Counted {
    fn verdict(self, change: &Change) -> Verdict {
        let counts =
            |way| self == Self::Both || (self == Self::Requests) == (way == Direction::Request);
        let all = change.effects().filter(|(way, _)| counts(*way));
        all.map(|(_, effect)| effect.verdict).max().unwrap_or(Verdict::Safe)
    }
}

fn word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Safe => "safe",
        Verdict::Unproved => "may break",
        Verdict::Breaking => "breaking",
    }
}

impl Compare {
    pub(crate) fn execute(self) -> Done {
        let (reader, access) = (Reader { offline: self.offline, guard: None }, self.access.load()?);
        let (old, new) = (load(&self.old, &reader, &access)?, load(&self.new, &reader, &access)?);
        let (counted, mut diff) = (self.count, compare(&old, &new));
        if counted == Counted::Both && diff.breaks() && old.is_bare_schema() && new.is_bare_schema()
        {
            let note = "a bare schema does not say which way its documents travel; --count can";
            diff.notes.push(note.into());
        }
        diff.changes.sort_by_key(|change| std::cmp::Reverse(counted.verdict(change)));
        let scenarios = self.project.as_ref().map(|path| {
            let project =
                ProjectArgs::at(path.clone(), self.env.clone(), self.defines.clone(), self.offline);
            affected::scenarios(&project, self.component.as_deref(), [&old, &new], &diff)
        });
        let scenarios = scenarios.transpose()?;
        let breaks = diff.changes.iter().any(|change| counted.verdict(change) != Verdict::Safe);
        let mut out = io::BufWriter::new(crate::output::plain());
        let written = match self.json {
            true => writeln!(out, "{:#}", as_json(&diff, counted, breaks, scenarios)),
            false => lines(&diff, counted, scenarios)
                .iter()
                .try_for_each(|line| writeln!(out, "{}", printable(line))),
        };
        written.and_then(|()| out.flush())?;
        Ok(if breaks { Exit::Failed } else { Exit::Passed })
    }
}

fn as_json(diff: &Diff, counted: Counted, breaks: bool, scenarios: Option<Vec<Affected>>) -> Value {
    let change = |change: &Change| {
        let mut own = json!(change);
        own["breaking"] = (counted.verdict(change) != Verdict::Safe).into();
        own
    };
    let changes: Vec<Value> = diff.changes.iter().map(change).collect();
    let mut all = json!({"breaking": breaks, "changes": changes, "notes": diff.notes});
    scenarios.into_iter().for_each(|scenarios| all["scenarios"] = json!(scenarios));
    all
}

fn example_lines(message: &str) -> Vec<String> {
    let laid_out = Tree::parse(message, Limits::DEEPEST)
        .map_or_else(|_| message.into(), |tree| indented(&tree));
    let mut lines = laid_out.lines().map(|line| excerpt(line, 200));
    let shown: Vec<String> = lines.by_ref().take(MOST_LINES).collect();
    let more = Some(lines.count()).filter(|&more| more > 0);
    shown
        .into_iter()
        .chain(more.map(|more| format!("… and {more} more lines, which --json has")))
        .collect()
}

fn change_lines(change: &Change, counted: Counted, out: &mut Vec<String>) {
    out.push(format!("{}: {change}", word(counted.verdict(change))));
    let places: Vec<String> =
        change.old.iter().chain(&change.new).map(ToString::to_string).collect();
    out.extend((!places.is_empty()).then(|| format!("  at {}", places.join(" and "))));
    for (way, effect) in change.effects() {
        let (messages, [sender, receiver]) =
            (["requests", "responses"][way as usize], way.sender_first(["old", "new"]));
        let reason =
            if effect.reason.is_empty() { String::new() } else { format!(": {}", effect.reason) };
        out.push(format!(
            "  {messages} of {}: {}{reason}",
            some_of(&effect.operations, 4),
            word(effect.verdict)
        ));
        if let Some(example) = &effect.example {
            out.push(format!(
                "    the {sender} contract allows this, and the {receiver} one says {}",
                example.refusal
            ));
            out.extend(example_lines(&example.message).iter().map(|line| format!("      {line}")));
        }
    }
    out.push(String::new());
}

fn lines(diff: &Diff, counted: Counted, scenarios: Option<Vec<Affected>>) -> Vec<String> {
    let mut out = Vec::new();
    diff.changes.iter().for_each(|change| change_lines(change, counted, &mut out));
    out.extend(diff.notes.iter().map(|note| format!("note: {note}")));
    for one in scenarios.iter().flatten() {
        let how = if one.breaking { "may break" } else { "is affected" };
        out.push(format!("scenario {} {how}, through {}", one.scenario, some_of(&one.calls, 4)));
    }
    let count =
        |verdict| diff.changes.iter().filter(|change| counted.verdict(change) == verdict).count();
    let counts = [Verdict::Breaking, Verdict::Unproved, Verdict::Safe]
        .map(|own| format!("{} {}", count(own), word(own)));
    let mut last = match counted {
        _ if diff.changes.is_empty() => "no change".to_owned(),
        Counted::Both => counts.join(", "),
        Counted::Requests => format!("{}, counting only requests", counts.join(", ")),
        Counted::Responses => format!("{}, counting only responses", counts.join(", ")),
    };
    last.extend(scenarios.map(|all| format!("; scenarios affected: {}", all.len())));
    out.push(last);
    out
}
