"""Carries traces from the working image to the photograph, and settles their centres and widths there."""

import numpy as np

from raypipe.actors.field.resampling import Frame
from raypipe.actors.geometry.graph import Graph
from raypipe.actors.geometry.widths import measure_widths
from raypipe.actors.kernels import kernel
from raypipe.actors.traces import STEP, TX, TY, WIDTH, Traces, X, Y, orient, smooth

f32 = np.float32
_THINNEST = 2.0  # px: the optics and the pixels make even a hairline about this wide
_STIFF_WIDTH = 7.0  # working px
_PULLS = 3
_PAINT_GAIN = 1.12  # the verifier gives a median width; Dice on the training images is best a little above it
# A profile that asks for a larger shift shows a neighbour too, or one wall of a vessel with a reflex.
_MOST_SHIFT = 0.5  # working px, and a share of the width:
_LEARNED_LEEWAY, _ROUGH_LEEWAY = 0.05, 0.1


def centre_and_measure(
    green: np.ndarray, traces: Traces, graph: Graph, frame: Frame, polarity: str, learned: bool
) -> tuple[Traces, np.ndarray]:
    """The traces in the photograph's pixels, and each point's width at half depth.

    Traces that are `learned` have a network's centres and widths, which outweigh a profile that disagrees.
    """
    points = traces.points.copy()
    _stiffen(traces.offsets, points)
    points[:, :2] = frame.to_photograph(points[:, :2])
    painted = points[:, WIDTH] / frame.scale
    points[:, WIDTH] = np.hypot(smooth(traces, painted, 4), _THINNEST * max(0.5 / frame.scale, 1))
    traces = orient(Traces(traces.offsets, points))
    widths, shifts, wobbles = measure_widths(green, traces, STEP / frame.scale, polarity)

    # At a junction the profile runs down the other vessel.
    at_junction = np.zeros(len(points), bool)
    segment_ends = Traces(graph.offsets, points).ends()
    at_junction[graph.indices[segment_ends][graph.nodes.ravel() < len(graph.junctions)]] = True
    spoilt = smooth(traces, at_junction, 2) > 0
    leeway = _LEARNED_LEEWAY if learned else _ROUGH_LEEWAY
    aside = np.abs(shifts) > _MOST_SHIFT / frame.scale + leeway * points[:, WIDTH]
    widths[spoilt | (aside & learned)] = shifts[spoilt | aside] = np.nan
    wobbles[np.isnan(shifts)] = 0
    shifts = np.nan_to_num(smooth(traces, shifts, 2)) + smooth(traces, wobbles, 1)
    widths = smooth(traces, widths, 1)

    points[:, X] -= shifts * points[:, TY]
    points[:, Y] += shifts * points[:, TX]
    widths = np.where(np.isnan(widths), points[:, WIDTH], widths)
    points[:, WIDTH] = _PAINT_GAIN * painted
    return orient(traces), widths


@kernel
def _stiffen(offsets: np.ndarray, points: np.ndarray) -> None:
    """Pull each point but the ends towards the mean of it and its two neighbours.

    Wide vessels bend gently and their centres are least sure, so they are pulled most."""
    for trace in range(len(offsets) - 1):
        for _ in range(_PULLS):
            for axis in (X, Y):
                before = np.float64(points[offsets[trace], axis])
                for index in range(offsets[trace] + 1, offsets[trace + 1] - 1):
                    pull = min(max(points[index, WIDTH] / f32(_STIFF_WIDTH), f32(0.2)), f32(0.9))
                    own = points[index, axis]
                    points[index, axis] += pull * (f32((before + own + points[index + 1, axis]) / 3) - own)
                    before = own
