"""Zeiss CZI, bright-field or fluorescence. All its scenes lie on one canvas, as they do on the glass."""

import math
import sys
import threading
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from defusedxml import ElementTree
from numpy.typing import NDArray

from napari_her2.errors import SlideError
from napari_her2.geometry.frames import Box
from napari_her2.slides.arrays import slide_from_arrays
from napari_her2.slides.calibration import stated_mpp
from napari_her2.slides.colour import white
from napari_her2.slides.limits import check_size
from napari_her2.slides.mosaic import AXES, Mosaic, Piece
from napari_her2.slides.slide import Slide

CZI_MAGIC = b"ZISRAWFILE"
_RAW, _JPEG, _JPEG_XR, _ZSTD, _ZSTD_WITH_HEADER = 0, 1, 4, 5, 6
_PADDING_LEVEL = 3  # the brightest that black padding comes out of lossy compression


class _Block(NamedTuple):
    """One of the file's subblocks."""

    entry: Any
    scene: int
    plane: int
    channel: int
    other: tuple[int, ...]  # its place in time, and along any rarer dimension
    box: Box  # in level-0 pixels of the stage
    stored: tuple[int, int, int]  # its rows, columns and samples

    @property
    def step(self) -> int:
        return max(1, round(max(self.box.shape) / max(self.stored[:2])))


def open_czi(path: Path, files: ExitStack) -> Slide:
    """Open the first time point, with every channel and focal plane."""
    import czifile

    czi, lock = files.enter_context(czifile.CziFile(path)), threading.Lock()
    blocks = sorted(map(_block, czi.subblock_directory), key=lambda block: (block.scene, block.entry.mosaic_index or 0))
    if any(block.entry.file_part for block in blocks):
        raise SlideError(f"{path.name} is one of several files of a scan: save that from ZEN as a single file.")
    if codes := {block.entry.compression for block in blocks} - {_RAW, _JPEG, _JPEG_XR, _ZSTD, _ZSTD_WITH_HEADER}:
        raise SlideError(
            f"{path.name} uses a compression that cannot be read (CZI code {min(codes)}): save it again from ZEN."
        )
    blocks, others = _of_one_image(blocks)
    planes, channels = sorted({block.plane for block in blocks}), sorted({block.channel for block in blocks})
    # A colour camera gives each dye three samples, of which the brightest is its intensity.
    colour = len(channels) == 1 and blocks[0].stored[2] > 1
    dtype = np.result_type(*{np.dtype(block.entry.dtype).base for block in blocks})
    canvas = _around(blocks)
    check_size(path.name, *canvas.shape, piece_bytes=max(math.prod(block.stored) for block in blocks) * dtype.itemsize)

    def decode(block: _Block) -> NDArray[Any]:
        with lock:
            segment = block.entry.read_segment_data(czi) if sys.version_info >= (3, 12) else block.entry.data_segment()
            data = bytes(segment.data(raw=True))
        pixels = _pixels(data, block) if colour else _pixels(data, block).max(axis=2, keepdims=True)
        if block.step == 1:
            return pixels
        if not colour:
            return np.ma.masked_equal(pixels, 0)
        padding = (pixels <= _PADDING_LEVEL).all(axis=2) | (pixels == white(dtype)).all(axis=2)
        return np.ma.masked_array(pixels, np.broadcast_to(padding[..., None], pixels.shape))

    def mosaic(step: int, members: list[_Block]) -> Mosaic:
        pieces = []
        for block in members:
            x, y = (round((edge - start) / step) for edge, start in zip(block.box[:2], canvas[:2], strict=True))
            place = Box(x, y, x + block.stored[1], y + block.stored[0])
            pieces.append(Piece(planes.index(block.plane), channels.index(block.channel), place, block))
        shape = Box(0, 0, canvas.width, canvas.height).scaled(1 / step).shape
        return Mosaic((len(planes), *shape, 3 if colour else len(channels)), np.array(fill, dtype), pieces, decode)

    metadata = ElementTree.fromstring(czi.metadata() or "<none/>")
    width, height = (metadata.findtext(f".//Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "XY")
    described = metadata.findall(".//Information/Image/Dimensions/Channels/Channel")
    names = [channel.get("Name") or channel.findtext("Fluor", "") for channel in described]
    names = [names[channel] for channel in channels] if len(names) > channels[-1] and not colour else []
    fluorescent = any(channel.findtext("ContrastMethod") == "Fluorescence" for channel in described)
    fill, levels = white(dtype) if colour and not fluorescent else 0, _levels(blocks)
    arrays = [mosaic(*level) for level in levels.items()]
    slide = slide_from_arrays(
        path, "Zeiss CZI", arrays, AXES, stated_mpp(width, height, "m"), names, list(levels), colour
    )
    power = metadata.findtext(".//Objective/NominalMagnification")
    return replace(slide, other_scenes=others, objective=float(power or 0) or None)


def _block(entry: Any) -> _Block:
    # Python 3.11 can only have an older czifile, which counts the scene among the axes.
    axes = entry.dims[:-1] if sys.version_info >= (3, 12) else entry.axes[:-1]
    start, size, stored = (
        dict(zip(axes, each, strict=False)) for each in (entry.start, entry.shape, entry.stored_shape)
    )
    box = Box(0, 0, size["X"], size["Y"]).moved(start["X"], start["Y"])
    other = tuple(index for axis, index in start.items() if axis not in "SZCYX")
    scene = start.get("S", getattr(entry, "scene_index", 0))
    return _Block(
        entry, scene, start.get("Z", 0), start.get("C", 0), other, box, (stored["Y"], stored["X"], entry.shape[-1])
    )


def _around(blocks: list[_Block]) -> Box:
    return Box.spanning(block.box for block in blocks if block.step == 1)


def _of_one_image(blocks: list[_Block]) -> tuple[list[_Block], int]:
    """Leave out later time points, and scenes that would cover an earlier one. Also says how many those are."""
    times, scenes = {block.other for block in blocks if block.step == 1}, defaultdict(list)
    for block in (block for block in blocks if block.other == min(times) or not any(block.other)):
        scenes[block.scene].append(block)
    kept: dict[Box, list[_Block]] = {}
    for box, members in ((_around(members), members) for members in scenes.values()):
        if not any(2 * box.clipped(other).area > max(box.area, other.area) for other in kept):
            kept[box] = members
    return [block for members in kept.values() for block in members], len(times) - 1 + len(scenes) - len(kept)


def _levels(blocks: list[_Block]) -> dict[int, list[_Block]]:
    """By their steps. A level that lacks a scene, a plane or a channel would show glass there, and is left out."""
    levels = defaultdict(list)
    for block in blocks:
        levels[block.step].append(block)
    parts = {step: {(block.scene, block.plane, block.channel) for block in members} for step, members in levels.items()}
    return {step: levels[step] for step in sorted(levels) if parts[step] >= parts[1]}


def _pixels(data: bytes, block: _Block) -> NDArray[Any]:
    compression, dtype = block.entry.compression, np.dtype(block.entry.dtype).base
    if compression in (_JPEG, _JPEG_XR):
        decoded = (imagecodecs.jpeg8_decode if compression == _JPEG else imagecodecs.jpegxr_decode)(data)
        return np.asarray(decoded).reshape(block.stored)[..., :3]
    header = data[: data[0]] if compression == _ZSTD_WITH_HEADER else b""
    values = np.frombuffer(data if compression == _RAW else imagecodecs.zstd_decode(data[len(header) :]), np.uint8)
    if header[1:3] == b"\1\1" and dtype.itemsize == 2:  # all the low bytes come before all the high ones
        values = values.reshape(2, -1).T.ravel()
    return np.asarray(values.view(dtype).reshape(block.stored)[..., 2::-1])  # stored as BGR
