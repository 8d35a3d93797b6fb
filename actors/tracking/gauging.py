"""The width and contrast of given pieces of vessel, from an image's own pixels.

Taking the same cross-sections in every image is steadier than pairing up each image's own points.
"""

from typing import NamedTuple

import cv2
import numpy as np

from raypipe.actors.geometry.widths import measure_widths
from raypipe.actors.sampling import green_of, quantile
from raypipe.actors.traces import COLUMNS, STEP, TX, TY, WIDTH, Traces, X, Y
from raypipe.actors.tracking.centerlines import PIECE_POINTS, Centerlines, Sight
from raypipe.schemas.record import frozen

_DIRECTIONS = 3
FEWEST_FOR_BLUR = 12  # pieces, for their blur to be trusted


class Gauges(NamedTuple):
    """One value for each piece; NaN where it shows no vessel."""

    widths: np.ndarray
    contrasts: np.ndarray  # depth over the background's brightness


class Shading(NamedTuple):
    """One value for each piece."""

    contrasts: np.ndarray
    backgrounds: np.ndarray


def gauge(sight: Sight, pieces: Centerlines) -> Gauges:
    lines = pieces.flat()
    points = np.zeros((len(lines.places), COLUMNS), np.float32)
    points[:, X], points[:, Y], points[:, WIDTH] = lines.places.real, lines.places.imag, lines.widths
    points[:, TX], points[:, TY] = lines.tangents.real, lines.tangents.imag
    green = frozen(green_of(sight.pixels))
    traces = Traces(np.arange(0, len(points) + 1, PIECE_POINTS), points)
    measured = measure_widths(green, traces, STEP / sight.summary["scale"], sight.summary["polarity"])
    widths, shifts, _ = (values.reshape(-1, PIECE_POINTS) for values in measured)
    centres = pieces.places + 1j * pieces.tangents * np.nan_to_num(shifts)
    contrasts = shade(green, pieces._replace(places=centres)).contrasts
    return Gauges(_middle_mean(widths), np.where(contrasts > 0, contrasts, np.nan))


def shade(green: np.ndarray, pieces: Centerlines) -> Shading:
    aside = 1j * pieces.tangents * (pieces.widths + 2)
    left, middle, right = (_sample(green, pieces.places + way * aside).mean(axis=1) + 1 for way in (-1, 0, 1))
    backgrounds = (left + right) / 2
    return Shading(np.abs(np.log(backgrounds / middle)), backgrounds)


def blur_between(before: Gauges, after: Gauges, pieces: Centerlines) -> float:
    """The share by which blur has widened the vessels; negative if they are sharper than before.

    Blur widens a vessel and fades it by the same factor. Dilation only widens it, and haze only fades it.
    Motion blurs only the vessels that lie across it, so the worst direction counts.
    """
    changes = np.stack([after.widths / before.widths, before.contrasts / after.contrasts]) - 1
    known = np.isfinite(changes).all(axis=0)
    angles = np.angle(pieces.tangents[:, PIECE_POINTS // 2]) % np.pi
    groups = [known & (angles // (np.pi / _DIRECTIONS) == way) for way in range(_DIRECTIONS)]
    groups = [group for group in groups if group.sum() >= FEWEST_FOR_BLUR] or [known]
    return max(sorted([0.0, *(quantile(row[group], 0.5) for row in changes)])[1] for group in groups)


def _sample(green: np.ndarray, places: np.ndarray) -> np.ndarray:
    x, y = places.real.astype(np.float32), places.imag.astype(np.float32)
    return cv2.remap(green, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _middle_mean(values: np.ndarray) -> np.ndarray:
    """The mean of the middle half of each row's numbers, or NaN if fewer than half are numbers."""
    counts = np.isfinite(values).sum(axis=1, keepdims=True)
    ranks = np.arange(values.shape[1])
    middle = (ranks >= counts // 4) & (ranks < counts - counts // 4)
    means = np.sort(values, axis=1).sum(axis=1, where=middle) / np.maximum(middle.sum(axis=1), 1)
    return np.where(2 * counts[:, 0] >= values.shape[1], means, np.nan).astype(np.float32)
