"""A real Vite server inside a workspace, with no network but its loopback. Vite serves a module from memory until its
watcher reports a change, so every new answer here shows that an event arrived."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from harness import wait_for
from harness.observe import descendants

PROJECT = Path(__file__).parent / "vite"
# Vite's watcher drops a file's events for 50 ms after each one, on any file system.
WATCHER_THROTTLE_S = 0.2
MODULE = "export const top = 'first';\n\n\n\nexport const bottom = 'first';\n"


def test_vite_serves_the_hosts_edits_and_lives_through_an_apply(box):
    node = Path(os.path.realpath(shutil.which("node")))
    shutil.copytree(PROJECT, box.source, symlinks=True, dirs_exist_ok=True)
    box.write("index.html", '<script type="module" src="/src/main.js"></script>\n')
    module = box.write("src/main.js", MODULE)
    box.host("echo node_modules >.gitignore; git init -q; git add -A; git commit -qm first")
    policy = {"filesystem": {"read": [str(node.parent)]}}
    workspace = box.call("workspace.create", source=box.source, policy=policy, inherit_env=box.env)["workspace"]
    argv = [node, "node_modules/vite/bin/vite.js", "--host", "127.0.0.1", "--port", "5173", "--strictPort"]
    server = box.run(argv=argv, workspace=workspace, detach=True)["run"]

    def state():
        return box.call("run.wait", run=server, timeout_ms=0)

    def inside(script):
        return box.run(script, workspace=workspace)["stdout"]

    def comes_to_serve(*lines, path="src/main.js", timeout=10):
        def serves():
            assert state()["status"] == "running", state()
            answer = inside(f"curl --silent --max-time 20 http://127.0.0.1:5173/{path}")
            return all(line in answer for line in lines)

        wait_for(serves, timeout)
        time.sleep(WATCHER_THROTTLE_S)

    def is_watched(file):
        script = "for pid; do grep -q vite.js /proc/$pid/cmdline && cat /proc/$pid/fdinfo/*; done"
        pids = map(str, descendants(box.daemon.pid))
        watches = subprocess.run(["sh", "-c", script, "sh", *pids], capture_output=True, text=True).stdout
        return f" ino:{file.stat().st_ino:x} " in watches

    def apply():
        return box.call("workspace.apply", workspace=workspace, exclude=["node_modules"])

    comes_to_serve("top = 'first'", timeout=60)
    # It answers before it has begun to watch.
    wait_for(lambda: is_watched(module))
    # While it writes its cache, it could be the author of the agent's edit, and from an older version of the file.
    wait_for(lambda: inside("cat node_modules/.vite/deps/_metadata.json"))
    module.write_text(MODULE.replace("top = 'first'", "top = 'in place'"))
    comes_to_serve("top = 'in place'")
    box.host("sed -i 's/in place/by rename/' src/main.js")
    comes_to_serve("top = 'by rename'")

    inside("sed -i '/bottom/s/first/agent/' src/main.js; mkdir lib; echo 'export default 1;' >lib/new.js")
    comes_to_serve("top = 'by rename'", "bottom = 'agent'")
    comes_to_serve("default 1", path="lib/new.js")
    box.host("sed -i 's/by rename/merged/' src/main.js")
    comes_to_serve("top = 'merged'", "bottom = 'agent'")

    assert apply()["merged"] == ["src/main.js"]
    assert module.read_text() == MODULE.replace("first", "merged", 1).replace("first", "agent")
    assert box.host("git status --porcelain").stdout == " M src/main.js\n?? lib/\n"

    box.host("sed -i s/1/2/ lib/new.js; git checkout -q src")
    comes_to_serve("default 2", path="lib/new.js")
    comes_to_serve("top = 'first'", "bottom = 'first'")
    assert apply()["summary"]["total"] == 0
