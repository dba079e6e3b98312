"""libsbx as it is installed: C programs built against it through pkg-config."""

import json
import os
import re
import subprocess

import pytest

from harness import BUILD_DIR, REPO, Caller

EVENT_LOOP = r"""
#include <poll.h>
#include <sbx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Sends two runs at once, the first with more input than a socket holds, and reports the replies. */
int main(int argc, char **argv)
{
    static char input[3000000];
    struct sbx *sbx = NULL;
    if (argc != 2 || sbx_connect(NULL, SBX_NO_START, &sbx, NULL) < 0)
        return 1;
    memset(input, 0xff, sizeof(input));
    for (int i = 0; i < 2; i++) {
        struct json_object *params = json_tokener_parse(i == 0 ? "{\"command\": \"tail -c 2\"}" : "{\"typo\": 1}");
        sbx_set_bytes(params, "source", argv[1], strlen(argv[1]));
        sbx_set_bytes(params, "stdin", input, i == 0 ? sizeof(input) : 0);
        sbx_send(sbx, "execute", params, NULL);
        json_object_put(params);
    }
    for (int replies = 0; replies < 2;) {
        struct sbx_message message;
        struct sbx_error error;
        int r = sbx_receive(sbx, 0, &message, &error);
        if (r < 0)
            return 1;
        if (r == 0) {
            poll(&(struct pollfd){.fd = sbx_fd(sbx), .events = sbx_events(sbx)}, 1, -1);
            continue;
        }
        char *bytes = sbx_get_bytes(message.value, "stdout", NULL);
        printf("%d %s\n", (int)message.id, message.type == SBX_ERROR ? error.kind : bytes);
        free(bytes);
        replies++;
    }
    sbx_close(sbx);
    return 0;
}
"""


def output_of(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def library(site):
    """The installed libsbx.so, in a staging directory."""
    if not (BUILD_DIR / "meson-info").exists():
        pytest.skip("needs a build directory, not installed programs")
    root = site.new_directory("libsbx", Caller.current())
    output_of("meson", "install", "-C", BUILD_DIR, "--no-rebuild", "--quiet", "--destdir", root)
    return root, next(root.rglob("libsbx.so"))


@pytest.fixture
def build(library, site, box):
    root, path = library
    options = json.loads((BUILD_DIR / "meson-info/intro-buildoptions.json").read_text())
    prefix = next(option["value"] for option in options if option["name"] == "prefix")
    # A copy of the installed file in which only the prefix is moved, as a relocated installation would have it.
    text = (path.parent / "pkgconfig/libsbx.pc").read_text()
    (box.scratch / "libsbx.pc").write_text(text.replace(f"prefix={prefix}", f"prefix={root}{prefix}", 1))
    flags = output_of("pkg-config", "--cflags", "--libs", "libsbx", env={**os.environ, "PKG_CONFIG_PATH": box.scratch})

    def compile_program(source):
        program = box.scratch / "program"
        extra = [f"-Wl,-rpath,{path.parent}", *(["-fsanitize=address,undefined"] if site.sanitized else [])]
        strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
        output_of("cc", *strict, "-x", "c", "-", "-o", program, *flags.split(), *extra, input=source)
        return program

    return compile_program


def test_the_library_exports_its_header_s_functions_and_nothing_else(library):
    root, path = library
    declared = set(re.findall(r"^\w[^(\n]*\b(sbx_\w+)\(", next(root.rglob("sbx.h")).read_text(), re.MULTILINE))
    symbols = [line.split() for line in output_of("nm", "--dynamic", "--defined-only", path).splitlines()]
    assert {name.partition("@")[0] for _, kind, name in symbols if kind != "A"} == declared
    assert "[libsbx.so.0]" in output_of("readelf", "--dynamic", path)


def test_the_documented_example(box, build):
    program = build(re.search(r"```c\n(.*?)```", (REPO / "docs/libsbx.md").read_text(), re.DOTALL)[1])
    assert box.host(f"{program} 'echo hello; touch new'").stdout == "hello\n1 changed\n"
    assert not (box.source / "new").exists()
    failed = box.host(f"SANDBOXD_SOCKET={box.scratch}/none {program} true", check=False)
    assert failed.stderr.startswith("unavailable: ")


def test_an_event_loop_with_concurrent_requests_and_exact_bytes(box, build):
    lines = box.host(f"{build(EVENT_LOOP)} {box.source}", text=False).stdout.splitlines()
    assert sorted(lines) == [b"1 \xff\xff", b"2 invalid_params"]
