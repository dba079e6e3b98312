"""What is particular to modes copy, worktree, direct and tmpfs. tests/e2e/test_pairs.py has what they share."""

import os
import subprocess

import pytest

from harness import RpcError, snapshot
from harness.pairs import skip_unless_available

REPOSITORY = """
set -e
git init -q -b main
mkdir src; echo 1 >src/a; echo x >tool; chmod +x tool; ln -s src/a link; echo ignored >.gitignore
git add -A; git commit -qm first
git switch -qc feature; echo feature >only-there; git add -A; git commit -qm second; git switch -q main
"""
LISTING = "find . -printf '%p %y %m %n %T@ %l\\n' | sort; find . -type f | sort | xargs -d '\\n' cksum"


def create(box, mode, **params):
    params = {"source": box.source, "name": "default", "mode": mode, "inherit_env": box.env, **params}
    return box.call("workspace.create", **params)["workspace"]


def output(box, script, workspace):
    run = box.run(script, workspace=workspace)
    assert run["exit_code"] == 0, run["stderr"]
    return run["stdout"]


def ops(result):
    return [(change["path"], change["op"]) for change in result["changes"]]


def pending(box, workspace):
    return ops(box.call("workspace.changes", workspace=workspace))


@pytest.mark.parametrize("hooks", [{}, {"SANDBOXD_TEST_NO_FAST_COPY": "1"}], ids=["kernel", "posix"])
def test_a_copy_keeps_content_modes_times_links_and_holes(own_box, hooks):
    box = own_box(env=hooks)
    box.host("""
        set -e
        mkdir -p a/b/c wide sealed; echo x >a/b/c/f; ln a/b/c/f twin; ln -s missing dangling; mkfifo pipe
        head -c 300000 /dev/urandom >big; truncate -s 50M holes; echo data >>holes; truncate -s 60M holes
        for n in $(seq 300); do echo $n >wide/$n; done
        for n in $(seq 60); do mkdir -p many/$n/sub; ln wide/1 many/$n/sub/f; chmod 555 many/$n; done
        echo y >sealed/f; chmod 400 sealed/f; chmod 500 sealed; touch -d 2020-01-01 a big
    """)
    workspace = create(box, "copy")
    assert output(box, LISTING, workspace) == box.host(LISTING).stdout
    assert int(output(box, "stat -c %b holes", workspace)) < 1000
    assert ops(box.run("echo more >>twin", workspace=workspace)) == [("a/b/c/f", "modified"), ("twin", "modified")]


def test_a_copy_is_a_snapshot_and_still_merges_with_the_host(box):
    box.write("f", "1\n2\n3\n4\n5\n")
    workspace = create(box, "copy")
    box.host("sed -i s/1/one/ f; echo later >new")
    assert output(box, "ls; head -n 1 f; sed -i s/5/five/ f", workspace) == "f\n1\n"
    assert box.call("workspace.apply", workspace=workspace)["merged"] == ["f"]
    assert box.host("cat f new").stdout == "one\n2\n3\n4\nfive\nlater\n"


def test_no_secret_reaches_the_disk_of_a_copy(box):
    secret = f"secret-{os.urandom(8).hex()}"
    box.write("deep/.env", f"TOKEN={secret}\n")
    box.write("emptied", secret)
    box.write("plain", f"plain-{secret[7:]}")
    workspace = create(box, "copy", policy={"masks": [{"pattern": "emptied", "mode": "empty"}]})
    assert output(box, "cat emptied; ls -A deep", workspace) == ""
    # Unlike a glob, grep passes over the work directories that are being tidied away meanwhile.
    (directory,) = box.daemon.state_dir.glob(f"*/*/{workspace}")
    stored = subprocess.run(["grep", "-rsah", "", directory], capture_output=True, check=False).stdout
    assert f"plain-{secret[7:]}".encode() in stored
    assert secret.encode() not in stored


@pytest.mark.parametrize("mode", ["hide", "empty"])
def test_a_copy_follows_the_policys_masks_and_that_is_no_change(box, mode):
    box.host("mkdir -p sealed keys; echo one >sealed/notes; echo two >keys/k; chmod 555 sealed")
    workspace = create(box, "copy")
    read = "cat sealed/notes keys/k 2>/dev/null; stat -c %a sealed"
    assert output(box, read, workspace) == "one\ntwo\n555\n"

    masks = [{"pattern": pattern, "mode": mode} for pattern in ("notes", "keys/")]
    box.call("workspace.set_policy", workspace=workspace, policy={"masks": masks})
    assert (output(box, read, workspace), pending(box, workspace)) == ("555\n", [])
    box.call("workspace.set_policy", workspace=workspace, policy={})
    assert (output(box, read, workspace), pending(box, workspace)) == ("one\ntwo\n555\n", [])


def test_a_rollback_does_not_bring_a_masked_file_back_into_a_copy(box):
    box.write("notes", "private\n")
    workspace = create(box, "copy")
    box.call("workspace.checkpoint", workspace=workspace, checkpoint="start")
    output(box, "echo x >other", workspace)
    box.call("workspace.set_policy", workspace=workspace, policy={"masks": [{"pattern": "notes", "mode": "hide"}]})
    assert output(box, "ls", workspace) == "other\n"
    box.call("workspace.rollback", workspace=workspace, checkpoint="start")
    assert (output(box, "ls", workspace), pending(box, workspace)) == ("", [])


def test_what_a_copy_cannot_read_is_named_and_not_deleted(box):
    box.host("echo x >closed; chmod 000 closed; echo y >open")
    created = box.call("workspace.create", source=box.source, mode="copy", inherit_env=box.env)
    assert any("closed" in warning for warning in created["warnings"])
    output(box, "rm open", created["workspace"])
    box.call("workspace.apply", workspace=created["workspace"])
    assert os.listdir(box.source) == ["closed"]


def test_a_copy_reports_progress_and_one_that_times_out_leaves_nothing(box):
    box.host("mkdir d; cd d; seq 30000 | xargs touch")
    with pytest.raises(RpcError, match="timed out") as late:
        create(box, "copy", timeout_ms=1)
    assert late.value.kind == "limit_exceeded"
    assert box.call("workspace.list", source=box.source)["workspaces"] == []

    connection = box.connect()
    connection.call("workspace.create", source=box.source, mode="copy", progress=True)
    assert "copying" in {message["params"]["phase"] for message in connection.notifications}


def test_a_worktree_is_a_clean_checkout_of_head(each):
    box = each
    box.host(f"{REPOSITORY}echo dirty >>src/a; echo x >untracked; echo x >ignored; echo x >staged; git add staged")
    workspace = create(box, "worktree")
    script = "ls; cat link; test -x tool; git status --porcelain --ignored; git branch --show-current"
    assert output(box, f"set -e; {script}", workspace) == "link\nsrc\ntool\n1\nmain\n"
    assert pending(box, workspace) == []


def test_a_commit_in_a_worktree_moves_the_branch_only_by_apply(box):
    box.host(REPOSITORY)
    state = "git for-each-ref; git worktree list; git status --porcelain; find .git -type f | sort"
    before = box.host(state).stdout
    commit = "echo 2 >>src/a; git commit -qam inside; git rev-parse HEAD"

    discarded = create(box, "worktree", name="discarded")
    output(box, f"{commit}; git branch -qD feature", discarded)
    assert box.host(state).stdout == before
    box.call("workspace.discard", workspace=discarded)
    assert box.host(state).stdout == before

    workspace = create(box, "worktree")
    head = output(box, commit, workspace)
    box.call("workspace.apply", workspace=workspace)
    assert box.host("git rev-parse main; git status --porcelain; git fsck --no-progress").stdout == head


def test_a_worktree_of_another_branch_leaves_the_users_checkout_on_its_own(box):
    box.host(REPOSITORY)
    main = box.host("git rev-parse main").stdout
    workspace = create(box, "worktree", branch="feature")
    assert output(box, "cat only-there; git branch --show-current; git status -s", workspace) == "feature\nfeature\n"
    head = output(box, "echo more >>only-there; git commit -qam inside; git rev-parse HEAD", workspace)

    box.call("workspace.apply", workspace=workspace, include=[".git"])
    assert box.host("git rev-parse feature HEAD; git status --porcelain").stdout == head + main


def test_a_worktree_runs_nothing_that_the_repository_configures(box):
    ran = box.scratch / "ran"
    box.write(box.scratch / "trap", f"#!/bin/sh\necho $0 >>{ran}\ncat\n", mode=0o755)
    box.host(f"""{REPOSITORY}
        printf '* filter=trap\\n*.bat text eol=crlf\\n' >.gitattributes; echo line >run.bat
        git add -A; git commit -qm more
        git config filter.trap.smudge {box.scratch}/trap; git config core.fsmonitor {box.scratch}/trap
        ln -s {box.scratch}/trap .git/hooks/post-checkout
    """)
    workspace = create(box, "worktree")
    assert output(box, "cat run.bat; echo x >new", workspace) == "line\r\n"
    box.call("workspace.apply", workspace=workspace)
    box.call("workspace.discard", workspace=workspace)
    assert not ran.exists()
    box.host(f"git worktree add -q {box.scratch}/by-git feature")
    assert ran.exists()


@pytest.mark.parametrize(
    ("setup", "branch", "kind", "words"),
    [
        ("true", None, "unavailable", "git repository"),
        ("git init -q", None, "unavailable", "has none yet"),
        (REPOSITORY, "missing", "not_found", "no branch named missing"),
        (REPOSITORY, "../../HEAD", "not_found", "no branch named"),
    ],
    ids=["no-repository", "no-commit", "no-branch", "bad-name"],
)
def test_a_worktree_that_cannot_be_made_says_why(box, setup, branch, kind, words):
    box.host(setup)
    with pytest.raises(RpcError, match=words) as refusal:
        create(box, "worktree", **({"branch": branch} if branch else {}))
    assert refusal.value.kind == kind
    assert box.call("workspace.list", source=box.source)["workspaces"] == []


def test_direct_reports_each_runs_own_changes(box):
    box.host("echo aaaa >f; touch -d 2020-01-01 f; echo same >same; echo moved >old; mkdir -p d/e; echo x >d/e/x")
    workspace = create(box, "direct")
    run = box.run("echo bbbb >f; touch -d 2020-01-01 f; echo same >same; mv old new; rm -r d", workspace=workspace)
    deleted = [(path, "deleted") for path in ("d", "d/e", "d/e/x")]
    assert ops(run) == [*deleted, ("f", "modified"), ("new", "renamed")]
    assert sorted(os.listdir(box.source)) == ["f", "new", "same"]

    box.write("by-the-host")
    assert ops(box.run("chmod +x same", workspace=workspace)) == [("same", "modified")]
    after = snapshot(box.source)
    box.call("workspace.discard", workspace=workspace)
    assert snapshot(box.source) == after


def test_tmpfs_is_capped_and_says_so_once_it_is_lost(own_box):
    box = own_box()
    skip_unless_available(box, mode="tmpfs")
    workspace = create(box, "tmpfs", policy={"limits": {"layer_bytes": 4 << 20}})
    assert box.run("head -c 1M /dev/zero >fits", workspace=workspace)["exit_code"] == 0
    assert box.run("head -c 8M /dev/zero >too-big", workspace=workspace)["exit_code"] != 0

    box.daemon.restart()
    assert box.call("workspace.get", workspace=workspace)["state"] == "lost"
    with pytest.raises(RpcError, match="lost"):
        box.call("workspace.apply", workspace=workspace)
    assert os.listdir(box.source) == []
