//! The sentences that every view of a matrix shares. They hold users' text as it is.

use std::collections::BTreeSet;

use soapstone_matrix::{
    Explanation, Findings, InstanceId, Model, Obstacle, Progress, Record, Release, Stage, Standing,
};
use soapstone_protocol::Verdict;
use soapstone_source::{counted, excerpt, number};

/// How many things a sentence names, and how many lines of a log are shown.
const NAMED: usize = 4;
const LINES: usize = 15;

fn some(all: impl ExactSizeIterator<Item = String>, between: &str) -> String {
    let more = all.len().saturating_sub(NAMED);
    let more = (more > 0).then(|| format!("{} more", number(more)));
    all.take(NAMED).chain(more).collect::<Vec<_>>().join(between)
}

pub(super) fn instances(count: usize) -> String {
    counted(count, "instance")
}

/// In the two largest units.
pub(super) fn time(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    match whole {
        0..10 => format!("{seconds:.2}s"),
        10..60 => format!("{whole}s"),
        60..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        _ => format!("{}h {:02}m", whole / 3600, whole / 60 % 60),
    }
}

pub(super) fn release(model: &Model, release: Release) -> String {
    let (component, version) = model.names(release);
    format!("{component} {version}")
}

fn together(model: &Model, set: &[Release]) -> String {
    set.iter().map(|&one| release(model, one)).collect::<Vec<_>>().join(" and ")
}

/// The counts that are not zero, each with its words.
pub(super) fn parts(all: Progress) -> impl Iterator<Item = (Verdict, usize, &'static str)> {
    let parts = [
        (Verdict::Pass, all.passed, "passed"),
        (Verdict::Fail, all.failed, "failed"),
        (Verdict::Inconclusive, all.errors, "could not be judged"),
        (Verdict::None, all.blocked, "cannot be tested"),
        (Verdict::None, all.untested, "not tested yet"),
    ];
    parts.into_iter().filter(|part| part.1 > 0)
}

pub(super) fn tally(all: Progress) -> String {
    let parts = parts(all).map(|(_, count, words)| format!("{} {words}", number(count)));
    parts.collect::<Vec<_>>().join(", ")
}

pub(super) fn explanation(model: &Model, one: &Explanation) -> String {
    let own = release(model, one.release);
    let has_needs = || !model.instances()[one.failures[0]].needs.is_empty();
    match &one.with[..] {
        [] if one.is_unsteady => format!("{own} both passes and fails on the same versions"),
        [] if has_needs() => format!("{own} fails with everything tried"),
        [] => format!("{own} fails"),
        with => format!("{own} fails with {}", together(model, with)),
    }
}

/// What else may explain the same failures, with labels.
pub(super) fn doubts(model: &Model, one: &Explanation) -> Vec<(&'static str, String)> {
    let sets = some(one.alternatives.iter().map(|set| together(model, set)), ", or with ");
    let doubts = [
        (!sets.is_empty(), "or", format!("with {sets}: the results fit that equally well")),
        (!one.is_smallest, "note", "none can be left out, but a smaller set may exist".into()),
    ];
    doubts.into_iter().filter(|doubt| doubt.0).map(|(_, label, text)| (label, text)).collect()
}

/// The versions that an obstacle blocks instances of.
pub(super) fn blocked(model: &Model, one: &Obstacle) -> String {
    let all: BTreeSet<Release> =
        one.blocked.iter().map(|&at| model.instances()[at].release).collect();
    some(all.into_iter().map(|one| release(model, one)), ", ")
}

pub(super) fn obstacle(findings: &Findings, one: &Obstacle) -> String {
    let model = &findings.model;
    let failures =
        one.explanations.iter().map(|&at| explanation(model, &findings.explanations[at]));
    let errors = one.errors.iter().map(|&at| format!("{} could not be judged", model.describe(at)));
    let constraints = one.constraints.iter().map(|&at| {
        let own = &model.constraints[at];
        format!("`{}` ({}) rules out the other ways", own.text, own.place)
    });
    let all = [some(failures, "; "), some(errors, "; "), some(constraints, "; ")];
    all.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ")
}

/// What a record that did not pass has to show, with labels. The end of its log comes last.
pub(super) fn evidence(record: &Record) -> Vec<(&'static str, String)> {
    let built = &record.built;
    let stage = match built.stage {
        Some(Stage::Build) => "build",
        Some(Stage::Test) => "test",
        None => "because",
    };
    let under: Vec<String> = record.under.iter().map(ToString::to_string).collect();
    let mut lines = vec![
        ("built on", excerpt(&under.join(", "), 600)),
        (stage, excerpt(&built.message, 600)),
        ("worker", format!("{}, after {}", record.worker, time(built.seconds()))),
        ("log", built.log.clone().unwrap_or_default()),
    ];
    lines.retain(|(_, line)| !line.is_empty());
    let tail: Vec<&str> = built.tail.trim_end().lines().collect();
    let tail = tail[tail.len().saturating_sub(LINES)..].iter();
    lines.extend(tail.map(|line| ("", excerpt(line, 300))));
    lines
}

/// The work that the results took.
pub(super) fn effort(findings: &Findings) -> String {
    let (builds, time) = (findings.builds, time(findings.seconds));
    format!("{} in {time} of work", counted(builds, "build"))
}

/// The findings in one sentence.
pub fn title(findings: &Findings) -> String {
    let all = findings.progress();
    match &findings.explanations[..] {
        [] if all.passed == all.instances && all.passed > 1 => {
            format!("All {} passed", instances(all.passed))
        }
        [] if all.passed == all.instances => format!("{} passed", instances(all.passed)),
        [] => format!(
            "Nothing failed, but only {} of {} passed",
            number(all.passed),
            instances(all.instances)
        ),
        [one] => explanation(&findings.model, one),
        several => format!(
            "{} incompatibilities explain {} failures",
            number(several.len()),
            number(all.failed)
        ),
    }
}

/// For each instance, the place of its explanation if it failed, or of its obstacle if it is blocked.
fn places(findings: &Findings) -> Vec<Option<usize>> {
    let mut all = vec![None; findings.standings.len()];
    let failed = findings.explanations.iter().map(|one| &one.failures).enumerate();
    let blocked = findings.obstacles.iter().map(|one| &one.blocked).enumerate();
    for (at, instances) in failed.chain(blocked) {
        instances.iter().for_each(|&instance| all[instance] = Some(at));
    }
    all
}

/// Why each instance did not pass.
pub(super) struct Reasons<'a> {
    findings: &'a Findings,
    pub(super) places: Vec<Option<usize>>,
    pub(super) explanations: Vec<String>,
    pub(super) obstacles: Vec<String>,
}

impl<'a> Reasons<'a> {
    pub(super) fn of(findings: &'a Findings) -> Self {
        let explanations =
            findings.explanations.iter().map(|one| explanation(&findings.model, one));
        Self {
            findings,
            places: places(findings),
            explanations: explanations.collect(),
            obstacles: findings.obstacles.iter().map(|one| obstacle(findings, one)).collect(),
        }
    }

    /// Empty for one that passed.
    pub(super) fn of_instance(&self, instance: InstanceId) -> &str {
        let record = &self.findings.records[instance];
        match (self.findings.standings[instance], self.places[instance], record) {
            (Standing::Failed, Some(at), _) => &self.explanations[at],
            (Standing::Blocked, Some(at), _) => &self.obstacles[at],
            (Standing::Error, _, Some(record)) => &record.built.message,
            (Standing::Untested, ..) => "no run has reached it",
            _ => "",
        }
    }
}
