"""Workspaces with `shared_processes`, the pids of those without, and listing and stopping what is alive."""

import itertools
import json
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from agent_tools import FETCH, SERVER, Shell, changed, refusal, wait_for_output

from harness import RpcError, wait_for
from harness.observe import descendants, is_running, process_status
from harness.pairs import BEST_EFFORT, skip_unless_available, sleepers
from harness.terminal import Terminal

COUNTER = itertools.count()


@pytest.fixture
def nap():
    """A number of seconds by which the test finds its own `sleep` among the host's processes."""
    return f"170.{os.getpid()}{next(COUNTER):04}"


def share(box, **params):
    """Makes the source's default workspace one with shared processes."""
    where = {"source": box.source, "name": "default", "inherit_env": box.env}
    return box.call("workspace.create", shared_processes=True, **where, **params)["workspace"]


def alive(box):
    return box.call("workspace.get", workspace=box.workspace)["processes"]


def commands(box):
    return sorted(process["command"] for process in alive(box))


def pid_namespace(pid):
    try:
        return os.readlink(f"/proc/{pid}/ns/pid")
    except OSError:
        return None


def anchor_of(pid):
    """Pid 1 of a process's pid namespace, as the host numbers it. It is the sibling of each init's parent."""
    init = int(process_status(pid)["PPid"])
    launcher = int(process_status(int(process_status(init)["PPid"]))["PPid"])
    [anchor] = [other for other in descendants(launcher) if process_status(other).get("NSpid", "").endswith("\t1")]
    return anchor


@pytest.mark.parametrize("mode", ["overlay", "tmpfs", "copy"])
def test_a_server_outlives_its_run_and_a_later_run_ends_it(each, mode):
    share(each, mode=mode)
    started = each.run(f"echo served >page; {SERVER} & echo $! >/tmp/server.pid; echo started")
    assert (started["status"], started["exit_code"], started["stdout"]) == ("exited", 0, "started\n")
    assert changed(started) == {"page": "added"}
    assert each.run(FETCH)["stdout"] == "served\n"
    [server] = alive(each)
    assert (server["run"], f"{server['pid']}\n") == (started["run"], each.run("cat /tmp/server.pid")["stdout"])

    killer = each.run("kill $(cat /tmp/server.pid) && echo survived")
    assert (killer["exit_code"], killer["stdout"]) == (0, "survived\n")
    wait_for(lambda: not alive(each))


def test_without_the_option_a_background_job_ends_with_its_run(box, nap):
    assert box.run(f"sleep {nap} & sleep 0.1")["exit_code"] == 0
    assert (sleepers(nap), alive(box)) == ([], [])
    assert box.call("workspace.get", workspace=box.workspace)["shared_processes"] is False


@pytest.mark.parametrize("backend", ["native", "bwrap"])
def test_without_the_option_another_runs_pid_names_nothing(each, backend, nap):
    skip_unless_available(each, backend)
    each.call("workspace.create", source=each.source, name="default", backend=backend, inherit_env=each.env)
    for _ in range(2):
        run = each.run(f"sleep {nap} & echo $$ $! >>/tmp/pids; echo ready; wait", detach=True)["run"]
        wait_for_output(each, run, "ready")
    killer = each.run("sleep 5 & for pid in $(cat /tmp/pids); do kill $pid; done; echo survived; kill $!")
    assert (killer["exit_code"], killer["stdout"]) == (0, "survived\n")
    assert killer["stderr"].count("No such process") == 4
    assert len(sleepers(nap)) == 2
    each.call("workspace.stop", workspace=each.workspace)


@pytest.mark.parametrize("shared", [False, True])
def test_a_stale_pid_file_names_nothing(box, shared):
    pids = [int(box.run("echo $$", shared_processes=shared)["stdout"]) for _ in range(12)]
    assert len(set(pids)) == len(pids)


def test_runs_and_shells_see_and_signal_each_other(each, nap):
    shell = Shell(each, share(each))
    job = shell.out(f"sleep {nap}1 >/dev/null & echo $!").strip()
    run = each.run(f"echo $$; exec sleep {nap}2", detach=True)["run"]
    wait_for(lambda: sleepers(f"{nap}1") and sleepers(f"{nap}2"))
    assert each.run(f"cat /proc/{job}/comm; kill {job}")["stdout"] == "sleep\n"
    shell.out(f"kill -USR1 {each.call('run.wait', run=run, timeout_ms=0)['stdout']}")
    assert each.call("run.wait", run=run)["status"] == "signaled"
    wait_for(lambda: not sleepers(f"{nap}1"))
    each.call("shell.close", shell=shell.id)


def test_other_workspaces_and_the_host_stay_out_of_sight(each, nap):
    other = each.sibling()
    share(each), share(other)
    other.run(f"sleep {nap} &")
    each.popen(["sleep", nap])
    wait_for(lambda: len(sleepers(nap)) == 2)
    run = each.run("cat /proc/[0-9]*/comm")
    assert "bash" not in run["stderr"]
    assert "sleep" not in run["stdout"].split()
    assert run["audit"]["process"]["state"] == "enforced"
    assert "pid-namespace" in run["audit"]["process"]["mechanisms"]
    assert "landlock" not in run["audit"]["process"]["mechanisms"]
    other.call("workspace.stop", workspace=other.workspace)


def test_the_first_process_shows_nothing_of_the_host(each):
    share(each)
    assert each.run("cut -d' ' -f5 /proc/1/mountinfo")["stdout"].split() == ["/", "/proc"]
    assert each.run("tail -n +2 /proc/1/net/unix")["stdout"] == ""
    assert each.run("grep ^CapPrm /proc/1/status")["stdout"].split() == ["CapPrm:", "0" * 16]
    assert each.run("ls /proc/1/root/ || ls /proc/1/fd/0/ || cat /proc/1/environ")["exit_code"] != 0


@pytest.mark.parametrize("tty", [None, {}], ids=["pipes", "terminal"])
def test_background_output_neither_blocks_nor_kills(box, tty):
    share(box)
    flood = "head -c 5000000 /dev/zero && head -c 5000000 /dev/zero >&2 && echo done >finished"
    run = box.run(f"(until [ -e /tmp/go ]; do sleep 0.02; done; {flood}) & echo started", tty=tty)
    assert run["stdout"].strip() == "started"
    box.run("touch /tmp/go")
    wait_for(lambda: not alive(box))
    assert changed(box.call("workspace.changes", workspace=box.workspace)) == {"finished": "added"}
    box.call("workspace.apply", workspace=box.workspace)
    assert (box.source / "finished").read_text() == "done\n"


def test_a_terminal_works_as_without_the_option(box):
    share(box)
    script = "echo ready >/dev/tty; read line; echo got $line; sleep 100"
    run = box.run(script, tty={}, detach=True)["run"]
    wait_for_output(box, run, "ready")
    box.call("run.input", run=run, data="\x1a")
    box.call("run.input", run=run, data="it\n")
    wait_for_output(box, run, "got it")
    box.call("run.input", run=run, data="\x03")
    assert box.call("run.wait", run=run)["signal"] == signal.SIGINT


def test_a_background_job_can_still_rename_a_directory(box):
    box.write("old/file", "text")
    share(box)
    rename = 'python3 -c \'import os; os.rename("old", "new")\''
    box.run(f"(until [ -e /tmp/go ]; do sleep 0.02; done; {rename}) &")
    box.run("touch /tmp/go")
    wait_for(lambda: not alive(box))
    assert box.run("ls; cat new/file")["stdout"] == "new\ntext"


def test_a_timeout_ends_that_runs_whole_tree_and_no_other(box, nap):
    share(box)
    box.run(f"sleep {nap}1 &")
    assert box.run(f"setsid sleep {nap}2 & sleep {nap}2", timeout_ms=300)["status"] == "timed_out"
    assert (len(sleepers(f"{nap}1")), sleepers(f"{nap}2")) == (1, [])
    box.call("workspace.stop", workspace=box.workspace)


def test_cancelling_an_ended_run_ends_what_it_left_and_no_more(box, nap):
    share(box)
    assert "left_processes" not in box.run("true")
    runs = [box.run(f"sleep {nap}{index} &") for index in range(2)]
    assert [run["left_processes"] for run in runs] == [True, True]
    assert box.call("run.cancel", run=runs[0]["run"])["status"] == "exited"
    assert (sleepers(f"{nap}0"), len(wait_for(lambda: sleepers(f"{nap}1")))) == ([], 1)
    box.call("workspace.stop", workspace=box.workspace)


def test_inits_survive_a_signal_to_every_process(each, nap):
    share(each)
    each.run(f"(trap '' TERM HUP; exec sleep {nap}1) & sleep {nap}2 &")
    wait_for(lambda: sleepers(f"{nap}1") and sleepers(f"{nap}2"))
    # The guard keeps the signal inside the workspace's own pid namespace.
    run = each.run(f'[ "$(readlink /proc/self/ns/pid)" != "{pid_namespace(os.getpid())}" ] && kill -TERM -1; echo $?')
    assert (run["status"], run["stdout"]) == ("exited", "0\n")
    wait_for(lambda: commands(each) == [f"sleep {nap}1"])
    each.call("workspace.stop", workspace=each.workspace)
    assert sleepers(f"{nap}1") == []


def test_a_killed_init_takes_its_own_processes_along_and_no_others(each, nap):
    share(each)
    each.run(f"sleep {nap}1 &")
    run = each.run(f"setsid sleep {nap}2 & sleep 0.1; kill -KILL $PPID; sleep {nap}2")
    assert run["status"] == "lost"
    assert (len(sleepers(f"{nap}1")), sleepers(f"{nap}2")) == (1, [])
    assert each.run("echo fine")["stdout"] == "fine\n"
    each.call("workspace.stop", workspace=each.workspace)


@pytest.mark.parametrize("name", ["KILL", "STOP"])
def test_stop_ends_the_jobs_of_an_init_that_cannot_answer(box, nap, name):
    shell = Shell(box, share(box))
    inits = shell.out(f"sleep {nap} & echo $PPID") + box.run(f"sleep {nap} & echo $PPID")["stdout"]
    assert box.run(f"kill -{name} {' '.join(inits.split())}")["exit_code"] == 0
    box.call("workspace.stop", workspace=box.workspace)
    assert sleepers(nap) == []
    assert shell("echo again")["stdout"] == "again\n"
    box.call("shell.close", shell=shell.id)


def test_an_idle_workspace_holds_no_process(own_box, nap):
    box = own_box(env={"SANDBOXD_TEST_NO_BLANKS": "1"})
    share(box)
    box.run(f"sleep {nap} &")
    [sleeper] = wait_for(lambda: sleepers(nap))
    anchor = anchor_of(sleeper)
    os.kill(sleeper, signal.SIGTERM)
    wait_for(lambda: not is_running(anchor))
    box.run(f"sleep {nap} &")
    anchor = anchor_of(wait_for(lambda: sleepers(nap))[0])
    box.call("workspace.stop", workspace=box.workspace)
    assert not is_running(anchor)


def test_the_workspace_goes_on_after_its_first_process_is_killed(own_box, nap):
    box = own_box(env={"SANDBOXD_TEST_NO_BLANKS": "1"})
    shell = Shell(box, share(box))
    box.run(f"sleep {nap} &")
    anchor = anchor_of(wait_for(lambda: sleepers(nap))[0])
    os.kill(anchor, signal.SIGKILL)
    wait_for(lambda: not is_running(anchor))
    assert box.run(f"sleep {nap} & echo fine")["stdout"] == "fine\n"
    assert shell("cat /proc/[0-9]*/comm | grep -c sleep")["stdout"] == "1\n"


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_background_jobs_end_with_the_daemon_and_their_work_is_kept(own_box, nap, end):
    box = own_box()
    workspace = share(box)
    box.run(f"(until [ -e /tmp/go ]; do sleep 0.02; done; sleep 0.3; echo late >file; exec sleep {nap}) &")
    box.run("touch /tmp/go")
    wait_for(lambda: sleepers(nap))
    began = time.monotonic()
    assert getattr(box.daemon, end)() == {"stop": 0, "kill": -signal.SIGKILL}[end]
    assert "unfinished" not in box.daemon.log()
    wait_for(lambda: not sleepers(nap))
    assert time.monotonic() - began < 10
    box.daemon.start()
    assert box.call("workspace.get", workspace=workspace)["shared_processes"] is True
    assert changed(box.call("workspace.changes", workspace=workspace)) == {"file": "added"}


def test_background_jobs_keep_their_runs_place(own_box, nap):
    box = own_box(config="[quota]\nruns = 2\nqueued_runs = 0\n")
    share(box)
    box.run(f"sleep {nap} &")
    box.run(f"sleep {nap} &")
    assert refusal(box, "execute", command="true", workspace=box.workspace).kind == "busy"
    box.call("workspace.stop", workspace=box.workspace)
    assert box.run("echo room")["stdout"] == "room\n"


def test_limits_still_hold_in_the_background(box):
    share(box, policy={"limits": {"cpu_ms": 500}})
    assert box.run("(sleep 0.3; while ((SECONDS < 100)); do :; done) &")["status"] == "exited"
    wait_for(lambda: not alive(box))


def test_a_file_call_may_begin_the_session_or_join_it(each, nap):
    workspace = share(each)
    connection = each.connect()
    write = connection.send("file.write", workspace=workspace, path="a", content="one")
    each.run(f"sleep {nap} &")
    connection.result(write)
    each.call("file.write", workspace=workspace, path="b", content="two")
    assert each.run("cat a b")["stdout"] == "onetwo"
    each.call("workspace.stop", workspace=workspace)


def test_the_option_is_turned_on_only_while_nothing_is_alive(box, nap):
    run = box.run(f"exec sleep {nap}", detach=True)["run"]
    wait_for(lambda: sleepers(nap))
    with pytest.raises(RpcError) as refused:
        share(box)
    assert (refused.value.kind, refused.value.data["runs"]) == ("busy", [run])
    box.call("workspace.stop", workspace=box.workspace)

    workspace = share(box)
    assert box.call("workspace.create", source=box.source, name="default")["shared_processes"] is True
    assert box.call("workspace.fork", workspace=workspace)["shared_processes"] is True
    box.run(f"sleep {nap} &", shared_processes=False)
    assert share(box) == workspace
    assert len(wait_for(lambda: sleepers(nap))) == 1
    box.call("workspace.stop", workspace=workspace)


def test_a_one_shot_workspace_stays_for_its_jobs_unless_it_is_to_be_discarded(box, nap):
    for _ in range(3):
        gone = box.run(f"sleep {nap} & sleep 0.1", name=None, shared_processes=True, on_exit="discard")
        assert (gone["disposition"], sleepers(nap)) == ("discarded", [])
    kept = box.run(f"sleep {nap} & sleep 0.1", name=None, shared_processes=True)
    assert (kept["disposition"], len(sleepers(nap))) == ("kept", 1)
    box.call("workspace.discard", workspace=kept["workspace"], force=True)


def test_backend_host_shares_too(box, nap):
    share(box, backend="host", policy=BEST_EFFORT)
    pid = int(box.run(f"sleep {nap} & echo $!")["stdout"])
    assert wait_for(lambda: sleepers(nap)) == [pid]
    assert box.run(f"kill {pid}")["exit_code"] == 0
    wait_for(lambda: not alive(box))


@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_a_backend_that_cannot_share_says_so(box, backend):
    skip_unless_available(box, backend)
    where = {"source": box.source, "backend": backend, "policy": BEST_EFFORT}
    error = refusal(box, "workspace.create", shared_processes=True, **where)
    assert (error.kind, backend in error.message, "native" in error.data["hint"]) == ("unavailable", True, True)
    assert box.call("workspace.list", source=box.source)["workspaces"] == []


@pytest.mark.parametrize("backend", ["native", "bwrap", "landlock", "host"])
def test_stop_ends_runs_and_jobs_and_keeps_files_and_shells(box, backend, nap):
    skip_unless_available(box, backend)
    where = {"source": box.source, "name": "default", "inherit_env": box.env}
    workspace = box.call("workspace.create", backend=backend, policy=BEST_EFFORT, **where)["workspace"]
    idle, working = Shell(box), Shell(box)
    idle.out(f"mkdir dir; cd dir; echo kept >file; sleep {nap} &")
    runs = [
        working.start(f"echo ready; sleep {nap}"),
        box.run(f"trap '' TERM; exec sleep {nap}", detach=True)["run"],
    ]
    wait_for(lambda: len(sleepers(nap)) == 3)
    owners = {process.get("run") or process["shell"] for process in alive(box) if process["command"] == f"sleep {nap}"}
    assert owners == {idle.id, working.id, runs[1]}

    stopped = box.call("workspace.stop", workspace=workspace)
    assert sorted(process["command"] for process in stopped["processes"]) == ["bash"] * 2 + [f"sleep {nap}"] * 3
    assert (sleepers(nap), alive(box)) == ([], [])
    assert [box.call("run.get", run=run)["status"] for run in runs] == ["cancelled"] * 2
    again = idle("cat file")
    assert (again["stdout"], again["restarted"]) == ("kept\n", True)
    assert working("echo back")["stdout"] == "back\n"
    box.call("workspace.discard", workspace=workspace)


def test_stop_lets_a_job_clean_up_and_is_harmless_when_nothing_is_alive(box):
    workspace = share(box)
    box.run(
        "(trap 'echo bye >farewell; exit' TERM; touch /tmp/up; sleep 100 & wait) & until [ -e /tmp/up ]; do :; done"
    )
    box.call("workspace.stop", workspace=workspace)
    assert changed(box.call("workspace.changes", workspace=workspace)) == {"farewell": "added"}
    assert box.call("workspace.stop", workspace=workspace)["processes"] == []


def test_discard_names_what_is_alive_and_force_stops_it(box, nap):
    workspace = share(box)
    run = box.run(rf"(exec -a $'evil\e[2J\xff' sleep 100) & sleep {nap} &")["run"]
    wait_for(lambda: commands(box) == ["evil\x1b[2J\ufffd 100", f"sleep {nap}"])
    error = refusal(box, "workspace.discard", workspace=workspace)
    assert (error.kind, error.data["runs"], error.data["processes"]) == ("busy", [run], alive(box))
    assert f"pid {alive(box)[1]['pid']} (sleep {nap})" in error.message
    assert r"evil\x1b[2J" in error.message
    assert "sbxctl stop" in error.data["hint"]

    assert box.call("workspace.discard", workspace=workspace, force=True)["removed"] is True
    assert sleepers(nap) == []


def test_the_list_of_processes_is_bounded(box):
    workspace = share(box)
    box.run(f"for i in {{1..210}}; do (exec -a {'x' * 1000} sleep 100) & done")
    listing = box.call("workspace.get", workspace=workspace)
    assert (len(listing["processes"]), listing["processes_omitted"]) == (200, 10)
    assert max(len(process["command"]) for process in listing["processes"]) == 256
    assert "and 206 more" in refusal(box, "workspace.discard", workspace=workspace).message
    box.call("workspace.stop", workspace=workspace)


def test_nobody_stops_another_users_workspace(box):
    if os.geteuid() != 0:
        pytest.skip("a second user needs root")
    assert refusal(box.sibling(other_user=1), "workspace.stop", workspace=box.workspace).kind == "not_found"


def test_sbxctl_starts_lists_and_stops_a_background_job(each, nap):
    assert each.sbxctl("stop").stdout == "Nothing is alive in workspace default.\n"
    started = each.sbxctl("run", "--shared-processes", "-c", f"touch file; sleep {nap} & echo $!")
    assert "'sbxctl stop' ends them" in started.stderr
    wait_for(lambda: sleepers(nap))
    assert re.search(rf"^{int(started.stdout)} +r_\w+ +sleep {nap}$", each.sbxctl("status").stdout, re.MULTILINE)
    assert json.loads(each.sbxctl("status", "--json").stdout)["processes"] == alive(each)

    refused = each.sbxctl("discard", check=False)
    assert (refused.returncode != 0, f"(sleep {nap})" in refused.stderr) == (True, True)
    [hinted] = re.findall(r"'sbxctl (stop.*?)'", refused.stderr)
    assert each.sbxctl(*hinted.split()).stdout == "Stopped 1 process in workspace default.\n"
    assert sleepers(nap) == []
    assert "file" in each.sbxctl("status").stdout

    each.sbxctl("run", "-c", f"sleep {nap} &")
    wait_for(lambda: sleepers(nap))
    each.sbxctl("discard", "--force")
    assert (sleepers(nap), each.call("workspace.list", source=each.source)["workspaces"]) == ([], [])


def test_sbxctl_shares_from_new_and_by_id_and_escapes_what_it_lists(box):
    made = box.sbxctl("new", "--shared-processes", "one").stdout.strip()
    later = box.sbxctl("new", "two").stdout.strip()
    box.sbxctl("run", "-w", later, "--shared-processes", "-c", r"(exec -a $'a\e[2Jb' sleep 100) &")
    assert [box.call("workspace.get", workspace=each)["shared_processes"] for each in (made, later)] == [True, True]
    wait_for(lambda: r"a\x1b[2Jb 100" in box.sbxctl("status", "-w", later).stdout)
    box.sbxctl("stop", "-w", "two")


def test_a_job_outlives_an_interactive_shell(box, nap):
    with Terminal(box, [box.bin / "sbxctl", "shell", "--shared-processes"]) as terminal:
        terminal.type(f"sleep {nap} & echo started-$((1 + 1))\n")
        terminal.expect("started-2")
        terminal.type("exit\n")
        assert terminal.wait() == 0
        assert "job control" not in terminal.text
    assert len(sleepers(nap)) == 1
    box.sbxctl("stop")


@pytest.mark.parametrize("missing", ["CALLER_USERNS", "LANDLOCK", "NETNS", "OVERLAY"])
def test_sharing_works_where_a_mechanism_is_missing(own_box, missing, nap):
    box = own_box(env={f"SANDBOXD_TEST_NO_{missing}": "1"})
    share(box, backend="native", policy=BEST_EFFORT)
    pid = int(box.run(f"sleep {nap} & echo $!")["stdout"])
    assert box.run(f"kill {pid}")["exit_code"] == 0
    wait_for(lambda: not sleepers(nap))


def test_a_run_keeps_the_hosts_network_if_its_policy_gives_it(each):
    share(each, policy={"network": {"mode": "host"}, "require": {"network": "off"}})
    assert each.run("readlink /proc/self/ns/net")["stdout"].strip() == os.readlink("/proc/self/ns/net")


def test_stops_that_race_with_runs_and_shells_leave_nothing(own_box, nap):
    box = own_box()
    workspace = share(box)
    shell = Shell(box)
    steps = [
        lambda: box.run(f"sleep {nap} &"),
        lambda: box.run(f"setsid sleep {nap} & sleep 0.05"),
        lambda: shell(f"sleep {nap} &"),
        lambda: box.call("file.write", workspace=workspace, path="file", content="whole"),
        lambda: (alive(box), box.call("workspace.stop", workspace=workspace)),
        lambda: box.call("workspace.stop", workspace=workspace),
    ]

    def repeat(step):
        for pause in range(25):
            time.sleep(pause % 7 / 100)
            try:
                step()
            except RpcError as error:
                assert "cancelled" in error.message, error

    with ThreadPoolExecutor(len(steps)) as pool:
        list(pool.map(repeat, steps))
    box.call("workspace.stop", workspace=workspace)
    assert (sleepers(nap), alive(box)) == ([], [])
    assert shell("cat file")["stdout"] == "whole"
    box.call("workspace.discard", workspace=workspace)
