"""What a change is made from, as the host moves on beneath it: git's history, masks, closed and deep directories."""

import hashlib
import struct

import pytest

from harness import RpcError, snapshot, wait_for

REPOSITORY = "git init -q -b main; echo one >a; git add -A; git commit -qm first"
staged_modes = pytest.mark.parametrize("mode", ["overlay", "copy"])


def apply(box, **params):
    return box.call("workspace.apply", workspace=box.workspace, **params)


def conflicts(box, **params):
    with pytest.raises(RpcError) as refusal:
        apply(box, **params)
    assert refusal.value.kind == "conflict"
    return refusal.value.data["paths"]


def pending(box):
    return {c["path"]: c["op"] for c in box.call("workspace.changes", workspace=box.workspace)["changes"]}


def run_around(box, before, on_host, after):
    """Runs `before` and `after` in one run, with `on_host` between them."""
    run = box.run(f"{before}; echo ready; read -r _; {after}", open_stdin=True, detach=True)["run"]
    wait_for(lambda: "ready" in box.call("run.wait", run=run, timeout_ms=0)["stdout"])
    box.host(on_host)
    box.call("run.input", run=run, data="\n", eof=True)
    ended = box.call("run.wait", run=run)
    assert ended["exit_code"] == 0, ended["stderr"]


@staged_modes
def test_objects_that_the_workspace_pruned_stay_once_the_host_has_built_on_them(box, mode):
    box.host(REPOSITORY)
    loose = box.host("git commit-tree -m loose $(echo x | git hash-object -w --stdin >/dev/null; git write-tree)")
    commit = loose.stdout.strip()
    box.run("git prune --expire=now", mode=mode)
    assert pending(box)[f".git/objects/{commit[:2]}/{commit[2:]}"] == "deleted"

    box.host(f"git branch saved {commit}")
    assert "pruned" in apply(box)["warnings"][0]
    assert box.host("git fsck --no-progress >/dev/null; git log --format=%s saved").stdout == "loose\n"


@staged_modes
def test_a_prune_is_not_applied_even_when_the_host_stood_still(box, mode):
    box.host(REPOSITORY)
    blob = box.host("echo x | git hash-object -w --stdin").stdout.strip()
    box.run("git prune --expire=now", mode=mode)
    assert "pruned" in apply(box)["warnings"][0]
    assert box.host(f"git cat-file -p {blob}").stdout == "x\n"
    assert pending(box) == {}


def test_a_loose_ref_does_not_cover_a_commit_that_the_host_has_packed(box):
    box.host(f"{REPOSITORY}; git pack-refs --all")
    box.run("git commit -q --allow-empty -m inside")
    box.host("git commit -q --allow-empty -m outside; git pack-refs --all")
    assert conflicts(box, include=[".git/refs", ".git/objects"]) == [".git/refs/heads/main"]


def test_git_status_on_the_host_during_a_run_that_commits_is_no_conflict(box):
    box.host(REPOSITORY)
    run_around(box, "echo two >b; git add b", "touch -d 2020-01-01 a; git status >/dev/null", "git commit -qm second")
    apply(box)
    assert box.host("git log --format=%s; git status --porcelain").stdout == "second\nfirst\n"


def test_a_file_that_the_host_deletes_during_the_run_does_not_come_back_unasked(box):
    box.write("f", "one\n")
    run_around(box, "echo two >>f", "rm f", "true")
    assert conflicts(box) == ["f"]


def test_a_file_that_the_host_adds_behind_a_recreated_directory_is_seen_and_kept(box):
    box.host("mkdir build; echo old >build/old")
    box.run("rm -r build; mkdir build")
    box.host("echo host >build/kept; echo host >build/both")
    assert box.run("cat build/*; echo inside >>build/both")["stdout"] == "host\nhost\n"
    assert pending(box) == {"build/both": "modified", "build/old": "deleted"}
    apply(box)
    assert box.host("cat build/*").stdout == "host\ninside\nhost\n"


@staged_modes
def test_a_linked_worktree_commits_into_its_shared_git_directory(box, mode):
    main = box.scratch / "main"
    box.host(f"mkdir {main}; cd {main}; {REPOSITORY}; git worktree add -q -b side {box.source}")
    run = box.run(f"echo two >b; git add b; git commit -qm second; echo : >{main}/.git/hooks/pre-push", mode=mode)
    assert run["exit_code"] == 0, run["stderr"]
    outside = {c["path"]: c for c in run["changes"] if c.get("root") == f"{main}/.git"}
    assert outside["refs/heads/side"]["op"] == "modified"
    assert outside["hooks/pre-push"]["sensitive"]
    assert box.host("git log --format=%s").stdout == "first\n"

    apply(box, exclude=[".git/hooks"])
    assert box.host("git log --format=%s; git status --porcelain").stdout == "second\nfirst\n"
    box.call("workspace.undo", workspace=box.workspace)
    assert box.host("git log --format=%s; git status --porcelain").stdout == "first\n"


def test_a_git_directory_that_does_not_link_back_is_not_staged(box):
    other = box.scratch / "other"
    box.host(f"mkdir {other}; cd {other}; {REPOSITORY}; git worktree add -q ../elsewhere")
    box.write(".git", f"gitdir: {other}/.git/worktrees/elsewhere\n")
    assert box.run(f"cat {other}/.git/HEAD")["exit_code"] != 0


def test_a_write_under_a_mask_is_gone_when_the_mask_is(box):
    box.write(".env", "KEY=dummy\n")
    assert [d["kind"] for d in box.run("echo KEY=other >.env")["denials"]] == ["masked_write"]
    assert box.run("echo MORE=1 >>.env; cat .env", policy={"unmask": [".env"]})["stdout"] == "KEY=dummy\nMORE=1\n"
    apply(box)
    assert (box.source / ".env").read_text() == "KEY=dummy\nMORE=1\n"


@staged_modes
def test_a_directory_that_was_read_only_all_along_takes_its_changes(box, mode):
    box.host("mkdir sealed; echo old >sealed/f; chmod 555 sealed")
    before = snapshot(box.source)
    box.run("echo new >sealed/f; chmod u+w sealed; echo new >sealed/g; chmod u-w sealed", mode=mode)
    apply(box)
    assert box.host("stat -c %a sealed; cat sealed/*; ls -A sealed").stdout == "555\nnew\nnew\nf\ng\n"
    box.call("workspace.undo", workspace=box.workspace)
    assert snapshot(box.source) == before


@staged_modes
def test_part_of_a_deleted_directory_can_be_taken_back(box, mode):
    box.host("mkdir -p d/e; echo 1 >d/e/kept; echo 2 >d/e/gone; echo 3 >d/gone")
    box.run("rm -r d", mode=mode)
    box.call("workspace.discard", workspace=box.workspace, include=["kept"])
    assert pending(box) == {"d/e/gone": "deleted", "d/gone": "deleted"}
    assert box.run("find d -type f")["stdout"] == "d/e/kept\n"


def nest(levels, name):
    return f'python3 -c \'import os\nfor _ in range({levels}): os.mkdir("{name}"); os.chdir("{name}")\nopen("f", "w")\''


def test_a_tree_deeper_than_path_max_is_applied_and_undone(box):
    assert box.run(nest(100, "d" * 60))["summary"]["added"] == 101
    apply(box)
    assert box.host("find . -name f -printf %d").stdout == "101"
    box.call("workspace.undo", workspace=box.workspace)
    assert list(box.source.iterdir()) == []


def test_a_tree_beyond_the_limit_is_reported_refused_and_can_be_discarded(box):
    run = box.run(nest(200, "d" * 60))
    assert "8192" in run["warnings"][-1]
    with pytest.raises(RpcError) as refusal:
        apply(box)
    assert refusal.value.kind == "limit_exceeded"
    assert box.call("workspace.discard", workspace=run["workspace"])["removed"]


def test_a_file_system_that_cannot_exchange_names_gets_the_same_result(own_box):
    box = own_box(env={"SANDBOXD_TEST_NO_RENAME_FLAGS": "1"})
    box.host("echo old >edited; echo old >f; mkdir d; echo old >d/x")
    before = snapshot(box.source)
    box.run("echo new >edited; rm -r f d; mkdir f; echo new >f/y; echo new >d; echo new >added")
    apply(box)
    assert box.host("ls -A; cat edited f/y d added").stdout == "added\nd\nedited\nf\n" + "new\n" * 4
    box.call("workspace.undo", workspace=box.workspace)
    assert snapshot(box.source) == before


def test_records_that_a_power_cut_left_empty_are_rebuilt_from_the_files(own_box):
    box = own_box()
    box.write("f", "old\n")
    workspace = box.run("echo new >f; echo new >g")["workspace"]
    box.daemon.stop()
    records = [*box.daemon.state_dir.glob("layers/*/data/*.index"), *box.daemon.state_dir.glob("layers/*/w_*/state")]
    assert len(records) == 2
    for record in records:
        record.write_bytes(b"")
    box.daemon.start()

    assert pending(box) == {"f": "modified", "g": "added"}
    assert box.call("workspace.get", workspace=workspace)["unsynced"]
    apply(box, force=True)
    assert box.host("cat f g").stdout == "new\nnew\n"


@staged_modes
def test_undo_leaves_later_work_in_a_directory_that_it_removes(box, mode):
    box.run("mkdir d; echo 1 >d/applied", mode=mode)
    apply(box)
    box.run("echo work >d/later")
    box.call("workspace.undo", workspace=box.workspace)
    assert box.run("cat d/*")["stdout"] == "work\n"
    assert pending(box)["d/later"] == "added"


def test_work_moved_into_a_directory_that_the_run_deleted_is_a_conflict(box):
    box.host(f"mkdir out {box.scratch}/notes; echo mine >{box.scratch}/notes/todo")
    run_around(box, "rm -r out", f"mv {box.scratch}/notes out/", "true")
    assert conflicts(box)[-1:] == ["out/notes/todo"]


def test_a_directory_swapped_during_the_run_is_not_taken_for_the_base(box):
    box.host(f"mkdir d {box.scratch}/d; echo old >d/f; echo mine >{box.scratch}/d/f")
    run_around(box, "echo more >>d/f", f"mv d {box.scratch}/old; mv {box.scratch}/d d", "true")
    assert conflicts(box) == ["d/f"]


def test_a_repository_under_any_name_is_sensitive(box):
    run = box.run("mkdir x plain; echo 'ref: refs/heads/main' >x/HEAD; echo '[core]' | tee x/config >plain/config")
    assert [c["path"] for c in run["changes"] if c["sensitive"]] == ["x/HEAD", "x/config"]


def test_a_git_index_with_a_very_deep_cache_is_only_a_file(box):
    tree = b"\0-1 1\n" + b"a\0-1 1\n" * 200_000 + b"a\0-1 0\n"
    body = b"DIRC" + struct.pack(">II", 2, 0) + b"TREE" + struct.pack(">I", len(tree)) + tree
    box.host(REPOSITORY)
    box.write("deep", body + hashlib.sha1(body).digest())
    box.write(".env", "KEY=dummy\n")
    assert [c["path"] for c in box.run("cp deep .git/index")["changes"]] == [".git/index"]
    apply(box)
    assert box.run("cat .env")["stdout"] != "KEY=dummy\n"


def test_a_layer_that_several_threads_read_is_recorded_whole(box):
    """Large enough to be divided, with every kind of entry in each part."""
    setup = "for d in $(seq 10 49); do mkdir -p $d/gone $d/anew; for f in $(seq 55) gone/x anew/x; do "
    setup += "printf '%s\\n' $d/$f 2 3 4 5 >$d/$f; done; done"
    act = "for d in *; do for f in $(seq 50); do echo run >>$d/$f; done; touch $d/51; rm -r $d/52 $d/gone $d/anew; "
    act += "mkdir -p $d/anew $d/closed/inner; echo $d >$d/closed/inner/new; chmod 100 $d/closed; done"
    on_host = "sed -i 1s/^/host/ */1"
    plain = box.sibling()
    plain.host(f"{setup}; {act}; {on_host}; chmod 700 */closed")
    box.host(setup)

    assert box.run(act)["summary"]["modified"] == 40 * 50
    box.host(on_host)
    box.run("chmod 700 */closed")
    apply(box)
    assert snapshot(box.source) == snapshot(plain.source)
