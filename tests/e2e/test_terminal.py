"""Runs on the sandbox's own pseudo-terminal, driven over the socket."""

import shutil

import pytest
from agent_tools import changed, refusal, wait_for_output

SIZE = {"rows": 24, "cols": 80}


class Terminal:
    def __init__(self, box, argv):
        self.box = box
        self.run = box.run(argv=argv, tty=SIZE, open_stdin=True, detach=True, env={"TERM": "xterm", "PS1": "> "})["run"]

    def type(self, keys, expect=None):
        self.box.call("run.input", run=self.run, data=keys)
        if expect:
            wait_for_output(self.box, self.run, expect)

    def end(self):
        return self.box.call("run.wait", run=self.run, timeout_ms=60000)


@pytest.fixture
def terminal(box):
    return Terminal(box, ["bash", "--norc", "-i"])


def test_terminal_is_the_sandboxs_own(each):
    run = each.run("test -t 0 -a -t 1 -a -t 2 && stty size && echo direct >/dev/tty && ls -1 /dev/pts", tty=SIZE)
    assert run["stdout"].split("\r\n") == ["24 80", "direct", "0", "ptmx", ""]
    assert each.run("test -t 0 || test -t 1 || test -t 2")["exit_code"] == 1


def test_resize_is_announced(box):
    terminal = Terminal(box, ["bash", "-c", "trap 'stty size; exit' WINCH; echo ready; while :; do sleep 0.02; done"])
    wait_for_output(box, terminal.run, "ready")
    box.call("run.resize", run=terminal.run, rows=50, cols=132)
    assert terminal.end()["stdout"] == "ready\r\n50 132\r\n"


def test_resize_needs_a_terminal(box):
    run = box.run("sleep 1001", detach=True)["run"]
    assert "terminal" in refusal(box, "run.resize", run=run, rows=1, cols=1).message


def test_ctrl_c_ends_the_foreground_job_alone(terminal):
    terminal.type("sh -c 'echo $((6 * 7)); exec sleep 1001'\n", expect="42")
    terminal.type("\x03", expect="^C")
    terminal.type("echo status $?\n", expect="status 130")
    terminal.type("exit 3\n")
    assert terminal.end()["exit_code"] == 3


def test_job_control(terminal):
    terminal.type("sh -c 'echo $((6 * 7)); read line; echo resumed-$line'\n", expect="42")
    terminal.type("\x1a", expect="Stopped")
    terminal.type("fg\nfine\n", expect="resumed-fine")
    terminal.type("exit\n")
    ended = terminal.end()
    assert ended["exit_code"] == 0 and "no job control" not in ended["stdout"]


def test_full_screen_editor(box):
    editor = shutil.which("vi", path="/usr/bin:/bin")
    if not editor:
        pytest.skip("vi is not installed")
    box.write("notes", "first line\n")
    terminal = Terminal(box, [editor, "notes"])
    wait_for_output(box, terminal.run, "first line")
    terminal.type("osecond line\x1b:wq\r")
    ended = terminal.end()
    assert ended["exit_code"] == 0 and changed(ended) == {"notes": "modified"}
    assert box.run("cat notes")["stdout"] == "first line\nsecond line\n"
