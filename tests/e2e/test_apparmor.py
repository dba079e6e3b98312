"""Ubuntu's restriction of user namespaces: doctor's advice, and the package's scripts. No profile is loaded here. A
test hook plays the restriction, and a stand-in for sudo keeps what it is asked to do."""

import fnmatch
import os
import re
import shutil
import subprocess

import pytest

from harness import REPO, wait_for

SWITCH = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
RESTRICTED = {"SANDBOXD_TEST_NO_USERNS": "1", "SANDBOXD_TEST_SETTING_THAT_HOLDS": SWITCH}
SUDO = """#!/bin/sh
case $1 in
tee) exec tee "$HOME/saved-as-${2#/etc/apparmor.d/}" ;;
apparmor_parser) cat >"$HOME/loaded" ;;
*) exit 1 ;;
esac
"""
PROFILE = "/usr/share/sandboxd/sandboxd.apparmor"


def follow_doctors_line(own_box, directory):
    """Returns the launcher that runs from there, and the profile that the line loads."""
    box = own_box("rootless", env=RESTRICTED, start=False)
    box.daemon.bin = shutil.copytree(box.bin, box.scratch / directory)
    box.daemon.start()
    line = box.sbxctl("doctor", check=False).stdout.splitlines()[-1]
    sudo = box.write(box.scratch / "stand-ins/sudo", SUDO, mode=0o755)
    box.host(line, env={**box.env, "PATH": f"{sudo.parent}:{box.env['PATH']}"})

    wait_for(lambda: not box.daemon.running)
    [saved] = box.home.glob("saved-as-sandboxd-*")
    assert saved.read_text() == (box.home / "loaded").read_text()
    return box.daemon.bin / "sandboxd-launcher", saved.read_text()


def attachment(profile):
    return re.fullmatch(r'abi <abi/4.0>, profile \S+ "([^"]*)" flags=\(unconfined\) { userns, }\n', profile)[1]


def test_doctors_line_gives_the_running_launcher_a_profile_and_stops_the_daemon(own_box):
    launcher, profile = follow_doctors_line(own_box, "my build")
    assert attachment(profile) == str(launcher)


def test_an_odd_path_is_not_syntax_and_each_build_has_its_own_profile(own_box):
    launcher, profile = follow_doctors_line(own_box, 'it\'s "$(odd)" {a,b} *\\')
    assert fnmatch.fnmatchcase(str(launcher), attachment(profile))
    assert not set(attachment(profile)) & set("{}*\\")
    assert profile.split()[3] != follow_doctors_line(own_box, "other")[1].split()[3]


@pytest.mark.parametrize("hook", RESTRICTED)
def test_apparmor_is_blamed_only_if_it_restricts_and_namespaces_fail(own_box, hook):
    if os.path.exists(SWITCH):
        pytest.skip("this kernel has the real restriction")
    box = own_box("rootless", env={hook: RESTRICTED[hook]})
    assert "AppArmor" not in box.sbxctl("doctor", check=False).stdout


def maintain(root, script, *args):
    subprocess.run(["sh", REPO / f"debian/sandboxd.{script}", *args], env={**os.environ, "DPKG_ROOT": root}, check=True)


def test_the_package_links_its_profile_only_while_apparmor_4_is_there(tmp_path):
    link, abi = tmp_path / "etc/apparmor.d/sandboxd", tmp_path / "etc/apparmor.d/abi/4.0"
    maintain(tmp_path, "postinst", "configure")
    assert list(tmp_path.iterdir()) == []

    abi.parent.mkdir(parents=True)
    abi.touch()
    maintain(tmp_path, "postinst", "triggered")
    maintain(tmp_path, "prerm", "upgrade")
    maintain(tmp_path, "postinst", "configure")
    assert str(link.readlink()) == PROFILE
    maintain(tmp_path, "prerm", "remove")
    assert not link.is_symlink()

    maintain(tmp_path, "postinst", "configure")
    abi.unlink()
    maintain(tmp_path, "postinst", "triggered")
    assert not link.is_symlink()


def test_the_package_leaves_an_administrators_profile(tmp_path):
    (tmp_path / "etc/apparmor.d/abi").mkdir(parents=True)
    (tmp_path / "etc/apparmor.d/abi/4.0").touch()
    own = tmp_path / "etc/apparmor.d/sandboxd"
    own.write_text("mine")
    maintain(tmp_path, "postinst", "configure")
    maintain(tmp_path, "prerm", "remove")
    assert own.read_text() == "mine"
