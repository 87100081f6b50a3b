// Starts the `soapstone` executable, never through a shell.

const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { existsSync } = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { text } = require("node:stream/consumers");
const vscode = require("vscode");
const { reason, unlinked } = require("./text");

/** The profile alone says where a run goes, and a key goes only to its own Gateway. */
const NOT_INHERITED = /^SOAPSTONE_(SERVER|KEY|KEY_FILE)$/i;

/** What is on show already. */
const complaints = new Set();

/** @param {string} [entry] The project whose folder's settings count. */
function settings(entry) {
  return vscode.workspace.getConfiguration("soapstone", entry ? vscode.Uri.file(entry) : null);
}

function executable() {
  const given = settings().get("path", "").trim() || "soapstone";
  if (!/[\\/]/.test(given)) return given;
  const base = vscode.workspace.workspaceFolders?.[0]?.uri.fsPath ?? os.homedir();
  return path.resolve(base, given.replace(/^~(?=[\\/])/, os.homedir));
}

/** @param {string} message */
async function complain(message) {
  if (complaints.has(message)) return;
  complaints.add(message);
  const wanted = await vscode.window.showErrorMessage(unlinked(message), "Open Settings");
  complaints.delete(message);
  if (wanted) vscode.commands.executeCommand("workbench.action.openSettings", "soapstone.path");
}

/**
 * Throws if it cannot be started. `closed` gives its exit code once all its output is read.
 * @param {string[]} words
 * @param {{cwd?: string, key?: string, signal?: AbortSignal}} options
 */
async function start(words, { cwd, key, signal } = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !NOT_INHERITED.test(name));
  const env = { ...Object.fromEntries(inherited), ...(key ? { SOAPSTONE_KEY: key } : {}) };
  const program = executable();
  try {
    const child = spawn(program, words, { cwd, env, signal, windowsHide: true });
    /** @type {Promise<number | null>} */
    const closed = new Promise((resolve) => child.on("close", resolve));
    await once(child, "spawn");
    // Whatever goes wrong from now on shows in how it ends.
    for (const source of [child, child.stdin]) source.on("error", () => {});
    return { child, closed };
  } catch (error) {
    const { code } = /** @type {{code?: string}} */ (error);
    if (code === "E2BIG" || code === "ENAMETOOLONG") {
      throw new Error("Too many tests are selected for one command line. Run their project.");
    }
    if (signal?.aborted) throw error;
    if (cwd && !existsSync(cwd)) throw new Error(`The folder ${cwd} is gone.`);
    const cause = code === "ENOENT" ? "was not found" : `could not be started (${reason(error)})`;
    const message = `Soapstone's executable "${program}" ${cause}. Put it on PATH, or set soapstone.path.`;
    complain(message);
    throw new Error(message);
  }
}

/**
 * Starts a command on a project, in the project's folder. Its places are relative to that.
 * @param {string} command
 * @param {string} entry
 * @param {string[]} words
 * @param {{key?: string, signal?: AbortSignal}} options
 */
function startOn(command, entry, words, options) {
  const environment = settings(entry).get("environment", "");
  const project = [
    `.${path.sep}${path.basename(entry)}`,
    ...(environment ? [`--env=${environment}`] : []),
  ];
  return start([command, ...project, ...words], { ...options, cwd: path.dirname(entry) });
}

/**
 * @param {string} entry
 * @param {string[]} words
 * @param {AbortSignal} signal
 * @returns {Promise<import("./formats").Listing>}
 */
async function check(entry, words, signal) {
  const { child } = await startOn("check", entry, ["--json", ...words], { signal });
  const [json, errors] = await Promise.all([text(child.stdout), text(child.stderr)]);
  if (!json) throw new Error(errors.trim() || "`soapstone check` ended without an answer.");
  return JSON.parse(json);
}

module.exports = { check, settings, start, startOn };
