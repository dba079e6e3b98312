"""Pairs of backend and mode, as docs/backends.md lists them, and what every one of them must do."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import pytest

from .box import Box
from .observe import all_processes, is_running
from .site import REPO

DIMENSIONS = ("filesystem", "process", "network", "environment")
BEST_EFFORT = {"require": dict.fromkeys(DIMENSIONS, "preferred")}
MODES = ("overlay", "tmpfs", "copy", "worktree", "direct")


def documented_table(heading: str) -> dict[str, dict[str, str]]:
    """The first table under a heading of docs/backends.md, as {first cell: {column: cell}}."""
    section = (REPO / "docs" / "backends.md").read_text().split(f"# {heading}\n")[1].split("\n#")[0]
    rows = [
        [cell.strip(" `") for cell in line.strip("|").split("|")] for line in section.splitlines() if line[:1] == "|"
    ]
    return {row[0]: dict(zip(rows[0][1:], row[1:], strict=True)) for row in rows[2:]}


# Backend container needs an engine and an image, so tests/vm/guest/test_container.py has its share.
BACKENDS = [backend for backend in documented_table("Pairs") if backend != "container"]
CONFINED = [backend for backend in BACKENDS if backend != "host"]


def skip_unless_available(box: Box, backend: str = "auto", mode: str = "auto", **_: Any) -> None:
    info = box.call("daemon.info")
    needs = [("backends", backend), ("modes", mode)]
    if mode == "overlay":
        needs.append(("features", "bubblewrap-overlay" if backend == "bwrap" else "overlayfs"))
    for kind, name in needs:
        for entry in info[kind]:
            if entry["name"] == name and not entry["available"]:
                pytest.skip(f"{name} is unavailable: {entry['reason']}")


def sleepers(seconds: str) -> list[int]:
    """The live processes of `sleep SECONDS`, which a test makes unique."""
    found = []
    for pid in all_processes():
        try:
            words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
        except OSError:
            continue
        if words[:2] == [b"sleep", os.fsencode(seconds)] and is_running(pid):
            found.append(pid)
    return found
