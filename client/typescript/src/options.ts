/** The options that several methods share, and their form on the wire. */

import { isAbsolute } from "node:path";
import process from "node:process";

import { type Bytes, type Json, putBytes, putList } from "./wire.js";

/** A script for bash, or a program and its arguments. */
export type Command = string | readonly Bytes[];
/** A preset's name, or a policy object with the keys of the protocol. */
export type Policy = string | Json;
export type Variables = Readonly<Record<string, string | undefined>>;

export interface Abortable {
  /** Aborting rejects the call with the signal's reason, and ends the command if there is one. */
  signal?: AbortSignal;
}

/** What a local process would inherit from its parent. */
export interface Attributes {
  /** The default is 0o022. */
  umask?: number;
  /** The daemon's own niceness holds if that is higher. */
  nice?: number;
  /** By the names of getrlimit(2), such as "nofile". Null is no limit. */
  rlimits?: Readonly<Record<string, { soft?: number | null; hard?: number | null }>>;
}

/** What every command takes, in a shell or not. */
export interface CommandOptions extends Abortable {
  /** The default is 600,000; 0 is no limit. */
  timeoutMs?: number;
  /** For each stream. The default is 1 MiB; past it the head and the tail are kept. */
  maxOutputBytes?: number;
  /** Keeps the input open for `Process.write`. */
  openStdin?: boolean;
  /** Both streams arrive as `stdout`, in the order in which they were written. */
  mergeStderr?: boolean;
  /** Stored with the run. */
  metadata?: Json;
}

/** What a command takes outside a shell. */
export interface RunOptions extends CommandOptions, Attributes {
  /** Relative to the source, or absolute as the command sees it. */
  cwd?: Bytes;
  /** Set as they are, whatever the policy lets through from the inherited environment. */
  env?: Variables;
  /** Hosts that this one run may reach. */
  allowNet?: readonly string[];
  /** With `jobControl`, Ctrl-Z suspends the command: see `Process.waitStopped`. */
  tty?: { rows: number; cols: number; jobControl?: boolean };
  /** `denials` also names the masked and hidden paths that the command looks for. Calls on paths are slower. */
  trace?: boolean;
  /** A reason. Waits for `sbxctl approve`, then runs once, unconfined, in the source itself. */
  escalate?: string;
}

export interface ExplainOptions extends Abortable {
  /** Variables are not stored, so give the run's again. */
  env?: Variables;
  /** The limit on the replay. The default is in proportion to how long the run took. */
  timeoutMs?: number;
}

export interface Input {
  stdin?: Bytes;
}

/** Globs with gitignore rules. */
export interface Selection extends Abortable {
  include?: string | readonly Bytes[];
  exclude?: string | readonly Bytes[];
  /** Each must match some change, or `NotFoundError` is thrown before anything is done. They select nothing. */
  require?: string | readonly Bytes[];
  /** With false, leaves out what git ignores on the host. */
  ignored?: boolean;
}

export interface Environment {
  /** Set as they are for every command. */
  env?: Variables;
  /** Commands get what the policy lets through of these. The default is `process.env`. */
  inheritEnv?: Variables;
}

export interface Confinement {
  policy?: Policy;
  mode?: string;
  backend?: string;
}

/** @internal Takes what is left of an options object. A typo must never weaken a sandbox. */
export function refuseUnknown(rest: object): void {
  const [key] = Object.keys(rest);
  if (key !== undefined) throw new TypeError(`unknown option "${key}"`);
}

/** @internal Not `path.resolve`, which gets "link/.." wrong. The daemon resolves the rest. */
export function absolute(path: string): string {
  return isAbsolute(path) ? path : `${process.cwd()}/${path}`;
}

/** @internal */
export function environmentParams(environment: Environment, extra?: Variables): Json {
  return { inherit_env: environment.inheritEnv ?? process.env, env: { ...environment.env, ...extra } };
}

/** @internal */
export function selectionParams({ include, exclude, require, ignored, ...rest }: Omit<Selection, "signal">): Json {
  refuseUnknown(rest);
  // On the wire no globs means everything, which is the opposite of what an empty selection asks for.
  if (include?.length === 0) throw new TypeError("include is empty: leave it out to select everything");
  const put = (key: string, globs: Selection["include"]): Json =>
    globs?.length ? putList(key, typeof globs === "string" ? [globs] : globs) : {};
  return { ...put("include", include), ...put("exclude", exclude), ...put("require", require), ignored };
}

/** @internal */
export function commandParams(command: Command, options: Omit<CommandOptions, "signal">): Json {
  const { timeoutMs, maxOutputBytes, openStdin, mergeStderr, metadata, ...rest } = options;
  refuseUnknown(rest);
  return {
    ...(typeof command === "string" ? { command } : putList("argv", command)),
    timeout_ms: timeoutMs === undefined ? undefined : Math.ceil(timeoutMs),
    max_output_bytes: maxOutputBytes,
    open_stdin: openStdin,
    merge_stderr: mergeStderr,
    metadata,
  };
}

/** @internal */
export function executeParams(command: Command, options: Omit<RunOptions, "signal">, environment: Environment): Json {
  const { cwd, env, allowNet, tty, trace, umask, nice, rlimits, escalate, ...rest } = options;
  const { jobControl, ...size } = tty ?? {};
  return {
    ...commandParams(command, rest),
    ...putBytes("cwd", cwd),
    ...environmentParams(environment, env),
    allow_net: allowNet,
    tty: tty && { ...size, job_control: jobControl },
    trace,
    umask,
    nice,
    rlimits,
    escalate,
  };
}

/** @internal */
export function explainParams(run: string, options: Omit<ExplainOptions, "signal">, environment: Environment): Json {
  const { env, timeoutMs, ...rest } = options;
  refuseUnknown(rest);
  return { run, ...environmentParams(environment, env), timeout_ms: timeoutMs && Math.ceil(timeoutMs) };
}
