"""A SQLite database is applied, left out and undone whole, and a file that a host program has locked stays."""

import shlex
import subprocess

import pytest
from agent_tools import Shell, refusal

from harness import snapshot

CONNECT = "import os, sqlite3, sys; db = sqlite3.connect('dev.db', isolation_level=None)"
CREATE = "pragma journal_mode = wal; create table t(who)"


def sql(script, ending="db.close()"):
    return shlex.join(["python3", "-c", f"{CONNECT}; db.executescript({script!r}); {ending}"])


def insert(who):
    return sql(f"insert into t values ('{who}')")


def insert_into_log(who):
    """A program that ends without closing the database leaves its commit in the log."""
    return sql(f"insert into t values ('{who}')", "os._exit(0)")


READ = sql("", "print(*[row[0] for q in ('select who from t', 'pragma integrity_check') for row in db.execute(q)])")


def host_rows(box):
    """Reads a copy, as even a query folds the log into the database."""
    return box.host(f"copy=$(mktemp -d -p ../scratch); cp dev.db* $copy; cd $copy; {READ}").stdout.split()


class Workspace:
    def __init__(self, box, mode):
        self.box = box
        if mode == "worktree":
            box.host("git init -q; git add -A; git commit -qm first --allow-empty")
        self.id = box.call("workspace.create", source=box.source, mode=mode, inherit_env=box.env)["workspace"]

    def run(self, script):
        run = self.box.run(script, workspace=self.id)
        assert run["exit_code"] == 0, run
        return run["stdout"]

    def call(self, verb, **params):
        return self.box.call(f"workspace.{verb}", workspace=self.id, **params)

    def pending(self):
        return [change["path"] for change in self.call("changes")["changes"]]

    def conflicts(self, verb="apply", **params):
        """The reason for each path of a call that must be refused, and must leave the host as it is."""
        before = snapshot(self.box.source)
        error = refusal(self.box, f"workspace.{verb}", workspace=self.id, **params)
        assert error.kind == "conflict" and snapshot(self.box.source) == before
        if verb == "apply":
            assert self.call("changes")["conflicts"] == error.data["conflicts"]
        return {conflict["path"]: conflict["reason"] for conflict in error.data["conflicts"]}


@pytest.fixture(params=["overlay", "tmpfs", "copy", "worktree"])
def mode(request):
    return request.param


class HostProgram:
    """Python on the host, which runs `first` at once and `last` when it is ended."""

    def __init__(self, box, first, last=""):
        script = f"{first}\nprint('ready', flush=True); input()\n{last}"
        self.process = box.popen(["python3", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout.readline() == "ready\n"

    def end(self):
        self.process.communicate("\n")
        assert self.process.returncode == 0


@pytest.mark.parametrize("ours", [insert, insert_into_log])
@pytest.mark.parametrize("earlier", [insert, insert_into_log])
def test_database_that_only_the_workspace_used_is_applied_and_undone(box, mode, earlier, ours):
    box.host(f"{sql(CREATE)}; {earlier('first')}")
    workspace = Workspace(box, mode)
    before = snapshot(box.source)
    workspace.run(ours("agent"))
    assert workspace.call("apply")["merged"] == []
    assert host_rows(box) == ["first", "agent", "ok"] and workspace.pending() == []
    workspace.call("undo")
    assert snapshot(box.source) == before
    assert workspace.run(READ) == "first ok\n"


@pytest.mark.parametrize("theirs", [insert, insert_into_log])
@pytest.mark.parametrize("ours", [insert, insert_into_log])
def test_database_that_both_sides_wrote_conflicts_and_force_takes_it_whole(box, mode, ours, theirs):
    box.host(sql(CREATE))
    workspace = Workspace(box, mode)
    workspace.run(ours("agent"))
    box.host(theirs("host"))
    before = snapshot(box.source)
    conflicts = workspace.conflicts()
    assert ("(-wal)" if theirs is insert_into_log else "database changed on the host") in conflicts["dev.db"]
    assert "dev.db-shm" not in conflicts

    workspace.call("apply", force=True)
    assert host_rows(box) == ["agent", "ok"]
    assert (box.source / "dev.db-wal").exists() == (ours is insert_into_log)
    workspace.call("undo")
    assert snapshot(box.source) == before


def test_journal_of_a_host_transaction_that_was_cut_short_conflicts(box, mode):
    box.host(sql("create table t(who)"))
    workspace = Workspace(box, mode)
    workspace.run(insert("agent"))
    box.host(sql("begin; insert into t values ('host')", "os._exit(0)"))
    assert "(-journal)" in workspace.conflicts()["dev.db"]


def test_deleting_a_database_conflicts_with_a_commit_in_the_hosts_log(box, mode):
    box.host(sql(CREATE))
    workspace = Workspace(box, mode)
    workspace.run("rm dev.db")
    box.host(insert_into_log("host"))
    assert sorted(workspace.conflicts()) == ["dev.db", "dev.db-wal"]


def test_empty_log_and_index_on_the_host_are_no_conflict(box, mode):
    box.host(sql(CREATE))
    workspace = Workspace(box, mode)
    workspace.run(insert_into_log("agent"))
    box.host(sql("select * from t", "os._exit(0)"))
    assert (box.source / "dev.db-shm").exists()
    workspace.call("apply")
    assert host_rows(box) == ["agent", "ok"]


def test_undo_conflicts_with_a_later_commit_in_the_hosts_log(box):
    box.host(sql(CREATE))
    workspace = Workspace(box, "overlay")
    workspace.run(insert("agent"))
    workspace.call("apply")
    box.host(insert_into_log("host"))
    assert "(-wal)" in workspace.conflicts("undo")["dev.db"]
    workspace.call("undo", force=True)
    assert host_rows(box) == ["ok"]


def open_on_the_host(box, statement):
    last = "db.execute(\"insert into t values ('later')\"); db.close()"
    return HostProgram(box, f"{CONNECT}; db.executescript({statement!r})", last)


def test_query_beside_a_host_program_applies_nothing_of_the_database(box, mode):
    box.host(sql(CREATE))
    program = open_on_the_host(box, "select * from t")
    workspace = Workspace(box, mode)
    workspace.run(f"{READ}; echo new >other")
    workspace.call("apply")
    assert (box.source / "other").exists() and workspace.pending() == []
    assert (box.source / "dev.db-wal").exists() and (box.source / "dev.db-shm").exists()
    program.end()
    assert host_rows(box) == ["later", "ok"]


def test_query_that_folds_in_a_host_programs_log_does_not_lose_its_next_commit(box, mode):
    box.host(sql(CREATE))
    program = open_on_the_host(box, "insert into t values ('first')")
    workspace = Workspace(box, mode)
    assert workspace.run(READ) == "first ok\n"
    assert f"pid {program.process.pid}) has locked this database" in workspace.conflicts()["dev.db"]
    assert "dev.db" in workspace.conflicts(force=True)
    program.end()
    assert host_rows(box) == ["first", "later", "ok"]


@pytest.mark.parametrize("verb", ["apply", "discard"])
@pytest.mark.parametrize(("globs", "is_chosen"), [({"include": ["dev.db"]}, True), ({"exclude": ["dev.db"]}, False)])
def test_globs_choose_a_database_whole(box, mode, verb, globs, is_chosen):
    workspace = Workspace(box, mode)
    workspace.run(f"{sql(CREATE)}; {insert_into_log('agent')}; echo new >other")
    workspace.call(verb, **globs)
    assert workspace.pending() == (["other"] if is_chosen else ["dev.db", "dev.db-shm", "dev.db-wal"])
    if verb == "apply" and is_chosen:
        assert host_rows(box) == ["agent", "ok"]
    else:
        assert list(box.source.glob("dev.db*")) == []


def test_name_of_an_unchanged_database_chooses_its_log(box, mode):
    box.host(sql(CREATE))
    workspace = Workspace(box, mode)
    workspace.run(insert_into_log("agent"))
    workspace.call("apply", exclude=["dev.db"])
    assert host_rows(box) == ["ok"]
    workspace.call("apply", include=["dev.db"])
    assert host_rows(box) == ["agent", "ok"]


def test_names_alone_make_no_database(box):
    box.write("notes", "x" * 512)
    workspace = Workspace(box, "overlay")
    workspace.run("echo more >>notes")
    box.write("notes-journal", "the host's")
    workspace.call("apply")
    assert (box.source / "notes-journal").read_text() == "the host's"


LOCKS = {
    "posix": "fcntl.lockf(file, fcntl.LOCK_SH, 1, 1000)",
    "ofd": "fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack('hhqqi4x', fcntl.F_RDLCK, 0, 0, 0, 0))",
    "flock": "fcntl.flock(file, fcntl.LOCK_SH)",
}


def take_lock(kind):
    return f"import fcntl, struct; file = open('d/f'); {LOCKS[kind]}"


@pytest.mark.parametrize("kind", LOCKS)
@pytest.mark.parametrize("change", ["echo ours >d/f", "rm d/f", "rm -r d", "mv d e"])
def test_locked_file_is_neither_replaced_nor_deleted(box, kind, change):
    box.write("d/f", "base\n")
    workspace = Workspace(box, "overlay")
    workspace.run(change)
    program = HostProgram(box, take_lock(kind))
    holder = "a host program" if kind == "ofd" else f"a host program (python3, pid {program.process.pid})"
    assert workspace.conflicts() == {"d/f": f"{holder} has locked it; close it there first"}
    program.end()
    workspace.call("apply")
    assert workspace.pending() == []


def test_undo_leaves_a_locked_file(each):
    each.write("d/f", "base\n")
    workspace = Workspace(each, "overlay")
    workspace.run("echo ours >d/f")
    workspace.call("apply")
    program = HostProgram(each, take_lock("posix"))
    assert list(workspace.conflicts("undo")) == list(workspace.conflicts("undo", force=True)) == ["d/f"]
    program.end()
    workspace.call("undo")
    assert (each.source / "d/f").read_text() == "base\n"


@pytest.mark.parametrize("kind", LOCKS)
def test_lock_inside_the_sandbox_does_not_count(box, kind):
    box.write("d/f", "base\n")
    workspace = Workspace(box, "overlay")
    workspace.run("echo ours >d/f")
    holder = shlex.join(["python3", "-uc", f"{take_lock(kind)}; print('ready'); input()"])
    Shell(box, Workspace(box, "overlay").id).start(holder, open_stdin=True)
    workspace.call("apply")
    assert (box.source / "d/f").read_text() == "ours\n"
