"""The options of sbxctl that amend a policy, and the policy keys that they set."""

import json
import os

import pytest

from harness import RpcError

# As the code of release 0.1.0 computes them.
RELEASED_HASHES = [
    ("supply-chain", "c11db3a1834a9612dd5ae81ae9aa8e1bafbd32a804067c331ed71f3a239c3832"),
    ("strict", "25431c0aa22aae38ba2729eeb72421b3eb2e9f1f11e7330aed22c1be1225fb24"),
    ("none", "9fee3d0a75d8cb3c62e8405192fe9601ebcd3c46af93aa843f6db748b799c507"),
    ({"filesystem": {"home": "empty"}}, "11c340fdb5edc182b43fba8f6b8148afb236a1898e942391551cc96e5de13745"),
    (
        {
            "filesystem": {"read": ["/srv/a"], "write": ["~/b"], "devices": []},
            "unmask": [".env"],
            "network": {"publish": [8000]},
            "process": {"nested": False, "ssh_agent": False},
            "limits": {"processes": 9},
        },
        "2188a92a19330ad38ed31e52db6318eec48f24ae050808bcd989d16ad637a57a",
    ),
]

LATER_KEYS = {
    "filesystem.devices": {"filesystem": {"devices": ["/dev/fuse"]}},
    "process.nested": {"process": {"nested": True}},
    "process.ssh_agent": {"process": {"ssh_agent": True}},
    "filesystem.home": {"filesystem": {"home": "tools"}},
}


def policy_after(box, *options, **popen):
    return json.loads(box.sbxctl("--json", "new", "default", *options, **popen).stdout)["policy"]


def test_a_policy_that_uses_no_later_key_has_its_released_hash(box):
    for policy, released in RELEASED_HASHES:
        assert box.call("policy.resolve", policy=policy)["hash"] == released
    policies = [{}, RELEASED_HASHES[3][0], *LATER_KEYS.values()]
    assert len({box.call("policy.resolve", policy=policy)["hash"] for policy in policies}) == len(policies)


@pytest.mark.parametrize(
    ("ceiling", "refused"),
    [
        ("network.mode = none", set()),
        ("preset = agent", {"filesystem.devices", "process.nested", "process.ssh_agent"}),
        ("preset = strict", set(LATER_KEYS)),
        ("filesystem.write =", {"filesystem.devices", "process.ssh_agent"}),
        ("filesystem.devices = /dev/dri\nprocess.nested = no", {"filesystem.devices", "process.nested"}),
        ("process.ssh_agent = no\nfilesystem.home = tools", {"process.ssh_agent"}),
        ("preset = agent\nfilesystem.devices = /dev/fuse\nprocess.nested = yes\nprocess.ssh_agent = yes", set()),
    ],
)
def test_the_ceiling_bounds_the_later_keys(own_box, ceiling, refused):
    box = own_box(config=f"[ceiling]\n{ceiling}\n")
    for key, policy in LATER_KEYS.items():
        if key not in refused:
            box.call("policy.resolve", policy=policy)
            continue
        with pytest.raises(RpcError, match=f"policy.{key}") as caught:
            box.call("policy.resolve", policy=policy)
        assert caught.value.kind == "policy_denied"


def test_each_option_sets_its_key_and_keeps_the_rest(box):
    policy_after(box, "--policy", "strict", "--read", "/srv/a", "--publish", "8000")
    options = "--read /srv/b --read ~/c --write /srv/d --publish 9000 --device /dev/fuse --nested --ssh-agent"
    policy = policy_after(box, *options.split(), "--unmask", ".env", "--limit", "layer_bytes=1G")
    expected = {
        "preset": "strict",
        "filesystem": {"read": ["/srv/a", "/srv/b", "~/c"], "write": ["/srv/d"], "devices": ["/dev/fuse"]},
        "network": {"publish": [8000, 9000]},
        "process": {"nested": True, "ssh_agent": True},
        "unmask": [".env"],
        "limits": {"layer_bytes": 2**30},
    }
    assert policy == box.call("policy.resolve", policy=expected)["policy"]


def test_a_relative_path_means_what_it_does_to_the_command(box):
    odd = os.fsdecode(b"caf\xe9")
    box.write(box.scratch / odd / "f", "outside")
    box.host("git init -q; mkdir sub ../scratch/out")
    reading = ["cat", f"../../scratch/{odd}/f"]
    assert box.sbxctl("run", "--", *reading, cwd=box.source / "sub", check=False).returncode == 1
    granted = box.sbxctl("run", "--read", f"../../scratch/{odd}", "--", *reading, cwd=box.source / "sub")
    assert granted.stdout == "outside"

    script = "cat ../scratch/caf*/f >../scratch/out/f"
    box.sbxctl("-C", box.source, "run", "--write", "../scratch/out", "-c", script, cwd="/")
    assert (box.scratch / "out/f").read_text() == "outside"


def test_a_path_in_the_home_is_spelled_as_the_ceiling_has_it(own_box):
    box = own_box(config="[ceiling]\nfilesystem.read = ~/data\n")
    assert policy_after(box, "--read", box.home / "data/a")["filesystem"]["read"] == ["~/data/a"]
    refused = box.sbxctl("run", "--read", box.home / "other", "--", "true", check=False)
    assert (refused.returncode, "ceiling" in refused.stderr) == (126, True)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--publish", "http"], "from 1 to 65535"),
        (["--publish", "65536"], "from 1 to 65535"),
        (["--device", "/etc/passwd"], "beneath /dev"),
        (["--read", "missing/../a"], "cannot resolve"),
        (["--limit", "memory=1G"], "memory_bytes"),
        (["--limit", "processes=1G"], "whole number"),
    ],
)
def test_a_bad_value_is_named_and_nothing_runs(box, options, complaint):
    result = box.sbxctl("run", *options, "--", "echo", "ran", check=False)
    assert (result.returncode, result.stdout) == (125, "")
    assert complaint in result.stderr


def test_write_is_still_a_flag_of_policy_check(box):
    box.sbxctl("policy", "check", "/usr/bin")
    assert box.sbxctl("policy", "check", "--write", "/usr/bin", check=False).stdout.startswith("write denied")
