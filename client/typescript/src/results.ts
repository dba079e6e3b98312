/** What the daemon answers, as typed values. */

import { CommandError, errorFromWire, type SandboxError } from "./errors.js";
import { getBytes, type Json } from "./wire.js";

export type Status = "running" | "exited" | "signaled" | "timed_out" | "cancelled" | "limit_exceeded" | "lost";
export type FileKind = "file" | "directory" | "symlink" | "other";

export interface Summary {
  added: number;
  modified: number;
  deleted: number;
  renamed: number;
  total: number;
}

export interface Change {
  /** With U+FFFD for bytes that are not UTF-8; `pathData` is exact. */
  path: string;
  pathData: Uint8Array;
  op: "added" | "modified" | "deleted" | "renamed";
  kind: FileKind;
  oldPath: string | undefined;
  size: number | undefined;
  mode: number | undefined;
  /** It could run on the host later, so apply needs `allowSensitive`. */
  sensitive: boolean;
  /** The host's ignore rules match it, and git does not track it. */
  ignored: boolean;
  /** Why apply would refuse it. */
  conflict: string | undefined;
  /** The directory outside the source that holds it. */
  root: string | undefined;
}

/** A live process of a workspace. */
export interface ProcessInfo {
  /** As the commands of its run or shell see it. */
  pid: number;
  /** The beginning of its arguments, joined by spaces. */
  command: string;
  /** The id of the run that started it, which may have ended; or else that of the shell. */
  run?: string;
  shell?: string;
}

export interface Commit {
  id: string;
  subject: string;
}

/** A branch, tag or other ref that the changes move. A detached HEAD is "HEAD"; all stashes are one "refs/stash". */
export interface RefChange {
  ref: string;
  op: "created" | "advanced" | "rewritten" | "deleted";
  old: string | null;
  new: string | null;
  /** The newest 20 of those that no ref had. */
  commits: Commit[];
  commitCount: number;
  /** The newest 20 of those that it had, and no ref has any more. */
  dropped: Commit[];
  droppedCount: number;
  /** Apply needs `allowSensitive`: it is rewritten or deleted, or its commits change `sensitivePaths`. */
  sensitive: boolean;
  sensitivePaths: string[];
  /** Its git directory, unless that is the source's own. */
  gitDir: string | undefined;
}

/** Everything that is pending. Pass `revision` to `apply` to write only what was reviewed. */
export interface Changes {
  changes: Change[];
  summary: Summary;
  revision: string;
  /** What the changes in git directories mean: the first 1,000 of `refCount`, and further sensitive ones. */
  refs: RefChange[];
  refCount: number;
  /** The full name of the branch, or the id of the commit, that HEAD was moved to. */
  checkedOut: string | null;
}

export interface Diff {
  patch: string;
  /** The exact bytes, for `git apply`. */
  data: Uint8Array;
  truncated: boolean;
  revision: string;
}

export interface Applied {
  summary: Summary;
  /** The paths that were merged with edits made on the host. */
  merged: string[];
  warnings: string[];
  /** With `branch`, its tip. Null in a dry run, or if there was nothing to put on it. */
  commit: string | null;
}

/** One entry of a workspace's history. A long run has a step for each burst of writes. */
export interface Step {
  id: string;
  kind: "run" | "file" | "discard" | "rollback" | "revert" | "resolve" | "branch" | "merged";
  run: string | null;
  /** Milliseconds since the epoch. */
  atMs: number;
  summary: Summary;
  /** What the run or file call was. */
  commands: string[];
  /** What a step of another kind acted on. */
  subject: string | undefined;
}

export interface Reverted {
  summary: Summary;
  /** The step that the revert itself is; null if it changed nothing. */
  step: string | null;
  /** With `force`, the files that were left as they are. */
  warnings: string[];
}

export interface FileInfo {
  /** The name in a listing, else the path. `nameData` is exact. */
  name: string;
  nameData: Uint8Array;
  kind: FileKind;
  size: number;
  mode: number;
  mtimeMs: number;
  target: string | undefined;
}

export type DenialKind = "host" | "read" | "write" | "system_call" | "command" | "masked_write" | "limit";

export interface Denial {
  kind: DenialKind;
  target: string;
  reason: string;
  /** The option that would allow it. */
  allow?: string | null;
}

/** What the sandbox kept from a run. */
export interface Explanation {
  /** The run's id. */
  run: string;
  /** Its own, and then those that only the replay found. */
  denials: Denial[];
  warnings: string[];
}

/** The policy of requests that name none. */
export interface DefaultPolicy {
  policy: Json;
  hash: string;
  origin: "source" | "user" | "built_in";
}

/** A piece of a command's output. No character is split between two pieces. */
export interface Output {
  stream: "stdout" | "stderr";
  data: Uint8Array;
  text: string;
}

/** @internal */
export function changeOf(change: Json): Change {
  return {
    path: change.path as string,
    pathData: getBytes(change, "path"),
    op: change.op as Change["op"],
    kind: change.kind as FileKind,
    oldPath: change.old_path as string | undefined,
    size: (change.size ?? undefined) as number | undefined,
    mode: typeof change.mode === "string" ? parseInt(change.mode, 8) : undefined,
    sensitive: change.sensitive as boolean,
    ignored: change.ignored === true,
    conflict: change.conflict as string | undefined,
    root: change.root as string | undefined,
  };
}

/** @internal */
export function refChangeOf(ref: Json): RefChange {
  return {
    ref: ref.ref as string,
    op: ref.op as RefChange["op"],
    old: ref.old as string | null,
    new: ref.new as string | null,
    commits: ref.commits as Commit[],
    commitCount: ref.commit_count as number,
    dropped: ref.dropped as Commit[],
    droppedCount: ref.dropped_count as number,
    sensitive: ref.sensitive as boolean,
    sensitivePaths: ref.sensitive_paths as string[],
    gitDir: ref.git_dir as string | undefined,
  };
}

/** @internal */
export function stepOf(step: Json): Step {
  return {
    id: step.step as string,
    kind: step.kind as Step["kind"],
    run: step.run as string | null,
    atMs: step.at as number,
    summary: summaryOf(step),
    commands: step.commands as string[],
    subject: step.subject as string | undefined,
  };
}

/** @internal */
export function fileInfoOf(entry: Json): FileInfo {
  const key = "name" in entry ? "name" : "path";
  return {
    name: entry[key] as string,
    nameData: getBytes(entry, key),
    kind: entry.kind as FileKind,
    size: entry.size as number,
    mode: parseInt(entry.mode as string, 8),
    mtimeMs: entry.mtime_ms as number,
    target: entry.target as string | undefined,
  };
}

/** @internal */
export function outputOf(stream: Output["stream"], from: Json, key: string): Output {
  return { stream, data: getBytes(from, key), text: from[key] as string };
}

/** @internal */
export function summaryOf(result: Json): Summary {
  return { added: 0, modified: 0, deleted: 0, renamed: 0, total: 0, ...(result.summary as Json | undefined) };
}

/** One command. Failing is a result, not an error: see `ok` and `check`. */
export class Run {
  readonly id: string;
  readonly workspace: string;
  readonly status: Status;
  readonly exitCode: number | null;
  readonly signal: number | null;
  /** With U+FFFD for bytes that are not UTF-8. Truncated output is the head directly followed by the tail. */
  readonly stdout: string;
  readonly stderr: string;
  readonly stdoutTruncated: boolean;
  readonly stderrTruncated: boolean;
  readonly durationMs: number;
  /** What this run changed: the first 1,000. `summary` counts them all. */
  readonly changes: Change[];
  readonly summary: Summary;
  readonly denials: Denial[];
  readonly warnings: string[];
  /** For a shell's command, where the shell is now. */
  readonly cwd: string;
  /** The shell was replaced before this command, and its state is gone. */
  readonly restarted: boolean;
  /** What became of the workspace. */
  readonly disposition: "kept" | "discarded" | "applied" | "empty" | null;
  /** With `sharedProcesses`: some of its processes were still alive when it ended. */
  readonly leftProcesses: boolean;
  readonly audit: Json;
  /** The reply itself, with whatever a later daemon adds. */
  readonly raw: Json;

  /** @internal */
  constructor(run: Json) {
    this.id = run.run as string;
    this.workspace = run.workspace as string;
    this.status = run.status as Status;
    this.exitCode = run.exit_code as number | null;
    this.signal = run.signal as number | null;
    this.stdout = (run.stdout ?? "") as string;
    this.stderr = (run.stderr ?? "") as string;
    this.stdoutTruncated = run.stdout_truncated === true;
    this.stderrTruncated = run.stderr_truncated === true;
    this.durationMs = run.duration_ms as number;
    this.changes = ((run.changes ?? []) as Json[]).map(changeOf);
    this.summary = summaryOf(run);
    this.denials = (run.denials ?? []) as Denial[];
    this.warnings = (run.warnings ?? []) as string[];
    this.cwd = (run.cwd ?? "") as string;
    this.restarted = run.restarted === true;
    this.disposition = (run.disposition ?? null) as Run["disposition"];
    this.leftProcesses = run.left_processes === true;
    this.audit = (run.audit ?? {}) as Json;
    this.raw = run;
  }

  /** The exact bytes of `stdout`. */
  get stdoutData(): Uint8Array {
    return getBytes(this.raw, "stdout");
  }

  /** The exact bytes of `stderr`. */
  get stderrData(): Uint8Array {
    return getBytes(this.raw, "stderr");
  }

  get ok(): boolean {
    return this.status === "exited" && this.exitCode === 0;
  }

  /** The code that `sbxctl run` exits with: 128+N for signal N, 124 for a timeout. Null while it runs. */
  get returnCode(): number | null {
    if (this.status === "running") return null;
    if (this.status === "timed_out") return 124;
    if (this.signal) return 128 + this.signal;
    return this.status === "exited" ? this.exitCode : this.exitCode || 125;
  }

  /** How it ended, in words that follow "the command". */
  get outcome(): string {
    const words: Partial<Record<string, string>> = {
      running: "is still running",
      exited: `exited with code ${String(this.exitCode)}`,
      signaled: `was ended by signal ${String(this.signal)}`,
      timed_out: "timed out",
      cancelled: "was cancelled",
      limit_exceeded: `passed the limit ${String(this.raw.limit)}`,
      lost: "was lost when the daemon stopped",
    };
    return words[this.status] ?? this.status;
  }

  /** Why `onExit: "apply"` wrote nothing. The changes are then still pending in `workspace`. */
  get applyError(): SandboxError | undefined {
    return this.raw.apply_error ? errorFromWire(this.raw.apply_error as Json) : undefined;
  }

  /** Returns the run, or throws `CommandError` if it failed, or `applyError` if there is one. */
  check(): this {
    const error = this.ok ? this.applyError : new CommandError(this);
    if (error) throw error;
    return this;
  }
}
