"""Every conflict has a way out inside the workspace, and an apply can take some hunks of a file."""

import pytest
from git_tools import Project, commit
from history_tools import LISTING, Work, main_kinds
from live_tools import edit, nine_lines

PROJECT = "seq 9 >f; printf '\\0' >bin; mkdir d; echo x >d/x"
# What the agent does, what the person does, and where they meet.
CONFLICTS = {
    "the same line": ("sed -i 5s/.*/agent/ f", "sed -i 5s/.*/host/ f", "f"),
    "binary": ("printf '\\0a' >bin", "printf '\\0h' >bin", "bin"),
    "added twice": ("echo agent >new", "echo host >new", "new"),
    "deleted on the host": ("echo agent >>f", "rm f", "f"),
    "deleted inside": ("rm f", "echo host >>f", "f"),
    "a link on the host": ("echo agent >>f", "rm f; ln -s bin f", "f"),
    "a directory inside": ("mkdir new; echo agent >new/x", "echo host >new", "new"),
    "its directory is gone": ("echo agent >>d/x", "rm -r d", "d/x"),
    "new in a deleted directory": ("rm -r d", "echo host >d/y; cp d/x keep", "d/y"),
}


def conflicts(work):
    return [conflict["path"] for conflict in work.call("changes")["conflicts"]]


@main_kinds
@pytest.mark.parametrize("take", ["host", "workspace"])
@pytest.mark.parametrize("case", CONFLICTS)
def test_taking_a_side_ends_the_conflict_and_leaves_the_host_alone(box, kind, take, case):
    agents, persons, path = CONFLICTS[case]
    box.host(PROJECT)
    work = Work(box, kind)
    work.run(f"{agents}; echo other >other")
    show = f"cat {path} {path}/x 2>/dev/null | od -c; readlink {path} || true"
    own = work.out(show)
    box.host(persons)
    hosts, before = box.host(show).stdout, box.host(LISTING).stdout
    assert path in conflicts(work)

    work.call("resolve", path=path, take=take)
    assert (conflicts(work), box.host(LISTING).stdout) == ([], before)
    expected = hosts if take == "host" else own
    assert work.out(show) == expected
    work.call("apply")
    assert (box.host(show).stdout, (box.source / "other").exists()) == (expected, True)


@main_kinds
def test_markers_are_worked_on_inside_and_block_an_apply_until_they_are_gone(each, kind):
    each.write("f", nine_lines())
    work = Work(each, kind)
    work.run(edit("f", 5, "agent") + "; " + edit("f", 1, "one"))
    each.host(edit("f", 5, "host") + "; " + edit("f", 9, "nine"))
    assert "resolve PATH --take markers" in work.refusal("apply").data["hint"]
    work.call("resolve", path="f", take="markers")
    marked = "<<<<<<< workspace\nagent\n=======\nhost\n>>>>>>> host\n"
    assert work.out("cat f") == nine_lines(one=1, nine=9).replace("5\n", marked)

    work.run(edit("f", 2, "two"))
    assert "markers" in work.refusal("apply", force=True).message
    work.run("sed -i '/^[<=>]/d' f")
    work.call("apply")
    assert (each.source / "f").read_text() == nine_lines(one=1, two=2, nine=9).replace("5\n", "agent\nhost\n")


@pytest.mark.parametrize("case", ["the same line", "added twice", "deleted on the host", "deleted inside"])
def test_the_workspaces_side_can_still_be_taken_after_markers(box, case):
    agents, persons, path = CONFLICTS[case]
    box.host(PROJECT)
    work = Work(box)
    own = work.run(f"{agents}; cat {path} 2>/dev/null || true")["stdout"]
    box.host(persons)
    work.call("resolve", path=path, take="markers")
    assert conflicts(work) == [path]
    work.call("resolve", path=path, take="workspace")
    assert (conflicts(work), work.out(f"cat {path}")) == ([], own)


def test_what_cannot_be_resolved_says_why_and_a_resolution_can_be_reverted(box):
    box.host(PROJECT)
    work = Work(box)
    work.run("printf '\\0agent' >bin; echo agent >>f")
    box.host("printf '\\0host' >bin")
    assert "no text file" in work.refusal("resolve", path="bin", take="markers").message
    assert work.refusal("resolve", path="f", take="host").kind == "not_found"
    before = work.steps()[0]["step"]
    work.call("resolve", path="bin", take="host")
    work.call("rollback", checkpoint=before)
    assert (work.out("tr -d '\\0' <bin"), conflicts(work)) == ("agent", ["bin"])


def test_a_diverged_branch_can_be_given_up_and_its_work_kept(box):
    project = Project(box)
    project.agent(commit("agent"))
    project.host(commit("host"))
    assert "--branch" in project.refusal("resolve", path=".git/refs/heads/main", take="workspace").data["hint"]
    project.call("resolve", path=".git/refs/heads/main", take="host")
    assert project.agent("git log -1 --format=%s; git status -s") == "host\nA  agent\n"
    project.call("apply")
    assert (project.log(), project.host("git status -s")) == (["host", "first"], "A  agent\n")


@main_kinds
def test_chosen_hunks_are_applied_and_only_the_others_stay_pending(box, kind):
    box.host("seq 40 | tee f >whole")
    work = Work(box, kind)
    work.run("sed -i 's/^1$/one/; s/^20$/twenty/; s/^40$/forty/' f whole; echo new >new")
    box.host("sed -i s/^10$/host/ f")
    hunks = [{"path": "f", "numbers": [0, 2]}, {"path": "whole", "numbers": [0, 1, 2]}]
    applied = work.call("apply", hunks=hunks, revision=work.call("changes")["revision"], exclude=["new"])
    assert applied["summary"]["modified"] == 2
    assert box.host("grep -h '[a-z]' f whole").stdout.split() == ["one", "host", "forty", "one", "twenty", "forty"]
    assert work.edits() == ["-20", "+twenty", "+new"]
    work.call("undo")
    assert box.host("grep -h '[a-z]' f whole").stdout == "host\n"
    work.call("redo")
    work.call("apply")
    assert box.host("grep '[a-z]' f").stdout.split() == ["one", "host", "twenty", "forty"]


@pytest.mark.parametrize(
    "path, numbers, cause",
    [("f", [1], "has no hunk 1"), ("new", [0], "only be applied whole"), ("x", [0], "not among")],
)
def test_a_hunk_that_does_not_exist_applies_nothing(box, path, numbers, cause):
    box.write("f", nine_lines())
    work = Work(box)
    work.run("echo more >>f; echo new >new")
    revision = work.call("changes")["revision"]
    assert cause in work.refusal("apply", hunks=[{"path": path, "numbers": numbers}], revision=revision).message
    assert box.host("ls").stdout == "f\n"
