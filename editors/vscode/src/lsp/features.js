// Answers VS Code's questions about a document by asking the language server.

const vscode = require("vscode");
const convert = require("./convert");

/** @import { Connection } from "./connection" */

const PROJECT_FILES = { scheme: "file", pattern: "**/*.{yaml,yml}" };

/** What this client tells the server that it can do. */
const CAPABILITIES = {
  workspace: { workspaceFolders: true, codeLens: { refreshSupport: true } },
  textDocument: {
    publishDiagnostics: {},
    completion: {
      completionItem: {
        snippetSupport: true,
        labelDetailsSupport: true,
        documentationFormat: ["markdown", "plaintext"],
      },
    },
    hover: { contentFormat: ["markdown", "plaintext"] },
    definition: {},
    codeLens: {},
    codeAction: { codeActionLiteralSupport: { codeActionKind: { valueSet: ["quickfix"] } } },
    documentSymbol: { hierarchicalDocumentSymbolSupport: true },
  },
};

/**
 * @param {Connection} server
 * @param {{completionProvider?: {triggerCharacters?: string[]},
 *   executeCommandProvider?: {commands: string[]}}} capabilities The server's.
 * @param {vscode.Event<void>} onDidChangeCodeLenses
 * @returns {vscode.Disposable[]}
 */
function provide(server, capabilities, onDidChangeCodeLenses) {
  /** @type {(name: string, of: vscode.TextDocument, token: vscode.CancellationToken, more?: object) => Promise<any>} */
  const ask = (name, of, token, more) =>
    server.request(`textDocument/${name}`, { textDocument: { uri: `${of.uri}` }, ...more }, token);
  const at = (/** @type {vscode.Position} */ where) => ({ position: convert.plainPosition(where) });
  const { languages } = vscode;
  return [
    ...(capabilities.executeCommandProvider?.commands ?? []).map((command) =>
      vscode.commands.registerCommand(command, (...words) =>
        server.request("workspace/executeCommand", { command, arguments: words }),
      ),
    ),
    languages.registerCompletionItemProvider(
      PROJECT_FILES,
      {
        async provideCompletionItems(document, position, token) {
          const list = await ask("completion", document, token, at(position));
          const items = (list?.items ?? list ?? []).map(convert.completion);
          return new vscode.CompletionList(items, list?.isIncomplete);
        },
      },
      ...(capabilities.completionProvider?.triggerCharacters ?? []),
    ),
    languages.registerHoverProvider(PROJECT_FILES, {
      async provideHover(document, position, token) {
        const hover = await ask("hover", document, token, at(position));
        const range = hover?.range && convert.range(hover.range);
        return hover && new vscode.Hover(convert.markup(hover.contents), range);
      },
    }),
    languages.registerDefinitionProvider(PROJECT_FILES, {
      async provideDefinition(document, position, token) {
        const found = await ask("definition", document, token, at(position));
        return [found ?? []].flat().map(convert.location);
      },
    }),
    languages.registerCodeLensProvider(PROJECT_FILES, {
      onDidChangeCodeLenses,
      async provideCodeLenses(document, token) {
        const lenses = await ask("codeLens", document, token);
        return lenses?.map((lens) => new vscode.CodeLens(convert.range(lens.range), lens.command));
      },
    }),
    languages.registerCodeActionsProvider(
      PROJECT_FILES,
      {
        async provideCodeActions(document, range, _context, token) {
          // The server knows its own problems, so it needs none sent back.
          const more = { range: convert.plainRange(range), context: { diagnostics: [] } };
          return (await ask("codeAction", document, token, more))?.map(convert.codeAction);
        },
      },
      { providedCodeActionKinds: [vscode.CodeActionKind.QuickFix] },
    ),
    languages.registerDocumentSymbolProvider(
      PROJECT_FILES,
      {
        async provideDocumentSymbols(document, token) {
          return (await ask("documentSymbol", document, token))?.map(convert.symbol);
        },
      },
      { label: "Soapstone" },
    ),
  ];
}

module.exports = { CAPABILITIES, provide };
