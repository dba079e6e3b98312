"""Limits and heavy clients leave a way on: a full workspace can be cleaned, and nobody waits for another's excess."""

import contextlib
import json
import os
import random
import threading
import time
from pathlib import Path

import pytest

from harness import RpcError, wait_for
from harness.observe import descendants
from harness.pairs import skip_unless_available

MIB = 1 << 20
LIMIT = {"limits": {"layer_bytes": 4 * MIB}}
# Bounded, and slow enough for a sample to catch it.
GROW = "for i in $(seq 200); do head -c 1M /dev/zero >>{}; sleep 0.02; done"


def create(box, policy=None, backend="native", mode="overlay", name="default"):
    skip_unless_available(box, backend, mode)
    extra = {"policy": policy} if policy else {}
    made = box.call(
        "workspace.create", source=box.source, name=name, backend=backend, mode=mode, inherit_env=box.env, **extra
    )
    return made["workspace"]


def ending(run):
    return run["status"], run["limit"]


def processor_seconds(box):
    """What the daemon and all beneath it have used, by the scheduler's own count."""
    total = 0
    for pid in [box.daemon.pid, *descendants(box.daemon.pid)]:
        with contextlib.suppress(OSError):
            total += sum(int(file.read_text().split()[0]) for file in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return total / 1e9


def processor_share(box, seconds):
    before = processor_seconds(box)
    time.sleep(seconds)
    return (processor_seconds(box) - before) / seconds


@pytest.mark.parametrize("place", ["/tmp", "$HOME"])
@pytest.mark.parametrize(("backend", "mode"), [("native", "overlay"), ("native", "tmpfs"), ("bwrap", "copy")])
def test_a_full_workspace_is_reviewed_cleaned_and_applied(box, backend, mode, place):
    workspace = create(box, LIMIT, backend, mode)
    filled = box.sbxctl("run", "--", "sh", "-c", f"echo work >file; head -c 9M /dev/zero >{place}/big", check=False)
    assert filled.returncode != 0
    assert "layer_bytes" in filled.stderr
    assert f"sbxctl run -w {workspace} -- rm" in filled.stderr

    assert "file" in box.sbxctl("status").stdout
    assert "+work" in box.sbxctl("diff").stdout
    assert "big" in box.sbxctl("run", "--", "sh", "-c", f"sleep 0.3; ls {place}").stdout
    assert ending(box.run(f"head -c 2M /dev/zero >{place}/more")) == ("limit_exceeded", "layer_bytes")
    box.call("file.remove", workspace=workspace, path=box.run(f"printf %s {place}/more")["stdout"])
    box.sbxctl("run", "--", "sh", "-c", f"sleep 0.3; rm {place}/big")
    assert ending(box.run("head -c 1M /dev/zero >/tmp/fits")) == ("exited", None)
    box.sbxctl("apply")
    assert (box.source / "file").read_text() == "work\n"


@pytest.mark.parametrize("fill", ["head -c 9M /dev/zero >/tmp/big", "cd /tmp; seq 9000 | xargs touch"])
@pytest.mark.parametrize("mode", ["overlay", "tmpfs"])
def test_a_workspace_that_is_still_full_is_applied_and_discarded(box, mode, fill):
    box.write("old", "old\n")
    create(box, LIMIT, mode=mode)
    box.run(f"echo one >one; echo two >two; echo three >three; rm old; {fill}")
    box.sbxctl("discard", "three")
    box.sbxctl("apply", "one")
    box.sbxctl("apply")
    assert sorted(os.listdir(box.source)) == ["one", "two"]
    box.sbxctl("run", "--", "sh", "-c", "rm -rf /tmp/*")
    box.sbxctl("discard")


def test_a_full_workspace_without_changes_is_listed_and_discarded(box):
    workspace = create(box, LIMIT)
    box.run("head -c 9M /dev/zero >/tmp/big")
    assert workspace in box.sbxctl("ls").stdout
    for verb in ("status", "diff", "apply", "discard"):
        box.sbxctl(verb)
    with pytest.raises(RpcError, match="not_found"):
        box.call("workspace.get", workspace=workspace)


def test_a_store_in_memory_without_a_free_inode_is_cleaned(box):
    create(box, LIMIT, mode="tmpfs")
    assert ending(box.run("echo work >file; cd /tmp; seq 9000 | xargs touch")) == ("limit_exceeded", "layer_bytes")
    assert "+work" in box.sbxctl("diff").stdout
    box.sbxctl("run", "--", "sh", "-c", "rm /tmp/*")
    assert ending(box.run("touch /tmp/again")) == ("exited", None)


def test_a_run_that_grows_a_full_workspace_is_stopped(box):
    workspace = create(box, LIMIT)
    box.run("head -c 9M /dev/zero >/tmp/big")
    assert ending(box.run(GROW.format("/tmp/more"))) == ("limit_exceeded", "layer_bytes")
    assert box.call("file.stat", workspace=workspace, path="/tmp/more")["size"] < 100 * MIB
    with pytest.raises(RpcError, match="layer_bytes"):
        box.call("file.write", workspace=workspace, path="/tmp/text", content="x")
    box.call("file.write", workspace=workspace, path="/tmp/big", content="")


def test_a_user_over_the_quota_cleans_up_and_cannot_grow(own_box):
    box = own_box(config="[quota]\ndisk = 8M\n")
    server = box.run("sleep 600", workspace=create(box, name="quiet"), detach=True)["run"]
    box.run("echo work >file; head -c 12M /dev/zero >/tmp/big")
    assert ending(box.run(GROW.format("/tmp/more"))) == ("limit_exceeded", "disk_bytes")
    assert ending(box.run("head -c 2M /dev/zero >/tmp/short")) == ("limit_exceeded", "disk_bytes")
    with pytest.raises(RpcError, match="quota") as refusal:
        box.run("true", name="new")
    assert "sbxctl run" in refusal.value.data["hint"]

    assert "+work" in box.sbxctl("diff").stdout
    box.sbxctl("run", "--", "sh", "-c", "sleep 0.3; rm /tmp/*")
    assert ending(box.run("true", name="new")) == ("exited", None)
    assert box.call("run.get", run=server)["status"] == "running"


def test_a_workspace_is_cleaned_inside_the_disk_reserve(own_box):
    box = own_box()
    box.run("head -c 9M /dev/zero >/tmp/big")
    disk = os.statvfs(box.daemon.state_dir)
    box.daemon.config_file.write_text(f"[daemon]\ndisk_reserve = {disk.f_bavail * disk.f_frsize * 3 // 2}\n")
    box.daemon.restart()
    with pytest.raises(RpcError, match="too full"):
        box.run("true", name="new")
    assert ending(box.run(GROW.format("/tmp/more"))) == ("limit_exceeded", "disk_reserve")
    assert ending(box.run("sleep 0.3; rm /tmp/*")) == ("exited", None)


def test_a_shell_outlives_its_command_over_the_limit_but_not_its_background_job(box):
    workspace = create(box, LIMIT)
    shell = box.call("shell.open", workspace=workspace, inherit_env=box.env)["shell"]
    assert box.call("shell.exec", shell=shell, command="kept=yes; " + GROW.format("/tmp/big"))["limit"] == "layer_bytes"
    cleaned = box.call("shell.exec", shell=shell, command="sleep 0.3; rm /tmp/big; echo $kept")
    assert (cleaned["status"], cleaned["stdout"]) == ("exited", "yes\n")

    box.call("shell.exec", shell=shell, command=f"(sleep 0.5; {GROW.format('/tmp/big')}) &")
    wait_for(lambda: f"background jobs of {workspace}" in box.daemon.log())
    after = box.call("shell.exec", shell=shell, command="sleep 0.2; stat -c %s /tmp/big")
    assert int(after["stdout"]) < 100 * MIB
    assert any("layer_bytes" in warning for warning in after["warnings"])


def test_what_a_run_leaves_in_the_background_is_held_to_the_limits(box):
    made = box.call("workspace.create", source=box.source, shared_processes=True, policy=LIMIT, inherit_env=box.env)
    workspace = made["workspace"]
    left = box.run(f"(sleep 0.5; {GROW.format('/tmp/big')}) & echo started", workspace=workspace)
    assert ending(left) == ("exited", None)
    wait_for(lambda: f"background jobs of {workspace}" in box.daemon.log())
    wait_for(lambda: not box.call("workspace.get", workspace=workspace)["processes"])
    assert box.call("file.stat", workspace=workspace, path="/tmp/big")["size"] < 100 * MIB
    filled = box.run("rm /tmp/big; sleep 600 & head -c 9M /dev/zero >/dev/shm/big", workspace=workspace)
    assert ending(filled) == ("limit_exceeded", "layer_bytes")
    box.call("workspace.stop", workspace=workspace)


@pytest.mark.parametrize(
    ("config", "limits", "share"),
    [
        ("", {}, 0.0005),
        ("[quota]\ndisk = 64M\n", {"layer_bytes": 32 * MIB}, 0.005),
        ("", {"processes": 100, "cpu_ms": 60000}, 0.002),
    ],
    ids=["unlimited", "disk", "processes"],
)
def test_an_idle_run_costs_no_processor_time(own_box, config, limits, share):
    box = own_box(config=config)
    create(box, {"limits": limits})
    box.run("cd /tmp; seq 5000 | xargs touch")
    box.run("sleep 600", detach=True)
    wait_for(lambda: 0 <= processor_share(box, 2) < share, timeout=30)


def test_a_writer_that_wakes_from_idleness_is_stopped(box):
    workspace = create(box, LIMIT)
    assert ending(box.run("sleep 3; " + GROW.format("/tmp/big"))) == ("limit_exceeded", "layer_bytes")
    assert box.call("file.stat", workspace=workspace, path="/tmp/big")["size"] < 25 * MIB


CONFINED = pytest.mark.parametrize(("backend", "mode"), [("native", "overlay"), ("bwrap", "copy")])


@CONFINED
@pytest.mark.parametrize("place", ["/dev/shm", "/run"])
def test_files_in_memory_count_towards_a_limit(each, backend, mode, place):
    create(each, LIMIT, backend, mode)
    assert ending(each.run(f"head -c 3M /dev/zero >{place}/fits")) == ("exited", None)
    run = each.run(f"head -c 64M /dev/zero >{place}/big; stat -c %s {place}/big")
    assert int(run["stdout"]) <= 4 * MIB
    assert ending(run) == ("limit_exceeded", "layer_bytes")
    run = each.run(f"cd {place}; seq 20000 | xargs touch 2>/dev/null; ls | wc -l")
    assert int(run["stdout"]) < 10000
    assert ending(run) == ("limit_exceeded", "layer_bytes")


@CONFINED
def test_every_writable_place_in_memory_has_a_bound(box, backend, mode):
    script = """awk '$3 == "tmpfs" && $4 ~ /^rw/ {print $2}' /proc/mounts |
                xargs stat -f -c '%T %b %S' | sed -n 's/^tmpfs //p'"""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for name, limits, most in [("free", {}, memory // 4 + 4096), ("bound", {"memory_bytes": 64 * MIB}, 64 * MIB)]:
        lines = box.run(script, workspace=create(box, {"limits": limits}, backend, mode, name))["stdout"].splitlines()
        sizes = [int(blocks) * int(size) for blocks, size in map(str.split, lines)]
        assert most - 8192 <= max(sizes) <= most


@CONFINED
def test_a_full_dev_shm_leaves_the_shell_working(box, backend, mode):
    workspace = create(box, LIMIT, backend, mode)
    shell = box.call("shell.open", workspace=workspace, inherit_env=box.env)["shell"]
    fill = "kept=yes; sleep 600 & head -c 9M /dev/zero >/dev/shm/big; (cd /dev/shm; seq 9000 | xargs touch 2>&-)"
    assert box.call("shell.exec", shell=shell, command=fill)["limit"] == "layer_bytes"
    after = box.call("shell.exec", shell=shell, command="cat; echo $kept", stdin="in\n")
    assert (after["status"], after["stdout"], after["restarted"]) == ("exited", "in\nyes\n", False)
    assert ending(box.run("true")) == ("exited", None)
    assert box.call("shell.exec", shell=shell, command="rm /dev/shm/*; echo x >/dev/shm/x")["exit_code"] == 0


def test_a_long_diff_holds_up_nobody_and_ends_with_its_client(own_box):
    box = own_box()
    chance = random.Random(1)
    for name in ("text", "other"):
        box.write(name, "".join(f"{chance.randrange(3000)}\n" for _ in range(3_000_000)))
    box.run("cp other text; echo small >z")
    client = box.connect()
    client.send("workspace.diff", workspace=box.workspace)
    wait_for(lambda: processor_share(box, 0.5) > 0.1)

    assert box.run("echo more >z")["exit_code"] == 0
    assert box.call("workspace.changes", workspace=box.workspace)["summary"]["total"] == 2
    assert processor_share(box, 0.5) > 0.05, "the calls waited for the diff, or it was over too soon to show anything"
    client.close()
    wait_for(lambda: 0 <= processor_share(box, 0.3) < 0.02, timeout=3)


def test_the_diff_of_a_large_file_is_one_that_git_applies(box):
    box.write("text", "".join(f"line {number}\n" for number in range(200_000)))
    box.run("sed -i '0~1000s/line/changed/' text; head -c 1M /dev/urandom >binary")
    expected = box.run("cksum text binary")["stdout"]
    box.host("git apply", input=box.call("workspace.diff", workspace=box.workspace)["patch"])
    assert box.host("cksum text binary").stdout == expected


@pytest.mark.parametrize("manner", ["reads its replies", "reads nothing", "sends a batch", "has many connections"])
def test_a_flood_of_reads_starves_no_other_client(own_box, manner):
    box = own_box(config="[quota]\nbuffered = 64M\n")
    content = "x" * (4 * MIB)
    box.write("big", content)
    workspace = box.workspace
    read = {"jsonrpc": "2.0", "id": "flood", "method": "file.read", "params": {"workspace": workspace, "path": "big"}}
    flooders = [box.connect() for _ in range(6 if manner == "has many connections" else 1)]
    for flooder in flooders:
        flooder.send_raw(
            json.dumps([read] * 1000) + "\n" if manner == "sends a batch" else f"{json.dumps(read)}\n" * 1000
        )

    drained = 0

    def drain():
        nonlocal drained
        with contextlib.suppress(OSError):
            while received := flooders[0].socket.recv(MIB):
                drained += len(received)

    if manner == "reads its replies":
        threading.Thread(target=drain, daemon=True).start()
    neighbour = box.sibling(other_user=1 if os.geteuid() == 0 else 0)
    time.sleep(1)
    for _ in range(3):
        assert box.call("file.read", workspace=workspace, path="big")["content"] == content
        assert len(box.run("head -c 900000 big")["stdout"]) == 900000
        assert neighbour.run("true")["exit_code"] == 0
    # The flood's own progress is the clock, which a busy machine slows alike.
    assert drained < 500 * len(content), "the others were served only when the flood was nearly over"


def test_connections_that_have_used_up_the_memory_quota_leave_a_light_one_its_replies(own_box):
    box = own_box(config="[quota]\nbuffered = 16M\n")
    box.write("big", "x" * (4 * MIB))
    for _ in range(5):
        stalled = box.connect()
        stalled.send("file.read", workspace=box.workspace, path="big")
        stalled.socket.recv(1)
    assert len(box.call("file.read", workspace=box.workspace, path="big")["content"]) == 4 * MIB
    box.call("file.write", workspace=box.workspace, path="copy", content="y" * MIB)


def test_a_create_that_is_refused_for_its_environment_leaves_no_workspace(own_box):
    box = own_box(config="[quota]\nbuffered = 1M\n")
    made = []
    with pytest.raises(RpcError, match="one more environment"):
        for _ in range(20):
            created = box.call("workspace.create", source=str(box.source), inherit_env={"LARGE": "x" * 100_000})
            made.append(created["workspace"])
    assert made
    assert [listed["workspace"] for listed in box.call("workspace.list")["workspaces"]] == made


def test_a_client_that_reads_late_gets_every_reply(own_box):
    box = own_box(config="[quota]\nbuffered = 32M\n")
    box.write("big", "x" * (4 * MIB))
    client = box.connect()
    requests = [client.send("file.read", workspace=box.workspace, path="big") for _ in range(30)]
    time.sleep(1)
    assert [len(client.result(request)["content"]) for request in requests] == [4 * MIB] * 30


@CONFINED
@pytest.mark.parametrize("granted", ["/", "/dev"])
def test_a_wide_grant_leaves_dev_shm_bounded_and_the_shell_working(box, backend, mode, granted):
    workspace = create(box, {**LIMIT, "filesystem": {"read": [granted]}}, backend, mode)
    shell = box.call("shell.open", workspace=workspace, inherit_env=box.env)["shell"]
    blocks, size = box.call("shell.exec", shell=shell, command="stat -f -c '%b %S' /dev/shm")["stdout"].split()
    assert int(blocks) * int(size) == 4 * MIB
