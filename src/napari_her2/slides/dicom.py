"""DICOM slides. OpenSlide reads those of one plane in colour, and pydicom the focal planes and dyes that it cannot."""

import hashlib
import math
import mmap
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from napari_her2.errors import SlideError
from napari_her2.geometry.frames import Box, Grid
from napari_her2.slides.arrays import slide_from_arrays
from napari_her2.slides.calibration import stated_mpp
from napari_her2.slides.colour import from_ycc, white
from napari_her2.slides.identity import own_files
from napari_her2.slides.level import Level, level_grid
from napari_her2.slides.limits import check_size
from napari_her2.slides.mosaic import AXES, Mosaic, Piece
from napari_her2.slides.slide import Slide
from napari_her2.slides.vendors import open_vendor_slide

_WHOLE_SLIDE = "1.2.840.10008.5.1.4.1.1.77.1.6"
_PER_FRAME_GROUPS = 0x5200_9230
_MANY_FRAMES = 2_000  # pydicom takes a second to read the places of so many
_FRAME_PLACE = re.compile(rb"\x48\0\x1e\x02SL\x04\0.{4}\x48\0\x1f\x02SL\x04\0.{4}", re.DOTALL)  # its column and row
_OPENSLIDES_MODELS = {
    "JPEG Baseline": ("RGB", "YBR_FULL_422"),
    "JPEG 2000": ("RGB", "YBR_ICT"),
    "Explicit VR Little": ("RGB",),
}
_CODECS = {"JPEG 2000": "jpeg2k", "JPEG-LS": "jpegls", "JPEG XL": "jpegxl", "JPEG": "jpeg8"}


def is_dicom(path: Path) -> bool:
    """Whether a file is DICOM of any kind."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"
    return False


class _Instance:
    """One file: all or part of one level."""

    def __init__(self, path: Path) -> None:
        from pydicom.filereader import read_partial

        with path.open("rb") as file:
            self.header: Any = read_partial(file, lambda tag, *_: tag >= _PER_FRAME_GROUPS)
        self.path, self._lock = path, threading.Lock()
        self._shared = (self.header.get("SharedFunctionalGroupsSequence") or [{}])[0]
        spacing = _item(self._shared, "PixelMeasuresSequence").get("PixelSpacing")
        self.mpp = stated_mpp(spacing[1], spacing[0], "mm") if spacing else None
        self.spacing = float(spacing[1]) if spacing else 0.0

    @property
    def size(self) -> tuple[int, int]:
        return self.header.TotalPixelMatrixColumns, self.header.TotalPixelMatrixRows

    @property
    def tiles(self) -> list[Box]:
        return list(Box(0, 0, *self.size).tiles(self.header.Columns, self.header.Rows))

    @property
    def is_plain(self) -> bool:
        """Whether it holds one plane of colour, in a form that OpenSlide reads."""
        header = self.header
        frames = int(header.get("ConcatenationFrameOffsetNumber") or 0) + int(header.get("NumberOfFrames") or 1)
        counts = (header.get(name) or 1 for name in ("TotalPixelMatrixFocalPlanes", "NumberOfOpticalPaths"))
        once = frames <= math.ceil(self.size[0] / header.Columns) * math.ceil(self.size[1] / header.Rows)
        syntax = header.file_meta.TransferSyntaxUID.name
        models = [own for codec, own in _OPENSLIDES_MODELS.items() if syntax.startswith(codec)]
        colour = any(header.PhotometricInterpretation in own for own in models) and header.BitsAllocated == 8
        if not (max(counts) == 1 and once and colour):
            return False
        full = header.get("DimensionOrganizationType") == "TILED_FULL"
        return full or (frames > _MANY_FRAMES and self._has_each_place_once())

    def _has_each_place_once(self) -> bool:
        """A sparse file need not state its planes, and searching for its frames' places is quicker than parsing."""
        frames = int(self.header.NumberOfFrames)
        with self.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return len({found[0] for found in islice(_FRAME_PLACE.finditer(content), frames)}) == frames

    def frames(self) -> Iterator[tuple[str, float, Box, int]]:
        """Each frame's optical path, its depth, its place and its index."""
        header, tiles = self._whole[0], self.tiles
        paths = [path.OpticalPathIdentifier for path in header.get("OpticalPathSequence") or ()]
        depth = float(_item(header, "TotalPixelMatrixOriginSequence").get("ZOffsetInSlideCoordinateSystem") or 0)
        first, planes = (
            header.get("ConcatenationFrameOffsetNumber") or 0,
            header.get("TotalPixelMatrixFocalPlanes") or 1,
        )
        groups = None if header.get("DimensionOrganizationType") == "TILED_FULL" else header.get(_PER_FRAME_GROUPS)
        for index in range(int(header.get("NumberOfFrames") or 1)):
            (number, plane), tile = divmod((first + index) // len(tiles), planes), tiles[(first + index) % len(tiles)]
            path, z = paths[number] if number < len(paths) else str(number + 1), depth
            if groups and (place := _item(groups[index], "PlanePositionSlideSequence")):
                x, y = place.ColumnPositionInTotalImagePixelMatrix - 1, place.RowPositionInTotalImagePixelMatrix - 1
                tile, z = tiles[0].moved(x, y), float(place.get("ZOffsetInSlideCoordinateSystem") or 0)
                named = [_item(each, "OpticalPathIdentificationSequence") for each in (groups[index], self._shared)]
                path = next((each.OpticalPathIdentifier for each in named if each), paths[0] if paths else "1")
            yield path, z + plane * 1e-6, tile, index

    def decode(self, index: int) -> NDArray[Any]:
        """A frame's pixels (y, x, samples), in RGB if it has three."""
        from pydicom.encaps import get_frame

        header, (_, start, fragments) = self.header, self._whole
        shape, syntax = (header.Rows, header.Columns, header.SamplesPerPixel), header.file_meta.TransferSyntaxUID
        model, codec = header.PhotometricInterpretation, next((c for n, c in _CODECS.items() if n in syntax.name), None)
        with self.path.open("rb") as file:
            file.seek(start)
            if codec is None:
                count = math.prod(shape)
                pixels = np.fromfile(file, self.dtype, count, offset=index * count * self.dtype.itemsize)
                pixels = (
                    np.moveaxis(pixels.reshape(-1, *shape[:2]), 0, 2) if header.get("PlanarConfiguration") else pixels
                )
            else:
                data = get_frame(file, index, number_of_frames=header.NumberOfFrames, extended_offsets=fragments)
                if codec == "jpeg8" and b"\xff\xd9" not in data[-64:]:
                    raise SlideError("A JPEG frame has no end.")
                as_stored = {"colorspace": "RGB", "outcolorspace": "RGB"} if (codec, model) == ("jpeg8", "RGB") else {}
                pixels = getattr(imagecodecs, f"{codec}_decode")(data, **as_stored)
        pixels = pixels.reshape(shape)
        return from_ycc(pixels) if model == "YBR_FULL" and codec != "jpeg8" else pixels

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"<{'ui'[self.header.get('PixelRepresentation') or 0]}{self.header.BitsAllocated // 8}")

    @cached_property
    def _whole(self) -> tuple[Any, int, tuple[list[int], list[int]] | None]:
        """All but the pixels; where those begin; and the offsets and lengths of the frames, if each is one fragment."""
        from pydicom import dcmread
        from pydicom.encaps import parse_basic_offsets, parse_fragments

        with self._lock, self.path.open("rb") as file:
            whole, syntax = dcmread(file, stop_before_pixels=True), self.header.file_meta.TransferSyntaxUID
            start = file.seek(8 if syntax.is_implicit_VR else 12, 1)
            if not syntax.is_encapsulated:
                frame_bytes = whole.Rows * whole.Columns * whole.SamplesPerPixel * self.dtype.itemsize
                first, count, places = start, (file.seek(0, 2) - start) // frame_bytes, list[int]()
            elif any(name in syntax.name for name in _CODECS):
                parse_basic_offsets(file)
                first, (count, places) = file.tell(), parse_fragments(file)
            else:
                raise SlideError(f"{self.path.name} uses a compression that cannot be read ({syntax.name}).")
        if count < whole.NumberOfFrames:
            raise SlideError(f"{self.path.name} is cut short: part of its pixels is missing, so copy it again.")
        lengths = (np.diff([*places, self.path.stat().st_size - 8]) - 8).tolist()
        return whole, start, ([place - first for place in places], lengths) if count == whole.NumberOfFrames else None


def _item(holder: Any, sequence: str) -> Any:
    return (holder.get(sequence) or [{}])[0]


def open_dicom(path: Path, files: ExitStack) -> Slide:
    """Open the slide of a folder, or the one that a file belongs to. Labels and previews are never taken for it."""
    uid, instances = _series(path)
    levels = defaultdict[tuple[tuple[int, int], float], list[_Instance]](list)
    for instance in sorted(
        instances, key=lambda each: (-each.size[0], each.spacing, each.header.get("InstanceNumber") or 0)
    ):
        levels[instance.size, instance.spacing].append(instance)
    (base, spacing), first = next(iter(levels)), next(iter(levels.values()))[0]
    check_size(path.name, *base)
    grids = [_grid(base, size, own / spacing if spacing else 0) for size, own in levels]
    if all(instance.is_plain for instance in instances) and len({each.size for each in instances}) == len(instances):
        slide = open_vendor_slide(first.path, files)
        by_size = {grid.box: grid for grid in grids}
        stored = (Level(by_size.get(s.grid.box, s.grid), s.decode, s.background, s.tile) for s in slide.stored)
        slide = replace(slide, stored=tuple(stored))
    else:
        slide = _in_depth(first, list(levels.values()), [grid.step for grid in grids])
    # Any of the files opens all of the slide, so none of them identifies it. This is OpenSlide's hash.
    series = hashlib.sha256(f"{uid}\0".encode()).hexdigest()
    return replace(slide, paths=(path,), content=tuple(each.path for each in instances), series=series)


def _series(path: Path) -> tuple[str, list[_Instance]]:
    found: dict[Path, _Instance] = {}
    for file in filter(is_dicom, {*own_files((path if path.is_dir() else path.parent).iterdir()), path}):
        with suppress(Exception):  # pydicom fails in every way on a damaged file, which may be another slide's
            if (instance := _Instance(file)).header.SOPClassUID == _WHOLE_SLIDE and instance.header.SeriesInstanceUID:
                found[file] = instance
    uids = {each.header.SeriesInstanceUID for file, each in found.items() if path.is_dir() or file == path}
    if not uids:
        raise SlideError(f"{path.name} is DICOM but not a whole-slide image, or it is damaged.")
    if len(uids) > 1:
        raise SlideError(f"The folder {path.name} holds several DICOM slides: open a file of the one you want.")
    own = [found[file] for file in sorted(found) if found[file].header.SeriesInstanceUID in uids]
    if not (scans := {each.header.SOPInstanceUID: each for each in own if "VOLUME" in each.header.ImageType}):
        raise SlideError(
            f"{path.name} holds only a label or a preview: the slide's other DICOM files must lie with it."
        )
    return uids.pop(), list(scans.values())


def _grid(base: tuple[int, int], size: tuple[int, int], ratio: float) -> Grid:
    """Levels may be padded to whole tiles, and then only the ratio of their pixel spacings gives the step."""
    step = round(ratio)
    covers = step > 1 and all(side * step > full - step for full, side in zip(base, size, strict=True))
    return Grid(step, *size) if covers and abs(ratio / step - 1) < 0.01 else level_grid(base, size)


def _in_depth(first: _Instance, levels: list[list[_Instance]], steps: list[float]) -> Slide:
    """Frames at one place are its planes, in the order of their depth. In grey, each optical path is a channel."""
    colour, dtype = first.header.SamplesPerPixel == 3, first.dtype
    frames = [
        sorted(((*frame, each) for each in level for frame in each.frames()), key=lambda frame: frame[:2])
        for level in levels
    ]
    paths = [""] if colour else list(dict.fromkeys(path for path, *_ in frames[0]))
    mosaics = {}
    for level, listed, step in zip(levels, frames, steps, strict=True):
        seen, pieces = Counter[tuple[int, Box]](), []
        for path, _, box, index, instance in listed:
            channel = 0 if colour else paths.index(path)
            pieces.append(Piece(seen[channel, box], channel, box, (instance, index)))
            seen[channel, box] += 1
        if step == 1:
            planes = max(seen.values())
        if max(seen.values()) == 1:  # an overview may have one plane for all
            pieces = [piece._replace(plane=plane) for piece in pieces for plane in range(planes)]
        if max(seen.values()) in (1, planes) and len({channel for channel, _ in seen}) == len(paths):
            shape = (planes, *level[0].size[::-1], 3 if colour else len(paths))
            mosaics[step] = Mosaic(
                shape, np.array(white(dtype) * colour, dtype), pieces, lambda key: key[0].decode(key[1])
            )
    optics = {
        path.OpticalPathIdentifier: path for each in levels[0] for path in each.header.get("OpticalPathSequence") or ()
    }
    names = [] if colour else [optics.get(path, {}).get("OpticalPathDescription") or path for path in paths]
    slide = slide_from_arrays(
        first.path, "DICOM", list(mosaics.values()), AXES, first.mpp, names, list(mosaics), colour
    )
    return replace(slide, icc_profile=_item(first.header, "OpticalPathSequence").get("ICCProfile"))
