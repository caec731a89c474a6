"""The columns that hold JSON and geometry. What no version could have written raises a ValueError."""

import json
from typing import Any

import numpy as np
import shapely

from napari_her2.geometry.regions import within_reach

_TYPES: dict[str, Any] = {
    **dict.fromkeys(["model", "model_checksum", "kit", "reason", "node", "observer"], str | None),
    **dict.fromkeys(["tissue_mm2", "nucleus_px"], float | int | None),
    "sentinel": bool | int,
    "score": float | int | str | None,
}
"""Of the values that go into a result unchanged. A wrong one of any other fails as the result is derived."""
_LARGEST = 1e15


def facts(text: str) -> dict[str, Any]:
    """A run's settings or outcome, or an edit's details."""
    values: dict[str, Any] = json.loads(
        text, parse_float=number, parse_int=lambda n: int(number(n)), parse_constant=number
    )
    for name, value in values.items():
        if not isinstance(value, _TYPES.get(name, object)):
            raise ValueError(f"'{name}' is {value!r}")
    return values


def number(value: str | float) -> float:
    if not abs(result := float(value)) < _LARGEST:
        raise ValueError(f"{value} is out of range")
    return result


def geometry(wkb: bytes | list[bytes] | None) -> Any:
    with np.errstate(invalid="ignore"):
        return within_reach(shapely.from_wkb(wkb))
