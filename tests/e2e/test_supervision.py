"""Init and the launcher: streams, statuses, terminals, limits, and that no process outlives its run."""

import os
import shlex
import signal
import time
import uuid
from pathlib import Path

import pytest

from harness import RpcError, wait_for
from harness.observe import all_processes, descendants, is_running, process_status
from harness.pairs import BACKENDS, BEST_EFFORT, skip_unless_available


def python(code):
    return shlex.join(["/usr/bin/python3", "-I", "-S", "-c", code])


def command_line(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b""


class Stubborn:
    """A process in a session of its own that ignores SIGTERM, known on the host by its name."""

    def __init__(self):
        self.name = f"stubborn-{uuid.uuid4().hex}"
        self.start = f"setsid bash -c 'trap \"\" TERM; touch /tmp/up; exec -a {self.name} sleep 600' &"
        self.start += " until [ -e /tmp/up ]; do sleep 0.01; done"

    def pids(self):
        return [pid for pid in all_processes() if command_line(pid).startswith(self.name.encode())]


def parent_of(pid):
    return int(process_status(pid).get("PPid", 0))


def test_the_streams_can_be_opened_by_name(each):
    run = each.run("cat /dev/stdin >/dev/stdout; echo err >/dev/stderr; cat <(echo fd)", stdin="in\n")
    assert (run["stdout"], run["stderr"]) == ("in\nfd\n", "err\n")


@pytest.mark.parametrize(
    ("argv", "code", "words"),
    [
        (["no-such-program"], 127, "command not found"),
        (["./missing"], 127, "No such file"),
        (["./data"], 126, "Permission denied"),
        (["/usr"], 126, "Permission denied"),
    ],
)
def test_a_program_that_cannot_start_is_a_result(box, argv, code, words):
    box.write("data")
    run = box.run(argv=argv)
    assert (run["status"], run["exit_code"]) == ("exited", code)
    assert words in run["stderr"]


def test_a_missing_working_directory_is_an_error_and_not_an_exit_code(box):
    with pytest.raises(RpcError) as error:
        box.run("true", cwd="missing")
    assert "missing" in error.value.message


def test_an_archive_of_another_users_files_unpacks(each):
    each.host("touch file && tar -cf a.tar --owner=4321 --group=4321 file && rm file")
    run = each.run("tar -xf a.tar && stat -c %u file")
    assert (run["stdout"], run["stderr"]) == (f"{each.uid}\n", "")


def test_a_script_longer_than_an_argument_runs(box):
    assert box.run(f"wc -c <<'END'\n{'x' * 300000}\nEND")["stdout"] == "300001\n"


def test_what_a_command_leaves_behind_is_ended_before_the_reply(each):
    child = Stubborn()
    run = each.run(f"{child.start}; echo done; exit 3")
    assert (run["status"], run["exit_code"], run["stdout"]) == ("exited", 3, "done\n")
    assert child.pids() == []


def test_a_cancelled_command_may_clean_up_first(box):
    run = box.run("trap 'echo cleaning; exit' TERM; echo up; sleep 600 & wait", detach=True)["run"]
    box.call("run.wait", run=run, until="output")
    box.call("run.cancel", run=run)
    assert box.call("run.get", run=run)["stdout"] == "up\ncleaning\n"


@pytest.mark.parametrize("victim", ["daemon", "server", "launcher", "init"])
def test_the_tree_ends_with_whatever_supervises_it(own_box, victim):
    box = own_box()
    child = Stubborn()
    box.run(f"{child.start}; sleep 600", detach=True)
    (pid,) = wait_for(child.pids)
    while b"sandboxd-launcher" not in command_line(pid):
        pid = parent_of(pid)
    helpers = {"server": box.daemon.server_pid(box.caller), "launcher": box.daemon.launcher_pid(box.caller)}
    os.kill({"daemon": box.daemon.pid, "init": pid, **helpers}[victim], signal.SIGKILL)
    wait_for(lambda: not child.pids())


def test_what_a_killed_init_leaves_outside_a_namespace_is_ended_too(own_box):
    box = own_box()
    child = Stubborn()
    start = child.start.replace("/tmp/up", f"{box.scratch}/up")
    run = box.run(f"{start}; echo $PPID; sleep 600", detach=True, backend="host", mode="direct", policy="none")["run"]
    init = int(box.call("run.wait", run=run, until="output")["stdout"])
    wait_for(child.pids)
    assert parent_of(init) == box.daemon.launcher_pid(box.caller)
    os.kill(init, signal.SIGKILL)
    wait_for(lambda: not child.pids())


def test_runs_go_on_after_the_spares_are_killed(own_box):
    box = own_box()
    box.run("true", name=None)

    def helpers():
        return [
            pid for pid in descendants(box.daemon.launcher_pid(box.caller)) if b"sandboxd-launcher" in command_line(pid)
        ]

    wait_for(
        lambda: (
            len(helpers()) == 3 and sum(parent_of(pid) == box.daemon.launcher_pid(box.caller) for pid in helpers()) == 1
        )
    )
    for pid in helpers():
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not helpers())
    assert [box.run("echo ok", name=None)["stdout"] for _ in range(4)] == ["ok\n"] * 4


def test_the_daemons_environment_does_not_reach_its_helpers(own_box):
    if os.geteuid() != 0:
        pytest.skip("only root may read a helper's environment")
    box = own_box(env={"A_TOKEN": "hunter2"})
    box.run("true")
    assert b"hunter2" in Path(f"/proc/{box.daemon.pid}/environ").read_bytes()
    workers = [pid for pid in descendants(box.daemon.pid) if command_line(pid).startswith(b"sandboxd-worker")]
    for pid in (box.daemon.launcher_pid(box.caller), box.daemon.server_pid(box.caller), *workers):
        assert b"hunter2" not in Path(f"/proc/{pid}/environ").read_bytes()
    [callers] = [status for status in map(process_status, workers) if status["Uid"].split() == [str(box.uid)] * 4]
    assert int(callers["CapPrm"], 16) == 0


def test_cpu_time_and_peak_memory_count_children(box):
    work = "import time\nb = b'x' * (64 << 20)\nwhile time.process_time() < 0.2: pass"
    resources = box.run(f"({python(work)}; :); :")["resources"]
    assert resources["cpu_ms"] >= 190
    assert 64 << 20 <= resources["max_rss_bytes"] < 512 << 20


def test_a_terminal_is_the_sandboxs_own_and_can_be_resized(each):
    script = "trap 'stty size; exit' WINCH; echo $(tty) $(stty size) >/dev/tty; while :; do sleep 0.02; done"
    run = each.run(script, tty={"rows": 24, "cols": 80}, detach=True)["run"]
    each.call("run.wait", run=run, until="output")
    each.call("run.resize", run=run, rows=50, cols=132)
    assert each.call("run.wait", run=run)["stdout"] == "/dev/pts/0 24 80\r\n50 132\r\n"


HOG = python("import time; b = b'x' * (40 << 20); time.sleep(20)")


def skip_memory_limit_if_sanitized(box):
    if box.daemon.site.sanitized:
        pytest.skip("a sanitized init cannot allocate under an rlimit on memory, which its shadow memory exceeds")


@pytest.mark.parametrize(
    ("limit", "value", "script"),
    [
        ("cpu_ms", 200, "while :; do :; done"),
        ("processes", 8, "for i in {1..12}; do sleep 20 & done; wait"),
        ("memory_bytes", 96 << 20, f"for i in 1 2 3 4; do {HOG} & done; wait"),
    ],
    ids=["cpu", "processes", "memory"],
)
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_limit_ends_the_run_and_is_named(each, backend, limit, value, script):
    skip_unless_available(each, backend)
    if limit == "memory_bytes":
        skip_memory_limit_if_sanitized(each)
    within = each.run("echo | cat", backend=backend, policy={**BEST_EFFORT, "limits": {limit: value}})
    assert (within["status"], within["exit_code"]) == ("exited", 0)
    run = each.run(script)
    assert (run["status"], run["limit"], run["audit"]["backend"]) == ("limit_exceeded", limit, backend)
    resources = run["audit"]["resources"]
    assert resources["state"] == ("enforced" if resources["mechanisms"] == ["cgroup"] else "partial")


@pytest.mark.parametrize("backend", BACKENDS)
def test_one_allocation_cannot_pass_the_memory_limit(box, backend):
    skip_unless_available(box, backend)
    skip_memory_limit_if_sanitized(box)
    script = python("b = b'x' * (200 << 20); print('got it')")
    assert (
        box.run(script, backend=backend, policy={**BEST_EFFORT, "limits": {"memory_bytes": 64 << 20}})["stdout"] == ""
    )
    assert box.run(script, policy=BEST_EFFORT)["stdout"] == "got it\n"


def test_required_resources_refuses_rlimits(own_box):
    box = own_box(env={"SANDBOXD_TEST_NO_CGROUP": "1"})
    with pytest.raises(RpcError) as error:
        box.run("true", policy={"limits": {"processes": 8}, "require": {"resources": "required"}})
    assert error.value.kind == "unavailable"
    assert "resources" in error.value.message


def test_a_process_carries_the_time_at_which_its_command_began(each):
    def began(call):
        before = time.clock_gettime(time.CLOCK_BOOTTIME)
        mark = int(call("env -i setsid bash -c 'ulimit -Sx'")["stdout"])
        return before <= (2**62 - mark + 1) / 1e6 <= time.clock_gettime(time.CLOCK_BOOTTIME)

    shell = each.call("shell.open", workspace=each.workspace)["shell"]
    assert began(each.run)
    assert began(lambda script: each.call("shell.exec", shell=shell, command=script))
    each.call("shell.close", shell=shell)


def test_a_process_that_is_killed_before_its_command_starts_ends_its_sandbox(own_box):
    """It had borrowed init's memory, which init must not use again."""
    box = own_box()

    def waiting():
        """The confined process of each prebuilt sandbox, with its init."""
        statuses = map(process_status, box.daemon.children())
        return [(int(one["Pid"]), int(one["PPid"])) for one in statuses if one.get("Seccomp_filters") == filters]

    for _ in range(3):
        filters = box.run("grep Seccomp_filters /proc/self/status", name=None)["stdout"].split()[1]
    for process, init in wait_for(waiting):
        os.kill(process, signal.SIGKILL)
        wait_for(lambda init=init: not is_running(init))
    assert box.run("echo works", name=None)["stdout"] == "works\n"
