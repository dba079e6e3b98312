"""Apply and undo never lose work: conflicts, merges, git, selection, sensitive changes."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import RpcError, snapshot

REPOSITORY = "git init -q -b main; seq 20 >a; seq 20 >b; git add -A; git commit -qm first"


def apply(box, **params):
    return box.call("workspace.apply", workspace=box.workspace, **params)


def changes(box, **params):
    return box.call("workspace.changes", workspace=box.workspace, **params)


def pending(box):
    return [change["path"] for change in changes(box)["changes"]]


def refused(kind, function, *args, **params):
    with pytest.raises(RpcError) as refusal:
        function(*args, **params)
    assert refusal.value.kind == kind
    return refusal.value.data


CONFLICTS = {
    "same line": ("echo ours >f", "echo theirs >f", "f"),
    "same size and time": ("echo ours >f", "cp -p f ../scratch/was; echo BASE >f; touch -r ../scratch/was f", "f"),
    "added on both sides": ("echo ours >new", "echo theirs >new", "new"),
    "deleted on the host": ("echo ours >f", "rm f", "f"),
    "edited on the host, deleted here": ("rm f", "echo theirs >f", "f"),
    "edited on the host, renamed here": ("mv f g", "echo theirs >f", "f"),
    "retyped on the host": ("echo ours >f", "rm f; mkdir f; echo theirs >f/inner", "f"),
    "binary": ("printf '\\0ours' >>f", "sed -i '1i theirs' f", "f"),
    "new file in a deleted directory": ("rm -r d", "echo theirs >d/new", "d/new"),
    "parent swapped for a link": ("echo ours >d/y", "mv d ../scratch/out; ln -s ../scratch/out d", "d"),
}


@pytest.mark.parametrize("case", CONFLICTS)
def test_a_conflict_is_shown_changes_nothing_and_force_can_be_undone(box, case):
    ours, theirs, path = CONFLICTS[case]
    box.host("echo base >f; mkdir d; echo inner >d/x")
    box.run(f"{ours}; echo fine >innocent")
    box.host(theirs)
    before, outside = snapshot(box.source), snapshot(box.scratch)

    shown = [conflict["path"] for conflict in changes(box)["conflicts"]]
    assert any(name == path or name.startswith(f"{path}/") for name in shown), shown
    assert refused("conflict", apply, box, dry_run=True)["paths"] == shown
    assert refused("conflict", apply, box)["paths"] == shown
    assert snapshot(box.source) == before

    apply(box, force=True)
    assert (box.source / "innocent").exists()
    assert not any(entry[2] == b"theirs\n" for entry in snapshot(box.source).values())
    assert snapshot(box.scratch) == outside
    box.call("workspace.undo", workspace=box.workspace)
    assert snapshot(box.source) == before


def test_every_conflicting_path_is_named(box):
    box.host("for name in a b c; do echo base >$name; done")
    box.run("for name in a b c; do echo ours >$name; done")
    box.host("echo theirs >a; echo theirs >c")
    assert refused("conflict", apply, box)["paths"] == ["a", "c"]


def test_edits_to_different_lines_merge_and_undo_gives_back_the_hosts(each):
    each.host("seq 20 >f")
    each.run("sed -i 1s/.*/ours/ f")
    each.host("sed -i 20s/.*/theirs/ f")
    theirs = (each.source / "f").read_text()
    assert changes(each)["conflicts"] == []
    assert apply(each)["merged"] == ["f"]
    assert (each.source / "f").read_text().split() == ["ours", *map(str, range(2, 20)), "theirs"]
    each.call("workspace.undo", workspace=each.workspace)
    assert (each.source / "f").read_text() == theirs


@pytest.mark.parametrize("script", ["echo same >f", "rm f", "mkdir d; printf '\\0' >d/new", "chmod 700 f"])
def test_the_same_result_on_both_sides_is_no_conflict(box, script):
    box.write("f", "base\n")
    box.run(script)
    box.host(f"umask 022; {script}")
    before = snapshot(box.source)
    apply(box)
    assert (snapshot(box.source), pending(box)) == (before, [])


def test_an_edit_on_the_host_during_the_run_is_never_overwritten(box):
    box.host("seq 20 >f")
    connection = box.connect()
    script = "sed -i 1s/.*/ours/ f; echo edited; read -r"
    request = connection.send("execute", workspace=box.workspace, command=script, stream=True, open_stdin=True)
    run = connection.notification("run.output")["run"]
    box.host("sed -i 20s/.*/theirs/ f")
    connection.call("run.input", run=run, data="\n")
    connection.result(request)
    assert apply(box)["merged"] == ["f"]
    assert box.host("sed -n '1p;20p' f").stdout == "ours\ntheirs\n"


def test_git_status_on_either_side_is_neither_change_nor_conflict(box):
    box.host(f"{REPOSITORY}; touch -d 2020-01-01 a")
    assert box.run("git status --porcelain")["changes"] == []
    box.run("echo more >>a; git commit -qam second")
    box.host("touch -d 2021-01-01 b; git status --porcelain")
    apply(box)
    assert box.host("git log --format=%s; git status --porcelain; git fsck --no-progress").stdout == "second\nfirst\n"


@pytest.mark.parametrize("ours", ["echo ours >>a; git commit -qam ours", "rm -rf .git"])
def test_a_commit_made_on_the_host_meanwhile_is_never_lost(box, ours):
    box.host(REPOSITORY)
    box.run(ours)
    box.host("echo theirs >>b; git commit -qam theirs")
    refused("conflict", apply, box, allow_sensitive=True)
    assert box.host("git log --format=%s; git fsck --no-progress").stdout == "theirs\nfirst\n"


def test_modes_times_holes_and_links_are_kept_and_set_id_bits_dropped(each):
    each.run(
        "echo x >old; touch -d @1000000000.5 old; truncate -s 1G sparse; echo end >>sparse;"
        "echo x >one; ln one two; echo x >setuid; chmod 6755 setuid; mkdir sealed; touch sealed/f; chmod 555 sealed"
    )
    apply(each)
    status = {entry.name: entry.stat() for entry in each.source.iterdir()}
    assert status["old"].st_mtime_ns == 1000000000_500000000
    assert (status["sparse"].st_size, status["sparse"].st_blocks < 1000) == ((1 << 30) + 4, True)
    assert (status["one"].st_ino, status["one"].st_nlink) == (status["two"].st_ino, 2)
    assert (status["setuid"].st_mode & 0o7777, status["sealed"].st_mode & 0o7777) == (0o755, 0o555)
    assert {entry.st_uid for entry in status.values()} == {each.uid}
    assert sorted(status) == ["old", "one", "sealed", "setuid", "sparse", "two"]


def test_what_was_applied_is_the_hosts_alone(box):
    box.run("echo applied >f; echo later >g")
    box.call("workspace.checkpoint", workspace=box.workspace, checkpoint="before")
    apply(box, include=["f"])
    box.host("echo host >>f")
    assert box.run("cat f; echo inside >>f")["stdout"] == "applied\nhost\n"
    assert (box.source / "f").read_text() == "applied\nhost\n"
    box.call("workspace.rollback", workspace=box.workspace, checkpoint="before")
    assert box.run("cat f")["stdout"] in ("applied\n", "applied\nhost\n")


def test_a_revision_that_is_not_the_one_reviewed_is_refused(box):
    box.run("echo good >f")
    reviewed = changes(box)["revision"]
    box.run("true")
    assert changes(box)["revision"] == reviewed
    box.run("cp -p f /tmp/was; echo evil >f; touch -r /tmp/was f")
    refused("conflict", apply, box, revision=reviewed)
    apply(box, revision=changes(box)["revision"])


def test_a_selection_is_applied_or_discarded_and_the_rest_stays(box):
    box.host("echo base >edited; mkdir gone; echo x >gone/a; echo x >gone/b")
    box.run("mkdir src; echo c >src/a.c; echo o >src/a.o; echo new >edited; rm -r gone")
    before = snapshot(box.source)
    assert apply(box, dry_run=True)["summary"]["total"] == 7
    assert snapshot(box.source) == before

    apply(box, include=["*.c", "gone/a"])
    assert sorted(snapshot(box.source)) == [b"edited", b"gone", b"gone/b", b"src", b"src/a.c"]
    assert pending(box) == ["edited", "gone", "gone/b", "src/a.o"]
    box.call("workspace.discard", workspace=box.workspace, exclude=["*.o"])
    assert pending(box) == ["src/a.o"]
    assert box.run("cat edited gone/b src/*")["stdout"] == "base\nx\nc\no\n"


SENSITIVE = [
    ".git/hooks/pre-commit",
    ".git/config",
    "vendor/lib/.git/hooks/post-checkout",
    ".git/modules/sub/config",
    ".envrc",
    "deep/.envrc",
    ".vscode/tasks.json",
    ".mcp.json",
    ".claude/settings.json",
    ".github/workflows/ci.yml",
    ".gitlab-ci.yml",
    "deploy.sh",
]


def test_sensitive_changes_are_flagged_and_wait_to_be_allowed_or_excluded(box):
    harmless = [".git/hooks/pre-commit.sample", "src/config", "README"]
    script = "".join(f"mkdir -p ./{os.path.dirname(path)}; echo x >{path}\n" for path in SENSITIVE + harmless)
    run = box.run(script, policy={"filesystem": {"sensitive": ["deploy.sh"]}})
    flagged = [change["path"] for change in run["changes"] if change["sensitive"] and change["kind"] == "file"]
    assert flagged == sorted(SENSITIVE)

    denied = refused("policy_denied", apply, box, force=True)["paths"]
    assert set(SENSITIVE) <= set(denied)
    assert snapshot(box.source) == {}
    apply(box, exclude=[f"/{path}" for path in denied])
    assert (box.source / "README").exists()
    assert not any((box.source / path).exists() for path in SENSITIVE)
    apply(box, allow_sensitive=True)
    assert all((box.source / path).exists() for path in SENSITIVE)


@pytest.mark.parametrize(
    "script", ["rm -r .git/hooks; ln -s ../evil .git/hooks", "mv .git real; ln -s real .git", "ln -s evil .vscode"]
)
def test_a_link_in_a_sensitive_place_is_sensitive(box, script):
    box.host(REPOSITORY)
    box.run(script)
    refused("policy_denied", apply, box)


def test_undo_restores_ignored_files_after_the_workspace_is_gone_and_a_restart(own_box, setting):
    box = own_box(setting)
    box.host(f"{REPOSITORY}; echo build >.gitignore; mkdir -m 750 build; echo precious >build/data; ln -s a link")
    before = snapshot(box.source)
    run = box.run("rm -r build link; echo x >a; mkdir new; echo x >new/f", name=None, on_exit="apply")
    assert snapshot(box.source) != before
    box.daemon.restart()
    assert box.call("workspace.undo", source=box.source)["workspace"] == run["workspace"]
    assert snapshot(box.source) == before
    refused("not_found", box.call, "workspace.undo", workspace=run["workspace"])


@pytest.mark.parametrize("theirs", ["echo theirs >f", "echo theirs >new/more"])
def test_undo_does_not_overwrite_what_the_host_did_after_the_apply(box, theirs):
    box.write("f", "base\n")
    box.run("echo ours >f; mkdir new; echo ours >new/f")
    apply(box)
    box.host(theirs)
    before = snapshot(box.source)
    refused("conflict", box.call, "workspace.undo", workspace=box.workspace)
    assert snapshot(box.source) == before


def test_an_unwritable_target_leaves_the_source_wholly_old(box):
    box.host("mkdir open z; echo base >open/f; echo base >z/f")
    box.run("echo ours >open/f; echo ours >z/f; echo new >z/g")
    if os.geteuid() != 0:
        pytest.skip("only root can give a directory to another user")
    os.chown(box.source / "z", 0, 0)
    before = snapshot(box.source)
    refused("permission_denied", apply, box)
    assert snapshot(box.source) == before
    box.caller.own(box.source / "z")
    apply(box)
    assert box.host("cat open/f z/*").stdout == "ours\nours\nnew\n"


def test_of_twenty_workspaces_that_append_each_lands_or_reports_a_conflict(box):
    box.host("seq 5 >log")
    workspaces = [box.run(f"echo line-{number} >>log", name=f"w{number}")["workspace"] for number in range(20)]

    def lands(workspace):
        try:
            box.call("workspace.apply", workspace=workspace)
        except RpcError as error:
            if error.kind != "conflict":
                raise
            return False
        return True

    with ThreadPoolExecutor(20) as pool:
        landed = [f"line-{number}" for number, success in enumerate(pool.map(lands, workspaces)) if success]
    assert landed
    assert sorted((box.source / "log").read_text().split()) == sorted([*"12345", *landed])
    assert os.listdir(box.source) == ["log"]


@pytest.mark.parametrize("selection", [{}, {"include": ["f"]}], ids=["whole", "in part"])
def test_discard_with_a_revision_takes_no_work_that_came_later(box, selection):
    box.run("echo reviewed >f")
    params = {"workspace": box.workspace, **selection}
    reviewed = box.call("workspace.changes", **params)["revision"]
    box.run("echo later >>f")
    with pytest.raises(RpcError, match="nothing was discarded") as refusal:
        box.call("workspace.discard", revision=reviewed, **params)
    assert (refusal.value.kind, box.run("cat f")["stdout"]) == ("conflict", "reviewed\nlater\n")
    assert box.call("workspace.discard", revision=refusal.value.data["revision"], **params)["summary"]["total"] == 1
