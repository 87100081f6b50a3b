// Runs what the user chose, here or through a Gateway, one project after another.

const readline = require("node:readline");
const vscode = require("vscode");
const { settings, startOn } = require("./executable");
const { nodes, patterns } = require("./project");
const { Results } = require("./results");
const { printable, reason, unlinked } = require("./text");

/** @import { Gateways } from "./gateways" */
/** @import { Project } from "./project" */
/** @import { Projects } from "./projects" */
/** @import { Reports } from "./reports" */

/** How long a run may take to tear down before the user is asked whether to wait, in ms. */
const PATIENCE = 10_000;
/** How much of what a run said last is kept, to tell why it gave up. */
const LAST_WORDS = 4000;

/**
 * The largest items below this one that hold none of those that are left out.
 * @param {vscode.TestItem} item
 * @param {readonly vscode.TestItem[]} excluded
 * @returns {Promise<vscode.TestItem[]>}
 */
async function without(item, excluded) {
  /** @type {(one?: vscode.TestItem) => boolean} */
  const isWithin = (one) => one !== undefined && (one === item || isWithin(one.parent));
  if (excluded.includes(item)) return [];
  if (!excluded.some(isWithin)) return [item];
  const node = nodes.get(item);
  if (item.canResolveChildren && !node?.isLoaded) await node?.project.load(item);
  const children = Array.from(item.children, ([, child]) => without(child, excluded));
  return (await Promise.all(children)).flat();
}

class Runs {
  #projects;
  #gateways;
  #reports;
  #local;
  /** @type {Map<() => void, Promise<unknown>>} For each process, what stops it and its end. */
  #going = new Map();

  /**
   * @param {Projects} projects
   * @param {Gateways} gateways
   * @param {Reports} reports
   */
  constructor(projects, gateways, reports) {
    this.#projects = projects;
    this.#gateways = gateways;
    this.#reports = reports;
    const profile = (/** @type {string} */ name, /** @type {boolean} */ isLocal) =>
      projects.controller.createRunProfile(
        name,
        vscode.TestRunProfileKind.Run,
        (/** @type {vscode.TestRunRequest} */ request) => this.#run(request, isLocal),
        isLocal,
      );
    this.#local = profile("Run locally", true);
    profile("Run through the Gateway", false).configureHandler = () =>
      vscode.commands.executeCommand("workbench.action.openSettings", "soapstone.server");
  }

  /** Ends when every run has torn down. */
  async stop() {
    for (const stop of this.#going.keys()) stop();
    await Promise.all(this.#going.values());
  }

  /**
   * What a code lens asks for.
   * @param {{project: string, scenario: string}} wanted
   */
  async runScenario({ project: entry, scenario }) {
    await vscode.workspace.saveAll(false);
    const project = this.#projects.named(entry);
    await project.ready;
    if (!project.item.children.get(scenario)) await project.refresh();
    const item = project.item.children.get(scenario);
    if (item) return this.#run(new vscode.TestRunRequest([item], [], this.#local), true);
    const why = project.item.error ?? `${project.name} has no scenario "${scenario}".`;
    vscode.window.showErrorMessage(unlinked(`Soapstone cannot run it. ${why}`));
  }

  /**
   * @param {vscode.TestRunRequest} request
   * @param {boolean} isLocal
   */
  async #run(request, isLocal) {
    const projects = [...this.#projects.all.values()];
    const run = this.#projects.controller.createTestRun(request);
    const included = request.include ?? projects.map((project) => project.item);
    try {
      for (const project of projects) {
        const own = included.filter((item) => nodes.get(item)?.project === project);
        const chosen = await Promise.all(own.map((item) => without(item, request.exclude ?? [])));
        const items = chosen.flat();
        if (items.length === 0 || run.token.isCancellationRequested) continue;
        await this.#runProject(run, project, items, isLocal).catch((error) => {
          const message = new vscode.TestMessage(printable(reason(error)));
          for (const item of items) run.errored(item, message);
        });
      }
    } finally {
      run.end();
    }
  }

  /**
   * Throws if the run could not be carried out.
   * @param {vscode.TestRun} run
   * @param {Project} project
   * @param {vscode.TestItem[]} items
   * @param {boolean} isLocal
   */
  async #runProject(run, project, items, isLocal) {
    const gateway = isLocal ? undefined : await this.#gateways.of(project.entry);
    if (!isLocal && !gateway) return;
    await project.ready;
    const only = items.includes(project.item) ? [] : items.flatMap(patterns);
    const words = [
      "--events=-",
      "--stop-on-eof",
      `--html=${this.#reports.file(project)}`,
      ...(gateway ? [`--server=${gateway.server}`] : []),
      ...only.map((pattern) => `--only=${pattern}`),
      ...settings(project.entry).get("arguments", []),
    ];
    const results = new Results(run, project);
    const { child, closed } = await startOn("run", project.entry, words, { key: gateway?.key });
    let said = "";
    child.stderr.setEncoding("utf8").on("data", (/** @type {string} */ text) => {
      said = (said + text).slice(-LAST_WORDS);
      run.appendOutput(text.replace(/\r?\n/g, "\r\n"));
    });
    const stop = () => child.stdin.end();
    const cancel = () => {
      stop();
      setTimeout(() => this.#going.has(stop) && offerToKill(child), PATIENCE);
    };
    this.#going.set(stop, closed);
    const cancelling = run.token.onCancellationRequested(cancel);
    try {
      for await (const line of readline.createInterface({ input: child.stdout })) {
        results.add(JSON.parse(line));
      }
      await closed;
    } finally {
      stop();
      this.#going.delete(stop);
      cancelling.dispose();
      results.close();
    }
    const { finished, failures } = results;
    if (!finished) throw new Error(said.trim() || "Soapstone ended before the run did.");
    await this.#reports.ended(project, finished, failures);
    if (finished.ending.kind === "broken") throw new Error(finished.ending.reason);
  }
}

/** @param {{kill(signal: "SIGKILL"): unknown}} child */
async function offerToKill(child) {
  const message = "Soapstone is still tearing down. If it quits now, state may be left behind.";
  if (await vscode.window.showWarningMessage(message, "Quit Now")) child.kill("SIGKILL");
}

module.exports = { Runs };
