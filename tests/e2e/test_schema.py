"""schema/openrpc.json and docs/protocol.md against the real daemon. The harness checks every result as it comes."""

import json
import re

import fastjsonschema
import pytest

from harness import REPO, RpcError

DOCUMENT = json.loads((REPO / "schema/openrpc.json").read_text())
METHODS = {method["name"]: method for method in DOCUMENT["methods"]}
MANUAL = (REPO / "docs/protocol.md").read_text()


def validate(schema, value):
    fastjsonschema.validate({"allOf": [schema], "components": DOCUMENT["components"]}, value, use_default=False)


def test_the_daemon_serves_the_document(box):
    assert box.call("rpc.discover") == DOCUMENT
    assert box.call("daemon.info")["version"] == DOCUMENT["info"]["version"]


@pytest.mark.parametrize("name", METHODS)
def test_the_daemon_knows_exactly_the_documented_params(box, name):
    """The daemon names the first key that it does not know, and its hint lists those that it does."""
    params = {param["name"]: None for param in METHODS[name]["params"]}
    if "workspace" in params:
        params["workspace"] = box.workspace
    with pytest.raises(RpcError) as refusal:
        box.call(name, **params, undocumented=1)
    assert refusal.value.code == -32602
    assert '"undocumented"' in refusal.value.message
    taken = refusal.value.data["hint"].partition(" takes ")[2]
    # The daemon itself adds search_path, for its worker.
    assert set(taken.split(", ")) - {"no keys", "search_path"} <= params.keys()


def test_a_resolved_policy_is_a_policy(box):
    resolved = box.call("policy.resolve", policy={"masks": [{"pattern": "*.key"}], "limits": {"processes": 9}})
    validate({"$ref": "#/components/schemas/Policy"}, resolved["policy"])


def test_notifications_and_errors_are_as_documented(box):
    connection = box.connect()
    where = {"source": box.source, "name": "default", "inherit_env": box.env, "stream": True}
    connection.call("execute", command=r"printf '\377'; touch a", mode="copy", progress=True, **where)
    connection.call("workspace.apply", workspace=box.workspace, progress=True)
    request = connection.send("execute", command="true", escalate="a test", **where)
    pending = connection.notification("approval.pending")
    box.call("approval.decide", approval=pending["approval"], allow=False)
    with pytest.raises(RpcError) as denial:
        connection.result(request)
    error = {"code": denial.value.code, "message": denial.value.message, "data": denial.value.data}
    validate({"$ref": "#/components/schemas/Error"}, error)

    described = {entry["name"]: entry["params"] for entry in DOCUMENT["x-notifications"]}
    seen = [*connection.notifications, {"method": "approval.pending", "params": pending}]
    assert {"run.started", "run.output"} <= {message["method"] for message in seen}
    for message in seen:
        params = described[message["method"]]
        shape = {
            "properties": {param["name"]: param["schema"] for param in params},
            "required": [param["name"] for param in params if param.get("required")],
            "additionalProperties": False,
        }
        validate(shape, message["params"])


def test_the_manual_names_every_method_and_notification():
    names = [*METHODS, *(entry["name"] for entry in DOCUMENT["x-notifications"])]
    assert [name for name in names if f"`{name}`" not in MANUAL] == []


def test_the_manuals_socat_example_runs_the_main_job(box):
    [example] = re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)
    assert "+hello" in box.host(f"set -euo pipefail\n{example}").stdout
    assert (box.source / "greeting.txt").read_text() == "hello\n"
