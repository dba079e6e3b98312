"""Every run, file call and burst of writes is a step, which can be shown, reverted and rolled back to."""

import random

import pytest
from history_tools import LISTING, Work, every_kind, main_kinds
from live_tools import MIB, edit, nine_lines, soon, stored_bytes

PROJECT = (
    "seq 9 | tee f g old doomed >/dev/null; mkdir -p dir/deep gone; seq 3 | tee dir/deep/x >gone/y; printf '\\0' >bin"
)
# Each touches other lines, or other files, than the rest.
STEPS = [
    "sed -i 2s/.*/two/ f; echo first >>g",
    "sed -i 3s/.*/three/ f; mkdir -p new/deep; echo made >new/deep/file; ln -s f link",
    "rm -r gone doomed; chmod +x f; echo second >>g",
    "mv old renamed; sed -i 9d f; printf '\\0\\1' >bin; chmod 700 dir",
    "rm -r dir/deep; echo file >dir/deep; echo third >>g; mkfifo pipe",
]


def direct(box, scripts):
    """What running them with no sandbox leaves."""
    body = "; ".join([PROJECT, *scripts, LISTING])
    return box.host(f"cd $(mktemp -d {box.scratch}/XXXX); {body}").stdout


@every_kind
@pytest.mark.parametrize("taken_back", range(len(STEPS)))
def test_reverting_any_one_step_equals_running_the_others(box, kind, taken_back):
    box.host(PROJECT)
    work = Work(box, kind)
    runs = [work.run(script)["run"] for script in STEPS]
    reverted = work.call("revert", step=runs[taken_back])
    expected = direct(box, STEPS[:taken_back] + STEPS[taken_back + 1 :])
    assert work.state() == expected
    assert reverted["summary"]["total"] > 0

    work.call("revert", step=reverted["step"])
    assert work.state() == direct(box, STEPS)
    work.call("revert", step=runs[taken_back])
    work.call("apply")
    assert box.host(LISTING).stdout == expected


@every_kind
def test_a_rollback_reaches_every_step_in_any_order(each, kind):
    each.host(PROJECT)
    work = Work(each, kind)
    runs = [work.run(script)["run"] for script in ["true", *STEPS]]
    for count in random.Random(kind).sample(range(len(runs)), len(runs)):
        work.call("rollback", checkpoint=runs[count])
        assert work.state() == direct(each, STEPS[:count])
    work.call("apply")
    assert each.host(LISTING).stdout == direct(each, STEPS[:count])


@main_kinds
def test_runs_file_calls_and_whatever_else_changes_the_work_are_listed_newest_first(box, kind):
    box.write("f", nine_lines())
    work = Work(box, kind)
    first = work.run("echo new >new; rm f")["run"]
    box.call("file.read", workspace=work.id, path="new")
    box.call("file.write", workspace=work.id, path="written", content="x")
    idle = box.run(argv=["echo", "a b"], workspace=work.id)["run"]
    shell = box.call("shell.open", workspace=work.id)["shell"]
    in_shell = box.call("shell.exec", shell=shell, command="mv new moved")["run"]
    work.call("discard", include=["written"])
    assert [(step["kind"], step["run"], step["commands"], step["summary"]["total"]) for step in work.steps()] == [
        ("discard", None, [], 1),
        ("run", in_shell, ["mv new moved"], 1),
        ("run", idle, ["echo 'a b'"], 0),
        ("file", None, ["file.write written"], 1),
        ("run", first, ["set -e; echo new >new; rm f"], 2),
    ]
    assert [step["run"] for step in work.steps(path="new")] == [in_shell, first]
    page = work.call("history", limit=3)
    assert page["steps"] + work.steps(cursor=page["next_cursor"]) == work.steps()
    assert work.edits(run=idle) == []
    work.call("revert", step=work.steps()[0]["step"])
    assert work.out("cat written") == "x"


def test_the_bursts_of_a_long_run_are_steps_without_anybody_asking(box):
    box.write("f", nine_lines())
    work = Work(box, "live")
    history = next(box.daemon.state_dir.glob(f"**/{work.id}/history"))
    for number in (2, 5):
        size = history.stat().st_size
        work.out(edit("f", number, f"line{number}"))
        soon(lambda: f"line{number}".encode() in history.read_bytes()[size:])  # noqa: B023
    later, earlier = work.steps()
    assert later["run"] == earlier["run"] == work.resident.id
    assert work.edits(run=work.resident.id) == ["-2", "+line2", "-5", "+line5"]
    work.call("revert", step=earlier["step"])
    assert work.out("cat f") == nine_lines(line5=5)


@main_kinds
def test_patches_of_one_run_and_between_any_two_points(box, kind):
    box.write("f", nine_lines())
    work = Work(box, kind)
    one = work.run(edit("f", 1, "one"))["run"]
    work.call("checkpoint", checkpoint="saved")
    five = work.run(edit("f", 5, "five") + "; echo new >new")["run"]
    work.run(edit("f", 9, "nine"))
    assert work.edits(run=five) == ["-5", "+five", "+new"]
    assert work.edits(run="last") == work.edits(**{"from": five}) == ["-9", "+nine"]
    assert (
        work.edits(**{"from": one, "to": five}) == work.edits(**{"from": "saved", "to": five}) == work.edits(run=five)
    )
    assert work.edits(**{"from": five, "to": one}) == ["-five", "+5", "-new"]

    fork = work.call("fork", checkpoint=one, name="other")["workspace"]
    box.run(edit("f", 5, "forked"), workspace=fork)
    assert work.edits(**{"from": "default", "to": "other"}) == ["-five", "+forked", "-nine", "+9", "-new"]
    work.call("export", directory=box.scratch / "before", run=five, original=True)
    assert (box.scratch / "before/f").read_text() == nine_lines(one=1)


@main_kinds
def test_the_hosts_edits_are_no_part_of_a_step_and_survive_its_revert(box, kind):
    box.write("f", nine_lines())
    work = Work(box, kind)
    one = work.run(edit("f", 1, "one"))["run"]
    box.host(edit("f", 9, "host"))
    five = work.run(edit("f", 5, "five"))["run"]
    box.host(edit("f", 7, "again"))
    work.run(edit("f", 3, "three"))
    assert work.edits(run=five) == ["-5", "+five"]
    assert work.edits(**{"from": one}) == ["-3", "+three", "-5", "+five"]
    work.call("revert", step=five)
    work.call("rollback", checkpoint=five)
    work.call("revert", step=one)
    work.call("apply")
    assert (box.source / "f").read_text() == nine_lines(five=5, again=7, host=9)


@main_kinds
def test_a_step_that_was_applied_can_be_shown_and_its_revert_is_pending(box, kind):
    box.write("f", nine_lines())
    work = Work(box, kind)
    run = work.run(edit("f", 1, "one") + "; mkdir d; echo new >d/new")["run"]
    work.call("apply")
    box.host(edit("f", 9, "host"))
    assert work.edits(run=run) == ["+new", "-1", "+one"]
    work.call("revert", step=run)
    work.call("apply")
    assert box.host("ls; cat f").stdout == "f\n" + nine_lines(host=9)


@main_kinds
@pytest.mark.parametrize("later", ["echo other >f", "rm f", "rm f; mkdir f; : >f/x"])
def test_a_revert_that_overlaps_later_work_changes_nothing(box, kind, later):
    box.write("f", "old\n")
    work = Work(box, kind)
    run = work.run("echo new >f; echo new >g")["run"]
    work.run(later)
    before = work.state()
    refused = work.refusal("revert", step=run)
    assert (refused.kind, refused.data["paths"]) == ("conflict", ["f"])
    assert work.state() == before


def test_a_large_file_is_not_kept_for_each_step_and_is_named(own_box):
    box = own_box()
    work = Work(box)
    work.run(f"head -c {9 * MIB} /dev/urandom >big; echo 1 >small")
    used = stored_bytes(box)
    run = work.run("echo more >>big; echo 2 >small")["run"]
    assert stored_bytes(box) - used < MIB
    refused = work.refusal("revert", step=run)
    assert (refused.kind, refused.data["paths"], work.out("cat small")) == ("limit_exceeded", ["big"], "2\n")
    assert "big" in work.call("revert", step=run, force=True)["warnings"][0]
    assert work.out("cat small; tail -c 5 big") == "1\nmore\n"


@pytest.mark.parametrize("name", ["default", None])
def test_a_step_of_many_files_is_kept_before_the_next_overwrites_them(box, name):
    first = box.run("for n in $(seq 1000); do echo $n >$n; done", name=name)
    second = box.run("for n in $(seq 1000); do echo more >>$n; done", workspace=first["workspace"])
    box.call("workspace.revert", workspace=first["workspace"], step=second["run"])
    assert box.run("cat $(seq 1000)", workspace=first["workspace"])["stdout"] == box.host("seq 1000").stdout


def test_the_oldest_steps_merge_and_the_rest_outlast_a_restart(own_box):
    box = own_box(env={"SANDBOXD_TEST_HISTORY_STEPS": "3"})
    work = Work(box)
    runs = [work.run(f"echo {number} >>f")["run"] for number in range(8)]
    box.daemon.restart()
    *kept, oldest = work.steps()
    assert (oldest["kind"], [step["run"] for step in kept]) == ("merged", runs[: -len(kept) - 1 : -1])
    assert len(kept) >= 3
    assert "have merged" in work.refusal("rollback", checkpoint=runs[0]).data["hint"]
    assert work.refusal("revert", step=oldest["step"]).kind == "limit_exceeded"
    assert work.edits(run=runs[5]) == ["+5"]
    work.call("rollback", checkpoint=oldest["step"])
    assert work.out("cat f").split() == [str(number) for number in range(8 - len(kept))]


def test_a_damaged_history_costs_no_pending_work(own_box):
    box = own_box()
    work = Work(box)
    run = work.run("echo one >f")["run"]
    work.run("echo two >f")
    history = next(box.daemon.state_dir.glob(f"**/{work.id}/history"))
    history.write_bytes(history.read_bytes()[:-150])
    work.run("echo three >f")
    assert work.refusal("rollback", checkpoint=run).kind == "not_found"
    work.call("revert", step=work.run("echo four >g")["run"])
    assert work.out("ls; cat f") == "f\nthree\n"


def test_a_masked_file_is_in_no_step(box):
    box.write(".env", "KEY=secret\n")
    work = Work(box)
    run = work.run("echo KEY=other >.env; echo new >new")["run"]
    assert work.edits(run=run) == ["+new"]
    assert b"secret" not in next(box.daemon.state_dir.glob(f"**/{work.id}/history")).read_bytes()


@pytest.mark.parametrize(
    "verb, key",
    [("diff", "run"), ("diff", "from"), ("revert", "step"), ("rollback", "checkpoint"), ("fork", "checkpoint")],
)
def test_a_name_that_matches_nothing_says_so(box, verb, key):
    work = Work(box)
    work.run("echo new >new")
    refused = work.refusal(verb, **{key: "nothing"})
    assert (refused.kind, "nothing" in refused.message) == ("not_found", True)


@pytest.mark.parametrize("kind", ["overlay", "live", "tmpfs"])
def test_a_fork_can_keep_the_home_and_tmp(each, kind):
    each.host("mkdir ~/.cache ~/.remade; echo old | tee ~/.cache/gone >~/.remade/old")
    work = Work(each, kind)
    work.run("echo cached >~/.cache/new; rm -r ~/.cache/gone ~/.remade; mkdir ~/.remade")
    work.run("echo temporary >/tmp/t; echo new >new")
    look = "ls ~/.cache ~/.remade | grep -v : | xargs; cat /tmp/t new; echo child >/tmp/t"
    kept, plain = (work.call("fork", keep_home=keeps)["workspace"] for keeps in (True, False))
    assert each.run(look, workspace=kept)["stdout"] == "new\ntemporary\nnew\n"
    assert each.run(look, workspace=plain)["stdout"] == "gone old\nnew\n"
    assert work.out("cat /tmp/t") == "temporary\n"


def test_a_review_finds_a_write_that_no_event_names_also_after_an_earlier_review(box):
    box.run("echo old >f")
    assert box.call("workspace.changes", workspace=box.workspace)["changes"][0]["size"] == 4
    box.run("mkdir d; ln f d/other; exec 3>>d/other; rm -r d; sleep 0.6; echo hidden >&3")
    assert box.call("workspace.changes", workspace=box.workspace)["changes"][0]["size"] == 11
