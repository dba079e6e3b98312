"""The daemon under measurement, with a client that adds as little time as it can."""

from __future__ import annotations

import io
import itertools
import json
import os
import socket
import tarfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .measure import Action


class Client:
    def __init__(self, path: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(path)
        self._replies = self._socket.makefile("rb")

    def timed(self, method: str, /, **params: Any) -> tuple[float, Any]:
        """From the first byte sent to the last received; encoding and parsing stay outside."""
        line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, default=os.fspath) + "\n"
        data = line.encode()
        start = time.perf_counter()
        self._socket.sendall(data)
        answer = self._replies.readline()
        elapsed = (time.perf_counter() - start) * 1000
        reply = json.loads(answer)
        if "error" in reply:
            raise RuntimeError(f"{method}: {reply['error']['message']}")
        return elapsed, reply["result"]

    def call(self, method: str, /, **params: Any) -> Any:
        return self.timed(method, **params)[1]

    def run(self, method: str = "execute", /, **params: Any) -> tuple[float, Any]:
        """A run counts only if it succeeded with a full audit and was stored."""
        elapsed, run = self.timed(method, **params)
        if run["exit_code"] != 0 or not run["audit"]["full"] or "chain" not in run["audit"]:
            raise RuntimeError(f"not a run to measure: {run}")
        return elapsed, run


class Subject:
    """Made in the process that measures, whose environment is that of a test box."""

    def __init__(self, scratch: Path, peers: Path, peak_kib: Callable[[], int]) -> None:
        self.scratch = scratch
        self.peers = peers
        self._peak_kib = peak_kib
        self.env = dict(os.environ)
        self.client = self.connect()
        self._numbers = itertools.count()

    def connect(self) -> Client:
        return Client(self.env["SANDBOXD_SOCKET"])

    def new_source(self) -> Path:
        """A project of one file, and one secret for the default policy to mask."""
        source = self.scratch / f"source{next(self._numbers)}"
        source.mkdir()
        (source / "README").write_text("hello\n")
        (source / ".env").write_text("TOKEN=dummy\n")
        return source

    def one_shot(self, source: Path, client: Client | None = None) -> Action:
        return lambda: (client or self.client).run(source=source, argv=["true"], inherit_env=self.env)[0]

    def run_in(self, workspace: str) -> Action:
        return lambda: self.client.run(workspace=workspace, argv=["true"])[0]

    def workspace(self, source: Path) -> str:
        return str(self.client.call("workspace.create", source=source, inherit_env=self.env)["workspace"])

    def peak_memory_mib(self) -> float:
        return self._peak_kib() / 1024


def furnish(home: Path) -> None:
    """Things to show, credential stores to hide, and an entry that is none of the command's business."""
    for name in (".bashrc", ".gitconfig", ".cache/pip/x", ".config/gh/hosts.yml", ".ssh/id_ed25519", "Documents/x"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("# dummy\n")


def small_files(files: int, lines: int) -> Iterator[tuple[str, bytes]]:
    """With different contents, a hundred to a directory."""
    for number in range(files):
        yield f"d{number // 10000}/e{number // 100 % 100}/f{number % 100}.txt", f"file {number}\n".encode() * lines


def fill(directory: Path, files: int, lines: int = 8) -> None:
    for name, content in small_files(files, lines):
        if name.endswith("/f0.txt"):
            (directory / name).parent.mkdir(parents=True)
        (directory / name).write_bytes(content)


def pack(path: Path, files: int, lines: int = 8) -> None:
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in small_files(files, lines):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
