"""What the tests of live workspaces share: a workspace, processes that stay in it, and a person's ways to save."""

import json
import os

import pytest
from agent_tools import changed, refusal, wait_for_output

from harness import RpcError, wait_for
from harness.watcher import watcher_argv

SLOWDOWN = 10 if "SANDBOXD_GUEST" in os.environ else 1
# How long a test waits for what is promised within a second. One test holds the product to the second itself.
PATIENCE_S = 5 * SLOWDOWN
MIB = 1 << 20
REPOSITORY = "git init -q -b main; git add -A; git commit -q --allow-empty -m first"

# Ways to save the output of a filter as a file.
SAVES = {
    "in-place": 'text=$({filter} {path}); echo "$text" >{path}',
    "by-rename": "{filter} {path} >{path}.new; mv {path}.new {path}",
}
both_saves = pytest.mark.parametrize("save", SAVES)

# Daemons that cannot rely on events. They may be slower, and stricter about bases, but never wrong.
HANDICAPS = {
    "no-watches": {"SANDBOXD_TEST_KEEPER_WATCHES": "0"},
    "few-watches": {"SANDBOXD_TEST_KEEPER_WATCHES": "2"},
    "every-batch-lost": {"SANDBOXD_TEST_KEEPER_OVERFLOW": "1"},
    "some-batches-lost": {"SANDBOXD_TEST_KEEPER_OVERFLOW": "3"},
}
handicapped = pytest.mark.parametrize("handicap", HANDICAPS.values(), ids=HANDICAPS)


def nine_lines(**replaced):
    """The numbers 1 to 9, a line each. `host=2` puts the word host in the place of 2."""
    words = {number: word for word, number in replaced.items()}
    return "".join(f"{words.get(number, number)}\n" for number in range(1, 10))


def edit(path, old, new, save="by-rename"):
    """A script that replaces one line."""
    return SAVES[save].format(filter=f"sed 's/^{old}$/{new}/'", path=path)


def soon(predicate):
    return wait_for(predicate, timeout=PATIENCE_S)


def told(error):
    """All that a refusal says."""
    return f"{error.message} {json.dumps(error.data)}"


def stored_bytes(box):
    """What the state directory takes on the disk, the database aside."""
    sizes = {}
    for directory, _, names in os.walk(box.daemon.state_dir):
        for name in (name for name in names if not name.startswith("sandboxd.db")):
            try:
                status = os.lstat(f"{directory}/{name}")
            except FileNotFoundError:
                continue
            sizes[status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())


class Job:
    """A detached run, once it has printed `ready`."""

    def __init__(self, live, script=None, **params):
        self.box = live.box
        self.id = live.run(script, detach=True, open_stdin=True, **params)["run"]
        wait_for_output(self.box, self.id, "ready")

    def state(self):
        return self.box.call("run.wait", run=self.id, timeout_ms=0)

    @property
    def alive(self):
        return self.state()["status"] == "running"

    def end(self):
        self.box.call("run.cancel", run=self.id)
        assert self.box.call("run.wait", run=self.id)["status"] != "running"


class Resident(Job):
    """One long run that does as it is told. Unlike a new command, it gives the daemon no cue to catch up."""

    END = "\x1e"

    def __init__(self, live):
        loop = f'while IFS= read -r line; do eval "$line" </dev/null 2>&1; printf "{self.END}%d{self.END}" $?; done'
        super().__init__(live, argv=["bash", "-c", f"printf ready; {loop}"])
        self.asked = 0

    def attempt(self, line):
        """The output and the exit code of one line of bash."""
        self.box.call("run.input", run=self.id, data=f"{line}\n")
        self.asked += 1
        wait_for(lambda: self.state()["stdout"].count(self.END) == 2 * self.asked)
        output, code, _ = self.state()["stdout"].removeprefix("ready").split(self.END)[-3:]
        return output, int(code)

    def out(self, line):
        output, code = self.attempt(line)
        assert code == 0, output
        return output

    def comes_to_see(self, line, expected):
        try:
            soon(lambda: self.attempt(line)[0] == expected)
        except AssertionError:
            assert self.attempt(line)[0] == expected


class Watcher(Job):
    """Watches files, or directories with all beneath them, through inotify."""

    def __init__(self, live, *paths):
        super().__init__(live, argv=watcher_argv(*paths))

    def latest(self):
        """{path: its content, or None if it was gone}, as read at the last event for each."""
        lines = self.state()["stdout"].split("\n")[1:-1]
        return dict(map(json.loads, lines))

    def last_heard(self, path):
        """A directory that goes takes its files along, with or without an event for each."""
        latest = self.latest()
        return latest.get(path, None if latest.get(path.rpartition("/")[0], "") is None else "no event")

    def hears(self, path, content):
        try:
            soon(lambda: self.last_heard(path) == content)
        except AssertionError:
            assert self.last_heard(path) == content, f"{path}: {self.state()['stdout']!r}"


class Live:
    """The workspace `default` of a box, or the one given."""

    def __init__(self, box, workspace=None, **params):
        self.box = box
        where = {"source": box.source, "name": "default", "inherit_env": box.env}
        self.id = workspace or box.call("workspace.create", **where, **params)["workspace"]

    def call(self, verb, **params):
        return self.box.call(f"workspace.{verb}", workspace=self.id, **params)

    def refusal(self, verb, **params):
        return refusal(self.box, f"workspace.{verb}", workspace=self.id, **params)

    def run(self, script=None, **params):
        return self.box.run(script, workspace=self.id, **params)

    def out(self, script, **params):
        run = self.run(script, **params)
        assert (run["status"], run["exit_code"]) == ("exited", 0), run
        return run["stdout"]

    def server(self, first=":"):
        """A process that does nothing after `first`. Its command is `sleep`."""
        return Job(self, f"{first} && echo ready && exec sleep 900")

    def fork(self, name="fork", **params):
        return Live(self.box, self.call("fork", name=name, **params)["workspace"])

    def pending(self):
        return changed(self.call("changes"))

    def conflicts(self):
        return [conflict["path"] for conflict in self.call("changes")["conflicts"]]

    def on_host(self, path):
        """None if it is missing."""
        file = self.box.source / path
        return file.read_text() if file.exists() else None

    def merges_or_conflicts(self, path, merged):
        """Applies. Either the host gets `merged`, or the path is a conflict and the host keeps what it has."""
        before = self.on_host(path)
        try:
            self.call("apply")
        except RpcError as error:
            assert (error.kind, self.on_host(path)) == ("conflict", before), error
            assert path in error.data["paths"]
        else:
            assert self.on_host(path) == merged
