#!/usr/bin/python3
"""Holds the C source to the table of directories in docs/architecture.md, and prints each thing that breaks it."""

from __future__ import annotations

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

TOPS = ("backends", "client", "daemon", "protocol", "schema")
ROW = re.compile(r"^\| `((?:" + "|".join(TOPS) + r")[\w/]*)` \|[^|]*\|([^|]*)\|$", re.MULTILINE)
INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)
EXTERNAL_FUNCTION = re.compile(r"^(?!static)\w[^;(){}=\n]*?\b(\w+)\([^;{]*\)\n\{", re.MULTILINE)
STRING_OR_COMMENT = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|/\*.*?\*/""", re.DOTALL)

# Only these may name what only Linux has. The rest uses POSIX.1-2024, and the headers in backends/sys.
LINUX_DIRECTORIES = (
    "backends/confine",
    "backends/stage/live",
    "backends/sys/linux",
    "daemon/gate",
    "daemon/init",
    "daemon/launcher",
)
LINUX_ONLY = re.compile(
    r"""
    <linux/[\w/]+ | <(?:mntent|malloc)\.h | <sys/(?:statfs|vfs|xattr|mount|sysmacros|sysinfo|syscall)\.h
    | backends/sys/linux/\w+ | /proc/(?:\w+|%) | /sys/fs/\w+
    | \b(?: (?:pidfd|inotify|fanotify|memfd|eventfd|signalfd|timerfd|epoll)(?:_\w+)?
        | O_PATH | O_TMPFILE | O_NOATIME | AT_EMPTY_PATH | RENAME_(?:NOREPLACE|EXCHANGE|WHITEOUT) | FICLONE
        | SOCK_SEQPACKET | SO_PEER\w+ | SCM_CREDENTIALS | ucred | POLLRDHUP | CLOCK_BOOTTIME | CLONE_[A-Z]+
        | F_(?:[GS]ETLEASE|SETSIG|[GS]ETPIPE_SZ|ADD_SEALS|GET_SEALS) )\b
    | \b(?: renameat2 | openat2 | statx | getdents64 | [fl]?(?:get|set|list|remove)xattr | syncfs | sync_file_range
        | fallocate | copy_file_range | sendfile | splice | close_range | prctl | prlimit | syscall | unshare | setns
        | gettid | setfs[ug]id | sched_[gs]etaffinity | getrandom | malloc_trim | sigabbrev_np ) (?=\()
    """,
    re.VERBOSE,
)


def read_table(page: Path) -> dict[str, set[str]]:
    """Each row's directory, with all that it may use. A row can only name the rows above it."""
    table: dict[str, set[str]] = {}
    for directory, named in ROW.findall(page.read_text()):
        table[directory] = {directory}.union(*(table[name] for name in re.findall(r"`(.+?)`", named)))
    return table


def row_of(path: Path, table: dict[str, set[str]]) -> str | None:
    return next((str(parent) for parent in path.parents if str(parent) in table), None)


def wrong_includes(sources: dict[Path, str], table: dict[str, set[str]]) -> Iterator[str]:
    for path, text in sources.items():
        row = row_of(path, table)
        if row is None:
            yield f"{path}: its directory has no row in docs/architecture.md"
            continue
        for header in INCLUDE.findall(text):
            if "/" in header and row_of(Path(header), table) not in table[row]:
                yield f"{path}: {row} may not use {header}"


def include_cycles(sources: dict[Path, str]) -> Iterator[str]:
    uses: dict[Path, set[Path]] = defaultdict(set)
    for path, text in sources.items():
        uses[path.parent] |= {Path(header).parent for header in INCLUDE.findall(text)} - {path.parent}
    while True:
        try:
            graphlib.TopologicalSorter(uses).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            yield "include cycle: " + " -> ".join(map(str, cycle))
            uses[cycle[0]].discard(cycle[1])


def functions_defined_twice(sources: dict[Path, str]) -> Iterator[str]:
    places = defaultdict(list)
    for path, text in sources.items():
        for name in set(EXTERNAL_FUNCTION.findall(text)) - {"main"}:
            places[name].append(str(path))
    for name, paths in places.items():
        if len(paths) > 1:
            yield f"{name}() is defined in {' and in '.join(paths)}"


def linux_only_names(sources: dict[Path, str]) -> Iterator[str]:
    for path, text in sources.items():
        if not any(path.is_relative_to(directory) for directory in LINUX_DIRECTORIES):
            code = STRING_OR_COMMENT.sub(lambda found: found[1] or " ", text)
            if names := sorted(set(LINUX_ONLY.findall(code))):
                yield f"{path}: only Linux has {', '.join(names)}; use backends/sys"


def main() -> int:
    sources = {path: path.read_text() for top in TOPS for path in sorted(Path(top).rglob("*.[ch]"))}
    sources = {path: text for path, text in sources.items() if "node_modules" not in path.parts}
    table = read_table(Path("docs/architecture.md"))
    faults = [*wrong_includes(sources, table), *include_cycles(sources), *functions_defined_twice(sources)]
    faults += linux_only_names(sources)
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
