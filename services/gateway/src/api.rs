//! The one list of the Gateway's operations, from which its SOAP, its JSON and its OpenAPI document come.

use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use soapstone_host::{Call, Caller, Request, Response, extract};
use soapstone_protocol::wire::carriable;
use soapstone_protocol::{Outcome, ServiceError, Trouble};
use soapstone_source::did_you_mean;
use utoipa::ToSchema;
use yaserde::YaSerialize;

use crate::Served;
use crate::messages::{
    Content, Empty, Invocation, Invoked, Methods, ReportQuery, TaskAnswer, TaskQuery, Tasks,
    Uploaded, Usage, UsageQuery, element, from_element,
};

macro_rules! operations {
    ($($name:literal: $method:ident($input:ty) -> $output:ty, $summary:literal;)*) => {
        impl Served {
            async fn dispatch(self: Rc<Self>, call: Call) -> Outcome<String> {
                match &*call.content.operation {
                    $($name => element(concat!($name, "Response"), &self.$method(from_element(&call.content.xml)?, &call).await?),)*
                    _ => self.station.not_provided(&call),
                }
            }

            pub(crate) async fn in_json(self: Rc<Self>, operation: &str, caller: Caller, request: &Request) -> Outcome<Response> {
                match operation {
                    $($name => {
                        let input: $input = read(request.body())?;
                        let call = call($name, &input, caller, request).await?;
                        Ok(soapstone_host::json(&self.$method(input, &call).await?))
                    })*
                    _ => Err(Trouble::NotFound.because(format!("there is no such operation; {}", did_you_mean(operation, [$($name),*])))),
                }
            }
        }

        fn operations(schemas: &mut Map<String, Value>) -> Vec<(String, Value)> {
            vec![$((concat!("/api/", $name).into(), json!({"post": {
                "operationId": $name,
                "summary": $summary,
                "requestBody": {"required": true, "content": in_json::<$input>(schemas)},
                "responses": answers(in_json::<$output>(schemas)),
            }})),)*]
        }
    };
}

operations! {
    "uploadFile": upload(Content) -> Uploaded, "Stores a file, and gives its id";
    "invokeTestTask": invoke(Invocation) -> Invoked, "Checks a task's input, and queues it";
    "getTestTaskStatus": status(TaskQuery) -> TaskAnswer, "Gives a task's state and counts";
    "getTestTaskOutcome": outcome(TaskQuery) -> TaskAnswer, "Gives a task's result and suspects, once it has ended";
    "getTestTaskReport": report(ReportQuery) -> Content, "Gives a report of a task that has ended";
    "abortTestTask": abort(TaskQuery) -> TaskAnswer, "Stops a task. Its running samples still tear down";
    "listTestTasks": tasks(Empty) -> Tasks, "Lists the tenant's tasks, newest first";
    "listTestMethods": methods(Empty) -> Methods, "Lists the test methods, each with the schema of its input";
    "getUsage": usage(UsageQuery) -> Usage, "Gives what the tenant has used in a month";
}

impl Served {
    /// In SOAP, a task that is not taken is declined, and not a fault.
    pub(crate) async fn in_xml(self: Rc<Self>, call: Call) -> Outcome<String> {
        let may_decline = &*call.content.operation == "invokeTestTask";
        match self.dispatch(call).await {
            Err(error) if may_decline && error.trouble != Trouble::Server => {
                let declined = Invoked {
                    req_status: "decline".into(),
                    task_id: None,
                    req_decline_msg: vec![carriable(&error.message)],
                };
                element("invokeTestTaskResponse", &declined)
            }
            answer => answer,
        }
    }
}

/// A request that does not come in SOAP is held to the same schema.
pub(crate) async fn call(
    operation: &str,
    input: &impl YaSerialize,
    caller: Caller,
    request: &Request,
) -> Outcome<Call> {
    let content =
        soapstone_host::Content::validated("gateway", &element(operation, input)?).await?;
    Ok(Call { caller, content, reply_to: None, trace: extract(request.headers()) })
}

pub(crate) fn read<T: DeserializeOwned>(body: &[u8]) -> Outcome<T> {
    let body = if body.is_empty() { b"{}" } else { body };
    serde_json::from_slice(body)
        .map_err(|error| ServiceError::input(format!("the request is wrong: {error}")))
}

fn in_json<T: ToSchema>(schemas: &mut Map<String, Value>) -> Value {
    let mut all = vec![(T::name().into_owned(), T::schema())];
    T::schemas(&mut all);
    schemas.extend(all.into_iter().map(|(name, schema)| (name, json!(schema))));
    json!({"application/json": {"schema": {"$ref": format!("#/components/schemas/{}", T::name())}}})
}

fn answers(content: Value) -> Value {
    json!({"200": {"description": "Done", "content": content}, "default": {"$ref": "#/components/responses/Trouble"}})
}

/// The OpenAPI document.
pub(crate) fn document() -> Value {
    let text = json!({"type": "string"});
    let in_path =
        |name: &str| json!({"name": name, "in": "path", "required": true, "schema": text});
    let (bytes, mut schemas) = (json!({"application/octet-stream": {}}), Map::new());
    let mut paths: Map<String, Value> = operations(&mut schemas).into_iter().collect();
    paths.insert(
        "/files".into(),
        json!({"post": {
            "operationId": "postFile",
            "summary": "Like uploadFile, without Base64",
            "requestBody": {"required": true, "content": bytes},
            "responses": answers(in_json::<Uploaded>(&mut schemas)),
        }}),
    );
    paths.insert("/api/tasks/{taskId}/events".into(), json!({"get": {
        "operationId": "getTestTaskEvents",
        "summary": "Streams a task's journal as server-sent events, and then an event named `end`",
        "parameters": [in_path("taskId"), {"name": "Last-Event-ID", "in": "header", "schema": text}],
        "responses": answers(json!({"text/event-stream": {}})),
    }}));
    paths.insert(
        "/runs/{taskId}/{blob}".into(),
        json!({"get": {
            "operationId": "getBlob",
            "summary": "Gives a message that an event names",
            "parameters": [in_path("taskId"), in_path("blob")],
            "responses": answers(bytes),
        }}),
    );
    let count = json!({"type": "object", "properties": {"recordings": {"type": "integer"}}});
    let counted = answers(json!({"application/json": {"schema": count}}));
    paths.insert(
        "/api/results".into(),
        json!({"post": {
            "operationId": "postResults",
            "summary": "Keeps raw performance results for the page of trends",
            "requestBody": {"required": true, "content": {"application/json": {}, "text/csv": {}}},
            "responses": counted,
        }, "delete": {
            "operationId": "deleteResults",
            "summary": "Removes all the tenant's performance results",
            "responses": counted,
        }}),
    );
    let trouble = json!({"type": "object", "required": ["trouble", "message"], "properties": {"trouble": text, "message": text}});
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Soapstone Gateway", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"key": []}, {}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": {"Trouble": {"description": "Refused", "content": {"application/json": {"schema": trouble}}}},
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    })
}
