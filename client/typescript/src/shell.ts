import type { Pool } from "./connection.js";
import { DaemonConnectionError, ignoring, NotFoundError } from "./errors.js";
import { Handle } from "./handle.js";
import { type CommandOptions, commandParams, type Input } from "./options.js";
import { type Process, runToEnd, startStreamed } from "./process.js";
import type { Run } from "./results.js";

/** A confined shell whose directory, variables and functions carry over. Closing it ends its background jobs. */
export class Shell extends Handle {
  readonly id: string;
  readonly #pool: Pool;

  /** @internal */
  constructor(pool: Pool, owner: Handle, id: string) {
    super(owner);
    this.#pool = pool;
    this.id = id;
  }

  /** Runs a command to its end. A timeout or an abort ends the command and keeps the shell. */
  async run(command: string, { stdin, signal, ...options }: CommandOptions & Input = {}): Promise<Run> {
    return runToEnd(this.#pool, "shell.exec", { shell: this.id, ...commandParams(command, options) }, stdin, signal);
  }

  /** Starts a command and streams its output. Closing the process cancels it. */
  async start(command: string, { signal, ...options }: CommandOptions = {}): Promise<Process> {
    const params = { shell: this.id, ...commandParams(command, options) };
    return startStreamed(this.#pool, this, "shell.exec", params, signal);
  }

  /** @internal The shell may have expired, or ended with its workspace or its daemon. */
  protected end(): Promise<void> {
    return ignoring(this.#pool.call("shell.close", { shell: this.id }), NotFoundError, DaemonConnectionError);
  }
}
