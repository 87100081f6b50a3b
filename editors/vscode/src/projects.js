// Finds the workspace's projects, and keeps them in step with their files.

const fs = require("node:fs");
const path = require("node:path");
const { text } = require("node:stream/consumers");
const vscode = require("vscode");
const { settings } = require("./executable");
const { Project, nodes } = require("./project");

const NOT_SEARCHED = "**/{node_modules,target,.git,.soapstone}/**";
/** The files that decide which samples a project has, or whether it can be read. */
const WATCHED = "**/*.{yaml,yml,csv,tsv,txt,xlsx,xlsm,xls,ods,xml,composite,wsdl,xsd,json}";
const OWN_STATE = /[\\/]\.soapstone[\\/]/;

/**
 * Other tools name their files suite.xml too.
 * @param {vscode.Uri} uri
 */
async function isProject(uri) {
  if (!uri.path.endsWith(".xml")) return true;
  const head = await text(fs.createReadStream(uri.fsPath, { end: 8191 })).catch(() => "");
  return /<([\w.-]+:)?testSuite\s[^>]*definition/.test(head.replaceAll("\0", ""));
}

/**
 * @param {string} folder
 * @param {string} file
 */
function isBelow(folder, file) {
  const way = path.relative(folder, file);
  return way.split(path.sep)[0] !== ".." && !path.isAbsolute(way);
}

class Projects {
  /** @type {Map<string, Project>} */
  all = new Map();
  controller = vscode.tests.createTestController("soapstone", "Soapstone");
  #watcher = vscode.workspace.createFileSystemWatcher(WATCHED);
  #added = new vscode.EventEmitter();
  #changed = new vscode.EventEmitter();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  /** The projects that are there because they were asked for, whatever their names. */
  #named = new Set();
  onDidAdd = this.#added.event;
  /** Gives `{uri, type}`, with the type as the language server counts: created, changed, deleted. */
  onDidChangeFile = this.#changed.event;

  constructor() {
    this.controller.refreshHandler = () => this.refresh();
    this.controller.resolveHandler = (/** @type {vscode.TestItem | undefined} */ item) =>
      item && nodes.get(item)?.project.load(item);
    this.#watcher.onDidCreate((/** @type {vscode.Uri} */ uri) => this.#notice(uri, 1));
    this.#watcher.onDidChange((/** @type {vscode.Uri} */ uri) => this.#notice(uri, 2));
    this.#watcher.onDidDelete((/** @type {vscode.Uri} */ uri) => this.#notice(uri, 3));
  }

  dispose() {
    clearTimeout(this.#timer);
    for (const own of [...this.all.values(), this.#watcher, this.controller]) own.dispose();
  }

  /**
   * @param {vscode.Uri} uri
   * @param {number} type
   */
  #notice(uri, type) {
    if (OWN_STATE.test(uri.fsPath)) return;
    this.#changed.fire({ uri, type });
    for (const project of this.all.values()) {
      if (project.reads(uri.fsPath) || (type !== 2 && isBelow(project.folder, uri.fsPath))) {
        project.refreshSoon();
      }
    }
    if (type !== 2 || uri.path.endsWith("/suite.xml")) {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.search(), 500);
    }
  }

  async refresh() {
    const known = [...this.all.values()];
    await Promise.all([this.search(), ...known.map((project) => project.refresh())]);
  }

  async search() {
    const wanted = new Set([...this.#named].filter((entry) => fs.existsSync(entry)));
    for (const uri of await vscode.workspace.findFiles(settings().get("projects"), NOT_SEARCHED)) {
      if (await isProject(uri)) wanted.add(uri.fsPath);
    }
    for (const [entry, project] of this.all) {
      if (wanted.has(entry)) continue;
      project.dispose();
      this.all.delete(entry);
    }
    for (const entry of wanted) this.#add(entry);
    vscode.commands.executeCommand("setContext", "soapstone.hasProjects", this.all.size > 0);
  }

  /** @param {string} entry */
  #add(entry) {
    const project = this.all.get(entry) ?? new Project(this.controller, vscode.Uri.file(entry));
    this.all.set(entry, project);
    this.#added.fire(project);
    return project;
  }

  /** @param {string} file A project's own, in any spelling of its path. */
  named(file) {
    const entry = vscode.Uri.file(file).fsPath;
    this.#named.add(entry);
    return this.#add(entry);
  }
}

module.exports = { Projects };
