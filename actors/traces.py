"""Traces: ordered points about 2 px apart, as one flat array with offsets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from raypipe.actors.kernels import inlined, kernel
from raypipe.actors.lanes import Vector, load1, load4, store
from raypipe.schemas.record import Record
from raypipe.schemas.records import TRACES

STEP = 2.0  # px between points

# Columns of a point. TX and TY are the unit tangent; the normal is (-TY, TX). SALIENCE is the log of the
# response over that of the image's typical noise ridge. Stages after tracing fill the last four.
X, Y, TX, TY, SIGMA, RESPONSE, SALIENCE, SCORE, WIDTH, LRV, RIDGE_DISTANCE = range(11)
COLUMNS = 12  # whole runs of four lanes


class Traces(NamedTuple):
    offsets: np.ndarray  # (traces + 1,)
    points: np.ndarray  # (points, COLUMNS) float32

    @classmethod
    def unpack(cls, record: Record) -> Traces:
        """A copy that the caller may change."""
        return cls(record["offsets"].copy(), record["points"].copy())

    def pack(self) -> Record:
        return TRACES(offsets=self.offsets, points=self.points)

    def counts(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def owners(self) -> np.ndarray:
        """The trace of each point."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), self.counts())

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Of one value a point, over each trace."""
        return np.add.reduceat(values, self.offsets[:-1])

    def ends(self) -> np.ndarray:
        """The index of the point at each end: trace i starts at end 2i and stops at end 2i + 1."""
        ends = np.repeat(self.offsets, 2)[1:-1]
        ends[1::2] -= 1
        return ends

    def along(self, distances: Sequence[int], beyond: np.ndarray | None = None) -> np.ndarray:
        """(distances, 2, points): the points so many steps before and after each.

        Past an end it is that end's entry in `beyond`, or else the number of points.
        """
        count = len(self.points)
        tables = np.empty((len(distances), 2, count), np.int32)
        beyond = np.full(2 * len(self.offsets) - 2, count, np.int32) if beyond is None else beyond
        _along(self.offsets, np.array(distances), beyond, tables)
        return tables

    def take(self, order: np.ndarray) -> Traces:
        offsets, indices = runs(self.offsets[order], self.counts()[order])
        return Traces(offsets, self.points.take(indices, axis=0))

    def select(self, keep: np.ndarray, fewest: int = 2) -> Traces:
        """The runs of at least `fewest` kept points, each as a trace."""
        starts = np.ones(len(keep), bool)
        starts[1:] = ~keep[:-1]
        starts[self.offsets[:-1]] = True
        kept = np.flatnonzero(keep)
        counts = np.diff(np.append(np.flatnonzero(starts[kept]), len(kept)))
        long = counts >= fewest
        return Traces(offsets_of(counts[long]), self.points.take(kept[np.repeat(long, counts)], axis=0))


def offsets_of(counts: np.ndarray) -> np.ndarray:
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(counts)])


def runs(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of these runs of consecutive indices when laid end to end, and the indices."""
    offsets = offsets_of(counts)
    return offsets, np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)


def cells_of(points: np.ndarray, shape: tuple[int, ...], size: int) -> np.ndarray:
    """The flat index of each point's cell, in a grid of cells that are `size` px wide."""
    x, y = (
        ((points[:, axis] + 0.5) / size).clip(0, side - 1).astype(np.int32)
        for axis, side in ((X, shape[1]), (Y, shape[0]))
    )
    return y * shape[1] + x


@inlined
def around(points: np.ndarray, index: int, along: Vector, across: Vector) -> tuple[Vector, Vector]:
    """The x and y of places given along a point's tangent and normal."""
    tx, ty = points[index, TX], points[index, TY]
    return points[index, X] + along * tx - across * ty, points[index, Y] + along * ty + across * tx


def orient(traces: Traces, reach: int = 2) -> Traces:
    """Set each tangent to the chord between the points `reach` before and after it."""
    _orient(traces.offsets, traces.points, reach)
    return traces


@kernel
def _orient(offsets: np.ndarray, points: np.ndarray, reach: int) -> None:
    for trace in range(len(offsets) - 1):
        first, last = offsets[trace], offsets[trace + 1] - 1
        for index in range(first, last + 1):
            before, after = max(index - reach, first), min(index + reach, last)
            x, y = points[after, X] - points[before, X], points[after, Y] - points[before, Y]
            length = np.sqrt(x * x + y * y)
            if length > 0:
                points[index, TX], points[index, TY] = x / length, y / length


@kernel
def _along(offsets: np.ndarray, distances: np.ndarray, beyond: np.ndarray, tables: np.ndarray) -> None:
    for table, distance in enumerate(distances):
        for trace in range(len(offsets) - 1):
            first, end = offsets[trace], offsets[trace + 1]
            for index in range(first, end):
                tables[table, 0, index] = index - distance if index - distance >= first else beyond[2 * trace]
                tables[table, 1, index] = (
                    index + distance if index + distance < end else beyond[2 * trace + 1]
                )


def steps(traces: Traces) -> np.ndarray:
    """The distance from each point to the one before it; 0 for a trace's first."""
    lengths = np.zeros(len(traces.points), np.float32)
    x, y = np.diff(traces.points[:, X]), np.diff(traces.points[:, Y])
    lengths[1:] = np.sqrt(x * x + y * y)
    lengths[traces.offsets[:-1]] = 0
    return lengths


def respace(traces: Traces) -> Traces:
    """The same curves between the same ends, with points evenly about `STEP` apart."""
    pieces = steps(traces)
    lengths = traces.sums(pieces)
    offsets = offsets_of(np.maximum(np.rint(lengths / STEP), 1).astype(np.int64) + 1)
    spaced = Traces(offsets, np.empty((offsets[-1], COLUMNS), np.float32))
    _respace(traces, pieces, lengths, spaced)
    return orient(spaced)


@kernel
def _respace(old: Traces, pieces: np.ndarray, lengths: np.ndarray, new: Traces) -> None:
    for trace in range(len(lengths)):
        first, end = new.offsets[trace], new.offsets[trace + 1]
        after, passed = old.offsets[trace] + 1, 0.0
        for index in range(first, end):
            arc = lengths[trace] * (index - first) / (end - first - 1)
            while passed + pieces[after] < arc and after + 1 < old.offsets[trace + 1]:
                passed += pieces[after]
                after += 1
            share = min((arc - passed) / max(pieces[after], 1e-6), 1.0)
            for column in range(0, COLUMNS, 4):
                a, b = (
                    load4(old.points, (after - 1) * COLUMNS + column),
                    load4(old.points, after * COLUMNS + column),
                )
                store(new.points, index * COLUMNS + column, (1 - share) * a + share * b)


def bends(traces: Traces) -> np.ndarray:
    """The sine of the turn from the point before each to the point after it."""
    tx, ty = traces.points[:, TX], traces.points[:, TY]
    turns = np.zeros(len(tx), np.float32)
    turns[1:-1] = tx[:-2] * ty[2:] - ty[:-2] * tx[2:]
    turns[traces.ends()] = 0
    return turns


def smooth(traces: Traces, values: np.ndarray, reach: int) -> np.ndarray:
    """The mean of the values within `reach` points along each trace. NaNs are left out, and bridged."""
    out = np.empty(len(values), np.float32)
    _smooth(traces.offsets, values.astype(np.float32), reach, out)
    return out


@kernel
def _smooth(offsets: np.ndarray, values: np.ndarray, reach: int, out: np.ndarray) -> None:
    for trace in range(len(offsets) - 1):
        first, end = offsets[trace], offsets[trace + 1]
        for index in range(first, end):
            total, count, span = 0.0, 0, reach
            while count == 0 and span <= 8 * reach:
                for near in range(max(index - span, first), min(index + span + 1, end)):
                    value = load1(values, near)
                    total, count = total + (value if value == value else 0), count + (value == value)
                span *= 2
            out[index] = total / count
