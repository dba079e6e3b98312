"""Inspect AI's own conformance suite for sandboxes."""

import pytest
from inspect_ai.util import SandboxUserUnsupportedError
from inspect_ai.util._sandbox.self_check import *  # noqa: F403
from sandboxd.adapters.inspect_ai import SandboxdEnvironment

NEED_A_SECOND_USER = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}


@pytest.fixture
async def sandbox_env(request, box):
    if request.node.originalname in NEED_A_SECOND_USER:
        reason = "it adds an account and acts as it, and a sandbox has one user: its caller"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=(AssertionError, SandboxUserUnsupportedError)))
    environments = await SandboxdEnvironment.sample_init("self_check", None, {})
    yield environments["default"]
    await SandboxdEnvironment.sample_cleanup("self_check", None, environments, False)
