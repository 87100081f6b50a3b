//! The page that compares the sessions of a dictionary's configurations.

use std::io::{self, Write};

use super::markup::{section, table};
use super::page::write_page;
use super::tables::{ROWS, listing};
use super::{Html, counts_list, counts_meter};
use crate::blocks::{Block, Comparison, DIFFERENCE, columns, verdict};
use crate::{Blobs, Summary, markup};

/// How many variables have a column.
const VARIABLES: usize = 8;

/// A session's causes, with ids that no other session in the page has.
pub(crate) fn failures(number: usize, summary: &Summary, blobs: Blobs<'_>) -> Html {
    // Users' text has no bare apostrophe, so this finds only markup.
    let cards = String::from(super::failures::cards(summary, blobs));
    // The page has no list of samples to link to.
    let cards = cards.replace("class='list-link'", "hidden");
    Html::trusted(cards.replace("id='cause-", &format!("id='cause-{number}-")))
}

fn configurations(all: &Comparison) -> Html {
    let varied = &all.varied[..all.varied.len().min(VARIABLES)];
    let row = |(at, one): (usize, &Block)| {
        let name = match one.failures.is_empty() {
            true => markup!("{}", one.name),
            false => markup!("<a href='#configuration-{}'>{}</a>", at, one.name),
        };
        let values = varied.iter().map(|name| markup!("<td><code>{}</code></td>", one.value(name)));
        markup!(
            "<th scope='row'>{}</th><td><span class='badge {}'>{}</span></td>{}<td>{}</td>\
             <td class='number'>{}</td><td class='words'>{}</td>",
            name,
            one.verdict(),
            one.word(),
            values.collect::<Html>(),
            counts_list(one.counts),
            one.took(),
            one.title
        )
    };
    let head = ["Configuration", "Outcome"].into_iter().chain(varied.iter().map(String::as_str));
    let head: Vec<&str> = head.chain(["Samples", "#Time", "Finding"]).collect();
    let more = all.blocks.len().checked_sub(ROWS).filter(|more| *more > 0);
    markup!(
        "<div class='card'>{}</div>{}",
        table("Configurations", &head, all.listed(50).into_iter().take(ROWS).map(row)),
        more.map(|more| markup!("<p class='soft'>And {} more.</p>", more))
    )
}

pub(crate) fn write(all: &Comparison, out: &mut dyn Write) -> io::Result<()> {
    let hints = all.hints(|text| markup!("<code>{}</code>", text).into()).into_iter();
    let hints: Html =
        hints.map(|hint| markup!("<p class='notice'>{}</p>", Html::trusted(hint))).collect();
    let differences = all.differences().into_iter().map(|(id, verdicts)| {
        let cells =
            columns(&verdicts).into_iter().map(|names| markup!("<td class='words'>{}</td>", names));
        markup!("<th scope='row'>{}</th>{}", id, cells.collect::<Html>())
    });
    let failures = all.blocks.iter().enumerate().map(|(at, one)| {
        section(
            &format!("configuration-{at}"),
            &format!("{}: {}", one.name, one.title),
            one.failures.clone(),
        )
    });
    let body = markup!(
        "<header class='bar'><span class='brand'>Soapstone</span></header>\n<main class='sheet'>\
         <section id='verdict' aria-labelledby='verdict-title'>\
         <p class='eyebrow'><span class='badge {}'>{}</span> <b>{}</b></p>\
         <h1 id='verdict-title'>{}</h1>{}{}{}</section>\n{}{}{}</main>\n",
        verdict(all.outcome()),
        all.outcome().name(),
        all.project,
        all.title(),
        counts_meter(all.counts),
        counts_list(all.counts),
        hints,
        section("configurations", "Configurations", configurations(all)),
        section("differences", "Samples that differ", listing("Samples", &DIFFERENCE, differences)),
        failures.collect::<Html>()
    );
    write_page(&format!("{}: {}", all.project, all.title()), body, out)
}
