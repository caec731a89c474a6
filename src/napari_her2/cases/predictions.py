"""A model's probabilities for one slide, as OME-Zarr."""

from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import ZstdCodec

from napari_her2.cases.database import Database
from napari_her2.geometry.frames import Box, Grid
from napari_her2.slides.level import Level

CHUNK = 512
NOT_COMPUTED = 0
"""Also what a missing or damaged chunk reads as. Values 1 to 255 stand for probabilities 0 to 1."""
_STEPS = 254


def encode(probabilities: NDArray[np.float32]) -> NDArray[np.uint8]:
    return (probabilities * _STEPS + 1.5).astype(np.uint8)


def decode(values: NDArray[np.uint8]) -> NDArray[np.float32]:
    return np.asarray((np.maximum(values, 1) - 1) / np.float32(_STEPS), np.float32)


class Prediction:
    """Chunks are written whole and in one step, and only where there was none that is complete."""

    def __init__(self, database: Database, name: str, grid: Grid, mpp: float) -> None:
        self._database = database
        self.grid = grid
        path = database.folder / "predictions" / f"{name}.zarr"
        with database.writing():  # keeps a second program from creating it at the same moment
            try:
                self._array = zarr.open_array(path / "0", mode="r+")
            except (FileNotFoundError, ValueError):
                group = zarr.create_group(path, overwrite=True, attributes=_ome_metadata(mpp * grid.step))
                self._array = group.create_array(
                    "0",
                    shape=grid.box.shape,
                    dtype=np.uint8,
                    chunks=(CHUNK, CHUNK),
                    compressors=ZstdCodec(level=1, checksum=True),
                    fill_value=NOT_COMPUTED,
                    dimension_names=("y", "x"),
                )
        self._chunks = path / "0" / "c"

    def has_chunk(self, chunk: Box) -> bool:
        return (self._chunks / str(chunk.top // CHUNK) / str(chunk.left // CHUNK)).exists()

    def write(self, box: Box, values: NDArray[np.uint8]) -> None:
        with self._database.explained():
            self._array[box.slices] = values

    def snapshot(self) -> Level:
        """A cached reader; it does not see later writes."""
        background = np.array([NOT_COMPUTED], np.uint8)
        return Level(
            self.grid, lambda _, box: np.asarray(self._array[box.slices])[..., None], background, (CHUNK, CHUNK)
        )


def _ome_metadata(mpp: float) -> dict[str, Any]:
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    dataset = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [mpp, mpp]}]}
    return {"ome": {"version": "0.5", "multiscales": [{"name": "probability", "axes": axes, "datasets": [dataset]}]}}
