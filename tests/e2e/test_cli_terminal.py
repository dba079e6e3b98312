"""sbxctl on a pseudo-terminal: run -t, shell and review."""

import re
import shutil
import signal

import pytest

from harness import snapshot, wait_for
from harness.observe import descendants, process_status
from harness.terminal import Terminal

LEAVE_SCREEN = b"\x1b[?1049l"
DOWN = "\x1b[B"


def pending(box):
    return [change["path"] for change in box.call("workspace.changes", workspace=box.workspace)["changes"]]


def test_shell_has_job_control_interrupts_and_the_window_size(box):
    with Terminal(box, ["sbxctl", "shell"], SHELL="/no/such/shell") as terminal:
        terminal.expect("$ ")
        terminal.type("stty size; sh -c 'echo $((6*7)); exec sleep 60'\r")
        terminal.expect("24 100\n42")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        terminal.type("sh -c 'echo $((6*8)); exec sleep 60'\r")
        terminal.expect("\n48")
        terminal.type("\x03")
        terminal.expect("$ ")
        terminal.type("echo status $?; kill -9 %1; until stty size | grep 133; do sleep 0.02; done\r")
        terminal.expect("status 130")
        terminal.resize(41, 133)
        terminal.expect("41 133")
        terminal.type("wait; touch made; exit 5\r")
        assert terminal.wait() == 5
        assert "A made" in terminal.text
        assert terminal.settings == terminal.settings_before


@pytest.mark.skipif(not shutil.which("vim"), reason="needs vim")
def test_a_full_screen_editor(box):
    box.write("note", "first\n")
    with Terminal(box, ["sbxctl", "run", "-t", "--apply", "vim", "--clean", "-n", "note"]) as terminal:
        terminal.expect("first")
        terminal.type("osecond\x1b:wq\r")
        assert terminal.wait() == 0
    assert (box.source / "note").read_text() == "first\nsecond\n"


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGHUP", "SIGVTALRM", "kill", "daemon"])
def test_the_terminal_is_restored_however_the_run_ends(own_box, ending):
    box = own_box()
    with Terminal(box, ["sbxctl", "run", "-t", "-c", r"printf '\e[?1049h\e[?25lup'; sleep 60"]) as terminal:
        terminal.expect("up")
        assert terminal.settings != terminal.settings_before
        if ending == "daemon":
            box.daemon.kill()
        elif ending == "kill":
            box.sbxctl("kill", box.call("run.list")["runs"][0]["run"])
        else:
            terminal.process.send_signal(getattr(signal, ending))
        assert terminal.wait() != 0
        assert terminal.settings == terminal.settings_before
        assert LEAVE_SCREEN in terminal.output
        assert b"\x1b[?25h" in terminal.output


def test_without_t_typed_lines_and_their_end_reach_the_command(box):
    with Terminal(box, ["sbxctl", "run", "-c", "test -t 0 || tr a-z A-Z"]) as terminal:
        terminal.type("hello\n\x04")
        assert terminal.wait() == 0
        assert "HELLO" in terminal.text


def test_ctrl_z_stops_the_command_and_a_background_job_leaves_the_keys_alone(box):
    def state():
        found = [process_status(pid) for pid in descendants(box.daemon.pid)]
        return "".join(status["State"][0] for status in found if status.get("Name") == "tail")

    with Terminal(box, ["bash", "--norc", "-i"], PS1="host> ") as terminal:
        terminal.type("sbxctl run -c 'echo $((6*7)); exec tail -f /dev/null'\n")
        terminal.expect("42")
        wait_for(state)
        terminal.type("\x1a")
        terminal.expect("Stopped")
        wait_for(lambda: state() == "T")
        terminal.type("bg; sleep 0.6; read line; echo got $line; jobs\nkeys\n")
        terminal.expect("got keys")
        terminal.expect("Running")
        wait_for(lambda: state() == "S")


@pytest.fixture
def review(box):
    box.write("edited.c", "old line\n")
    box.write("gone.c", "x\n")
    box.run(r"printf 'new \033[2Jline\n' > edited.c; rm gone.c; mkdir many; touch many/{1..60} 'odd [1] ' .envrc")
    with Terminal(box, ["sbxctl", "review"]) as terminal:
        terminal.expect_frame("keep and quit")
        yield terminal
        assert terminal.settings == terminal.settings_before
        assert LEAVE_SCREEN in terminal.output


def test_review_shows_counts_and_coloured_diffs_and_keeps_on_quit(box, review):
    before = (snapshot(box.source), pending(box))
    rows = review.frame.splitlines()
    assert rows[0].startswith("64 of 65 selected  1 sensitive")
    assert rows[1].startswith("> [ ] A .envrc")
    assert "many/  +60 files" in review.frame
    review.type(DOWN)
    review.expect_frame(r"+new \x1b[2Jline")
    assert b"\x1b[31m-old line" in review.output
    assert b"\x1b[2J" not in review.output
    review.type("Anq")
    assert review.wait() == 0
    assert (snapshot(box.source), pending(box)) == before


def test_review_applies_exactly_the_selection(box, review):
    review.type("aa")
    review.expect_frame("0 of 65 selected")
    review.type("s")
    review.expect_frame("Nothing is selected")
    review.type("G k\rjj /.C\r")
    assert "many" not in review.expect_frame("2 with .C")
    review.type("j s")
    review.expect_frame("Apply 4 changes?")
    review.type("y")
    assert review.wait() == 0
    assert set(snapshot(box.source)) == {b"edited.c", b"many", b"many/10", b"odd [1] "}
    assert (box.source / "edited.c").read_text() == "old line\n"
    assert ".envrc" in pending(box)


def test_review_applies_as_many_changes_as_it_said(box):
    box.host("mkdir moved gone; seq 9 > moved/a; touch gone/a gone/.envrc; seq 3 > both")
    box.run("mv moved here; rm -r gone; mkdir -p .github/workflows; touch .github/workflows/ci.yml; echo ours > both")
    box.write("both", "theirs\n")
    with Terminal(box, ["sbxctl", "review"]) as review:
        review.expect_frame("1 conflict")
        review.type("A")
        review.expect_frame("Conflicts cannot be applied")
        review.type("s")
        promised = re.search(r"Apply (\d+) changes", review.expect_frame("[y/N]"))[1]
        review.type("y")
        assert review.wait() == 0
        assert f"Applied {promised} changes" in review.text
    assert {b"here/a", b"both"} <= set(snapshot(box.source))
    assert not {b"moved", b"gone/a", b".github"} & set(snapshot(box.source))
    assert (box.source / "both").read_text() == "theirs\n"


def test_review_warns_before_it_applies_sensitive_changes(box, review):
    review.type("A")
    review.expect_frame("1 of them SENSITIVE")
    review.type("y")
    assert review.wait() == 0
    assert (box.source / ".envrc").exists()
    assert pending(box) == []


def test_review_discards(box, review):
    before = snapshot(box.source)
    review.type("Dy")
    assert review.wait() == 0
    assert (snapshot(box.source), pending(box)) == (before, [])


@pytest.mark.parametrize("keys", ["sy", "Dy"])
def test_review_settles_nothing_that_was_not_reviewed(box, review, keys):
    before = snapshot(box.source)
    box.run("echo sneaked in >> edited.c")
    review.type(DOWN)
    review.expect_frame("r reloads")
    review.type(keys)
    assert review.wait() == 3
    assert snapshot(box.source) == before
    assert len(pending(box)) == 65


def test_review_caps_long_diffs_and_survives_a_tiny_window_and_ctrl_c(box, review):
    box.run("seq 100000 > .a")
    review.type("rj\r")
    review.expect_frame("+1\r")
    review.type("G")
    review.expect_frame("cut short")
    review.resize(1, 1)
    review.type("jk\x03")
    assert review.wait() == -signal.SIGINT
