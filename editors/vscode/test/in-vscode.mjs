// Installs the packed extension in code-server, and presses F5 and Reverse Continue in headless Chromium.
//
// Both must be in PATH, code-server with its own Node.js. SCREENSHOTS names a folder for pictures.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";

import { chromium } from "playwright-core";

import { BAD_LINE, buildDemo, checkout, CRASH_LINE, hunt, scratch } from "./demo.mjs";

const QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"];
const SETTINGS = {
  "hunt.path": hunt,
  "workbench.startupEditor": "none",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "extensions.autoCheckUpdates": false,
  "extensions.ignoreRecommendations": true,
};

function save(folder, name, value) {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, name), JSON.stringify(value));
}

/** Gives the server's address, and a way to end it. */
async function serve(home) {
  const program = "code-server";
  const folders = ["--user-data-dir", join(home, "data"), "--config", join(home, "config.yaml")];
  folders.push("--extensions-dir", join(home, "extensions"));
  const env = { ...process.env, XDG_DATA_HOME: home, EXTENSIONS_GALLERY: "{}" };
  ["User", "Machine"].forEach((scope) => save(join(home, "data", scope), "settings.json", SETTINGS));
  execFileSync(join(checkout, "scripts/pack-extension.sh"), [join(home, "hunt.vsix")]);
  execFileSync(program, [...folders, "--install-extension", join(home, "hunt.vsix")], { env });
  const flags = ["--auth=none", "--disable-telemetry", "--disable-update-check", "--disable-workspace-trust"];
  const options = { env, detached: true, stdio: ["ignore", "pipe", "inherit"] };
  const server = spawn(program, [...folders, ...flags, "--bind-addr=127.0.0.1:0"], options);
  const end = () => process.kill(-server.pid) && once(server, "exit");
  for await (const line of createInterface({ input: server.stdout })) {
    const [address] = line.match(/http:\/\/127\.0\.0\.1:[1-9]\d*/) ?? [];
    if (address) {
      server.stdout.resume();
      return { address, end };
    }
  }
  throw new Error("code-server has ended");
}

async function debug(page) {
  const picture = async (name) => {
    if (process.env.SCREENSHOTS) {
      await page.waitForTimeout(2000);
      await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
    }
  };
  const focusedAt = (line) => page.locator(".debug-call-stack .monaco-list-row.selected", { hasText: `demo.c${line}:` });
  await page.locator(".explorer-folders-view").getByText("demo.c").click();
  await page.locator(".view-lines").getByText("close_log").first().waitFor();
  // Until the extensions are known, F5 only opens this view.
  await page.keyboard.press("Control+Shift+D");
  await page.locator(".start-debug-action-item").getByText("Record with hunt").first().waitFor({ state: "attached" });
  await page.keyboard.press("F5");
  await focusedAt(CRASH_LINE).waitFor();
  await page.locator(".repl").getByText("The cause is an overflow").waitFor();
  await picture("crash");

  await page.locator(".debug-toolbar .codicon-debug-reverse-continue").click();
  await focusedAt(BAD_LINE).waitFor();
  assert.match(await page.locator(".exception-widget").innerText(), /past the end of a 400-byte block/);
  await page.locator(".debug-variables").getByText("block 1").waitFor();
  await picture("cause");

  await page.locator(".debug-toolbar .codicon-debug-step-back").click();
  await focusedAt(26).waitFor();
  await page.locator(".repl-input-wrapper").click();
  await page.keyboard.type("select kind || ' on line ' || line as found from findings");
  await page.keyboard.press("Enter");
  await page.locator(".repl").getByText(`overflow on line ${BAD_LINE}`).waitFor();
  await picture("console");
}

test("F5 and Reverse Continue land on the bad line", { timeout: 300_000 }, async (t) => {
  const home = scratch(t);
  const folder = join(home, "demo");
  const launch = { type: "hunt", request: "launch", name: "Record with hunt", program: "${workspaceFolder}/demo" };
  save(join(folder, ".vscode"), "launch.json", { version: "0.2.0", configurations: [launch] });
  buildDemo(folder);
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  const server = await serve(home);
  try {
    const browser = await chromium.launch({ executablePath, args: QUIET });
    const page = await browser.newPage({ viewport: { width: 1280, height: 760 } });
    try {
      page.setDefaultTimeout(60_000);
      await page.route((url) => url.protocol.startsWith("http") && url.hostname !== "127.0.0.1", (route) => route.abort());
      await page.goto(`${server.address}/?folder=${folder}`);
      await debug(page);
    } finally {
      if (process.env.SCREENSHOTS) {
        await page.screenshot({ path: join(process.env.SCREENSHOTS, "last.png") });
      }
      await browser.close();
    }
  } finally {
    await server.end();
  }
});
