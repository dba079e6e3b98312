"""Apply, a partial discard, undo, checkpoint, rollback and fork work beside live processes, which live through them."""

import pytest
from agent_tools import FETCH, SERVER, Shell
from live_tools import MIB, Job, Live, Resident, Watcher, handicapped, told

from harness import RpcError, snapshot
from harness.pairs import skip_unless_available

LISTING = "find . -type f -exec grep -H '' {} + -o -printf '%p %y %m %l\\n' | sort"
TREE = "mkdir -p d/e; for f in a b d/f d/e/g; do echo $f >$f; done"
WORK = {
    "files": "echo edited >a; rm b; echo new >c; ln -s a link",
    "new directories": "mkdir -p x/y/empty; echo new >x/y/f; chmod 750 x",
    "a deleted directory": "rm -r d",
    "a remade directory": "rm -r d; mkdir -p d/e; echo new >d/e/new",
    "a moved directory": "mv d moved",
    "changed types": "rm -r a d; mkdir a; echo new >a/f; echo new >d",
}
every_work = pytest.mark.parametrize("work", WORK.values(), ids=WORK)
frozen_or_not = pytest.mark.parametrize("frozen", [False, True], ids=["fresh", "checkpointed"])
# Rewrites a file from end to end with one letter after another, so that a copy taken meanwhile has two.
CHURN = f"""
import itertools, os
file = os.open("churning", os.O_WRONLY | os.O_CREAT)
for turn in itertools.count():
    for offset in range(0, {MIB}, 4096):
        os.pwrite(file, bytes([97 + turn % 26]) * 4096, offset)
    if turn == 0:
        print("ready", flush=True)
"""


def settle_in_every_way(box):
    live = Live(box)
    server = live.server()
    live.out("echo 1 >f; echo 1 >junk")
    box.sbxctl("discard", "junk")
    box.sbxctl("checkpoint", "one")
    live.out("echo 2 >f")
    box.sbxctl("fork", "second")
    box.sbxctl("rollback", "one")
    assert (live.out("cat *"), box.run("cat *", name="second")["stdout"]) == ("1\n", "2\n")
    box.sbxctl("apply")
    assert (box.host("ls; cat f").stdout, live.pending()) == ("f\n1\n", {})
    box.sbxctl("undo")
    assert (snapshot(box.source), live.out("ls"), live.pending()) == ({}, "", {})
    assert server.alive


@pytest.mark.guest
def test_a_server_lives_through_every_way_of_settling(each):
    settle_in_every_way(each)


@handicapped
def test_a_server_lives_through_every_way_of_settling_when_events_are_missed(own_box, handicap):
    settle_in_every_way(own_box(env=handicap))


def test_a_server_lives_through_an_apply_and_a_rollback_in_mode_tmpfs(each):
    skip_unless_available(each, mode="tmpfs")
    live = Live(each, mode="tmpfs")
    job = Resident(live)
    job.out("echo 1 >f")
    live.call("checkpoint", checkpoint="one")
    job.out("echo 2 >f")
    live.call("rollback", checkpoint="one")
    live.call("apply")
    assert (job.out("cat f"), live.on_host("f"), live.pending()) == ("1\n", "1\n", {})


@pytest.mark.guest
@pytest.mark.parametrize("beside_a_server", [False, True], ids=["alone", "with a job"])
def test_an_idle_shell_keeps_its_state_through_every_way_of_settling(each, beside_a_server):
    live = Live(each)
    shell = Shell(each)
    shell.out("mkdir d; cd d; plain=1; show() { echo $plain $(ls); }; touch f junk")
    if beside_a_server:
        shell.out("sleep 900 &")
    live.call("discard", include=["junk"])
    assert shell.out("show") == "1 f\n"
    live.call("checkpoint", checkpoint="one")
    assert shell.out("touch g; show") == "1 f g\n"
    live.fork()
    live.call("rollback", checkpoint="one")
    assert shell.out("show") == "1 f\n"
    live.call("apply")
    assert shell.out("touch h; show") == "1 f h\n"
    live.call("apply")
    live.call("undo")
    assert shell.out("show; jobs -r | wc -l") == f"1 f\n{int(beside_a_server)}\n"


def start_work(box, work, frozen):
    """Gives the workspace, a process in it, and the listings before the work and after it."""
    box.host(TREE)
    before = box.host(LISTING).stdout
    after = box.sibling().host(f"{TREE}; {work}; {LISTING}").stdout
    live = Live(box)
    live.call("checkpoint", checkpoint="start")
    live.out(work)
    if frozen:
        live.call("checkpoint", checkpoint="frozen")
    job = Resident(live)
    assert job.out(LISTING) == after
    return live, job, before, after


@every_work
@frozen_or_not
def test_a_live_process_sees_the_same_after_apply_and_the_old_tree_after_undo(each, work, frozen):
    live, job, before, after = start_work(each, work, frozen)
    live.call("apply")
    assert (each.host(LISTING).stdout, job.out(LISTING), live.pending()) == (after, after, {})
    live.call("undo")
    assert (each.host(LISTING).stdout, live.out(LISTING), live.pending()) == (before, before, {})
    job.comes_to_see(LISTING, before)


@every_work
@frozen_or_not
def test_the_host_shows_through_what_was_applied(each, work, frozen):
    live, job, _, _ = start_work(each, work, frozen)
    live.call("apply")
    edits = "find . -type f -exec sed -i s/^/host-/ {} +; find . -type d -exec sh -c 'echo host >$0/added' {} \\;"
    expected = each.host(f"{edits}; echo back >b; {LISTING}").stdout
    job.comes_to_see(LISTING, expected)
    assert (live.out(LISTING), live.pending()) == (expected, {})


@every_work
@frozen_or_not
def test_a_live_process_sees_a_partial_discard(each, work, frozen):
    live, job, before, _ = start_work(each, work, frozen)
    job.out("echo kept >kept")
    live.call("discard", exclude=["/kept"])
    assert (job.out(f"{LISTING} | grep -v kept"), live.pending()) == (before, {"kept": "added"})


@every_work
@frozen_or_not
def test_work_that_is_done_again_after_its_discard_is_applied_whole(each, work, frozen):
    live, job, _, after = start_work(each, work, frozen)
    job.out("echo kept >kept")
    live.call("discard", exclude=["/kept"])
    live.out(f"rm kept; {work}")
    live.call("apply")
    assert (each.host(LISTING).stdout, job.out(LISTING), live.pending()) == (after, after, {})


@every_work
@frozen_or_not
def test_what_is_deleted_after_a_live_discard_brought_it_back_is_deleted_on_the_host(each, work, frozen):
    live, job, _, _ = start_work(each, work, frozen)
    job.out("echo kept >kept")
    live.call("discard", exclude=["/kept"])
    live.out("rm -r ./*")
    live.call("apply")
    assert (each.host("ls").stdout, job.out("ls"), live.pending()) == ("", "", {})


@every_work
@frozen_or_not
def test_a_live_process_sees_a_rollback_and_the_way_forward_again(each, work, frozen):
    live, job, before, after = start_work(each, work, frozen)
    changes = live.pending()
    live.call("checkpoint", checkpoint="done")
    live.call("rollback", checkpoint="start")
    assert (job.out(LISTING), live.pending()) == (before, {})
    live.call("rollback", checkpoint="done")
    assert (job.out(LISTING), live.pending()) == (after, changes)
    live.call("apply")
    assert each.host(LISTING).stdout == after


@every_work
def test_a_fork_of_a_live_workspace_goes_its_own_way(each, work):
    live, job, _, after = start_work(each, work, frozen=False)
    fork = live.fork()
    job.out("find . -type f -exec sh -c 'echo parent >>$0' {} \\;")
    assert fork.out(LISTING) == after
    fork.call("apply")
    assert each.host(LISTING).stdout == after


def test_a_checkpoint_does_not_get_what_is_written_later_through_an_open_file(each):
    live = Live(each)
    job = Resident(live)
    job.out("exec 7>log; echo before >&7")
    live.call("checkpoint", checkpoint="one")
    assert job.out("echo after >&7; cat log") == "before\nafter\n"
    assert live.fork(checkpoint="one").out("cat log") == "before\n"


def test_a_partial_apply_leaves_the_rest_pending_beside_a_live_process(each):
    live = Live(each)
    job = Resident(live)
    job.out("mkdir d; echo 1 >d/now; echo 2 >d/later")
    live.call("apply", include=["now"])
    assert (each.host("ls d").stdout, job.out("cat d/*"), live.pending()) == ("now\n", "2\n1\n", {"d/later": "added"})


def test_a_process_that_stands_in_a_new_directory_goes_on_working_there_after_apply(each):
    live = Live(each)
    job = Resident(live)
    job.out("mkdir d; cd d; echo 1 >f")
    live.call("apply")
    assert job.out("echo 2 >g; ls") == live.out("ls d") == "f\ng\n"
    live.call("apply")
    assert each.host("cat d/*").stdout == "1\n2\n"


def test_a_web_server_serves_what_is_rolled_back_to(each):
    live = Live(each)
    live.out("echo one >page")
    live.call("checkpoint", checkpoint="one")
    Job(live, f"echo ready; exec {SERVER}")
    assert Shell(each).out(f"echo two >page; {FETCH}") == "two\n"
    live.call("rollback", checkpoint="one")
    assert Shell(each).out(FETCH) == "one\n"


def test_a_watcher_hears_a_rollback_a_discard_and_an_undo(each):
    each.write("f", "host")
    live = Live(each)
    watcher = Watcher(live, ".")
    live.call("checkpoint", checkpoint="start")
    for steps in (
        [("rollback", {"checkpoint": "start"})],
        [("discard", {"include": ["f"]})],
        [("apply", {}), ("undo", {})],
    ):
        live.out("printf agent >f")
        watcher.hears("f", "agent")
        for verb, params in steps:
            live.call(verb, **params)
        watcher.hears("f", "host")


@pytest.mark.guest
def test_a_file_that_keeps_changing_is_refused_by_name_and_the_rest_can_be_applied(each):
    live = Live(each)
    live.out("echo 1 >calm")
    writer = Job(live, argv=["python3", "-c", CHURN])
    error = live.refusal("apply")
    assert error.kind == "busy" and "churning" in error.message, told(error)
    assert "calm" not in told(error) and snapshot(each.source) == {}
    live.call("apply", exclude=["churning"])
    assert (each.host("ls").stdout, writer.alive) == ("calm\n", True)
    writer.end()
    live.call("apply")
    assert live.on_host("churning") == live.out("cat churning", max_output_bytes=2 * MIB)


def test_a_quiet_open_log_blocks_nothing_and_its_later_lines_are_not_lost(each):
    live = Live(each)
    job = Resident(live)
    job.out("exec 7>>log; echo one >&7")
    live.call("apply")
    assert (live.on_host("log"), live.pending()) == ("one\n", {})
    job.out("echo two >&7")
    assert (live.on_host("log"), live.pending()) == ("one\n", {"log": "modified"})
    live.call("apply")
    assert live.on_host("log") == "one\ntwo\n"


def test_files_that_are_written_while_applies_go_on_all_arrive(each):
    live = Live(each)
    writer = Job(live, "echo ready; for n in $(seq 100); do echo $n >f$n; sleep 0.005; done")
    while writer.alive:
        try:
            live.call("apply")
        except RpcError as error:
            assert error.kind == "busy", error
    live.call("apply")
    assert {path.name: path.read_text() for path in each.source.iterdir()} == {f"f{n}": f"{n}\n" for n in range(1, 101)}


def test_removing_a_workspace_with_a_live_process_is_still_refused(each):
    live = Live(each)
    server = live.server("touch f")
    assert live.refusal("discard").kind == "busy"
    assert (server.alive, live.pending()) == (True, {"f": "added"})


@pytest.mark.parametrize("verb", ["apply", "discard", "undo", "checkpoint", "rollback", "fork"])
@pytest.mark.parametrize("kind", [{"backend": "bwrap"}, {"mode": "copy"}], ids=["bwrap", "copy"])
def test_other_backends_and_modes_settle_live_or_say_how_to_stop(box, kind, verb):
    skip_unless_available(box, **kind)
    live = Live(box, **kind)
    live.out("touch applied")
    live.call("apply")
    live.out("touch early")
    live.call("checkpoint", checkpoint="one")
    server = live.server("touch late")
    params, inside, on_host = {
        "apply": ({}, "applied early late", "applied early late"),
        "discard": ({"include": ["early"]}, "applied late", "applied"),
        "undo": ({}, "early late", ""),
        "checkpoint": ({"checkpoint": "two"}, "applied early late", "applied"),
        "rollback": ({"checkpoint": "one"}, "applied early", "applied"),
        "fork": ({"name": "second"}, "applied early late", "applied"),
    }[verb]
    try:
        live.call(verb, **params)
        assert server.alive
    except RpcError as error:
        assert error.kind == "busy" and "sbxctl stop" in told(error) and "sleep" in told(error), told(error)
        assert (server.alive, live.out("ls | xargs")) == (True, "applied early late\n")
        box.sbxctl("stop")
        live.call(verb, **params)
    assert (live.out("ls | xargs"), box.host("ls | xargs").stdout) == (f"{inside}\n", f"{on_host}\n")
