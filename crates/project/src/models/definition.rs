//! [`Definition`]: a test suite definition, with each class's lattice read as a tree of calls.

use std::collections::HashMap;

use soapstone_source::{Place, Problem, did_you_mean};
use soapstone_yaml::Entry;

use super::composite::Assembly;
use super::keys::keys;
use super::lattice::{self, Call, Message, Origin};
use super::node::Node;

/// The categories of state view, by how many operations each needs.
pub(super) const CATEGORIES: [&str; 4] = ["empty", "stateless", "statebefore", "stateafter"];

pub(super) struct Definition {
    pub(super) classes: Vec<Class>,
    pub(super) views: HashMap<String, View>,
}

pub(super) struct View {
    pub(super) part: usize,
    category: usize,
}

pub(super) struct Class {
    pub(super) name: String,
    pub(super) messages: Vec<Message>,
    /// For each message, what the lattice does not need.
    pub(super) nodes: Vec<PathNode>,
    pub(super) steps: Vec<Call>,
    pub(super) keys: Vec<Entry>,
}

pub(super) struct PathNode {
    /// Where its interaction class stands.
    pub(super) class: Place,
    pub(super) is_fault: bool,
    pub(super) is_stimulus: bool,
    pub(super) element: Node,
}

struct Interaction {
    place: Place,
    message: Message,
    is_fault: bool,
}

pub(super) fn unknown<'k>(
    place: &Place,
    what: &str,
    name: &str,
    known: impl IntoIterator<Item = &'k String>,
) -> Problem {
    let help = did_you_mean(name, known.into_iter().map(String::as_str));
    place.error(format!("there is no {what} `{name}`")).help(help)
}

/// The children of one kind, each read and under its own name.
fn by_name<T>(
    parent: &Node,
    kind: &str,
    mut read: impl FnMut(&Node) -> Result<T, Problem>,
) -> Result<HashMap<String, T>, Problem> {
    let mut all = HashMap::new();
    for node in parent.named(kind) {
        let name = node.need(&["name"])?;
        if all.insert(name.to_owned(), read(node)?).is_some() {
            return Err(node.place.error(format!("this is the second {kind} called `{name}`")));
        }
    }
    Ok(all)
}

impl Definition {
    pub(super) fn read(root: &Node, assembly: &Assembly) -> Result<Self, Problem> {
        let kinds = ["interactionClass", "componentStateView", "testSampleClass"];
        root.allow(&["name", "targetNamespace", "composite", "saut"], &kinds)?;
        let interactions = by_name(root, kinds[0], |node| interaction(node, assembly))?;
        let views = by_name(root, kinds[1], |node| view(node, assembly))?;
        let mut classes = Vec::new();
        by_name(root, kinds[2], |node| {
            for view in node.named("stateView") {
                let name = view.need(&["id"])?;
                if !views.contains_key(name) {
                    return Err(unknown(&view.place, kinds[1], name, views.keys()));
                }
            }
            classes.push(class(node, &interactions, assembly)?);
            Ok(())
        })?;
        Ok(Self { classes, views })
    }

    /// The highest category among the views of a part.
    pub(super) fn category(&self, part: usize) -> usize {
        let own = self.views.values().filter(|view| view.part == part);
        own.map(|view| view.category).max().unwrap_or(0)
    }
}

fn view(node: &Node, assembly: &Assembly) -> Result<View, Problem> {
    node.allow(&["name", "component", "category"], &[])?;
    let category = node.get("category").unwrap_or(CATEGORIES[3]);
    let found = CATEGORIES.iter().position(|known| known.eq_ignore_ascii_case(category));
    let category = found.ok_or_else(|| {
        let help = did_you_mean(category, CATEGORIES);
        node.place.error(format!("there is no category `{category}`")).help(help)
    })?;
    Ok(View { part: assembly.part_at(node.need(&["component"])?, &node.place)?, category })
}

fn interaction(node: &Node, assembly: &Assembly) -> Result<Interaction, Problem> {
    node.allow(&["name", "addresser", "addressee", "messageClass"], &[])?;
    let (place, kind) = (&node.place, node.need(&["messageClass"])?.trim());
    let Some((operation, way @ ("input" | "output" | "fault"))) = kind.rsplit_once('.') else {
        let problem = place.error(format!("`{kind}` is no message class"));
        return Err(problem.help("write operation.input, operation.output or operation.fault"));
    };
    let (from, to) = (node.need(&["addresser"])?, node.need(&["addressee"])?);
    let is_request = way == "input";
    let (source, target) = if is_request { (from, to) } else { (to, from) };
    let ends = [assembly.ports_at(source, place)?, assembly.ports_at(target, place)?];
    let mut links = assembly.links.iter();
    let joins = |ports: [usize; 2]| ends[0].contains(&ports[0]) && ends[1].contains(&ports[1]);
    let link = links.find(|link| joins(link.ports)).ok_or_else(|| {
        let problem = place.error(format!("no wire leads from `{source}` to `{target}`"));
        problem.help("a reference sends the input, and a service the output or the fault")
    })?;
    if links.any(|other| joins(other.ports) && other.ports != link.ports) {
        let problem =
            place.error(format!("`{source}` stands for references of several components"));
        return Err(problem.help("name one of them, as `compound/component/reference`"));
    }
    let [caller, provider] = assembly.ends(link);
    let origin = match &assembly.parts[caller] {
        part if !part.is_virtual => Origin::Deployed,
        part if part.is_initiator => Origin::Initiator,
        _ => Origin::Virtual,
    };
    let operation = operation.to_owned();
    let message = Message { caller, provider, operation, is_request, origin, ..Message::default() };
    Ok(Interaction { place: place.clone(), message, is_fault: way == "fault" })
}

fn class(
    node: &Node,
    interactions: &HashMap<String, Interaction>,
    assembly: &Assembly,
) -> Result<Class, Problem> {
    const KIND: &str = "interactionPathNode";
    const CLASS: &[&str] = &["interactionClass", "class", "id"];
    node.allow(&["name"], &[KIND, "stateView", "key"])?;
    let (name, mut positions) = (node.need(&["name"])?, 0..);
    let positions = by_name(node, KIND, |_| Ok(positions.next().unwrap_or_default()))?;
    let (mut messages, mut nodes) = (Vec::new(), Vec::new());
    for one in node.named(KIND) {
        let own = ["name", "use", "otherCalls", "finally", "sleepBefore", "sleepAfter"];
        one.allow(&[&own, CLASS].concat(), &["next"])?;
        let class = one.need(CLASS)?;
        let interaction = interactions.get(class);
        let Interaction { place, message, is_fault } =
            interaction.ok_or_else(|| unknown(&one.place, CLASS[0], class, interactions.keys()))?;
        let sender = if message.is_request { message.caller } else { message.provider };
        let sender = &assembly.parts[sender];
        let (kind, usage) =
            if sender.is_virtual { ("virtual", "case") } else { ("actual", "oracle") };
        if let Some(given) = one.get("use").filter(|given| !given.eq_ignore_ascii_case(usage)) {
            let sender = &sender.name;
            let message = format!("`{sender}` is {kind}, so `use` is `{usage}` and not `{given}`");
            return Err(one.place.error(message));
        }
        let next = one.named("next").map(|next| {
            let name = next.need(&["id", "name"]).map_or_else(|_| next.text(), str::to_owned);
            let found = positions.get(name.trim()).copied();
            found.ok_or_else(|| unknown(&next.place, KIND, name.trim(), positions.keys()))
        });
        let mut next = next.collect::<Result<Vec<usize>, _>>()?;
        next.sort_unstable();
        next.dedup();
        messages.push(Message { name: one.need(&["name"])?.into(), next, ..message.clone() });
        let (is_fault, is_stimulus) = (*is_fault, sender.is_virtual);
        nodes.push(PathNode { class: place.clone(), is_fault, is_stimulus, element: one.clone() });
    }
    let steps = lattice::steps(&messages).map_err(|(at, cause)| {
        nodes[at].element.place.error(format!("`{name}` is not a tree of calls: {cause}"))
    })?;
    Ok(Class { name: name.to_owned(), messages, nodes, steps, keys: keys(node)? })
}
