"""OME-Zarr, versions 0.1 to 0.5."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_her2.errors import SlideError
from napari_her2.slides.arrays import slide_from_arrays
from napari_her2.slides.calibration import stated_mpp
from napari_her2.slides.identity import own_files
from napari_her2.slides.refusals import is_photograph, only_photographs
from napari_her2.slides.slide import Slide

_MARKERS = ("zarr.json", ".zgroup", ".zarray", ".zattrs")


def is_zarr(folder: Path) -> bool:
    """Whether a folder holds Zarr metadata."""
    return any((folder / name).is_file() for name in _MARKERS)


def open_ome_zarr(path: Path) -> Slide:
    """Open the first scan of an OME-Zarr folder."""
    # bioformats2raw puts each image of a file in a numbered group.
    numbered = list(itertools.takewhile(is_zarr, (path / str(number) for number in itertools.count())))
    images = [(folder, metadata) for folder in [path, *numbered] if "multiscales" in (metadata := _metadata(folder))]
    if not images:
        raise SlideError(f"{path.name} is a Zarr folder without an OME-Zarr image in it.")
    if not (scans := [image for image in images if not is_photograph(image[1]["multiscales"][0].get("name") or "")]):
        raise only_photographs(path)
    (folder, metadata), *scenes = scans
    multiscale = metadata["multiscales"][0]
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in multiscale.get("axes", "tczyx")]
    letters = "".join("C" if axis.get("type") == "channel" else axis["name"][0].upper() for axis in axes)
    x, y = letters.index("X"), letters.index("Y")
    datasets = multiscale["datasets"]
    arrays = [_open(folder / dataset["path"]) for dataset in datasets]
    scales = [_scale(dataset, len(axes)) for dataset in datasets]
    common = _scale(multiscale, len(axes))
    mpp = stated_mpp(scales[0][x] * common[x], scales[0][y] * common[y], axes[x].get("unit"))
    steps = [scale[x] / scales[0][x] for scale in scales]
    names = [channel.get("label", "") for channel in metadata.get("omero", {}).get("channels", [])]
    slide = slide_from_arrays(path, "OME-Zarr", arrays, letters, mpp, names, steps if len(set(steps)) > 1 else ())
    files = own_files((folder / datasets[-1]["path"]).rglob("*"))
    return replace(slide, content=tuple(files[:: len(files) // 64 + 1]), other_scenes=slide.other_scenes + len(scenes))


def _open(folder: Path) -> Any:
    import zarr  # slow to load, and other formats can show their first picture without it

    return zarr.open(folder, mode="r")


def _metadata(folder: Path) -> dict[str, Any]:
    attributes: dict[str, Any] = dict(_open(folder).attrs)
    return dict(attributes.get("ome", attributes))


def _scale(holder: dict[str, Any], axes: int) -> list[float]:
    scales = (step["scale"] for step in holder.get("coordinateTransformations", []) if step["type"] == "scale")
    return next(scales, [1.0] * axes)
