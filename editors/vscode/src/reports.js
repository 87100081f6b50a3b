// Each project's latest report in a tab, and the latest verdict in the status bar.

const { createHash } = require("node:crypto");
const fs = require("node:fs/promises");
const path = require("node:path");
const vscode = require("vscode");
const { label, printable, unlinked } = require("./text");

/** @import { Event } from "./formats" */
/** @import { Project } from "./project" */

class Reports {
  #folder;
  /** @type {Map<string, vscode.WebviewPanel>} */
  #tabs = new Map();
  #status = vscode.window.createStatusBarItem("verdict", vscode.StatusBarAlignment.Left);
  /** @type {Project | undefined} The one that ran last. */
  latest;

  /** @param {vscode.Uri} folder Where the reports are kept, outside the workspace. */
  constructor(folder) {
    this.#folder = folder.fsPath;
    this.#status.name = "Soapstone";
    this.#status.command = "soapstone.showReport";
    this.#status.tooltip = "Show Soapstone's report";
  }

  dispose() {
    for (const own of [...this.#tabs.values(), this.#status]) own.dispose();
  }

  /** @param {Project} project */
  file(project) {
    const name = createHash("sha256").update(project.entry).digest("hex").slice(0, 16);
    return path.join(this.#folder, `${name}.html`);
  }

  /**
   * @param {Project} project
   * @param {Extract<Event, {event: "finished"}>} finished
   * @param {number} failures How many samples did not pass.
   */
  async ended(project, { suspects: [first], ending }, failures) {
    let [icon, verdict] = ["pass", "passed"];
    if (first) {
      const chance = Math.round(first.probability * 100);
      [icon, verdict] = ["error", `${first.component} ${first.type} ${chance}%`];
    } else if (failures > 0 || ending.kind !== "complete") {
      [icon, verdict] = ["warning", ending.kind === "complete" ? "not judged" : ending.kind];
    }
    this.#status.text = `$(${icon}) ${label(`${project.name}: ${verdict}`)}`;
    this.#status.show();
    this.latest = project;
    const html = this.#tabs.has(project.entry) && (await this.#read(project));
    const tab = this.#tabs.get(project.entry);
    if (tab && html) tab.webview.html = html;
  }

  /** @param {Project} project */
  #read(project) {
    return fs.readFile(this.file(project), "utf8").catch(() => "");
  }

  /** @param {Project} project */
  async show(project) {
    const html = await this.#read(project);
    if (!html) {
      const message = `${project.name} has no report yet. A run writes one when it ends.`;
      vscode.window.showInformationMessage(unlinked(message));
      return;
    }
    const tab = this.#tabs.get(project.entry) ?? this.#open(project);
    tab.webview.html = html;
    tab.reveal();
  }

  /**
   * The page brings its own script and its own content security policy, and needs no file.
   * @param {Project} project
   */
  #open(project) {
    const tab = vscode.window.createWebviewPanel(
      "soapstone.report",
      printable(`Report: ${project.name}`),
      vscode.ViewColumn.Active,
      {
        enableScripts: true,
        enableFindWidget: true,
        retainContextWhenHidden: true,
        localResourceRoots: [],
      },
    );
    this.#tabs.set(project.entry, tab);
    tab.onDidDispose(() => this.#tabs.delete(project.entry));
    return tab;
  }
}

module.exports = { Reports };
