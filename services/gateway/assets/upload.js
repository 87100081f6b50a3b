// The form that starts a task. The Gateway is told the files' names, and asks for those it needs.

import { content, dropped, picked } from "./files.js";
import { show } from "./live.js";
import { act, complain, find, root } from "./request.js";

/** @typedef {import("./files.js").Chosen} Chosen */
/** @typedef {{path: string, id?: string, content?: string}} Sent */

/** Imports that nest deeper than this are no longer asked for one level at a time. */
const DEEP = 8;

const form = find("#project", HTMLFormElement);
const entry = find("[name=entry]", HTMLSelectElement, form);
const environment = find("[name=environment]", HTMLSelectElement, form);
const jobs = find("[name=jobs]", HTMLInputElement, form);
const findings = find("#findings", HTMLElement);
const alert = find("[role=alert]", HTMLElement, form);
const zone = find("#drop", HTMLElement);

/** @type {Sent[]} The files of the task that this one repeats. */
let stored = JSON.parse(form.dataset.stored ?? "[]");
/** @type {Map<string, Chosen>} */
let chosen = new Map();
/** @type {Map<string, Chosen>} Those that were chosen one by one, by name. */
const loose = new Map();
/** @type {Map<string, Chosen>} Those that the project has asked for, by its own paths for them. */
let named = new Map();
/** @type {"check" | "start" | undefined} What is to be asked for next. */
let wanted;

/** @param {string} path */
const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

/**
 * @param {HTMLSelectElement} select
 * @param {string[]} values
 */
function offer(select, values) {
  const [before, none] = [select.value, select.querySelectorAll("option[value='']")];
  select.replaceChildren(...none, ...values.map((value) => new Option(value, value)));
  select.selectedIndex = 0;
  if (values.includes(before)) select.value = before;
}

/** What the form says, as the `run` of `invokeTestTask` without its files. */
function settings() {
  const data = new FormData(form);
  const text = (/** @type {string} */ name) => String(data.get(name) ?? "").trim() || undefined;
  const list = (/** @type {string} */ name) =>
    text(name)
      ?.split(/\s*,\s*/)
      .filter(Boolean) ?? [];
  const variables = (/** @type {string} */ kind) => {
    const values = data.getAll(`${kind}-value`);
    const all = data.getAll(`${kind}-name`).map((name, at) => ({
      name: String(name).trim(),
      value: String(values[at]),
    }));
    return all.filter(({ name, value }) => name && (value || kind === "define"));
  };
  const project = {
    entry: entry.value,
    environment: environment.value || undefined,
    define: variables("define"),
    secret: variables("secret"),
    ...Object.fromEntries(["only", "tag", "skipTag", "must"].map((name) => [name, list(name)])),
  };
  const strategy = {
    ...JSON.parse(form.dataset.strategy ?? "{}"),
    ...Object.fromEntries(["budget", "halt", "policy"].map((name) => [name, text(name)])),
    changed: list("changed"),
  };
  const kept = ["pool", "executors", "across", "load"].filter(text);
  const spread = Object.fromEntries(kept.map((name) => [name, JSON.parse(text(name) ?? "")]));
  return { project, strategy, ...spread, jobs: jobs.validity.valid ? jobs.valueAsNumber : 1 };
}

/** Every file by its name, and with its content if the project has asked for that. */
async function files() {
  const size = [...named.values()].reduce((sum, file) => sum + file.size, 0);
  const most = Math.floor(Number(form.dataset.most) * 0.75);
  if (size > most) {
    const limit = `this server takes ${most} at once (three quarters of --max-request)`;
    throw new Error(`the project's files have ${size} bytes, and ${limit}`);
  }
  /** @type {Map<string, Sent>} */
  const all = new Map([...chosen.keys()].map((path) => [path, { path }]));
  for (const file of stored) all.set(file.path, file);
  for (const [path, file] of named) all.set(path, { path, content: await content(file) });
  return [...all.values()];
}

/**
 * Notes that the project needs a file, and gives whether there is one to send.
 * Files that were chosen one by one have no folder, so for them the name is enough.
 * @param {string} path
 */
function supply(path) {
  const file = chosen.get(path) ?? loose.get(baseName(path));
  if (!file || named.has(path)) return false;
  named.set(path, file);
  return true;
}

/**
 * Offers the project until it lacks no file that is at hand. Gives the last answer.
 * @param {boolean} start Whether it is to run, if it has no mistake.
 */
async function negotiate(start) {
  for (let round = 1; ; round++) {
    supply(entry.value);
    const run = settings();
    const project = { ...run.project, file: await files() };
    const answer = await act(start ? "new" : "new/check", { ...run, project });
    if (answer.next || wanted) return answer;
    if (answer.environments.length > 0) offer(environment, answer.environments);
    const isSame = environment.value === (project.environment ?? "");
    if (!answer.lacking.map(supply).includes(true) && (isSame || start)) return answer;
    if (round === DEEP) [...chosen.keys()].filter((path) => /\.xsd$/i.test(path)).map(supply);
  }
}

/**
 * Has the project checked or started. A large one takes the server a while, so only one request is
 * under way, and of those that wait only the last is sent.
 * @param {"check" | "start"} purpose
 */
async function send(purpose) {
  const doing = findings.dataset.doing;
  if (!entry.value || doing === "start" || wanted === "start") return;
  wanted = purpose;
  if (doing) return;
  while (wanted) {
    const start = wanted === "start";
    [findings.dataset.doing, findings.ariaBusy, wanted] = [wanted, "true", undefined];
    complain(alert);
    try {
      const answer = await negotiate(start);
      if (answer.next) return location.assign(new URL(answer.next, root));
      if (!wanted) show(findings, answer.findings);
      if (start) findings.focus();
    } catch (error) {
      findings.replaceChildren();
      complain(alert, error);
    }
  }
  delete findings.dataset.doing;
  findings.ariaBusy = null;
}

/**
 * Loose files mend the project, each in place of the one file that has its name.
 * @param {Chosen[]} files
 */
function mend(files) {
  const paths = [...new Set([...chosen.keys(), ...stored.map(({ path }) => path)])];
  const byName = Map.groupBy(paths, baseName);
  for (const file of files) {
    loose.set(file.path, file);
    const same = byName.get(file.path) ?? [];
    const path = same.length === 1 ? same[0] : file.path;
    chosen.set(path, { ...file, path });
  }
  stored = stored.filter(({ path }) => !chosen.has(path));
}

/** @param {Promise<import("./files.js").Choice>} choice */
async function take(choice) {
  try {
    const { files, isLoose } = await choice;
    if (isLoose) {
      mend(files);
    } else {
      [chosen, stored] = [new Map(files.map((file) => [file.path, file])), []];
      loose.clear();
    }
    named = new Map();
    const rank = (/** @type {string} */ path) =>
      path.split("/").length + (baseName(path) === "soapstone.yaml" ? 0 : 1000);
    const paths = [...chosen.keys(), ...stored.map(({ path }) => path)];
    const entries = paths.filter((path) => path === entry.value || /\.(ya?ml|xml)$/i.test(path));
    entries.sort((one, other) => rank(one) - rank(other) || one.localeCompare(other));
    offer(entry, entries);
    find("#chosen", HTMLElement).textContent =
      `Files chosen: ${paths.length}. Only those that the project names are sent.`;
    if (entries.length === 0) {
      throw new Error("there is no project file here, such as soapstone.yaml or an XML test suite");
    }
    await send("check");
  } catch (error) {
    findings.replaceChildren();
    complain(alert, error);
  }
}

form.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLInputElement && target.files) {
    take(picked([...target.files]));
    // Choosing the same folder again must count as a change.
    target.value = "";
    return;
  }
  if (target === entry) offer(environment, []);
  // Another project file or environment may name other files.
  if (target === entry || target === environment) named = new Map();
  send("check");
});

form.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  const { pick, add, remove } = target.dataset;
  if (pick) find(pick, HTMLInputElement).click();
  if (add) {
    const row = document.importNode(find(add, HTMLTemplateElement).content, true);
    const name = find("input", HTMLInputElement, row);
    target.before(row);
    name.focus();
  }
  if (remove !== undefined) {
    const group = target.closest(".variables") ?? form;
    target.closest(".variable")?.remove();
    find("[data-add]", HTMLButtonElement, group).focus();
    send("check");
  }
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (entry.value) send("start");
  else complain(alert, "choose a project first");
});

// A file that is dropped beside the zone would replace the page, and all that was typed into it.
document.addEventListener("dragover", (event) => {
  if (!event.dataTransfer?.types.includes("Files")) return;
  event.preventDefault();
  zone.classList.add("over");
});
document.addEventListener("dragleave", () => zone.classList.remove("over"));
document.addEventListener("drop", (event) => {
  if (!event.dataTransfer?.types.includes("Files")) return;
  event.preventDefault();
  zone.classList.remove("over");
  take(dropped(event.dataTransfer));
});

send("check");
