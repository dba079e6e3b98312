"""Collects the reports of ASan, LSan and UBSan from wherever a process of ours can write them: a daemon's log, a
run's output, a client's stderr, or a report file."""

from __future__ import annotations

import re
from pathlib import Path

MARKER = re.compile(rb"==\d+==\s*ERROR: |\w+Sanitizer(?::| has encountered| CHECK)|\.[ch]:\d+:\d+: runtime error: ")
EXCERPT_BYTES = 6000

_reports: list[str] = []


def scan(origin: str, output: bytes | str | None) -> None:
    data = output.encode(errors="replace") if isinstance(output, str) else output or b""
    # The plain searches are far quicker than the expression on megabytes of output.
    if any(word in data for word in (b"Sanitizer", b"==ERROR", b"runtime error")) and (match := MARKER.search(data)):
        excerpt = data[match.start() : match.start() + EXCERPT_BYTES].decode(errors="replace")
        _reports.append(f"sanitizer report in {origin}:\n{excerpt}")


def take_reports(directory: Path) -> list[str]:
    """Everything seen since the last call, and the report files in `directory`."""
    for file in directory.iterdir():
        scan(file.name, file.read_bytes())
        file.unlink()
    taken = _reports[:]
    _reports.clear()
    return taken


def environment(directory: Path | None) -> dict[str, str]:
    """Reports go to files in `directory`, or else to stderr."""
    where = f":log_path={directory}/report" if directory else ""
    return {"ASAN_OPTIONS": f"detect_leaks=1{where}", "UBSAN_OPTIONS": f"print_stacktrace=1:halt_on_error=1{where}"}
