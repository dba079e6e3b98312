"""What the tests of git's state share: a repository in each format, and a person and an agent who both use it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import RpcError
from harness.pairs import BEST_EFFORT, skip_unless_available

FILES = "mkdir src docs; for f in a b src/s docs/d; do seq 9 >$f; done; git add -A; git commit -qm first"
INIT = "git init -q -b main"
FORMATS = {
    "files": f"{INIT}; {FILES}",
    "packed": f"{INIT}; {FILES}; git gc -q",
    "reftable": f"{INIT} --ref-format=reftable; {FILES}",
    "sha256": f"{INIT} --object-format=sha256; {FILES}",
    "sha256-reftable": f"{INIT} --object-format=sha256 --ref-format=reftable; {FILES}",
    "split-index": f"{INIT}; git config core.splitIndex true; {FILES}",
    "index-v4": f"{INIT}; git config index.version 4; {FILES}",
    "sparse-index": f"{INIT}; {FILES}; git sparse-checkout set --cone --sparse-index src",
    "linked": f"""top=$PWD; mkdir ../scratch/main; cd ../scratch/main; git init -q -b trunk; {FILES}
        git worktree add -q -b main $top""",
    "submodule": f"""top=$PWD; mkdir ../scratch/origin; cd ../scratch/origin; {INIT}; {FILES}; cd "$top"
        {INIT}; git -c protocol.file.allow=always submodule -q add ../scratch/origin lib; git commit -qm lib""",
}
# With a sparse index, fsck writes trees as it goes and then reports them missing, unless they were there before.
SETTLE_INDEX = "git write-tree >/dev/null 2>&1 || true"
every_format = pytest.mark.parametrize("form", FORMATS)
common_formats = pytest.mark.parametrize("form", ["files", "packed", "reftable", "linked"])
PAIRS = {
    "overlay": {},
    "tmpfs": {"mode": "tmpfs"},
    "copy": {"mode": "copy"},
    "unmounted": {"name": None},
}


def reftable_git():
    """The directory of a git that knows reftable. `./dev test` provides one where it can."""
    for program in (os.environ.get("SANDBOXD_NEW_GIT"), shutil.which("git")):
        if program and "--ref-format" in subprocess.run(
            [program, "init", "-h"], capture_output=True, text=True
        ).stdout.replace("[no-]", ""):
            return Path(program).parent
    pytest.skip("no git here is new enough for reftable (2.45); docs/testing.md says how to provide one")


class Project:
    """`host` and `agent` run a script in the repository, which for the format `submodule` is that."""

    def __init__(self, box, form="files", **pair):
        self.box = box
        self.policy = {}
        if "reftable" in form:
            programs = reftable_git()
            box.env["PATH"] = f"{programs}:{box.env['PATH']}"
            self.policy = {"filesystem": {"read": [str(programs.parent)]}}
        skip_unless_available(box, **pair)
        if pair.get("backend"):
            self.policy.update(BEST_EFFORT)
        box.host(f"set -e; {FORMATS[form]}")
        self.top = "lib" if form == "submodule" else "."
        self.pair = pair
        self.id = None

    def host(self, script, check=True):
        return self.box.host(f"set -e; cd {self.top}; {script}", check=check).stdout

    def attempt(self, script):
        where = {"workspace": self.id} if self.id else {"policy": self.policy, **self.pair}
        run = self.box.run(f"set -e; cd {self.top}; {script}", **where)
        self.id = run["workspace"]
        return run

    def agent(self, script):
        run = self.attempt(script)
        assert run["exit_code"] == 0, run["stderr"]
        return run["stdout"]

    def call(self, verb, **params):
        return self.box.call(f"workspace.{verb}", workspace=self.id, **params)

    def refusal(self, verb="apply", **params):
        with pytest.raises(RpcError) as refused:
            self.call(verb, **params)
        return refused.value

    def refs(self):
        """{ref: (op, the subjects of its new commits)}"""
        listed = self.call("changes")["refs"]
        return {ref["ref"]: (ref["op"], [commit["subject"] for commit in ref["commits"]]) for ref in listed}

    def log(self, revision="HEAD"):
        return self.host(f"git log --format=%s {revision}").split()

    def check(self):
        """git's own verdict on the repository."""
        self.host(SETTLE_INDEX)
        done = self.box.host(
            f"cd {self.top}; git fsck --strict --no-dangling --no-progress && git status -s >/dev/null", check=False
        )
        assert (done.returncode, done.stdout + done.stderr) == (0, ""), done.stdout + done.stderr


def commit(name, path=None):
    """A script that commits a line in one file, with `name` as the subject."""
    return f"echo {name} >>{path or name}; git add {path or name}; git commit -qm {name}"
