"""The installed system service, behind the interface of Daemon. For the qemu guest only."""

from __future__ import annotations

import os
import pwd
import subprocess
from pathlib import Path

from .caller import Caller
from .daemon import Daemon
from .site import Site


def systemctl(*words: str) -> str:
    return subprocess.run(["systemctl", *words], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def account(name: str) -> Caller:
    entry = pwd.getpwnam(name)
    return Caller(entry.pw_uid, entry.pw_gid, tuple(os.getgrouplist(name, entry.pw_gid)))


class Service(Daemon):
    def __init__(self, site: Site) -> None:
        if "SANDBOXD_GUEST" not in os.environ:
            raise RuntimeError("this would act on the machine's real service: use ./dev vm")
        super().__init__(site, Caller.current())
        self.socket = Path("/run/sandboxd/sandboxd.sock")
        self.state_dir = Path("/var/lib/sandboxd")
        self.config_file = Path("/etc/sandboxd/sandboxd.conf")
        self.cgroup = Path("/sys/fs/cgroup/system.slice/sandboxd.service")
        self._pid = 0

    def show(self, name: str) -> str:
        return systemctl("show", "--value", f"--property={name}", "sandboxd.service")

    @property
    def pid(self) -> int:
        # Asking systemd takes a third of a second under emulation.
        if not os.path.exists(f"/proc/{self._pid}"):
            self._pid = int(self.show("MainPID"))
        return self._pid

    @property
    def running(self) -> bool:
        return self.pid != 0

    def start(self) -> None:
        # Tests restart it more often than systemd's rate limit allows.
        systemctl("reset-failed")
        systemctl("start", "sandboxd.service")

    def stop(self) -> int:
        systemctl("stop", "sandboxd.service")
        return int(self.show("ExecMainStatus"))

    def kill(self) -> int:
        systemctl("kill", "--kill-whom=main", "--signal=KILL", "sandboxd.service")
        return -9

    def reload(self) -> None:
        systemctl("reload", "sandboxd.service")

    def log(self) -> str:
        journal = ["journalctl", "--boot", "--output=cat", "--unit=sandboxd.service"]
        return subprocess.run(journal, check=True, stdout=subprocess.PIPE).stdout.decode(errors="replace")
