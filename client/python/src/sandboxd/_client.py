"""The entry point of the asyncio API."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, ClassVar, Unpack

from ._connection import AsyncioConnection, Connection, Pool
from ._lifetime import Handle, Opening
from ._options import Command, Environment, OnExit, Policy, RunOptions, execute_params, source_params
from ._process import AsyncProcess, run_to_end
from ._results import Explanation, Run, Status
from ._wire import StrPath, put_seconds
from ._workspace import AsyncWorkspace, check_on_exit

_RUNS_PAGE = 1000


class AsyncClient(Handle):
    """Talks to the daemon, and connects at the first call. Closing it closes the workspaces opened through it.

    The socket is `socket`, else $SANDBOXD_SOCKET, else the system service's, else that of a per-user daemon, which is
    started on demand.
    """

    _connection_kind: ClassVar[type[Connection]] = AsyncioConnection

    def __init__(self, socket: StrPath | None = None) -> None:
        super().__init__(None)
        self._pool = Pool(self._connection_kind, None if socket is None else os.path.abspath(socket))

    async def call(self, method: str, /, **params: Any) -> dict[str, Any]:
        """Calls any method of the protocol, and returns its result as it came."""
        return await self._pool.call(method, params)

    async def info(self) -> dict[str, Any]:
        """The daemon's version, backends, modes, limits and counters."""
        return await self.call("daemon.info")

    def workspace(
        self,
        source: StrPath,
        *,
        name: str | None = None,
        new: bool = False,
        on_exit: OnExit = "keep",
        policy: Policy | None = None,
        mode: str | None = None,
        backend: str | None = None,
        branch: str | None = None,
        shared_processes: bool = False,
        env: Mapping[str, str] | None = None,
        inherit_env: Mapping[str, str] | None = None,
    ) -> Opening[AsyncWorkspace]:
        """Opens a workspace over the directory `source`, and makes it if need be.

        Without `name` it is the one named "default", which `sbxctl diff` and `sbxctl apply` act on. With `new`, or
        with an `on_exit` other than "keep", it is instead a fresh one, which goes away on closing if it holds nothing.
        `on_exit="apply"` applies only when no exception leaves the block; otherwise the changes are kept.

        With `shared_processes`, its runs and shells see and signal each other's processes from now on, and what a run
        leaves in the background lives on until `Workspace.stop`.

        Commands get what the policy lets through of `inherit_env` (by default `os.environ`), and all of `env`.
        """
        check_on_exit(on_exit)
        if new and name is not None:
            raise ValueError("give either name or new")
        environment = Environment(inherit_env, env)
        params = {
            **source_params(source),
            **environment.inherit_params(),
            "name": "default" if name is None and not new and on_exit == "keep" else name,
            "policy": policy,
            "mode": mode,
            "backend": backend,
            "branch": branch,
            "shared_processes": shared_processes or None,
        }
        return Opening(self._open("workspace.create", params, environment, on_exit))

    def get_workspace(
        self, id: str, *, env: Mapping[str, str] | None = None, inherit_env: Mapping[str, str] | None = None
    ) -> Opening[AsyncWorkspace]:
        """Opens an existing workspace by its id."""
        return Opening(self._open("workspace.get", {"workspace": id}, Environment(inherit_env, env), "keep"))

    async def _open(
        self, method: str, params: dict[str, Any], environment: Environment, on_exit: OnExit
    ) -> AsyncWorkspace:
        self._closed = False  # A closed client may be used again, and then has something to close again.
        return AsyncWorkspace(self._pool, self, await self._pool.call(method, params), environment, on_exit)

    async def list_workspaces(self, source: StrPath | None = None) -> list[dict[str, Any]]:
        """The caller's workspaces, each as `Workspace.info` gives it."""
        return await self._pool.items("workspace.list", source_params(source), "workspaces")

    async def run(
        self,
        command: Command,
        *,
        source: StrPath,
        stdin: str | bytes | None = None,
        on_exit: OnExit = "keep",
        allow_sensitive: bool = False,
        policy: Policy | None = None,
        mode: str | None = None,
        backend: str | None = None,
        shared_processes: bool = False,
        inherit_env: Mapping[str, str] | None = None,
        **options: Unpack[RunOptions],
    ) -> Run:
        """Runs one command in a workspace of its own. Changes that are kept are in `get_workspace(run.workspace)`."""
        params = {
            **source_params(source),
            **execute_params(command, options, Environment(inherit_env)),
            "on_exit": on_exit,
            "allow_sensitive": allow_sensitive or None,
            "policy": policy,
            "mode": mode,
            "backend": backend,
            "shared_processes": shared_processes or None,
        }
        return await run_to_end(self._pool, "execute", params, stdin)

    def attach(self, run: str) -> Opening[AsyncProcess]:
        """A handle on a run, live or ended, by its id. Closing the handle leaves the run alone."""

        async def opening() -> AsyncProcess:
            return AsyncProcess(self._pool, self, (await self.call("run.get", run=run))["run"])

        return Opening(opening())

    async def list_runs(
        self, *, workspace: str | None = None, status: Status | None = None, limit: int | None = None
    ) -> list[Run]:
        """The caller's runs, newest first, without their output and changes."""
        runs: list[Run] = []
        cursor = None
        while limit is None or len(runs) < limit:
            size = _RUNS_PAGE if limit is None else min(_RUNS_PAGE, limit - len(runs))
            page = await self.call("run.list", workspace=workspace, status=status, limit=size, cursor=cursor)
            runs += map(Run._of, page["runs"])
            if not (cursor := page["next_cursor"]):
                break
        return runs

    async def explain(
        self,
        run: str = "last",
        *,
        source: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        inherit_env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Explanation:
        """Names what the sandbox kept from a run, by default the newest, or the newest over `source`.

        The command is replayed on a fork that is thrown away, with no network and no grant that reaches the host.
        Variables are not stored, so give the run's `env` again.
        """
        params = {**source_params(source), **Environment(inherit_env).params(env), **put_seconds("timeout_ms", timeout)}
        return Explanation._of(await self.call("run.explain", run=run, **params))

    async def default_policy(self, source: StrPath | None = None) -> dict[str, Any]:
        """The `policy` of requests that name none, with its `hash` and its `origin`."""
        resolved = await self.call("policy.resolve", **source_params(source))
        return {key: resolved[key] for key in ("policy", "hash", "origin")}

    async def set_default_policy(self, policy: Policy | None, *, source: StrPath | None) -> None:
        """Stores the policy of requests that name none: for `source`, or with None for all the caller's sources that
        have none of their own. A `policy` of None removes it."""
        await self.call("policy.set_default", policy=policy, **source_params(source))

    async def _end(self, failed: bool) -> None:
        self._pool.close()
