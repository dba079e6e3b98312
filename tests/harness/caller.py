"""The users that tests act as. None of them is ever added to the machine's user database."""

from __future__ import annotations

import ctypes
import os
import platform
import pwd
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# setgroups, setresgid, setresuid. The C library's wrappers change every thread; the calls themselves change one.
SYSCALLS = {"x86_64": (116, 119, 117), "aarch64": (159, 149, 147)}
SUN_PATH_BYTES = 107


@dataclass(frozen=True)
class Caller:
    uid: int
    gid: int
    groups: tuple[int, ...] = ()

    @staticmethod
    def current() -> Caller:
        return Caller(os.geteuid(), os.getegid(), tuple(os.getgroups()))

    @staticmethod
    def unused(index: int) -> Caller:
        """A user with no passwd entry and one supplementary group. The uid follows from our pid, so that test
        processes running side by side do not share the kernel's limits for a user."""
        taken = {entry.pw_uid for entry in pwd.getpwall()}
        uid = 20000 + os.getpid() % 4000 * 8 + index
        while uid in taken:
            uid += 8
        return Caller(uid, uid, (uid + 100000,))

    @property
    def is_current(self) -> bool:
        return self.uid == os.geteuid()

    def popen_arguments(self) -> dict[str, Any]:
        identity = {"user": self.uid, "group": self.gid, "extra_groups": list(self.groups)}
        return {"umask": 0o022, **({} if self.is_current else identity)}

    def own(self, path: Path) -> None:
        if not self.is_current:
            os.lchown(path, self.uid, self.gid)

    def make_directory(self, path: Path) -> Path:
        """Also makes missing parents, all of them the caller's."""
        if not path.is_dir():
            self.make_directory(path.parent)
            path.mkdir()
            path.chmod(0o755)
            self.own(path)
        return path

    def connect(self, path: Path) -> socket.socket:
        """A connection on which SO_PEERCRED and SO_PEERGROUPS give this user."""
        if self.is_current:
            return _connect(path)
        with ThreadPoolExecutor(1, initializer=self._become_in_this_thread) as thread:
            return thread.submit(_connect, path).result()

    def _become_in_this_thread(self) -> None:
        syscall = ctypes.CDLL(None, use_errno=True).syscall
        setgroups, setresgid, setresuid = SYSCALLS[platform.machine()]
        groups = (ctypes.c_uint32 * len(self.groups))(*self.groups)
        if (
            syscall(setgroups, len(groups), groups) < 0
            or syscall(setresgid, self.gid, self.gid, self.gid) < 0
            or syscall(setresuid, self.uid, self.uid, self.uid) < 0
        ):
            raise OSError(ctypes.get_errno(), f"cannot become uid {self.uid}")


def _connect(path: Path) -> socket.socket:
    sock = socket.socket(socket.AF_UNIX)
    try:
        if len(os.fsencode(path)) <= SUN_PATH_BYTES:
            sock.connect(os.fsencode(path))
        else:
            handle = os.open(path, os.O_PATH)
            try:
                sock.connect(f"/proc/self/fd/{handle}")
            finally:
                os.close(handle)
    except OSError:
        sock.close()
        raise
    return sock
