"""The oracle of the model test: what may become of each line, given what the person and the agent did knowingly.

Every line is a unique token. A tree maps each file's path to its lines, and each directory's to None. The ledger
predicts no merge. It only bounds what an apply may add to the host and take from it, and what has to survive."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field

Tree = dict[str, "list[str] | None"]
Placed = set[tuple[str, str]]  # (path, line)


class Violation(Exception):
    pass


def forbid(found: Iterable[object], what: str) -> None:
    if listed := sorted(map(str, found)):
        raise Violation(f"{what}: {', '.join(listed)}")


def placed(tree: Tree) -> Placed:
    return {(path, line) for path, lines in tree.items() for line in lines or ()}


def lines_of(tree: Tree) -> set[str]:
    return {line for _, line in placed(tree)}


def differing(one: Tree, other: Tree) -> set[str]:
    return {path for path in one.keys() | other.keys() if one.get(path, "absent") != other.get(path, "absent")}


def within(path: str, top: str) -> bool:
    return f"{path}/".startswith(f"{top}/")


def related(path: str, others: Iterable[str]) -> bool:
    return any(within(path, other) or within(other, path) for other in others)


@dataclass
class Work:
    """What the agent has done since the last apply. A checkpoint is a copy of this."""

    since: int = 0  # the step after which a host edit can be the cause of a conflict
    paths: set[str] = field(default_factory=set)
    added: Placed = field(default_factory=set)
    removed: Placed = field(default_factory=set)
    owed: dict[str, str] = field(default_factory=dict)  # lines that must reach the host, and where the agent put them


@dataclass(eq=False)
class OldCopy:
    """A file as a background job read it."""

    path: str
    lines: list[str]
    may_add: Placed  # its lines, less those that the person has deleted
    may_remove: Placed  # what the agent had deleted from it by then
    since: int  # of the work that it was read from, which may rest on an older version than the host had then


class Ledger:
    def __init__(self) -> None:
        self.step = 0
        self.work = Work()
        self.checkpoints: dict[str, Work] = {}
        self.old_copies: list[OldCopy] = []
        self._host_changed_at: dict[str, int] = {}
        self._left_the_host: set[str] = set()
        self._ever_by_agent: Placed = set()
        self._applies_added: Placed = set()
        self._applies_removed: Placed = set()

    def person_changed(self, before: Tree, after: Tree, replaced: Iterable[str] = ()) -> None:
        """`replaced` are paths that may have been made anew with the same content."""
        for old in self.old_copies:
            old.may_add -= placed(before) - placed(after)
        self._host_changed_at.update(dict.fromkeys(replaced, self.step))
        self._host_changed(before, after)

    def agent_changed(self, seen: Tree, after: Tree) -> None:
        added, removed = placed(after) - placed(seen), placed(seen) - placed(after)
        for _, line in removed:
            self.work.owed.pop(line, None)
        self.work.owed.update({line: path for path, line in added})
        self.work.paths |= differing(seen, after)
        self.work.added |= added
        self.work.removed |= removed
        self._ever_by_agent |= added

    def job_read(self, path: str, lines: list[str], host: Tree) -> OldCopy:
        may_add = placed({path: lines}) & (placed(host) | self.work.added)
        old = OldCopy(path, lines, may_add, {entry for entry in self.work.removed if entry[0] == path}, self.work.since)
        self.old_copies.append(old)
        return old

    def job_wrote_back(self, old: OldCopy, line: str) -> None:
        """As on any file system, this undoes what the agent did to the file meanwhile. It must not undo the person."""
        self.old_copies.remove(old)
        work = self.work
        work.owed = {owed: path for owed, path in work.owed.items() if path != old.path or owed in old.lines}
        work.owed[line] = old.path
        work.since = min(work.since, old.since)
        work.paths.add(old.path)
        work.added |= old.may_add | {(old.path, line)}
        work.removed |= old.may_remove | {(p, own) for p, own in self._ever_by_agent if p == old.path}
        work.removed -= placed({old.path: old.lines})
        self._ever_by_agent.add((old.path, line))

    def applied(self, before: Tree, after: Tree, oldest_job: int) -> None:
        added, removed = placed(after) - placed(before), placed(before) - placed(after)
        forbid(removed - self.work.removed, "apply took lines from the host that the agent had not deleted")
        forbid(added - self.work.added, "apply brought back lines that had been deleted")
        forbid(self._owed() - lines_of(after), "apply left out the agent's lines")
        self._applies_added |= added
        self._applies_removed |= removed
        self._host_changed(before, after)
        self.work = Work(since=oldest_job)

    def undone(self, before: Tree, after: Tree) -> None:
        forbid(placed(before) - placed(after) - self._applies_added, "undo took lines that no apply had added")
        forbid(placed(after) - placed(before) - self._applies_removed, "undo added lines that no apply had taken")
        self.person_changed(before, after)

    def discarded(self, paths: set[str]) -> None:
        self.work.owed = {line: path for line, path in self.work.owed.items() if path not in paths}

    def checkpointed(self, name: str) -> None:
        self.checkpoints[name] = copy.deepcopy(self.work)

    def rolled_back(self, name: str) -> None:
        since = self.work.since
        self.work = copy.deepcopy(self.checkpoints[name])
        self.work.since = min(since, self.work.since)

    def check_conflicts(self, paths: Iterable[str]) -> None:
        changed = [path for path, step in self._host_changed_at.items() if step > self.work.since]
        forbid((path for path in paths if not related(path, changed)), "conflicts where the host has changed nothing")

    def check_view(self, view: Tree, host: Tree, pending: dict[str, str]) -> None:
        """`pending` has the operation for each path, and `deleted` for the old path of a rename."""
        forbid((path for path in pending if not related(path, self.work.paths)), "pending, but not the agent's")
        forbid(self._owed() - lines_of(view) - lines_of(host), "the agent's lines are gone")
        forbid((path for path, op in pending.items() if op != "deleted" and path not in view), "pending, but missing")

        def explained(path: str) -> bool:
            beneath_a_deletion = any(op == "deleted" and within(path, top) for top, op in pending.items())
            return beneath_a_deletion or any(within(other, path) for other in pending)

        wrong = [path for path in differing(view, host) if not explained(path)]
        forbid(
            (f"{path} is {view.get(path, 'absent')} inside and {host.get(path, 'absent')} outside" for path in wrong),
            "with no pending change",
        )

    def _owed(self) -> set[str]:
        return self.work.owed.keys() - self._left_the_host

    def _host_changed(self, before: Tree, after: Tree) -> None:
        self._left_the_host |= lines_of(before) - lines_of(after)
        self._host_changed_at.update(dict.fromkeys(differing(before, after), self.step))
