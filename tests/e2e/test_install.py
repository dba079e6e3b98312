"""What `meson install` writes, and that it works wherever it lands."""

import json
import subprocess

import pytest

from harness import BUILD_DIR, Caller


@pytest.fixture(scope="module")
def installed(site):
    """The staging directory, and the prefix within it."""
    if not (BUILD_DIR / "meson-info").exists():
        pytest.skip("needs a build directory, not installed programs")
    options = json.loads((BUILD_DIR / "meson-info/intro-buildoptions.json").read_text())
    prefix = next(option["value"] for option in options if option["name"] == "prefix")
    root = site.new_directory("install", Caller.current())
    subprocess.run(["meson", "install", "-C", BUILD_DIR, "--no-rebuild", "--quiet", "--destdir", root], check=True)
    return root, root / prefix.lstrip("/")


def test_everything_lands_under_the_prefix(installed):
    root, prefix = installed
    files = {str(path.relative_to(prefix)) for path in root.rglob("*") if not path.is_dir()}
    assert files >= {
        "bin/sandboxd",
        "bin/sbxctl",
        "lib/systemd/system/sandboxd.service",
        "lib/systemd/system/sandboxd.socket",
        "lib/systemd/user/sandboxd.service",
        "lib/systemd/user/sandboxd.socket",
        "lib/sysusers.d/sandboxd.conf",
        "share/bash-completion/completions/sbxctl",
        "share/man/man1/sbxctl.1",
        "share/man/man5/sandboxd.conf.5",
        "share/man/man8/sandboxd.8",
        "share/sandboxd/sandboxd.apparmor",
        "share/zsh/site-functions/_sbxctl",
    }


def test_the_programs_work_from_a_prefix_that_has_moved(installed, own_box):
    box = own_box(start=False)
    box.daemon.bin = box.bin = installed[1] / "bin"
    box.daemon.start()
    box.sbxctl("run", "--apply", "-c", "echo moved >file")
    assert (box.source / "file").read_text() == "moved\n"


def test_the_apparmor_profile_names_the_launcher_where_it_is_installed(installed):
    root, prefix = installed
    [launcher] = root.rglob("sandboxd-launcher")
    assert f' "/{launcher.relative_to(root)}" ' in (prefix / "share/sandboxd/sandboxd.apparmor").read_text()
