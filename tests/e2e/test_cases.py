"""Ordinary work, done directly and through a sandbox: tests/cases/ holds `setup`, `act` and sometimes `show`."""

import pytest

from harness import REPO, snapshot
from harness.pairs import skip_unless_available

CASES = sorted((REPO / "tests" / "cases").glob("*.sh"))


def check_case(box, case, **pair):
    skip_unless_available(box, **pair)
    functions = f"show() {{ :; }}\n{case.read_text()}\n"

    def show():
        done = box.host(f"{functions}show", check=False)
        return done.returncode, done.stdout, done.stderr

    # The direct run has the same path, since tools record it.
    box.host(f"{functions}set -e; setup; act", env={**box.env, "HOME": str(box.scratch)})
    expected = snapshot(box.source), show()
    box.source.rename(box.directory / "direct")
    box.caller.make_directory(box.source)

    box.host(f"{functions}set -e; setup")
    before = snapshot(box.source)
    run = box.run(f"{functions}set -e; act", **pair)
    assert (run["status"], run["exit_code"]) == ("exited", 0), run["stderr"]
    assert snapshot(box.source) == before

    box.call("workspace.apply", workspace=run["workspace"], allow_sensitive=True)
    assert box.call("workspace.changes", workspace=run["workspace"])["changes"] == []
    assert snapshot(box.source) == expected[0]
    assert show() == expected[1]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_work_ends_as_it_does_without_a_sandbox(each, case):
    check_case(each, case)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
@pytest.mark.parametrize(("backend", "mode"), [("native", "copy"), ("bwrap", "overlay")])
def test_work_ends_the_same_in_other_pairs(box, case, backend, mode):
    check_case(box, case, backend=backend, mode=mode)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_work_ends_the_same_under_landlock(box, case):
    if case.stem == "virtual-environment":
        pytest.skip("with no mount namespace, the copy is not at the source's own path")
    check_case(box, case, backend="landlock", mode="copy", policy={"require": {"process": "preferred"}})
