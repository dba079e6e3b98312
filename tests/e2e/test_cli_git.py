"""sbxctl in a git repository: refs in status and review, and apply --branch."""

import json
import re

import pytest

from harness import snapshot
from harness.terminal import Terminal


@pytest.fixture
def repository(box):
    box.host("git init -qb main; seq 9 > a; git add a; git commit -qm first")
    return box


def test_status_names_each_ref_with_its_commits_and_folds_the_files(repository):
    box = repository
    box.host("git switch -qc unpushed; git commit -qm precious --allow-empty; git switch -q main; echo >>a; git stash")
    box.run(
        "git branch -qD unpushed; git stash drop; git commit -qm second --allow-empty; git tag v1; git switch -c new"
    )
    head = box.run("git rev-parse --short=7 HEAD")["stdout"].strip()
    lost = box.host("git rev-parse --short=7 unpushed").stdout.strip()

    shown = box.sbxctl("status").stdout
    assert f"! branch unpushed deleted, 1 commit dropped  (sensitive)\n      - {lost} precious\n" in shown
    assert "! stash deleted, 1 dropped  (sensitive)\n" in shown
    assert f"  branch main advanced, 1 new commit\n      + {head} second\n" in shown
    assert "  tag v1 created" in shown
    assert "  checked out branch new\n" in shown
    assert re.findall(r"\.git/\S*", shown) == [".git/"]
    assert ".git/refs/tags/v1" not in box.sbxctl("status", ".").stdout
    for asking in ("--all", ".git"):
        assert "A .git/refs/tags/v1" in box.sbxctl("status", asking).stdout
    listed = json.loads(box.sbxctl("status", "--json").stdout)
    assert ".git/refs/tags/v1" in [change["path"] for change in listed["changes"]]
    assert "branch unpushed deleted" in box.sbxctl("apply", "-n", "--allow-sensitive").stdout


def test_status_cuts_long_lists_but_never_what_is_sensitive(repository):
    box = repository
    box.host("git branch zzz")
    box.run(
        "touch .envrc; git add .envrc; for n in {1..8}; do git commit -qm commit$n --allow-empty; done;"
        "git rm -q .envrc; for n in {1..15}; do git tag t$n main~8; done; git branch -D zzz"
    )
    shown = box.sbxctl("status").stdout
    assert [text in shown for text in ("commit8", "commit3", "and 3 more\n", "and 5 more refs")] == [
        True,
        False,
        True,
        True,
    ]
    assert "! branch zzz deleted" in shown
    assert "! the commits change .envrc  (sensitive)" in shown
    everything = box.sbxctl("status", "--all").stdout
    assert (everything.count("tag t"), "commit1\n" in everything) == (15, True)


def test_subjects_and_ref_names_never_reach_the_terminal_raw(repository):
    repository.run(r"git switch -c $'a\xe2\x80\xaeb'; git commit --allow-empty -m $'clear\e[2J'")
    for arguments in (["status"], ["apply", "-n"], ["apply", "-p"]):
        shown = repository.sbxctl(*arguments).stdout
        assert (r"a\u202eb" in shown, r"clear\x1b[2J" in shown) == (True, True)
        assert not re.search("[\x1b\u202e]", shown)


def test_the_summary_of_a_commit_has_one_row_for_git(repository):
    summary = repository.sbxctl("run", "-c", "echo >>a; git commit -qam second").stderr
    assert re.findall(r"^. [AMD] (\S+)", summary, re.MULTILINE) == [".git/", "a"]


def test_a_branch_gets_the_work_and_the_checkout_stays(repository):
    box = repository
    box.run("echo committed >>a; git commit -qam second; echo loose > b")
    assert "Would put" in box.sbxctl("apply", "-n", "--branch", "work").stdout
    said = box.sbxctl("apply", "--branch", "work", "-m", "the rest").stdout
    assert box.host("git rev-parse --short=7 work").stdout.strip() in said
    assert box.host("git log --format=%s work; git show work:b").stdout == "the rest\nsecond\nfirst\nloose\n"
    assert box.host("git status --short --branch; git fsck").stdout == "## main\n"


def test_review_has_one_row_for_gits_state_and_applies_it_whole(repository):
    box = repository
    box.run("echo >>a; git commit -qam second; echo true > .git/hooks/pre-commit")
    with Terminal(box, ["sbxctl", "review"]) as review:
        rows = [row[2:].rstrip() for row in review.expect_frame("keep and quit").splitlines()[1:4]]
        assert rows == ["[ ] A .git/hooks/pre-commit  (sensitive)", "[x] M git: main advanced", "[x] M a"]
        review.type("j")
        review.expect_frame(" second")
        review.type("sy")
        assert review.wait() == 0
    assert box.host("git log --format=%s; git status --short; git fsck").stdout == "second\nfirst\n"
    assert not (box.source / ".git/hooks/pre-commit").exists()


@pytest.mark.parametrize(("keys", "branches"), [("", "doomed\nmain\n"), (" ", "main\n")])
def test_review_deletes_a_branch_only_once_that_is_selected(repository, keys, branches):
    box = repository
    box.host("git branch doomed")
    box.run("git branch -D doomed; touch b")
    with Terminal(box, ["sbxctl", "review"]) as review:
        assert "[ ] M git: doomed deleted  (sensitive)" in review.expect_frame("! branch doomed deleted")
        review.type(keys + "s")
        assert ("SENSITIVE" in review.expect_frame("[y/N]")) == bool(keys)
        review.type("y")
        assert review.wait() == 0
    assert box.host("git branch --format='%(refname:short)'").stdout == branches
    assert b"b" in snapshot(box.source)


@pytest.mark.parametrize(("answers", "log"), [("y\nn\n", "first\n"), ("y\ny\n", "second\nfirst\n")])
def test_patch_mode_asks_once_about_gits_state(repository, answers, log):
    repository.run("echo >>a; git commit -qam second")
    assert repository.sbxctl("apply", "-p", input=answers).stdout.count("[y,n,q,a,d,?]") == 2
    assert repository.host("git log --format=%s; git fsck").stdout == log
