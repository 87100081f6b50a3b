// Finds the workspace's projects, and keeps them in step with their files.

const fs = require("node:fs");
const path = require("node:path");
const { text } = require("node:stream/consumers");
const vscode = require("vscode");
const { settings } = require("./executable");
const { Project, nodes } = require("./project");

const NOT_SEARCHED = "**/{node_modules,target,.git,.soapstone}/**";
const UNSEARCHED = /(^|\/)(node_modules|target|\.git|\.soapstone)\//;
/** The files that a project may come to read. */
const READABLE = /\.(ya?ml|[ct]sv|txt|xls[xm]?|ods|(sc)?xml|composite|wsdl|xsd|json)$/i;
const [CREATED, CHANGED, DELETED] = [1, 2, 3];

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
  #watcher = vscode.workspace.createFileSystemWatcher("**/*");
  #added = new vscode.EventEmitter();
  #changed = new vscode.EventEmitter();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  /** The projects that are there because they were asked for, whatever their names. */
  #named = new Set();
  onDidAdd = this.#added.event;
  /** Gives `{uri, type}`, with the type as the language server counts it. */
  onDidChangeFile = this.#changed.event;

  constructor() {
    this.controller.refreshHandler = () => this.refresh();
    this.controller.resolveHandler = (/** @type {vscode.TestItem | undefined} */ item) =>
      item && nodes.get(item)?.project.load(item);
    this.#watcher.onDidCreate((/** @type {vscode.Uri} */ uri) => this.#notice(uri, CREATED));
    this.#watcher.onDidChange((/** @type {vscode.Uri} */ uri) => this.#notice(uri, CHANGED));
    this.#watcher.onDidDelete((/** @type {vscode.Uri} */ uri) => this.#notice(uri, DELETED));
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
    const [file, all] = [uri.fsPath, [...this.all.values()]];
    const isReadable =
      READABLE.test(file) && !UNSEARCHED.test(vscode.workspace.asRelativePath(uri));
    // A project with a mistake does not say what it reads, and `include` may match a new file.
    const touched = all.filter(
      ({ files, folder }) =>
        files?.has(file) || (isReadable && (!files || (type === CREATED && isBelow(folder, file)))),
    );
    // Of a folder that goes, only the folder is told.
    const isGone = type === DELETED && all.some(({ entry }) => isBelow(file, entry));
    if (isReadable || isGone || touched.length > 0) this.#changed.fire({ uri, type });
    for (const project of touched) project.refreshSoon();
    if (isGone || (isReadable && (type === CREATED || uri.path.endsWith("/suite.xml")))) {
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
