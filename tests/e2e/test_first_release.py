"""State written by each release still works. Unpacking gives every file a new inode, so this is also the restore of
a backup. The truth is the same scripts, run directly."""

import contextlib
import itertools
import os
import sqlite3
import subprocess

import pytest

from fixtures import release_state as made
from harness import REPO, Box, snapshot, wait_for

ARCHIVES = sorted((REPO / "tests/fixtures").glob("state-*.tar.gz"))
STATES = [(archive, user) for archive in ARCHIVES for user in made.users_in(archive)]
TWO_USERS = REPO / "tests/fixtures/state-0.1.0-two-users.tar.gz"


@pytest.fixture
def unpack(site, daemons):
    """Gives a daemon, not yet started, with an archive's state."""
    if os.geteuid() != 0:
        pytest.skip("needs root, to restore another user's layers")

    def unpacked(archive):
        daemon = cleanup.enter_context(contextlib.closing(made.DaemonAtSrv(site, archive)))
        daemons.append(daemon)
        subprocess.run([*made.TAR, "-C", daemon.directory, "-xzf", archive], check=True)
        return daemon

    with contextlib.ExitStack() as cleanup:
        yield unpacked


@pytest.fixture(params=STATES, ids=lambda state: f"{state[0].name}-{state[1].uid}")
def restored(request, unpack):
    archive, user = request.param
    daemon = unpack(archive)
    daemon.start()
    with contextlib.closing(Box(daemon, user)) as box:
        yield box


def workspace(box, name):
    return box.call("workspace.get", source=made.source_of(box.caller), name=name)["workspace"]


def assert_source_is_as_after(box, *scripts):
    # The direct run has no /tmp of its own.
    box.host("\n".join([made.SETUP, *scripts]).replace("/tmp/", f"{box.scratch}/"))
    assert snapshot(box.daemon.projects[box.caller]) == snapshot(box.source)


def test_the_first_release_is_among_them():
    kinds = ["", "-two-users", "-unprivileged"]
    assert {f"state-0.1.0{kind}.tar.gz" for kind in kinds} <= {archive.name for archive in ARCHIVES}


def test_runs_and_their_audits_read_back(restored):
    runs = restored.call("run.list", workspace=workspace(restored, "default"))["runs"]
    last = restored.call("run.get", run=runs[0]["run"])
    assert (len(runs), last["stdout"], last["metadata"], last["audit"]["full"]) == (2, "done\n", {"step": 2}, True)
    assert ("renamed", "moved") in [(change["path"], change.get("old_path")) for change in last["changes"]]
    verdict = restored.call("audit.verify")
    assert (verdict["valid"], verdict["checked"]) == (True, 4)
    assert verdict["head"] in restored.sbxctl("log", "--verify", "--json").stdout


def test_pending_changes_mount_and_apply_with_a_merge(restored):
    assert made.run(restored, "default", "cat /tmp/note edited; ls replaced")["stdout"] == "kept\nnew\nnew\n"
    host_edit = "sed -i 9s/9/nine/ merged"
    restored.host(host_edit, cwd=restored.daemon.projects[restored.caller])
    assert restored.call("workspace.apply", workspace=workspace(restored, "default"))["merged"] == ["merged"]
    assert_source_is_as_after(restored, made.APPLIED, made.BEFORE_CHECKPOINT, made.AFTER_CHECKPOINT, host_edit)


def test_a_checkpoint_rolls_back(restored):
    restored.call("workspace.rollback", workspace=workspace(restored, "default"), checkpoint="halfway")
    restored.call("workspace.apply", workspace=workspace(restored, "default"))
    assert_source_is_as_after(restored, made.APPLIED, made.BEFORE_CHECKPOINT)


def test_a_fork_outlives_its_parent_and_a_copy_applies(restored):
    restored.call("workspace.discard", workspace=workspace(restored, "default"))
    restored.call("daemon.gc")
    # Release 0.1.0 never synced a fork, and the archive was made in another boot.
    restored.call("workspace.apply", workspace=workspace(restored, "fork"), accept_unsynced=True)
    restored.call("workspace.apply", workspace=workspace(restored, "copy"))
    assert_source_is_as_after(restored, made.APPLIED, made.BEFORE_CHECKPOINT, made.IN_A_COPY)


def test_an_apply_is_undone(restored):
    restored.call("workspace.undo", workspace=workspace(restored, "applied"))
    assert_source_is_as_after(restored)


def rows_of(file, uid):
    """The first release's columns of a user's rows; with no uid, of all rows."""
    tables = {"workspaces": 16, "runs": 20, "chains": 5}
    with contextlib.closing(sqlite3.connect(file)) as database:
        select = "SELECT * FROM {} WHERE ?1 IS NULL OR uid = ?1 ORDER BY 1"
        return [row[:width] for table, width in tables.items() for row in database.execute(select.format(table), [uid])]


def test_the_shared_database_is_split_whole_whenever_the_move_is_killed(unpack):
    for step in itertools.count(1):
        daemon = unpack(TWO_USERS)
        shared = daemon.state_dir / "sandboxd.db"
        before = {user: rows_of(shared, user.uid) for user in daemon.projects}
        daemon.env["SANDBOXD_TEST_KILL_SPLIT_AT"] = str(step)
        daemon.spawn()
        wait_for(lambda daemon=daemon: not daemon.running or "listening" in daemon.log())
        was_killed = not daemon.running
        daemon.stop()
        del daemon.env["SANDBOXD_TEST_KILL_SPLIT_AT"]
        daemon.restart()
        daemon.stop()
        assert {user: rows_of(daemon.database(user), None) for user in before} == before, step
        assert all(before.values()) and not rows_of(shared, None)
        if not was_killed:
            break
    assert 10 < step < 40


def test_an_old_database_put_back_beside_the_new_ones_is_refused_and_both_are_kept(unpack):
    daemon = unpack(TWO_USERS)
    shared = daemon.state_dir / "sandboxd.db"
    old = shared.read_bytes()
    daemon.start()
    daemon.stop()
    shared.write_bytes(old)
    before = [rows_of(file, None) for file in (shared, daemon.database(made.USER))]
    assert daemon.spawn().wait(60) == 1
    assert "has both the databases in users/ and an older sandboxd.db" in daemon.log()
    assert [rows_of(file, None) for file in (shared, daemon.database(made.USER))] == before
