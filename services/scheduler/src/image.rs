//! [`Image`]: a compiled network, with all that a session needs beside it.

use serde::{Deserialize, Serialize};
use soapstone_inference::{Class, Model, Network, Token};
use soapstone_project::{Planned, Project, Sample};
use soapstone_protocol::{Outcome, ScenarioOutline, ServiceError, Trouble};
use soapstone_store::{Store, content_key};

#[derive(Serialize, Deserialize)]
pub(crate) struct Image {
    pub(crate) model: Model,
    pub(crate) scenarios: Vec<ScenarioOutline>,
    pub(crate) network: Network,
}

impl Image {
    /// Gives its id too, and whether it was in the store.
    pub(crate) fn of(project: &Project, store: &Store) -> Outcome<(String, Self, bool)> {
        let (model, scenarios) = (model(project), project.outline());
        let (id, size) = (content_key(&(&model, &scenarios)), model.interactions());
        let stored = store
            .image(&id, || Some(Self { network: Network::compile(&model)?, model, scenarios }))?;
        let (image, reused) = stored.ok_or_else(|| {
            ServiceError::input(format!("no network can hold {size} interactions"))
        })?;
        Ok((id, image, reused))
    }

    pub(crate) fn stored(id: &str, store: &Store) -> Outcome<Self> {
        let found = store.image(id, || None)?.map(|(image, _)| image);
        found.ok_or_else(|| Trouble::NotFound.because(format!("there is no image `{id}`")))
    }
}

/// Each interaction has the same prior, which makes about one failure expected in the whole suite.
/// A fixed prior would make every component of a large suite look certainly faulty.
fn model(project: &Project) -> Model {
    let planned = |sample: &Sample| &project.scenarios[sample.scenario].planned;
    let prior = 1.0
        / (1 + project.samples.iter().map(|sample| planned(sample).len()).sum::<usize>()) as f64;
    let token = |planned: &Planned| Token {
        sender: planned.sender.clone(),
        prior,
        observable: planned.observable,
    };
    let class = |samples: &[Sample]| Class {
        samples: samples.len(),
        tokens: planned(&samples[0]).iter().map(token).collect(),
    };
    Model {
        classes: project
            .samples
            .chunk_by(|one, next| one.scenario == next.scenario)
            .map(class)
            .collect(),
    }
}
