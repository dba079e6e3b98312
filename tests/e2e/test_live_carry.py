"""Host files that are carried into a live workspace are never the agent's work, and weaken no guard."""

import contextlib
import os
import signal
import time

import pytest
from agent_tools import Shell
from live_tools import MIB, REPOSITORY, Job, Live, Resident, Watcher, edit, nine_lines, soon, stored_bytes, told

from harness import RpcError, snapshot, wait_for
from harness.observe import is_running, process_status

FILES = "grep -r '' . | sort"
SQL = """python3 -c 'import os, sqlite3, sys
database = sqlite3.connect("dev.db", isolation_level=None)
for statement in sys.argv[1:]:
    if statement == "crash":
        os._exit(0)
    for row in database.execute(statement):
        print(*row, flush=True)
database.close()' """
NEW_DATABASE = f"""{SQL} 'pragma journal_mode = wal' 'create table t(who)' "insert into t values ('first')" """
QUERY = f"{SQL} 'select who from t order by rowid' 'pragma integrity_check'"


def insert(who):
    return f"""{SQL} "insert into t values ('{who}')" """


def carry_some(box):
    """Gives a workspace with one change of the agent's, into which a save, a new file and a deletion were carried."""
    box.host("echo old >saved; echo old >deleted")
    live = Live(box)
    live.out("echo agent >mine")
    live.server("exec 7<saved 8<deleted")
    watcher = Watcher(live, ".")
    box.host("echo host >t; mv t saved; mkdir d; echo host >d/new; rm deleted")
    for path, content in {"saved": "host\n", "d/new": "host\n", "deleted": None}.items():
        watcher.hears(path, content)
    return live


def check_the_host_shows_through(live):
    """After carry_some(): no carried copy or deletion stands in the way of what the host does next."""
    assert live.pending() == {"mine": "added"}
    live.box.host("echo later >saved; echo later >deleted; rm -r d")
    assert live.out(f"ls; {FILES}") == "deleted\nmine\nsaved\n./deleted:later\n./mine:agent\n./saved:later\n"
    assert live.call("apply")["summary"]["total"] == 1
    assert live.box.host(FILES).stdout == live.out(FILES)


@pytest.mark.guest
def test_carried_files_are_in_no_list_of_changes(each):
    live = carry_some(each)
    assert live.run("cat saved d/new")["changes"] == []
    assert live.call("get")["summary"]["total"] == 1
    assert "host" not in live.call("diff")["patch"]
    check_the_host_shows_through(live)


def test_carried_files_are_not_the_changes_of_the_run_that_was_alive(each):
    each.write("f", "old\n")
    job = Resident(Live(each))
    job.out("exec 7<f; touch mine")
    each.host("echo host >t; mv t f")
    job.comes_to_see("cat f", "host\n")
    each.call("run.input", run=job.id, eof=True)
    assert [change["path"] for change in each.call("run.wait", run=job.id)["changes"]] == ["mine"]


def test_carried_files_are_not_in_a_checkpoint(each):
    live = carry_some(each)
    live.call("checkpoint", checkpoint="one")
    each.host("echo between >saved")
    live.call("rollback", checkpoint="one")
    assert live.out("cat saved") == "between\n"
    check_the_host_shows_through(live)


def test_carried_files_are_not_in_a_fork(each):
    check_the_host_shows_through(carry_some(each).fork())


@pytest.mark.parametrize("victim", [pytest.param("daemon", marks=pytest.mark.guest), "worker"])
def test_carried_files_are_no_changes_after_a_kill(own_box, setting, victim):
    box = own_box(setting)
    live = carry_some(box)
    helpers = box.daemon.children()
    if victim == "worker":
        workers = [pid for pid in helpers if process_status(pid).get("Name") == "sandboxd-worker"]
        assert workers
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
        wait_for(lambda: not any(map(is_running, workers)))
        wait_for(lambda: answers(live))
    else:
        box.daemon.kill()
        box.daemon.start()
    check_the_host_shows_through(live)


def answers(live):
    with contextlib.suppress(RpcError):
        return live.call("changes")


def test_the_agents_edit_of_a_carried_file_is_a_change_from_the_hosts_version(each):
    live = carry_some(each)
    live.out("echo agent >>saved; rm d/new; echo agent >deleted")
    assert live.pending() == {"mine": "added", "saved": "modified", "d/new": "deleted", "deleted": "added"}
    live.call("apply")
    assert each.host(FILES).stdout == "./deleted:agent\n./mine:agent\n./saved:agent\n./saved:host\n"


def test_carried_files_do_not_count_towards_layer_bytes(each):
    each.write("large")
    live = Live(each, policy={"limits": {"layer_bytes": MIB}})
    job = Resident(live)
    job.out("exec 7<large")
    each.host("head -c 4M /dev/urandom >t; mv t large")
    job.comes_to_see("wc -c <large", f"{4 * MIB}\n")
    run = live.run("echo small >mine")
    assert (run["status"], run["limit"], job.alive) == ("exited", None, True)
    assert live.run("head -c 4M /dev/urandom >too-much")["limit"] == "layer_bytes"


def test_carrying_keeps_to_its_budget_and_new_commands_still_see_the_host(own_box):
    box = own_box(env={"SANDBOXD_TEST_CARRY_BYTES": str(MIB)})
    box.write("small", "old")
    live = Live(box)
    watcher = Watcher(live, ".")
    before = stored_bytes(box)
    sums = box.host("for n in $(seq 16); do head -c 512K /dev/urandom >large$n; done; cksum large*").stdout
    assert live.out("cksum large*") == sums
    assert stored_bytes(box) - before < 2 * MIB
    assert watcher.alive and live.pending() == {}


def test_a_held_file_beyond_the_budget_is_never_shown_old_to_a_new_command(own_box):
    box = own_box(env={"SANDBOXD_TEST_CARRY_BYTES": str(MIB)})
    box.write("large")
    live = Live(box)
    holder = live.server("exec 7<large")
    box.host("head -c 4M /dev/urandom >t; mv t large")
    try:
        assert live.out("wc -c <large") == f"{4 * MIB}\n"
    except RpcError as error:
        assert error.kind == "busy" and "sleep" in told(error), told(error)
    holder.end()
    assert live.out("wc -c <large") == f"{4 * MIB}\n"


def test_a_host_build_in_an_ignored_tree_that_nobody_watches_stores_nothing(own_box):
    box = own_box()
    box.host(f"echo build/ >.gitignore; mkdir src build; printf old >src/f; {REPOSITORY}")
    live = Live(box)
    watcher = Watcher(live, "src")
    before = stored_bytes(box)
    box.host("mkdir build/objects; head -c 16M /dev/urandom | split -b 64K - build/objects/; printf new >src/f")
    watcher.hears("src/f", "new")
    assert live.out("cat build/objects/* | wc -c") == f"{16 * MIB}\n"
    assert stored_bytes(box) - before < MIB / 2


def test_an_ignored_tree_is_carried_where_it_is_held_or_watched(each):
    each.host(f"echo build/ >.gitignore; mkdir -p build/{{a,b}}; touch build/a/held build/b/watched; {REPOSITORY}")
    live = Live(each)
    job, watcher = Resident(live), Watcher(live, "build/b")
    job.out("exec 7<build/a/held")
    each.host("for f in build/a/held build/b/watched; do printf new >t; mv t $f; done")
    job.comes_to_see("cat build/a/held", "new")
    watcher.hears("build/b/watched", "new")
    assert live.pending() == {}


@pytest.mark.parametrize("mode", ["hide", "empty", "placeholder"])
def test_a_mask_survives_the_hosts_save(each, mode):
    each.host("echo KEY=old-secret >.env; touch plain")
    live = Live(each, policy={"masks": [{"pattern": ".env", "mode": mode}]})
    job, watcher = Resident(live), Watcher(live, ".")
    masked = job.attempt("cat .env")
    job.attempt("exec 7<.env")
    each.host(f"echo KEY=new-secret >{each.scratch}/t; mv {each.scratch}/t .env; printf new >plain")
    watcher.hears("plain", "new")
    assert job.attempt("cat .env") == masked
    assert "secret" not in live.run("cat .env")["stdout"] + str(watcher.latest())
    assert live.pending() == {}


def test_a_new_secret_is_not_carried(own_box):
    box = own_box()
    box.write("d/plain")
    live = Live(box)
    watcher = Watcher(live, ".")
    key = "-----BEGIN EC PRIVATE KEY-----\nnew-secret\n-----END EC PRIVATE KEY-----\n"
    box.write("d/.env", "KEY=new-secret\n")
    box.write(box.scratch / "key", key).rename(box.source / "server.pem")
    box.write("d/plain", "new")
    watcher.hears("d/plain", "new")
    assert live.run("cat d/.env server.pem")["stdout"] == ""
    assert "secret" not in str(watcher.latest())
    stored = snapshot(box.daemon.state_dir)
    assert [path for path, (_, _, content) in stored.items() if b"new-secret" in (content or b"")] == []


@pytest.mark.guest
@pytest.mark.parametrize("protected", ["d/f", "d/"])
def test_a_protected_file_shows_the_hosts_save_and_stays_read_only(each, protected):
    each.write("d/f", "old\n")
    live = Live(each, policy={"filesystem": {"protect": [protected]}})
    job = Resident(live)
    Watcher(live, ".")
    job.out("exec 7<d/f")
    each.host("echo new >t; mv t d/f")
    assert live.out("cat d/f") == "new\n"
    job.comes_to_see("cat d/f", "new\n")
    for attempt in ("echo agent >>d/f", "rm d/f", "mv d e"):
        assert job.attempt(attempt)[1] != 0, attempt
        assert live.run(attempt)["exit_code"] != 0, attempt
    assert (live.out("cat d/f"), live.pending()) == ("new\n", {})


def test_git_stays_quiet_about_a_masked_file_after_the_host_rewrites_the_index(each):
    each.host(f"echo secret >tracked; echo 1 >a; {REPOSITORY}")
    live = Live(each, policy={"masks": [{"pattern": "tracked"}]})
    job = Resident(live)
    job.out("exec 7<.git/index")
    each.host("echo 2 >b; git add b; git commit -qm second")
    job.comes_to_see("git log --format=%s; git --no-optional-locks status -s; git ls-files b", "second\nfirst\nb\n")
    assert live.pending() == {}
    live.out("echo 3 >a; git commit -qam inside")
    live.call("apply")
    assert each.host("git ls-files -v; git status -s").stdout == "H a\nH b\nH tracked\n"


def test_what_a_command_unpacks_while_its_directory_is_compared_with_the_hosts_stays(each):
    each.host("mkdir build; touch build/old")
    live = Live(each)
    live.out("""rm -r build; mkdir build; python3 -c 'import os, time
for number in range(500):
    os.makedirs(f"build/{number}/empty")
    open(f"build/{number}/dated", "w").close()
    os.utime(f"build/{number}/dated", (1, 1))
    time.sleep(0.001)'""")
    live.call("apply")
    assert len(list(each.source.glob("build/*/*"))) == 1000


def test_modes_that_a_command_gives_while_the_directories_are_compared_with_the_hosts_stay(each):
    each.host("mkdir -m 755 tree; cd tree; mkdir -m 755 $(seq 700)")
    live = Live(each)
    job = Job(
        live,
        """python3 -c 'import os, time
print("ready", flush=True)
for number in range(1, 701):
    os.chmod(f"tree/{number}", 0o700)
    time.sleep(0.001)'""",
    )
    while job.state()["status"] == "running":
        os.utime(each.source / "tree")
        time.sleep(0.02)
    assert live.out("stat -c %a tree/* | sort -u") == "700\n"


def test_gits_locks_are_not_carried(each):
    each.host(f"touch a; {REPOSITORY}")
    live = Live(each)
    watcher = Watcher(live, ".", ".git")
    each.host("touch .git/index.lock .git/refs/heads/main.lock; printf new >a")
    watcher.hears("a", "new")
    each.host("rm .git/index.lock .git/refs/heads/main.lock; printf newer >a")
    watcher.hears("a", "newer")
    assert [path for path in watcher.latest() if path.endswith(".lock")] == []
    live.out("git commit -qam inside")


def test_a_lock_of_gits_is_gone_inside_as_soon_as_the_host_lets_it_go(each):
    each.host(f"touch a; {REPOSITORY}")
    job = Resident(Live(each))
    for turn in range(5):
        each.host(f"touch .git/index.lock; echo {turn} >t; mv t a")
        job.comes_to_see("cat a", f"{turn}\n")
        (each.source / ".git/index.lock").unlink()
        assert job.attempt("test -e .git/index.lock")[1] == 1
        job.out("git commit -qam inside")


def test_a_lock_file_outside_git_is_carried_like_any_other(each):
    each.write("Cargo.lock", "old")
    watcher = Watcher(Live(each), ".")
    each.write("Cargo.lock", "new")
    watcher.hears("Cargo.lock", "new")


@pytest.mark.guest
def test_a_file_that_is_open_for_writing_is_not_replaced_until_it_is_closed(each):
    each.host("seq 9 >a; touch other")
    live = Live(each)
    job = Resident(live)
    job.out("exec 7>>a 8<other; echo before >&7")
    each.host(f"{edit('a', 2, 'host')}; echo new >t; mv t other")
    job.comes_to_see("cat other", "new\n")
    live.out("true")
    assert job.out("echo after >&7; tail -n 2 a") == "before\nafter\n"
    job.out("exec 7>&-")
    merged = nine_lines(host=2) + "before\nafter\n"
    job.comes_to_see("cat a", merged)
    live.call("apply")
    assert live.on_host("a") == merged


def test_a_file_that_is_mapped_for_writing_keeps_what_is_written_after_a_host_save(each):
    each.write("a", nine_lines())
    live = Live(each)
    program = "import mmap; f = open('a', 'r+b'); m = mmap.mmap(f.fileno(), 0); f.close(); input('ready'); m[14] = 88"
    job = Job(live, argv=["python3", "-uc", program])
    each.host(edit("a", 2, "host"))
    live.out("true")
    each.call("run.input", run=job.id, data="\n")
    assert each.call("run.wait", run=job.id)["exit_code"] == 0
    live.merges_or_conflicts("a", nine_lines(host=2, X=8))


def test_a_host_log_is_not_seen_beside_a_database_that_the_workspace_changed(each):
    each.host(NEW_DATABASE)
    live = Live(each)
    Watcher(live, ".")
    live.out(insert("agent"))
    each.host(f"{insert('host')} 'create index i on t(who)' crash; test -s dev.db-wal")
    assert live.out(f"ls; {QUERY}") == "dev.db\nfirst\nagent\nok\n"
    assert "dev.db" in soon(live.conflicts)
    assert each.host(QUERY).stdout == "first\nhost\nok\n"


@pytest.mark.parametrize("watched", [False, True], ids=["unwatched", "watched"])
def test_a_host_commit_is_seen_by_the_next_query_if_the_workspace_only_queried(each, watched):
    each.host(NEW_DATABASE)
    live = Live(each)
    if watched:
        Watcher(live, ".")
    shell = Shell(each)
    rows = "first\n"
    for who in ("second", "third"):
        assert shell.out(QUERY) == f"{rows}ok\n"
        each.host(insert(who))
        rows += f"{who}\n"
    assert shell.out(QUERY) == f"{rows}ok\n"
    with contextlib.suppress(RpcError):
        live.call("apply")
    assert each.host(QUERY).stdout == f"{rows}ok\n"


def test_a_query_that_folds_the_hosts_log_in_loses_no_later_commit(each):
    each.host(f"{NEW_DATABASE}; {insert('second')} crash")
    live = Live(each)
    assert Shell(each).out(QUERY) == "first\nsecond\nok\n"
    each.host(f"{insert('third')} crash")
    assert "dev.db" in soon(live.conflicts)
    with pytest.raises(RpcError, match=r"dev\.db"):
        live.call("apply")
    assert each.host(QUERY).stdout == "first\nsecond\nthird\nok\n"
