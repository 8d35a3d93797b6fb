"""Two photographs of one eye: how they lie to each other, and each vessel's change in width."""

from typing import NamedTuple

import cv2
import numpy as np
import pyarrow as pa

from raypipe.actors.sampling import green_of
from raypipe.actors.tracking.centerlines import PIECE_POINTS, Sight, cut_pieces
from raypipe.actors.tracking.focus import blurred, equally_sharp
from raypipe.actors.tracking.gauging import gauge
from raypipe.actors.tracking.registration import Target
from raypipe.actors.tracking.search import factors, search
from raypipe.actors.tracking.warps import AFFINE, QUADRATIC, SIMILAR, Motion, Warp
from raypipe.schemas.streams import CHANGES

FEWEST_PIECES = 10
_CHANCE, _LUCK = 0.25, 1.8  # different eyes match less than the first, plus the second over √pieces
_TRIED = factors(180, zoom=2)
_MESH = 8  # px between the places at which a warp is computed for resampling
_WINDOWS = (0.7, 0.85, 1.0, 1.15, 1.3)
_SIGNIFICANT = 5.0  # standard errors
_MEAN_SIGMAS = 1.2533  # a normal deviation, over its mean absolute value
_LEAST_NOISE = 0.01  # of the width


class Alignment(NamedTuple):
    warp: Warp
    """From the first photograph to the second."""
    motion: Motion
    """The shift, rotation and zoom that come closest to it."""
    share: float
    """Of the centerlines that could be matched."""
    same_eye: bool


def align(first: Sight, second: Sight) -> Alignment:
    """Each needs `FEWEST_PIECES`. The one that shows less is sought in the other, which may contain it."""
    pieces = [cut_pieces(sight.points)[0] for sight in (first, second)]
    backwards = len(pieces[1].places) < len(pieces[0].places)
    sought, other = (second, first) if backwards else (first, second)
    lines, target = pieces[backwards].samples(), Target(other)
    ratio = other.summary["field_diameter"] / sought.summary["field_diameter"]
    # Photographs of different sizes may differ in resolution, or one may be cut from the other.
    tried = [*(ratio * _TRIED), *(factor for factor in _TRIED if not 0.5 < abs(factor) / ratio < 2)]
    fit = max(search(lines, target, tried, keep=6), key=lambda fit: fit.share)
    for count in (AFFINE, QUADRATIC, QUADRATIC):  # each brings vessels farther out within reach
        fit = target.fit(lines, fit.warp.widened(count), reach=3)
    pairs = lines.places[fit.matched], fit.warp(lines.places[fit.matched])
    if len(pairs[0]) < 2 * QUADRATIC:
        pairs = lines.places, fit.warp(lines.places)
    places, new_places = reversed(pairs) if backwards else pairs
    similar, warp = (Warp.through(places, new_places, count) for count in (SIMILAR, QUADRATIC))
    same_eye = fit.share > _CHANCE + _LUCK / len(pieces[backwards].places) ** 0.5
    return Alignment(warp, similar.motion(first.centre, second.centre), fit.share, same_eye)


def overlay(first: Sight, second: Sight, warp: Warp) -> np.ndarray:
    """The second photograph's pixels, resampled to lie over the first's."""
    rows, columns = first.pixels.shape[:2]
    down, across = (np.arange(-1, side // _MESH + 2) * _MESH + (_MESH - 1) / 2 for side in (rows, columns))
    mesh = warp(across + 1j * down[:, None]).astype(np.complex64)
    places = cv2.resize(mesh[..., None].view(np.float32), None, fx=_MESH, fy=_MESH)[_MESH:, _MESH:]
    pixels = blurred(second.pixels, (warp.zoom**2 - 1) / 12)  # as much as the larger pixels would
    return cv2.remap(pixels, places[:rows, :columns], None, cv2.INTER_CUBIC)  # type: ignore[call-overload]


def measure_changes(first: Sight, second: Sight, warp: Warp, segments: pa.Table) -> pa.Table:
    """A row of `CHANGES` for each of the first photograph's `segments` that the second shows too."""
    pieces, owners = cut_pieces(first.points)
    shown = Target(second).judge(pieces.samples(), warp).shown(len(owners))
    pieces, owners = pieces.pick(shown), owners[shown]
    if not len(owners):
        return CHANGES.empty_table()
    first, second = (sight._replace(pixels=_green_in_16_bits(sight.pixels)) for sight in (first, second))
    summary = {**first.summary, "polarity": second.summary["polarity"]}
    sights = equally_sharp(first, Sight(overlay(first, second, warp), summary, first.points), pieces)

    # (photographs, windows, Gauges, pieces). Beside another vessel a width can flip between two readings,
    # and cross-sections of several lengths bring that out.
    windows = [pieces._replace(widths=pieces.widths * factor) for factor in _WINDOWS]
    gauges = np.array([[gauge(sight, window) for window in windows] for sight in sights])
    known = np.isfinite(gauges).all(axis=(0, 1, 2))
    if not known.any():
        return CHANGES.empty_table()
    pieces, owners, gauges = pieces.pick(known), owners[known], gauges[..., known]
    (before, contrasts), _ = np.median(gauges, axis=1)
    changes = gauges[1, :, 0] - gauges[0, :, 0]

    numbers, starts, members, counts = np.unique(owners, True, True, True)
    width, change = (np.bincount(members, part) / counts for part in (before, np.median(changes, axis=0)))
    noise = np.hypot(_noise(changes, members, np.sqrt(before) / contrasts), _LEAST_NOISE * width)
    middles = pieces.places.ravel()[starts * PIECE_POINTS + counts * PIECE_POINTS // 2]
    lengths = np.bincount(members, np.abs(np.diff(pieces.places)).mean(axis=1) * PIECE_POINTS)
    columns = [numbers, segments["vessel"].to_numpy()[numbers], middles.real, middles.imag, lengths, width]
    columns += [width + change, change, 100 * change / width, noise, np.abs(change) > _SIGNIFICANT * noise]
    return pa.Table.from_arrays(columns, schema=CHANGES)


def _noise(changes: np.ndarray, members: np.ndarray, unsureness: np.ndarray) -> np.ndarray:
    """The standard error of each segment's change, from the (windows, pieces) changes of its `members`.

    It comes from how much the pieces of one segment disagree: this one's, or if more, those of all segments
    after allowing for each piece's `unsureness`.
    """
    counts, change = np.bincount(members), np.median(changes, axis=0)
    sizes = counts[members]
    misses = (change - (np.bincount(members, change) / counts)[members]) * np.sqrt(
        sizes / (sizes - 1).clip(1)
    )
    typical = np.abs(misses / unsureness)[sizes > 1] if (sizes > 1).any() else np.abs(change / unsureness)
    pooled = (_MEAN_SIGMAS * typical.mean() * unsureness) ** 2  # too few pieces have a sibling for a median
    variance = np.maximum(np.bincount(members, pooled), np.bincount(members, misses**2))
    return np.sqrt(variance + np.bincount(members, np.ptp(changes, axis=0) ** 2 / 4)) / counts


def _green_in_16_bits(pixels: np.ndarray) -> np.ndarray:
    """Resampling and softening then add no rounding."""
    green = green_of(pixels)
    return green.astype(np.uint16) * np.uint16(256 if green.dtype == np.uint8 else 1)
