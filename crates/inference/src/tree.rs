//! [`Tree`]: the elements above the kinds of message, and the part of a circuit that they make.
//!
//! An element is faulty if a kind below it is. The tree is in the circuit twice, over the same
//! leaves: as things are, and as the search for further faults sees them.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use soapstone_protocol::Group;

use crate::Model;
use crate::circuit::{Circuit, Node};

/// The weight of the evidence below an element when nothing there is faulty, and when something is.
/// Keeping both means that no probability is ever worked out as one minus another.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Pair {
    pub(crate) sound: Node,
    pub(crate) faulty: Node,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Element {
    /// `region`, `component`, `component/port` or `component/port/type`.
    pub(crate) name: String,
    /// `None` for a region.
    pub(crate) group: Option<Group>,
    pub(crate) parent: Option<usize>,
    pub(crate) children: Vec<usize>,
    /// The inputs that hold a belief about it.
    pub(crate) belief: Pair,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum View {
    Truth,
    Search,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Tree {
    /// The kinds come first, in the model's order, and every element comes before its parent.
    pub(crate) elements: Vec<Element>,
    /// Its first node in the circuit.
    pub(crate) upper: Node,
    /// The system's pair and the gates that lead to it, in each view.
    pub(crate) views: Vec<(Pair, Range<Node>)>,
}

impl Pair {
    pub(crate) fn nodes(self) -> [Node; 2] {
        [self.sound, self.faulty]
    }

    pub(crate) fn inputs(circuit: &mut Circuit) -> Self {
        Self { sound: circuit.input(), faulty: circuit.input() }
    }

    pub(crate) fn or(circuit: &mut Circuit, left: Self, right: Self) -> Self {
        let either = circuit.add(right.sound, right.faulty);
        let (first, second) =
            (circuit.multiply(left.faulty, either), circuit.multiply(left.sound, right.faulty));
        Self {
            sound: circuit.multiply(left.sound, right.sound),
            faulty: circuit.add(first, second),
        }
    }

    pub(crate) fn times(self, circuit: &mut Circuit, other: Self) -> Self {
        Self {
            sound: circuit.multiply(self.sound, other.sound),
            faulty: circuit.multiply(self.faulty, other.faulty),
        }
    }

    /// The OR of the pairs of some elements.
    pub(crate) fn any(circuit: &mut Circuit, among: &[usize], pairs: &[Self]) -> Self {
        circuit.fold(0..among.len(), &mut |_, at| pairs[among[at]], Self::or)
    }
}

impl Tree {
    /// It has no view yet.
    pub(crate) fn of(model: &Model, circuit: &mut Circuit) -> Self {
        let (upper, mut elements) = (circuit.size(), Vec::new());
        let mut add = |elements: &mut Vec<Element>,
                       name: String,
                       group: Option<Group>,
                       children: Vec<usize>| {
            let own = elements.len();
            children.iter().for_each(|&child| elements[child].parent = Some(own));
            elements.push(Element {
                name,
                group,
                parent: None,
                children,
                belief: Pair::inputs(circuit),
            });
            own
        };
        let mut ports: BTreeMap<(&str, &str), Vec<usize>> = BTreeMap::new();
        for kind in &model.kinds {
            let name = kind.path();
            ports.entry((&kind.component, &kind.port)).or_default().push(add(
                &mut elements,
                name,
                Some(Group::Types),
                Vec::new(),
            ));
        }
        let mut components: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for ((component, port), kinds) in ports {
            components.entry(component).or_default().push(add(
                &mut elements,
                format!("{component}/{port}"),
                Some(Group::Ports),
                kinds,
            ));
        }
        let mut free: BTreeMap<&str, usize> = BTreeMap::new();
        for (name, ports) in components {
            free.insert(name, add(&mut elements, name.into(), Some(Group::Components), ports));
        }
        for (name, members) in &model.regions {
            let members: Vec<usize> =
                members.iter().filter_map(|member| free.remove(member.as_str())).collect();
            (!members.is_empty()).then(|| add(&mut elements, name.clone(), None, members));
        }
        Self { elements, upper, views: Vec::new() }
    }

    /// Whether it has the model's elements, and its nodes are in the upper part of the circuit.
    pub(crate) fn fits(&self, model: &Model, circuit: &Circuit) -> bool {
        let (plain, upper) = (Self::of(model, &mut Circuit::default()), self.upper..circuit.size());
        let is_like = |(own, plain): (&Element, &Element)| {
            (&own.name, own.group, own.parent, &own.children)
                == (&plain.name, plain.group, plain.parent, &plain.children)
                && own.belief.nodes().iter().all(|node| upper.contains(node))
                && circuit.has_inputs(own.belief.nodes())
        };
        let is_inside = |(system, gates): &(Pair, Range<Node>)| {
            system.nodes().iter().all(|node| gates.contains(node))
                && upper.contains(&gates.start)
                && gates.end <= upper.end
        };
        [self.elements.len(), self.views.len()] == [plain.elements.len(), 2]
            && self.elements.iter().zip(&plain.elements).all(is_like)
            && self.views.iter().all(is_inside)
    }

    /// Adds the next view. `pair` makes an element's from those of the elements before it.
    pub(crate) fn add_view(
        &mut self,
        circuit: &mut Circuit,
        mut pair: impl FnMut(&mut Circuit, usize, &Element, &[Pair]) -> Pair,
    ) {
        let (start, mut pairs) = (circuit.size(), Vec::new());
        for (at, element) in self.elements.iter().enumerate() {
            let own = pair(circuit, at, element, &pairs);
            pairs.push(own.times(circuit, element.belief));
        }
        let tops: Vec<usize> =
            (0..pairs.len()).filter(|&at| self.elements[at].parent.is_none()).collect();
        let system = Pair::any(circuit, &tops, &pairs);
        self.views.push((system, start..circuit.size()));
    }

    /// An element, and those above it.
    pub(crate) fn path(&self, element: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(element), |&at| self.elements[at].parent)
    }

    /// The component that sends a kind of message.
    pub(crate) fn component(&self, kind: usize) -> usize {
        self.path(kind).nth(2).unwrap_or(kind)
    }

    pub(crate) fn top(&self, element: usize) -> usize {
        self.path(element).last().unwrap_or(element)
    }
}
