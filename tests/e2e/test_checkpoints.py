"""Checkpoints, rollbacks and forks, and a seeded comparison of random work with the same work done directly."""

import os
import random
import shlex

import pytest

from harness import RpcError, snapshot

STAGED_MODES = ["overlay", "copy"]


def show(box, workspace):
    return box.run("grep -r . | sort", workspace=workspace)["stdout"].split()


@pytest.mark.parametrize("mode", STAGED_MODES)
def test_rollback_goes_back_and_forth_between_checkpoints(each, mode):
    each.host("echo base >f; echo base >g")
    workspace = each.run("echo one >f", mode=mode)["workspace"]
    each.call("workspace.checkpoint", workspace=workspace, checkpoint="one")
    each.run("echo two >f; rm g; echo two >h")
    two = each.call("workspace.checkpoint", workspace=workspace)["checkpoint"]
    each.run("rm f")

    each.call("workspace.rollback", workspace=workspace, checkpoint="one")
    assert show(each, workspace) == ["f:one", "g:base"]
    each.call("workspace.rollback", workspace=workspace, checkpoint=two)
    assert show(each, workspace) == ["f:two", "h:two"]
    with pytest.raises(RpcError) as refusal:
        each.call("workspace.rollback", workspace=workspace, checkpoint="never")
    assert refusal.value.kind == "not_found"
    each.call("workspace.apply", workspace=workspace)
    assert each.host("grep -r . | sort").stdout.split() == ["f:two", "h:two"]


@pytest.mark.parametrize("mode", STAGED_MODES)
def test_three_forks_try_three_fixes_and_the_best_is_applied(box, mode):
    parent = box.run("echo shared >common", mode=mode)["workspace"]
    forks = [box.call("workspace.fork", workspace=parent)["workspace"] for _ in range(3)]
    for number, fork in enumerate(forks):
        box.run(f"echo fix{number} >fix; echo fix{number} >>common", workspace=fork)
    assert show(box, parent) == ["common:shared"]

    for other in (parent, forks[0]):
        box.call("workspace.discard", workspace=other)
    box.call("workspace.apply", workspace=forks[1])
    assert box.host("cat common fix").stdout == "shared\nfix1\nfix1\n"
    assert show(box, forks[2]) == ["common:fix2", "common:shared", "fix:fix2"]


def test_a_checkpoint_and_a_fork_copy_no_data(own_box):
    box = own_box()
    workspace = box.run("head -c 20000000 /dev/zero >big")["workspace"]
    box.call("workspace.checkpoint", workspace=workspace)
    fork = box.call("workspace.fork", workspace=workspace)["workspace"]
    assert box.run("wc -c <big", workspace=fork)["stdout"] == "20000000\n"
    assert sum("big" in files for _, _, files in os.walk(box.daemon.state_dir)) == 1


def test_more_checkpoints_than_an_overlay_has_layers_all_stay_usable(box):
    for number in range(80):
        box.run(f"echo {number} >last; touch n{number}")
        box.call("workspace.checkpoint", workspace=box.workspace, checkpoint=f"c{number}")
    for number in (3, 79, 40):
        box.call("workspace.rollback", workspace=box.workspace, checkpoint=f"c{number}")
        assert box.run("cat last; ls | wc -l")["stdout"].split() == [str(number), str(number + 2)]


NAMES = ["a", "b", "c.txt", "with space", "ż"]
OPERATIONS = [
    "mkdir -p {0}",
    "mkdir -p {0}",
    "echo {word} >{0}",
    "echo {word} >{0}",
    "echo {word} >>{0}",
    "printf '\\0{word}' >{0}",
    "rm -rf {0}",
    "rm -rf {0}; mkdir {0}",
    "mv -T {0} {1}",
    # How far a directory is copied into itself depends on its inode numbers.
    "case {1} in {0}/*) ;; *) cp -aT {0} {1} ;; esac",
    "test -L {0} || chmod {mode} {0}",
    "rm -rf {0}; ln -s /missing/{word} {0}",
    "touch -c {0}",
]


def random_script(rng, count):
    """Operations that do not apply fail alike on both sides. Links dangle, so nothing is written through one."""

    def path():
        return shlex.quote("/".join(rng.choices(NAMES, k=rng.choice([1, 1, 2, 2, 3]))))

    lines = [
        rng.choice(OPERATIONS).format(path(), path(), word=rng.randrange(4), mode=rng.choice([700, 750, 755]))
        for _ in range(count)
    ]
    return "umask 022; exec 2>/dev/null\n" + "\n".join(lines) + "\ntrue"


@pytest.mark.parametrize("mode", STAGED_MODES)
@pytest.mark.parametrize("seed", range(4))
def test_random_work_through_the_sandbox_equals_the_same_work_done_directly(own_box, mode, seed):
    rng = random.Random(seed)
    box = own_box("rootless" if seed % 2 else None)
    direct = box.scratch / "direct"
    box.host(f"{random_script(rng, 120)}; cp -a . {direct}")
    workspace = box.run("true", mode=mode)["workspace"]

    def call(verb, **params):
        return box.call(f"workspace.{verb}", workspace=workspace, **params)

    for _ in range(4):
        for _ in range(5):
            script = random_script(rng, 25)
            box.host(script, cwd=direct)
            assert box.run(script)["exit_code"] == 0
            interlude = rng.choice(["checkpoint", "detour", "partial apply", "restart", "nothing"])
            if interlude in ("checkpoint", "detour"):
                checkpoint = call("checkpoint")["checkpoint"]
            if interlude == "detour":
                box.run(random_script(rng, 25))
                call("rollback", checkpoint=checkpoint)
            elif interlude == "partial apply":
                call("apply", include=[f"/{name}" for name in rng.sample(NAMES, 2)])
            elif interlude == "restart":
                rng.choice([box.daemon.stop, box.daemon.kill])()
                box.daemon.start()
        call("apply")
        assert snapshot(box.source) == snapshot(direct)
        assert call("changes")["changes"] == []

    box.run(random_script(rng, 60))
    original = snapshot(box.source)
    assert call("apply")["summary"]["total"] > 0
    applied = snapshot(box.source)
    for verb, expected in [("undo", original), ("redo", applied)] * 2:
        call(verb)
        assert snapshot(box.source) == expected
