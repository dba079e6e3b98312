"""How workspaces are named, found, settled by `on_exit`, and removed."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import RpcError, wait_for


def listed(box):
    return [entry["workspace"] for entry in box.call("workspace.list", source=box.source)["workspaces"]]


def pending(box, workspace):
    return [change["path"] for change in box.call("workspace.changes", workspace=workspace)["changes"]]


def is_on_disk(box, workspace):
    return any(box.daemon.state_dir.glob(f"*/*/{workspace}"))


def test_the_same_source_and_name_give_the_same_workspace_however_it_is_spelled_or_raced(box):
    box.host(f"ln -s {box.source} {box.scratch}/link")
    spellings = [box.source, f"{box.source}/", f"{box.source}/../source", box.scratch / "link"] * 2
    with ThreadPoolExecutor(len(spellings)) as pool:
        ids = set(pool.map(lambda path: box.call("workspace.create", source=path, name="n")["workspace"], spellings))
    assert list(ids) == listed(box)
    assert box.call("workspace.create", source=box.source, name="other")["workspace"] not in ids


def test_runs_build_on_each_other_and_each_reports_its_own_changes(each):
    each.run("echo one >a; echo private >/tmp/note")
    second = each.run("cat a /tmp/note >b")
    assert [change["path"] for change in second["changes"]] == ["b"]
    assert pending(each, second["workspace"]) == ["a", "b"]
    each.call("workspace.apply", workspace=second["workspace"])
    assert (each.source / "b").read_text() == "one\nprivate\n"


def test_a_workspace_outlives_the_daemon(own_box, setting):
    box = own_box(setting)
    workspace = box.run("echo kept >a", policy="strict")["workspace"]
    before = box.call("workspace.get", workspace=workspace)
    box.daemon.restart()
    after = box.call("workspace.get", workspace=workspace)
    assert {**after, "used_at": 0} == {**before, "used_at": 0}
    assert box.run("cat a")["stdout"] == "kept\n"


@pytest.mark.parametrize(
    ("script", "on_exit", "disposition", "in_source"),
    [
        ("true", "keep", "empty", False),
        ("echo x >a", "keep", "kept", False),
        ("echo x >a", "discard", "discarded", False),
        ("echo x >a", "apply", "applied", True),
        ("echo x >a; false", "apply", "kept", False),
    ],
)
def test_a_one_shot_workspace_stays_only_with_changes_in_it(box, script, on_exit, disposition, in_source):
    run = box.run(script, name=None, on_exit=on_exit)
    assert run["disposition"] == disposition
    assert (box.source / "a").exists() == in_source
    assert listed(box) == ([run["workspace"]] if disposition == "kept" else [])
    wait_for(lambda: is_on_disk(box, run["workspace"]) == (disposition == "kept"))


def test_an_apply_on_exit_that_is_refused_keeps_the_changes_and_says_why(box):
    run = box.run("echo x >.envrc", name=None, on_exit="apply")
    assert (run["exit_code"], run["disposition"]) == (0, "kept")
    assert run["apply_error"]["data"]["kind"] == "policy_denied"
    assert pending(box, run["workspace"]) == [".envrc"]


def test_discard_on_exit_empties_a_named_workspace_but_keeps_it(box):
    run = box.run("echo x >a", on_exit="discard")
    assert pending(box, run["workspace"]) == []


def test_discard_removes_the_workspace_and_its_layer(each):
    workspace = each.run("mkdir -p a/b; echo x >a/b/c; chmod 0 a/b a")["workspace"]
    assert is_on_disk(each, workspace)
    assert each.call("workspace.discard", workspace=workspace)["removed"]
    assert not is_on_disk(each, workspace)
    with pytest.raises(RpcError) as refusal:
        each.call("workspace.changes", workspace=workspace)
    assert refusal.value.kind == "not_found"


def test_an_empty_selection_discards_nothing(box):
    workspace = box.run("echo x >a")["workspace"]
    assert not box.call("workspace.discard", workspace=workspace, include=["nothing-like-it"])["removed"]
    assert pending(box, workspace) == ["a"]


def test_a_workspace_whose_source_is_gone_can_be_listed_and_discarded(box):
    workspace = box.run("echo x >a")["workspace"]
    box.source.rmdir()
    assert listed(box) == [workspace]
    box.call("workspace.discard", workspace=workspace)
    assert listed(box) == []


def test_another_mode_remakes_an_empty_workspace_but_never_one_with_changes(box):
    box.run("true", policy="strict")
    remade = box.run("echo x >a", mode="copy")
    assert remade["audit"]["mode"] == "copy"
    assert box.call("workspace.get", workspace=remade["workspace"])["policy"]["preset"] == "strict"
    with pytest.raises(RpcError) as refusal:
        box.run("true", mode="overlay")
    assert refusal.value.kind == "conflict"
    assert listed(box) == [remade["workspace"]]
    assert pending(box, remade["workspace"]) == ["a"]


def test_the_environment_given_at_creation_serves_runs_that_bring_none(box):
    made = box.call("workspace.create", source=box.source, inherit_env={**box.env, "TERM": "from-create"})
    assert box.call("execute", workspace=made["workspace"], command="echo $TERM")["stdout"] == "from-create\n"


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("{scratch}/missing", "not_found"),
        ("{scratch}/file", "invalid_path"),
        ("relative", "invalid_path"),
        ("/", "invalid_path"),
        ("{home}", "invalid_path"),
    ],
)
def test_a_path_that_cannot_be_a_source_is_refused_by_name(box, source, kind):
    box.write(box.scratch / "file")
    source = source.format(scratch=box.scratch, home=box.home)
    with pytest.raises(RpcError) as refusal:
        box.run("true", source=source)
    assert refusal.value.kind == kind
    assert source in refusal.value.message


def test_the_list_pages_without_gaps_while_workspaces_go(box):
    made = [box.call("workspace.create", source=box.source, name=f"n{number}")["workspace"] for number in range(5)]
    first = box.call("workspace.list", source=box.source, limit=2)
    box.call("workspace.discard", workspace=made[0])
    rest = box.call("workspace.list", source=box.source, cursor=first["next_cursor"])
    assert [entry["workspace"] for entry in first["workspaces"] + rest["workspaces"]] == made
    assert rest["next_cursor"] is None


@pytest.mark.skipif(os.geteuid() != 0, reason="a second user needs a daemon started by root")
def test_ids_and_sources_of_one_user_are_out_of_anothers_reach(box):
    box.write("secret", "private")
    run = box.run("echo x >a")
    other = box.sibling(1)
    box.source.chmod(0o700)
    for method, params in [
        ("run.get", {"run": run["run"]}),
        ("run.list", {"workspace": run["workspace"]}),
        ("run.cancel", {"run": run["run"]}),
        ("execute", {"workspace": run["workspace"], "argv": ["true"]}),
        *(
            (f"workspace.{verb}", {"workspace": run["workspace"]})
            for verb in ("get", "diff", "apply", "discard", "undo", "redo", "fork")
        ),
    ]:
        with pytest.raises(RpcError) as refusal:
            other.call(method, **params)
        assert refusal.value.kind == "not_found", method
    assert other.call("run.list", source=box.source)["runs"] == []
    with pytest.raises(RpcError) as refusal:
        other.run("cat secret", source=box.source)
    assert refusal.value.kind == "permission_denied"
    assert pending(box, run["workspace"]) == ["a"]


def test_concurrent_runs_each_get_the_policy_that_they_brought(box):
    connection = box.connect()
    policies = ["strict", {"network": {"mode": "host"}}] * 4
    requests = [connection.send("execute", workspace=box.workspace, argv=["true"], policy=each) for each in policies]
    ran = 0
    for request, policy in zip(requests, policies, strict=True):
        try:
            audit = connection.result(request)["audit"]
        except RpcError as error:
            if error.kind != "busy":
                raise
            continue
        ran += 1
        assert audit["policy_hash"] == box.call("policy.resolve", policy=policy)["hash"]
    assert ran > 0


def test_a_replacement_that_fails_beside_another_request_leaves_a_database_that_opens(own_box):
    box = own_box()
    workspace = box.workspace
    connection = box.connect()
    changed = connection.send("workspace.create", source=box.source, name="default", policy="strict")
    refused = connection.send("workspace.create", source=box.source, name="default", mode="worktree")
    connection.result(changed)
    with pytest.raises(RpcError):
        connection.result(refused)
    box.daemon.restart()
    assert listed(box) == [workspace]


def test_undo_by_source_goes_back_through_the_applies_of_removed_workspaces(box):
    box.run("echo 1 >f", name=None, on_exit="apply")
    for number in (2, 3):
        box.run(f"echo {number} >f", on_exit="apply")
    box.call("workspace.discard", workspace=box.workspace)
    for left in ("2\n", "1\n", ""):
        box.call("workspace.undo", source=box.source)
        assert box.host("cat f", check=False).stdout == left
    with pytest.raises(RpcError) as refusal:
        box.call("workspace.undo", source=box.source)
    assert refusal.value.kind == "not_found"
