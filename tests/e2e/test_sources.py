"""Sources in awkward places."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import Daemon, RpcError
from harness.pairs import skip_unless_available

PAIRS = [("native", "overlay"), ("native", "copy"), ("bwrap", "overlay"), ("bwrap", "copy")]


def check_source(box, named, real, **pair):
    skip_unless_available(box, **pair)
    box.write(real / "f", "old\n")
    box.write(real / ".env", "TOKEN=private\n")
    run = box.run("pwd -P; cat .env; echo new >>f", source=named, **pair)
    assert run["stdout"] == f"{real}\n", run["stderr"]
    assert (real / "f").read_text() == "old\n"
    assert box.run("cat f", source=named)["stdout"] == "old\nnew\n"
    box.call("workspace.apply", workspace=run["workspace"])
    assert (real / "f").read_text() == "old\nnew\n"


@pytest.mark.parametrize(("backend", "mode"), PAIRS)
def test_a_source_whose_path_looks_like_mount_options(each, backend, mode):
    source = each.caller.make_directory(each.scratch / "a:b,upperdir=c d\\e\"f\n'g")
    check_source(each, source, source, backend=backend, mode=mode)


def test_a_source_reached_through_a_link_is_the_same_source(each):
    each.host(f"ln -s {each.source} {each.scratch}/link")
    check_source(each, each.scratch / "link", each.source)
    assert len(each.call("workspace.list", source=each.source)["workspaces"]) == 1


@pytest.mark.parametrize(("backend", "mode"), PAIRS)
def test_a_source_under_tmp_hides_its_neighbours(each, backend, mode):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        each.caller.own(Path(name))
        source = each.caller.make_directory(Path(name) / "project")
        each.write(Path(name) / "neighbour")
        check_source(each, source, source, backend=backend, mode=mode)
        assert each.run("ls ..; echo x >/tmp/x", source=source)["stdout"] == "project\n"


@pytest.mark.parametrize("backend", ["native", "bwrap"])
@pytest.mark.parametrize("place", ["work/project", ".config/editor"])
def test_a_source_in_the_home(each, backend, place):
    source = each.caller.make_directory(each.home / place)
    check_source(each, source, source, backend=backend)


@pytest.mark.parametrize("backend", ["native", "bwrap"])
def test_a_link_left_where_the_source_is_mounted_leads_nowhere(box, backend):
    skip_unless_available(box, backend)
    source = box.caller.make_directory(box.home / "work/project")
    box.write(source / "f", "x")
    box.run(f"mv ~/work ~/moved; ln -s /oldroot{box.scratch} ~/work", source=source, backend=backend)
    assert box.run("cat f", source=source)["stdout"] == "x"
    assert os.listdir(box.scratch) == []


def test_a_source_with_a_mount_beneath_it_is_copied(own_box, monkeypatch):
    """The mount exists only in a namespace made for this daemon."""
    box = own_box("root" if os.geteuid() == 0 else "rootless", start=False)
    beneath = box.caller.make_directory(box.source / "beneath")
    elsewhere = box.write(box.scratch / "f", "mounted\n")
    user = [] if box.uid == 0 else ["--map-current-user", "--keep-caps"]
    inner = f'mount --bind {box.scratch} {beneath} && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"'
    wrapper = ["unshare", *user, "--mount", "sh", "-c", inner, "sh"]
    if box.popen([*wrapper, "true"], stderr=subprocess.DEVNULL).wait() != 0:
        pytest.skip("needs a mount namespace")
    monkeypatch.setattr(Daemon, "argv", wrapper + box.daemon.argv)
    box.daemon.start()

    with pytest.raises(RpcError, match="mount") as refusal:
        box.run("true", mode="overlay")
    assert refusal.value.kind == "unavailable"
    run = box.run("cat beneath/f; echo more >>beneath/f; echo top >top")
    assert (run["stdout"], run["audit"]["mode"]) == ("mounted\n", "copy")
    assert elsewhere.read_text() == "mounted\n"
    box.call("workspace.apply", workspace=run["workspace"])
    assert (elsewhere.read_text(), (box.source / "top").read_text()) == ("mounted\nmore\n", "top\n")


@pytest.mark.parametrize(("backend", "mode"), [*PAIRS, ("native", "worktree"), ("landlock", "copy"), ("host", "copy")])
def test_a_linked_worktree_commits_and_the_branch_moves_by_apply(box, backend, mode):
    skip_unless_available(box, backend, mode)
    linked = box.scratch / "linked"
    box.host(f"git init -q -b main; echo 1 >f; git add f; git commit -qm first; git worktree add -q -b topic {linked}")
    policy = {"landlock": {"require": {"process": "preferred"}}, "host": "none"}.get(backend)
    run = box.run("echo 2 >>f; git commit -qam second", source=linked, backend=backend, mode=mode, policy=policy)
    assert run["exit_code"] == 0, run["stderr"]
    assert box.host("git log --format=%s topic").stdout == "first\n"

    box.call("workspace.apply", workspace=run["workspace"])
    assert (
        box.host("git log --format=%s; git status -s; git fsck --no-progress", cwd=linked).stdout == "second\nfirst\n"
    )
    assert box.host("git log --format=%s; git status -s").stdout == "first\n"
