"""The package's units under real systemd."""

import grp
import os
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from harness import RpcError, snapshot, wait_for
from harness.observe import is_running
from harness.service import systemctl


def test_the_first_client_starts_the_service(service, service_box):
    box = service_box()
    assert service.stop() == 0
    assert service.show("ActiveState") == "inactive"
    socket = service.socket.stat()
    assert (stat.S_IMODE(socket.st_mode), socket.st_gid) == (0o660, grp.getgrnam("sandboxd").gr_gid)

    del box.env["SANDBOXD_SOCKET"]
    assert box.sbxctl("run", "-q", "--", "id", "-un").stdout == "alice\n"
    assert service.show("ActiveState") == "active"
    assert box.call("daemon.info")["pid"] == service.pid
    assert len(box.call("run.list", source=box.source)["runs"]) == 1


def test_the_units_are_valid_and_the_sandbox_is_full_under_them(service_box):
    report = subprocess.run(["systemd-analyze", "verify", "--man=no", "sandboxd.service"], capture_output=True)
    assert (report.returncode, report.stderr) == (0, b"")
    audit = service_box().run("true")["audit"]
    assert (audit["backend"], audit["mode"], audit["full"]) == ("native", "overlay", True)


def test_only_the_group_may_connect(service_box):
    with pytest.raises(PermissionError):
        service_box("outsider").connect()
    assert service_box("bob").call("daemon.info")["privileged"]


def test_two_users_cannot_reach_each_other(service_box):
    alice, bob = service_box("alice"), service_box("bob")
    run = alice.run("echo private >note; id -un")
    assert (run["stdout"], bob.run("id -un")["stdout"]) == ("alice\n", "bob\n")

    for method, key in [("run.get", "run"), ("workspace.diff", "workspace"), ("workspace.discard", "workspace")]:
        with pytest.raises(RpcError) as refusal:
            bob.call(method, **{key: run[key]})
        assert refusal.value.kind == "not_found"
    with pytest.raises(RpcError) as refusal:
        bob.run("true", source=alice.source)
    assert refusal.value.kind == "permission_denied"

    alice.call("workspace.apply", workspace=run["workspace"])
    assert (alice.source / "note").stat().st_uid == alice.uid


def test_the_journal_has_a_line_a_run_with_no_secret_and_no_forgery(service, service_box):
    run = service_box().run("true\n<3>forged", env={"TOKEN": "not-for-the-log"})
    log = wait_for(lambda: run["run"] in (text := service.log()) and text)
    assert log.count(run["run"]) == 1
    assert "not-for-the-log" not in log
    assert not [line for line in log.splitlines() if line.removeprefix("<3>").startswith("forged")]


def test_reload_takes_a_good_configuration_and_survives_a_bad_one(service, service_box):
    box, pid, original = service_box(), service.pid, service.config_file.read_bytes()

    def allowed():
        try:
            return box.run("true", name=None)["exit_code"] == 0
        except RpcError:
            return False

    try:
        service.config_file.write_text("[daemon]\nsource_roots = /srv\n")
        service.reload()
        wait_for(lambda: not allowed())
        service.config_file.write_text("[daemon]\n\nsource_root = /\n")
        service.reload()
        wait_for(lambda: "line 3: unknown key 'source_root'" in service.log())
        assert not allowed()
    finally:
        service.config_file.write_bytes(original)
        service.reload()
    wait_for(allowed)
    assert service.pid == pid


def test_the_watchdog_is_fed(service):
    assert service.show("WatchdogUSec") == "1min"
    first = service.show("WatchdogTimestampMonotonic")
    wait_for(lambda: service.show("WatchdogTimestampMonotonic") != first, timeout=55)
    assert service.show("NRestarts") == "0"


def test_a_stop_ends_runs_and_keeps_their_changes(service, service_box):
    box = service_box()
    connection = box.connect()
    script = "echo kept >file; echo ready; sleep 1000"
    connection.send("execute", command=script, workspace=box.workspace, stream=True)
    run = connection.notification("run.output")["run"]
    helpers = service.children()

    assert service.stop() == 0
    assert service.show("Result") == "success"
    assert not any(map(is_running, helpers))
    service.start()
    assert box.call("run.get", run=run)["status"] == "cancelled"
    assert box.run("cat file")["stdout"] == "kept\n"


def test_systemd_restarts_a_killed_daemon(service, service_box):
    box, old = service_box(), service.pid
    box.run("echo kept >file")
    os.kill(old, signal.SIGKILL)
    wait_for(lambda: service.pid not in (0, old), timeout=60)
    assert box.run("cat file")["stdout"] == "kept\n"


def test_pending_changes_survive_an_upgrade_and_a_purge(service, service_box):
    package = Path("/job/sandboxd.deb")
    if not package.exists():
        pytest.skip("needs the package, which only a full ./dev vm builds")
    box, old = service_box(), service.pid
    box.write("gone", "old")
    box.run("rm gone; echo new >added")

    subprocess.run(["dpkg", "--install", package], check=True)
    assert service.pid not in (0, old)
    assert box.run("ls")["stdout"] == "added\n"

    subprocess.run(["dpkg", "--purge", "sandboxd"], check=True)
    assert not service.socket.exists()
    subprocess.run(["dpkg", "--install", package], check=True)
    box.sbxctl("apply")
    assert snapshot(box.source) == {b"added": ("file", 0o644, b"new\n")}


def test_a_user_outside_the_group_has_the_user_units(service_box):
    box = service_box("outsider")
    runtime = f"/run/user/{box.uid}"
    systemctl("start", f"user@{box.uid}.service")
    del box.env["SANDBOXD_SOCKET"]
    box.env["XDG_RUNTIME_DIR"] = runtime
    box.host("systemctl --user start sandboxd.socket")
    try:
        box.sbxctl("run", "--apply", "-c", "id -un >who")
        assert (box.source / "who").read_text() == "outsider\n"
        assert box.host("systemctl --user is-active sandboxd.service").stdout == "active\n"
    finally:
        systemctl("stop", f"user@{box.uid}.service")
