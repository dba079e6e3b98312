/** Running a command: to its end, or as a handle on a live one. */

import { type Connection, type Pool, resultOf } from "./connection.js";
import { ConflictError, DaemonConnectionError, ignoring, SandboxError } from "./errors.js";
import { Handle } from "./handle.js";
import type { Abortable } from "./options.js";
import { type Output, outputOf, Run } from "./results.js";
import { type Bytes, CHUNK_BYTES, chunks, type Json, putBytes, toBuffer } from "./wire.js";

// A quick command takes one round trip. A slower one gives its id first, so that aborting can wait for its end.
const FIRST_REPLY_MS = 50;

async function writeInput(peer: Connection | Pool, run: string, data: Bytes, signal?: AbortSignal): Promise<void> {
  for (const [, chunk] of chunks(toBuffer(data))) {
    await peer.call("run.input", { run, ...putBytes("data", chunk) }, signal);
  }
}

/** @internal */
export async function runToEnd(pool: Pool, method: string, params: Json, stdin: Bytes = "", signal?: AbortSignal) {
  const data = toBuffer(stdin);
  const chunked = data.length > CHUNK_BYTES;
  const first = chunked ? { open_stdin: true } : putBytes("stdin", data.length > 0 ? data : undefined);
  const connection = await pool.acquire(signal);
  let live: string | undefined;
  try {
    const started = await connection.call(method, { ...params, ...first, yield_ms: FIRST_REPLY_MS }, signal);
    if (started.status !== "running") return new Run(started);
    const run = (live = started.run as string);
    if (chunked) {
      const close = () => connection.call("run.input", { run, eof: !params.open_stdin }, signal);
      await ignoring(writeInput(connection, run, data, signal).then(close), ConflictError); // It need not read it all.
    }
    return new Run(await connection.call("run.wait", { run }, signal));
  } catch (error) {
    if (live) {
      connection.close();
      if (!(error instanceof DaemonConnectionError))
        await ignoring(pool.call("run.cancel", { run: live }), SandboxError);
    }
    throw error;
  } finally {
    pool.release(connection);
  }
}

/** A live command. Iterating gives its output as it comes. Leaving a loop early leaves the command running. */
export class Process extends Handle implements AsyncIterable<Output> {
  /** The run's id. */
  readonly id: string;
  /** @internal */
  protected readonly pool: Pool;
  /** @internal */
  protected readonly abort: AbortSignal | undefined;
  /** @internal */
  protected readonly pending: Output[] = [];
  /** @internal */
  protected hasStopped = false;
  #result: Run | undefined;
  #cursor: unknown;
  #advancing: Promise<void> | undefined;
  #readers = 0;

  /** @internal */
  constructor(pool: Pool, owner: Handle, id: string, signal?: AbortSignal) {
    super(owner);
    this.pool = pool;
    this.id = id;
    this.abort = signal;
  }

  /** @internal Waits for more output or for the end. */
  protected async advance(): Promise<void> {
    const run = await this.#call("run.wait", { cursor: this.#cursor, until: "output" }, this.abort);
    this.#cursor = run.next_cursor;
    for (const stream of ["stdout", "stderr"] as const) {
      if (run[stream]) this.pending.push(outputOf(stream, run, stream));
    }
    if (run.status !== "running") this.finish(await this.#call("run.get", {}, this.abort));
  }

  /** @internal */
  protected finish(run: Json): void {
    this.#result = new Run(run);
    this.disown();
  }

  /** @internal A detached command goes on. */
  protected end(): Promise<void> {
    return Promise.resolve();
  }

  #call(method: string, params: Json, signal?: AbortSignal): Promise<Json> {
    return this.pool.call(method, { run: this.id, ...params }, signal);
  }

  /** One step at a time, shared by a loop and a `wait` that run side by side. */
  #step(): Promise<void> {
    return (this.#advancing ??= this.advance().finally(() => (this.#advancing = undefined)));
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Output, void, undefined> {
    this.#readers++;
    try {
      for (;;) {
        const output = this.pending.shift();
        if (output) yield output;
        else if (this.#result) return;
        else await this.#step();
      }
    } finally {
      this.#readers--;
    }
  }

  /** Returns the ended run with its capped output. Output that no loop is reading is skipped. */
  async wait(): Promise<Run> {
    while (!this.#result) {
      await this.#step();
      if (this.#readers === 0) this.pending.length = 0;
    }
    return this.#result;
  }

  /**
   * With `tty.jobControl`, and without `detach`: waits until Ctrl-Z has suspended the command, which `signal("CONT")`
   * resumes. False if it ends instead. Output is kept for iteration.
   */
  async waitStopped(): Promise<boolean> {
    while (!this.hasStopped && !this.#result) await this.#step();
    this.hasStopped = false;
    return !this.#result;
  }

  /** The run as it is now. */
  async poll(): Promise<Run> {
    return new Run(await this.#call("run.get", {}));
  }

  /** Writes to the input of a command that has `openStdin` or `tty`. Like a pipe, it waits for a reader. */
  write(data: Bytes, { signal }: Abortable = {}): Promise<void> {
    return writeInput(this.pool, this.id, data, signal);
  }

  async closeStdin(): Promise<void> {
    await this.#call("run.input", { eof: true });
  }

  /** Sends a signal, by number or by name. */
  async signal(signal: number | string): Promise<void> {
    await this.#call("run.signal", { signal });
  }

  async resize(rows: number, cols: number): Promise<void> {
    await this.#call("run.resize", { rows, cols });
  }

  /** Ends the whole process tree, and returns once it is gone. */
  async cancel(): Promise<Run> {
    return new Run(await this.#call("run.cancel", {}));
  }
}

/** A command that lives as long as its connection, which carries all of its output. */
class StreamedProcess extends Process {
  #connection: Connection | undefined;
  readonly #onAbort = () => void this.close().catch(() => undefined);

  constructor(pool: Pool, owner: Handle, id: string, connection: Connection, signal?: AbortSignal) {
    super(pool, owner, id, signal);
    this.#connection = connection;
    signal?.addEventListener("abort", this.#onAbort);
  }

  #takeConnection(): Connection | undefined {
    const connection = this.#connection;
    this.#connection = undefined;
    this.abort?.removeEventListener("abort", this.#onAbort);
    return connection;
  }

  protected override async advance(): Promise<void> {
    const connection = this.#connection;
    const message = await connection?.receive().catch((error: unknown) => {
      if (this.#connection) throw error;
    });
    if (!connection || !message || !this.#connection) {
      await this.close();
      this.abort?.throwIfAborted();
      this.finish(await this.pool.call("run.wait", { run: this.id }));
    } else if (message.method === "run.output") {
      const params = message.params as Json;
      this.pending.push(outputOf(params.stream as Output["stream"], params, "data"));
    } else if (message.method === "run.stopped") {
      this.hasStopped = true;
    } else if (!("method" in message)) {
      this.#takeConnection();
      this.pool.release(connection);
      this.finish(resultOf(message));
    }
  }

  protected override async end(): Promise<void> {
    const connection = this.#takeConnection();
    if (!connection) return;
    connection.close();
    await ignoring(this.cancel(), DaemonConnectionError);
  }
}

/** @internal */
export async function startStreamed(pool: Pool, owner: Handle, method: string, params: Json, signal?: AbortSignal) {
  const connection = await pool.acquire(signal);
  let message;
  try {
    signal?.throwIfAborted();
    connection.send(method, { ...params, stream: true });
    do message = await connection.receive(signal);
    while ("method" in message && message.method !== "run.started");
    signal?.throwIfAborted();
  } catch (error) {
    connection.close();
    throw error;
  }
  if ("method" in message) {
    return new StreamedProcess(pool, owner, (message.params as Json).run as string, connection, signal) as Process;
  }
  // It ended without starting: the policy refused the program, say.
  pool.release(connection);
  return new Process(pool, owner, resultOf(message).run as string, signal);
}
