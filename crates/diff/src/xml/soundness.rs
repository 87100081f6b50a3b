//! What is newly wrong with the schemas themselves, even where no old message leads.

use std::collections::{BTreeSet, HashSet};

use soapstone_contract::Contract;
use soapstone_source::Problem;

use crate::{Change, Diff, Effect, Verdict};

/// What the old contract has wrong too is no change.
fn new_problems([old, new]: [&Contract; 2]) -> Vec<Problem> {
    if old.texts().eq(new.texts()) {
        return Vec::new();
    }
    let mut known: HashSet<_> = old.dangling().into_iter().map(|one| one.message).collect();
    let mut found = new.dangling();
    found.retain(|one| known.insert(one.message.clone()));
    if known.is_empty() {
        found.extend(new.compile_since(old).err().filter(|_| old.compile().is_ok()));
    }
    found
}

pub(super) fn check(sides: [&Contract; 2], diff: &mut Diff) {
    let mut problems = new_problems(sides);
    problems.retain(|one| !diff.changes.iter().any(|said| said.what.ends_with(&one.message)));
    if problems.is_empty() {
        return;
    }
    let mut names = BTreeSet::from_iter(sides[0].operations.iter().map(|o| o.name.to_string()));
    if names.is_empty() {
        names.extend(sides[0].global_elements().map(|one| one.name.local.to_string()));
    }
    let effect = Some(Effect {
        verdict: Verdict::Unproved,
        reason: "a service or a client may not load it".into(),
        operations: Vec::from_iter(names),
        fields: Vec::new(),
        example: None,
    });
    let changes = problems.into_iter().map(|problem| Change {
        subject: "the schema".into(),
        what: format!("is now broken: {}", problem.message),
        old: None,
        new: Some(problem.place),
        request: effect.clone(),
        response: effect.clone(),
    });
    let at = diff.changes.partition_point(|one| one.verdict() == Verdict::Breaking);
    diff.changes.splice(at..at, changes);
}
