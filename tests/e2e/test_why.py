"""`sbxctl why` and `run.explain`: what a replay names, where it starts, and that it leaves nothing behind."""

import json
import os
import socket
import sqlite3
from contextlib import closing

import pytest

from harness import RpcError, snapshot, wait_for
from harness.pairs import skip_unless_available

SECRET = "made-up-value"


def explain(box, run, **params):
    return box.call("run.explain", run=run["run"], inherit_env=box.env, **params)


def named(result):
    return {(denial["kind"], denial["target"]) for denial in result["denials"]}


def stored_workspaces(box):
    return {path.name for path in box.daemon.state_dir.glob("*/*/w_*") if "." not in path.name}


def everything(box):
    listings = [box.sbxctl("--json", *verb).stdout for verb in (["diff"], ["history"], ["log"])]
    workspaces = [each["workspace"] for each in box.call("workspace.list")["workspaces"]]
    private = box.call("file.read", workspace=box.workspace, path="/tmp/count")["content"]
    return listings, workspaces, private, snapshot(box.directory)


def test_it_names_the_masked_file_and_the_hidden_directory_and_nothing_else(each):
    each.write(".env", f"A={SECRET}")
    each.write(each.scratch / "library/f", SECRET)
    script = "echo output; cat .env; cat ../scratch/library/f; cat never-existed"
    assert "'sbxctl why'" in each.sbxctl("run", "-c", script, check=False).stderr
    said = each.sbxctl("why")
    assert (f"{each.source}/.env" in said.stdout, f"{each.scratch}/library/f" in said.stdout) == (True, True)
    assert [word for word in (SECRET, "output", "never-existed") if word in said.stdout + said.stderr] == []

    options = " ".join(line.split(": ")[1] for line in said.stdout.splitlines() if "to allow it" in line)
    assert each.sbxctl("run", *options.split(), "-c", script, check=False).stdout.count(SECRET) == 2


@pytest.mark.parametrize("mode", ["overlay", "tmpfs", "copy", "worktree"])
def test_it_changes_nothing(own_box, mode):
    box = own_box()
    box.host("git init -q; git commit -q --allow-empty -m first")
    skip_unless_available(box, "native", mode)
    script = f"echo 1 | tee -a count /tmp/count ~/count {box.scratch}/count; exit 3"
    run = box.run(script, mode=mode, policy={"filesystem": {"write": [str(box.scratch)]}})
    before = everything(box), stored_workspaces(box)
    result = json.loads(box.sbxctl("--json", "why").stdout)
    assert (result["run"], result["replay"]["exit_code"], result["denials"]) == (run["run"], 3, run["denials"])
    assert (everything(box), stored_workspaces(box)) == before
    assert box.call("audit.verify")["checked"] == 1


def test_the_replay_has_no_network_and_blames_no_allowed_host(box):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        port = server.getsockname()[1]
        run = box.run(f"echo >/dev/tcp/127.0.0.1/{port}", policy={"network": {"mode": "host"}})
        assert run["exit_code"] == 0
        server.accept()[0].close()
        result = explain(box, run)
        assert (result["replay"]["exit_code"], result["denials"]) == (1, [])
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("backend", ["native", "bwrap"])
@pytest.mark.parametrize("grant", ["read", "write"])
def test_the_replay_writes_to_no_granted_fifo(box, backend, grant):
    fifo = box.scratch / "fifo"
    box.host(f"mkfifo {fifo}")
    with open(os.open(fifo, os.O_RDWR | os.O_NONBLOCK), "rb", buffering=0) as reader:
        run = box.run(f"echo x >{fifo}", backend=backend, policy={"filesystem": {grant: [str(fifo)]}})
        reader.read(9)
        explain(box, run)
        assert reader.read(9) is None
        assert grant == "read" or run["exit_code"] == 0


def test_what_only_the_replay_lacks_is_no_denial(box):
    box.write(box.scratch / "out/.env")
    hidden = box.write(box.scratch / "out/hidden")
    policy = {
        "filesystem": {"write": [str(box.scratch / "out")], "hide": [str(hidden)]},
        "network": {"allow": ["allowed.test:443"]},
    }
    script = "cd ../scratch/out; cat .env hidden; touch new; test $AGAIN && getent hosts allowed.test other.test"
    result = explain(box, box.run(script, policy=policy), env={"AGAIN": "1"})
    assert named(result) == {("read", str(hidden)), ("host", "other.test")}
    assert "may have stopped earlier" in result["warnings"][0]


def test_a_live_run_is_explained_and_left_alone(box):
    secret = box.write(".env")
    run = box.run("cat .env; echo 1 >>count; read", open_stdin=True, detach=True)
    box.call("run.wait", run=run["run"], until="output")
    assert named(explain(box, run)) == {("read", str(secret))}
    box.call("run.input", run=run["run"], data="\n")
    assert (box.call("run.wait", run=run["run"])["exit_code"], box.run("cat count")["stdout"]) == (0, "1\n")


@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_other_backends_are_replayed_where_the_summary_says_so(box, backend):
    skip_unless_available(box, backend, "copy")
    hidden = box.write(box.scratch / "hidden")
    options = ["--backend", backend, "--mode", "copy", "--require", "process=preferred"]
    summary = box.sbxctl("run", *options, "--", "cat", hidden, check=False).stderr
    why = box.sbxctl("why", check=False)
    assert str(hidden) in why.stdout if "sbxctl why" in summary else "--trace" in why.stderr


def test_an_escalated_run_is_not_replayed(box):
    connection = box.connect()
    request = connection.send("execute", command="echo 1 >>count", source=box.source, escalate="a test", stream=True)
    box.call("approval.decide", approval=connection.notification("approval.pending")["approval"], allow=True)
    with pytest.raises(RpcError, match="unconfined"):
        explain(box, connection.result(request))
    assert (box.source / "count").read_text() == "1\n"


def test_the_replay_starts_from_the_files_as_they_were_before_the_run(box):
    box.run("echo 1 >count")
    run = box.run("n=$(cat count); test -e later && exit 99; echo $((n + 1)) >count; exit $n")
    box.run("echo 7 >count; touch later")
    assert explain(box, run)["replay"]["exit_code"] == 1


@pytest.mark.parametrize("on_exit", ["keep", "discard"])
def test_a_one_shot_run_is_replayed_from_the_source_under_its_own_policy(box, on_exit):
    box.write("sub/notes")
    policy = {"masks": [{"pattern": "notes"}]}
    run = box.run("mkdir made || exit 9; test -e notes || exit 4", name=None, cwd="sub", policy=policy, on_exit=on_exit)
    assert explain(box, run)["replay"]["exit_code"] == 4


def test_a_shells_command_is_replayed_where_it_began(box):
    box.write("sub/here")
    shell = box.call("shell.open", workspace=box.workspace)["shell"]
    box.call("shell.exec", shell=shell, command="cd sub")
    run = box.call("shell.exec", shell=shell, command="test -e here && cd / && (exit 5)")
    assert explain(box, run)["replay"]["exit_code"] == 5
    assert box.call("shell.exec", shell=shell, command="pwd")["stdout"] == "/\n"


def test_a_command_without_a_shell_gets_none_and_variables_come_with_the_request(box):
    run = box.run("sh -c 'exit $CODE' ; exit 1", shell=False, env={"CODE": SECRET})
    assert explain(box, run, env={"CODE": "6"})["replay"]["exit_code"] == 6


def test_the_runs_own_denials_are_given_once(box):
    box.write(".env")
    run = box.run("echo 1 >.env")
    denials = explain(box, run)["denials"]
    assert run["denials"][0] in denials
    assert len(denials) == len(named({"denials": denials}))
    refused = box.run("rm a", policy={"commands": {"deny": ["rm"]}})
    assert explain(box, refused)["denials"] == refused["denials"]


@pytest.mark.parametrize("params", [{"mode": "direct"}, {"backend": "host", "mode": "copy", "policy": "none"}])
def test_it_refuses_where_a_replay_could_do_harm(box, params):
    run = box.run(f"echo 1 >>{box.source if params['mode'] == 'direct' else box.scratch}/count; false", **params)
    with pytest.raises(RpcError) as refusal:
        explain(box, run)
    assert (refusal.value.kind, "--trace" in refusal.value.data["hint"]) == ("unavailable", True)
    assert [file.read_text() for file in box.directory.glob("*/count")] == ["1\n"]
    assert "sbxctl why" not in box.sbxctl("run", "--", "false", check=False).stderr


def test_only_a_failed_runs_summary_points_to_it(box):
    assert "has no run" in box.sbxctl("why", check=False).stderr
    assert "why" not in box.sbxctl("run", "--", "true").stderr
    assert box.sbxctl("run", "-q", "--", "false", check=False).stderr == ""
    assert "'sbxctl why -w other'" in box.sbxctl("run", "-w", "other", "--", "false", check=False).stderr


def test_a_replay_is_bounded_in_time(box):
    run = box.run("sleep 600", timeout_ms=50)
    result = explain(box, run, timeout_ms=100)
    assert (result["replay"]["status"], "--timeout" in result["warnings"][0]) == ("timed_out", True)


@pytest.mark.parametrize("ending", ["cancel", "crash"])
def test_the_fork_goes_after_a_cancel_or_a_crash(own_box, ending):
    box = own_box()
    box.run("echo 1 >kept; sleep $NAP", env={"NAP": "0"})
    before = stored_workspaces(box)
    why = box.popen([box.bin / "sbxctl", "why", "-e", "NAP=600", "--timeout", "10m"])

    def is_replaying():
        with closing(sqlite3.connect(box.daemon.database(box.caller))) as database:
            return database.execute("SELECT count(*) FROM workspaces WHERE session_pid != 0").fetchone()[0] > 0

    wait_for(lambda: stored_workspaces(box) != before and is_replaying())
    assert (len(box.call("workspace.list")["workspaces"]), len(box.call("run.list")["runs"])) == (1, 1)
    if ending == "crash":
        box.daemon.kill()
        box.daemon.start()
    why.kill()
    wait_for(lambda: stored_workspaces(box) == before)
    assert (len(box.call("run.list")["runs"]), box.run("cat kept")["stdout"]) == (1, "1\n")
