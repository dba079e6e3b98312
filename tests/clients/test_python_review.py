"""Refs, history, conflicts and hunks through the Python client."""

import pytest
import sandboxd


def test_refs_are_listed_and_the_work_goes_on_a_branch(box, workspace):
    box.host("git init -qb main; git commit -qm first --allow-empty")
    head = workspace.run(
        "git switch -qc fix; git commit -qm second --allow-empty; touch a; git rev-parse @"
    ).stdout.strip()
    changes = workspace.changes()
    [ref] = changes.refs
    assert (ref.ref, ref.op, ref.old, ref.sensitive) == ("refs/heads/fix", "created", None, False)
    assert (ref.commits, changes.checked_out) == ([sandboxd.Commit(id=head, subject="second")], "refs/heads/fix")
    commit = workspace.apply(branch="work", message="third").commit
    assert box.host("git log -1 --format='%H %s' work").stdout == f"{commit} third\n"


def test_steps_can_be_shown_reverted_and_returned_to(box, workspace):
    runs = [workspace.run(f"echo {n} > {name}").id for n, name in enumerate("aba")]
    assert [step.run for step in workspace.history()] == runs[::-1]
    [step] = workspace.history("b")
    assert (step.kind, step.commands, step.summary.added) == ("run", ["echo 1 > b"], 1)
    assert (
        workspace.diff(run=step.id).patch
        == workspace.diff(from_=runs[0], to=runs[1]).patch
        == workspace.diff("b").patch
    )
    workspace.export(box.scratch / "before", run="last", original=True)
    assert (box.scratch / "before/a").read_text() == "0\n"

    with pytest.raises(sandboxd.ConflictError):
        workspace.revert(runs[0])
    assert workspace.revert(step.id).step == workspace.history()[0].id
    assert workspace.changes().paths == ["a"]
    workspace.rollback(runs[1])
    assert workspace.run("cat a b; touch /tmp/cache").stdout == "0\n1\n"
    with workspace.fork(checkpoint=runs[0], keep_home=True, on_exit="discard") as fork:
        assert fork.run("ls . /tmp/cache").stdout.split() == ["/tmp/cache", ".:", "a"]


def test_a_conflict_is_resolved_and_some_hunks_are_applied(box, workspace):
    box.host("seq 99 > long; echo base > both")
    workspace.run("sed -i '/^[19]0$/s/$/ edited/' long; echo ours > both")
    box.write("both", "theirs\n")
    workspace.resolve("both", "workspace")
    with pytest.raises(sandboxd.NotFoundError, match="typo"):
        workspace.apply(require="typo")
    workspace.apply(hunks={"long": [1]}, revision=workspace.diff().revision)
    assert box.host("grep edited long; cat both").stdout == "90 edited\nours\n"
