"""The sync API's default policies, explanations, and what makes a command like a local process."""

import resource

import pytest


def test_a_project_keeps_its_policy(box, client, workspace):
    box.write("notes")
    client.set_default_policy({"masks": [{"pattern": "notes"}], "filesystem": {"home": "tools"}}, source=box.source)
    assert client.default_policy(box.source)["origin"] == "source"
    assert not workspace.run("cat notes").ok
    workspace.set_policy("agent")
    assert workspace.run("cat notes").ok
    workspace.reset_policy()
    assert not workspace.run("cat notes").ok
    client.set_default_policy(None, source=box.source)
    assert workspace.run("cat notes").ok


def test_an_explanation_names_what_a_trace_does(box, client, workspace):
    secret = box.write(".env")
    traced = workspace.run("cat $FILE", env={"FILE": ".env"}, trace=True)
    assert [(denial.kind, denial.target) for denial in traced.denials] == [("read", str(secret))]
    run = workspace.run("cat $FILE", env={"FILE": ".env"})
    for explain in (workspace.explain, lambda **options: client.explain(source=box.source, **options)):
        explained = explain(env={"FILE": ".env"}, timeout=60)
        assert (explained.run, explained.denials) == (run.id, traced.denials)
    assert workspace.explain(traced.id).run == traced.id


def test_a_command_gets_its_attributes_and_one_stream(workspace):
    rlimits = {"nofile": (99, 100), "cpu": (resource.RLIM_INFINITY, None)}
    attributes = {"umask": 0o077, "nice": 19, "rlimits": rlimits}
    script = "umask; nice >&2; ulimit -n"
    assert workspace.run(script, merge_stderr=True, **attributes).stdout == "0077\n19\n99\n"
    assert workspace.shell(**attributes).run(script, merge_stderr=True).stdout == "0077\n19\n99\n"
    with pytest.raises(TypeError, match="umsk"):
        workspace.shell(umsk=0o077)


def test_ctrl_z_is_told_and_the_command_can_go_on(workspace):
    with workspace.start("echo ready; read", tty=(24, 80), job_control=True) as process:
        next(process)
        process.write("\x1a")
        assert process.wait_stopped()
        process.signal("CONT")
        process.write("\n")
        assert (process.wait_stopped(), process.wait().ok) == (False, True)
