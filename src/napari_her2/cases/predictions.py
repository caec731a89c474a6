"""A model's probabilities for one slide, as OME-Zarr. zarr is imported on first use, so the panel appears sooner."""

import hashlib
import shutil
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from napari_her2 import __version__
from napari_her2.cases.database import PREDICTIONS, Database
from napari_her2.cases.runs import RunSettings, list_runs
from napari_her2.cases.slides import SUPERSEDED, slide_record
from napari_her2.errors import MALFORMED
from napari_her2.geometry.frames import Box, Grid
from napari_her2.slides.level import Level
from napari_her2.slides.slide import Slide

CHUNK = 512
NOT_COMPUTED = 0
"""Also what a missing or damaged chunk reads as. Values 1 to 255 stand for probabilities 0 to 1."""
_STEPS = 254


def encode(probabilities: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Probabilities as they are stored."""
    return (probabilities * _STEPS + 1.5).astype(np.uint8)


def decode(values: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Stored values as probabilities. What was not computed reads as 0."""
    return np.asarray((np.maximum(values, 1) - 1) / np.float32(_STEPS), np.float32)


def prediction_name(slide: Slide, model_checksum: str) -> str:
    """The name of the store for all that a prediction depends on."""
    # The identity samples a file, so its time of change guards against an edit between the samples.
    changed = [path.stat().st_mtime_ns for path in slide.content or slide.paths]
    inputs = (slide.identity, changed, slide.mpp, model_checksum, __version__)
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


class Prediction:
    """One plane (y, x), or several `classes` (c, y, x).

    Chunks are written whole and in one step, and only where there was none that is complete.
    """

    def __init__(
        self, database: Database, name: str, grid: Grid, mpp: float, classes: int = 0, chunk: int = CHUNK
    ) -> None:
        import zarr

        self._database, self._name, self._classes, self._chunk = database, name, classes, chunk
        self.grid = grid
        path, planes = store_path(database, name), (classes,) if classes else ()
        with database.writing():  # keeps a second program from creating it at the same moment
            try:
                self._array = _open(path, "r+", grid, classes, chunk)
            except (FileNotFoundError, *MALFORMED):
                zarr.create_group(path, overwrite=True, attributes=_ome_metadata(mpp * grid.step, len(planes)))
                # Made through its group, the array would need hard links, which many shares and removable disks lack.
                self._array = _create(path / "0", grid, classes, chunk)
        self._chunks = path.joinpath("0", "c", *"0" * len(planes))

    def has_chunk(self, chunk: Box) -> bool:
        """Whether a chunk has been written, without reading it."""
        return (self._chunks / str(chunk.top // self._chunk) / str(chunk.left // self._chunk)).exists()

    def write(self, box: Box, values: NDArray[np.uint8]) -> None:
        """Store the values of a whole chunk."""
        with self._database.explained():
            self._array[..., *box.slices] = values

    def snapshot(self) -> Level:
        """A reader of the store as it is now."""
        return self.stored(self._database, self._name, self.grid, self._classes, self._chunk)

    @staticmethod
    def stored(database: Database, name: str, grid: Grid, classes: int = 0, chunk: int = CHUNK) -> Level:
        """A cached reader, channels last, that writes nothing and does not see later writes."""
        array = cache(lambda: _open(store_path(database, name), "r", grid, classes, chunk))

        def read(_: int, box: Box) -> NDArray[Any]:
            return np.moveaxis(np.asarray(array()[..., *box.slices]).reshape(-1, *box.shape), 0, 2)

        return Level(grid, read, np.full(classes or 1, NOT_COMPUTED, np.uint8), (chunk, chunk))


def store_path(database: Database, name: str) -> Path:
    """Where the store of this name lies in a case."""
    return database.folder / PREDICTIONS / Path(f"{name}.zarr").name


def _open(path: Path, mode: Literal["r", "r+"], grid: Grid, classes: int, chunk: int) -> Any:
    """Chunks have checksums and the description has none, so it is compared with what it should be."""
    import zarr

    array = zarr.open_array(path / "0", mode=mode)
    found, meant = (
        (each.shape, each.chunks, each.dtype, each.fill_value, each.compressors, each.metadata.encode_chunk_key((0,)))
        for each in (array, _create({}, grid, classes, chunk))
    )
    if found != meant:
        raise ValueError(f"{path.name} is damaged")
    return array


def _create(store: Path | dict[str, Any], grid: Grid, classes: int, chunk: int) -> Any:
    import zarr.codecs

    planes = (classes,) if classes else ()
    return zarr.create_array(
        store,
        shape=(*planes, *grid.box.shape),
        dtype=np.uint8,
        chunks=(*planes, chunk, chunk),
        compressors=zarr.codecs.ZstdCodec(level=1, checksum=True),
        fill_value=NOT_COMPUTED,
        dimension_names=("c", "y", "x")[-2 - len(planes) :],
    )


def _ome_metadata(mpp: float, channel_axes: int) -> dict[str, Any]:
    axes = [{"name": "c", "type": "channel"}] * channel_axes
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    dataset = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1] * channel_axes + [mpp, mpp]}]}
    return {"ome": {"version": "0.5", "multiscales": [{"name": "probability", "axes": axes, "datasets": [dataset]}]}}


def remove_superseded_predictions(database: Database) -> None:
    """Keep those of the runs that stand and of every later one, which may be resumed.

    Only a store that some run names is removed, so one that another program is still bringing in is safe.
    """
    with database.reading() as connection:
        stores = {RunSettings.read(row[0]).prediction for row in connection.execute("SELECT settings FROM runs")}
        query = "SELECT DISTINCT slide_id, runs.assay FROM runs JOIN slides ON slides.id = slide_id WHERE removed != ?"
        analysed = connection.execute(query, [SUPERSEDED]).fetchall()
    for slide_id, assay in analysed:
        slide = slide_record(database, slide_id)
        runs = list_runs(database, slide, assay)
        oldest = min((run.id for run in runs.standing(slide.mpp)), default=0)
        every = {run.id: run.settings for run in runs.finished} | runs.unfinished
        stores -= {settings.prediction for run_id, settings in every.items() if run_id >= oldest}
    for name in filter(None, stores):
        shutil.rmtree(store_path(database, name), ignore_errors=True)
