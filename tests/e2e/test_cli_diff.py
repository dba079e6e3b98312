"""sbxctl diff --stat and --tool, and the pager."""

import json
import shutil
import signal

import pytest

from harness import snapshot, wait_for
from harness.terminal import Terminal

WORK = r"""sed -i '2s/$/ edited/; 5d' text; rm gone; mv moved there; printf '\0\1' > binary; chmod +x mode
echo '--- a/x' > 'with space'; seq 3 > zé; rm retyped; ln -s text retyped"""


def test_stat_counts_as_git_does(box):
    box.host("git init -q; seq 9 > text; seq 4 7 > gone; seq 50 70 > moved; touch mode; echo x > retyped; git add .")
    box.host("git commit -qm first")
    box.run(WORK)
    shown = box.sbxctl("diff", "--stat").stdout
    files = json.loads(box.sbxctl("diff", "--stat", "--json").stdout)["files"]
    box.host(WORK + "; git add -A")
    git = box.host("git -c core.quotePath=false diff --cached --stat | sed 's/| Bin .*/| Bin/'").stdout
    assert sorted(shown.splitlines()) == sorted(git.splitlines())
    assert {"path": "text", "insertions": 1, "deletions": 2, "binary": False} in files


def test_stat_scales_its_graph_to_the_line(box):
    box.run("seq 5000 > long; echo > short")
    long, short, total = box.sbxctl("diff", "--stat").stdout.splitlines()
    assert (70 < len(long) < 80, short, total) == (True, " short |    1 +", " 2 files changed, 5,001 insertions(+)")


def test_a_hook_is_shown_after_a_binary_file(box):
    box.host("git init -q")
    box.run(r"printf '\0' > .envrc; echo payload > .git/hooks/pre-commit")
    assert "+payload" in box.sbxctl("diff", "--color", "always").stdout


@pytest.fixture
def tool(box):
    def run(command, *arguments, **options):
        result = box.sbxctl("diff", "--tool", command, *arguments, env={**box.env, "TMPDIR": box.scratch}, **options)
        assert snapshot(box.scratch) == {}
        return result

    return run


def test_a_tool_gets_both_sides_which_are_then_removed(box, tool):
    box.write("a", "old\n")
    box.write("untouched")
    first = box.run("echo new > a")["run"]
    box.run("echo newer > a; mkdir -p shut/in; touch shut/in/b; chmod 500 shut/in; chmod 0 shut")
    shown = tool("diff -r").stdout
    assert ("< old\n---\n> newer\n" in shown, "new: shut" in shown, "untouched" in shown) == (True, True, False)
    assert "< new\n---\n> newer\n" in tool("diff -r", "--from", first, "a").stdout
    assert tool("echo started", "untouched").stdout == ""
    assert "cannot run no-such-tool" in tool("no-such-tool", check=False).stderr


def test_a_tool_gets_no_link_and_no_git_directory(box, tool):
    box.host("git init -q")
    box.run("ln -s /etc/passwd link; git config core.pager evil; git init -q nested")
    result = tool("show() { cd $2; find . ! -type d; cat link; }; show")
    assert (result.stdout, "sensitive changes in .git" in result.stderr) == ("./link\n/etc/passwd", True)


def test_an_interrupted_tool_leaves_nothing_behind(box):
    box.run("touch a")
    with Terminal(
        box, ["sbxctl", "diff", "--tool", "echo started; exec sleep 60 #"], TMPDIR=str(box.scratch)
    ) as terminal:
        terminal.expect("started")
        terminal.type("\x03")
        assert terminal.wait() == -signal.SIGINT
    assert snapshot(box.scratch) == {}


def paged(box, *arguments, **env):
    with Terminal(box, ["sbxctl", *arguments], **env) as terminal:
        assert terminal.wait() == 0
        return terminal.text


def test_the_pager_is_chosen_as_git_does_but_never_by_the_project(box):
    box.host("git init -q; git config core.pager 'sed s/^/project:/'")
    box.run("touch a; git config core.pager 'sed s/^/workspace:/'")
    last = {"PAGER": "sed s/^/$LESS:/"}
    assert paged(box, "history", **last).startswith("FRX:STEP")
    box.write(box.home / ".gitconfig", '[alias]\n\tpager = no\n[core "x"]\npager = no\n[include] path = ~/more\n')
    box.write(box.home / "more", '; [x]\n[Core]\n\tPager = sed \\\n"\'s/^/\\"#user:/\'" # comment\n')
    assert box.host('cd /; echo x | sh -c "$(git config core.pager)"').stdout == '"#user:x\n'
    assert paged(box, "diff", **last).startswith('"#user:')
    assert paged(box, "diff", "--stat", GIT_PAGER="sed s/^/first:/", **last).startswith("first:")
    for arguments, env in ((["--no-pager", "diff"], {}), (["diff", "--no-pager"], {}), (["diff"], {"GIT_PAGER": ""})):
        assert "user:" not in paged(box, *arguments, **env)
    assert "user:" not in paged(box, "history", "--json") + box.sbxctl("diff").stdout


def test_quitting_the_pager_is_no_failure_and_a_missing_one_is(box):
    box.run("seq 200000 > long")
    assert paged(box, "diff", PAGER="head -1") == "diff --git a/long b/long\n"
    with Terminal(box, ["sbxctl", "diff"], PAGER="no-such-pager") as terminal:
        assert (terminal.wait(), "no-such-pager" in terminal.text) == (1, True)


@pytest.mark.skipif(not shutil.which("less"), reason="needs less")
def test_less_keeps_the_terminal_until_it_is_quit(box):
    box.run("seq 200000 > long")
    with Terminal(box, ["sbxctl", "diff"]) as terminal:
        terminal.expect("+10\n")
        terminal.expect(":")
        terminal.process.send_signal(signal.SIGINT)
        terminal.type(" ")
        terminal.expect("+30\n")
        assert terminal.process.poll() is None
        terminal.type("q")
        assert terminal.wait() == -signal.SIGINT
        wait_for(lambda: terminal.settings == terminal.settings_before)
