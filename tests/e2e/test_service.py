"""The daemon as a service: starting, stopping, its state, the audit chain, and housekeeping."""

import contextlib
import os
import signal
import socket
import sqlite3
import stat

import pytest

from harness import RpcError, wait_for


def refusal_to_start(box):
    """The exit status and the log of a daemon that must not come up."""
    return box.daemon.spawn().wait(60), box.daemon.log()


@contextlib.contextmanager
def database_of_stopped(box):
    box.daemon.stop()
    with contextlib.closing(sqlite3.connect(box.daemon.database(box.caller))) as database, database:
        yield database


def test_a_second_daemon_on_the_same_state_is_refused_and_harms_nothing(own_box):
    box = own_box()
    box.run("echo x >a")
    second = own_box(start=False)
    second.daemon.owner, second.daemon.args = box.daemon.owner, ["--state-dir", box.daemon.state_dir]
    status, log = refusal_to_start(second)
    assert status == 75
    assert f"{box.daemon.state_dir}: another sandboxd" in log
    assert box.run("cat a")["stdout"] == "x\n"


def test_a_socket_in_use_is_not_taken_over(own_box):
    box = own_box()
    second = own_box(start=False, args=["--socket", box.daemon.socket])
    assert "another daemon is listening" in refusal_to_start(second)[1]
    assert box.connect().call("daemon.info")["pid"] == box.daemon.pid


def test_a_file_in_the_sockets_place_is_not_deleted(own_box):
    box = own_box(start=False)
    box.daemon.socket.write_text("precious")
    assert "is not a socket" in refusal_to_start(box)[1]
    assert box.daemon.socket.read_text() == "precious"


def test_an_unwritable_state_directory_is_named(own_box):
    box = own_box("rootless", start=False)
    box.daemon.owner.make_directory(box.daemon.state_dir).chmod(0o500)
    status, log = refusal_to_start(box)
    assert status == 1
    assert f"state directory {box.daemon.state_dir}: cannot write to it: Permission denied" in log


@pytest.mark.parametrize("args", [["--sockt", "x"], ["--socket-mode", "9"], ["--idle-exit", "soon"], ["extra"]])
def test_a_bad_command_line_is_a_usage_error(own_box, args):
    status, log = refusal_to_start(own_box(start=False, args=args))
    assert status == 2
    assert args[0] in log


def test_a_socket_path_longer_than_the_kernels_limit_is_not_cut(own_box):
    box = own_box(start=False)
    path = box.daemon.directory / ("long" * 40) / "s.sock"
    box.daemon.args = ["--socket", path]
    box.daemon.spawn()
    wait_for(lambda: "listening" in box.daemon.log())
    assert stat.S_ISSOCK(path.stat().st_mode)


@pytest.mark.skipif(os.geteuid() != 0, reason="a second user needs root")
def test_an_unprivileged_daemon_serves_its_own_user_alone(own_box):
    box = own_box("rootless", args=["--socket-mode", "666"])
    with pytest.raises(RpcError) as refusal:
        box.sibling(1).call("daemon.info")
    assert refusal.value.kind == "permission_denied"


def test_a_process_started_by_a_run_is_refused_as_a_client(box):
    script = f"{box.bin}/sbxctl --socket {box.daemon.socket} ls"
    assert box.host(script).returncode == 0
    run = box.run(script, backend="host", policy="none")
    assert run["exit_code"] != 0
    assert "cannot be its client" in run["stderr"]


def test_a_database_from_a_later_release_is_refused_and_left_alone(own_box, setting):
    box = own_box(setting)
    box.daemon.stop()
    with contextlib.closing(sqlite3.connect(box.daemon.state_dir / "sandboxd.db")) as database:
        database.execute("PRAGMA user_version = 9999")
    before = (box.daemon.state_dir / "sandboxd.db").read_bytes()
    assert "format 9999, newer than" in refusal_to_start(box)[1]
    assert (box.daemon.state_dir / "sandboxd.db").read_bytes() == before


def test_a_damaged_database_is_named_and_nothing_is_destroyed(own_box):
    box = own_box("rootless")
    box.run("echo precious >a")
    box.daemon.stop()
    file = box.daemon.state_dir / "sandboxd.db"
    whole = file.read_bytes()
    file.write_bytes(b"garbage " * 1000)
    status, log = refusal_to_start(box)
    assert status == 1
    assert "sandboxd.db" in log
    assert "damaged" in log
    assert file.read_bytes() == b"garbage " * 1000

    file.write_bytes(whole)
    box.daemon.start()
    assert box.run("cat a")["stdout"] == "precious\n"


@pytest.mark.parametrize(
    ("tampering", "culprit"),
    [
        ("UPDATE runs SET audit = replace(audit, 'enforced', 'none') WHERE chain_sequence = 2", 1),
        ("UPDATE runs SET record = replace(record, 'exit 1', 'exit 0') WHERE chain_sequence = 2", 1),
        ("DELETE FROM runs WHERE chain_sequence = 1", 1),
        ("DELETE FROM runs WHERE chain_sequence = 2", 2),
        ("DELETE FROM runs WHERE chain_sequence = 3", None),
    ],
)
def test_the_chain_shows_a_changed_or_missing_audit(own_box, tampering, culprit):
    box = own_box()
    runs = [box.run(f"exit {code}") for code in range(3)]
    assert runs[1]["audit"]["chain"]["previous"] == runs[0]["audit"]["chain"]["hash"]
    report = box.call("audit.verify")
    assert (report["valid"], report["checked"], report["head"]) == (True, 3, runs[2]["audit"]["chain"]["hash"])

    with database_of_stopped(box) as database:
        database.execute(tampering)
    box.daemon.start()
    report = box.call("audit.verify")
    assert (report["valid"], report["first_invalid"]) == (False, culprit and runs[culprit]["run"])


def test_gc_keeps_pending_changes_and_a_chain_that_still_verifies(own_box):
    box = own_box()
    kept = box.run("echo x >a")["workspace"]
    box.run("true", name="empty")
    removed = box.call("daemon.gc", all=True)
    assert (removed["runs"], removed["workspaces"]) == (2, 1)
    assert [entry["workspace"] for entry in box.call("workspace.list")["workspaces"]] == [kept]
    assert box.run("cat a")["stdout"] == "x\n"
    report = box.call("audit.verify")
    assert (report["valid"], report["checked"]) == (True, 1)


def test_stopping_lets_a_run_finish_and_then_ends_the_rest(own_box):
    box = own_box(config="[daemon]\nstop_drain = 10m\n")
    connection = box.connect()
    runs = [connection.call("execute", source=box.source, argv=["cat"], open_stdin=True, yield_ms=0) for _ in range(2)]
    box.daemon.process.send_signal(signal.SIGTERM)
    wait_for(lambda: not box.daemon.socket.exists())
    with pytest.raises(RpcError, match="stopping"):
        connection.call("execute", source=box.source, argv=["true"])
    connection.call("run.input", run=runs[0]["run"], eof=True)
    assert connection.call("run.wait", run=runs[0]["run"])["status"] == "exited"

    assert box.daemon.stop() == 0
    box.daemon.start()
    assert box.call("run.get", run=runs[1]["run"])["status"] == "cancelled"


def test_an_idle_daemon_exits_but_not_under_a_client_or_a_detached_run(own_box):
    box = own_box(args=["--idle-exit", "1s"])
    with box.connect() as connection:
        run = connection.call("execute", source=box.source, command="sleep 1.5", detach=True)
    assert box.daemon.process.wait(60) == 0
    assert not box.daemon.socket.exists()
    box.daemon.args = []
    box.daemon.start()
    assert box.call("run.get", run=run["run"])["status"] == "exited"


def test_readiness_and_the_watchdog_reach_the_service_manager(own_box):
    box = own_box(start=False)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(box.scratch / "notify"))
        (box.scratch / "notify").chmod(0o666)
        manager.settimeout(60)
        box.daemon.env.update(NOTIFY_SOCKET=str(box.scratch / "notify"), WATCHDOG_USEC="300000")
        box.daemon.spawn()
        heard = set()
        while heard != {b"READY=1", b"WATCHDOG=1"}:
            heard.add(manager.recv(100))
        assert box.run("echo up")["stdout"] == "up\n"


def test_the_log_has_one_line_a_run_and_none_that_a_client_wrote(own_box):
    box = own_box()
    source = box.caller.make_directory(box.scratch / "a\nsandboxd: run r_forged")
    run = box.run("echo 'sandboxd: forged' >&2", source=source)
    lines = box.daemon.log().splitlines()
    assert [line for line in lines if run["run"] in line] == lines[-1:]
    assert "forged" not in box.daemon.log()


def test_counters_follow_the_runs(own_box):
    box = own_box()
    box.run("false")
    with pytest.raises(RpcError):
        box.run("true", cwd="nowhere")
    counters = box.call("daemon.info")["counters"]
    assert (counters["failures"], counters["live_runs"], counters["workspaces"]) == (1, 0, 1)
    assert counters["runs"] >= 1
    assert counters["latency_ms"]["p50"] > 0
    assert counters["disk"]["database_bytes"] > 0
