//! [`grid`]: a table in which each cell is a verdict.

use soapstone_protocol::Verdict;

use super::Html;
use super::markup::{fitted, scrolling};
use crate::markup;

/// A heading's most characters.
const LONGEST: usize = 28;

pub struct Cell {
    /// Gives the colour, and the symbol that stands before the text.
    pub verdict: Verdict,
    pub text: String,
    /// The same in words, for a pointer and for a screen reader.
    pub title: String,
    pub link: Option<String>,
}

fn cell(cell: Option<Cell>) -> Html {
    let Some(Cell { verdict, text, title, link }) = cell else { return markup!("<td></td>") };
    let content = markup!("{}<span class='unseen'> {}</span>", text, title);
    let content = match link {
        Some(link) => markup!("<a class='count' href='{}'>{}</a>", link, content),
        None => markup!("<span class='count'>{}</span>", content),
    };
    markup!("<td class='{}' title='{}'>{}</td>", verdict, title, content)
}

fn heading(scope: &str, span: usize, text: &str) -> Html {
    let short = fitted(text, LONGEST);
    markup!(
        "<th scope='{}'{}{}>{}</th>",
        scope,
        (span > 1).then(|| markup!(" colspan='{}'", span)),
        (short != text).then(|| markup!(" title='{}'", text)),
        short
    )
}

/// Each column has a group, which may be empty, and a name. Each row has a name and its cells.
pub fn grid(
    label: &str,
    corner: &str,
    columns: &[(String, String)],
    rows: impl Iterator<Item = (String, Vec<Option<Cell>>)>,
) -> Html {
    let groups = columns.iter().any(|(group, _)| !group.is_empty()).then(|| {
        let groups = columns.chunk_by(|one, other| one.0 == other.0);
        let groups: Html = groups.map(|own| heading("col", own.len(), &own[0].0)).collect();
        markup!("<tr class='groups'><td></td>{}</tr>", groups)
    });
    let names: Html = columns.iter().map(|(_, name)| heading("col", 1, name)).collect();
    let row = |(name, cells): (String, Vec<Option<Cell>>)| {
        let cells: Html = cells.into_iter().map(cell).collect();
        markup!("<tr>{}{}</tr>", heading("row", 1, &name), cells)
    };
    rows.map(row).collect::<Html>().within(|rows| {
        let table = markup!(
            "<table class='grid'><thead>{}<tr>{}{}</tr></thead><tbody>{}</tbody></table>",
            groups,
            heading("col", 1, corner),
            names,
            rows
        );
        scrolling(label, table)
    })
}
