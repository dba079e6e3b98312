"""Finds the daemon, or starts the user's own, by the same rules and with the same files as sbxctl."""

from __future__ import annotations

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from ._errors import DaemonConnectionError

SYSTEM_SOCKET = "/run/sandboxd/sandboxd.sock"

_SUN_PATH_BYTES = 107
_START_SECONDS = 60  # The recovery of a large apply comes before the socket.
_HANDOVER_SECONDS = 10
_LOG_ROTATE_BYTES = 1 << 20
_SERVICE_VARIABLES = ("LISTEN_", "WATCHDOG_", "NOTIFY_SOCKET", "JOURNAL_STREAM")


def dial(named: str | None) -> socket.socket:
    """A connected, blocking socket. One that was named is never started."""
    if path := named or os.environ.get("SANDBOXD_SOCKET"):
        try:
            return _connect(path)
        except OSError as error:
            hint = "start the daemon, or name no socket to have one started on demand"
            raise DaemonConnectionError(f"cannot connect to {path}: {error.strerror}", {"hint": hint}) from error
    with suppress(OSError):
        return _connect(SYSTEM_SOCKET)
    try:
        return _UserDaemon().reach()
    except (OSError, RuntimeError) as error:
        hint = "set XDG_STATE_HOME to a directory that you can write"
        raise DaemonConnectionError(f"cannot start the daemon: {error}", {"hint": hint}) from error


def _connect(path: str | Path) -> socket.socket:
    if len(os.fsencode(path)) > _SUN_PATH_BYTES:
        detour = os.open(path, os.O_PATH)
        try:
            return _connect(f"/proc/self/fd/{detour}")
        finally:
            os.close(detour)
    sock = socket.socket(socket.AF_UNIX)
    try:
        sock.settimeout(None)  # Whatever socket.setdefaulttimeout was given.
        sock.connect(os.fspath(path))
    except BaseException:
        sock.close()
        raise
    return sock


def _connect_own(path: str | Path) -> socket.socket | None:
    """A request carries the whole environment, so it goes to nobody else's socket."""
    try:
        sock = _connect(path)
    except OSError:
        return None
    _, uid, _ = struct.unpack("iII", sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if uid == os.geteuid() and _answers(sock):
        return sock
    sock.close()
    return None


def _answers(sock: socket.socket) -> bool:
    """A daemon that exits from idleness drops the clients of its last moment. One that has answered stays."""
    try:
        sock.sendall(b'{"jsonrpc":"2.0","id":0,"method":"daemon.info"}\n', socket.MSG_NOSIGNAL)
        with sock.makefile("rb") as replies:
            return replies.readline().endswith(b"\n")
    except ConnectionError:
        return False


def _xdg(variable: str, under_home: str) -> Path:
    value = os.environ.get(variable, "")
    return (Path(value) if os.path.isabs(value) else Path.home() / under_home) / "sandboxd"


def _runtime_directory() -> Path | None:
    """After su, and in containers, the variable often names another user's directory or one that cannot exist."""
    path = Path(os.environ.get("XDG_RUNTIME_DIR", ""))
    if path.is_absolute():
        with suppress(OSError):
            path.mkdir(0o700, exist_ok=True)
            if path.stat().st_uid == os.geteuid():
                return path / "sandboxd"
    return None


def _find_program() -> str:
    # A relative directory would find a program of the project that is about to be confined.
    directories = [*os.get_exec_path(), os.path.dirname(sys.executable), "/usr/local/bin", "/usr/bin"]
    if program := shutil.which("sandboxd", path=os.pathsep.join(filter(os.path.isabs, directories))):
        return program
    hint = "install sandboxd, or name a running daemon's socket in SANDBOXD_SOCKET"
    raise DaemonConnectionError("cannot start the daemon: sandboxd is not on PATH", {"hint": hint})


def _private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)


class _UserDaemon:
    """Its lock on its state keeps it single. Clients take turns through start.lock only so that a crowd of them starts
    one process, and keep the last socket in that file for a client with another XDG_RUNTIME_DIR."""

    def __init__(self) -> None:
        self._state = _xdg("XDG_STATE_HOME", ".local/state")
        self._socket = (_runtime_directory() or self._state) / "sandboxd.sock"
        self._log = self._state / "sandboxd.log"
        self._began = time.monotonic()

    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    def reach(self) -> socket.socket:
        if sock := _connect_own(self._socket):
            return sock
        self._state.mkdir(0o700, parents=True, exist_ok=True)
        with open(self._state / "start.lock", "a+b", opener=_private) as lock:
            if sock := self._connect_or_take_turn(lock.fileno()):
                return sock
            lock.seek(0)
            if (recorded := lock.read()) and (sock := _connect_own(os.fsdecode(recorded))):
                return sock
            sock = self._start()
            lock.truncate(0)
            lock.write(os.fsencode(self._socket))
            return sock

    def _connect_or_take_turn(self, lock: int) -> socket.socket | None:
        """A holder that was stopped with Ctrl-Z must not block the rest, so the wait ends when a daemon answers."""
        while self._elapsed() < _START_SECONDS / 2:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if sock := _connect_own(self._socket):
                    return sock
                time.sleep(0.01)
            else:
                break
        return _connect_own(self._socket)

    def _start(self) -> socket.socket:
        program = _find_program()
        handover_ends = self._elapsed() + _HANDOVER_SECONDS
        while True:
            daemon, log_offset = self._spawn(program)
            while self._elapsed() < _START_SECONDS:
                status = daemon.returncode
                if sock := _connect_own(self._socket):
                    return sock
                if status is not None:
                    break
                time.sleep(0.002)
            # Either the last daemon is still on its way out, or the new one was idle before we reached it.
            if daemon.returncode not in (0, os.EX_TEMPFAIL) or self._elapsed() > handover_ends:
                raise self._failure(program, daemon.returncode, log_offset)
            time.sleep(0.1)

    def _spawn(self, program: str) -> tuple[subprocess.Popen[bytes], int]:
        argv: list[str | Path] = [program, "--socket", self._socket, "--state-dir", self._state]
        argv += ["--idle-exit", os.environ.get("SANDBOXD_IDLE_EXIT") or "10m"]
        if (config := _xdg("XDG_CONFIG_HOME", ".config") / "sandboxd.conf").exists():
            argv += ["--config", config]
        env = {name: value for name, value in os.environ.items() if not name.startswith(_SERVICE_VARIABLES)}
        with suppress(FileNotFoundError):
            if self._log.stat().st_size > _LOG_ROTATE_BYTES:
                self._log.rename(f"{self._log}.1")
        with open(self._log, "ab", opener=_private) as log:
            offset = log.tell()
            daemon = subprocess.Popen(
                argv, env=env, cwd="/", stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        threading.Thread(target=daemon.wait, name="sandboxd reaper", daemon=True).start()
        return daemon, offset

    def _failure(self, program: str, status: int | None, log_offset: int) -> DaemonConnectionError:
        what = f"did not answer within {_START_SECONDS} seconds" if status is None else f"ended with status {status}"
        last_words = self._log.read_bytes()[log_offset:][-700:].decode(errors="replace").strip()
        message = f"cannot start the daemon: {program} {what}\n{last_words}".strip()
        return DaemonConnectionError(message, {"hint": f"its log is {self._log}"})
