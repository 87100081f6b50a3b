// The language server's values as VS Code's, and back. Its kinds count from 1, and VS Code's from 0.

const vscode = require("vscode");

/**
 * @typedef {{line: number, character: number}} Position
 * @typedef {{start: Position, end: Position}} Range
 * @typedef {{range: Range, newText: string}} Edit
 * @typedef {string | {kind: string, value: string}} Markup
 */

const SNIPPET = 2;

/** @param {Position} position */
const plainPosition = ({ line, character }) => ({ line, character });

/** @param {Range} range */
const plainRange = ({ start, end }) => ({ start: plainPosition(start), end: plainPosition(end) });

/** @param {Range} range */
const range = ({ start, end }) =>
  new vscode.Range(start.line, start.character, end.line, end.character);

/** @param {Edit} edit */
const textEdit = (edit) => new vscode.TextEdit(range(edit.range), edit.newText);

/** @param {{uri: string, range: Range}} place */
const location = (place) => new vscode.Location(vscode.Uri.parse(place.uri), range(place.range));

/**
 * It is never trusted, so it holds no HTML and runs no command.
 * @param {Markup} text
 */
function markup(text) {
  if (typeof text !== "string" && text.kind === "markdown") {
    return new vscode.MarkdownString(text.value);
  }
  return new vscode.MarkdownString().appendText(typeof text === "string" ? text : text.value);
}

/** @param {{range: Range, message: string, severity?: number, source?: string}} sent */
function diagnostic(sent) {
  const own = new vscode.Diagnostic(range(sent.range), sent.message, (sent.severity ?? 1) - 1);
  own.source = sent.source ?? "soapstone";
  return own;
}

/**
 * @param {{label: string, kind?: number, documentation?: Markup, insertText?: string,
 *   insertTextFormat?: number, textEdit?: Edit, labelDetails?: object, detail?: string,
 *   sortText?: string, filterText?: string, preselect?: boolean, command?: vscode.Command}} sent
 */
function completion(sent) {
  const { label, labelDetails, detail, sortText, filterText, preselect, command } = sent;
  const own = new vscode.CompletionItem({ label, ...labelDetails }, (sent.kind ?? 1) - 1);
  const text = sent.textEdit?.newText ?? sent.insertText ?? label;
  return Object.assign(own, {
    detail,
    sortText,
    filterText,
    preselect,
    command,
    documentation: sent.documentation && markup(sent.documentation),
    insertText: sent.insertTextFormat === SNIPPET ? new vscode.SnippetString(text) : text,
    range: sent.textEdit && range(sent.textEdit.range),
  });
}

/**
 * @typedef {{name: string, detail?: string, kind: number, range: Range, selectionRange: Range,
 *   children?: Outlined[]}} Outlined
 * @param {Outlined} sent
 * @returns {vscode.DocumentSymbol}
 */
function symbol(sent) {
  const [whole, selected] = [range(sent.range), range(sent.selectionRange)];
  const [name, detail] = [sent.name || '""', sent.detail ?? ""];
  const own = new vscode.DocumentSymbol(
    name,
    detail,
    sent.kind - 1,
    whole.union(selected),
    selected,
  );
  return Object.assign(own, { children: sent.children?.map(symbol) ?? [] });
}

/**
 * @param {{title: string, isPreferred?: boolean, command?: vscode.Command,
 *   edit?: {changes?: Record<string, Edit[]>}}} sent
 */
function codeAction({ title, isPreferred, command, edit }) {
  const own = new vscode.CodeAction(title, vscode.CodeActionKind.QuickFix);
  const all = new vscode.WorkspaceEdit();
  for (const [uri, edits] of Object.entries(edit?.changes ?? {})) {
    all.set(vscode.Uri.parse(uri), edits.map(textEdit));
  }
  return Object.assign(own, { isPreferred, command, edit: edit && all });
}

module.exports = {
  codeAction,
  completion,
  diagnostic,
  location,
  markup,
  plainPosition,
  plainRange,
  range,
  symbol,
};
