//! The JSON report of a matrix. It is written instance by instance, and `matrix simulate` reads it.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::{Value, json};
use soapstone_matrix::{Curve, Findings, InstanceId, Model, Progress, Release, Standing};

use super::words::{Reasons, title};
use super::{POINTS, outcome};

fn versions<'a, 'm>(
    model: &'m Model,
    all: impl IntoIterator<Item = &'a Release>,
) -> BTreeMap<&'m str, &'m str> {
    all.into_iter().map(|&one| model.names(one)).collect()
}

pub(super) fn counts(all: Progress) -> Value {
    json!({"passed": all.passed, "failed": all.failed, "error": all.errors,
        "blocked": all.blocked, "untested": all.untested})
}

pub(super) fn conformance(curve: &Curve) -> Value {
    json!({"mean": curve.mean(), "curve": curve.smoothed(POINTS)})
}

fn instance(findings: &Findings, reasons: &Reasons<'_>, at: InstanceId) -> Value {
    let (own, standing) = (&findings.model.instances()[at], findings.standings[at]);
    let (component, version) = findings.model.names(own.release);
    let record = findings.records[at].as_ref().filter(|_| standing != Standing::Blocked);
    let mut view = record.map_or(json!({}), |record| json!(record));
    (view["component"], view["version"]) = (json!(component), json!(version));
    (view["needs"], view["outcome"]) =
        (json!(versions(&findings.model, &own.needs)), json!(standing));
    if let Some(place) = reasons.places[at] {
        view[if standing == Standing::Failed { "explanation" } else { "obstacle" }] = json!(place);
    }
    view
}

fn list(name: &str, items: impl Iterator<Item = Value>, out: &mut dyn Write) -> io::Result<()> {
    write!(out, ",\n\"{name}\": [")?;
    for (at, item) in items.enumerate() {
        write!(out, "{}\n{item}", if at == 0 { "" } else { "," })?;
    }
    write!(out, "]")
}

pub(super) fn write(findings: &Findings, out: &mut dyn Write) -> io::Result<()> {
    let (model, reasons, all) = (&*findings.model, Reasons::of(findings), findings.progress());
    let (counts, conformance) = (counts(all), conformance(&findings.curve));
    write!(
        out,
        "{{\"format\": 1, \"name\": {}, \"outcome\": {}, \"summary\": {},\n\
         \"counts\": {counts}, \"builds\": {}, \"seconds\": {},\n\"conformance\": {conformance}",
        json!(findings.name),
        json!(outcome(findings).name()),
        json!(title(findings)),
        findings.builds,
        json!(findings.seconds)
    )?;
    let explanations = findings.explanations.iter().zip(&reasons.explanations).map(|(one, summary)| {
        let set = |with: &Vec<Release>| versions(model, with.iter().chain([&one.release]));
        json!({"summary": summary, "component": model.names(one.release).0, "versions": set(&one.with),
            "alternatives": one.alternatives.iter().map(set).collect::<Vec<_>>(),
            "unsteady": one.is_unsteady,
            "smallest": one.is_smallest, "failures": one.failures.len()})
    });
    list("explanations", explanations, out)?;
    let obstacles = findings.obstacles.iter().zip(&reasons.obstacles).map(|(one, summary)| {
        let constraints = one.constraints.iter().map(|&at| &model.constraints[at]);
        let constraints = constraints.map(|own| json!({"text": own.text, "line": own.place.line}));
        json!({"summary": summary, "explanations": one.explanations, "errors": one.errors,
            "constraints": constraints.collect::<Value>(), "blocked": one.blocked.len()})
    });
    list("obstacles", obstacles, out)?;
    list("instances", (0..all.instances).map(|at| instance(findings, &reasons, at)), out)?;
    writeln!(out, "}}")
}
