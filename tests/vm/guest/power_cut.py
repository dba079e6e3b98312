"""Brings the service to a bad moment, then prints the line at which the host ends qemu. test_power.py looks at what
the next boot finds."""

from __future__ import annotations

import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

from harness import Connection, wait_for
from harness.service import account

PROJECTS = Path("/home/alice/power")
FILES = 400


def connect() -> Connection:
    return Connection(account("alice").connect(Path("/run/sandboxd/sandboxd.sock")))


def content(version: str, number: int) -> bytes:
    return f"{version} {number}\n".encode()


def stage(connection: Connection, name: str, script: str, files: int) -> Any:
    """Makes a source of old files that is safely on disk, and runs the script in its workspace."""
    alice = account("alice")
    source = alice.make_directory(PROJECTS / name)
    for number in range(files):
        (source / str(number)).write_bytes(content("old", number))
        alice.own(source / str(number))
    workspace = connection.call("workspace.create", source=source, name="default")["workspace"]
    connection.call("execute", workspace=workspace, command="true")
    os.sync()
    run = connection.call("execute", workspace=workspace, command=script)
    assert run["exit_code"] == 0, run
    return workspace


def rewrite(files: int) -> str:
    return f"for ((i = 0; i < {files}; i++)); do echo new $i >$i; done"


def await_sync(connection: Connection, workspace: str) -> None:
    """Only the daemon's own background sync is at work here: the kernel would wait half a minute."""
    wait_for(lambda: not connection.call("workspace.get", workspace=workspace)["unsynced"], timeout=20)
    time.sleep(5)


def freeze() -> None:
    """Stops the daemon's helpers where they are, then commits the file system's journal without the data that still
    waits in the cache: the worst that a power cut can leave."""
    Path("/sys/fs/cgroup/system.slice/sandboxd.service/cgroup.freeze").write_text("1")
    with open(PROJECTS / f"journal-commit-{os.getpid()}", "w") as file:
        os.fsync(file.fileno())


def prepare_run(connection: Connection) -> None:
    await_sync(connection, stage(connection, "settled", rewrite(10), 10))
    stage(connection, "fresh", rewrite(10), 10)


def prepare_apply(connection: Connection) -> None:
    workspace = stage(connection, "applying", rewrite(FILES), FILES)
    await_sync(connection, workspace)
    watched = [PROJECTS / "applying" / str(number) for number in range(0, FILES, 40)]
    connection.send("workspace.apply", workspace=workspace)
    while not any(file.read_bytes().startswith(b"new") for file in watched):
        pass


def main() -> None:
    moment, last_line = sys.argv[1:]
    connection = connect()
    {"run": prepare_run, "apply": prepare_apply}[moment](connection)
    freeze()
    if moment == "apply":
        done = sum((PROJECTS / "applying" / str(number)).read_bytes().startswith(b"new") for number in range(FILES))
        print(f"the apply has replaced {done} of {FILES} files")
        assert done < FILES, "the apply was over before the cut"
    print(last_line, flush=True)
    signal.pause()


if __name__ == "__main__":
    main()
