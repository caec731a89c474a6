"""Redraw the synthetic sample slide."""

from pathlib import Path

from napari_her2.synthetic.node import MPP, blob, draw_node
from napari_her2.synthetic.pyramid import write_pyramid

TUMOURS = [blob(1250, 1050, 820, 560, seed=3), blob(2350, 1550, 260, 230, seed=4)]

if __name__ == "__main__":
    path = Path(__file__).parents[1] / "src" / "napari_her2" / "sample_data" / "synthetic-node.tif"
    write_pyramid(path, draw_node(3584, 2560, TUMOURS), MPP, "Synthetic lymph node drawn by napari-her2; no patient")
