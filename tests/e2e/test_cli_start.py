"""Finding the daemon, and starting the user's own on demand."""

import contextlib
import json
import os
import shutil
import signal
import socket
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

from harness import wait_for
from harness.observe import all_processes, is_running


def daemons_of(box):
    """Those whose state lies in the box's own directory."""
    found = []
    for pid in all_processes():
        with contextlib.suppress(OSError):
            words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
            if words[0].endswith(b"/sandboxd") and any(word.startswith(bytes(box.directory) + b"/") for word in words):
                found.append(pid)
    return found


@pytest.fixture
def alone(box):
    """A user for whom no daemon runs."""
    if b"SANDBOXD_TEST_SYSTEM_SOCKET" not in (box.bin / "sbxctl").read_bytes() and os.path.exists("/run/sandboxd"):
        pytest.skip("a build without test hooks would use this machine's system service")
    del box.env["SANDBOXD_SOCKET"]
    box.env.update(
        XDG_RUNTIME_DIR=str(box.scratch), SANDBOXD_IDLE_EXIT="60s", SANDBOXD_TEST_SYSTEM_SOCKET=str(box.scratch / "no")
    )
    yield box
    for pid in daemons_of(box):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
    wait_for(lambda: not daemons_of(box))


def test_the_first_run_starts_a_detached_daemon(alone):
    # With the pipe on further descriptors too: one that the daemon kept would make this wait for it.
    assert alone.host("sbxctl run -c 'echo hi; touch made' 3>&1 77>&1", timeout=30).stdout == "hi\n"
    (daemon,) = daemons_of(alone)
    assert os.getsid(daemon) != os.getsid(0)
    assert (alone.scratch / "sandboxd/sandboxd.sock").is_socket()
    assert (alone.home / ".local/state/sandboxd/sandboxd.log").stat().st_mode & 0o077 == 0

    del alone.env["XDG_RUNTIME_DIR"]
    assert "A made" in alone.sbxctl("status").stdout
    assert daemons_of(alone) == [daemon]


def test_racing_clients_share_one_daemon(alone):
    clients = [alone.popen(["sbxctl", "run", "-q", "touch", str(n)], stdin=DEVNULL) for n in range(12)]
    assert [client.wait(60) for client in clients] == [0] * 12
    assert len(daemons_of(alone)) == 1
    assert json.loads(alone.sbxctl("status", "--json").stdout)["summary"]["added"] == 12


def test_changes_outlive_idle_exits_and_kills(alone):
    alone.env["SANDBOXD_IDLE_EXIT"] = "20ms"
    # The next client comes before the daemon's idle time is over, about then, and after it has gone.
    for pause_s in (0, 0.01, 0.02, 0.03, 0.04):
        alone.sbxctl("run", "-c", "echo line >> file")
        time.sleep(pause_s)
    wait_for(lambda: not daemons_of(alone))
    alone.sbxctl("run", "-c", "sleep 0.1; echo line >> file")  # a run is not idleness
    wait_for(lambda: not daemons_of(alone))

    alone.env["SANDBOXD_IDLE_EXIT"] = "60s"
    alone.sbxctl("ls")
    (daemon,) = daemons_of(alone)
    os.kill(daemon, signal.SIGKILL)
    wait_for(lambda: not is_running(daemon))
    assert alone.sbxctl("run", "cat", "file").stdout == "line\n" * 6


@pytest.mark.parametrize("was_read", [False, True])
def test_a_request_is_sent_again_only_if_the_leaving_daemon_did_not_read_it(alone, was_read):
    path = alone.caller.make_directory(alone.scratch / "sandboxd") / "sandboxd.sock"
    leaving = f"""
import os, select, socket
listener = socket.socket(socket.AF_UNIX)
listener.bind({str(path)!r})
listener.listen()
print(flush=True)
client, _ = listener.accept()
select.select([client], [], [])
os.unlink({str(path)!r})
{"client.makefile().readline()" if was_read else ""}
"""
    alone.popen(["python3", "-c", leaving], stdout=PIPE).stdout.readline()
    result = alone.sbxctl("run", "echo", "ran", check=False)
    assert (result.returncode, result.stdout) == ((125, "") if was_read else (0, "ran\n"))


def test_a_daemon_that_cannot_start_has_its_last_words_shown(alone):
    alone.write(alone.home / ".config/sandboxd/sandboxd.conf", "[daemon]\nno_such_key = 1\n")
    result = alone.sbxctl("ls", check=False)
    assert result.returncode == 1
    assert "no_such_key" in result.stderr
    assert "sandboxd.log" in result.stderr


def test_an_unwritable_state_directory_is_named(alone):
    alone.env["XDG_STATE_HOME"] = str(alone.write(alone.scratch / "file") / "state")
    result = alone.sbxctl("run", "true", check=False)
    assert result.returncode == 125
    assert alone.env["XDG_STATE_HOME"] in result.stderr


def test_a_named_socket_is_never_started(alone):
    path = str(alone.scratch / "named.sock")
    for result in (
        alone.sbxctl("--socket", path, "ls", check=False),
        alone.sbxctl("ls", env={**alone.env, "SANDBOXD_SOCKET": path}, check=False),
    ):
        assert result.returncode == 1
        assert path in result.stderr
    assert daemons_of(alone) == []


def test_the_system_service_comes_first(alone):
    if b"SANDBOXD_TEST_SYSTEM_SOCKET" not in (alone.bin / "sbxctl").read_bytes():
        pytest.skip("needs a build with test hooks")
    alone.env["SANDBOXD_TEST_SYSTEM_SOCKET"] = str(alone.daemon.socket)
    alone.sbxctl("new", "here")
    assert alone.call("workspace.get", source=alone.source, name="here")["name"] == "here"
    assert daemons_of(alone) == []


def test_another_user_s_socket_gets_no_request(alone):
    if alone.caller.is_current:
        pytest.skip("needs two users")
    path = alone.caller.make_directory(alone.scratch / "sandboxd") / "sandboxd.sock"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        path.chmod(0o777)
        listener.listen(4096)
        alone.sbxctl("ls", check=False, timeout=60)
        assert listener.accept()[0].recv(1) == b""


def test_a_long_state_path_and_a_daemon_found_on_path(alone):
    moved = shutil.copy(alone.bin / "sbxctl", alone.scratch)
    del alone.env["XDG_RUNTIME_DIR"]
    alone.env["XDG_STATE_HOME"] = str(alone.scratch / ("long " * 30))
    assert alone.host(f"{moved} run echo hi").stdout == "hi\n"
