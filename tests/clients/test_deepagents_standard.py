"""The sandbox suite of langchain-tests. `run` runs it twice: on the pinned deepagents, and on the earlier release whose
contract the suite describes."""

import os
import shutil

import deepagents
import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests
from sandboxd import Client
from sandboxd.adapters.deepagents import SandboxdBackend

ABSOLUTE = "since deepagents 0.7 glob must give absolute paths, or deny rules would not match them"
OUTDATED = {
    "test_glob": ABSOLUTE,
    "test_glob_basic_pattern": ABSOLUTE,
    "test_glob_hidden_files_explicitly": ABSOLUTE,
    "test_glob_with_character_class": ABSOLUTE,
    "test_glob_with_question_mark": ABSOLUTE,
    "test_glob_with_directories": "since deepagents 0.7 glob must give only files",
    "test_write_existing_file_fails": "since deepagents 0.7 write must replace an existing file",
}


@pytest.fixture(autouse=True)
def expect_outdated_cases_to_fail(request):
    if (reason := OUTDATED.get(request.node.name)) and not deepagents.__version__.startswith("0.6."):
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))


class TestSandboxdBackend(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, class_box):
        # The suite runs `python`, which Debian calls python3.
        programs = class_box.home / ".local/bin"
        programs.mkdir(parents=True)
        (programs / "python").symlink_to(shutil.which("python3"))
        os.environ["PATH"] += f":{programs}"
        with Client() as client, client.workspace(class_box.source, on_exit="discard") as workspace:
            yield SandboxdBackend(workspace)
