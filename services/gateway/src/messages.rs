//! The messages of `schemas/gateway.xsd`. Each is the same in JSON.

use serde::{Deserialize, Serialize};
use soapstone_protocol::wire::{Counts, Method, RunInput, Suspect};
use utoipa::ToSchema;
use yaserde::{YaDeserialize, YaSerialize};

#[derive(Debug, Clone, Default, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Empty {}

#[derive(Debug, Clone, Default, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Content {
    /// In Base64.
    pub(crate) content: String,
}

#[derive(Debug, Clone, Default, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Uploaded {
    #[yaserde(rename = "fileId")]
    pub(crate) file_id: String,
}

/// It has `run`, `matrix` or `document`.
#[derive(Debug, Clone, Default, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Invocation {
    /// If not given, the method of Soapstone's own that takes this input.
    #[yaserde(rename = "methodId")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) method_id: Option<String>,
    /// A UUID of your own makes it safe to send this again.
    #[yaserde(rename = "taskId")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) task_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) run: Option<RunInput>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) matrix: Option<crate::MatrixInput>,
    /// The id of an uploaded input for an outside method.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) document: Option<String>,
}

#[derive(Debug, Clone, Default, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Invoked {
    #[yaserde(rename = "reqStatus")]
    pub(crate) req_status: String,
    #[yaserde(rename = "taskId")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) task_id: Option<String>,
    #[yaserde(rename = "reqDeclineMsg")]
    pub(crate) req_decline_msg: Vec<String>,
}

#[derive(Debug, Clone, Default, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct TaskQuery {
    #[yaserde(rename = "taskId")]
    pub(crate) task_id: String,
    /// How many seconds to wait for a change, up to 60.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) wait: Option<u32>,
}

#[derive(Debug, Clone, Default, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Task {
    #[yaserde(rename = "taskId")]
    pub(crate) task_id: String,
    #[yaserde(rename = "methodId")]
    pub(crate) method_id: String,
    /// `queued`, `running`, `done`, `aborted` or `failed`.
    pub(crate) state: String,
    pub(crate) created: String,
    /// Samples that have not run yet count as skipped.
    pub(crate) counts: Counts,
}

#[derive(Debug, Clone, Default, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Outcome {
    /// `passed`, `failed` or `undecided`.
    pub(crate) result: String,
    pub(crate) summary: String,
    pub(crate) suspect: Vec<Suspect>,
    /// The formats that `getTestTaskReport` has.
    pub(crate) report: Vec<String>,
}

#[derive(Debug, Clone, Default, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct TaskAnswer {
    pub(crate) task: Task,
    /// Only from `getTestTaskOutcome`, once the task has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) outcome: Option<Outcome>,
}

#[derive(Debug, Clone, Default, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ReportQuery {
    #[yaserde(rename = "taskId")]
    pub(crate) task_id: String,
    /// `json`, `junit`, `html` or `markdown`.
    pub(crate) format: String,
}

#[derive(Debug, Clone, Default, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Tasks {
    pub(crate) task: Vec<Task>,
}

#[derive(Debug, Clone, Default, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Methods {
    pub(crate) method: Vec<Method>,
}

#[derive(Debug, Clone, Default, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct UsageQuery {
    /// Such as `2025-01`. This month if not given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) month: Option<String>,
}

#[derive(Debug, Clone, Default, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Usage {
    pub(crate) month: String,
    pub(crate) tasks: u64,
    pub(crate) samples: u64,
    pub(crate) seconds: f64,
    /// Of the files that are stored now.
    pub(crate) bytes: u64,
}
