//! [`Image`]: a model with its compiled network, as the store keeps them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use soapstone_inference::{Builder, Draft, Interaction, Model, Network};
use soapstone_project::{Planned, Project};
use soapstone_protocol::{NetworkKind, Outcome, ServiceError, Trouble};
use soapstone_store::{Store, content_key};

#[derive(Serialize, Deserialize)]
#[serde(try_from = "(Arc<Model>, Network)")]
pub(crate) struct Image {
    pub(crate) model: Arc<Model>,
    pub(crate) network: Network,
}

/// The store takes one that does not fit for damaged, and it is compiled again.
impl TryFrom<(Arc<Model>, Network)> for Image {
    type Error = &'static str;

    fn try_from((model, network): (Arc<Model>, Network)) -> Result<Self, Self::Error> {
        network.fits(&model).then_some(Self { model, network }).ok_or("its parts do not agree")
    }
}

/// An image, its id, and whether it was in the store.
pub(crate) type Found = (Image, String, bool);

impl Image {
    pub(crate) fn compile(model: Arc<Model>, kind: NetworkKind) -> Self {
        Self { network: Network::compile(&model, kind), model }
    }

    pub(crate) fn of(model: Arc<Model>, kind: NetworkKind, store: &Store) -> Outcome<Found> {
        let id = content_key(&(&model, kind.to_string()));
        store
            .image(&id, || Some(Self::compile(model, kind)))?
            .map(|(image, reused)| (image, id, reused))
            .ok_or_else(|| ServiceError::of("the image was lost"))
    }

    pub(crate) fn stored(id: &str, store: &Store) -> Outcome<Self> {
        let found = store.image(id, || None)?.map(|(image, _)| image);
        found.ok_or_else(|| Trouble::NotFound.because(format!("there is no image `{id}`")))
    }
}

/// The columns of an XML suite are numbered, as `amount#2`, which only matters where names repeat.
fn label(columns: &[String], at: usize) -> &str {
    let stem = |at: usize| columns[at].split('#').next();
    stem(at)
        .filter(|_| (0..columns.len()).all(|other| other == at || stem(other) != stem(at)))
        .unwrap_or(&columns[at])
}

/// Its values are those that the stimuli carry, but for secrets.
pub(crate) fn model(project: &Project) -> Result<Model, String> {
    let interaction = |Planned { sender, observable, next }: &Planned| Interaction {
        id: String::new(),
        sender: sender.clone(),
        prior: None,
        observable: *observable,
        next: next.clone(),
    };
    let shapes: Vec<(Vec<Interaction>, _)> = project
        .scenarios
        .iter()
        .map(|one| {
            (
                one.planned.iter().map(interaction).collect(),
                one.open_columns(project)
                    .into_iter()
                    .map(|(at, is_sent)| (at, is_sent.then(|| label(&one.table.columns, at))))
                    .collect::<Vec<_>>(),
            )
        })
        .collect();
    let (mut builder, digests) = (Builder::default(), project.digests());
    for (at, &sample) in project.samples.iter().enumerate() {
        let (scenario, (interactions, columns)) =
            (&project.scenarios[sample.scenario], &shapes[sample.scenario]);
        let cells: Vec<_> = columns
            .iter()
            .filter_map(|&(column, label)| {
                Some((label?, scenario.table.written(sample.row, column)))
            })
            .collect();

        builder.add(&Draft {
            id: &project.id(sample),
            scenario: &scenario.name,

            digest: digests[at] as u32,
            must: project.must.contains(&at),
            values: cells.iter().map(|(label, cell)| (*label, &**cell)).collect(),
            interactions: interactions.into(),
        })?;
    }
    let mut model = builder.finish()?;
    model.chains.clone_from(&project.chains);
    for component in &project.components {
        model.contracts.insert(
            component.name.to_string(),
            content_key(&(component.contract.texts().collect::<Vec<_>>(), &component.texts)),
        );
        component.region.iter().for_each(|region| {
            model.regions.entry(region.clone()).or_default().push(component.name.to_string())
        });
    }
    Ok(model)
}
