//! [`Html`]: markup in which all text is escaped, and the small pieces that every view uses.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use soapstone_protocol::Verdict;

use crate::explain::is_unsafe;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Html(String);

/// Like `format!`, but each argument is escaped unless it is [`Html`]. Attributes need quotes.
#[macro_export]
macro_rules! markup {
    ($template:literal $(, $value:expr)* $(,)?) => {
        // `concat!` keeps the template from capturing a variable, which would not be escaped.
        $crate::html::Html::trusted(format!(concat!($template) $(, $crate::html::Shown(&$value))*))
    };
}

/// What may stand in markup.
pub trait Show {
    fn show(&self, out: &mut Formatter<'_>) -> fmt::Result;
}

pub struct Shown<'a>(pub &'a dyn Show);

impl Display for Shown<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.0.show(out)
    }
}

impl Show for str {
    fn show(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let mut copied = 0;
        let is_special = |c: char| matches!(c, '&' | '<' | '>' | '"' | '\'') || is_unsafe(c);
        for (at, c) in self.char_indices().filter(|&(_, c)| is_special(c)) {
            out.write_str(&self[copied..at])?;
            match c {
                '&' => out.write_str("&amp;"),
                '<' => out.write_str("&lt;"),
                '>' => out.write_str("&gt;"),
                '"' | '\'' => write!(out, "&#{};", u32::from(c)),
                _ => write!(out, "{}", c.escape_default()),
            }?;
            copied = at + c.len_utf8();
        }
        out.write_str(&self[copied..])
    }
}

impl Show for String {
    fn show(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.as_str().show(out)
    }
}

impl<T: Show + ?Sized> Show for &T {
    fn show(&self, out: &mut Formatter<'_>) -> fmt::Result {
        T::show(self, out)
    }
}

impl<T: Show + ?Sized> Show for Arc<T> {
    fn show(&self, out: &mut Formatter<'_>) -> fmt::Result {
        T::show(self, out)
    }
}

impl<T: Show> Show for Option<T> {
    fn show(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|value| value.show(out))
    }
}

macro_rules! shown_as_they_are {
    ($($kind:ty),*) => {$(
        impl Show for $kind {
            fn show(&self, out: &mut Formatter<'_>) -> fmt::Result {
                Display::fmt(self, out)
            }
        }
    )*};
}

shown_as_they_are!(Html, Verdict, u16, u32, u64, usize, i32, i64, f64);

impl Html {
    /// For markup that holds nothing from outside, or was escaped already.
    pub fn trusted(markup: String) -> Self {
        Self(markup)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// It within more markup, unless it is empty.
    pub fn within(self, wrap: impl FnOnce(Self) -> Self) -> Self {
        if self.is_empty() { self } else { wrap(self) }
    }
}

impl Display for Html {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl From<Html> for String {
    fn from(html: Html) -> Self {
        html.0
    }
}

impl FromIterator<Self> for Html {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        Self(parts.into_iter().map(String::from).collect())
    }
}

impl std::ops::AddAssign for Html {
    fn add_assign(&mut self, more: Self) {
        self.0 += &more.0;
    }
}

/// One paragraph, with what stands between backticks as code.
pub fn prose(text: &str) -> Html {
    let text = text.replace('\n', " ");
    let piece = |(at, piece): (usize, &str)| match at % 2 {
        0 => markup!("{}", piece),
        _ => markup!("<code>{}</code>", piece),
    };
    match text.matches('`').count() % 2 {
        0 => text.split('`').enumerate().map(piece).collect(),
        _ => markup!("{}", text),
    }
}

/// Nothing if it has no content.
pub(crate) fn section(id: &str, title: &str, content: Html) -> Html {
    content.within(|content| {
        markup!(
            "<section id='{0}' aria-labelledby='{0}-title'><h2 id='{0}-title'>{1}</h2>{2}</section>\n",
            id,
            title,
            content
        )
    })
}

/// Lets the keyboard scroll what is too wide.
pub(crate) fn scrolling(label: &str, content: Html) -> Html {
    markup!(
        "<div class='scroll' role='group' tabindex='0' aria-label='{}'>{}</div>",
        label,
        content
    )
}

/// Nothing if it has no rows. A heading that starts with `#` is that of a column of numbers.
pub fn table(label: &str, head: &[&str], rows: impl Iterator<Item = Html>) -> Html {
    let heading = |text: &&str| match text.strip_prefix('#') {
        Some(text) => markup!("<th scope='col' class='number'>{}</th>", text),
        None => markup!("<th scope='col'>{}</th>", text),
    };
    rows.map(|cells| markup!("<tr>{}</tr>", cells)).collect::<Html>().within(|rows| {
        let head: Html = head.iter().map(heading).collect();
        scrolling(
            label,
            markup!("<table><thead><tr>{}</tr></thead><tbody>{}</tbody></table>", head, rows),
        )
    })
}

/// Labelled values, without those that are empty.
pub(crate) fn facts<'a>(all: impl IntoIterator<Item = (&'a str, Html)>) -> Html {
    let fact = |(label, value): (&str, Html)| {
        value.within(|value| markup!("<dt>{}</dt><dd>{}</dd>", label, value))
    };
    all.into_iter()
        .map(fact)
        .collect::<Html>()
        .within(|all| markup!("<dl class='facts'>{}</dl>", all))
}

pub(crate) fn badge(verdict: Verdict) -> Html {
    let word = if verdict == Verdict::None { "not run".into() } else { verdict.to_string() };
    markup!("<span class='badge {}'>{}</span>", verdict, word)
}

/// A sample's id. The script makes it open that sample.
pub(crate) fn sample_link(id: &str) -> Html {
    markup!("<a class='sample-link' data-sample='{0}'>{0}</a>", id)
}

/// How many samples a list names.
pub(crate) const LINKS: usize = 3;

/// The first few samples, of so many.
pub(crate) fn sample_links(ids: &[String], count: usize) -> Html {
    let links: Vec<String> = ids.iter().take(LINKS).map(|id| sample_link(id).into()).collect();
    let more = count.checked_sub(links.len()).filter(|more| *more > 0);
    let more = more.map(|more| format!(" and {} more", soapstone_source::number(more)));
    markup!("{}{}", Html(links.join(", ")), more)
}

/// How many of a figure's characters a text takes. East Asian ones take about two.
pub(crate) fn columns(text: &str) -> usize {
    text.chars().map(|c| if is_unsafe(c) { 6 } else { 1 + usize::from(c >= '\u{2E80}') }).sum()
}

/// A label that fits a figure. Its middle goes, since names often differ only at their ends.
pub(crate) fn fitted(text: &str, most: usize) -> String {
    if columns(text) <= most {
        return text.into();
    }
    let half = |chars: &mut dyn Iterator<Item = char>| {
        let mut used = 0;
        let fits = |c: &char| {
            used += columns(c.encode_utf8(&mut [0; 4]));
            used <= (most - 1) / 2
        };
        chars.take_while(fits).collect::<Vec<char>>()
    };
    let (start, end) = (half(&mut text.chars()), half(&mut text.chars().rev()));
    start.into_iter().chain(['…']).chain(end.into_iter().rev()).collect()
}
