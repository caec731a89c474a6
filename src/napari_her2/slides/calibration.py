"""Pixel sizes as files state them."""

from napari_her2.geometry.units import is_plausible

_MICRONS = {
    **dict.fromkeys(["µm", "μm", "um", "\\u00b5m", "micron", "microns", "micrometer", "micrometre"], 1.0),
    **dict.fromkeys(["nm", "nanometer"], 1e-3),
    **dict.fromkeys(["mm", "millimeter"], 1e3),
    **dict.fromkeys(["cm", "centimeter"], 1e4),
    **dict.fromkeys(["m", "meter"], 1e6),
    **dict.fromkeys(["in", "inch"], 25_400.0),
}
_SQUARE_TOLERANCE = 0.02


def stated_mpp(width: float | str | None, height: float | str | None, unit: str | None = "µm") -> float | None:
    """Convert a stated pixel size to microns; None unless its unit is known and it is plausible and square."""
    try:
        x, y = (float(str(side).replace(",", ".")) * _MICRONS[str(unit).lower()] for side in (width, height or width))
    except (KeyError, ValueError):
        return None
    return (x + y) / 2 if is_plausible(x) and abs(y / x - 1) <= _SQUARE_TOLERANCE else None


def mpp_from_resolution(resolution: tuple[float, float], unit: str | None) -> float | None:
    """Convert a resolution in pixels per `unit` to microns per pixel; None if that is not usable."""
    return stated_mpp(1 / resolution[0], 1 / resolution[1], unit) if all(resolution) else None
