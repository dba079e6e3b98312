#!/usr/bin/env python3
"""Writes the C file that carries the OpenRPC document and the SQL migrations inside the daemon."""

import json
import sys
from pathlib import Path


def c_string(text: str) -> str:
    """A string literal, in lines of moderate length, with every doubtful byte in octal."""
    spelled = [chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}" for byte in text.encode()]
    return "\n".join('"' + "".join(spelled[at : at + 100]) + '"' for at in range(0, len(spelled), 100))


def main(output: str, document: str, *migrations: str) -> None:
    for number, migration in enumerate(migrations, start=1):
        if not Path(migration).name.startswith(f"{number:04d}-"):
            sys.exit(f"{migration}: migration {number} must be named {number:04d}-….sql")

    one_line = json.dumps(json.loads(Path(document).read_bytes()), separators=(",", ":"))
    scripts = "".join(c_string(Path(migration).read_text(encoding="utf-8")) + ",\n" for migration in migrations)
    Path(output).write_text(
        '#include "schema/embedded.h"\n\n'
        f"const char openrpc_document[] =\n{c_string(one_line)};\n\n"
        f"const char *const sql_migrations[] = {{\n{scripts}}};\n"
        f"const int sql_migration_count = {len(migrations)};\n",
        encoding="ascii",
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
