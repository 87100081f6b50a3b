//! [`Server`]: takes the editor's messages in order, and answers its requests at once.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use lsp_server::{ErrorCode, Notification, Request, RequestId, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use soapstone_project::Options;
use soapstone_source::locked;

use crate::answers::Asked;
use crate::checker::{Checker, Published};
use crate::client::{Client, guarded, spawn};
use crate::fetch::fetch;
use crate::files::Buffer;
use crate::finding::Finding;
use crate::text::{Extent, Position, Source, is_yaml, path_of};
use crate::workspace::Workspace;

const FETCH: &str = "soapstone.fetchContracts";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    New,
    Running,
    ShutDown,
}

pub(crate) struct Server {
    pub(crate) phase: Phase,
    workspace: Arc<Workspace>,
    client: Arc<Client>,
    published: Arc<Published>,
    /// Wakes the checker.
    wake: Sender<()>,
    takes_snippets: bool,
}

type Refusal = (ErrorCode, String);

fn part<'v, T: Deserialize<'v>>(params: &'v Value, key: &str) -> Result<T, Refusal> {
    T::deserialize(&params[key])
        .map_err(|error| (ErrorCode::InvalidParams, format!("`{key}`: {error}")))
}

/// The paths in a list of objects that each have a `uri`.
fn paths(list: &Value) -> Vec<PathBuf> {
    list.as_array().into_iter().flatten().filter_map(|one| path_of(one["uri"].as_str()?)).collect()
}

fn document(params: &Value) -> Option<PathBuf> {
    path_of(params["textDocument"]["uri"].as_str()?)
}

fn is_not_utf8(path: &Path) -> bool {
    path.is_file() && std::fs::read(path).is_ok_and(|bytes| str::from_utf8(&bytes).is_err())
}

impl Server {
    pub(crate) fn start(client: Client, options: Options) -> io::Result<Self> {
        let (workspace, client) = (Arc::new(Workspace::new(options)), Arc::new(client));
        let (published, (wake, wakes)) = (Arc::<Published>::default(), channel());
        let checker = Checker::new(workspace.clone(), client.clone(), published.clone());
        spawn(move || checker.run(&wakes))?;
        Ok(Self { phase: Phase::New, workspace, client, published, wake, takes_snippets: false })
    }

    pub(crate) fn request(&mut self, Request { id, method, params }: Request) {
        let failed =
            || Err((ErrorCode::InternalError, "Soapstone failed; its log says where".into()));
        let answer = match self.phase {
            Phase::New if method == "initialize" => Ok(self.initialize(&params)),
            Phase::New => Err((ErrorCode::ServerNotInitialized, "`initialize` comes first".into())),
            Phase::ShutDown => Err((ErrorCode::InvalidRequest, "the server has shut down".into())),
            Phase::Running if method == "workspace/executeCommand" => {
                match self.execute(&id, &params) {
                    Ok(()) => return,
                    Err(refusal) => Err(refusal),
                }
            }
            Phase::Running => guarded(|| self.answer(&method, &params)).unwrap_or_else(failed),
        };
        self.client.send(match answer {
            Ok(result) => Response { id, response_result: Ok(result) },
            Err((code, message)) => Response::new_err(id, code as i32, message),
        });
    }

    fn initialize(&mut self, params: &Value) -> Value {
        self.phase = Phase::Running;
        let completion = &params["capabilities"]["textDocument"]["completion"];
        self.takes_snippets = completion["completionItem"]["snippetSupport"] == true;
        let mut roots = paths(&params["workspaceFolders"]);
        roots.extend(params["rootUri"].as_str().and_then(path_of).filter(|_| roots.is_empty()));
        self.workspace.change_roots(roots, &[]);
        self.configure(&params["initializationOptions"]);
        json!({
            "serverInfo": {"name": "soapstone", "version": env!("CARGO_PKG_VERSION")},
            "capabilities": {
                "positionEncoding": "utf-16",
                "textDocumentSync": {"openClose": true, "change": 2, "save": true},
                "completionProvider": {"triggerCharacters": [".", "{", "$", "@", "/", "*"]},
                "hoverProvider": true,
                "definitionProvider": true,
                "documentSymbolProvider": true,
                "codeLensProvider": {"resolveProvider": false},
                "codeActionProvider": {"codeActionKinds": ["quickfix"]},
                "executeCommandProvider": {"commands": [FETCH]},
                "workspace": {"workspaceFolders": {"supported": true, "changeNotifications": true}},
            },
        })
    }

    fn configure(&self, settings: &Value) {
        if let Some(given) = settings.get("environment") {
            *locked(&self.workspace.environment) = given.as_str().map(Into::into);
        }
    }

    fn answer(&mut self, method: &str, params: &Value) -> Result<Value, Refusal> {
        let asked = || Asked::new(&self.workspace, document(params)?);
        let at = |answer: &dyn Fn(&Asked<'_>, Position) -> Option<Value>| {
            part(params, "position")
                .map(|position| asked().and_then(|asked| answer(&asked, position)))
        };
        let list = |list: Option<Value>| list.unwrap_or(json!([]));
        Ok(match method {
            "textDocument/completion" => {
                list(at(&|asked, at| asked.completion(at, self.takes_snippets))?)
            }
            "textDocument/hover" => at(&|asked, at| asked.hover(at))?.into(),
            "textDocument/definition" => at(&|asked, at| asked.definition(at))?.into(),
            "textDocument/codeLens" => list(asked().map(|asked| asked.lenses())),
            "textDocument/documentSymbol" => list(asked().map(|asked| asked.symbols())),
            "textDocument/codeAction" => list(self.actions(params, part(params, "range")?)),
            "shutdown" => {
                self.phase = Phase::ShutDown;
                Value::Null
            }
            _ => return Err((ErrorCode::MethodNotFound, format!("there is no method `{method}`"))),
        })
    }

    fn actions(&self, params: &Value, wanted: Extent) -> Option<Value> {
        let (path, files) = (document(params)?, self.workspace.files());
        let (source, uri) =
            (self.workspace.source(&files, &path)?, params["textDocument"]["uri"].as_str()?);
        let fetch = |project: &PathBuf, title: &str| {
            let command = json!({"title": title, "command": FETCH, "arguments": [{"project": project.to_string_lossy()}]});
            json!({"title": title, "kind": "quickfix", "command": command})
        };
        let action = |finding: &Finding| {
            let mut action = match (&finding.fix, &finding.fetches) {
                // The text may have moved since the check.
                (Some((wrong, meant)), _)
                    if source.text[source.span(finding.extent)] == **wrong =>
                {
                    json!({
                        "title": format!("Change to `{meant}`"),
                        "kind": "quickfix",
                        "isPreferred": true,
                        "edit": {"changes": {uri: [{"range": finding.extent, "newText": meant}]}},
                    })
                }
                (_, Some(project)) => {
                    fetch(project, "Fetch the project's contracts from the network")
                }
                _ => return None,
            };
            action["diagnostics"] = json!([finding.diagnostic()]);
            Some(action)
        };
        let findings = locked(&self.published).get(&path)?.clone();
        let is_wanted =
            |one: &&Finding| (wanted.start.line..=wanted.end.line).contains(&one.extent.start.line);
        let mut actions: Vec<Value> =
            findings.iter().filter(is_wanted).filter_map(action).collect();
        let line = &source.text[source.line(wanted.start.line)];
        if actions.is_empty() && files.fetched.keys().any(|url| line.contains(&*url.name())) {
            let project = self.workspace.project_of(&files, &path);
            actions.extend(project.map(|one| fetch(&one, "Fetch the project's contracts again")));
        }
        Some(actions.into())
    }

    /// Answers when the fetching is done, and holds nothing up until then.
    fn execute(&self, id: &RequestId, params: &Value) -> Result<(), Refusal> {
        let project = params["arguments"][0]["project"].as_str().map(PathBuf::from);
        let project = project.filter(|_| params["command"] == FETCH).ok_or_else(|| {
            let message = format!("the server's only command is `{FETCH}`, with a `project`. An editor runs a scenario with `soapstone run PROJECT --only NAME`");
            (ErrorCode::InvalidParams, message)
        })?;
        let (workspace, client, wake) =
            (self.workspace.clone(), self.client.clone(), self.wake.clone());
        let id = id.clone();
        let started = spawn(move || {
            guarded(|| fetch(&workspace, &project));
            wake.send(()).ok();
            client.send(Response::new_ok(id, Value::Null));
        });
        started.map_err(|error| (ErrorCode::InternalError, error.to_string()))
    }

    pub(crate) fn unreadable(&self) {
        let message = "a message from the editor could not be read, and was passed over";
        self.client.notify("window/logMessage", json!({"type": 1, "message": message}));
    }

    pub(crate) fn notice(&self, Notification { method, params }: Notification) {
        match &*method {
            _ if self.phase != Phase::Running => return,
            "workspace/didChangeConfiguration" => self.configure(&params["settings"]["soapstone"]),
            "workspace/didChangeWorkspaceFolders" => {
                let event = &params["event"];
                self.workspace.change_roots(paths(&event["added"]), &paths(&event["removed"]));
            }
            "workspace/didChangeWatchedFiles"
                if paths(&params["changes"]).iter().any(|path| is_yaml(path)) =>
            {
                self.workspace.search_again()
            }
            "workspace/didChangeWatchedFiles" => {}
            _ => match method.strip_prefix("textDocument/did").zip(document(&params)) {
                Some((event, path)) => self.edit(event, path, &params),
                None => return,
            },
        }
        self.wake.send(()).ok();
    }

    fn edit(&self, event: &str, path: PathBuf, params: &Value) {
        let (named, old) =
            (&params["textDocument"], self.workspace.files().buffers.get(&path).cloned());
        let (source, is_decoded) = match (event, &old) {
            ("Open", _) => {
                self.workspace.open(&path, named["uri"].as_str().unwrap_or_default());
                (
                    Source::new(named["text"].as_str().unwrap_or_default().into()).into(),
                    is_not_utf8(&path),
                )
            }
            ("Change", Some(old)) => {
                let changes = params["contentChanges"].as_array().into_iter().flatten();
                let changed = changes.fold(old.source.clone(), |source, change| {
                    let span =
                        part(change, "range").map_or(0..source.text.len(), |at| source.span(at));
                    let (before, after) = (&source.text[..span.start], &source.text[span.end..]);
                    Source::new(
                        [before, change["text"].as_str().unwrap_or_default(), after].concat(),
                    )
                    .into()
                });
                (changed, false)
            }
            ("Save", Some(old)) if old.is_decoded != is_not_utf8(&path) => {
                (old.source.clone(), !old.is_decoded)
            }
            ("Close", _) => {
                return self.workspace.change(|files, _| drop(files.buffers.remove(&path)));
            }
            _ => return,
        };
        let version = named["version"].as_i64().or(old.and_then(|old| old.version));
        self.workspace.change(|files, revision| {
            files.buffers.insert(path, Buffer { version, source, revision, is_decoded });
        });
    }
}
