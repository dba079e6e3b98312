"""The protocol's rule for bytes: a field `x` that is not UTF-8 travels as `x_base64`.

Paths, arguments and variables are `str` with surrogate escapes, as everywhere in `os`.
"""

from __future__ import annotations

import os
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

Json = dict[str, Any]
StrPath = str | os.PathLike[str]

#: The most bytes of content in one request or reply.
CHUNK_BYTES = 4 << 20


def to_bytes(data: str | bytes) -> bytes:
    return data.encode("utf-8", "surrogateescape") if isinstance(data, str) else data


def chunks(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each piece with its offset. Empty data is one empty piece."""
    for offset in range(0, max(len(data), 1), CHUNK_BYTES):
        yield offset, data[offset : offset + CHUNK_BYTES]


def _base64(data: str | bytes) -> str:
    return b64encode(to_bytes(data)).decode("ascii")


def _is_utf8(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def put_bytes(key: str, data: bytes) -> Json:
    return {f"{key}_base64": _base64(data)}


def put_path(key: str, path: StrPath | None) -> Json:
    if path is None:
        return {}
    text = os.fspath(path)
    return {key: text} if _is_utf8(text) else put_bytes(key, to_bytes(text))


def put_paths(key: str, paths: StrPath | Iterable[StrPath] | None) -> Json:
    if paths is None:
        return {}
    texts = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    return {key: texts} if all(map(_is_utf8, texts)) else {f"{key}_base64": [_base64(text) for text in texts]}


def put_env(key: str, env: Mapping[str, str]) -> Json:
    params: Json = {}
    for name, value in env.items():
        if _is_utf8(value):
            params.setdefault(key, {})[name] = value
        else:
            params.setdefault(f"{key}_base64", {})[name] = _base64(value)
    return params


def put_seconds(key: str, seconds: float | None) -> Json:
    """A duration in milliseconds. A tiny one does not round to 0, which means no limit."""
    if seconds is None:
        return {}
    return {key: 1 if 0 < seconds < 0.001 else round(seconds * 1000)}


def get_bytes(result: Json, key: str) -> bytes:
    exact = result.get(f"{key}_base64")
    return to_bytes(result.get(key) or "") if exact is None else b64decode(exact)


def get_path(result: Json, key: str) -> str:
    return get_bytes(result, key).decode("utf-8", "surrogateescape")


def get_paths(result: Json, key: str) -> list[str]:
    exact = result.get(f"{key}_base64")
    if exact is None:
        return list(result.get(key) or ())
    return [b64decode(path).decode("utf-8", "surrogateescape") for path in exact]
