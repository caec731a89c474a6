"""Redraw the synthetic samples."""

from pathlib import Path

import shapely
from PIL import Image
from synthetic.ihc import draw_ihc
from synthetic.ish import around, draw_field
from synthetic.node import MPP, blob, draw_node
from synthetic.pyramid import write_pyramid

from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import rasterise
from napari_her2.guidelines.kits import KITS

FOLDER = Path(__file__).parents[1] / "src" / "napari_her2" / "sample_data"


def node() -> None:
    """Write the sample lymph node, with two nests of tumour."""
    tumours = [blob(1250, 1050, 820, 560, seed=3), blob(2350, 1550, 260, 230, seed=4)]
    note = "Synthetic lymph node drawn by napari-her2; no patient"
    write_pyramid(FOLDER / "synthetic-node.tif", draw_node(3584, 2560, tumours), MPP, note)


def ihc() -> None:
    """Nests from 0 to between 2+ and 3+, and a separate control of 3+."""
    canvas, control = Box(0, 0, 3584, 2048), blob(3150, 500, 560, 560, seed=9)
    nests = {
        0: [blob(650, 650, 620, 480, 1), blob(1750, 1500, 420, 300, 2)],
        0.11: [blob(750, 1350, 680, 560, 3)],
        0.21: [blob(1300, 1050, 260, 220, 4)],
        0.32: [blob(1450, 560, 560, 380, 5)],
        0.48: [blob(1850, 1020, 380, 340, 6)],
        0.9: [control.buffer(-40)],
    }
    tissue = rasterise([shapely.union(blob(1200, 1020, 2100, 1800, seed=7), control)], canvas, 1)
    image = draw_ihc({strength: rasterise(parts, canvas, 1) for strength, parts in nests.items()}, tissue, seed=2)
    write_pyramid(FOLDER / "synthetic-ihc.tif", image, MPP, "Synthetic HER2 IHC drawn by napari-her2; no patient")


def ish() -> None:
    """Both amplified. The seeds give clean colours; others draw the faults of real cameras."""
    fields = {"fish": ("pathvysion", around(8.5, 2.2), 5), "dish": ("ventana", around(7.5, 2), 16)}
    for name, (kit, copies, seed) in fields.items():
        field = draw_field(KITS[kit], copies, seed)
        Image.fromarray(field.image).save(FOLDER / f"synthetic-{name}.jpg", quality=93)


if __name__ == "__main__":
    for draw in (node, ihc, ish):
        draw()
