"""State written by each release still works. Unpacking gives every file a new inode, so this is also the restore of
a backup. The truth is the same scripts, run directly."""

import contextlib
import os
import subprocess

import pytest

from fixtures import release_state as made
from harness import REPO, Box, snapshot

ARCHIVES = sorted((REPO / "tests/fixtures").glob("state-*.tar.gz"))


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name)
def restored(request, site, daemons):
    if os.geteuid() != 0:
        pytest.skip("needs root, to restore another user's layers")
    with contextlib.closing(made.DaemonAtSrv(site)) as daemon:
        daemons.append(daemon)
        subprocess.run([*made.TAR, "-C", daemon.directory, "-xzf", request.param], check=True)
        daemon.start()
        with contextlib.closing(Box(daemon, made.USER)) as box:
            yield box


def workspace(box, name):
    return box.call("workspace.get", source=made.SOURCE, name=name)["workspace"]


def assert_source_is_as_after(box, *scripts):
    # The direct run has no /tmp of its own.
    box.host("\n".join([made.SETUP, *scripts]).replace("/tmp/", f"{box.scratch}/"))
    assert snapshot(box.daemon.project) == snapshot(box.source)


def test_the_first_release_is_among_them():
    assert "state-0.1.0.tar.gz" in [archive.name for archive in ARCHIVES]


def test_runs_and_their_audits_read_back(restored):
    runs = restored.call("run.list", workspace=workspace(restored, "default"))["runs"]
    last = restored.call("run.get", run=runs[0]["run"])
    assert (len(runs), last["stdout"], last["metadata"], last["audit"]["full"]) == (2, "done\n", {"step": 2}, True)
    assert ("renamed", "moved") in [(change["path"], change.get("old_path")) for change in last["changes"]]
    verdict = restored.call("audit.verify")
    assert (verdict["valid"], verdict["checked"]) == (True, 4)


def test_pending_changes_mount_and_apply_with_a_merge(restored):
    with restored.connect() as connection:
        assert made.run(connection, "default", "cat /tmp/note edited; ls replaced")["stdout"] == "kept\nnew\nnew\n"
    host_edit = "sed -i 9s/9/nine/ merged"
    restored.host(host_edit, cwd=restored.daemon.project)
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
