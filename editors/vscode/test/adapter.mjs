// Drives `hunt dap` through the protocol's own test client. tests/editor/ has the finer points.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import { DebugClient } from "@vscode/debugadapter-testsupport";

import { BAD_LINE, buildDemo, CRASH_LINE, hunt, scratch } from "./demo.mjs";

test("a session goes from the abort back to the overflow, and on by line", { timeout: 120_000 }, async (t) => {
  const cwd = scratch(t);
  buildDemo(cwd);
  const client = new DebugClient(hunt, "dap", "hunt");
  client.defaultTimeout = 60_000;
  await client.start();
  t.after(() => client.stop());

  const after = async (request) => {
    const [{ body }] = await Promise.all([client.waitForEvent("stopped"), request]);
    const { stackFrames } = (await client.stackTraceRequest({ threadId: body.threadId })).body;
    const own = stackFrames.find((frame) => frame.source?.path === join(cwd, "demo.c"));
    return [body.reason, own.name, own.line];
  };
  const launched = Promise.all([client.configurationSequence(), client.launch({ program: "./demo", cwd })]);
  assert.deepEqual(await after(launched), ["exception", "close_log", CRASH_LINE]);

  const thread = { threadId: 1 };
  assert.match((await client.exceptionInfoRequest(thread)).body.description, /an overflow at demo.c:13/);
  assert.deepEqual(await after(client.reverseContinueRequest(thread)), ["exception", "sample", BAD_LINE]);
  assert.deepEqual(await after(client.stepBackRequest(thread)), ["step", "main", 26]);
  assert.deepEqual(await after(client.nextRequest(thread)), ["step", "main", 27]);
  assert.deepEqual(await after(client.stepInRequest(thread)), ["step", "sample", BAD_LINE]);

  const source = { path: join(cwd, "demo.c") };
  const { breakpoints } = (await client.setBreakpointsRequest({ source, breakpoints: [{ line: 25 }, { line: 1 }] })).body;
  assert.deepEqual(breakpoints.map((it) => it.verified), [true, false]);
  assert.deepEqual(await after(client.reverseContinueRequest(thread)), ["breakpoint", "main", 25]);
  await assert.rejects(client.send("rewind"), /no request `rewind`/);
});
