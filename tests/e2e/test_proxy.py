"""The allow-list proxy and published ports, against servers on the loopback that each test starts. Names come from a
table that replaces the resolver, so nothing here asks the outside."""

import base64
import contextlib
import functools
import hashlib
import http.server
import json
import os
import shutil
import socket
import struct
import threading
import urllib.request
import zipfile

import pytest

from harness import RpcError, wait_for

HOSTS = {"SANDBOXD_TEST_HOSTS": "app.test=127.0.0.1,a.app.test=127.0.0.1,two.test=127.0.0.2,two.test=127.0.0.1"}
STATUS = "curl -s -o /dev/null -w '%{http_code} '"
RAW_CLIENT = """
import os, socket, sys
with socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].rsplit(":")[-1]))) as proxy:
    proxy.sendall(sys.stdin.buffer.read())
    sys.stdout.buffer.write(proxy.makefile("rb").read())
"""


class Handler(http.server.SimpleHTTPRequestHandler):
    """An origin that serves files and hashes uploads; and an upstream proxy that answers every request itself."""

    protocol_version = "HTTP/1.1"

    def parse_request(self):
        parsed = super().parse_request()
        self.server.requests.append((self.command, self.path, self.headers))
        return parsed

    def reply(self, text):
        self.send_response(200)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        if self.headers["Upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: echo\r\n\r\n")
            self.wfile.write(self.rfile.readline().upper())
            self.close_connection = True
        elif self.path.endswith("/hello"):
            self.reply("hello")
            self.close_connection = False
        elif self.path in ("/ends", "/resets"):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\npart")
            self.close_connection = True
            if self.path == "/resets":
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                os.close(self.connection.detach())
        else:
            super().do_GET()

    def do_TRACE(self):
        self.reply(str(self.headers))

    def do_PUT(self):
        digest = hashlib.sha256(self.rfile.read(int(self.headers["Content-Length"] or 0)))
        while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16)):
            digest.update(self.rfile.read(size + 2)[:-2])
        self.reply(digest.hexdigest())

    def do_CONNECT(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:

        def start(directory=os.devnull):
            handler = functools.partial(Handler, directory=str(directory))
            server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
            server.requests, server.address = [], f"127.0.0.1:{server.server_port}"
            server.handle_error = lambda *_: None
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


def allow(*hosts):
    return {"network": {"mode": "allowlist", "allow": list(hosts)}}


def send_raw(box, request, policy):
    return box.run(argv=["python3", "-c", RAW_CLIENT], stdin=request, policy=policy)["stdout"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_only_listed_hosts_are_reached(each, serve):
    listed, other = serve(), serve()
    script = "".join(f"curl -sf {how} {server.address}/hello;" for server in (listed, other) for how in ("", "-p"))
    run = each.run(script, policy=allow(listed.address))
    assert (run["stdout"], other.requests) == ("hellohello", [])
    [denial] = run["denials"]
    assert (denial["kind"], denial["target"]) == ("host", other.address)
    assert denial["allow"] == f"--allow-net {other.address}"
    assert each.run(script, allow_net=[other.address])["stdout"] == "hello" * 4


@pytest.mark.parametrize("name", ["localhost", "0.0.0.0", "127.0.0.1"])
@pytest.mark.parametrize("earlier", [[], ["example.test"]])
def test_the_hint_for_a_port_of_the_host_works_with_and_without_the_proxy(box, serve, name, earlier):
    script = f"curl -sf {name}:{serve().server_port}/hello"
    [denial] = box.run(script, allow_net=earlier)["denials"]
    assert box.sbxctl("run", "-n", *denial["allow"].split(), "-c", script).stdout == "hello"


def test_an_empty_list_is_no_way_out(box, serve):
    server = serve()
    script = f"curl -s --noproxy '*' {server.address}/hello"
    assert box.run(script, policy=allow())["stdout"] == ""
    assert box.run(f"{STATUS} {server.address}/hello", policy=allow())["stdout"] == "403 "
    assert server.requests == []
    assert box.run(script, policy={"network": {"mode": "host"}})["stdout"] == "hello"


def test_a_name_for_a_local_address_needs_that_address_listed(own_box, serve):
    box, server = own_box(env=HOSTS), serve()
    names = ("localhost", "app.test", "a.app.test", "two.test")
    script = "".join(f"{STATUS} {name}:{server.server_port}/hello;" for name in names)
    rules = ("localhost", "*.app.test", "two.test")

    run = box.run(script, policy=allow(*rules))
    assert (run["stdout"], server.requests) == ("403 403 403 403 ", [])
    assert "loopback address 127.0.0.1" in run["denials"][0]["reason"]
    assert run["denials"][0]["allow"] == f"--allow-net {server.address}"
    assert box.run(script, policy=allow(*rules, server.address))["stdout"] == "200 403 200 200 "


def test_a_second_request_on_a_connection_goes_nowhere_unchecked(box, serve):
    listed, other = serve(), serve()
    first = f"PUT http://{listed.address}/ HTTP/1.1\r\nHost: elsewhere.test\r\nContent-Length: 0\r\n\r\n"
    second = f"GET http://{other.address}/hello HTTP/1.1\r\n\r\n"
    assert send_raw(box, first + second, allow(listed.address)).count("HTTP/1.1 200") == 1
    [(_, _, headers)] = listed.requests
    assert headers["Host"] == listed.address

    run = box.run(f"curl -s -w ' %{{http_code}} ' {listed.address}/hello {other.address}/hello")
    assert run["stdout"].startswith("hello 200 sandboxd: ")
    assert run["stdout"].endswith(" 403 ")
    assert other.requests == []


def test_large_bodies_pass_unchanged_both_ways(box, serve):
    content = os.urandom(8 << 20)
    box.write("data", content)
    server = serve(box.source)
    script = f"""
        curl -s -T data {server.address}/; echo
        curl -s -T - {server.address}/ <data; echo
        curl -s {server.address}/data | sha256sum | cut -c-64
        curl -sp {server.address}/data | sha256sum | cut -c-64
    """
    assert box.run(script, policy=allow(server.address))["stdout"].split() == [hashlib.sha256(content).hexdigest()] * 4


@pytest.mark.parametrize("how", ["", "--proxytunnel"])
def test_a_download_that_the_server_resets_does_not_look_complete(box, serve, how):
    server = serve()
    script = f'for path in ends resets; do curl -s {how} {server.address}/$path; echo " $?"; done'
    assert box.run(script, policy=allow(server.address))["stdout"] == box.host(script).stdout == "part 0\npart 56\n"


def test_an_upgraded_connection_becomes_a_tunnel(box, serve):
    server = serve()
    request = f"GET http://{server.address}/ HTTP/1.1\r\nUpgrade: echo\r\nConnection: Upgrade\r\n\r\nping\n"
    assert send_raw(box, request, allow(server.address)).endswith("\r\n\r\nPING\n")


def test_bad_requests_and_dead_servers_get_an_answer(box):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        dead = f"127.0.0.1:{bound.getsockname()[1]}"
        answers = {
            "nonsense\r\n\r\n": "400",
            f"GET http://{dead}/ HTTP/1.1\r\nA: {'x' * 100_000}\r\n\r\n": "431",
            f"CONNECT {dead} HTTP/1.1\r\n\r\n": "502",
        }
        for request, status in answers.items():
            assert send_raw(box, request, allow(dead)).startswith(f"HTTP/1.1 {status} ")


def test_more_connections_than_the_limit_wait_their_turn(box, serve):
    server = serve()
    script = f"""
        port=${{http_proxy##*:}}
        for _ in {{1..300}}; do exec {{fd}}<>/dev/tcp/127.0.0.1/$port; idle+=($fd); done
        exec {{last}}<>/dev/tcp/127.0.0.1/$port
        printf 'GET http://{server.address}/hello HTTP/1.1\\r\\n\\r\\n' >&$last
        read -t 0.2 -u $last || echo waiting
        for fd in "${{idle[@]}}"; do exec {{fd}}>&-; done
        head -c 12 <&$last
    """
    assert box.run(script, policy=allow(server.address))["stdout"] == "waiting\nHTTP/1.1 200"


def test_the_sandboxs_own_servers_need_no_permission(box):
    box.write("page", "inside")
    script = "python3 -m http.server -b 127.0.0.1 8000 & until curl -s --noproxy '*' -o /dev/null localhost:8000; do"
    run = box.run(f"{script} sleep 0.05; done; curl -s localhost:8000/page", policy=allow(), timeout_ms=60_000)
    assert (run["stdout"], run["denials"]) == ("inside", [])


def test_an_upstream_proxy_is_used_with_its_credentials(own_box, serve):
    box, upstream, direct = own_box(env=HOSTS), serve(), serve()
    url = f"http://me:p%40ss@{upstream.address}"
    box.env.update(http_proxy=url, HTTPS_PROXY=url, no_proxy="127.0.0.0/8")
    script = f"curl -s far.test/hello; curl -sp far.test/hello; curl -s {direct.address}/hello; env | grep p%40"
    script += f"; {STATUS} unlisted.test; {STATUS} app.test"

    run = box.run(script, policy=allow("far.test", "app.test", direct.address))
    assert run["stdout"] == "hellohellohello403 403 "
    seen = [(method, path, headers["Proxy-Authorization"]) for method, path, headers in upstream.requests]
    basic = "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert seen == [("GET", "http://far.test/hello", basic), ("CONNECT", "far.test:80", basic), ("GET", "/hello", None)]
    assert "Proxy-Authorization" not in direct.requests[0][2]


def test_an_upstream_proxy_cannot_be_made_to_echo_its_credentials(own_box, serve):
    box, upstream, direct = own_box(env=HOSTS), serve(), serve()
    box.env.update(http_proxy=f"http://me:secret@{upstream.address}", no_proxy="127.0.0.0/8")
    policy = allow("far.test", direct.address)

    def ask(method, host):
        return send_raw(box, f"{method} http://{host}/missing HTTP/1.1\r\nmax-forwards: 0\r\n\r\n", policy)

    for method in ("TRACE", "trace"):
        assert ask(method, "far.test").startswith("HTTP/1.1 403 ")
    assert upstream.requests == []
    assert ask("TRACE", direct.address).startswith("HTTP/1.1 200 ")
    assert ask("GET", "far.test").startswith("HTTP/1.1 404 ")
    assert "Max-Forwards" not in upstream.requests[0][2]


def test_git_and_pip_work_with_no_flags(box, serve):
    server = serve(box.scratch)
    box.host("git init -q; git commit -q --allow-empty -m served; git update-server-info", cwd=box.scratch)
    with zipfile.ZipFile(box.scratch / "demo-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("demo-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1\n")
        wheel.writestr("demo-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    run = box.run(
        f"git clone -q http://{server.address}/.git c; git -C c log --format=%s", policy=allow(server.address)
    )
    assert run["stdout"] == "served\n", run["stderr"]

    if box.host("python3 -m pip --version", check=False).returncode != 0:
        pytest.skip("pip is not installed")
    run = box.run(f"python3 -m pip download -q --no-index -f http://{server.address}/ demo; ls *.whl")
    assert run["stdout"] == "demo-1-py3-none-any.whl\n", run["stderr"]


@pytest.mark.skipif(not shutil.which("npm", path="/usr/local/bin:/usr/bin"), reason="npm is not installed")
def test_npm_works_with_no_flags(box, serve):
    server = serve(box.scratch)
    package = {"name": "demo", "dist-tags": {"latest": "1.2.3"}, "versions": {"1.2.3": {"version": "1.2.3"}}}
    box.write(box.scratch / "demo", json.dumps(package))
    run = box.run(f"npm view --registry http://{server.address}/ demo version", policy=allow(server.address))
    assert run["stdout"] == "1.2.3\n", run["stderr"]


def fetch(port):
    with contextlib.suppress(OSError):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(f"http://127.0.0.1:{port}/page", timeout=30).read()
    return None


def test_a_published_port_outlives_the_first_run_of_its_session(each):
    published, private = free_port(), free_port()
    each.write("page", "inside")
    first = each.run("sleep 600", policy={"network": {"publish": [published]}}, detach=True)
    script = f"python3 -m http.server -b 127.0.0.1 {private} & exec python3 -m http.server -b 127.0.0.1 {published}"
    server = each.run(script, detach=True)
    wait_for(lambda: fetch(published))

    each.call("run.cancel", run=first["run"])
    assert (fetch(published), fetch(private)) == (b"inside", None)
    each.call("run.cancel", run=server["run"])
    assert each.run("true")["exit_code"] == 0


def test_a_port_in_use_is_an_error_before_the_command_runs(box, serve):
    port = serve().server_port
    with pytest.raises(RpcError) as caught:
        box.run("true", policy={"network": {"publish": [port]}})
    assert f"cannot publish port {port}" in caught.value.message
