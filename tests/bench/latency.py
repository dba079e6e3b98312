"""The rows about the cost of one small command."""

from __future__ import annotations

import itertools
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from . import peers
from .measure import Action, Row, in_turn, spawn
from .subject import Subject

ROUNDS = 300


def one_shot(subject: Subject) -> Iterator[Row]:
    source = subject.new_source()
    work = "One-shot `execute` of `true`, 20 ms apart"
    ours, bubblewrap, bare = in_turn(
        [subject.one_shot(source), peers.bubblewrap(source, subject.scratch), lambda: spawn(["true"])], ROUNDS
    )
    yield Row(work, ours, "bubblewrap", bubblewrap, at_most=1 / 2.5)
    yield Row(work, ours, "no sandbox", bare)


def unforeseen(subject: Subject) -> Iterator[Row]:
    """The runs that no prebuilt sandbox waits for."""
    source = subject.new_source()
    names = (f"SHAPE_{number}" for number in itertools.count())

    def first() -> float:
        return subject.client.run(source=source, argv=["true"], inherit_env=subject.env, env={next(names): ""})[0]

    actions = [first, subject.run_in(subject.workspace(source)), peers.bubblewrap(source, subject.scratch)]
    ours, kept, bubblewrap = in_turn(actions, ROUNDS)
    yield Row("A one-shot that is the first of its kind", ours, "bubblewrap", bubblewrap)
    yield Row("A run in a workspace that exists", kept, "bubblewrap", bubblewrap)


def other_peers(subject: Subject) -> Iterator[Row]:
    source = subject.new_source()
    others: list[tuple[str, Callable[[], Action], int]] = [
        ("sandlock", lambda: peers.sandlock(subject.peers, source), ROUNDS),
        ("srt", lambda: peers.sandbox_runtime(subject.peers, source, subject.scratch), 10),
    ]
    for name, make, rounds in others:
        try:
            ours, theirs = in_turn([subject.one_shot(source), make()], rounds)
        except (OSError, ImportError, RuntimeError) as error:
            print(f"{name} was not measured: {error}", file=sys.stderr)
        else:
            yield Row("One-shot `execute` of `true`, 20 ms apart", ours, name, theirs, at_most=1)


def runs_a_second(actions: list[Action], total: int) -> float:
    def repeat(action: Action) -> None:
        for _ in range(total // len(actions)):
            action()

    start = time.perf_counter()
    with ThreadPoolExecutor(len(actions)) as pool:
        list(pool.map(repeat, actions))
    return total / (time.perf_counter() - start)


def throughput(subject: Subject) -> Iterator[Row]:
    source = subject.new_source()
    for clients, work in [(1, "The same, back to back"), (16, "The same, with 16 clients")]:
        sides = [
            [subject.one_shot(source, subject.connect()) for _ in range(clients)],
            [peers.bubblewrap(source, subject.scratch) for _ in range(clients)],
        ]
        ours, theirs = in_turn([partial(runs_a_second, side, 320) for side in sides], 7, pause_s=0.3, warm_up=1)
        yield Row(work, ours, "bubblewrap", theirs, at_least=1, unit="runs/s")


def command_line(subject: Subject) -> Iterator[Row]:
    source = subject.new_source()
    os.chdir(source)
    argv = ["sbxctl", "run", "-q", "--discard", "--", "true"]
    ours, theirs = in_turn([lambda: spawn(argv), peers.bubblewrap(source, subject.scratch)], ROUNDS)
    yield Row("`sbxctl run -q --discard -- true`", ours, "bubblewrap", theirs, at_most=1 / 1.5)


def shell(subject: Subject) -> Iterator[Row]:
    source = subject.new_source()
    opened = subject.client.call("shell.open", workspace=subject.workspace(source))["shell"]

    def in_shell() -> float:
        return subject.client.run("shell.exec", shell=opened, command="true")[0]

    ours, theirs, kept = in_turn(
        [in_shell, subject.one_shot(source), subject.run_in(subject.workspace(source))], ROUNDS
    )
    subject.client.call("shell.close", shell=opened)
    yield Row("`shell.exec` of `true`", ours, "our one-shot", theirs, at_most=0.5)
    yield Row("`shell.exec` of `true`", ours, "a run in a workspace", kept)


def dirty_pages(subject: Subject) -> Iterator[Row]:
    run = subject.one_shot(subject.new_source())
    quiet: list[float] = []
    beside: list[float] = []
    for _ in range(3):
        os.sync()
        quiet += in_turn([run], 50)[0]
        with (subject.scratch / "dirt").open("wb") as dirt:
            for _ in range(500):
                dirt.write(bytes(1_000_000))
        beside += in_turn([run], 50, warm_up=0)[0]
        (subject.scratch / "dirt").unlink()
    yield Row("A one-shot beside 500 MB of dirty pages", beside, "a quiet machine", quiet, at_most=2)
