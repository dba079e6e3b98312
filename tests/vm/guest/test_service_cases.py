"""Cases of tests/cases through the system service, under its hardening and on this kernel."""

import pytest

from e2e.test_cases import CASES, check_case

# One of each kind: emulation makes a case take seconds, and the host runs them all.
KINDS = {
    "caches-and-temporaries",
    "fifo-in-source",
    "file-and-directory-swap",
    "git-move-and-commit",
    "incremental-build",
    "links",
    "masked-file-survives",
    "nested-repository",
    "odd-names",
    "permissions",
    "python-workers",
    "recreate-directory",
    "rename-directory",
    "same-size-same-time",
    "virtual-environment",
}


@pytest.mark.parametrize("case", [case for case in CASES if case.stem in KINDS], ids=lambda case: case.stem)
def test_work_ends_as_it_does_without_a_sandbox(service_box, case):
    check_case(service_box(), case)
