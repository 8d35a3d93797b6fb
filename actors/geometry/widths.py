"""Widths at half depth, and centres, from the photograph's own green values at full resolution."""

from typing import NamedTuple

import numpy as np

from raypipe.actors.kernels import inlined, kernel
from raypipe.actors.lanes import WIDE, highest, lanes16, load1, load16, store, total
from raypipe.actors.sampling import sample
from raypipe.actors.traces import WIDTH, Traces, around

f32 = np.float32
_SAMPLES = 3 * WIDE
_MIDDLE = _SAMPLES // 2  # the first sample past the centre
_PLACES = np.arange(_SAMPLES, dtype=f32) - f32(_MIDDLE - 0.5)
_SPAN = 1.5  # on each side, in expected widths, and `_SPARE` px more
_SPARE = 2.0
_CORE = _MIDDLE - WIDE  # samples on each side, among which the vessel is deepest
_OUTER = 6  # samples on each side that show the background
_LAG = 0.5  # px between the samples of a second difference
_MOST_LAG = 4  # samples
_ALONG = 4  # points on each side whose profiles are averaged
_LINE_SPACING, _MOST_LINES = 2.5, 3  # px and count: where points are far apart, each has several profiles
_NEIGHBOUR = 0.12  # of the depth: a fall of the background that means another vessel
_BLUR = 0.25  # px²: 1/6 from linear interpolation, and the rest from the averaged profiles' misalignment
_USUAL_WOBBLE = 0.05  # of a step; as traces of synthetic vessels have it
_GRAIN = 2.0  # px over which noise is alike


class Measured(NamedTuple):
    """Each is NaN where the profile shows no vessel."""

    widths: np.ndarray
    shifts: np.ndarray  # of the centre along the normal, as a mean over the averaged profiles
    wobbles: np.ndarray  # of the point's own centre from that mean


def measure_widths(green: np.ndarray, traces: Traces, step: float, polarity: str) -> Measured:
    """`traces` are in the photograph's pixels, `step` apart, with a rough and smooth width."""
    count = len(traces.points)
    spacings = (_SPAN * traces.points[:, WIDTH] + f32(_SPARE)) / f32(_MIDDLE)
    line_count = min(max(round(step / _LINE_SPACING), 1), _MOST_LINES)
    lines = ((np.arange(line_count) + 0.5) / line_count - 0.5) * step
    profiles = np.empty((count, _SAMPLES), f32)
    _sample_profiles(green, traces.points, lines, spacings, profiles)
    if polarity == "bright":
        profiles *= -1
    measured = Measured(*np.full((3, count), np.nan, f32))
    work = np.empty((2, _SAMPLES + 2 * _MOST_LAG), f32)
    _measure(traces.offsets, profiles, spacings, _USUAL_WOBBLE * step, work, measured)
    return measured


@kernel
def _sample_profiles(
    green: np.ndarray, points: np.ndarray, lines: np.ndarray, spacings: np.ndarray, profiles: np.ndarray
) -> None:
    for index in range(len(points)):
        for first in range(0, _SAMPLES, WIDE):
            sums = lanes16(0)
            for along in lines:
                x, y = around(points, index, along, load16(_PLACES, first) * spacings[index])
                sums += sample(green, 0, (*green.shape, 1), x, y)
            store(profiles, index * _SAMPLES + first, sums)


@inlined
def _side(profile: np.ndarray, way: int) -> tuple[int, f32, f32]:
    """One side's deepest sample, the mean of its outermost ones, and its highest value beyond the deepest."""
    centre = _MIDDLE if way > 0 else _MIDDLE - 1
    deepest, floor, outer = centre, load1(profile, centre), f32(0)
    for step in range(1, _CORE):
        value = load1(profile, centre + way * step)
        deepest, floor = centre + way * step if value < floor else deepest, min(floor, value)
    shoulder = max(floor, highest(load16(profile, _SAMPLES - WIDE if way > 0 else 0)))
    for step in range(_MIDDLE - _OUTER, _MIDDLE):
        outer += load1(profile, centre + way * step)
    return deepest, outer / f32(_OUTER), shoulder


@inlined
def _trough(profile: np.ndarray, at: int) -> f32:
    """Lightly smoothed, as the lowest sample alone is lower than the vessel by its noise."""
    return (load1(profile, at - 1) + f32(4) * load1(profile, at) + load1(profile, at + 1)) / f32(6)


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


@inlined
def _wobble(own: np.ndarray, sums: np.ndarray, count: int, spacing: f32, usual: float) -> float:
    """The shift in px that, with a change of brightness, best fits the mean of `count` profiles to one.

    It shrinks towards 0 as the misfit that is left makes it less sure than the `usual` shift is large.
    """
    slopes = misfits = products = slope_squares = misfit_squares = lanes16(0)
    for at in range(0, _SAMPLES, WIDE):
        slope = (f32(0.5) / spacing) * (load16(sums, _MOST_LAG + at + 1) - load16(sums, _MOST_LAG + at - 1))
        misfit = load16(sums, _MOST_LAG + at) - f32(count) * load16(own, at)
        slopes, misfits, products = slopes + slope, misfits + misfit, products + slope * misfit
        slope_squares, misfit_squares = slope_squares + slope * slope, misfit_squares + misfit * misfit
    covariance = total(products) - total(slopes) * total(misfits) / _SAMPLES
    steepness = total(slope_squares) - total(slopes) ** 2 / _SAMPLES
    unexplained = total(misfit_squares) - total(misfits) ** 2 / _SAMPLES - covariance**2 / steepness
    independent = _SAMPLES * min(float(spacing) / _GRAIN, 1.0)
    return covariance / (steepness + abs(unexplained) / (independent * usual**2))


@kernel
def _measure(
    offsets: np.ndarray,
    profiles: np.ndarray,
    spacings: np.ndarray,
    usual: float,
    work: np.ndarray,
    out: Measured,
) -> None:
    mean, profile = work[0], work[1]
    for trace in range(len(offsets) - 1):
        for index in range(offsets[trace], offsets[trace + 1]):
            low, high = max(index - _ALONG, offsets[trace]), min(index + _ALONG + 1, offsets[trace + 1])
            for half in range(0, _SAMPLES, WIDE):
                sums = lanes16(0)
                for row in range(low, high):
                    sums += load16(profiles, row * _SAMPLES + half)
                store(mean, _MOST_LAG + half, sums)
            for spare in range(_MOST_LAG):
                mean[spare], mean[-1 - spare] = mean[_MOST_LAG], mean[-1 - _MOST_LAG]
            # Take the blur of sampling back out.
            lag = min(max(int(_LAG / spacings[index] + 0.5), 1), _MOST_LAG)
            sharpening = f32(_BLUR / 2 / (lag * spacings[index]) ** 2)
            for at in range(_MOST_LAG, _MOST_LAG + _SAMPLES, WIDE):
                bend = load16(mean, at - lag) + load16(mean, at + lag) - 2.0 * load16(mean, at)
                store(profile, at - _MOST_LAG, load16(mean, at) - sharpening * bend)

            left, left_outer, left_shoulder = _side(profile, -1)
            right, right_outer, right_shoulder = _side(profile, 1)
            floor = min(_trough(profile, left), _trough(profile, right))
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
                out.wobbles[index] = _wobble(profiles[index], mean, high - low, spacings[index], usual)
