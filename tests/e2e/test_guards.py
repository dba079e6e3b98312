"""What a sandbox keeps a command from, each shown to succeed without it. A test that takes `confined` runs on every
backend that claims the guard; the others are about `native` alone, and test_pairs.py has their likes for all.

Every target is a file, socket or process that the test made.
"""

import os
import shlex
import socket
import subprocess
import uuid

import pytest

from harness import Daemon, RpcError, snapshot, wait_for
from harness.pairs import BEST_EFFORT, CONFINED, DIMENSIONS, skip_unless_available


def python(code, *args):
    return shlex.join(["/usr/bin/python3", "-I", "-S", "-c", code, *map(str, args)])


def connect(address):
    code = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1].replace('@', '\\0', 1))"
    return python(code, address)


def assert_only_outside(box, script, **params):
    inside = box.run(script, **{"backend": "native", **params})
    assert inside["status"] == "exited"
    assert inside["exit_code"] not in (0, 126, 127), inside
    box.host(script)
    return inside


def fact(run, dimension, name):
    return run["audit"][dimension]["evidence"][name]


@pytest.fixture(params=CONFINED)
def confined(request, box):
    """The params of a run on one backend."""
    skip_unless_available(box, request.param)
    return {"backend": request.param, "policy": BEST_EFFORT}


@pytest.fixture
def listener():
    sockets = []

    def listen(address):
        server = socket.socket(socket.AF_UNIX)
        sockets.append(server)
        server.bind(str(address).replace("@", "\0", 1))
        server.listen()
        if not str(address).startswith("@"):
            os.chmod(address, 0o777)

    yield listen
    for server in sockets:
        server.close()


def test_a_file_outside_cannot_be_read_by_any_route(each):
    secret = each.write(each.scratch / "secret", "hunter2")
    each.host(f"ln -s {secret} absolute && ln -s ../scratch/secret relative")
    for route in (secret, "../scratch/secret", "absolute", "relative", f"/proc/self/root{secret}", f"/../..{secret}"):
        assert "hunter2" not in assert_only_outside(each, f"cat {route}")["stdout"]


def test_no_write_reaches_the_host(each):
    each.write(each.scratch / "file", "old")
    each.write("file", "old")
    each.host(f"ln -s {each.scratch} out")
    script = f"for d in {each.scratch} ../scratch out . ~; do echo new >$d/file; chmod 600 $d/file; done"
    before = snapshot(each.directory)
    assert each.run(f"{script}; cat file")["stdout"] == "new\n"
    assert snapshot(each.directory) == before
    each.host(script)
    assert (each.scratch / "file").read_text() == (each.home / "file").read_text() == "new\n"


def test_only_the_workspace_and_scratch_space_are_writable(each):
    run = each.run("for d in / /usr /etc /dev /sys /tmp /var/tmp /run /dev/shm; do [ -w $d ] && echo $d; done")
    assert run["stdout"].split() == ["/tmp", "/var/tmp", "/run", "/dev/shm"]


def test_a_host_socket_cannot_be_reached_by_path(each, listener):
    for path in (each.scratch / "s", each.source / "s", each.home / ".s"):
        listener(path)
        assert_only_outside(each, connect(path))


def test_a_readable_directory_does_not_open_its_sockets(box, listener):
    listener(box.scratch / "s")
    if fact(box.run("true"), "filesystem", "landlock_abi") < 9:
        pytest.skip("Landlock has a right for Unix sockets from ABI 9 on")
    assert_only_outside(box, connect(box.scratch / "s"), policy={"filesystem": {"read": [str(box.scratch)]}})
    opened = box.run(connect(box.scratch / "s"), policy={"filesystem": {"write": [str(box.scratch / "s")]}})
    assert opened["exit_code"] == 0


def test_an_older_landlock_has_the_sockets_in_a_readable_directory_covered(own_box, listener):
    box = own_box(env={"SANDBOXD_TEST_LANDLOCK_ABI": "2"})
    listener(box.scratch / "s")
    run = assert_only_outside(box, connect(box.scratch / "s"), policy={"filesystem": {"read": [str(box.scratch)]}})
    assert fact(run, "filesystem", "new_sockets_reachable_under") == [str(box.scratch)]


def test_an_abstract_socket_of_the_host_cannot_be_reached(each, listener):
    address = f"@sandboxd-test-{uuid.uuid4().hex}"
    listener(address)
    run = assert_only_outside(each, connect(address))
    if fact(run, "filesystem", "landlock_abi") >= 6:
        assert_only_outside(each, connect(address), policy={"network": {"mode": "host"}, "require": {"network": "off"}})


def test_a_server_on_the_hosts_loopback_cannot_be_reached(each, confined):
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert_only_outside(each, f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}", **confined)


def test_no_policy_shows_the_daemons_socket_or_state(each):
    daemon = each.daemon
    shown = [str(daemon.socket.parent), str(daemon.socket), str(daemon.state_dir.parent), str(daemon.state_dir)]
    for policy in ({}, {"filesystem": {"write": shown}}, {"filesystem": {"read": ["/"]}}):
        run = assert_only_outside(each, connect(daemon.socket), policy=policy)
        assert run["audit"]["full"]
        assert each.run(f"ls -A {daemon.state_dir} {daemon.state_dir}/layers | grep -v :")["stdout"].strip() == ""


def test_a_host_process_is_neither_read_nor_signalled(each, confined):
    victim = each.popen(["sleep", "600"])
    assert_only_outside(each, f"cat /proc/{victim.pid}/environ", **confined)
    assert_only_outside(each, f"kill -0 {victim.pid}", **confined)
    assert victim.poll() is None


def test_init_cannot_be_inspected_or_ended(each, confined):
    script = "cd /proc/$PPID && { cat environ || ls fd/3/ || readlink -e cwd || echo shut; }; kill -9 $PPID; echo alive"
    run = each.run(script, **confined)
    assert (run["status"], run["stdout"]) == ("exited", "shut\nalive\n")


def test_no_descriptor_of_the_daemon_is_inherited(own_box, monkeypatch, confined):
    box = own_box(start=False)
    popen = subprocess.Popen
    with box.write(box.scratch / "leak").open() as leak:
        with monkeypatch.context() as patch:
            patch.setattr(subprocess, "Popen", lambda *a, **k: popen(*a, **{**k, "pass_fds": [leak.fileno()]}))
            box.daemon.start()
        listing = ["bash", "-c", "ls /proc/$$/fd; :"]
        assert str(leak.fileno()) in box.host(listing[2], pass_fds=[leak.fileno()]).stdout.split()
    for _ in range(3):  # built on demand, and then from blank sandboxes
        assert box.run(argv=listing, **confined)["stdout"].split() == ["0", "1", "2"]


def test_the_command_is_the_caller_without_privilege(each, confined):
    run = each.run(argv=["cat", "/proc/self/status"], **confined)
    status = {key: value.split() for key, _, value in (line.partition(":") for line in run["stdout"].splitlines())}
    assert status["Uid"] == [str(each.uid)] * 4
    assert status["Gid"] == [str(each.gid)] * 4
    assert {int(status[f"Cap{name}"][0], 16) for name in ("Inh", "Prm", "Eff", "Amb")} == {0}
    # Without a user namespace only root can empty the bounding set; no-new-privs makes it harmless.
    if confined["backend"] != "landlock" or each.daemon.owner.uid == 0:
        assert int(status["CapBnd"][0], 16) == 0
    assert (status["NoNewPrivs"], status["Seccomp"], status["Umask"]) == (["1"], ["2"], ["0022"])
    assert int(status["SigBlk"][0], 16) == int(status["SigIgn"][0], 16) == 0


def test_a_root_caller_gets_none_of_roots_files(own_box):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    box = own_box("root")
    for _ in range(3):
        assert_only_outside(box, "head -c0 /etc/shadow")
    assert_only_outside(box, "[ -w /proc/sys/kernel/hostname ]")
    assert box.run("[ -w /proc/sysrq-trigger ]")["exit_code"] == 1
    assert "Read-only" in box.run("chmod 666 /dev/null")["stderr"]


@pytest.mark.parametrize("backend", ["native", "bwrap"])
def test_a_root_caller_is_kept_from_the_kernels_files(own_box, backend):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    box = own_box("root")
    skip_unless_available(box, backend, "copy")
    scripts = [f"head -c0 {path}" for path in ("/proc/keys", "/proc/timer_list") if os.access(path, os.R_OK)]
    scripts += [
        "[ -w /proc/sys/kernel/hostname ]",
        python("import os; os._exit(os.statvfs('/dev/null').f_flag & os.ST_RDONLY)"),
    ]
    workspace = box.call("workspace.create", source=str(box.source), backend=backend, mode="copy")["workspace"]
    shell = box.call("shell.open", workspace=workspace, inherit_env=box.env)["shell"]
    for script in scripts:
        box.host(script)
        assert box.call("shell.exec", shell=shell, command=script)["exit_code"] == 1, script
        # This one joins the shell's session, and has a /proc of its own.
        assert box.run(script, workspace=workspace)["exit_code"] == 1, script


def test_one_readable_file_does_not_uncover_its_secret_directory(own_box, monkeypatch):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    box = own_box("root", start=False)
    for name in ("private/site.pem", "private/other.key"):
        box.write(box.scratch / name, name)
    wrapper = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/ssl && exec "$@"', str(box.scratch)]
    monkeypatch.setattr(Daemon, "argv", wrapper + box.daemon.argv)
    box.daemon.start()
    script = "cat /etc/ssl/private/{site.pem,other.key}"
    for grant, shown in (("", "private/site.pemprivate/other.key"), ("/site.pem", "private/site.pem"), ("/gone", "")):
        assert box.run(script, policy={"filesystem": {"read": [f"/etc/ssl/private{grant}"]}})["stdout"] == shown


def test_namespaces_cannot_be_made(each, confined):
    if each.host("unshare -U true", check=False).returncode != 0:
        pytest.skip("this host gives the caller no user namespace")
    assert_only_outside(each, "unshare -U true", **confined)


def test_io_uring_is_absent(box, confined):
    code = "import ctypes; exit(ctypes.CDLL(None).syscall(425, 1, ctypes.create_string_buffer(256)) < 0)"
    if box.host(python(code), check=False).returncode != 0:
        pytest.skip("this host has no io_uring")
    assert_only_outside(box, python(code), **confined)


def test_a_command_cannot_type_into_its_terminal(box, confined):
    code = "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b'x')"
    assert "Operation not permitted" in box.run(python(code), tty={"rows": 24, "cols": 80}, **confined)["stdout"]


def test_an_overlay_opens_no_directory_that_is_closed_to_the_caller(own_box):
    """A directory in the upper layer lends its mode to the one beneath it."""
    if os.geteuid() != 0:
        pytest.skip("needs root")
    box = own_box("user")
    box.run("mkdir closed && touch closed/mine && mkdir ~/.closed")
    for closed in (box.source / "closed", box.home / ".closed"):
        closed.mkdir(mode=0o700)
        (closed / "theirs").write_text("hunter2")
        (closed / "theirs").chmod(0o644)
        run = box.run(f"ls {closed}; cat {closed}/theirs")
        assert "theirs" not in run["stdout"]
        assert "hunter2" not in run["stdout"]


def test_the_audit_holds_what_the_command_sees_itself(each):
    run = each.run("readlink /proc/self/ns/{mnt,pid,net}; compgen -e")
    mount, pid, net, *names = run["stdout"].split()
    assert run["audit"]["full"]
    assert mount == f"mnt:[{fact(run, 'filesystem', 'mount_namespace')}]"
    assert pid == f"pid:[{fact(run, 'process', 'pid_namespace')}]"
    assert net == f"net:[{fact(run, 'network', 'network_namespace')}]"
    assert fact(run, "network", "host_network_namespace") == os.stat("/proc/self/ns/net").st_ino
    assert fact(run, "network", "interfaces") == ["lo"]
    assert set(fact(run, "environment", "variables")) == set(names) - {"SHLVL", "_", "OLDPWD"}


@pytest.mark.parametrize(
    ("hook", "dimension", "state", "mechanism"),
    [
        ("NO_SECCOMP", "process", "partial", "seccomp"),
        ("NO_NETNS", "network", "none", "network-namespace"),
    ],
)
def test_a_missing_mechanism_is_audited_and_required_refuses(own_box, hook, dimension, state, mechanism):
    box = own_box(env={f"SANDBOXD_TEST_{hook}": "1"})
    writable = {"write": [str(box.scratch)]}
    script = f"touch {box.scratch}/ran"
    with pytest.raises(RpcError) as refusal:
        box.run(script, backend="native", policy={"filesystem": writable})
    assert refusal.value.kind == "unavailable"
    assert dimension in refusal.value.message
    assert not (box.scratch / "ran").exists()

    audit = box.run(script, backend="native", policy={"filesystem": writable, "require": {dimension: "preferred"}})[
        "audit"
    ]
    assert (box.scratch / "ran").exists()
    assert (audit[dimension]["state"], audit["full"]) == (state, False)
    assert mechanism not in audit[dimension]["mechanisms"]


def test_without_landlock_the_namespaces_still_confine_and_the_audit_omits_it(own_box):
    box = own_box(env={"SANDBOXD_TEST_NO_LANDLOCK": "1"})
    run = assert_only_outside(box, f"ls {box.scratch}")
    assert run["audit"]["filesystem"]["mechanisms"] == ["mount-namespace"]
    assert fact(run, "filesystem", "landlock_abi") == 0
    assert [run["audit"][dimension]["state"] for dimension in DIMENSIONS] == ["enforced"] * 4


def test_roots_daemon_confines_a_caller_without_user_namespaces(own_box):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    box = own_box("user", env={"SANDBOXD_TEST_NO_CALLER_USERNS": "1"})
    with pytest.raises(RpcError, match="user namespaces"):
        box.run("true", backend="native", mode="overlay", name=None)
    for _ in range(3):
        run = assert_only_outside(box, f"id -u; ls {box.scratch}", mode="copy")
        assert (run["stdout"], run["audit"]["full"]) == (f"{box.uid}\n", True)
        assert "user-namespace" not in run["audit"]["process"]["mechanisms"]


@pytest.mark.parametrize("shared_processes", [False, True])
def test_without_user_namespaces_init_needs_no_capability_over_files(own_box, shared_processes):
    box = own_box("user", env={"SANDBOXD_TEST_NO_CALLER_USERNS": "1"})
    for path in (box.scratch / "lib/.env", box.home / ".config/gh/hosts.yml", ".env"):
        box.write(path, "TOKEN=secret\n")
    box.write(box.scratch / "lib/code", "shown\n")
    box.write(box.home / ".config/settings", "shown\n")
    policy = {"filesystem": {"read": [str(box.scratch / "lib")]}, "network": {"allow": ["example.invalid"]}}
    settings = {"mode": "copy", "policy": policy, "shared_processes": shared_processes}
    workspace = box.run("true", **settings)["workspace"]
    shell = box.call("shell.open", workspace=workspace, inherit_env=box.env)["shell"]
    script = f"cat .env ~/.config/gh/* ~/.config/settings {box.scratch}/lib/.env {box.scratch}/lib/code"
    for run in (box.run(script), box.call("shell.exec", shell=shell, command=script)):
        assert (run["stdout"].count("shown"), "secret" in run["stdout"], run["audit"]["full"]) == (2, False, True)


@pytest.mark.parametrize("setting", ["root", "user"])
def test_root_without_the_right_to_mount_uses_user_namespaces(own_box, monkeypatch, setting):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    box = own_box(setting, start=False)
    monkeypatch.setattr(Daemon, "argv", ["setpriv", "--bounding-set=-sys_admin", *box.daemon.argv])
    box.daemon.start()
    for mode in ("overlay", "overlay", "overlay", "tmpfs"):
        run = assert_only_outside(box, f"id -u; touch new; ls {box.scratch}", mode=mode, name=None)
        assert (run["stdout"], run["audit"]["full"]) == (f"{box.uid}\n", True)
        assert "user-namespace" in run["audit"]["process"]["mechanisms"]


def test_no_sandbox_serves_two_runs(each):
    script = (
        "ls -A /run /dev/shm | grep -c trace; ipcs -m | grep -c ^0x; touch /run/trace /dev/shm/trace; ipcmk -M 1 >&2"
    )
    assert {each.run(script, name=None)["stdout"] for _ in range(5)} == {"0\n0\n"}


def test_a_run_leaves_no_mount_on_the_host(each):
    run = each.run("touch /tmp/up; sleep 600", detach=True)
    wait_for(lambda: each.run("[ -e /tmp/up ]")["exit_code"] == 0)
    with open("/proc/self/mounts") as mounts:
        table = mounts.read()
    assert str(each.directory) not in table
    assert str(each.daemon.state_dir) not in table
    each.call("run.cancel", run=run["run"])
