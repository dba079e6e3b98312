"""What a policy does to a command's environment and to the choice of program. tests/unit/policy has the grammar."""

import shutil

import pytest


def environment(box, **params):
    return dict(line.split("=", 1) for line in box.run(argv=["env"], **params)["stdout"].splitlines())


def test_tokens_stay_out_unless_the_policy_names_them(box):
    box.env.update(API_TOKEN="t0ken", SSH_AUTH_SOCK="/agent", PIP_INDEX_URL="http://u:pw@i.test/", CFLAGS="-O1")
    inside = environment(box)
    assert (inside["CFLAGS"], inside["PATH"]) == ("-O1", box.env["PATH"])
    assert not inside.keys() & {"API_TOKEN", "SSH_AUTH_SOCK", "PIP_INDEX_URL", "SANDBOXD_SOCKET"}
    assert environment(box, policy={"env": {"allow": ["API_*"]}})["API_TOKEN"] == "t0ken"


def test_the_temporary_directory_is_the_private_one(box):
    box.env.update(TMPDIR=str(box.scratch), TMP=str(box.scratch))
    inside = environment(box, policy={"env": {"allow": ["*"]}})
    assert [inside[name] for name in ("TMPDIR", "TMP", "TEMP")] == ["/tmp"] * 3


def test_messages_are_pinned_and_utf8_is_kept(box):
    box.env.update(LC_ALL="C.UTF-8", LANG="C", LANGUAGE="de")
    run = box.run('printf é | wc -m; echo "$LC_MESSAGES/$LC_ALL/$LANGUAGE"')
    assert run["stdout"] == "1\nC//\n"
    assert box.run("printf é | wc -m", env={"LC_ALL": "C"})["stdout"] == "2\n"


@pytest.mark.parametrize("commands", [{"deny": ["touch"]}, {"allow": ["echo"]}])
def test_a_refused_program_exits_126_and_does_not_run(box, commands):
    policy = {"commands": commands}
    for request in ({"argv": ["touch", "x"]}, {"command": "touch x"}, {"command": "echo; touch x"}):
        run = box.run(policy=policy, **request)
        assert (run["exit_code"], run["changes"]) == (126, [])
        [denial] = run["denials"]
        assert denial["kind"] == "command"
        assert denial["allow"] in ("--allow-command touch", "--any-command")
    assert box.run("echo 'a; b'", policy=policy)["stdout"] == "a; b\n"
    assert box.run("touch x", policy={})["exit_code"] == 0


@pytest.mark.skipif(not shutil.which("node", path="/usr/local/bin:/usr/bin"), reason="Node is not installed")
def test_node_permissions_confine_node_to_the_source(box):
    box.write(
        "probe.js",
        """
        const fs = require("fs");
        const attempts = [
            () => fs.writeFileSync("out", "x"),
            () => fs.readFileSync("/etc/passwd"),
            () => require("child_process").execSync("true"),
        ];
        console.log(attempts.map((attempt) => { try { attempt(); return "ok"; } catch (e) { return e.code; } }) + "");
        """,
    )
    assert box.run("node probe.js")["stdout"] == "ok,ok,ok\n"
    for request in ({"argv": ["node", "probe.js"]}, {"command": "node probe.js"}):
        run = box.run(policy={"commands": {"node_permissions": True}}, **request)
        assert run["stdout"] == "ok,ERR_ACCESS_DENIED,ERR_ACCESS_DENIED\n", run["stderr"]


def test_a_newer_node_gets_the_renamed_flag(box):
    box.write("bin/node", '#!/bin/sh\n[ "$1" = --version ] && echo v24.0.0 || echo "$NODE_OPTIONS"\n', mode=0o755)
    box.env["PATH"] = f"{box.source}/bin:{box.env['PATH']}"
    run = box.run(argv=["node"], policy={"commands": {"node_permissions": True}})
    assert run["stdout"].startswith('--permission "--allow-fs-write=')

    shell = box.call("shell.open", workspace=run["workspace"], inherit_env=box.env)["shell"]
    for _ in range(2):
        assert box.call("shell.exec", shell=shell, command="node")["stdout"] == run["stdout"]
    box.call("shell.close", shell=shell)
