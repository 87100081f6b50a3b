//! [`Chooser`]: finds the best sample without looking at them all.
//!
//! Samples wait in a heap for each class, and the classes in a heap of their own, all by the merit
//! that they had when they were last looked at. A verdict mostly lowers merits, so the top is looked
//! at again until it stays on top. The work for one choice is bounded, whatever the suite's size.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

/// With no more waiting than this, every one is looked at, and the choice is the very best.
const FEW: usize = 128;
/// The most classes that one choice looks at, and the most samples in each.
const CLASSES: usize = 12;
const SAMPLES: usize = 12;

/// Merits this close are equal, so that rounding does not decide between them.
fn rounded(merit: f64) -> f64 {
    f64::from_bits((merit.to_bits() + (1 << 11)) & !((1 << 12) - 1))
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Entry {
    merit: f64,
    /// Equally good classes take turns, row by row.
    turn: Reverse<(u32, u32)>,
}

impl Eq for Entry {}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        self.merit.total_cmp(&other.merit).then(self.turn.cmp(&other.turn))
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Entry {
    fn sample(self) -> usize {
        self.turn.0.1 as usize
    }

    fn again(self, merit: &mut Merit<'_>) -> Option<Self> {
        Some(Self { merit: rounded(merit(self.sample())?), ..self })
    }
}

/// A sample's merit, or `None` once it has run.
pub(crate) type Merit<'a> = dyn FnMut(usize) -> Option<f64> + 'a;

#[derive(Default)]
struct Class {
    /// It stays out of the heap, where older merits would bury it.
    best: Option<Entry>,
    rest: BinaryHeap<Entry>,
}

#[derive(Default)]
pub(crate) struct Chooser {
    classes: Vec<Class>,
    /// Each class that has samples, by its best. An entry that is not its class's `best` is out of date.
    order: BinaryHeap<(Entry, u32)>,
    /// The samples that were handed out, each with its class.
    lent: Vec<(Entry, u32)>,
    /// The class that is looked at next in any case, since merits also creep up.
    turn: usize,
    waiting: usize,
}

impl Class {
    fn review(&mut self, most: usize, merit: &mut Merit<'_>, waiting: &mut usize) {
        let (mut next, mut others) = (self.best.take(), Vec::new());
        while others.len() < most {
            let is_promising =
                |top: &&Entry| most > SAMPLES || self.best.is_none_or(|best| **top > best);
            let Some(old) = next.take().or_else(|| {
                self.rest.peek().filter(is_promising).copied().inspect(|_| _ = self.rest.pop())
            }) else {
                break;
            };
            match old.again(merit) {
                Some(new) => others.extend(
                    self.best
                        .replace(self.best.map_or(new, |best| best.max(new)))
                        .map(|best| best.min(new)),
                ),
                None => *waiting -= 1,
            }
        }
        self.rest.extend(others);
    }
}

impl Chooser {
    /// `samples` come each with its class.
    pub(crate) fn new(
        classes: usize,
        samples: impl Iterator<Item = (usize, u32)>,
        merit: &mut Merit<'_>,
    ) -> Self {
        let (mut rows, mut chooser) = (vec![0; classes], Self::default());
        chooser.classes.resize_with(classes, Class::default);
        for (sample, class) in samples {
            rows[class as usize] += 1;
            let entry = Entry { merit: 0.0, turn: Reverse((rows[class as usize], sample as u32)) }
                .again(merit);
            entry.into_iter().for_each(|entry| chooser.put(entry, class));
        }
        chooser.reorder();
        chooser
    }

    fn put(&mut self, entry: Entry, class: u32) {
        let own = &mut self.classes[class as usize];
        own.rest.extend(
            own.best
                .replace(own.best.map_or(entry, |best| best.max(entry)))
                .map(|best| best.min(entry)),
        );
        self.waiting += 1;
    }

    fn reorder(&mut self) {
        self.order = self
            .classes
            .iter()
            .zip(0..)
            .filter_map(|(class, at)| Some((class.best?, at)))
            .collect();
    }

    fn review(&mut self, class: u32, most: usize, merit: &mut Merit<'_>) -> Option<(Entry, u32)> {
        self.classes[class as usize].review(most, merit, &mut self.waiting);
        self.classes[class as usize].best.map(|best| (best, class))
    }

    /// Looks at every class again, after evidence that may have raised many merits.
    pub(crate) fn review_all(&mut self, merit: &mut Merit<'_>) {
        (0..self.classes.len() as u32).for_each(|class| _ = self.review(class, SAMPLES, merit));
        self.reorder();
    }

    /// Takes back what was handed out, but for the samples that have run or are running.
    pub(crate) fn take_back(
        &mut self,
        is_waiting: impl Fn(usize) -> bool,
        is_running: impl Fn(usize) -> bool,
    ) {
        for (entry, class) in std::mem::take(&mut self.lent)
            .into_iter()
            .filter(|(entry, _)| is_waiting(entry.sample()))
        {
            if is_running(entry.sample()) {
                self.lent.push((entry, class));
                continue;
            }
            self.put(entry, class);
            self.order.extend(
                (self.classes[class as usize].best == Some(entry)).then_some((entry, class)),
            );
        }
        if self.order.len() > 2 * self.classes.len() + FEW {
            self.reorder();
        }
    }

    fn pop(&mut self) -> Option<(Entry, u32)> {
        std::iter::from_fn(|| self.order.pop())
            .find(|(entry, class)| self.classes[*class as usize].best == Some(*entry))
    }

    /// Hands out the best sample that it finds.
    pub(crate) fn choose(&mut self, merit: &mut Merit<'_>) -> Option<usize> {
        let (is_small, mut reviewed, mut best) =
            (self.waiting <= FEW, Vec::<(Entry, u32)>::new(), None);
        if !is_small {
            self.turn = (self.turn + 1) % self.classes.len();
            reviewed.extend(self.review(self.turn as u32, SAMPLES, merit));
            best = reviewed.first().copied();
        }
        while let Some((old, class)) =
            (is_small || reviewed.len() < CLASSES).then(|| self.pop()).flatten()
        {
            if reviewed.iter().any(|(_, known)| *known == class) {
                continue;
            }
            if !is_small && best > Some((old, class)) {
                self.order.push((old, class));
                break;
            }
            let new = self.review(class, if is_small { usize::MAX } else { SAMPLES }, merit);
            reviewed.extend(new);
            best = best.max(new);
        }
        self.order.extend(reviewed.into_iter().filter(|&one| Some(one) != best));
        // The class keeps its merit, which is no less than that of its next sample.
        best.map(|(entry, class)| self.lend(entry, class, entry.merit))
    }

    /// Hands out the next sample by the merits as they were, with the classes taking turns.
    pub(crate) fn choose_quickly(&mut self, is_waiting: impl Fn(usize) -> bool) -> Option<usize> {
        loop {
            let (entry, class) = self.pop()?;
            let sample = self.lend(entry, class, entry.merit - entry.merit.abs() / 16.0);
            if is_waiting(sample) {
                return Some(sample);
            }
        }
    }

    fn lend(&mut self, entry: Entry, class: u32, merit: f64) -> usize {
        let own = &mut self.classes[class as usize];
        own.best = own.rest.pop().map(|next| Entry { merit, ..next });
        self.order.extend(own.best.map(|best| (best, class)));
        self.lent.push((entry, class));
        self.waiting -= 1;
        entry.sample()
    }
}
