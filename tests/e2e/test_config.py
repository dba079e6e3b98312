"""sandboxd.conf in force. tests/unit/config has the syntax."""

import os
import signal

import pytest

from harness import RpcError, wait_for


def refusal(box, **params):
    with pytest.raises(RpcError) as caught:
        box.run("true", **params)
    return caught.value


def test_a_mistake_stops_the_start_and_names_its_line(own_box):
    daemon = own_box(config="[quota]\nruns = 4\nconections = 8\n", start=False).daemon
    assert daemon.spawn().wait() not in (0, 75)
    assert f"{daemon.config_file}: line 3: unknown key 'conections'" in daemon.log()
    assert not daemon.socket.exists()


def test_a_named_file_that_is_missing_stops_the_start(own_box):
    daemon = own_box(start=False).daemon
    daemon.config_file.unlink()
    assert daemon.spawn().wait() != 0
    assert f"{daemon.config_file}: No such file" in daemon.log()


def test_source_roots_hold_in_a_file_saved_on_windows(own_box):
    box = own_box(start=False)
    box.host("mkdir -p 'our projects/a' 'our projects-not' && ln -s 'our projects' alias")
    box.host("ln -s '../our projects-not' alias/escape")
    box.daemon.config_file.write_bytes(f'\ufeff[daemon]\r\nsource_roots = "{box.source}/alias/"\r\n'.encode())
    box.daemon.start()

    assert box.run("true", source=box.source / "our projects/a")["exit_code"] == 0
    for outside in ["our projects-not", "our projects/escape", "our projects/../our projects-not", "."]:
        assert refusal(box, source=f"{box.source}/{outside}").kind in ("policy_denied", "permission_denied")


def test_backends_and_escalation_can_be_taken_away(own_box, box):
    unconfined = {"backend": "host", "policy": "none", "name": None}
    assert box.run("true", **unconfined)["audit"]["backend"] == "host"

    strict = own_box(config="[daemon]\nbackends = native\nescalation = no\n")
    assert refusal(strict, **unconfined).kind in ("unavailable", "policy_denied")
    assert refusal(strict, escalate="to install a tool").kind == "policy_denied"
    assert strict.run("true", policy="none")["audit"]["backend"] == "native"


def test_a_policy_cannot_loosen_the_ceiling(own_box, box):
    loose = {"unmask": ["*.ledger"]}
    box.write("books.ledger", "secret")
    assert box.run("cat books.ledger", policy=loose)["stdout"] == "secret"

    bounded = own_box(config="[ceiling]\nnetwork.mode = none\nmasks.hide = *.ledger\nlimits.processes = 500\n")
    bounded.write("books.ledger", "secret")
    assert bounded.run("cat books.ledger", policy=loose)["stdout"] == ""
    assert bounded.call("policy.resolve", policy={})["limits"]["processes"] == 500
    for policy in [{"network": {"mode": "host"}}, {"limits": {"processes": 501}}]:
        assert refusal(bounded, policy=policy).kind == "policy_denied"


def test_a_reloaded_ceiling_binds_workspaces_that_already_exist(own_box):
    box = own_box()
    box.write("books.ledger", "secret")
    workspace = box.run("true")["workspace"]
    assert box.run("cat books.ledger", workspace=workspace)["stdout"] == "secret"

    box.daemon.config_file.write_text("[ceiling]\nmasks.hide = *.ledger\n")
    os.kill(box.daemon.pid, signal.SIGHUP)
    wait_for(lambda: box.run("cat books.ledger", workspace=workspace)["stdout"] == "")

    box.daemon.config_file.write_text("[ceiling]\n\nmasks.hid = *.ledger\n")
    os.kill(box.daemon.pid, signal.SIGHUP)
    wait_for(lambda: "line 3: unknown key 'masks.hid'" in box.daemon.log())
    assert box.run("cat books.ledger", workspace=workspace)["stdout"] == ""
