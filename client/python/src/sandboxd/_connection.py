"""Connections to the daemon.

The package's logic is written once, as coroutines over a `Connection`. The asyncio connection suspends them as usual.
The blocking one never does, so the sync API runs the same coroutines to their end with no event loop.

A connection carries one request at a time. That makes a client safe to share between threads, tasks and event loops,
lets a slow reader stall only its own command, and makes closing the connection a sure way to cancel that command.
"""

from __future__ import annotations

import asyncio
import json
import os
import socket
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from ._discovery import dial
from ._errors import DaemonConnectionError, error_from_wire
from ._wire import Json

_RECEIVE_BYTES = 256 << 10


def _jsonable(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")


def result_of(reply: Json) -> Json:
    if "error" in reply:
        raise error_from_wire(reply["error"])
    result: Json = reply["result"]
    return result


class Connection(ABC):
    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._buffer = bytearray()
        self._pid = os.getpid()
        self._reading = False
        self._closed = False
        #: A request has been sent, and its reply has not been read.
        self.awaiting = False

    @classmethod
    @abstractmethod
    async def open(cls, path: str | None) -> Self: ...

    @abstractmethod
    async def _write(self, data: bytes) -> None: ...

    @abstractmethod
    async def _read(self) -> bytes: ...

    async def send(self, method: str, params: Json) -> None:
        given = {key: value for key, value in params.items() if value is not None}
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": given}
        line = json.dumps(request, default=_jsonable, allow_nan=False).encode() + b"\n"
        self.awaiting = True
        try:
            await self._write(line)
        except ConnectionError:
            return  # A daemon that refuses a connection says why before it hangs up: receive() reports that.

    async def receive(self) -> Json:
        """The next notification, or the reply."""
        scanned = 0
        while (end := self._buffer.find(b"\n", scanned)) < 0:
            scanned = len(self._buffer)
            self._buffer += await self._read_more()
        message: Json = json.loads(self._buffer[:end])
        del self._buffer[: end + 1]
        self.awaiting = "method" in message
        return message

    async def _read_more(self) -> bytes:
        self._reading = True
        try:
            data = await self._read()
        except OSError:
            data = b""
        finally:
            self._reading = False
            if self._closed:
                self._socket.close()
        if not data:
            hint = "pending changes are kept; the next call connects again"
            raise DaemonConnectionError("the daemon closed the connection before it replied", {"hint": hint})
        return data

    async def call(self, method: str, params: Json) -> Json:
        await self.send(method, params)
        while "method" in (message := await self.receive()):
            pass
        return result_of(message)

    def is_reusable(self) -> bool:
        """False in the middle of a request, after the daemon has hung up, and in the child of a fork."""
        if self.awaiting or self._buffer or self._pid != os.getpid():
            return False
        try:
            self._socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def close(self) -> None:
        """Also wakes a reader in another task or thread, which is then the one to close the socket."""
        self._closed = True
        if self._pid == os.getpid():
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
        if not self._reading:
            self._socket.close()


class BlockingConnection(Connection):
    @classmethod
    async def open(cls, path: str | None) -> Self:
        return cls(dial(path))

    async def _write(self, data: bytes) -> None:
        self._socket.sendall(data, socket.MSG_NOSIGNAL)

    async def _read(self) -> bytes:
        return self._socket.recv(_RECEIVE_BYTES)


class AsyncioConnection(Connection):
    @classmethod
    async def open(cls, path: str | None) -> Self:
        sock = await asyncio.to_thread(dial, path)
        sock.setblocking(False)
        return cls(sock)

    async def _write(self, data: bytes) -> None:
        await asyncio.get_running_loop().sock_sendall(self._socket, data)

    async def _read(self) -> bytes:
        return await asyncio.get_running_loop().sock_recv(self._socket, _RECEIVE_BYTES)


class Pool:
    """Lends connections, and opens one when none is idle."""

    def __init__(self, kind: type[Connection], path: str | None, max_idle: int = 2) -> None:
        self._kind = kind
        self._max_idle = max_idle
        self._path = path
        self._idle: list[Connection] = []
        self._lock = threading.Lock()

    def for_asyncio(self) -> Pool:
        """A pool on the same daemon that keeps no connection, and so needs no closing."""
        return Pool(AsyncioConnection, self._path, max_idle=0)

    async def acquire(self) -> Connection:
        with self._lock:
            while self._idle:
                connection = self._idle.pop()
                if connection.is_reusable():
                    return connection
                connection.close()
        return await self._kind.open(self._path)

    def release(self, connection: Connection) -> None:
        with self._lock:
            if len(self._idle) < self._max_idle and connection.is_reusable():
                self._idle.append(connection)
            else:
                connection.close()

    async def call(self, method: str, params: Json) -> Json:
        connection = await self.acquire()
        try:
            return await connection.call(method, params)
        finally:
            self.release(connection)

    async def pages(self, method: str, params: Json) -> list[Json]:
        pages = [await self.call(method, params)]
        while cursor := pages[-1].get("next_cursor"):
            pages.append(await self.call(method, params | {"cursor": cursor}))
        return pages

    async def items(self, method: str, params: Json, key: str) -> list[Any]:
        return [item for page in await self.pages(method, params) for item in page[key]]

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def __del__(self) -> None:
        self.close()  # An adapter that was given a directory has no moment at which to close its client.
