"""What a live workspace is shown of the host never includes what its processes may not read or write."""

import os

import pytest
from agent_tools import Shell
from live_tools import REPOSITORY, Live, Resident, RpcError, Watcher, refusal

STRICT = {"masks": [{"pattern": "private.txt"}]}
PROTECTING = {"filesystem": {"protect": ["keep"]}}


def settle(live):
    """A new command begins only once the workspace shows all that the host has done."""
    live.out("true")


def test_a_looser_stored_policy_shows_a_live_process_nothing(box):
    box.write("private.txt", "SECRET\n")
    live = Live(box, policy=STRICT)
    job = Resident(live)
    assert refusal(box, "execute", workspace=live.id, command="true", policy={}).kind == "busy"
    live.pending()
    live.call("apply")
    assert "SECRET" not in job.attempt("cat private.txt")[0]


@pytest.mark.parametrize("runs", [False, True], ids=["only reviewed", "run"])
def test_a_kept_mount_shows_nothing_of_what_a_policy_in_between_unmasked(box, runs):
    box.write("private.txt", "SECRET\n")
    live = Live(box, policy=STRICT)
    assert "SECRET" not in live.run("cat private.txt")["stdout"]
    live.call("set_policy", policy={})
    live.pending()
    if runs:
        assert live.out("cat private.txt") == "SECRET\n"
    live.call("set_policy", policy=STRICT)
    assert "SECRET" not in live.run("cat private.txt")["stdout"]


def test_a_carried_file_is_concealed_once_it_is_masked(box):
    box.write("private.txt", "old\n")
    live = Live(box)
    watcher = Watcher(live, ".")
    box.write("private.txt", "SECRET\n")
    watcher.hears("private.txt", "SECRET\n")
    fork = live.fork()
    watcher.end()
    for workspace in (live, fork):
        assert "SECRET" not in workspace.run("cat private.txt", policy=STRICT)["stdout"]


def test_a_protected_file_that_is_missing_for_a_while_stays_protected(each):
    each.write("d/keep", "old\n")
    live = Live(each, policy=PROTECTING)
    job = Resident(live)
    each.host("mv d/keep d/backup")
    settle(live)
    each.host("echo new >d/keep")
    job.comes_to_see("cat d/keep", "new\n")
    assert job.attempt("echo agent >>d/keep")[1] != 0


def test_a_secret_that_is_missing_for_a_while_stays_concealed(each):
    live = Live(each)
    live.server()
    each.write(".env", "KEY=one\n")
    job = Resident(live)
    each.host("rm .env")
    settle(live)
    each.write(".env", "KEY=two\n")
    settle(live)
    assert "two" not in job.attempt("cat .env")[0]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make other users' files")
@pytest.mark.parametrize(
    "script",
    [
        "echo SECRET >t; chown 4321:4321 t; chmod 600 t; mv t theirs",
        "chown 4321:4321 theirs; chmod 600 theirs; echo SECRET >>theirs",
        "mkdir -m 700 t; echo SECRET >t/f; chown 4321:4321 t; mv t directory",
    ],
)
def test_roots_commands_cannot_read_another_users_file_that_was_carried_in(own_box, script):
    box = own_box("root")
    live = Live(box)
    watcher = Watcher(live, ".")
    box.write("theirs", "public\n")
    watcher.hears("theirs", "public\n")
    box.host(script)
    assert "SECRET" not in live.run("cat theirs directory/f")["stdout"]


def test_a_directory_that_a_mount_holds_does_not_follow_the_host_out_of_the_source(box):
    box.write("d/keep")
    live = Live(box, policy=PROTECTING)
    live.server("echo w >d/work")
    box.host(f"mv d {box.scratch}/out")
    settle(live)
    box.host(f"echo KEY=SECRET >{box.scratch}/out/.env")
    assert "SECRET" not in live.run("cat d/.env")["stdout"]


@pytest.mark.guest
@pytest.mark.parametrize("holder", ["process", "mount"])
def test_a_held_directory_that_the_host_renames_is_shown_under_its_new_name(box, holder):
    box.write("d/a", "A\n")
    box.write("d/keep")
    live = Live(box, policy=PROTECTING if holder == "mount" else {})
    live.server("echo w >d/work" + ("; cd d" if holder == "process" else ""))
    box.host("mv d e")
    try:
        settle(live)
        box.write("e/.env", "KEY=SECRET\n")
        assert live.run("cat e/a; grep -s SECRET d/.env e/.env")["stdout"] == "A\n"
    except RpcError as error:
        assert error.kind == "busy" and "sleep" in error.message, error.message


def test_an_ignore_file_that_is_a_pipe_blocks_nothing(box):
    box.host(f"mkdir s; touch s/a; {REPOSITORY}; mkfifo s/.gitignore")
    watcher = Watcher(Live(box), ".")
    box.host("mkdir s/new; printf x >s/new/probe")
    watcher.hears("s/new/probe", "x")


def test_a_shells_first_command_has_each_warning_once(box):
    box.host(f"echo A=1 >.env; {REPOSITORY}")
    [warning] = Shell(box)("true")["warnings"]
    assert warning.startswith(".env: not masked")
