"""A JSON-RPC connection that shares no code with the product's clients."""

from __future__ import annotations

import itertools
import json
import os
import socket
from typing import Any

from . import sanitizer, schema

RECEIVE_TIMEOUT_S = 150


class RpcError(Exception):
    def __init__(self, error: dict[str, Any]) -> None:
        self.code: int = error["code"]
        self.message: str = error["message"]
        self.data: dict[str, Any] = error.get("data") or {}
        self.kind: str | None = self.data.get("kind")
        super().__init__(f"{self.kind or self.code}: {self.message}")


class Connection:
    """For one thread at a time. `notifications` has every notification received so far, as whole messages."""

    def __init__(self, sock: socket.socket) -> None:
        sock.settimeout(RECEIVE_TIMEOUT_S)
        self.socket = sock
        self.notifications: list[dict[str, Any]] = []
        self._input = bytearray()
        self._ids = itertools.count(1)
        self._methods: dict[int, str] = {}
        self._replies: dict[Any, dict[str, Any]] = {}

    def call(self, method: str, /, **params: Any) -> Any:
        return self.result(self.send(method, **params))

    def send(self, method: str, /, **params: Any) -> int:
        """Sends a request without waiting, and returns its id."""
        request = next(self._ids)
        self._methods[request] = method
        message = {"jsonrpc": "2.0", "id": request, "method": method, "params": params}
        self.send_raw(json.dumps(message, default=os.fspath) + "\n")
        return request

    def send_raw(self, data: bytes | str) -> None:
        """Sends exactly these bytes: no newline is added."""
        self.socket.sendall(data.encode() if isinstance(data, str) else data)

    def receive(self) -> Any:
        """The next message, whatever it is. Raises EOFError when the daemon has closed the connection."""
        line = self._read_line()
        sanitizer.scan("a message from the daemon", line)
        message = json.loads(line.decode())
        if isinstance(message, dict):
            self._note(message)
        return message

    def result(self, request: int) -> Any:
        """Waits for the reply to `request`; gives its result or raises RpcError."""
        while request not in self._replies:
            message = self.receive()
            if isinstance(message, dict) and "error" in message and message.get("id") is None:
                raise RpcError(message["error"])
        reply = self._replies.pop(request)
        if "error" in reply:
            raise RpcError(reply["error"])
        return reply["result"]

    def notification(self, method: str) -> Any:
        """The params of the first notification of this kind, waiting for one if need be."""
        for index in itertools.count():
            while index >= len(self.notifications):
                self.receive()
            if self.notifications[index]["method"] == method:
                return self.notifications[index]["params"]

    def read_exactly(self, size: int) -> bytes:
        """For the raw bytes that follow a `run.output` under `raw_output`."""
        while len(self._input) < size:
            self._fill()
        data = bytes(self._input[:size])
        del self._input[:size]
        return data

    def close(self) -> None:
        self.socket.close()

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _note(self, message: dict[str, Any]) -> None:
        if "method" in message:
            self.notifications.append(message)
        elif method := self._methods.pop(message["id"], None):
            self._replies[message["id"]] = message
            if "result" in message:
                schema.check_result(method, message["result"])

    def _read_line(self) -> bytes:
        scanned = 0
        while (end := self._input.find(b"\n", scanned)) < 0:
            scanned = len(self._input)
            self._fill()
        return self.read_exactly(end + 1)

    def _fill(self) -> None:
        data = self.socket.recv(1 << 18)
        if not data:
            raise EOFError("the daemon closed the connection")
        self._input += data
