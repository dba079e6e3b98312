# renameat2 with RENAME_EXCHANGE, on directories and on files.
setup() { mkdir a b; echo 1 >a/one; echo 2 >b/two; echo x >x; echo y >y; }
act() {
    python3 -c '
import ctypes
libc = ctypes.CDLL(None, use_errno=True)
for pair in (b"a", b"b"), (b"x", b"y"):
    assert libc.renameat2(-100, pair[0], -100, pair[1], 2) == 0, ctypes.get_errno()'
}
