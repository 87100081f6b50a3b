//! The values that variables give a scenario, by which two runs of the same files may differ.

use soapstone_template::{Piece, Text, Values};

use crate::{Scenario, Step};

impl Scenario {
    /// Those in its messages, its commands and its `set` steps, but for any that holds a secret.
    pub fn constants(&self) -> Vec<String> {
        let mut texts: Vec<&Text> = Vec::new();
        for spec in self.calls().into_iter().flat_map(|call| [&call.request, &call.response]) {
            for matcher in spec.matchers() {
                texts.extend(matcher.operands().map(|(text, _)| text).chain(matcher.fragments()));
            }
            texts.extend(spec.literals().chain(spec.assertions.iter().flat_map(|one| &one.values)));
        }
        for step in self.steps.iter().chain(&self.finally) {
            match step {
                Step::Run(command) => texts.extend(&command.words),
                Step::Set(all, _) => texts.extend(all.iter().map(|(_, text)| text)),
                _ => {}
            }
        }
        let none = Values::default();
        let secrets = Vec::from_iter(self.secrets.texts.iter().map(|text| text.render(&none)));
        let is_secret = |value: &str| {
            secrets.iter().any(|secret| !secret.is_empty() && value.contains(&**secret))
        };
        let values = texts.into_iter().flat_map(|text| text.pieces(&none));
        let open = values.filter_map(|piece| match piece {
            Piece::Value(value) if !value.is_empty() && !is_secret(value) => Some(value.into()),
            _ => None,
        });
        open.collect()
    }
}
