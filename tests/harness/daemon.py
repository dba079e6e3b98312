"""One sandboxd, with a socket, state, configuration and log of its own."""

from __future__ import annotations

import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from . import sanitizer
from .caller import Caller
from .connection import Connection
from .observe import command_line, descendants, is_running, process_status, wait_for
from .site import Site

STOP_TIMEOUT_S = 60


def _uid_of(pid: int) -> str:
    return process_status(pid).get("Uid", "").partition("\t")[0]


class Daemon:
    """`env` and `args` may be changed, and `config_file` rewritten, before any start()."""

    def __init__(
        self,
        site: Site,
        owner: Caller,
        env: Mapping[str, str] | None = None,
        config: str | bytes = "",
        args: Sequence[str] = (),
    ) -> None:
        self.site = site
        self.owner = owner
        self.bin = site.bin
        self.directory = site.new_directory("daemon", owner)
        self.socket = self.directory / "run" / "sandboxd.sock"
        self.state_dir = self.directory / "state"
        self.config_file = self.directory / "sandboxd.conf"
        self.config_file.write_bytes(config.encode() if isinstance(config, str) else config)
        self.config_file.chmod(0o644)
        owner.make_directory(self.socket.parent)
        home = owner.make_directory(self.directory / "home")
        self.env = {**site.environment(home, report_files=False), **(env or {})}
        self.args = list(args)
        self.process: subprocess.Popen[bytes] | None = None
        self._log_file = self.directory / "log"
        self._log_file.touch()
        self._log_scanned = 0

    @property
    def argv(self) -> list[str]:
        paths = ["--socket", self.socket, "--state-dir", self.state_dir, "--config", self.config_file]
        mode = ["--socket-mode", "666"] if self.owner.uid == 0 else []
        return [str(word) for word in (self.bin / "sandboxd", *paths, *mode, *self.args)]

    @property
    def pid(self) -> int:
        assert self.process, "the daemon was never started"
        return self.process.pid

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def spawn(self) -> subprocess.Popen[bytes]:
        """Starts the daemon without waiting for it, for tests that expect it to refuse."""
        assert not self.running, "the daemon is running already"
        with self._log_file.open("ab") as log:
            self.process = subprocess.Popen(
                self.argv,
                env=self.env,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self.owner.popen_arguments(),
            )
        return self.process

    def start(self) -> None:
        self.spawn()
        wait_for(lambda: self._answers(self.owner), timeout=60)

    def stop(self) -> int:
        """SIGTERM. Returns the exit status."""
        return self._end(signal.SIGTERM)

    def kill(self) -> int:
        """SIGKILL, to the daemon alone."""
        return self._end(signal.SIGKILL)

    def restart(self) -> None:
        self.stop()
        self.start()

    def children(self) -> list[int]:
        """The pids of all its descendants."""
        return descendants(self.pid)

    def server_pid(self, user: Caller) -> int:
        """Of the user's server, once there is one."""
        return self._child(lambda pid, argv: argv[0] == b"sandboxd-server" and _uid_of(pid) == str(user.uid))

    def launcher_pid(self, user: Caller) -> int:
        return self._child(lambda _, argv: argv[:2] == [b"sandboxd-launcher", b"%d" % user.uid])

    def resident_kib(self, user: Caller, field: str = "VmRSS") -> int:
        """Of the gate and the user's server together."""
        return sum(int(process_status(pid)[field].split()[0]) for pid in (self.pid, self.server_pid(user)))

    def database(self, user: Caller) -> Path:
        return self.state_dir / (f"users/{user.uid}" if self.owner.uid == 0 else "") / "sandboxd.db"

    def log(self) -> str:
        return self._log_file.read_text(errors="replace")

    def scan_log(self) -> None:
        with self._log_file.open("rb") as log:
            log.seek(self._log_scanned)
            sanitizer.scan("the daemon's log", log.read())
            self._log_scanned = log.tell()

    def close(self) -> None:
        """Stops the daemon, and in a sanitized build lets its helpers finish their reports."""
        helpers = self.children() if self.running and self.site.sanitized else []
        try:
            self.stop()
            wait_for(lambda: not any(map(is_running, helpers)))
        finally:
            self.scan_log()

    def _child(self, matches: Callable[[int, list[bytes]], bool]) -> int:
        def find() -> int:
            children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
            return next((pid for pid in map(int, children) if matches(pid, command_line(pid))), 0)

        return wait_for(find)

    def _answers(self, caller: Caller) -> bool:
        assert self.running, f"the daemon did not start:\n{self.log()[-4000:]}"
        try:
            with Connection(caller.connect(self.socket)) as connection:
                connection.call("daemon.info")
        except (OSError, EOFError):
            return False
        return True

    def _end(self, number: int) -> int:
        if not self.process:
            return 0
        self.process.send_signal(number)
        try:
            return self.process.wait(STOP_TIMEOUT_S)
        finally:
            self.process.kill()
