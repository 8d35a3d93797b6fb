"""A small residual network over trace points, in which each layer also reads two neighbours of a point.

    h = relu(sections · W₀ + facts · W₁ + b)
    h = relu(h + [h, h[first], h[second]] · Wᵢ + bᵢ)    for each pair of neighbour tables
    outputs = h · W + b

A missing neighbour has the index one past the last point, where h is 0.
"""

from typing import NamedTuple

import numpy as np

from raypipe.actors.kernels import inlined, kernel
from raypipe.actors.lanes import WIDE, Vector, larger, load1, load16, store
from raypipe.actors.traces import SCORE, TX, TY, WIDTH, Traces, X, Y
from raypipe.schemas.record import frozen

LOGIT, SHIFT, LOG_WIDTH = range(3)  # the outputs
_BLOCK = 6  # points at a time, which share each weight that is loaded; AVX2's registers hold no more


class Evidence(NamedTuple):
    sections: np.ndarray  # (points, n) float32
    facts: np.ndarray  # (points, m) float32
    neighbours: np.ndarray  # (layers, 2, points) int32


def judge(weights: dict[str, np.ndarray], evidence: Evidence, wanted: int = 3) -> np.ndarray:
    """(points, wanted) outputs, of at most 16."""
    count, channels = len(evidence.facts), len(weights["input_bias"])
    hidden, spare = np.empty((2, count + 1, channels), np.float32)
    hidden[count] = spare[count] = 0
    outputs = np.empty((count, WIDE), np.float32)
    own = np.arange(count, dtype=np.int32)[None]
    nothing = np.zeros((0, channels), np.float32)
    for_sections, for_facts = np.split(weights["input"], [evidence.sections.shape[1]])

    _layer(frozen(evidence.sections), for_sections, weights["input_bias"], own, nothing, -np.inf, spare)
    _layer(frozen(evidence.facts), for_facts, frozen(np.zeros(channels, np.float32)), own, spare, 0.0, hidden)
    for matrix, bias, pair in zip(
        weights["hidden"], weights["hidden_bias"], evidence.neighbours, strict=True
    ):
        _layer(frozen(hidden), matrix, bias, np.concatenate([own, pair]), hidden, 0.0, spare)
        hidden, spare = spare, hidden
    _layer(frozen(hidden), weights["output"], weights["output_bias"], own, nothing, -np.inf, outputs)
    return outputs[:, :wanted]


def apply(outputs: np.ndarray, traces: Traces) -> None:
    """Give the points their scores and widths, and move them along their normals to the vessel's centre."""
    points = traces.points
    points[:, SCORE] = 1 / (1 + np.exp(-np.clip(outputs[:, LOGIT], -15, 15)))
    points[:, WIDTH] = np.exp(np.clip(outputs[:, LOG_WIDTH], -1, 3.5))
    shift = np.clip(outputs[:, SHIFT], -6, 6)
    points[:, X] -= shift * points[:, TY]
    points[:, Y] += shift * points[:, TX]


@inlined
def _begin(bias: Vector, start: np.ndarray, point: int, channel: int) -> Vector:
    return bias + load16(start, point * start.shape[1] + channel) if len(start) else bias


@kernel
def _layer(
    source: np.ndarray,
    weights: np.ndarray,
    biases: np.ndarray,
    rows: np.ndarray,
    start: np.ndarray,
    least: float,
    out: np.ndarray,
) -> None:
    """out = max(start + [source[row] for row in rows] · weights + biases, least); `start` may be empty."""
    inputs, channels, last = source.shape[1], out.shape[1], rows.shape[1] - 1
    for p0 in range(0, last + 1, _BLOCK):
        p1, p2, p3 = min(p0 + 1, last), min(p0 + 2, last), min(p0 + 3, last)
        p4, p5 = min(p0 + 4, last), min(p0 + 5, last)
        for channel in range(0, channels, WIDE):
            bias = load16(biases, channel)
            s0, s1 = _begin(bias, start, p0, channel), _begin(bias, start, p1, channel)
            s2, s3 = _begin(bias, start, p2, channel), _begin(bias, start, p3, channel)
            s4, s5 = _begin(bias, start, p4, channel), _begin(bias, start, p5, channel)
            for table in range(len(rows)):
                row = rows[table]
                r0, r1, r2 = row[p0] * inputs, row[p1] * inputs, row[p2] * inputs
                r3, r4, r5 = row[p3] * inputs, row[p4] * inputs, row[p5] * inputs
                for k in range(inputs):
                    weight = load16(weights, (table * inputs + k) * channels + channel)
                    s0 += weight * load1(source, r0 + k)
                    s1 += weight * load1(source, r1 + k)
                    s2 += weight * load1(source, r2 + k)
                    s3 += weight * load1(source, r3 + k)
                    s4 += weight * load1(source, r4 + k)
                    s5 += weight * load1(source, r5 + k)
            store(out, p0 * channels + channel, larger(s0, least))
            store(out, p1 * channels + channel, larger(s1, least))
            store(out, p2 * channels + channel, larger(s2, least))
            store(out, p3 * channels + channel, larger(s3, least))
            store(out, p4 * channels + channel, larger(s4, least))
            store(out, p5 * channels + channel, larger(s5, least))
