"""Policies as documents: presets, mistakes, the hash and the administrator's ceiling."""

import pytest

from harness import RpcError

RICH = {
    "require": {"resources": "off"},
    "filesystem": {"read": ["/srv/a", "~/b"], "protect": ["x", "y"], "home": "empty"},
    "masks": [{"pattern": "*.a", "mode": "hide"}, {"pattern": "*.b", "mode": "hide"}],
    "network": {"mode": "allowlist", "allow": ["a.test", "[::1]:80"], "publish": [8000, 9000]},
    "commands": {"deny": ["rm"]},
    "limits": {"cpu_ms": 1000},
}

CEILING = """
[ceiling]
require.environment = preferred
filesystem.read = /srv/data
filesystem.write = /srv/out
filesystem.hide = /opt/private
filesystem.home = empty
masks.hide = *.vault
network.mode = allowlist
network.allow = *.corp.test:443
network.publish = 8000
env.allow = APP_*
commands.deny = sudo
limits.cpu_ms = 600000
"""


def resolve(box, policy):
    return box.call("policy.resolve", policy=policy)


def refusal(box, policy):
    with pytest.raises(RpcError) as caught:
        resolve(box, policy)
    return caught.value


def test_presets_demand_what_they_promise(box):
    agent = box.call("policy.resolve")
    assert (agent["preset"], agent["network"]["mode"], agent["filesystem"]["home"]) == ("agent", "none", "overlay")
    assert agent["require"].pop("resources") == "preferred"
    assert set(agent["require"].values()) == {"required"}
    for preset in ("supply-chain", "strict"):
        assert resolve(box, preset)["filesystem"]["home"] == "empty"
    none = resolve(box, "none")
    assert set(none["require"].values()) == {"off"}
    assert (none["network"]["mode"], none["env"]["allow"]) == ("host", ["*"])


def test_the_hosts_network_lifts_only_a_requirement_that_was_left_unsaid(box):
    host = {"network": {"mode": "host"}}
    assert resolve(box, host)["require"]["network"] == "off"
    assert resolve(box, {**host, "require": {"network": "required"}})["require"]["network"] == "required"


def test_a_resolved_policy_resolves_to_itself(box):
    for policy in (RICH, "none", {"preset": "none", "env": {"allow": []}}):
        first = resolve(box, policy)
        assert resolve(box, first["policy"]) == first


def test_order_and_spelling_do_not_change_the_hash(box):
    respelled = {
        "limits": {"cpu_ms": 1e3, "processes": None},
        "commands": {"deny": ["rm", "rm"], "allow": []},
        "network": {"publish": [9000.0, 8000, 8000], "allow": ["[0::1]:80", "A.TEST."]},
        "masks": [{"pattern": "*.b"}, {"pattern": "*.a"}],
        "filesystem": {"home": "empty", "protect": ["y", "x"], "read": ["~/./b/", "/srv//a"]},
        "require": {"resources": "off", "network": "required"},
        "preset": "agent",
    }
    assert resolve(box, respelled)["hash"] == resolve(box, RICH)["hash"]


def test_every_difference_in_meaning_changes_the_hash(box):
    hide, empty = {"pattern": "a*", "mode": "hide"}, {"pattern": "*a", "mode": "empty"}
    policies = [
        {},
        "supply-chain",
        "strict",
        {"require": {"process": "off"}},
        {"filesystem": {"home": "empty"}},
        *({"filesystem": {key: ["/a"]}} for key in ("read", "write", "hide", "protect", "sensitive")),
        {"masks": [hide, empty]},
        {"masks": [empty, hide]},
        {"masks": [empty, {**hide, "locked": True}]},
        {"unmask": ["a*", "!ab"]},
        {"unmask": ["!ab", "a*"]},
        {"network": {"mode": "allowlist"}},
        {"network": {"allow": ["a"]}},
        {"network": {"publish": [1]}},
        {"env": {"allow": ["a"]}},
        *({"commands": {key: ["a"]}} for key in ("allow", "deny")),
        {"commands": {"node_permissions": True}},
        *({"limits": {key: 9}} for key in ("memory_bytes", "processes", "cpu_ms", "layer_bytes")),
        {"container": {"image": "a"}},
    ]
    assert len({resolve(box, policy)["hash"] for policy in policies}) == len(policies)


def test_the_default_hash_is_the_one_that_stored_audits_hold(box):
    assert box.call("policy.resolve")["hash"] == "24d4900be96e0fbcbf58985cf67d6a2efa791ff6aefc2246ac1b73a0d87c4436"


@pytest.mark.parametrize(
    ("policy", "named"),
    [
        ("agnet", '"agnet"'),
        ({"netwrok": {}}, '"netwrok" in policy'),
        ({"network": {"alow": []}}, '"alow" in policy.network'),
        ({"require": {"network": True}}, "policy.require.network"),
        ({"masks": [{"pattern": "a"}, {"pattern": "b", "mode": "hid"}]}, "policy.masks[1].mode"),
        ({"masks": [None]}, "policy.masks[0].pattern"),
        ({"unmask": ["a", "b["]}, "policy.unmask[1]"),
        ({"filesystem": {"hide": ["secrets"]}}, "policy.filesystem.hide[0]"),
        ({"filesystem": {"read": ["/a/../b"]}}, "policy.filesystem.read[0]"),
        ({"filesystem": {"write": [f"/{n}" for n in range(257)]}}, "the limit is 256"),
        ({"unmask": ["x" * 4000] * 300}, "a policy is at most"),
        ({"network": {"allow": ["https://a.test/"]}}, "policy.network.allow[0]"),
        ({"network": {"publish": [65536]}}, "policy.network.publish[0]"),
        ({"network": {"publish": [80, 80.5]}}, "policy.network.publish[1]"),
        ({"env": {"allow": ["A=1"]}}, "policy.env.allow[0]"),
        ({"commands": {"deny": ["git push"]}}, "policy.commands.deny[0]"),
        ({"limits": {"memory_bytes": "1G"}}, "policy.limits.memory_bytes"),
        ({"container": {"image": "--privileged"}}, "policy.container.image"),
        ([], "policy must be an object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named(box, policy, named):
    error = refusal(box, policy)
    assert error.code == -32602
    assert named in error.message


def test_a_request_beyond_the_ceiling_is_refused(box, own_box):
    bounded = own_box(config=CEILING)
    beyond = {
        "require.filesystem": {"require": {"filesystem": "preferred"}},
        "require.network": {"require": {"network": "off"}},
        "require.environment": {"require": {"environment": "off"}},
        "filesystem.read": {"filesystem": {"read": ["/srv/database"]}},
        "filesystem.write": {"filesystem": {"write": ["/srv/data"]}},
        "filesystem.home": {"filesystem": {"home": "overlay"}},
        "network.mode": {"network": {"mode": "host"}},
        "network.allow": {"network": {"allow": ["a.corp.test"]}},
        "network.publish": {"network": {"publish": [8001]}},
        "env.allow": {"env": {"allow": ["APP*"]}},
        "limits.cpu_ms": {"limits": {"cpu_ms": 600001}},
    }
    for key, policy in beyond.items():
        resolve(box, policy)
        error = refusal(bounded, policy)
        assert (error.kind, f"policy.{key}" in error.message) == ("policy_denied", True), error.message
    within = {
        "filesystem": {"read": ["/srv/data/a", "/srv/out"], "write": ["/srv/out/b"]},
        "network": {"allow": ["*.eu.corp.test:443"], "publish": [8000]},
        "env": {"allow": ["APP_DB_*"]},
    }
    first = resolve(bounded, within)
    assert resolve(bounded, first["policy"]) == first


def test_what_a_request_leaves_unsaid_is_tightened(own_box):
    box = own_box(config=CEILING)
    policy = resolve(box, "none")
    assert (policy["require"]["filesystem"], policy["require"]["process"]) == ("required", "off")
    assert policy["network"] == {"mode": "allowlist", "allow": [], "publish": []}
    assert (policy["filesystem"]["home"], policy["filesystem"]["hide"]) == ("empty", ["/opt/private"])
    assert (policy["env"]["allow"], policy["commands"]["deny"]) == (["APP_*"], ["sudo"])
    assert policy["limits"]["cpu_ms"] == 600000

    box.write("keys/a.vault", "secret")
    lifting = {"unmask": ["keys"], "masks": [{"pattern": "!*.vault", "locked": True}]}
    assert box.run("ls keys", policy=lifting)["stdout"] == ""


def test_a_preset_as_the_ceiling_bounds_every_key(own_box):
    box = own_box(config="[ceiling]\npreset = supply-chain\n")
    assert box.call("policy.resolve")["preset"] == "supply-chain"
    assert resolve(box, "strict")["preset"] == "strict"
    for policy in ("agent", {"unmask": [".env"]}, {"filesystem": {"read": ["~"]}}, {"network": {"allow": ["a.test"]}}):
        assert refusal(box, policy).kind == "policy_denied"

    box.write(".env", "A=secret")
    assert box.run("cat .env", policy={"masks": [{"pattern": ".env", "mode": "readonly"}]})["stdout"] == ""
