"""A persistent shell."""

from __future__ import annotations

from contextlib import suppress
from typing import Unpack

from ._connection import Pool
from ._errors import DaemonConnectionError, NotFoundError
from ._lifetime import Handle, Opening
from ._options import CommandOptions, command_params
from ._process import AsyncProcess, run_to_end, start_streamed
from ._results import Run
from ._wire import Json


class AsyncShell(Handle):
    """A confined shell whose directory, variables and functions carry over. Closing it ends its background jobs."""

    def __init__(self, pool: Pool, owner: Handle, shell: str) -> None:
        super().__init__(owner)
        self._pool = pool
        self.id = shell

    def _params(self, command: str, options: CommandOptions) -> Json:
        return {"shell": self.id, **command_params(command, options, CommandOptions.__optional_keys__)}

    async def run(self, command: str, *, stdin: str | bytes | None = None, **options: Unpack[CommandOptions]) -> Run:
        """Runs a command to its end. A timeout or an interruption ends the command and keeps the shell."""
        return await run_to_end(self._pool, "shell.exec", self._params(command, options), stdin)

    def start(self, command: str, **options: Unpack[CommandOptions]) -> Opening[AsyncProcess]:
        """Starts a command and streams its output. Closing the process cancels it."""
        return Opening(start_streamed(self._pool, self, "shell.exec", self._params(command, options)))

    async def _end(self, failed: bool) -> None:
        with suppress(NotFoundError, DaemonConnectionError):  # It expired, or ended with its workspace or daemon.
            await self._pool.call("shell.close", {"shell": self.id})
