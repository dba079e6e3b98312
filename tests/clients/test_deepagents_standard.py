"""The sandbox suite of langchain-tests."""

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests
from sandboxd import Client
from sandboxd.adapters.deepagents import SandboxdBackend


class TestSandboxdBackend(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, class_box):
        with Client() as client, client.workspace(class_box.source, on_exit="discard") as workspace:
            yield SandboxdBackend(workspace)
