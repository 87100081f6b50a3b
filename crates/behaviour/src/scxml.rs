//! Reads an SCXML document into a [`Chart`], and names all in it that cannot be run.

use soapstone_contract::Operation;
use soapstone_project::Project;
use soapstone_soap::{Element, Tree};
use soapstone_source::{Documents, Location, Place, Problem, Problems, did_you_mean, excerpt};

use crate::chart::{Action, Aim, Chart, Code, Goal, Guard, Send, State, Transition, Word};
use crate::system::{CALLER, INTERNAL, provider};

const SCXML: &str = "http://www.w3.org/2005/07/scxml";
const OURS: &str = "urn:soapstone:machine";
const LARGEST: usize = 16 << 20;
const DEEPEST: usize = 64;

/// The elements that can be run, each with the attributes that can.
const SUPPORTED: &[(&str, &str)] = &[
    ("scxml", "version name initial datamodel binding"),
    ("state", "id initial"),
    ("final", "id"),
    ("initial", ""),
    ("transition", "event cond target type"),
    ("onentry", ""),
    ("onexit", ""),
    ("datamodel", ""),
    ("data", "id expr"),
    ("script", "src"),
    ("assign", "location expr"),
    ("raise", "event"),
    ("log", "label expr"),
    ("if", "cond"),
    ("elseif", "cond"),
    ("else", ""),
    ("foreach", "array item index"),
    ("send", "event eventexpr target targetexpr namelist id"),
    ("param", "name expr location"),
    ("content", "expr"),
];

struct Reader<'a> {
    project: &'a Project,
    component: usize,
    location: &'a Location,
    documents: &'a dyn Documents,
    problems: &'a mut Problems,
    chart: Chart,
    scripts: Vec<Action>,
}

fn text(documents: &dyn Documents, file: &Location, named: &Place) -> Result<String, Problem> {
    if let Location::Url(_) = file {
        return Err(named.error("a machine and its scripts must be files, not URLs"));
    }
    let unread = |cause| named.error(format!("cannot read {}: {cause}", file.name()));
    Ok(documents.read(file, LARGEST).map_err(unread)?.text()?.into_owned())
}

pub(crate) fn read(
    project: &Project,
    component: usize,
    documents: &dyn Documents,
    problems: &mut Problems,
) -> Option<Chart> {
    let own = &project.components[component];
    let location = own.machine.as_ref()?;
    if own.routes().is_some() {
        problems.push(own.place.error("a machine is not supported for a REST service"));
        return None;
    }
    let text = problems.keep(text(documents, location, &own.place))?;
    let tree = Tree::parse(&text, DEEPEST);
    let tree =
        problems.keep(tree.map_err(|e| Place::new(location.name(), e.line).error(e.cause)))?;
    let (root, chart, scripts) = (tree.root(), Chart::default(), Vec::new());
    let mut reader = Reader { project, component, location, documents, problems, chart, scripts };
    reader.chart.place = reader.place(root);
    if !root.is(SCXML, "scxml") {
        reader.refuse(root, format!("a machine starts with <scxml xmlns=\"{SCXML}\">"));
        return None;
    }
    for (name, only) in [("datamodel", "ecmascript"), ("binding", "early")] {
        if let Some(value) = root.attribute(name).filter(|value| *value != only) {
            reader.refuse(root, format!("{name}=\"{value}\" is not supported, only \"{only}\""));
        }
    }
    reader.survey(root);
    let mut elements = Vec::new();
    reader.declare(root, None, &mut elements);
    elements.into_iter().enumerate().for_each(|(at, element)| reader.state(at, element));
    if reader.chart.states.len() == 1 {
        reader.refuse(root, "this machine has no <state>");
    }
    reader.unheard(root);
    reader.chart.setup.append(&mut reader.scripts);
    Some(reader.chart)
}

fn supported(element: Element<'_>) -> Option<&'static str> {
    SUPPORTED.iter().find(|known| element.is(SCXML, known.0)).map(|known| known.1)
}

fn children(element: Element<'_>) -> impl Iterator<Item = Element<'_>> {
    element.children().filter(|child| supported(*child).is_some())
}

fn descriptors(transition: Element<'_>) -> impl Iterator<Item = &str> {
    let all = transition.attribute("event").unwrap_or_default().split_whitespace();
    all.map(|one| one.trim_end_matches(['*', '.']))
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl Reader<'_> {
    fn place(&self, element: Element<'_>) -> Place {
        Place::new(self.location.name(), element.line())
    }

    fn refuse(&mut self, element: Element<'_>, message: impl Into<String>) {
        self.problems.push(self.place(element).error(message));
    }

    fn misplaced(&mut self, element: Element<'_>) {
        let parent = element.parent().map_or("", Element::local);
        self.refuse(element, format!("<{}> cannot stand in this <{parent}>", element.local()));
    }

    fn required<'t>(&mut self, element: Element<'t>, name: &str) -> &'t str {
        element.attribute(name).unwrap_or_else(|| {
            self.refuse(element, format!("<{}> needs `{name}`", element.local()));
            ""
        })
    }

    /// Names what is not supported, and collects the values of interest. Editors keep their
    /// layout in other namespaces, which are passed over.
    fn survey(&mut self, element: Element<'_>) {
        let name = element.local();
        let is_data =
            element.parent().is_some_and(|p| ["data", "assign", "content"].contains(&p.local()));
        match supported(element) {
            _ if is_data => self.refuse(element, "XML as data is not supported; write JSON"),
            Some(known) => {
                for own in element.attributes().iter().filter(|own| own.namespace.is_empty()) {
                    if known.split(' ').all(|known| known != own.local) {
                        self.refuse(
                            element,
                            format!("`{}` of <{name}> is not supported", own.local),
                        );
                    }
                }
                element.children().for_each(|child| self.survey(child));
            }
            None if element.is(OURS, "value") => {
                let field = self.required(element, "field").to_owned();
                self.chart.listed.push((field, element.text().into_owned(), self.place(element)));
            }
            None if [SCXML, OURS, ""].contains(&element.namespace()) => {
                self.refuse(element, format!("<{name}> is not supported"))
            }
            None => {}
        }
    }

    /// Names the events that a transition waits for, and that can never come.
    fn unheard(&mut self, root: Element<'_>) {
        let mut known = vec!["error".to_owned(), "done".to_owned()];
        for (at, component) in self.project.components.iter().enumerate() {
            for Operation { name, .. } in component.operations.iter().map(|own| &**own) {
                known.extend((at == self.component).then(|| name.to_string()));
                known.extend(
                    ["response", "fault"].map(|end| format!("{}.{name}.{end}", component.name)),
                );
            }
        }
        let is_own = |one: &Element<'_>| {
            matches!(one.local(), "raise" | "send")
                && one.attribute("target").is_none_or(|target| ["", INTERNAL].contains(&target))
        };
        for raised in root.descendants().filter(is_own) {
            // One that is computed may have any name.
            let Some(name) = raised.attribute("event") else { return };
            known.push(name.into());
        }
        let leads = |start: &str, name: &str| {
            name.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        for transition in root.descendants().filter(|one| one.is(SCXML, "transition")) {
            for event in descriptors(transition).filter(|event| !event.is_empty()) {
                if !known.iter().any(|name| leads(event, name) || leads(name, event)) {
                    let message = format!("the event `{event}` never comes");
                    let help = did_you_mean(event, known.iter().map(String::as_str));
                    self.problems.push(self.place(transition).warning(message).help(help));
                }
            }
        }
    }

    fn declare<'t>(
        &mut self,
        element: Element<'t>,
        parent: Option<usize>,
        all: &mut Vec<Element<'t>>,
    ) {
        let (at, id) = (all.len(), element.attribute("id").unwrap_or_default().to_owned());
        if !id.is_empty() && self.chart.states.iter().any(|state| state.id == id) {
            self.refuse(element, format!("there is already a state `{id}`"));
        }
        let is_final = element.local() == "final";
        self.chart.states.push(State { id, parent, is_final, ..State::default() });
        all.push(element);
        for child in children(element).filter(|child| matches!(child.local(), "state" | "final")) {
            self.chart.states[at].initial.get_or_insert((all.len(), Vec::new()));
            self.declare(child, Some(at), all);
        }
    }

    fn target(&mut self, element: Element<'_>, attribute: &str) -> Option<usize> {
        let id = element.attribute(attribute).map(str::trim).filter(|id| !id.is_empty())?;
        let ids = || self.chart.states.iter().map(|state| state.id.as_str());
        let unknown = || {
            let help = did_you_mean(id, ids().filter(|id| !id.is_empty()));
            match id.contains(' ') {
                true => self.place(element).error("several targets are not supported"),
                false => self.place(element).error(format!("there is no state `{id}`")).help(help),
            }
        };
        let found = ids().position(|known| known == id).ok_or_else(unknown);
        self.problems.keep(found)
    }

    fn initial(&mut self, at: usize, element: Element<'_>, attribute: &str, actions: Vec<Action>) {
        match self.target(element, attribute) {
            Some(target) if self.chart.lineage(target).skip(1).any(|around| around == at) => {
                self.chart.states[at].initial = Some((target, actions))
            }
            Some(_) => self.refuse(element, "an initial state must lie inside its parent"),
            None => {}
        }
    }

    fn state(&mut self, at: usize, element: Element<'_>) {
        self.initial(at, element, "initial", Vec::new());
        for child in children(element) {
            match child.local() {
                "state" | "final" => {}
                "datamodel" => children(child).for_each(|data| self.data(data)),
                "script" if at == 0 => {
                    let script = self.action(child);
                    self.scripts.extend(script);
                }
                _ if at == 0 => self.misplaced(child),
                "initial" => children(child).for_each(|transition| {
                    let actions = self.actions(transition);
                    self.initial(at, transition, "target", actions);
                }),
                "onentry" => {
                    let actions = self.actions(child);
                    self.chart.states[at].on_entry.push(actions);
                }
                "onexit" => {
                    let actions = self.actions(child);
                    self.chart.states[at].on_exit.push(actions);
                }
                "transition" => self.transition(at, child),
                _ => self.misplaced(child),
            }
        }
    }

    fn data(&mut self, element: Element<'_>) {
        if element.local() != "data" {
            return self.misplaced(element);
        }
        let before = format!("globalThis[{}] = (", quoted(self.required(element, "id")));
        let code = self.code(element, &value(element), &before, ")");
        self.chart.setup.push(Action::Run(code));
    }

    fn transition(&mut self, at: usize, element: Element<'_>) {
        let event = element.attribute("event").unwrap_or_default();
        let name = match event {
            "" => "this transition".into(),
            event => format!("this transition on `{event}`"),
        };
        let goal = self.chart.goals.len();
        self.chart.goals.push(Goal { place: self.place(element), aim: Aim::Transition(name) });
        let transition = Transition {
            events: descriptors(element).map(Into::into).collect(),
            guard: element.attribute("cond").map(|_| self.guard(element)),
            target: self.target(element, "target"),
            is_internal: element.attribute("type") == Some("internal"),
            actions: self.actions(element),
            goal,
        };
        self.chart.states[at].transitions.push(transition);
    }

    fn code(&mut self, element: Element<'_>, source: &str, before: &str, after: &str) -> usize {
        let (source, frame) = (source.trim_end().trim_end_matches(';'), [before, after]);
        let (place, frame) = (self.place(element), Some(frame.map(String::from)));
        self.chart.codes.push(Code { place, source: source.into(), frame });
        self.chart.codes.len() - 1
    }

    fn guard(&mut self, element: Element<'_>) -> Guard {
        let (source, goal) = (self.required(element, "cond"), self.chart.goals.len());
        let text = excerpt(&source.split_whitespace().collect::<Vec<_>>().join(" "), 100);
        for side in [false, true] {
            let aim = Aim::Guard(text.clone(), side);
            self.chart.goals.push(Goal { place: self.place(element), aim });
        }
        Guard { code: self.code(element, source, "return !!(", ")"), goal }
    }

    fn actions(&mut self, element: Element<'_>) -> Vec<Action> {
        children(element).filter_map(|child| self.action(child)).collect()
    }

    fn action(&mut self, element: Element<'_>) -> Option<Action> {
        Some(match element.local() {
            "log" => return None,
            "raise" => Action::Raise(self.required(element, "event").into()),
            "assign" => {
                let before = format!("{} = (", self.required(element, "location"));
                Action::Run(self.code(element, &value(element), &before, ")"))
            }
            "script" => {
                let (mut place, mut source) = (self.place(element), element.text().into_owned());
                if let Some(name) = element.attribute("src") {
                    let file = self.location.join(name).map_err(|cause| place.error(cause));
                    let file = self.problems.keep(file)?;
                    source = self.problems.keep(text(self.documents, &file, &place))?;
                    place = Place::new(file.name(), 1);
                }
                self.chart.codes.push(Code { place, source, frame: None });
                Action::Run(self.chart.codes.len() - 1)
            }
            "if" => {
                let mut branches = vec![(Some(self.guard(element)), Vec::new())];
                for child in children(element) {
                    match child.local() {
                        "elseif" => branches.push((Some(self.guard(child)), Vec::new())),
                        "else" => branches.push((None, Vec::new())),
                        _ => branches.last_mut()?.1.extend(self.action(child)),
                    }
                }
                Action::If(branches)
            }
            "foreach" => {
                let (array, item) =
                    (self.required(element, "array"), self.required(element, "item"));
                let (own, index) = (self.chart.codes.len(), element.attribute("index"));
                let start = self.code(element, array, &format!("$$.start({own}, ("), "))");
                let names = [item, index.unwrap_or_default()].map(quoted).join(", ");
                let next = self.code(element, "", &format!("return $$.next({own}, {names}"), ")");
                Action::Foreach { start, next, body: self.actions(element) }
            }
            "send" => Action::Send(self.send(element)),
            _ => {
                self.misplaced(element);
                return None;
            }
        })
    }

    fn word(&mut self, element: Element<'_>, name: &str) -> Word {
        match element.attribute(&format!("{name}expr")) {
            Some(source) => Word::Computed(self.code(element, source, "return String(", ")")),
            None => Word::Fixed(element.attribute(name).unwrap_or_default().into()),
        }
    }

    fn json(&mut self, element: Element<'_>, source: &str) -> usize {
        self.code(element, source, "return $$.json((", "))")
    }

    fn send(&mut self, element: Element<'_>) -> Send {
        let (event, target) = (self.word(element, "event"), self.word(element, "target"));
        let (place, mut content, mut params) = (self.place(element), None, Vec::new());
        for name in element.attribute("namelist").unwrap_or_default().split_whitespace() {
            params.push((quoted(name), self.json(element, name)));
        }
        for child in children(element) {
            match (child.local(), child.attribute("location")) {
                ("param", location) => {
                    let source = location.unwrap_or_else(|| self.required(child, "expr"));
                    params.push((quoted(self.required(child, "name")), self.json(child, source)));
                }
                ("content", _) => content = Some(self.json(child, &value(child))),
                _ => self.misplaced(child),
            }
        }
        if content.is_some() && !params.is_empty() {
            self.refuse(element, "a <send> has <content>, or parameters, but not both");
        }
        match (&event, &target) {
            (Word::Fixed(event), _) if event.is_empty() => {
                self.refuse(element, "<send> needs `event`")
            }
            (Word::Fixed(event), Word::Fixed(target))
                if !["", CALLER, INTERNAL].contains(&&**target) =>
            {
                let call = provider(self.project, self.component, target, &place).and_then(|to| {
                    let found =
                        Operation::find(&self.project.components[to].operations, event, &place)?;
                    Ok((to, found.name.to_string()))
                });
                self.chart.calls.extend(self.problems.keep(call));
            }
            _ => {}
        }
        Send { place, event, target, content, params }
    }
}

/// An expression for an element's `expr`, or for its content: JSON, or else text (SCXML B.2.2).
fn value(element: Element<'_>) -> String {
    let text = element.text();
    match element.attribute("expr") {
        Some(source) => source.into(),
        None if text.trim().is_empty() => "undefined".into(),
        None if serde_json::from_str::<serde_json::Value>(&text).is_ok() => text.into(),
        None => quoted(&text.split_whitespace().collect::<Vec<_>>().join(" ")),
    }
}
