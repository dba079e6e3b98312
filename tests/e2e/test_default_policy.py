"""The stored policy of a project, and of all a user's projects. Masked files show which policy a command has."""

import json
import shlex
import sqlite3
from contextlib import closing

import pytest

from harness import RpcError, snapshot

FILES = {"project", "user", "named"}


def masking(name):
    return {"masks": [{"pattern": name}]}


def masked(listing):
    return FILES - set(listing.split())


def policy_file(box, name):
    return box.write(box.scratch / f"{name}.json", json.dumps(masking(name)))


def follow_hint(box, stderr):
    box.sbxctl(*shlex.split(stderr.split("hint: 'sbxctl ")[1].split("'")[0]))


@pytest.fixture
def box(own_box):
    """A user's default would reach other tests, so each has a daemon of its own."""
    box = own_box()
    for name in FILES:
        box.write(name)
    return box


def test_the_projects_policy_outlives_discard_and_restart_and_is_not_in_the_source(box):
    before = snapshot(box.source)
    box.sbxctl("policy", "set", policy_file(box, "project"))
    assert masked(box.sbxctl("run", "--", "ls").stdout) == {"project"}
    box.sbxctl("discard")
    box.daemon.restart()
    for options in ([], ["--new"], ["--discard"], ["-w", "other"], ["-w", "other", "--mode", "copy"]):
        assert masked(box.sbxctl("run", *options, "--", "ls").stdout) == {"project"}
    assert snapshot(box.source) == before

    neighbour = box.sibling()
    neighbour.write("project")
    assert neighbour.run("ls")["stdout"] == "project\n"
    box.sbxctl("policy", "unset")
    assert masked(box.sbxctl("run", "--", "ls").stdout) == set()


def test_the_nearest_policy_holds_and_show_says_which(box):
    def seen():
        return masked(box.run("ls")["stdout"]), box.sbxctl("policy", "show").stderr.split("from: ")[1][:13]

    assert seen() == (set(), "the built-in ")
    box.sbxctl("policy", "set", "--user", policy_file(box, "user"))
    assert seen() == ({"user"}, "your default ")
    box.sbxctl("policy", "set", policy_file(box, "project"))
    assert seen() == ({"project"}, "the project's")
    box.sbxctl("policy", "set", "-w", "default", policy_file(box, "named"))
    assert seen() == ({"named"}, "the workspace")
    assert masked(box.run("ls", name=None)["stdout"]) == {"project"}

    box.sbxctl("policy", "unset", "-w", "default")
    assert seen() == ({"project"}, "the project's")
    box.sbxctl("policy", "unset")
    assert seen() == ({"user"}, "your default ")
    box.sbxctl("policy", "unset", "--user")
    assert seen() == (set(), "the built-in ")


def test_only_workspaces_that_were_never_given_a_policy_follow(box):
    box.run("true", name="plain")
    box.run("true", name="given", policy="agent")
    box.sbxctl("fork", "-w", "plain", "child")
    shell = box.call("shell.open", workspace=box.workspace)["shell"]
    box.call("policy.set_default", source=box.source, policy=masking("project"))
    assert masked(box.call("shell.exec", shell=shell, command="ls")["stdout"]) == {"project"}
    for _ in range(2):
        seen = {name: masked(box.run("ls", name=name)["stdout"]) for name in ("plain", "child", "given")}
        assert seen == {"plain": {"project"}, "child": {"project"}, "given": set()}
        box.daemon.restart()


def test_an_older_workspace_follows_if_it_has_the_built_in_policy(box):
    box.run("true", name="plain")
    box.run("true", name="given", policy=masking("named"))
    box.daemon.stop()
    with closing(sqlite3.connect(box.daemon.database(box.caller))) as database, database:
        database.execute("UPDATE workspaces SET follows_default = -1")
    box.daemon.start()
    box.call("policy.set_default", policy=masking("user"))
    assert [masked(box.run("ls", name=name)["stdout"]) for name in ("plain", "given")] == [{"user"}, {"named"}]


def test_options_amend_it(box):
    data = box.write(box.scratch / "data", "granted")
    box.sbxctl("policy", "set", policy_file(box, "project"))
    for options in (["--new"], []):
        listing = box.sbxctl("run", *options, "--read", data, "-c", f"ls; cat {data}").stdout
        assert (masked(listing), listing.endswith("granted")) == ({"project"}, True)
    assert masked(box.sbxctl("run", "--policy", "agent", "--", "ls").stdout) == set()


def test_every_request_that_names_no_policy_gets_it(box):
    link = box.scratch / "link"
    link.symlink_to(box.source)
    stored = box.call("policy.set_default", source=link, policy=masking("project"))
    assert (stored["source"], stored["origin"]) == (str(box.source), "source")
    for source in (box.source, link):
        assert box.call("policy.resolve", source=source)["hash"] == stored["policy_hash"]
        assert box.call("workspace.create", source=source)["policy_hash"] == stored["policy_hash"]
        assert [mask["path"] for mask in box.call("policy.masks", source=source)["masks"]] == ["project"]
        assert not box.call("policy.check_path", source=source, path="project")["allowed"]
        # Enough for a sandbox to be prebuilt.
        assert all(masked(box.run("ls", source=source, name=None)["stdout"]) == {"project"} for _ in range(6))
    box.call("policy.set_default", source=box.source, policy=masking("named"))
    assert masked(box.run("ls", name=None)["stdout"]) == {"named"}


@pytest.mark.parametrize("options", [[], ["--allow-net", "a.test"], ["--read", "/srv"]])
def test_mcp_starts_from_it_and_not_from_an_earlier_run(box, options):
    box.sbxctl("policy", "set", policy_file(box, "project"))
    box.run("true", policy=masking("named"))
    params = {"name": "run", "arguments": {"command": "ls"}}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    reply = json.loads(box.sbxctl("mcp", *options, input=request + "\n").stdout)
    assert masked(reply["result"]["content"][0]["text"]) == {"project"}


def test_the_ceiling_holds_when_it_is_set_and_when_it_is_used(box):
    box.run("true")
    box.call("policy.set_default", source=box.source, policy={"unmask": [".env"]})
    box.daemon.config_file.write_text("[ceiling]\npreset = agent\n")
    box.daemon.restart()
    for name in ("default", None):
        with pytest.raises(RpcError, match="unmask") as refusal:
            box.run("true", name=name)
        assert refusal.value.kind == "policy_denied"
    assert "ceiling" in box.sbxctl("policy", "set", "--user", "none", check=False).stderr
    assert box.call("policy.resolve")["origin"] == "built_in"

    follow_hint(box, box.sbxctl("run", "--new", "--", "true", check=False).stderr)
    assert box.run("true")["exit_code"] == 0


@pytest.mark.parametrize(
    ("setting_it", "running", "subject"),
    [
        (["policy", "set", "none"], [], "the project's policy"),
        (["policy", "set", "none"], ["--new"], "the project's policy"),
        (["policy", "set", "--user", "none"], [], "all your projects"),
        (["new", "w", "--policy", "none"], ["-w", "w"], "the workspace keeps"),
    ],
)
def test_a_weak_policy_is_named_and_the_hint_ends_it(box, setting_it, running, subject):
    box.write(".env", "A=1")
    box.sbxctl(*setting_it)
    weak = box.sbxctl("run", *running, "--", "cat", ".env")
    assert subject in weak.stderr
    follow_hint(box, weak.stderr)
    later = box.sbxctl("run", *running, "--", "cat", ".env", check=False)
    assert (later.stdout, "weaker" in later.stderr) == ("", False)


def test_another_user_does_not_get_it(own_box):
    box = own_box("user")
    other = box.sibling(other_user=1)
    box.call("policy.set_default", policy="strict")
    assert [each.call("policy.resolve")["preset"] for each in (box, other)] == ["strict", "agent"]
