"""The keyword arguments that several methods share, and their form on the wire. Durations are in seconds."""

from __future__ import annotations

import os
import resource
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from ._wire import Json, StrPath, put_env, put_path, put_paths, put_seconds

#: A script for bash, or a program and its arguments.
Command = str | Sequence[StrPath]
#: A preset's name, or a policy object.
Policy = str | Mapping[str, Any]
Globs = str | Sequence[str]
OnExit = Literal["keep", "discard", "apply"]


class Attributes(TypedDict, total=False):
    """What a local process would inherit from its parent."""

    #: The default is 0o022.
    umask: int | None
    #: The daemon's own niceness holds if that is higher.
    nice: int | None
    #: (soft, hard) by the names of getrlimit(2), such as "nofile". None, or `resource.RLIM_INFINITY`, is no limit.
    rlimits: Mapping[str, tuple[int | None, int | None]] | None


class CommandOptions(TypedDict, total=False):
    """What every command takes, in a shell or not."""

    #: The default is 600; 0 is no limit.
    timeout: float | None
    #: For each stream. The default is 1 MiB; past it the head and the tail are kept.
    max_output_bytes: int | None
    #: Keeps the input open for `Process.write`.
    open_stdin: bool
    #: Both streams arrive as `stdout`, in the order in which they were written.
    merge_stderr: bool
    #: Stored with the run.
    metadata: Mapping[str, Any] | None


class RunOptions(CommandOptions, Attributes, total=False):
    """What a command takes outside a shell."""

    #: Relative to the source, or absolute as the command sees it.
    cwd: StrPath | None
    #: Set as they are, whatever the policy lets through from the inherited environment.
    env: Mapping[str, str] | None
    #: Hosts that this one run may reach.
    allow_net: Sequence[str] | None
    #: A pseudo-terminal of (rows, columns).
    tty: tuple[int, int] | None
    #: With `tty`: Ctrl-Z suspends the command. See `Process.wait_stopped`.
    job_control: bool
    #: `denials` also names the masked and hidden paths that the command looks for. Calls on paths are slower.
    trace: bool
    #: A reason. Waits for `sbxctl approve`, then runs once, unconfined, in the source itself.
    escalate: str | None


@dataclass(frozen=True)
class Environment:
    """The variables that go with each command of a workspace."""

    inherited: Mapping[str, str] | None = None
    fixed: Mapping[str, str] | None = None

    def inherit_params(self) -> Json:
        return put_env("inherit_env", os.environ if self.inherited is None else self.inherited)

    def params(self, extra: Mapping[str, str] | None) -> Json:
        return self.inherit_params() | put_env("env", {**(self.fixed or {}), **(extra or {})})


def source_params(source: StrPath | None) -> Json:
    # Not os.path.abspath, which gets "link/.." wrong. The daemon resolves the rest.
    if source is None or os.path.isabs(source):
        return put_path("source", source)
    return put_path("source", os.path.join(os.getcwd(), source))


def glob_params(include: Globs | None, exclude: Globs | None, require: Globs | None, ignored: bool = True) -> Json:
    # On the wire no globs means everything, which is the opposite of what an empty selection asks for.
    if include is not None and not include:
        raise ValueError("include is empty: pass None to select everything")
    return (
        put_paths("include", include)
        | put_paths("exclude", exclude or None)
        | put_paths("require", require or None)
        | ({} if ignored else {"ignored": False})
    )


def refuse_unknown(options: Mapping[str, object], known: frozenset[str]) -> None:
    """`known` holds the options of the calling method. Any other is refused: a typo must not weaken a sandbox."""
    if unknown := options.keys() - known:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")


def attribute_params(options: Attributes) -> Json:
    def bound(value: int | None) -> int | None:
        return None if value == resource.RLIM_INFINITY else value

    pairs = (options.get("rlimits") or {}).items()
    rlimits = {name: {"soft": bound(soft), "hard": bound(hard)} for name, (soft, hard) in pairs}
    return {"umask": options.get("umask"), "nice": options.get("nice"), "rlimits": rlimits or None}


def command_params(command: Command, options: CommandOptions, known: frozenset[str]) -> Json:
    refuse_unknown(options, known)
    return {
        **(put_path("command", command) if isinstance(command, str) else put_paths("argv", command)),
        **put_seconds("timeout_ms", options.get("timeout")),
        "max_output_bytes": options.get("max_output_bytes"),
        "open_stdin": options.get("open_stdin"),
        "merge_stderr": options.get("merge_stderr") or None,
        "metadata": options.get("metadata"),
    }


def execute_params(command: Command, options: RunOptions, environment: Environment) -> Json:
    tty = options.get("tty")
    job_control = {"job_control": True} if options.get("job_control") else {}
    if job_control and not tty:
        raise ValueError("job_control needs tty")
    return {
        **command_params(command, options, RunOptions.__optional_keys__),
        **put_path("cwd", options.get("cwd")),
        **environment.params(options.get("env")),
        **put_paths("allow_net", options.get("allow_net")),
        **attribute_params(options),
        "tty": {"rows": tty[0], "cols": tty[1], **job_control} if tty else None,
        "trace": options.get("trace") or None,
        "escalate": options.get("escalate"),
    }
