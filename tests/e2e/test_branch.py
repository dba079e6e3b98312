"""`apply --branch` puts the workspace's commits and its uncommitted work on a new branch, and touches nothing else."""

import pytest
from git_tools import FORMATS, PAIRS, Project, commit, common_formats
from live_tools import Live, Resident

from harness import RpcError, snapshot

CHECKOUT = "git branch --show-current; git rev-parse HEAD; git ls-files -s; git status --porcelain --ignored"
WORK = "echo more >>a; rm b; mkdir -p d/e; echo new >d/e/new; chmod +x src/s; ln -s a link"


def files(box):
    return {path: what for path, what in snapshot(box.source).items() if ".git" not in str(path).split("/")}


@pytest.mark.parametrize("form", [form for form in FORMATS if form != "submodule"])
def test_the_branch_has_the_commits_and_then_the_rest(box, form):
    project = Project(box, form)
    project.host("echo '*.log' >.gitignore; git add .gitignore; git commit -qm ignore")
    project.agent(f"{commit('one')}; {commit('two')}; git rm -q --cached one; rm one; {WORK}; echo junk >out.log")
    expected = (
        project.agent("export GIT_INDEX_FILE=/tmp/index; git read-tree HEAD; git add -A; git write-tree")
        if "sparse" not in form
        else None
    )
    project.host(commit("host") + "; echo mine >>src/other")
    before = (project.host(CHECKOUT), files(box))

    applied = project.call("apply", branch="agent/work", message="The rest")
    assert applied["commit"] == project.host("git rev-parse agent/work").strip()
    assert project.host("git log --format=%s agent/work") == "The rest\ntwo\none\nignore\nfirst\n"
    assert expected in (None, project.host("git rev-parse agent/work^{tree}"))
    assert (project.host(CHECKOUT), files(box)) == before
    project.check()
    assert [change["path"] for change in project.call("changes")["changes"]] == ["out.log"]
    assert project.agent("git log -1 --format=%s; git status -s") == "host\n?? src/other\n"

    project.call("undo")
    assert project.host("git branch --list 'agent/*'") == ""
    project.check()
    project.call("redo")
    assert project.host("git rev-parse agent/work").strip() == applied["commit"]
    project.check()


@pytest.mark.parametrize("pair", PAIRS)
def test_uncommitted_work_alone_makes_one_commit_in_the_users_name(each, pair):
    project = Project(each, **PAIRS[pair])
    project.host("git config user.name 'A <Person>'; git config user.email person@example.invalid")
    project.agent(WORK)
    assert project.call("apply", branch="work", dry_run=True)["commit"] is None
    assert project.call("apply", branch="work")["pending"] is False
    assert project.host("git diff --name-status main work; git log -1 --format=%ae work").split() == [
        *("M", "a", "D", "b", "A", "d/e/new", "A", "link", "M", "src/s", "person@example.invalid")
    ]
    project.check()


def test_the_persons_own_edits_stay_off_the_branch(box):
    project = Project(box)
    project.host("sed -i 5s/.*/uncommitted/ b")
    project.agent("sed -i 1s/.*/agent/ a; git commit -qm agent a; sed -i 1s/.*/agent/ b")
    project.host("sed -i 9s/.*/host/ a; git commit -qm host a")
    assert project.agent("xargs <a") == "agent 2 3 4 5 6 7 8 host\n"
    project.call("apply", branch="work")
    assert project.host("git show work:a work:b | xargs") == "agent 2 3 4 5 6 7 8 9 agent 2 3 4 5 6 7 8 9\n"


def test_line_ends_and_filtered_files_are_committed_as_git_would(box):
    project = Project(box)
    project.host("printf 'a eol=crlf\\nb filter=upper\\n' >.gitattributes; git add -A; git commit -qm attributes")
    project.host("git config filter.upper.clean 'tr a-z A-Z'; rm a; git checkout -q a")
    project.agent("printf 'new\\r\\n' >>a; echo text >b; touch -d '1 hour ago' b; git commit -qm filtered b")
    project.call("apply", branch="work")
    assert project.host("git show work:a work:b | od -An -c | tr -d ' \\n'").endswith(r"9\nnew\nTEXT\n")


@common_formats
def test_other_refs_of_the_workspace_are_not_lost(box, form):
    project = Project(box, form)
    project.agent(f"git switch -qc side; {commit('side')}; git switch -q main; {commit('main')}")
    project.call("apply", branch="work")
    assert project.refs()["refs/heads/side"] == ("created", ["side"])
    assert project.log("work") == ["main", "first"]


def test_deleting_another_packed_branch_does_not_keep_the_work_pending(box):
    project = Project(box)
    project.host("git branch old; git pack-refs --all")
    project.agent(f"{commit('agent')}; git branch -qD old")
    assert not project.call("apply", branch="work").get("warnings")
    assert project.refs() == {"refs/heads/old": ("deleted", [])}
    assert project.agent("git status -s; git log --format=%s") == "first\n"


@pytest.mark.parametrize("name", ["main", "main/x", "", "-x", "a..b", "a b", "x.lock", "../hooks/pre-commit", "HEAD"])
def test_a_name_that_is_taken_or_invalid_is_refused(box, name):
    project = Project(box)
    project.agent(commit("agent"))
    before = snapshot(box.source)
    assert ("has the branch main" if "main" in name else "does not take") in project.refusal(
        branch=name, force=True
    ).message
    assert snapshot(box.source) == before


@pytest.mark.parametrize("then", ["true", "git add -A; git commit -qm envrc; rm .envrc"])
def test_sensitive_files_need_leave_but_the_workspaces_hooks_do_not_come_along(box, then):
    project = Project(box)
    project.agent(f"echo : >.envrc; {then}; echo : >.git/hooks/post-merge")
    assert ".envrc" in project.refusal(branch="work").message
    project.call("apply", branch="work", allow_sensitive=True)
    assert [change["path"] for change in project.call("changes")["changes"]] == [".git/hooks/post-merge"]


def test_undo_does_not_take_a_branch_that_the_person_has_used(box):
    project = Project(box)
    project.agent(commit("agent"))
    project.call("apply", branch="work")
    project.host("git switch -q work")
    assert project.refusal("undo").kind == "conflict"
    project.host("git switch -q main; git merge -q work")
    project.call("undo")
    assert project.log() == ["agent", "first"]
    project.check()


def test_it_works_beside_live_processes_and_the_history_can_bring_the_work_back(box):
    project = Project(box)
    agent = Resident(Live(box))
    agent.out(f"rm -r docs; {WORK}")
    project.id = box.workspace
    before = project.call("history")["steps"][0]["step"]
    project.call("apply", branch="work")
    assert agent.out("git status -s; cat docs/d | wc -l") == "9\n"
    project.call("rollback", checkpoint=before)
    assert agent.out("cat d/e/new; ls") == "new\na\nd\nlink\nsrc\n"


def test_a_source_that_is_no_repository_says_so(box):
    box.run("echo new >new")
    with pytest.raises(RpcError, match="not the top of a git repository"):
        box.call("workspace.apply", workspace=box.workspace, branch="work")
