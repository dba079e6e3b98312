"""A program on a pseudo-terminal that is its controlling one, as in a terminal window."""

from __future__ import annotations

import fcntl
import os
import re
import select
import struct
import termios
from collections.abc import Sequence
from typing import Any

from .box import Box
from .observe import wait_for

ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Terminal:
    def __init__(self, box: Box, argv: Sequence[Any], typed_ahead: bytes = b"", **env: str) -> None:
        self.master, self.slave = os.openpty()
        self.output = b""
        self._seen = 0
        self.resize(24, 100)
        self.settings_before = self.settings
        self.type(typed_ahead)
        self.process = box.popen(
            ["setsid", "--ctty", *argv],
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env={**box.env, "TERM": "xterm", **env},
        )

    def __enter__(self) -> Terminal:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.master)
        os.close(self.slave)

    @property
    def settings(self) -> list[Any]:
        return termios.tcgetattr(self.master)

    @property
    def text(self) -> str:
        """All output so far, without escape sequences and carriage returns."""
        return ESCAPE_SEQUENCE.sub("", self._read().decode(errors="replace")).replace("\r", "")

    @property
    def frame(self) -> str:
        """What a full-screen program has drawn since it last went to the top left corner."""
        return ESCAPE_SEQUENCE.sub("", self._read().rpartition(b"\x1b[H")[2].decode(errors="replace"))

    def type(self, keys: str | bytes) -> None:
        os.write(self.master, os.fsencode(keys))

    def resize(self, rows: int, cols: int) -> None:
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, cols, 0, 0))

    def expect(self, wanted: str) -> None:
        """Waits for text that comes after the last one expected."""
        self._wait(lambda: wanted in self.text[self._seen :])
        self._seen = self.text.index(wanted, self._seen) + len(wanted)

    def expect_frame(self, wanted: str) -> str:
        self._wait(lambda: wanted in self.frame)
        return self.frame

    def wait(self) -> int:
        self._wait(lambda: self._read() is not None and self.process.poll() is not None)
        self._read()
        return self.process.returncode

    def _wait(self, predicate: Any) -> None:
        try:
            wait_for(predicate)
        except AssertionError:
            raise AssertionError(f"gave up waiting; the terminal shows:\n{self.text[-3000:]}") from None

    def _read(self) -> bytes:
        while select.select([self.master], [], [], 0)[0]:
            self.output += os.read(self.master, 65536)
        return self.output
