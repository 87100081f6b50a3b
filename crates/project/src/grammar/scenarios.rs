//! The keys of scenarios, steps and stubs, and the matchers.

use super::Form::{
    self, Duration, Either, Empty, Flag, List, Map, Matcher, Message, Named, OneOrMany, Text,
    Through, Usually, Word,
};
use super::{Content, DESCRIPTION, FILE, Key, Name, Section, VARIABLES, key, required, section};

pub static SCENARIOS: Form = Named(Name::NewScenario, &Map(&SCENARIO));

const XPATH: Form = Form::Name(Name::XPath);
const CELL: Form = Either(&[Usually(&["$omitted", "$nil", "$empty"]), Empty]);
static STEPS: Form =
    List(&Either(&[Map(&CALL), Map(&SLEEP), Map(&RUN), Map(&SET), Map(&UNCONVERTED)]));

#[rustfmt::skip]
pub(crate) static SCENARIO: Section = section("scenario", &[&[
    key("steps", STEPS, "They run in order, until one stops the sample."),
    key("samples", Either(&[FILE, Map(&DATA_FILE), Map(&PRODUCT), Map(&PAIRWISE), List(&Named(Name::Variable, &CELL))]), "A CSV or XLSX file, a list of maps, or values to combine. Each row is a sample, and each column a variable."),
    key("given", Named(Name::Component, &Through("set", &Message(Content::Request))), "For each component, a message or a list of messages for its `set` operation."),
    key("vars", VARIABLES, "The scenario's own variables, and defaults for its rows."),
    key("finally", STEPS, "Steps that always run, also after a failure or Ctrl-C."),
    key("tags", OneOrMany(&Form::Name(Name::Tag)), "Names for `--tag` and `--skip-tag`."),
    key("after", OneOrMany(&Form::Name(Name::Scenario)), "The scenarios that run before it, with no reset between."),
    key("takes", OneOrMany(&Form::Name(Name::Taken)), "The values that it uses from the captures and `set` steps before it in its chain."),
    key("ownVerdict", Flag, "Its failures stand, whatever became of the samples before it in its chain."),
    key("must", Flag, "No halt and no budget leaves it out."),
    DESCRIPTION,
]]);

#[rustfmt::skip]
pub(crate) static DATA_FILE: Section = section("dataFile", &[&[
    required("file", FILE, "A CSV file or an XLSX workbook."),
    key("sheet", Text, "The workbook's sheet. The default is the one whose header fits."),
    key("encoding", Usually(&["windows-1252", "iso-8859-2", "shift_jis", "utf-16le"]), "The encoding of a CSV file that is not UTF-8."),
]]);

const LISTS: Form = Named(Name::Variable, &OneOrMany(&CELL));

#[rustfmt::skip]
pub(crate) static PRODUCT: Section = section("product", &[&[
    required("product", LISTS, "For each variable, its values or a range such as `1..10`. Each combination is a sample."),
]]);

#[rustfmt::skip]
pub(crate) static PAIRWISE: Section = section("pairwise", &[&[
    required("pairwise", LISTS, "Like `product`, with only enough samples for any two values to meet."),
]]);

#[rustfmt::skip]
pub(crate) static SLEEP: Section = section("sleep", &[&[
    required("sleep", Duration, "Waits this long."),
    DESCRIPTION,
]]);

#[rustfmt::skip]
pub(crate) static RUN: Section = section("run", &[&[
    required("run", OneOrMany(&Text), "A line for the shell, or a list of a program and its arguments."),
    key("timeout", Duration, "How long the command may take."),
    DESCRIPTION,
]]);

#[rustfmt::skip]
pub(crate) static SET: Section = section("set", &[&[
    required("set", Named(Name::Free, &Text), "Keeps values for later steps, as a capture does."),
    DESCRIPTION,
]]);

#[rustfmt::skip]
pub(crate) static UNCONVERTED: Section = section("unconverted", &[&[
    required("unconverted", Text, "Why an import could not convert this step. It ends the sample as inconclusive."),
    key("source", Message(Content::Free), "The step as the other tool had it."),
    DESCRIPTION,
]]);

/// What a call, a stub and a state check all take.
#[rustfmt::skip]
static EXCHANGE: [Key; 6] = [
    key("request", Message(Content::Request), "The request: a map of its fields, or XML."),
    key("params", Message(Content::Parameters), "The parameters of a REST route's path and query."),
    key("headers", Message(Content::RequestHeaders), "The request's SOAP header entries, as a map or as XML."),
    key("assert", OneOrMany(&Either(&[XPATH, Named(Name::XPath, &Matcher)])), "XPath that must hold, or an expression with its expected value. It is about the response, or about the request where Soapstone answers."),
    key("capture", Named(Name::Free, &XPATH), "Variables for what follows, each with the XPath of its value."),
    key("exact", Flag, "The oracles forbid the fields that they do not name."),
];

#[rustfmt::skip]
static BESIDE_REQUEST: [Key; 2] = [
    key("httpHeaders", Named(Name::Free, &Matcher), "The request's HTTP headers."),
    key("attachments", ATTACHMENTS, "Files beside the request's envelope, by Content-ID."),
];

#[rustfmt::skip]
static OUTCOME: [Key; 2] = [
    key("response", Message(Content::Response), "The answer: a map of its fields, or XML. Without it, any valid answer that is no fault passes."),
    key("fault", Either(&[Form::Name(Name::Fault), Flag, Map(&FAULT)]), "In place of `response`: `true`, a fault that the operation declares, or a standard code."),
];

#[rustfmt::skip]
static BESIDE_OUTCOME: [Key; 6] = [
    key("status", Either(&[Form::Name(Name::Status), Matcher]), "The answer's HTTP status."),
    key("responseHeaders", Message(Content::ResponseHeaders), "The answer's SOAP header entries, as a map or as XML."),
    key("responseHttpHeaders", Named(Name::Free, &Matcher), "The answer's HTTP headers."),
    key("responseAttachments", ATTACHMENTS, "Files beside the answer's envelope, by Content-ID."),
    key("delay", Duration, "How long a virtual component holds its answer back."),
    key("drop", Flag, "A virtual component closes the connection in place of an answer."),
];

static GENERAL: [Key; 2] =
    [key("validate", Flag, "`false` holds neither message to its schema."), DESCRIPTION];

/// The keys that a stub has itself, or in each of its `answers`.
pub(crate) static ANSWER_ALONE: Section = section("answerAlone", &[&OUTCOME, &BESIDE_OUTCOME]);
pub(crate) static ANSWER: Section = section("answer", &[&OUTCOME, &BESIDE_OUTCOME, &GENERAL]);
pub(crate) static STATE_CHECK: Section = section("stateCheck", &[&EXCHANGE, &OUTCOME]);

pub(crate) const ACCEPTED: [&str; 4] = ["any", "soap", "response", "fault"];

#[rustfmt::skip]
pub(crate) static CALL: Section = section("call", &[
    &[required("call", Form::Name(Name::Call), "`component.operation`, or for REST also `component.GET /path`.")],
    &EXCHANGE,
    &OUTCOME,
    &[
        key("calls", List(&Map(&CALL)), "The calls that the provider must make meanwhile, in order. `[]` forbids any."),
        key("state", Through("get", &OneOrMany(&Map(&STATE_CHECK))), "The double check: a `request` for the provider's `get` operation, and what it must answer."),
        key("accept", Word(&ACCEPTED), "In place of `response` or `fault`, the kind of answer that passes."),
        key("text", OneOrMany(&Matcher), "Matchers for the whole text of a SOAP message, with its markup."),
        key("within", Duration, "An answer that takes longer fails, and the sample goes on."),
        key("timeout", Duration, "How long the answer may take, in place of the project's `timeout`."),
        key("settle", Duration, "How long an expected call may come after the answer, in place of the project's `settle`."),
        key("until", Either(&[Duration, Map(&UNTIL)]), "Repeats the step until it passes, for at most this long."),
        key("unordered", Flag, "Neighbours that all have it may come in any order. With no such neighbour, it applies to this call's `calls`."),
        key("mayRefuse", Flag, "A refusal of the request passes too."),
        key("refused", Flag, "The request must be refused."),
    ],
    &BESIDE_REQUEST,
    &BESIDE_OUTCOME,
    &GENERAL,
]);

#[rustfmt::skip]
pub(crate) static STUB: Section = section("stub", &[
    &[required("call", Form::Name(Name::Operation), "The operation or the REST route that it answers.")],
    &EXCHANGE,
    &OUTCOME,
    &[
        key("answers", List(&Map(&ANSWER)), "In place of one answer, several that are given in turn."),
        key("order", Word(&["sequence", "random"]), "How one of `answers` is picked. The default is `sequence`."),
    ],
    &BESIDE_REQUEST,
    &BESIDE_OUTCOME,
    &GENERAL,
]);

#[rustfmt::skip]
pub(crate) static UNTIL: Section = section("until", &[&[
    key("timeout", Duration, "How long to go on trying."),
    key("every", Duration, "The pause between tries. The default is `100ms`."),
]]);

#[rustfmt::skip]
pub(crate) static FAULT: Section = section("fault", &[&[
    key("name", Form::Name(Name::Fault), "A fault that the operation declares."),
    key("code", Either(&[Usually(FAULT_CODES), Matcher]), "Its code, which also matches that code's refinements."),
    key("reason", Matcher, "Its text for people."),
    key("detail", Message(Content::Detail), "The fields of the fault that `name` says, or else the detail's entries."),
]]);

pub const FAULT_CODES: &[&str] =
    &["Client", "Server", "Sender", "Receiver", "MustUnderstand", "VersionMismatch"];

static ATTACHMENTS: Form = Named(Name::Free, &Either(&[FILE, Map(&EXPECTED_ATTACHMENT)]));

#[rustfmt::skip]
static CONTENT: [Key; 2] = [
    key("file", FILE, "The file that has its bytes."),
    key("type", Matcher, "Its media type."),
];
pub(crate) static SENT_ATTACHMENT: Section = section("sentAttachment", &[&CONTENT]);
pub(crate) static EXPECTED_ATTACHMENT: Section = section(
    "attachment",
    &[&CONTENT, &[key("size", Matcher, "In an oracle, the number of its bytes.")]],
);

/// The matchers that speak of all the occurrences of an element, not of one value.
pub const OF_OCCURRENCES: &[&str] = &["$absent", "$count", "$any"];
/// Those that stand for a value, and so may be in a message that Soapstone sends.
pub const OF_STIMULI: &[&str] = &["$file", "$xml"];

#[rustfmt::skip]
pub static MATCHERS: Section = section("matchers", &[&[
    key("$eq", Text, "The value is this."),
    key("$ne", Text, "The value is not this."),
    key("$gt", Text, "The value is greater, as a number, a time or text."),
    key("$gte", Text, "The value is this or greater."),
    key("$lt", Text, "The value is less, as a number, a time or text."),
    key("$lte", Text, "The value is this or less."),
    key("$regex", Text, "This regular expression matches somewhere in the value. Anchor it with `^` and `$`."),
    key("$contains", Text, "The value holds this text."),
    key("$in", List(&Text), "The value is one of these."),
    key("$not", Matcher, "This value or matcher does not pass."),
    key("$some", Matcher, "This value or matcher passes character for character. Of an XPath's items, one is enough."),
    key("$capture", Form::Name(Name::Free), "The value is there, and later steps may use it under this name."),
    key("$absent", Flag, "The element or attribute is not there, or with `false` it is."),
    key("$count", Matcher, "The element occurs so often."),
    key("$any", Message(Content::Free), "For each of these, some occurrence matches it."),
    key("$file", FILE, "The bytes of this file, in Base64."),
    key("$xml", Message(Content::Free), "XML inside the field, as a map or as XML."),
]]);
