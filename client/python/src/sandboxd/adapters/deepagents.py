"""A sandbox backend for LangChain's deepagents.

create_deep_agent(model, backend=SandboxdBackend("my-project"))
"""

from __future__ import annotations

import os

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from .. import Client, Run, SandboxError, Workspace
from ._common import awaitable_view, error_text, join_lines, output_text

__all__ = ["SandboxdBackend"]

_FILE_ERRORS = {
    "not_found": "file_not_found",
    "permission_denied": "permission_denied",
    "policy_denied": "permission_denied",
    "is_directory": "is_directory",
    "invalid_path": "invalid_path",
}


def _file_error(error: SandboxError) -> str:
    return _FILE_ERRORS.get(error.kind or "", error.message)


def _is_valid(path: str) -> bool:
    """deepagents wants absolute paths."""
    return os.path.isabs(path) and "\0" not in path


def _response(run: Run) -> ExecuteResponse:
    return ExecuteResponse(
        output=join_lines(output_text(run, "stdout"), error_text(run)),
        exit_code=run.returncode,
        truncated=run.stdout_truncated or run.stderr_truncated,
    )


class SandboxdBackend(BaseSandbox):
    """Runs the agent's commands and file tools in a workspace, or in a directory's "default" workspace.

    `timeout` is the seconds that a command gets when the agent names none.
    """

    def __init__(self, workspace: str | os.PathLike[str] | Workspace, *, timeout: float = 600) -> None:
        self.workspace = workspace if isinstance(workspace, Workspace) else Client().workspace(workspace)
        self._timeout = timeout

    @property
    def id(self) -> str:
        return self.workspace.id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return _response(self.workspace.run(command, timeout=self._timeout if timeout is None else timeout))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        view = awaitable_view(self.workspace)
        return _response(await view.run(command, timeout=self._timeout if timeout is None else timeout))

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not _is_valid(path):
            return FileUploadResponse(path, error="invalid_path")
        try:
            self.workspace.write_file(path, content)
        except SandboxError as error:
            return FileUploadResponse(path, error=_file_error(error))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not _is_valid(path):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            return FileDownloadResponse(path, content=self.workspace.read_bytes(path))
        except SandboxError as error:
            return FileDownloadResponse(path, error=_file_error(error))
