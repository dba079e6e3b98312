"""The packages as users get them: built from the tracked files, installed elsewhere, running the manual's examples."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import manual
import pytest
import sandboxd

from harness import REPO

TOOLS_PATH = os.environ["PATH"]
TYPESCRIPT = REPO / "client/typescript"
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]


def tool(*argv, cwd=None, check=True):
    result = subprocess.run(argv, cwd=cwd, env={**os.environ, "PATH": TOOLS_PATH}, capture_output=True, text=True)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def checkout(box):
    """The clients' sources with nothing built, in a repository of their own."""
    ignore = shutil.ignore_patterns("node_modules", "dist", "__pycache__", ".*_cache")
    for name in ("python", "typescript"):
        shutil.copytree(REPO / "client" / name, box.scratch / "checkout/client" / name, ignore=ignore)
    box.host("git init -q && git add . && git commit -qm clients", cwd=box.scratch / "checkout")
    return box.scratch / "checkout"


def assert_main_job(box, *argv):
    assert "+hello" in tool(*argv, cwd=box.source)
    assert (box.source / "greeting.txt").read_text() == "hello\n"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_python_package_runs_the_main_job_with_nothing_else_installed(box, checkout, origin):
    venv = box.scratch / "venv"
    tool(sys.executable, "-m", "venv", "--without-pip", venv)
    if origin == "wheel":
        tool(sys.executable, "-m", "build", "--no-isolation", "--outdir", box.scratch, checkout / "client/python")
        [requirement] = box.scratch.glob("*.whl")
    else:
        requirement = f"git+file://{checkout}#subdirectory=client/python"
    # The build backend is the one that is installed beside pip, so that no index is needed.
    tool(*PIP, "install", "--no-index", "--no-build-isolation", "--ignore-installed", "--prefix", venv, requirement)
    shutil.rmtree(checkout)

    python = venv / "bin/python"
    package = Path(tool(python, "-c", "import sandboxd; print(sandboxd.__path__[0])").strip())
    assert package.is_relative_to(venv) and (package / "py.typed").exists()
    assert len(list(package.parent.glob("*.dist-info"))) == 1
    assert_main_job(box, python, "-c", manual.example("Python", "python"))


def test_the_npm_tarball_runs_the_main_job_and_has_its_types(box, checkout):
    source, app = checkout / "client/typescript", box.scratch / "app"
    (source / "node_modules").symlink_to(TYPESCRIPT / "node_modules")
    tool("npm", "pack", "--offline", "--pack-destination", box.scratch, cwd=source)
    shutil.rmtree(checkout)
    box.write(app / "package.json", '{"type": "module"}')
    tool("npm", "install", "--offline", "--no-audit", *box.scratch.glob("*.tgz"), cwd=app)
    assert [path.name for path in (app / "node_modules").glob("[!.]*/package.json")] == ["package.json"]

    disposal = "\n{ await using fresh = await new Client().workspace('.', { new: true }); await fresh.info(); }"
    mistake = "\n// @ts-expect-error\nexport const wrong = () => workspace.run('true', { timeout: 1 });"
    box.write(app / "main.ts", manual.example("TypeScript", "js") + disposal + mistake)
    types = ["--types", "node", "--typeRoots", TYPESCRIPT / "node_modules/@types"]
    tsc = TYPESCRIPT / "node_modules/.bin/tsc"
    tool(tsc, "--strict", "--target", "es2022", "--module", "nodenext", *types, "main.ts", cwd=app)
    assert_main_job(box, "node", app / "main.js")
    assert box.call("workspace.list", source=box.source)["workspaces"][0]["name"] == "default"


def test_the_sync_api_is_typed_for_its_users(box):
    program = """import sandboxd
workspace = sandboxd.Client().workspace(".", new=True)
reveal_type(next(workspace.fork().shell().start("ls")).data)
workspace.run("ls", timeout="soon")"""
    report = tool(sys.executable, "-m", "mypy", "--strict", "-c", program, cwd=box.scratch, check=False)
    assert re.search(r':3: note: Revealed type is "(builtins.)?bytes"\n.*:4: error: Argument "timeout"', report), report


def test_every_package_has_the_daemons_version(box):
    python = tomllib.loads((REPO / "client/python/pyproject.toml").read_text())["project"]["version"]
    typescript = json.loads((TYPESCRIPT / "package.json").read_text())["version"]
    assert {python, typescript, sandboxd.__version__} == {box.call("daemon.info")["version"]}
