"""One caller with a fresh source, home and scratch directory, in front of a daemon."""

from __future__ import annotations

import contextlib
import os
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import sanitizer
from .caller import Caller
from .connection import Connection, RpcError
from .daemon import Daemon
from .site import remove_tree

GIT_ENVIRONMENT = {
    "GIT_AUTHOR_NAME": "test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
    "GIT_CONFIG_NOSYSTEM": "1",
}


class Box:
    def __init__(self, daemon: Daemon, caller: Caller) -> None:
        self.daemon = daemon
        self.caller = caller
        self.uid = caller.uid
        self.gid = caller.gid
        self.bin = daemon.site.bin
        self.directory = daemon.site.new_directory("box", caller)
        self.source = caller.make_directory(self.directory / "source")
        self.home = caller.make_directory(self.directory / "home")
        self.scratch = caller.make_directory(self.directory / "scratch")
        self.env = {
            **daemon.site.environment(self.home, report_files=True),
            **GIT_ENVIRONMENT,
            "SANDBOXD_SOCKET": str(daemon.socket),
        }
        self._cleanup = contextlib.ExitStack()
        self._connections: dict[tuple[int, int], Connection] = {}

    def sibling(self, other_user: int = 0) -> Box:
        """Another box on the same daemon: the same caller's, or (1 to 7, as root only) another user's."""
        box = Box(self.daemon, Caller.unused(other_user) if other_user else self.caller)
        self._cleanup.callback(box.close)
        return box

    def write(self, path: str | bytes | Path, content: str | bytes = "", mode: int = 0o644) -> Path:
        """Makes a file and its parents as the caller's. A relative path lies in the source."""
        file = self.source / os.fsdecode(path)
        self.caller.make_directory(file.parent)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        self.caller.own(file)
        file.chmod(mode)
        return file

    def popen(self, argv: Sequence[Any], **options: Any) -> subprocess.Popen[Any]:
        """Starts anything as the caller. It is killed with the box if it still runs."""
        defaults = {"env": self.env, "cwd": self.source, **self.caller.popen_arguments()}
        process = subprocess.Popen(argv, **{**defaults, **options})
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        return process

    def host(self, script: str, check: bool = True, **options: Any) -> subprocess.CompletedProcess[Any]:
        """Runs bash as the caller in the source, with no sandbox."""
        return self._complete(["bash", "-c", script], check=check, **options)

    def sbxctl(self, *args: Any, check: bool = True, **options: Any) -> subprocess.CompletedProcess[Any]:
        """Output is text, unless `text=False` or `input` is bytes."""
        return self._complete([self.bin / "sbxctl", *args], check=check, **options)

    def connect(self) -> Connection:
        return self._cleanup.enter_context(Connection(self.caller.connect(self.daemon.socket)))

    def call(self, method: str, /, **params: Any) -> Any:
        """Uses one connection for each thread and each life of the daemon."""
        key = (threading.get_ident(), self.daemon.pid)
        if key not in self._connections:
            self._connections[key] = self.connect()
        return self._connections[key].call(method, **params)

    def run(self, script: str | None = None, /, **params: Any) -> Any:
        """`execute` in the source's workspace `default`, unless params name another. None leaves a param out."""
        where = {} if "workspace" in params else {"source": self.source, "name": "default"}
        merged = {"command": script, "inherit_env": self.env, **where, **params}
        return self.call("execute", **{key: value for key, value in merged.items() if value is not None})

    @property
    def workspace(self) -> str:
        """The id of the source's workspace `default`, which is made if it is missing."""
        try:
            found = self.call("workspace.get", source=self.source, name="default")
        except RpcError as error:
            if error.kind != "not_found":
                raise
            found = self.call("workspace.create", source=self.source, name="default", inherit_env=self.env)
        return str(found["workspace"])

    def close(self) -> None:
        """Ends the caller's processes, connections and runs in this source."""
        self._cleanup.close()
        with contextlib.suppress(OSError, EOFError, RpcError), self.connect() as connection:
            for run in connection.call("run.list", source=self.source, status="running")["runs"]:
                connection.call("run.cancel", run=run["run"])
        remove_tree(self.directory)

    def _complete(self, argv: Sequence[Any], check: bool, **options: Any) -> subprocess.CompletedProcess[Any]:
        data = options.pop("input", None)
        timeout = options.pop("timeout", None)
        if options.pop("text", not isinstance(data, bytes)):
            options = {"encoding": "utf-8", "errors": "surrogateescape", **options}
        if options.get("cwd") is None:
            options.pop("cwd", None)
        stdin = subprocess.DEVNULL if data is None else subprocess.PIPE
        process = self.popen(argv, **{"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options})
        stdout, stderr = process.communicate(data, timeout)
        sanitizer.scan(f"the stderr of {argv[0]}", stderr)
        assert not check or process.returncode == 0, f"{argv} exited with {process.returncode}:\n{stdout}{stderr}"
        return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)
