//! Finds the tree of calls in a lattice of messages. It knows nothing of XML.

/// The most messages in one lattice, since their order is kept as a matrix.
pub(super) const MOST_MESSAGES: usize = 2000;
const DEEPEST: usize = 64;

#[derive(Debug, Clone, Default)]
pub(super) struct Message {
    pub(super) name: String,
    /// The two ends of its call, whichever way the message goes.
    pub(super) caller: usize,
    pub(super) provider: usize,
    pub(super) operation: String,
    pub(super) is_request: bool,
    pub(super) origin: Origin,
    pub(super) next: Vec<usize>,
}

/// When the caller can make a call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Origin {
    /// While it serves another.
    #[default]
    Deployed,
    /// Also on its own.
    Virtual,
    /// On its own, unless it owes an answer.
    Initiator,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Call {
    pub(super) request: usize,
    pub(super) answer: Option<usize>,
    pub(super) unordered: bool,
    pub(super) calls: Vec<Call>,
}

/// The message to point at, and what is wrong there.
type Flaw = (usize, String);

struct Lattice<'m> {
    messages: &'m [Message],
    /// Each message after all that lead to it.
    sorted: Vec<usize>,
    /// For each message, whether each other one leads to it.
    after: Vec<Vec<bool>>,
    answers: Vec<Option<usize>>,
    parents: Vec<Option<usize>>,
}

/// The calls that we make ourselves, in order, each with the calls that it causes.
pub(super) fn steps(messages: &[Message]) -> Result<Vec<Call>, Flaw> {
    if messages.len() > MOST_MESSAGES {
        return Err((MOST_MESSAGES, format!("it has over {MOST_MESSAGES} nodes")));
    }
    let mut lattice = Lattice::sort(messages)?;
    for at in lattice.sorted.clone().into_iter().filter(|&at| !messages[at].is_request) {
        let request = lattice.request_of(at)?;
        lattice.answers[request] = Some(at);
    }
    for at in lattice.sorted.clone().into_iter().filter(|&at| messages[at].is_request) {
        lattice.parents[at] = lattice.parent_of(at)?;
    }
    lattice.calls(None, 0)
}

impl<'m> Lattice<'m> {
    fn sort(messages: &'m [Message]) -> Result<Self, Flaw> {
        let count = messages.len();
        let mut waiting = vec![0; count];
        messages.iter().flat_map(|message| &message.next).for_each(|&next| waiting[next] += 1);
        let mut sorted: Vec<usize> = (0..count).filter(|&at| waiting[at] == 0).collect();
        let (mut after, mut done) = (vec![vec![false; count]; count], 0);
        while let Some(&at) = sorted.get(done) {
            let mut before = after[at].clone();
            before[at] = true;
            for &next in &messages[at].next {
                after[next].iter_mut().zip(&before).for_each(|(own, earlier)| *own |= earlier);
                waiting[next] -= 1;
                sorted.extend((waiting[next] == 0).then_some(next));
            }
            done += 1;
        }
        if let Some(stuck) = waiting.iter().position(|&left| left > 0) {
            return Err((
                stuck,
                format!("`next` goes in a circle before `{}`", messages[stuck].name),
            ));
        }
        Ok(Self { messages, sorted, after, answers: vec![None; count], parents: vec![None; count] })
    }

    fn precedes(&self, one: usize, other: usize) -> bool {
        self.after[other][one]
    }

    fn name(&self, at: usize) -> &str {
        &self.messages[at].name
    }

    /// The last request before a message that fits it.
    fn latest(&self, at: usize, fits: impl Fn(usize) -> bool) -> Result<Option<usize>, Flaw> {
        let is_earlier = |&one: &usize| self.messages[one].is_request && self.precedes(one, at);
        let mut all = self.sorted.iter().rev().copied().filter(is_earlier).filter(|&one| fits(one));
        let Some(last) = all.next() else { return Ok(None) };
        match all.find(|&other| !self.precedes(other, last)) {
            None => Ok(Some(last)),
            Some(other) => {
                let [own, other, last] = [at, other, last].map(|one| self.name(one));
                Err((at, format!("`{own}` could belong to `{other}` or to `{last}`")))
            }
        }
    }

    fn request_of(&self, answer: usize) -> Result<usize, Flaw> {
        let call = |at: usize| {
            let message = &self.messages[at];
            (message.caller, message.provider, &message.operation)
        };
        let found =
            self.latest(answer, |at| self.answers[at].is_none() && call(at) == call(answer));
        found?.ok_or_else(|| {
            (answer, format!("`{}` answers no request before it", self.name(answer)))
        })
    }

    fn parent_of(&self, request: usize) -> Result<Option<usize>, Flaw> {
        let own = &self.messages[request];
        let is_open = |at: usize| match self.answers[at] {
            Some(answer) => !self.precedes(answer, request),
            None => own.origin != Origin::Initiator,
        };
        match self.latest(request, |at| self.messages[at].provider == own.caller && is_open(at))? {
            None if own.origin == Origin::Deployed => Err((
                request,
                format!("the sender of `{}` is not serving a request then", own.name),
            )),
            parent => Ok(parent),
        }
    }

    fn calls(&self, parent: Option<usize>, depth: usize) -> Result<Vec<Call>, Flaw> {
        let is_own = |&at: &usize| self.messages[at].is_request && self.parents[at] == parent;
        let requests: Vec<usize> = self.sorted.iter().copied().filter(is_own).collect();
        let end = |request: usize| self.answers[request].unwrap_or(request);
        let is_before = |one: usize, other: usize| self.precedes(end(one), other);
        // The project says which calls may mix by marking neighbours, so two such groups in a row
        // would be one.
        let groups: Vec<&[usize]> =
            requests.chunk_by(|&one, &next| !is_before(one, next)).collect();
        let mut calls: Vec<Call> = Vec::new();
        for group in groups {
            let earlier = calls.len();
            for &request in group {
                let flaw = |what: &str, other: usize| {
                    Err((
                        request,
                        format!("`{}` {what} `{}`", self.name(request), self.name(other)),
                    ))
                };
                let unordered = group.len() > 1;
                for (at, other) in calls.iter().enumerate() {
                    if is_before(other.request, request) != (at < earlier) {
                        return flaw(
                            "is in a parallel branch of several calls, with",
                            other.request,
                        );
                    }
                    if parent.is_none() && at >= earlier {
                        return flaw(
                            "is a stimulus that would be sent in parallel with",
                            other.request,
                        );
                    }
                    if unordered && other.unordered && at + 1 == earlier {
                        return flaw("is in a parallel group right after that of", other.request);
                    }
                }
                let outer = parent.and_then(|parent| self.answers[parent]);
                if let Some(outer) = outer.filter(|&outer| self.precedes(outer, end(request))) {
                    return flaw("is still open after its caller has sent", outer);
                }
                if depth == DEEPEST {
                    return Err((request, format!("calls nest deeper than {DEEPEST} levels")));
                }
                let (answer, inner) =
                    (self.answers[request], self.calls(Some(request), depth + 1)?);
                calls.push(Call { request, answer, unordered, calls: inner });
            }
        }
        Ok(calls)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `ab` is a request from `a` to `b` and `AB` its answer; `t` is the tester. Each path is a
    /// chain of `next`.
    fn tree(paths: &[&str]) -> String {
        let mut messages: Vec<Message> = Vec::new();
        for path in paths {
            let mut last: Option<usize> = None;
            for name in path.split(' ') {
                let ends = name.to_lowercase().into_bytes();
                let at = messages.iter().position(|one| one.name == name).unwrap_or_else(|| {
                    messages.push(Message {
                        name: name.into(),
                        caller: ends[0].into(),
                        provider: ends[1].into(),
                        is_request: name.as_bytes() == ends,
                        origin: if ends[0] == b't' { Origin::Initiator } else { Origin::Deployed },
                        ..Message::default()
                    });
                    messages.len() - 1
                });
                last.replace(at).into_iter().for_each(|last| messages[last].next.push(at));
            }
        }
        fn show(calls: &[Call], messages: &[Message]) -> String {
            let one = |call: &Call| {
                let mark = if call.unordered { "~" } else { "" };
                format!("{mark}{}({})", messages[call.request].name, show(&call.calls, messages))
            };
            calls.iter().map(one).collect::<Vec<_>>().join(" ").replace("()", "")
        }
        steps(&messages).map_or_else(|(_, cause)| cause, |calls| show(&calls, &messages))
    }

    #[test]
    fn chains_nest_and_forks_are_unordered() {
        assert_eq!(tree(&["ta ab bc BC AB ad AD TA tb TB"]), "ta(ab(bc) ad) tb");
        assert_eq!(tree(&["ta ab AB ad AD TA", "ta ac AC ad"]), "ta(~ab ~ac ad)");
        assert_eq!(tree(&["ta ab ac AB AC TA"]), "ta(~ab ~ac)");
        assert_eq!(tree(&["ta ab ba ac AC BA AB TA"]), "ta(ab(ba(ac)))");
        assert_eq!(tree(&["ta ab bc BC TA"]), "ta(ab(bc))");
    }

    #[test]
    fn what_is_no_call_tree_is_named() {
        for (paths, cause) in [
            (&["ta ab AB ta"][..], "goes in a circle"),
            (&["ta AB TA"], "`AB` answers no request"),
            (&["ta bc BC TA"], "the sender of `bc` is not serving"),
            (&["ta TA ab AB"], "the sender of `ab` is not serving"),
            (&["ta ab TA AB"], "`ab` is still open"),
            (&["ta TA", "tb TB"], "sent in parallel"),
            (&["ta ab AB ac AC TA", "ta ad AD TA"], "parallel branch of several calls"),
            (&["ta ab AB ad AD TA", "ta ac AC ae AE TA", "AB ae", "AC ad"], "right after"),
        ] {
            assert!(tree(paths).contains(cause), "{paths:?}: {}", tree(paths));
        }
    }
}
