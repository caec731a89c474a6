"""Importing large packages without stalling the viewer."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """So many new objects would start full collections, each of which stalls the viewer for 0.3 s."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # these two move all objects to the oldest generation, without counting towards a collection
        if collecting:
            gc.enable()
