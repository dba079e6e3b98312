import { Buffer } from "node:buffer";

import type { Pool } from "./connection.js";
import { BusyError, ignoring, NotFoundError } from "./errors.js";
import { Handle } from "./handle.js";
import {
  type Abortable,
  absolute,
  type Attributes,
  type Command,
  type Environment,
  environmentParams,
  executeParams,
  type ExplainOptions,
  explainParams,
  type Input,
  type Policy,
  refuseUnknown,
  type RunOptions,
  type Selection,
  selectionParams,
  type Variables,
} from "./options.js";
import { Process, runToEnd, startStreamed } from "./process.js";
import {
  type Applied,
  changeOf,
  type Changes,
  type Denial,
  type Diff,
  type Explanation,
  type FileInfo,
  fileInfoOf,
  type ProcessInfo,
  refChangeOf,
  type Reverted,
  type Run,
  type Step,
  stepOf,
  type Summary,
  summaryOf,
} from "./results.js";
import { Shell } from "./shell.js";
import { type Bytes, CHUNK_BYTES, chunks, getBytes, type Json, putBytes, toBuffer } from "./wire.js";

export interface ApplyOptions extends Selection {
  /** Refuse unless the changes are still those that had this revision. */
  revision?: string;
  dryRun?: boolean;
  /** Also write changes that could run on the host later. */
  allowSensitive?: boolean;
  /** Apply although a power cut may have cut some changes short. Conflicts still stop it. */
  acceptUnsynced?: boolean;
  /** Take the workspace's side in a conflict. */
  force?: boolean;
  /** Put the workspace's commits, then its uncommitted work, on this new branch. The host's checkout stays. */
  branch?: string;
  /** With `branch`, for the commit of the uncommitted work. */
  message?: string;
  /** Only these hunks of edited text files. They count from 0 in the file's part of the diff that had `revision`. */
  hunks?: readonly { path: Bytes; numbers: readonly number[] }[];
}

/** A part of the history, in place of what is pending. */
export interface Span {
  /** What one run or step did. "last" is the newest run. */
  run?: string;
  /** A point: a checkpoint, the state after a step or a run, or another workspace of the source. */
  from?: string;
  /** Another point. The default is the present. */
  to?: string;
}

export interface DiscardOptions extends Omit<Selection, "ignored"> {
  /** Refuse unless the changes are still those that had this revision. */
  revision?: string;
  /** Do `stop` first. */
  force?: boolean;
}

export interface Disposal {
  /** What closing does. There is no "apply", because a disposer cannot tell whether its block failed. */
  onExit?: "keep" | "discard";
}

/** @internal */
export function discardsOnExit(onExit: string | undefined): boolean {
  if (onExit === undefined || onExit === "keep" || onExit === "discard") return onExit === "discard";
  throw new TypeError(`onExit must be "keep" or "discard", not "${onExit}"`);
}

function warnOf(result: Json): Json {
  for (const warning of (result.warnings ?? []) as string[]) process.emitWarning(warning);
  return result;
}

/**
 * A project with a layer of pending changes over it. The project itself changes only by `apply` and `undo`.
 *
 * Closing it ends the shells and streamed commands that it started, and then does what its `onExit` says.
 * Paths are relative to the source, or absolute as a command sees them.
 */
export class Workspace extends Handle {
  readonly id: string;
  /** The project's directory, which is also its path inside the sandbox. */
  readonly source: string;
  /** Null for a workspace made with `new`. */
  readonly name: string | null;
  readonly #pool: Pool;
  readonly #client: Handle;
  readonly #environment: Environment;
  readonly #discards: boolean;

  /** @internal */
  constructor(pool: Pool, client: Handle, record: Json, environment: Environment, discards: boolean) {
    super(client);
    this.#pool = pool;
    this.#client = client;
    this.#environment = environment;
    this.#discards = discards;
    this.id = record.workspace as string;
    this.source = record.source as string;
    this.name = record.name as string | null;
  }

  #call(method: string, params: Json = {}, signal?: AbortSignal): Promise<Json> {
    return this.#pool.call(method, { workspace: this.id, ...params }, signal);
  }

  #executeParams(command: Command, options: RunOptions): Json {
    return { workspace: this.id, ...executeParams(command, options, this.#environment) };
  }

  /** Runs a script or an argument list to its end. */
  async run(command: Command, { stdin, signal, ...options }: RunOptions & Input = {}): Promise<Run> {
    return runToEnd(this.#pool, "execute", this.#executeParams(command, options), stdin, signal);
  }

  /**
   * Starts a command and streams all of its output, so it stalls while nobody reads. Closing it cancels it.
   *
   * With `detach` it never stalls and outlives this client, only capped output is kept for reading, and `signal`
   * aborts the reading and not the command.
   */
  async start(
    command: Command,
    { detach, signal, ...options }: RunOptions & { detach?: boolean } = {},
  ): Promise<Process> {
    const params = this.#executeParams(command, options);
    if (!detach) return startStreamed(this.#pool, this, "execute", params, signal);
    signal?.throwIfAborted();
    const run = await this.#pool.call("execute", { ...params, detach });
    return new Process(this.#pool, this, run.run as string, signal);
  }

  /** Opens a persistent shell. */
  async shell(options: Attributes & { cwd?: Bytes; env?: Variables } = {}): Promise<Shell> {
    const { cwd, env, umask, nice, rlimits, ...rest } = options;
    refuseUnknown(rest);
    const params = { ...putBytes("cwd", cwd), ...environmentParams(this.#environment, env), umask, nice, rlimits };
    return new Shell(this.#pool, this, (await this.#call("shell.open", params)).shell as string);
  }

  /** As `Client.explain`, with this workspace's variables, and by default for its newest run. */
  async explain(run = "last", { signal, ...options }: ExplainOptions = {}): Promise<Explanation> {
    const params = {
      ...explainParams(run, options, this.#environment),
      workspace: run === "last" ? this.id : undefined,
    };
    return (await this.#pool.call("run.explain", params, signal)) as Json & Explanation;
  }

  /** Reads a file, or at most `length` bytes of it. */
  async readBytes(path: Bytes, options: Abortable & { offset?: number; length?: number } = {}): Promise<Uint8Array> {
    const { offset = 0, length = Infinity, signal, ...rest } = options;
    refuseUnknown(rest);
    const parts = [];
    for (let size = 0, eof = false; !eof; ) {
      const range = { offset: offset + size, length: Math.min(CHUNK_BYTES, length - size) };
      const part = await this.#call("file.read", { ...putBytes("path", path), ...range }, signal);
      const content = getBytes(part, "content");
      parts.push(content);
      size += content.length;
      eof = part.eof === true || size === length;
    }
    return Buffer.concat(parts);
  }

  /** Reads a file as UTF-8, with U+FFFD for bytes that are not. */
  async readText(path: Bytes, options: Abortable = {}): Promise<string> {
    return toBuffer(await this.readBytes(path, options)).toString();
  }

  /** Replaces a file, and makes its parents. Returns a denial if it is masked, so that apply will not carry it over. */
  async writeFile(path: Bytes, content: Bytes, options: Abortable & { mode?: number } = {}): Promise<Denial[]> {
    const { mode, signal, ...rest } = options;
    refuseUnknown(rest);
    const data = toBuffer(content);
    let denials: Denial[] = [];
    for (const [offset, chunk] of chunks(data)) {
      const last = offset + chunk.length === data.length; // A read-only mode must not stop the later chunks.
      const params = {
        ...putBytes("path", path),
        ...putBytes("content", chunk),
        offset: offset || undefined,
        mode: last ? mode?.toString(8).padStart(3, "0") : undefined,
      };
      const written = await this.#call("file.write", params, signal);
      if (denials.length === 0) denials = (written.denials ?? []) as Denial[];
    }
    return denials;
  }

  async listDir(path: Bytes = ".", { signal }: Abortable = {}): Promise<FileInfo[]> {
    const params = { workspace: this.id, ...putBytes("path", path) };
    return (await this.#pool.items("file.list", params, "entries", signal)).map(fileInfoOf);
  }

  async stat(path: Bytes): Promise<FileInfo> {
    return fileInfoOf(await this.#call("file.stat", putBytes("path", path)));
  }

  async remove(path: Bytes, { recursive }: { recursive?: boolean } = {}): Promise<void> {
    await this.#call("file.remove", { ...putBytes("path", path), recursive });
  }

  /** Everything that is pending against the source. */
  async changes({ signal, ...selection }: Selection = {}): Promise<Changes> {
    const params = { workspace: this.id, ...selectionParams(selection) };
    const pages = await this.#pool.pages("workspace.changes", params, signal);
    const changes = pages.flatMap((page) => page.changes as Json[]).map(changeOf);
    // The first page's revision makes apply refuse if anything moved while the others were read.
    const [first] = pages;
    return {
      changes,
      summary: summaryOf(first),
      revision: first.revision as string,
      refs: ((first.refs ?? []) as Json[]).map(refChangeOf),
      refCount: (first.ref_count ?? 0) as number,
      checkedOut: (first.checked_out ?? null) as string | null,
    };
  }

  /** The pending changes, or a part of the history, as a git-style patch. */
  async diff(options: Selection & Span & { maxLines?: number } = {}): Promise<Diff> {
    const { maxLines, run, from, to, signal, ...selection } = options;
    const params = { workspace: this.id, max_lines: maxLines, run, from, to, ...selectionParams(selection) };
    const pages = await this.#pool.pages("workspace.diff", params, signal);
    const data = Buffer.concat(pages.map((page) => getBytes(page, "patch")));
    const truncated = pages.some((page) => page.truncated);
    return { patch: data.toString(), data, truncated, revision: pages[0].revision as string };
  }

  /**
   * Writes pending changes to the source, all or nothing. Throws `ConflictError` where the host changed the same lines,
   * and `PolicyDeniedError` for sensitive changes. Aborting stops the waiting; the apply may still complete.
   */
  async apply(options: ApplyOptions = {}): Promise<Applied> {
    const { revision, dryRun, allowSensitive, acceptUnsynced, force, branch, message, hunks, signal, ...selection } =
      options;
    const params = {
      ...selectionParams(selection),
      revision,
      dry_run: dryRun,
      allow_sensitive: allowSensitive,
      accept_unsynced: acceptUnsynced,
      force,
      branch,
      message,
      hunks: hunks?.map(({ path, numbers }) => ({ ...putBytes("path", path), numbers })),
    };
    const result = await this.#call("workspace.apply", params, signal);
    const warnings = (result.warnings ?? []) as string[];
    const commit = (result.commit ?? null) as string | null;
    return { summary: summaryOf(result), merged: result.merged as string[], warnings, commit };
  }

  /** Settles the conflict at exactly this path inside the workspace: with one side, or both between markers. */
  async resolve(path: Bytes, take: "host" | "workspace" | "markers"): Promise<void> {
    warnOf(await this.#call("workspace.resolve", { ...putBytes("path", path), take }));
  }

  /** Drops pending changes. With no globs, removes the workspace. */
  async discard({ revision, force, signal, ...selection }: DiscardOptions = {}): Promise<Summary> {
    if (selection.include === undefined && selection.exclude?.length === 0) {
      throw new TypeError("exclude is empty: leave it out to remove the whole workspace");
    }
    const params = { ...selectionParams(selection), revision, force };
    return summaryOf(warnOf(await this.#call("workspace.discard", params, signal)));
  }

  /** Reverts the last apply. Emits a process warning if `redo` will not be able to take that back. */
  async undo({ force }: { force?: boolean } = {}): Promise<Summary> {
    return summaryOf(warnOf(await this.#call("workspace.undo", { force })));
  }

  /** Takes back the last undo. */
  async redo({ force }: { force?: boolean } = {}): Promise<Summary> {
    return summaryOf(await this.#call("workspace.redo", { force }));
  }

  /** Writes the changed files to a directory on the host, or with `original` what they were made from. */
  async export(directory: string, options: Selection & Span & { original?: boolean } = {}): Promise<Summary> {
    const { run, from, to, original, signal, ...selection } = options;
    const params = { directory: absolute(directory), run, from, to, original, ...selectionParams(selection) };
    return summaryOf(await this.#call("workspace.export", params, signal));
  }

  /** The steps, newest first; or those that changed what the glob `path` matches. */
  async history(path?: Bytes, { signal }: Abortable = {}): Promise<Step[]> {
    const params = { workspace: this.id, ...putBytes("path", path) };
    return (await this.#pool.items("workspace.history", params, "steps", signal)).map(stepOf);
  }

  /**
   * Takes back a step or a run, and keeps the later ones. Throws `ConflictError` if they changed the same lines, and
   * `LimitExceededError` for files that the history has not kept; `force` leaves those and does the rest.
   */
  async revert(step: string, { force }: { force?: boolean } = {}): Promise<Reverted> {
    const result = await this.#call("workspace.revert", { step, force });
    const warnings = (result.warnings ?? []) as string[];
    return { summary: summaryOf(result), step: result.step as string | null, warnings };
  }

  /** Names the present state, and returns the name. */
  async checkpoint(name?: string): Promise<string> {
    return (await this.#call("workspace.checkpoint", { checkpoint: name })).checkpoint as string;
  }

  /**
   * Returns to a checkpoint, or to the state after a step or a run. `force` is as for `revert`, and emits a process
   * warning for what it leaves.
   */
  async rollback(checkpoint: string, { force }: { force?: boolean } = {}): Promise<void> {
    const result = await this.#call("workspace.rollback", { checkpoint, force });
    if (force) warnOf(result);
  }

  /**
   * A new workspace that starts with this one's changes, or with those at a checkpoint, step or run. `keepHome` copies
   * the home and /tmp too, with their caches.
   */
  async fork(options: Disposal & { checkpoint?: string; name?: string; keepHome?: boolean } = {}): Promise<Workspace> {
    const { checkpoint, name, keepHome, onExit, ...rest } = options;
    refuseUnknown(rest);
    const discards = discardsOnExit(onExit);
    const record = await this.#call("workspace.fork", { checkpoint, name, keep_home: keepHome });
    return new Workspace(this.#pool, this.#client, record, this.#environment, discards);
  }

  /** What is alive in the workspace: the first 200. */
  async processes(): Promise<ProcessInfo[]> {
    return (await this.info()).processes as ProcessInfo[];
  }

  /** Ends every process of the workspace, and returns what was alive. Files stay, and shells stay usable. */
  async stop(): Promise<ProcessInfo[]> {
    return (await this.#call("workspace.stop")).processes as ProcessInfo[];
  }

  /**
   * Replaces the policy, for live processes too unless `live` is false. Returns the runs and shells that had to be
   * ended for it, each with its `processes` and the `key` that is tighter.
   */
  async setPolicy(policy: Policy, options: { live?: boolean } = {}): Promise<Json[]> {
    const result = await this.#call("workspace.set_policy", { ...options, policy });
    return (result.ended ?? []) as Json[];
  }

  /** As `setPolicy`, with the default policy, which the workspace follows from now on. */
  async resetPolicy(options: { live?: boolean } = {}): Promise<Json[]> {
    return (await this.#call("workspace.set_policy", { ...options, default_policy: true })).ended as Json[];
  }

  /** The result of `workspace.get`: mode, backend, policy, checkpoints, live runs. */
  info(): Promise<Json> {
    return this.#call("workspace.get");
  }

  /** @internal */
  protected async end(): Promise<void> {
    if (this.#discards) await ignoring(this.#removeWithRuns(), NotFoundError);
    else if (this.name === null) await ignoring(this.#removeIfEmpty(), NotFoundError, BusyError);
  }

  async #removeIfEmpty(): Promise<void> {
    if (!(await this.info()).pending) await this.discard();
  }

  async #removeWithRuns(): Promise<void> {
    try {
      await this.discard();
    } catch (error) {
      // The runs of a named workspace may be somebody else's.
      if (!(error instanceof BusyError) || this.name !== null) throw error;
      for (const live of error.runs) {
        const [method, key] = live.startsWith("s_")
          ? (["shell.close", "shell"] as const)
          : (["run.cancel", "run"] as const);
        await ignoring(this.#pool.call(method, { [key]: live }), NotFoundError);
      }
      await this.discard();
    }
  }
}
