// Joins the parts. VS Code loads none of this in a workspace that is not trusted.

const vscode = require("vscode");
const { Gateways } = require("./gateways");
const { Client } = require("./lsp/client");
const { nodes } = require("./project");
const { Projects } = require("./projects");
const { Reports } = require("./reports");
const { Runs } = require("./runs");
const { label } = require("./text");

/** @type {Runs | undefined} */
let going;

/** @param {vscode.ExtensionContext} context */
async function activate(context) {
  const projects = new Projects();
  const gateways = new Gateways(context.secrets);
  const reports = new Reports(context.storageUri ?? context.globalStorageUri);
  const runs = new Runs(projects, gateways, reports);
  const client = new Client(projects.onDidChangeFile);
  going = runs;

  /** The project that a command is about. */
  const choose = async () => {
    const all = [...projects.all.values()];
    if (all.length < 2) return all[0];
    const choices = all.map((project) => ({
      label: label(project.name),
      description: project.item.description,
      project,
    }));
    return (await vscode.window.showQuickPick(choices, { placeHolder: "Which project?" }))?.project;
  };
  /** Only the folders of a workspace can differ in their settings. */
  const chooseFolder = async () =>
    vscode.workspace.workspaceFile ? (await choose())?.entry : [...projects.all.keys()][0];
  const restart = () => Promise.all([client.restart(), projects.refresh()]);
  const commands = {
    runScenario: runs.runScenario.bind(runs),
    showReport: async (/** @type {vscode.TestItem | undefined} */ item) => {
      const project = nodes.get(item)?.project ?? reports.latest ?? (await choose());
      if (project) await reports.show(project);
    },
    setKey: async () => gateways.setKey(await chooseFolder()),
    forgetKey: async () => gateways.forgetKey(await chooseFolder()),
    restart,
  };
  context.subscriptions.push(
    projects,
    reports,
    client,
    ...Object.entries(commands).map(([name, command]) =>
      vscode.commands.registerCommand(`soapstone.${name}`, command),
    ),
    // Any YAML file wakes the extension, but only a project starts the language server.
    projects.onDidAdd(() => client.start()),
    vscode.workspace.onDidChangeWorkspaceFolders(restart),
    vscode.workspace.onDidChangeConfiguration((change) => {
      const keys = ["path", "projects", "environment"];
      if (keys.some((key) => change.affectsConfiguration(`soapstone.${key}`))) restart();
    }),
  );
  await projects.search();
}

function deactivate() {
  return going?.stop();
}

module.exports = { activate, deactivate };
