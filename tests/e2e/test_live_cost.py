"""What a live workspace costs follows what changes in it, not what it holds or how long it lives."""

import contextlib
import time
from pathlib import Path

import pytest
from agent_tools import Shell
from live_tools import MIB, SLOWDOWN, Live, Resident, Watcher, soon, stored_bytes

from harness import wait_for
from harness.observe import is_running, process_status

MANY_FILES = """python3 -c 'import os
for d in range(300):
    os.mkdir(f"d{d}")
    for f in range(100):
        open(f"d{d}/{f}", "w").close()'"""


def mounts(box):
    return [
        pid for pid in box.daemon.children() if process_status(pid).get("Name") == "sandboxd-mount" and is_running(pid)
    ]


def processor_seconds(box):
    """Of the daemon and all beneath it."""
    nanoseconds = 0
    for pid in [box.daemon.pid, *box.daemon.children()]:
        for thread in Path(f"/proc/{pid}/task").glob("*"):
            with contextlib.suppress(OSError):
                nanoseconds += int((thread / "schedstat").read_text().split()[0])
    return nanoseconds / 1e9


def test_a_command_costs_about_the_same_beside_thirty_thousand_pending_files(box):
    empty, full = Shell(box.sibling()), Shell(box)
    assert full(MANY_FILES, timeout_ms=150_000)["summary"]["added"] == 30_300
    for command in ("true", "echo more >>file"):
        # In turns, and the fastest of each, so that other work on the machine counts for neither.
        times = {empty: [], full: []}
        for _ in range(25):
            for shell, taken in times.items():
                start = time.perf_counter()
                shell.out(command)
                taken.append(time.perf_counter() - start)
        assert min(times[full]) < 2 * min(times[empty]) + 0.003 * SLOWDOWN, command
    box.call("shell.close", shell=full.id)
    box.call("workspace.discard", workspace=full.workspace)


@pytest.mark.parametrize("setting", ["user", "rootless"])
def test_a_large_pending_file_is_stored_once(own_box, setting):
    """Larger than a layer that is frozen for its size."""
    box = own_box(setting)
    box.host("yes | head -c 300M >large")
    live = Live(box)
    for _ in range(4):
        live.out("echo more >>large")
    assert live.out("stat -c %s large") == f"{300 * MIB + 20}\n"
    assert stored_bytes(box) < 330 * MIB


def test_a_live_checkpoint_stores_only_what_changed_since_the_last(own_box):
    box = own_box()
    live = Live(box)
    live.server()
    live.out("head -c 8M /dev/urandom >large")
    live.call("checkpoint", checkpoint="first")
    before = stored_bytes(box)
    for number in range(4):
        live.out(f"echo {number} >small")
        live.call("checkpoint", checkpoint=f"later{number}")
    assert stored_bytes(box) - before < 2 * MIB


def test_an_idle_live_workspace_uses_no_processor_time(own_box, setting):
    box = own_box(setting)
    box.host("mkdir -p d{1..20}; touch d1/f")
    live = Live(box)
    watcher = Watcher(live, ".")
    Shell(box).out("touch mine")
    box.write("d1/f", "carried")
    watcher.hears("d1/f", "carried")

    def rests_for_two_seconds():
        before = processor_seconds(box)
        time.sleep(2)
        return processor_seconds(box) - before < 0.002 * SLOWDOWN

    wait_for(rests_for_two_seconds, timeout=15 * SLOWDOWN)


def test_commands_share_one_mount(own_box):
    box = own_box()
    live = Live(box)
    Shell(box).out("touch f")
    (kept,) = mounts(box)
    live.out("touch g")
    assert mounts(box) == [kept]
    live.call("discard")
    soon(lambda: not mounts(box))


def test_gc_gives_up_an_unused_mount_and_leaves_one_that_is_in_use(own_box, setting):
    box = own_box(setting)
    live = Live(box)
    server = live.server("echo agent >mine")
    box.call("daemon.gc")
    time.sleep(0.2)
    assert mounts(box) and server.alive
    server.end()
    assert mounts(box)
    box.call("daemon.gc")
    soon(lambda: not mounts(box))
    assert live.out("cat mine") == "agent\n"


def test_an_idle_mount_is_given_up_and_the_workspace_goes_on(own_box, setting):
    box = own_box(setting, config="[daemon]\nmount_idle = 300ms\n")
    box.write("saved", "old\n")
    live = Live(box)
    job = Resident(live)
    job.out("exec 7<saved; echo agent >mine")
    box.host("echo host >t; mv t saved")
    job.comes_to_see("cat saved", "host\n")
    time.sleep(0.6)
    assert mounts(box) and job.alive, "a mount that a process uses is not idle"
    job.end()
    soon(lambda: not mounts(box))
    box.write("saved", "later\n")
    assert (live.out("cat mine saved"), live.pending()) == ("agent\nlater\n", {"mine": "added"})
