"""Root's daemon with several users: each has a server, and nothing that one does to theirs reaches another."""

import contextlib
import os
import resource
import shutil
import signal
import socket
import struct
import time
from pathlib import Path

import pytest

from harness import Connection, RpcError, wait_for
from harness.observe import all_processes, command_line, descendants, is_running, process_status

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="several users need a daemon started by root")


def descriptors(pid):
    with contextlib.suppress(OSError):
        for entry in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                yield entry, os.readlink(entry)


def sleeper(box, **params):
    """A run that has made a file and goes on. Gives its id and its command's pid."""
    run = box.run("echo work >made; echo up; exec sleep 600", detach=True, **params)["run"]
    box.call("run.wait", run=run, until="output")
    launcher = box.daemon.launcher_pid(box.caller)
    [pid] = wait_for(lambda: [pid for pid in descendants(launcher) if command_line(pid)[0] == b"sleep"])
    return run, pid


def reload(daemon, config):
    daemon.config_file.write_text(config)
    os.kill(daemon.pid, signal.SIGHUP)


def test_only_the_users_own_server_holds_their_connection(own_box):
    box = own_box()
    sleeper(box)
    box.call("shell.open", workspace=box.workspace)

    # An accepted socket is listed under the path of the listening one, in state 03.
    rows = [line.split() for line in Path("/proc/net/unix").read_text(errors="replace").splitlines()]
    accepted = {f"socket:[{row[6]}]" for row in rows if row[7:] == [str(box.daemon.socket)] and row[5] == "03"}
    holders = [pid for pid in all_processes() if accepted & {target for _, target in descriptors(pid)}]
    assert holders == [box.daemon.server_pid(box.caller)]
    status = process_status(holders[0])
    assert (status["Uid"].split(), status["Groups"], int(status["CapPrm"], 16)) == ([str(box.uid)] * 4, "", 0)


def test_the_programs_that_stay_root_have_no_parser_or_database(site):
    for program in ("sandboxd", "sandboxd-launcher"):
        content = (site.bin / program).read_bytes()
        assert [name for name in (b"libjson-c", b"libsqlite3", b"libgit2", b"libinih") if name in content] == []
    assert b"libjson-c" in (site.bin / "sandboxd-server").read_bytes()


def test_no_other_process_of_the_user_reaches_their_database(own_box):
    box = own_box()
    box.run("true")
    server = box.daemon.server_pid(box.caller)
    database = box.daemon.database(box.caller)
    held = [(pid, entry) for pid in box.daemon.children() for entry, to in descriptors(pid) if to == str(database)]
    assert {pid for pid, _ in held} == {server}

    ways = [database, f"/proc/{server}/cwd/sandboxd.db", f"/proc/{server}/root{database}", held[0][1]]
    for way in ways:
        assert Path(way).read_bytes().startswith(b"SQLite")
        assert "Permission denied" in box.host(f"cat {way}", check=False).stderr
        assert "Permission denied" in box.run(f"cat {way}", name="open", backend="host", policy="none")["stderr"]
    assert "Permission denied" in box.host(f"head -c1 /proc/{server}/mem", check=False).stderr
    assert "not permitted" in box.host(f"prlimit --pid {server} --fsize=0", check=False).stderr
    assert (box.daemon.state_dir / "layers").stat().st_mode & 0o077 == 0


def test_a_killed_server_loses_its_users_runs_and_nothing_else(own_box):
    box = own_box()
    other = box.sibling(1)
    (run, pid), (others_run, others_pid) = sleeper(box), sleeper(other)
    box.host(f"kill -KILL {box.daemon.server_pid(box.caller)}")

    # Recovery does not wait for a client.
    wait_for(lambda: f"run {run} uid={box.uid} status=lost" in box.daemon.log())
    assert f"the server of uid {box.uid} died (status 0, signal 9)" in box.daemon.log()
    assert (is_running(pid), is_running(others_pid)) == (False, True)
    assert other.call("run.get", run=others_run)["status"] == "running"
    box.sbxctl("apply")
    assert (box.source / "made").read_text() == "work\n"
    box.sbxctl("log", "--verify")


def test_the_runs_of_a_stopped_server_are_ended_and_their_places_go_to_others(own_box):
    box = own_box(config="[daemon]\ntotal_runs = 1\n")
    other = box.sibling(1)
    run, pid = sleeper(box)
    init = process_status(pid)["PPid"]
    box.host(f"kill -STOP {box.daemon.server_pid(box.caller)} {init}")

    assert other.run("echo served")["stdout"] == "served\n"
    assert not is_running(pid)
    assert f"the server of uid {box.uid} has gone silent" in box.daemon.log()
    assert box.connect().call("run.get", run=run)["status"] == "lost"


def test_a_run_whose_init_is_stopped_and_orphaned_still_ends_with_its_server(own_box):
    box = own_box()
    box.run("true", name="first")
    launcher = box.daemon.launcher_pid(box.caller)
    wait_for(lambda: sum(command_line(pid)[0] == b"sandboxd-launcher" for pid in descendants(launcher)) >= 4)
    _, pid = sleeper(box)
    init = int(process_status(pid)["PPid"])
    zygote = int(process_status(init)["PPid"])
    assert zygote != launcher
    box.host(f"kill -STOP {init}; kill -KILL {zygote} {box.daemon.server_pid(box.caller)}")
    wait_for(lambda: not is_running(pid))


@pytest.mark.parametrize("shared_processes", [False, True])
@pytest.mark.parametrize("mode", ["overlay", "tmpfs", "copy"])
def test_a_users_mounts_are_made_in_a_namespace_that_maps_that_user_alone(box, mode, shared_processes):
    for _ in range(2):
        run = box.run("cat /proc/self/uid_map", mode=mode, shared_processes=shared_processes)
        assert run["stdout"].split() == [str(box.uid), str(box.uid), "1"]


def test_a_stopped_server_is_not_waited_for_once_the_disk_is_down_to_its_reserve(own_box):
    box = own_box()
    _, pid = sleeper(box)
    box.host(f"kill -STOP {box.daemon.server_pid(box.caller)}")
    reload(box.daemon, "[daemon]\ndisk_reserve = 1000T\n")
    wait_for(lambda: not is_running(pid))
    assert "is stopped while the disk is down to its reserve" in box.daemon.log()


def test_a_place_that_comes_free_goes_to_the_user_who_holds_the_fewest(own_box):
    box = own_box(config="[daemon]\ntotal_runs = 2\n")
    other = box.sibling(1)
    held = [box.run("sleep 600", detach=True)["run"] for _ in range(2)]
    waiting = {}
    for queued, user in enumerate((box, other), 1):
        connection = user.connect()
        waiting[user] = connection, connection.send("execute", source=user.source, command="sleep 600", detach=True)
        wait_for(lambda queued=queued: box.call("daemon.info")["counters"]["queued"] == queued)

    box.call("run.cancel", run=held[0])
    connection, request = waiting[other]
    assert connection.result(request)["status"] == "running"
    counters = other.call("daemon.info")["counters"]
    assert (counters["live_runs"], counters["queued"], counters["runs"]) == (2, 1, 3)


def lingering_socket(cleanup):
    """Its last close waits for 40 s, for data that is never read."""
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    sender = socket.create_connection(listener.getsockname())
    cleanup.enter_context(listener.accept()[0])
    sender.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        for _ in range(1000):
            sender.send(bytes(65536))
    sender.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 40))
    return sender


def test_a_client_whose_server_cannot_start_is_told_and_cannot_hold_the_gate_up(own_box, site):
    box = own_box(start=False)
    box.daemon.bin = shutil.copytree(site.bin, box.scratch / "bin")
    (box.daemon.bin / "sandboxd-server").chmod(0o700)
    box.daemon.start()
    with contextlib.ExitStack() as cleanup:
        os.kill(box.daemon.pid, signal.SIGSTOP)
        connection = box.connect()
        with lingering_socket(cleanup) as sender:
            socket.send_fds(connection.socket, [b" "], [sender.fileno()])
        os.kill(box.daemon.pid, signal.SIGCONT)

        with pytest.raises(RpcError, match="no server that can take this connection"):
            connection.result(1)
        assert "cannot execute sandboxd-server: Permission denied" in box.daemon.log()
        began = time.monotonic()
        with Connection(box.daemon.owner.connect(box.daemon.socket)) as roots:
            roots.call("daemon.info")
        assert time.monotonic() - began < 20


def test_a_flood_of_connections_is_cut_off_for_that_user_alone(own_box):
    box = own_box()
    box.call("daemon.info")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most_files < 2048:
        pytest.skip("needs a limit of 2,048 open files")
    flood = "import socket, sys; held = [socket.socket(socket.AF_UNIX) for _ in range(1200)]"
    flood += "; [s.connect(sys.argv[1]) for s in held]; print(held[-1].recv(999).decode())"
    stop = f"ulimit -n 2048; kill -STOP {box.daemon.server_pid(box.caller)}"
    assert "no server that can take" in box.host(f"{stop}; /usr/bin/python3 -c '{flood}' {box.daemon.socket}").stdout
    assert f"1024 connections of uid {box.uid} are waiting" in box.daemon.log()
    assert box.sibling(1).run("echo served")["stdout"] == "served\n"
    wait_for(lambda: box.sbxctl("ls", check=False).returncode == 0)


def test_the_launcher_assumes_only_groups_that_the_gate_has_seen(own_box):
    box = own_box()
    assert box.run("id -G")["stdout"].split() == [str(box.gid), *map(str, box.caller.groups)]
    [voucher] = (box.daemon.state_dir / "vouchers").glob(f"{box.uid}-*")
    voucher.unlink()
    with pytest.raises(RpcError, match="has had the groups") as refusal:
        box.run("true")
    assert refusal.value.kind == "permission_denied"
    box.sbxctl("run", "--", "true")


def test_an_idle_server_is_retired_unless_that_would_lose_something(own_box):
    box = own_box(env={"SANDBOXD_TEST_QUICK_RETIREMENT": "1"})
    in_memory = box.sibling(1)
    in_memory.sbxctl("run", "--mode", "tmpfs", "--", "touch", "made")
    with_environment = box.sibling(2)
    with with_environment.connect() as connection:
        kept = connection.call("workspace.create", source=with_environment.source, inherit_env={"TERM": "kept"})
    with box.connect() as connection:
        connection.call("execute", source=box.source, name="default", command="touch made")
        helpers = [box.daemon.server_pid(box.caller), *descendants(box.daemon.launcher_pid(box.caller))]
    wait_for(lambda: not any(map(is_running, helpers)))

    counters = in_memory.call("daemon.info")["counters"]
    assert (counters["runs"], counters["workspaces"]) == (2, 3)
    assert with_environment.call("execute", workspace=kept["workspace"], command="echo $TERM")["stdout"] == "kept\n"
    assert "made" in box.sbxctl("status").stdout
    assert "made" in in_memory.sbxctl("status").stdout


def test_retention_reaches_a_user_who_does_not_come_back(own_box):
    box = own_box()
    box.run("true")
    store = box.daemon.state_dir / "layers" / str(box.uid)
    assert list(store.glob("w_*"))
    box.daemon.config_file.write_text("[retention]\nempty_workspaces = 1ms\n")
    box.daemon.restart()
    wait_for(lambda: not list(store.glob("w_*")))


def test_a_damaged_database_is_named_to_its_user_and_the_others_go_on(own_box):
    box = own_box()
    other = box.sibling(1)
    box.run("echo precious >a")
    box.daemon.stop()
    file = box.daemon.database(box.caller)
    whole = file.read_bytes()
    file.write_bytes(b"garbage " * 1000)
    box.daemon.start()

    refused = box.sbxctl("ls", check=False)
    assert str(file) in refused.stderr and "damaged" in refused.stderr
    assert other.run("echo served")["stdout"] == "served\n"
    assert file.read_bytes() == b"garbage " * 1000
    file.write_bytes(whole)
    assert box.run("cat a")["stdout"] == "precious\n"
