"""A workspace: commands, files, and the review of what they changed."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal, Unpack

from ._connection import Pool
from ._errors import BusyError, NotFoundError
from ._lifetime import Handle, Opening
from ._options import (
    Attributes,
    Command,
    Environment,
    Globs,
    OnExit,
    Policy,
    RunOptions,
    attribute_params,
    execute_params,
    glob_params,
    refuse_unknown,
)
from ._process import AsyncProcess, run_to_end, start_detached, start_streamed
from ._results import (
    Applied,
    Change,
    Changes,
    Denial,
    Diff,
    Explanation,
    FileInfo,
    ProcessInfo,
    RefChange,
    Reverted,
    Run,
    Step,
    Summary,
)
from ._shell import AsyncShell
from ._wire import CHUNK_BYTES, Json, StrPath, chunks, get_bytes, get_path, put_bytes, put_path, put_seconds, to_bytes


class AsyncWorkspace(Handle):
    """A project with a layer of pending changes over it. The project itself changes only by `apply` and `undo`.

    Closing it ends the shells and streamed commands that it started, and then does what its `on_exit` says.
    Paths are relative to the source, or absolute as a command sees them.
    """

    def __init__(self, pool: Pool, client: Handle, record: Json, environment: Environment, on_exit: OnExit) -> None:
        super().__init__(client)
        self._pool = pool
        self._client = client
        self._environment = environment
        self._on_exit = on_exit
        self.id: str = record["workspace"]
        #: The project's directory, which is also its path inside the sandbox.
        self.source: str = get_path(record, "source")
        #: None for a workspace made with `new`.
        self.name: str | None = record["name"]

    async def _call(self, method: str, **params: Any) -> Json:
        return await self._pool.call(method, {"workspace": self.id, **params})

    def _execute_params(self, command: Command, options: RunOptions) -> Json:
        return {"workspace": self.id, **execute_params(command, options, self._environment)}

    async def run(self, command: Command, *, stdin: str | bytes | None = None, **options: Unpack[RunOptions]) -> Run:
        """Runs a script or an argument list to its end. Cancelling the task, or Ctrl-C, ends the command."""
        return await run_to_end(self._pool, "execute", self._execute_params(command, options), stdin)

    def start(self, command: Command, *, detach: bool = False, **options: Unpack[RunOptions]) -> Opening[AsyncProcess]:
        """Starts a command and streams all of its output, so it stalls while nobody reads. Closing it cancels it.

        With `detach` it never stalls and outlives this client, and only capped output is kept for reading.
        """
        params = self._execute_params(command, options)
        if detach:
            return Opening(start_detached(self._pool, self, params))
        return Opening(start_streamed(self._pool, self, "execute", params))

    def shell(
        self, *, cwd: StrPath | None = None, env: Mapping[str, str] | None = None, **attributes: Unpack[Attributes]
    ) -> Opening[AsyncShell]:
        """Opens a persistent shell."""
        refuse_unknown(attributes, Attributes.__optional_keys__)

        async def opening() -> AsyncShell:
            opened = await self._call(
                "shell.open", **put_path("cwd", cwd), **self._environment.params(env), **attribute_params(attributes)
            )
            return AsyncShell(self._pool, self, opened["shell"])

        return Opening(opening())

    async def explain(
        self, run: str = "last", *, env: Mapping[str, str] | None = None, timeout: float | None = None
    ) -> Explanation:
        """As `Client.explain`, with this workspace's variables, and by default for its newest run."""
        params = {"run": run, **self._environment.params(env), **put_seconds("timeout_ms", timeout)}
        return Explanation._of(await self._call("run.explain", **params, workspace=self.id if run == "last" else None))

    async def read_bytes(self, path: StrPath, *, offset: int = 0, length: int | None = None) -> bytes:
        """Reads a file, or at most `length` bytes of it."""
        content = bytearray()
        while True:
            wanted = CHUNK_BYTES if length is None else min(CHUNK_BYTES, length - len(content))
            part = await self._call("file.read", **put_path("path", path), offset=offset + len(content), length=wanted)
            content += get_bytes(part, "content")
            if part["eof"] or len(content) == length:
                return bytes(content)

    async def read_text(self, path: StrPath, *, encoding: str = "utf-8", errors: str = "strict") -> str:
        """Reads a file as text, with its line ends as they are."""
        return (await self.read_bytes(path)).decode(encoding, errors)

    async def write_file(self, path: StrPath, content: str | bytes, *, mode: int | None = None) -> list[Denial]:
        """Replaces a file, and makes its parents. Text is written as UTF-8.

        Returns a denial if the file is masked, so that apply will not carry the write over.
        """
        data = to_bytes(content)
        denials: list[Denial] = []
        for offset, chunk in chunks(data):
            last = offset + len(chunk) == len(data)  # A read-only mode must not stop the later chunks.
            written = await self._call(
                "file.write",
                **put_path("path", path),
                **put_bytes("content", chunk),
                offset=offset or None,
                mode=f"{mode:03o}" if last and mode is not None else None,
            )
            denials = denials or [Denial._of(denial) for denial in written.get("denials", ())]
        return denials

    async def list_dir(self, path: StrPath = ".") -> list[FileInfo]:
        entries = await self._pool.items("file.list", {"workspace": self.id, **put_path("path", path)}, "entries")
        return [FileInfo._of(entry) for entry in entries]

    async def stat(self, path: StrPath) -> FileInfo:
        return FileInfo._of(await self._call("file.stat", **put_path("path", path)))

    async def remove(self, path: StrPath, *, recursive: bool = False) -> None:
        await self._call("file.remove", **put_path("path", path), recursive=recursive)

    async def changes(
        self,
        include: Globs | None = None,
        *,
        exclude: Globs | None = None,
        require: Globs | None = None,
        ignored: bool = True,
    ) -> Changes:
        """Everything that is pending against the source. Globs follow gitignore rules.

        Here and in `diff`, `apply` and `export`, `ignored=False` leaves out what git ignores on the host, and
        each glob in `require` must match some change, or `NotFoundError` is raised before anything is done.
        """
        pages = await self._pool.pages(
            "workspace.changes", {"workspace": self.id, **glob_params(include, exclude, require, ignored)}
        )
        changes = [Change._of(change) for page in pages for change in page["changes"]]
        # The first page's revision makes apply refuse if anything moved while the others were read.
        first = pages[0]
        return Changes(
            changes=changes,
            summary=Summary._of(first),
            revision=first["revision"],
            refs=[RefChange._of(ref) for ref in first.get("refs", ())],
            ref_count=first.get("ref_count", 0),
            checked_out=get_path(first, "checked_out") or None,
        )

    async def diff(
        self,
        include: Globs | None = None,
        *,
        exclude: Globs | None = None,
        require: Globs | None = None,
        ignored: bool = True,
        max_lines: int | None = None,
        run: str | None = None,
        from_: str | None = None,
        to: str | None = None,
    ) -> Diff:
        """The pending changes as a git-style patch; or what one `run` or step did; or what lies between two points.

        A point is a checkpoint, a step or a run ("last" is the newest), or another workspace of the source. Without
        `to`, the other end is the present.
        """
        params = {"workspace": self.id, "max_lines": max_lines, **glob_params(include, exclude, require, ignored)}
        pages = await self._pool.pages("workspace.diff", params | given(run=run, from_=from_, to=to))
        return Diff(
            data=b"".join(get_bytes(page, "patch") for page in pages),
            truncated=any(page["truncated"] for page in pages),
            revision=pages[0]["revision"],
        )

    async def apply(
        self,
        include: Globs | None = None,
        *,
        exclude: Globs | None = None,
        require: Globs | None = None,
        ignored: bool = True,
        revision: str | None = None,
        dry_run: bool = False,
        allow_sensitive: bool = False,
        accept_unsynced: bool = False,
        force: bool = False,
        branch: str | None = None,
        message: str | None = None,
        hunks: Mapping[str, Iterable[int]] | None = None,
    ) -> Applied:
        """Writes pending changes to the source, all or nothing.

        Raises `ConflictError` where the host changed the same lines, and `PolicyDeniedError` for sensitive changes.

        With `branch`, the workspace's commits and then its uncommitted work, as a commit with `message`, go on that new
        branch, and the host's checkout stays. `hunks` limits edited text files to some of their hunks, which count from
        0 in the file's part of the `diff` that had `revision`.
        """
        chosen = [put_path("path", path) | {"numbers": list(numbers)} for path, numbers in (hunks or {}).items()]
        result = await self._call(
            "workspace.apply",
            **glob_params(include, exclude, require, ignored),
            revision=revision,
            dry_run=dry_run,
            allow_sensitive=allow_sensitive,
            accept_unsynced=accept_unsynced or None,
            force=force,
            **given(branch=branch, message=message, hunks=chosen or None),
        )
        return Applied._of(result)

    async def resolve(self, path: StrPath, take: Literal["host", "workspace", "markers"]) -> None:
        """Settles the conflict at exactly this path inside the workspace: with one side, or both between markers."""
        warn_of(await self._call("workspace.resolve", **put_path("path", path), take=take))

    async def discard(
        self,
        include: Globs | None = None,
        *,
        exclude: Globs | None = None,
        require: Globs | None = None,
        revision: str | None = None,
        force: bool = False,
    ) -> Summary:
        """Drops pending changes. With no globs, removes the workspace. `force` does `stop` first."""
        if include is None and exclude is not None and not exclude:
            raise ValueError("exclude is empty: pass None to remove the whole workspace")
        params = glob_params(include, exclude, require)
        return Summary._of(
            warn_of(await self._call("workspace.discard", **params, revision=revision, force=force or None))
        )

    async def undo(self, *, force: bool = False) -> Summary:
        """Reverts the last apply. Issues a `RuntimeWarning` if `redo` will not be able to take that back."""
        return Summary._of(warn_of(await self._call("workspace.undo", force=force)))

    async def redo(self, *, force: bool = False) -> Summary:
        """Takes back the last undo."""
        return Summary._of(await self._call("workspace.redo", force=force))

    async def export(
        self,
        directory: StrPath,
        include: Globs | None = None,
        *,
        exclude: Globs | None = None,
        require: Globs | None = None,
        ignored: bool = True,
        run: str | None = None,
        from_: str | None = None,
        to: str | None = None,
        original: bool = False,
    ) -> Summary:
        """Writes the changed files to a directory on the host, or with `original` what they were made from.

        `run`, `from_` and `to` are as for `diff`.
        """
        params = put_path("directory", os.path.abspath(directory)) | glob_params(include, exclude, require, ignored)
        params |= given(run=run, from_=from_, to=to, original=original or None)
        return Summary._of(await self._call("workspace.export", **params))

    async def history(self, path: StrPath | None = None) -> list[Step]:
        """The steps, newest first; or those that changed what the glob `path` matches."""
        steps = await self._pool.items("workspace.history", {"workspace": self.id, **put_path("path", path)}, "steps")
        return [Step._of(step) for step in steps]

    async def revert(self, step: str, *, force: bool = False) -> Reverted:
        """Takes back a step or a run, and keeps the later ones. Raises `ConflictError` if they changed the same lines.

        Raises `LimitExceededError` for files that the history has not kept; `force` leaves those and does the rest.
        """
        result = await self._call("workspace.revert", step=step, force=force)
        return Reverted(summary=Summary._of(result), step=result["step"], warnings=result.get("warnings", []))

    async def checkpoint(self, name: str | None = None) -> str:
        """Names the present state, and returns the name."""
        return str((await self._call("workspace.checkpoint", checkpoint=name))["checkpoint"])

    async def rollback(self, checkpoint: str, *, force: bool = False) -> None:
        """Returns to a checkpoint, or to the state after a step or a run.

        `force` is as for `revert`, and issues a `RuntimeWarning` for what it leaves.
        """
        result = await self._call("workspace.rollback", checkpoint=checkpoint, **given(force=force or None))
        if force:
            warn_of(result)

    def fork(
        self,
        *,
        checkpoint: str | None = None,
        name: str | None = None,
        keep_home: bool = False,
        on_exit: OnExit = "keep",
    ) -> Opening[AsyncWorkspace]:
        """A new workspace that starts with this one's changes, or with those at a checkpoint, step or run.

        `keep_home` copies the home and /tmp too, with their caches.
        """
        check_on_exit(on_exit)

        async def opening() -> AsyncWorkspace:
            record = await self._call(
                "workspace.fork", checkpoint=checkpoint, name=name, **given(keep_home=keep_home or None)
            )
            return AsyncWorkspace(self._pool, self._client, record, self._environment, on_exit)

        return Opening(opening())

    async def processes(self) -> list[ProcessInfo]:
        """What is alive in the workspace: the first 200."""
        return ProcessInfo._all_of(await self.info())

    async def stop(self) -> list[ProcessInfo]:
        """Ends every process of the workspace, and returns what was alive. Files stay, and shells stay usable."""
        return ProcessInfo._all_of(await self._call("workspace.stop"))

    async def set_policy(self, policy: Policy, *, live: bool = True) -> list[dict[str, Any]]:
        """Replaces the policy, for live processes too unless `live` is false. Returns the runs and shells that had to
        be ended for it, each with its `processes` and the `key` that is tighter."""
        result = await self._call("workspace.set_policy", policy=policy, **({} if live else {"live": False}))
        return list(result.get("ended", []))

    async def reset_policy(self, *, live: bool = True) -> list[dict[str, Any]]:
        """As `set_policy`, with the default policy, which the workspace follows from now on."""
        return list((await self._call("workspace.set_policy", default_policy=True, live=live))["ended"])

    async def info(self) -> dict[str, Any]:
        """The result of `workspace.get`: mode, backend, policy, checkpoints, live runs."""
        return await self._call("workspace.get")

    async def _end(self, failed: bool) -> None:
        if self._on_exit == "discard":
            with suppress(NotFoundError):
                await self._remove()
            return
        if self._on_exit == "apply" and not failed:
            await self.apply()
        if self.name is None:
            with suppress(NotFoundError, BusyError):
                if not (await self.info())["pending"]:
                    await self.discard()

    async def _remove(self) -> None:
        try:
            await self.discard()
        except BusyError as busy:
            if self.name is not None:
                raise  # The runs of a named workspace may be somebody else's.
            for live in busy.runs:
                method, key = ("shell.close", "shell") if live.startswith("s_") else ("run.cancel", "run")
                with suppress(NotFoundError):
                    await self._pool.call(method, {key: live})
            await self.discard()


def given(**params: Any) -> Json:
    """Leaves out what is None, as an earlier daemon refuses a key that it does not know. `from_` is `from`."""
    return {key.removesuffix("_"): value for key, value in params.items() if value is not None}


def warn_of(result: Json) -> Json:
    for warning in result.get("warnings", []):
        warnings.warn(warning, RuntimeWarning, stacklevel=3)
    return result


def check_on_exit(on_exit: str) -> None:
    if on_exit not in ("keep", "discard", "apply"):
        raise ValueError(f"on_exit must be 'keep', 'discard' or 'apply', not {on_exit!r}")
