"""The rows about large sources, large change sets, real work and much output."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from .measure import Row, in_turn, spawn
from .subject import Subject, fill

ROUNDS = 200
MEMORY_GOAL_MIB = 96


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
    shutil.rmtree(large)


def template(subject: Subject, files: int) -> Path:
    tree = subject.scratch / f"template{files}"
    if not tree.exists():
        fill(tree, files)
    return tree


def staged(subject: Subject, files: int) -> tuple[str, Path, float]:
    """A workspace with that many new files, and the time from the end of their writer to the reply."""
    source = subject.new_source()
    archive = subject.scratch / f"archive{files}.tar"
    if not archive.exists():
        spawn(["tar", "-C", template(subject, files), "-cf", archive, "."])
    os.link(archive, source / "files.tar")
    workspace = subject.workspace(source)
    os.sync()
    _, run = subject.client.run(workspace=workspace, command="tar -xmf files.tar && date +%s.%N")
    reported = (time.time() - float(run["stdout"])) * 1000
    if run["summary"]["added"] < files:
        raise RuntimeError(f"only {run['summary']} were reported")
    return workspace, source, reported


def pending_files(subject: Subject) -> Iterator[Row]:
    full, _, _ = staged(subject, 50_000)
    empty = subject.workspace(subject.new_source())
    os.sync()
    ours, theirs = in_turn(
        [
            lambda: subject.client.run(workspace=full, argv=["true"])[0],
            lambda: subject.client.run(workspace=empty, argv=["true"])[0],
        ],
        ROUNDS,
    )
    yield Row("A run in a workspace with 50,000 pending files", ours, "an empty workspace", theirs, at_most=2)
    subject.client.call("workspace.discard", workspace=full)


def report_and_apply(subject: Subject, files: int) -> tuple[float, float]:
    """The disk is synced first, here as for `cp`, so that neither pays for earlier writes."""
    workspace, source, reported = staged(subject, files)
    time.sleep(0.5)
    os.sync()
    applied, _ = subject.client.timed("workspace.apply", workspace=workspace)
    subject.client.call("workspace.discard", workspace=workspace)
    shutil.rmtree(source)
    return reported, applied


def copy_and_sync(subject: Subject, files: int) -> float:
    copy = subject.scratch / "copy"
    os.sync()
    elapsed = spawn(["cp", "-a", template(subject, files), copy]) + spawn(["sync", "-f", copy])
    shutil.rmtree(copy)
    return elapsed


def change_sets(subject: Subject) -> Iterator[Row]:
    rounds = [(report_and_apply(subject, 20_000), copy_and_sync(subject, 20_000)) for _ in range(3)]
    reported, applied = ([ours[part] for ours, _ in rounds] for part in (0, 1))
    find = in_turn([lambda: spawn(["find", template(subject, 20_000), "-printf", "%s"])], 5, warm_up=1)[0]
    yield Row("Reporting 20,000 changed files", reported, "`find -printf '%s'`", find, at_most=4)
    yield Row("Applying them", applied, "`cp -a`, `sync -f`", [copied for _, copied in rounds], at_most=2)

    many_reported, many_applied = report_and_apply(subject, 200_000)
    yield Row("Reporting 200,000", [many_reported], "20,000", reported, at_most=12)
    yield Row("Applying 200,000", [many_applied], "20,000", applied, at_most=12)
    peak = [subject.peak_memory_mib()]
    yield Row("The daemon's peak memory so far", peak, "the bound", [MEMORY_GOAL_MIB], at_most=1, unit="MiB")
    shutil.rmtree(template(subject, 200_000))


def compiling(subject: Subject) -> Iterator[Row]:
    project = subject.scratch / "project"
    script = "meson setup build >/dev/null && ninja -C build sandboxd sbxctl sandboxd-launcher sandboxd-worker"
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
