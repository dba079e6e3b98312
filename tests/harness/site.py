"""A scratch directory with a copy of the binaries that every user can run, whoever may read the checkout.
$SANDBOXD_BUILD_DIR may also be a prefix that they were installed into; those are used where they are."""

from __future__ import annotations

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from . import sanitizer
from .caller import Caller

REPO = Path(__file__).resolve().parents[2]
BUILD_DIR = Path(os.environ.get("SANDBOXD_BUILD_DIR", REPO / "build")).resolve()
PROGRAMS = ("sandboxd", "sbxctl", "sandboxd-server", "sandboxd-launcher", "sandboxd-worker")
SETTINGS = ("root", "user", "rootless")
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


def remove_tree(path: Path) -> None:
    """Copes with directories of mode 000 and with paths longer than PATH_MAX."""
    if os.geteuid() != 0:
        subprocess.run(["chmod", "-R", "u+rwX", path], stderr=subprocess.DEVNULL, check=False)
    subprocess.run(["rm", "-rf", "--one-file-system", path], check=False)


class Site:
    def __init__(self) -> None:
        installed = (BUILD_DIR / "bin" / "sandboxd").exists()
        if not installed and not (BUILD_DIR / "sandboxd").exists():
            raise FileNotFoundError(f"no sandboxd in {BUILD_DIR}: run ./dev test, or set SANDBOXD_BUILD_DIR")
        # Not /tmp, which a sandbox replaces with its own.
        self.path = Path(tempfile.mkdtemp(prefix="sbx-", dir=os.environ.get("SANDBOXD_SCRATCH_DIR", "/var/tmp")))
        self.path.chmod(0o755)
        self._numbers = itertools.count(1)
        self.bin = BUILD_DIR / "bin" if installed else self._copy_programs()
        self.reports = self.new_directory("reports", Caller.current())
        self.reports.chmod(0o1777)
        self.sanitized = b"__asan_init" in (self.bin / "sandboxd").read_bytes()
        self.user = Caller.unused(0) if os.geteuid() == 0 else Caller.current()

    def _copy_programs(self) -> Path:
        directory = self.new_directory("bin", Caller.current())
        for name in PROGRAMS:
            if (BUILD_DIR / name).exists():
                shutil.copyfile(BUILD_DIR / name, directory / name)
                (directory / name).chmod(0o755)
        return directory

    def new_directory(self, name: str, owner: Caller) -> Path:
        return owner.make_directory(self.path / f"{name}{next(self._numbers)}")

    def callers(self, setting: str) -> tuple[Caller, Caller]:
        """Who runs the daemon in a setting, and who calls it."""
        me = Caller.current()
        return {"root": (me, me), "user": (me, self.user), "rootless": (self.user, self.user)}[setting]

    def environment(self, home: Path, report_files: bool) -> dict[str, str]:
        env = {"HOME": str(home), "PATH": f"{self.bin}:{SYSTEM_PATH}", "LANG": "C.UTF-8"}
        if self.sanitized:
            env.update(sanitizer.environment(self.reports if report_files else None))
        return env

    def close(self) -> None:
        remove_tree(self.path)
