"""What a command takes over from its caller, over the socket: umask, niceness, limits, one stream, and Ctrl-Z."""

import os
import resource
import subprocess

import pytest
from agent_tools import Shell, refusal, wait_for_output
from test_escalation import Request
from test_prebuilt import served

from harness import wait_for
from harness.pairs import BACKENDS, BEST_EFFORT, skip_unless_available

NICE = min(os.nice(0) + 2, 19)
ASKED = {
    "umask": 0o027,
    "nice": NICE,
    "rlimits": {"nofile": {"soft": 77, "hard": 99}, "fsize": {"soft": 1 << 30}, "core": {"hard": 0}},
}
LOCALLY = f"umask 027; ulimit -Sn 77; ulimit -Hn 99; ulimit -Sf {1 << 20}; ulimit -c 0; renice {NICE} $$ >/dev/null"
LOOK = "umask; nice; ulimit -Sn; ulimit -Hn; ulimit -Sf; ulimit -Hf; ulimit -Hc"
STEPS = "for i in {1..50}; do echo step $i; echo error $i >&2; done"
JOB_CONTROL = {"job_control": True}


def locally(box):
    return box.host(f"{LOCALLY}; {LOOK}; {STEPS}", stderr=subprocess.STDOUT).stdout


def on_backend(box, backend):
    skip_unless_available(box, backend)
    params = {"backend": backend, "policy": BEST_EFFORT, "inherit_env": box.env}
    return box.call("workspace.create", source=box.source, name="default", **params)["workspace"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_run_and_a_shell_have_them_on_every_backend(each, backend):
    workspace = on_backend(each, backend)
    run = each.run(f"{LOOK}; {STEPS}", workspace=workspace, merge_stderr=True, **ASKED)
    assert (run["stdout"], run["stderr"]) == (locally(each), "")
    assert each.run("umask; nice", workspace=workspace)["stdout"] == f"0022\n{os.nice(0)}\n"

    shell = Shell(each, workspace, **ASKED)
    assert shell.out(f"{LOOK}; {STEPS}", merge_stderr=True) == locally(each)
    assert shell("echo apart >&2")["stderr"] == "apart\n"
    shell("exit")
    run = shell(f"{LOOK}; {STEPS}", merge_stderr=True)
    assert run["restarted"] and run["stdout"] == locally(each)


def test_an_escalated_run_has_them(each):
    assert Request(each, f"{LOOK}; {STEPS}", merge_stderr=True, **ASKED).decide(True)["stdout"] == locally(each)


def test_a_prebuilt_sandbox_takes_them_from_its_own_run(own_box):
    box = own_box(env={"SANDBOXD_TEST_LOG_PREBUILT": "1"})
    assert served(box, f"{LOOK}; {STEPS}", last={**ASKED, "merge_stderr": True})["stdout"] == locally(box)
    run = served(
        box, "umask; echo apart >&2", umask=0o077, merge_stderr=True, last={"umask": None, "merge_stderr": None}
    )
    assert (run["stdout"], run["stderr"]) == ("0022\n", "apart\n")


def test_a_long_script_runs_under_a_low_limit_on_files(box):
    assert box.run(f"ulimit -n #{'x' * 200000}", rlimits={"nofile": {"soft": 20, "hard": 20}})["stdout"] == "20\n"


def test_nothing_rises_above_the_daemons_own(each):
    unlimited = {"soft": None, "hard": None}
    params = {"nice": -20, "rlimits": {"nofile": unlimited, "rtprio": unlimited}}
    files, priority = (resource.getrlimit(kind)[1] for kind in (resource.RLIMIT_NOFILE, resource.RLIMIT_RTPRIO))
    run = each.run("nice; ulimit -Sn; ulimit -Hn; ulimit -Hr", workspace=on_backend(each, "host"), **params)
    assert run["stdout"].split() == [str(os.nice(0)), str(files), str(files), str(priority).replace("-1", "unlimited")]


def test_the_policys_limits_stay(own_box):
    box = own_box(env={"SANDBOXD_TEST_NO_CGROUP": "1"})
    policy = {"limits": {"memory_bytes": 1 << 30, "cpu_ms": 60000}}
    look = "ulimit -St -Sd; ulimit -Ht -Hd"
    alone = box.run(look, policy=policy)["stdout"]
    assert "unlimited" not in alone
    assert box.run(look, rlimits={name: {"soft": None, "hard": None} for name in ("cpu", "data")})["stdout"] == alone
    assert box.run("ulimit -t", rlimits={"cpu": {"soft": 5}})["stdout"] == "5\n"


@pytest.mark.parametrize(
    ("params", "named"),
    [
        ({"umask": 0o1000}, "params.umask"),
        ({"nice": 20}, "params.nice"),
        ({"rlimits": {"files": {}}}, '"files"'),
        ({"rlimits": {"nofile": 5}}, "params.rlimits.nofile"),
        ({"rlimits": {"nofile": {"soft": -1}}}, "params.rlimits.nofile.soft"),
        ({"rlimits": {"nofile": {"soft": None, "hard": 5}}}, "params.rlimits.nofile.soft"),
    ],
)
def test_bad_values_are_named(box, params, named):
    assert named in refusal(box, "execute", workspace=box.workspace, command="true", **params).message
    assert named in refusal(box, "shell.open", workspace=box.workspace, **params).message


def test_the_daemons_own_complaints_are_merged_too(box):
    for params in ({}, {"policy": {"commands": {"deny": ["no-such-program"]}}}):
        run = box.run(argv=["no-such-program"], merge_stderr=True, **params)
        assert "no-such-program" in run["stdout"] and run["stderr"] == ""


@pytest.mark.parametrize("backend", BACKENDS)
def test_ctrl_z_suspends_until_cont(each, backend):
    connection = each.connect()
    script = "trap 'echo leaving; kill -STOP $$' USR1; echo ready; read -r line; kill -USR1 $$; echo got $line"
    params = {"workspace": on_backend(each, backend), "tty": JOB_CONTROL, "stream": True}
    request = connection.send("execute", command=script, **params)
    run = connection.notification("run.started")["run"]
    wait_for_output(each, run, "ready")
    each.call("run.input", run=run, data="\x1a")
    assert connection.notification("run.stopped") == {"request": request, "run": run}

    connection.notifications.clear()
    each.call("run.input", run=run, data="this\n")
    each.call("run.signal", run=run, signal="CONT")
    connection.notification("run.stopped")
    assert "".join(message["params"].get("data", "") for message in connection.notifications).endswith("leaving\r\n")
    each.call("run.signal", run=run, signal="CONT")
    assert connection.result(request)["stdout"].endswith("got this\r\n")


def test_ctrl_z_between_vfork_and_exec_suspends_too(each):
    # The child of posix_spawn waits to open a FIFO, with all signals blocked, so it is stopped by hand.
    spawn = "import os; os.posix_spawn('/bin/true', ['true'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'f', 0, 0)])"
    each.write("spawn.py", spawn)
    helper = "trap '' TSTP; until pkill -STOP -P $$ python; do sleep 0.02; done; echo ready; read -r </dev/tty; : >f"
    connection = each.connect()
    params = {"workspace": each.workspace, "tty": JOB_CONTROL, "stream": True}
    request = connection.send("execute", command=f"mkfifo f; ({helper}) & exec python3 spawn.py", **params)
    run = connection.notification("run.started")["run"]
    wait_for_output(each, run, "ready")
    each.call("run.input", run=run, data="\x1a")
    connection.notification("run.stopped")
    each.call("run.signal", run=run, signal="CONT")
    each.call("run.input", run=run, data="\n")
    assert connection.result(request)["exit_code"] == 0


def test_without_job_control_ctrl_z_does_nothing(box):
    run = box.run("echo ready; read -r line; echo got $line", tty={}, detach=True)["run"]
    wait_for_output(box, run, "ready")
    box.call("run.input", run=run, data="\x1a")
    wait_for(lambda: "^Z" in box.call("run.get", run=run)["stdout"])
    box.call("run.input", run=run, data="this\n")
    assert box.call("run.wait", run=run, timeout_ms=60000)["stdout"].endswith("got this\r\n")


def test_a_suspended_command_still_times_out(box):
    assert box.run("kill -TSTP $$; echo never", tty=JOB_CONTROL, timeout_ms=300)["status"] == "timed_out"


@pytest.mark.parametrize(("backend", "exit_code"), [("host", 0), ("landlock", 1)])
def test_a_confined_command_cannot_join_the_group_of_its_supervisor(box, backend, exit_code):
    argv = ["python3", "-c", "import os; os.setpgid(0, os.getppid())"]
    assert box.run(argv=argv, workspace=on_backend(box, backend), tty=JOB_CONTROL)["exit_code"] == exit_code
