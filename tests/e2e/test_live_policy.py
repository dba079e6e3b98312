"""A change of policy beside live processes: what lives on, what changes at once, and what is ended. Every server here
is one that the test starts on the loopback."""

import contextlib
import json
import os
import socket

import pytest
from agent_tools import Shell, refusal, wait_for_output
from test_proxy import allow, fetch, free_port, serve  # noqa: F401

from harness import RpcError, wait_for
from harness.pairs import BEST_EFFORT, skip_unless_available

MIB = 1 << 20
HIDE_NOTES = {"masks": [{"pattern": "notes"}]}
# Runs each line of its input as a command, and then prints `end` and the line's number.
OBEY = 'n=0; echo ready; while read -r line; do eval "$line"; echo "end$((++n))"; done'
# Opens a tunnel to each address, and then reports how each of them ends.
TUNNELS = """
import os, socket, sys
tunnels = []
for address in sys.argv[1:]:
    tunnels.append(socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].rsplit(":")[-1]))))
    tunnels[-1].sendall(f"CONNECT {address} HTTP/1.1\\r\\n\\r\\n".encode())
    assert b" 200 " in tunnels[-1].recv(100)
print("ready", flush=True)
for tunnel in tunnels:
    try:
        print(tunnel.recv(100).decode())
    except ConnectionResetError:
        print("reset")
"""


class Live:
    """A run that stays, and does what the test tells it."""

    def __init__(self, box, **params):
        self.box, self.count = box, 0
        self.id = box.run(OBEY, detach=True, open_stdin=True, **params)["run"]
        wait_for_output(box, self.id, "ready")

    def __call__(self, command):
        before = self.box.call("run.wait", run=self.id, timeout_ms=0)["stdout"]
        self.count += 1
        self.box.call("run.input", run=self.id, data=f"{command}\n")
        wait_for_output(self.box, self.id, f"end{self.count}\n")
        after = self.box.call("run.wait", run=self.id, timeout_ms=0)["stdout"]
        return after.removeprefix(before).removesuffix(f"end{self.count}\n")

    def finish(self):
        self.box.call("run.input", run=self.id, eof=True)
        return self.box.call("run.wait", run=self.id)


def set_policy(box, policy, **params):
    return box.call("workspace.set_policy", workspace=box.workspace, policy=policy, **params)


def get(server):
    return f"curl -sf {server.address}/hello;"


def test_a_run_under_a_looser_policy_starts_beside_a_live_one(each):
    data = each.write(each.home / "data/file", "data\n")
    each.env["EXTRA"] = "extra"
    live = Live(each)
    old = each.call("workspace.get", workspace=each.workspace)["policy_hash"]
    changed = set_policy(each, {"filesystem": {"read": [str(data.parent)]}, "env": {"allow": ["EXTRA"]}})
    assert changed["ended"] == []

    run = each.run(f"cat {data}; echo $EXTRA | tee /tmp/shared")
    assert (run["stdout"], run["audit"]["policy_hash"]) == ("data\nextra\n", changed["policy_hash"])
    assert live(f"cat {data} /tmp/shared; echo ${{EXTRA-unset}}") == "extra\nunset\n"
    audit = live.finish()["audit"]
    assert audit["policy_hash"] == old and "later_policy_hash" not in audit


@pytest.mark.parametrize("backend", ["native", "bwrap", "landlock"])
def test_the_list_of_hosts_changes_at_once(each, serve, backend):  # noqa: F811
    skip_unless_available(each, backend, "copy")
    first, second = serve(), serve()
    live = Live(each, backend=backend, mode="copy", policy={**BEST_EFFORT, **allow(first.address)})
    assert live(f"{get(first)} echo -n /; {get(second)}") == "hello/"
    changed = set_policy(each, {**BEST_EFFORT, **allow(second.address)})
    assert changed["ended"] == []

    assert live(f"{get(first)} echo -n /; {get(second)}") == "/hello"
    assert each.run(f"{get(first)} echo -n /; {get(second)}")["stdout"] == "/hello"
    assert len(first.requests) == 1
    live.finish()
    audit = each.call("run.get", run=live.id)["audit"]
    assert audit["policy_hash"] != audit["later_policy_hash"] == changed["policy_hash"]


def test_open_connections_are_cut_only_to_hosts_that_are_taken_away(each):
    with socket.create_server(("127.0.0.1", 0)) as dropped, socket.create_server(("127.0.0.1", 0)) as kept:
        addresses = [f"127.0.0.1:{server.getsockname()[1]}" for server in (dropped, kept)]
        run = each.run(argv=["python3", "-c", TUNNELS, *addresses], policy=allow(*addresses), detach=True)["run"]
        wait_for_output(each, run, "ready")
        with dropped.accept()[0] as cut, kept.accept()[0] as whole:
            assert set_policy(each, allow(addresses[1]))["ended"] == []
            with pytest.raises(ConnectionResetError):
                cut.recv(1, socket.MSG_DONTWAIT)
            whole.sendall(b"open")
            assert each.call("run.wait", run=run)["stdout"] == "ready\nreset\nopen\n"


def test_a_shell_with_a_job_gains_a_network_and_loses_it(each, serve):  # noqa: F811
    server = serve()
    shell = Shell(each)
    shell.out("sleep 1000 & job=$!")
    shell("(exit 3)")
    changed = set_policy(each, allow(server.address))
    run = shell(f"echo $?; kill -0 $job && {get(server)}")
    assert (run["stdout"], run["audit"]["policy_hash"]) == ("3\nhello", changed["policy_hash"])
    assert "proxy" in run["audit"]["network"]["mechanisms"]
    assert each.run(get(server))["stdout"] == "hello"

    assert set_policy(each, {})["ended"] == []
    assert shell.out(f"{get(server)} kill -0 $job") == ""
    assert each.run(f"curl -sf -x 127.0.0.1:61080 {server.address}/hello")["exit_code"] != 0
    assert len(server.requests) == 2


def test_ports_are_published_and_withdrawn_beside_their_server(each):
    port = free_port()
    each.write("page", "inside")
    server = each.run(f"exec python3 -u -m http.server -b 127.0.0.1 {port}", detach=True)["run"]
    wait_for_output(each, server, "Serving")
    assert fetch(port) is None

    before = each.call("workspace.get", workspace=each.workspace)["policy_hash"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        policy = {"network": {"publish": [port, taken.getsockname()[1]]}}
        assert "in use" in refusal(each, "workspace.set_policy", workspace=each.workspace, policy=policy).message
    assert each.call("workspace.get", workspace=each.workspace)["policy_hash"] == before
    assert fetch(port) is None

    assert set_policy(each, {"network": {"publish": [port]}})["ended"] == []
    assert fetch(port) == b"inside"
    with socket.create_connection(("127.0.0.1", port), timeout=30) as idle:
        assert set_policy(each, {})["ended"] == []
        with contextlib.suppress(ConnectionResetError):
            assert idle.recv(1) == b""
    assert fetch(port) is None
    assert each.call("run.wait", run=server, timeout_ms=0)["status"] == "running"


def test_a_lower_layer_limit_holds_for_a_live_run_and_refuses_only_growth(each):
    live = Live(each)
    live(f"head -c {2 * MIB} /dev/zero >old")
    assert set_policy(each, {"limits": {"layer_bytes": MIB}})["ended"] == []
    assert each.run("echo beside")["stdout"] == live("echo beside") == "beside\n"
    each.call("run.input", run=live.id, data=f"head -c {2 * MIB} /dev/zero >new; sleep 60\n")
    run = each.call("run.wait", run=live.id)
    assert (run["status"], run["limit"]) == ("limit_exceeded", "layer_bytes")


@pytest.mark.parametrize(
    ("key", "policy"),
    [
        ("masks", HIDE_NOTES),
        ("preset", "strict"),
        ("filesystem.protect", {"filesystem": {"protect": ["notes"]}}),
        ("limits.cpu_ms", {"limits": {"cpu_ms": 60000}}),
    ],
)
def test_what_cannot_be_tightened_is_ended_and_says_so(each, key, policy):
    each.write("notes")
    live = Live(each)
    live("echo work >file; sleep 1001 &")
    wait_for(lambda: "sleep 1001" in str(each.call("workspace.get", workspace=each.workspace)["processes"]))
    changed = set_policy(each, policy)
    [ended] = changed["ended"]
    assert (ended["run"], ended["key"], changed["live_runs"]) == (live.id, key, [])
    assert "sleep 1001" in [process["command"] for process in ended["processes"]]

    run = each.call("run.get", run=live.id)
    assert run["status"] == "cancelled" and any(f"tightens {key}" in warning for warning in run["warnings"])
    after = each.run("cat file")
    assert (after["stdout"], after["audit"]["policy_hash"]) == ("work\n", changed["policy_hash"])


def test_only_the_sandboxes_that_have_too_much_are_ended(each):
    plain = Live(each)
    wide = Live(each, policy={"env": {"allow": ["EXTRA"]}})
    assert [ended["run"] for ended in set_policy(each, {})["ended"]] == [wide.id]
    assert plain("echo alive") == each.run("echo alive")["stdout"] == "alive\n"


def test_what_a_run_left_behind_is_ended_too(each):
    run = each.run("sleep 1002 &", shared_processes=True)["run"]
    [ended] = set_policy(each, HIDE_NOTES)["ended"]
    assert (ended["run"], [process["command"] for process in ended["processes"]]) == (run, ["sleep 1002"])
    assert each.call("workspace.get", workspace=each.workspace)["processes"] == []


def test_runs_that_are_starting_do_not_slip_past_a_tighter_policy(box):
    box.write("notes", "secret")
    workspace, connection = box.workspace, box.connect()
    for _ in range(10):
        set_policy(box, {})
        script = "until [ -e /tmp/go ]; do sleep 0.01; done; cat notes"
        runs = [connection.send("execute", workspace=workspace, command=script) for _ in range(4)]
        connection.call("workspace.set_policy", workspace=workspace, policy=HIDE_NOTES)
        box.run("touch /tmp/go")
        for run in runs:
            with contextlib.suppress(RpcError):
                assert connection.result(run)["stdout"] == ""
        box.run("rm /tmp/go")


@pytest.mark.parametrize(
    ("key", "params"),
    [
        ("masks", {"policy": HIDE_NOTES}),
        ("limits.cpu_ms", {"policy": {"limits": {"cpu_ms": 60000}}}),
        ("unmask", {"policy": {"unmask": [".env"]}}),
        ("network.mode", {"policy": {"network": {"mode": "host"}}}),
    ],
)
def test_a_policy_that_comes_with_a_run_never_touches_live_processes(box, key, params):
    live = Live(box)
    error = refusal(box, "execute", workspace=box.workspace, command="true", **params)
    assert (error.kind, error.data["runs"]) == ("busy", [live.id])
    assert key in error.message and "pid " in error.message and "sbxctl stop" in error.data["hint"]
    assert live("echo alive") == "alive\n"
    assert "later_policy_hash" not in live.finish()["audit"]


def test_a_policy_that_was_only_stored_can_be_imposed_later(box):
    live = Live(box)
    box.call("workspace.create", source=box.source, name="default", policy=HIDE_NOTES)
    assert set_policy(box, HIDE_NOTES, live=False)["ended"] == []
    assert live("echo alive") == "alive\n"
    assert [ended["run"] for ended in set_policy(box, HIDE_NOTES)["ended"]] == [live.id]


def test_an_idle_shell_keeps_its_state_under_a_tighter_policy(each):
    each.write("sub/notes", "secret")
    shell = Shell(each)
    assert shell.out("cd sub; plain=1; export EXPORTED=2; f() { echo $1; }; alias a='f 3'; cat notes") == "secret"
    shell("set -o pipefail; (exit 7) | true")
    assert set_policy(each, HIDE_NOTES)["ended"] == []
    probe = "echo $? $plain; printenv EXPORTED; a; false | true || pwd; cat notes || :"
    assert shell.out(probe) == f"7 1\n2\n3\n{each.source}/sub\n"


def test_withheld_variables_do_not_come_back_and_no_value_is_stored(own_box):
    box = own_box()
    value = os.urandom(8).hex()
    box.env.update(API_TOKEN=value, APP_MODE="test")
    set_policy(box, {"env": {"allow": ["API_TOKEN", "APP_MODE"]}})
    shell = Shell(box)
    shell.out('readonly API_TOKEN+=-edited; own=${API_TOKEN:0:12}; test -n "$own"')
    set_policy(box, {"env": {"allow": ["APP_MODE"]}})
    assert shell.out("echo ${API_TOKEN-withheld} $APP_MODE ${#own}") == "withheld test 12\n"

    box.daemon.stop()
    stored = b"".join(path.read_bytes() for path in box.daemon.state_dir.rglob("sandboxd.db*"))
    assert b"API_TOKEN" in stored
    assert value[:12].encode() not in stored and value[:12] not in box.daemon.log()


def test_node_permissions_reach_a_shell_that_had_its_own_options(box):
    shell = Shell(box)
    shell.out("export NODE_OPTIONS=--no-warnings")
    set_policy(box, {"commands": {"node_permissions": True}})
    assert "--allow-fs-write" in shell.out("printenv NODE_OPTIONS")
    set_policy(box, {})
    assert shell.out("echo ${NODE_OPTIONS-unset}") == "unset\n"


def test_a_shell_with_a_job_lives_through_a_looser_policy(each):
    each.write(".env", "secret")
    shell = Shell(each)
    old = shell("kept=yes; sleep 1000 &")["audit"]["policy_hash"]
    changed = set_policy(each, {"unmask": [".env"]})
    assert changed["ended"] == []

    run = shell("kill $! && echo $kept; wait; cat .env")
    assert (run["stdout"], run["audit"]["policy_hash"]) == ("yes\n", old)
    assert any("earlier, tighter policy" in warning for warning in run["warnings"])
    run = shell("echo $kept; cat .env")
    assert (run["stdout"], run["audit"]["policy_hash"]) == ("yes\nsecret", changed["policy_hash"])


def test_a_shell_goes_on_where_a_live_run_would_keep_a_new_sandbox_out(box):
    box.write(".env", "secret")
    shell, live = Shell(box), Live(box)
    set_policy(box, {"unmask": [".env"]})
    assert shell.out("cat .env; echo works") == "works\n"
    live.finish()
    assert shell.out("cat .env") == "secret"


@pytest.mark.parametrize("has_command", [False, True])
def test_a_shell_whose_processes_are_ended_keeps_its_state(each, has_command):
    shell = Shell(each)
    shell.out("kept=yes; sleep 1003 &")
    run = shell.start("echo ready; sleep 1000") if has_command else None
    [ended] = set_policy(each, HIDE_NOTES)["ended"]
    assert (ended["shell"], ended.get("run"), ended["key"]) == (shell.id, run, "masks")
    assert each.call("workspace.get", workspace=each.workspace)["processes"] == []

    after = shell("echo $kept; jobs")
    assert (after["stdout"], after["restarted"]) == ("yes\n", False)
    assert any("tightens masks" in warning for warning in after["warnings"])


@pytest.mark.parametrize("trouble", ["big=$(head -c 5000000 /dev/zero | tr '\\0' x)", "(sleep 0.2; kill -STOP $$) &"])
def test_a_shell_that_cannot_tell_its_state_is_replaced_all_the_same(box, trouble):
    box.write("notes", "secret")
    shell = Shell(box)
    shell.out(f"kept=yes; {trouble}")
    wait_for(lambda: len(box.call("workspace.get", workspace=box.workspace)["processes"]) <= 1)
    set_policy(box, HIDE_NOTES)
    run = shell("echo ${kept-gone}; cat notes")
    assert (run["stdout"], run["restarted"]) == ("gone\n", True)


@pytest.mark.parametrize("backend", ["native", "bwrap", "landlock"])
def test_a_shell_keeps_a_large_state_on_each_backend(box, backend):
    skip_unless_available(box, backend, "copy")
    box.run("true", backend=backend, mode="copy", policy=BEST_EFFORT)
    shell = Shell(box)
    shell.out("big=$(seq 100000)")
    set_policy(box, {**BEST_EFFORT, **HIDE_NOTES})
    assert shell.out('test "$big" = "$(seq 100000)" && echo same') == "same\n"


def test_sbxctl_sets_the_policy_and_prints_what_it_ended(box):
    run = box.run("echo ready; exec sleep 1004", detach=True)["run"]
    wait_for(lambda: box.call("workspace.get", workspace=box.workspace)["processes"][0]["command"] == "sleep 1004")
    looser = box.write(box.scratch / "policy.json", json.dumps({"env": {"allow": ["EXTRA"]}}))
    assert "Ended" not in box.sbxctl("policy", "set", looser).stdout
    printed = box.sbxctl("policy", "set", "strict").stdout
    assert f"Ended {run}" in printed and "tightens preset" in printed and "sleep 1004" in printed
    assert box.sbxctl("policy", "set", check=False).returncode == 2
