/** The client of sandboxd: run commands in a confined copy-on-write layer, then review and apply their changes. */

/// <reference lib="esnext.disposable" preserve="true" />

export { Client, type OneShotOptions, type WorkspaceOptions } from "./client.js";
export {
  BusyError,
  CommandError,
  ConflictError,
  DaemonConnectionError,
  InternalError,
  InvalidPathError,
  InvalidRequestError,
  IsDirectoryError,
  LimitExceededError,
  NotFoundError,
  PermissionDeniedError,
  PolicyDeniedError,
  SandboxError,
  SandboxIOError,
  UnavailableError,
} from "./errors.js";
export type {
  Abortable,
  Attributes,
  Command,
  CommandOptions,
  ExplainOptions,
  Policy,
  RunOptions,
  Selection,
} from "./options.js";
export { Process } from "./process.js";
export { Run } from "./results.js";
export type {
  Applied,
  Change,
  Changes,
  Commit,
  DefaultPolicy,
  Denial,
  DenialKind,
  Diff,
  Explanation,
  FileInfo,
  FileKind,
  Output,
  ProcessInfo,
  RefChange,
  Reverted,
  Status,
  Step,
  Summary,
} from "./results.js";
export { Shell } from "./shell.js";
export type { Bytes, Json } from "./wire.js";
export { type ApplyOptions, type DiscardOptions, type Span, Workspace } from "./workspace.js";
