"""Breast pathology in napari. Each name loads on first use, so importing this loads neither torch nor Qt."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_her2.errors import Her2Error
    from napari_her2.inference.model import load_model
    from napari_her2.results.analyses import analyse, count_signals, grade_ihc, segment_metastases
    from napari_her2.results.case import open_case
    from napari_her2.slides.opening import open_slide

__version__ = "0.6.0"
__all__ = [
    "Her2Error",
    "analyse",
    "count_signals",
    "grade_ihc",
    "load_model",
    "open_case",
    "open_slide",
    "segment_metastases",
]

_HOMES = {
    "Her2Error": "errors",
    "load_model": "inference.model",
    "open_case": "results.case",
    "open_slide": "slides.opening",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'results.analyses')}"), name)
