"""Mends traces: bridges the gaps within a vessel, and runs branches on to the vessel that they leave."""

import numpy as np
from scipy.spatial import KDTree

from raypipe.actors.canvas import NONE, Canvas, draw, look, remove_doubles
from raypipe.actors.kernels import kernel
from raypipe.actors.traces import TX, TY, WIDTH, Traces, X, Y, orient, respace

# A bridge costs its length in px, plus these for each px sideways, for 1 − cos(turn) and for the log of
# the ratio of the widths.
_SIDEWAYS_COST, _TURN_COST, _WIDTH_COST = 2.0, 10.0, 3.0
_OVERSHOOT = 1  # px past the other trace, which moves a little when it is respaced
_RAYS = np.radians([0, 20, -20, 45, -45, 75, -75])


def mend(traces: Traces, shape: tuple[int, int], gap: float, reach: int) -> Traces:
    """`gap` is the most that a bridge may cost, and `reach` how far a branch may be run on, in px."""
    traces = bridge(remove_doubles(orient(traces), shape), gap)
    return run_on(respace(traces), shape, reach)


def bridge(traces: Traces, gap: float) -> Traces:
    """Join ends that face each other, cheapest first."""
    ends = traces.points[traces.ends()]
    inward = ends[:, TX : TY + 1].T / 2
    inward[:, 1::2] *= -1
    facts = np.vstack([ends[:, :2].T, inward, np.log(ends[:, WIDTH])])
    pairs = KDTree(ends[:, :2], balanced_tree=False, compact_nodes=False).query_pairs(
        gap, output_type="ndarray"
    )
    a, b = pairs.T
    x, y, tx, ty, widening = facts.take(b, axis=1) - facts.take(a, axis=1)
    straightness = np.maximum(np.sqrt(tx * tx + ty * ty), 1e-6)  # the cosine of half the turn
    forward, sideways = (x * tx + y * ty) / straightness, np.abs(x * ty - y * tx) / straightness
    costs = (
        np.maximum(forward, -3 * forward)
        + _SIDEWAYS_COST * sideways
        + _TURN_COST * 2 * (1 - straightness**2)
        + _WIDTH_COST * np.abs(widening)
    )
    cheap = np.flatnonzero(costs < gap)
    order = cheap[np.argsort(costs[cheap], kind="stable")]
    indices, offsets = np.empty(len(traces.points), np.int64), np.zeros_like(traces.offsets)
    far_ends, partners = np.arange(len(ends)) ^ 1, np.full(len(ends), NONE)
    count = _chain(traces.offsets, pairs[order], far_ends, partners, indices, offsets)
    return Traces(offsets[: count + 1], traces.points.take(indices, axis=0))


@kernel
def _chain(
    old: np.ndarray,
    pairs: np.ndarray,
    far_ends: np.ndarray,
    partners: np.ndarray,
    indices: np.ndarray,
    new: np.ndarray,
) -> int:
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        if partners[a] == NONE and partners[b] == NONE and far_ends[a] != b:  # the last would close a ring
            partners[a], partners[b] = b, a
            far_a, far_b = far_ends[a], far_ends[b]
            far_ends[far_a], far_ends[far_b] = far_b, far_a
    count = filled = 0
    for first in range(len(partners)):
        if partners[first] != NONE or far_ends[first] < first:
            continue
        end = first
        while end != NONE:
            low, high = old[end // 2], old[end // 2 + 1]
            for step in range(high - low):
                indices[filled + step] = high - 1 - step if end % 2 else low + step
            filled += high - low
            end = partners[end ^ 1]
        count += 1
        new[count] = filled
    return count


def run_on(traces: Traces, shape: tuple[int, int], reach: int) -> Traces:
    """Extend each end that points at another trace until it touches it."""
    ends = traces.ends()
    tips = traces.points[ends]
    _aim(traces.points, ends, draw(traces, shape), reach, tips)
    offsets = traces.offsets + 2 * np.arange(len(traces.offsets))
    repeats = np.ones(len(traces.points), np.int64)
    repeats[ends] = 2
    longer = Traces(offsets, np.repeat(traces.points, repeats, axis=0))
    longer.points[longer.ends()] = tips
    return respace(longer)


@kernel
def _aim(points: np.ndarray, ends: np.ndarray, canvas: Canvas, reach: int, tips: np.ndarray) -> None:
    for end, index in enumerate(ends):
        way = 1 if end % 2 else -1
        tx, ty = way * points[index, TX], way * points[index, TY]
        cheapest = np.inf
        for angle in _RAYS:
            cos, sin = np.cos(angle), np.sin(angle)
            dx, dy = tx * cos - ty * sin, tx * sin + ty * cos
            other, distance = look(canvas, points, index, dx, dy, 2 * reach)
            if other == NONE:
                continue
            cost = distance * (1 + 2 * angle * angle)
            if cost < cheapest and cost <= reach + points[other, WIDTH] / 2:
                cheapest, distance = cost, distance + _OVERSHOOT * (distance > 0)
                tips[end, X], tips[end, Y] = (
                    points[index, X] + distance * dx,
                    points[index, Y] + distance * dy,
                )
