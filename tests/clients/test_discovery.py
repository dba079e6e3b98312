"""Both clients find or start the daemon as sbxctl does. The system socket is always replaced by one of the test's."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from harness import REPO, wait_for
from harness.observe import is_running

DIST = REPO / "client/typescript/dist"
PRINT_PID = {
    "python": [
        sys.executable,
        "-c",
        """import os, sandboxd
sandboxd._discovery.SYSTEM_SOCKET = os.environ["SANDBOXD_TEST_SYSTEM_SOCKET"]
print(sandboxd.Client().info()["pid"])""",
    ],
    "typescript": [
        shutil.which("node"),
        "--input-type=module",
        "-e",
        f"""import {{ system }} from "{DIST}/discovery.js"; import {{ Client }} from "{DIST}/index.js";
system.socket = process.env.SANDBOXD_TEST_SYSTEM_SOCKET;
console.log(String((await new Client().info()).pid));""",
    ],
}


class Finder:
    def __init__(self, box, language):
        self.box, self.language, self.pids = box, language, set()
        self.state = box.home / ".local/state/sandboxd"

    def start(self, language=None, **env):
        base = {"SANDBOXD_SOCKET": "", "SANDBOXD_IDLE_EXIT": "60s", "SANDBOXD_TEST_SYSTEM_SOCKET": f"{self.state}/no"}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return self.box.popen(PRINT_PID[language or self.language], env=self.box.env | base | env, **options)

    def finish(self, process):
        stdout, stderr = process.communicate()
        assert process.returncode == 0, stderr
        self.pids.add(int(stdout))
        return int(stdout)

    def pid(self, language=None, **env):
        return self.finish(self.start(language, **env))

    def error(self, **env):
        stderr = self.start(**env).communicate()[1]
        assert "DaemonConnectionError" in stderr
        return stderr


@pytest.fixture(params=PRINT_PID)
def finder(request, box):
    finder = Finder(box, request.param)
    yield finder
    for pid in filter(is_running, finder.pids - {box.daemon.pid}):
        os.kill(pid, signal.SIGTERM)
    wait_for(lambda: not any(map(is_running, finder.pids - {box.daemon.pid})))


def test_a_named_socket_comes_first_and_is_never_started(box, finder):
    assert finder.pid(SANDBOXD_SOCKET=str(box.daemon.socket)) == box.daemon.pid
    missing = str(box.scratch / "missing.sock")
    assert missing in finder.error(SANDBOXD_SOCKET=missing, SANDBOXD_TEST_SYSTEM_SOCKET=str(box.daemon.socket))
    assert not finder.state.exists()


def test_the_system_service_comes_before_a_daemon_of_ones_own(box, finder):
    assert finder.pid(SANDBOXD_TEST_SYSTEM_SOCKET=str(box.daemon.socket)) == box.daemon.pid
    assert not finder.state.exists()


def test_a_crowd_of_clients_ends_up_on_one_daemon(box, finder):
    runtime = box.scratch / ("long" * 30)
    crowd = [finder.start(XDG_RUNTIME_DIR=str(runtime)) for _ in range(4)]
    [pid] = {finder.finish(process) for process in crowd}
    assert (runtime / "sandboxd/sandboxd.sock").is_socket()
    assert {finder.pid(language) for language in PRINT_PID} == {pid}, "clients with no XDG_RUNTIME_DIR find it too"


def test_a_daemon_that_left_from_idleness_is_started_again(finder):
    first = finder.pid(SANDBOXD_IDLE_EXIT="300ms")
    wait_for(lambda: not is_running(first))
    assert finder.pid() != first


def test_a_daemon_that_cannot_start_says_why(box, finder):
    box.write(box.home / ".config/sandboxd/sandboxd.conf", "[quota]\nnonsense = 1\n")
    assert "nonsense" in finder.error()
