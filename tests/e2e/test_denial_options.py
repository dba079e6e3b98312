"""The option that a denial of kind `command`, `masked_write` or `limit` prints lets the same command work."""

import json
import re
import shlex

import pytest


def attempt(box, options, script):
    """Through a shell, as a user who pastes the options would."""
    return box.host(f"{box.bin}/sbxctl run {options} -c {shlex.quote(script)}", check=False)


def start_under(box, policy, *options):
    box.sbxctl("new", "default", "--policy", box.write(box.scratch / "policy.json", json.dumps(policy)), *options)


@pytest.mark.parametrize(
    ("policy", "script", "made"),
    [
        ({"commands": {"deny": ["tou*", "rm"]}}, "/usr/bin/touch done", "done"),
        ({"commands": {"allow": ["ls"]}}, "touch done", "done"),
        ({"commands": {"allow": ["ls"], "deny": ["touch"]}}, "touch done", "done"),
        ({"commands": {"allow": ["ls"]}}, "ls | tee done", "done"),
        ({}, "echo 1 >.env", ".env"),
        ({}, 'echo 1 >"it\'s [1].key"', "it's [1].key"),
        ({"filesystem": {"protect": ["*.lock", "new.*", "other"]}}, "echo 1 >new.lock", "new.lock"),
        ({"masks": [{"pattern": "*.lock", "mode": "readonly"}]}, "echo 1 >new.lock", "new.lock"),
        ({"limits": {"layer_bytes": 1 << 20}}, "head -c 8M /dev/zero >done", "done"),
        ({"limits": {"layer_bytes": 1 << 20}}, "head -c 8M /dev/zero >/dev/shm/f && echo 1 >done", "done"),
        (
            {"limits": {"cpu_ms": 200}},
            "python3 -c 'import time\nwhile time.process_time() < 1.2: 0' && echo 1 >done",
            "done",
        ),
    ],
)
def test_following_the_hint_makes_the_command_work(box, policy, script, made):
    for secret in (".env", "it's [1].key"):
        box.write(secret, "old")
    start_under(box, policy)
    [option] = re.findall(r"to allow it: (.*)", attempt(box, "", script).stderr)

    allowed = attempt(box, option, script)
    assert (allowed.returncode, "denied:" in allowed.stderr) == (0, False), allowed.stderr
    box.sbxctl("apply", "--allow-sensitive")
    assert (box.source / made).read_bytes() != b"old"


def test_a_store_in_memory_cannot_grow_so_the_hint_leaves_it(box):
    start_under(box, {"limits": {"layer_bytes": 1 << 20}}, "--mode", "tmpfs")
    script = "head -c 8M /dev/zero >done"
    [option] = re.findall(r"to allow it: (.*)", attempt(box, "", script).stderr)
    assert attempt(box, option, script).returncode == 0


def test_allowing_one_program_leaves_the_others_refused(box):
    start_under(box, {"commands": {"deny": ["touch", "rm"]}})
    assert attempt(box, "--allow-command touch", "touch a").returncode == 0
    assert (attempt(box, "", "rm a").returncode, attempt(box, "", "ls a").returncode) == (126, 0)


def test_no_option_is_offered_against_the_ceiling(own_box):
    box = own_box(config="[ceiling]\ncommands.deny = rm\nmasks.hide = *.vault\nlimits.layer_bytes = 1M\n")
    box.write("a.vault")
    for script in ("rm a", "echo 1 >a.vault", "head -c 8M /dev/zero >big"):
        assert [denial["allow"] for denial in box.run(script, name=None)["denials"]] == [None]
