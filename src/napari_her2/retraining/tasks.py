"""The task of each assay's model."""

from napari_her2.assays import ihc, ish, metastasis
from napari_her2.assays.ihc.learning import TASK as IHC
from napari_her2.assays.ish.learning import TASK as ISH
from napari_her2.assays.metastasis.learning import TASK as METASTASIS
from napari_her2.training.task import Task


def tasks_by_assay() -> dict[str, Task]:
    """Return each assay's task, by the assay's name."""
    return {metastasis.ASSAY: METASTASIS, ihc.ASSAY: IHC, ish.ASSAY: ISH}
