"""Runs that go on after their reply: yield_ms, detach, run.wait, run.input and run.signal."""

import json
import subprocess

import pytest
from agent_tools import FETCH, SERVER, changed, refusal, wait_for_output


def test_yield_replies_without_killing(box):
    run = box.run("read line; echo $line >file; echo got $line", open_stdin=True, yield_ms=20)
    assert (run["status"], run["exit_code"]) == ("running", None)
    assert box.call("run.wait", run=run["run"], timeout_ms=10)["status"] == "running"
    box.call("run.input", run=run["run"], data="it\n")
    ended = box.call("run.wait", run=run["run"])
    assert (ended["status"], ended["stdout"], changed(ended)) == ("exited", "got it\n", {"file": "added"})


def test_quick_command_does_not_wait_for_its_yield(box):
    assert box.run("echo done", yield_ms=3_600_000)["stdout"] == "done\n"


def test_cursor_gives_each_byte_once(box):
    run = box.run("while read line; do echo $line; echo E$line >&2; done; echo end", open_stdin=True, yield_ms=1)
    output, errors = run["stdout"], run["stderr"]
    for word in ("one", "två", "three"):
        box.call("run.input", run=run["run"], data=f"{word}\n")
        while not output.endswith(f"{word}\n"):
            run = box.call("run.wait", run=run["run"], cursor=run["next_cursor"], until="output")
            output, errors = output + run["stdout"], errors + run["stderr"]
    box.call("run.input", run=run["run"], eof=True)
    run = box.call("run.wait", run=run["run"], cursor=run["next_cursor"])
    assert (output + run["stdout"], errors + run["stderr"]) == ("one\ntvå\nthree\nend\n", "Eone\nEtvå\nEthree\n")
    assert box.call("run.wait", run=run["run"], cursor=run["next_cursor"])["stdout"] == ""


@pytest.mark.parametrize(("detach", "status"), [(True, "exited"), (False, "cancelled")])
def test_only_a_detached_run_outlives_its_connection(box, detach, status):
    connection = box.connect()
    params = {"workspace": box.workspace, "inherit_env": box.env, "open_stdin": True, "yield_ms": 1}
    run = connection.call("execute", command="read line", detach=detach, **params)["run"]
    witness = connection.call("execute", command="sleep 1001", **params)["run"]
    connection.close()
    assert box.call("run.wait", run=witness)["status"] == "cancelled"
    if detach:
        box.call("run.input", run=run, data="\n")
    assert box.call("run.wait", run=run)["status"] == status


def test_signal_can_be_handled(box):
    run = box.run("trap 'echo caught; exit 5' USR1; echo ready; while :; do sleep 0.02; done", detach=True)["run"]
    wait_for_output(box, run, "ready")
    box.call("run.signal", run=run, signal="USR1")
    ended = box.call("run.wait", run=run)
    assert (ended["exit_code"], ended["stdout"]) == (5, "ready\ncaught\n")


def test_one_run_serves_and_the_next_calls(each):
    each.run(f"echo served >page; exec {SERVER}", detach=True)
    assert each.run(FETCH)["stdout"] == "served\n"
    port = each.run("cat /tmp/port")["stdout"].strip()
    assert each.run(f"exec 7<>/dev/tcp/127.0.0.1/{port}", name="another")["exit_code"] != 0


@pytest.mark.parametrize("method", ["apply", "rollback"])
def test_live_run_in_a_copy_is_named_as_busy(box, method):
    box.run("true", mode="copy")
    params = {"workspace": box.workspace, **({"checkpoint": "start"} if method == "rollback" else {})}
    box.call("workspace.checkpoint", workspace=box.workspace, checkpoint="start")
    run = box.run("echo 1 >file; sleep 1001", detach=True)["run"]
    error = refusal(box, f"workspace.{method}", **params)
    assert (error.kind, error.data["runs"]) == ("busy", [run])
    box.call("run.cancel", run=run)
    box.call(f"workspace.{method}", **params)


def test_sbxctl_detaches_and_follows(box):
    script = "echo first; until [ -e /tmp/go ]; do sleep 0.02; done; echo second"
    run = json.loads(box.sbxctl("--json", "run", "--detach", "-c", script).stdout)["run"]
    follower = box.popen([box.bin / "sbxctl", "show", "--follow", run], stdout=subprocess.PIPE, text=True)
    assert "first\n" in iter(follower.stdout.readline, "")
    box.run("touch /tmp/go")
    assert "second\n" in follower.communicate(timeout=60)[0]
    assert follower.returncode == 0
