"""Arrays as the stages take them: grey or RGB, of 8 or 16 bits, and not too large."""

import cv2
import numpy as np

MAX_MEGAPIXELS = 150
TOO_MANY_PIXELS = f"the image is larger than the limit of {MAX_MEGAPIXELS} megapixels"


class ImageError(ValueError):
    """A file or an array that cannot be taken as a photograph."""


def check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_MEGAPIXELS * 1e6:
        raise ImageError(f"{TOO_MANY_PIXELS}: {columns} × {rows}")
    if rows * columns == 0:
        raise ImageError("the image has no pixels")


def as_pixels(array: np.ndarray) -> np.ndarray:
    """Return `array` as (rows, columns) or (rows, columns, 3), uint8 or uint16. Alpha is dropped."""
    if array.ndim not in (2, 3) or array.ndim == 3 and not 1 <= array.shape[2] <= 4:
        raise ImageError(
            f"an image is (rows, columns) or (rows, columns, 1 to 4 channels), not {array.shape}"
        )
    check_size(*array.shape[:2])
    if array.ndim == 3:
        array = array[..., :3] if array.shape[2] >= 3 else array[..., 0]
    return np.ascontiguousarray(_as_unsigned(array))


def as_eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Sixteen bits are scaled so that the brightest value is 255, as they may hold fewer."""
    if pixels.dtype == np.uint8:
        return pixels
    return cv2.convertScaleAbs(pixels, alpha=255 / max(int(pixels.max()), 1))


def _as_unsigned(array: np.ndarray) -> np.ndarray:
    kind = array.dtype.kind
    if kind == "u" and array.itemsize <= 2:
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    if kind == "b":
        return array.astype(np.uint8) * np.uint8(255)
    if kind not in "uif":
        raise ImageError(f"pixels must be numbers, not {array.dtype}")
    low, high = float(array.min()), float(array.max())
    if not (low >= 0 and high <= 65535):  # false for NaN too
        raise ImageError(f"pixel values must lie in 0 to 1, 255 or 65535, but they span {low:g} to {high:g}")
    if kind == "f":
        full = next(full for full in (1, 255, 65535) if high <= full * 1.5)  # resampling overshoots a little
        array = np.rint(np.minimum(array.astype(np.float32) * (65535 / full), 65535))
        if not (array % 257).any():  # floats made from 8 bits give what those bits give
            return (array // 257).astype(np.uint8)
        return array.astype(np.uint16)
    return array.astype(np.uint8 if high <= 255 else np.uint16)
