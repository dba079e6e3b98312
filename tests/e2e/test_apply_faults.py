"""Apply, undo and redo are all or nothing: each step in turn is made to fail, or to kill the worker or the daemon."""

import itertools
import operator
import os
import select
import signal
import time
from types import SimpleNamespace

import pytest

from harness import RpcError, snapshot, wait_for

# Each step is a trial of its own, with several syncs of the disk.
pytestmark = pytest.mark.timeout(900)

SETUP = """
umask 022; seq 20 >merged; echo old >edited; echo old >deleted; echo old >tool; seq 30 >moved; echo old >retyped
mkdir -p gone/deep flattened kept; echo old >gone/deep/f; echo old >flattened/f; echo old >kept/f; ln -s edited link
"""
ACT = """
sed -i 1s/.*/ours/ merged; echo new >edited; rm deleted; chmod 755 tool; mv moved kept/moved; ln -sfn tool link
rm retyped; mkdir retyped; echo new >retyped/f; rm -r gone flattened; echo new >flattened; chmod 700 kept
mkdir -p new/sealed; echo new >new/sealed/f; ln new/sealed/f twin; chmod 555 new/sealed
"""
HOST_EDIT = "sed -i 20s/.*/theirs/ merged"
MOST_STEPS = 500


class Trial:
    """One source with changes pending, and what it looks like without and with them."""

    def __init__(self, first, verb):
        self.box = first.sibling()
        self.box.host(SETUP)
        self.box.host(f"cp -a . ../scratch/direct; cd ../scratch/direct; umask 022; {ACT} {HOST_EDIT}")
        self.workspace = self.box.run(ACT)["workspace"]
        self.box.host(HOST_EDIT)
        self.old, self.new = snapshot(self.box.source), snapshot(self.box.scratch / "direct")
        self.verb = verb
        if verb != "apply":
            self.box.call("workspace.apply", workspace=self.workspace)
        if verb == "undo":
            self.old, self.new = self.new, self.old
        elif verb == "redo":
            self.box.call("workspace.undo", workspace=self.workspace)

    def attempt(self):
        try:
            self.box.call(f"workspace.{self.verb}", workspace=self.workspace)
        except RpcError:
            return False
        return True

    def assert_no_file_is_missing_or_torn(self):
        now = snapshot(self.box.source)
        for path in self.old.keys() & self.new.keys():
            assert path in now, path
            assert now[path][2] in (self.old[path][2], self.new[path][2]), path

    def assert_wholly_old_or_new_and_can_finish(self):
        now = snapshot(self.box.source)
        assert now in (self.old, self.new)
        if now == self.old:
            assert self.attempt()
        assert snapshot(self.box.source) == self.new
        assert self.box.call("workspace.changes", workspace=self.workspace)["changes"] == [] or self.verb == "undo"
        self.box.call("workspace.redo" if self.verb == "undo" else "workspace.undo", workspace=self.workspace)
        assert snapshot(self.box.source) == self.old


def with_hook(own_box, hook):
    """A box, and the file that tells its worker at which step the hook strikes."""
    box = own_box(start=False)
    switch = box.write(box.scratch / "step", "0")
    box.daemon.env[f"SANDBOXD_TEST_{hook}"] = str(switch)
    box.daemon.start()
    return box, switch


@pytest.mark.parametrize(
    ("hook", "verb"),
    [*itertools.product(["APPLY_FAIL_AT", "APPLY_KILL_AT"], ["apply", "undo"]), ("APPLY_FAIL_AT", "redo")],
)
def test_a_fault_at_any_step_leaves_the_source_wholly_old_or_wholly_new(own_box, hook, verb):
    box, switch = with_hook(own_box, hook)
    last_fault = 0
    # A fault after the point of no return need not show, so go on well past the last one that did.
    for step in range(1, MOST_STEPS):
        if step > last_fault + 5:
            break
        trial = Trial(box, verb)
        switch.write_text(str(step))
        succeeded = trial.attempt()
        switch.write_text("0")
        if succeeded:
            assert snapshot(trial.box.source) == trial.new, step
        else:
            last_fault = step
        trial.assert_wholly_old_or_new_and_can_finish()
    assert 10 < last_fault < MOST_STEPS - 10


def attempt_and_kill_daemon(trial):
    """While its launcher is stopped the daemon cannot replace a dead worker, and so cannot recover before it dies."""
    daemon = trial.box.daemon
    launcher = daemon.launcher_pid(trial.box.caller)
    deaths = daemon.log().count("died during a job")
    os.kill(launcher, signal.SIGSTOP)
    try:
        connection = trial.box.connect()
        connection.send(f"workspace.{trial.verb}", workspace=trial.workspace)
        wait_for(
            lambda: select.select([connection.socket], [], [], 0)[0] or daemon.log().count("died during a job") > deaths
        )
        daemon.kill()
    finally:
        os.kill(launcher, signal.SIGKILL)
    return daemon.log().count("died during a job") == deaths


@pytest.mark.parametrize("verb", ["apply", "undo"])
def test_a_daemon_killed_at_any_step_recovers_when_it_starts_again(own_box, verb):
    box, switch = with_hook(own_box, "APPLY_KILL_AT")
    for step in range(1, MOST_STEPS):
        trial = Trial(box, verb)
        switch.write_text(str(step))
        finished = attempt_and_kill_daemon(trial)
        switch.write_text("0")
        trial.assert_no_file_is_missing_or_torn()
        box.daemon.start()
        trial.assert_wholly_old_or_new_and_can_finish()
        if finished:
            break
    assert 10 < step < MOST_STEPS - 1


def test_a_repair_that_cannot_reach_its_source_names_it_and_waits(own_box):
    box, switch = with_hook(own_box, "APPLY_KILL_AT")
    trial = Trial(box, "apply")
    switch.write_text("8")
    assert not attempt_and_kill_daemon(trial)
    switch.write_text("0")
    source, moved = trial.box.source, trial.box.scratch / "moved"
    source.rename(moved)
    source.symlink_to(moved)
    box.daemon.start()
    wait_for(lambda: f"cannot repair an interrupted apply to {source}: " in box.daemon.log())

    source.unlink()
    moved.rename(source)
    box.daemon.restart()
    trial.assert_wholly_old_or_new_and_can_finish()


@pytest.mark.parametrize("option", ["--accept-unsynced", "--force"])
def test_a_layer_left_unsynced_by_a_reboot_is_flagged_until_it_is_accepted(own_box, option):
    box = own_box(env={"SANDBOXD_TEST_BOOT_ID": "first"})
    connection = box.connect()
    connection.send("execute", workspace=box.workspace, command="echo x >f; echo written; sleep 600", stream=True)
    connection.notification("run.output")
    box.daemon.kill()
    box.daemon.env["SANDBOXD_TEST_BOOT_ID"] = "second"
    box.daemon.start()

    assert box.call("workspace.changes", workspace=box.workspace)["unsynced"]
    with pytest.raises(RpcError) as refusal:
        box.call("workspace.apply", workspace=box.workspace)
    assert "--accept-unsynced" in refusal.value.data["hint"]
    box.sbxctl("apply", option)
    assert (box.source / "f").read_text() == "x\n"


def count_writes(box):
    """The run log's count of writes, and the count that has reached the disk."""
    (log,) = box.daemon.state_dir.rglob("session")
    synced = log.with_name("synced")
    return log.read_bytes()[64:72], synced.exists() and synced.read_bytes()


def reboot_once_synced(box):
    wait_for(lambda: operator.eq(*count_writes(box)))
    box.daemon.kill()
    box.daemon.env["SANDBOXD_TEST_BOOT_ID"] = "second"
    box.daemon.start()


@pytest.mark.parametrize("method", ["workspace.get", "workspace.changes", "workspace.diff"])
def test_what_a_review_of_a_kept_mount_records_is_synced(own_box, method):
    box = own_box(env={"SANDBOXD_TEST_BOOT_ID": "first"})
    box.host("for i in 0 1 2 3 4 5 6 7 8 9; do echo old >$i; done")
    box.run("sleep 0.3")  # long enough for the mount to be kept
    box.run("sleep 0.3; for i in 0 1 2 3 4 5 6 7 8 9; do echo new >$i; done")
    time.sleep(0.6)  # the run's own sync comes first
    box.call(method, workspace=box.workspace)

    reboot_once_synced(box)
    assert not box.call("workspace.get", workspace=box.workspace)["unsynced"]


def test_what_a_live_process_writes_is_synced_though_no_call_follows(own_box):
    box = own_box(env={"SANDBOXD_TEST_BOOT_ID": "first"})
    run = box.run("read -r _; echo agent >f; exec sleep 60", open_stdin=True, detach=True)["run"]
    before, _ = count_writes(box)
    box.call("run.input", run=run, data="\n")
    wait_for(lambda: count_writes(box)[0] != before)

    reboot_once_synced(box)
    workspace = box.call("workspace.get", workspace=box.workspace)
    assert (workspace["unsynced"], workspace["summary"]["total"]) == (False, 1)


def test_accepting_an_unsynced_layer_overrides_no_conflict(own_box):
    box = own_box(env={"SANDBOXD_TEST_BOOT_ID": "first", "SANDBOXD_TEST_NO_SYNC": "1"})
    box.run("echo agent >f")
    box.daemon.env["SANDBOXD_TEST_BOOT_ID"] = "second"
    box.daemon.restart()
    box.write("f", "host\n")

    assert box.call("workspace.get", workspace=box.workspace)["unsynced"]
    assert box.sbxctl("apply", "--accept-unsynced", check=False).returncode == 3
    assert (box.source / "f").read_text() == "host\n"


@pytest.mark.parametrize("mode", ["overlay", "copy", "worktree"])
def test_a_fork_and_its_parent_are_synced_by_a_clean_stop(own_box, mode):
    box = own_box(env={"SANDBOXD_TEST_BOOT_ID": "first"})
    box.host("git init -q && git commit -q --allow-empty -m first")
    parent = box.run("echo x >f", mode=mode)["workspace"]
    box.daemon.restart()
    fork = box.call("workspace.fork", workspace=parent)["workspace"]
    box.daemon.env["SANDBOXD_TEST_BOOT_ID"] = "second"
    box.daemon.restart()

    assert [box.call("workspace.get", workspace=each)["unsynced"] for each in (parent, fork)] == [False, False]
    box.call("workspace.apply", workspace=fork)
    assert (box.source / "f").read_text() == "x\n"


def test_an_edit_between_a_crash_and_its_recovery_loses_neither_side(own_box):
    box, switch = with_hook(own_box, "APPLY_KILL_AT")
    box.host("echo old | tee a >b")
    workspace = box.run("echo new | tee a >b")["workspace"]
    switch.write_text("7")  # the journal, two files, the flush, the change of phase, one swap, and then the other
    attempt_and_kill_daemon(SimpleNamespace(box=box, workspace=workspace, verb="apply"))
    switch.write_text("0")
    assert box.host("cat a b; echo mine >b").stdout == "new\nold\n"

    box.daemon.start()
    assert [c["path"] for c in box.call("workspace.changes", workspace=workspace)["conflicts"]] == ["b"]
    assert box.host("ls -A; cat b").stdout == "a\nb\nmine\n"
    assert box.run("cat b")["stdout"] == "new\n"
