"""How well a photograph shows a retina. The constants are set by eye on degraded training images."""

import math
from typing import Any, NamedTuple

import numpy as np

from raypipe.actors.field.framing import DIAMETERS
from raypipe.actors.sampling import quantile

LEAST_QUALITY = 0.25
_FLAT = 0.9  # share of the field in two values
_TYPICAL_DENSITY = 8.0  # diameters of vessel in a square diameter of field; sharp photographs have 12 to 30
_BLURRED_WIDTH = 7.0  # px of the thinnest vessels in the smallest working image; sharp ones have 1.5 to 3.5


class Grade(NamedTuple):
    quality: float
    gradable: bool
    reason: str | None


def grade(field: dict[str, Any], widths: np.ndarray, length: float) -> Grade:
    """From the `FIELD` record, the points' widths and the vessels' whole length, in the photograph's px."""
    if field["flatness"] > _FLAT:
        return Grade(0.0, False, "blank, or a mask: nearly all of the field has one or two values")
    thinnest = quantile(widths, 0.2) * DIAMETERS[0] / field["diameter"]
    exposure = max(1 - field["dark"] - field["saturated"], 0)
    sharpness = 1 / (1 + (thinnest / _BLURRED_WIDTH) ** 4)
    visibility = 1 - math.exp(-length * field["diameter"] / field["area"] / _TYPICAL_DENSITY)
    quality = exposure * sharpness * visibility
    if quality >= LEAST_QUALITY:
        return Grade(quality, True, None)
    # Bad exposure and blur also hide vessels, so they are named first.
    if exposure < 0.5:
        return Grade(quality, False, "too dark" if field["dark"] > field["saturated"] else "overexposed")
    return Grade(
        quality, False, "blurred" if sharpness < 0.7 and visibility > 0.1 else "few or no retinal vessels"
    )
