"""Traces drawn into a raster, to find what lies beside, ahead of or across them."""

from typing import NamedTuple

import numpy as np

from raypipe.actors.kernels import inlined, kernel
from raypipe.actors.traces import SCORE, TX, TY, WIDTH, Traces, X, Y

NONE = -1
_PARALLEL = 0.8  # cosine


class Canvas(NamedTuple):
    pixels: np.ndarray  # the point that is drawn at each, or NONE
    owners: np.ndarray  # the trace of each point
    met: np.ndarray  # for each point, a point of another trace that its line touches, or NONE


def draw(traces: Traces, shape: tuple[int, int]) -> Canvas:
    canvas = _blank(traces, shape)
    _draw_traces(traces, canvas)
    return canvas


def remove_doubles(traces: Traces, shape: tuple[int, int]) -> Traces:
    """Drop the points that run along a stronger trace, as on both sides of a central reflex."""
    keep = np.ones(len(traces.points), bool)
    strongest_first = np.argsort(-traces.sums(traces.points[:, SCORE]), kind="stable")
    _mark_doubles(traces, strongest_first, _blank(traces, shape), keep)
    return traces.select(keep)


def _blank(traces: Traces, shape: tuple[int, int]) -> Canvas:
    return Canvas(
        np.full(shape, NONE, np.int32), traces.owners(), np.full(len(traces.points), NONE, np.int32)
    )


@inlined
def _pixel(canvas: Canvas, x: float, y: float) -> tuple[int, int]:
    rows, columns = canvas.pixels.shape
    return min(max(int(y + 0.5), 0), rows - 1), min(max(int(x + 0.5), 0), columns - 1)


@inlined
def look(canvas: Canvas, points: np.ndarray, index: int, dx: float, dy: float, reach: int) -> tuple[int, int]:
    """The first point of another trace on a ray from this one, or NONE; and how many px away it is."""
    for distance in range(reach + 1):
        row, column = _pixel(canvas, points[index, X] + distance * dx, points[index, Y] + distance * dy)
        other = canvas.pixels[np.uint64(row), np.uint64(column)]
        if other != NONE and canvas.owners[np.uint64(other)] != canvas.owners[index]:
            return other, distance
    return NONE, reach + 1


@inlined
def _draw_step(canvas: Canvas, points: np.ndarray, index: int) -> None:
    """From the point before `index` to it, without diagonal moves, so that no ray or line slips through."""
    row, column = _pixel(canvas, points[index - 1, X], points[index - 1, Y])
    end_row, end_column = _pixel(canvas, points[index, X], points[index, Y])
    moves = abs(end_row - row) + abs(end_column - column)
    for move in range(moves + 1):
        nearer = index - (2 * move < moves)
        other = canvas.pixels[row, column]
        if other == NONE:
            canvas.pixels[row, column] = nearer
        elif canvas.owners[other] != canvas.owners[index]:
            canvas.met[nearer], canvas.met[other] = other, nearer
        if abs(end_row - row) > abs(end_column - column):
            row += 1 if end_row > row else -1
        else:
            column += 1 if end_column > column else -1


@kernel
def _draw_traces(traces: Traces, canvas: Canvas) -> None:
    for index in range(1, len(traces.points)):
        if canvas.owners[index] == canvas.owners[index - 1]:
            _draw_step(canvas, traces.points, index)


@kernel
def _mark_doubles(traces: Traces, order: np.ndarray, canvas: Canvas, keep: np.ndarray) -> None:
    points = traces.points
    for trace in order:
        for index in range(traces.offsets[trace], traces.offsets[trace + 1]):
            tx, ty = points[index, TX], points[index, TY]
            for side in (-1, 1):
                other, _ = look(
                    canvas, points, index, -side * ty, side * tx, int(1.5 + 0.25 * points[index, WIDTH])
                )
                if other != NONE and abs(tx * points[other, TX] + ty * points[other, TY]) > _PARALLEL:
                    keep[index] = False
            if index > traces.offsets[trace] and keep[index] and keep[index - 1]:
                _draw_step(canvas, points, index)
