"""Choosing hunks: sbxctl apply --patch, and review."""

from subprocess import PIPE

import pytest

from harness import snapshot
from harness.terminal import Terminal

EDIT = "sed -i '/^[159]0$/s/$/ edited/' a b"


@pytest.fixture
def edited(box):
    """Two files with three hunks each."""
    box.host("seq 99 | tee a b")
    box.run(EDIT)
    return box


def applied(box):
    return box.host("grep edited a b | cut -d' ' -f1").stdout.split()


@pytest.mark.parametrize("answers", ["ynynyn", "nad", "dyq", "y?xn", "", "aa"])
def test_the_answers_choose_what_they_choose_in_git(edited, answers):
    lines = "".join(answer + "\n" for answer in answers)
    twin = edited.sibling()
    twin.host(f"git init -q; seq 99 | tee a b; git add .; {EDIT}; git add -p; git checkout .", input=lines)
    edited.sbxctl("apply", "-p", input=lines)
    assert applied(edited) == applied(twin)
    edited.sbxctl("apply")
    assert len(applied(edited)) == 6


def test_whole_changes_get_one_question_each(box):
    box.host("mkdir gone; touch gone/{a,b}; seq 9 > old")
    box.run(r"rm -r gone; mv old renamed; mkdir empty new; printf '\0' > new/binary; touch new/refused")
    shown = box.sbxctl("apply", "-p", input="y\ny\ny\ny\nn\ny\n").stdout
    assert shown.count("[y,n,q,a,d,?]") == 6
    assert set(snapshot(box.source)) == {b"empty", b"new", b"new/binary", b"renamed"}


def test_only_the_selection_is_offered_and_applied(box):
    box.write(".gitignore", "*.o\n")
    box.run("mkdir src; touch src/{a.c,b.c,a.h,a.o}")
    box.sbxctl("apply", "-p", "*.c", "-x", "b.c", input="y\n" * 9)
    assert set(snapshot(box.source / "src")) == {b"a.c"}
    assert "ignored" in box.sbxctl("apply", "-p", input="y\n" * 9).stdout
    assert set(snapshot(box.source / "src")) == {b"a.c", b"b.c", b"a.h"}


def test_sensitive_changes_and_conflicts_are_offered_only_with_their_flags(box):
    box.write("both", "base\n")
    box.run("touch .envrc; echo ours > both")
    box.write("both", "theirs\n")
    assert box.sbxctl("apply", "-p", input="y\ny\n").stdout.count("Left pending") == 2
    assert snapshot(box.source) == {b"both": ("file", 0o644, b"theirs\n")}
    box.sbxctl("apply", "-p", "--allow-sensitive", "--force", input="y\ny\n")
    assert box.host("cat .envrc both").stdout == "ours\n"


def test_nothing_is_applied_if_the_workspace_changes_during_the_questions(edited):
    process = edited.popen(["sbxctl", "apply", "-p"], stdin=PIPE, stdout=PIPE, stderr=PIPE)
    assert process.stdout.readline().startswith(b"diff --git")
    edited.run("echo sneaked in >> a")
    process.communicate(b"a\nq\n")
    assert (process.returncode, applied(edited)) == (3, [])


def test_review_applies_the_hunks_that_are_marked(edited):
    with Terminal(edited, ["sbxctl", "review"]) as review:
        review.expect_frame("> [x] @@ -7,")
        review.type("]x")
        assert "> [-] M a" in review.expect_frame("> [ ] @@ -47,")
        review.type("j ]]x")
        assert "> [-] M b" in review.expect_frame("> [x] @@ -87,")
        review.type("s")
        review.expect_frame("2 changes (2 in part)")
        review.type("y")
        assert review.wait() == 0
        assert "Still pending: 2 changes" in review.text
    assert applied(edited) == ["a:10", "a:90", "b:90"]
