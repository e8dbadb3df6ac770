// What both tests debug: the program of `hunt demo`, built in a scratch folder.

import { execFileSync } from "node:child_process";
import { copyFileSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const checkout = fileURLToPath(new URL("../../..", import.meta.url));
export const hunt = resolve(checkout, process.env.HUNT ?? join(process.env.CARGO_TARGET_DIR ?? "target", "debug/hunt"));
export const [BAD_LINE, CRASH_LINE] = [13, 19];

export function scratch(test) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "hunt-editor-")));
  test.after(() => rmSync(folder, { recursive: true, force: true, maxRetries: 10 }));
  return folder;
}

export function buildDemo(folder) {
  copyFileSync(join(checkout, "src/demo.c"), join(folder, "demo.c"));
  execFileSync("cc", ["-g", "demo.c", "-o", "demo"], { cwd: folder });
}
