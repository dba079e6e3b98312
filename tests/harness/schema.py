"""Holds what the daemon sends to schema/openrpc.json. A method's validator is compiled on first use."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fastjsonschema

DOCUMENT = Path(__file__).resolve().parents[2] / "schema" / "openrpc.json"


@functools.cache
def _validator(method: str) -> Callable[[Any], Any]:
    document = json.loads(DOCUMENT.read_bytes())
    results = {entry["name"]: entry.get("result") for entry in document["methods"]}
    result = results.get(method)
    assert result, f"the daemon answered {method}, which {DOCUMENT.name} does not describe"
    if "$ref" in result:
        result = document["components"]["contentDescriptors"][result["$ref"].rpartition("/")[2]]
    schema = {"allOf": [result["schema"]], "components": document.get("components", {})}
    validate: Callable[[Any], Any] = fastjsonschema.compile(schema, use_default=False)
    return validate


def check_result(method: str, result: Any) -> None:
    try:
        _validator(method)(result)
    except fastjsonschema.JsonSchemaValueException as error:
        raise AssertionError(
            f"the result of {method} breaks the schema: {error.message}: {error.value!r:.500}"
        ) from None
