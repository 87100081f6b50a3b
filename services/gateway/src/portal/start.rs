//! Checks the project that a browser offers, and starts it.
//!
//! The browser names all its files, and sends the content of those that the project has asked for.
//! Nothing is stored before the task starts, and then only the files that hold no secret.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;
use soapstone_host::api::{call, read};
use soapstone_host::{Opened, Rehearsal, Response, blocking, decode, json};
use soapstone_project::Project;
use soapstone_protocol::wire::{File, Head, ProjectSource, RunInput};
use soapstone_protocol::{Outcome, ServiceError};
use soapstone_report::html::{Html, prose};
use soapstone_report::markup;
use soapstone_source::{Location, Problem, Problems, Severity, counted, number};

use super::Visit;
use crate::messages::Invocation;

/// How many mistakes, scenarios or files are listed.
const LISTED: usize = 200;

/// The files that a project was read from, each with whether it may hold a secret.
fn named(project: &Project, source: &ProjectSource) -> Vec<(File, bool)> {
    let variables = source.define.iter().chain(&source.secret).map(|one| &one.value);
    let given: Vec<&str> = variables
        .chain(project.supplied.iter().map(|(_, value)| value))
        .map(String::as_str)
        .collect();
    let read: BTreeSet<String> = project.files.iter().map(Location::key).collect();
    let files = source.file.iter().map(|file| (file, Location::parse(&file.path)));
    files
        .filter(|(_, location)| read.contains(&location.key()))
        .map(|(file, location)| {
            (file.clone(), file.content.is_some() && project.file_holds_secret(&location, &given))
        })
        .collect()
}

/// What reports quote to repeat a sample in the project's own folder.
fn command(project: &Project, source: &ProjectSource) -> Vec<String> {
    let mut words = vec!["soapstone".to_owned(), "run".into()];
    words.extend(Some(source.entry.clone()).filter(|entry| entry != "soapstone.yaml"));
    words.extend(source.environment.iter().flat_map(|name| ["--env".into(), name.clone()]));
    let plain = source.define.iter().map(|one| (one, project.keeps_secret(&one.name, &one.value)));
    for (one, is_secret) in plain.chain(source.secret.iter().map(|one| (one, true))) {
        words.extend([
            "-D".into(),
            format!("{}={}", one.name, if is_secret { "***" } else { &one.value }),
        ]);
    }
    words
}

/// The first of some rows, and how many more there are.
fn first(rows: impl Iterator<Item = Html>, count: usize) -> Html {
    let more = (count > LISTED)
        .then(|| markup!(r#"<li class="soft">and {} more</li>"#, number((count - LISTED) as u64)));
    rows.take(LISTED).chain(more).collect()
}

fn listed(problems: &Problems) -> Html {
    let item = |problem: &Problem| {
        markup!(
            r#"<li class="{}"><code>{}</code><p>{}</p>{}</li>"#,
            if problem.severity == Severity::Error { "is-mistake" } else { "is-warning" },
            problem.place.to_string(),
            prose(&problem.message),
            problem.help.as_ref().map(|help| markup!(r#"<p class="soft">{}</p>"#, prose(help)))
        )
    };
    let mut all: Vec<&Problem> = problems.iter().collect();
    all.sort_by_key(|problem| problem.severity);
    let names_option =
        all.iter().filter_map(|one| one.help.as_ref()).any(|help| help.contains(" -D"));
    markup!(
        r#"<ul class="problems">{}</ul>{}"#,
        first(all.iter().copied().map(item), all.len()),
        names_option.then(|| markup!(
            "<p>In place of -D, add a variable or a secret under <b>Values</b>.</p>"
        ))
    )
}

fn overview(project: &Project, files: &[(File, bool)]) -> Html {
    let scenarios = project.outline();
    let tags: BTreeSet<&str> =
        project.scenarios.iter().flat_map(|one| &one.tags).map(String::as_str).collect();
    let fold = |summary: String, rows: Html| {
        markup!(
            r#"<details><summary>{}</summary><ul class="pairs">{}</ul></details>"#,
            summary,
            rows
        )
    };
    let pair = |name: &str, note: &str| {
        markup!(r#"<li><code>{}</code><span class="soft">{}</span></li>"#, name, note)
    };
    let part = |count: usize, noun: &str, rows: &mut dyn Iterator<Item = Html>| {
        (count > 0).then(|| fold(counted(count as u64, noun), first(rows, count)))
    };
    markup!(
        r#"<h3><span class="badge pass">Ready</span> {}</h3><p>{} will run.</p>{}{}{}{}{}"#,
        project.name,
        counted(project.samples.len() as u64, "sample"),
        listed(&project.warnings),
        part(
            scenarios.len(),
            "scenario",
            &mut scenarios
                .iter()
                .map(|one| pair(&one.name, &counted(one.count() as u64, "sample")))
        ),
        part(
            project.components.len(),
            "component",
            &mut project.components.iter().map(|one| pair(
                &one.name,
                if one.endpoint.is_some() { "deployed" } else { "virtual" }
            ))
        ),
        part(tags.len(), "tag", &mut tags.iter().map(|tag| pair(tag, ""))),
        part(
            files.len(),
            "file",
            &mut files.iter().map(|(file, is_secret)| pair(
                &file.path,
                if *is_secret { "holds a secret, so not stored" } else { "" }
            ))
        )
    )
}

impl Visit<'_> {
    /// Takes a `run`. Answers with what the project lacks and what was found, or with the task's page.
    pub(super) async fn offer(&self, start: bool) -> Outcome<Response> {
        let body = self.request.body().clone();
        let mut run: RunInput = blocking(move || read(&body)).await?;
        run.checked_jobs()?;
        let source = Arc::new(std::mem::take(&mut run.project));
        self.gateway.station.gather(&self.caller.tenant, &source).await?;
        let library = self.gateway.station.library(&self.caller.tenant)?.guarded();
        let Rehearsal { opened, lacking, environments } = library.rehearse(source.clone()).await?;
        let answer = |findings: Html| {
            json(
                &json!({"lacking": lacking, "environments": environments, "findings": String::from(findings)}),
            )
        };
        let opened = match opened {
            Ok(opened) => opened,
            Err((_, problems)) => {
                let count = counted(problems.errors() as u64, "mistake");
                return Ok(answer(markup!(
                    r#"<h3><span class="badge fail">{}</span></h3>{}"#,
                    count,
                    listed(&problems)
                )));
            }
        };
        let project = opened.project.clone();
        project
            .check_components(run.strategy.as_ref().map_or(&[], |strategy| &strategy.changed))
            .map_err(ServiceError::input)?;
        // A project can do without some files, such as a standard's schema, but not if they are at hand.
        let is_whole =
            source.file.iter().all(|file| file.content.is_some() || !lacking.contains(&file.path));
        let sorting = blocking(move || {
            let files = named(&project, &source);
            Ok((
                overview(&project, &files),
                command(&project, &source),
                files,
                Arc::unwrap_or_clone(source),
            ))
        });
        let (findings, command, files, source) = sorting.await?;
        if !(start && is_whole) {
            return Ok(answer(findings));
        }
        let mut file = Vec::new();
        for (mut one, is_secret) in files {
            if let Some(content) = one.content.take_if(|_| !is_secret) {
                let bytes = blocking(move || decode(&content)).await?;
                one.id =
                    Some(self.gateway.station.upload(&self.caller, bytes.into(), None).await?.0);
            }
            file.push(one);
        }
        self.invoke(
            RunInput { project: ProjectSource { file, ..source }, command, ..run },
            Some(opened),
        )
        .await
    }

    pub(super) async fn again(&self, id: &str) -> Outcome<Response> {
        if self.tenant.task(id)?.borrow().has_secrets {
            return Err(ServiceError::input(
                "its secrets were not stored, and must be given again",
            ));
        }
        self.invoke(self.tenant.recipe(id)?.run, None).await
    }

    async fn invoke(&self, run: RunInput, checked: Option<Opened>) -> Outcome<Response> {
        let invocation = Invocation { run: Some(run), ..Invocation::default() };
        let call =
            call("gateway", "invokeTestTask", &invocation, self.caller.clone(), self.request)
                .await?;
        let id = self.gateway.take(invocation, checked, &call).await?.task_id.unwrap_or_default();
        Ok(json(&json!({"next": format!("sessions/{}", Head::session(&id))})))
    }
}
