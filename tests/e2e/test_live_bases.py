"""A change's base is what its writer saw: apply replaces no unseen host bytes, and has no needless conflict."""

import pytest
from agent_tools import Shell
from live_tools import REPOSITORY, Job, Live, Resident, both_saves, edit, handicapped, nine_lines, soon

BOTH = nine_lines(host=2, agent=8)
READ = "copy=$(cat a)"
WRITE_BACK = """sed 's/^8$/agent/' <<<"$copy" >a"""


@pytest.fixture
def live(each):
    each.write("a", nine_lines())
    return Live(each)


@pytest.mark.guest
@both_saves
def test_a_shells_background_job_that_writes_an_old_copy_back_does_not_revert_the_host(live, save):
    shell = Shell(live.box)
    shell.out("mkfifo /tmp/read /tmp/go")
    shell.out(f"({READ}; echo >/tmp/read; read </tmp/go; {WRITE_BACK}) & read </tmp/read")
    live.box.host(edit("a", 2, "host", save))
    shell.out("echo >/tmp/go; wait")
    live.box.call("shell.close", shell=shell.id)
    live.merges_or_conflicts("a", BOTH)


@both_saves
@pytest.mark.parametrize("between", ["nothing", "another command reads it", "a checkpoint"])
def test_a_run_that_writes_an_old_copy_back_does_not_revert_the_host(live, save, between):
    job = Resident(live)
    job.out(READ)
    live.box.host(edit("a", 2, "host", save))
    if between == "another command reads it":
        assert live.out("cat a") == nine_lines(host=2)
    elif between == "a checkpoint":
        live.call("checkpoint", checkpoint="between")
    job.out(WRITE_BACK)
    job.end()
    live.merges_or_conflicts("a", BOTH)


def test_an_old_copy_whose_writer_has_ended_but_is_not_yet_reaped_does_not_revert_the_host(live):
    script = """import os
copy = open("a").read()
print("ready", flush=True)
input()
child = os.fork()
if child == 0:
    os.write(os.open("a", os.O_WRONLY | os.O_TRUNC), copy.replace("8", "agent").encode())
    os._exit(0)
os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
print("written", flush=True)
input()
"""
    job = Job(live, argv=["/usr/bin/python3", "-c", script])
    live.box.host(edit("a", 2, "host"))
    assert live.out("cat a") == nine_lines(host=2)
    live.box.call("run.input", run=job.id, data="\n")
    soon(lambda: "written" in job.state()["stdout"])
    live.merges_or_conflicts("a", BOTH)


def test_an_old_copy_saved_by_rename_does_not_revert_the_host(live):
    job = Resident(live)
    job.out("cp a /tmp/copy")
    live.box.host(edit("a", 2, "host"))
    assert live.out("cat a") == nine_lines(host=2)
    job.out("sed 's/^8$/agent/' /tmp/copy >a.new; mv a.new a")
    live.merges_or_conflicts("a", BOTH)


def test_an_old_copy_stays_in_doubt_when_a_later_command_edits_it(live):
    job = Resident(live)
    job.out(READ)
    live.box.host(edit("a", 2, "host"))
    live.out("cat a")
    job.out(WRITE_BACK)
    job.end()
    live.out(edit("a", 5, "later"))
    live.merges_or_conflicts("a", nine_lines(host=2, later=5, agent=8))


def test_an_old_copy_of_a_file_that_was_merged_meanwhile_does_not_revert_the_host(live):
    live.out(edit("a", 5, "earlier"))
    job = Resident(live)
    job.out(READ)
    live.box.host(edit("a", 2, "host"))
    assert live.out("cat a") == nine_lines(host=2, earlier=5)
    job.out(WRITE_BACK)
    live.merges_or_conflicts("a", nine_lines(host=2, earlier=5, agent=8))


def test_an_old_copy_does_not_revert_a_host_edit_that_came_before_a_live_apply(live):
    live.out(edit("a", 5, "earlier"))
    job = Resident(live)
    job.out(READ)
    live.box.host(edit("a", 2, "host"))
    live.call("apply")
    job.out(WRITE_BACK)
    live.merges_or_conflicts("a", nine_lines(host=2, earlier=5, agent=8))


def test_an_old_copy_that_was_read_while_pending_does_not_revert_a_host_edit_after_its_apply(live):
    live.out(edit("a", 5, "agent"))
    job = Resident(live)
    job.out("old=$(cat a)")
    live.call("apply")
    live.box.host(edit("a", 2, "host"))
    live.out("cat a")
    job.out("sed s/^8$/job/ <<<$old >a")
    live.merges_or_conflicts("a", nine_lines(host=2, agent=5, job=8))


def test_an_old_copy_does_not_bring_back_a_file_that_the_host_deleted(live):
    job = Resident(live)
    job.out(READ)
    live.box.host("rm a")
    assert live.out("ls") == ""
    job.out(WRITE_BACK)
    job.end()
    assert live.refusal("apply").data["paths"] == ["a"]
    assert live.on_host("a") is None


@pytest.mark.parametrize("read", ["the first version", "the second"])
def test_a_line_that_the_host_added_and_deleted_again_does_not_return(live, read):
    job = Resident(live)
    job.out(READ)
    live.box.host(edit("a", 2, "regretted"))
    live.out("cat a")
    if read == "the second":
        job.comes_to_see("cat a", nine_lines(regretted=2))
        job.out(READ)
    live.box.host(edit("a", "regretted", 2))
    live.out("cat a")
    job.out(WRITE_BACK)
    job.end()
    live.merges_or_conflicts("a", nine_lines(agent=8))


def test_an_old_copy_is_still_in_doubt_after_the_daemon_is_killed(own_box):
    box = own_box()
    box.write("a", nine_lines())
    live = Live(box)
    job = Resident(live)
    job.out(READ)
    box.host(edit("a", 2, "host"))
    live.out("cat a")
    job.out(WRITE_BACK)
    box.daemon.kill()
    box.daemon.start()
    assert live.pending() == {"a": "modified"}
    live.merges_or_conflicts("a", BOTH)


@handicapped
def test_an_old_copy_does_not_revert_the_host_when_events_are_missed(own_box, handicap):
    box = own_box(env=handicap)
    box.write("deep/down/a", nine_lines())
    live = Live(box)
    job = Resident(live)
    job.out(f"cd deep/down; {READ}")
    box.host(edit("deep/down/a", 2, "host"))
    assert live.out("cat deep/down/a") == nine_lines(host=2)
    job.out(WRITE_BACK)
    live.merges_or_conflicts("deep/down/a", BOTH)


def test_a_file_is_not_deleted_with_a_host_edit_that_nobody_saw(live):
    job = Resident(live)
    job.out("cat a; rm a")
    live.box.host(edit("a", 2, "host", "in-place"))
    assert live.refusal("apply").data["paths"] == ["a"]
    assert live.on_host("a") == nine_lines(host=2)


@pytest.mark.guest
def test_a_directory_swapped_in_and_added_to_during_a_run_keeps_the_hosts_line(each):
    each.write("d/a", nine_lines())
    each.write(each.scratch / "other/a", nine_lines(host=2))
    live = Live(each)
    job = Resident(live)
    job.out(edit("d/a", 8, "agent"))
    each.host(f"mv d {each.scratch}/old; mv {each.scratch}/other d; touch d/notes")
    job.end()
    live.merges_or_conflicts("d/a", BOTH)


@pytest.mark.guest
@both_saves
@pytest.mark.parametrize(("line", "result"), [(8, BOTH), ("host", nine_lines(agent=2))], ids=["other", "same"])
def test_an_edit_after_seeing_the_hosts_is_no_conflict_beside_an_idle_server(live, save, line, result):
    server = live.server()
    live.box.host(edit("a", 2, "host", save))
    live.out(f"grep -x host a && {edit('a', line, 'agent')}")
    server.end()
    assert live.conflicts() == []
    live.call("apply")
    assert live.on_host("a") == result


def test_taking_turns_on_one_line_is_never_a_conflict_in_a_shell_beside_a_server(live):
    live.server()
    shell = Shell(live.box)
    line = 2
    for turn in range(3):
        live.box.host(edit("a", line, f"host{turn}"))
        line = f"agent{turn}"
        shell.out(f"grep -x host{turn} a && {edit('a', f'host{turn}', line)}")
        live.call("apply")
        assert live.on_host("a") == nine_lines(**{line: 2})


@both_saves
def test_an_edit_of_another_line_is_no_conflict_beside_a_server_that_keeps_reading_and_writing(live, save):
    server = Job(live, "echo ready; while cat a >/dev/null; echo request >>log; do sleep 0.02; done")
    live.box.host(edit("a", 2, "host", save))
    live.out(f"grep -x host a && {edit('a', 8, 'agent')}")
    server.end()
    live.call("apply")
    assert live.on_host("a") == BOTH


@both_saves
def test_an_edit_of_another_line_is_no_conflict_within_one_long_run(live, save):
    job = Resident(live)
    job.out("cat a")
    live.box.host(edit("a", 2, "host", save))
    job.comes_to_see("cat a", nine_lines(host=2))
    job.out(edit("a", 8, "agent"))
    job.end()
    live.call("apply")
    assert live.on_host("a") == BOTH


def test_a_file_that_the_host_made_beside_a_server_can_be_deleted(live):
    server = live.server()
    live.box.write("new", "host\n")
    live.out("grep host new && rm new")
    server.end()
    live.call("apply")
    assert live.on_host("new") is None


@both_saves
def test_edits_of_different_lines_are_merged_for_the_next_command(live, save):
    live.out(edit("a", 8, "agent"))
    live.box.host(edit("a", 2, "host", save))
    run = live.run("cat a")
    assert (run["stdout"], run["changes"]) == (BOTH, [])
    assert (live.pending(), live.on_host("a")) == ({"a": "modified"}, nine_lines(host=2))
    assert live.call("apply")["merged"] == ["a"]
    assert live.on_host("a") == BOTH


@pytest.mark.guest
@both_saves
def test_edits_of_different_lines_are_merged_for_a_live_process(live, save):
    job = Resident(live)
    job.out(edit("a", 8, "agent"))
    live.box.host(edit("a", 2, "host", save))
    job.comes_to_see("cat a", BOTH)
    live.box.host(edit("a", 5, "again", save))
    job.comes_to_see("cat a", nine_lines(host=2, again=5, agent=8))
    assert live.call("apply")["merged"] == ["a"]
    assert live.on_host("a") == nine_lines(host=2, again=5, agent=8)


def test_a_merged_host_edit_is_not_in_the_diff_and_leaves_again_when_the_host_takes_it_back(live):
    live.server()
    live.out(edit("a", 8, "agent"))
    live.box.host(edit("a", 2, "host"))
    assert live.out("cat a") == BOTH
    assert "+host" not in live.call("diff")["patch"]
    live.box.host(edit("a", "host", 2))
    assert live.out("cat a") == nine_lines(agent=8)


def test_a_merge_reaches_a_file_that_a_checkpoint_holds_and_survives_a_rollback(live):
    live.out(edit("a", 8, "agent"))
    live.call("checkpoint", checkpoint="one")
    live.box.host(edit("a", 2, "host"))
    assert live.out("cat a") == BOTH
    live.call("rollback", checkpoint="one")
    assert live.out("cat a") == BOTH
    live.call("apply")
    assert live.on_host("a") == BOTH


@pytest.mark.parametrize("beside_a_server", [False, True], ids=["still", "live"])
def test_edits_of_the_same_line_leave_the_workspace_its_version_and_show_in_status(live, beside_a_server):
    if beside_a_server:
        live.server("exec 7<a")
    live.out(edit("a", 2, "agent"))
    live.box.host(edit("a", 2, "host"))
    assert live.out("cat a") == nine_lines(agent=2)
    assert soon(live.conflicts) == ["a"]
    assert "conflict" in live.box.sbxctl("status", check=False).stdout.lower()
    assert live.refusal("apply").kind == "conflict"
    assert live.on_host("a") == nine_lines(host=2)


def test_binary_files_and_gits_own_are_not_merged(live):
    live.box.write("binary", "\0" + nine_lines())
    live.box.host(f"{REPOSITORY}; cp a .git/description")
    live.server()
    live.out("sed -i 's/^8$/agent/' binary .git/description")
    live.box.host("sed -i 's/^2$/host/' binary .git/description")
    assert live.out("cat binary .git/description") == "\0" + nine_lines(agent=8) * 2
    assert sorted(live.conflicts()) == [".git/description", "binary"]


def test_a_job_that_never_saw_a_new_file_cannot_overwrite_it_because_a_later_command_read_it(each):
    live = Live(each)
    job = Resident(live)
    each.write("notes", "the host's\n")
    assert live.out("cat notes") == "the host's\n"
    job.out("echo job >notes")
    assert live.conflicts() == ["notes"]
