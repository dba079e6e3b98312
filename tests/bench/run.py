"""./dev bench: measures sandboxd and its peers in turn, and prints a table for each kind of daemon."""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import multiprocessing
import os
import platform
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import latency, peers, scale
from bench.measure import HEADER, Row
from bench.subject import Subject, furnish
from harness import REPO, Box, Daemon, Site

GROUPS: dict[str, Callable[[Subject], Iterator[Row]]] = {
    "one-shot": latency.one_shot,
    "unforeseen": latency.unforeseen,
    "peers": latency.other_peers,
    "throughput": latency.throughput,
    "sbxctl": latency.command_line,
    "shell": latency.shell,
    "dirty-pages": latency.dirty_pages,
    "output": scale.output,
    "connection": scale.connection,
    "compiling": scale.compiling,
    "large-source": scale.large_source,
    "pending-files": scale.pending_files,
    "reviewing": scale.reviewing,
    "change-sets": scale.change_sets,
}
PR_SET_DUMPABLE = 4
TITLES = {"user": "Root's daemon", "rootless": "An unprivileged daemon"}


def not_source(directory: str, names: list[str]) -> set[str]:
    builds = ["build*"] if Path(directory) == REPO else []
    return shutil.ignore_patterns(".git", "node_modules", ".venv", "__pycache__", *builds)(directory, names)


def copy_project(box: Box) -> None:
    project = shutil.copytree(REPO, box.scratch / "project", symlinks=True, ignore=not_source)
    for path in [project, *project.rglob("*")]:
        box.caller.own(path)


def measure(box: Box, installed: Path, groups: list[str]) -> None:
    """In a process of its own that becomes the caller, so that every peer runs as the same ordinary user."""
    if not box.caller.is_current:
        os.setgroups(box.caller.groups)
        os.setgid(box.gid)
        os.setuid(box.uid)
        # As after an exec; sandlock reads its child's memory.
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
    os.environ.clear()
    os.environ.update(box.env)
    os.chdir(box.scratch)
    furnish(box.home)
    subject = Subject(box.scratch, installed, lambda: box.daemon.resident_kib(box.caller, "VmHWM"))
    for group in groups:
        for row in GROUPS[group](subject):
            print(row, flush=True)


def bench(site: Site, setting: str, installed: Path, groups: list[str]) -> bool:
    owner, caller = site.callers(setting)
    with contextlib.closing(Daemon(site, owner)) as daemon:
        daemon.start()
        with contextlib.closing(Box(daemon, caller)) as box:
            if "compiling" in groups:
                copy_project(box)
            print(f"\n{TITLES[setting]}:\n\n{HEADER}", flush=True)
            process = multiprocessing.get_context("fork").Process(target=measure, args=(box, installed, groups))
            process.start()
            process.join()
            return process.exitcode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--setting", choices=TITLES, help="only root's daemon (user) or an unprivileged one (rootless)")
    arguments = parser.parse_args()
    groups = arguments.groups or list(GROUPS)
    if unknown := set(groups) - set(GROUPS):
        parser.error(f"there is no group {', '.join(sorted(unknown))}")
    if arguments.setting == "user" and os.geteuid() != 0:
        parser.error("only root can start root's daemon")
    settings = [arguments.setting] if arguments.setting else list(TITLES) if os.geteuid() == 0 else ["rootless"]

    print(f"{os.cpu_count()} cores, Linux {platform.release()}, load {os.getloadavg()[0]:.1f}; medians")
    with contextlib.closing(Site()) as site:
        installed = site.path / "peers"
        if "peers" in groups:
            peers.install(installed)
        succeeded = [bench(site, setting, installed, groups) for setting in settings]
    return 0 if all(succeeded) else 1


if __name__ == "__main__":
    sys.exit(main())
