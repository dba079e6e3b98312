"""Drives the real binaries as real users. Nothing here needs pytest, so the soak and guest runs use it too."""

from .box import Box
from .caller import Caller
from .connection import Connection, RpcError
from .daemon import Daemon
from .observe import snapshot, wait_for
from .site import BUILD_DIR, REPO, SETTINGS, Site

__all__ = [
    "BUILD_DIR",
    "REPO",
    "SETTINGS",
    "Box",
    "Caller",
    "Connection",
    "Daemon",
    "RpcError",
    "Site",
    "snapshot",
    "wait_for",
]
