/** Finds the daemon, or starts the user's own, by the same rules and with the same files as sbxctl. */

import { Buffer } from "node:buffer";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { connect as connectTo, type Socket } from "node:net";
import { homedir } from "node:os";
import { dirname, isAbsolute, join } from "node:path";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";

import { DaemonConnectionError } from "./errors.js";

export const system = { socket: "/run/sandboxd/sandboxd.sock" };

const SUN_PATH_BYTES = 107;
const O_PATH = 0o10000000;
const EX_TEMPFAIL = 75;
const START_MS = 60_000; // The recovery of a large apply comes before the socket.
const HANDOVER_MS = 10_000;
const LOG_ROTATE_BYTES = 1 << 20;
const SERVICE_VARIABLE = /^(LISTEN_|WATCHDOG_|NOTIFY_SOCKET$|JOURNAL_STREAM$)/;

function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

async function connect(path: string): Promise<Socket> {
  const detour = Buffer.byteLength(path) > SUN_PATH_BYTES ? fs.openSync(path, O_PATH) : undefined;
  try {
    for (const deadline = Date.now() + START_MS; ; ) {
      const socket = connectTo({ path: detour === undefined ? path : `/proc/self/fd/${detour}` });
      try {
        await once(socket, "connect");
        return socket;
      } catch (error) {
        // A full backlog makes a blocking connect wait, and this one fail.
        if ((error as NodeJS.ErrnoException).code !== "EAGAIN" || Date.now() > deadline) throw error;
        await sleep(5);
      }
    }
  } finally {
    if (detour !== undefined) fs.closeSync(detour);
  }
}

/** A daemon that exits from idleness drops the clients of its last moment. One that has answered stays. */
function answers(socket: Socket): Promise<boolean> {
  return new Promise((resolve) => {
    const onData = (data: Buffer) => {
      if (!data.includes("\n")) return;
      socket.off("data", onData);
      resolve(true);
    };
    socket.on("data", onData);
    socket.on("error", () => undefined); // "close" follows.
    socket.on("close", () => {
      resolve(false);
    });
    socket.write('{"jsonrpc":"2.0","id":0,"method":"daemon.info"}\n');
  });
}

function isOurs(path: string): boolean {
  return attempt(() => fs.statSync(path).uid === process.geteuid?.()) ?? false;
}

/** A request carries the whole environment, so it goes to nobody else's socket. */
async function connectOwn(path: string): Promise<Socket | undefined> {
  const socket = isOurs(path) ? await connect(path).catch(() => undefined) : undefined;
  return socket && (await answers(socket)) ? socket : undefined;
}

function xdg(variable: string, underHome: string): string {
  const value = process.env[variable] ?? "";
  return join(isAbsolute(value) ? value : join(homedir(), underHome), "sandboxd");
}

/** After su, and in containers, the variable often names another user's directory or one that cannot exist. */
function runtimeDirectory(): string | undefined {
  const path = process.env.XDG_RUNTIME_DIR ?? "";
  if (!isAbsolute(path)) return undefined;
  attempt(() => {
    fs.mkdirSync(path, 0o700);
  });
  return isOurs(path) ? join(path, "sandboxd") : undefined;
}

function findProgram(): string {
  const directories = [...(process.env.PATH ?? "").split(":"), dirname(process.execPath), "/usr/local/bin", "/usr/bin"];
  // A relative directory would find a program of the project that is about to be confined.
  for (const directory of directories.filter(isAbsolute)) {
    const program = join(directory, "sandboxd");
    const status = attempt(() => fs.statSync(program));
    if (status?.isFile() && status.mode & 0o111) return program;
  }
  const hint = "install sandboxd, or name a running daemon's socket in SANDBOXD_SOCKET";
  throw new DaemonConnectionError("cannot start the daemon: sandboxd is not on PATH", { hint });
}

/** Its lock on its state keeps it single. start.lock holds the last socket, for a client with another XDG_RUNTIME_DIR. */
class UserDaemon {
  readonly #state = xdg("XDG_STATE_HOME", ".local/state");
  readonly #socket = join(runtimeDirectory() ?? this.#state, "sandboxd.sock");
  readonly #record = join(this.#state, "start.lock");
  readonly #log = join(this.#state, "sandboxd.log");

  async connect(): Promise<Socket | undefined> {
    const socket = await connectOwn(this.#socket);
    const recorded = socket ? undefined : attempt(() => fs.readFileSync(this.#record, "utf8"));
    return recorded ? connectOwn(recorded) : socket;
  }

  async start(): Promise<Socket> {
    const program = findProgram();
    fs.mkdirSync(this.#state, { recursive: true, mode: 0o700 });
    for (const began = Date.now(); ; ) {
      const [daemon, logOffset] = await this.#spawn(program);
      for (let ended = false; !ended && Date.now() < began + START_MS; ) {
        await sleep(2);
        ended = (daemon.exitCode ?? daemon.signalCode) !== null;
        const socket = await this.connect();
        if (!socket) continue;
        if (!ended) fs.writeFileSync(this.#record, this.#socket, { mode: 0o600 });
        return socket;
      }
      // Either another daemon is on its way in or out, or the new one was idle before we reached it.
      const passing = daemon.exitCode === 0 || daemon.exitCode === EX_TEMPFAIL;
      if (!passing || Date.now() > began + HANDOVER_MS) throw this.#failure(daemon, logOffset);
      await sleep(100);
    }
  }

  async #spawn(program: string): Promise<[ChildProcess, number]> {
    const config = join(xdg("XDG_CONFIG_HOME", ".config"), "sandboxd.conf");
    const args = ["--socket", this.#socket, "--state-dir", this.#state];
    args.push("--idle-exit", process.env.SANDBOXD_IDLE_EXIT || "10m");
    if (fs.existsSync(config)) args.push("--config", config);
    const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !SERVICE_VARIABLE.test(name)));
    attempt(() => {
      if (fs.statSync(this.#log).size > LOG_ROTATE_BYTES) fs.renameSync(this.#log, `${this.#log}.1`);
    });
    const log = fs.openSync(this.#log, "a", 0o600);
    try {
      const offset = fs.fstatSync(log).size;
      const daemon = spawn(program, args, { env, cwd: "/", detached: true, stdio: ["ignore", log, log] });
      await once(daemon, "spawn");
      daemon.unref();
      return [daemon, offset];
    } finally {
      fs.closeSync(log);
    }
  }

  #failure(daemon: ChildProcess, logOffset: number): DaemonConnectionError {
    const status = daemon.exitCode ?? daemon.signalCode;
    const what = status === null ? `did not answer within ${START_MS / 1000} seconds` : `ended with status ${status}`;
    const lastWords = fs.readFileSync(this.#log).subarray(logOffset).subarray(-700).toString();
    const message = `cannot start the daemon: ${daemon.spawnfile} ${what}\n${lastWords}`.trim();
    return new DaemonConnectionError(message, { hint: `its log is ${this.#log}` });
  }
}

/** The start in progress, so that many calls at once start one daemon. */
let starting: Promise<Socket> | undefined;

async function reachUserDaemon(): Promise<Socket> {
  const daemon = new UserDaemon();
  for (;;) {
    const socket = await daemon.connect();
    if (socket) return socket;
    if (!starting) return (starting = daemon.start().finally(() => (starting = undefined)));
    await starting;
  }
}

/** A connected socket. One that was named is never started. */
export async function dial(named: string | undefined): Promise<Socket> {
  const path = named ?? process.env.SANDBOXD_SOCKET;
  try {
    return await (path ? connect(path) : connect(system.socket).catch(reachUserDaemon));
  } catch (error) {
    if (error instanceof DaemonConnectionError) throw error;
    const [what, hint] = path
      ? [`connect to ${path}`, "start the daemon, or name no socket to have one started on demand"]
      : ["start the daemon", "set XDG_STATE_HOME to a directory that you can write"];
    throw new DaemonConnectionError(`cannot ${what}: ${(error as Error).message}`, { hint });
  }
}
