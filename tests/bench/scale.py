"""The rows about large sources, large change sets, real work and much output."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness.site import PROGRAMS

from .measure import Row, in_turn, spawn, spawn_on_terminal
from .subject import Subject, fill, pack

ROUNDS = 200
MEMORY_GOAL_MIB = 96
SCREEN_LINES = 24
GIGABYTE = 1_000_000_000
# Knows no proxy. It times itself, from before it connects, and fails unless every byte has passed.
TRANSFER = """
import socket, sys, time
port, direction, total = int(sys.argv[1]), sys.argv[2], int(sys.argv[3])
block, start = bytearray(1_000_000), time.perf_counter()
with socket.create_connection(("127.0.0.1", port)) as peer:
    peer.sendall(direction[0].encode())
    if direction == "upload":
        for _ in range(total // len(block)):
            peer.sendall(block)
        peer.shutdown(socket.SHUT_WR)
        passed = int(peer.makefile().read())
    else:
        passed = sum(iter(lambda: peer.recv_into(block), 0))
assert passed == total
print((time.perf_counter() - start) * 1000)
"""
REPOSITORY = """git init -q && printf 'node_modules/\\n*.tar\\n' >.gitignore && echo code >main.js && git add -A &&
    git -c user.name=bench -c user.email=bench@example.invalid commit -qm first"""


def large_source(subject: Subject) -> Iterator[Row]:
    large = subject.new_source()
    fill(large, 100_000)
    os.sync()
    names = iter(range(100))

    def first_run() -> float:
        """Under a new name, the daemon has never seen the tree."""
        nonlocal large
        large = large.rename(large.with_name(f"large{next(names)}"))
        return subject.one_shot(large)()

    first, find = in_turn([first_run, lambda: spawn(["find", large])], 5, pause_s=0.2, warm_up=1)
    yield Row("The first run in a source of 100,000 files", first, "`find`", find, at_most=2)
    later, small = in_turn([subject.one_shot(large), subject.one_shot(subject.new_source())], ROUNDS)
    yield Row("Later runs there", later, "a source of one file", small, at_most=1.2)


def settle() -> None:
    """Nobody pays for earlier writes."""
    time.sleep(0.5)
    os.sync()


def staged(subject: Subject, files: int, op: str = "added") -> tuple[str, float]:
    """A workspace with that many added or modified files, and the time from the end of their writer to the reply."""
    source = subject.new_source()
    archive = subject.scratch / f"archive{files}.tar"
    if not archive.exists():
        pack(archive, files)
    os.link(archive, source / "files.tar")
    if op == "modified":
        fill(source, files, lines=7)
    workspace = subject.workspace(source)
    settle()
    _, run = subject.client.run(workspace=workspace, command="tar --overwrite -xmf files.tar && date +%s.%N")
    reported = (time.time() - float(run["stdout"])) * 1000
    if run["summary"][op] < files:
        raise RuntimeError(f"only {run['summary']} were reported")
    return workspace, reported


def pending_files(subject: Subject) -> Iterator[Row]:
    full, _ = staged(subject, 50_000)
    empty = subject.workspace(subject.new_source())
    settle()
    ours, theirs = in_turn([subject.run_in(full), subject.run_in(empty)], ROUNDS)
    yield Row("A run in a workspace with 50,000 pending files", ours, "an empty workspace", theirs, at_most=2)

    def in_shell(workspace: str) -> Callable[[], float]:
        shell = subject.client.call("shell.open", workspace=workspace)["shell"]
        return lambda: subject.client.run("shell.exec", shell=shell, command="/bin/true")[0]

    ours, theirs = in_turn([in_shell(full), in_shell(empty)], ROUNDS)
    yield Row("A shell's command there", ours, "an empty workspace", theirs, at_most=2)


def report_and_apply(subject: Subject, files: int, op: str) -> tuple[float, float]:
    workspace, reported = staged(subject, files, op)
    settle()
    return reported, subject.client.timed("workspace.apply", workspace=workspace)[0]


def copy_and_sync(subject: Subject, tree: Path) -> float:
    copy = subject.new_source() / "copy"
    settle()
    return spawn(["cp", "-a", tree, copy]) + spawn(["sync", "-f", copy])


def change_sets(subject: Subject) -> Iterator[Row]:
    tree = subject.scratch / "template"
    fill(tree, 20_000)
    for op in ("modified", "added"):
        found, copied, reported, applied = [], [], [], []
        for _ in range(3):
            copied.append(copy_and_sync(subject, tree))
            found.append(spawn(["find", tree, "-printf", "%s"]))
            times = report_and_apply(subject, 20_000, op)
            reported.append(times[0])
            applied.append(times[1])
        yield Row(f"Reporting 20,000 {op} files", reported, "`find -printf '%s'`", found, at_most=4)
        yield Row("Applying them", applied, "`cp -a`, `sync -f`", copied, at_most=2)

    times = report_and_apply(subject, 200_000, "added")
    yield Row("Reporting 200,000 added files", times[:1], "20,000", reported, at_most=12)
    yield Row("Applying them", times[1:], "20,000", applied, at_most=12)
    peak = [subject.peak_memory_mib()]
    yield Row("The daemon's peak memory so far", peak, "the bound", [MEMORY_GOAL_MIB], at_most=1, unit="MiB")


def reviewing(subject: Subject) -> Iterator[Row]:
    """As after `npm install`: 30,000 ignored files in 3,000 directories, and one edit."""
    install = "tar -xmf packages.tar && echo edited >>main.js"
    tree = subject.scratch / "packages" / "node_modules"
    for package in range(1500):
        for number in range(20):
            file = tree / f"package{package}" / ("lib" if number >= 3 else "") / f"file{number}.js"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"module.exports = {package * 20 + number}\n")
    source, direct = subject.new_source(), subject.new_source()
    for project in (source, direct):
        os.chdir(project)
        spawn(["sh", "-c", f"tar -cf packages.tar -C {tree.parent} node_modules && {REPOSITORY}"])
    spawn(["sh", "-c", install])
    os.chdir(source)
    spawn(["sbxctl", "run", "-q", "-c", install])
    settle()

    def on_terminal(*argv: str | Path) -> Callable[[], float]:
        return lambda: spawn_on_terminal(argv, SCREEN_LINES)

    def status_after_command(pause_s: float) -> float:
        spawn(["sbxctl", "run", "-q", "true"])
        time.sleep(pause_s)
        return actions[0]()

    actions = [on_terminal("sbxctl", "status"), on_terminal("sbxctl", "diff", "--no-pager")]
    of_git = on_terminal("git", "-C", direct, "--no-pager", "status", "--ignored")
    firsts = [lambda: status_after_command(0), lambda: status_after_command(2)]
    at_once, later, status, diff, git = in_turn([*firsts, *actions, of_git], 10, warm_up=1)
    yield Row("`sbxctl status` after installing 30,000 ignored files", status, "`git status --ignored`", git, at_most=2)
    yield Row("`sbxctl diff` on a terminal there", diff, "the same", git, at_most=2)
    yield Row("The first `sbxctl status` there, 2 s after a command", later, "the same", git, at_most=2)
    yield Row("The same at once", at_once, "the same", git, at_most=2)


def compiling(subject: Subject) -> Iterator[Row]:
    project = subject.scratch / "project"
    script = f"meson setup build >/dev/null && ninja -C build {' '.join(PROGRAMS)}"
    os.chdir(project)
    env = {**subject.env, "CC": "cc"}

    def outside() -> float:
        elapsed = spawn(["sh", "-c", script], env)
        shutil.rmtree(project / "build")
        return elapsed

    def inside() -> float:
        return spawn(["sbxctl", "run", "-q", "--discard", "-e", "CC", "-c", script], env)

    ours, theirs = in_turn([inside, outside], 3, pause_s=0.5, warm_up=0)
    yield Row("Compiling this project", ours, "outside", theirs, at_most=1.05)


def output(subject: Subject) -> Iterator[Row]:
    os.chdir(subject.new_source())
    writer = "head -c 1000000000 /dev/zero"
    ours, theirs = in_turn(
        [
            lambda: spawn(["bash", "-o", "pipefail", "-c", f"sbxctl run -q --discard -- {writer} | cat"]),
            lambda: spawn(["bash", "-o", "pipefail", "-c", f"{writer} | cat"]),
        ],
        5,
        warm_up=1,
    )
    yield Row("1 GB of output through `sbxctl run`", ours, "a plain pipe", theirs, at_most=3)


def serve_transfers(listener: socket.socket) -> None:
    """Until the listener is shut down."""
    block = bytearray(1_000_000)
    with contextlib.suppress(OSError):
        while True:
            with listener.accept()[0] as peer:
                if peer.recv(1) == b"u":
                    peer.sendall(b"%d" % sum(iter(functools.partial(peer.recv_into, block), 0)))
                else:
                    for _ in range(GIGABYTE // len(block)):
                        peer.sendall(block)


def reported_time(argv: list[str]) -> float:
    return float(subprocess.check_output(argv, stdin=subprocess.DEVNULL))


def connection(subject: Subject) -> Iterator[Row]:
    os.chdir(subject.new_source())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve_transfers, args=(listener,), daemon=True).start()
        port = listener.getsockname()[1]
        sandbox = ["sbxctl", "run", "-q", "--discard", "--allow-net", f"127.0.0.1:{port}", "--"]
        for direction in ("download", "upload"):
            client = ["python3", "-c", TRANSFER, str(port), direction, str(GIGABYTE)]
            actions = [functools.partial(reported_time, argv) for argv in (sandbox + client, client)]
            ours, theirs = in_turn(actions, 7, warm_up=1)
            yield Row(f"A 1 GB {direction} over an allowed connection", ours, "a direct one", theirs, at_most=2)
        listener.shutdown(socket.SHUT_RDWR)
