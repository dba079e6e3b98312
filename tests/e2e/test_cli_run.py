"""sbxctl run as a stand-in for a local process, and its options."""

import json
import os
import random
import re
import signal
from subprocess import DEVNULL, PIPE

import pytest

from harness import snapshot, wait_for

NOISE = random.Random(1).randbytes(3_000_000)


def start(box, script, *options, **streams):
    """Returns once the script has printed its first line."""
    process = box.popen(["sbxctl", "run", *options, "-c", script], **{"stdin": DEVNULL, "stdout": PIPE, **streams})
    assert process.stdout.readline()
    return process


def workspaces(box):
    return box.call("workspace.list", source=box.source)["workspaces"]


def test_runs_build_on_each_other_and_reach_the_source_only_by_apply(each):
    each.write("a", "one\n")
    before = snapshot(each.source)
    first = each.sbxctl("run", "--", "sh", "-c", "echo two >> a; echo out; echo err >&2")
    assert first.stdout == "out\n"
    assert first.stderr.startswith("err\n")
    assert "M a\n" in first.stderr
    assert each.sbxctl("run", "cat", "a").stdout == "one\ntwo\n"
    assert snapshot(each.source) == before
    each.sbxctl("apply")
    assert (each.source / "a").read_text() == "one\ntwo\n"


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["-c", "exit 42"], 42),
        (["-c", "kill -SEGV $$"], 139),
        (["--timeout", "50ms", "sleep", "60"], 124),
        (["--backend", "macos", "true"], 125),
        (["-C", "missing", "true"], 125),
        (["--no-such-option", "true"], 125),
        ([], 125),
        (["./plain"], 126),
        (["--policy", "deny.json", "true"], 126),
        (["no-such-program"], 127),
    ],
)
def test_exit_status(box, arguments, code):
    box.write("plain", "text")
    box.write("deny.json", '{"commands": {"deny": ["true"]}}')
    result = box.sbxctl("run", *arguments, check=False)
    assert result.returncode == code
    assert result.stdout == ""


def test_arguments_and_variables_arrive_as_bytes(box):
    odd = b"\xff\n -q"
    script = 'printf "%s|" "$1" "$SET" "$PASSED" "${API_TOKEN-filtered}"'
    env = {**box.env, "PASSED": "a=b", "API_TOKEN": "t"}
    result = box.sbxctl("run", "-e", b"SET=\xfe", "-e", "PASSED", "sh", "-c", script, "sh", odd, env=env, text=False)
    assert result.stdout == odd + b"|\xfe|a=b|filtered|"


def test_input_and_output_are_exact_through_pipes_and_files(box):
    result = box.sbxctl("run", "-q", "-c", "tee /tmp/copy; cat /tmp/copy >&2", input=NOISE)
    assert (result.stdout, result.stderr) == (NOISE, NOISE)
    box.write(box.scratch / "in", NOISE)
    box.host(f"sbxctl run -q cat < {box.scratch}/in >> {box.scratch}/out")
    assert (box.scratch / "out").read_bytes() == NOISE


def test_output_is_exact_into_a_pipe_that_does_not_block(box):
    box.write("noise", NOISE)
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    process = box.popen(["sbxctl", "run", "-q", "cat", "noise"], stdin=DEVNULL, stdout=writer)
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert pipe.read() == NOISE
    assert process.wait() == 0


def test_input_that_is_never_read_neither_hangs_nor_piles_up(box):
    assert box.host("yes | sbxctl run -q head -n 1").stdout == "y\n"
    assert box.host("sbxctl run -q cat <&-").stdout == ""
    assert box.host("echo kept | { sbxctl run -q -n cat; cat; }").stdout == "kept\n"

    with open(box.scratch / "sparse", "w+b") as file:
        file.truncate(1 << 30)
        box.sbxctl("run", "sleep", "0.3", stdin=file)
        assert os.lseek(file.fileno(), 0, os.SEEK_CUR) < 16 << 20


def test_an_idle_pipe_does_not_hold_the_exit(box):
    assert start(box, "echo up", "-q", stdin=PIPE).wait(30) == 0


@pytest.mark.parametrize("script", ["yes", "trap '' PIPE; while :; do echo y; sleep 0.01; done"])
def test_a_closed_stdout_ends_the_run(box, script):
    process = start(box, script, "-q", stderr=PIPE)
    process.stdout.close()
    assert process.wait(30) == 141
    assert box.call("run.list", source=box.source, status="running")["runs"] == []


def test_output_that_cannot_be_written_is_a_failure(box):
    result = box.host("sbxctl run echo hello > /dev/full", check=False)
    assert result.returncode == 125
    assert "No space left" in result.stderr


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "USR1"])
def test_signals_reach_the_command(box, name):
    # No child: bash can spin for ever on a SIGINT that arrives just as it starts one.
    process = start(box, f"trap 'echo caught; exit 9' {name}; echo up; while :; do :; done")
    process.send_signal(getattr(signal, f"SIG{name}"))
    assert process.stdout.read() == b"caught\n"
    assert process.wait() == 9


def test_repeated_interrupts_end_a_command_that_ignores_them(box):
    process = start(box, "trap '' INT; echo up; sleep 60")
    wait_for(lambda: process.send_signal(signal.SIGINT) or process.poll() is not None)
    assert wait_for(lambda: box.call("run.list", source=box.source, status="cancelled")["runs"])


def test_sigterm_works_while_nobody_reads_the_output(box):
    process = start(box, "head -c 1M /dev/zero | tr '\\0' '\\n'; touch /tmp/never; yes")
    process.terminate()
    assert process.wait(30) in (143, -signal.SIGTERM)


def test_killing_sbxctl_cancels_the_run_and_keeps_its_changes(box):
    start(box, "touch made; echo up; sleep 60").kill()
    wait_for(lambda: box.call("run.list", source=box.source, status="cancelled")["runs"])
    assert "A made\n" in box.sbxctl("status").stdout


def test_the_source_is_the_work_tree_and_the_directory_follows(box):
    box.host("git init -q; mkdir -p a/b")
    marker = box.scratch / "git-ran"
    box.write(box.scratch / "git", f"#!/bin/sh\ntouch {marker}\n", mode=0o755)
    env = {**box.env, "PATH": f"{box.scratch}:{box.env['PATH']}"}
    assert box.sbxctl("run", "pwd", cwd=box.source / "a/b", env=env).stdout == f"{box.source}/a/b\n"
    assert [workspace["name"] for workspace in workspaces(box)] == ["default"]
    assert not marker.exists()
    assert box.sbxctl("run", "-C", "..", "pwd", cwd=box.source / "a/b").stdout == f"{box.source}/a\n"
    assert box.sbxctl("-C", box.source, "run", "pwd", cwd="/").stdout == f"{box.source}\n"


def test_a_repository_of_dotfiles_is_not_the_source(box):
    box.host("git init -q ~; mkdir ~/project")
    run = json.loads(box.sbxctl("--json", "run", "true", cwd=box.home / "project").stdout)
    assert run["source"] == str(box.home / "project")


def test_apply_and_discard_leave_the_default_workspace_alone(box):
    box.sbxctl("run", "touch", "pending")
    assert "applied" in box.sbxctl("run", "--apply", "-c", "test ! -e pending && touch applied").stderr
    assert "discarded" in box.sbxctl("run", "--discard", "touch", "dropped").stderr
    assert box.sbxctl("run", "--apply", "-c", "touch failed; exit 1", check=False).returncode == 1
    assert set(snapshot(box.source)) == {b"applied"}
    assert [change["path"] for change in json.loads(box.sbxctl("status", "--json").stdout)["changes"]] == ["pending"]


def test_a_refused_apply_is_not_a_success_and_says_where_the_changes_are(box):
    result = box.sbxctl("run", "-q", "--apply", "touch", ".envrc", check=False)
    assert result.returncode == 125
    assert ".envrc" in result.stderr
    box.sbxctl("apply", "--allow-sensitive", "-w", re.search(r"w_[0-9a-f]{16}", result.stderr)[0])
    assert (box.source / ".envrc").exists()


def test_workspaces_by_name_and_by_id(box):
    made = re.search(r"w_[0-9a-f]{16}", box.sbxctl("run", "--new", "touch", "first").stderr)[0]
    assert box.sbxctl("run", "-w", made, "ls", cwd=box.scratch).stdout == "first\n"
    assert "diff -w 'try 2'" in box.sbxctl("run", "-w", "try 2", "touch", "second").stderr
    assert box.sbxctl("run", "-w", "try 2", "ls").stdout == "second\n"
    assert "already exists" in box.sbxctl("run", "--new", "-w", "try 2", "ls", check=False).stderr
    assert box.sbxctl("run", "ls").stdout == ""


@pytest.mark.parametrize("files", [30, 1500])
def test_the_summary_folds_directories_but_never_a_sensitive_change(box, files):
    summary = box.sbxctl(
        "run",
        "-c",
        f"git init -q --template=; mkdir -p node_modules/z/.git/hooks .git/hooks; touch node_modules/{{1..{files}}} "
        "package.json .git/hooks/pre-commit node_modules/z/.envrc",
    ).stderr
    for text in (summary, box.sbxctl("status").stdout):
        rows = [line for line in text.splitlines() if re.match(r"[ !] [AMDR] ", line)]
        assert rows[0].startswith("!")
        assert "! A .git/hooks/pre-commit  (sensitive)" in rows
        assert "! A node_modules/z/.envrc  (sensitive)" in rows
        assert "  A package.json" in rows
        assert any(row.startswith("  A .git/  +") for row in rows)
    assert re.search(rf"^  A node_modules/  \+({files:,}|{files + 1:,}) files$", summary, re.MULTILINE)
    assert len(summary.splitlines()) < 12
    assert box.sbxctl("status", "--all").stdout.count("node_modules/") > files


def test_the_summary_tells_what_was_denied_and_how_to_allow_it(box):
    script = "curl -s -o /dev/null http://refused.invalid/"
    summary = box.sbxctl("run", "--allow-net", "allowed.invalid", "-c", script, check=False).stderr
    assert "denied: refused.invalid" in summary
    assert "--allow-net refused.invalid" in summary


def test_json_holds_the_output_and_keeps_the_exit_status(box):
    for arguments in (["--json", "run"], ["run", "--json"]):
        result = box.sbxctl(*arguments, "-c", "cat; exit 3", input="in", check=False)
        assert (result.returncode, result.stderr) == (3, "")
        assert json.loads(result.stdout)["stdout"] == "in"
    failed = box.sbxctl("--json", "run", "--backend", "macos", "true", check=False)
    assert json.loads(failed.stdout)["error"]["data"]["kind"] == "unavailable"


def test_a_detached_run_can_be_followed_and_killed(box):
    run = box.sbxctl(
        "run", "--detach", "-c", "echo first; until test -e go; do sleep 0.02; done; echo second; sleep 60"
    )
    run = run.stdout.strip()
    follower = box.popen(["sbxctl", "show", "--follow", run], stdout=PIPE, stderr=PIPE)
    assert follower.stdout.readline() == b"first\n"
    assert run in box.sbxctl("log", "--status", "running").stdout
    box.sbxctl("run", "touch", "go")
    assert follower.stdout.readline() == b"second\n"
    box.sbxctl("kill", run)
    rest, summary = follower.communicate(timeout=30)
    assert rest == b""
    assert b"cancelled" in summary


def test_a_daemon_that_dies_is_not_mistaken_for_the_command(own_box):
    box = own_box()
    process = start(box, "echo up; sleep 60", stderr=PIPE)
    box.daemon.kill()
    assert process.wait(30) == 125
    assert b"closed the connection" in process.stderr.read()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le"])
def test_policy_files_from_any_editor(box, encoding):
    box.write("é.txt", "secret")
    policy = box.write(
        box.scratch / "p.json", '{\r\n"masks": [{"pattern": "é*", "mode": "hide"}]\r\n}'.encode(encoding)
    )
    assert box.sbxctl("run", "--discard", "ls").stdout == "é.txt\n"
    assert box.sbxctl("run", "--discard", "--policy", policy, "ls").stdout == ""


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ('{\n"preset": "agent",\n}', "line 3"),
        ('{"network": {"mdoe": "host"}}', "mdoe"),
        ("[]", "JSON object"),
        ("", "p.json"),
        (None, "supply-chain"),
    ],
)
def test_a_mistake_in_a_policy_stops_the_run_and_is_named(box, content, complaint):
    if content is not None:
        box.write("p.json", content)
    result = box.sbxctl("run", "--policy", "p.json", "echo", "ran", check=False)
    assert (result.returncode, result.stdout) == (125, "")
    assert complaint in result.stderr


def test_require_amends_the_workspace_policy_and_keeps_the_rest(box):
    box.sbxctl("run", "--policy", "strict", "true")
    before = json.loads(box.sbxctl("policy", "show").stdout)
    for _ in range(2):
        box.sbxctl("run", "--require", "network=off", "true")
    assert json.loads(box.sbxctl("policy", "show").stdout) == {
        **before,
        "require": {**before["require"], "network": "off"},
    }


def test_branch_runs_on_that_branch(box):
    box.host("git init -q -b main; echo main > f; git add f; git commit -qm one")
    box.host("git checkout -qb other; echo other > f; git commit -qam two; git checkout -q main")
    assert box.sbxctl("run", "--branch", "other", "cat", "f").stdout == "other\n"
