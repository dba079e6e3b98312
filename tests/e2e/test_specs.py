"""Where others' specifications bind us: Node's permission flags, HTTP's hop-by-hop headers, and MCP's envelope."""

import json
import os
import shutil
import socket
import threading
from pathlib import Path

import pytest
from test_mcp_wire import call, exchange, line
from test_proxy import allow, send_raw

NODE_PROBE = """
const fs = require("fs");
const server = require("http").createServer((_, response) => response.end("own"));
const attempts = [
    () => fs.writeFileSync("out", "x"),
    () => new Promise((done) => server.listen(0, "127.0.0.1", done)),
    () => fetch(`http://127.0.0.1:${server.address().port}`),
    () => fs.readFileSync("/etc/passwd"),
    () => require("child_process").execSync("true"),
];
(async () => {
    for (const attempt of attempts) try { await attempt(); console.log("ok"); } catch (e) { console.log(e.code); }
    process.exit();
})();
"""
NODES = {
    "system": shutil.which("node", path="/usr/local/bin:/usr/bin"),
    "new": os.environ.get("SANDBOXD_NEW_NODE"),
}


@pytest.mark.parametrize("which", NODES)
def test_node_permissions_mean_the_same_on_each_node(box, which):
    if not (node := NODES[which]):
        pytest.skip(f"there is no {which} Node; see SANDBOXD_NEW_NODE")
    box.write("probe.js", NODE_PROBE)
    policy = {"commands": {"node_permissions": True}, "filesystem": {"read": [str(Path(node).parents[1])]}}
    on_path = {**box.env, "PATH": f"{Path(node).parent}:{box.env['PATH']}"}
    expected = ["ok"] * 3 + ["ERR_ACCESS_DENIED"] * 2
    for request in (
        {"argv": [node, "probe.js"]},
        {"command": f"'{node}' probe.js"},
        {"argv": ["node", "probe.js"], "inherit_env": on_path},
        {"command": "true && node probe.js", "inherit_env": on_path},
    ):
        run = box.run(policy=policy, **request)
        assert run["stdout"].split() == expected, (request, run["stderr"])
    shell = box.call("shell.open", workspace=run["workspace"], inherit_env=on_path)["shell"]
    assert box.call("shell.exec", shell=shell, command="node probe.js")["stdout"].split() == expected
    box.call("shell.close", shell=shell)


def through_proxy(box, headers, response, body=""):
    """Returns what the server got, and what the client got."""
    received = bytearray()

    def serve():
        with listener.accept()[0] as connection:
            while not received.endswith(f"\r\n\r\n{body}".encode()) and (data := connection.recv(65536)):
                received.extend(data)
            connection.sendall(response.encode())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        answer = send_raw(box, f"PUT http://{address}/ HTTP/1.1\r\n{headers}\r\n{body}", allow(address))
    return received.decode().split("\r\n")[2:], answer.split("\r\n")


def test_headers_that_connection_names_are_dropped_both_ways(box):
    headers = (
        "X-One: 1\r\nConnection: close,x-ONE\r\nX-On: kept\r\nconnection:\t, X-Two ,TE\r\nx-two: 2\r\nTE: trailers\r\n"
    )
    early = f"HTTP/1.1 103 Early Hints\r\n{headers}\r\n"
    final = f"HTTP/1.1 200 OK\r\n{headers}X-One: folded\r\n over lines\r\n\r\n"
    sent, answer = through_proxy(box, headers, early + final)
    assert sent == ["X-On: kept", "Connection: close", "", ""]
    assert answer[:3] == ["HTTP/1.1 103 Early Hints", "X-On: kept", ""]
    assert answer[3:] == ["HTTP/1.1 200 OK", "X-On: kept", "Connection: close", "Proxy-Connection: close", "", ""]


def test_connection_cannot_take_away_what_frames_a_body(box):
    headers = "Connection: Content-Length, Host\r\nContent-Length: 4\r\n"
    chunked = "HTTP/1.1 200 OK\r\nConnection: transfer-encoding\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"
    sent, answer = through_proxy(box, headers, chunked, body="body")
    assert sent == ["Content-Length: 4", "Connection: close", "", "body"]
    assert "Transfer-Encoding: chunked" in answer


def test_an_upgrade_keeps_its_own_header_and_no_other_that_is_named(box):
    headers = "Connection: Upgrade, X-Hop\r\nUpgrade: websocket\r\nX-Hop: 1\r\n"
    sent, answer = through_proxy(box, headers, f"HTTP/1.1 101 Switching Protocols\r\n{headers}\r\n")
    assert sent == answer[1:] == ["Upgrade: websocket", "Connection: Upgrade", "", ""]


def test_an_offer_of_http2_goes_with_its_settings(box):
    headers = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
    assert through_proxy(box, headers, "HTTP/1.1 204 No Content\r\n\r\n")[0] == ["Connection: close", "", ""]


@pytest.mark.parametrize("bad_id", [None, 1.5, True, {}])
def test_mcp_refuses_an_id_that_is_no_string_or_integer(box, bad_id):
    replies = exchange(box, line(bad_id, "ping"), call(bad_id, "run", command="touch a"), line(0, "ping"))
    assert [("id" in reply, reply.get("error", {}).get("code")) for reply in replies] == [
        (False, -32600),
        (False, -32600),
        (True, None),
    ]
    assert box.call("workspace.changes", workspace=box.workspace)["changes"] == []


@pytest.mark.parametrize(("revision", "rest"), [("2025-06-18", {"id": None}), ("2025-11-25", {})])
def test_an_id_that_cannot_be_read_is_null_or_absent_as_the_revision_says(box, revision, rest):
    _, reply = exchange(box, line(1, "initialize", protocolVersion=revision), "{\n")
    assert reply.pop("error")["code"] == -32700
    assert reply == {"jsonrpc": "2.0", **rest}


def test_mcp_answers_no_response_and_no_notification(box):
    unanswered = [
        {"id": 1, "result": {}},
        {"id": None, "error": {"code": -32700, "message": "?"}},
        {"method": "notifications/initialized", "params": [1]},
        {"method": "no/such"},
    ]
    lines = [json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in unanswered]
    assert [reply["id"] for reply in exchange(box, *lines, line(2, "ping"))] == [2]


def test_malformed_params_are_errors_of_the_protocol(box):
    replies = exchange(box, line(1, "tools/list", cursor="x"), line(2, "tools/call", name="run", arguments="ls"))
    assert [reply["error"]["code"] for reply in replies] == [-32602, -32602]


def batch(*lines):
    return f"[{','.join(text.strip() for text in lines)}]\n"


def test_the_revision_with_batches_gets_them(box):
    note = '{"jsonrpc":"2.0","method":"notifications/initialized"}'
    cancel = '{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":5}}'
    work = batch(call(2, "run", command="sleep 0.1"), line(3, "ping"), note, call(4, "changes"), call(5, "diff"), "7")
    start = line(1, "initialize", protocolVersion="2025-03-26")
    replies = exchange(box, start, batch(note), work, batch(cancel), batch(), line(6, "ping"), call(7, "changes"))
    _, empty, ping, together, after = replies
    assert (empty["error"]["code"], ping["id"], after["id"]) == (-32600, 6, 7)
    assert [reply["id"] for reply in together] == [3, None, 2, 4]

    _, refused = exchange(box, line(1, "initialize", protocolVersion="2025-06-18"), batch(line(2, "ping")))
    assert refused["error"]["code"] == -32600


def tool_result(box, flags, tool, **arguments):
    return json.loads(box.sbxctl("mcp", *flags, input=call(1, tool, **arguments)).stdout)["result"]


def only_denial(result):
    """Both forms of the result say the same."""
    [block] = result["content"]
    [denial] = result["structuredContent"]["denials"]
    assert result["structuredContent"]["text"] == block["text"]
    assert all(part in block["text"] for part in (denial["target"], denial["reason"], denial["allow"] or ""))
    return denial


@pytest.mark.parametrize("background", [False, True])
def test_a_commands_denial_reaches_the_model_with_its_hint(box, background):
    command = "curl -s http://refused.test/"
    result = tool_result(box, ["--allow-net", "other.test"], "run", command=command, background=background)
    denial = only_denial(result)
    assert (denial["kind"], denial["allow"].startswith("--allow-net refused.test")) == ("host", True)


def test_many_denials_and_much_output_fit_a_result(box):
    command = "seq 20000; seq 20000 >&2; for n in $(seq 30); do curl -s http://h$n.test/; done"
    result = tool_result(box, ["--allow-net", "other.test"], "run", command=command)
    assert len(json.dumps(result, separators=(",", ":"))) < 49 << 10
    assert result["content"][0]["text"].endswith("[and 10 more refusals]\n[exit code 0]\n")


@pytest.mark.parametrize(
    ("tool", "arguments", "kind"),
    [("read_file", {}, "read"), ("write_file", {"content": "new"}, "write")],
)
def test_following_a_file_tools_hint_makes_it_work(box, tool, arguments, kind):
    path = str(box.write(box.scratch / "elsewhere/file", "old"))
    flags = ["--read", path] if kind == "write" else []
    result = tool_result(box, flags, tool, path=path, **arguments)
    denial = only_denial(result)
    assert (result["isError"], denial["kind"], denial["target"]) == (True, kind, path)
    result = tool_result(box, denial["allow"].split(), tool, path=path, **arguments)
    assert (result["isError"], "structuredContent" in result) == (False, False)


def test_file_tools_name_a_mask_and_not_a_file_that_is_absent(box):
    box.write(".env", "TOKEN=secret\n")
    result = tool_result(box, [], "read_file", path=".env")
    assert "TOKEN=secret" not in json.dumps(result)
    assert only_denial(result)["allow"] == 'add "/.env" to the policy\'s unmask'
    for absent in ("absent", str(box.scratch / "absent"), ".env.local"):
        assert "structuredContent" not in tool_result(box, [], "read_file", path=absent)
    assert only_denial(tool_result(box, [], "write_file", path=".env", content="x"))["kind"] in (
        "masked_write",
        "write",
    )
