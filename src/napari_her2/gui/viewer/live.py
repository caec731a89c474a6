"""A run's results on the overlay, as they come in."""

from collections import deque
from dataclasses import replace

import shapely

from napari_her2.assays.ihc.patches import GradedBlock
from napari_her2.assays.metastasis.preview import Preview
from napari_her2.gui.assays.ihc.heatmap import Heatmap
from napari_her2.gui.viewer.overlay import Label, Overlay
from napari_her2.progress import Progress


class LiveResult:
    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay
        self._found: deque[tuple[Label, shapely.Geometry]] = deque()
        self._graded: Heatmap | None = None

    def digest(self, progress: Progress) -> None:
        """At every step, on the run's thread."""
        if isinstance(progress.preview, Preview):
            finds = progress.preview.finds()
            self._found.extend((Label.TUMOUR if counted else Label.CANDIDATE, outline) for outline, counted in finds)
        elif isinstance(progress.preview, GradedBlock):
            self._graded = self._graded or Heatmap.blank(progress.preview.grid)
            self._graded.fill_in(progress.preview)

    def show(self, progress: Progress) -> None:
        """Now and then, on the main thread."""
        if isinstance(progress.preview, Preview):
            self._overlay.show_progress(progress.preview, [self._found.popleft() for _ in range(len(self._found))])
        elif self._graded is not None:
            self._overlay.show_grades(replace(self._graded))
