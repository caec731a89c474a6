"""Sizes past which a file is refused before any pixel is decoded."""

from napari_her2.errors import SlideError

MAX_SIDE = 2_000_000
MAX_CHANNELS = 256
MAX_PLANES = 1_024
MAX_PIECE_BYTES = 2**30  # the most to decode in one go: a tile, a strip, or a whole JPEG, PNG or BMP


def check_size(name: str, width: int, height: int, channels: int = 3, planes: int = 1, piece_bytes: int = 0) -> None:
    """Raise a `SlideError` if the image `name` is empty or passes one of the limits."""
    if not (width and height and channels and planes):
        raise SlideError(f"{name} holds an image without pixels.")
    for count, limit, what in (
        (max(width, height), MAX_SIDE, "pixels along one side"),
        (channels, MAX_CHANNELS, "channels"),
        (planes, MAX_PLANES, "planes"),
        (piece_bytes, MAX_PIECE_BYTES, "bytes in one untiled piece"),
    ):
        if count > limit:
            raise SlideError(f"{name} has {count:,} {what}, and the limit is {limit:,}.")
