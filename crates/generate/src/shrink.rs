//! [`Shrinker`]: offers smaller and smaller requests, each as valid or invalid as the first.
//!
//! It works on the XML that was sent, so it needs nothing from the generator, and a sample that a
//! user has edited shrinks too.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use soapstone_soap::{Element, Envelope, escaped, ns};

use crate::build::mix;
use crate::item::{Request, opened};

/// How many requests are validated in the search for one to offer.
const MOST_CHECKS: usize = 2000;

pub struct Shrinker {
    request: Request,
    /// The smallest envelope that is known to fail.
    pub smallest: String,
    /// The rule that it breaks, if it is invalid, and how many violations come of that.
    flaw: (Option<(String, String)>, usize),
    /// Values that are not cut, since a part of one would no longer be masked.
    secrets: Vec<String>,
    tried: HashSet<u64>,
    /// By path, whether an element may be left out.
    optional: HashMap<String, bool>,
}

/// Parts of the text to remove, and what takes the place of the first. `mark` stays the same while
/// other parts change.
struct Cut {
    ranges: Vec<Range<usize>>,
    new: String,
    mark: u64,
}

impl Cut {
    fn apply(&self, text: &str) -> String {
        let (mut out, mut at) = (String::with_capacity(text.len()), 0);
        for (index, range) in self.ranges.iter().enumerate() {
            out.extend([&text[at..range.start], if index == 0 { &self.new } else { "" }]);
            at = range.end;
        }
        out + &text[at..]
    }
}

fn unnumbered(path: &str) -> String {
    path.split('/').filter_map(|step| step.split('[').next()).collect::<Vec<_>>().join("/")
}

/// The length of a start tag, and where each of its attributes is with the space before it.
fn start_tag(source: &str) -> (usize, Vec<Range<usize>>) {
    let (mut at, mut found) =
        (source.find(|c: char| c.is_whitespace() || c == '>').unwrap_or(0), Vec::new());
    while let Some(next) = source[at..].find(['"', '\'', '>']).map(|next| at + next) {
        let quote = char::from(source.as_bytes()[next]);
        let Some(length) = source[next + 1..].find(quote).filter(|_| quote != '>') else {
            return (next + 1, found);
        };
        found.push(at..next + length + 2);
        at = next + length + 2;
    }
    (source.len(), found)
}

/// The whole, its halves, their halves, and so on down to each item.
fn chunks(count: usize) -> impl Iterator<Item = Range<usize>> {
    let sizes = std::iter::successors(Some(count).filter(|count| *count > 0), |size| {
        (*size > 1).then(|| size.div_ceil(2))
    });
    sizes.flat_map(move |size| {
        (0..count).step_by(size).map(move |start| start..count.min(start + size))
    })
}

impl Shrinker {
    pub fn new(request: Request, envelope: String, secrets: Vec<String>) -> Self {
        let (tried, optional, flaw) = Default::default();
        let mut own = Self { request, smallest: envelope, flaw, secrets, tried, optional };
        own.flaw = own.flaw_of(&own.smallest).unwrap_or_default();
        own
    }

    fn flaw_of(&self, envelope: &str) -> Option<(Option<(String, String)>, usize)> {
        let found = self.request.violations(envelope)?;
        Some((
            found.first().map(|first| (unnumbered(&first.path), first.cause.clone())),
            found.len(),
        ))
    }

    fn is_alike(&self, envelope: &str) -> bool {
        self.flaw_of(envelope)
            .is_some_and(|(first, count)| first == self.flaw.0 && count <= self.flaw.1)
    }

    /// The next request to try. If it fails in the same way, make it [`smallest`](Self::smallest).
    pub fn offer(&mut self) -> Option<String> {
        let text = self.smallest.clone();
        let mut cuts = opened(&text, |envelope| self.cuts(&text, envelope))?;
        let saved = |cut: &Cut| {
            cut.ranges.iter().map(Range::len).sum::<usize>().saturating_sub(cut.new.len())
        };
        cuts.sort_by_key(|cut| Reverse(saved(cut)));
        let mut checks = 0..MOST_CHECKS;
        for cut in cuts.iter().filter(|cut| saved(cut) > 0) {
            if self.tried.insert(cut.mark) {
                checks.next()?;
                if let Some(smaller) =
                    Some(cut.apply(&text)).filter(|smaller| self.is_alike(smaller))
                {
                    return Some(smaller);
                }
            }
        }
        None
    }

    fn cuts(&mut self, text: &str, envelope: Envelope<'_>) -> Vec<Cut> {
        let mut cuts = Vec::new();
        for element in envelope.body.children().flat_map(Element::descendants) {
            let (path, start) = (path(element), element.range().start);
            let (length, attributes) = start_tag(&text[element.range()]);
            let mut parts = Vec::new();
            for range in attributes.into_iter().map(|range| start + range.start..start + range.end)
            {
                let name = text[range.clone()].split('=').next().unwrap_or_default().trim();
                let own = element
                    .attributes()
                    .into_iter()
                    .find(|one| name.rsplit(':').next() == Some(one.local));
                let is_data =
                    |namespace: &str| namespace != ns::XSI && !namespace.contains("/soap");
                if let Some(own) =
                    own.filter(|own| !name.starts_with("xmlns") && is_data(own.namespace))
                {
                    let inside = text[range.clone()]
                        .find(['"', '\''])
                        .map_or(range.end - 1, |at| range.start + at + 1);
                    self.shorter(
                        &format!("{path}/@{name}"),
                        own.value,
                        inside..range.end - 1,
                        &mut cuts,
                    );
                    parts.push((format!("{path}/@{name}"), range));
                }
            }
            parts.extend(
                element
                    .children()
                    .map(|child| (format!("{path}/{}", child.local()), child.range())),
            );
            parts.retain(|(path, range)| self.may_go(text, path, range));
            cuts.extend(chunks(parts.len()).map(|chunk| {
                let names: Vec<_> = parts[chunk.clone()]
                    .iter()
                    .map(|(path, range)| (path, &text[range.clone()]))
                    .collect();
                Cut {
                    ranges: parts[chunk].iter().map(|part| part.1.clone()).collect(),
                    new: String::new(),
                    mark: mix(names),
                }
            }));
            let end = text[element.range()]
                .rfind("</")
                .filter(|end| *end > length && element.children().next().is_none());
            end.into_iter().for_each(|end| {
                self.shorter(&path, &element.text(), start + length..start + end, &mut cuts)
            });
        }
        cuts
    }

    fn may_go(&mut self, text: &str, path: &str, range: &Range<usize>) -> bool {
        if !self.optional.contains_key(path) {
            let may_go = self.is_alike(&[&text[..range.start], &text[range.end..]].concat());
            self.optional.insert(path.into(), may_go);
        }
        self.optional[path]
    }

    /// The cuts of a value: down to one character, or by a half, a quarter and so on at either end.
    fn shorter(&self, path: &str, value: &str, range: Range<usize>, cuts: &mut Vec<Cut>) {
        let chars: Vec<char> = value.chars().collect();
        if chars.len() < 2 || self.secrets.iter().any(|secret| value.contains(secret)) {
            return;
        }
        let steps =
            std::iter::successors(Some(chars.len() / 2), |step| (*step > 1).then_some(step / 2));
        let ends = steps.flat_map(|step| [&chars[..chars.len() - step], &chars[step..]]);
        // A long value is only cut at its end, unless its first half is lost too.
        let ends = ends
            .enumerate()
            .filter(|(at, _)| chars.len() < 32 || *at < 2 || at % 2 == 0)
            .map(|(_, kept)| kept);
        for kept in std::iter::once(&chars[..1]).chain(ends) {
            let new = escaped(&kept.iter().collect::<String>());
            cuts.push(Cut { ranges: vec![range.clone()], mark: mix((path, &new)), new });
        }
    }
}

fn path(element: Element<'_>) -> String {
    let mut names: Vec<&str> =
        std::iter::successors(Some(element), |one| one.parent()).map(Element::local).collect();
    names.reverse();
    names.join("/")
}
