"""A person and an agent use git at random on one repository. No apply may lose a commit or damage the repository."""

import os
import random

import pytest
from git_tools import PAIRS, SETTLE_INDEX, Project, every_format

from harness import RpcError

SEEDS = [int(seed) for seed in os.environ.get("SANDBOXD_GIT_SEEDS", "1").split()]
ROUNDS = 3
TURNS = 6
TIPS = "git rev-list --no-walk --branches --tags; git stash list --format=%H"


class Side:
    """Changes only files, and makes only refs, that have its name. Either side may commit on any branch."""

    def __init__(self, name, run, chance):
        self.name, self.run, self.chance = name, run, chance
        self.count = 0

    def turn(self):
        self.run("; ".join(self.command() for _ in range(self.chance.randint(1, 3))))

    def command(self):
        self.count += 1
        new, mine = f"{self.name}{self.count}", f"src/{self.name}*"
        add = f"echo {new} >src/{new}; git add src/{new}"
        # The person commits at once: an index is shared, so whatever it holds goes into anybody's next commit.
        commit = f"{add}; git commit -qm {new}" + (f" src/{new}" if self.name == "host" else "")
        choices = {
            commit: 6,
            add if self.name == "agent" else commit + " ": 2,
            f"git branch {new}": 1,
            f"git switch -qc {new}": 2,
            f"git tag -am {new} {new}": 1,
            f"{add}; git stash -qm {new} -- src/{new}": 2,
            f"git rebase -q --force-rebase HEAD~ || git rebase --abort || true; : {mine}": 1,
            "git gc -q": 1,
        }
        return "{ " + self.chance.choices(list(choices), list(choices.values()))[0] + "; } 2>/dev/null || true"


def foreign_files(project):
    """The files in the agent's commits that are not its own. A rebase keeps a commit's subject."""
    script = "git log --all --no-merges --grep='^agent[0-9]*$' --name-only --format="
    return [path for path in project.agent(script).split() if not path.startswith("src/agent")]


def lost(project, commits):
    kept = set(project.host(f"git rev-list --all $({TIPS})").split())
    return set(commits) - kept


def settle(project, round_number):
    inside, outside = project.agent(TIPS).split(), project.host(TIPS).split()
    refs = project.call("changes")["refs"]
    # What a rebase inside replaced is given up knowingly, and only with leave.
    rewritten = {commit["id"] for ref in refs for commit in ref["dropped"]} | {
        ref["old"] for ref in refs if ref["sensitive"]
    }
    try:
        project.call("apply", allow_sensitive=True)
    except RpcError as error:
        assert error.kind == "conflict", error
        assert project.host(TIPS).split() == outside
        if project.top == ".":
            own = project.agent("git rev-parse HEAD").strip()
            if project.call("apply", branch=f"saved{round_number}", allow_sensitive=True)["commit"]:
                assert not lost(project, [own, *outside])
        project.call("discard")
        project.id = None
        return False
    assert not lost(project, [commit for commit in outside if commit not in rewritten])
    moved_on = set(project.host("git reflog --all --format=%H").split())
    assert lost(project, inside) <= moved_on
    return True


@every_format
@pytest.mark.parametrize("seed", SEEDS)
def test_random_commands_on_both_sides_lose_nothing(box, form, seed):
    chance = random.Random(f"{form}{seed}")
    project = Project(box, form, **PAIRS[chance.choice(["overlay", "overlay", "copy"])])
    sides = [Side("agent", project.agent, chance), Side("host", project.host, chance)]
    for round_number in range(ROUNDS):
        if round_number % 2 == 0:
            project.agent(f"git switch -qc round{round_number}")
        for _ in range(TURNS):
            chance.choice(sides).turn()
        assert foreign_files(project) == []
        project.agent(f"{SETTLE_INDEX}; git fsck --no-dangling --no-reflogs")
        applied = settle(project, round_number)
        project.check()
        # The person tidies up, as the files of both branches are in the one work tree now.
        project.host("git add -A; git commit -qm tidy || true; git switch -q main; git clean -qfd")
        if applied and project.pair:
            project.call("discard")
            project.id = None
