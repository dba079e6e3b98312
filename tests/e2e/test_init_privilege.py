"""Init mounts with capabilities that the caller lacks, so it must leave the source's content to another process."""

import ctypes
import os
import select
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.observe import process_status

FAN_CLASS_CONTENT, FAN_MARK_ADD, FAN_ACCESS_PERM, FAN_ALLOW, AT_FDCWD = 4, 1, 0x20000, 1, -100
EVENT = struct.Struct("IBBHQii")


def readers_during(action, paths):
    """Also gives the name and the permitted capabilities of each reader of each path. fanotify holds the reads."""
    libc = ctypes.CDLL(None, use_errno=True)
    group = libc.fanotify_init(FAN_CLASS_CONTENT, os.O_RDONLY)
    if group < 0:
        pytest.skip("watching reads takes root, and a kernel with fanotify's permission events")
    readers = {str(path): set() for path in paths}
    with ThreadPoolExecutor() as pool, open(group, "r+b", buffering=0) as events:
        for path in paths:
            assert libc.fanotify_mark(group, FAN_MARK_ADD, ctypes.c_uint64(FAN_ACCESS_PERM), AT_FDCWD, bytes(path)) == 0
        inodes = {path.stat().st_ino: str(path) for path in paths}
        running = pool.submit(action)
        while not running.done():
            if select.select([events], [], [], 0.01)[0]:
                *_, fd, pid = EVENT.unpack(events.read(EVENT.size))
                status = process_status(pid)
                readers[inodes[os.fstat(fd).st_ino]].add((status["Name"], int(status["CapPrm"], 16)))
                events.write(struct.pack("iI", fd, FAN_ALLOW))
                os.close(fd)
    return running.result(), readers


@pytest.mark.parametrize("mode", ["overlay", "direct"])
def test_no_process_with_a_capability_reads_a_masked_file_or_gits_index(box, mode):
    secret = box.write("settings", "TOKEN=private\n")
    box.host("git init -q; git add -A; git commit -qm first")
    policy = {"masks": [{"pattern": "settings", "mode": "placeholder"}]}
    paths = [secret, box.source / ".git/index"] if mode == "overlay" else [secret]

    run, readers = readers_during(lambda: box.run("cat settings", backend="native", mode=mode, policy=policy), paths)
    assert run["stdout"] == "TOKEN=sandboxd-placeholder\n"
    for path, seen in readers.items():
        assert any(name != "sandboxd-worker" for name, _ in seen), f"the sandbox's side never read {path}"
        assert {capabilities for _, capabilities in seen} == {0}, (path, seen)
