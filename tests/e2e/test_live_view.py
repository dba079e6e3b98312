"""Host edits reach new commands at once, and live processes and their watchers within a second."""

import statistics
import time

import pytest
from agent_tools import Shell
from live_tools import (
    REPOSITORY,
    SLOWDOWN,
    Job,
    Live,
    Resident,
    Watcher,
    both_saves,
    edit,
    handicapped,
    nine_lines,
    told,
)

from harness import RpcError

LISTING = "find . -name .git -prune -o -type f -exec grep -H '' {} + -o -printf '%p %y %m %l\\n' | sort"
TREE = "mkdir -p d/e; for f in a b d/f d/e/g; do echo $f >$f; done; ln -s a link"
HOST_EDITS = [
    "echo longer in place >a",
    "echo by rename >t; mv t a",
    "echo new >d/new",
    "rm b",
    "echo again >b",
    "mv b d/moved",
    "ln -sfn d/f link",
    "mkdir -p x/y; echo deep >x/y/z",
    "chmod 700 x",
    "mv x d/x",
    "rm -r d/e; echo now a file >d/e",
    "rm a; mkdir a; echo now a directory >a/f",
    "cp -r d t; echo replaced >t/f; rm -r d; mv t d",
    "rm -r d",
]
REPLACEMENTS = {
    "removed and made again": "rm -r d; mkdir d; echo new >d/f; echo new >d/g",
    "moved away and replaced": "mkdir t; echo new >t/f; echo new >t/g; mv d away; mv t d",
}


def branches(box):
    """On main, with `d` and `only-main`. The branch `side` has another `a`, and `e` and `only-side` instead."""
    box.host(f"""
        set -e; echo side >a; echo side >only-side; mkdir e; echo side >e/f; {REPOSITORY}; git branch side
        git rm -qr e only-side; echo main >a; echo main >only-main; mkdir d; echo main >d/f
        git add -A; git commit -qm main
    """)


@pytest.mark.guest
def test_a_running_command_sees_a_save_by_rename_and_a_file_that_it_had_missed(each):
    each.write("f", "old\n")
    job = Resident(Live(each))
    assert job.attempt("cat f new 2>/dev/null") == ("old\n", 1)
    each.host("echo saved >t; mv t f; echo made >new")
    job.comes_to_see("cat f new", "saved\nmade\n")


def test_a_save_arrives_within_a_second(each):
    each.write("f", "old\n")
    job = Resident(Live(each))
    job.out("exec 7<f")
    delays = []
    for number in range(5):
        each.host(f"echo {number} >t; mv t f")
        start = time.monotonic()
        job.comes_to_see("cat f", f"{number}\n")
        delays.append(time.monotonic() - start)
    assert statistics.median(delays) < SLOWDOWN, delays


@pytest.mark.guest
def test_a_running_command_follows_every_kind_of_host_edit(each):
    each.host(TREE)
    live = Live(each)
    job = Resident(live)
    for script in [":", *HOST_EDITS]:
        each.host(script)
        job.comes_to_see(LISTING, each.host(LISTING).stdout)
    assert live.pending() == {}


def check_next_commands(box):
    box.host(TREE)
    live = Live(box)
    live.server("exec 7<a 8<b")
    shell = Shell(box)
    for number, script in enumerate([":", *HOST_EDITS]):
        expected = box.host(f"{script}; {LISTING}").stdout
        assert (shell, live)[number % 2].out(LISTING) == expected, script
    assert live.pending() == {}


def test_the_next_command_sees_every_kind_of_host_edit(each):
    check_next_commands(each)


@handicapped
def test_the_next_command_sees_every_kind_of_host_edit_when_events_are_missed(own_box, handicap):
    check_next_commands(own_box(env=handicap))


@handicapped
def test_a_running_command_comes_to_see_host_edits_when_events_are_missed(own_box, handicap):
    box = own_box(env=handicap)
    box.host(TREE)
    live = Live(box)
    job = Resident(live)
    job.out("exec 7<d/e/g; ! test -e d/e/new")
    box.host("echo saved >t; mv t d/e/g; echo made >d/e/new")
    job.comes_to_see("cat d/e/g d/e/new", "saved\nmade\n")
    job.out("echo agent >d/e/mine")
    assert live.pending() == {"d/e/mine": "added"}


@pytest.mark.guest
@both_saves
def test_a_held_file_shows_the_hosts_save_and_apply_keeps_both_edits(each, save):
    each.write("a", nine_lines())
    live = Live(each)
    shell = Shell(each)
    shell.out("{ sleep 900 & } 7<a")
    each.host(edit("a", 2, "host", save))
    assert shell.out(f"cat a; {edit('a', 8, 'agent')}") == nine_lines(host=2)
    each.call("shell.close", shell=shell.id)
    live.call("apply")
    assert live.on_host("a") == nine_lines(host=2, agent=8)


def test_a_held_file_can_be_deleted_and_made_again_and_its_holder_keeps_the_old_one(each):
    each.write("a", "first\n")
    live = Live(each)
    job = Resident(live)
    job.out("exec 7<a")
    each.host("rm a")
    job.comes_to_see("ls; test -e a || echo gone", "gone\n")
    each.write("a", "second\n")
    job.comes_to_see("cat a", "second\n")
    assert (job.out("cat <&7"), live.pending()) == ("first\n", {})


def test_a_program_that_is_running_can_be_replaced(each):
    each.host("cp /bin/bash tool")
    live = Live(each)
    server = Job(live, "exec ./tool -c 'echo ready; read'")
    each.host("cp /bin/echo t; mv t tool")
    assert (live.out("./tool rebuilt"), server.alive) == ("rebuilt\n", True)


def test_file_calls_see_the_save_of_a_held_file(each):
    each.write("a", "old\n")
    live = Live(each)
    live.server("exec 7<a")
    each.host("echo saved >t; mv t a; touch b")
    assert each.call("file.read", workspace=live.id, path="a")["content"] == "saved\n"
    assert [entry["name"] for entry in each.call("file.list", workspace=live.id, path=".")["entries"]] == ["a", "b"]


@pytest.mark.guest
def test_a_commit_keeps_the_files_of_a_directory_that_checkouts_remade_under_an_idle_shell(each):
    branches(each)
    live = Live(each)
    shell = Shell(each)
    shell.out("cd d; kept=yes")
    each.host("git checkout -q side; git checkout -q main")
    live.out("echo more >>a; git commit -qam inside")
    assert shell.out("ls; echo $kept $PWD") == f"f\nyes {each.source}/d\n"
    each.call("shell.close", shell=shell.id)
    live.call("apply")
    assert each.host("git show --format=%s --name-status; git status -s").stdout == "inside\n\nM\ta\n"


@pytest.mark.guest
@pytest.mark.parametrize("replace", REPLACEMENTS.values(), ids=REPLACEMENTS)
@pytest.mark.parametrize("hold", ["cd d", "cd d/sub", "exec 7<d", "exec 7<d/f"])
def test_a_replaced_directory_that_is_held_lists_correctly_or_commands_are_refused(each, hold, replace):
    each.host("mkdir -p d/sub; echo old >d/f; echo old >d/old")
    live = Live(each)
    holder = live.server(hold)
    expected = each.host(f"{replace}; {LISTING}").stdout
    try:
        assert live.out(LISTING) == expected
    except RpcError as error:
        assert error.kind == "busy" and "sleep" in told(error), told(error)
    assert holder.alive
    holder.end()
    assert (live.out(LISTING), live.pending()) == (expected, {})


@pytest.mark.guest
def test_a_watched_directory_of_a_checkpoint_lists_correctly_once_replaced_or_its_watcher_is_named(each):
    each.write("d/f", "old\n")
    live = Live(each)
    live.out("echo agent >d/mine")
    live.call("checkpoint")
    live.server()
    watcher = Watcher(live, ".")
    each.host("rm -r d; mkdir d; echo new >d/g")
    try:
        assert live.out("ls d") == "g\nmine\n"
    except RpcError as error:
        assert (error.kind, "python3" in error.message, "sleep" in error.message) == ("busy", True, False), told(error)
        watcher.end()
    assert live.out("ls d") == "g\nmine\n"


def test_a_replaced_directory_heals_when_its_holder_leaves_it_though_other_processes_stay(each):
    each.write("d/f", "old\n")
    live = Live(each)
    server, holder = live.server(), Resident(live)
    holder.out("cd d")
    each.host(REPLACEMENTS["removed and made again"])
    try:
        assert Shell(each).out("ls d") == "f\ng\n"
    except RpcError as error:
        assert error.kind == "busy" and "bash" in told(error), told(error)
    holder.out(f"cd {each.source}")
    assert live.out("ls d; cat d/*") == "f\ng\nnew\nnew\n"
    assert server.alive and holder.alive


def test_a_running_command_follows_a_checkout(each):
    branches(each)
    live = Live(each)
    job = Resident(live)
    look = f"{LISTING}; git --no-optional-locks status -sb"
    job.out(f"exec 7<a; {look}")
    for branch in ("side", "main"):
        job.comes_to_see(look, each.host(f"git checkout -q {branch}; {look}").stdout)
    assert live.pending() == {}


@pytest.mark.parametrize("beside_a_server", [False, True], ids=["still", "live"])
@pytest.mark.parametrize("between", ["nothing", "a checkpoint", "a partial discard"])
def test_a_deleted_name_is_not_listed_once_the_host_has_removed_its_directory(each, beside_a_server, between):
    """Overlayfs lists the whiteouts of a directory that no longer has a lower one."""
    each.write("d/deleted")
    live = Live(each)
    if beside_a_server:
        live.server()
    live.out("rm d/deleted; touch d/mine junk")
    if between == "a checkpoint":
        live.call("checkpoint", checkpoint="one")
    elif between == "a partial discard":
        live.call("discard", include=["junk"])
    each.host("rm -r d")
    assert live.out("ls d") == "mine\n"


def test_a_host_file_is_not_hidden_without_a_pending_deletion(each):
    live = Live(each)
    shell = Shell(each)
    shell.out("echo agent >f")
    each.write("f", "host\n")
    shell.out("rm f")
    each.host("rm f; echo later >f")
    assert (shell.out("cat f 2>/dev/null || :"), live.pending()) in [("later\n", {}), ("", {"f": "deleted"})]


def test_a_new_host_file_shows_in_a_directory_that_the_workspace_made_anew(each):
    each.write("d/old")
    live = Live(each)
    live.server()
    live.out("rm -r d; mkdir d; touch d/mine")
    each.write("d/hosts")
    assert live.out("ls d") == "hosts\nmine\n"
    assert live.pending() == {"d/mine": "added", "d/old": "deleted"}


@pytest.mark.guest
@both_saves
@pytest.mark.parametrize("watched", [".", "d/f"], ids=["directory", "file"])
def test_a_watcher_hears_each_save_and_none_is_a_change(each, watched, save):
    each.write("d/f", "0\n")
    live = Live(each)
    watcher = Watcher(live, watched)
    for number in range(3):
        each.host(edit("d/f", number, number + 1, save))
        watcher.hears("d/f", f"{number + 1}\n")
    assert (live.pending(), each.sbxctl("diff").stdout) == ({}, "")


def test_a_watcher_hears_files_and_directories_come_and_go(each):
    each.write("old", "old")
    live = Live(each)
    watcher = Watcher(live, ".")
    for script, path, content in [
        ("printf 1 >new", "new", "1"),
        ("rm old", "old", None),
        ("printf 2 >old", "old", "2"),
        ("mv new renamed", "renamed", "1"),
        (":", "new", None),
        ("mkdir -p d/e; printf 3 >d/e/f", "d/e/f", "3"),
        ("printf 4 >d/e/f", "d/e/f", "4"),
        ("rm -r d", "d/e/f", None),
    ]:
        each.host(script)
        watcher.hears(path, content)
    assert (live.out("ls"), live.pending()) == ("old\nrenamed\n", {})


def test_a_watcher_of_one_file_hears_its_deletion(each):
    each.write("f")
    watcher = Watcher(Live(each), "f")
    each.host("rm f")
    watcher.hears("f", None)


@pytest.mark.guest
def test_a_watcher_hears_a_checkout_and_the_way_back(each):
    branches(each)
    live = Live(each)
    watcher = Watcher(live, ".")
    for branch in ("side", "main"):
        each.host(f"git checkout -q {branch}")
        for path in ("a", "only-side", "only-main", "d/f", "e/f"):
            watcher.hears(path, live.on_host(path))
        assert live.out(LISTING) == each.host(LISTING).stdout
    assert live.pending() == {}


@pytest.mark.parametrize("watched", [".", "d/f"], ids=["directory", "file"])
def test_a_watcher_hears_the_agent_and_the_host_in_turn(each, watched):
    each.write("d/f", nine_lines())
    live = Live(each)
    watcher = Watcher(live, watched)
    live.out(edit("d/f", 5, "first", "in-place"))
    watcher.hears("d/f", nine_lines(first=5))
    each.host(edit("d/f", 2, "host"))
    watcher.hears("d/f", nine_lines(first=5, host=2))
    live.out(edit("d/f", 8, "agent", "in-place"))
    watcher.hears("d/f", nine_lines(first=5, host=2, agent=8))


@pytest.mark.guest
def test_a_watcher_still_hears_a_new_directory_after_it_is_applied(each):
    live = Live(each)
    watcher = Watcher(live, ".")
    live.out("mkdir -p d/e; printf 1 >d/e/f")
    watcher.hears("d/e/f", "1")
    live.call("apply")
    live.out("printf 2 >d/e/f")
    watcher.hears("d/e/f", "2")
    live.call("apply")
    each.host("printf 3 >d/e/f; printf 4 >d/e/g")
    watcher.hears("d/e/f", "3")
    watcher.hears("d/e/g", "4")
    assert live.pending() == {}


@pytest.mark.parametrize("alive", [False, True])
@pytest.mark.parametrize("history", ["plain", "directory made anew", "checkpoints"])
def test_removing_ones_own_new_file_shows_the_one_that_the_host_added_meanwhile(box, history, alive):
    box.write("d/old")
    live = Live(box)
    job = Resident(live) if alive else None
    if history == "directory made anew":
        live.out("rm -r d; mkdir d")
    for script in ("echo agent >d/a", "rm d/a"):
        live.out(script)
        box.host("test -e d/a || echo host >d/a")
        if history == "checkpoints":
            live.call("checkpoint", checkpoint=script[:2])
    assert live.out("cat d/a") == "host\n"
    assert "d/a" not in live.pending()
    assert not job or job.alive
