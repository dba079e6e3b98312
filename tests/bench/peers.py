"""The other sandboxes. Those from PyPI and npm are installed into the benchmark's scratch directory."""

from __future__ import annotations

import importlib
import itertools
import json
import subprocess
import sys
from pathlib import Path

from .measure import Action, spawn, timed

SANDLOCK = "sandlock==0.9.0"
SANDBOX_RUNTIME = "@anthropic-ai/sandbox-runtime@0.0.84"
SYSTEM_DIRECTORIES = ["/usr", "/lib", "/lib64", "/bin", "/etc", "/proc", "/dev"]

_numbers = itertools.count()


def install(directory: Path) -> None:
    """A peer that cannot be installed is reported by the row that needs it."""
    for argv in (
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--root-user-action=ignore",
            "--target",
            str(directory / "python"),
            SANDLOCK,
        ],
        ["npm", "install", "--silent", "--prefix", str(directory / "node"), SANDBOX_RUNTIME],
    ):
        try:
            subprocess.run(argv, check=True, stdout=subprocess.DEVNULL, umask=0o022)
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"cannot install {argv[-1]}: {error}", file=sys.stderr)


def bubblewrap(source: Path, scratch: Path) -> Action:
    """It keeps one upper directory for all its runs, and reports no changes: less work than ours."""
    layer = scratch / f"bwrap{next(_numbers)}"
    for name in ("upper", "work"):
        (layer / name).mkdir(parents=True)
    root = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/run"]
    overlay = ["--overlay-src", str(source), "--overlay", str(layer / "upper"), str(layer / "work"), str(source)]
    return lambda: spawn(["bwrap", *root, *overlay, "--unshare-all", "--die-with-parent", "true"])


def sandlock(installed: Path, source: Path) -> Action:
    """Called in this process through its Python API, with its copy-on-write layer over the source."""
    sys.path.insert(0, str(installed / "python"))
    module = importlib.import_module("sandlock")
    readable = [path for path in SYSTEM_DIRECTORIES if Path(path).exists()]

    layers = source.with_name(f"sandlock{next(_numbers)}")
    layers.mkdir()
    settings = {"fs_writable": [str(source)], "workdir": str(source), "fs_storage": str(layers)}

    def run() -> None:
        result = module.Sandbox(fs_readable=readable, **settings).run(["true"])
        if not result.success:
            raise RuntimeError(f"sandlock failed: {result}")

    return lambda: timed(run)


def sandbox_runtime(installed: Path, source: Path, scratch: Path) -> Action:
    settings = scratch / "srt.json"
    filesystem = {"denyRead": [], "allowWrite": [str(source)], "denyWrite": []}
    settings.write_text(json.dumps({"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": filesystem}))
    return lambda: spawn([installed / "node/node_modules/.bin/srt", "--settings", settings, "true"])
