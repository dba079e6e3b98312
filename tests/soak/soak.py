"""Many clients do many runs. Every result is checked, and afterwards the daemon must hold what it held before."""

from __future__ import annotations

import argparse
import contextlib
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import Box, Caller, Daemon, RpcError, wait_for

from .stage import Tally, daemon_with_clients

IDLE_LIMIT_KIB = 10 * 1024
STALLED_LIMIT_KIB = 96 * 1024
# What malloc and SQLite's page cache may keep. Over 20,000 runs it would show a leak of 100 bytes a run.
MEMORY_SLACK_KIB = 2 * 1024
WARM_UP_RUNS = 8
# Blank sandboxes expire after two minutes, and memory is handed back once the daemon has been idle for a while.
SETTLE_TIMEOUT_S = 150
MEMORY = "KiB in the daemon"


class Client:
    """Keeps a model of what its workspace and its source should hold."""

    def __init__(self, box: Box, seed: int) -> None:
        self.box = box
        self.random = random.Random(seed)
        self.files: dict[str, str] = {}
        self.problems: list[str] = []
        self.connection = box.connect()
        self.workspace = self.connection.call("workspace.create", source=box.source, name="soak")["workspace"]

    def work(self, runs: int) -> None:
        steps = [self.echo, self.pipe, self.write, self.read, self.one_shot, self.stream, self.write_and_apply]
        mixture = self.random.choices(steps, weights=[20, 15, 25, 15, 15, 7, 3], k=runs)
        with self.connection:
            # Each kind comes once first, so that the warm-up makes all that the daemon makes only once.
            for step in (steps + mixture)[:runs]:
                try:
                    step(f"{self.random.getrandbits(64):016x}")
                except (AssertionError, RpcError) as error:
                    self.problems.append(f"{step.__name__}: {error}")
            self.connection.call("workspace.discard", workspace=self.workspace)

    def execute(self, command: str, expected: dict[str, Any], **params: Any) -> Any:
        where = {} if "source" in params else {"workspace": self.workspace}
        run = self.connection.call("execute", command=command, inherit_env=self.box.env, **where, **params)
        expected = {"status": "exited", "exit_code": 0, "stderr": "", **expected}
        seen = {key: run[key] for key in expected}
        assert seen == expected, f"{command!r} gave {seen}, not {expected}"
        return run

    def echo(self, token: str) -> None:
        code = self.random.randrange(100)
        expected = {"stdout": f"{token} {self.box.uid}\n", "stderr": f"{token}\n", "exit_code": code, "changes": []}
        self.execute(f"echo {token} $UID; echo {token} >&2; exit {code}", expected)

    def pipe(self, token: str) -> None:
        text = token * self.random.randrange(1, 2000)
        self.execute("cat", {"stdout": text}, stdin=text)

    def write(self, token: str) -> None:
        name = f"file{self.random.randrange(20)}"
        operation = "modified" if name in self.files else "added"
        self.files[name] = token
        run = self.execute(f"printf {token} >{name}", {})
        changes = [(change["path"], change["op"]) for change in run["changes"]]
        assert changes == [(name, operation)], f"{name} was {operation}, but the run reports {changes}"

    def read(self, _: str) -> None:
        self.execute(f"cat {' '.join(self.files)} </dev/null", {"stdout": "".join(self.files.values())})

    def one_shot(self, token: str) -> None:
        summary = {"added": 2, "modified": 0, "deleted": 0, "renamed": 0, "total": 2}
        script = f"mkdir {token} && : >{token}/x; sleep 1000 >/dev/null 2>&1 &"
        self.execute(script, {"summary": summary}, source=self.box.source, on_exit="discard")

    def stream(self, _: str) -> None:
        self.connection.notifications.clear()
        self.execute("seq 20000", {}, stream=True)
        output = "".join(message["params"].get("data", "") for message in self.connection.notifications)
        assert output.split() == [str(number) for number in range(1, 20001)], "the stream is not 1 to 20000"

    def write_and_apply(self, token: str) -> None:
        self.write(token)
        self.connection.call("workspace.apply", workspace=self.workspace)
        found = {file.name: file.read_text() for file in self.box.source.iterdir()}
        assert found == self.files, f"the source holds {found}, not {self.files}"


def layer_directories(daemon: Daemon) -> set[str]:
    stores = [*daemon.state_dir.glob("layers/*"), *daemon.state_dir.glob("open/*")]
    return {f"{parent}/{name}" for store in stores for parent, names, _ in os.walk(store) for name in names}


def holdings(daemon: Daemon, user: Caller) -> dict[str, int]:
    """Everything that could leak. Only root can count the descriptors of the helpers."""
    processes = [daemon.pid, *daemon.children()]
    descriptors = 0
    for pid in processes:
        with contextlib.suppress(OSError):
            descriptors += len(os.listdir(f"/proc/{pid}/fd"))
    return {
        MEMORY: daemon.resident_kib(user),
        "descriptors": descriptors,
        "mounts": len(Path(f"/proc/{daemon.pid}/mountinfo").read_bytes().splitlines()),
        "processes": len(processes),
        "layer directories": len(layer_directories(daemon)),
    }


def settled_holdings(daemon: Daemon, boxes: list[Box], bounds: dict[str, int]) -> dict[str, int]:
    """Collects garbage, then waits until the holdings are within their bounds and steady for two seconds."""
    for box in {box.uid: box for box in boxes}.values():
        with box.connect() as connection:
            connection.call("daemon.gc", all=True)

    def steady() -> dict[str, int]:
        before = holdings(daemon, boxes[0].caller)
        time.sleep(2)
        within = all(before[name] <= bound for name, bound in bounds.items())
        return before if within and holdings(daemon, boxes[0].caller) == before else {}

    try:
        return wait_for(steady, timeout=SETTLE_TIMEOUT_S)
    except AssertionError:
        return holdings(daemon, boxes[0].caller)


def load(boxes: list[Box], runs: int, seed: int) -> list[str]:
    for box in boxes:
        for file in box.source.iterdir():
            file.unlink()
    clients = [Client(box, seed + index) for index, box in enumerate(boxes)]
    shares = [len(range(index, runs, len(boxes))) for index in range(len(boxes))]
    with ThreadPoolExecutor(len(boxes)) as pool:
        list(pool.map(Client.work, clients, shares))
    return [problem for client in clients for problem in client.problems]


def check_stalled_reader(tally: Tally, daemon: Daemon, box: Box, seconds: int) -> None:
    with box.connect() as stalled, box.connect() as other:
        stalled.send("execute", argv=["yes"], source=box.source, stream=True, inherit_env=box.env)
        stalled.notification("run.output")
        time.sleep(seconds)
        peak = daemon.resident_kib(box.caller, "VmHWM")
        served = other.call("execute", command="echo served", source=box.source)["stdout"] == "served\n"
    tally.check(peak < STALLED_LIMIT_KIB, f"peak while a client ignores an endless stream for {seconds} s: {peak} KiB")
    tally.check(served, "another client is served meanwhile")


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--runs", type=int, default=20000)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    parser.add_argument("--rootless", action="store_true", help="use an unprivileged daemon even as root")
    options = parser.parse_args()
    tally = Tally("soak")
    print(f"seed {options.seed}")

    with daemon_with_clients(options.clients, options.rootless) as (daemon, boxes):
        boxes[0].call("daemon.info")
        idle = daemon.resident_kib(boxes[0].caller)
        tally.check(idle < IDLE_LIMIT_KIB, f"idle after start-up: {idle} KiB")
        check_stalled_reader(tally, daemon, boxes[0], seconds=10 if options.runs >= 20000 else 3)

        problems = load(boxes, WARM_UP_RUNS * len(boxes), ~options.seed)
        baseline = settled_holdings(daemon, boxes, {MEMORY: IDLE_LIMIT_KIB})
        directories = layer_directories(daemon)
        start = time.monotonic()
        problems += load(boxes, options.runs, options.seed)
        took = time.monotonic() - start
        tally.check_none(problems, f"wrong results in {options.runs} runs by {len(boxes)} clients in {took:.0f} s")

        bounds = {**baseline, MEMORY: min(baseline[MEMORY] + MEMORY_SLACK_KIB, IDLE_LIMIT_KIB)}
        after = settled_holdings(daemon, boxes, bounds)
        for name, before in baseline.items():
            tally.check(after[name] <= bounds[name], f"{name}: {before} before, {after[name]} after")
        for path in sorted(layer_directories(daemon) - directories)[:10]:
            print(f"         new: {path}")
        idle = daemon.resident_kib(boxes[0].caller)
        tally.check(idle < IDLE_LIMIT_KIB, f"idle afterwards: {idle} KiB")
        tally.check(daemon.stop() == 0, "the daemon stops cleanly")
    return tally.finish()


if __name__ == "__main__":
    sys.exit(main())
