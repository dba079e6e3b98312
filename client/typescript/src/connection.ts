/**
 * Connections to the daemon. Each carries one request at a time, so a slow reader stalls only its own command, and
 * closing a connection is a sure way to cancel that command.
 */

import { Buffer } from "node:buffer";
import type { Socket } from "node:net";

import { dial } from "./discovery.js";
import { DaemonConnectionError, errorFromWire } from "./errors.js";
import type { Json } from "./wire.js";

const MAX_IDLE_CONNECTIONS = 2;
const NEWLINE = 0x0a;

export function resultOf(reply: Json): Json {
  if (reply.error) throw errorFromWire(reply.error as Json);
  return reply.result as Json;
}

export class Connection {
  readonly #socket: Socket;
  #partial: Buffer[] = [];
  #lines: Buffer[] = [];
  #wake: (() => void) | undefined;
  #closed = false;
  /** A request has been sent, and its reply has not been read. */
  awaiting = false;

  constructor(socket: Socket) {
    this.#socket = socket;
    socket.on("data", (data) => {
      this.#take(data);
    });
    socket.on("error", () => undefined); // "close" follows.
    socket.on("close", () => {
      this.#closed = true;
      this.#wake?.();
    });
  }

  #take(data: Buffer): void {
    for (let end; (end = data.indexOf(NEWLINE)) >= 0; data = data.subarray(end + 1)) {
      this.#lines.push(Buffer.concat([...this.#partial, data.subarray(0, end)]));
      this.#partial = [];
    }
    if (data.length > 0) this.#partial.push(data);
    if (this.#lines.length > 0) {
      this.#socket.pause(); // Until they are read: the daemon then holds the command back.
      this.#wake?.();
    }
  }

  send(method: string, params: Json): void {
    const line = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }) + "\n";
    this.awaiting = true;
    this.#socket.write(line);
  }

  /** The next notification, or the reply. Aborting closes the connection. */
  async receive(signal?: AbortSignal): Promise<Json> {
    const abort = () => {
      this.close();
    };
    signal?.addEventListener("abort", abort);
    try {
      for (;;) {
        signal?.throwIfAborted();
        const line = this.#lines.shift();
        if (line) return this.#parse(line);
        if (this.#closed) {
          const hint = "pending changes are kept; the next call connects again";
          throw new DaemonConnectionError("the daemon closed the connection before it replied", { hint });
        }
        this.#socket.resume();
        await new Promise<void>((resolve) => (this.#wake = resolve));
      }
    } finally {
      signal?.removeEventListener("abort", abort);
    }
  }

  #parse(line: Buffer): Json {
    const message = JSON.parse(line.toString()) as Json;
    this.awaiting = "method" in message;
    return message;
  }

  async call(method: string, params: Json, signal?: AbortSignal): Promise<Json> {
    signal?.throwIfAborted();
    this.send(method, params);
    for (;;) {
      const message = await this.receive(signal);
      if (!("method" in message)) return resultOf(message);
    }
  }

  get reusable(): boolean {
    return !this.awaiting && this.#lines.length === 0 && this.#socket.readyState === "open";
  }

  /** An idle connection listens for the daemon hanging up, and does not keep the program alive. */
  set idle(idle: boolean) {
    if (idle) this.#socket.resume().unref();
    else this.#socket.ref();
  }

  close(): void {
    this.#socket.destroy();
  }
}

/** Lends connections, and opens one when none is idle. */
export class Pool {
  readonly #idle: Connection[] = [];

  constructor(private readonly path: string | undefined) {}

  async acquire(signal?: AbortSignal): Promise<Connection> {
    signal?.throwIfAborted();
    for (let connection; (connection = this.#idle.pop()); ) {
      if (connection.reusable) {
        connection.idle = false;
        return connection;
      }
      connection.close();
    }
    return new Connection(await dial(this.path));
  }

  release(connection: Connection): void {
    if (this.#idle.length < MAX_IDLE_CONNECTIONS && connection.reusable) {
      connection.idle = true;
      this.#idle.push(connection);
    } else {
      connection.close();
    }
  }

  async call(method: string, params: Json, signal?: AbortSignal): Promise<Json> {
    const connection = await this.acquire(signal);
    try {
      return await connection.call(method, params, signal);
    } finally {
      this.release(connection);
    }
  }

  async pages(method: string, params: Json, signal?: AbortSignal): Promise<[Json, ...Json[]]> {
    let page = await this.call(method, params, signal);
    const pages: [Json, ...Json[]] = [page];
    while (page.next_cursor) {
      page = await this.call(method, { ...params, cursor: page.next_cursor }, signal);
      pages.push(page);
    }
    return pages;
  }

  async items(method: string, params: Json, key: string, signal?: AbortSignal): Promise<Json[]> {
    return (await this.pages(method, params, signal)).flatMap((page) => page[key] as Json[]);
  }

  close(): void {
    for (const connection of this.#idle.splice(0)) connection.close();
  }
}
