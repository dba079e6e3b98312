"""Real tools, with the default policy, no options and no network."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import snapshot

HELLO_C = '#include <stdio.h>\nint main(void) {\nint answer = 42;\nreturn printf("%d\\n", answer) < 0; }\n'


def need(box, *tools):
    for tool in tools:
        if box.host(f"command -v {tool}", check=False).returncode != 0:
            pytest.skip(f"{tool} is not installed")


def work(box, script):
    """Runs the script through sbxctl, checks that it left the source and the home alone, and applies."""
    source, home = snapshot(box.source), sorted(box.home.rglob("*"))
    done = box.sbxctl("run", "-q", "-c", f"set -e\n{script}")
    assert (snapshot(box.source), sorted(box.home.rglob("*"))) == (source, home)
    box.sbxctl("apply", "--allow-sensitive")
    return done.stdout


def test_git_uses_the_identity_in_the_home_and_handles_submodules(each):
    box = each
    box.env = {name: value for name, value in box.env.items() if not name.startswith(("GIT_AUTHOR", "GIT_COMMITTER"))}
    box.write(
        box.home / ".gitconfig", "[user]\nname = Home\nemail = home@example.invalid\n[protocol]\nallow = always\n"
    )
    box.host("""
        set -e
        git init -q -b main; git init -q -b main upstream; echo upstream >.gitignore
        echo 1 >upstream/lib; git -C upstream add lib; git -C upstream commit -qm lib
        git submodule -q add ./upstream vendor/old; git add -A; git commit -qm first
    """)
    work(
        box,
        """
        git mv vendor/old vendor/new
        echo 2 >>vendor/new/lib; git -C vendor/new commit -qam inside
        git submodule -q add ./upstream second
        git commit -qam second
    """,
    )
    shown = box.host("git log --format='%an %s'; git status -s; git -C vendor/new log --format=%s; cat second/lib")
    assert shown.stdout == "Home second\nHome first\ninside\nlib\n1\n"


def test_parallel_make(each):
    need(each, "make", "cc")
    each.write("hello.c", HELLO_C)
    each.write("Makefile", "all:\n\t$(MAKE) hello other\nother: hello.c\n\t$(CC) -o $@ $<\n")
    work(each, "make -s -j2")
    assert each.host("./hello; ./other; make -q hello other").stdout == "42\n42\n"


def test_meson_leaves_a_build_directory_that_works_outside(box):
    need(box, "meson", "ninja", "cc")
    box.write("hello.c", HELLO_C)
    box.write("meson.build", "project('p', 'c')\ntest('runs', executable('hello', 'hello.c'))\n")
    work(box, "meson setup build; meson test -C build")
    assert "no work to do" in box.host("ninja -C build").stdout


def test_cargo_from_a_toolchain_in_the_home(own_box):
    if not shutil.which("rustc"):
        pytest.skip("rustc is not installed")
    sysroot = Path(
        subprocess.run(["rustc", "--print", "sysroot"], capture_output=True, text=True, check=True).stdout.strip()
    )
    box = own_box("root" if os.geteuid() == 0 else "rootless")
    if sysroot != Path("/usr"):
        toolchain = box.caller.make_directory(box.home / ".toolchains/rust")
        link = ["cp", "-al", sysroot / "bin", sysroot / "lib", toolchain]
        if subprocess.run(link, stderr=subprocess.DEVNULL, check=False).returncode != 0:
            pytest.skip("the Rust toolchain cannot be linked into a scratch home")
        box.env["PATH"] = f"{toolchain}/bin:{box.env['PATH']}"
    need(box, "cargo", "cc")
    box.write("Cargo.toml", '[package]\nname = "hello"\nversion = "0.1.0"\nedition = "2021"\n')
    box.write("src/main.rs", 'fn main() { println!("42"); }\n')
    assert work(box, "cargo run --quiet --offline") == "42\n"
    assert "Fresh hello" in box.host("cargo build --verbose --offline").stderr


def test_go(box):
    box.env["PATH"] += ":/usr/local/go/bin"
    need(box, "go")
    box.write("main.go", "package main\n\nfunc main() { println(42) }\n")
    work(box, "go mod init example.invalid/hello; go build")
    assert box.host("./hello").stderr == "42\n"


def test_npm_installs_replaces_and_runs_a_package(box):
    need(box, "npm")
    manifest = '{"name": "greet", "version": "1.0.0", "bin": "cli.js", "scripts": {"postinstall": "touch built"}}'
    box.write("greet/package.json", manifest)
    box.write("greet/cli.js", "#!/usr/bin/env node\nconsole.log(42)\n")
    box.write("package.json", "{}")
    box.write("node_modules/greet/package.json", '{"name": "greet", "version": "0.1.0"}')
    work(box, "tar -czf greet.tgz greet; npm install --offline --no-audit ./greet.tgz")
    assert box.host("node_modules/.bin/greet; ls node_modules/greet").stdout == "42\nbuilt\ncli.js\npackage.json\n"


def test_pip_in_a_virtual_environment(box):
    if box.host("python3 -c 'import ensurepip'", check=False).returncode != 0:
        pytest.skip("python3 has no ensurepip")
    box.write("wheel/greet.py", "def main():\n    print(42)\n")
    for name, content in {
        "METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
        "RECORD": "",
    }.items():
        box.write(f"wheel/greet-1.dist-info/{name}", content)
    box.host("cd wheel; python3 -m zipfile -c ../greet-1-py3-none-any.whl *")
    work(box, "python3 -m venv .venv; .venv/bin/pip install --no-index greet-1-py3-none-any.whl")
    assert box.host(".venv/bin/greet").stdout == "42\n"


def test_pytest_with_processes_terminals_and_servers(each):
    if each.host("python3 -B -c 'import pytest'", check=False).returncode != 0:
        pytest.skip("python3 has no pytest")
    each.write(
        "test_it.py",
        """
import multiprocessing, os, socket

def test_workers():
    with multiprocessing.get_context("forkserver").Pool(2) as pool:
        assert pool.map(abs, [-1]) == [1]

def test_terminal(tmp_path):
    assert os.isatty(os.openpty()[1])

def test_server():
    with socket.create_server(("localhost", 0)) as server:
        socket.create_connection(server.getsockname()).close()
""",
    )
    assert "3 passed" in work(each, "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -m pytest -q")


def test_gdb_stops_a_child_and_reads_its_memory(each):
    need(each, "gdb", "cc")
    each.write("hello.c", HELLO_C)
    script = "cc -g hello.c; gdb -nx -batch -ex 'break main' -ex run -ex next -ex 'print answer' ./a.out 2>&1"
    said = work(each, script)
    assert "$1 = 42" in said
    assert "warning" not in said.lower()


@pytest.mark.parametrize("place", [".local/bin", "sdk/v1/bin"])
def test_a_toolchain_in_the_home_runs_and_writes_its_state_nowhere(each, place):
    tool = '#!/bin/sh\ncd "$(dirname "$0")/.." && cat data && echo used >>data && mkdir -p ~/.cache/tool\n'
    each.write(each.home / place / "tool", tool, mode=0o755)
    data = each.write((each.home / place).parent / "data", "installed\n")
    each.env["PATH"] += f":{each.home / place}"
    assert work(each, "tool; tool") == "installed\ninstalled\nused\n"
    assert data.read_text() == "installed\n"
