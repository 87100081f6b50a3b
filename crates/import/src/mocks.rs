//! Converts mock services to virtual components with stubs, and mock steps to expected calls.

use soapstone_author::Yaml;
use soapstone_soap::Element;

use crate::assertions::some;
use crate::case::{Call, Case, Step};
use crate::config::{Config, message, pattern};
use crate::groovy::Condition;
use crate::{Converted, Importer, Item};

type Keys = Vec<(&'static str, Yaml)>;

impl<'t> Importer<'t> {
    pub(crate) fn mocks(&mut self) {
        for service in self.root.all("mockService") {
            self.case =
                Case { suite: Some(service), is_mock: true, stands_alone: true, ..Case::default() };
            for key in ["startScript", "stopScript", "onRequestScript", "afterRequestScript"] {
                let script = service.word(key);
                let failed = self.attempt(&format!("its {key}"), &script, |this| {
                    this.script(&script, None).map(drop)
                });
                self.leftovers.extend(failed);
            }
            let mut all: Vec<(&str, Vec<Yaml>)> = Vec::new();
            for operation in service.all("mockOperation") {
                let (name, mut stubs) = (operation.attr("interface"), Vec::new());
                let failed = self.attempt(
                    &format!("operation `{}`", operation.title()),
                    self.source(operation),
                    |this| this.stubs(operation).map(|own| stubs = own),
                );
                self.leftovers.extend(failed);
                match all.iter_mut().find(|(known, _)| *known == name) {
                    Some((_, known)) => known.extend(stubs),
                    None => all.push((name, stubs)),
                }
            }
            for (name, stubs) in all.into_iter().filter(|(_, stubs)| !stubs.is_empty()) {
                if let Ok(interface) = self.interface(name) {
                    let component = self.component(
                        service.title(),
                        &interface,
                        None,
                        vec![("stubs", Yaml::List(stubs))],
                    );
                    self.note(format!("it is the virtual component `{component}`"));
                    let port = service.attr("port").parse().ok().filter(|port: &u16| *port != 8088);
                    port.into_iter().for_each(|port| {
                        self.note(format!(
                            "`mock --component {component} --listen {port}` serves it at its port"
                        ))
                    });
                }
            }
            let Case { reasons, notes, .. } = std::mem::take(&mut self.case);
            let reason = (!reasons.is_empty()).then(|| reasons.join("; "));
            self.report.mocks.push(Item {
                name: service.title().into(),
                converted: reason.is_none(),
                reason,
                notes,
                ..Item::default()
            });
        }
    }

    fn answer(&mut self, response: Element<'t>) -> Converted<Keys> {
        self.script(&response.word("script"), Some(self.case.steps.len().saturating_sub(1)))?;
        if response.one("attachment").is_some() {
            return Err("its attachments are not converted".into());
        }
        let (xml, mut keys) = (message(&response.raw("responseContent")), Keys::new());
        if !xml.is_empty() {
            keys.push(("response", Yaml::Text(self.envelope(&xml)?)));
        }
        match response.attr("httpResponseStatus") {
            "" | "200" if pattern!(r"Body[^<>]*>\s*<([\w.-]+:)?Fault[\s>]").is_match(&xml) => {
                keys.push(("status", Yaml::text("500")))
            }
            "" | "200" => {}
            status => keys.push(("status", Yaml::Value(status.into()))),
        }
        let headers =
            response.all("header").map(|one| (one.word("name"), one.raw("value"))).collect();
        keys.extend(self.headers(headers)?.map(|all| ("responseHttpHeaders", all)));
        let delay = response.setting("@response-delay").parse().ok().filter(|time: &u64| *time > 0);
        keys.extend(delay.map(|time| ("delay", Yaml::text(format!("{time}ms")))));
        Ok(keys)
    }

    fn stubs(&mut self, operation: Element<'t>) -> Converted<Vec<Yaml>> {
        let name =
            self.interface(operation.attr("interface"))?.operation(operation.attr("operation"))?;
        let responses: Vec<_> = operation.all("response").collect();
        self.case.steps =
            vec![Step::Call(Call { keys: vec![("call", Yaml::text(name))], ..Call::default() })];
        let start = self.case.clone();
        // Each way through the dispatch: what the request must be, the state then, and the response's name.
        let mut ways: Vec<(Vec<Condition>, Case<'t>, String)> = Vec::new();
        let (style, path) = (operation.word("dispatchStyle"), operation.word("dispatchPath"));
        let mut by_text = |path: &str, text: &str, response: &str| {
            ways.push((
                vec![Condition::Assertion(some(path, text))],
                start.clone(),
                response.into(),
            ));
        };
        match &*style {
            "" | "SEQUENCE" | "RANDOM" if responses.is_empty() => return Ok(Vec::new()),
            "" | "SEQUENCE" | "RANDOM" => {
                let mut answers =
                    responses.iter().map(|one| self.answer(*one)).collect::<Converted<Vec<_>>>()?;
                let call = self.call(0, "")?;
                match &mut answers[..] {
                    [one] => call.keys.append(one),
                    _ => {
                        call.keys
                            .extend((style == "RANDOM").then(|| ("order", Yaml::text("random"))));
                        call.keys.push((
                            "answers",
                            Yaml::List(answers.into_iter().map(Yaml::map).collect()),
                        ));
                    }
                }
                return Ok(vec![call.yaml(Vec::new())]);
            }
            "XPATH" => {
                let path = self.xpath(&path)?;
                responses
                    .iter()
                    .for_each(|one| by_text(&path, &Yaml::verbatim(one.title()), one.title()));
            }
            "QUERY_MATCH" => {
                for query in
                    operation.one("dispatchConfig").all("query").filter(|one| !one.says("disabled"))
                {
                    by_text(
                        &self.xpath(&query.raw("query"))?,
                        &self.expand(&query.raw("match"))?,
                        &query.word("response"),
                    );
                }
            }
            "SCRIPT" => ways = self.dispatch(&path)?,
            _ => return Err(format!("a dispatch by `{style}` has no counterpart")),
        }
        if style != "SCRIPT" {
            ways.push((Vec::new(), start, String::new()));
        }
        let (mut stubs, mut notes) = (Vec::new(), Vec::new());
        for (conditions, case, name) in ways {
            self.case = case;
            let named = |name: &str| responses.iter().find(|one| one.title() == name);
            let keys = match named(&name).or(named(&operation.word("defaultResponse"))) {
                Some(response) => self.answer(*response)?,
                None => vec![(
                    "fault",
                    Yaml::map([(
                        "reason",
                        Yaml::text("the mock has no response for this request"),
                    )]),
                )],
            };
            let (call, mut headers) = (self.call(0, "")?, std::collections::BTreeMap::new());
            for condition in conditions {
                match condition {
                    Condition::Assertion(assertion) => call.assertions.push(assertion),
                    Condition::Path(_, path) => call.assertions.push(Yaml::Text(path)),
                    Condition::Header(name, test) => _ = headers.insert(name, test),
                    Condition::Within(..) | Condition::Contains(..) => {
                        return Err(
                            "a mock cannot dispatch by time, or by a request's markup".into()
                        );
                    }
                }
            }
            call.keys.extend((!headers.is_empty()).then(|| ("httpHeaders", Yaml::map(headers))));
            call.keys.extend(keys);
            stubs.push(call.yaml(Vec::new()));
            notes.append(&mut self.case.notes);
        }
        notes.into_iter().for_each(|note| self.note(note));
        Ok(stubs)
    }

    /// A step that waits for a request is a call that an earlier request must cause.
    pub(crate) fn mock_step(&mut self, step: Element<'t>) -> Converted<()> {
        let config = step.one("config").ok_or("it has no settings")?;
        let value = |key| {
            Some(config.word(key))
                .filter(|text| !text.is_empty())
                .unwrap_or_else(|| config.attr(key).into())
        };
        let interface = self.interface(&value("interface"))?;
        let operation = interface.operation(&value("operation"))?;
        let cause = self.case.steps.iter().enumerate().rev().find_map(|(at, step)| match step {
            Step::Call(call) if call.parent.is_none() => Some((at, call.component.clone())),
            _ => None,
        });
        let (parent, caller) =
            cause.ok_or("no request comes before it, so nothing says who calls the mock")?;
        let component = self.component(
            &format!("{} mock", interface.config.title()),
            &interface,
            None,
            Vec::new(),
        );
        let wire = (
            caller,
            component.clone(),
            value("port").parse::<u16>().map_err(|_| "it has no port")?.to_string(),
        );
        match self
            .wires
            .iter()
            .find(|known| known.2 == wire.2 || (&known.0, &known.1) == (&wire.0, &wire.1))
        {
            Some(known) if *known != wire => {
                return Err(
                    "a wire has one port, and each port one caller and one interface".into()
                );
            }
            Some(_) => {}
            None => self.wires.push(wire),
        }
        let keys = vec![
            ("call", Yaml::text(format!("{component}.{operation}"))),
            ("description", Yaml::Value(step.title().into())),
        ];
        let at = self.case.steps.len();
        self.case.steps.push(Step::Call(Call {
            component,
            keys,
            accept: "soap",
            parent: Some(parent),
            ..Call::default()
        }));
        self.case.ran.insert(step.title().into(), at);
        let was_mock = std::mem::replace(&mut self.case.is_mock, true);
        let answer = config.one("response").map(|response| self.answer(response)).transpose()?;
        self.case.is_mock = was_mock;
        self.call(at, "")?.keys.extend(answer.unwrap_or_default());
        if !value("query").is_empty() {
            let (path, text) = (self.xpath(&value("query"))?, self.expand(&value("match"))?);
            self.call(at, "")?.assertions.push(some(&path, &text));
        }
        self.assertions(step.title(), config, at, &interface);
        let wait = value("timeout").parse().ok().filter(|time: &u64| *time > 0).unwrap_or(60_000);
        let keys = &mut self.call(parent, "")?.keys;
        keys.retain(|(key, _)| *key != "settle");
        keys.push(("settle", Yaml::text(format!("{wait}ms"))));
        Ok(())
    }
}
