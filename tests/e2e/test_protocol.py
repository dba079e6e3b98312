"""JSON-RPC on the socket: framing, batches, concurrency, bytes, and bad input."""

import base64
import json
import socket

import pytest

from harness import REPO, RpcError, wait_for

MIB = 1 << 20


def request(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def exchange(connection, line):
    connection.send_raw(line if isinstance(line, bytes) else json.dumps(line).encode())
    connection.send_raw(b"\n")
    return connection.receive()


def exact(result, key):
    return base64.b64decode(result[f"{key}_base64"]) if f"{key}_base64" in result else result[key].encode()


def test_discover_gives_the_published_document(box):
    assert box.call("rpc.discover") == json.loads((REPO / "schema/openrpc.json").read_text())


def test_info_lists_every_backend_and_mode_with_a_reason_when_missing(each):
    info = each.call("daemon.info")
    backends = {entry["name"]: entry for entry in info["backends"]}
    assert set(backends) == {"native", "bwrap", "landlock", "container", "host", "macos", "windows"}
    assert {entry["name"] for entry in info["modes"]} == {"overlay", "tmpfs", "copy", "worktree", "direct"}
    assert backends["native"]["available"]
    assert not backends["macos"]["available"]
    assert all(entry["available"] or entry["reason"] for entry in info["backends"] + info["modes"])


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        (b"{", -32700, "the text ends"),
        (b"{'jsonrpc': '2.0'}", -32700, "double quotes"),
        (b'{"jsonrpc":"2.0","id":NaN,"method":"daemon.info"}', -32700, "column 23"),
        (b'{"jsonrpc":"2.0","id":1,"id":2,"method":"daemon.info"}', -32700, 'duplicate key "id"'),
        (b'{"jsonrpc":"2.0","id":1,"\\u0069d":2,"method":"daemon.info"}', -32700, 'duplicate key "id"'),
        (b'{"jsonrpc":"2.0","id":1,"method\\u0000x":"daemon.info"}', -32700, "NUL"),
        (b'{"jsonrpc":"2.0","id":"\xc0\x80","method":"daemon.info"}', -32700, "UTF-8"),
        (b'{"jsonrpc":"2.0","id":1,"method":"daemon.info"} {}', -32700, "more text"),
        (b"\x00\x01\x02", -32700, "expected a value"),
        (b"42", -32600, "object"),
        (b"[]", -32600, "at least one"),
        (b'{"id":1,"method":"daemon.info"}', -32600, "jsonrpc"),
        (b'{"jsonrpc":"2.0","id":{},"method":"daemon.info"}', -32600, "id must be"),
        (b'{"jsonrpc":"2.0","id":1,"method":"daemon.info\\u0000"}', -32600, "method"),
        (b'{"jsonrpc":"2.0","id":1,"method":"daemon.info","parms":{}}', -32600, "parms"),
        (b'{"jsonrpc":"2.0","id":1,"method":"daemon.inf"}', -32601, "daemon.inf"),
        (b'{"jsonrpc":"2.0","id":1,"method":"execute","params":[["true"]]}', -32602, "named"),
        (b"[" * 33 + b"]" * 33, -32000, "32 levels"),
    ],
)
def test_a_bad_line_names_its_fault_and_the_connection_lives_on(box, line, code, cause):
    connection = box.connect()
    error = exchange(connection, line)["error"]
    assert error["code"] == code
    assert cause in error["message"]
    assert error["data"]["hint"]
    assert connection.call("daemon.info")["protocol"] == 1


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"argv": ["true"], "timeout": 5}, '"timeout"'),
        ({"argv": ["true"], "policy": {"netwrok": {}}}, "netwrok"),
        ({"argv": "true"}, "params.argv"),
        ({"argv": []}, "params.argv"),
        ({"argv": ["true", 1]}, "params.argv"),
        ({"argv": ["tr\0ue"]}, "NUL"),
        ({}, "params.command"),
        ({"argv": ["true"], "command": "true"}, "exactly one"),
        ({"argv": ["true"], "timeout_ms": "5"}, "params.timeout_ms"),
        ({"argv": ["true"], "timeout_ms": -1}, "params.timeout_ms"),
        ({"argv": ["true"], "timeout_ms": 1.5}, "params.timeout_ms"),
        ({"argv": ["true"], "timeout_ms": 10**30}, "params.timeout_ms"),
        ({"argv": ["true"], "stream": 1}, "params.stream"),
        ({"argv": ["true"], "mode": "overlayfs"}, "overlayfs"),
        ({"argv": ["true"], "env": {"A=B": "c"}}, "params.env"),
        ({"argv": ["true"], "stdin_base64": "a b"}, "base64"),
        ({"argv": ["true"], "tty": {"rows": 0}}, "params.tty.rows"),
        ({"argv": ["true"], "name": "a\nb"}, "params.name"),
        ({"command": "echo 'open", "shell": False}, "quot"),
    ],
)
def test_a_bad_param_is_named_and_nothing_is_made(box, params, cause):
    with pytest.raises(RpcError) as refusal:
        box.call("execute", source=box.source, **params)
    assert refusal.value.code == -32602
    assert cause in refusal.value.message
    assert box.call("workspace.list", source=box.source)["workspaces"] == []


def test_a_line_at_the_limit_is_served_and_one_over_it_is_refused(box):
    connection = box.connect()
    line = json.dumps(request("daemon.info")).encode()
    assert "result" in exchange(connection, line.ljust(16 * MIB))
    error = exchange(connection, line.ljust(16 * MIB + 1))["error"]
    assert error["data"]["kind"] == "limit_exceeded"
    assert "16 MiB" in error["message"]
    assert connection.call("daemon.info")["protocol"] == 1


def test_a_batch_answers_requests_and_mistakes_but_not_notifications(box):
    notification = {"jsonrpc": "2.0", "method": "daemon.info"}
    connection = box.connect()
    connection.send_raw(json.dumps([notification, notification]) + "\n")
    replies = exchange(connection, [request("daemon.info", "a"), notification, 7, request("nothing", "b")])
    outcomes = {reply["id"]: reply.get("error", {}).get("code") for reply in replies}
    assert outcomes == {"a": None, None: -32600, "b": -32601}


def test_requests_on_one_connection_run_concurrently(box):
    connection = box.connect()
    waiting = connection.send("execute", source=box.source, argv=["cat"], open_stdin=True, stream=True)
    run = connection.notification("run.started")
    assert run["request"] == waiting
    assert connection.call("execute", source=box.source, argv=["echo", "second"])["stdout"] == "second\n"
    connection.call("run.input", run=run["run"], data="first", eof=True)
    assert connection.result(waiting)["stdout"] == "first"


def test_a_client_that_closes_only_its_write_side_gets_its_reply(box):
    connection = box.connect()
    connection.send_raw(json.dumps(request("execute", source=str(box.source), command="sleep 0.2; echo late")))
    connection.socket.shutdown(socket.SHUT_WR)
    assert connection.receive()["result"]["stdout"] == "late\n"
    with pytest.raises(EOFError):
        connection.receive()


def test_bytes_are_exact_in_input_output_arguments_and_paths(each):
    data = bytes(range(256)) * 3
    name = b"latin\xe9"
    run = each.run(
        argv_base64=[base64.b64encode(word).decode() for word in (b"tee", name)],
        stdin_base64=base64.b64encode(data).decode(),
    )
    assert exact(run, "stdout") == data
    assert "\ufffd" in run["stdout"]
    assert [exact(change, "path") for change in run["changes"]] == [name]
    assert exact(each.call("run.get", run=run["run"]), "stdout") == data


def test_a_stream_is_uncapped_complete_and_never_splits_a_character(box):
    connection = box.connect()
    script = "printf '\\303'; sleep 0.1; printf '\\251'; yes żółć | head -n 200000; printf '\\342' >&2"
    run = connection.call("execute", source=box.source, command=script, stream=True, max_output_bytes=1001)
    pieces = [message["params"] for message in connection.notifications if message["method"] == "run.output"]
    assert "".join(piece["data"] for piece in pieces if piece["stream"] == "stdout") == "é" + "żółć\n" * 200000
    assert [exact(piece, "data") for piece in pieces if piece["stream"] == "stderr"] == [b"\xe2"]
    assert run["stdout_truncated"]
    assert "stdout_base64" not in run


def test_raw_output_carries_the_bytes_after_each_notification(box):
    data = bytes(range(256)) * 4096
    box.write("data", data)
    connection = box.connect()
    connection.send("execute", source=box.source, argv=["cat", "data"], stream=True, raw_output=True)
    received = b""
    while "result" not in (message := connection.receive()):
        if message["method"] == "run.output":
            received += connection.read_exactly(message["params"]["bytes"])
    assert received == data


def test_a_client_that_does_not_read_slows_its_command_and_nobody_else(own_box):
    box = own_box()
    stalled = box.connect()
    stalled.send("execute", source=box.source, argv=["yes"], stream=True)
    run = stalled.notification("run.started")["run"]

    def written():
        box.call("execute", source=box.source, argv=["sleep", "0.1"])
        return box.call("run.get", run=run)["stdout_bytes"]

    wait_for(lambda: 0 < written() == written())
    assert written() < 16 * MIB
    if not box.daemon.site.sanitized:
        assert box.daemon.resident_kib(box.caller, "VmHWM") < 48 * 1024
    stalled.send("run.cancel", run=run)
    assert box.call("run.wait", run=run)["status"] == "cancelled"


@pytest.mark.parametrize(
    "value",
    ['"\\u0000"', '"\\ud83d\\ude00"', "-0.0", "1E400", "123e-10000000", "[[],{}]", '{"":null}', "18446744073709551615"],
)
def test_metadata_comes_back_as_it_was_sent(box, value):
    line = json.dumps(request("execute", source=str(box.source), argv=["true"], metadata={"v": "@"}))
    run = exchange(box.connect(), line.replace('"@"', value).encode())["result"]
    assert run["metadata"] == {"v": json.loads(value)}
    assert box.call("run.get", run=run["run"])["metadata"] == run["metadata"]
