"""The sync API: the asyncio API's own coroutines, run over blocking connections. There is no logic here."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable
from typing import Concatenate, Generic, ParamSpec, Self, TypeVar

from ._client import AsyncClient
from ._connection import BlockingConnection
from ._lifetime import Handle
from ._process import AsyncProcess
from ._results import Output
from ._shell import AsyncShell
from ._wire import StrPath
from ._workspace import AsyncWorkspace

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")
H = TypeVar("H", bound=Handle)


def _complete(awaitable: Awaitable[T]) -> T:
    try:
        awaitable.__await__().send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("a coroutine was suspended over a blocking connection")


class _Blocking(Generic[H]):
    def __init__(self, inner: H) -> None:
        self._inner = inner

    def close(self) -> None:
        """Does what leaving a `with` block does. A second call does nothing."""
        _complete(self._inner.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception: type[BaseException] | None, *_: object) -> None:
        _complete(self._inner.__aexit__(exception))


def _opening(
    method: Callable[Concatenate[H, P], Awaitable[T]], wrap: Callable[[T], R]
) -> Callable[Concatenate[_Blocking[H], P], R]:
    def call(self: _Blocking[H], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return wrap(_complete(method(self._inner, *args, **kwargs)))

    functools.update_wrapper(call, method)
    return call


def _blocking(method: Callable[Concatenate[H, P], Awaitable[T]]) -> Callable[Concatenate[_Blocking[H], P], T]:
    return _opening(method, lambda result: result)


class Process(_Blocking[AsyncProcess]):
    """A live command. Iterating gives its output as it comes; one thread at a time may iterate or wait."""

    @property
    def id(self) -> str:
        return self._inner.id

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Output:
        try:
            return _complete(anext(self._inner))
        except StopAsyncIteration:
            raise StopIteration from None

    wait = _blocking(AsyncProcess.wait)
    wait_stopped = _blocking(AsyncProcess.wait_stopped)
    poll = _blocking(AsyncProcess.poll)
    write = _blocking(AsyncProcess.write)
    close_stdin = _blocking(AsyncProcess.close_stdin)
    signal = _blocking(AsyncProcess.signal)
    resize = _blocking(AsyncProcess.resize)
    cancel = _blocking(AsyncProcess.cancel)


class Shell(_Blocking[AsyncShell]):
    __doc__ = AsyncShell.__doc__

    @property
    def id(self) -> str:
        return self._inner.id

    run = _blocking(AsyncShell.run)
    start = _opening(AsyncShell.start, Process)


def _workspace(inner: AsyncWorkspace) -> Workspace:
    return Workspace(inner)


class Workspace(_Blocking[AsyncWorkspace]):
    __doc__ = AsyncWorkspace.__doc__

    @property
    def id(self) -> str:
        return self._inner.id

    @property
    def source(self) -> str:
        return self._inner.source

    @property
    def name(self) -> str | None:
        return self._inner.name

    run = _blocking(AsyncWorkspace.run)
    start = _opening(AsyncWorkspace.start, Process)
    shell = _opening(AsyncWorkspace.shell, Shell)
    explain = _blocking(AsyncWorkspace.explain)
    read_bytes = _blocking(AsyncWorkspace.read_bytes)
    read_text = _blocking(AsyncWorkspace.read_text)
    write_file = _blocking(AsyncWorkspace.write_file)
    list_dir = _blocking(AsyncWorkspace.list_dir)
    stat = _blocking(AsyncWorkspace.stat)
    remove = _blocking(AsyncWorkspace.remove)
    changes = _blocking(AsyncWorkspace.changes)
    diff = _blocking(AsyncWorkspace.diff)
    apply = _blocking(AsyncWorkspace.apply)
    resolve = _blocking(AsyncWorkspace.resolve)
    discard = _blocking(AsyncWorkspace.discard)
    undo = _blocking(AsyncWorkspace.undo)
    redo = _blocking(AsyncWorkspace.redo)
    export = _blocking(AsyncWorkspace.export)
    history = _blocking(AsyncWorkspace.history)
    revert = _blocking(AsyncWorkspace.revert)
    checkpoint = _blocking(AsyncWorkspace.checkpoint)
    rollback = _blocking(AsyncWorkspace.rollback)
    fork = _opening(AsyncWorkspace.fork, _workspace)
    processes = _blocking(AsyncWorkspace.processes)
    stop = _blocking(AsyncWorkspace.stop)
    set_policy = _blocking(AsyncWorkspace.set_policy)
    reset_policy = _blocking(AsyncWorkspace.reset_policy)
    info = _blocking(AsyncWorkspace.info)


class _BlockingClient(AsyncClient):
    _connection_kind = BlockingConnection


class Client(_Blocking[AsyncClient]):
    __doc__ = AsyncClient.__doc__

    def __init__(self, socket: StrPath | None = None) -> None:
        super().__init__(_BlockingClient(socket))

    call = _blocking(AsyncClient.call)
    info = _blocking(AsyncClient.info)
    workspace = _opening(AsyncClient.workspace, Workspace)
    get_workspace = _opening(AsyncClient.get_workspace, Workspace)
    list_workspaces = _blocking(AsyncClient.list_workspaces)
    run = _blocking(AsyncClient.run)
    attach = _opening(AsyncClient.attach, Process)
    list_runs = _blocking(AsyncClient.list_runs)
    explain = _blocking(AsyncClient.explain)
    default_policy = _blocking(AsyncClient.default_policy)
    set_default_policy = _blocking(AsyncClient.set_default_policy)
