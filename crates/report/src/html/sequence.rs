//! A sample as a sequence diagram.

use soapstone_protocol::Verdict;
use soapstone_source::counted;

use super::Html;
use super::markup::{columns, fitted, scrolling};
use super::steps::{Mark, Step};
use crate::explain::cause_words;
use crate::markup;

/// A longer conversation is cut to those around its first wrong message.
const MOST_STEPS: usize = 80;
const ROW: usize = 27;
/// A wrong message has a line below it.
const NOTE: usize = 19;
const HEAD: usize = 26;
/// The most characters of a name and of a label, and the width of one.
const NAME: usize = 18;
const LABEL: usize = 36;
const CHARACTER: usize = 7;

/// Its class, its symbol, and the words that say the same.
fn look(step: &Step) -> (String, &'static str, String) {
    let plain = |class: &str, symbol, words: &str| (class.into(), symbol, words.into());
    match step.mark {
        Mark::Passed => plain("pass", "✓ ", "passed"),
        Mark::Sent if step.state => plain("state", "", "sets, gets or resets state"),
        Mark::Sent => plain("sent", "", "not judged"),
        Mark::Unobserved => plain("unobserved", "? ", "unobserved"),
        Mark::NotReached => plain("none", "– ", "not reached, or not judged"),
        Mark::Wrong(cause) => {
            let (verdict, words) = (cause.verdict(), cause_words(cause));
            let is_failure = verdict == Verdict::Fail;
            let first = if step.is_first && is_failure { "First wrong message: " } else { "" };
            let kinds = [(step.is_first, " first"), (step.is_absent, " absent")];
            let kinds: String = kinds.into_iter().filter(|one| one.0).map(|one| one.1).collect();
            let class = format!("wrong {verdict}{kinds}");
            (class, if is_failure { "✕ " } else { "! " }, format!("{first}{words}"))
        }
    }
}

/// Who takes part, and the middle of each one's lifeline.
struct Lanes<'s> {
    names: Vec<&'s str>,
    middles: Vec<usize>,
    width: usize,
}

fn half_box(name: &str) -> usize {
    columns(name).min(NAME) * 4 + 12
}

impl<'s> Lanes<'s> {
    fn of(steps: &'s [Step]) -> Self {
        let is_ours = steps.iter().any(|step| [&*step.from, &*step.to].contains(&"soapstone"));
        let mut names = Vec::from_iter(is_ours.then_some("soapstone"));
        // Those that are only asked about their state come last.
        let (state, calls): (Vec<_>, Vec<_>) = steps.iter().partition(|step| step.state);
        for name in calls.into_iter().chain(state).flat_map(|step| [&*step.from, &*step.to]) {
            names.extend((!names.contains(&name)).then_some(name));
        }
        let mut lanes = Self { middles: vec![half_box(names[0]) + 6], names, width: 0 };
        for at in 1..lanes.names.len() {
            let ending = steps.iter().map(|step| (lanes.ends(step), step));
            let labels =
                ending.filter(|((from, to), _)| *from.max(to) == at).map(|((from, to), step)| {
                    lanes.middles[from.min(to).min(at - 1)]
                        + (columns(&step.kind).min(LABEL) + 2) * CHARACTER
                        + 14
                });
            let beside = lanes.middles[at - 1]
                + half_box(lanes.names[at - 1])
                + half_box(lanes.names[at])
                + 16;
            let middle = labels.fold(beside, usize::max);
            lanes.middles.push(middle);
        }
        let last = lanes.names.len() - 1;
        lanes.width = (lanes.middles[last] + half_box(lanes.names[last]) + 6).max(300);
        lanes
    }

    fn ends(&self, step: &Step) -> (usize, usize) {
        let lane = |name: &str| self.names.iter().position(|known| *known == name).unwrap_or(0);
        (lane(&step.from), lane(&step.to))
    }

    fn draw(&self, height: usize) -> Html {
        let lane = |(&name, &middle): (&&str, &usize)| {
            markup!(
                "<g class='lane'><path d='M{0} {1}V{2}'/><rect x='{3}' y='1' width='{4}' height='{1}' rx='6'/>\
                 <text x='{0}' y='18'>{5}</text></g>",
                middle,
                HEAD,
                height,
                middle - half_box(name),
                2 * half_box(name),
                if name == "soapstone" { "Soapstone".into() } else { fitted(name, NAME) }
            )
        };
        self.names.iter().zip(&self.middles).map(lane).collect()
    }
}

/// Nothing for a sample that sends nothing.
pub(super) fn diagram(all: &[Step]) -> Html {
    let first = all.iter().position(|step| step.is_first).unwrap_or(0);
    let start = first.saturating_sub(MOST_STEPS / 2).min(all.len().saturating_sub(MOST_STEPS));
    let steps = &all[start..all.len().min(start + MOST_STEPS)];
    if steps.is_empty() {
        return Html::default();
    }
    let (lanes, mut y) = (Lanes::of(steps), HEAD + 4);
    let (mut bands, mut arrows) = (Html::default(), Html::default());
    for step in steps {
        y += ROW;
        let ((from, to), (class, symbol, words)) = (lanes.ends(step), look(step));
        let (from, to) = (lanes.middles[from], lanes.middles[to]);
        let is_wrong = matches!(step.mark, Mark::Wrong(_));
        let note = is_wrong.then(|| {
            let (top, height, half) = (y - 21, ROW + NOTE - 4, words.len() * 15 / 4 + 6);
            bands += markup!(
                "<rect class='band {}' y='{}' width='100%' height='{}' rx='6'/>",
                class,
                top,
                height
            );
            let middle = usize::midpoint(from, to).min(lanes.width.saturating_sub(half)).max(half);
            markup!("<text class='note' x='{}' y='{}'>{}</text>", middle, y + 15, words)
        });
        arrows += markup!(
            "<g class='step {0}{1}' role='img'><title>{2} to {3}: {4}, {5}</title><path class='shaft' d='M{6} {8}H{7}'/>\
             <path class='head' d='M{7} {8}l{9} -4v8z'/><text x='{10}' y='{11}'>{12}{13}</text>{14}</g>",
            class,
            step.is_answer().then_some(" answer"),
            step.from,
            step.to,
            step.kind,
            words,
            from,
            to,
            y,
            if to > from { -7 } else { 7 },
            usize::midpoint(from, to),
            y - 6,
            symbol,
            fitted(&step.kind, LABEL),
            note
        );
        y += if is_wrong { NOTE } else { 0 };
    }
    let figure = markup!(
        "<svg class='sequence' width='{0}' height='{1}' viewBox='0 0 {0} {1}'>{2}{3}{4}</svg>",
        lanes.width,
        y + 12,
        bands,
        lanes.draw(y + 12),
        arrows
    );
    let left_out = Some(all.len() - steps.len()).filter(|count| *count > 0);
    markup!(
        "<figure class='diagram'>{}{}</figure>",
        scrolling("Sequence diagram", figure),
        left_out.map(|count| markup!(
            "<figcaption class='soft'>And {}.</figcaption>",
            counted(count, "more message")
        ))
    )
}
