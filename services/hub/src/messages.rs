//! The messages of `schemas/hub.xsd`. Each is the same in JSON.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use yaserde::{YaDeserialize, YaSerialize};

/// The derives are written at the call, since yaserde's own names must be of the same place as the fields.
macro_rules! messages {
    (#!$derives:tt $($message:item)*) => {$(
        #$derives
        #[serde(deny_unknown_fields)]
        $message
    )*};
}

messages! {
    #![derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema)]

    pub struct Empty {}

    pub struct Content {
        /// In Base64.
        pub content: String,
    }

    /// The component needs one of these.
    pub struct Need {
        pub component: Vec<String>,
    }

    /// Where the hub notices releases: it has `git` or `wsdl`.
    pub struct Watch {
        /// A repository's http or https address.
        pub git: Option<String>,
        /// The tags that are releases, with `*` for the version.
        pub tags: Option<String>,
        /// The address of a tag's contract, with `{tag}`, `{version}` or `{commit}` in it.
        pub contract: Option<String>,
        /// A contract's address. Each change of its meaning is a release.
        pub wsdl: Option<String>,
        /// Seconds between two looks; 60 if not given.
        pub every: Option<u32>,
    }

    pub struct Component {
        pub name: String,
        #[serde(default)]
        pub needs: Vec<Need>,
        /// The teams that may see its results. `*` stands for all.
        #[serde(default)]
        pub share: Vec<String>,
        /// Further teams that may need it, and so see its versions and contracts.
        #[serde(default)]
        pub users: Vec<String>,
        /// How finely coverage chooses what to test again: `sample`, `suite` or `off`.
        pub select: Option<String>,
        /// It has no suite of its own, so only its users are tested.
        pub external: Option<bool>,
        pub watch: Option<Watch>,
    }

    pub struct Registration {
        pub component: Vec<Component>,
    }

    pub struct Webhook {
        pub url: String,
        /// `json` if not given, or `soap`.
        pub format: Option<String>,
        /// What its notices are signed with: 24 or more bytes, in Base64.
        pub secret: Option<String>,
    }

    pub struct Webhooks {
        #[serde(default)]
        pub webhook: Vec<Webhook>,
    }

    pub struct File {
        /// As the other files refer to it.
        pub path: String,
        /// In Base64.
        pub content: String,
    }

    /// A WSDL, a schema or an OpenAPI document, and then all that it imports.
    pub struct Contract {
        pub file: Vec<File>,
    }

    pub struct Publication {
        pub component: String,
        /// Without one, the hub names a version, and only if the contract's meaning has changed.
        pub version: Option<String>,
        pub contract: Option<Contract>,
        /// What was released, such as a commit.
        pub source: Option<String>,
        /// A unified diff from the latest version's source, in Base64.
        pub diff: Option<String>,
        /// The version that the diff is from. If that is not the latest, the diff is not used.
        pub since: Option<String>,
        /// Patterns of the diff's files that change no behaviour.
        #[serde(default)]
        pub ignore: Vec<String>,
    }

    pub struct Change {
        pub text: String,
        pub breaking: bool,
    }

    pub struct Published {
        pub version: String,
        /// False if the hub had this release already.
        pub fresh: bool,
        /// The version whose contract it was compared with.
        pub since: Option<String>,
        #[serde(default)]
        pub change: Vec<Change>,
    }

    pub struct Deployment {
        pub component: String,
        /// Without one, the component has left the environment.
        pub version: Option<String>,
        pub environment: String,
    }

    pub struct Question {
        pub component: String,
        pub version: String,
        /// Asks against the versions that are deployed there, and not against the latest.
        pub environment: Option<String>,
        /// Users whose results do not count.
        #[serde(default)]
        pub ignore: Vec<String>,
        /// If the owner asks, whatever is untested is queued.
        pub verify: Option<bool>,
        /// How many seconds to wait for a yes or a no, up to 60.
        pub wait: Option<u32>,
    }

    pub struct Reason {
        pub decision: String,
        pub component: String,
        pub piece: Option<String>,
        pub text: String,
    }

    pub struct Answer {
        /// `yes`, `no` or `unknown`.
        pub decision: String,
        /// The gravest first.
        #[serde(default)]
        pub reason: Vec<Reason>,
    }

    pub struct Benchmark {
        /// Without it, nothing is recorded.
        pub micros: Option<u64>,
        /// It is the operator's suite, and not the one that is built in.
        pub own: Option<bool>,
    }

    pub struct Performance {
        pub factor: Option<f64>,
        /// The operator has given the time of a suite.
        pub own: bool,
    }

    pub struct Offer {
        /// No other agent of the team has this name.
        pub agent: String,
        /// The components that it can test.
        #[serde(default)]
        pub tests: Vec<String>,
        /// The work whose lease this renews.
        pub holding: Option<u64>,
        /// How many seconds to wait for work, up to 60.
        pub wait: Option<u32>,
    }

    pub struct Agent {
        pub agent: String,
    }

    pub struct Claim {
        pub agent: String,
        pub piece: String,
    }

    /// One version of one component.
    pub struct Release {
        pub component: String,
        pub version: String,
    }

    /// A folder that holds a configuration, built.
    pub struct Environment {
        pub id: String,
        /// What must be the same where it is used: a kind of machine, and paths that it has recorded.
        #[serde(default)]
        pub tie: Vec<String>,
    }

    /// One component of a configuration.
    pub struct Part {
        pub component: String,
        pub version: String,
        pub piece: String,
        pub contract: Option<String>,
        pub source: Option<String>,
        pub environment: Option<Environment>,
        /// The other components that its environment holds.
        #[serde(default)]
        pub holds: Vec<String>,
    }

    pub struct Work {
        pub id: u64,
        pub piece: String,
        /// Providers come before their users, so the component to test is the last.
        pub part: Vec<Part>,
        /// Which samples to run: `all`, `only` those listed, or all `except` them.
        pub select: String,
        #[serde(default)]
        pub sample: Vec<String>,
        pub reason: String,
        /// An offer that holds it must come within this many milliseconds.
        pub lease: u64,
    }

    pub struct Offered {
        pub work: Option<Work>,
    }

    pub struct Covered {
        /// `lcov`, or `soapstone` for what `getCoverage` gives.
        pub format: String,
        /// For `lcov`: whose lines they are.
        pub component: Option<String>,
        /// In Base64.
        pub content: String,
    }

    pub struct Report {
        pub work: u64,
        /// `passed`, `failed`, or `broken` if the suite could not be run to its end.
        pub outcome: String,
        /// What failed, in a few lines.
        pub summary: Option<String>,
        /// The samples that did not pass, if they are known.
        #[serde(default)]
        pub failed: Vec<String>,
        pub millis: Option<u64>,
        #[serde(default)]
        pub coverage: Vec<Covered>,
        /// It must have been uploaded.
        pub environment: Option<Environment>,
        /// In Base64.
        pub log: Option<String>,
    }

    /// One version of a component on one configuration of its providers, and what is known of it.
    pub struct Piece {
        pub id: String,
        pub component: String,
        pub version: String,
        /// Its direct and indirect providers.
        #[serde(default)]
        pub on: Vec<Release>,
        /// `waiting`, `ready`, `testing`, `passed`, `inherited`, `external`, `failed` or `blocked`.
        pub status: String,
        pub reason: String,
        /// The teams that are testing it, or the one that did.
        #[serde(default)]
        pub team: Vec<String>,
        pub time: String,
        pub millis: Option<u64>,
        pub environment: Option<String>,
        pub log: Option<String>,
    }

    pub struct PieceQuery {
        pub piece: String,
        /// How many seconds to wait for its result, up to 60.
        pub wait: Option<u32>,
    }

    pub struct Query {
        pub component: Option<String>,
        pub version: Option<String>,
        /// Only configurations that have all of these.
        #[serde(default)]
        pub on: Vec<Release>,
        /// 100 if not given.
        pub most: Option<u32>,
    }

    pub struct Results {
        /// Newest first.
        #[serde(default)]
        pub result: Vec<Piece>,
    }

    pub struct ComponentQuery {
        pub component: String,
    }

    pub struct Version {
        pub name: String,
        pub time: String,
        pub contract: Option<String>,
        pub source: Option<String>,
    }

    pub struct Versions {
        /// Oldest first.
        #[serde(default)]
        pub version: Vec<Version>,
    }

    pub struct Artifact {
        pub id: String,
    }

    pub struct NoticeQuery {
        /// The number of the last one that was read. Without it, the latest 100 are given.
        pub after: Option<u64>,
        /// How many seconds to wait for one, up to 60.
        pub wait: Option<u32>,
    }

    pub struct Notice {
        /// A team's notices count from 1.
        pub number: u64,
        pub time: String,
        pub team: String,
        /// `affected`, `assigned`, `lapsed`, `passed`, `failed`, `blocked` or `stuck`.
        pub kind: String,
        pub component: String,
        pub version: String,
        pub piece: String,
        pub text: String,
    }

    pub struct Notices {
        #[serde(default)]
        pub notice: Vec<Notice>,
    }

    /// A component of the graph.
    pub struct Node {
        pub name: String,
        pub owner: String,
        #[serde(default)]
        pub needs: Vec<Need>,
        pub latest: Option<String>,
        /// The worst of its latest configurations, if its results are shared.
        pub status: Option<String>,
        #[serde(default)]
        pub deployed: Vec<Deployment>,
    }

    pub struct Standing {
        pub name: String,
        pub agents: u64,
        pub available: bool,
        pub performance: f64,
        pub assigned: u64,
        pub failures: u64,
        /// The performance factor, weighed by the failure rate. The lowest is asked first.
        pub expected: f64,
    }

    /// A watch or a webhook whose last attempt failed.
    pub struct Hitch {
        pub subject: String,
        pub cause: String,
    }

    pub struct Status {
        /// The team that asks.
        pub you: String,
        /// Providers first.
        #[serde(default)]
        pub component: Vec<Node>,
        /// The pieces that are being tested, and the oldest of those that wait.
        #[serde(default)]
        pub open: Vec<Piece>,
        /// How many more wait.
        pub more: u64,
        #[serde(default)]
        pub standing: Vec<Standing>,
        #[serde(default)]
        pub hitch: Vec<Hitch>,
        /// Of the team's environments, contracts and logs.
        pub bytes: u64,
    }

    pub struct Pruning {
        /// How many of each component's newest environments stay.
        pub keep: u32,
        /// Older logs go too.
        pub logs: Option<bool>,
    }

    pub struct Pruned {
        pub removed: u64,
        /// What the team stores now.
        pub bytes: u64,
    }

    pub struct Chunks {
        #[serde(default)]
        pub chunk: Vec<String>,
    }
}

impl Piece {
    /// It has a result, or cannot get one.
    pub fn is_settled(&self) -> bool {
        !matches!(&*self.status, "waiting" | "ready" | "testing")
    }

    /// Such as `gate 1.0 on accounts 2.0`.
    pub fn title(&self) -> String {
        let on = self.on.iter().map(|one| (&*one.component, &*one.version));
        title((&self.component, &self.version), on)
    }
}

impl Work {
    pub fn title(&self) -> String {
        let mut parts = self.part.iter().map(|part| (&*part.component, &*part.version));
        parts.next_back().map_or_else(String::new, |own| title(own, parts))
    }
}

fn title<'a>(own: (&str, &str), on: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let on: Vec<String> = on.map(|(component, version)| format!("{component} {version}")).collect();
    let joint = if on.is_empty() { "" } else { " on " };
    format!("{} {}{joint}{}", own.0, own.1, on.join(", "))
}
