"""The closing line of .ci/run, which must never hide a failure."""

import subprocess

import pytest

from harness import REPO


def stage(output, status):
    return f"{output}\nstage name ended with status {status} after 3 s\n"


@pytest.mark.parametrize(
    ("logs", "closing_line", "status"),
    [
        (
            [stage("Ok:  4  \nFail:  0\n7 passed, 2 skipped in 1.50s", 0), stage("", 0)],
            "12 passed, 0 failed, 2 skipped",
            0,
        ),
        ([stage("== 1 failed, 5 passed, 2 errors in 61.00s (0:01:01) ==", 1)], "5 passed, 3 failed", 1),
        ([stage("ℹ pass 3\nℹ fail 0\nlint: 2 passed, 0 failed\r", 0)], "5 passed, 0 failed", 0),
        ([stage("9 passed in 0.10s", 124)], "9 passed, 1 failed", 1),
        ([stage("", 0), "9 passed in 0.10s\n"], "1 passed, 1 failed", 1),
    ],
)
def test_totals_add_up(tmp_path, logs, closing_line, status):
    for number, text in enumerate(logs):
        (tmp_path / str(number)).write_text(text)
    totals = subprocess.run(["awk", "-f", REPO / ".ci/totals.awk", *sorted(tmp_path.iterdir())], capture_output=True)
    assert (totals.stdout.decode().splitlines()[-1], totals.returncode) == (closing_line, status)
