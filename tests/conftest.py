"""The fixtures of the end-to-end tests. docs/testing.md describes them."""

import contextlib
import os
import signal

import pytest

from harness import SETTINGS, Box, Daemon, Site, sanitizer
from harness.site import remove_tree

DEFAULT_SETTING = "user" if os.geteuid() == 0 else "rootless"
DAEMONS = pytest.StashKey()
CRASHES = {-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGILL, -signal.SIGFPE}


def require(setting):
    if setting != "rootless" and os.geteuid() != 0:
        pytest.skip(f"the setting '{setting}' needs a daemon started by root")


def check_sanitizers(site):
    if reports := sanitizer.take_reports(site.reports):
        pytest.fail("\n\n".join(reports), pytrace=False)


@pytest.fixture(scope="session")
def site():
    site = Site()
    try:
        yield site
        check_sanitizers(site)
    finally:
        site.close()


@pytest.fixture(scope="session")
def shared_daemon(site):
    """Gives the session's daemon for a setting. `root` and `user` share one."""
    started = {}

    def get(setting):
        require(setting)
        owner, _ = site.callers(setting)
        if owner not in started:
            started[owner] = Daemon(site, owner)
            cleanup.callback(started[owner].close)
        if not started[owner].running:
            started[owner].start()
        return started[owner]

    with contextlib.ExitStack() as cleanup:
        yield get


@pytest.fixture(
    params=[pytest.param(name, marks=() if name == DEFAULT_SETTING else pytest.mark.repeat) for name in SETTINGS]
)
def setting(request):
    require(request.param)
    return request.param


@pytest.fixture
def daemons(request):
    """Those whose logs are shown if the test fails."""
    return request.node.stash.setdefault(DAEMONS, [])


@contextlib.contextmanager
def shared_box(daemons, daemon, setting):
    box = Box(daemon, daemon.site.callers(setting)[1])
    daemons.append(daemon)
    yield box
    box.close()
    daemon.scan_log()
    check_sanitizers(daemon.site)
    assert daemon.running, f"the shared daemon ended with status {daemon.process.returncode}"


@pytest.fixture
def box(daemons, shared_daemon):
    with shared_box(daemons, shared_daemon(DEFAULT_SETTING), DEFAULT_SETTING) as box:
        yield box


@pytest.fixture
def each(daemons, shared_daemon, setting):
    with shared_box(daemons, shared_daemon(setting), setting) as box:
        yield box


@pytest.fixture
def own_box(daemons, site):
    """Makes boxes on daemons of their own. With `start=False` the test starts the daemon."""

    def close(daemon):
        daemon.close()
        remove_tree(daemon.state_dir)
        assert not daemon.process or daemon.process.returncode not in CRASHES, "the daemon crashed"

    def make(setting=None, env=None, config="", args=(), start=True):
        require(setting or DEFAULT_SETTING)
        owner, caller = site.callers(setting or DEFAULT_SETTING)
        daemon = Daemon(site, owner, env, config, args)
        daemons.append(daemon)
        cleanup.callback(close, daemon)
        box = Box(daemon, caller)
        cleanup.callback(box.close)
        if start:
            daemon.start()
        return box

    with contextlib.ExitStack() as cleanup:
        yield make
    check_sanitizers(site)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Shows the end of each daemon's log beside a failure."""
    report = (yield).get_result()
    if report.failed:
        for daemon in item.stash.get(DAEMONS, []):
            with contextlib.suppress(FileNotFoundError):
                report.sections.append(("daemon log", "\n".join(daemon.log().splitlines()[-25:])))
