//! The one list of the hub's operations, from which its SOAP, its JSON and its OpenAPI document come.

use serde_json::{Value, json};
use soapstone_host::api::{answers, in_path};
use soapstone_host::operations;

use crate::Served;
use crate::messages::{
    Agent, Answer, Artifact, Benchmark, Chunks, Claim, ComponentQuery, Content, Contract,
    Deployment, Empty, Environment, NoticeQuery, Notices, Offer, Offered, Performance, Piece,
    PieceQuery, Pruned, Pruning, Publication, Published, Query, Question, Registration, Report,
    Results, Status, Versions, Webhooks,
};

operations! {
    Served, "hub";
    "registerComponents": register(Registration) -> Empty, "Declares the team's components, or declares them anew";
    "setWebhooks": set_webhooks(Webhooks) -> Empty, "Replaces the addresses that the team's notices are sent to";
    "publishRelease": publish(Publication) -> Published, "Publishes a version, and queues the tests that it calls for";
    "recordDeployment": deploy(Deployment) -> Empty, "Records what runs in an environment";
    "canIDeploy": can_i_deploy(Question) -> Answer, "Says whether a version may be deployed, and why";
    "reportBenchmark": benchmark(Benchmark) -> Performance, "Gives the time that the benchmark took at the team";
    "offerWork": offer(Offer) -> Offered, "Says that an agent is available or renews its lease, and gives its work";
    "withdrawAgent": withdraw(Agent) -> Empty, "Says that an agent stops. Its work moves on at once";
    "takeWork": take(Claim) -> Offered, "Takes a piece, whoever else is testing it or has tested it";
    "reportResult": report(Report) -> Empty, "Ends a piece of work. The answer comes once the result is on disk";
    "subscribe": subscribe(PieceQuery) -> Piece, "Asks for a notice when a piece has its result";
    "getResult": result(PieceQuery) -> Piece, "Gives one piece";
    "getResults": results(Query) -> Results, "Lists results by configuration";
    "getCoverage": coverage(PieceQuery) -> Content, "Gives what each sample of a piece covers, in JSON";
    "getVersions": versions(ComponentQuery) -> Versions, "Lists a component's versions";
    "getContract": contract(Artifact) -> Contract, "Gives a version's contract";
    "getLog": log(Artifact) -> Content, "Gives a result's log";
    "getNotices": notices(NoticeQuery) -> Notices, "Gives the team's notices in order, up to 1,000 at once";
    "getStatus": status(Empty) -> Status, "Gives the graph, who is testing what, and the teams' standings";
    "getEnvironment": environment(Artifact) -> Environment, "Says what an environment is tied to";
    "getMissingChunks": missing(Artifact) -> Chunks, "Lists what the team has yet to upload of an environment";
    "pruneEnvironments": prune(Pruning) -> Pruned, "Removes the team's older environments";
}

/// The OpenAPI document.
pub(crate) fn document() -> Value {
    let (bytes, mut api) = (json!({"application/octet-stream": {}}), operations());
    let chunks = api.content::<Chunks>();
    let count = json!({"application/json": {"schema": {"type": "integer"}}});
    api.path(
        "/api/chunks",
        json!({"post": {
            "operationId": "postChunks",
            "summary": "Stores a bundle of an environment's chunks, and says how many it held",
            "requestBody": {"required": true, "content": bytes},
            "responses": answers(count),
        }}),
    );
    api.path(
        "/api/environments/{id}",
        json!({"post": {
            "operationId": "getChunks",
            "summary": "Gives the first of these chunks of an environment, as a bundle",
            "parameters": [in_path("id")],
            "requestBody": {"required": true, "content": chunks},
            "responses": answers(bytes),
        }}),
    );
    api.path(
        "/api/artifacts/{id}",
        json!({"get": {
            "operationId": "getArtifact",
            "summary": "Like getLog, without Base64",
            "parameters": [in_path("id")],
            "responses": answers(json!({"text/plain": {}})),
        }}),
    );
    api.path(
        "/api/overview",
        json!({"get": {
            "operationId": "getOverview",
            "summary": "Gives what the portal shows. Its form may change",
            "responses": answers(json!({"application/json": {}})),
        }}),
    );
    api.document("Soapstone hub")
}
