"""What the daemon answers, as typed values. `raw` is the reply itself, with whatever a later daemon adds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from ._errors import CommandError, SandboxError, error_from_wire
from ._wire import Json, get_bytes, get_path, get_paths

Status = Literal["running", "exited", "signaled", "timed_out", "cancelled", "limit_exceeded", "lost"]
DenialKind = Literal["host", "read", "write", "system_call", "command", "masked_write", "limit"]
FileKind = Literal["file", "directory", "symlink", "other"]


@dataclass(frozen=True, kw_only=True)
class Summary:
    added: int
    modified: int
    deleted: int
    renamed: int
    total: int

    @classmethod
    def _of(cls, result: Json) -> Self:
        counts = result.get("summary") or {}
        return cls(**{key: counts.get(key, 0) for key in ("added", "modified", "deleted", "renamed", "total")})


@dataclass(frozen=True, kw_only=True)
class Change:
    path: str
    op: Literal["added", "modified", "deleted", "renamed"]
    kind: FileKind
    old_path: str | None
    size: int | None
    mode: int | None
    #: It could run on the host later, so apply needs `allow_sensitive`.
    sensitive: bool
    #: The host's ignore rules match it, and git does not track it.
    ignored: bool = False
    #: Why apply would refuse it.
    conflict: str | None
    #: The directory outside the source that holds it.
    root: str | None

    @classmethod
    def _of(cls, change: Json) -> Self:
        return cls(
            path=get_path(change, "path"),
            op=change["op"],
            kind=change["kind"],
            old_path=get_path(change, "old_path") or None,
            size=change.get("size"),
            mode=int(change["mode"], 8) if change.get("mode") else None,
            sensitive=change["sensitive"],
            ignored=change.get("ignored", False),
            conflict=change.get("conflict"),
            root=get_path(change, "root") or None,
        )


@dataclass(frozen=True, kw_only=True)
class Commit:
    id: str
    subject: str


@dataclass(frozen=True, kw_only=True)
class RefChange:
    """A branch, tag or other ref that the changes move. A detached HEAD is "HEAD"; all stashes are one "refs/stash"."""

    ref: str
    op: Literal["created", "advanced", "rewritten", "deleted"]
    old: str | None
    new: str | None
    #: The newest 20 of those that no ref had.
    commits: list[Commit]
    commit_count: int
    #: The newest 20 of those that it had, and no ref has any more.
    dropped: list[Commit]
    dropped_count: int
    #: Apply needs `allow_sensitive`: it is rewritten or deleted, or its commits change `sensitive_paths`.
    sensitive: bool
    sensitive_paths: list[str]
    #: Its git directory, unless that is the source's own.
    git_dir: str | None

    @classmethod
    def _of(cls, ref: Json) -> Self:
        return cls(
            ref=get_path(ref, "ref"),
            op=ref["op"],
            old=ref["old"],
            new=ref["new"],
            commits=[Commit(id=commit["id"], subject=commit["subject"]) for commit in ref["commits"]],
            commit_count=ref["commit_count"],
            dropped=[Commit(id=commit["id"], subject=commit["subject"]) for commit in ref["dropped"]],
            dropped_count=ref["dropped_count"],
            sensitive=ref["sensitive"],
            sensitive_paths=get_paths(ref, "sensitive_paths"),
            git_dir=get_path(ref, "git_dir") or None,
        )


@dataclass(frozen=True, kw_only=True)
class Changes:
    """Everything that is pending. Pass `revision` to `apply` to write only what was reviewed."""

    changes: list[Change]
    summary: Summary
    revision: str
    #: What the changes in git directories mean: the first 1,000 of `ref_count`, and further sensitive ones.
    refs: list[RefChange] = field(default_factory=list)
    ref_count: int = 0
    #: The full name of the branch, or the id of the commit, that HEAD was moved to.
    checked_out: str | None = None

    @property
    def paths(self) -> list[str]:
        return [change.path for change in self.changes]


@dataclass(frozen=True, kw_only=True)
class Diff:
    #: The exact bytes, for `git apply`.
    data: bytes
    truncated: bool
    revision: str

    @property
    def patch(self) -> str:
        return self.data.decode("utf-8", "replace")


@dataclass(frozen=True, kw_only=True)
class Applied:
    summary: Summary
    #: The paths that were merged with edits made on the host.
    merged: list[str]
    warnings: list[str]
    #: With `branch`, its tip. None in a dry run, or if there was nothing to put on it.
    commit: str | None = None

    @classmethod
    def _of(cls, result: Json) -> Self:
        return cls(
            summary=Summary._of(result),
            merged=get_paths(result, "merged"),
            warnings=result.get("warnings", []),
            commit=result.get("commit"),
        )


@dataclass(frozen=True, kw_only=True)
class Step:
    """One entry of a workspace's history. A long run has a step for each burst of writes."""

    id: str
    kind: Literal["run", "file", "discard", "rollback", "revert", "resolve", "branch", "merged"]
    run: str | None
    #: Milliseconds since the epoch.
    at_ms: int
    summary: Summary
    #: What the run or file call was.
    commands: list[str]
    #: What a step of another kind acted on.
    subject: str | None

    @classmethod
    def _of(cls, step: Json) -> Self:
        return cls(
            id=step["step"],
            kind=step["kind"],
            run=step["run"],
            at_ms=step["at"],
            summary=Summary._of(step),
            commands=step["commands"],
            subject=get_path(step, "subject") or None,
        )


@dataclass(frozen=True, kw_only=True)
class Reverted:
    summary: Summary
    #: The step that the revert itself is; None if it changed nothing.
    step: str | None
    #: With `force`, the files that were left as they are.
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class FileInfo:
    #: The name in a listing, else the path.
    name: str
    kind: FileKind
    size: int
    mode: int
    mtime_ms: int
    target: str | None

    @classmethod
    def _of(cls, entry: Json) -> Self:
        return cls(
            name=get_path(entry, "name") or get_path(entry, "path"),
            kind=entry["kind"],
            size=entry["size"],
            mode=int(entry["mode"], 8),
            mtime_ms=entry["mtime_ms"],
            target=get_path(entry, "target") or None,
        )


@dataclass(frozen=True, kw_only=True)
class Denial:
    kind: DenialKind
    target: str
    reason: str
    #: The option that would allow it.
    allow: str | None

    @classmethod
    def _of(cls, denial: Json) -> Self:
        target = get_path(denial, "target")
        return cls(kind=denial["kind"], target=target, reason=denial["reason"], allow=denial.get("allow"))


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """What the sandbox kept from a run."""

    #: The run's id.
    run: str
    #: Its own, and then those that only the replay found.
    denials: list[Denial]
    warnings: list[str]
    raw: dict[str, Any] = field(repr=False)

    @classmethod
    def _of(cls, result: Json) -> Self:
        denials = [Denial._of(denial) for denial in result["denials"]]
        return cls(run=result["run"], denials=denials, warnings=result["warnings"], raw=result)


@dataclass(frozen=True, kw_only=True)
class ProcessInfo:
    """A live process of a workspace."""

    #: As the commands of its run or shell see it.
    pid: int
    #: The beginning of its arguments, joined by spaces.
    command: str
    #: The id of the run that started it, which may have ended; or else that of the shell.
    run: str | None
    shell: str | None

    @classmethod
    def _all_of(cls, result: Json) -> list[Self]:
        return [
            cls(pid=entry["pid"], command=entry["command"], run=entry.get("run"), shell=entry.get("shell"))
            for entry in result.get("processes", ())
        ]


@dataclass(frozen=True, kw_only=True)
class Output:
    """A piece of a command's output. No character is split between two pieces."""

    stream: Literal["stdout", "stderr"]
    data: bytes

    @property
    def text(self) -> str:
        return self.data.decode("utf-8", "replace")


@dataclass(frozen=True, kw_only=True)
class Run:
    """One command. Failing is a result, not an exception: see `ok` and `check`."""

    id: str
    workspace: str
    status: Status
    exit_code: int | None
    signal: int | None
    #: With U+FFFD for bytes that are not UTF-8. Truncated output is the head directly followed by the tail.
    stdout: str
    stderr: str
    stdout_truncated: bool
    stderr_truncated: bool
    duration_ms: int
    #: What this run changed: the first 1,000. `summary` counts them all.
    changes: list[Change]
    summary: Summary
    denials: list[Denial]
    warnings: list[str]
    #: For a shell's command, where the shell is now.
    cwd: str
    #: The shell was replaced before this command, and its state is gone.
    restarted: bool
    #: What became of the workspace.
    disposition: Literal["kept", "discarded", "applied", "empty"] | None
    #: With `shared_processes`: some of its processes were still alive when it ended.
    left_processes: bool = False
    audit: dict[str, Any] = field(repr=False)
    raw: dict[str, Any] = field(repr=False)

    @classmethod
    def _of(cls, run: Json) -> Self:
        return cls(
            id=run["run"],
            workspace=run["workspace"],
            status=run["status"],
            exit_code=run["exit_code"],
            signal=run["signal"],
            stdout=run.get("stdout", ""),
            stderr=run.get("stderr", ""),
            stdout_truncated=run.get("stdout_truncated", False),
            stderr_truncated=run.get("stderr_truncated", False),
            duration_ms=run["duration_ms"],
            changes=[Change._of(change) for change in run.get("changes", ())],
            summary=Summary._of(run),
            denials=[Denial._of(denial) for denial in run.get("denials", ())],
            warnings=run.get("warnings", []),
            cwd=get_path(run, "cwd"),
            restarted=run.get("restarted", False),
            disposition=run.get("disposition"),
            left_processes=run.get("left_processes", False),
            audit=run.get("audit") or {},
            raw=run,
        )

    @property
    def stdout_data(self) -> bytes:
        """The exact bytes of `stdout`."""
        return get_bytes(self.raw, "stdout")

    @property
    def stderr_data(self) -> bytes:
        """The exact bytes of `stderr`."""
        return get_bytes(self.raw, "stderr")

    @property
    def ok(self) -> bool:
        return self.status == "exited" and self.exit_code == 0

    @property
    def returncode(self) -> int | None:
        """The code that `sbxctl run` exits with: 128+N for signal N, 124 for a timeout. None while it runs."""
        if self.status == "running":
            return None
        if self.status == "timed_out":
            return 124
        if self.signal:
            return 128 + self.signal
        return self.exit_code if self.status == "exited" else self.exit_code or 125

    @property
    def outcome(self) -> str:
        """How it ended, in words that follow "the command"."""
        words = {
            "running": "is still running",
            "exited": f"exited with code {self.exit_code}",
            "signaled": f"was ended by signal {self.signal}",
            "timed_out": "timed out",
            "cancelled": "was cancelled",
            "limit_exceeded": f"passed the limit {self.raw.get('limit')}",
            "lost": "was lost when the daemon stopped",
        }
        return words.get(self.status, self.status)

    @property
    def apply_error(self) -> SandboxError | None:
        """Why `on_exit="apply"` wrote nothing. The changes are then still pending in `workspace`."""
        error = self.raw.get("apply_error")
        return error_from_wire(error) if error else None

    def check(self) -> Self:
        """Returns the run, or raises `CommandError` if it failed, or `apply_error` if there is one."""
        if not self.ok:
            raise CommandError(self)
        if error := self.apply_error:
            raise error
        return self
