import { Pool } from "./connection.js";
import { Handle } from "./handle.js";
import {
  type Abortable,
  absolute,
  type Command,
  type Confinement,
  type Environment,
  environmentParams,
  executeParams,
  type ExplainOptions,
  explainParams,
  type Input,
  type Policy,
  refuseUnknown,
  type RunOptions,
} from "./options.js";
import { Process, runToEnd } from "./process.js";
import { type DefaultPolicy, type Explanation, Run, type Status } from "./results.js";
import type { Json } from "./wire.js";
import { discardsOnExit, type Disposal, Workspace } from "./workspace.js";

const RUNS_PAGE = 1000;

function sourceParams(source?: string | null): Json {
  return source === undefined || source === null ? {} : { source: absolute(source) };
}

export interface WorkspaceOptions extends Confinement, Environment, Disposal, Abortable {
  name?: string;
  /** A fresh workspace with no name, which goes away on closing if it holds nothing. */
  new?: boolean;
  /** The branch of mode "worktree". */
  branch?: string;
  /** From now on its runs and shells see and signal each other's processes, and background jobs live on. */
  sharedProcesses?: boolean;
}

export interface OneShotOptions extends RunOptions, Input, Confinement, Environment {
  source: string;
  /** "apply" acts only after exit code 0; otherwise the changes are kept. */
  onExit?: "keep" | "discard" | "apply";
  allowSensitive?: boolean;
  /** What the command leaves in the background lives on, and keeps the workspace. */
  sharedProcesses?: boolean;
}

/**
 * Talks to the daemon, and connects at the first call. Closing it closes the workspaces opened through it.
 *
 * The socket is `socket`, else $SANDBOXD_SOCKET, else the system service's, else that of a per-user daemon, which is
 * started on demand.
 */
export class Client extends Handle {
  readonly #pool: Pool;

  constructor({ socket, ...rest }: { socket?: string } = {}) {
    super();
    refuseUnknown(rest);
    this.#pool = new Pool(socket === undefined ? undefined : absolute(socket));
  }

  /** Calls any method of the protocol, and returns its result as it came. */
  call(method: string, params: Json = {}, { signal }: Abortable = {}): Promise<Json> {
    return this.#pool.call(method, params, signal);
  }

  /** The daemon's version, backends, modes, limits and counters. */
  info(): Promise<Json> {
    return this.call("daemon.info");
  }

  /**
   * Opens a workspace over the directory `source`, and makes it if need be. Without `name` it is the one named
   * "default", which `sbxctl diff` and `sbxctl apply` act on; with `new` or `onExit: "discard"`, it is a fresh one.
   */
  async workspace(source: string, options: WorkspaceOptions = {}): Promise<Workspace> {
    const {
      name,
      new: fresh,
      onExit,
      policy,
      mode,
      backend,
      branch,
      sharedProcesses,
      env,
      inheritEnv,
      signal,
      ...rest
    } = options;
    refuseUnknown(rest);
    if (fresh && name !== undefined) throw new TypeError("give either name or new");
    const discards = discardsOnExit(onExit);
    const params = {
      source: absolute(source),
      name: name ?? (fresh || discards ? undefined : "default"),
      inherit_env: environmentParams({ inheritEnv }).inherit_env,
      policy,
      mode,
      backend,
      branch,
      shared_processes: sharedProcesses,
    };
    const record = await this.#pool.call("workspace.create", params, signal);
    return new Workspace(this.#pool, this, record, { env, inheritEnv }, discards);
  }

  /** Opens an existing workspace by its id. */
  async getWorkspace(id: string, { env, inheritEnv, ...rest }: Environment = {}): Promise<Workspace> {
    refuseUnknown(rest);
    const record = await this.call("workspace.get", { workspace: id });
    return new Workspace(this.#pool, this, record, { env, inheritEnv }, false);
  }

  /** The caller's workspaces, each as `Workspace.info` gives it. */
  listWorkspaces(source?: string): Promise<Json[]> {
    return this.#pool.items("workspace.list", sourceParams(source), "workspaces");
  }

  /** Runs one command in a workspace of its own. Changes that are kept are in `getWorkspace(run.workspace)`. */
  async run(command: Command, options: OneShotOptions): Promise<Run> {
    const {
      source,
      onExit,
      allowSensitive,
      policy,
      mode,
      backend,
      sharedProcesses,
      inheritEnv,
      stdin,
      signal,
      ...rest
    } = options;
    const params = {
      ...executeParams(command, rest, { inheritEnv }),
      source: absolute(source),
      on_exit: onExit,
      allow_sensitive: allowSensitive,
      policy,
      mode,
      backend,
      shared_processes: sharedProcesses,
    };
    return runToEnd(this.#pool, "execute", params, stdin, signal);
  }

  /** A handle on a run, live or ended, by its id. Closing or aborting the handle leaves the run alone. */
  async attach(run: string, { signal }: Abortable = {}): Promise<Process> {
    await this.#pool.call("run.get", { run }, signal);
    return new Process(this.#pool, this, run, signal);
  }

  /** The caller's runs, newest first, without their output and changes. */
  async listRuns(options: { workspace?: string; status?: Status; limit?: number } = {}): Promise<Run[]> {
    const { limit = Infinity, ...filters } = options;
    const runs: Run[] = [];
    for (let cursor: unknown; runs.length < limit && cursor !== null; ) {
      const page = await this.call("run.list", { ...filters, limit: Math.min(RUNS_PAGE, limit - runs.length), cursor });
      runs.push(...(page.runs as Json[]).map((run) => new Run(run)));
      cursor = page.next_cursor;
    }
    return runs;
  }

  /**
   * Names what the sandbox kept from a run, by default the newest, or the newest over `source`. The command is replayed
   * on a fork that is thrown away, with no network and no grant that reaches the host.
   */
  async explain(run = "last", options: ExplainOptions & Environment & { source?: string } = {}): Promise<Explanation> {
    const { source, inheritEnv, signal, ...rest } = options;
    const params = { ...explainParams(run, rest, { inheritEnv }), ...sourceParams(source) };
    return (await this.#pool.call("run.explain", params, signal)) as Json & Explanation;
  }

  /** The policy of requests that name none. */
  async defaultPolicy(source?: string): Promise<DefaultPolicy> {
    const { policy, hash, origin } = await this.call("policy.resolve", sourceParams(source));
    return { policy, hash, origin } as DefaultPolicy;
  }

  /**
   * Stores the policy of requests that name none: for `source`, or with null for all the caller's sources that have
   * none of their own. A `policy` of null removes it.
   */
  async setDefaultPolicy(policy: Policy | null, { source, ...rest }: { source: string | null }): Promise<void> {
    refuseUnknown(rest);
    if (([policy, source] as unknown[]).includes(undefined)) throw new TypeError("give a policy and a source, or null");
    await this.call("policy.set_default", { policy, ...sourceParams(source) });
  }

  /** @internal */
  protected end(): Promise<void> {
    this.#pool.close();
    return Promise.resolve();
  }
}
