"""A new file that the policy protects stays in the workspace, on every backend and in every mode that stages."""

import os
import signal

import pytest
from live_tools import REPOSITORY, Live, Resident

from harness import snapshot, wait_for
from harness.pairs import BEST_EFFORT, MODES, documented_table, skip_unless_available

WORKS = documented_table("Pairs")
PAIRS = [(b, mode) for b in WORKS for mode in MODES if b != "container" and WORKS[b][mode] == "yes"]
PROTECTING = {**BEST_EFFORT, "filesystem": {"protect": ["*.lock", "!free.lock", "vendor/", "ci/deploy.sh", "a/b/**"]}}
FREE = {"free.lock", "other", "sub", "elsewhere", "elsewhere/deploy.sh", "shortcut"}
HELD = {"new.lock", "sub/deep.lock", "moved.lock", "hard.lock", "soft.lock", "vendor", "vendor/lib", "ci", "a"}
WORK = """set -e
mkdir sub elsewhere vendor
for file in other free.lock new.lock sub/deep.lock vendor/lib elsewhere/deploy.sh; do echo new >$file; done
mv old moved.lock; ln other hard.lock; ln -s other soft.lock
for link in ci a shortcut; do ln -s elsewhere $link; done
"""


def on_host(box):
    paths = (path.relative_to(box.source) for path in box.source.rglob("*"))
    return {str(path) for path in paths if path.parts[0] != ".git" and not str(path).startswith("shortcut/")}


def held_back(result):
    return {warning.split()[0] for warning in result["warnings"] if "was left as it is" in warning}


def workspace_for(box, backend="native", mode="overlay", policy=PROTECTING):
    skip_unless_available(box, backend, mode)
    box.host(f"echo old >old; {REPOSITORY}")
    return Live(box, backend=backend, mode=mode, policy=policy)


@pytest.mark.parametrize(("backend", "mode"), [pair for pair in PAIRS if pair[1] != "direct"])
def test_new_protected_names_are_held_back_until_the_policy_lets_them_through(box, backend, mode):
    workspace = workspace_for(box, backend, mode)
    run = workspace.run(WORK)
    assert run["exit_code"] == 0, run["stderr"]
    assert {change["path"] for change in run["changes"]} == FREE | {"old"}
    assert {denial["target"] for denial in run["denials"]} == HELD - {"vendor"}
    assert all(denial["allow"].startswith("--un") for denial in run["denials"])

    applied = workspace.call("apply", force=True, allow_sensitive=True)
    assert (on_host(box), held_back(applied), applied["pending"]) == (FREE, HELD, True)
    assert workspace.out("cat new.lock moved.lock vendor/lib") == "new\nold\nnew\n"

    workspace.call("set_policy", policy=BEST_EFFORT)
    assert not workspace.call("apply")["pending"]
    assert on_host(box) >= FREE | HELD


@pytest.mark.parametrize("backend", [backend for backend, mode in PAIRS if mode == "direct"])
def test_in_mode_direct_it_lands_at_once_and_the_audit_says_so(box, backend):
    run = workspace_for(box, backend, "direct").run("echo new >new.lock")
    assert "new.lock" in on_host(box)
    assert any("protect" in kind for kind in run["audit"]["filesystem"]["evidence"]["lands_at_once"])


def test_policy_check_and_apply_agree(box):
    policy = {"masks": [{"pattern": "*.pin", "mode": "readonly"}], "filesystem": {"protect": ["/top", "d/*.c"]}}
    paths = ["a.pin", "top", "d/top", "d/a.c", "d/e/a.c", "a.c"]
    workspace = workspace_for(box, policy=policy)
    allowed = {
        p for p in paths if box.call("policy.check_path", workspace=workspace.id, path=p, access="write")["allowed"]
    }
    run = workspace.run(f"mkdir -p d/e; touch {' '.join(paths)}", on_exit="apply")
    assert on_host(box) & set(paths) == allowed == {"d/top", "d/e/a.c", "a.c"}
    assert "lands_at_once" not in run["audit"]["filesystem"]["evidence"]


def test_a_live_workspace_and_its_fork_hold_them_back(each):
    workspace = workspace_for(each)
    job = Resident(workspace)
    job.out("echo new >new.lock; echo new >other")
    fork = workspace.fork()
    for holder in (workspace, fork):
        assert held_back(holder.call("apply")) == {"new.lock"}
        assert on_host(each) == {"old", "other"}
    assert job.out("cat new.lock") == fork.out("cat new.lock") == "new\n"


def test_no_other_way_out_has_it_and_a_discard_removes_it(box):
    workspace = workspace_for(box)
    workspace.out("echo new >new.lock; echo new >gone.lock")
    workspace.call("checkpoint")
    assert workspace.run("rm gone.lock")["changes"] == []
    before = snapshot(box.source)
    workspace.call("apply", include=["new.lock"])
    workspace.call("export", directory=str(box.scratch / "out"))
    assert (snapshot(box.source), snapshot(box.scratch / "out"), workspace.call("diff")["patch"]) == (before, {}, "")
    workspace.call("discard", include=["*.lock"])
    assert workspace.out("ls") == "old\n"


def test_a_ceiling_protects_in_a_workspace_that_is_older(own_box):
    box = own_box()
    workspace = workspace_for(box, policy={})
    workspace.out("touch new.lock other")
    box.daemon.config_file.write_text("[ceiling]\nfilesystem.protect = *.lock\n")
    os.kill(box.daemon.pid, signal.SIGHUP)
    wait_for(
        lambda: not box.call("policy.check_path", workspace=workspace.id, path="a.lock", access="write")["allowed"]
    )
    assert held_back(workspace.call("apply")) == {"new.lock"}
    assert on_host(box) == {"old", "other"}
