"""`sbxctl run` beside the same command run directly: what it inherits, the order of its lines, and Ctrl-Z."""

import json
import subprocess

import pytest

from harness import wait_for
from harness.observe import descendants, process_status
from harness.terminal import Terminal

STEPS = "for i in {1..200}; do echo step $i; echo error $i >&2; done"
MAKE = "echo x >file; mkdir -p dir/sub; echo x >dir/sub/file; cp /bin/true program; echo x >>old; mkdir -m 751 chosen"
MODES = "find . -mindepth 1 -printf '%p %m\\n' | sort"


@pytest.mark.parametrize("mask", ["077", "002", "000"])
@pytest.mark.parametrize("mode", ["overlay", "copy"])
def test_applied_files_have_the_modes_that_the_callers_umask_gives(each, mask, mode):
    each.write("old", mode=0o640)
    each.write(each.scratch / "old", mode=0o640)
    each.host(f"umask {mask}; sbxctl run --mode {mode} --apply -c '{MAKE}'")
    assert each.host(MODES).stdout == each.host(f"umask {mask}; {MAKE}; {MODES}", cwd=each.scratch).stdout


def test_limits_and_niceness_are_the_callers(each):
    look = "umask; nice; grep -v locks /proc/self/limits"
    caller = "umask 027; ulimit -n 200; ulimit -Sn 100; ulimit -Ss 4000; ulimit -St 500; ulimit -f 90000; nice -n 1"
    expected = each.host(f"{caller} bash -c '{look}'").stdout
    assert each.host(f"{caller} sbxctl run -c '{look}'").stdout == expected
    detached = each.host(f"{caller} sbxctl run --detach -c '{look}'").stdout.strip()
    assert each.call("run.wait", run=detached, timeout_ms=60000)["stdout"] == expected


def test_lines_keep_their_order_in_a_pipe_a_file_and_a_terminal(box):
    expected = box.host(STEPS, stderr=subprocess.STDOUT).stdout
    assert box.sbxctl("run", "-q", "-c", STEPS, stderr=subprocess.STDOUT).stdout == expected
    assert box.host(f"sbxctl run -q --discard -c '{STEPS}' >~/log 2>&1; cat ~/log").stdout == expected
    with Terminal(box, ["sbxctl", "run", "-q", "-c", STEPS]) as terminal:
        assert (terminal.wait(), terminal.text) == (0, expected)


def test_json_keeps_the_streams_apart(box):
    run = json.loads(box.sbxctl("run", "--json", "-c", "echo out; echo err >&2", stderr=subprocess.STDOUT).stdout)
    assert (run["stdout"], run["stderr"]) == ("out\n", "err\n")


@pytest.fixture
def shell(box):
    with Terminal(box, ["bash", "--norc", "-i", "+o", "emacs"], PS1="host> ") as terminal:
        terminal.expect("host> ")
        yield terminal


def states(box, name):
    found = [process_status(pid) for pid in descendants(box.daemon.pid)]
    return "".join(status["State"][0] for status in found if status.get("Name") == name)


def suspend(box, shell, name):
    wait_for(lambda: states(box, name) == "S" and shell.settings != shell.settings_before)
    shell.type("\x1a")
    shell.expect("Stopped")
    assert states(box, name) == "T"
    assert shell.settings == shell.settings_before


@pytest.mark.parametrize("line", ["sbxctl run -t -- sh job", "sh -c 'sbxctl run -t -- sh job | cat; exit'"])
def test_ctrl_z_gives_the_shell_back_and_fg_resumes(box, shell, line):
    box.write("job", "head -n 1 >/dev/null; stty size")
    shell.type(f"{line}\n")
    for rows in (30, 40):
        suspend(box, shell, "head")
        shell.resize(rows, 90)
        shell.type("fg\n")
    wait_for(lambda: states(box, "head") == "S")
    shell.type("\r")
    shell.expect("40 90")
    shell.expect("host> ")
    assert shell.settings == shell.settings_before


def test_bg_lets_it_go_on_and_leaves_the_keys_to_the_shell(box, shell):
    shell.type("sbxctl run -t -- head -n 1\n")
    suspend(box, shell, "head")
    shell.type("bg\n")
    wait_for(lambda: states(box, "head") == "S")
    shell.type("echo $((6 * 7)); fg; echo status $?\n")
    shell.expect("42")
    wait_for(lambda: shell.settings != shell.settings_before)
    shell.type("\r")
    shell.expect("status 0")


def test_a_full_screen_program_waits_for_fg_and_can_be_killed_meanwhile(box, shell):
    shell.type(r"""set -b; sbxctl run -t -c 'printf "\e[?1049h"; exec head -n 1'""" + "\n")
    suspend(box, shell, "head")
    assert shell.output.count(b"\x1b[?1049l") == 1
    shell.type("fg\n")
    suspend(box, shell, "head")
    assert shell.output.count(b"\x1b[?1049h") == shell.output.count(b"\x1b[?1049l") == 2
    shell.type("bg\n")
    shell.expect("Stopped")
    assert states(box, "head") == "T"
    shell.type("kill %1\n")
    wait_for(lambda: states(box, "head") == "")


def test_where_no_shell_could_resume_it_the_command_goes_on(box):
    with Terminal(box, ["sbxctl", "run", "-t", "-c", "kill -TSTP $$; echo on"]) as terminal:
        assert terminal.wait() == 0
        terminal.expect("on\n")
