"""One exception for each kind of error that the daemon reports."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ._wire import Json, get_paths

if TYPE_CHECKING:
    from ._results import Run


class SandboxError(Exception):
    """The base of everything that this package raises."""

    def __init__(self, message: str, data: Mapping[str, Any] | None = None, code: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.data: Json = dict(data or {})
        #: The JSON-RPC code, or None for an error that arose in the client.
        self.code = code
        self.kind: str | None = self.data.get("kind")
        #: What to do next.
        self.hint: str | None = self.data.get("hint")

    @property
    def paths(self) -> list[str]:
        """The paths that made an apply fail: conflicting or sensitive ones."""
        return get_paths(self.data, "paths")

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class DaemonConnectionError(SandboxError):
    """The daemon could not be reached or started, or it went away before it replied."""


class InvalidRequestError(SandboxError):
    """An argument or a policy key is wrong, or the daemon is too old to know it."""


class InternalError(SandboxError):
    """The daemon is at fault."""


class UnavailableError(SandboxError):
    """This host, backend or mode cannot give what the policy requires."""


class PolicyDeniedError(SandboxError):
    """The policy, the administrator or the person asked for approval refused."""


class NotFoundError(SandboxError):
    """No such workspace, run, shell, checkpoint or path."""


class ConflictError(SandboxError):
    """The source or the workspace is no longer as the request assumed. Nothing was changed."""


class LimitExceededError(SandboxError):
    """A size, count or quota was passed."""


class BusyError(SandboxError):
    """Processes are alive in the workspace, or the daemon's queue is full."""

    @property
    def runs(self) -> list[str]:
        """The ids of what is in the way: live runs, and the runs and shells that have left background jobs."""
        return list(self.data.get("runs", ()))


class PermissionDeniedError(SandboxError):
    """A command in the workspace could not do this either."""


class IsDirectoryError(SandboxError):
    """The path is a directory, and a file was expected."""


class InvalidPathError(SandboxError):
    """The path cannot be used for this."""


class SandboxIOError(SandboxError):
    """A system call failed in the daemon."""


class CommandError(SandboxError):
    """Raised by `Run.check` for a command that did not exit with 0."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"the command {run.outcome}\n{run.stderr[-2000:]}".rstrip())
        self.run = run

    def __reduce__(self) -> tuple[type[CommandError], tuple[Run]]:
        return type(self), (self.run,)


_BY_KIND: dict[str, type[SandboxError]] = {
    "unavailable": UnavailableError,
    "policy_denied": PolicyDeniedError,
    "not_found": NotFoundError,
    "conflict": ConflictError,
    "limit_exceeded": LimitExceededError,
    "busy": BusyError,
    "permission_denied": PermissionDeniedError,
    "is_directory": IsDirectoryError,
    "invalid_path": InvalidPathError,
    "io": SandboxIOError,
}
_BY_CODE: dict[int, type[SandboxError]] = {
    **dict.fromkeys((-32700, -32600, -32601, -32602), InvalidRequestError),
    -32603: InternalError,
}


def error_from_wire(error: Json) -> SandboxError:
    """The exception for a reply's `error`. A kind that a later daemon adds gives the base class."""
    data = error.get("data") or {}
    exception = _BY_CODE.get(error["code"]) or _BY_KIND.get(data.get("kind", ""), SandboxError)
    return exception(error["message"], data, error["code"])
