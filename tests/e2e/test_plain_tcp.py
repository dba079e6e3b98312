"""Programs that know no proxy, against servers on the loopback that each test starts. Names come from a table that
replaces the daemon's resolver, so nothing here asks the outside."""

import contextlib
import hashlib
import random
import socket
import socketserver
import threading
import time

import pytest

from harness import RpcError, wait_for

HOSTS = {"SANDBOXD_TEST_HOSTS": "app.test=127.0.0.1,other.test=127.0.0.1,a.wild.test=127.0.0.1"}
GREET = """
import socket, sys
for target in sys.argv[1:]:
    host, _, port = target.rpartition(":")
    try:
        with socket.create_connection((host, int(port))) as peer:
            print(peer.makefile().readline().strip())
    except OSError as error:
        print(type(error).__name__ if error.errno != 101 else "unreachable")
"""
# As musl asks: no connect(), and only an answer from the name server's own address counts.
ASK_UNCONNECTED = r"""
import socket, struct, sys
servers = [line.split()[1] for line in open("/etc/resolv.conf") if line.startswith("nameserver") and ":" not in line]
server = ((servers or ["127.0.0.1"])[0], 53)
with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as own:
    own.sendto(b"nonsense", server)
    for name, kind in zip(sys.argv[1::2], sys.argv[2::2]):
        labels = b"".join(bytes([len(label)]) + label for label in name.encode().split(b"."))
        own.sendto(struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack(">BHH", 0, int(kind), 1), server)
        answer, sender = own.recvfrom(512)
        assert sender == server and answer[:2] == b"\0\7"
        print(answer[3] & 15, socket.inet_ntoa(answer[-4:]) if answer[7] else "-")
"""


class Greeter(socketserver.StreamRequestHandler):
    """Speaks first, as ssh's server does. Then it sends back all that it gets."""

    def handle(self):
        self.server.visits += 1
        self.wfile.write(b"hello\n")
        while data := self.request.recv(1 << 20):
            self.wfile.write(data)


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:

        def start(handler=Greeter):
            server = stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler))
            server.daemon_threads, server.visits, server.port = True, 0, server.server_address[1]
            server.socket.listen(256)
            server.address, server.handle_error = f"127.0.0.1:{server.port}", lambda *_: None
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


def greet(box, *targets, **params):
    run = box.run(argv=["python3", "-c", GREET, *targets], **params)
    return run["stdout"].split(), [(denial["target"], denial["allow"]) for denial in run["denials"]]


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.mark.parametrize("backend", ["native", "bwrap"])
def test_an_allowed_port_of_the_host_is_reached_and_its_neighbour_is_named(each, serve, backend):
    listed, other = serve(), serve()
    said, denials = greet(each, listed.address, other.address, allow_net=[listed.address], backend=backend)
    assert (said, other.visits) == (["hello", "ConnectionRefusedError"], 0)
    assert denials == [(other.address, f"--allow-net {other.address}")]


@pytest.mark.parametrize("backend", ["native", "bwrap"])
def test_only_allowed_names_resolve_and_only_allowed_ports_connect(own_box, setting, serve, backend):
    box, listed, other = own_box(setting, env=HOSTS), serve(), serve()
    allowed = [f"app.test:{listed.port}", "*.wild.test", "127.0.0.1"]
    targets = [f"{name}:{listed.port}" for name in ("APP.test", "a.wild.test", "b.wild.test", "other.test")]
    said, denials = greet(box, *targets, f"app.test:{other.port}", allow_net=allowed, backend=backend)
    assert (said, other.visits) == (["hello", "hello", "OSError", "gaierror", "unreachable"], 0)
    assert denials == [
        ("other.test", "--allow-net other.test"),
        (f"app.test:{other.port}", f"--allow-net app.test:{other.port}"),
    ]


def test_a_name_for_a_local_address_still_needs_that_address(own_box, serve):
    box, server = own_box(env=HOSTS), serve()
    said, denials = greet(box, f"app.test:{server.port}", allow_net=["app.test"])
    assert (said, server.visits) == (["unreachable"], 0)
    assert denials == [(f"app.test:{server.port}", f"--allow-net {server.address}")]


def test_with_no_network_a_name_an_address_and_a_port_of_the_host_are_named(each, serve):
    server = serve()
    for _ in range(4):  # the later ones are prebuilt
        said, denials = greet(each, "made-up.test:80", "192.0.2.1:22", server.address, name=None)
        assert (said, server.visits) == (["gaierror", "unreachable", "ConnectionRefusedError"], 0)
        assert [target for target, _ in denials] == ["made-up.test", "192.0.2.1:22", server.address]


def test_a_port_that_is_closed_on_the_host_too_is_refused_without_a_denial(box):
    closed = f"127.0.0.1:{unused_port()}"
    assert greet(box, closed) == (["ConnectionRefusedError"], [])
    assert greet(box, closed, allow_net=[closed]) == (["ConnectionRefusedError"], [])


def test_the_sandbox_s_own_server_comes_before_the_host_s(box, serve):
    server = serve()
    script = f"""
        echo inside >page; python3 -m http.server {server.port} 2>/dev/null >&2 & server=$!
        until ss -ltn | grep -q {server.port}; do sleep 0.02; done
        for host in 127.0.0.1 0.0.0.0; do
            curl -sf $host:{server.port}/page; curl -sf --noproxy '*' $host:{server.port}/page
        done
        kill $server; wait"""
    run = box.run(script, allow_net=[server.address])
    assert (run["stdout"].split(), run["denials"], server.visits) == (["inside"] * 4, [], 0)


def test_a_resolver_that_does_not_connect_is_answered_too(box):
    questions = ["app.test", "1", "app.test", "28", "app.test", "16", "data.elsewhere.test", "1"]
    run = box.run(argv=["python3", "-c", ASK_UNCONNECTED, *questions], allow_net=["app.test"])
    assert run["stdout"].splitlines() == ["0 198.18.0.1", "0 -", "0 -", "3 -"], run["stderr"]
    assert [denial["target"] for denial in run["denials"]] == ["data.elsewhere.test"]


def test_many_connections_at_once_and_much_data_arrive_whole(box, serve):
    server = serve()
    box.write("data", random.Random(1).randbytes(20_000_000))
    script = f"""
import asyncio, hashlib
async def echo(data):
    reader, writer = await asyncio.open_connection("127.0.0.1", {server.port})
    writer.write(data)
    writer.write_eof()
    return (await reader.read())[6:]
async def main():
    parts = await asyncio.gather(echo(open("data", "rb").read()), *(echo(b"%d" % n) for n in range(100)))
    print(hashlib.sha256(parts[0]).hexdigest(), parts[1:] == [b"%d" % n for n in range(100)])
asyncio.run(main())"""
    run = box.run(argv=["python3", "-c", script], allow_net=[server.address])
    assert run["stdout"].split() == [hashlib.sha256((box.source / "data").read_bytes()).hexdigest(), "True"]


def test_an_upstream_proxy_gets_the_name(own_box, serve):
    class Upstream(socketserver.StreamRequestHandler):
        def handle(self):
            request = self.rfile.readline()
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n" + request.split()[1] + b"\n")
            self.rfile.read()

    box, upstream = own_box(env=HOSTS), serve(Upstream)
    env = {**box.env, "https_proxy": f"http://{upstream.address}"}
    assert greet(box, "far.test:22", allow_net=["far.test"], inherit_env=env) == (["far.test:22"], [])


class Waiter:
    """A live run that tries a server, directly and through the proxy, whenever it is told to."""

    def __init__(self, box, **params):
        script = """while read -r port; do
            { read -r line </dev/tcp/127.0.0.1/$port; } 2>/dev/null && echo -n direct,
            (exec 3<>/dev/tcp/127.0.0.1/61080 && printf 'CONNECT 127.0.0.1:%s HTTP/1.1\\r\\n\\r\\n' $port >&3 &&
                head -n 1 <&3 | grep -q ' 200 ') 2>/dev/null && echo -n proxy,
            echo end; done"""
        self.box, self.run = box, box.run(script, detach=True, open_stdin=True, **params)["run"]

    def output(self):
        return self.box.call("run.get", run=self.run)["stdout"].split()

    def reaches(self, server):
        before = len(self.output())
        self.box.call("run.input", run=self.run, data=f"{server.port}\n")
        wait_for(lambda: "".join(self.output()[before:]).endswith("end"))
        return self.output()[-1]

    def end(self):
        self.box.call("run.input", run=self.run, eof=True)
        return self.box.call("run.wait", run=self.run)


def test_live_runs_each_reach_their_own_hosts(box, serve):
    first, second = serve(), serve()
    without = Waiter(box)
    one, two = Waiter(box, allow_net=[first.address]), Waiter(box, allow_net=[second.address])
    assert [run.reaches(first) for run in (without, one, two)] == ["end", "direct,proxy,end", "end"]
    assert [run.reaches(second) for run in (without, one, two)] == ["end", "end", "direct,proxy,end"]

    ended_one, ended_two = one.end(), two.end()
    assert {denial["target"] for denial in ended_one["denials"]} == {second.address}
    assert ended_two["audit"]["network"]["evidence"]["hosts_of_other_runs"] == [first.address]
    assert any(second.address in warning for warning in ended_one["warnings"])


def test_a_new_policy_takes_away_the_hosts_of_a_later_run(box, serve):
    server = serve()
    Waiter(box)
    later = Waiter(box, allow_net=[server.address])
    assert later.reaches(server) == "direct,proxy,end"
    assert box.call("workspace.set_policy", workspace=box.workspace, policy="agent")["ended"] == []
    assert later.reaches(server) == "end"


def test_the_proxy_s_shared_port_leads_only_where_every_live_run_may_go(box, serve):
    """Init cannot look into a process that is not dumpable, which therefore passes its door and gets to that port."""
    first, common = serve(), serve()
    script = """
import ctypes, socket, sys
ctypes.CDLL(None).prctl(4, 0)
for target in sys.argv[1:]:
    with socket.create_connection(("127.0.0.1", 61080)) as proxy:
        proxy.sendall(f"CONNECT {target} HTTP/1.1\\r\\n\\r\\n".encode())
        print(proxy.recv(99).split()[1].decode())"""
    Waiter(box, allow_net=[first.address, common.address])
    run = box.run(argv=["python3", "-c", script, first.address, common.address], allow_net=[common.address])
    assert run["stdout"].split() == ["403", "200"]


def test_where_there_are_no_doors_only_the_proxy_works_and_runs_share_their_hosts(own_box, serve):
    box, server = own_box(env={"SANDBOXD_TEST_NO_PIDFD_GETFD": "1"}), serve()
    assert Waiter(box, allow_net=[server.address]).reaches(server) == "proxy,end"
    with pytest.raises(RpcError, match="busy.*network.allow"):
        box.run("true", allow_net=["other.test"])


def test_what_a_command_has_sent_arrives_after_its_end(box, serve):
    ended, got = threading.Event(), []

    class Late(socketserver.StreamRequestHandler):
        def handle(self):
            ended.wait(30)
            time.sleep(1.5)
            got.append(len(self.rfile.read()))

    server = serve(Late)
    script = f"""
import contextlib, socket
sent = 0
with socket.create_connection(("127.0.0.1", {server.port}), 0.3) as peer, contextlib.suppress(TimeoutError):
    while True:
        sent += peer.send(bytes(65536))
print(sent)"""
    sent = int(box.run(argv=["python3", "-c", script], allow_net=[server.address])["stdout"])
    ended.set()
    wait_for(lambda: got)
    assert got == [sent]


def test_a_published_port_with_no_server_yet_is_no_denial(box):
    port = unused_port()
    assert greet(box, f"127.0.0.1:{port}", policy={"network": {"publish": [port]}}) == (["ConnectionRefusedError"], [])
