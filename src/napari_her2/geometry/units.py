"""Pixel sizes, in microns per pixel (mpp)."""

from napari_her2.errors import PixelSizeError

FINEST_MPP = 0.02
COARSEST_MPP = 16.0  # beyond any scanner or objective; printers' resolutions (1,200 dpi is 21 µm) lie above
MPP_AT_1X = 10.0  # by the usual convention a pixel is 0.25 µm at 40x
_AGREEMENT = 0.02  # two pixel sizes within this share of each other are the same size, rounded differently


def is_plausible(mpp: float) -> bool:
    """Whether a microscope or a scanner could give pixels of this size."""
    return FINEST_MPP <= mpp <= COARSEST_MPP


def require_plausible(mpp: float) -> float:
    """Return `mpp`, or raise a `PixelSizeError` if no microscope or scanner could give it."""
    if not is_plausible(mpp):
        raise PixelSizeError(
            f"A pixel size of {mpp:g} µm is not plausible: it must lie between {FINEST_MPP:g} and "
            f"{COARSEST_MPP:g} µm (a 40x scan has about 0.25)."
        )
    return mpp


def contradiction(mpp: float | None, file_mpp: float | None) -> str | None:
    """Word a warning if the pixel size in use is not the one that the file states."""
    if mpp is None or file_mpp is None or abs(mpp / file_mpp - 1) <= _AGREEMENT:
        return None
    return f"Its pixel size was set to {mpp:.4g} µm, but its file says {file_mpp:.4g} µm: every size rests on that."


def missing_pixel_size(name: str) -> PixelSizeError:
    """Make the error for the slide `name`, which needs a pixel size and has none."""
    return PixelSizeError(
        f"{name} does not give a usable pixel size: set it in the panel or with --mpp "
        "(about 0.25 µm at 40x, 0.5 µm at 20x)."
    )


def area_mm2(pixels: float, mpp: float) -> float:
    """Convert an area in pixels to square millimetres."""
    return pixels * (mpp / 1000) ** 2
