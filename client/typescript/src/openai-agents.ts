/**
 * The shell of the OpenAI Agents SDK's shell tool.
 *
 *     new Agent({ name: "coder", tools: [shellTool({ shell: new SandboxdShell("my-project") })] })
 */

import type { Shell as AgentShell, ShellAction, ShellOutputResult, ShellResult } from "@openai/agents";

import { Client } from "./client.js";
import { type Abortable, absolute, refuseUnknown } from "./options.js";
import type { Run } from "./results.js";
import type { Shell } from "./shell.js";
import { getBytes } from "./wire.js";
import type { Workspace } from "./workspace.js";

const MIN_OUTPUT_BYTES = 1024;
const MAX_OUTPUT_BYTES = 1 << 20;

/** One stream, with a line that marks the gap if it was truncated. */
function outputText(run: Run, stream: "stdout" | "stderr"): string {
  const gap = run.raw[`${stream}_omitted`] as { offset: number; bytes: number } | undefined;
  if (!gap) return run[stream];
  const data = getBytes(run.raw, stream);
  const [head, tail] = [data.toString("utf8", 0, gap.offset), data.toString("utf8", gap.offset)];
  return `${head}\n[... ${gap.bytes} bytes omitted ...]\n${tail}`;
}

/** Stderr, and then what the sandbox did, which a model could not tell from the command's own output. */
function errorText(run: Run): string {
  const notes = run.denials.map((denial) => `refused ${denial.target}: ${denial.reason}`);
  if (run.restarted) notes.push("the shell was restarted, so earlier variables and functions are gone");
  if (run.status !== "exited") notes.push(`the command ${run.outcome}`);
  const stderr = outputText(run, "stderr");
  const separator = notes.length > 0 && stderr && !stderr.endsWith("\n") ? "\n" : "";
  return stderr + separator + notes.map((note) => `[sandbox: ${note}]\n`).join("");
}

export interface SandboxdShellOptions extends Abortable {
  /** The most time that a command gets, whatever the model asks for. The default is 600,000. */
  timeoutMs?: number;
}

/** Runs the model's commands in a workspace, in a persistent shell, or in a directory's "default" workspace. */
export class SandboxdShell implements AgentShell {
  #target: string | Workspace | Shell;
  readonly #timeoutMs: number;
  readonly #signal: AbortSignal | undefined;

  constructor(target: string | Workspace | Shell, { timeoutMs = 600_000, signal, ...rest }: SandboxdShellOptions = {}) {
    refuseUnknown(rest);
    if (!(timeoutMs > 0)) throw new RangeError("timeoutMs must be positive");
    this.#target = typeof target === "string" ? absolute(target) : target;
    this.#timeoutMs = timeoutMs;
    this.#signal = signal;
  }

  async run({ commands, timeoutMs: asked = 0, maxOutputLength }: ShellAction): Promise<ShellResult> {
    const target = typeof this.#target === "string" ? await new Client().workspace(this.#target) : this.#target;
    this.#target = target;
    const timeoutMs = asked > 0 ? Math.min(asked, this.#timeoutMs) : this.#timeoutMs;
    // Half for each stream. The daemon cuts the middle, so the errors at the tail stay.
    const half = Math.floor((maxOutputLength || MAX_OUTPUT_BYTES) / 2);
    const maxOutputBytes = Math.min(Math.max(half, MIN_OUTPUT_BYTES), MAX_OUTPUT_BYTES);

    const output: ShellOutputResult[] = [];
    for (const command of commands) {
      const run = await target.run(command, { timeoutMs, maxOutputBytes, signal: this.#signal });
      const timedOut = run.status === "timed_out";
      output.push({
        stdout: outputText(run, "stdout"),
        stderr: errorText(run),
        outcome: timedOut ? { type: "timeout" } : { type: "exit", exitCode: run.returnCode },
      });
      if (timedOut) break;
    }
    return { output, maxOutputLength };
  }
}
