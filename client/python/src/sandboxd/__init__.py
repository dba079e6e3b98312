"""The client of sandboxd: run commands in a confined copy-on-write layer, then review and apply their changes.

    with sandboxd.Client() as client, client.workspace("my-project") as workspace:
        workspace.run("make").check()
        print(workspace.diff().patch)
        workspace.apply()

`AsyncClient` has the same methods for asyncio.
"""

from ._client import AsyncClient
from ._errors import (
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
)
from ._lifetime import Opening
from ._options import Attributes, Command, CommandOptions, Policy, RunOptions
from ._process import AsyncProcess
from ._results import (
    Applied,
    Change,
    Changes,
    Commit,
    Denial,
    DenialKind,
    Diff,
    Explanation,
    FileInfo,
    Output,
    ProcessInfo,
    RefChange,
    Reverted,
    Run,
    Step,
    Summary,
)
from ._shell import AsyncShell
from ._sync import Client, Process, Shell, Workspace
from ._workspace import AsyncWorkspace

__version__ = "0.1.0"

__all__ = [
    "Applied",
    "AsyncClient",
    "AsyncProcess",
    "AsyncShell",
    "AsyncWorkspace",
    "Attributes",
    "BusyError",
    "Change",
    "Changes",
    "Client",
    "Command",
    "CommandError",
    "CommandOptions",
    "Commit",
    "ConflictError",
    "DaemonConnectionError",
    "Denial",
    "DenialKind",
    "Diff",
    "Explanation",
    "FileInfo",
    "InternalError",
    "InvalidPathError",
    "InvalidRequestError",
    "IsDirectoryError",
    "LimitExceededError",
    "NotFoundError",
    "Opening",
    "Output",
    "PermissionDeniedError",
    "Policy",
    "PolicyDeniedError",
    "Process",
    "ProcessInfo",
    "RefChange",
    "Reverted",
    "Run",
    "RunOptions",
    "SandboxError",
    "SandboxIOError",
    "Shell",
    "Step",
    "Summary",
    "UnavailableError",
    "Workspace",
]
