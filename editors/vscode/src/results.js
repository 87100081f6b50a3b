// Shows the events of one project's run on its items.

const vscode = require("vscode");
const { nodes } = require("./project");
const { printable } = require("./text");

/** @import { Event, Interaction, Outline, Place, Result } from "./formats" */
/** @import { Project } from "./project" */

/** How many differences of one message are shown, as on a terminal. */
const DIFFERENCES = 20;
/** Up to so many samples in a run, each gets an item. In a larger one, their ranges stand for them. */
const ITEMISED = 10_000;
/** How many samples of ranges that are not loaded get an item because they did not pass. */
const SINGLED_OUT = 1000;

class Results {
  #run;
  #project;
  /** @type {(vscode.TestItem | undefined)[]} For each sample of the session, what shows it. */
  #items = [];
  /** @type {Map<vscode.TestItem, {left: number, passed: number, failed: boolean}>} */
  #waiting = new Map();
  /** @type {vscode.TestItem[]} The samples that were planned last. */
  #batch = [];
  /** @type {Set<vscode.TestItem>} The ranges that have begun. */
  #begun = new Set();
  #room = SINGLED_OUT;
  /** @type {Extract<Event, {event: "finished"}> | undefined} */
  finished;
  failures = 0;

  /**
   * @param {vscode.TestRun} run
   * @param {Project} project
   */
  constructor(run, project) {
    this.#run = run;
    this.#project = project;
  }

  /** @param {Event} event */
  add(event) {
    if (event.event === "started" || event.event === "explored") {
      const rows = event.scenarios.flatMap((scenario) => scenario.rows);
      const isSmall = rows.reduce((sum, [, count]) => sum + count, 0) <= ITEMISED;
      for (const scenario of event.scenarios) this.#expect(scenario, isSmall);
    } else if (event.event === "planned") {
      for (const index of event.samples) this.#start(this.#items[index]);
    } else if (event.event === "settled") {
      // A batch ends at its first failure, and the rest of it waits again.
      for (const item of this.#batch.splice(0))
        if (this.#waiting.has(item)) this.#run.enqueued(item);
    } else if (event.event === "judged") {
      this.#count(event);
      this.#show(event);
    } else if (event.event === "late") {
      const { index, id, interaction } = event;
      const tally = this.#waiting.get(this.#items[index]);
      if (tally) tally.failed = true;
      this.#show({ index, id, verdict: interaction.verdict, interactions: [interaction] });
    } else if (event.event === "finished") {
      this.finished = event;
    }
  }

  /**
   * A range runs from its first batch on. To change it with each would leave the editor far behind.
   * @param {vscode.TestItem} [item]
   */
  #start(item) {
    if (!item || this.#begun.has(item)) return;
    if (item.canResolveChildren) this.#begun.add(item);
    else this.#batch.push(item);
    this.#run.started(item);
  }

  /** Marks what did not run, or not wholly. */
  close() {
    for (const [item, { failed }] of this.#waiting) {
      if (failed) this.#run.failed(item, []);
      else this.#run.skipped(item);
    }
  }

  /**
   * @param {Outline} scenario
   * @param {boolean} isSmall
   */
  #expect({ name, rows }, isSmall) {
    for (const [first, count] of rows) {
      for (let number = first; number < first + count; number++) {
        let item = this.#project.itemOf(name, number);
        if (isSmall && item?.canResolveChildren)
          item = this.#project.single(item, `${name}/${number}`);
        this.#items.push(item);
        if (!item) continue;
        const tally = this.#waiting.get(item) ?? { left: 0, passed: 0, failed: false };
        if (tally.left++ === 0) this.#run.enqueued(item);
        this.#waiting.set(item, tally);
      }
    }
  }

  /**
   * A range has a verdict of its own, for its samples that have no item.
   * @param {Result} result
   */
  #count({ index, verdict }) {
    const item = this.#items[index];
    const tally = this.#waiting.get(item);
    if (!tally) return;
    tally.passed += Number(verdict === "pass");
    tally.failed ||= verdict === "fail";
    if (--tally.left > 0) return;
    this.#waiting.delete(item);
    if (!item.canResolveChildren) return;
    const { first = 0, last = 0 } = nodes.get(item) ?? {};
    if (tally.failed) this.#run.failed(item, []);
    else if (tally.passed + item.children.size > last - first) this.#run.passed(item);
    else this.#run.skipped(item);
  }

  /** @param {Result} result */
  #show({ index, id, verdict, micros, interactions, row }) {
    let item = this.#items[index];
    const millis = micros === undefined ? undefined : micros / 1000;
    if (verdict === "pass") {
      if (item?.canResolveChildren === false) this.#run.passed(item, millis);
      return;
    }
    this.failures++;
    const hasRoom = item?.canResolveChildren === false || this.#room-- > 0;
    if (item?.canResolveChildren && hasRoom) item = this.#project.single(item, id, row);
    const messages = hasRoom ? interactions.flatMap((one) => this.#messages(id, one, row)) : [];
    // A scenario that the tree does not have yet is shown on its project.
    this.#run[verdict === "fail" ? "failed" : "errored"](
      item ?? this.#project.item,
      messages,
      millis,
    );
  }

  /**
   * @param {string} id
   * @param {Interaction} interaction
   * @param {Place} [row]
   * @returns {vscode.TestMessage[]}
   */
  #messages(id, { component, summary, mismatches = [], hint, chain = [], source }, row) {
    if (!summary) return [];
    const headline = `${component} ${summary}`;
    const locate = (/** @type {Place | undefined} */ place) =>
      this.#project.locate(place ?? source ?? row);
    const differences = mismatches.slice(0, DIFFERENCES).map((one) => {
      const text = `${headline}: ${one.path}${one.rule ? ` (${one.rule})` : ""}`;
      const [title, expected, actual] = [text, one.expected, one.actual].map(printable);
      const message = vscode.TestMessage.diff(title, expected, actual);
      return Object.assign(message, { location: locate(one.source) });
    });
    if (differences.length > 0 && !hint) return differences;
    const lines = [headline, `sample: ${id}`];
    if (chain.length > 0) lines.push(`calls: ${chain.join(" > ")}`);
    if (hint) lines.push(`hint: ${hint}`);
    const message = new vscode.TestMessage(printable(lines.join("\n")));
    return [...differences, Object.assign(message, { location: locate(source) })];
  }
}

module.exports = { Results };
