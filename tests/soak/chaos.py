"""Kills the gate, a server, a launcher or a worker at random while clients write and apply. No change that a client was
told of may be lost, and no process may be left behind."""

from __future__ import annotations

import argparse
import collections
import contextlib
import ctypes
import itertools
import os
import random
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness import Box, Connection, Daemon, RpcError, snapshot, wait_for
from harness.observe import command_line, descendants, is_running, process_status

from .stage import Tally, daemon_with_clients

PR_SET_CHILD_SUBREAPER = 36
RUNS_BETWEEN_APPLIES = 6
WORKER = "sandboxd-worker"


class Client:
    """Each run adds a file, replaces `latest`, and leaves a daemonised child for the sandbox to end."""

    def __init__(self, box: Box) -> None:
        self.box = box
        self.workspace = box.workspace
        self.acknowledged: list[int] = []
        self.applied = 0  # how many of those an acknowledged apply has covered
        self.interrupted = 0
        self.problems: list[str] = []
        self._numbers = itertools.count()

    def work(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with Connection(self.box.caller.connect(self.box.daemon.socket)) as connection:
                    while not stop.is_set():
                        self.write(connection)
                        if len(self.acknowledged) - self.applied >= RUNS_BETWEEN_APPLIES:
                            self.apply(connection)
            except (OSError, EOFError, RpcError) as error:
                if isinstance(error, RpcError) and error.kind in ("conflict", "not_found"):
                    self.problems.append(str(error))
                time.sleep(0.05)

    def write(self, connection: Connection) -> None:
        number = next(self._numbers)
        script = (
            f"cat latest; mkdir -p d{number % 7} && echo {number} >d{number % 7}/{number} && "
            f"echo {number} >next && mv next latest || exit; setsid sleep 1000 </dev/null >/dev/null 2>&1 &"
        )
        self.interrupted += 1
        run = connection.call("execute", command=script, workspace=self.workspace, inherit_env=self.box.env)
        if run["status"] != "exited":
            return
        self.interrupted -= 1
        if run["exit_code"] != 0:
            self.problems.append(f"run {number} failed: {run['stderr']}")
            return
        if self.acknowledged and int(run["stdout"] or -1) < self.acknowledged[-1]:
            self.problems.append(f"run {number} saw {run['stdout']!r} after {self.acknowledged[-1]} was acknowledged")
        self.acknowledged.append(number)

    def apply(self, connection: Connection) -> None:
        connection.call("workspace.apply", workspace=self.workspace)
        self.applied = len(self.acknowledged)
        source = {path: content for path, (_, _, content) in snapshot(self.box.source).items()}
        for number in self.acknowledged:
            if source.get(f"d{number % 7}/{number}".encode()) != f"{number}\n".encode():
                self.problems.append(f"the file of run {number} is not in the source after an apply")
        for path in source:
            if path not in (b"latest", b"next") and not path.removeprefix(b"d").replace(b"/", b"").isdigit():
                self.problems.append(f"an apply left {path!r} in the source")

    def settle(self) -> None:
        try:
            with self.box.connect() as connection:
                self.write(connection)
                self.apply(connection)
        except RpcError as error:
            self.problems.append(f"the last run and apply: {error}")


def victims(daemon: Daemon, kind: str) -> list[int]:
    if kind == "daemon":
        return [daemon.pid]
    statuses = {pid: process_status(pid) for pid in descendants(os.getpid()) if is_running(pid)}
    if kind == "worker":
        return [pid for pid, status in statuses.items() if status.get("Name") == WORKER]
    helpers = [pid for pid, status in statuses.items() if status.get("PPid") == str(daemon.pid)]
    return [pid for pid in helpers if command_line(pid)[0] == f"sandboxd-{kind}".encode()]


def orphans(daemon: Daemon) -> list[int]:
    """We are a subreaper, so whatever loses its parent becomes our child. Reaps those that have ended."""
    found = []
    for pid in descendants(os.getpid()):
        if pid != daemon.pid and process_status(pid).get("PPid") == str(os.getpid()):
            found += [pid] if os.waitpid(pid, os.WNOHANG)[0] == 0 else []
    return found


def left_behind(daemon: Daemon, daemon_ended: bool) -> list[str]:
    """A worker that has lost its launcher still serves the daemon, and must go only when that does."""

    def strays() -> dict[int, str | None]:
        names = {pid: process_status(pid).get("Name") for pid in orphans(daemon)}
        return {pid: name for pid, name in names.items() if daemon_ended or name != WORKER}

    with contextlib.suppress(AssertionError):
        wait_for(lambda: not strays(), timeout=20)
    left = strays()
    for pid in left:
        os.kill(pid, signal.SIGKILL)
    return [f"{name} ({pid})" for pid, name in left.items()]


def kill_one(daemon: Daemon, kind: str, dice: random.Random) -> None:
    victim = dice.choice(wait_for(lambda: victims(daemon, kind)))
    with contextlib.suppress(ProcessLookupError):
        os.kill(victim, signal.SIGKILL)
    wait_for(lambda: not is_running(victim))
    if kind == "daemon":
        # At once, as systemd would: the old helpers may still be on their way out.
        daemon.kill()
        daemon.start()


def await_progress(daemon: Daemon, clients: list[Client]) -> None:
    """Until a run is acknowledged again. A daemon that gave up is started anew, as its unit would do."""
    before = sum(len(client.acknowledged) for client in clients)

    def progressed() -> bool:
        if not daemon.running:
            daemon.start()
        return sum(len(client.acknowledged) for client in clients) > before + len(clients)

    wait_for(progressed, timeout=120)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev chaos", description=__doc__)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    parser.add_argument("--rootless", action="store_true", help="use an unprivileged daemon even as root")
    options = parser.parse_args()
    dice = random.Random(options.seed)
    tally = Tally("chaos")
    print(f"seed {options.seed}")
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0:
        sys.exit("cannot become a subreaper")

    with daemon_with_clients(options.clients, options.rootless) as (daemon, boxes):
        clients = [Client(box) for box in boxes]
        kinds = dice.choices(["daemon", "server", "launcher", "worker"], k=options.kills)
        left: list[str] = []
        stop = threading.Event()
        with ThreadPoolExecutor(len(clients)) as pool, contextlib.ExitStack() as cleanup:
            cleanup.callback(stop.set)
            working = [pool.submit(client.work, stop) for client in clients]
            for kind in kinds:
                await_progress(daemon, clients)
                time.sleep(dice.uniform(0, 0.3))
                kill_one(daemon, kind, dice)
                left += [f"{stray} after the {kind} was killed" for stray in left_behind(daemon, kind == "daemon")]
            await_progress(daemon, clients)
        for future, client in zip(working, clients):
            future.result()
            client.settle()

        acknowledged = sum(len(client.acknowledged) for client in clients)
        print(f"killed {dict(collections.Counter(kinds))}, cutting {sum(c.interrupted for c in clients)} runs short")
        problems = [problem for client in clients for problem in client.problems]
        tally.check_none(problems, f"losses and wrong answers among {acknowledged} acknowledged runs")
        with boxes[0].connect() as connection:
            tally.check(connection.call("audit.verify")["valid"], "the audit chain verifies")
            tally.check(not connection.call("run.list", status="running")["runs"], "no run still reads 'running'")
        tally.check(daemon.stop() == 0, "the daemon stops cleanly")
        tally.check_none(left + left_behind(daemon, daemon_ended=True), "processes left behind")
    return tally.finish()


if __name__ == "__main__":
    sys.exit(main())
