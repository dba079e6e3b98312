"""A person and an agent work on the same few paths at random, beside background jobs, live applies, rollbacks and
daemon kills. No line may be lost unless a conflict is reported, no deleted line may return, and the workspace must
show the host's version of whatever it has not changed. ledger.py is the judge."""

from __future__ import annotations

import argparse
import collections
import itertools
import json
import os
import random
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness import Box, RpcError, snapshot, wait_for
from harness.watcher import watcher_argv

from .ledger import Ledger, OldCopy, Tree, Violation, differing, forbid, within
from .stage import Tally, daemon_with_clients

DIRECTORIES = ("d", "e")
FILES = ("a", "b", "d/a", "d/b", "d/sub/a", "e/a")
MAX_JOBS = 4
STEPS_SHOWN = 60
DIRECTORY_GONE = re.compile(r"sandboxd: the directory .* is gone, .*\n")
LOOK = "find . -mindepth 1 -name .git -prune -o -type d -printf '%P/\\n' -o -printf '%P:' -exec paste -sd' ' {} \\;"


@dataclass(eq=False)
class Job:
    run: str
    started: int
    holding_program: str | None = None  # its name, if the job holds or watches a directory
    old_copy: OldCopy | None = None


@dataclass
class Edit:
    script: str
    after: Tree
    file_call: tuple[str, dict[str, Any]] | None = None  # the same edit, where one call can make it


def with_file(tree: Tree, path: str, lines: list[str]) -> Tree:
    parents = itertools.accumulate(path.split("/")[:-1], lambda above, name: f"{above}/{name}")
    return {**tree, **dict.fromkeys(parents), path: lines}


def without(tree: Tree, top: str) -> Tree:
    return {path: lines for path, lines in tree.items() if not within(path, top)}


def make_parent(path: str) -> str:
    return f"mkdir -p {os.path.dirname(path)} && " if "/" in path else ""


class Model:
    """`still` leaves out all that needs a live workspace: background jobs, and a shell that stands in a directory."""

    def __init__(self, box: Box, seed: int, still: bool = False) -> None:
        self.box = box
        self.seed = seed
        self.still = still
        self.dice = random.Random(seed)
        self.ledger = Ledger()
        self.log: list[str] = []
        self.counts: collections.Counter[str] = collections.Counter()
        self.jobs: list[Job] = []
        self._numbers = itertools.count()
        for path in FILES[:4]:
            box.write(path, "".join(f"{self.new_line('first')}\n" for _ in range(8)))
        box.host("git init -q -b main && git config gc.auto 0 && git add -A && git commit -qm 0 && git branch side")
        self.branch = "main"
        self.workspace = box.workspace
        self.shell = self.open_shell()

    def play(self, steps: int) -> None:
        """Raises Violation, with the seed and the last steps."""
        weights: dict[Callable[[], None], int] = {
            self.person_edits: 22,
            self.person_checks_out: 3,
            self.person_replaces_a_directory: 2,
            self.agent_edits: 24,
            self.inspect: 6,
            self.apply: 12,
            self.discard_part: 3,
            self.undo: 2,
            self.checkpoint: 3,
            self.rollback: 2,
            self.kill_daemon: 1,
        }
        if not self.still:
            weights |= {self.start_holder: 5, self.start_rewriter: 5, self.end_a_job: 8}
        try:
            for self.ledger.step in range(1, steps + 1):
                self.dice.choices(list(weights), list(weights.values()))[0]()
            self.finish()
        except (Violation, RpcError, AssertionError) as error:
            story = "\n".join(self.log[-STEPS_SHOWN:])
            raise Violation(
                f"{story}\nhost: {self.host()}\nseed {self.seed}, step {self.ledger.step}: {error}"
            ) from error

    def finish(self) -> None:
        while self.jobs:
            self.end_job(self.jobs[0])
        for _ in range(len(FILES) + 1):
            self.ledger.step += 1
            if not (conflicts := self.try_apply()):
                break
            self.give_up(conflicts)
        forbid(differing(self.look(), self.host()), "after the last apply, the two sides differ in")
        self.box.host("git fsck --no-progress")

    def note(self, text: str) -> None:
        self.log.append(f"{self.ledger.step:5} {text}")

    def new_line(self, author: str) -> str:
        return f"{author}{next(self._numbers)}"

    def with_new_line(self, lines: list[str], line: str) -> list[str]:
        at = self.dice.randint(0, len(lines))
        return [*lines[:at], line, *lines[at:]]

    def save(self, path: str, lines: list[str]) -> str:
        """A script that saves in place or by rename."""
        write = f"{make_parent(path)}printf '%s\\n' {' '.join(lines)}"
        return self.dice.choice([f"{write} >{path}", f"{write} >{path}.new && mv {path}.new {path}"])

    def choose_edit(self, tree: Tree, author: str) -> Edit:
        path, roll = self.dice.choice(FILES), self.dice.random()
        lines = tree.get(path)
        top, other_top = self.dice.sample(DIRECTORIES, 2)
        if roll < 0.03 and top in tree:
            return Edit(f"rm -r {top}", without(tree, top), ("file.remove", {"path": top, "recursive": True}))
        if roll < 0.1 and top in tree and other_top not in tree:
            moved = {other_top + name[len(top) :]: kept for name, kept in tree.items() if within(name, top)}
            return Edit(f"mv {top} {other_top}", without(tree, top) | moved)
        if lines is None:
            lines = [self.new_line(author) for _ in range(6)]
        elif 0.1 <= roll < 0.17:
            return Edit(f"rm {path}", without(tree, path), ("file.remove", {"path": path}))
        elif 0.17 <= roll < 0.25:
            target = self.dice.choice([name for name in FILES if name != path])
            return Edit(f"{make_parent(target)}mv {path} {target}", with_file(without(tree, path), target, lines))
        elif roll < 0.5 and len(lines) > 2:
            doomed = self.dice.choice(lines)
            lines = [line for line in lines if line != doomed]
        else:
            lines = self.with_new_line(lines, self.new_line(author))
        call = ("file.write", {"path": path, "content": "".join(f"{line}\n" for line in lines)})
        return Edit(self.save(path, lines), with_file(tree, path, lines), call)

    # The person

    def host(self) -> Tree:
        found = snapshot(self.box.source).items()
        return {os.fsdecode(path): None if text is None else text.decode().split() for path, (_, _, text) in found}

    def person_runs(self, script: str, replaced: tuple[str, ...] = ()) -> None:
        self.note(f"person: {script}")
        before = self.host()
        self.box.host(script)
        self.ledger.person_changed(before, self.host(), replaced)

    def person_edits(self) -> None:
        self.person_runs(self.choose_edit(self.host(), "person").script)

    def person_checks_out(self) -> None:
        self.branch = "side" if self.branch == "main" else "main"
        self.person_runs(
            f"git add -A && git commit -q --allow-empty -m work && git checkout -q {self.branch}", DIRECTORIES
        )

    def person_replaces_a_directory(self) -> None:
        if (top := self.dice.choice(DIRECTORIES)) in self.host():
            self.person_runs(f"cp -r {top} ~/copy && rm -r {top} && mv ~/copy {top}", (top,))

    # The agent

    def call(self, method: str, /, **params: Any) -> Any:
        """The one `busy` that is allowed names a job that holds or watches a directory, and ends with that job."""
        try:
            return self.box.call(method, **params)
        except RpcError as error:
            told = error.message + json.dumps(error.data)
            holders = [job for job in self.jobs if job.holding_program and job.holding_program in told]
            if error.kind != "busy" or not holders:
                raise
            self.note(f"  refused: {error}")
            self.counts["refusals for a held directory"] += 1
        for job in holders:
            self.end_job(job)
        return self.box.call(method, **params)

    def on_workspace(self, verb: str, **params: Any) -> Any:
        return self.call(f"workspace.{verb}", workspace=self.workspace, **params)

    def open_shell(self) -> str:
        return str(self.call("shell.open", workspace=self.workspace, inherit_env=self.box.env)["shell"])

    def execute(self, script: str | None, **params: Any) -> Any:
        command = {"command": script} if script else {}
        return self.call("execute", workspace=self.workspace, inherit_env=self.box.env, **command, **params)

    def agent_runs(self, script: str, way: str) -> str:
        if way == "run":
            run = self.execute(script)
        else:
            stand = "." if self.still else self.dice.choice([".", *DIRECTORIES])
            self.note(f"  the shell will stand in {stand}")
            command = f"cd {self.box.source} && {script} && {{ cd {stand} 2>/dev/null || :; }}"
            run = self.call("shell.exec", shell=self.shell, command=command)
            assert self.still or not run["restarted"], "the shell was replaced"
            run["stderr"] = DIRECTORY_GONE.sub("", run["stderr"])
        assert run["exit_code"] == 0 and not run["stderr"], f"{script}: {run['status']}: {run['stderr']}"
        return str(run["stdout"])

    def changes(self) -> list[Any]:
        return list(self.on_workspace("changes")["changes"])

    def look(self) -> Tree:
        way = self.dice.choice(["run", "shell"])
        self.note(f"agent looks, by {way}")
        view: Tree = {}
        for entry in self.agent_runs(LOOK, way).splitlines():
            path, is_file, lines = entry.partition(":")
            view[path.rstrip("/")] = lines.split() if is_file else None
        return view

    def inspect(self) -> None:
        self.check(self.look())

    def check(self, view: Tree) -> None:
        changes = self.changes()
        pending = {change["old_path"]: "deleted" for change in changes if "old_path" in change}
        pending |= {change["path"]: change["op"] for change in changes}
        self.note(f"  pending: {pending}")
        host = self.host()
        if any(job.holding_program == "sleep" for job in self.jobs):
            # The kernel cannot remove a held directory that the host has removed, so it may stay, empty.
            filled = [path for path, lines in view.items() if lines is not None or path in host or path in pending]
            view = {path: lines for path, lines in view.items() if any(within(inner, path) for inner in filled)}
        self.ledger.check_view(view, host, pending)

    def agent_edits(self) -> None:
        seen = self.look()
        # Not always, since listing the changes gives the daemon a cue to record them.
        if self.dice.random() < 0.5:
            self.check(seen)
        edit = self.choose_edit(seen, "agent")
        way = self.dice.choice(["run", "shell", "file call"] if edit.file_call else ["run", "shell"])
        self.note(f"agent, by {way}: {edit.script}")
        if way == "file call" and edit.file_call:
            self.call(edit.file_call[0], workspace=self.workspace, **edit.file_call[1])
        else:
            self.agent_runs(edit.script, way)
        self.ledger.agent_changed(seen, edit.after)

    # Background jobs

    def start_job(self, script: str | None, **params: Any) -> tuple[Job, str]:
        """Gives the job, and what it printed before `ready`."""
        run = self.execute(script, detach=True, open_stdin=True, **params)["run"]

        def output() -> str:
            state = self.box.call("run.wait", run=run, timeout_ms=0)
            assert state["status"] == "running", f"a job ended early: {state['stderr']}"
            return str(state["stdout"])

        wait_for(lambda: "ready" in output())
        self.jobs.append(Job(run, self.ledger.step))
        return self.jobs[-1], output().partition("ready")[0]

    def start_holder(self) -> None:
        if len(self.jobs) >= MAX_JOBS:
            return
        kind = self.dice.choice(["watches", "holds", "stands in"])
        path = self.dice.choice({"watches": (".", ".", "d", "a"), "holds": FILES, "stands in": DIRECTORIES}[kind])
        self.note(f"a job {kind} {path}")
        if kind == "watches":
            job, _ = self.start_job(None, argv=watcher_argv(path))
            job.holding_program = None if path == "a" else "python3"
            return
        hold = f"exec 7<{path}" if kind == "holds" else f"cd {path}"
        job, _ = self.start_job(f"test -e {path} && {hold}; echo ready; exec sleep 9000")
        job.holding_program = "sleep" if kind == "stands in" or "/" in path else None

    def start_rewriter(self) -> None:
        if len(self.jobs) >= MAX_JOBS:
            return
        path = self.dice.choice(FILES)
        job, text = self.start_job(f'cat {path} 2>/dev/null; echo ready; read -r script; eval "$script"')
        self.note(f"a job reads {path}: {' '.join(text.split())}")
        job.old_copy = self.ledger.job_read(path, text.split(), self.host())

    def end_a_job(self) -> None:
        if self.jobs:
            self.end_job(self.dice.choice(self.jobs))

    def end_job(self, job: Job) -> None:
        state = self.box.call("run.wait", run=job.run, timeout_ms=0)
        assert state["status"] == "running", f"the job of step {job.started} has died: {state['stderr']}"
        if not (old := job.old_copy):
            self.note(f"the job of step {job.started} ends")
            self.jobs.remove(job)
            self.box.call("run.cancel", run=job.run)
            self.box.call("run.wait", run=job.run)
            return
        # A running command cannot be refused, so it may fail to write in a directory that is held and was replaced.
        for holder in [other for other in self.jobs if other.holding_program == "sleep" and "/" in old.path]:
            self.end_job(holder)
        if "/" in old.path:
            # Otherwise the directory's deletion could arrive between the job's mkdir and its write.
            self.agent_runs("true", "run")
        line = self.new_line("job")
        script = self.save(old.path, self.with_new_line(old.lines, line))
        self.note(f"the job of step {job.started} writes back: {script}")
        self.jobs.remove(job)
        self.box.call("run.input", run=job.run, data=f"{script}\n")
        run = self.box.call("run.wait", run=job.run)
        assert run["exit_code"] == 0, run["stderr"]
        self.ledger.job_wrote_back(old, line)
        self.counts["old copies written back"] += 1

    # Settling

    def try_apply(self) -> list[str]:
        """Gives the paths in conflict."""
        self.note("apply")
        before = self.host()
        try:
            result = self.on_workspace("apply")
        except RpcError as error:
            if error.kind != "conflict":
                raise
            self.note(f"  conflicts: {error.data['conflicts']}")
            self.counts["conflicts"] += 1
            forbid(differing(before, self.host()), "a refused apply changed")
            self.ledger.check_conflicts(error.data["paths"])
            return list(error.data["paths"])
        self.note(f"  {result['summary']['total']} applied, merged {result['merged']}")
        self.counts.update({"applied changes": result["summary"]["total"], "merges": len(result["merged"])})
        self.ledger.applied(before, self.host(), min([self.ledger.step, *(job.started for job in self.jobs)]))
        forbid((change["path"] for change in self.changes()), "still pending after apply")
        return []

    def apply(self) -> None:
        if (conflicts := self.try_apply()) and self.dice.random() < 0.8:
            self.give_up(conflicts)
            self.try_apply()

    def give_up(self, conflicts: list[str]) -> None:
        """The lines have been reported, so they may go. A conflict can name a host file in a deleted directory."""
        self.discard(sorted({path.split("/")[0] for path in conflicts}))

    def discard_part(self) -> None:
        if changes := self.changes():
            self.discard([self.dice.choice(changes)["path"]])

    def discard(self, tops: list[str]) -> None:
        self.note(f"discard {tops}")
        before, chosen, others = self.host(), set(), set()
        for change in self.changes():
            names = {change["path"], change.get("old_path", change["path"])}
            if any(within(name, top) for name in names for top in tops):
                chosen |= names
            elif change["kind"] != "directory":
                others.add(change["path"])
        self.on_workspace("discard", include=[f"/{top}" for top in tops])
        forbid(differing(before, self.host()), "a discard changed the host's")
        left = [change["path"] for change in self.changes() if change["kind"] != "directory"]
        forbid((path for path in left if any(within(path, top) for top in tops)), "still pending after the discard")
        self.ledger.discarded(chosen - others)

    def undo(self) -> None:
        self.note("undo")
        before = self.host()
        try:
            self.on_workspace("undo")
        except RpcError as error:
            if error.kind not in ("conflict", "not_found"):
                raise
            self.note(f"  refused: {error}")
            forbid(differing(before, self.host()), "a refused undo changed")
        self.ledger.undone(before, self.host())

    def checkpoint(self) -> None:
        name = self.dice.choice(["one", "two"])
        self.note(f"checkpoint {name}")
        self.on_workspace("checkpoint", checkpoint=name)
        self.ledger.checkpointed(name)

    def rollback(self) -> None:
        if not self.ledger.checkpoints:
            return
        name, before = self.dice.choice(sorted(self.ledger.checkpoints)), self.host()
        self.note(f"rollback {name}")
        self.on_workspace("rollback", checkpoint=name)
        forbid(differing(before, self.host()), "a rollback changed the host's")
        self.ledger.rolled_back(name)

    def kill_daemon(self) -> None:
        self.note("the daemon is killed")
        self.box.daemon.kill()
        self.box.daemon.start()
        self.jobs.clear()
        self.ledger.old_copies.clear()
        self.shell = self.open_shell()


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev model", description=__doc__)
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    parser.add_argument("--still", action="store_true", help="start no background jobs")
    parser.add_argument("--rootless", action="store_true", help="use an unprivileged daemon even as root")
    options = parser.parse_args()
    tally = Tally("model")
    print(f"seed {options.seed}", flush=True)

    with daemon_with_clients(1, options.rootless) as (_, (box,)):
        model = Model(box, options.seed, options.still)
        try:
            model.play(options.steps)
        except Violation as violation:
            print(violation)
            tally.check(False, f"step {model.ledger.step} of {options.steps}")
        else:
            tally.check(True, f"{options.steps} steps: {dict(model.counts)}")
    return tally.finish()


if __name__ == "__main__":
    sys.exit(main())
