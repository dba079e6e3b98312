"""Running a command: to its end, or as a handle on a live one."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from typing import Self

from ._connection import Connection, Pool, result_of
from ._errors import ConflictError, DaemonConnectionError, SandboxError
from ._lifetime import Handle
from ._results import Output, Run
from ._wire import CHUNK_BYTES, Json, chunks, get_bytes, put_bytes, to_bytes

# A quick command takes one round trip. A slower one gives its id first, so that cancelling can wait for its end.
_FIRST_REPLY_MS = 50


async def _write_input(peer: Connection | Pool, run: str, data: bytes) -> None:
    for _, chunk in chunks(data):
        await peer.call("run.input", {"run": run, **put_bytes("data", chunk)})


async def run_to_end(pool: Pool, method: str, params: Json, stdin: str | bytes | None) -> Run:
    data = to_bytes(stdin or b"")
    chunked = len(data) > CHUNK_BYTES
    first: Json = {"open_stdin": True} if chunked else put_bytes("stdin", data) if data else {}
    connection = await pool.acquire()
    live = None
    try:
        run = await connection.call(method, params | first | {"yield_ms": _FIRST_REPLY_MS})
        if run["status"] == "running":
            live = run["run"]
            if chunked:
                with suppress(ConflictError):  # The command need not read all of its input.
                    await _write_input(connection, live, data)
                    await connection.call("run.input", {"run": live, "eof": not params.get("open_stdin")})
            run = await connection.call("run.wait", {"run": live})
    except BaseException as error:
        if live or connection.awaiting:
            connection.close()
        if live and not isinstance(error, DaemonConnectionError | GeneratorExit):
            with suppress(SandboxError):
                await pool.call("run.cancel", {"run": live})
        raise
    finally:
        pool.release(connection)
    return Run._of(run)


class AsyncProcess(Handle):
    """A live command. Iterating gives its output as it comes; one task at a time may iterate or wait."""

    def __init__(self, pool: Pool, owner: Handle, run: str) -> None:
        super().__init__(owner)
        self._pool = pool
        self._pending: deque[Output] = deque()
        self._result: Run | None = None
        self._cursor: str | None = None
        self._has_stopped = False
        #: The run's id.
        self.id = run

    async def _advance(self) -> None:
        """Waits for more output or for the end."""
        run = await self._pool.call("run.wait", {"run": self.id, "cursor": self._cursor, "until": "output"})
        self._cursor = run.get("next_cursor")
        pieces = (
            Output(stream="stdout", data=get_bytes(run, "stdout")),
            Output(stream="stderr", data=get_bytes(run, "stderr")),
        )
        self._pending.extend(piece for piece in pieces if piece.data)
        if run["status"] != "running":
            self._finish(await self._pool.call("run.get", {"run": self.id}))

    def _finish(self, run: Json) -> None:
        self._result = Run._of(run)
        self._disown()

    async def _end(self, failed: bool) -> None:
        """A detached command goes on."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Output:
        while not self._pending:
            if self._result:
                raise StopAsyncIteration
            await self._advance()
        return self._pending.popleft()

    async def wait(self) -> Run:
        """Skips the output that was not read, and returns the ended run with its capped output."""
        while not self._result:
            await self._advance()
            self._pending.clear()
        return self._result

    async def wait_stopped(self) -> bool:
        """With `job_control`, and without `detach`: waits until Ctrl-Z has suspended the command, which
        `signal("CONT")` resumes. False if it ends instead. Output is kept for iteration."""
        while not self._has_stopped and not self._result:
            await self._advance()
        self._has_stopped = False
        return not self._result

    async def poll(self) -> Run:
        """The run as it is now."""
        return Run._of(await self._pool.call("run.get", {"run": self.id}))

    async def write(self, data: str | bytes) -> None:
        """Writes to the input of a command that has `open_stdin` or `tty`. Like a pipe, it waits for a reader."""
        await _write_input(self._pool, self.id, to_bytes(data))

    async def close_stdin(self) -> None:
        await self._pool.call("run.input", {"run": self.id, "eof": True})

    async def signal(self, signal: int | str) -> None:
        """Sends a signal, by number or by name."""
        await self._pool.call("run.signal", {"run": self.id, "signal": signal})

    async def resize(self, rows: int, cols: int) -> None:
        await self._pool.call("run.resize", {"run": self.id, "rows": rows, "cols": cols})

    async def cancel(self) -> Run:
        """Ends the whole process tree, and returns once it is gone."""
        return Run._of(await self._pool.call("run.cancel", {"run": self.id}))


class StreamedProcess(AsyncProcess):
    """A command that lives as long as its connection, which carries all of its output."""

    def __init__(self, pool: Pool, owner: Handle, run: str, connection: Connection) -> None:
        super().__init__(pool, owner, run)
        self._connection: Connection | None = connection

    async def _advance(self) -> None:
        if not self._connection:
            self._finish(await self._pool.call("run.wait", {"run": self.id}))
            return
        try:
            message = await self._connection.receive()
        except DaemonConnectionError:
            if self._connection:
                raise
            return  # Another task closed this process.
        if message.get("method") == "run.output":
            params = message["params"]
            self._pending.append(Output(stream=params["stream"], data=get_bytes(params, "data")))
        elif message.get("method") == "run.stopped":
            self._has_stopped = True
        elif "method" not in message and self._connection:
            self._pool.release(self._connection)
            self._connection = None
            self._finish(result_of(message))

    async def _end(self, failed: bool) -> None:
        if connection := self._connection:
            self._connection = None
            connection.close()
            with suppress(DaemonConnectionError):
                self._result = await self.cancel()


async def start_streamed(pool: Pool, owner: Handle, method: str, params: Json) -> AsyncProcess:
    connection = await pool.acquire()
    try:
        await connection.send(method, params | {"stream": True})
        while "method" in (message := await connection.receive()):
            if message["method"] == "run.started":
                return StreamedProcess(pool, owner, message["params"]["run"], connection)
    except BaseException:
        connection.close()
        raise
    # It ended without starting: the policy refused the program, say.
    pool.release(connection)
    return AsyncProcess(pool, owner, result_of(message)["run"])


async def start_detached(pool: Pool, owner: Handle, params: Json) -> AsyncProcess:
    run = await pool.call("execute", params | {"detach": True})
    return AsyncProcess(pool, owner, run["run"])
