"""What a boot finds after the power cuts that power_cut.py prepares."""

import pytest
from power_cut import FILES, PROJECTS, connect, content

from harness import RpcError, snapshot, wait_for


@pytest.fixture
def alice(service):
    with connect() as connection:
        yield connection


def tree(version, files):
    return {str(number).encode(): ("file", 0o644, content(version, number)) for number in range(files)}


def workspace_of(alice, name):
    return alice.call("workspace.get", source=PROJECTS / name)


def test_synced_changes_are_whole_after_a_run(alice):
    workspace = workspace_of(alice, "settled")
    assert not workspace["unsynced"]
    assert snapshot(PROJECTS / "settled") == tree("old", 10)
    alice.call("workspace.apply", workspace=workspace["workspace"])
    assert snapshot(PROJECTS / "settled") == tree("new", 10)


def test_changes_are_whole_or_flagged_right_after_a_run(alice):
    workspace = workspace_of(alice, "fresh")
    assert snapshot(PROJECTS / "fresh") == tree("old", 10)
    if workspace["unsynced"]:
        with pytest.raises(RpcError) as refusal:
            alice.call("workspace.apply", workspace=workspace["workspace"])
        assert "accept_unsynced" in refusal.value.message + refusal.value.data["hint"]
        assert snapshot(PROJECTS / "fresh") == tree("old", 10)
    else:
        alice.call("workspace.apply", workspace=workspace["workspace"])
        assert snapshot(PROJECTS / "fresh") == tree("new", 10)
    assert alice.call("execute", workspace=workspace["workspace"], command="echo usable")["stdout"] == "usable\n"
    assert alice.call("audit.verify")["valid"]


def test_the_source_is_all_old_or_all_new_after_a_cut_during_an_apply():
    """With no client's help: the service recovers when it starts at boot."""
    source = PROJECTS / "applying"
    wait_for(lambda: snapshot(source) in (tree("old", FILES), tree("new", FILES)), timeout=90)
    with connect() as alice:
        alice.call("workspace.apply", workspace=workspace_of(alice, "applying")["workspace"])
    assert snapshot(source) == tree("new", FILES)
