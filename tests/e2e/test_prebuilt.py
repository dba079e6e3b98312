"""Sandboxes that are built before their run, and directories that outlive one: nobody may be able to tell."""

import functools
import itertools
import os
import re
import signal
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest

from harness import RpcError, wait_for
from harness.observe import is_running, process_status

LOOK = "for d in . ~; do find $d -path '*/.git/objects' -prune -o -printf '%p %y %m\\n' -type f -exec cat {} \\; ; done"
_names = itertools.count()


def one_shot(box, script, **params):
    return box.run(script, name=None, **params)


@pytest.fixture
def own_box(own_box):
    """Its daemon logs what becomes of each prebuilt sandbox."""
    return functools.partial(own_box, env={"SANDBOXD_TEST_LOG_PREBUILT": "1"})


@pytest.fixture
def box(own_box):
    return own_box()


def logged(box, *events):
    """The workspaces over this source of which the log has one of these events, the oldest first."""
    lines = re.findall(rf"prebuilt (\w+) (\w+) over {re.escape(str(box.source))}$", box.daemon.log(), re.MULTILINE)
    return [workspace for event, workspace in lines if event in events]


def waiting_workspaces(box):
    """Empty while a sandbox is being built. The first serves the next run."""
    if len(logged(box, "ordered")) > len(logged(box, "answered")):
        return []
    return [workspace for workspace in logged(box, "ready") if workspace not in logged(box, "taken", "dismissed")]


def prime(box, **params):
    """Has a sandbox prebuilt for runs like these. Returns the workspaces that wait, by the pid of their command."""
    box.call("daemon.gc")
    one_shot(box, "true", **params)
    one_shot(box, "true", **params)
    waiting = wait_for(lambda: waiting_workspaces(box))
    found = {}
    for pid in box.daemon.children():
        with suppress(OSError):
            match = re.search(r"/(w_\w+)/tmp ", Path(f"/proc/{pid}/mountinfo").read_text(errors="replace"))
            if match and match[1] in waiting and not process_status(pid).get("NSpid", "").endswith("\t1"):
                found[pid] = match[1]
    assert sorted(found.values()) == sorted(waiting)
    return found


def served(box, script, meanwhile=lambda: None, last=None, **params):
    """A run of the script that a prebuilt sandbox has served. `last` has params for it alone."""
    waiting = prime(box, **params)
    meanwhile()
    run = one_shot(box, script, **{**params, **(last or {})})
    assert run["workspace"] in waiting.values()
    return run


def directories_in_store(box):
    return sorted(path.name for path in (box.daemon.state_dir / "layers" / str(box.uid)).glob("*[._]*"))


def test_a_prebuilt_sandbox_gives_the_same_run_as_a_new_sandbox(own_box, setting):
    each = own_box(setting)
    each.write(".env", "TOKEN=secret\n")
    each.write(each.home / ".ssh/id_ed25519", "secret\n")
    each.write(each.home / ".bashrc", "visible\n")
    each.host("git init -q . && mkdir sub && echo one > sub/file")
    script = f"env | sort; ls /proc/self/fd; umask; cat; cd ..; {LOOK}; echo two >> sub/file; exit 3"
    params = {"cwd": "sub", "stdin": "input\n", "env": {"GREETING": "hello", "EMPTY": ""}}

    first = one_shot(each, script, **params)
    later = served(each, script, **params)

    assert "visible" in first["stdout"]
    assert "secret" not in first["stdout"]
    for key in ("stdout", "stderr", "exit_code", "changes", "warnings", "disposition"):
        assert later[key] == first[key]
    assert later["audit"]["full"]
    assert later["audit"]["environment"] == first["audit"]["environment"]
    assert each.call("run.get", run=later["run"])["audit"] == later["audit"]
    each.call("workspace.apply", workspace=later["workspace"])
    assert (each.source / "sub/file").read_text() == "one\ntwo\n"


def test_a_prebuilt_sandbox_takes_the_values_of_its_own_run(box):
    last = {"argv": ["printenv", "TOKEN"], "env": {"TOKEN": "later"}}
    assert served(box, None, last=last, env={"TOKEN": "earlier"})["stdout"] == "later\n"


def test_a_prebuilt_sandbox_holds_no_values_of_earlier_runs(box, site):
    if os.geteuid() != 0 or site.sanitized:
        pytest.skip("reading a prebuilt sandbox's heap takes root, and a build without a sanitizer")
    for pid in prime(box, env={"TOKEN": "earlier-value"}):
        heap = heap_of(pid)
        assert b"TOKEN=" in heap
        assert b"earlier-value" not in heap


def heap_of(pid):
    start, end = re.search(r"(\w+)-(\w+) .*\[heap\]", Path(f"/proc/{pid}/maps").read_text()).groups()
    with Path(f"/proc/{pid}/mem").open("rb") as memory:
        memory.seek(int(start, 16))
        return memory.read(int(end, 16) - int(start, 16))


def test_a_prebuilt_sandbox_has_a_terminal_a_proxy_and_room_for_a_long_script(box):
    assert served(box, "stty size", tty={"rows": 31, "cols": 99})["stdout"] == "31 99\r\n"
    assert served(box, f"echo {'x' * 200_000} | wc -c")["stdout"] == "200001\n"
    run = served(box, "curl -s -o /dev/null -w '%{http_code}' http://refused.invalid/", allow_net=["listed.invalid"])
    assert (run["stdout"], run["denials"][0]["kind"]) == ("403", "host")


def test_idle_shells_keep_no_prebuilt_sandbox_from_being_built(own_box):
    box = own_box()
    elsewhere = box.sibling()
    for _ in range(min(os.cpu_count() + 1, 9)):
        elsewhere.call("shell.open", workspace=elsewhere.workspace)
    assert served(box, "echo served")["stdout"] == "served\n"


def test_no_sandbox_serves_two_runs(box):
    prime(box)
    script = "ls -A /tmp /dev/shm /run ~; echo $$; for d in /tmp /dev/shm /run ~; do touch $d/mark; done"
    runs = [served(box, script) for _ in range(3)]
    assert {run["stdout"] for run in runs} == {runs[0]["stdout"]}
    assert "mark" not in runs[0]["stdout"]
    assert len({run["workspace"] for run in runs}) == len(runs)


def protecting(glob):
    return {"policy": {"filesystem": {"protect": [glob]}}}


REPLACE_A = "mv a ../old; mkdir a; mv ../old/b a/; echo new > a/f; echo TOKEN=secret > ../old/.env"
HOST_CHANGES = {
    "an edit": ({}, "echo edited > a/f; echo new > new; rm README"),
    "a new secret": ({}, "echo TOKEN=secret > a/.env"),
    "a secret that is gone": ({}, "rm .env"),
    "a replaced protected file": (protecting("/README"), "echo new > new; mv new README"),
    "a replaced protected directory": (protecting("/a"), "mv a ../old; mkdir a; echo new > a/new"),
    "a new index": ({"policy": {"masks": [{"pattern": ".env", "mode": "hide"}]}}, "git add -f .env a/f"),
    "a replaced source": ({}, 'cd ..; mv "$OLDPWD" old; mkdir "$OLDPWD"; echo new > "$OLDPWD/new"'),
    "the source's mode": ({}, "chmod 700 ."),
    "a replaced directory above a protected one": (protecting("/a/b"), REPLACE_A),
    "a replaced directory above cwd": ({"cwd": "a/b"}, REPLACE_A),
    "a replaced cwd": ({"cwd": "a/b"}, "mv a/b ../old; mkdir a/b; echo new > a/b/new"),
    "a new entry of the home": ({}, "echo secret > ~/taxes"),
    "a new credential store": ({}, "mkdir ~/.config/gh; echo secret > ~/.config/gh/hosts.yml"),
    "a new history": ({}, "echo secret > ~/.node_repl_history"),
    "a store that became a link": ({}, "rm -r ~/.aws; echo secret > ~/.config/aws; ln -s .config/aws ~/.aws"),
    "a token in the home's settings": ({}, "echo 'token = secret' > ~/.config/settings"),
    "an edit of the home's settings": ({}, "echo 'theme = light' > ~/.config/settings"),
    "a replaced home": ({}, "mv ~ ../old; mkdir ~; echo new > ~/.new"),
    "the way to a hidden path": (
        {"policy": {"filesystem": {"hide": ["~/.config/tool/token"]}}},
        "mkdir ~/.config/tool; echo new > ~/.config/tool/settings",
    ),
    "a new hidden path": (
        {"policy": {"filesystem": {"hide": ["~/.config/tool/token"]}}},
        "mkdir ~/.config/tool; echo secret > ~/.config/tool/token",
    ),
}
HARMLESS_CHANGES = ["an edit", "an edit of the home's settings"]


@pytest.mark.parametrize("change", HOST_CHANGES)
def test_a_run_sees_the_host_as_it_is_now(box, change):
    params, script = HOST_CHANGES[change]
    box.host(
        "git init -q . && mkdir -p a/b ~/.config ~/.aws && echo old | tee README > a/f && echo TOKEN=secret > .env"
    )
    (waiting,) = prime(box, **params).values()

    box.host(script)
    look = f"ls; cd {box.source}; {LOOK} | sort; git status --short"
    run = one_shot(box, look, **params)
    new = box.run(look, name=f"new{next(_names)}", **params)

    assert (run["stdout"], run["stderr"]) == (new["stdout"], new["stderr"])
    assert "secret" not in run["stdout"]
    assert waiting in logged(box, "taken" if change in HARMLESS_CHANGES else "stale")


def test_a_granted_path_and_a_relocated_store_are_as_they_are_now(box):
    data = box.write(box.home / ".xdg/settings", "old\n").parent
    shown = box.write(box.scratch / "shown", "old\n")
    params = {"env": {"XDG_CONFIG_HOME": str(data)}, "policy": {"filesystem": {"read": [str(shown)]}}}

    prime(box, **params)
    box.host(f"echo new > {shown}.new; mv {shown}.new {shown}")
    assert one_shot(box, f"cat {shown}", **params)["stdout"] == "new\n"

    prime(box, **params)
    box.write(data / "gh/hosts.yml", "secret\n")
    assert one_shot(box, f"cat {data}/settings {data}/gh/hosts.yml", **params)["stdout"] == "old\n"


def test_a_source_that_is_gone_or_leads_elsewhere_is_noticed(box):
    link = box.scratch / "link"
    link.symlink_to(box.source)
    prime(box, source=link)
    link.unlink()
    link.symlink_to(box.write(box.scratch / "other/file").parent)
    assert one_shot(box, "ls", source=link)["stdout"] == "file\n"

    prime(box)
    box.source.chmod(0o555)
    with pytest.raises(RpcError, match="cannot write to the source"):
        one_shot(box, "true")


def test_what_the_host_wrote_while_a_prebuilt_sandbox_waited_is_no_conflict(box):
    file = box.write("file", "old\n")
    run = served(box, "echo run >> file", meanwhile=lambda: box.host("echo host > file; sleep 0.02"))
    box.call("workspace.apply", workspace=run["workspace"])
    assert file.read_text() == "host\nrun\n"


def test_another_policy_or_caller_gets_no_prebuilt_sandbox_of_this_one(box):
    box.write("notes", "plain\n")
    waiting = prime(box)
    run = one_shot(box, "cat notes", policy={"masks": [{"pattern": "notes", "mode": "empty"}]})
    assert (run["stdout"], run["workspace"] in waiting.values()) == ("", False)
    if os.geteuid() == 0:
        other = box.sibling(other_user=1)
        with pytest.raises(RpcError, match="source"):
            one_shot(other, "true", source=box.source, inherit_env=box.env)


def test_a_refused_command_ends_its_prebuilt_sandbox(box):
    policy = {"commands": {"deny": ["curl"]}}
    run = served(box, "curl --version", policy=policy)
    assert (run["exit_code"], run["stdout"], run["disposition"]) == (126, "", "empty")
    wait_for(lambda: run["workspace"] not in directories_in_store(box))


def test_a_prebuilt_sandbox_is_nobodys_workspace_until_it_is_used(own_box):
    box = own_box(config="[quota]\nworkspaces = 1\n")
    (waiting, *_) = prime(box).values()
    assert box.call("workspace.list")["workspaces"] == []
    with pytest.raises(RpcError, match="no workspace"):
        box.call("workspace.get", workspace=waiting)

    box.run("touch kept")
    with pytest.raises(RpcError, match="quota"):
        one_shot(box, "true")


def test_a_new_ceiling_holds_at_once(own_box):
    box = own_box()
    box.write("notes", "plain\n")
    prime(box)
    box.daemon.config_file.write_text("[ceiling]\nmasks.hide = notes\n")
    box.daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "reloaded" in box.daemon.log())
    assert one_shot(box, "cat notes")["stdout"] == ""


def test_a_new_mount_ends_the_prebuilt_sandboxes(own_box, monkeypatch):
    """The mount exists only in a namespace made for this daemon."""
    if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "true"], check=False).returncode != 0:
        pytest.skip("needs root, with a mount namespace")
    box = own_box(start=False)
    monkeypatch.setattr(type(box.daemon), "argv", ["unshare", "--mount", *box.daemon.argv])
    box.daemon.start()
    waiting = prime(box)
    subprocess.run(["nsenter", "-m", "-t", str(box.daemon.pid), "mount", "-t", "tmpfs", "-", box.scratch], check=True)
    wait_for(lambda: not any(map(is_running, waiting)))


@pytest.mark.parametrize("victim", ["command", "init", "launcher"])
def test_a_run_does_not_go_to_a_prebuilt_sandbox_that_has_lost_a_process(own_box, victim):
    box = own_box()
    commands = list(prime(box))
    inits = [int(process_status(pid)["PPid"]) for pid in commands]
    pids = {"command": commands, "init": inits, "launcher": [box.daemon.launcher_pid(box.caller)]}[victim]
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    # A sandbox that is still dying is like one that is killed just after a run has taken it.
    wait_for(lambda: not any(map(process_status, pids)) and not any(map(is_running, inits)))
    assert one_shot(box, "sleep 0.05; echo alive")["stdout"] == "alive\n"


@pytest.mark.parametrize("how", ["gc", "stop", "kill"])
def test_prebuilt_sandboxes_end_with_gc_and_with_the_daemon(own_box, how):
    box = own_box()
    waiting = prime(box)
    if how == "gc":
        box.call("daemon.gc")
    else:
        getattr(box.daemon, how)()
    wait_for(lambda: not any(map(is_running, waiting)))
    if how != "kill":
        wait_for(lambda: not any(name.startswith("w_") for name in directories_in_store(box)))


def test_work_survives_a_database_that_knew_only_the_prebuilt_sandbox(own_box):
    """As after a power cut that takes the database's last commits."""
    box = own_box()
    database = box.daemon.database(box.caller)

    def back_up():
        box.call("run.list")
        with closing(sqlite3.connect(database)) as live, closing(sqlite3.connect(box.scratch / "old.db")) as old:
            live.backup(old)

    run = served(box, "echo work > precious", meanwhile=back_up)
    box.daemon.kill()
    for suffix in ("-wal", "-shm"):
        Path(f"{database}{suffix}").unlink(missing_ok=True)
    database.write_bytes((box.scratch / "old.db").read_bytes())

    box.daemon.start()
    box.call("daemon.gc", all=True)
    box.daemon.stop()
    assert [path.read_text() for path in box.daemon.state_dir.rglob(f"{run['workspace']}.*/precious")] == ["work\n"]


# With the time of birth, since a new directory may get the number of an old one.
TMP_IDENTITY = "sleep 0.02; stat -c '%i %w' /tmp"
TMP_IDENTITY_UNKNOWN = " -\n"
# Only a short run leaves its directories to another, and on a busy machine none is short.
ALL_RUNS_SHORT = {"SANDBOXD_TEST_ALL_RUNS_SHORT": "1"}
VANDALISM = {
    "files": "mkdir $d/new; echo mark > $d/new/file; chmod 0 $d/new; ln -s mark $d/link",
    "modes": "chmod 2751 $d",
    "times": "touch -d 2001-01-01 $d",
    "attributes": 'python3 -c \'import os, sys; os.setxattr(sys.argv[1], "user.mark", b"1")\' $d',
    "flags": "chattr +A $d",
    "default ACLs": (
        'python3 -c \'import os, struct, sys; os.setxattr(sys.argv[1], "system.posix_acl_default",'
        ' struct.pack("<I" + "HHi" * 3, 2, 1, 7, -1, 4, 7, -1, 32, 7, -1))\' $d'
    ),
}
DESCRIBE = """
import os, subprocess, time
for top in ("/tmp", "/var/tmp", os.environ["HOME"], ".", ".."):
    status = os.stat(top)
    flags = subprocess.run(["lsattr", "-d", top], capture_output=True).stdout
    print(oct(status.st_mode), status.st_mtime > time.time() - 3600, os.listxattr(top), sorted(os.listdir(top)), flags)
"""


@pytest.mark.parametrize("what", VANDALISM)
def test_nothing_that_a_run_did_to_its_directories_reaches_a_later_one(own_box, what):
    box = own_box(env=ALL_RUNS_SHORT)
    describe = {"argv": ["python3", "-I", "-S", "-c", DESCRIBE]}
    new = one_shot(box, None, **describe)["stdout"]
    assert new.count("\n") == 5
    places = "/tmp /var/tmp ~ .." + ("" if what == "files" else " .")
    vandal = f"for d in {places}; do {VANDALISM[what]}; done"
    if box.run(f"{vandal}; python3 -I -S -c '{DESCRIBE}'")["stdout"] == new:
        pytest.skip(f"the scratch directory's file system has no {what}")

    if TMP_IDENTITY_UNKNOWN in one_shot(box, TMP_IDENTITY)["stdout"]:
        pytest.skip("the scratch directory's file system keeps no times of birth")

    def describes_a_new_sandbox_in_old_directories():
        stdout = one_shot(box, f"{TMP_IDENTITY}; python3 -I -S -c '{DESCRIBE}'")["stdout"]
        identity, description = stdout.split("\n", 1)
        assert description == new
        seen.append(identity)
        return seen.count(identity) > 1

    for _ in range(2):
        assert one_shot(box, vandal)["disposition"] == "empty"
        seen = []
        wait_for(describes_a_new_sandbox_in_old_directories)


def inodes_of_tmp(box, **params):
    return [one_shot(box, TMP_IDENTITY, **params)["stdout"] for _ in range(12)]


def test_directories_are_reused_only_where_no_descriptor_can_have_left(own_box):
    box = own_box(env=ALL_RUNS_SHORT)
    sealed = inodes_of_tmp(box)
    if sealed[0].endswith(TMP_IDENTITY_UNKNOWN):
        pytest.skip("the scratch directory's file system keeps no times of birth")
    assert len(set(sealed)) < len(sealed)

    for policy in ({"filesystem": {"write": [str(box.scratch)]}}, {"network": {"mode": "host"}}):
        other = box.sibling()
        assert len(set(inodes_of_tmp(other, policy=policy))) == len(sealed)
    wait_for(lambda: not any(name.startswith("leftover.") for name in directories_in_store(box)))
