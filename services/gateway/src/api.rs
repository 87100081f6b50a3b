//! The one list of the Gateway's operations, from which its SOAP, its JSON and its OpenAPI document come.

use std::rc::Rc;

use serde_json::{Value, json};
use soapstone_host::api::{answers, element, in_path};
use soapstone_host::{Call, operations};
use soapstone_protocol::wire::carriable;
use soapstone_protocol::{Outcome, Trouble};

use crate::Served;
use crate::messages::{
    Content, Empty, Invocation, Invoked, Methods, ReportQuery, TaskAnswer, TaskQuery, Tasks,
    Uploaded, Usage, UsageQuery,
};

operations! {
    Served, "gateway";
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
        let answer = async {
            self.station.backend.catch_up().await?;
            if &*call.content.operation == "uploadFile" {
                let file_id = self.station.upload_sent(call).await?.0;
                return element("gateway", "uploadFileResponse", &Uploaded { file_id });
            }
            self.dispatch(call).await
        };
        match answer.await {
            Err(error) if may_decline && error.trouble != Trouble::Server => {
                let declined = Invoked {
                    req_status: "decline".into(),
                    task_id: None,
                    req_decline_msg: vec![carriable(&error.message)],
                };
                element("gateway", "invokeTestTaskResponse", &declined)
            }
            answer => answer,
        }
    }
}

/// The OpenAPI document.
pub(crate) fn document() -> Value {
    let text = json!({"type": "string"});
    let (bytes, mut api) = (json!({"application/octet-stream": {}}), operations());
    let uploaded = api.content::<Uploaded>();
    api.path(
        "/files",
        json!({"post": {
            "operationId": "postFile",
            "summary": "Like uploadFile, without Base64",
            "requestBody": {"required": true, "content": bytes},
            "responses": answers(uploaded),
        }}),
    );
    api.path("/api/tasks/{taskId}/events", json!({"get": {
        "operationId": "getTestTaskEvents",
        "summary": "Streams a task's journal as server-sent events, and then an event named `end`",
        "parameters": [in_path("taskId"), {"name": "Last-Event-ID", "in": "header", "schema": text}],
        "responses": answers(json!({"text/event-stream": {}})),
    }}));
    api.path(
        "/runs/{taskId}/{blob}",
        json!({"get": {
            "operationId": "getBlob",
            "summary": "Gives a message that an event names",
            "parameters": [in_path("taskId"), in_path("blob")],
            "responses": answers(bytes),
        }}),
    );
    let count = json!({"type": "object", "properties": {"recordings": {"type": "integer"}}});
    let counted = answers(json!({"application/json": {"schema": count}}));
    api.path(
        "/api/results",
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
    api.document("Soapstone Gateway")
}
