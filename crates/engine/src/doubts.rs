//! Traces a failure back through the messages that were not wholly checked.

use std::collections::{BTreeSet, VecDeque};

use soapstone_arbiter::Direction;
use soapstone_protocol::{Doubt, Sender};

use crate::board::{Board, Checked, Kind};

impl Board {
    /// The other components' messages that a failed one may follow from, nearest first.
    pub(crate) fn doubts(&self, frame: usize, direction: Direction, failed: &Sender) -> Vec<Doubt> {
        let mut doubts: Vec<Doubt> = Vec::new();
        let mut note = |sender: Sender, observed: bool, distance: u32| {
            if sender.component != failed.component
                && doubts.iter().all(|doubt| doubt.sender != sender)
            {
                doubts.push(Doubt { sender, observed, distance });
            }
        };
        let mut seen = BTreeSet::new();
        let mut pending = VecDeque::from([(frame, direction, 0)]);
        while let Some((frame, direction, distance)) = pending.pop_front() {
            if direction == Direction::Response && self.frames[frame].expects().is_none() {
                for (provider, hops) in self.hidden_behind(self.frames[frame].provider) {
                    let name = &self.project.components[provider].name;
                    note(
                        Sender {
                            component: name.clone(),
                            port: name.clone(),
                            kind: "*.output".into(),
                        },
                        false,
                        distance + hops,
                    );
                }
            }
            for (input, direction) in self.inputs(frame, direction) {
                let checked = self.frames[input].checked[direction as usize];
                if checked != Checked::Whole && seen.insert((input, direction as usize)) {
                    note(self.sender(input, direction), checked == Checked::Part, distance);
                    pending.push_back((input, direction, distance + 1));
                }
            }
        }
        doubts
    }

    /// The messages that a component had received by the time that it sent one.
    fn inputs(&self, sent: usize, direction: Direction) -> Vec<(usize, Direction)> {
        let serving =
            if direction == Direction::Response { Some(sent) } else { self.frames[sent].parent };
        let Some(serving) = serving else { return Vec::new() };
        let is_answered = |&child: &usize| {
            let frame = &self.frames[child];
            let earlier =
                direction == Direction::Response || frame.position < self.frames[sent].position;
            let answered = if frame.kind == Kind::Unseen {
                earlier
            } else {
                frame.messages[1].is_some() && child != sent
            };
            frame.parent == Some(serving) && frame.kind != Kind::Side && answered
        };
        let answers =
            (0..self.frames.len()).filter(is_answered).map(|child| (child, Direction::Response));
        answers.chain([(serving, Direction::Request)]).collect()
    }

    /// The components that unobserved wires lead to from one, each with how many lie between.
    pub(crate) fn hidden_behind(&self, component: usize) -> Vec<(usize, u32)> {
        let (mut found, mut next) = (vec![(component, 0)], 0);
        while let Some(&(from, hops)) = found.get(next) {
            for wire in
                self.project.wires.iter().filter(|wire| wire.from == from && wire.listen.is_none())
            {
                if found.iter().all(|(known, _)| *known != wire.to) {
                    found.push((wire.to, hops + 1));
                }
            }
            next += 1;
        }
        found.into_iter().skip(1).map(|(component, hops)| (component, hops - 1)).collect()
    }
}
