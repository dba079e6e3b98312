"""Looks at files and processes from outside the product."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Snapshot = dict[bytes, tuple[str, int, "bytes | None"]]


def wait_for(predicate: Callable[[], T], timeout: float = 30) -> T:
    """Polls until the predicate gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise AssertionError(f"still {value!r} after {timeout} s: {predicate}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


def snapshot(path: str | bytes | Path) -> Snapshot:
    """{relative path: (type, mode, bytes or link target)} for a whole tree, every `.git` aside."""
    found: Snapshot = {}
    _walk(os.fsencode(path), b"", found)
    return found


def _walk(directory: bytes, prefix: bytes, found: Snapshot) -> None:
    for name in sorted(os.listdir(directory)):
        if name == b".git":
            continue
        path, key = directory + b"/" + name, prefix + name
        status = os.lstat(path).st_mode
        mode = stat.S_IMODE(status)
        if stat.S_ISLNK(status):
            found[key] = ("symlink", mode, os.readlink(path))
        elif stat.S_ISDIR(status):
            found[key] = ("directory", mode, None)
            with contextlib.suppress(PermissionError):
                _walk(path, key + b"/", found)
        else:
            found[key] = ("file" if stat.S_ISREG(status) else "other", mode, None)
            if stat.S_ISREG(status):
                with contextlib.suppress(PermissionError), open(path, "rb") as file:
                    found[key] = ("file", mode, file.read())


def process_status(pid: int) -> dict[str, str]:
    """The fields of /proc/PID/status; empty once the process is gone."""
    try:
        text = Path(f"/proc/{pid}/status").read_text(errors="replace")
    except OSError:
        return {}
    return {key: value.strip() for key, _, value in (line.partition(":") for line in text.splitlines())}


def command_line(pid: int) -> list[bytes]:
    """One empty word once the process has ended."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
    except OSError:
        return [b""]


def is_running(pid: int) -> bool:
    return not process_status(pid).get("State", "X").startswith(("Z", "X"))


def all_processes() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def descendants(ancestor: int) -> list[int]:
    """Every process beneath `ancestor`, zombies included, parents first."""
    children: dict[int, list[int]] = {}
    for pid in all_processes():
        children.setdefault(int(process_status(pid).get("PPid", 0)), []).append(pid)
    found = [ancestor]
    for pid in found:
        found.extend(children.pop(pid, []))
    return found[1:]
