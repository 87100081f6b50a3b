// Runs `soapstone lsp`, tells it of the documents, and shows its problems.

const vscode = require("vscode");
const { settings, start } = require("../executable");
const { reason } = require("../text");
const { Connection } = require("./connection");
const convert = require("./convert");
const { CAPABILITIES, provide } = require("./features");

/** What is typed in these counts before it is saved. */
const DOCUMENTS = { scheme: "file", pattern: "**/*.{yaml,yml,xml,composite,wsdl,xsd,csv}" };
/** How often a server that has ended is started again unasked. */
const RESTARTS = 3;

class Client {
  #log = vscode.window.createOutputChannel("Soapstone");
  #onDidChangeFile;
  /** @type {AbortController | undefined} Ends the server, once one is wanted. */
  #life;

  /** @param {vscode.Event<{uri: vscode.Uri, type: number}>} onDidChangeFile */
  constructor(onDidChangeFile) {
    this.#onDidChangeFile = onDidChangeFile;
  }

  dispose() {
    this.#life?.abort();
    this.#log.dispose();
  }

  async start() {
    if (this.#life) return;
    this.#life = new AbortController();
    const { signal } = this.#life;
    for (let left = RESTARTS; left >= 0; left--) {
      const started = await start(["lsp"], { signal }).catch(() => undefined);
      // The user has been told why it cannot be started.
      if (!started) return;
      const why = await this.#serve(started.child, signal).then(
        () => "it closed its output",
        reason,
      );
      started.child.kill();
      if (signal.aborted) return;
      this.#log.appendLine(`The language server has ended: ${why}`);
    }
    const message = "Soapstone's language server keeps ending.";
    if (await vscode.window.showErrorMessage(message, "Show Output")) this.#log.show();
  }

  restart() {
    if (!this.#life) return;
    this.#life.abort();
    this.#life = undefined;
    this.start();
  }

  /**
   * Ends when the server does.
   * @param {Awaited<ReturnType<typeof start>>["child"]} child
   * @param {AbortSignal} signal
   */
  async #serve(child, signal) {
    const problems = vscode.languages.createDiagnosticCollection("soapstone");
    const lenses = new vscode.EventEmitter();
    const log = (/** @type {{message: string}} */ { message }) => this.#log.appendLine(message);
    const server = new Connection(child.stdin, {
      "textDocument/publishDiagnostics": ({ uri, diagnostics }) =>
        problems.set(vscode.Uri.parse(uri), diagnostics.map(convert.diagnostic)),
      "workspace/codeLens/refresh": () => lenses.fire(undefined),
      "window/logMessage": log,
      "window/showMessage": log,
    });
    child.stderr.setEncoding("utf8").on("data", (text) => this.#log.append(text));
    /** @type {vscode.Disposable[]} */
    const owned = [problems, lenses];
    // The next server may be up before this one is gone, and it registers the same commands.
    const end = () => {
      for (const one of owned.splice(0)) one.dispose();
    };
    signal.addEventListener("abort", end);
    const begin = async () => {
      const answer = await server.request("initialize", introduction());
      if (!answer || signal.aborted) return;
      server.notify("initialized", {});
      owned.push(
        ...synchronise(server),
        ...provide(server, answer.capabilities, lenses.event),
        this.#onDidChangeFile(({ uri, type }) =>
          server.notify("workspace/didChangeWatchedFiles", { changes: [{ uri: `${uri}`, type }] }),
        ),
      );
    };
    try {
      await Promise.all([server.listen(child.stdout), begin()]);
    } finally {
      end();
    }
  }
}

function introduction() {
  const folders = vscode.workspace.workspaceFolders ?? [];
  return {
    processId: process.pid,
    clientInfo: { name: vscode.env.appName, version: vscode.version },
    rootUri: null,
    workspaceFolders: folders.map(({ uri, name }) => ({ uri: `${uri}`, name })),
    capabilities: CAPABILITIES,
    initializationOptions: {
      environment: settings(folders[0]?.uri.fsPath).get("environment") || undefined,
    },
  };
}

/**
 * Tells the server of the documents that are open, and of what becomes of them.
 * @param {Connection} server
 */
function synchronise(server) {
  /** @type {(name: string, of: vscode.TextDocument, own?: () => object, more?: () => object) => void} */
  const tell = (name, of, own, more) => {
    if (!vscode.languages.match(DOCUMENTS, of)) return;
    const textDocument = { uri: `${of.uri}`, ...own?.() };
    server.notify(`textDocument/${name}`, { textDocument, ...more?.() });
  };
  const open = (/** @type {vscode.TextDocument} */ document) => {
    const { languageId, version } = document;
    tell("didOpen", document, () => ({ languageId, version, text: document.getText() }));
  };
  const change = (/** @type {vscode.TextDocumentChangeEvent} */ { document, contentChanges }) => {
    if (contentChanges.length === 0) return;
    const changes = () => ({
      contentChanges: contentChanges.map(({ range, text }) => ({
        range: convert.plainRange(range),
        text,
      })),
    });
    tell("didChange", document, () => ({ version: document.version }), changes);
  };
  for (const document of vscode.workspace.textDocuments) open(document);
  return [
    vscode.workspace.onDidOpenTextDocument(open),
    vscode.workspace.onDidChangeTextDocument(change),
    vscode.workspace.onDidSaveTextDocument((document) => tell("didSave", document)),
    vscode.workspace.onDidCloseTextDocument((document) => tell("didClose", document)),
  ];
}

module.exports = { Client };
