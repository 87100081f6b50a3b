//! Two sessions side by side: what began to fail, what was fixed, and which builds changed.

use std::collections::{BTreeMap, HashMap};

use soapstone_protocol::{Sender, Verdict};
use soapstone_source::{excerpt, number};

use super::Html;
use super::markup::{LINKS, sample_links, section};
use super::tables::{build_part, listing};
use super::verdict::{counts_list, counts_meter, outcome_badge, started};
use crate::blame::percent;
use crate::builds::PARTS;
use crate::summary::Standing;
use crate::{Summary, markup};

/// The samples that changed in one way. By cause: the first few, and how many.
type Changed = BTreeMap<Option<u32>, (Vec<String>, usize)>;

fn standings(summary: &Summary) -> impl Iterator<Item = (String, Standing)> {
    summary.standings.iter().enumerate().map(|(index, standing)| (summary.id(index), *standing))
}

fn session(label: &str, summary: &Summary) -> Html {
    markup!(
        "<div class='card'><p class='eyebrow'>{} <b>{}</b> <span>{}</span> <span>{}</span></p><h3>{}</h3>{}{}</div>",
        outcome_badge(summary),
        label,
        summary.project,
        started(summary),
        summary.title(|name| excerpt(name, 60)),
        counts_meter(summary.counts),
        counts_list(summary.counts)
    )
}

/// `summary` is the session whose causes they are.
fn changes((title, verdict): (&str, Verdict), changed: &Changed, summary: &Summary) -> Html {
    let rows = changed.iter().map(|(group, (ids, count))| {
        let interaction = group.map(|group| &summary.groups[group as usize].interaction);
        let cause = interaction.and_then(|one| {
            let (sender, words) = (&one.sender, excerpt(&one.finding.as_ref()?.summary, 300));
            Some(markup!("<b>{}</b> {} <code>{}</code>", sender.component, words, sender.kind))
        });
        markup!(
            "<td class='words'>{}</td><td class='number'>{}</td><td class='words'>{}</td>",
            cause,
            number(*count),
            sample_links(ids, *count)
        )
    });
    let count: usize = changed.values().map(|one| one.1).sum();
    listing("Causes", &["Cause", "#Count", "Samples"], rows).within(|list| {
        markup!("<h3 class='count {}'>{}: {}</h3>{}", verdict, title, number(count), list)
    })
}

fn suspects(before: &Summary, after: &Summary) -> Html {
    let mut chances: BTreeMap<Sender, [Option<f64>; 2]> = BTreeMap::new();
    for (side, summary) in [before, after].into_iter().enumerate() {
        for suspect in summary.accused() {
            chances.entry(suspect.sender).or_default()[side] = Some(suspect.probability);
        }
    }
    let rows = chances.iter().map(|(sender, chances)| {
        let [then, now] = chances.map(|chance| chance.map_or("not suspect".into(), percent));
        markup!(
            "<th scope='row'>{}</th><td><code>{}</code></td><td class='number'>{}</td><td class='number'>{}</td>",
            sender.component,
            sender.kind,
            then,
            now
        )
    });
    listing("Suspects", &["Component", "Message", "#Before", "#After"], rows)
        .within(|list| markup!("<h3>Suspects</h3>{}", list))
}

fn builds(before: &Summary, after: &Summary) -> Html {
    let mut builds: BTreeMap<&str, [Option<_>; 2]> = BTreeMap::new();
    for (side, summary) in [before, after].into_iter().enumerate() {
        summary
            .builds()
            .into_iter()
            .for_each(|(name, build)| builds.entry(name).or_default()[side] = Some(build));
    }
    let mut rows = Vec::new();
    for (name, sides) in builds {
        for (at, part) in PARTS.into_iter().enumerate() {
            let [then, now] = sides.map(|build| build?[at]);
            rows.extend((then != now).then(|| {
                let [then, now] = [then, now].map(build_part);
                markup!(
                    "<th scope='row'>{}</th><td>{}</td><td>{}</td><td>{}</td>",
                    name,
                    part,
                    then,
                    now
                )
            }));
        }
    }
    let none = rows
        .is_empty()
        .then(|| markup!("<p class='soft'>None, as far as the two sessions tell.</p>"));
    let list = listing("Changes", &["Component", "What", "Before", "After"], rows.into_iter());
    markup!("<h3>Builds that changed</h3>{}{}", none, list)
}

/// Samples are matched by id. One is new or fixed only if it passed on the other side.
pub fn comparison(before: &Summary, after: &Summary) -> Html {
    let is_judged =
        |one: &(String, Standing)| matches!(one.1.verdict, Verdict::Pass | Verdict::Fail);
    let mut earlier: HashMap<String, Standing> = standings(before).filter(is_judged).collect();
    let [mut new, mut first, mut still, mut fixed, mut lost, mut unknown]: [Changed; 6] =
        Default::default();
    let note = |changed: &mut Changed, group: Option<u32>, id: String| {
        let (ids, count) = changed.entry(group).or_default();
        ids.extend((ids.len() < LINKS).then_some(id));
        *count += 1;
    };
    for (id, now) in standings(after) {
        let then = earlier.get(&id).copied();
        if let Verdict::Pass | Verdict::Fail = now.verdict {
            earlier.remove(&id);
        }
        match (then.map(|then| (then.verdict, then.group)), now.verdict) {
            (None, Verdict::Fail) => note(&mut first, now.group, id),
            (Some((Verdict::Pass, _)), Verdict::Fail) => note(&mut new, now.group, id),
            (Some(_), Verdict::Fail) => note(&mut still, now.group, id),
            (Some((Verdict::Fail, group)), Verdict::Pass) => note(&mut fixed, group, id),
            (Some((Verdict::Pass, _)), Verdict::Error | Verdict::Inconclusive) => {
                note(&mut lost, now.group, id)
            }
            _ => {}
        }
    }
    let left = standings(before)
        .filter(|(id, then)| then.verdict == Verdict::Fail && earlier.contains_key(id));
    left.for_each(|(id, then)| note(&mut unknown, then.group, id));
    let changes: Html = [
        changes(("Newly failing", Verdict::Fail), &new, after),
        changes(("Failing, and not judged before", Verdict::Fail), &first, after),
        changes(("Fixed", Verdict::Pass), &fixed, before),
        changes(("Still failing", Verdict::Fail), &still, after),
        changes(("Passed before, and could not be judged now", Verdict::Error), &lost, after),
        changes(("Failed before, and not judged since", Verdict::Inconclusive), &unknown, before),
    ]
    .into_iter()
    .collect();
    let content = markup!(
        "<div class='pair'>{}{}</div>{}{}{}{}",
        session("Before", before),
        session("After", after),
        changes.is_empty().then(|| markup!("<p>No sample failed in either.</p>")),
        changes,
        suspects(before, after),
        builds(before, after)
    );
    section("comparison", "Comparison", content)
}
