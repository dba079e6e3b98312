"""`sbxctl mcp` at the level of lines and signals. tests/clients drives its tools with the official client."""

import json
import signal
import subprocess

import pytest

from harness import wait_for


def line(number, method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}) + "\n"


def call(number, tool, **arguments):
    return line(number, "tools/call", name=tool, arguments=arguments)


def exchange(box, *lines):
    return [json.loads(reply) for reply in box.sbxctl("mcp", input="".join(lines)).stdout.splitlines()]


def test_piped_calls_are_answered_in_order(box):
    replies = exchange(
        box,
        call(1, "write_file", path="a", content="one\n"),
        call("two", "edit_file", path="a", old_string="one", new_string="two"),
        call(3, "run", command="seq 100000 >&2; cat a"),
        call(4, "checkpoint"),
        call(5, "changes"),
        call(6, "diff"),
        call(7, "read_file", path="a").rstrip(),
    )
    assert [reply["id"] for reply in replies] == [1, "two", 3, 4, 5, 6, 7]
    assert not any(reply["result"]["isError"] for reply in replies)
    assert replies[-1]["result"]["content"] == [{"type": "text", "text": "two\n"}]


@pytest.mark.parametrize("tool", ["changes", "diff"])
def test_what_git_ignores_is_counted_unless_it_is_named(box, tool):
    box.write(".gitignore", "build\n")
    work = call(1, "run", command="mkdir build; echo 1 | tee main.c build/one >build/two")
    replies = exchange(box, work, call(2, tool), call(3, tool, paths=["build"]))
    folded, named = (reply["result"]["content"][0]["text"] for reply in replies[1:])
    assert ("main.c" in folded, "\nbuild: " in folded, "build/one" in folded) == (True, True, False)
    assert "build/one" in named


def test_bad_lines_get_errors_and_the_server_lives_on(box):
    future = {"io.modelcontextprotocol/protocolVersion": "2999-01-01"}
    bad = ["{\n", "[]\n", "x" * (17 << 20) + "\n", line(1, "resources/list"), line(2, "ping", _meta=future)]
    replies = exchange(box, *bad, "\n", line(3, "ping"), line(4, "tools/call"))
    codes = [reply.get("error", {}).get("code") for reply in replies]
    assert codes == [-32700, -32600, -32600, -32601, -32022, None, -32602]


@pytest.mark.parametrize(("asked", "agreed"), [("2024-11-05", "2024-11-05"), ("1999-01-01", "2025-11-25")])
def test_the_revision_is_the_hosts_if_it_is_known(box, asked, agreed):
    [reply] = exchange(box, line(1, "initialize", protocolVersion=asked))
    assert reply["result"]["protocolVersion"] == agreed


def test_a_call_that_is_cancelled_while_it_waits_never_runs(box):
    cancel = '{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}\n'
    replies = exchange(box, call(1, "run", command="sleep 0.2"), call(2, "run", command="touch a"), cancel)
    assert [reply["id"] for reply in replies] == [1]
    assert box.call("workspace.changes", workspace=box.workspace)["changes"] == []


@pytest.mark.parametrize("leave", ["signal", "stdin", "stdout"])
def test_a_host_that_leaves_takes_its_command_along(box, leave):
    server = box.popen([box.bin / "sbxctl", "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    server.stdin.write(call(1, "run", command="sleep 600", timeout_ms=0).encode())
    [run] = wait_for(lambda: box.call("run.list", source=box.source, status="running")["runs"])
    if leave == "signal":
        server.send_signal(signal.SIGTERM)
    else:
        getattr(server, leave).close()
    assert server.wait(60) == 0
    assert box.call("run.wait", run=run["run"])["status"] == "cancelled"


def test_a_bad_policy_stops_the_server_before_it_serves(box):
    policy = box.write(box.scratch / "policy.json", '{"netwrok": {}}')
    result = box.sbxctl("mcp", "--policy", policy, input=line(1, "ping"), check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "netwrok" in result.stderr


@pytest.mark.parametrize("more", [[], ["--allow-net", "example.invalid"]])
def test_require_and_image_amend_the_servers_policy(box, more):
    box.sbxctl("mcp", "--require", "resources=off", "--image", "some/image", *more, input=line(1, "ping"))
    policy = json.loads(box.sbxctl("policy", "show").stdout)
    assert (policy["require"]["resources"], policy["container"]["image"]) == ("off", "some/image")
    assert policy["network"]["allow"] == more[1:]


def texts(replies):
    return [reply["result"]["content"][0]["text"] for reply in replies]


def test_a_model_finds_a_step_in_the_history_and_takes_it_back(box):
    work = [call(1, "run", command="echo 1 > one"), call(2, "write_file", path="two", content="2\n")]
    everything, narrowed = texts(exchange(box, *work, call(3, "history"), call(4, "history", path="one")))[2:]
    assert everything.endswith(narrowed)
    assert (len(everything.splitlines()), narrowed.endswith(": echo 1 > one\n")) == (2, True)

    step = narrowed.split(",")[0]
    calls = [
        call(1, "diff", step=step),
        call(2, "revert", step=step),
        call(3, "changes"),
        call(4, "revert", step="s99"),
    ]
    patch, _, left, refusal = texts(exchange(box, *calls))
    assert ("+1" in patch, "+2" in patch, left.startswith("added two\n[1 change")) == (True, False, True)
    assert ("s99" in refusal, "history tool" in refusal) == (True, True)


def test_changes_names_refs_and_folds_gits_files(box):
    box.host("git init -qb main; git commit -qm first --allow-empty")
    box.run("git commit -qm second --allow-empty")
    folded, named = texts(exchange(box, call(1, "changes"), call(2, "changes", paths=[".git"])))
    assert folded.startswith("branch main advanced, 1 new commit\n")
    assert (" second\n" in folded, ".git/refs" in folded, ".git/refs/heads/main" in named) == (True, False, True)


@pytest.mark.parametrize(
    ("flags", "network"),
    [
        ([], "no network"),
        (["--allow-net", "example.invalid"], "example.invalid"),
        (["--policy", "none"], "can use the"),
    ],
)
def test_the_instructions_say_where_the_project_is_and_what_network_there_is(box, flags, network):
    instructions = json.loads(box.sbxctl("mcp", *flags, input=line(1, "initialize")).stdout)["result"]["instructions"]
    assert (f" at {box.source}." in instructions, network in instructions) == (True, True)
