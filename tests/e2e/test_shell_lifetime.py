"""How shells begin and end, what they hold meanwhile, and how they get along with the rest of their workspace."""

import os

import pytest
from agent_tools import FETCH, SERVER, Shell, changed, refusal

from harness import RpcError, wait_for
from harness.observe import descendants, process_status


def shell_processes(box):
    return [pid for pid in descendants(box.daemon.pid) if process_status(pid).get("Name") in ("bash", "sleep")]


def test_runs_and_shells_share_files_tmp_and_loopback(each):
    first, second = Shell(each), Shell(each)
    first.out(f"echo served >page; {SERVER} &")
    assert second.out(FETCH) == "served\n"
    assert each.run(FETCH)["stdout"] == "served\n"


@pytest.mark.parametrize("method", ["apply", "rollback"])
def test_in_a_copy_live_jobs_give_busy_and_an_idle_shell_does_not(box, method):
    box.run("true", mode="copy")
    params = {"workspace": box.workspace, **({"checkpoint": "start"} if method == "rollback" else {})}
    box.call("workspace.checkpoint", workspace=box.workspace, checkpoint="start")
    shell = Shell(box)
    shell.out("cd /tmp; echo 1 >$OLDPWD/file; sleep 1001 &")
    error = refusal(box, f"workspace.{method}", **params)
    assert error.kind == "busy" and shell.id in error.data["runs"] and shell.id in error.message

    run = shell.start("kill $!; wait; echo ready; read line", open_stdin=True)
    assert run in refusal(box, f"workspace.{method}", **params).data["runs"]
    box.call("run.input", run=run, data="\n")
    box.call("run.wait", run=run)

    box.call(f"workspace.{method}", **params)
    after = shell(f"pwd; ls {box.source}")
    assert not after["restarted"] and after["stdout"] == ("/tmp\n" if method == "rollback" else "/tmp\nfile\n")
    assert (box.source / "file").exists() == (method == "apply")


def test_job_that_ended_by_itself_no_longer_blocks_apply(box):
    box.run("true", mode="copy")
    Shell(box).out("(until [ -e /tmp/go ]; do sleep 0.01; done; echo late >file) &")
    box.run("touch /tmp/go")

    def apply():
        try:
            return box.call("workspace.apply", workspace=box.workspace)
        except RpcError as error:
            assert error.kind == "busy"
            return None

    wait_for(apply)
    assert (box.source / "file").read_text() == "late\n"


def test_busy_apply_leaves_idle_shells_alone(box):
    box.run("true", mode="copy")
    idle, working = Shell(box), Shell(box)
    idle.out("kept=yes")
    working.out("sleep 1001 &")
    assert refusal(box, "workspace.apply", workspace=box.workspace).data["runs"] == [working.id]
    assert idle.out("echo $kept") == "yes\n"


def test_close_ends_the_command_and_the_jobs(own_box):
    box = own_box()
    shell = Shell(box)
    run = shell.start("echo 1 >file; setsid sleep 1001 & echo ready; sleep 1001")
    assert shell_processes(box)
    assert box.call("shell.close", shell=shell.id) == {"shell": shell.id}
    assert box.call("run.wait", run=run)["status"] == "cancelled"
    assert not shell_processes(box)
    assert refusal(box, "shell.exec", shell=shell.id, command="true").kind == "not_found"
    assert changed(box.call("workspace.changes", workspace=shell.workspace)) == {"file": "added"}


def test_shell_goes_with_its_workspace(box):
    shell = Shell(box)
    box.call("workspace.discard", workspace=shell.workspace)
    assert refusal(box, "shell.exec", shell=shell.id, command="true").kind == "not_found"


def test_unnamed_workspace_outlives_its_commands(box):
    shell = Shell(box, box.call("workspace.create", source=box.source, inherit_env=box.env)["workspace"])
    shell("exit")
    assert shell("echo again")["stdout"] == "again\n"


def test_idle_shell_expires_and_one_with_jobs_does_not(own_box):
    box = own_box(config="[daemon]\nshell_idle = 300ms\n")
    working = Shell(box)
    working("sleep 1001 &")
    Shell(box)("mkdir sub; cd sub")
    wait_for(lambda: len(shell_processes(box)) == 2)
    working.out("kill $!")
    wait_for(lambda: not shell_processes(box))


def test_changes_survive_a_killed_daemon(own_box):
    box = own_box()
    shell = Shell(box)
    shell.out("echo 1 >acknowledged; sleep 1001 &")
    processes = shell_processes(box)
    box.daemon.kill()
    wait_for(lambda: not any(process_status(pid).get("State", "Z")[0] != "Z" for pid in processes))
    box.daemon.start()
    assert refusal(box, "shell.exec", shell=shell.id, command="true").kind == "not_found"
    assert changed(box.call("workspace.changes", workspace=shell.workspace)) == {"acknowledged": "added"}


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")
def test_shell_belongs_to_its_user(box):
    shell, other = Shell(box), box.sibling(1)
    assert refusal(other, "shell.exec", shell=shell.id, command="true").kind == "not_found"
    assert refusal(other, "shell.close", shell=shell.id).kind == "not_found"
    assert refusal(other, "shell.open", workspace=shell.workspace).kind == "not_found"
    shell.out("true")


def test_bad_requests_name_the_cause(box):
    assert "missing" in refusal(box, "shell.open", workspace=box.workspace, cwd="missing").message
    shell = Shell(box)
    assert "command" in refusal(box, "shell.exec", shell=shell.id).message
    assert "comand" in refusal(box, "shell.exec", shell=shell.id, command="true", comand="true").message
    assert refusal(box, "shell.exec", shell=shell.id, command="a\0b").code == -32602
    shell.out("true")


def test_thousand_commands_leave_the_daemon_flat(own_box, site):
    box = own_box()
    shell = Shell(box)

    def work(count):
        for n in range(count):
            script = ["echo $((n += 1))", "cat", "echo x >file; echo err >&2", "true & wait"][n % 4]
            shell.out(script, **({"stdin": "input"} if script == "cat" else {}))

    # A server's descriptors are hidden from its own user.
    holder = box.daemon.server_pid(box.caller) if os.geteuid() == 0 else box.daemon.pid

    def footprint():
        # Workers come and go with their jobs.
        pids = [box.daemon.pid, *descendants(box.daemon.pid)]
        statuses = [process_status(pid) for pid in pids]
        lasting = [status for status in statuses if "work" not in status.get("Name", "work")]
        descriptors = len(os.listdir(f"/proc/{holder}/fd")) - (len(statuses) - len(lasting))
        return len(lasting), descriptors, sum(int(status.get("RssAnon", "0").split()[0]) for status in lasting)

    work(200)
    processes, descriptors, memory_kib = footprint()
    work(1000)
    assert shell.out("echo $n") == "300\n"
    wait_for(lambda: footprint()[0] <= processes + 2 and footprint()[1] <= descriptors + 2)
    # SQLite's page cache is still filling; a sanitizer keeps freed memory in quarantine.
    assert site.sanitized or footprint()[2] - memory_kib < 2560


@pytest.mark.parametrize(
    ("backend", "mode"), [("native", "copy"), ("bwrap", "auto"), ("landlock", "copy"), ("host", "direct")]
)
def test_shell_and_files_work_on_other_backends(box, backend, mode):
    found = next(item for item in box.call("daemon.info")["backends"] if item["name"] == backend)
    if not found["available"]:
        pytest.skip(found["reason"])
    policy = {"require": dict.fromkeys(("filesystem", "process", "network", "environment"), "preferred")}
    created = box.call(
        "workspace.create", source=box.source, backend=backend, mode=mode, policy=policy, inherit_env=box.env
    )
    shell = Shell(box, created["workspace"])
    box.call("file.write", workspace=shell.workspace, path="sub/in", content="written")
    shell.out("cd sub; kept=yes; sleep 1002 & job=$!")
    box.call("run.cancel", run=shell.start("echo ready; sleep 1001; touch after"))
    assert changed(shell("cat in - >out", stdin=" and piped")) == {"sub/out": "added"}
    assert shell.out("kill -0 $job && echo $kept; ls") == "yes\nin\nout\n"
    assert box.call("file.read", workspace=shell.workspace, path="sub/out")["content"] == "written and piped"
    shell("exit")
    assert shell("ls")["stdout"] == "in\nout\n"
