"""What the tests of shells, files, background runs and approvals share."""

import pytest

from harness import RpcError, wait_for

# Serves the current directory on the loopback, and writes the port to /tmp/port.
SERVER = (
    "python3 -c 'import http.server as h, os, socketserver as s;"
    ' server = s.TCPServer(("127.0.0.1", 0), h.SimpleHTTPRequestHandler);'
    ' print(server.server_address[1], file=open("/tmp/new", "w"), flush=True); os.rename("/tmp/new", "/tmp/port");'
    " server.serve_forever()'"
)
FETCH = (
    "until [ -e /tmp/port ]; do sleep 0.02; done; exec 7<>/dev/tcp/127.0.0.1/$(cat /tmp/port);"
    r" printf 'GET /page HTTP/1.0\r\n\r\n' >&7; tail -n 1 <&7"
)


class Shell:
    def __init__(self, box, workspace=None, **params):
        self.box = box
        self.workspace = workspace or box.workspace
        self.opened = box.call("shell.open", workspace=self.workspace, **{"inherit_env": box.env, **params})
        self.id = self.opened["shell"]

    def __call__(self, command, **params):
        return self.box.call("shell.exec", shell=self.id, command=command, **{"timeout_ms": 60000, **params})

    def out(self, command, **params):
        """The output of a command that must succeed in the shell as it was."""
        run = self(command, **params)
        assert (run["status"], run["exit_code"], run["restarted"]) == ("exited", 0, False), run
        return run["stdout"]

    def start(self, command, **params):
        """Leaves the command running once it has printed `ready`, and gives the run's id."""
        run = self(command, yield_ms=1, **params)["run"]
        wait_for_output(self.box, run, "ready")
        return run


def wait_for_output(box, run, text):
    wait_for(lambda: text in box.call("run.wait", run=run, timeout_ms=0)["stdout"])


def refusal(box, method, **params):
    with pytest.raises(RpcError) as raised:
        box.call(method, **params)
    return raised.value


def changed(result):
    return {change["path"]: change["op"] for change in result["changes"]}
