//! What a reader needs beside the verdicts: values, messages, oracles and who answered, with their
//! secrets masked.

use http::header::SERVER;
use soapstone_arbiter::{Direction, Packet};
use soapstone_protocol::{Cause, Interaction, SampleResult};
use soapstone_source::excerpt;

use crate::board::{Board, Kind};
use crate::engine::Exchanged;
use crate::mask::Mask;
use crate::sample::Run;

/// How many characters of an oracle are kept.
const LONGEST_ORACLE: usize = 32 << 10;

impl Run {
    fn mask(&self) -> Mask {
        let mut mask = Mask::default();
        let secrets = &self.scenario().secrets.texts;
        secrets.iter().for_each(|text| mask.add(&text.render(&self.values.borrow())));
        mask
    }

    /// Notes what a component calls itself in its first answer.
    pub(crate) fn identify(&self, provider: usize, answer: &Packet) {
        if !self.stage.answered[provider].replace(true)
            && let Some(mut server) = answer.header(SERVER).map(String::from)
        {
            self.mask().apply(&mut server);
            let name = self.project().components[provider].name.to_string();
            self.stage.servers.borrow_mut().push((name, excerpt(&server, 200)));
        }
    }

    /// The oracle of a message that could not be compared with it field by field.
    fn oracle(&self, interaction: &Interaction) -> Option<Packet> {
        use Cause::{BrokenMessage, MissingCall, MissingFault, NoAnswer, UnexpectedFault};
        let cause = interaction.finding.as_ref()?.cause;
        let slot = interaction.slot.filter(|&slot| {
            matches!(cause, UnexpectedFault | MissingFault | BrokenMessage | MissingCall | NoAnswer)
                && self.scenario().planned[slot].sender == interaction.sender
        })?;
        let mut specs = self.scenario().calls().into_iter().flat_map(|call| {
            [(call.request_slot, &call.request), (call.response_slot, &call.response)]
        });
        specs.find(|(own, _)| *own == Some(slot))?.1.depict(&self.values.borrow())
    }

    /// Adds to a result that did not pass what a reader needs to see why.
    pub(crate) fn evidence(&self, board: &Board, result: &mut SampleResult) -> Vec<Exchanged> {
        let (table, row) = (&self.scenario().table, self.project().samples[self.sample].row);
        let columns = table
            .columns
            .iter()
            .enumerate()
            .filter(|(at, name)| !name.is_empty() && !self.scenario().overridden.contains(at));
        result.values =
            columns.map(|(at, name)| (name.clone(), table.written(row, at).into_owned())).collect();
        result.row = (!result.values.is_empty()).then(|| table.place(row));

        let (mut mask, limits) = (self.mask(), self.project().limits);
        let exchanged = board.messages.iter().map(|(index, direction, packet)| {
            let caller = board.sender(*index, Direction::Request);
            let (mut from, mut to) = (caller.component, caller.port);
            if *direction == Direction::Response {
                std::mem::swap(&mut from, &mut to);
            }
            Exchanged {
                from,
                to,
                kind: board.sender(*index, *direction).kind,
                status: packet.status.map(|status| status.as_u16()),
                state: board.frames[*index].kind == Kind::Side,
                text: mask.learn(packet, limits),
            }
        });
        let mut messages: Vec<Exchanged> = exchanged.collect();
        for interaction in &mut result.interactions {
            interaction.expected = self.oracle(interaction).map(|own| mask.learn(&own, limits));
        }
        mask.result(result);
        for expected in result.interactions.iter_mut().filter_map(|one| one.expected.as_mut()) {
            mask.apply(expected);
            *expected = excerpt(expected, LONGEST_ORACLE);
        }
        messages.iter_mut().for_each(|message| mask.apply(&mut message.text));
        messages
    }
}
