"""Backend container against real podman, on an image that holds only a static busybox."""

import shlex
import socket

import pytest

from harness import RpcError, snapshot, wait_for
from harness.pairs import DIMENSIONS, documented_table, sleepers

IMAGE = "localhost/busybox"
IMPORT = f"""
set -e
mkdir -p root/bin root/tools
cp /bin/busybox root/bin
for name in sh cat grep id rm sleep setsid stty touch mkdir; do ln -s busybox root/bin/$name; done
printf '#!/bin/sh\\necho from-the-image\\n' >root/tools/greet
chmod +x root/tools/greet
tar -C root -c . | podman import --quiet --change ENV=PATH=/tools:/bin - {IMAGE}
"""
POLICY = {"container": {"image": IMAGE}}


def with_image(box):
    box.host(IMPORT, cwd=box.scratch)
    return box


def containers(box):
    return box.host("podman ps --all --quiet").stdout.split()


def test_a_rootless_container_is_confined_staged_and_removed(service_box):
    box = with_image(service_box("alice"))
    source = box.source / 'odd: "a,b"'
    box.write(source / "edited", "1\n")
    box.write(source / ".env", "TOKEN=private\n")
    box.write(box.scratch / "file", "private\n")
    before = snapshot(source)
    policy = {**POLICY, "limits": {"processes": 50}}
    created = box.call("workspace.create", source=source, backend="container", policy=policy, inherit_env=box.env)
    workspace = created["workspace"]

    script = f"greet; id -u; pwd; cat .env {box.scratch}/file; touch /bin/x && echo wrote; cat >>edited; exit 7"
    run = box.run(script, workspace=workspace, stdin="2\n")
    assert (run["exit_code"], run["stdout"]) == (7, f"from-the-image\n{box.uid}\n{source}\n"), run["stderr"]
    assert [(change["path"], change["op"]) for change in run["changes"]] == [("edited", "modified")]
    audit = run["audit"]
    assert (audit["backend"], audit["mode"]) == ("container", "copy")
    documented = documented_table("What each backend enforces")["container"]
    assert {name: audit[name]["state"] for name in DIMENSIONS} == documented, audit
    assert audit["resources"]["state"] == "enforced", audit["resources"]
    assert snapshot(source) == before

    script = "stty size; setsid sleep 6001 & sleep 6001"
    live = box.run(script, workspace=workspace, tty={"rows": 30, "cols": 90}, detach=True)["run"]
    wait_for(lambda: len(sleepers("6001")) == 2, timeout=120)
    assert len(containers(box)) == 1
    cancelled = box.call("run.cancel", run=live)
    assert (cancelled["status"], cancelled["stdout"]) == ("cancelled", "30 90\r\n")
    assert (containers(box), sleepers("6001")) == ([], [])

    box.call("workspace.apply", workspace=workspace)
    assert (source / "edited").read_text() == "1\n2\n"


def test_roots_container_is_removed_on_a_timeout_and_when_the_daemon_dies(service_box, service):
    box = with_image(service_box("root"))
    run = box.run("echo started; sleep 6002", backend="container", policy=POLICY, timeout_ms=3000)
    assert (run["status"], run["audit"]["full"]) == ("timed_out", True), run["audit"]
    assert (containers(box), sleepers("6002")) == ([], [])

    with pytest.raises(RpcError) as missing:
        box.run("true", name=None, backend="container", policy={"container": {"image": "localhost/missing"}})
    assert missing.value.kind == "unavailable"
    assert "localhost/missing" in missing.value.message

    box.run("sleep 6003", detach=True)
    wait_for(lambda: sleepers("6003"), timeout=120)
    service.kill()
    wait_for(lambda: not sleepers("6003") and not containers(box), timeout=120)


def test_a_container_sees_what_the_view_shows_and_no_secret(service_box):
    """One example of each kind that tests/e2e/test_view.py and test_protect.py try on the other backends."""
    box = with_image(service_box("alice"))
    source = box.caller.make_directory(box.home / "code/app")
    hidden = {
        "code/billing/notes.txt": "beside a tool on PATH",
        "code/app/.env~": "a copy of a masked file",
        "code/library/a/.env": "under a read path",
        ".config/agent/login.json": '{"access_token": "made-up-secret"}',
        ".config/moved/config.json": "a store that a variable has moved",
    }
    shown = dict.fromkeys(["code/app/main.c", "code/library/main.c", ".config/agent/settings.toml"], "plain")
    files = [str(box.write(box.home / name, content)) for name, content in (hidden | shown).items()]
    box.write(box.home / "code/billing/.venv/bin/tool", "#!/bin/sh\n", mode=0o755)
    box.env |= {
        "PATH": f"{box.home}/code/billing/.venv/bin:{box.env['PATH']}",
        "DOCKER_CONFIG": f"{box.home}/.config/moved",
    }
    library = box.home / "code/library"
    box.host(f"mkfifo {library}/fifo")
    script = f"""
        for file in {shlex.join(files)}; do grep -qs . $file && echo $file; done
        test -S {library}/socket && echo socket; test -p {library}/fifo && echo fifo; true
    """
    policy = {**POLICY, "filesystem": {"read": [str(library), "~/.config"], "protect": ["*.lock"]}}

    with socket.create_server(str(library / "socket"), family=socket.AF_UNIX):
        assert box.host(script).stdout.split() == [*files, "socket", "fifo"]
        run = box.run(f"touch new.lock free; {script}", source=source, backend="container", policy=policy)
    assert run["stdout"].split() == files[len(hidden) :], run["stderr"]
    assert run["audit"]["filesystem"]["state"] == "enforced"

    applied = box.call("workspace.apply", workspace=run["workspace"])
    assert any(warning.startswith("new.lock ") for warning in applied["warnings"])
    assert ((source / "free").exists(), (source / "new.lock").exists()) == (True, False)
