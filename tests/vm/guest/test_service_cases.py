"""The cases of tests/cases through the system service, under its hardening and on this kernel."""

import pytest

from e2e.test_cases import CASES, check_case


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_work_ends_as_it_does_without_a_sandbox(service_box, case):
    check_case(service_box(), case)
