"""The executor of the OpenAI Agents SDK's shell tool.

Agent(name="coder", tools=[ShellTool(executor=SandboxdExecutor("my-project"))])
"""

from __future__ import annotations

import os

from agents import ShellCallOutcome, ShellCommandOutput, ShellCommandRequest, ShellResult

from .. import AsyncShell, AsyncWorkspace, Client, Shell, Workspace
from ._common import awaitable_view, error_text, output_text

__all__ = ["SandboxdExecutor"]

_MIN_OUTPUT_BYTES = 1024
_MAX_OUTPUT_BYTES = 1 << 20


class SandboxdExecutor:
    """Runs the model's commands in a workspace, in a persistent shell, or in a directory's "default" workspace.

    `timeout` is the most seconds that a command gets, whatever the model asks for.
    """

    def __init__(
        self, target: str | os.PathLike[str] | Workspace | AsyncWorkspace | Shell | AsyncShell, *, timeout: float = 600
    ) -> None:
        if timeout <= 0:
            raise ValueError("timeout must be positive")
        if isinstance(target, str | os.PathLike):
            with Client() as client:
                target = client.workspace(target)
        self._target = awaitable_view(target) if isinstance(target, Workspace | Shell) else target
        self._timeout = timeout

    async def __call__(self, request: ShellCommandRequest) -> ShellResult:
        action = request.data.action
        asked = (action.timeout_ms or 0) / 1000
        timeout = min(asked, self._timeout) if asked > 0 else self._timeout
        # The SDK would keep only the head of long output. Errors are at the tail, so let the daemon cut the middle.
        size = min(max((action.max_output_length or _MAX_OUTPUT_BYTES) // 2, _MIN_OUTPUT_BYTES), _MAX_OUTPUT_BYTES)

        outputs = []
        for command in action.commands:
            run = await self._target.run(command, timeout=timeout, max_output_bytes=size)
            timed_out = run.status == "timed_out"
            outcome = ShellCallOutcome("timeout") if timed_out else ShellCallOutcome("exit", run.returncode)
            outputs.append(ShellCommandOutput(output_text(run, "stdout"), error_text(run), outcome, command))
            if timed_out:
                break
        return ShellResult(outputs, max_output_length=action.max_output_length)
