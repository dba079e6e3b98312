"""An undo destroys nothing: redo brings back whatever it replaced or removed."""

import pytest
from live_tools import Live, Resident, edit, nine_lines

from harness import RpcError, snapshot


def refusal(box, verb):
    with pytest.raises(RpcError) as refused:
        box.call(f"workspace.{verb}", source=box.source)
    return refused.value


def test_undo_and_redo_walk_through_the_applies_of_several_workspaces_in_order(each):
    states = [snapshot(each.source)]
    for number, name in enumerate(["one", "two", "one", None]):
        each.run(f"echo {number} >last; mkdir d{number}; ln -s last d{number}/link", name=name, on_exit="apply")
        states.append(snapshot(each.source))
    assert refusal(each, "redo").kind == "not_found"

    for expected in states[-2::-1]:
        each.sbxctl("undo")
        assert snapshot(each.source) == expected
    assert refusal(each, "undo").kind == "not_found"
    for expected in states[1:]:
        assert "Took back the last undo" in each.sbxctl("redo").stdout
        assert snapshot(each.source) == expected
    assert "no undo to take back" in refusal(each, "redo").message


def test_it_works_after_the_workspace_is_gone_a_restart_and_a_later_apply(own_box):
    box = own_box()
    gone = box.run("echo work >feature", name=None, on_exit="apply")["workspace"]
    box.sbxctl("undo")
    box.sbxctl("gc")
    box.daemon.restart()
    box.run("echo other >other", on_exit="apply")
    assert box.call("workspace.redo", workspace=gone)["summary"]["added"] == 1
    assert box.host("cat feature other").stdout == "work\nother\n"


def test_it_brings_back_the_edits_that_a_forced_undo_overwrote(box):
    box.write("f", "old\n")
    box.run("echo agent >f; mkdir d; echo agent >d/f", on_exit="apply")
    box.host("echo person >f; echo person >d/mine")
    edited = snapshot(box.source)
    box.sbxctl("undo", "--force")
    assert box.host("ls; cat f").stdout == "f\nold\n"
    box.sbxctl("redo")
    assert snapshot(box.source) == edited


def test_an_edit_since_the_undo_is_merged_or_a_conflict(box):
    box.write("f", nine_lines())
    box.run(edit("f", 1, "agent"), on_exit="apply")
    box.sbxctl("undo")
    box.host(edit("f", 9, "person"))
    box.sbxctl("redo")
    assert (box.source / "f").read_text() == nine_lines(agent=1, person=9)

    box.sbxctl("undo")
    box.host(edit("f", 1, "clash"))
    refused = box.sbxctl("redo", check=False)
    assert (refused.returncode, "nothing was redone: f" in refused.stderr) == (3, True)
    box.sbxctl("redo", "--force")
    assert (box.source / "f").read_text() == nine_lines(agent=1, person=9)
    box.sbxctl("undo")
    assert (box.source / "f").read_text() == nine_lines(clash=1, person=9)


@pytest.mark.parametrize("mode", ["overlay", "copy"])
def test_the_workspace_sees_each_state(box, mode):
    box.write("f", "old\n")
    box.run("echo new >f", mode=mode)
    for verb, expected in [("apply", "new\n"), ("undo", "old\n"), ("redo", "new\n"), ("undo", "old\n")]:
        box.sbxctl(verb)
        run = box.run("cat f")
        assert (run["stdout"], box.call("workspace.changes", workspace=box.workspace)["changes"]) == (expected, [])


def test_a_live_process_sees_it(box):
    live = Live(box)
    job = Resident(live)
    live.out("echo work >f")
    live.call("apply")
    live.call("undo")
    job.comes_to_see("ls", "")
    live.call("redo")
    job.comes_to_see("cat f", "work\n")


def test_hard_links_among_new_files_stay_one_file(box):
    box.run("echo work >f; ln f twin", on_exit="apply")
    box.sbxctl("undo")
    box.sbxctl("redo")
    assert (box.source / "f").samefile(box.source / "twin")


@pytest.fixture
def without_room(own_box):
    """After an apply, with no way to make another record."""
    box = own_box()
    box.run("echo work | tee f >notes", on_exit="apply")
    (records,) = box.daemon.state_dir.glob("layers/*/undo")
    records.chmod(0o500)
    return box


def test_an_undo_that_can_keep_nothing_goes_ahead_and_says_so(without_room):
    assert "cannot be taken back" in without_room.sbxctl("undo").stderr
    assert (snapshot(without_room.source), refusal(without_room, "redo").kind) == ({}, "not_found")


def test_but_not_over_newer_edits(without_room):
    without_room.write("notes", "mine\n")
    assert "cannot keep undo data" in without_room.sbxctl("undo", "--force", check=False).stderr
    assert without_room.host("cat f notes").stdout == "work\nmine\n"
