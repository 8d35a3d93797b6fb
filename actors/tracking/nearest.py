"""Nearest neighbours in a grid of cells. SciPy's k-d tree takes three times as long for a frame."""

from typing import NamedTuple

import numpy as np

from raypipe.actors.kernels import inlined, kernel
from raypipe.actors.traces import offsets_of


class Cells(NamedTuple):
    """Keys are (points, n) float64, and begin with an x and a y that are not negative."""

    keys: np.ndarray
    order: np.ndarray  # of the keys, cell by cell and row by row
    offsets: np.ndarray  # of the cells, in `order`
    side: float  # of a cell
    rows: int
    columns: int

    @classmethod
    def of(cls, keys: np.ndarray, side: float) -> Cells:
        x, y = ((keys[:, axis] / side).astype(np.int64) for axis in (0, 1))
        rows, columns = int(y.max()) + 1, int(x.max()) + 1
        cells = y * columns + x
        offsets = offsets_of(np.bincount(cells, minlength=rows * columns))
        return cls(keys, np.argsort(cells), offsets, float(side), rows, columns)

    def nearest(self, queries: np.ndarray, limit: float) -> np.ndarray:
        """The index of the key that is nearest to each, or -1 if none is under `limit` away."""
        found = np.full(len(queries), -1)
        _find_nearest(self, queries, float(limit), found)
        return found


@inlined
def _within(place: float, limit: float, side: float, count: int) -> tuple[int, int]:
    """The first cell along one axis, and one past the last."""
    low, high = (place - limit) / side, (place + limit) / side + 1
    return (int(max(low, 0)), int(min(high, count))) if high > 0 and low < count else (0, 0)


@kernel
def _find_nearest(grid: Cells, queries: np.ndarray, limit: float, found: np.ndarray) -> None:
    for query in range(len(queries)):
        left, right = _within(queries[query, 0], limit, grid.side, grid.columns)
        top, bottom = _within(queries[query, 1], limit, grid.side, grid.rows)
        least = limit * limit
        for row in range(top, bottom):
            first = row * grid.columns
            for at in range(grid.offsets[first + left], grid.offsets[first + right]):
                key, square = grid.order[at], 0.0
                for axis in range(queries.shape[1]):
                    square += (grid.keys[key, axis] - queries[query, axis]) ** 2
                if square < least or square == least and key < found[query]:
                    least, found[query] = square, key
