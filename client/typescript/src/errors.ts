/** One class for each kind of error that the daemon reports. */

import type { Run } from "./results.js";
import type { Json } from "./wire.js";

/** The base of this package's errors. An aborted call rejects with its signal's reason instead. */
export class SandboxError extends Error {
  readonly kind: string | undefined;
  /** What to do next. */
  readonly hint: string | undefined;

  constructor(
    message: string,
    readonly data: Json = {},
    /** The JSON-RPC code, absent from an error that arose in the client. */
    readonly code?: number,
  ) {
    super(message);
    this.name = new.target.name;
    this.kind = data.kind as string | undefined;
    this.hint = data.hint as string | undefined;
  }

  /** The paths that made an apply fail: conflicting or sensitive ones. */
  get paths(): string[] {
    return (this.data.paths ?? []) as string[];
  }
}

/** The daemon could not be reached or started, or it went away before it replied. */
export class DaemonConnectionError extends SandboxError {}
/** An argument or a policy key is wrong, or the daemon is too old to know it. */
export class InvalidRequestError extends SandboxError {}
/** The daemon is at fault. */
export class InternalError extends SandboxError {}
/** This host, backend or mode cannot give what the policy requires. */
export class UnavailableError extends SandboxError {}
/** The policy, the administrator or the person asked for approval refused. */
export class PolicyDeniedError extends SandboxError {}
/** No such workspace, run, shell, checkpoint or path. */
export class NotFoundError extends SandboxError {}
/** The source or the workspace is no longer as the request assumed. Nothing was changed. */
export class ConflictError extends SandboxError {}
/** A size, count or quota was passed. */
export class LimitExceededError extends SandboxError {}
/** A command in the workspace could not do this either. */
export class PermissionDeniedError extends SandboxError {}
/** The path is a directory, and a file was expected. */
export class IsDirectoryError extends SandboxError {}
/** The path cannot be used for this. */
export class InvalidPathError extends SandboxError {}
/** A system call failed in the daemon. */
export class SandboxIOError extends SandboxError {}

/** Processes are alive in the workspace, or the daemon's queue is full. */
export class BusyError extends SandboxError {
  /** The ids of what is in the way: live runs, and the runs and shells that have left background jobs. */
  get runs(): string[] {
    return (this.data.runs ?? []) as string[];
  }
}

/** Thrown by `Run.check` for a command that did not exit with 0. */
export class CommandError extends SandboxError {
  constructor(readonly run: Run) {
    super(`the command ${run.outcome}\n${run.stderr.slice(-2000)}`.trimEnd());
  }
}

const classes = new Map<unknown, typeof SandboxError>([
  [-32700, InvalidRequestError],
  [-32600, InvalidRequestError],
  [-32601, InvalidRequestError],
  [-32602, InvalidRequestError],
  [-32603, InternalError],
  ["unavailable", UnavailableError],
  ["policy_denied", PolicyDeniedError],
  ["not_found", NotFoundError],
  ["conflict", ConflictError],
  ["limit_exceeded", LimitExceededError],
  ["busy", BusyError],
  ["permission_denied", PermissionDeniedError],
  ["is_directory", IsDirectoryError],
  ["invalid_path", InvalidPathError],
  ["io", SandboxIOError],
]);

/** @internal The error for a reply's `error`. A kind that a later daemon adds gives the base class. */
export function errorFromWire(error: Json): SandboxError {
  const data = (error.data ?? {}) as Json;
  const Class = classes.get(error.code) ?? classes.get(data.kind) ?? SandboxError;
  return new Class(error.message as string, data, error.code as number);
}

/** @internal Waits for `work`, and takes the given classes of error as success. */
export async function ignoring(work: Promise<unknown>, ...ignored: (typeof SandboxError)[]): Promise<void> {
  try {
    await work;
  } catch (error) {
    if (!ignored.some((Class) => error instanceof Class)) throw error;
  }
}
