"""What seccomp and the broker add to Landlock, on the oldest useful ABI and on this kernel's."""

import os
import socket
import subprocess

import pytest

from harness import RpcError
from harness.pairs import BEST_EFFORT, skip_unless_available

POLICY = {"require": {"process": "preferred"}}

# Each acts on `path`, which names a file of the caller's.
METADATA = {
    "chmod": "os.chmod(path, 0o600)",
    "fchmod": "os.chmod(os.open(path, os.O_RDONLY), 0o600)",
    "chmod-through-link": "os.symlink(path, 'link'); os.chmod('link', 0o600)",
    "chmod-from-directory": "os.chmod('f', 0o600, dir_fd=os.open(os.path.dirname(path), os.O_PATH))",
    "chmod-through-proc": "os.chmod(f'/proc/self/fd/{os.open(path, os.O_PATH)}', 0o600)",
    "chown": "os.chown(path, -1, os.getgid())",
    "utime": "os.utime(path, (1, 2)); assert os.stat(path).st_mtime == 2",
    "futimens": "os.utime(os.open(path, os.O_RDONLY))",
    "setxattr": "os.setxattr(path, 'user.a', b'b'); assert os.getxattr(path, 'user.a') == b'b'",
    "removexattr": "os.removexattr(path, 'user.a')",
    "truncate": "os.truncate(path, 0)",
    "open-truncating": "os.open(path, os.O_RDWR | os.O_TRUNC)",
}


@pytest.fixture(params=["2", None], ids=["abi-2", "this-kernel"])
def confined(request, box, own_box):
    if request.param:
        box = own_box(env={"SANDBOXD_TEST_LANDLOCK_ABI": request.param})
    skip_unless_available(box, "landlock")
    return box


def allowed(box, attempts, preamble="", **params):
    """The names of the Python statements that the sandbox let through."""
    script = f"""import os, signal, socket
{preamble}
for name, statement in {attempts!r}.items():
    try:
        exec(statement)
        print(name)
    except OSError:
        pass
"""
    run = box.run(argv=["python3", "-Sc", script], name=None, **{"backend": "landlock", "policy": POLICY, **params})
    assert run["exit_code"] == 0, run["stderr"]
    return run["stdout"].split()


def test_metadata_changes_inside_the_workspace_and_nowhere_else(confined):
    box = confined
    box.write("f", "content")
    readable = box.write(box.scratch / "f", "content")
    before = readable.stat()
    policy = {**POLICY, "filesystem": {"read": [str(box.scratch)]}}
    outside = {**METADATA, "read-only-truncating": "os.open(path, os.O_RDONLY | os.O_TRUNC)"}

    assert allowed(box, METADATA, "path = os.path.abspath('f')") == list(METADATA)
    assert allowed(box, outside, f"path = {str(readable)!r}; open(path).read()", policy=policy) == []
    assert readable.stat().st_ctime_ns == before.st_ctime_ns
    assert allowed(box, outside, f"path = {str(readable)!r}", backend="host", policy=BEST_EFFORT) == list(outside)


def test_sockets_work_inside_the_workspace_and_nowhere_else(confined):
    box = confined
    stream, datagram, abstract = str(box.scratch / "stream"), str(box.scratch / "datagram"), f"\0{box.directory}"
    with (
        socket.create_server(stream, family=socket.AF_UNIX),
        socket.create_server(abstract, family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver,
    ):
        receiver.bind(datagram)
        for path in (stream, datagram):
            os.chmod(path, 0o777)
        attempts = {
            "own": "s = socket.create_server('s', family=socket.AF_UNIX); socket.socket(s.family).connect('s')",
            "path": f"socket.socket(socket.AF_UNIX).connect({stream!r})",
            "link": f"os.symlink({stream!r}, 'link'); socket.socket(socket.AF_UNIX).connect('link')",
            "abstract": f"socket.socket(socket.AF_UNIX).connect({abstract!r})",
            "datagram": f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {datagram!r})",
            "udp": "socket.socket(type=socket.SOCK_DGRAM)",
            "listen": "socket.create_server(('127.0.0.1', 0))",
        }
        assert allowed(box, attempts, backend="host", policy=BEST_EFFORT) == list(attempts)
        assert allowed(box, attempts) == ["own"]
        assert allowed(box, attempts, policy={**POLICY, "network": {"mode": "allowlist"}}) == ["own"]
        assert allowed(box, attempts, policy={**POLICY, "network": {"mode": "host"}}) == ["own", "udp", "listen"]


def test_connections_work_where_an_engine_forbids_borrowing_descriptors(own_box):
    box = own_box(env={"SANDBOXD_TEST_LANDLOCK_ABI": "4", "SANDBOXD_TEST_NO_PIDFD_GETFD": "1"})
    skip_unless_available(box, "landlock")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        attempts = {
            "own": "s = socket.create_server('s', family=socket.AF_UNIX); socket.socket(s.family).connect('s')",
            "tcp": f"socket.create_connection({tcp.getsockname()}, timeout=60).send(b'tcp')",
            "udp": f"s = socket.socket(type=socket.SOCK_DGRAM); s.connect({udp.getsockname()}); s.send(b'udp')",
        }
        assert allowed(box, attempts, policy={**POLICY, "network": {"mode": "host"}}) == list(attempts)
        with tcp.accept()[0] as connection:
            assert (connection.recv(8), udp.recv(8)) == (b"tcp", b"udp")


def test_the_proxy_answers_the_workspace_and_no_other_local_process(box):
    skip_unless_available(box, "landlock")
    policy = {**POLICY, "network": {"mode": "allowlist"}}
    created = box.call("workspace.create", source=box.source, backend="landlock", policy=policy, inherit_env=box.env)
    shell = box.call("shell.open", workspace=created["workspace"])["shell"]
    knock = 'port=${http_proxy##*:}; : <"/dev/tcp/127.0.0.1/$port" && echo "$port"'
    first = box.call("shell.exec", shell=shell, command=knock)
    if any("other users" in warning for warning in first["warnings"]):
        pytest.skip("this kernel has no TCP signatures")
    assert box.run(knock, workspace=created["workspace"])["stdout"] == first["stdout"]
    with pytest.raises(TimeoutError):
        socket.create_connection(("127.0.0.1", int(first["stdout"])), timeout=0.5)
    box.call("shell.close", shell=shell)


def test_the_broker_does_not_follow_links_into_other_processes(confined):
    hold = "import os, time; os.dup2(os.memfd_create('m'), 9); print(flush=True); time.sleep(600)"
    other = confined.popen(["python3", "-Sc", hold], stdout=subprocess.PIPE)
    with other.stdout:
        other.stdout.readline()
    attempts = {"chmod": f"os.chmod('/proc/{other.pid}/fd/9', 0o600)"}
    assert allowed(confined, attempts) == []
    assert allowed(confined, attempts, backend="host", policy=BEST_EFFORT) == ["chmod"]


def test_only_the_runs_own_processes_can_be_signalled_or_tuned(confined):
    box = confined
    other = box.popen(["sleep", "600"], start_new_session=True)
    attempts = {
        "kill": "os.kill(pid, 0)",
        "killpg": "os.killpg(pid, 0)",
        "nice": "os.setpriority(os.PRIO_PROCESS, pid, 19)",
        "affinity": "os.sched_setaffinity(pid, os.sched_getaffinity(0))",
    }
    child = "import subprocess; pid = subprocess.Popen(['sleep', '600'], start_new_session=True).pid"
    assert allowed(box, attempts, child) == list(attempts)
    assert allowed(box, attempts, f"pid = {other.pid}") == []
    assert allowed(box, {"init": "os.kill(os.getppid(), 0)"}) == []
    assert allowed(box, attempts, f"pid = {other.pid}", backend="host", policy=BEST_EFFORT) == list(attempts)


def test_shared_memory_is_private(confined):
    name = f"sandboxd-test-{os.urandom(8).hex()}"
    script = f"import _posixshmem as m, os; os.write(m.shm_open('/{name}', os.O_CREAT | os.O_RDWR), b'x')"
    read = f"import _posixshmem as m, os; print(os.read(m.shm_open('/{name}', os.O_RDONLY), 1))"
    assert confined.run(argv=["python3", "-c", script], backend="landlock", policy=POLICY)["exit_code"] == 0
    assert confined.run(argv=["python3", "-c", read])["stdout"] == "b'x'\n"
    assert not os.path.exists(f"/dev/shm/{name}")


def test_the_audit_holds_and_states_its_gap(confined):
    audit = confined.run("true", backend="landlock", policy=POLICY)["audit"]
    assert [audit[name]["state"] for name in ("filesystem", "network", "process")] == [
        "enforced",
        "enforced",
        "partial",
    ]
    assert audit["filesystem"]["evidence"]["can_chmod_outside"] is False
    assert any("pid namespace" in gap for gap in audit["process"]["gaps"])


def test_a_protected_path_that_cannot_be_enforced_stops_the_run(box):
    skip_unless_available(box, "landlock")
    box.write("LICENSE")
    with pytest.raises(RpcError, match="LICENSE") as refusal:
        box.run("true", backend="landlock", policy={**POLICY, "filesystem": {"protect": ["LICENSE"]}})
    assert refusal.value.kind == "unavailable"
