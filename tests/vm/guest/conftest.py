"""Fixtures for the guest, beside those of tests/conftest.py.
alice and bob are in the group sandboxd; outsider is not."""

import contextlib
import os

import pytest

from harness import Box
from harness.service import Service, account


@pytest.fixture(scope="session")
def system_service(site):
    if "SANDBOXD_GUEST" not in os.environ:
        pytest.skip("acts on the system service, so it runs only in the guest of ./dev vm")
    return Service(site)


@pytest.fixture
def service(daemons, system_service):
    if not system_service.running:
        system_service.start()
    daemons.append(system_service)
    return system_service


@pytest.fixture
def service_box(service):
    """Makes a box on the system service for an account of the guest."""
    with contextlib.ExitStack() as cleanup:
        yield lambda user="alice": cleanup.enter_context(contextlib.closing(Box(service, account(user))))
