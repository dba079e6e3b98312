import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe, test } from "node:test";

import { Agent, run, shellTool } from "@openai/agents";
import { SandboxdShell } from "sandboxd/openai-agents";

import { project, useDaemon } from "./daemon.js";
import { scriptedModel } from "./scripted.js";

/** What the model was told, for each action. */
async function shellOutputs(shell, ...actions) {
  const model = scriptedModel(...actions);
  const result = await run(new Agent({ name: "coder", model, tools: [shellTool({ shell })] }), "go");
  assert.equal(result.finalOutput, "done");
  return model.lastCall.request.input.filter((item) => item.type === "shell_call_output").map((item) => item.output);
}

describe("the OpenAI Agents adapter", () => {
  useDaemon();

  test("an agent edits a project for review", async (t) => {
    const { source, sbxctl } = await project(t, { "calc.sh": "echo $((2 - 2))\n" });
    const commands = ["sed -i s/-/+/ calc.sh", "sh calc.sh", "echo no >&2; exit 3"];
    const [outputs] = await shellOutputs(new SandboxdShell(source), { commands });
    const told = outputs.map(({ stdout, stderr, outcome }) => `${stdout}|${stderr}|${outcome.exitCode}`);
    assert.deepEqual(told, ["||0", "4\n||0", "|no\n|3"]);
    assert.equal(readFileSync(`${source}/calc.sh`, "utf8"), "echo $((2 - 2))\n");
    sbxctl("apply");
    assert.equal(readFileSync(`${source}/calc.sh`, "utf8"), "echo $((2 + 2))\n");
  });

  test("it keeps a shell, and bounds time and output", async (t) => {
    const { workspace } = await project(t);
    const [slow, kept, long] = await shellOutputs(
      new SandboxdShell(await workspace.shell(), { timeoutMs: 2000 }),
      { commands: ["A=kept", "sleep 60", "A=lost"], timeoutMs: 600_000 },
      { commands: ["echo $A"] },
      { commands: ["seq 100000"], maxOutputLength: 4000 },
    );
    assert.equal(slow.map(({ outcome }) => outcome.type).join(), "exit,timeout");
    assert.match(slow[1].stderr, /the command timed out/);
    assert.equal(kept[0].stdout, "kept\n");
    assert.match(long[0].stdout, /^1\n2\n.*bytes omitted.*\n100000\n$/s);
    assert.ok(long[0].stdout.length <= 4000);
  });
});
