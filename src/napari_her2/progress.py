"""Long work is a generator of progress that returns its result. Closing the generator cancels the work."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Progress:
    """How far a long task has come in its current stage."""

    stage: str
    done: float
    total: float
    preview: Any = None  # the part of the result that has just been finished, where there is one to show


Work: TypeAlias = Generator[Progress, None, Result]


def finish(work: Work[Result], report: Callable[[Progress], object] | None = None) -> Result:
    """Run work to its end, calling `report` on the way."""
    with closing(work):
        while True:
            try:
                progress = next(work)
            except StopIteration as end:
                result: Result = end.value
                return result
            if report:
                report(progress)
