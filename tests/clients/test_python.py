"""The sync API. It runs the asyncio API's coroutines, so test_python_asyncio.py covers only what differs."""

import inspect
import json
import os
import pickle
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import sandboxd

from harness import REPO, snapshot, wait_for


def test_a_change_is_pending_until_it_is_applied_and_can_be_undone(box, workspace):
    box.write("a.txt", "old\n")
    before = snapshot(box.source)
    run = workspace.run("echo new > a.txt; echo out; echo err >&2").check()
    assert (run.stdout, run.stderr, run.audit["full"]) == ("out\n", "err\n", True)
    assert [(change.path, change.op, change.mode) for change in run.changes] == [("a.txt", "modified", 0o644)]
    assert snapshot(box.source) == before
    assert workspace.diff().patch == box.sbxctl("diff").stdout

    assert workspace.apply(revision=workspace.changes().revision).summary.modified == 1
    assert (box.source / "a.txt").read_text() == "new\n"
    workspace.undo()
    assert snapshot(box.source) == before
    assert workspace.redo().modified == 1


def test_ignored_changes_can_be_left_out_and_a_discard_takes_a_revision(box, workspace):
    box.write(".gitignore", "*.log\n")
    workspace.run("touch a.log main.c")
    assert [change.ignored for change in workspace.changes().changes] == [True, False]
    assert workspace.apply(ignored=False).summary.added == 1
    assert workspace.discard("*", revision=workspace.changes().revision).added == 1


@pytest.mark.parametrize(
    ("script", "options", "status", "returncode"),
    [
        ("exit 3", {}, "exited", 3),
        ("kill -TERM $$", {}, "signaled", 143),
        ("sleep 60", {"timeout": 0.2}, "timed_out", 124),
    ],
)
def test_a_failure_is_a_result_until_it_is_checked(workspace, script, options, status, returncode):
    run = workspace.run(script, **options)
    assert (run.status, run.returncode, run.ok) == (status, returncode, False)
    with pytest.raises(sandboxd.CommandError) as failure:
        run.check()
    assert pickle.loads(pickle.dumps(failure.value)).run == run


def test_bytes_that_are_not_text_survive_in_arguments_variables_paths_and_output(box, workspace):
    odd = os.fsdecode(b"caf\xe9")
    run = workspace.run(["sh", "-c", 'printf %s "$1$V"; cat > "$1"', "sh", odd], env={"V": odd}, stdin=b"\0\xff")
    assert (run.stdout_data, run.stdout) == (b"caf\xe9caf\xe9", "caf\ufffdcaf\ufffd")
    assert workspace.changes().paths == [entry.name for entry in workspace.list_dir()] == [odd]
    assert workspace.read_bytes(odd) == b"\0\xff"
    workspace.apply(odd)
    assert (box.source / odd).read_bytes() == b"\0\xff"


def test_content_larger_than_a_request_goes_in_chunks(workspace):
    data = random.Random(1).randbytes(17 << 20)
    workspace.write_file("/tmp/big", data, mode=0o444)
    assert workspace.stat("/tmp/big").mode == 0o444
    assert workspace.read_bytes("/tmp/big") == data
    assert workspace.read_bytes("/tmp/big", offset=5, length=5 << 20) == data[5 : 5 + (5 << 20)]
    workspace.run("cmp - /tmp/big", stdin=data).check()
    assert workspace.run("head -c 3", stdin=data).stdout_data == data[:3]


def test_lists_longer_than_a_page_come_whole(workspace):
    workspace.run("seq 2500 | xargs touch").check()
    names = sorted(str(number) for number in range(1, 2501))
    assert workspace.changes().paths == [entry.name for entry in workspace.list_dir()] == names


def test_files_can_be_emptied_and_removed(box, workspace):
    box.write("directory/file", "text")
    workspace.write_file("directory/file", "")
    assert workspace.read_text("directory/file") == ""
    assert workspace.read_bytes("directory/file", length=0) == b""
    workspace.remove("directory", recursive=True)
    assert workspace.list_dir() == []


def test_a_write_to_a_masked_file_is_reported(box, workspace):
    box.write("key", "secret")
    workspace.set_policy({"masks": [{"pattern": "key", "mode": "empty"}]})
    assert [(denial.kind, denial.target) for denial in workspace.write_file("key", "new")] == [("masked_write", "key")]
    assert workspace.write_file("other", "new") == []


def test_a_tighter_policy_lists_what_it_ended(workspace):
    server = workspace.start("sleep 60")
    assert workspace.set_policy("strict", live=False) == []
    assert [(ended["run"], ended["key"]) for ended in workspace.set_policy("strict")] == [(server.id, "preset")]


def test_the_environment_is_filtered_unless_it_is_given(box, client, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "secret")
    workspace = client.workspace(box.source, env={"A": "1", "B": "1"})
    assert workspace.run("echo $API_TOKEN,$A,$B,$LANG", env={"B": "2"}).stdout == ",1,2,C.UTF-8\n"


def test_output_streams_while_the_command_waits_for_input(workspace):
    with workspace.start("echo ready; read name; echo hello $name >&2; cat", open_stdin=True) as process:
        assert next(process) == sandboxd.Output(stream="stdout", data=b"ready\n")
        assert process.poll().status == "running"
        process.write("you\n")
        process.close_stdin()
        assert [(output.stream, output.text) for output in process] == [("stderr", "hello you\n")]
        assert process.wait().ok


def test_a_stream_is_not_capped(workspace):
    with workspace.start("yes é | head -c 3000000", max_output_bytes=1000) as process:
        assert "".join(output.text for output in process) == "é\n" * 1000000
        assert process.wait().stdout_truncated


def test_a_stream_that_nobody_reads_stalls_nothing_else_and_can_be_cancelled(workspace):
    with workspace.start("yes") as process:
        next(process)
        assert workspace.run("sleep 0.3; echo fine").stdout == "fine\n"
        assert process.cancel().status == "cancelled"


def test_leaving_a_process_ends_its_command(workspace):
    with workspace.start("touch file; yes") as process:
        next(process)
    assert process.wait().status == "cancelled"
    assert workspace.apply().summary.added == 1


def test_a_terminal_can_be_resized_and_signalled(workspace):
    with workspace.start("read; stty size; exec sleep 60", tty=(24, 80)) as process:
        process.resize(30, 100)
        process.write("\n")
        seen = ""
        while "30 100" not in seen:
            seen += next(process).text
        process.signal(signal.SIGKILL)
        assert process.wait().signal == signal.SIGKILL


def test_a_program_that_is_missing_or_refused_is_a_result_when_streamed_too(box, client, workspace):
    assert workspace.start(["no-such-program"]).wait().exit_code == 127
    workspace.set_policy({"commands": {"deny": ["true"]}})
    assert workspace.start(["true"]).wait().exit_code == 126


def test_a_detached_command_outlives_its_client(box):
    with sandboxd.Client() as first, first.workspace(box.source) as workspace:
        run = workspace.start("echo one; read; echo two", detach=True, open_stdin=True).id
    with sandboxd.Client() as second, second.attach(run) as process:
        assert [live.id for live in second.list_runs(workspace=workspace.id, status="running")] == [run]
        assert next(process).text == "one\n"
        process.write("\n")
        assert "".join(output.text for output in process) == "two\n"
        assert process.wait().stdout == "one\ntwo\n"


def test_ctrl_c_ends_the_command_before_it_is_raised(box):
    program = """
import sandboxd
workspace = sandboxd.Client().workspace(".")
try:
    workspace.run("sleep 60")
except KeyboardInterrupt:
    print("interrupted")
"""
    child = box.popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True)
    [run] = wait_for(lambda: box.call("run.list", source=box.source, status="running")["runs"])
    child.send_signal(signal.SIGINT)
    assert child.communicate()[0] == "interrupted\n"
    wait_for(lambda: box.call("run.get", run=run["run"])["status"] == "cancelled")


def test_a_shell_keeps_its_state_through_a_timeout(box, client, workspace):
    with workspace.shell(env={"A": "1"}) as shell:
        assert shell.run("mkdir sub && cd sub && B=2; sleep 0.2").cwd == f"{box.source}/sub"
        assert shell.run("sleep 60", timeout=0.2).status == "timed_out"
        with shell.start("echo $A$B") as process:
            assert "".join(output.text for output in process) == "12\n"
        assert shell.run("wc -c", stdin=bytes(5 << 20)).stdout == f"{5 << 20}\n"
    with pytest.raises(sandboxd.NotFoundError):
        client.call("shell.exec", shell=shell.id, command="true")


def test_forks_and_checkpoints_try_alternatives(box, workspace):
    workspace.write_file("a", "base")
    saved = workspace.checkpoint()
    workspace.write_file("a", "worse")
    with workspace.fork(checkpoint=saved, on_exit="discard") as fork:
        assert fork.read_text("a") == "base"
        fork.write_file("b", "fork")
        fork.export(box.scratch / "out", "b")
    workspace.rollback(saved)
    assert (workspace.read_text("a"), workspace.changes().paths) == ("base", ["a"])
    assert os.listdir(box.scratch / "out") == ["b"]


def test_leaving_a_workspace_does_what_on_exit_says(box, client, workspace):
    def others():
        return [found["workspace"] for found in client.list_workspaces(box.source) if found["name"] != "default"]

    workspace.write_file("the user's", "pending")
    with client.workspace(box.source, on_exit="discard") as discarded:
        discarded.write_file("discarded", "")
        discarded.start("sleep 60", detach=True)
        shell = client.call("shell.open", workspace=discarded.id)["shell"]
        client.call("shell.exec", shell=shell, command="sleep 60 &")
    with client.workspace(box.source, on_exit="apply") as applied:
        applied.run("true")
        applied.write_file("applied", "")
    with client.workspace(box.source, new=True):
        pass
    assert others() == []

    with pytest.raises(ZeroDivisionError), client.workspace(box.source, on_exit="apply") as failed:
        failed.write_file("kept", "")
        raise ZeroDivisionError
    assert others() == [failed.id]
    assert client.get_workspace(failed.id).changes().paths == ["kept"]
    assert os.listdir(box.source) == ["applied"]
    assert workspace.changes().paths == ["the user's"]


def test_a_one_shot_run_tells_what_became_of_its_changes(box, client):
    assert client.run("sleep 0.2; touch a", source=box.source, on_exit="apply").check().disposition == "applied"
    refused = client.run("touch .envrc", source=box.source, on_exit="apply")
    with pytest.raises(sandboxd.PolicyDeniedError):
        refused.check()
    assert client.get_workspace(refused.workspace).changes().paths == [".envrc"]
    assert os.listdir(box.source) == ["a"]
    assert [run.id for run in client.list_runs(limit=1)] == [refused.id]


def test_errors_have_their_own_classes_and_details(box, client, workspace):
    box.write("both", "base\n")
    workspace.run("echo ours > both; touch .envrc /tmp/locked; chmod 0 /tmp/locked").check()
    box.write("both", "theirs\n")

    def raised(exception, call, *args, **options):
        with pytest.raises(exception) as failure:
            call(*args, **options)
        assert failure.value.hint in str(failure.value)
        return pickle.loads(pickle.dumps(failure.value))

    assert raised(sandboxd.ConflictError, workspace.apply, "both").paths == ["both"]
    assert raised(sandboxd.PolicyDeniedError, workspace.apply, ".envrc").paths == [".envrc"]
    raised(sandboxd.NotFoundError, workspace.read_text, "missing")
    raised(sandboxd.IsDirectoryError, workspace.read_text, ".")
    raised(sandboxd.PermissionDeniedError, workspace.read_text, "/tmp/locked")
    raised(sandboxd.InvalidPathError, client.workspace, "/")
    raised(sandboxd.UnavailableError, client.run, "true", source=box.source, backend="macos")
    assert "netwrok" in raised(sandboxd.InvalidRequestError, workspace.set_policy, {"netwrok": {}}).message
    with workspace.start("sleep 60") as process:
        assert raised(sandboxd.BusyError, workspace.discard).runs == [process.id]


def test_every_error_kind_of_the_protocol_has_a_class():
    schemas = json.loads((REPO / "schema/openrpc.json").read_text())["components"]["schemas"]
    kinds = schemas["Error"]["properties"]["data"]["properties"]["kind"]["enum"]
    errors = [sandboxd._errors.error_from_wire({"code": -32000, "message": "", "data": {"kind": k}}) for k in kinds]
    assert len({type(error) for error in errors} - {sandboxd.SandboxError}) == len(kinds)


def test_a_slip_cannot_widen_what_a_call_does(box, client, workspace):
    workspace.write_file("a", "")
    with pytest.raises(TypeError, match="polcy"):
        client.run("true", source=box.source, polcy="strict")
    with pytest.raises(ValueError, match="on_exit"):
        client.workspace(box.source, on_exit="drop")
    for call in (workspace.apply, workspace.discard):
        with pytest.raises(ValueError, match="include is empty"):
            call([])
    with pytest.raises(ValueError, match="exclude is empty"):
        workspace.discard(exclude=[])
    assert workspace.changes().paths == ["a"]


def test_threads_share_one_client(workspace):
    with ThreadPoolExecutor(8) as threads:
        runs = threads.map(lambda number: workspace.run(["echo", str(number)]), range(32))
        assert [int(run.stdout) for run in runs] == list(range(32))


def test_a_client_carries_on_after_the_daemon_restarts(private_box):
    box = private_box()
    with sandboxd.Client(box.daemon.socket) as client, client.workspace(box.source, inherit_env=box.env) as workspace:
        workspace.write_file("a", "kept")
        process = workspace.start("sleep 60")
        workspace.info()
        box.daemon.kill()
        with pytest.raises(sandboxd.DaemonConnectionError):
            process.wait()
        box.daemon.start()
        assert workspace.read_text("a") == "kept"
        assert process.poll().status == "lost"


@pytest.mark.parametrize("name", ["Client", "Workspace", "Shell", "Process"])
def test_the_sync_class_has_every_method_of_the_asyncio_one(name):
    def methods(cls):
        found = inspect.getmembers(cls, inspect.isfunction)
        return {key: list(inspect.signature(method).parameters) for key, method in found if key[0] != "_"}

    assert methods(getattr(sandboxd, name)) == methods(getattr(sandboxd, f"Async{name}"))


def test_with_shared_processes_a_job_outlives_its_run_until_the_workspace_is_stopped(box, client):
    job = "sleep 60 & echo $!; until [ $(cat /proc/$!/comm) = sleep ]; do :; done"
    with client.workspace(box.source, shared_processes=True, on_exit="discard") as workspace:
        run = workspace.run(job)
        alive = [sandboxd.ProcessInfo(pid=int(run.stdout), command="sleep 60", run=run.id, shell=None)]
        assert run.left_processes
        assert workspace.processes() == alive
        assert (workspace.stop(), workspace.processes()) == (alive, [])
        workspace.run(job)
    assert client.list_workspaces(box.source) == []

    kept = client.get_workspace(client.run(job, source=box.source, shared_processes=True).workspace)
    with pytest.raises(sandboxd.BusyError):
        kept.discard()
    kept.discard(force=True)
    assert client.list_workspaces(box.source) == []
