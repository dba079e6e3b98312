"""The clients run inside pytest, so here the caller is always whoever runs the tests."""

import os
import tempfile
from unittest import mock

import pytest
import sandboxd

from harness import Box

OWN_SETTING = "root" if os.geteuid() == 0 else "rootless"

os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")


def open_box(daemon):
    """Gives a box, with this process's home, socket and temporary directory pointed at it."""
    box = Box(daemon, daemon.site.callers(OWN_SETTING)[1])
    with mock.patch.dict(os.environ, box.env), mock.patch.object(tempfile, "tempdir", str(box.scratch)):
        for name in [name for name in os.environ if name.startswith("XDG_")]:
            del os.environ[name]
        yield box
    box.close()


@pytest.fixture
def box(shared_daemon):
    yield from open_box(shared_daemon(OWN_SETTING))


@pytest.fixture(scope="class")
def class_box(shared_daemon):
    yield from open_box(shared_daemon(OWN_SETTING))


@pytest.fixture
def private_box(own_box):
    """Makes a box on a daemon of its own."""
    return lambda **options: own_box(OWN_SETTING, **options)


@pytest.fixture
def client(box):
    with sandboxd.Client() as client:
        yield client


@pytest.fixture
def workspace(client, box):
    return client.workspace(box.source)
