"""Widths at half depth, and centres, from the photograph's own green values at full resolution."""

from typing import NamedTuple

import numpy as np

from raypipe.actors.kernels import inlined, kernel
from raypipe.actors.lanes import WIDE, lanes16, load1, load16, store
from raypipe.actors.sampling import cell
from raypipe.actors.traces import TX, TY, WIDTH, Traces, X, Y

f32 = np.float32
_SAMPLES = 2 * WIDE
_MIDDLE = _SAMPLES // 2  # the first sample past the centre
_SPAN = 1.5  # on each side, in expected widths, and `_SPARE` px more
_SPARE = 2.0
_CORE = 5  # samples on each side, among which the vessel is deepest
_OUTER = 4  # samples on each side that show the background
_ALONG = 3  # points on each side whose profiles are averaged
_NEIGHBOUR = 0.12  # of the depth: a fall of the background that means another vessel
_INTERPOLATION_VARIANCE = 1 / 6  # px² that linear interpolation adds on average


class Measured(NamedTuple):
    """Each is NaN where the profile shows no vessel."""

    widths: np.ndarray
    shifts: np.ndarray  # of the centre along the normal


def measure_widths(pixels: np.ndarray, traces: Traces, polarity: str) -> Measured:
    """`traces` are in the photograph's pixels, with a rough and smooth width."""
    count = len(traces.points)
    spacings = (_SPAN * traces.points[:, WIDTH] + f32(_SPARE)) / f32(_MIDDLE)
    profiles = np.empty((count, _SAMPLES), f32)
    _sample_profiles(pixels.reshape(*pixels.shape[:2], -1), traces.points, spacings, profiles)
    if polarity == "bright":
        profiles *= -1
    measured = Measured(*np.full((2, count), np.nan, f32))
    _measure(traces.offsets, profiles, spacings, np.empty((2, _SAMPLES), f32), measured)
    return measured


@kernel
def _sample_profiles(
    pixels: np.ndarray, points: np.ndarray, spacings: np.ndarray, profiles: np.ndarray
) -> None:
    rows, columns, channels = pixels.shape
    right_step, down_step = channels * (columns > 1), channels * columns * (rows > 1)
    for index in range(len(points)):
        x, y = points[index, X], points[index, Y]
        dx, dy = -points[index, TY] * spacings[index], points[index, TX] * spacings[index]
        for place in range(_SAMPLES):
            away = f32(place - _MIDDLE) + f32(0.5)
            at, right, down = cell(max(rows, 2), max(columns, 2), x + away * dx, y + away * dy)
            at = (at if right_step and down_step else 0) * channels + channels // 2
            a, b = load1(pixels, at), load1(pixels, at + right_step)
            c, d = load1(pixels, at + down_step), load1(pixels, at + down_step + right_step)
            top = a + right * (b - a)
            profiles[index, place] = top + down * (c + right * (d - c) - top)


@inlined
def _side(profile: np.ndarray, way: int) -> tuple[int, f32, f32]:
    """One side's deepest sample, the mean of its outermost ones, and its highest value beyond the deepest."""
    centre = _MIDDLE if way > 0 else _MIDDLE - 1
    deepest = centre
    for step in range(1, _CORE):
        deepest = (
            centre + way * step if load1(profile, centre + way * step) < load1(profile, deepest) else deepest
        )
    shoulder, outer = load1(profile, deepest), f32(0)
    for step in range(_CORE, _MIDDLE):
        shoulder = max(shoulder, load1(profile, centre + way * step))
    for step in range(_MIDDLE - _OUTER, _MIDDLE):
        outer += load1(profile, centre + way * step)
    return deepest, outer / f32(_OUTER), shoulder


@inlined
def _crossing(profile: np.ndarray, start: int, way: int, level: float) -> float:
    """Where the profile first rises through a level, going outwards."""
    at = start
    while 0 <= at + way < _SAMPLES:
        inner, outer = load1(profile, at), load1(profile, at + way)
        if inner < level <= outer:
            return at + way * (level - inner) / (outer - inner)
        at += way
    return np.nan


@kernel
def _measure(
    offsets: np.ndarray, profiles: np.ndarray, spacings: np.ndarray, work: np.ndarray, out: Measured
) -> None:
    mean, profile = work[0], work[1]
    for trace in range(len(offsets) - 1):
        for index in range(offsets[trace], offsets[trace + 1]):
            low, high = max(index - _ALONG, offsets[trace]), min(index + _ALONG + 1, offsets[trace + 1])
            for half in (0, WIDE):
                sums = lanes16(0)
                for row in range(low, high):
                    sums += load16(profiles, row * _SAMPLES + half)
                store(mean, half, sums)
            # Take the interpolation's blur back out, with differences about a pixel apart.
            lag = min(max(int(1 / spacings[index] + 0.5), 1), 3)
            sharpening = f32(_INTERPOLATION_VARIANCE / 2 / (lag * spacings[index]) ** 2)
            for place in range(_SAMPLES):
                around = load1(mean, max(place - lag, 0)) + load1(mean, min(place + lag, _SAMPLES - 1))
                profile[place] = mean[place] - sharpening * (around - f32(2) * mean[place])

            left, left_outer, left_shoulder = _side(profile, -1)
            right, right_outer, right_shoulder = _side(profile, 1)
            floor = min(profile[left], profile[right])
            depth = max(left_outer, right_outer) - floor
            # Beside another vessel the background is hidden, so the other side's serves.
            left_crowded = min(left_shoulder, right_outer) - left_outer > _NEIGHBOUR * depth
            right_crowded = min(right_shoulder, left_outer) - right_outer > _NEIGHBOUR * depth
            left_depth = (right_outer if left_crowded else left_outer) - floor
            right_depth = (left_outer if right_crowded else right_outer) - floor
            if profile[left] > floor + 0.25 * depth:
                left = right
            elif profile[right] > floor + 0.25 * depth:
                right = left
            left_edge = _crossing(profile, left, -1, floor + left_depth / 2)
            right_edge = _crossing(profile, right, 1, floor + right_depth / 2)
            centre, width = (left_edge + right_edge) / 2, right_edge - left_edge
            if left_crowded or right_crowded:
                # The neighbour's flank moves the near edge; deeper down it hardly reaches.
                level = floor + 0.25 * depth
                centre = (_crossing(profile, left, -1, level) + _crossing(profile, right, 1, level)) / 2
                width = 2 * (right_edge - centre if left_crowded else centre - left_edge)
            if width > 0:
                out.widths[index] = width * spacings[index]
                out.shifts[index] = (centre - _MIDDLE + 0.5) * spacings[index]
