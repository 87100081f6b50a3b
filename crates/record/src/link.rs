//! Decides what becomes of each value: it stays, is captured for a later request, becomes a secret
//! variable, or is left out of its oracle.

use std::collections::{BTreeSet, HashMap, HashSet};

use aho_corasick::{AhoCorasick, MatchKind};
use soapstone_arbiter::Packet;
use soapstone_author::Yaml;
use soapstone_engine::Mask;
use soapstone_project::Project;
use soapstone_source::Limits;

use crate::exchange::{is_secret, words};
use crate::nest::Step;
use crate::tap::Notes;
use crate::vary::{is_generated, state_fields, varied};
use crate::walk::{CAPTURE, JOINED, captures, entries, gone, name_of, parts, prune, values};

/// The last words of the names of fields that identify something.
const IDENTIFYING: &[&str] = &[
    "id",
    "ids",
    "key",
    "ref",
    "reference",
    "number",
    "no",
    "nr",
    "handle",
    "session",
    "ticket",
    "cursor",
];

fn is_identifier(name: &str) -> bool {
    words(name.trim_end_matches(char::is_numeric))
        .last()
        .is_some_and(|last| IDENTIFYING.contains(&&**last))
}

/// Whether a value is unlikely to turn up twice by chance.
fn is_distinct(value: &str) -> bool {
    value.len() >= 5
        && value.contains(|c: char| c.is_ascii_digit())
        && !(value.contains('.') && value.parse::<f64>().is_ok())
        || value.len() >= 16 && !value.contains(' ')
}

/// A name for a variable that none of these has.
fn fresh(field: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let stem: String = field.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').collect();
    let stem = if stem.is_empty() { "value".into() } else { stem };
    let mut names =
        [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}_{number}")));
    names.find(|name| !is_taken(name)).unwrap_or_default()
}

/// Whether a value is itself XML, JSON or a query with a secret field, which the mask then knows.
fn names_secret(mask: &mut Mask, value: &str) -> bool {
    let line = Some((http::Method::GET, String::new()));
    let packet = || Packet { body: format!("&{value}").into(), line, ..Packet::default() };
    value.contains(['<', '"', '='])
        && mask.learn(&packet(), Limits::default()).matches("***").count()
            > value.matches("***").count()
}

/// Every secret that a recording has seen.
pub(crate) struct Vault {
    known: Option<AhoCorasick>,
    /// Has those that stand by name inside a value that is itself XML, JSON or a query.
    inner: Mask,
    /// The variables that stimuli need: each one's name and its call's label, by its value.
    pub(crate) variables: HashMap<String, (String, String)>,
    names: HashSet<String>,
}

impl Vault {
    pub(crate) fn new(mut secrets: Vec<String>) -> Self {
        // A shorter one is only known where its name stands, since it would match all over.
        secrets.retain(|secret| secret.len() >= 4);
        secrets.sort();
        secrets.dedup();
        let known =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(secrets).ok();
        Self { known, inner: Mask::default(), variables: HashMap::new(), names: HashSet::new() }
    }

    pub(crate) fn masked(&self, text: &str) -> String {
        let (mut out, mut copied) = (String::new(), 0);
        for found in self.known.iter().flat_map(|known| known.find_iter(text)) {
            out.extend([&text[copied..found.start()], "***"]);
            copied = found.end();
        }
        out.push_str(&text[copied..]);
        self.inner.apply(&mut out);
        out
    }

    fn holds(&self, name: &str, value: &str) -> bool {
        is_secret(name, value)
            || self.masked(value) != value
            || names_secret(&mut Mask::default(), value)
    }

    fn variable(&mut self, label: &str, field: &str, value: &str) -> String {
        let (name, _) = self.variables.entry(value.into()).or_insert_with(|| {
            let name = fresh(field, |name| self.names.contains(&name.to_ascii_lowercase()));
            self.names.insert(name.to_ascii_lowercase());
            (name, label.into())
        });
        format!("${{{name}}}")
    }
}

/// A value that a deployed component sent before anyone else did.
struct Source {
    path: String,
    value: String,
    /// The positions of its message, of its step, and of the last step that has it again.
    message: usize,
    steps: (usize, usize),
    /// It differs from one run to the next.
    is_fleeting: bool,
    is_needed: bool,
    variable: String,
}

#[derive(Default)]
struct Links {
    sources: Vec<Source>,
    /// By the position of a value among all: its source, and whether it is that source itself.
    uses: HashMap<usize, (usize, bool)>,
    /// The values that a replay sends, and so gets back as they are.
    sent: HashSet<String>,
}

impl Links {
    fn find(
        steps: &mut [Step],
        vault: &mut Vault,
        varied: &BTreeSet<String>,
        state: &HashSet<String>,
    ) -> Self {
        let (mut links, mut latest) = (Self::default(), HashMap::<String, Vec<usize>>::new());
        let (mut position, mut message, mut named) = (0, 0, HashSet::new());
        for (at, step) in steps.iter_mut().enumerate() {
            step.messages(&mut |label, time, is_ours, yaml| {
                message += 1;
                parts(yaml, &mut label.to_owned(), &mut |path, part| {
                    let Yaml::Value(value) = part else { return };
                    let name = name_of(path);
                    position += 1;
                    names_secret(&mut vault.inner, value);
                    let is_meant = |&source: &usize| {
                        let own = name_of(&links.sources[source].path);
                        let [one, two] = [own, name].map(|name| words(name).concat());
                        let is_alike = one.ends_with(&two) || two.ends_with(&one);
                        is_distinct(value) || is_alike || is_secret(own, value) && value.len() >= 4
                    };
                    let found =
                        latest.get(value).and_then(|all| all.iter().copied().rfind(is_meant));
                    if let Some(found) = found {
                        let source = &mut links.sources[found];
                        source.is_needed |= is_ours;
                        source.steps.1 = at;
                        return links.uses.extend([(position, (found, false))]);
                    }
                    if is_ours {
                        named.extend(is_identifier(name).then(|| value.clone()));
                        return links
                            .sent
                            .extend((!links.sent.contains(value)).then(|| value.clone()));
                    }
                    let is_echo = if is_distinct(value) || is_secret(name, value) {
                        &links.sent
                    } else {
                        &named
                    }
                    .contains(value);
                    let is_fleeting = varied.contains(path)
                        || is_secret(name, value)
                        || is_generated(value, time);
                    let is_made =
                        is_identifier(name) || is_distinct(value) && !state.contains(name);
                    let is_plain =
                        matches!(&**value, "" | "true" | "false") || path.contains(JOINED[1]);
                    if !is_echo && !is_plain && (is_fleeting || is_made) {
                        latest.entry(value.clone()).or_default().push(links.sources.len());
                        links.uses.insert(position, (links.sources.len(), true));
                        let (path, variable) = (path.into(), String::new());
                        links.sources.push(Source {
                            path,
                            value: value.clone(),
                            message,
                            steps: (at, at),
                            is_fleeting,
                            is_needed: false,
                            variable,
                        });
                    }
                });
            });
        }
        links
    }
}

/// Finds the values that a replay gets anew where they stand inside a text, as in "Order 4711 is paid".
struct Quotes(Option<AhoCorasick>);

impl Quotes {
    fn of(sources: &[Source]) -> Self {
        let fleeting = sources.iter().filter(|one| one.is_fleeting).map(|one| &*one.value);
        let values: BTreeSet<&str> =
            fleeting.filter(|own| own.len() >= 3 && own.contains(char::is_numeric)).collect();
        Self(AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(values).ok())
    }

    /// `None` if the text has none. Otherwise its template, if `variable` has a name for each.
    fn template<'v>(
        &self,
        text: &str,
        variable: impl Fn(&str) -> Option<&'v String>,
    ) -> Option<Option<String>> {
        let is_word = |found: &aho_corasick::Match| {
            found.len() < text.len()
                && !text[..found.start()].ends_with(char::is_alphanumeric)
                && !text[found.end()..].starts_with(char::is_alphanumeric)
        };
        // A number or a date holds such digits only by chance.
        text.contains(|c: char| c.is_alphabetic() && !"TZ".contains(c)).then_some(())?;
        let (mut out, mut copied) = (String::new(), 0);
        for found in self.0.as_ref()?.find_iter(text).filter(is_word) {
            let (before, value) = (&text[copied..found.start()], &text[found.range()]);
            let name = variable(value).filter(|_| is_distinct(value) && !before.ends_with('$'));
            let Some(name) = name else { return Some(None) };
            out += &format!("{}${{{name}}}", Yaml::verbatim(before));
            copied = found.end();
        }
        (copied > 0).then(|| Some(out + &Yaml::verbatim(&text[copied..])))
    }
}

/// Drops the `Cookie` of a request that only returns what earlier answers set, as a replay's jar
/// will. Gives for each such request the positions of the first of those steps, and its own.
fn cookies(project: &Project, steps: &mut [Step]) -> Vec<(usize, usize)> {
    let (mut set, mut spans) = (HashMap::new(), Vec::new());
    for (at, step) in steps.iter_mut().enumerate() {
        parts(&mut step.request, &mut String::new(), &mut |path, part| {
            let ("/httpHeaders/cookie", Yaml::Value(all)) = (path, &*part) else { return };
            let from: Option<Vec<usize>> =
                all.split(';').map(|pair| set.get(pair.trim()).copied()).collect();
            if let Some(first) = from.and_then(|from| from.into_iter().min()) {
                spans.push((first, at));
                *part = gone();
            }
        });
        let keeps = !project.components[step.provider].access.no_cookies;
        set.extend(step.cookies.drain(..).filter(|_| keeps).map(|cookie| (cookie, at)));
    }
    spans
}

/// Gives, for each step, whether it must be in one scenario with the step before it.
pub(crate) fn link(
    project: &Project,
    steps: &mut [Step],
    vault: &mut Vault,
    notes: &mut Notes,
) -> Vec<bool> {
    let state = state_fields(project);
    let varied = varied(project, steps, &state);
    let mut spans = cookies(project, steps);
    let Links { mut sources, uses, sent } = Links::find(steps, vault, &varied, &state);
    spans.extend(sources.iter().filter(|one| one.is_needed).map(|one| one.steps));
    spans.sort();
    let (mut is_joined, mut reached) = (vec![false; steps.len()], 0);
    for (first, last) in spans {
        (first.max(reached) + 1..=last).for_each(|at| is_joined[at] = true);
        reached = reached.max(last);
    }
    // A field whose value had to be captured once is as new in every other answer.
    let made: HashSet<String> =
        sources.iter().filter(|one| one.is_needed).map(|one| one.path.clone()).collect();
    sources.iter_mut().for_each(|one| one.is_fleeting |= made.contains(&one.path));
    let (mut position, mut message, mut taken, mut left) = (0, 0, HashSet::new(), BTreeSet::new());
    // By its value, each capture of the current scenario: its message and its variable.
    let (quotes, mut captured) = (Quotes::of(&sources), HashMap::<String, (usize, String)>::new());
    for (step, &is_joined) in steps.iter_mut().zip(&is_joined) {
        taken.retain(|_| is_joined);
        captured.retain(|_, _| is_joined);
        step.messages(&mut |label, time, is_ours, yaml| {
            message += 1;
            parts(yaml, &mut label.to_owned(), &mut |path, part| {
                let Yaml::Value(value) = part else { return };
                position += 1;
                let (name, found) = (name_of(path), uses.get(&position));
                let source = found.map(|&(source, is_first)| (&mut sources[source], is_first));
                let is_unsteady = match source {
                    Some((source, true)) if source.is_needed => {
                        source.variable =
                            fresh(&format!("new_{name}"), |name| taken.contains(name));
                        taken.insert(source.variable.clone());
                        captured.insert(value.clone(), (message, source.variable.clone()));
                        return *part = Yaml::map([(CAPTURE, Yaml::text(&source.variable))]);
                    }
                    // A capture is not there yet for the message that makes it.
                    Some((source, false)) if source.is_needed && source.message < message => {
                        return *part = Yaml::Text(format!("${{{}}}", source.variable));
                    }
                    Some((source, _)) => source.is_fleeting || source.is_needed,
                    None => {
                        !is_ours
                            && (varied.contains(path)
                                || !sent.contains(value) && is_generated(value, time))
                    }
                };
                let known =
                    |own: &str| captured.get(own).filter(|one| one.0 < message).map(|one| &one.1);
                let quoted = quotes.template(value, known).filter(|_| !path.contains('\0'));
                let is_unsteady = is_unsteady || quoted == Some(None) && !sent.contains(value);
                match vault.holds(name, value) {
                    true if is_ours => *part = Yaml::Text(vault.variable(label, name, value)),
                    true => *part = gone(),
                    false if is_unsteady && !is_ours => {
                        (*part, _) = (gone(), left.insert(path.to_owned()))
                    }
                    false => quoted.flatten().into_iter().for_each(|own| *part = Yaml::Text(own)),
                }
            });
            parts(yaml, &mut label.to_owned(), &mut |path, part| {
                let is_xml = entries(part).first().is_some_and(|(key, _)| key == JOINED[1]);
                let is_torn = || {
                    let mut is = false;
                    parts(&mut part.clone(), &mut String::new(), &mut |_, own| {
                        is |= *own == gone()
                    });
                    is
                };
                let is_whole = !matches!(part, Yaml::Text(_)) && varied.contains(path);
                if !is_ours && (is_whole && !captures(part) || is_xml && is_torn()) {
                    (*part, _) = (gone(), left.insert(path.to_owned()));
                }
                // A secret may also be the key of a map.
                if let Yaml::Map(all) = part {
                    all.retain(|(key, _)| {
                        key.len() < 12
                            || !key.contains(char::is_numeric)
                            || key.contains('}')
                            || vault.masked(key) == *key
                    });
                }
            });
            prune(yaml);
            if let Yaml::Map(keys) = yaml {
                keys.retain(|(key, own)| {
                    *own != Yaml::Map(Vec::new())
                        || is_ours && !key.ends_with("eaders")
                        || key == "fault"
                });
            }
        });
    }
    let left: Vec<String> = left.into_iter().filter(|path| !path.contains('\0')).collect();
    if !left.is_empty() {
        let more =
            if left.len() > 20 { format!(", and {} more", left.len() - 20) } else { String::new() };
        notes.add(format!(
            "these vary or are generated, so their values are not checked: {}{more}",
            left[..left.len().min(20)].join(", ")
        ));
    }
    is_joined
}

/// The values of the secret fields that a recording keeps.
pub(crate) fn secrets(steps: &mut [Step]) -> Vec<String> {
    let mut found = Vec::new();
    for step in steps {
        step.messages(&mut |_, _, _, message| {
            values(message, "", &mut |name, value| {
                found.extend(is_secret(name, value).then(|| value.to_owned()))
            })
        });
    }
    found
}
