// Starts `hunt dap`, which does the work.

const fs = require("node:fs");
const path = require("node:path");
const vscode = require("vscode");

/**
 * VS Code would only say that the adapter has ended, so a missing binary is named here.
 * @returns {vscode.DebugAdapterExecutable}
 */
function adapter() {
  const name = vscode.workspace.getConfiguration("hunt").get("path", "hunt");
  const folders = name.includes("/") ? [""] : (process.env.PATH ?? "").split(":").filter(path.isAbsolute);
  const candidates = folders.map((folder) => path.join(folder, name));
  const binary = candidates.find((it) => fs.statSync(it, { throwIfNoEntry: false })?.isFile());
  if (!binary) {
    throw new Error(`There is no program "${name}". Install hunt, or give its path in the setting hunt.path.`);
  }
  return new vscode.DebugAdapterExecutable(binary, ["dap"]);
}

/**
 * @param {string} title
 * @param {vscode.Uri | undefined} defaultUri
 * @returns {Promise<string | undefined>}
 */
async function chooseFile(title, defaultUri) {
  return (await vscode.window.showOpenDialog({ title, defaultUri }))?.[0]?.fsPath;
}

/**
 * Without a launch.json, F5 gives an empty configuration, and the user is asked for a file.
 * @param {vscode.WorkspaceFolder | undefined} folder
 * @param {vscode.DebugConfiguration} given
 * @returns {Promise<vscode.DebugConfiguration | undefined>}
 */
async function complete(folder, given) {
  const defaults = { type: "hunt", request: "launch", name: "hunt", internalConsoleOptions: "openOnSessionStart" };
  const configuration = { ...defaults, cwd: folder?.uri.fsPath, ...Object.fromEntries(Object.entries(given)) };
  if (given.request) {
    return configuration;
  }
  const file = await chooseFile("Choose a program to record, or a trace", folder?.uri);
  return file ? { ...configuration, [file.endsWith(".hunt") ? "trace" : "program"]: file } : undefined;
}

/**
 * @param {vscode.Uri | undefined} clicked
 * @returns {Promise<void>}
 */
async function openTrace(clicked) {
  const trace = clicked?.fsPath ?? (await chooseFile("Choose a trace", vscode.workspace.workspaceFolders?.[0]?.uri));
  if (trace) {
    const folder = vscode.workspace.getWorkspaceFolder(vscode.Uri.file(trace));
    // VS Code would run a `${command:…}` in a file's name.
    if (trace.includes("${")) {
      throw new Error("Rename the trace first: VS Code takes ${ in its path for a variable.");
    }
    await vscode.debug.startDebugging(folder, { type: "hunt", request: "launch", name: path.basename(trace), trace });
  }
}

/** @returns {Promise<void>} */
async function goToEvent() {
  const event = await vscode.window.showInputBox({ prompt: "The number of an event, as the report gives it" });
  if (event) {
    const expression = `go to event ${event}`;
    await vscode.debug.activeDebugSession?.customRequest("evaluate", { expression, context: "repl" });
  }
}

/**
 * @param {vscode.ExtensionContext} context
 * @returns {void}
 */
exports.activate = (context) => {
  context.subscriptions.push(
    vscode.debug.registerDebugAdapterDescriptorFactory("hunt", { createDebugAdapterDescriptor: adapter }),
    vscode.debug.registerDebugConfigurationProvider("hunt", { resolveDebugConfiguration: complete }),
    vscode.commands.registerCommand("hunt.openTrace", openTrace),
    vscode.commands.registerCommand("hunt.goToEvent", goToEvent),
  );
};
