"""What reaches the user's terminal of a command's control sequences."""

import shutil

import pytest

from harness import wait_for
from harness.terminal import Terminal

ST = b"\x1b\\"
CLIPBOARD = b"\x1b]52;c;c3RvbGVu\a"
REMOVED = [
    CLIPBOARD,
    b"\x1b]52;c;?" + ST,
    b"\x1b]052;c;eA==\a",
    b"\x1b]5\x002;c;eA==\a",
    b"\x1b\x05]52;c;eA==\a",
    b"\x9d52;c;eA==\x9c",
    b"\xc2\x9d52;c;eA==\xc2\x9c",
    b"\x1b]52;c;" + b"A" * 100000 + b"\a",
    b"\x1b]2;" + b"A" * 9000 + b"\a",
    b"\x1b]52;c;eA==\x18",
    b"\x1b]2;title" + CLIPBOARD,
    b"\x1b]50;?\a",
    b"\x1b]4;text;?\a",
    b"\x1b]1337;RequestUpload=format=tgz\a",
    b"\x1b]5113;ac=send" + ST,
    b"\x1b]5522;type=read" + ST,
    b"\x1b]9;7;program\a",
    b"\x1b]R",
    b"\x1b[20t",
    b"\x1b[21t",
    b"\x1b[021;0t",
    b"\x1b[22;21t",
    b"\x9b21t",
    b"\xc2\x9b21t",
    b"\x1b[" + b"0" * 9000 + b"21t",
    b"\x1b[1;1;1;1;1;1*y",
    b"\x1b[5i",
    b"\x1b%@",
    b"\x05",
    b"\x1bP$qtext" + ST,
    b"\x1bP+q74657874" + ST,
    b"\x901;1|17/6c73\x9c",
    b"\x1bP@kitty-cmd{}" + ST,
    b"\x1b_Gi=1,a=q;" + ST,
    b"\x1b^text" + ST,
    b"\x1bPtmux;\x1b" + CLIPBOARD + ST,
    b"\x1bP" + CLIPBOARD + ST,
]
KEPT = [
    "plain, Ýes ” ✜ 😀\t\b\a".encode(),
    b"caf\xe9 ",
    b"\x1b[1;38:2::1:2:3m\x1b[m\x1b(B\x1b7\x1b8\x1bM\x1b=\x1b[2J\x1b[3;4H\x1b[2 q\x1b[>4;2m\x1b[?2026h\x1b[?2026l",
    b"\x1b[6n\x1b[c\x1b[>c\x1b[>q\x1b[?u\x1b[18t\x1b[?2026$p\x1b]11;?\a\x1b]4;1;rgb:ff/00/00" + ST,
    b"\x1b[22;0;0t\x1b]0;" + "✓ Über".encode() + b"\a\x1b[23;0;0t",
    b"\x1b]8;id=1;https://example.invalid/?a=b" + ST + b"link\x1b]8;;" + ST,
]
CHANGED = [
    (b"\x1b" + CLIPBOARD + b"]52;c;eA==\a", b"]52;c;eA==\a"),
    (b"\x1b[2" + CLIPBOARD + b"1t", b"1t"),
    (b"\x1b[2\b1t", b"\b"),
    (b"\xc2" + CLIPBOARD + b"\x9b21t", b"\xc2"),
    (b"\xc2\x9b1m", b"\x1b[1m"),
    (b"\x1b]2;a\xe2\x9c\x9d52;c;eA==\a", b"\x1b]2;a52;c;eA==\a"),
    (b"\xf0\x9f\x98 cut", b"\xf0 cut"),
]
CASES = [*((sent, b"") for sent in REMOVED), *((sent, sent) for sent in KEPT), *CHANGED]
SENT = b"|".join(sent for sent, _ in CASES) + b"|\x1b]52;c;unterminated"


def shown(box, *argv):
    with Terminal(box, argv) as terminal:
        assert terminal.wait() == 0
        return terminal.output


@pytest.mark.parametrize("options", [[], ["-t"]])
def test_a_terminal_gets_only_the_harmless_sequences(box, options):
    box.write("sent", SENT)
    output = shown(box, "sbxctl", "run", "-q", *options, "cat", "sent")
    assert output.split(b"|") == [*(expected for _, expected in CASES), b""]


def test_a_pipe_gets_every_byte(box):
    box.write("sent", SENT)
    assert box.sbxctl("run", "cat", "sent", text=False).stdout == SENT


def test_it_does_not_matter_where_the_output_is_split(box):
    short = [(sent, expected) for sent, expected in CASES if len(sent) < 100]
    box.write("sent", b"".join(sent for sent, _ in short))
    drip = "import os, time\nfor byte in open('sent', 'rb').read(): os.write(1, bytes([byte])); time.sleep(0.0003)"
    assert shown(box, "sbxctl", "run", "-q", "python3", "-c", drip) == b"".join(expected for _, expected in short)


def test_two_streams_cannot_make_one_sequence(box):
    # By two names, the terminal does not look like one file, and the streams stay apart.
    box.write("job", r"printf '\033'; sleep 0.05; printf '[21t\302' >&2; sleep 0.05; printf '7\23321t'")
    assert shown(box, "sh", "-c", "sbxctl run -q sh job 2>/dev/tty") == b"[21t\x1b7"


def test_an_unterminated_sequence_hides_no_more_than_its_line(box):
    output = shown(box, "sbxctl", "run", "-c", r"printf '\e]52;c;lost\nnext\eP'")
    assert b"next" in output and b"no changes" in output and b"lost" not in output


@pytest.mark.parametrize("options", [[], ["--output"], ["--follow"]])
def test_show_spells_sequences_out(box, options):
    box.write("sent", CLIPBOARD + b"\x05\x9b21t\xc2\x9b21t")
    output = shown(box, "sbxctl", "show", "--color", "never", *options, box.run("cat sent; cat sent >&2")["run"])
    assert output.count(rb"\x1b]52") == 2 and not set(output) & set(b"\x1b\x05\x9b")


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux, as a real terminal with a clipboard")
def test_a_real_terminals_clipboard_stays_as_it_was(box):
    box.write("sent", CLIPBOARD + b"done")
    box.write(box.home / ".tmux.conf", "set -g set-clipboard on\n")
    tmux = f"tmux -S {box.scratch}/tmux"

    def clipboard_after(name, command):
        box.host(f"SHELL=/bin/sh {tmux} new-session -d -s {name} '{command}; sleep 60'")
        wait_for(lambda: "done" in box.host(f"{tmux} capture-pane -p -t {name}").stdout)
        return box.host(f"{tmux} show-buffer", check=False).stdout

    try:
        assert clipboard_after("inside", "sbxctl run cat sent") == ""
        assert clipboard_after("outside", "cat sent") == "stolen"
    finally:
        box.host(f"{tmux} kill-server", check=False)
