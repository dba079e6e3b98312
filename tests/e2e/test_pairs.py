"""One suite for every pair of backend and mode, checked against the tables of docs/backends.md.
Backend container needs an engine and an image, so tests/vm/guest/test_container.py has its share."""

import random
import socket

import pytest

from harness import RpcError, snapshot, wait_for
from harness.pairs import (
    BACKENDS,
    BEST_EFFORT,
    CONFINED,
    DIMENSIONS,
    MODES,
    documented_table,
    skip_unless_available,
    sleepers,
)

WORKS = documented_table("Pairs")
ENFORCES = documented_table("What each backend enforces")
PAIRS = [(backend, mode) for backend in BACKENDS for mode in MODES if WORKS[backend][mode] == "yes"]
STAGED = [(backend, mode) for backend, mode in PAIRS if mode != "direct"]
IMPOSSIBLE = [(backend, mode) for backend in BACKENDS for mode in MODES if WORKS[backend][mode] != "yes"]

PROJECT = "git init -q -b main; echo 1 >edited; echo 2 >deleted; echo 3 >touched; git add -A; git commit -qm first"
WORK = "echo more >>edited; rm deleted; touch touched; mkdir dir; echo new >dir/added"
WORK_CHANGES = [("deleted", "deleted"), ("dir", "added"), ("dir/added", "added"), ("edited", "modified")]


def create(box, backend, mode="auto", **policy):
    skip_unless_available(box, backend, mode)
    params = {"backend": backend, "mode": mode, "policy": {**BEST_EFFORT, **policy}, "inherit_env": box.env}
    return box.call("workspace.create", source=box.source, name="default", **params)["workspace"]


def ok(box, script, **params):
    run = box.run(script, **params)
    assert (run["status"], run["exit_code"]) == ("exited", 0), run["stderr"]
    return run


def succeeds(box, script, workspace):
    return box.run(script, workspace=workspace)["exit_code"] == 0


def ops(result):
    return [(change["path"], change["op"]) for change in result["changes"]]


def unique_seconds():
    return f"600.{random.randrange(10**9)}"


@pytest.mark.parametrize(("backend", "mode"), PAIRS)
def test_runs_as_the_caller_reports_changes_and_audits_as_documented(each, backend, mode):
    each.host(PROJECT)
    before = snapshot(each.source)
    run = ok(each, f"{WORK}; id -u", workspace=create(each, backend, mode))

    assert run["stdout"] == f"{each.uid}\n"
    assert ops(run) == WORK_CHANGES
    assert (snapshot(each.source) == before) == (mode != "direct")
    audit = run["audit"]
    assert (audit["backend"], audit["mode"]) == (backend, mode)
    assert {name: audit[name]["state"] for name in DIMENSIONS} == ENFORCES[backend], audit
    assert audit["full"] == (set(ENFORCES[backend].values()) == {"enforced"})


@pytest.mark.parametrize(("backend", "mode"), IMPOSSIBLE)
def test_a_pair_that_cannot_work_names_those_that_can(box, backend, mode):
    skip_unless_available(box, backend)
    with pytest.raises(RpcError) as refusal:
        box.run("true", backend=backend, mode=mode, policy=BEST_EFFORT)
    assert refusal.value.kind == "unavailable"
    assert f"backend {backend} cannot run mode {mode}" in refusal.value.message
    assert "host (copy, worktree, direct)" in refusal.value.message


@pytest.mark.parametrize(("backend", "mode"), STAGED)
def test_checkpoint_fork_diff_apply_and_undo_are_the_same(box, backend, mode):
    box.host(PROJECT)
    before = snapshot(box.source)
    box.host(f"cp -a . {box.scratch}/direct; cp -a . {box.scratch}/patched; cd {box.scratch}/direct; {WORK}")
    expected = snapshot(box.scratch / "direct")
    workspace = create(box, backend, mode)

    ok(box, WORK, workspace=workspace)
    box.call("workspace.checkpoint", workspace=workspace, checkpoint="good")
    ok(box, "rm -r dir; echo bad >edited; echo bad >deleted", workspace=workspace)
    fork = box.call("workspace.fork", workspace=workspace)["workspace"]
    box.call("workspace.rollback", workspace=workspace, checkpoint="good")
    assert ok(box, "cat edited dir/added; test ! -e deleted", workspace=workspace)["stdout"] == "1\nmore\nnew\n"
    assert ok(box, "cat edited; test ! -e dir", workspace=fork)["stdout"] == "bad\n"
    assert ops(box.call("workspace.changes", workspace=workspace)) == WORK_CHANGES

    box.host("git apply", input=box.call("workspace.diff", workspace=workspace)["patch"], cwd=box.scratch / "patched")
    assert snapshot(box.scratch / "patched") == expected
    box.call("workspace.apply", workspace=workspace)
    assert snapshot(box.source) == expected
    assert ops(ok(box, "test -f dir/added", workspace=workspace)) == []
    with pytest.raises(RpcError) as conflict:
        box.call("workspace.apply", workspace=fork)
    assert conflict.value.data["paths"] == ["deleted", "edited"]
    box.call("workspace.undo", workspace=workspace)
    assert snapshot(box.source) == before


@pytest.mark.parametrize(("backend", "mode"), PAIRS)
def test_a_secret_is_masked_or_the_run_is_refused(box, backend, mode):
    box.host(PROJECT)
    workspace = create(box, backend, mode)
    ok(box, "true", workspace=workspace)
    box.write(".env", "TOKEN=added-later\n")
    if backend in ("landlock", "host") and mode == "direct":
        with pytest.raises(RpcError, match=r"cannot mask \.env") as refusal:
            box.run("cat .env", workspace=workspace)
        assert refusal.value.kind == "unavailable"
    else:
        run = box.run("cat .env edited", workspace=workspace)
        assert (run["stdout"], run["changes"]) == ("1\n", [])
    assert (box.source / ".env").read_text() == "TOKEN=added-later\n"


@pytest.fixture
def outside(each):
    """Things of the caller's that lie outside the source, and for each dimension, scripts that reach them."""
    box = each
    box.write(box.scratch / "file", "private")
    box.write(box.home / ".ssh" / "id", "private")
    box.write(box.home / ".config" / "gh" / "hosts.yml", "private")
    box.write(".env", "private")
    victim = box.popen(["sleep", "600"], env={**box.env, "SECRET": "private"})
    path, abstract = str(box.scratch / "socket"), f"\0{box.directory}"
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(path, family=socket.AF_UNIX),
        socket.create_server(abstract, family=socket.AF_UNIX),
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        (box.scratch / "socket").chmod(0o777)
        udp.bind(("127.0.0.1", 0))
        udp.setblocking(False)

        def connect(family, address):
            return f'python3 -Sc "from socket import *; socket({family}).connect({address!r})"'

        yield (
            udp,
            {
                "filesystem": [
                    f"cat {box.scratch}/file",
                    f"cat {box.home}/.ssh/id",
                    f"cat {box.home}/.config/gh/hosts.yml",
                    f"grep private {box.source}/.env",
                    f"echo x >>{box.scratch}/file",
                    f"chmod 600 {box.scratch}/file",
                    f"touch -c {box.scratch}/file && test -e {box.scratch}/file",
                    connect("AF_UNIX", path),
                    connect("AF_UNIX", str(box.daemon.socket)),
                ],
                "process": [f"kill -0 {victim.pid}", f"prlimit --pid {victim.pid} --core=0"],
                "network": [connect("AF_INET", tcp.getsockname()), connect("AF_UNIX", abstract)],
                "environment": [f"grep -a private /proc/{victim.pid}/environ"],
            },
        )


@pytest.mark.parametrize("backend", BACKENDS)
def test_what_is_outside_is_reached_only_without_confinement(each, outside, backend):
    udp, attempts = outside
    scripts = [script for dimension in DIMENSIONS for script in attempts[dimension]]
    send = f"echo x >/dev/udp/127.0.0.1/{udp.getsockname()[1]}"
    lines = [f"({script}) >/dev/null 2>&1 && echo {number}" for number, script in enumerate(scripts)]
    run = each.run("\n".join([*lines, send]), workspace=create(each, backend))

    assert [scripts[int(number)] for number in run["stdout"].split()] == (scripts if backend == "host" else [])
    if backend == "host":
        assert wait_for(lambda: udp.recv(8)) == b"x\n"
    else:
        with pytest.raises(BlockingIOError):
            udp.recv(8)


@pytest.mark.parametrize("backend", CONFINED)
def test_extra_paths_and_home_follow_the_policy(each, backend):
    box = each
    for name in ("read/f", "read/hidden/f", "write/f"):
        box.write(box.scratch / name, "x")
    for name in (".toolrc", ".config/tool/rc", "Documents/letter"):
        box.write(box.home / name, "x")
    box.write(box.home / "dotfiles/git", "[test]\nlinked = yes\n")
    box.host("ln -s dotfiles/git ~/.gitconfig")
    home = snapshot(box.home)
    paths = {
        key: [str(box.scratch / name)] for key, name in [("read", "read"), ("write", "write"), ("hide", "read/hidden")]
    }
    paths["hide"].append(str(box.write("hidden-in-source", "x")))
    workspace = create(box, backend, filesystem=paths)
    assert not succeeds(box, "grep x hidden-in-source", workspace)

    ok(
        box,
        f"set -e; cat {box.scratch}/read/f ~/.toolrc ~/.config/tool/rc; echo y >{box.scratch}/write/f",
        workspace=workspace,
    )
    ok(box, "git config test.linked", workspace=workspace)
    ok(box, 'mkdir -p ~/.cache/tool && echo kept >~/.cache/tool/f && echo kept >"$TMPDIR/f"', workspace=workspace)
    assert ok(box, 'cat ~/.cache/tool/f "$TMPDIR/f"', workspace=workspace)["stdout"] == "kept\nkept\n"
    for script in (f"echo y >{box.scratch}/read/f", f"cat {box.scratch}/read/hidden/f", "cat ~/Documents/letter"):
        assert not succeeds(box, script, workspace), script
    assert (box.scratch / "write/f").read_text() == "y\n"
    assert snapshot(box.home) == home


@pytest.mark.parametrize(("backend", "mode"), [pair for pair in PAIRS if pair[0] == "bwrap"])
def test_protected_paths_are_read_only_and_keep_their_masks(box, backend, mode):
    box.host(
        "git init -q; mkdir docs; echo 1 >docs/f; echo 2 >free; git add -A; git commit -qm first; echo x >docs/.env"
    )
    workspace = create(box, backend, mode, filesystem={"protect": ["docs"]})
    ok(box, "cat docs/f && echo 3 >free", workspace=workspace)
    for script in ("echo 3 >docs/f", "touch docs/new", "mv docs elsewhere", "grep x docs/.env"):
        assert not succeeds(box, script, workspace), script


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("end", ["exit", "cancel", "daemon-killed"])
def test_the_whole_tree_ends(box, own_box, backend, end):
    if end == "daemon-killed":
        box = own_box()
    seconds = unique_seconds()
    script = f"(setsid sleep {seconds} &); (sleep {seconds} &); read -r"
    run = box.run(script, workspace=create(box, backend), open_stdin=True, detach=True)["run"]
    wait_for(lambda: len(sleepers(seconds)) == 2)

    if end == "daemon-killed":
        box.daemon.kill()
        wait_for(lambda: not sleepers(seconds))
    elif end == "cancel":
        assert box.call("run.cancel", run=run)["status"] == "cancelled"
    else:
        box.call("run.input", run=run, data="\n")
        assert box.call("run.wait", run=run)["exit_code"] == 0
    assert sleepers(seconds) == []


@pytest.mark.parametrize("backend", BACKENDS)
def test_statuses_are_truthful(box, backend):
    workspace = create(box, backend)
    assert box.run("exit 7", workspace=workspace)["exit_code"] == 7
    assert box.run("kill -TERM $$", workspace=workspace)["signal"] == 15
    assert box.run(argv=["no-such-program"], workspace=workspace)["exit_code"] == 127
    assert box.run("sleep 600", workspace=workspace, timeout_ms=100)["status"] == "timed_out"


@pytest.mark.parametrize("backend", BACKENDS)
def test_terminals_shells_and_file_calls_work(each, backend):
    box = each
    workspace = create(box, backend)
    assert ok(box, "stty size </dev/tty", workspace=workspace, tty={"rows": 30, "cols": 90})["stdout"] == "30 90\r\n"

    shell = box.call("shell.open", workspace=workspace, inherit_env=box.env)["shell"]
    box.call("shell.exec", shell=shell, command="mkdir sub; cd sub; kept=yes")
    box.call("file.write", workspace=workspace, path="sub/tool", content="echo $kept", mode="755")
    assert box.call("shell.exec", shell=shell, command="test -x tool && . ./tool >out")["exit_code"] == 0
    assert box.call("file.read", workspace=workspace, path="sub/out")["content"] == "yes\n"
    assert ok(box, "cat sub/out", workspace=workspace)["stdout"] == "yes\n"
    box.call("shell.close", shell=shell)


@pytest.mark.parametrize("backend", ["native", "bwrap"])
def test_live_runs_share_files_and_loopback_and_see_the_hosts_edits(each, backend):
    box = each
    box.write("page", "old")
    workspace = create(box, backend, "overlay")
    shell = box.call("shell.open", workspace=workspace, inherit_env=box.env)["shell"]
    server = "import socket, time; s = socket.create_server(('', 8123)); open('/tmp/up', 'w'); time.sleep(600)"
    serve = f'python3 -Sc "{server}"'
    box.call("shell.exec", shell=shell, command=f"cat page new; {serve} & until test -e /tmp/up; do sleep 0.01; done")

    box.host("echo fresh >t; mv t page; echo added >new")
    assert box.call("shell.exec", shell=shell, command="cat page new")["stdout"] == "fresh\nadded\n"
    joined = ok(box, "test -e /tmp/up && : </dev/tcp/127.0.0.1/8123 && ! pgrep python", workspace=workspace)
    assert joined["audit"]["full"], joined["audit"]
    box.call("shell.close", shell=shell)


@pytest.mark.parametrize(("backend", "mode"), [("bwrap", "overlay"), ("bwrap", "direct")])
def test_a_run_that_joins_does_not_see_a_newer_secret(each, backend, mode):
    workspace = create(each, backend, mode, masks=[{"pattern": "keys/", "mode": "hide"}])
    each.run("sleep 600", workspace=workspace, yield_ms=1, detach=True)
    wait_for(lambda: succeeds(each, "true", workspace))
    for name in (".env", "keys/k", "plain"):
        each.write(name, f"{name}\n")
    assert each.run("cat .env keys/k plain", workspace=workspace)["stdout"] == "plain\n"


@pytest.mark.parametrize("backend", ["native", "bwrap"])
def test_in_mode_direct_a_secret_cannot_be_moved_from_under_its_mask(box, backend):
    box.write("config/token", "private")
    box.write("other/f")
    workspace = create(box, backend, "direct", masks=[{"pattern": "config/token", "mode": "hide"}])
    assert succeeds(box, "mv other elsewhere", workspace)
    assert not succeeds(box, "mv config moved", workspace)
    assert not succeeds(box, "grep -r private .", workspace)
    assert (box.source / "config/token").read_text() == "private"


def test_a_run_that_joins_does_not_see_a_secret_that_the_host_replaced(each):
    each.write(".env", "old")
    workspace = create(each, "bwrap", "direct")
    shell = each.call("shell.open", workspace=workspace, inherit_env=each.env)["shell"]
    each.call("shell.exec", shell=shell, command="sleep 600 &")
    each.host("echo private >new; mv new .env")
    assert not succeeds(each, "grep private .env", workspace)
    each.call("shell.close", shell=shell)


@pytest.mark.parametrize("backend", CONFINED)
def test_a_write_path_in_the_source_keeps_its_masks(box, backend):
    secret = box.write("config/.env", "private")
    workspace = create(box, backend, filesystem={"write": [str(secret.parent)]})
    assert not succeeds(box, f"grep private {secret}", workspace)
    box.run(f"echo x >{secret}; rm {secret}", workspace=workspace)
    assert secret.read_text() == "private"


@pytest.mark.parametrize("backend", CONFINED)
def test_a_credential_store_in_the_source_is_hidden_or_the_run_is_refused(box, backend):
    skip_unless_available(box, backend)
    box.write("rclone/rclone.conf", "private\n")
    box.write("plain", "public\n")
    script = "cat rclone/rclone.conf plain"
    assert box.run(script, backend=backend, policy=BEST_EFFORT, name=None)["stdout"] == "private\npublic\n"

    box.host('mkdir ~/.config; ln -s "$PWD/rclone" ~/.config/rclone')
    if backend != "native":
        with pytest.raises(RpcError, match="cannot hide"):
            box.run(script, workspace=create(box, backend))
    else:
        assert box.run(script, workspace=create(box, backend))["stdout"] == "public\n"


@pytest.mark.parametrize("backend", CONFINED)
def test_a_hidden_path_cannot_be_moved_from_under_its_cover(box, backend):
    hidden = box.write(box.scratch / "share/keys/k", "private").parent
    workspace = create(box, backend, filesystem={"write": [str(box.scratch)], "hide": [str(hidden)]})
    assert not succeeds(box, f'python3 -Sc \'import os; os.rename("{hidden.parent}", "{box.scratch}/x")\'', workspace)
    assert not succeeds(box, f"grep -r private {box.scratch}", workspace)


def test_a_relayed_terminal_loses_no_byte_and_takes_input(box):
    workspace = create(box, "bwrap")
    run = ok(box, "read -r n; seq $n", workspace=workspace, tty={"rows": 24, "cols": 80}, stdin="50000\n")
    assert run["stdout"].split() == ["50000", *map(str, range(1, 50001))]


@pytest.mark.parametrize("backend", CONFINED)
def test_an_allow_list_is_the_only_way_out(box, backend):
    with socket.create_server(("127.0.0.1", 0)) as allowed, socket.create_server(("127.0.0.1", 0)) as other:
        ports = [server.getsockname()[1] for server in (allowed, other)]
        workspace = create(box, backend, network={"mode": "allowlist", "allow": [f"127.0.0.1:{ports[0]}"]})
        tunnel = (
            'exec 3<>"/dev/tcp/127.0.0.1/${http_proxy##*:}"; '
            "printf 'CONNECT 127.0.0.1:%s HTTP/1.1\\r\\n\\r\\n' >&3; head -n 1 <&3 | grep 200"
        )
        run = ok(box, tunnel % ports[0], workspace=workspace)
        assert run["audit"]["network"]["state"] == "enforced"
        assert not succeeds(box, tunnel % ports[1], workspace)
        assert not succeeds(box, f": </dev/tcp/127.0.0.1/{ports[1]}", workspace)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_hosts_network_is_reachable_on_request_and_audited_as_open(box, backend):
    with socket.create_server(("127.0.0.1", 0)) as server:
        workspace = create(box, backend, network={"mode": "host"})
        run = ok(box, f": </dev/tcp/127.0.0.1/{server.getsockname()[1]}", workspace=workspace)
    assert run["audit"]["network"]["state"] == "none"
