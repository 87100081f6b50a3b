//! One trace for a task, through every service and into the calls under test.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::services::apart;
use crate::support::{Lab, Message, Server, ask, items, relay, send};

#[cfg(unix)]
#[test]
fn a_task_is_one_trace_and_its_samples_are_counted() {
    let mut lab = Lab::new();
    let wire = lab.wire("front", "back");
    let front = lab.deploy("front", move |_| relay(&send(wire, &ask("a"))));
    lab.component("back", "virtual: true");
    lab.steps("{call: front.ask, request: {id: a}, calls: [{call: back.ask}]}");
    let (collector, mut set) = (
        Server::start(|_| Message::new("{}").with("content-type", "application/json")),
        apart(&[]),
    );
    for process in &mut set {
        let endpoint = format!("http://127.0.0.1:{}", collector.port);
        process
            .variable("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)
            .variable("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
            .start(&lab);
    }
    set[0].run(&lab, &[]).passes();
    assert!(set.iter_mut().all(|process| process.stop() == Some(0)));

    let exported = |path: &str| -> Vec<Value> {
        let requests =
            collector.requests().into_iter().filter(|request| request.line.ends_with(path));
        requests.map(|request| serde_json::from_slice(&request.body).unwrap()).collect()
    };
    let (exports, mut services, mut spans) = (exported("/v1/traces"), BTreeSet::new(), Vec::new());
    for resource in exports.iter().flat_map(|export| items(&export["resourceSpans"])) {
        let name = items(&resource["resource"]["attributes"])
            .iter()
            .find(|one| one["key"] == "service.name");
        services.insert(name.unwrap()["value"].to_string());
        spans
            .extend(items(&resource["scopeSpans"]).iter().flat_map(|scope| items(&scope["spans"])));
    }
    let sample = spans.iter().find(|span| span["name"] == "sample").unwrap();
    let (trace, parent) = (sample["traceId"].as_str().unwrap(), sample["spanId"].as_str().unwrap());
    assert_eq!(front.requests()[0].header("traceparent"), format!("00-{trace}-{parent}-01"));
    assert!(
        services.len() == 5 && spans.iter().all(|span| span["traceId"] == trace),
        "{services:?} {spans:?}"
    );
    let roots = spans
        .iter()
        .filter(|span| spans.iter().all(|other| other["spanId"] != span["parentSpanId"]));
    assert_eq!(roots.map(|span| &span["name"]).collect::<Vec<_>>(), ["task"]);
    assert!(
        lab.read("services.log")
            .lines()
            .any(|line| line.contains("task ended") && line.contains(trace))
    );
    let metrics = Value::from(exported("/v1/metrics")).to_string();
    assert!(
        ["soapstone.samples", "soapstone.tasks", "soapstone.request.duration"]
            .iter()
            .all(|name| metrics.contains(name))
    );
}
