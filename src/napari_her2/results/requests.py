"""One analysis of one slide, as the panel, the command line and a cohort all ask for it."""

from dataclasses import dataclass

import shapely

from napari_her2.assays import ihc, ish, metastasis
from napari_her2.cases.runs import list_runs
from napari_her2.geometry.frames import Box
from napari_her2.guidelines.kits import Kit
from napari_her2.results.case import Case
from napari_her2.slides.slide import Slide

TASKS = {metastasis.ASSAY: "metastasis", ihc.ASSAY: "ihc", ish.ASSAY: "nuclei"}
"""The task of each assay's model, which is also the name of the bundled one."""


@dataclass(frozen=True)
class Request:
    assay: str
    slide: Slide
    area: shapely.Geometry | None = None
    kit: Kit | None = None
    nucleus_px: float | None = None
    outlines_tumour: bool = False
    """Whether a person drew `area` round the invasive tumour of an ISH image."""
    first: Box | None = None
    """The level-0 pixels to begin with: those on screen."""

    def remark(self, case: Case) -> str:
        """Why the result that the case shows for the slide is not that of this run, if it is not."""
        record = case.record(self.slide)
        runs = [run for run in list_runs(case.database, record, self.assay) if run.finished and run.mpp == record.mpp]
        if runs and record.assay != self.assay:
            kept = f"That gave no result, so the slide stays with its assay ({record.assay})."
            return f"Not assessable. {runs[-1].outcome.get('reason', kept)}"
        if self.area is not None and self.assay != ish.ASSAY and any(run.area is None for run in runs):
            return "The whole slide has been analysed, and a region does not replace that result."
        return ""
