"""Timing, and the figures that a row of the benchmark reports."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Action = Callable[[], float]
WARM_UP = 5


def timed(work: Callable[[], object]) -> float:
    """In milliseconds."""
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def spawn(argv: Sequence[str | Path], env: Mapping[str, str] | None = None) -> float:
    """The time of a whole process, started with as little of Python's own overhead as there is."""
    words = [str(word) for word in argv]
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]
    environment = dict(env or os.environ)
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawnp(words[0], words, environment, file_actions=quiet), 0)
    elapsed = (time.perf_counter() - start) * 1000
    if status != 0:
        raise RuntimeError(f"{words} failed with status {os.waitstatus_to_exitcode(status)}")
    return elapsed


def spawn_on_terminal(argv: Sequence[str | Path], most_lines: int) -> float:
    """The same with its output on a terminal, which that must fit."""
    words = [str(word) for word in argv]
    ours, theirs = os.openpty()
    os.set_blocking(ours, False)
    start = time.perf_counter()
    pid = os.posix_spawnp(
        words[0], words, os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, theirs, fd) for fd in (1, 2)]
    )
    _, status = os.waitpid(pid, 0)
    elapsed = (time.perf_counter() - start) * 1000
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    if status != 0 or shown.count(b"\n") > most_lines:
        raise RuntimeError(f"{words} ended with status {status} after writing {shown!r}")
    return elapsed


def in_turn(actions: Sequence[Action], rounds: int, pause_s: float = 0.02, warm_up: int = WARM_UP) -> list[list[float]]:
    """Each action once a round, so that a change in the machine's mood falls on all of them alike."""
    samples: list[list[float]] = [[] for _ in actions]
    for _ in range(warm_up + rounds):
        for action, taken in zip(actions, samples, strict=True):
            time.sleep(pause_s)
            taken.append(action())
    return [taken[warm_up:] for taken in samples]


def describe(samples: Sequence[float], unit: str) -> str:
    def number(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"

    text = f"{number(statistics.median(samples))} {unit}"
    if len(samples) >= 100:
        text += f" (p99 {number(statistics.quantiles(samples, n=100, method='inclusive')[-1])})"
    return text


@dataclass
class Row:
    """Our samples beside those of a yardstick. The goal bounds the ratio of the medians, ours to theirs."""

    work: str
    ours: Sequence[float]
    yardstick: str
    theirs: Sequence[float]
    at_most: float | None = None
    at_least: float | None = None
    unit: str = "ms"

    def __str__(self) -> str:
        ratio = statistics.median(self.ours) / statistics.median(self.theirs)
        goal = ""
        if self.at_most is not None:
            goal = f"≤ {self.at_most:.2f}: {'met' if ratio <= self.at_most else 'MISSED'}"
        elif self.at_least is not None:
            goal = f"≥ {self.at_least:.2f}: {'met' if ratio >= self.at_least else 'MISSED'}"
        cells = [self.work, describe(self.ours, self.unit), self.yardstick, describe(self.theirs, self.unit)]
        return "| " + " | ".join([*cells, f"{ratio:.3f}" if ratio < 0.1 else f"{ratio:.2f}", goal]) + " |"


HEADER = "| Work | sandboxd | Against | Theirs | Ratio | Goal |\n|---|---|---|---|---|---|"
