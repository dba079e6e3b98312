"""`async with` for handles, and the set of handles that end with their owner."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Coroutine, Generator
from contextlib import AsyncExitStack
from typing import Any, Generic, Self, TypeVar


class Handle(ABC):
    """Something to close. Closing it closes what was opened through it, newest first."""

    def __init__(self, owner: Handle | None) -> None:
        self._owner = owner
        self._children: dict[Handle, None] = {}
        self._closed = False
        if owner:
            owner._children[self] = None

    @abstractmethod
    async def _end(self, failed: bool) -> None:
        """Releases the handle's own resource. `failed` tells that an exception is leaving its block."""

    def _disown(self) -> None:
        if self._owner:
            self._owner._children.pop(self, None)

    async def _close(self, failed: bool) -> None:
        if self._closed:
            return
        self._closed = True
        self._disown()
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._end, failed)
            for child in list(self._children):
                stack.push_async_callback(child._close, failed)

    async def close(self) -> None:
        """Does what leaving a `with` block does. A second call does nothing."""
        await self._close(failed=False)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, exception: type[BaseException] | None, *_: object) -> None:
        await self._close(failed=exception is not None)


H = TypeVar("H", bound=Handle)


class Opening(Generic[H]):
    """A handle on its way: `await` it, or enter it with `async with`."""

    def __init__(self, opening: Coroutine[Any, Any, H]) -> None:
        self._opening = opening

    def __await__(self) -> Generator[Any, None, H]:
        return self._opening.__await__()

    async def __aenter__(self) -> H:
        self._handle = await self._opening
        return self._handle

    async def __aexit__(self, exception: type[BaseException] | None, *_: object) -> None:
        await self._handle.__aexit__(exception)
