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

/** What every command takes, in a shell or not. */
export interface CommandOptions extends Abortable {
  /** The default is 600,000; 0 is no limit. */
  timeoutMs?: number;
  /** For each stream. The default is 1 MiB; past it the head and the tail are kept. */
  maxOutputBytes?: number;
  /** Keeps the input open for `Process.write`. */
  openStdin?: boolean;
  /** Stored with the run. */
  metadata?: Json;
}

/** What a command takes outside a shell. */
export interface RunOptions extends CommandOptions {
  /** Relative to the source, or absolute as the command sees it. */
  cwd?: Bytes;
  /** Set as they are, whatever the policy lets through from the inherited environment. */
  env?: Variables;
  /** Hosts that this one run may reach. */
  allowNet?: readonly string[];
  tty?: { rows: number; cols: number };
  /** A reason. Waits for `sbxctl approve`, then runs once, unconfined, in the source itself. */
  escalate?: string;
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
  const { timeoutMs, maxOutputBytes, openStdin, metadata, ...rest } = options;
  refuseUnknown(rest);
  return {
    ...(typeof command === "string" ? { command } : putList("argv", command)),
    timeout_ms: timeoutMs === undefined ? undefined : Math.ceil(timeoutMs),
    max_output_bytes: maxOutputBytes,
    open_stdin: openStdin,
    metadata,
  };
}

/** @internal */
export function executeParams(command: Command, options: Omit<RunOptions, "signal">, environment: Environment): Json {
  const { cwd, env, allowNet, tty, escalate, ...rest } = options;
  return {
    ...commandParams(command, rest),
    ...putBytes("cwd", cwd),
    ...environmentParams(environment, env),
    allow_net: allowNet,
    tty,
    escalate,
  };
}
