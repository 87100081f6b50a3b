//! The form that starts a task, empty or filled in from an earlier one. `upload.js` works it.

use serde_json::{Value, json};
use soapstone_protocol::wire::{RunInput, Variable};
use soapstone_protocol::{Outcome, Policy};
use soapstone_report::html::Html;
use soapstone_report::markup;
use soapstone_source::counted;

use super::{Page, Visit};
use crate::tasks::Recipe;

const POLICIES: [Policy; 5] = [
    Policy::Discover,
    Policy::FileOrder,
    Policy::MaxFitness,
    Policy::MinFitness,
    Policy::MaxEntropy,
];

/// `control` is given the attributes that tie it to its label and its hint.
fn field(label: &str, name: &str, hint: &str, control: impl FnOnce(Html) -> Html) -> Html {
    let ties = markup!(r#"id="{0}" name="{0}" aria-describedby="{0}-hint""#, name);
    markup!(
        r#"<div class="field"><label for="{0}">{1}</label>{2}<small id="{0}-hint">{3}</small></div>"#,
        name,
        label,
        control(ties),
        hint
    )
}

fn text(label: &str, name: &str, value: &str, hint: &str) -> Html {
    field(label, name, hint, |ties| {
        markup!(r#"<input {} value="{}" spellcheck="false" autocapitalize="off">"#, ties, value)
    })
}

fn select(label: &str, name: &str, options: Html, hint: &str) -> Html {
    field(label, name, hint, |ties| markup!("<select {}>{}</select>", ties, options))
}

/// `kind` is `define` or `secret`.
fn variable(kind: &str, name: &str, value: &str) -> Html {
    let (noun, input) = match kind {
        "secret" => ("secret", markup!(r#"type="password" autocomplete="new-password" required"#)),
        _ => ("variable", markup!(r#"value="{}" spellcheck="false""#, value)),
    };
    markup!(
        r#"<div class="variable"><input name="{}-name" value="{}" aria-label="Name of the {}" placeholder="name" spellcheck="false" autocapitalize="off" required>
<input name="{}-value" {} aria-label="Value of the {}" placeholder="value"><button type="button" data-remove aria-label="Remove the {}">×</button></div>"#,
        kind,
        name,
        noun,
        kind,
        input,
        noun,
        noun
    )
}

fn variables(kind: &str, legend: &str, hint: &str, add: &str, rows: Html) -> Html {
    markup!(
        r##"<fieldset class="variables"><legend>{}</legend><small>{}</small>{}<button type="button" data-add="#new-{}">{}</button>
<template id="new-{}">{}</template></fieldset>"##,
        legend,
        hint,
        rows,
        kind,
        add,
        kind,
        variable(kind, "", "")
    )
}

fn project(run: &RunInput) -> Html {
    let source = &run.project;
    let option =
        |value: &String| markup!(r#"<option value="{}" selected>{}</option>"#, value, value);
    let entry = Some(&source.entry).filter(|entry| !entry.is_empty()).map(option);
    let environments =
        markup!(r#"<option value="">None</option>{}"#, source.environment.as_ref().map(option));
    let lost = source.file.iter().filter(|file| file.id.is_none()).map(|file| file.path.as_str());
    let note = match (source.file.len() as u64, lost.collect::<Vec<_>>()) {
        (0, _) => "Only the files that the project names are sent.".into(),
        (count, lost) if lost.is_empty() => {
            format!("It has the {} of the earlier task.", counted(count, "file"))
        }
        (_, lost) => {
            format!("Files with secrets are not stored. Choose these again: {}", lost.join(", "))
        }
    };
    markup!(
        r##"<section class="card"><h2>Project</h2><div id="drop"><p><b>Drop a project here</b>: its folder, its files or a zip file.</p>
<div class="actions"><button type="button" data-pick="#folder">Choose a folder</button><button type="button" data-pick="#files">Choose files or a zip</button></div>
<p id="chosen" class="soft" role="status">{}</p></div>
<input id="folder" type="file" webkitdirectory hidden><input id="files" type="file" multiple hidden>
<div class="fields">{}{}</div></section>"##,
        note,
        select("Project file", "entry", entry.unwrap_or_default(), ""),
        select("Environment", "environment", environments, "")
    )
}

fn settings(Recipe { run, secrets }: &Recipe) -> Html {
    let (source, strategy) = (&run.project, run.strategy.clone().unwrap_or_default());
    let define = |Variable { name, value, .. }: &Variable| variable("define", name, value);
    let policy = |policy: Policy| {
        let name = policy.to_string();
        markup!(
            "<option{}>{}</option>",
            (strategy.policy.as_ref() == Some(&name)).then_some(" selected"),
            name
        )
    };
    let halt = strategy.halt.as_deref().filter(|halt| *halt != "no-halt").unwrap_or_default();
    let is_unusual = !(halt.is_empty() && strategy.changed.is_empty() && source.must.is_empty())
        || strategy.policy.as_ref().is_some_and(|name| *name != Policy::default().to_string());
    markup!(
        r#"<section class="card"><h2>Values</h2>{}{}</section>
<section class="card"><h2>What to run</h2><div class="fields"><div class="across">{}</div>{}{}{}{}</div>
<details{}><summary>Order and stopping</summary><div class="fields">{}{}{}{}</div></details></section>"#,
        variables(
            "define",
            "Variables",
            "They take the place of the project's own, like -D.",
            "Add a variable",
            source
                .define
                .iter()
                .filter(|one| one.counts_in(source.environment.as_deref()))
                .map(define)
                .collect()
        ),
        variables(
            "secret",
            "Secrets",
            "Never stored, and masked in reports.",
            "Add a secret",
            secrets.iter().map(|name| variable("secret", name, "")).collect()
        ),
        text(
            "Only",
            "only",
            &source.only.join(", "),
            "Scenarios, samples or patterns, such as wire-ok/3, balance-*"
        ),
        text("Tags", "tag", &source.tag.join(", "), "Only scenarios with one of these"),
        text("Skip tags", "skipTag", &source.skip_tag.join(", "), "No scenario with one of these"),
        text(
            "Budget",
            "budget",
            strategy.budget.as_deref().unwrap_or_default(),
            "Start no sample after it, such as 2m"
        ),
        field("Jobs", "jobs", "Samples at once", |ties| markup!(
            r#"<input {} type="number" min="1" max="{}" value="{}" required>"#,
            ties,
            RunInput::MOST_JOBS,
            run.jobs.unwrap_or(1)
        )),
        is_unusual.then_some(" open"),
        select(
            "Policy",
            "policy",
            POLICIES.into_iter().map(policy).collect(),
            "Which sample runs next"
        ),
        text("Halt", "halt", halt, "Such as n-fit:1 or confidence:0.95"),
        text(
            "Changed components",
            "changed",
            &strategy.changed.join(", "),
            "Their samples run first"
        ),
        text("Must run", "must", &source.must.join(", "), "No budget or halt leaves these out")
    )
}

/// What only a client can ask for. The form keeps each as the earlier task had it, or drops it.
fn spread(Recipe { run, secrets }: &Recipe) -> Option<Html> {
    let choice = |label: &str, name: &str, value: Value, [kept, dropped]: [&str; 2]| {
        let options = markup!(
            r#"<option value="{}" selected>{}</option><option value="">{}</option>"#,
            value.to_string(),
            kept,
            dropped
        );
        select(label, name, options, "")
    };
    let pool =
        run.pool.as_deref().map(|it| choice("Pool", "pool", json!(it), [it, "The project's"]));
    let executors = run
        .executors
        .map(|it| choice("Executors", "executors", json!(it), [&it.to_string(), "One"]));
    let load = run.load.as_ref().map(|it| {
        choice("Load test", "load", json!(it), ["As the earlier task", "No: each sample once"])
    });
    // The form's values count in every environment, so one copy's would reach the others.
    let has_own_values =
        !secrets.is_empty() || run.project.define.iter().any(|one| one.environment.is_some());
    let copies = run.across.join(", ");
    let across = (!run.across.is_empty()).then(|| match has_own_values {
        true => markup!(
            r#"<p class="across soft">The earlier task ran across {}. This one runs in one environment, since the form has only one set of values.</p>"#,
            copies
        ),
        false => choice("Across", "across", json!(run.across), [&copies, "One environment"]),
    });
    let fields: Vec<Html> = [pool, executors, across, load].into_iter().flatten().collect();
    (!fields.is_empty()).then(|| {
        markup!(
            r#"<section class="card"><h2>How to run it</h2><div class="fields">{}</div></section>"#,
            fields.into_iter().collect::<Html>()
        )
    })
}

impl Visit<'_> {
    pub(super) fn form(&self) -> Outcome<Page> {
        let earlier = self.field("from").map(|id| self.tenant.recipe(&id)).transpose()?;
        let title = if earlier.is_some() { "Run again" } else { "New task" };
        let recipe = earlier.unwrap_or_default();
        let content = markup!(
            r#"<form id="project" method="post" autocomplete="off" data-stored="{}" data-strategy="{}" data-most="{}"><div>{}{}{}</div>
<aside class="card"><h2>Check</h2><div id="findings" tabindex="-1" aria-live="polite">
<p class="soft">The project is checked as soon as you choose it. That calls no service.</p></div>
<p role="alert" class="alert"></p><button class="primary">Start</button></aside></form>
<script type="module" src="{}assets/upload.js"></script>"#,
            json!(recipe.run.project.file).to_string(),
            json!(recipe.run.strategy).to_string(),
            self.gateway.station.host.settings.max_request,
            project(&recipe.run),
            settings(&recipe),
            spread(&recipe),
            self.root
        );
        Ok(Page::sheet(title, Html::default(), content))
    }
}
