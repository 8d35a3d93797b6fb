"""Chooses the working image's extent and scale from a thumbnail of the photograph."""

from typing import NamedTuple

import cv2
import numpy as np

from raypipe.actors.field.flattening import logarithm
from raypipe.actors.field.outline import fill, find_outline
from raypipe.actors.field.resampling import BLUE, GREEN, RED, Frame, resample
from raypipe.actors.field.survey import Survey, survey
from raypipe.actors.lanes import WIDE
from raypipe.schemas.settings import Settings

MARGIN = 8  # px of zeros around the working image: the matched filter's reach
DIAMETERS = (620, 1150)  # px: fields are resized into this range
# Diameters of fields in px, and what they are resized to; between these the rule is linear.
Sizes = tuple[tuple[int, ...], tuple[int, ...]]
FOR_MATCHED_FILTER: Sizes = DIAMETERS, DIAMETERS
FOR_LEARNED_FILTER: Sizes = (620, 1000, 1700), (620, 760, 1150)
MOST_PIXELS = 40_000_000  # in a working image, which only a `scale` set by hand can reach
LONGEST_SIDE = 100_000  # px of a photograph; float32 positions are still good to 0.01 px
_THUMBNAIL = 320  # px on the longer side
_WIDEST_CALIBRE = 7.0  # working px
_SURVEY_RIM = 6  # thumbnail px left out of the survey: a blurred rim looks like a bright line
_RIM = 0.8  # thumbnail px left out at the outline, where the field fades into the surround
_LEAST_RIM = 1.45  # px of a small photograph, over which enlarging it spreads the surround


class Facts(NamedTuple):
    """As in the `FIELD` record."""

    polarity: str
    x: float
    y: float
    diameter: float
    area: float
    dark: float
    saturated: float
    flatness: float


def find_field(
    pixels: np.ndarray, settings: Settings, sizes: Sizes, zoom: float
) -> tuple[Frame, np.ndarray, Facts]:
    """The working image's frame, a mask of the field in it, and what was learned of the photograph."""
    rows, columns = pixels.shape[:2]
    if max(rows, columns) > LONGEST_SIDE:
        raise ValueError(f"a side of {max(rows, columns):,} px is over the limit of {LONGEST_SIDE:,}")
    shrink = min(_THUMBNAIL / max(rows, columns), 1)
    corner = 0.5 / shrink - 0.5
    small = Frame(corner, corner, shrink, max(round(rows * shrink), 1), max(round(columns * shrink), 1))
    thumbnail = resample(pixels, small, (RED, GREEN, BLUE))
    found = find_outline(thumbnail)
    whole = np.array([(0, 0), (columns - 1, 0), (columns - 1, rows - 1), (0, rows - 1)], float)
    outline = whole
    if found is not None:  # where the field is cut by the picture's border, it reaches all the way there
        cut = (found == (small.columns - 1, small.rows - 1)).astype(int) - (found == 0)
        outline = small.to_photograph(found + 2 * cut).clip(0, whole[2])
    seen = fill(small.from_photograph(outline), thumbnail.shape[1:], _SURVEY_RIM * (found is not None)).view(
        bool
    )
    colours = thumbnail[:, ::4, ::4][:, seen[::4, ::4]]
    if settings.scale and settings.polarity != "auto":  # as for every frame of a stream but its first
        lines = Survey(settings.polarity, 0.0)
    else:
        tint, logs = colours.sum(axis=1), logarithm(thumbnail[GREEN], seen)
        lines = survey(logs, seen, settings.polarity, tint.max() > 1.2 * tint.min(), found is not None)

    polygon = outline.astype(np.float32)
    (x, y), radius = cv2.minEnclosingCircle(polygon)
    diameter = max(rows, columns) if found is None else min(2 * radius, 1.1 * max(rows, columns))
    scale = settings.scale or zoom * _working_scale(diameter, sizes, lines.calibre / shrink)
    frame = _frame_around(outline, scale)
    rim = 0 if found is None else max(_RIM / shrink, _LEAST_RIM) * scale
    inside = fill(frame.from_photograph(outline), (frame.rows, frame.columns), rim)
    area = rows * columns if found is None else cv2.contourArea(polygon)
    exposure = _exposure(colours[GREEN] / _white(thumbnail, pixels.dtype))
    return (
        frame,
        inside,
        Facts(lines.polarity, x, y, diameter, area, *exposure, _flatness(pixels, small, seen)),
    )


def _working_scale(diameter: float, sizes: Sizes, calibre: float) -> float:
    scale = min(float(np.interp(diameter, *sizes)) / diameter, _WIDEST_CALIBRE / max(calibre, 1), 2.0)
    return 1.0 if 0.93 < scale < 1.07 else scale  # resampling would only blur


def _frame_around(outline: np.ndarray, scale: float) -> Frame:
    low, high = np.floor(outline.min(axis=0)), np.ceil(outline.max(axis=0))
    columns, rows = (int(-(-((side * scale) + 2 * MARGIN + 2) // WIDE) * WIDE) for side in high - low)
    if rows * columns > MOST_PIXELS:
        raise ValueError(f"a scale of {scale} makes a working image of over {MOST_PIXELS:,} pixels")
    left, top = (low - MARGIN / scale).tolist()
    return Frame(left, top, scale, rows, columns)


def _white(thumbnail: np.ndarray, dtype: np.dtype) -> int:
    """Sixteen bits often hold 8, 10, 12 or 14."""
    brightest = 0 if dtype == np.uint8 else thumbnail[:, ::2].max()
    return next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if brightest < 2**bits)


def _exposure(green: np.ndarray) -> tuple[float, float]:
    """The shares of the field where green, from 0 to 1, is too dark and too bright. Each fades in."""
    dark, bright = np.interp(green, (0.01, 0.15), (1, 0)), np.interp(green, (0.8, 0.99), (0, 1))
    return float(dark.sum() / max(len(green), 1)), float(bright.sum() / max(len(green), 1))


def _flatness(pixels: np.ndarray, small: Frame, seen: np.ndarray) -> float:
    y, x = np.nonzero(seen[::4, ::4])
    x, y = small.to_photograph(4 * np.array([x, y]).T).astype(int).T
    values = pixels[y, x, GREEN] if pixels.ndim == 3 else pixels[y, x]  # `green_of` would copy them all
    return float(np.sort(np.bincount(values))[-2:].sum() / len(values)) if len(values) else 1.0
