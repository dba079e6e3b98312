"""What the tests of a workspace's history share: the ways in which a workspace can stand, and what it shows."""

import pytest
from live_tools import Live, Resident

from harness import RpcError
from harness.pairs import BEST_EFFORT, skip_unless_available

KINDS = {
    "overlay": {},
    "live": {},
    "tmpfs": {"mode": "tmpfs"},
    "copy": {"mode": "copy"},
    "landlock": {"backend": "landlock", "mode": "copy", "policy": BEST_EFFORT},
}
every_kind = pytest.mark.parametrize("kind", KINDS)
main_kinds = pytest.mark.parametrize("kind", ["overlay", "live", "copy"])
LISTING = r"""find . -mindepth 1 -printf '%p %y %m %l\n' | sort; find . -type f -exec md5sum {} + | sort -k2"""


class Work:
    """A workspace over the box's source. Of the kind `live`, a process stays in it."""

    def __init__(self, box, kind="overlay"):
        skip_unless_available(box, **KINDS[kind])
        self.box = box
        self.id = box.call("workspace.create", source=box.source, name="default", inherit_env=box.env, **KINDS[kind])[
            "workspace"
        ]
        self.resident = Resident(Live(box)) if kind == "live" else None

    def run(self, script):
        run = self.box.run(f"set -e; {script}", workspace=self.id)
        assert run["exit_code"] == 0, run["stderr"]
        return run

    def out(self, script):
        """Under a live process, without a run of its own, which would be a step."""
        return self.resident.out(script) if self.resident else self.run(script)["stdout"]

    def state(self):
        return self.out(LISTING)

    def call(self, verb, **params):
        return self.box.call(f"workspace.{verb}", workspace=self.id, **params)

    def refusal(self, verb, **params):
        with pytest.raises(RpcError) as refused:
            self.call(verb, **params)
        return refused.value

    def edits(self, **params):
        """The lines that a patch adds and removes."""
        lines = self.call("diff", **params)["patch"].splitlines()
        return [line for line in lines if line[:1] in "+-" and line[:3] not in ("+++", "---")]

    def steps(self, **params):
        return self.call("history", **params)["steps"]
