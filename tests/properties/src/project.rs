//! Projects in YAML and in XML, with their data and state machines, and matrix files.

use std::cell::Cell;
use std::collections::BTreeSet;

use soapstone_arbiter::Spec;
use soapstone_matrix::{Known, Method, Outline, Plan};
use soapstone_project::{Keeper, Options, Project, SUITE, export, load, load_with};
use soapstone_protocol::Cause;
use soapstone_source::{Limits, Location, Memory};
use soapstone_template::Values;

use crate::files::Files;

/// A few bytes may rightly ask for a million samples or instances. Past so many, it is left at reading.
const MOST: usize = 300;

/// Gives up after so many messages have been checked.
struct Impatient(Cell<usize>);

impl Keeper for Impatient {
    fn is_superseded(&self) -> bool {
        self.0.replace(self.0.get() + 1) > 10 * MOST
    }
}

pub fn project(input: &[u8]) -> bool {
    let Some(files) = Files::of(input) else { return false };
    if let Ok(text) = str::from_utf8(&files.first.bytes) {
        for span in soapstone_lsp::spans(text) {
            assert!(text.get(span.clone()).is_some(), "{span:?} is no part of the text");
        }
    }
    if files.name().starts_with("matrix") {
        return matrix(&files);
    }
    let (documents, keeper) = (files.documents(), Impatient(Cell::new(0)));
    let project = match load_with(&files.first.location, &documents, &Options::default(), &keeper) {
        Ok(project) => project,
        Err(problems) => {
            assert!(problems.errors() > 0, "it is refused without an error");
            files.hold(problems.iter());
            return false;
        }
    };
    files.hold(project.warnings.iter());
    if keeper.is_superseded() || project.samples.len() > MOST {
        return true;
    }
    samples(&project);
    exported(&files, &documents, &project);
    let machines = soapstone_behaviour::check(&project, &documents);
    let (Ok(problems) | Err(problems)) = &machines;
    files.hold(problems.iter());
    machines.is_ok()
}

fn samples(project: &Project) {
    let ids: BTreeSet<String> = project.samples.iter().map(|&sample| project.id(sample)).collect();
    assert_eq!([ids.len(), project.digests().len()], [project.samples.len(); 2]);
    for &sample in project.samples.iter().take(8) {
        let values = project.values(sample);
        for call in project.scenarios[sample.scenario].calls() {
            for spec in [&call.request, &call.response] {
                spec.depict(&values);
                own_message(spec, &values, project.limits);
            }
        }
    }
}

/// What is written from plain values is well-formed, and has those values.
fn own_message(spec: &Spec, values: &Values, limits: Limits) {
    let version = spec.messages.version;
    let Ok(packet) = spec.write(version, values) else { return };
    let judgement = packet
        .open(limits, |opened| spec.judge(&packet, opened.as_ref().copied(), version, values));
    let is_plain = spec.validate
        && spec.body.is_some()
        && spec.rest.is_none()
        && spec.fault.is_none()
        && spec.literal.is_none()
        && spec.status.is_none()
        && spec.http_headers.is_empty()
        && spec.assertions.is_empty()
        && spec.attachments.is_empty()
        && spec.whole.text.is_empty()
        && spec.slots().iter().all(|&slot| values.get(slot).is_some())
        && spec.matchers().iter().all(|matcher| matcher.value().is_some());
    let finding = judgement.finding.filter(|finding| is_plain && finding.cause == Cause::Mismatch);
    assert!(finding.is_none(), "{finding:?}\n{}", packet.text(limits));
}

/// What `export` writes loads, with the samples that it counted.
fn exported(files: &Files, documents: &Memory, project: &Project) {
    let written = export(&project.location, documents, &Options::default());
    let Ok(written) = written.inspect_err(|problems| files.hold(problems.iter())) else { return };
    if written.files.is_empty() || !written.secrets.is_empty() {
        return;
    }
    match load(&Location::parse(SUITE), &Memory::from_iter(written.files), &Options::default()) {
        Ok(again) => assert_eq!(again.samples.len(), written.samples),
        Err(problems) => panic!("the export does not load: {problems}"),
    }
}

fn matrix(files: &Files) -> bool {
    let model = soapstone_matrix::load(&files.first.location, &files.documents());
    let Ok(model) = model.inspect_err(|problems| files.hold(problems.iter())) else { return false };
    if model.instances().len() <= MOST {
        let plan = Plan::new(model.into(), Method::default(), &Known::default());
        for end in plan.configurations() {
            let releases: Vec<_> = plan.path(end).iter().map(|&node| plan.release(node)).collect();
            let components: BTreeSet<_> = releases.iter().map(|one| one.component).collect();
            assert_eq!(components.len(), releases.len(), "a component is built twice");
        }
        assert!(!Outline::new(plan).to_string().is_empty());
    }
    true
}
