"""What the soak and chaos runs share: a daemon with its clients, and a tally of checks."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass

from harness import Box, Caller, Daemon, Site

USERS = 4


@dataclass
class Tally:
    name: str
    passed: int = 0
    failed: int = 0

    def check(self, holds: bool, statement: str) -> None:
        print(f"{'ok    ' if holds else 'FAILED'} {statement}", flush=True)
        self.passed += holds
        self.failed += not holds

    def check_none(self, problems: list[str], what: str) -> None:
        self.check(not problems, f"{what}: {len(problems)}")
        for problem in problems[:10]:
            print(f"         {problem[:600]}")

    def finish(self) -> int:
        print(f"{self.name}: {self.passed} passed, {self.failed} failed")
        return int(self.failed > 0)


@contextlib.contextmanager
def daemon_with_clients(count: int, rootless: bool) -> Iterator[tuple[Daemon, list[Box]]]:
    """Root's daemon serves several users; anyone else's serves its owner."""
    with contextlib.closing(Site()) as site:
        rootless = rootless or os.geteuid() != 0
        callers = [site.user] if rootless else [Caller.unused(index) for index in range(USERS)]
        with contextlib.closing(Daemon(site, site.user if rootless else Caller.current())) as daemon:
            daemon.start()
            yield daemon, [Box(daemon, callers[index % len(callers)]) for index in range(count)]
