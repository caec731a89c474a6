"""The columns that hold JSON and geometry, as typed values. What no version could have written raises a ValueError."""

import json
from typing import Annotated, Any, Self

import numpy as np
import shapely
from pydantic import BaseModel, ConfigDict, Field

from napari_her2.geometry.regions import within_reach

LARGEST = 10**15
"""No stored number comes near this, and arithmetic on anything smaller cannot overflow."""
Number = Annotated[float, Field(gt=-LARGEST, lt=LARGEST)]
Whole = Annotated[int, Field(ge=0, lt=LARGEST)]


class Stored(BaseModel):
    """A JSON object in the case: a run's settings or outcome, or an edit's details."""

    model_config = ConfigDict(frozen=True, populate_by_name=True, defer_build=True, protected_namespaces=())

    @classmethod
    def read(cls, text: str) -> Self:
        """Parse and check the text of a column."""
        return cls.model_validate(json.loads(text))

    def text(self) -> str:
        """The text for a column. pydantic's own JSON would refuse a file's name that is not Unicode."""
        return json.dumps(self.model_dump(by_alias=True))


def geometry(wkb: bytes | list[bytes] | None) -> Any:
    """Parse and check one column of WKB, or many."""
    with np.errstate(invalid="ignore"):
        return within_reach(shapely.from_wkb(wkb))
