"""The verbs of sbxctl that look at and settle what runs have left."""

import json
import re
from subprocess import DEVNULL, PIPE

import pytest

from harness import REPO, snapshot
from harness.terminal import Terminal

HOSTILE = "evil\x1b[2J\u202e\nname"
ESCAPED = r"evil\x1b[2J\u202e\nname"


def pending(box, *options):
    return [change["path"] for change in json.loads(box.sbxctl("--json", "status", *options).stdout)["changes"]]


def verbs(box):
    return re.findall(r"^  ([a-z]+)  +[A-Z]", box.sbxctl("--help").stdout, re.MULTILINE)


def test_every_verb_and_option_is_in_the_help_and_the_manual(box):
    manual = (REPO / "docs/man/sbxctl.1.scd").read_text()
    guide = (REPO / "docs/cli.md").read_text()
    assert {"run", "review", "doctor", "mcp"} < set(verbs(box))
    for verb in verbs(box):
        text = box.sbxctl("--socket", box.scratch / "none", verb, "--help").stdout
        assert text.startswith(f"Usage: sbxctl {verb} ")
        assert f"*{verb}" in manual
        assert f"`{verb}" in guide
        for option in re.findall(r"^  (?:-., |    )(--[a-z-]+)", text, re.MULTILINE):
            assert f"*{option}*" in manual
    assert box.sbxctl("--version").stdout == f"sbxctl {box.call('daemon.info')['version']}\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "no verb"),
        (["frobnicate"], "frobnicate"),
        (["status", "--frob"], "--frob"),
        (["undo", "extra"], "extra"),
        (["diff", "--to", "s1"], "--to needs --from"),
        (["diff", "--run", "s1", "--from", "s1"], "exclude each other"),
        (["diff", "--stat", "--tool", "true"], "exclude each other"),
        (["apply", "-m", "text"], "needs --branch"),
        (["apply", "-p", "--branch", "work"], "exclude each other"),
        (["resolve", "a"], "--take host"),
        (["resolve", "a", "--take", "mine"], "--take host"),
        (["apply", "--exclude"], "--exclude needs a value"),
        (["apply", "--force=no"], "--force takes no value"),
        (["discard", "-w", ""], "not empty"),
        (["show"], "missing"),
        (["log", "-n", "many"], "many"),
        (["policy", "check"], "path"),
        (["new", "--mode", "bogus"], "overlay"),
        (["review"], "terminal"),
    ],
)
def test_mistakes_in_the_arguments_exit_with_2(box, arguments, complaint):
    result = box.sbxctl(*arguments, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert complaint in result.stderr
    assert "hint: " in result.stderr


def test_a_source_with_no_workspace_has_nothing_pending(box):
    assert box.sbxctl("status").stdout == "No pending changes.\n"
    assert box.sbxctl("diff").stdout == ""
    assert pending(box) == []
    box.sbxctl("apply")
    box.sbxctl("discard")
    assert box.sbxctl("undo", check=False).returncode == 1
    assert box.sbxctl("status", "-w", "typo", check=False).returncode == 1
    assert box.call("workspace.list", source=box.source)["workspaces"] == []

    box.sbxctl("run", "--new", "touch", "elsewhere")
    assert "1 other workspace" in box.sbxctl("status").stderr


def test_git_apply_of_the_piped_diff_gives_what_apply_gives(box):
    box.host(r"printf 'a\r\n\377b' > text; head -c 3000 /dev/urandom > blob; seq 50 > old; touch gone")
    box.host(f"cp -a . {box.scratch}/copy")
    box.run(
        r"printf '\033[2J\376' >> text; head -c 99 /dev/urandom >> blob; mv old new; rm gone; echo x > $'odd\n\377'"
    )
    box.host(f"set -o pipefail; sbxctl diff | git -C {box.scratch}/copy apply")
    box.sbxctl("apply")
    assert snapshot(box.source) == snapshot(box.scratch / "copy")


def test_a_diff_that_cannot_be_written_fails(box):
    box.run("echo text > file")
    assert box.host("sbxctl diff > /dev/full", check=False).returncode == 1


def test_paths_and_globs_are_relative_to_the_current_directory(box):
    box.host("git init -q; mkdir -p 'sub [1]/deep'")
    box.run("for f in a.c {'sub [1]','sub [1]/deep'}/{a.c,'[id].ts'}; do echo x > \"$f\"; done")
    here = box.source / "sub [1]"

    def diffed(*paths):
        return re.findall(r"^\+\+\+ b/(.*?)\t?$", box.sbxctl("diff", *paths, cwd=here).stdout, re.MULTILINE)

    assert diffed("a.c") == diffed(here / "a.c") == diffed("deep/../a.c") == ["sub [1]/a.c"]
    assert diffed("../a.c") == diffed("/a.c") == ["a.c"]
    assert diffed("[id].ts") == ["sub [1]/[id].ts"]
    assert diffed("*.c") == ["sub [1]/a.c", "sub [1]/deep/a.c"]
    assert len(diffed(".")) == 4
    assert len(diffed("..")) == 5
    assert "outside the source" in box.sbxctl("diff", "../..", cwd=here, check=False).stderr

    for mistake in ("", "typo"):
        assert box.sbxctl("discard", mistake, cwd=here, check=False).returncode == 1
    box.sbxctl("apply", "*.c", "--exclude", "deep", cwd=here)
    box.sbxctl("discard", "./[id].ts", cwd=here)
    assert pending(box) == ["a.c", "sub [1]/deep/[id].ts", "sub [1]/deep/a.c"]
    assert (here / "a.c").exists()


def test_conflicts_come_first_exit_with_3_and_can_be_forced_and_undone(box):
    box.write("z", "base\n")
    box.run("echo ours > z; touch a .envrc")
    box.write("z", "theirs\n")
    rows = box.sbxctl("status").stdout.splitlines()[1:4]
    assert [row.split("  (")[0] for row in rows] == ["! M z", "! A .envrc", "  A a"]
    assert "conflict" in rows[0]

    assert box.sbxctl("apply", "--force", check=False).returncode == 1
    refused = box.sbxctl("apply", "--allow-sensitive", check=False)
    assert refused.returncode == 3
    assert re.search(r"\bz\b", refused.stderr)
    assert "A a" in box.sbxctl("apply", "--dry-run", "a").stdout
    assert set(snapshot(box.source)) == {b"z"}

    box.sbxctl("apply", "--force", "-x", ".envrc")
    assert (box.source / "z").read_text() == "ours\n"
    box.sbxctl("discard")
    box.sbxctl("undo")
    assert snapshot(box.source) == {b"z": ("file", 0o644, b"theirs\n")}


def test_checkpoint_rollback_fork_and_export(box):
    box.sbxctl("checkpoint", "empty")
    box.sbxctl("run", "touch", "one")
    name = box.sbxctl("checkpoint").stdout.strip()
    box.sbxctl("run", "touch", "two")
    fork = box.sbxctl("fork", "both").stdout.strip()
    box.sbxctl("fork", "--checkpoint", "empty", "neither")
    assert f"Checkpoints: empty, {name}\n" in box.sbxctl("status").stdout
    box.sbxctl("rollback", name)
    assert (pending(box), pending(box, "-w", fork), pending(box, "-w", "neither")) == (["one"], ["one", "two"], [])

    box.sbxctl("export", "-w", "both", "../scratch/out", "two")
    assert set(snapshot(box.scratch / "out")) == {b"two"}
    made = box.sbxctl("new", "copied", "--mode", "copy").stdout.strip()
    listing = box.sbxctl("ls", "-C", ".").stdout
    assert re.search(rf"^{fork} +both +pending ", listing, re.MULTILINE)
    assert re.search(rf"^{made} +copied +clean .* copy ", listing, re.MULTILINE)


def test_a_linked_git_directory_is_listed_and_selected_as_dot_git(box):
    box.host(
        f"git init -q {box.scratch}; cd {box.scratch}; git commit -qm i --allow-empty; git worktree add -q {box.source}"
    )
    summary = box.sbxctl("run", "-c", "git commit -qm inside --allow-empty; git config a.b c").stderr
    assert f"! M .git/config  [in {box.scratch}/.git]" in summary
    box.sbxctl("apply", "--exclude", ".git/config")
    assert box.host("git log -1 --format=%s; git config a.b", check=False).stdout == "inside\n"


def test_a_slow_request_shows_its_progress_on_a_terminal(box):
    daemon = f"""
import json, socket, time
listener = socket.create_server({str(box.scratch / "slow")!r}, family=socket.AF_UNIX)
print(flush=True)
stream = listener.accept()[0].makefile("rw", 1)
request = json.loads(stream.readline())
for done in range(2000):
    params = dict(request=request["id"], phase="restoring", done=done, total=2000)
    print(json.dumps(dict(method="workspace.progress", params=params)), file=stream, flush=True)
    time.sleep(0.02)
"""
    box.popen(["python3", "-c", daemon], stdout=PIPE).stdout.readline()
    with Terminal(box, ["sbxctl", "--socket", box.scratch / "slow", "undo"]) as terminal:
        terminal.expect("restoring: ")
        terminal.expect(" of 2,000 (")
        assert b"\n" not in terminal.output


def test_log_show_and_gc(own_box):
    box = own_box()
    box.sbxctl("run", "-c", "seq 100; touch made; exit 4", check=False)
    box.sbxctl("run", "echo", "two words")
    newer, older = box.sbxctl("log").stdout.splitlines()[1:]
    assert newer.endswith("echo 'two words'")
    assert "exit 4" in older

    run = older.split()[0]
    shown = box.sbxctl("show", run).stdout
    for wanted in (
        "exit 4",
        "fully confined",
        "A made",
        "\n100\n",
        box.call("run.get", run=run)["audit"]["policy_hash"],
    ):
        assert wanted in shown
    assert box.sbxctl("show", "--output", run).stdout == box.host("seq 100").stdout
    assert "2 runs verified" in box.sbxctl("log", "--verify").stdout
    assert box.sbxctl("show", "r_0000000000000000", check=False).returncode == 1
    assert "2 runs" in box.sbxctl("gc", "--all").stdout
    assert pending(box) == ["made"]


def test_hostile_text_never_reaches_the_terminal(box):
    run = box.run(argv=["sh", "-c", 'echo "$0" | tee "$0"', HOSTILE])["run"]
    commands = (
        ["status"],
        ["history"],
        ["diff", "--stat"],
        ["log", "-C", "."],
        ["show", run],
        ["apply", "-n"],
        ["run", "cp", HOSTILE, HOSTILE + "2"],
    )
    for arguments in (*commands, ["apply", "missing" + HOSTILE]):
        result = box.sbxctl(*arguments, check=False)
        assert ESCAPED in result.stdout + result.stderr
        assert not re.search("[\x1b\u202e]", result.stdout + result.stderr)
    assert "\u202e" not in box.sbxctl("status", "--json").stdout
    assert HOSTILE in pending(box)

    assert "\x1b[2J" in box.sbxctl("diff").stdout
    with Terminal(box, ["sbxctl", "diff"]) as terminal:
        assert terminal.wait() == 0
        assert b"\x1b[32m+evil\\x1b[2J\\u202e" in terminal.output
        assert b"\x1b[2J" not in terminal.output
    with Terminal(box, ["sbxctl", "--no-pager", "diff"], NO_COLOR="1") as terminal:
        assert terminal.wait() == 0
        assert b"+evil" in terminal.output
        assert b"\x1b" not in terminal.output


def escalate(box, script):
    process = box.popen(["sbxctl", "run", "--escalate", HOSTILE, "-c", script], stdin=DEVNULL, stderr=PIPE)
    return process, re.search(rb"a_[0-9a-f]{16}", process.stderr.readline())[0].decode()


def test_approve_shows_exactly_what_would_run(box):
    process, approval = escalate(box, "echo '\\n'\ntouch ran")
    listing = box.sbxctl("approve").stdout
    assert r"bash -c $'echo \'\\n\'\ntouch ran'" in listing
    assert str(box.source) in listing
    assert ESCAPED in listing
    assert not (box.source / "ran").exists()
    box.sbxctl("approve", approval)
    assert process.wait(30) == 0
    assert (box.source / "ran").exists()


def test_approve_shows_the_input_too(box):
    connection = box.connect()
    connection.send(
        "execute", source=box.source, argv=["sh"], stdin="a\0b\n", open_stdin=True, escalate="why", stream=True
    )
    approval = connection.notification("approval.pending")["approval"]
    listing = box.sbxctl("approve").stdout
    assert r"Input      a\x00b\n" in listing
    assert "whatever the requester sends" in listing
    box.sbxctl("deny", approval)


def test_deny_refuses_the_command(box):
    process, approval = escalate(box, "touch ran")
    box.sbxctl("deny", approval)
    assert process.wait(30) == 126
    assert not (box.source / "ran").exists()
    assert box.sbxctl("approve", approval, check=False).returncode == 1


def test_approve_asks_on_a_terminal_and_ignores_keys_typed_before(box):
    process, _ = escalate(box, "touch ran")
    for answer, outcome in (("\n", None), ("y\n", 0)):
        with Terminal(box, ["sbxctl", "approve"], typed_ahead=b"y\n") as terminal:
            terminal.expect("Allow it?")
            terminal.type(answer)
            assert terminal.wait() == 0
            assert ("Approved" in terminal.text) == (outcome == 0)
    assert process.wait(30) == 0
    assert (box.source / "ran").exists()


def test_policy_show_check_and_masks(box):
    for name in (".env", "#odd [1]/.env", "main.c"):
        box.write(name, "x")
    shown = box.sbxctl("policy", "show", "--policy", "strict").stdout
    box.write(box.scratch / "p.json", shown)
    assert box.sbxctl("policy", "show", "--policy", box.scratch / "p.json").stdout == shown
    assert json.loads(box.sbxctl("policy", "show").stdout)["preset"] == "agent"

    assert "allowed" in box.sbxctl("policy", "check", "--write", "main.c").stdout
    for arguments in ([".env"], ["--write", "/usr/bin/env"]):
        result = box.sbxctl("policy", "check", *arguments, check=False)
        assert (result.returncode, "denied" in result.stdout) == (1, True)
    assert re.search(r"^\w+ +\.env$", box.sbxctl("policy", "masks").stdout, re.MULTILINE)
    assert box.sbxctl("policy", "masks", "--dockerignore").stdout.splitlines() == [r"\#odd \[1\]/.env", ".env"]


def test_doctor_tries_what_is_available_and_cleans_up(box):
    result = box.sbxctl("doctor", env={**box.env, "TMPDIR": str(box.scratch)})
    info = box.call("daemon.info")
    for entry in info["backends"] + info["modes"]:
        if entry["available"] and entry["name"] not in ("auto", "container"):
            assert re.search(rf"^  {entry['name']} +ok ", result.stdout, re.MULTILINE), result.stdout
    assert "'sbxctl run' works" in result.stdout
    assert snapshot(box.scratch) == {}


def test_doctor_says_why_a_backend_is_missing(own_box):
    box = own_box(config="[daemon]\nbackends = host\n")
    result = box.sbxctl("doctor", check=False)
    assert result.returncode == 1
    assert re.search(r"^  native +(missing|FAILED) +\w", result.stdout, re.MULTILINE)
    assert "does not work" in result.stdout


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("sbxctl di", ["diff", "discard"]),
        ("sbxctl --json apply --d", ["--directory", "--dry-run"]),
        ("sbxctl run --mode = t", ["tmpfs"]),
        ("sbxctl diff -w default pend", [r"pending\ \$\(id\)"]),
        ("sbxctl rollback s", ["saved", "s1"]),
        ("sbxctl revert s", ["s1"]),
        ("sbxctl diff --run l", ["last"]),
        ("sbxctl diff --from def", ["default"]),
        ("sbxctl resolve --take m", ["markers"]),
        ("sbxctl run ls --al", []),
    ],
)
def test_bash_completion(box, line, offered):
    box.run("touch 'pending $(id)'")
    box.sbxctl("checkpoint", "saved")
    script = (REPO / "client/sbxctl/completion/sbxctl.bash").read_text()
    script += f'COMP_WORDS=({line}); COMP_CWORD={len(line.split()) - 1}; _sbxctl; printf "%s\\n" "${{COMPREPLY[@]}}"'
    assert [word for word in box.host(script).stdout.splitlines() if word] == offered
