"""What the adapters share: a run in words for a model, and awaitable commands on a sync handle."""

from __future__ import annotations

import copy
from typing import Literal

from .._results import Run
from .._shell import AsyncShell
from .._sync import Shell, Workspace
from .._workspace import AsyncWorkspace


def awaitable_view(handle: Workspace | Shell) -> AsyncWorkspace | AsyncShell:
    """The same workspace or shell with a `run` that suspends, so that cancelling the task ends the command."""
    view = copy.copy(handle._inner)
    view._pool = view._pool.for_asyncio()
    return view


def output_text(run: Run, stream: Literal["stdout", "stderr"]) -> str:
    """One stream, with a line that marks the gap if it was truncated."""
    data = run.stdout_data if stream == "stdout" else run.stderr_data
    if gap := run.raw.get(f"{stream}_omitted"):
        data = b"%b\n[... %d bytes omitted ...]\n%b" % (data[: gap["offset"]], gap["bytes"], data[gap["offset"] :])
    return data.decode("utf-8", "replace")


def join_lines(*parts: str) -> str:
    """Concatenates, beginning each part on a line of its own."""
    text = ""
    for part in filter(None, parts):
        text += part if not text or text.endswith("\n") else "\n" + part
    return text


def error_text(run: Run) -> str:
    """Stderr, and then what the sandbox did, which a model could not tell from the command's own output."""
    notes = [f"refused {denial.target}: {denial.reason}" for denial in run.denials]
    if run.restarted:
        notes.append("the shell was restarted, so earlier variables and functions are gone")
    if run.status != "exited":
        notes.append(f"the command {run.outcome}")
    return join_lines(output_text(run, "stderr"), *(f"[sandbox: {note}]\n" for note in notes))
