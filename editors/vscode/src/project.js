// One project in the Test Explorer: its scenarios, and their samples or ranges of them.

const path = require("node:path");
const vscode = require("vscode");
const { check } = require("./executable");
const { label, printable, reason } = require("./text");

/** @import { Place, Sample, Scenario } from "./formats" */

/**
 * What an item stands for. A project has no `scenario`, and a whole scenario has no `first`.
 * @typedef {object} Node
 * @property {Project} project
 * @property {string} [scenario]
 * @property {number} [first]
 * @property {number} [last]
 * @property {boolean} [isLoaded] For a range, whether its samples were asked for.
 */

/** The samples in a range differ only in their last three digits, so a pattern selects it. */
const RANGE = 1000;
/** How long files must have been left alone before the project is read again, in ms. */
const QUIET = 300;

/** @type {WeakMap<vscode.TestItem, Node>} */
const nodes = new WeakMap();

class Project {
  #controller;
  #reading = new AbortController();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  /** @type {Set<string> | undefined} The files that it was read from, unless it has a mistake. */
  files;
  /** Ends when the tree shows the files as they were last read. */
  ready = Promise.resolve();

  /**
   * @param {vscode.TestController} controller
   * @param {vscode.Uri} uri
   */
  constructor(controller, uri) {
    this.#controller = controller;
    this.entry = uri.fsPath;
    this.folder = path.dirname(this.entry);
    this.name = path.basename(this.folder);
    this.item = controller.createTestItem(uri.toString(), label(this.name), uri);
    this.item.description = label(vscode.workspace.asRelativePath(uri));
    nodes.set(this.item, { project: this });
    controller.items.add(this.item);
    this.refresh();
  }

  dispose() {
    this.#stop();
    this.#controller.items.delete(this.item.id);
  }

  #stop() {
    clearTimeout(this.#timer);
    this.#reading.abort();
  }

  refreshSoon() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.refresh(), QUIET);
  }

  refresh() {
    this.#stop();
    this.#reading = new AbortController();
    this.ready = this.#read(this.#reading.signal);
    return this.ready;
  }

  /**
   * A project with a mistake keeps the scenarios that it had.
   * @param {AbortSignal} signal
   * @returns {Promise<void>}
   */
  async #read(signal) {
    this.item.busy = true;
    const listing = await check(this.entry, [], signal).catch(reason);
    if (signal.aborted) return signal === this.#reading.signal ? undefined : this.ready;
    this.item.busy = false;
    this.files = undefined;
    if (typeof listing === "string") {
      this.item.error = printable(listing);
      return;
    }
    const first = listing.problems.find((problem) => problem.severity === "error");
    const place = first?.line ? `${first.file}:${first.line}` : first?.file;
    this.item.error = first && printable(`${first.message} (${place})`);
    if (!listing.scenarios) return;
    this.files = new Set(listing.files?.map((file) => this.#uri(file).fsPath));
    this.name = listing.name || this.name;
    this.item.label = label(this.name);
    this.item.children.replace(listing.scenarios.map((one, at) => this.#scenario(one, at)));
  }

  /**
   * Where a place is, if an editor can show that line.
   * @param {Place} [place]
   */
  locate(place) {
    if (!place || /^https?:|\.(xls[xm]?|ods)$/i.test(place.file)) return undefined;
    const start = new vscode.Position(Math.max(place.line - 1, 0), 0);
    return new vscode.Location(this.#uri(place.file), start);
  }

  /** @param {string} file */
  #uri(file) {
    return vscode.Uri.file(path.resolve(this.folder, file));
  }

  /**
   * The child that is there already if it can be kept, since a run may be reporting on it.
   * @param {vscode.TestItem} parent
   * @param {{id: string, order: number, place?: Place, tags: readonly vscode.TestTag[]}} child
   * @param {Omit<Node, "project">} node
   */
  #child(parent, { id, order, place, tags }, node) {
    const location = this.locate(place);
    let item = parent.children.get(id);
    if (!item || item.uri?.toString() !== location?.uri.toString()) {
      item = this.#controller.createTestItem(id, label(id), location?.uri);
    }
    item.range = location?.range;
    item.sortText = String(order).padStart(10, "0");
    item.tags = tags;
    nodes.set(item, { ...nodes.get(item), ...node, project: this });
    return item;
  }

  /**
   * @param {Scenario} scenario
   * @param {number} order
   */
  #scenario(scenario, order) {
    const { name, count, samples } = scenario;
    const tags = scenario.tags.map((tag) => new vscode.TestTag(tag));
    const own = { id: name, order, place: scenario, tags };
    const item = this.#child(this.item, own, { scenario: name });
    item.description = label([count > 1 ? `${count} samples` : "", ...scenario.tags].join(" "));
    if (count === 1) {
      item.children.replace([]);
    } else if (samples.length === count) {
      item.children.replace(samples.map((sample) => this.#sample(item, sample)));
    } else {
      const ranges = Array.from({ length: Math.floor(count / RANGE) + 1 }, (_, at) => at * RANGE);
      item.children.replace(ranges.map((from) => this.#range(item, from, count)));
    }
    return item;
  }

  /**
   * It has no file, or VS Code would load every range as soon as that file is opened.
   * @param {vscode.TestItem} scenario
   * @param {number} from
   * @param {number} count
   */
  #range(scenario, from, count) {
    const [first, last] = [Math.max(from, 1), Math.min(from + RANGE - 1, count)];
    const own = { id: rangeId(scenario.id, from), order: from, tags: scenario.tags };
    const item = this.#child(scenario, own, { scenario: scenario.id, first, last });
    item.label = `${first} to ${last}`;
    item.canResolveChildren = true;
    if (nodes.get(item)?.isLoaded) this.load(item);
    return item;
  }

  /**
   * @param {vscode.TestItem} parent
   * @param {{id: string} & Partial<Sample>} sample
   */
  #sample(parent, { id, file, line = 0, values = [] }) {
    const [scenario, number] = split(id);
    const own = { id, order: number, place: file ? { file, line } : undefined, tags: parent.tags };
    const item = this.#child(parent, own, { scenario, first: number, last: number });
    item.description = label(values.map((pair) => pair.join("=")).join(" "));
    return item;
  }

  /**
   * Fills a range with its samples.
   * @param {vscode.TestItem} range
   */
  async load(range) {
    const node = nodes.get(range);
    if (!node?.first || !node.last) return;
    const [from, count] = [`--from=${node.scenario}/${node.first}`, node.last - node.first + 1];
    const { signal } = this.#reading;
    node.isLoaded = true;
    try {
      const samples = (await check(this.entry, [from], signal)).scenarios?.[0]?.samples;
      if (!samples) throw new Error("The project has a mistake.");
      range.children.replace(samples.slice(0, count).map((one) => this.#sample(range, one)));
      range.error = undefined;
    } catch (error) {
      if (!signal.aborted) range.error = printable(reason(error));
    }
  }

  /**
   * The item of a sample, or else of the range that it lies in.
   * @param {string} name
   * @param {number} number
   * @returns {vscode.TestItem | undefined}
   */
  itemOf(name, number) {
    const [scenario, id] = [this.item.children.get(name), `${name}/${number}`];
    if (!scenario?.children.size) return number === 1 ? scenario : undefined;
    const range = scenario.children.get(rangeId(name, number));
    return (range ?? scenario).children.get(id) ?? range;
  }

  /**
   * Gives one sample of a range an item, without loading the others.
   * @param {vscode.TestItem} range
   * @param {string} id
   * @param {Place} [row]
   */
  single(range, id, row) {
    const item = range.children.get(id) ?? this.#sample(range, { id, ...row });
    range.children.add(item);
    return item;
  }
}

/**
 * @param {string} id
 * @returns {[scenario: string, number: number]}
 */
function split(id) {
  const at = id.lastIndexOf("/");
  return [id.slice(0, at), Number(id.slice(at + 1))];
}

/**
 * @param {string} scenario
 * @param {number} number Any sample in the range.
 */
function rangeId(scenario, number) {
  return `${scenario}/range ${Math.floor(number / RANGE)}`;
}

/**
 * What selects an item with `--only`. A whole project needs nothing.
 * @param {vscode.TestItem} item
 */
function patterns(item) {
  const { scenario, first } = nodes.get(item) ?? {};
  if (scenario === undefined) return [];
  const name = scenario.replace(/[*?[\]]/g, "[$&]");
  if (first === undefined) return [name];
  if (!item.canResolveChildren) return [`${name}/${first}`];
  const numbers = first < RANGE ? ["?", "??", "???"] : [`${first / RANGE}???`];
  // A pattern that selects nothing is a mistake, and the first range may be short.
  const digits = String(nodes.get(item)?.last).length;
  return numbers.slice(0, digits).map((number) => `${name}/${number}`);
}

module.exports = { Project, nodes, patterns };
