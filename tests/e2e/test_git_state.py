"""Git's refs, stash and index are shown and applied by what they mean, in every format of repository."""

import pytest
from git_tools import PAIRS, Project, commit, common_formats, every_format
from live_tools import Live, Resident

every_pair = pytest.mark.parametrize("pair", PAIRS)
WORKFLOW = ".github/workflows/w.yml"
ADD_WORKFLOW = f"mkdir -p .github/workflows; echo 'on: push' >{WORKFLOW}"


@every_format
def test_every_ref_that_would_change_is_named_with_its_commits(box, form):
    project = Project(box, form)
    project.host("git branch old; git tag v1; git switch -qc unpushed; " + commit("mine") + "; git switch -q main")
    project.host("echo x >>a; git stash -q")
    project.agent(
        f"git branch -qD unpushed; git stash drop -q; {commit('one')}; {commit('two')}; git tag -am tagged v2"
    )
    project.agent("git tag -f v1; git switch -q old; git commit -q --amend -m other; git switch -q main")
    assert project.refs() == {
        "refs/heads/main": ("advanced", ["two", "one"]),
        "refs/heads/old": ("rewritten", ["other"]),
        "refs/heads/unpushed": ("deleted", []),
        "refs/stash": ("deleted", []),
        "refs/tags/v1": ("rewritten", ["two", "one"]),
        "refs/tags/v2": ("created", ["two", "one"]),
    }
    listed = {ref["ref"]: ref for ref in project.call("changes")["refs"]}
    assert [ref for ref in listed if not listed[ref]["sensitive"]] == ["refs/heads/main", "refs/tags/v2"]
    assert [lost["subject"] for lost in listed["refs/heads/unpushed"]["dropped"]] == ["mine"]
    assert listed["refs/heads/main"]["old"] == project.host("git rev-parse main").strip()

    inside = project.agent("git for-each-ref; git stash list; git ls-files -s")
    assert project.refusal().kind == "policy_denied"
    project.call("apply", allow_sensitive=True)
    assert project.host("git for-each-ref; git stash list; git ls-files -s") == inside
    project.check()


@every_format
def test_a_commit_inside_never_undoes_one_of_the_hosts(box, form):
    project = Project(box, form)
    project.agent("echo agent >>a; git add a")
    project.host("echo host >>b; echo host >c; git add b c; git commit -qm host")
    assert project.agent("git commit -qm agent; git show --name-only --format=") == "a\n"
    project.call("apply")
    assert (project.log(), project.host("git status --porcelain")) == (["agent", "host", "first"], "")
    project.check()


@pytest.mark.parametrize("pair", [{"name": None}, {"backend": "bwrap", "mode": "overlay"}], ids=["native", "bwrap"])
def test_that_holds_where_no_mount_is_kept(box, pair):
    project = Project(box, **pair)
    project.agent("echo agent >>a; git add a")
    project.host(commit("host"))
    assert project.agent("git commit -qm agent; git show --name-only --format=") == "a\n"


def test_that_holds_for_a_process_that_stays(each):
    project = Project(each)
    agent = Resident(Live(each))
    agent.out("echo agent >>a; git add a")
    project.host(commit("host"))
    agent.comes_to_see("git log -1 --format=%s; git diff --cached --name-only", "host\na\n")
    assert agent.out("git commit -qm agent; git show --name-only --format=") == "a\n"


def test_lines_that_both_have_staged_in_one_file_are_merged_or_left_unmerged(box):
    project = Project(box)
    project.agent("sed -i 1s/.*/agent/ a b; git add a b")
    project.host("sed -i 9s/.*/host/ a; sed -i 1s/.*/host/ b; git commit -qam host")
    assert project.agent("git show :a | xargs; git diff --name-only --diff-filter=U") == "agent 2 3 4 5 6 7 8 host\nb\n"
    assert project.attempt("git commit -qm agent")["exit_code"] != 0


@pytest.mark.parametrize("pair", ["overlay", "copy"])
@common_formats
def test_what_both_have_staged_is_merged_by_an_apply(box, form, pair):
    project = Project(box, form, **PAIRS[pair])
    project.agent("git switch -qc own; sed -i 1s/.*/agent/ a; echo new >new; git add a new; git rm -q src/s")
    project.host("sed -i 9s/.*/host/ a; echo more >>b; git add a b")
    project.call("apply")
    assert (
        project.host("git status --porcelain; git show :a | xargs")
        == "M  a\nM  b\nA  new\nD  src/s\nagent 2 3 4 5 6 7 8 host\n"
    )
    project.check()


def test_a_path_that_both_staged_differently_is_a_conflict_and_force_takes_only_that_entry(box):
    project = Project(box, mode="copy")
    project.agent("echo agent >a; git add a; git checkout -q HEAD -- b; git show HEAD:a >a")
    project.host("echo host | tee a >b; git add a b; git show HEAD:a >a")
    assert "a was staged both" in project.refusal().message
    project.call("apply", force=True)
    assert project.host("git show :a :b") == "agent\nhost\n"


@every_pair
@common_formats
def test_commits_on_different_branches_both_land(box, form, pair):
    project = Project(box, form, **PAIRS[pair])
    project.agent("git switch -qc feature")
    project.host(commit("host") + "; git tag release; git gc -q")
    project.agent(commit("one"))
    project.host(commit("later"))
    assert project.agent(commit("two") + "; git log --name-only --format= main..").split()[:2] == ["two", "one"]
    assert project.agent("git log --name-only --format= -2") == "two\none\n"
    assert project.call("changes")["checked_out"] == "refs/heads/feature"
    project.call("apply")
    assert (project.log("feature"), project.log("main")) == (["two", "one", "first"], ["later", "host", "first"])
    assert project.host("git tag; git branch --show-current") == "release\nfeature\n"
    project.check()
    project.agent("git fsck --no-dangling; git status -s")


@common_formats
def test_when_both_have_checked_out_something_else_the_hosts_checkout_stays(box, form):
    project = Project(box, form)
    project.agent("git switch -qc theirs; " + commit("agent"))
    project.host("git switch -qc mine; " + commit("host"))
    assert "HEAD was left" in project.call("apply")["warnings"][0]
    assert project.host("git branch --show-current") == "mine\n"
    assert (project.log("theirs"), project.log("mine")) == (["agent", "first"], ["host", "first"])


@every_format
def test_a_branch_that_both_advanced_is_a_conflict_whose_hint_is_the_way_out(box, form):
    project = Project(box, form)
    project.agent(commit("agent"))
    project.host(commit("host"))
    refused = project.refusal()
    assert (refused.kind, "apply --branch" in refused.data["hint"]) == ("conflict", True)
    assert "refs/heads/main" in refused.message
    assert project.log() == ["host", "first"]


@common_formats
def test_stashes_of_both_sides_are_kept_and_a_dropped_one_goes(box, form):
    project = Project(box, form)
    project.host("for n in kept dropped; do echo $n >>a; git stash -qm $n; done")
    project.agent("git stash drop -q; echo x >>b; git stash -qm agent")
    project.host("echo y >>a; git stash -qm host")
    assert project.refs() == {"refs/stash": ("rewritten", ["On main: agent"])}
    project.call("apply", allow_sensitive=True)
    subjects = project.host("for n in 0 1 2; do git log -1 --format=%s stash@{$n}; done; git stash list | wc -l")
    assert subjects == "On main: agent\nOn main: host\nOn main: kept\n3\n"
    project.check()


@common_formats
def test_packing_inside_neither_hides_nor_loses_what_the_host_does_later(box, form):
    project = Project(box, form)
    project.host("git branch gone; git branch moved; git gc -q; " + commit("loose"))
    project.agent("git tag agent; git gc -q --prune=now")
    project.host("git branch -qD gone; git switch -q moved; " + commit("host") + "; git branch new/one")
    project.agent("git fsck --no-dangling")
    assert list(project.refs()) == ["refs/tags/agent"]
    before = project.host("git branch -v")
    project.call("apply")
    assert (project.host("git branch -v"), project.host("git tag")) == (before, "agent\n")
    project.check()


@common_formats
def test_undo_takes_back_the_refs_and_keeps_the_hosts_later_commit(box, form):
    project = Project(box, form)
    project.agent("git tag agent; git branch side; echo x >>a; git add a")
    project.call("apply")
    project.call("undo")
    assert project.host("git tag; git branch --list side; git status -s") == ""
    project.call("redo")
    project.host("echo host >>b; git commit -qm host b")
    if form == "reftable":
        # The host's git has merged the tables that the undo would be measured against.
        assert project.refusal("undo", force=True).kind == "conflict"
    else:
        project.call("undo")
        assert project.host("git tag; git status -s") == ""
    assert project.log() == ["host", "first"]
    project.check()


def test_after_an_apply_the_workspace_follows_the_host_again(box):
    project = Project(box)
    project.agent(commit("agent"))
    project.call("apply")
    project.host("git switch -qc other; " + commit("host"))
    assert project.agent("git branch --show-current; git log -1 --format=%s; git status -s") == "other\nhost\n"
    assert project.call("changes")["changes"] == []


def test_commits_that_need_what_the_host_has_pruned_are_refused(box):
    project = Project(box)
    project.host(commit("doomed"))
    project.agent("git switch -qc feature; " + commit("agent"))
    project.host("git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now")
    assert "needs git objects" in project.refusal(force=True, allow_sensitive=True).message
    project.check()


def test_a_ref_is_not_applied_without_its_objects(box):
    project = Project(box)
    project.agent(commit("agent"))
    assert "needs git objects" in project.refusal(include=[".git/refs"]).message


@pytest.mark.parametrize("form", ["files", "reftable", "sha256"])
@pytest.mark.parametrize(
    "then",
    ["true", "git rm -qr .github; git commit -qm gone", "git gc -q", "git reset -q --hard HEAD~; git tag t HEAD@{1}"],
)
def test_a_sensitive_file_in_a_commit_is_sensitive_and_an_excluded_one_never_arrives(box, form, then):
    project = Project(box, form)
    project.agent(f"{ADD_WORKFLOW}; echo x >>a; git add -A; git commit -qm fix; {then}")
    assert [ref["sensitive_paths"] for ref in project.call("changes")["refs"]] == [[WORKFLOW]]
    for params in ({}, {"exclude": [".github"]}, {"exclude": [".github"], "allow_sensitive": True}):
        refused = project.refusal(**params)
        assert (refused.kind, WORKFLOW in refused.message) == ("policy_denied", True)
    project.call("apply", exclude=[".github", ".git"])
    assert project.host("git log --all --format=%s -- .github; ls -A | grep -c github || true") == "0\n"


def test_an_excluded_workflow_is_not_left_staged(box):
    project = Project(box)
    project.agent(f"{ADD_WORKFLOW}; echo x >>a; git add -A")
    project.agent("rm -r .github")
    assert project.refusal().kind == "policy_denied"
    project.call("apply", exclude=[".github"])
    assert project.host("git status --porcelain") == "M  a\n"


def test_a_merge_of_the_hosts_own_workflow_is_not_sensitive(box):
    project = Project(box)
    project.host(f"git switch -qc ci; {ADD_WORKFLOW}; git add -A; git commit -qm ci; git switch -q main")
    project.agent(f"git switch -qc work; {commit('agent')}; git merge -q ci -m merged; git switch -q main")
    project.call("apply")
    assert project.log("-1 work") == ["merged"]


def test_a_tree_that_only_the_index_caches_does_not_reach_a_commit(box):
    project = Project(box)
    forge = """import subprocess, hashlib
git = lambda *a: subprocess.check_output(["git", *a]).strip()
honest = bytes.fromhex(git("write-tree").decode()); index = open(".git/index", "rb").read()[:-20]
index = index.replace(honest, bytes.fromhex(open("/tmp/forged").read()))
open(".git/index", "wb").write(index + hashlib.sha1(index).digest())"""
    project.agent(
        f"{ADD_WORKFLOW}; git add -A; git write-tree >/tmp/forged; git rm -qrf .github; echo x >>a; git add a"
    )
    assert project.agent(f"python3 -c '{forge}'; git ls-tree --name-only $(git write-tree)").startswith(".github")
    project.call("apply")
    assert project.host("git commit -qm mine; git show --name-only --format=") == "a\n"


@pytest.mark.parametrize(
    "script",
    [
        "echo $(git rev-parse HEAD) refs/../hooks/pre-commit >.git/packed-refs",
        "echo junk >.git/index",
        "echo /elsewhere >.git/objects/info/alternates",
        "git replace $(git rev-parse HEAD:a) $(echo other | git hash-object -w --stdin)",
        "f=.git/objects/$(git rev-parse HEAD:a | sed 's|..|&/|'); rm -f $f; echo junk >$f",
    ],
)
def test_what_cannot_be_read_or_gives_commits_other_content_is_sensitive(box, script):
    project = Project(box)
    project.agent(script)
    assert project.refusal().kind == "policy_denied"


@pytest.mark.parametrize("form", ["sparse-index", "split-index", "sha256", "index-v4"])
def test_commit_all_keeps_tracked_files_that_look_like_secrets(box, form):
    project = Project(box, form)
    project.host("echo MODE=test | tee .env.test >.env; git add -A; git commit -qm env; echo KEY=secret >>.env")
    assert (
        project.agent("cat .env.test; echo 2 >>src/s; git commit -qam edit; git show --name-only --format=")
        == "MODE=test\nsrc/s\n"
    )
    project.call("apply")
    assert project.host("git status --porcelain; git ls-files -v | grep -c ^h || true") == " M .env\n0\n"


@pytest.mark.parametrize("form", ["files", "linked"])
@pytest.mark.parametrize("pair", ["overlay", "copy"])
def test_pruning_inside_leaves_sibling_worktrees_and_their_commits(box, form, pair):
    project = Project(box, form, **PAIRS[pair])
    side = box.scratch / "side"
    project.host(f"git worktree add -q --detach {side}; cd {side}; {commit('sibling')}")
    project.host(f"git worktree add -q {side}/../dead; rm -r {side}/../dead")
    project.agent("git worktree prune; git gc -q --prune=now")
    project.call("apply", allow_sensitive=True)
    assert project.host(f"git -C {side} log --format=%s; git -C {side} status -s") == "sibling\nfirst\n"
    assert "dead" not in project.host("git worktree list")
    project.check()


def test_a_clone_that_borrows_objects_or_is_shallow_is_reviewed_like_any_other(box):
    project = Project(box)
    project.host(f"{commit('second')}; mv .git {box.scratch}/origin; rm -r *")
    project.host(f"git clone -q --depth 1 file://{box.scratch}/origin .")
    project.agent(commit("agent"))
    assert project.refs() == {"refs/heads/main": ("advanced", ["agent"])}
    project.call("apply")
    project.host(f"rm -rf .git *; git clone -q --shared {box.scratch}/origin .")
    project.id, project.policy = None, {"filesystem": {"read": [str(box.scratch / "origin")]}}
    project.pair = {"name": "other"}
    project.agent(commit("agent"))
    assert project.refs() == {"refs/heads/main": ("advanced", ["agent"])}
    project.call("apply")
    project.check()
