//! [`Rows`]: which rows of a type's children have led to the same place in its content model.
//!
//! Whatever may follow one such row may follow the other, so what is learnt of one holds for both.
//! Without that, a type with twenty optional children would have a million rows to learn.

use soapstone_soap::Element;
use xsd_schema::compiler::{
    ActiveStates, ContentModelMatcher, NfaTable, compile_content_model_matcher,
};
use xsd_schema::{ElementKey, NameId, SchemaSet, TypeKey};

/// The places are searched from their start.
const MOST_PLACES: usize = 1024;

pub(super) struct Rows {
    model: NfaTable,
    namespace: Option<NameId>,
    /// Each with the step that stands for it.
    places: Vec<(ActiveStates, usize)>,
}

impl Rows {
    /// `first` is the step before any child. `None` for a simple type, and for `xs:all`.
    pub(super) fn of(set: &SchemaSet, kind: TypeKey, first: usize) -> Option<Self> {
        let TypeKey::Complex(key) = kind else { return None };
        let definition = set.arenas.complex_types.get(key)?;
        let Ok(ContentModelMatcher::Nfa(model)) = compile_content_model_matcher(set, definition)
        else {
            return None;
        };
        let places = vec![(ActiveStates::try_from_nfa(&model).ok()?, first)];
        Some(Self { model, namespace: definition.target_namespace, places })
    }

    /// The step after a valid child: that of an earlier row which led to the same place, or else
    /// `new`. `None` if the place is not known.
    pub(super) fn after(
        &mut self,
        set: &SchemaSet,
        step: usize,
        (child, declared): (Element<'_>, ElementKey),
        new: usize,
    ) -> Option<usize> {
        // Its name does not say which particle a substitute has matched.
        set.arenas.elements[declared].substitution_group.is_empty().then_some(())?;
        let (before, _) = self.places.iter().find(|(_, own)| *own == step)?;
        let namespace = Some(child.namespace()).filter(|it| !it.is_empty());
        let (local, namespace) =
            (set.name_table.add(child.local()), namespace.map(|it| set.name_table.add(it)));
        let place = before
            .clone()
            .try_advance(&self.model, local, namespace, self.namespace, None, set.xsd_version)
            .ok()
            .filter(|place| !place.is_empty())?;
        if let Some((_, earlier)) = self.places.iter().find(|(known, _)| *known == place) {
            return Some(*earlier);
        }
        (self.places.len() < MOST_PLACES).then(|| self.places.push((place, new)))?;
        Some(new)
    }
}
