"""A file watcher to run inside a sandbox, built as development servers build theirs. It prints `ready`, and then for
each inotify event a line of JSON: the path, and what it reads there (null if the file is gone)."""

from __future__ import annotations

PROGRAM = r"""
import ctypes, json, os, struct, sys

MODIFY, ATTRIB, MOVED_FROM, MOVED_TO, CREATE, DELETE, DELETE_SELF, MOVE_SELF = 2, 4, 64, 128, 256, 512, 1024, 2048
MASK = MODIFY | ATTRIB | MOVED_FROM | MOVED_TO | CREATE | DELETE | DELETE_SELF | MOVE_SELF
libc = ctypes.CDLL(None)
events = libc.inotify_init()
watched = {}

def watch(path):
    watched[libc.inotify_add_watch(events, os.fsencode(path), MASK)] = path

def watch_tree(top):
    files = []
    watch(top)
    for directory, directories, names in os.walk(top):
        directories[:] = [name for name in directories if name != ".git"]
        for name in directories:
            watch(os.path.join(directory, name))
        files += [os.path.join(directory, name) for name in names]
    return files

def report(path):
    try:
        with open(path, errors="replace") as file:
            content = file.read(200)
    except OSError:
        content = None
    print(json.dumps([os.path.normpath(path), content]), flush=True)

for path in sys.argv[1:]:
    watch_tree(path)
print("ready", flush=True)
while data := os.read(events, 65536):
    while data:
        number, mask, _, size = struct.unpack_from("iIII", data)
        name, data = os.fsdecode(data[16 : 16 + size].rstrip(b"\0")), data[16 + size :]
        if number < 0:
            continue
        path = os.path.join(watched[number], name) if name else watched[number]
        if not os.path.isdir(path):
            # A watch on a file follows the inode, so after a save by rename the name needs a new one.
            if not name:
                watch(path)
            report(path)
        elif name and name != ".git" and mask & (CREATE | MOVED_TO):
            for file in watch_tree(path):
                report(file)
"""


def watcher_argv(*paths: str) -> list[str]:
    return ["python3", "-ISc", PROGRAM, *paths]
