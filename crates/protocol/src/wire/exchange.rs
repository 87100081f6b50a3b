//! [`Exchange`]: a request, its acknowledgement, the notification of its outcome, and its receipt.
//!
//! The Scheduler's element names and namespaces are those of the MIDAS test scheduling interface.
//! The other services follow its pattern.

use uuid::Uuid;
use yaserde::{YaDeserialize, YaSerialize};

use super::{
    Decline, ExecIn, ExecInitIn, ExecInitOut, ExecOut, Method, Nothing, RUN_METHOD, ReportIn,
    ReportOut, RunIn, RunOut, SchedIn, SchedInitIn, SchedInitOut, SchedOut,
};
use crate::{Outcome, ServiceError, Trouble};

/// One element, without an XML declaration.
pub fn to_xml(message: &impl YaSerialize) -> Outcome<String> {
    let config = yaserde::ser::Config { write_document_declaration: false, ..Default::default() };
    let xml = yaserde::ser::to_string_with_config(message, &config).map_err(ServiceError::of)?;
    // The writer leaves a tab in an attribute as it is, where a reader takes it for a space.
    Ok(if xml.contains('\t') { xml.replace('\t', "&#9;") } else { xml })
}

/// The element must have been validated, since yaserde passes over what it does not know.
pub fn from_xml<T: YaDeserialize>(element: &str) -> Outcome<T> {
    yaserde::de::from_str(element).map_err(ServiceError::input)
}

/// What every request and notification starts with.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Head {
    pub task_id: String,
    pub method_id: String,
}

impl Head {
    pub fn of(session: Uuid) -> Self {
        Self { task_id: session.urn().to_string(), method_id: RUN_METHOD.into() }
    }

    /// The session that a task's id names. An id that is no UUID stands for one.
    pub fn session(task_id: &str) -> Uuid {
        task_id
            .trim()
            .parse()
            .unwrap_or_else(|_| Uuid::new_v5(&Uuid::NAMESPACE_URL, task_id.trim().as_bytes()))
    }
}

/// The answer to a request: it is undertaken, or else why not.
pub type Acknowledgement = Outcome<()>;

pub trait Exchange: 'static {
    /// The service that provides it.
    const SERVICE: &'static str;
    const OPERATION: &'static str;
    /// The namespace of its messages.
    const NAMESPACE: &'static str;
    /// The element that carries its outcome.
    const NOTIFICATION: &'static str;
    /// The element that asks the service for an outcome, without its `In`.
    const POLL: &'static str;

    type Input;
    type Output: Default;

    fn request(head: Head, input: Self::Input) -> Outcome<String>;
    fn read_request(xml: &str) -> Outcome<(Head, Self::Input)>;
    fn acknowledgement(acknowledgement: Acknowledgement) -> Outcome<String>;
    fn read_acknowledgement(xml: &str) -> Outcome<Acknowledgement>;
    fn notification(
        head: Head,
        cycle: Option<u64>,
        outcome: Outcome<Self::Output>,
    ) -> Outcome<String>;
    fn read_notification(xml: &str) -> Outcome<Outcome<Self::Output>>;
}

fn acknowledged(status: &str, messages: &[String]) -> Acknowledgement {
    match status {
        "undertake" | "done" => Ok(()),
        "decline" => Err(Trouble::Busy.because(messages.join("; "))),
        "drop" => Err(Trouble::Stale.because(messages.join("; "))),
        _ => Err(ServiceError::of(messages.join("; "))),
    }
}

macro_rules! exchanges {
    ($service:tt, $poll:tt, $types:tt, $infosets:tt: $(
        $name:ident, $operation:tt, $input:ident -> $output:ident, carries: $carries:tt,
        [$request:tt, $acknowledgement:tt, $notification:tt], [$in:tt, $out:tt, $decline:tt];
    )*) => {$(
        pub struct $name;

        const _: () = {
            #[derive(YaSerialize, YaDeserialize)]
            #[yaserde(rename = $request, prefix = "t", namespaces = {"t" = $types, "i" = $infosets})]
            struct Request {
                #[yaserde(prefix = "t", rename = "taskId")]
                task_id: String,
                #[yaserde(prefix = "t", rename = "methodId")]
                method_id: String,
                #[yaserde(prefix = "i", rename = $in)]
                input: Option<$input>,
            }

            #[derive(YaSerialize, YaDeserialize)]
            #[yaserde(rename = $acknowledgement, prefix = "t", namespaces = {"t" = $types})]
            struct Answer {
                #[yaserde(prefix = "t", rename = "reqStatus")]
                status: String,
                #[yaserde(prefix = "t", rename = "reqDeclineMsg")]
                messages: Vec<String>,
            }

            #[derive(YaSerialize, YaDeserialize)]
            #[yaserde(rename = $notification, prefix = "t", namespaces = {"t" = $types, "i" = $infosets})]
            struct Notification {
                #[yaserde(prefix = "t", rename = "taskId")]
                task_id: String,
                #[yaserde(prefix = "t", rename = "methodId")]
                method_id: String,
                #[yaserde(prefix = "t", rename = "taskStatus")]
                status: String,
                #[yaserde(prefix = "i", rename = $out)]
                output: Option<$output>,
                #[yaserde(prefix = "i", rename = $decline)]
                decline: Option<Decline>,
            }

            impl Exchange for $name {
                const SERVICE: &'static str = $service;
                const OPERATION: &'static str = $operation;
                const NAMESPACE: &'static str = $types;
                const NOTIFICATION: &'static str = $notification;
                const POLL: &'static str = $poll;

                type Input = $input;
                type Output = $output;

                fn request(Head { task_id, method_id }: Head, input: $input) -> Outcome<String> {
                    to_xml(&Request { task_id, method_id, input: $carries.then_some(input) })
                }

                fn read_request(xml: &str) -> Outcome<(Head, $input)> {
                    let Request { task_id, method_id, input } = from_xml(xml)?;
                    Ok((Head { task_id, method_id }, input.unwrap_or_default()))
                }

                fn acknowledgement(acknowledgement: Acknowledgement) -> Outcome<String> {
                    let status = match &acknowledgement {
                        Ok(()) => "undertake",
                        Err(error) if error.trouble == Trouble::Stale => "drop",
                        Err(_) => "decline",
                    };
                    to_xml(&Answer { status: status.into(), messages: acknowledgement.err().map(|e| e.message).into_iter().collect() })
                }

                fn read_acknowledgement(xml: &str) -> Outcome<Acknowledgement> {
                    from_xml(xml).map(|Answer { status, messages }| acknowledged(&status, &messages))
                }

                fn notification(Head { task_id, method_id }: Head, cycle: Option<u64>, outcome: Outcome<$output>) -> Outcome<String> {
                    let (status, output, decline) = match outcome {
                        Ok(output) => ("done", $carries.then_some(output), None),
                        Err(ServiceError { trouble, message }) => {
                            let status = match trouble {
                                Trouble::Server => "failed",
                                Trouble::Stale => "dropped",
                                _ => "declined",
                            };
                            (status, None, $carries.then(|| Decline { message: super::carriable(&message), cycle, trouble: trouble.name().into() }))
                        }
                    };
                    to_xml(&Notification { task_id, method_id, status: status.into(), output, decline })
                }

                fn read_notification(xml: &str) -> Outcome<Outcome<$output>> {
                    let Notification { status, output, decline, .. } = from_xml(xml)?;
                    Ok(match decline {
                        Some(decline) => Err(decline.into()),
                        None if status == "done" => Ok(output.unwrap_or_default()),
                        None => Err(ServiceError::of(format!("{} ended as `{status}`", $operation))),
                    })
                }
            }
        };
    )*};
}

exchanges! {
    "scheduler", "TestSchedPoll", "http://www.midas-project.eu/Core/API/TestSchedTypes",
    "http://www.midas-project.eu/Core/API/TestSchedInstantiatedTypes":

    InitSched, "initTestSched", SchedInitIn -> SchedInitOut, carries: true,
    ["InitTestSchedIn", "InitTestSchedOut", "NotifyTestSchedInitOutcomeIn"],
    ["initTestSchedInputInfoset", "initTestSchedOutputInfoset", "initTestSchedDeclineInfoset"];

    RequestSched, "requestTestSched", SchedIn -> SchedOut, carries: true,
    ["TestSchedIn", "TestSchedOut", "NotifyTestSchedOutcomeIn"],
    ["testSchedInputInfoset", "testSchedOutputInfoset", "testSchedDeclineInfoset"];

    AbortSched, "abortTestSched", Nothing -> Nothing, carries: false,
    ["TestSchedAbortIn", "TestSchedAbortOut", "NotifyTestSchedAbortOutcomeIn"],
    ["input", "output", "decline"];
}

exchanges! {
    "executor", "TestExecPoll", "urn:soapstone:executor:1", "urn:soapstone:executor:infosets:1":

    InitExec, "initTestExec", ExecInitIn -> ExecInitOut, carries: true,
    ["InitTestExecIn", "InitTestExecOut", "NotifyTestExecInitOutcomeIn"],
    ["initTestExecInputInfoset", "initTestExecOutputInfoset", "initTestExecDeclineInfoset"];

    RequestExec, "requestTestExec", ExecIn -> ExecOut, carries: true,
    ["TestExecIn", "TestExecOut", "NotifyTestExecOutcomeIn"],
    ["testExecInputInfoset", "testExecOutputInfoset", "testExecDeclineInfoset"];

    AbortExec, "abortTestExec", Nothing -> Nothing, carries: false,
    ["TestExecAbortIn", "TestExecAbortOut", "NotifyTestExecAbortOutcomeIn"],
    ["input", "output", "decline"];
}

exchanges! {
    "reporter", "TestReportPoll", "urn:soapstone:reporter:1", "urn:soapstone:reporter:infosets:1":

    RequestReport, "requestTestReport", ReportIn -> ReportOut, carries: true,
    ["TestReportIn", "TestReportOut", "NotifyTestReportOutcomeIn"],
    ["testReportInputInfoset", "testReportOutputInfoset", "testReportDeclineInfoset"];
}

exchanges! {
    "runner", "TestRunPoll", "urn:soapstone:runner:1", "urn:soapstone:runner:infosets:1":

    RequestRun, "requestTestRun", RunIn -> RunOut, carries: true,
    ["TestRunIn", "TestRunOut", "NotifyTestRunOutcomeIn"],
    ["testRunInputInfoset", "testRunOutputInfoset", "testRunDeclineInfoset"];

    AbortRun, "abortTestRun", Nothing -> Nothing, carries: false,
    ["TestRunAbortIn", "TestRunAbortOut", "NotifyTestRunAbortOutcomeIn"],
    ["input", "output", "decline"];
}

#[derive(YaSerialize, YaDeserialize)]
#[yaserde(rename = "DescribeTestMethodOut", prefix = "t", namespaces = {"t" = "urn:soapstone:runner:1"})]
struct Described {
    id: String,
    description: String,
    #[yaserde(rename = "inputSchema")]
    input_schema: String,
}

/// The request of `describeTestMethod`.
pub const DESCRIBE_METHOD: &str = r#"<t:DescribeTestMethodIn xmlns:t="urn:soapstone:runner:1"/>"#;

pub fn describe_method(Method { id, description, input_schema }: Method) -> Outcome<String> {
    to_xml(&Described { id, description, input_schema })
}

pub fn described_method(xml: &str) -> Outcome<Method> {
    from_xml(xml).map(|Described { id, description, input_schema }| Method {
        id,
        description,
        input_schema,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Strategy;
    use crate::wire::{Failure, File, Origin, ProjectSource, SampleVerdict, Suspect, Variable};

    fn head() -> Head {
        Head::of(Uuid::nil())
    }

    #[test]
    fn a_request_reads_back_with_its_users_text_whole() {
        let project = ProjectSource {
            entry: "a b/<c>.yaml".into(),
            file: vec![File { path: "x".into(), id: Some("0".into()), ..File::default() }; 2],
            secret: vec![Variable {
                name: "p".into(),
                value: " \"1\"\n&\r ".into(),
                environment: None,
            }],
            only: vec!["s/1".into(), "t".into()],
            ..ProjectSource::default()
        };
        let init = SchedInitIn {
            cycle: Some(3),
            project: Some(project),
            strategy: Some(Strategy {
                spread: Some(0.5),
                changed: vec!["a".into()],
                ..Strategy::default()
            }),
            ..SchedInitIn::default()
        };
        assert_eq!(
            InitSched::read_request(&InitSched::request(head(), init.clone()).unwrap()),
            Ok((head(), init))
        );

        let failure =
            Failure { slot: Some(1), follows: vec![Origin::default(); 2], ..Failure::default() };
        let verdict = vec![
            SampleVerdict {
                sample: "s/1".into(),
                value: "fail".into(),
                passed: None,
                micros: Some(7),
                failure: vec![failure; 2]
            };
            2
        ];
        let next =
            SchedIn { count: Some(0), passed: Some("1 2".into()), verdict, ..SchedIn::default() };
        assert_eq!(
            RequestSched::read_request(&RequestSched::request(head(), next.clone()).unwrap()),
            Ok((head(), next))
        );
    }

    #[test]
    fn an_outcome_reads_back_whether_it_is_output_or_trouble() {
        let output = SchedOut {
            suspect: vec![Suspect { probability: 1.0 / 3.0, ..Suspect::default() }],
            ..SchedOut::default()
        };
        for outcome in [Ok(output), Err(Trouble::Busy.because("a < b"))] {
            let xml = RequestSched::notification(head(), Some(1), outcome.clone()).unwrap();
            assert_eq!(RequestSched::read_notification(&xml), Ok(outcome));
        }
        let xml = AbortExec::notification(head(), None, Ok(Nothing {})).unwrap();
        assert_eq!(AbortExec::read_notification(&xml), Ok(Ok(Nothing {})));
    }
}
