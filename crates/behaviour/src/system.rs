//! [`System`]: the machines of a project, which run together on a case and give a [`Run`].

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use serde_json::Value;
use soapstone_contract::{Contract, Member, Messages, Operation};
use soapstone_project::Project;
use soapstone_soap::{Envelope, Tree};
use soapstone_source::{Place, Problem, Problems, did_you_mean};

use crate::chart::Chart;
use crate::datum::{Datum, Leaf, members, top};
use crate::draw::Drawer;
use crate::machine::{Event, Machine, Sent};
use crate::rewrite::Rewriter;
use crate::script::{Scripts, Stop};

/// The targets of a `<send>` that are no component.
pub(crate) const CALLER: &str = "#_caller";
pub(crate) const INTERNAL: &str = "#_internal";
const CODES: [&str; 4] = ["Client", "Server", "Sender", "Receiver"];
const MOST_CALLS: usize = 500;

/// A component, and the position of one of its operations.
pub(crate) type Port = (usize, usize);
/// A component, and the position of one of its machine's goals.
pub(crate) type GoalId = (usize, usize);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Given,
    Step,
    /// Of a virtual component that has no machine.
    Answer,
}

#[derive(Clone)]
pub(crate) struct Input {
    pub(crate) role: Role,
    pub(crate) port: Port,
    pub(crate) fault: Option<String>,
    pub(crate) data: Datum,
}

pub(crate) type Case = Vec<Input>;

pub(crate) struct Call {
    pub(crate) port: Port,
    pub(crate) request: Datum,
    /// `None` if no machine says what the provider calls.
    pub(crate) calls: Option<Vec<Call>>,
    pub(crate) fault: Option<String>,
    /// The response, or the fault's detail.
    pub(crate) answer: Option<Datum>,
    pub(crate) state: Vec<[Datum; 2]>,
}

pub(crate) struct Comparison {
    /// The operation of the step that it served, and its own number.
    pub(crate) site: (Port, usize),
    pub(crate) operands: [Value; 2],
}

#[derive(Default)]
pub(crate) struct Run {
    pub(crate) case: Case,
    /// It ran to its end, so it is a scenario.
    pub(crate) is_whole: bool,
    pub(crate) steps: Vec<Call>,
    pub(crate) goals: BTreeSet<GoalId>,
    /// The operation of each step, and the goals that it reached.
    pub(crate) path: Vec<(Port, BTreeSet<GoalId>)>,
    pub(crate) comparisons: Vec<Comparison>,
    /// Each machine's state at the end.
    pub(crate) states: Vec<usize>,
    /// The values that the machines have answered with.
    pub(crate) outputs: Vec<Leaf>,
}

pub(crate) struct System<'p> {
    pub(crate) project: &'p Project,
    pub(crate) machines: Vec<Option<Machine<'p>>>,
    pub(crate) drawer: Drawer,
    run: Run,
    /// The case's answers that no call has taken yet.
    answers: Vec<Input>,
    calls: usize,
    /// Whether the goals that are reached belong to a step's path.
    on_path: bool,
}

/// The component that a `<send>` of `caller` names.
pub(crate) fn provider(
    project: &Project,
    caller: usize,
    name: &str,
    place: &Place,
) -> Result<usize, Problem> {
    let (names, own) =
        (|| project.components.iter().map(|one| &*one.name), &project.components[caller]);
    let found = names().position(|known| known == name).ok_or_else(|| {
        place
            .error(format!("there is no component `{name}`"))
            .help(did_you_mean(name, names().chain([CALLER])))
    })?;
    if project.components[found].routes().is_some() {
        return Err(place.error("a call to a REST service is not supported"));
    }
    match own.is_virtual() || project.wire(caller, found).is_some() {
        true => Ok(found),
        false => Err(place.error(format!("there is no wire from `{}` to `{name}`", own.name))),
    }
}

/// The element of a declared fault's detail.
fn detail<'m>(messages: &'m Messages, fault: &str) -> Option<&'m Member> {
    let element =
        messages.faults.iter().find(|declared| declared.name == fault)?.element.as_ref()?;
    messages.detail.elements.iter().find(|member| member.name() == element)
}

impl<'p> System<'p> {
    pub(crate) fn new(
        project: &'p Project,
        charts: &'p [Option<Chart>],
        seed: u64,
    ) -> Result<Self, Problems> {
        let (mut rewriter, mut problems) = (Rewriter::default(), Problems::default());
        let mut start = |chart: &'p Chart| {
            let scripts =
                Scripts::new(chart, &mut rewriter).map_err(|found| problems.extend(found));
            Some(Machine::new(chart, scripts.ok()?))
        };
        let machines = charts.iter().map(|chart| start(chart.as_ref()?)).collect();
        let listed = charts.iter().flatten().flat_map(|chart| &chart.listed);
        let listed = listed.map(|(field, text, _)| (field.clone(), text.clone())).collect();
        let (drawer, run) = (Drawer::new(seed, rewriter.constants, listed), Run::default());
        let system =
            Self { project, machines, drawer, run, answers: Vec::new(), calls: 0, on_path: false };
        if problems.errors() > 0 { Err(problems) } else { Ok(system) }
    }

    pub(crate) fn operation(&self, (component, at): Port) -> &'p Arc<Operation> {
        &self.project.components[component].operations[at]
    }

    fn messages(&self, port: Port) -> Result<(&'p Contract, &'p Messages), Problem> {
        let own = &self.project.components[port.0];
        Ok((&own.contract, self.operation(port).usable(&own.place)?))
    }

    /// Its operations that set, get and reset its state, where its machine has a transition for them.
    pub(crate) fn state_ports(&self, component: usize) -> [Option<Port>; 3] {
        let own = &self.project.components[component];
        let reset = own.reset.as_ref().map(|call| &call.request.operation);
        [own.state[0].as_ref(), own.state[1].as_ref(), reset].map(|operation| {
            let operation = operation?;
            let at = own.operations.iter().position(|known| Arc::ptr_eq(known, operation))?;
            self.machines[component]
                .as_ref()?
                .chart
                .hears(&operation.name)
                .then_some((component, at))
        })
    }

    pub(crate) fn draw(&mut self, role: Role, port: Port) -> Result<Input, Problem> {
        let (contract, messages) = self.messages(port)?;
        let output = messages.output.as_ref().filter(|_| role == Role::Answer);
        let faults =
            messages.faults.iter().map(|fault| &*fault.name).chain(CODES[..2].iter().copied());
        let fault = output.filter(|_| self.drawer.below(4) == 0);
        let fault = fault.and_then(|_| self.drawer.pick(&Vec::from_iter(faults)));
        let kind = match fault {
            None => Some(top(contract, output.unwrap_or(&messages.input))),
            Some(fault) => detail(messages, fault).and_then(|member| {
                Some((
                    member.name().local.clone(),
                    contract.possible_types(member).into_iter().next()?.0,
                ))
            }),
        };
        let data = kind.map_or(Ok(Datum::Map(Vec::new())), |(name, kind)| {
            self.drawer.message(contract, &name, &kind)
        });
        let data = data.map_err(|cause| self.operation(port).place.error(cause))?;
        Ok(Input { role, port, fault: fault.map(String::from), data })
    }

    /// Runs a case. Answers that it lacks are drawn, and those that it does not need are dropped.
    pub(crate) fn run(&mut self, case: Case) -> (Run, Option<Stop>) {
        let (answers, mut case): (Case, Case) =
            case.into_iter().partition(|input| input.role == Role::Answer);
        case.sort_by_key(|input| input.role == Role::Step);
        self.drawer.in_play = case.iter().flat_map(|input| input.data.leaves()).cloned().collect();
        (self.answers, self.calls, self.on_path) = (answers, 0, false);
        self.run = Run { case: case.clone(), ..Run::default() };
        let stop = self.play(&case).err();
        self.run.is_whole = stop.is_none();
        self.run.states = self.machines.iter().flatten().map(|machine| machine.state).collect();
        (std::mem::take(&mut self.run), stop)
    }

    fn play(&mut self, case: &Case) -> Result<(), Stop> {
        self.machines.iter_mut().flatten().try_for_each(Machine::start)?;
        for component in 0..self.machines.len() {
            if let Some(reset) = self.state_ports(component)[2] {
                self.aside(reset, &Datum::Map(Vec::new()))?;
            }
        }
        for input in case {
            if input.role == Role::Given {
                match self.aside(input.port, &input.data)? {
                    Some(call) if call.fault.is_none() => continue,
                    _ => return Err(Stop::Unusable),
                }
            }
            self.on_path = true;
            self.run.path.push((input.port, BTreeSet::new()));
            let step = self.call(input.port, input.data.clone())?;
            self.run.steps.push(step);
        }
        Ok(())
    }

    /// Sets, gets or resets a state. Gives `None` if the machine does not take the request.
    fn aside(&mut self, port: Port, request: &Datum) -> Result<Option<Call>, Stop> {
        let on_path = std::mem::replace(&mut self.on_path, false);
        let served = self.serve(port, request.clone());
        self.on_path = on_path;
        served.map(|(call, is_taken)| is_taken.then_some(call))
    }

    fn call(&mut self, port: Port, request: Datum) -> Result<Call, Stop> {
        let is_one_way = self.operation(port).one_way;
        if self.machines[port.0].is_none() {
            let mut call =
                Call { port, request, calls: None, fault: None, answer: None, state: Vec::new() };
            if self.project.components[port.0].is_virtual() && !is_one_way {
                let input = match self.answers.iter().position(|answer| answer.port == port) {
                    Some(at) => self.answers.remove(at),
                    None => self.draw(Role::Answer, port)?,
                };
                (call.fault, call.answer) = (input.fault.clone(), Some(input.data.clone()));
                self.run.case.push(input);
            }
            return Ok(call);
        }
        let (mut call, is_taken) = self.serve(port, request)?;
        if !is_taken || !is_one_way && call.answer.is_none() {
            return Err(Stop::Unusable);
        }
        self.run.outputs.extend(call.answer.iter().flat_map(Datum::leaves).cloned());
        call.state = self.double_checks(&call)?;
        Ok(call)
    }

    /// Asks for the state that the call's request names, and for each that was given.
    fn double_checks(&mut self, call: &Call) -> Result<Vec<[Datum; 2]>, Stop> {
        let Some(get) = self.state_ports(call.port.0)[1] else { return Ok(Vec::new()) };
        let (contract, messages) = self.messages(get)?;
        let (name, kind) = top(contract, &messages.input);
        let given =
            self.run.case.iter().filter(|one| one.role == Role::Given && one.port.0 == get.0);
        let mut requests = BTreeSet::new();
        for source in given.map(|input| &input.data).chain([&call.request]) {
            let fields = members(&kind).filter_map(|(key, member)| match source.find(&key) {
                Some(field) => Some(Some((key, field.clone()))),
                None => (!member.optional).then_some(None),
            });
            requests.extend(fields.collect::<Option<_>>().map(|fields| Datum::Map(fields).json()));
        }
        let mut checks = Vec::new();
        for request in
            requests.iter().filter_map(|json| Datum::read(contract, &name, &kind, json).ok())
        {
            let answer = self
                .aside(get, &request)?
                .filter(|call| call.fault.is_none())
                .and_then(|call| call.answer);
            checks
                .extend(answer.filter(|answer| !answer.is_empty()).map(|answer| [request, answer]));
        }
        Ok(checks)
    }

    fn deliver(&mut self, port: Port, event: &Event) -> Result<(bool, Vec<Sent<'p>>), Stop> {
        let machine = self.machines[port.0].as_mut().ok_or(Stop::Unusable)?;
        let is_taken = machine.deliver(event);
        let mut step = self.run.path.last_mut().filter(|_| self.on_path);
        for goal in machine.reached.drain(..) {
            self.run.goals.insert((port.0, goal));
            step.iter_mut().for_each(|step| _ = step.1.insert((port.0, goal)));
        }
        let (is_taken, entry) = (is_taken?, step.map_or(port, |step| step.0));
        let compared = serde_json::from_str::<Vec<(usize, Value, Value)>>(
            &machine.scripts.order("compared", "")?,
        );
        let compared = compared.into_iter().flatten();
        self.run.comparisons.extend(
            compared.map(|(site, a, b)| Comparison { site: (entry, site), operands: [a, b] }),
        );
        Ok((is_taken, std::mem::take(&mut machine.sent)))
    }

    /// Gives a request to a machine, and then the answer to each call that it makes.
    fn serve(&mut self, port: Port, request: Datum) -> Result<(Call, bool), Stop> {
        let name = self.operation(port).name.to_string();
        let mut events =
            VecDeque::from([Event { name, origin: CALLER.into(), data: Some(request.json()) }]);
        let mut call =
            Call { port, request, calls: None, fault: None, answer: None, state: Vec::new() };
        let (mut calls, mut is_taken) = (Vec::new(), None);
        while let Some(event) = events.pop_front() {
            let (took, sent) = self.deliver(port, &event)?;
            is_taken.get_or_insert(took);
            for sent in sent {
                match &*sent.target {
                    CALLER => self.answer(&mut call, &sent)?,
                    _ => calls.push(self.forward(port.0, &sent, &mut events)?),
                }
            }
        }
        Ok((Call { calls: Some(calls), ..call }, is_taken == Some(true)))
    }

    fn forward(
        &mut self,
        caller: usize,
        sent: &Sent<'_>,
        events: &mut VecDeque<Event>,
    ) -> Result<Call, Stop> {
        self.calls += 1;
        if self.calls > MOST_CALLS {
            let message =
                format!("the machines were stopped: one scenario made {MOST_CALLS} calls");
            return Err(Stop::Limit(sent.place.error(message)));
        }
        let to = provider(self.project, caller, &sent.target, sent.place)?;
        let operations = &self.project.components[to].operations;
        let operation = Operation::find(operations, &sent.event, sent.place)?;
        let port =
            (to, operations.iter().position(|known| Arc::ptr_eq(known, &operation)).unwrap_or(0));
        let (contract, messages) = self.messages(port)?;
        let (name, kind) = top(contract, &messages.input);
        let request = Datum::read(contract, &name, &kind, &sent.data)
            .map_err(|cause| sent.place.error(cause))?;
        let call = self.call(port, request)?;
        let outcome =
            call.fault.as_ref().map_or("response".into(), |fault| format!("fault.{fault}"));
        events.extend((!operation.one_way).then(|| Event {
            name: format!("{}.{}.{outcome}", sent.target, operation.name),
            origin: sent.target.clone(),
            data: call.answer.as_ref().map(Datum::json),
        }));
        Ok(call)
    }

    fn answer(&self, call: &mut Call, sent: &Sent<'_>) -> Result<(), Problem> {
        let ((contract, messages), name) =
            (self.messages(call.port)?, &self.operation(call.port).name);
        let output = messages.output.as_ref().filter(|_| call.answer.is_none());
        let output = output.ok_or_else(|| {
            sent.place.error(format!("no request for `{name}` is waiting for an answer"))
        })?;
        let faults = messages.faults.iter().map(|fault| &*fault.name).chain(CODES);
        let known: Vec<String> =
            faults.map(|fault| format!("fault.{fault}")).chain(["response".into()]).collect();
        if !known.contains(&sent.event) {
            let help = did_you_mean(&sent.event, known.iter().map(String::as_str));
            return Err(sent
                .place
                .error(format!("`{}` is no answer to `{name}`", sent.event))
                .help(help));
        }
        call.fault = sent.event.strip_prefix("fault.").map(String::from);
        let answer = match call.fault.as_ref().map(|fault| detail(messages, fault)) {
            _ if sent.data == "{}" => Ok(Datum::Map(Vec::new())),
            Some(Some(member)) => Datum::read_member(contract, member, &sent.data),
            Some(None) => Err("only a declared fault has fields".into()),
            None => {
                let (name, kind) = top(contract, output);
                Datum::read(contract, &name, &kind, &sent.data)
            }
        };
        call.answer = Some(answer.map_err(|cause| sent.place.error(cause))?);
        Ok(())
    }

    /// Holds each message that Soapstone itself would send to the whole of its schema.
    pub(crate) fn validate(&self, run: &Run) -> Result<(), Problem> {
        for input in run.case.iter().filter(|input| input.role != Role::Answer) {
            self.validate_message(input.port, &input.data, false)?;
        }
        let mut calls = Vec::from_iter(&run.steps);
        while let Some(call) = calls.pop() {
            let children = call.calls.iter().flatten();
            calls.extend(children.clone());
            if self.project.components[call.port.0].is_virtual() {
                children
                    .into_iter()
                    .try_for_each(|own| self.validate_message(own.port, &own.request, false))?;
                let mut response =
                    call.answer.iter().filter(|own| call.fault.is_none() && !own.is_empty());
                response.try_for_each(|own| self.validate_message(call.port, own, true))?;
            }
        }
        Ok(())
    }

    fn validate_message(&self, port: Port, data: &Datum, is_answer: bool) -> Result<(), Problem> {
        let ((contract, messages), operation) = (self.messages(port)?, self.operation(port));
        let message = messages.output.as_ref().filter(|_| is_answer).unwrap_or(&messages.input);
        let (prefixes, mut problems) =
            (contract.prefixes(messages.version).into(), Problems::default());
        let shape =
            contract.bind_body(message, data.node(&operation.place), &prefixes, &mut problems);
        let text =
            messages.version.wrap("", &shape.write_children(&|text: &String| Some(text.into())));
        let invalid = |cause: String| {
            operation
                .place
                .error(format!("a message of `{}` is not valid: {cause}", operation.name))
        };
        problems.into_iter().try_for_each(|problem| Err(invalid(problem.message)))?;
        let tree =
            Tree::parse(&text, self.project.limits.depth).map_err(|error| invalid(error.cause))?;
        let envelope = Envelope::of(&tree).map_err(|error| invalid(error.to_string()))?;
        let mut violations = contract.validate(message, envelope).into_iter().flatten();
        violations.try_for_each(|violation| {
            Err(invalid(format!("{}: {}", violation.path, violation.cause)))
        })
    }
}
