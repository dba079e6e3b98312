"""Inspect AI's sandbox type "sandboxd". Installing this package registers it.

Task(..., sandbox="sandboxd")                    # each sample starts in an empty directory
Task(..., sandbox=("sandboxd", "my-project"))    # each sample gets a layer of its own over a project
"""

from __future__ import annotations

import errno
import os
import pwd
import secrets
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from pydantic import BaseModel

from .. import AsyncClient, AsyncWorkspace, DaemonConnectionError, NotFoundError, SandboxError, UnavailableError

__all__ = ["SandboxdConfig", "SandboxdEnvironment"]

# Begins the names of the samples' workspaces and of their empty sources, so that cleaning up can tell them.
_PREFIX = "inspect-sample-"
_MAX_OUTPUT_BYTES = 16 << 20
_ERRNOS = {
    "not_found": errno.ENOENT,
    "permission_denied": errno.EACCES,
    "policy_denied": errno.EACCES,
    "is_directory": errno.EISDIR,
    "invalid_path": errno.ENOTDIR,
}


class SandboxdConfig(BaseModel, frozen=True, extra="forbid"):
    """As the arguments of `Client` and `Client.workspace`. With no `source`, a sample starts in an empty directory."""

    source: str | None = None
    policy: str | dict[str, Any] | None = None
    mode: str | None = None
    backend: str | None = None
    socket: str | None = None

    def __hash__(self) -> int:
        return hash((self.source, self.mode, self.backend, self.socket))  # A policy object cannot be hashed.


def _settings(config: SandboxEnvironmentConfigType | None) -> SandboxdConfig:
    if isinstance(config, SandboxdConfig):
        return config
    if config is None or isinstance(config, str):
        return SandboxdConfig(source=config)
    raise TypeError(f"the sandboxd sandbox takes a directory or a SandboxdConfig, not a {type(config).__name__}")


def _require_own_user(user: str | None) -> None:
    uid = os.geteuid()
    if user is None or user == str(uid):
        return
    with suppress(KeyError):
        if pwd.getpwnam(user).pw_uid == uid:
            return
    raise SandboxUserUnsupportedError(f"sandboxd runs everything as its caller, and cannot act as {user!r}")


@contextmanager
def _inspect_errors(path: str) -> Iterator[None]:
    """Raises what Inspect shows to the model as a tool's error."""
    try:
        yield
    except (DaemonConnectionError, UnavailableError) as error:
        raise SandboxUnavailableError(str(error)) from error
    except SandboxError as error:
        if code := _ERRNOS.get(error.kind or ""):
            raise OSError(code, os.strerror(code), path) from error
        raise


def _remove_empty_source(source: str) -> None:
    if os.path.basename(source).startswith(_PREFIX):
        with suppress(OSError):  # It is not empty if somebody applied the sample's changes.
            os.rmdir(source)


async def _remove(client: AsyncClient, workspace: AsyncWorkspace) -> None:
    with suppress(NotFoundError):
        for run in (await workspace.info())["live_runs"]:
            await client.call("run.cancel", run=run)
        await workspace.discard()
    _remove_empty_source(workspace.source)


@sandboxenv(name="sandboxd")
class SandboxdEnvironment(SandboxEnvironment):
    """One sample's workspace. A scorer can read `sandbox().as_type(SandboxdEnvironment).workspace.diff()`."""

    def __init__(self, client: AsyncClient, workspace: AsyncWorkspace, socket: str | None = None) -> None:
        super().__init__()
        self._client = client
        self._socket = socket
        self.workspace = workspace

    @classmethod
    def default_concurrency(cls) -> int | None:
        return min(2 * (os.cpu_count() or 1), 32)

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return SandboxdConfig(**config)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        settings = _settings(config)
        source = settings.source or tempfile.mkdtemp(prefix=_PREFIX)
        client = AsyncClient(settings.socket)
        name = _PREFIX + secrets.token_hex(8)
        try:
            workspace = await client.workspace(
                source, name=name, policy=settings.policy, mode=settings.mode, backend=settings.backend
            )
        except BaseException:
            _remove_empty_source(source)
            await client.close()
            raise
        return {"default": cls(client, workspace, settings.socket)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            sandbox = environment.as_type(SandboxdEnvironment)
            async with sandbox._client:
                await _remove(sandbox._client, sandbox.workspace)

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        """Removes the workspaces that `--no-sandbox-cleanup` or a crash left: all, or the one with this id or name."""
        async with AsyncClient() as client:
            for record in await client.list_workspaces():
                if (record["name"] or "").startswith(_PREFIX) and id in (None, record["workspace"], record["name"]):
                    await _remove(client, await client.get_workspace(record["workspace"]))

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        _require_own_user(user)
        size = min(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE, _MAX_OUTPUT_BYTES)
        with _inspect_errors(cwd or self.workspace.source):
            run = await self.workspace.run(
                cmd, stdin=input, cwd=cwd, env=env, timeout=timeout or 0, max_output_bytes=size
            )
        if run.status == "timed_out":
            message = f"Command timed out after {timeout} seconds"
            raise SandboxTimeoutError(message, run.stdout + run.stderr, reason="command")
        if run.stdout_truncated or run.stderr_truncated:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, run.stdout + run.stderr)
        # A script may exit with 126 too. Only the sandbox's own line means that the program could not be executed.
        if run.exit_code == 126 and not run.stdout and run.stderr.startswith("sandboxd:"):
            raise PermissionError(errno.EACCES, run.stderr.strip(), cmd[0])
        return ExecResult(success=run.ok, returncode=run.returncode or 0, stdout=run.stdout, stderr=run.stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        _require_own_user(user)
        with _inspect_errors(file):
            await self.workspace.write_file(file, contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        _require_own_user(user)
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        with _inspect_errors(file):
            content = await self.workspace.read_bytes(file, length=limit + 1)
        if len(content) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return content.decode() if text else content

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        _require_own_user(user)
        socket = ["--socket", self._socket] if self._socket else []
        command = ["sbxctl", *socket, "shell", "-C", self.workspace.source, "-w", self.workspace.id]
        return SandboxConnection(type="sandboxd", command=shlex.join(command))
