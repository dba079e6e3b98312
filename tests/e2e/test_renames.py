"""rename(2) of a directory on an overlay does what it does on a plain file system."""

import shlex

import pytest

from harness import snapshot, wait_for

SETUP = """
mkdir -p a/deep/er a/empty a/frozen full/x vacant && echo 1 >a/file && echo 2 >a/deep/er/file && echo 3 >a/frozen/file
ln -s file a/link && ln -s nowhere a/dangling && mkfifo a/fifo && echo f >plain
chmod 750 a/deep && chmod 555 a/frozen && touch -d 2001-01-01 a/file a/deep
"""
SHOW = """
find . -mindepth 1 -printf '%p %y %m %l\\n' | sort
find . -type f | sort | xargs cat
find . ! -newermt 2002-01-01 | sort
"""

CALLS = {
    "plain": "os.rename('a', 'b')",
    "absolute, with slashes": "os.rename(os.getcwd() + '/a/', os.getcwd() + '/b//')",
    "by descriptors": "os.rename('deep', 'moved', src_dir_fd=os.open('a', 0), dst_dir_fd=os.open('full', 0))",
    "onto an empty directory": "os.rename('a', 'vacant')",
    "there and back": "os.rename('a', 'b'); os.rename('b', 'a')",
    "and make it again": "os.rename('a', 'b'); os.mkdir('a')",
    "with a file open": "f = open('a/file', 'a'); os.rename('a', 'b'); f.write('more'); f.close()",
    "from a thread": "t = threading.Thread(target=os.rename, args=('a', 'b')); t.start(); t.join()",
    "onto a full directory": "os.rename('a', 'full')",
    "onto a file": "os.rename('a', 'plain')",
    "into itself": "os.rename('a', 'a/deep/a')",
    "into nowhere": "os.rename('a', 'missing/b')",
    "an exchange": "print(ctypes.CDLL(None).renameat2(-100, b'a', -100, b'full', 2))",
    "an exchange with a file": "print(ctypes.CDLL(None).renameat2(-100, b'plain', -100, b'a', 2))",
    "a file": "os.rename('a/file', 'file')",
}


def python(code):
    guarded = f"import ctypes, os, threading\ntry: {code}\nexcept OSError as error: print(error.strerror)"
    return shlex.join(["/usr/bin/python3", "-I", "-S", "-c", guarded])


def assert_same_as_outside(box, code):
    box.host(SETUP)
    before = snapshot(box.source)
    script = f"{python(code)}{SHOW}"
    inside = box.run(script, mode="overlay")
    assert snapshot(box.source) == before
    assert (inside["stdout"], inside["stderr"]) == (box.host(script).stdout, "")


@pytest.mark.parametrize("call", CALLS)
def test_a_rename_is_the_same_as_outside(box, call):
    assert_same_as_outside(box, CALLS[call])


def test_a_rename_works_in_every_setting_and_over_a_mask_layer(each):
    each.write(".env", "hunter2")
    each.host(SETUP)
    run = each.run(f"{python(CALLS['plain'])}; ls; cat b/frozen/file")
    assert run["stdout"].split() == ["b", "full", "plain", "vacant", "3"]


@pytest.mark.parametrize("mode", ["hide", "empty", "placeholder"])
def test_a_masked_file_stays_behind(box, mode):
    box.write("a/file")
    box.write("a/x.secret", "KEY=hunter2\n")
    run = box.run(f"{python(CALLS['plain'])}; ls b", policy={"masks": [{"pattern": "*.secret", "mode": mode}]})
    assert run["stdout"] == "file\n"
    box.call("workspace.apply", workspace=box.workspace)
    assert set(snapshot(box.source)) == {b"a", b"a/x.secret", b"b", b"b/file"}
    assert (box.source / "a/x.secret").read_text() == "KEY=hunter2\n"


def test_a_rename_that_is_cut_short_is_whole_or_undone(box):
    box.host("mkdir -p a/{1..30} && touch a/{1..30}/{1..100}")
    run = box.run(python(CALLS["plain"]), detach=True)
    wait_for(lambda: box.run("ls -A")["stdout"] != "a\n")
    box.call("run.cancel", run=run["run"])
    assert box.run("ls -A; find . -type f | wc -l")["stdout"] in ("a\n3000\n", "b\n3000\n")
