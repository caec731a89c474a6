"""The BIF of Roche's DP scanners, whose tiles overlap within their rows. OpenSlide reads only the older dialect."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import ElementTree
from numpy.typing import NDArray
from tifffile import TiffFile, TiffPage

from napari_her2.errors import SlideError
from napari_her2.geometry.frames import Box, Grid
from napari_her2.slides.calibration import stated_mpp
from napari_her2.slides.level import Level
from napari_her2.slides.slide import Slide

_XMP = 700


def is_from_dp_scanner(tiff: TiffFile) -> bool:
    """Whether a BIF file has joints of a kind that OpenSlide refuses."""
    packets = (page.aspage().tags.valueof(_XMP, b"") for page in tiff.pages[:3])
    return any(b'Direction="LEFT"' in packet or b'Direction="DOWN"' in packet for packet in packets)


def stitched(slide: Slide, tiff: TiffFile, page: TiffPage) -> Slide:
    """Close up the overlaps of a slide that was read as a plain grid of tiles, whose level 0 is `page`."""
    scanner = next(_xmp(tiff.pages.first).iter("iScan")).attrib
    starts = _tile_starts(slide.path, _xmp(page), page)
    width = slide.width - page.tilewidth * (starts.shape[1] - 1) + int(starts[:, -1].max())

    def level(stored: Level) -> Level:
        step = stored.grid.step

        def decode(plane: int, box: Box) -> NDArray[Any]:
            # The plane that is in focus comes first in the file, and belongs in the middle.
            plane, values = (plane - slide.planes // 2) % slide.planes, np.full((*box.shape, 3), 255, slide.dtype)
            x = (np.arange(box.left, box.right) + 0.5) * step
            rows = np.minimum((np.arange(box.top, box.bottom) + 0.5) * step // page.tilelength, len(starts) - 1)
            layouts, owners = np.unique(starts[rows.astype(int)], axis=0, return_inverse=True)
            for index, layout in enumerate(layouts):
                column = np.searchsorted(layout, x, "right") - 1
                source = ((x - layout[column] + column * page.tilewidth) // step).astype(int)
                if len(seen := np.flatnonzero((x - layout[column] < page.tilewidth) & (source < stored.grid.width))):
                    band, source = np.flatnonzero(owners.ravel() == index), source[seen]
                    part = Box(int(source[0]), box.top + int(band[0]), int(source[-1]) + 1, box.top + int(band[-1]) + 1)
                    values[np.ix_(band, seen)] = stored.decode(plane, part)[np.ix_(band - band[0], source - source[0])]
            return values

        grid = Grid(step, min(stored.grid.width, int(np.ceil(width / step))), stored.grid.height)
        return Level(grid, decode, stored.background, stored.tile)

    return replace(
        slide,
        format="Ventana",
        stored=tuple(map(level, slide.stored)),
        mpp=stated_mpp(scanner.get("ScanRes"), None),
        objective=float(scanner.get("Magnification", 0)) or None,
        unread_planes=max(0, int(scanner.get("Z-layers", 1)) - slide.planes),
    )


def _xmp(page: TiffPage) -> Element:
    root: Element = ElementTree.fromstring(page.tags[_XMP].value.strip(b"\0 \r\n"))
    return root


def _tile_starts(path: Path, layout: Element, page: TiffPage) -> NDArray[np.int64]:
    """The true x of each tile's left edge, by row and column. Each scanned area stays at its own origin."""
    rows, columns = -(-page.imagelength // page.tilelength), -(-page.imagewidth // page.tilewidth)
    starts = np.tile(np.arange(columns) * page.tilewidth, (rows, 1))
    for area, origin in zip(layout.iter("ImageInfo"), layout.findall(".//AoiOrigin/*"), strict=True):
        down, across = int(area.attrib["NumRows"]), int(area.attrib["NumCols"])
        top, left = int(origin.attrib["OriginY"]) // page.tilelength, int(origin.attrib["OriginX"]) // page.tilewidth
        for joint in area.iter("TileJointInfo"):
            if round(float(joint.attrib["OverlapY"])):
                raise SlideError(
                    f"The tiles of {path.name} overlap downwards too: export it from Roche's viewer as TIFF."
                )
            # Tiles are numbered from 1 at the lower left, to and fro along the rows.
            places = (divmod(int(joint.attrib[name]) - 1, across) for name in ("Tile1", "Tile2"))
            (row, first), (other_row, second) = ((up, across - 1 - along if up % 2 else along) for up, along in places)
            if row == other_row:
                overlap = round(float(joint.attrib["OverlapX"]))
                starts[top + down - 1 - row, left + max(first, second) : left + across] -= overlap
    return starts
