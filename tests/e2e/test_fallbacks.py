"""What `auto` picks and what is refused, with mechanisms taken away."""

import shlex
import shutil
import subprocess

import pytest

from harness import Daemon, RpcError
from harness.pairs import BEST_EFFORT, documented_table, skip_unless_available

HOOKS = {"overlayfs": "NO_OVERLAY", "Landlock": "NO_LANDLOCK", "user namespaces": "NO_USERNS"}
FALLBACKS = documented_table("When something is missing")


def without(own_box, *hooks, **options):
    return own_box(env={f"SANDBOXD_TEST_{hook}": "1" for hook in hooks}, **options)


def refusal(box, **params):
    with pytest.raises(RpcError) as raised:
        box.run("echo x >ran", **params)
    assert raised.value.kind == "unavailable"
    assert not (box.source / "ran").exists()
    return raised.value


def check_fallback(box, row):
    options = shlex.split(row["Needs"])
    if options:
        refused = box.sbxctl("run", "--", "true", check=False)
        assert refused.returncode == 125
        assert row["Needs"] in refused.stderr
    box.sbxctl("run", *options, "-c", "echo x >made")
    workspace = box.call("workspace.get", source=box.source)
    assert (workspace["backend"], workspace["mode"]) == (row["Backend"], row["Mode"])
    assert not (box.source / "made").exists()
    box.sbxctl("apply")
    assert (box.source / "made").read_text() == "x\n"


@pytest.mark.parametrize("missing", FALLBACKS)
def test_the_fallback_is_the_documented_one(own_box, missing):
    box = without(own_box, *(HOOKS[name] for name in missing.split(" and ")))
    skip_unless_available(box, FALLBACKS[missing]["Backend"])
    check_fallback(box, FALLBACKS[missing])


def test_landlock_serves_where_the_kernel_really_refuses_namespaces(own_box, monkeypatch):
    """The limit is set in a user namespace of the test's own, and the daemon runs there without capabilities."""
    box = own_box("rootless", start=False)
    inner = 'echo 0 >/proc/sys/user/max_user_namespaces && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"'
    wrapper = ["unshare", "--map-current-user", "--keep-caps", "sh", "-c", inner, "sh"]
    if box.popen([*wrapper, "true"], stderr=subprocess.DEVNULL).wait() != 0:
        pytest.skip("needs a user namespace to switch them off in")
    monkeypatch.setattr(Daemon, "argv", wrapper + box.daemon.argv)
    box.daemon.start()

    native = next(entry for entry in box.call("daemon.info")["backends"] if entry["name"] == "native")
    assert not native["available"]
    assert "user.max_user_namespaces" in native["reason"]
    assert "sysctl" in native["hint"]
    skip_unless_available(box, "landlock")
    check_fallback(box, FALLBACKS["user namespaces"])


def test_a_root_without_the_right_to_mount_uses_a_user_namespace(own_box, monkeypatch):
    box = own_box("root", start=False)
    monkeypatch.setattr(Daemon, "argv", ["setpriv", "--bounding-set=-sys_admin", *box.daemon.argv])
    box.daemon.start()
    for backend in ("native", "bwrap"):
        skip_unless_available(box, backend)
        assert box.run("echo x >f", name=None, backend=backend)["audit"]["full"]


def test_what_is_named_is_never_swapped_for_something_else(own_box):
    box = without(own_box, "NO_OVERLAY", "NO_LANDLOCK")
    for mode in ("overlay", "tmpfs"):
        error = refusal(box, mode=mode)
        assert "overlayfs" in error.message
        assert "--backend native --mode copy" in error.data["hint"]
    assert "Landlock" in refusal(box, backend="landlock", policy=BEST_EFFORT).message


def test_bubblewrap_without_overlays_copies_and_keeps_the_home_usable(own_box):
    box = without(own_box, "NO_BWRAP_OVERLAY")
    skip_unless_available(box, "bwrap")
    box.write(box.home / ".config/tool/rc", "shown\n")
    box.write(box.home / ".config/gh/hosts.yml", "private\n")
    box.write(box.home / ".cache/old")
    assert "bubblewrap 0.11" in refusal(box, backend="bwrap", mode="overlay").data["hint"]

    run = box.run("cat ~/.config/*/*; mkdir -p ~/.cache/tool", backend="bwrap")
    assert (run["exit_code"], run["stdout"], run["audit"]["mode"], run["audit"]["full"]) == (0, "shown\n", "copy", True)
    assert not (box.home / ".cache/tool").exists()


def test_host_is_picked_only_for_a_policy_that_demands_nothing(own_box):
    box = without(own_box, "NO_USERNS", "NO_LANDLOCK")
    assert "--backend host" in refusal(box, policy=BEST_EFFORT).data["hint"]
    audit = box.run("true", policy="none")["audit"]
    assert (audit["backend"], audit["filesystem"]["state"], audit["full"]) == ("host", "none", False)


def test_a_refusal_names_the_dimension_and_the_backends_that_could(box):
    error = refusal(box, backend="host")
    assert "filesystem, process, network, environment" in error.message
    assert "native (overlay" in error.message
    assert box.run("true", policy="none")["audit"]["backend"] == "native"


@pytest.mark.parametrize("backend", ["macos", "windows"])
def test_other_systems_are_known_names(box, backend):
    assert "runs on Linux" in refusal(box, backend=backend).message


def test_programs_that_are_not_installed_are_named(own_box):
    box = own_box(env={"PATH": "/nonexistent"})
    assert "bubblewrap is not installed" in refusal(box, backend="bwrap").message
    error = refusal(box, backend="container", policy={"container": {"image": "any"}})
    assert "neither podman nor docker" in error.message


def test_an_engine_that_fails_is_an_error_and_not_the_commands_exit_code(own_box):
    box = own_box(start=False)
    engine = box.write(box.scratch / "podman", '#!/bin/sh\necho "$1: no such image" >&2\nexit 125\n', mode=0o755)
    box.daemon.env["PATH"] = str(engine.parent)
    box.daemon.start()
    assert "--image" in refusal(box, backend="container").data["hint"]
    assert "run: no such image" in refusal(box, backend="container", policy={"container": {"image": "any"}}).message


def test_the_administrator_limits_the_choice(own_box):
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    box = own_box(config="[daemon]\nbackends = bwrap\n")
    skip_unless_available(box, "bwrap")
    assert box.run("true")["audit"]["backend"] == "bwrap"
    with pytest.raises(RpcError, match="administrator"):
        box.run("true", name=None, backend="host", policy="none")
