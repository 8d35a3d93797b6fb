"""Registration of centerlines from a rough start, by iterated closest points with distances to lines."""

from typing import NamedTuple

import numpy as np

from raypipe.actors.tracking.centerlines import Centerlines, Sight
from raypipe.actors.tracking.nearest import Cells
from raypipe.actors.tracking.warps import Warp

# Lengths are in working pixels of the target.
NEAR = 1.5  # across the vessel, for a point to count as matched
_TURN = 4.0  # the distance that counts as much as 30° between two directions
_ALONG = 4.0  # along the vessel and in direction together, for a point to count as matched
_RIM = 4.0
_CELL = 6.0
_LEAST_SPREAD = 0.5
_SETTLED = 0.05
_MOST_STEPS = 16
_POINTS_A_TERM = 120  # more would only take longer
_DAMPING = 1.0  # points' worth of weight on staying put: parallel vessels say nothing of motion along them
_LONGEST_FACTOR = 1.5  # by which one fit may change the zoom


class Fit(NamedTuple):
    warp: Warp
    seen: np.ndarray
    """Which points fall in the target's field of view."""
    matched: np.ndarray
    """Which of those lie on one of its vessels, in its direction."""

    @property
    def share(self) -> float:
        """Of the points in view, and of at least a third of all, as a small overlap can match by chance."""
        return float(self.matched.sum() / max(self.seen.sum(), len(self.seen) / 3))

    def shown(self, pieces: int) -> np.ndarray:
        """Where the points are samples of so many pieces: those wholly in view, and mostly matched."""
        seen, matched = self.seen.reshape(pieces, -1), self.matched.reshape(pieces, -1)
        return seen.all(axis=1) & (matched.mean(axis=1) > 0.5)


class Target:
    """The centerlines that others are registered to. There must be some."""

    def __init__(self, sight: Sight) -> None:
        self.lines = Centerlines.of(sight.points)
        self.pixel = 1 / sight.summary["scale"]
        self._corner = 2 * sight.centre
        self._middle = complex(sight.summary["field_x"], sight.summary["field_y"])
        farthest = np.abs(self.lines.places - self._middle).max()  # with no surround, the field has corners
        self._radius = max(sight.summary["field_diameter"] / 2, farthest)
        self._grid = Cells.of(self._keys(self.lines), _CELL * self.pixel)

    def fit(self, lines: Centerlines, start: Warp, reach: float) -> Fit:
        """Improve a warp of `lines` that is right to about `reach` working pixels."""
        some = lines.pick(np.s_[:: max(len(lines.places) // (_POINTS_A_TERM * len(start.coefficients)), 1)])
        warp, terms = start, start.terms(some.places)
        for _ in range(_MOST_STEPS):
            found, normals, misses = self._pair(warp.carry(some), (2 * reach + _ALONG) * self.pixel)
            weights = 1 / (1 + (misses / (reach * self.pixel)) ** 2) ** 2
            across = terms[found] * normals.conj()[:, None]
            slopes = np.hstack([across.real, -across.imag])
            weighted = slopes.T * weights
            step = np.linalg.solve(weighted @ slopes + _DAMPING * np.eye(len(weighted)), weighted @ misses)
            better = warp._replace(coefficients=warp.coefficients + step.reshape(2, -1).T @ (1, 1j))
            if not 1 / _LONGEST_FACTOR < better.zoom / start.zoom < _LONGEST_FACTOR:
                break
            warp, stride = better, np.linalg.norm(step) / self.pixel
            if reach == _LEAST_SPREAD and stride < _SETTLED:
                break
            reach = max(min(0.8 * reach, 2 * stride), 0.3 * reach, _LEAST_SPREAD)
        return self.judge(lines, warp)

    def judge(self, lines: Centerlines, warp: Warp) -> Fit:
        moved = warp.carry(lines)
        found, _, misses = self._pair(moved, _ALONG * self.pixel)
        rim, x, y = _RIM * self.pixel, moved.places.real, moved.places.imag
        seen = np.abs(moved.places - self._middle) < self._radius - rim
        seen &= (x > rim) & (y > rim) & (x < self._corner.real - rim) & (y < self._corner.imag - rim)
        found[found] = np.abs(misses) < NEAR * self.pixel
        return Fit(warp, seen, seen & found)

    def _pair(self, lines: Centerlines, limit: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which points have a partner; and for those, its normal and how far along that its vessel lies."""
        partners = self._grid.nearest(self._keys(lines), limit)
        found = partners >= 0
        partners = partners[found]
        normals = 1j * self.lines.tangents[partners]
        return found, normals, ((self.lines.places[partners] - lines.places[found]) * normals.conj()).real

    def _keys(self, lines: Centerlines) -> np.ndarray:
        """Squaring a tangent makes it the same both ways along a vessel."""
        return np.column_stack([lines.places, _TURN * self.pixel * lines.tangents**2]).view(float)
