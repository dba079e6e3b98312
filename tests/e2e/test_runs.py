"""Supervision: what a run reports, and that everything it started ends with it."""

import os
import signal
import uuid
from pathlib import Path

import pytest

from harness import RpcError, wait_for
from harness.observe import all_processes, descendants, is_running, process_status


@pytest.fixture
def marker():
    """A duration for `sleep` that no other process has."""
    return f"600.{uuid.uuid4().int % 10**12}"


def sleepers(marker):
    found = []
    for pid in all_processes():
        try:
            if Path(f"/proc/{pid}/cmdline").read_bytes() == f"sleep\0{marker}\0".encode() and is_running(pid):
                found.append(pid)
        except OSError:
            continue
    return found


def start_tree(box, marker, prelude="", **params):
    """A command with a child that has left its session; returns the connection, the request and the run."""
    connection = box.connect()
    script = f"{prelude}\necho begun; echo work >made; setsid sleep {marker} & sleep {marker}; wait"
    request = connection.send("execute", source=box.source, name="default", command=script, stream=True, **params)
    wait_for(lambda: len(sleepers(marker)) == 2)
    return connection, request, connection.notification("run.started")["run"]


def paths(run):
    return [change["path"] for change in run["changes"]]


def test_the_command_runs_as_the_caller_in_the_source_and_leaves_it_alone(each):
    run = each.run("id -u; pwd; echo oops >&2; echo x >new; exit 3")
    assert (run["status"], run["exit_code"], run["signal"]) == ("exited", 3, None)
    assert (run["stdout"], run["stderr"]) == (f"{each.uid}\n{each.source}\n", "oops\n")
    assert paths(run) == ["new"]
    assert run["audit"]["full"]
    assert list(each.source.iterdir()) == []
    assert each.call("run.get", run=run["run"]) == run


def test_a_signal_is_not_an_exit_code(box):
    run = box.run("kill -USR1 $$")
    assert (run["status"], run["exit_code"], run["signal"]) == ("signaled", None, signal.SIGUSR1)


@pytest.mark.parametrize(("program", "code"), [("no-such-program", 127), ("./plain", 126)])
def test_a_program_that_cannot_be_executed_has_the_shells_code(box, program, code):
    box.write("plain", "text")
    run = box.run(argv=[program])
    assert run["exit_code"] == code
    assert program in run["stderr"]


def test_a_failure_to_set_up_is_an_error_and_leaves_nothing(box):
    with pytest.raises(RpcError, match="nowhere"):
        box.run("true", name=None, cwd="nowhere")
    assert box.call("workspace.list", source=box.source)["workspaces"] == []


def test_without_a_shell_a_string_is_split_and_never_expanded(box):
    assert box.run("printf '[%s]' 'a b' $HOME\\; *", shell=False)["stdout"] == "[a b][$HOME;][*]"


def test_duration_cpu_and_memory_are_measured(each):
    script = "x=$(head -c 30000000 /dev/zero | tr '\\0' a); sleep 0.2"
    run = each.run(script)
    assert run["duration_ms"] >= 200
    assert run["resources"]["cpu_ms"] >= 10
    assert run["resources"]["max_rss_bytes"] >= 30_000_000
    # The peak includes the copy of init that the command was before its exec, which a sanitizer makes large.
    assert each.daemon.site.sanitized or each.run("true")["resources"]["max_rss_bytes"] < 30_000_000


def test_past_the_cap_head_and_tail_are_kept_and_the_command_goes_on(box):
    whole = "".join(f"{number}\n" for number in range(1, 100001))
    run = box.run("seq 100000; echo done >finished", max_output_bytes=1000)
    assert run["stdout"] == whole[:500] + whole[-500:]
    assert run["stdout_omitted"] == {"offset": 500, "bytes": len(whole) - 1000}
    assert (run["stdout_truncated"], run["stderr_truncated"], run["stdout_bytes"]) == (True, False, len(whole))
    assert paths(run) == ["finished"]
    assert box.call("run.get", run=run["run"])["stdout"] == run["stdout"]


def test_input_larger_than_any_pipe_flows_and_unread_input_is_no_fault(box):
    assert box.run("wc -c", stdin="x" * 5_000_000)["stdout"] == "5000000\n"
    assert box.run("true", stdin="x" * 5_000_000)["exit_code"] == 0
    assert box.run("cat")["stdout"] == ""


def test_a_timeout_ends_the_whole_tree_and_keeps_output_and_changes(each, marker):
    run = each.run(f"echo begun; echo work >made; setsid sleep {marker} & sleep {marker}", timeout_ms=1000)
    assert (run["status"], run["stdout"], paths(run)) == ("timed_out", "begun\n", ["made"])
    assert sleepers(marker) == []


def test_cancel_gives_a_grace_period_and_then_kills(box, marker):
    connection, request, run = start_tree(box, marker, "trap 'echo saved >late; trap \"\" TERM; sleep 600' TERM")
    cancelled = box.call("run.cancel", run=run)
    assert (cancelled["status"], cancelled["signal"]) == ("cancelled", signal.SIGKILL)
    assert paths(cancelled) == ["late", "made"]
    assert sleepers(marker) == []
    assert connection.result(request) == cancelled == box.call("run.cancel", run=run)


def test_a_client_that_goes_away_has_its_run_cancelled(each, marker):
    connection, _, run = start_tree(each, marker)
    connection.close()
    ended = each.call("run.wait", run=run)
    assert (ended["status"], paths(ended)) == ("cancelled", ["made"])
    assert sleepers(marker) == []


def test_a_background_child_that_holds_stdout_does_not_hang_the_reply(each, marker):
    run = each.run(f"setsid sleep {marker} & echo done", timeout_ms=60000)
    assert (run["status"], run["stdout"]) == ("exited", "done\n")
    assert sleepers(marker) == []


def test_a_signal_reaches_the_command(box):
    connection = box.connect()
    # No child: bash can spin for ever on a SIGINT that arrives just as it starts one.
    script = "trap 'echo caught; exit 9' INT; echo ready; while :; do :; done"
    request = connection.send("execute", source=box.source, command=script, stream=True)
    run = connection.notification("run.output")["run"]
    with pytest.raises(RpcError, match="params.signal"):
        box.call("run.signal", run=run, signal="NOSUCH")
    box.call("run.signal", run=run, signal="SIGINT")
    ended = connection.result(request)
    assert (ended["exit_code"], ended["stdout"]) == (9, "ready\ncaught\n")


def test_after_a_killed_daemon_the_tree_ends_the_run_is_lost_and_changes_are_whole(own_box, setting, marker):
    box = own_box(setting)
    earlier = box.run("echo first >earlier")
    _, _, run = start_tree(box, marker)
    assert box.call("run.get", run=run)["stdout"] == "begun\n"
    box.call("run.list")
    helpers = box.daemon.children()
    box.daemon.kill()
    wait_for(lambda: not any(map(is_running, helpers)))

    box.daemon.start()
    lost = box.call("run.get", run=run)
    assert (lost["status"], lost["exit_code"], lost["stdout"], paths(lost)) == ("lost", None, "begun\n", ["made"])
    assert box.call("run.get", run=earlier["run"]) == earlier
    assert box.call("audit.verify")["valid"]
    box.call("workspace.apply", workspace=box.workspace)
    assert box.host("cat earlier made").stdout == "first\nwork\n"


@pytest.mark.parametrize("helper", ["sandboxd-launcher", "sandboxd-worker"])
def test_a_helper_that_dies_is_replaced(own_box, helper):
    box = own_box()
    box.run("echo one >a")
    launcher = box.daemon.launcher_pid(box.caller)
    victim = next(pid for pid in [launcher, *descendants(launcher)] if process_status(pid)["Name"] == helper[:15])
    os.kill(victim, signal.SIGKILL)
    wait_for(lambda: not is_running(victim))
    assert box.run("cat a")["stdout"] == "one\n"


def test_the_log_pages_newest_first_and_filters(box):
    ids = [box.run(f"exit {code}")["run"] for code in range(5)]
    signaled = box.run("kill -9 $$", name="other")["run"]
    seen, cursor = [], None
    while True:
        page = box.call("run.list", workspace=box.workspace, limit=2, cursor=cursor)
        seen += [run["run"] for run in page["runs"]]
        if not (cursor := page["next_cursor"]):
            break
    assert seen == ids[::-1]
    assert [run["run"] for run in box.call("run.list", source=box.source, status="signaled")["runs"]] == [signaled]


def test_values_of_variables_are_neither_stored_nor_logged(own_box):
    box = own_box()
    given, inherited = uuid.uuid4().hex, uuid.uuid4().hex
    run = box.run('test -n "$GIVEN"', env={"GIVEN": given}, inherit_env={**box.env, "TERM": inherited})
    assert run["exit_code"] == 0
    box.daemon.stop()
    stored = b"".join(file.read_bytes() for file in box.daemon.state_dir.rglob("sandboxd.db*"))
    assert b"GIVEN" in stored
    for value in (given, inherited):
        assert value.encode() not in stored
        assert value not in box.daemon.log()
