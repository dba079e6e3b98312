"""`execute` with `escalate` waits for a person, and then runs once, unconfined."""

import os

import pytest
from agent_tools import Shell, refusal

from harness import RpcError, wait_for


def pending(box):
    return [item for item in box.call("approval.list")["approvals"] if item["source"] == str(box.source)]


class Request:
    def __init__(self, box, command, reason="needs the host", **params):
        self.box = box
        self.connection = box.connect()
        params = {"workspace": box.workspace, "inherit_env": box.env, "escalate": reason, **params}
        self.request = self.connection.send("execute", command=command, stream=True, **params)
        self.id = self.connection.notification("approval.pending")["approval"]

    def result(self):
        return self.connection.result(self.request)

    def decide(self, allow):
        assert self.box.call("approval.decide", approval=self.id, allow=allow) == {"approval": self.id, "allow": allow}
        return self.result()


def test_approved_command_runs_once_unconfined_as_the_caller(each):
    each.write("sub/.env", "masked\n")
    script = f"id -u; pwd; cat .env; echo $API_TOKEN; echo once >>log; touch {each.scratch}/outside"
    request = Request(each, script, cwd="sub", inherit_env={**each.env, "API_TOKEN": "unfiltered"})
    [shown] = pending(each)
    assert (shown["approval"], shown["command"], shown["reason"]) == (request.id, script, "needs the host")
    assert shown["cwd"] == str(each.source / "sub")
    assert "API_TOKEN" in shown["env_names"] and "unfiltered" not in str(shown)
    assert not (each.source / "sub/log").exists()

    run = request.decide(True)
    assert run["stdout"] == f"{each.uid}\n{each.source}/sub\nmasked\nunfiltered\n"
    assert (each.source / "sub/log").read_text() == "once\n" and (each.scratch / "outside").exists()
    assert pending(each) == [] and refusal(each, "approval.decide", approval=request.id, allow=True).kind == "not_found"
    assert each.call("workspace.changes", workspace=each.workspace)["changes"] == []


def test_audit_records_request_and_decision(box):
    request = Request(box, "true")
    audit = box.call("run.get", run=request.decide(True)["run"])["audit"]
    record = audit["escalation"]
    assert (record["approval"], record["reason"], record["decision"]) == (request.id, "needs the host", "approved")
    assert record["requested_at"] <= record["decided_at"]
    assert not audit["full"] and {audit[name]["state"] for name in ("filesystem", "network", "environment")} == {"none"}
    assert box.call("audit.verify")["valid"]


def test_leaves_no_trace_in_a_shell(box):
    shell = Shell(box)
    shell.out("export OWN=shell")
    assert Request(box, "echo ${OWN-unset} >made; export LEAK=1; cd /").decide(True)["exit_code"] == 0
    assert shell.out("cat made; echo ${LEAK-unset} $OWN; pwd") == f"unset\nunset shell\n{box.source}\n"


def test_denial_is_an_error_and_is_recorded(box):
    with pytest.raises(RpcError) as raised:
        Request(box, "touch ran").decide(False)
    assert (raised.value.kind, raised.value.data["decision"]) == ("policy_denied", "denied")
    assert not (box.source / "ran").exists()
    record = box.call("run.get", run=raised.value.data["run"])
    assert (record["command"], record["audit"]["escalation"]["decision"]) == ("touch ran", "denied")


def test_request_expires(own_box):
    box = own_box(config="[daemon]\napproval_timeout = 100ms\n")
    request = Request(box, "touch ran")
    with pytest.raises(RpcError) as raised:
        request.result()
    assert (raised.value.kind, raised.value.data["decision"]) == ("policy_denied", "expired")
    assert refusal(box, "approval.decide", approval=request.id, allow=True).kind == "not_found"
    assert not (box.source / "ran").exists()


def test_request_goes_with_its_client(box):
    request = Request(box, "touch ran")
    request.connection.close()
    wait_for(lambda: not pending(box))
    assert refusal(box, "approval.decide", approval=request.id, allow=True).kind == "not_found"
    assert not (box.source / "ran").exists()


def test_waiting_request_blocks_nothing(box):
    request = Request(box, "cat file")
    box.run("echo applied >file")
    box.call("workspace.apply", workspace=box.workspace)
    assert request.decide(True)["stdout"] == "applied\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")
def test_another_user_can_neither_see_nor_decide(box):
    request, other = Request(box, "true"), box.sibling(1)
    assert other.call("approval.list")["approvals"] == []
    assert refusal(other, "approval.decide", approval=request.id, allow=True).kind == "not_found"
    assert request.decide(True)["exit_code"] == 0


def test_administrator_can_switch_escalation_and_host_off(own_box):
    box = own_box(config="[daemon]\nescalation = no\nbackends = native\n")
    error = refusal(box, "execute", source=box.source, command="touch ran", escalate="please")
    assert error.kind == "policy_denied" and "administrator" in error.message
    error = refusal(box, "execute", source=box.source, command="touch ran", backend="host", policy="none")
    assert error.kind in ("policy_denied", "unavailable")
    assert not (box.source / "ran").exists() and box.run("true")["exit_code"] == 0


def test_reason_is_required(box):
    assert "escalate" in refusal(box, "execute", source=box.source, command="true", escalate="").message


def test_sbxctl_shows_the_exact_request_and_decides(box):
    request = Request(box, "echo approved # \x1b[2K", reason="see the\rhost")
    shown = box.sbxctl("approve", check=False)
    text = shown.stdout + shown.stderr
    assert all(part in text for part in (request.id, "echo approved # ", str(box.source), "see the"))
    assert "\x1b" not in text and len(pending(box)) == 1
    box.sbxctl("approve", request.id)
    assert request.result()["stdout"] == "approved\n"

    request = Request(box, "true")
    box.sbxctl("deny", request.id)
    with pytest.raises(RpcError, match="denied"):
        request.result()
