#!/usr/bin/python3
"""Holds the C source to the table of directories in docs/architecture.md, and prints each thing that breaks it."""

from __future__ import annotations

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

TOPS = ("backends", "client", "daemon", "protocol", "schema")
ROW = re.compile(r"^\| `((?:" + "|".join(TOPS) + r")[\w/]*)` \|[^|]*\|([^|]*)\|$", re.MULTILINE)
INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)
EXTERNAL_FUNCTION = re.compile(r"^(?!static)\w[^;(){}=\n]*?\b(\w+)\([^;{]*\)\n\{", re.MULTILINE)


def read_table(page: Path) -> dict[str, set[str]]:
    """Each row's directory, with all that it may use. A row can only name the rows above it."""
    table: dict[str, set[str]] = {}
    for directory, named in ROW.findall(page.read_text()):
        table[directory] = {directory}.union(*(table[name] for name in re.findall(r"`(.+?)`", named)))
    return table


def row_of(path: Path, table: dict[str, set[str]]) -> str | None:
    return next((str(parent) for parent in path.parents if str(parent) in table), None)


def wrong_includes(sources: dict[Path, str], table: dict[str, set[str]]) -> Iterator[str]:
    for path, text in sources.items():
        row = row_of(path, table)
        if row is None:
            yield f"{path}: its directory has no row in docs/architecture.md"
            continue
        for header in INCLUDE.findall(text):
            if "/" in header and row_of(Path(header), table) not in table[row]:
                yield f"{path}: {row} may not use {header}"


def include_cycles(sources: dict[Path, str]) -> Iterator[str]:
    uses: dict[Path, set[Path]] = defaultdict(set)
    for path, text in sources.items():
        uses[path.parent] |= {Path(header).parent for header in INCLUDE.findall(text)} - {path.parent}
    while True:
        try:
            graphlib.TopologicalSorter(uses).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            yield "include cycle: " + " -> ".join(map(str, cycle))
            uses[cycle[0]].discard(cycle[1])


def functions_defined_twice(sources: dict[Path, str]) -> Iterator[str]:
    places = defaultdict(list)
    for path, text in sources.items():
        for name in set(EXTERNAL_FUNCTION.findall(text)) - {"main"}:
            places[name].append(str(path))
    for name, paths in places.items():
        if len(paths) > 1:
            yield f"{name}() is defined in {' and in '.join(paths)}"


def main() -> int:
    sources = {path: path.read_text() for top in TOPS for path in sorted(Path(top).rglob("*.[ch]"))}
    sources = {path: text for path, text in sources.items() if "node_modules" not in path.parts}
    table = read_table(Path("docs/architecture.md"))
    faults = [*wrong_includes(sources, table), *include_cycles(sources), *functions_defined_twice(sources)]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
