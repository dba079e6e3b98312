"""sbxctl's history, revert, rollback, fork and resolve, and names that match nothing."""

import json
import re

import pytest

from harness import snapshot


def inside(box, script, *flags):
    return box.sbxctl("run", "-q", *flags, "-c", script).stdout


def steps(box, *arguments, **options):
    return re.findall(r"^s\d+", box.sbxctl("history", *arguments, **options).stdout, re.MULTILINE)


def diffed(box, *arguments):
    return re.findall(r"^\+\+\+ b/(.*)$", box.sbxctl("diff", *arguments).stdout, re.MULTILINE)


@pytest.fixture
def runs(box):
    box.host("git init -q; mkdir sub; echo kept > sub/kept")
    return [box.run(f"echo {name} > '{name}'")["run"] for name in ("one", "sub/[two]", "three")]


def test_history_lists_the_steps_newest_first(box, runs):
    rows = box.sbxctl("history").stdout.splitlines()[1:]
    assert [re.search(r"r_\w+", row)[0] for row in rows] == runs[::-1]
    assert rows[0].endswith("echo three > 'three'")
    three, two, one = steps(box)
    assert steps(box, "-n", "1") == [three]
    assert steps(box, "*e") == [three, one]
    assert steps(box, "sub") == steps(box, "[two]", cwd=box.source / "sub") == [two]
    assert steps(box, "sub/kept") == []
    assert [step["run"] for step in json.loads(box.sbxctl("history", "--json").stdout)["steps"]] == runs[::-1]


def test_diff_shows_one_run_or_what_lies_between_two_points(box, runs):
    assert diffed(box, "--run", runs[1]) == diffed(box, "--run", steps(box)[1], "sub/[two]") == ["sub/[two]"]
    assert diffed(box, "--run", "last") == ["three"]
    assert diffed(box, "--from", runs[0]) == ["sub/[two]", "three"]
    assert diffed(box, "--from", runs[0], "--to", runs[1]) == ["sub/[two]"]
    box.sbxctl("fork", "other")
    inside(box, "echo x > four", "-w", "other")
    assert diffed(box, "--from", "default", "--to", "other") == ["four"]


def test_revert_takes_back_one_run_and_rollback_all_later_ones(box, runs):
    assert "Reverted" in box.sbxctl("revert", runs[0]).stdout
    assert diffed(box) == ["sub/[two]", "three"]
    assert "(revert" in box.sbxctl("history").stdout.splitlines()[1]
    assert "the state after" in box.sbxctl("rollback", runs[1]).stdout
    assert diffed(box) == ["one", "sub/[two]"]


def test_reverting_what_a_later_run_overwrote_exits_with_3(box, runs):
    box.run("echo later > one")
    refused = box.sbxctl("revert", runs[0], check=False)
    assert (refused.returncode, "one" in refused.stderr, inside(box, "cat one")) == (3, True, "later\n")


@pytest.mark.parametrize("verb", ["revert", "rollback"])
def test_force_leaves_what_the_history_has_not_kept(box, verb):
    first = box.run("yes | head -c 80M > large")["run"]
    second = box.run("yes no | head -c 80M > large; touch small")["run"]
    point = second if verb == "revert" else first
    refused = box.sbxctl(verb, point, check=False)
    assert (refused.returncode, "large" in refused.stderr) == (1, True)
    assert "large" in box.sbxctl(verb, point, "--force").stderr
    assert inside(box, "ls; head -1 large") == "large\nno\n"


def test_a_fork_starts_from_a_run_and_can_keep_the_home(box, runs):
    inside(box, "echo cached > /tmp/cache")
    box.sbxctl("fork", "--from", runs[0], "early")
    box.sbxctl("fork", "--keep-home", "warm")
    assert diffed(box, "-w", "early") == ["one"]
    assert [inside(box, "cat /tmp/cache || :", "-w", name) for name in ("early", "warm")] == ["", "cached\n"]


@pytest.fixture
def conflicts(box):
    box.host("git init -q; mkdir sub; echo base | tee a.c b.c sub/{c,d}.h")
    box.run("echo ours | tee a.c b.c sub/{c,d}.h calm")
    box.host("echo theirs | tee a.c b.c sub/{c,d}.h")
    return box


def test_resolve_selects_among_the_conflicts_by_path_glob_and_directory(conflicts):
    box = conflicts
    before = snapshot(box.source)
    assert "sbxctl resolve" in box.sbxctl("status").stderr
    box.sbxctl("resolve", "../a.c", "--take", "host", cwd=box.source / "sub")
    assert len(box.sbxctl("resolve", "sub", "--take", "workspace", "--json").stdout.splitlines()) == 2
    assert box.sbxctl("resolve", "*.c", "--take", "markers").stdout.endswith(" b.c.\n")
    assert snapshot(box.source) == before
    assert {"ours", "theirs", "======="} < set(inside(box, "cat b.c").split())
    assert box.sbxctl("apply", check=False).returncode == 3
    inside(box, "echo both > b.c")
    box.sbxctl("apply")
    assert box.host("cat a.c b.c sub/*").stdout == "theirs\nboth\nours\nours\n"


def test_resolve_does_nothing_if_one_path_is_a_slip(conflicts):
    for paths in (["a.c", "typo"], ["calm"]):
        refused = conflicts.sbxctl("resolve", *paths, "--take", "host", check=False)
        assert (refused.returncode, f"no conflict matches {paths[-1]}" in refused.stderr) == (1, True)
    assert inside(conflicts, "cat a.c") == "ours\n"


def test_resolve_goes_on_after_a_file_that_cannot_have_markers(conflicts):
    inside(conflicts, r"printf '\0' > a.c")
    result = conflicts.sbxctl("resolve", ".", "--take", "markers", check=False)
    assert (result.returncode, "a.c" in result.stderr, len(result.stdout.splitlines())) == (1, True, 3)


def test_a_name_that_matches_nothing_is_an_error_that_says_so(box, runs):
    run, workspace = "r_" + "0" * 16, "w_" + "0" * 16
    slips = [
        *([verb, "one", "typo"] for verb in ("status", "diff", "apply", "discard")),
        *([verb, "*.typo"] for verb in ("status", "diff", "apply", "discard", "history")),
        *([verb, "typo"] for verb in ("history", "revert", "rollback")),
        *(["diff", *flags, "typo"] for flags in (["--run"], ["--from"], ["--from", "last", "--to"], ["--stat"])),
        *([verb, run] for verb in ("revert", "rollback", "show", "kill")),
        *([verb, "-w", name] for verb in ("status", "history", "log", "undo", "stop") for name in ("typo", workspace)),
        ["diff", "--run", "last", "one"],
        ["diff", "[typo]"],
        ["apply", "-p", "typo"],
        ["discard", "--exclude", "typo"],
        ["export", str(box.scratch / "out"), "one", "typo"],
        ["fork", "--from", "typo"],
    ]
    for arguments in slips:
        result = box.sbxctl(*arguments, check=False)
        assert (result.returncode, arguments[-1] in result.stderr) == (1, True), (arguments, result.stderr)
    assert diffed(box) == ["one", "sub/[two]", "three"]
    assert not (box.source / "one").exists()


def test_an_unchanged_file_of_the_host_is_no_slip(box, runs):
    assert box.sbxctl("diff", "sub/kept").stdout == ""
    assert "No pending changes there" in box.sbxctl("status", "sub/kept").stdout
    box.sbxctl("apply", "one", "sub/kept", "--exclude", "*.log")
    assert (box.source / "one").exists()


def test_without_a_workspace_only_a_slip_is_an_error(box):
    box.write("kept")
    for verb in ("status", "diff", "history"):
        box.sbxctl(verb)
        box.sbxctl(verb, "kept")
        assert "typo" in box.sbxctl(verb, "typo", check=False).stderr
    assert json.loads(box.sbxctl("history", "--json").stdout)["steps"] == []
